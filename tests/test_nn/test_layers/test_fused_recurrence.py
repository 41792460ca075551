"""A recurrent layer is one op. Inside `ag.record()` it unrolls into the plain ops that define it."""

import contextlib

import pytest

import autograd as ag
import nn
from autograd import func
from autograd.core.node import ancestors

LAYERS = {
    "lstm": nn.LSTM,
    "gru": nn.GRU,
    "rnn_tanh": nn.RNN,
    "rnn_relu": lambda *sizes, **options: nn.RNN(*sizes, nonlinearity="relu", **options),
}


def op_names(tensor):
    return {node.op.name for node in ancestors([tensor.grad_fn]) if node.op}


def results(layer, x, state, recorded):
    with ag.record() if recorded else contextlib.nullcontext():
        out, last = layer(x, state if len(state) > 1 else state[0])
    sequence, out = (x, out) if isinstance(x, ag.Tensor) else (x.data, out.data)
    outputs = [out, *(last if len(state) > 1 else [last])]
    loss = sum((part * ag.arange(part.numel()).cos().view(part.shape)).sum() for part in outputs)
    return [*outputs, *ag.grad(loss, [sequence, *state, *layer.parameters()])]


def assert_fused_as_unrolled(kind, layer, x, batch):
    shape = (layer.num_layers * (1 + layer.bidirectional), batch, layer.hidden_size)
    dtype = layer.weight_hh_l0.dtype
    state = tuple(ag.randn(shape, dtype=dtype, requires_grad=True) for _ in range(1 + (kind == "lstm")))
    fused, plain = results(layer, x, state, False), results(layer, x, state, True)
    assert {kind, f"{kind}_cell"} & (op_names(fused[0]) - op_names(plain[0]))
    for got, expected in zip(fused, plain, strict=True):
        assert (got - expected).abs().max() <= (1e-5 if dtype == ag.float32 else 1e-12) * expected.abs().max()


@pytest.mark.parametrize("kind", LAYERS)
@pytest.mark.parametrize(
    ("steps", "batch", "size", "options"),
    [
        (9, 1, 64, {}),
        (4, 51, 3, {"bias": False}),
        (3, 19, 70, {"num_layers": 2, "bidirectional": True}),
        (1, 7, 145, {}),
    ],
)
def test_values_and_gradients(kind, steps, batch, size, options):
    layer = LAYERS[kind](5, size, **options)
    assert_fused_as_unrolled(kind, layer, ag.randn(steps, batch, 5, requires_grad=True), batch)


@pytest.mark.parametrize("kind", ["lstm", "gru"])
def test_packed_sequences_stop_at_their_ends(kind):
    packed = nn.utils.rnn.pack_sequence([ag.randn(length, 4) for length in (7, 6, 6, 3, 1)])
    packed.data.requires_grad_()
    assert_fused_as_unrolled(kind, LAYERS[kind](4, 21, bidirectional=True), packed, 5)


def test_float64_second_derivatives_and_transforms():
    layer, x = nn.LSTM(3, 33, dtype=ag.float64), ag.randn(4, 4, 3, dtype=ag.float64, requires_grad=True)
    assert_fused_as_unrolled("lstm", layer, x, 4)

    def loss(x):
        out, (_, c) = layer(x)
        return out.square().sum() + c.sum()

    def gradient(x, **options):
        return ag.grad(loss(x), x, **options)[0]

    direction, step = ag.randn_like(x), 1e-5
    curvature = (gradient(x + step * direction) - gradient(x - step * direction)) / (2 * step)
    assert ag.allclose(ag.grad(gradient(x, create_graph=True), x, direction)[0], curvature, atol=1e-8)
    assert ag.allclose(func.jvp(loss, (x,), (direction,))[1], (gradient(x) * direction).sum())
    both = func.vmap(func.grad(loss))(ag.stack([x, 2 * x]))
    assert ag.allclose(both, ag.stack([gradient(x), gradient(2 * x)]))


def test_the_output_may_be_changed_in_place_and_backward_may_run_twice():
    layer, x = nn.LSTM(3, 40), ag.randn(5, 4, 3, requires_grad=True)
    (expected,) = ag.grad(layer(x)[0].relu().sum(), x)
    out, (h, _) = layer(x)
    before = h.clone()
    loss = out.relu_().sum()
    assert ag.equal(h, before)
    for _ in range(2):
        assert ag.equal(ag.grad(loss, x, retain_graph=True)[0], expected)


def test_a_checkpoint_inside_a_recording():
    layer, x = nn.GRU(3, 40), ag.randn(5, 4, 3, requires_grad=True)
    with ag.record():
        loss = ag.checkpoint(lambda x: layer(x)[0], x).sum()
    assert ag.allclose(ag.grad(loss, x)[0], ag.grad(layer(x)[0].sum(), x)[0], atol=1e-6)


def test_a_weight_of_the_wrong_shape_is_an_error():
    layer = nn.GRU(3, 40)
    layer.weight_hh_l0 = nn.Parameter(ag.zeros(120, 39))
    with pytest.raises(RuntimeError, match="recurrent weight"):
        layer(ag.randn(5, 4, 3))


@pytest.mark.parametrize("cell_type", [nn.LSTMCell, nn.GRUCell])
def test_a_cell_in_a_loop(cell_type):
    cell, x = cell_type(3, 70), ag.randn(3, 9, 3, requires_grad=True)

    def run():
        state = None
        for step in x:
            state = cell(step, state)
        parts = state if cell_type is nn.LSTMCell else [state]
        grads = ag.grad(sum(part.square().sum() for part in parts), [x, *cell.parameters()])
        return [*grads, *(part.detach_() for part in parts)]

    with ag.record():
        plain = run()
    for got, expected in zip(run(), plain, strict=True):
        assert ag.allclose(got, expected, atol=1e-5)


@pytest.mark.parametrize("steps", [1, 3])
@pytest.mark.parametrize("kind", ["lstm", "gru", "rnn_tanh"])
@pytest.mark.parametrize("level", [-20.0, 20.0])
def test_gates_that_level_off_keep_their_slopes(kind, steps, level):
    layer = LAYERS[kind](1, 1)
    for parameter in layer.parameters():
        nn.init.zeros_(parameter)
    nn.init.constant_(layer.bias_ih_l0, level)
    state = tuple(ag.full((1, 1, 1), 0.5, requires_grad=True) for _ in range(1 + (kind == "lstm")))
    x = ag.zeros(steps, 1, 1, requires_grad=True)
    fused = results(layer, x, state, False)[-2]
    exact = results(layer.double(), x.double(), tuple(part.double() for part in state), True)[-2]
    assert exact.abs().max() < 1e-7 and exact.any()
    assert ag.allclose(fused.double(), exact, rtol=1e-4, atol=1e-37)


def test_an_empty_batch():
    layer, x = nn.LSTM(3, 4), ag.zeros(5, 0, 3, requires_grad=True)
    out, (_, c) = layer(x)
    (out.sum() + c.sum()).backward()
    assert out.shape == (5, 0, 4) and x.grad.shape == x.shape and not layer.weight_hh_l0.grad.any()


@pytest.mark.parametrize("kind", ["lstm", "gru"])
@pytest.mark.parametrize(("steps", "batch", "size"), [(1, 7, 9), (4, 17, 9), (3, 1, 230)])
def test_a_compiled_step_follows_its_input(kind, steps, batch, size):
    layer = LAYERS[kind](5, size, bidirectional=True)

    def gradients(x):
        return ag.grad(layer(x)[0].square().sum(), list(layer.parameters()))

    compiled = ag.compile(gradients)
    for x in ag.randn(3, steps, batch, 5):
        for got, expected in zip(compiled(x.clone()), gradients(x), strict=True):
            assert ag.allclose(got, expected, atol=1e-5)

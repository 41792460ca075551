import math

import pytest

import autograd as ag
import nn


def with_grad(*values):
    parameter = nn.Parameter(ag.zeros(len(values)))
    parameter.grad = ag.tensor(values)
    return parameter


@pytest.mark.parametrize("scale", [1.0, 1e20, 8e37])
def test_clipping_the_norm_does_not_overflow(scale):
    a, b = with_grad(3 * scale, 0.0), with_grad(4 * scale)
    norm = nn.utils.clip_grad_norm_([a, b, a, nn.Parameter(ag.ones(1))], 1.0)
    assert norm.item() == pytest.approx(5 * scale if scale < 1e30 else math.inf)
    assert a.grad.tolist() + b.grad.tolist() == pytest.approx([0.6, 0, 0.8], rel=1e-5)


def test_small_gradients_are_left_alone():
    parameter = with_grad(3.0, 4.0)
    nn.utils.clip_grad_norm_(parameter, 6)
    assert parameter.grad.tolist() == [3, 4]


def test_clipping_values():
    parameter = with_grad(-3.0, 0.5, 4.0)
    nn.utils.clip_grad_value_(parameter, 1)
    assert parameter.grad.tolist() == [-1, 0.5, 1]


def values_with_grads(*grads):
    values = [ag.Value(1.0) for _ in grads]
    for value, grad in zip(values, grads, strict=True):
        value.grad = grad
    return values


def test_scalars_and_tensors_are_clipped_by_their_joint_norm():
    (a, b), tensor = values_with_grads(3.0, -4.0), with_grad(12.0)
    assert nn.utils.clip_grad_norm_([a, tensor, b, a], 6.5).item() == pytest.approx(13)
    assert [a.grad, b.grad, tensor.grad.item()] == pytest.approx([1.5, -2, 6])
    assert nn.utils.clip_grad_norm_(b, 1, "inf").item() == pytest.approx(2)
    assert type(b.grad) is float and b.grad == pytest.approx(-1)


def test_the_values_of_scalars_are_clipped():
    values = values_with_grads(-3.0, 0.1, 4.0)
    nn.utils.clip_grad_value_(values, 1)
    assert [value.grad for value in values] == [-1, 0.1, 1]


@pytest.mark.filterwarnings("ignore::autograd.CompileWarning")
@pytest.mark.parametrize("clip", [nn.utils.clip_grad_norm_, nn.utils.clip_grad_value_])
def test_scalars_are_clipped_in_a_compiled_step(clip):
    w = ag.Value(0.0)

    @ag.compile
    def step():
        w.grad = 0.0
        (w * w).backward()
        clip([w], 5)

    for w.data, grad in (1.0, 2), (4.0, 5), (-1.5, -3), (-9.0, -5), (0.5, 1):
        step()
        assert w.grad == pytest.approx(grad)


@pytest.mark.parametrize(
    ("penalty", "value", "grad"), [(nn.utils.l1_penalty, 5, [1, -1]), (nn.utils.l2_penalty, 13, [4, -6])]
)
def test_penalties_on_scalars(penalty, value, grad):
    values = [ag.Value(2.0), ag.Value(-3.0)]
    total = penalty(values)
    total.backward()
    assert (total.item(), [x.grad for x in values]) == (value, grad)


def test_bad_limits_and_gradients_are_refused():
    for clip in (nn.utils.clip_grad_norm_, nn.utils.clip_grad_value_):
        with pytest.raises(ValueError, match="0 or more"):
            clip(with_grad(1.0), -1.0)
    with pytest.raises(RuntimeError, match="nan"):
        nn.utils.clip_grad_norm_(with_grad(math.nan), 1, error_if_nonfinite=True)


@pytest.mark.parametrize(
    ("penalty", "value", "grad"),
    [(nn.utils.l1_penalty, 5, [1, -1, 0]), (nn.utils.l2_penalty, 13, [4, -6, 0])],
)
def test_penalties(penalty, value, grad):
    model = nn.ParameterList([ag.tensor([2.0, -3.0, 0.0])])
    total = penalty(model)
    total.backward()
    assert (total.item(), model[0].grad.tolist()) == (value, grad)


def test_vectors_follow_the_logical_order():
    layer = nn.Conv2d(2, 2, 2)
    nn.utils.vector_to_parameters(ag.arange(18.0), layer.parameters())
    assert layer.weight[1, 0].tolist() == [[8, 9], [10, 11]]
    assert nn.utils.parameters_to_vector(layer.parameters()).tolist() == list(range(18))
    with pytest.raises(ValueError, match="18 values"):
        nn.utils.vector_to_parameters(ag.zeros(17), layer.parameters())


@pytest.mark.parametrize("use", [lambda ps: nn.utils.clip_grad_norm_(ps, 1), nn.utils.l2_penalty])
def test_a_used_up_generator_is_not_taken_for_no_parameters(use):
    parameters = nn.Linear(1, 1).parameters()
    use(parameters)
    with pytest.raises(ValueError, match="used up"):
        use(parameters)
    assert use(nn.ReLU().parameters()).item() == 0


def test_clipping_reads_no_value_so_each_example_can_be_clipped():
    def clipped(grad):
        p = ag.zeros(2)
        p.grad = grad.clone()
        return nn.utils.clip_grad_norm_(p, 1.0), p.grad

    norms, grads = ag.func.vmap(clipped)(ag.tensor([[3.0, 4.0], [0.3, -0.4]]))
    assert norms.tolist() == pytest.approx([5, 0.5])
    assert grads.flatten().tolist() == pytest.approx([0.6, 0.8, 0.3, -0.4])

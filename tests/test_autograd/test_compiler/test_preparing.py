"""What is made of weights alone is made once, and again whenever they change."""

import gc

import numpy as np
import pytest

import autograd as ag
import nn
import optim
from autograd.compiler import preparing
from tests.test_autograd.test_compiler.comparing import same_as_plain


def block():
    return nn.Sequential(nn.Conv2d(3, 16, 3, 2, 1), nn.BatchNorm2d(16), nn.ReLU()).eval()


def _step(model, compile=lambda function: function):
    optimizer = optim.SGD(model.parameters(), lr=0.1)

    @compile
    def step(x):
        optimizer.zero_grad()
        with ag.enable_grad():
            model(x).mean().backward()
        optimizer.step()

    for _ in range(3):
        step(ag.ones(1, 3, 8, 8))


CHANGES = {
    "in place": lambda m: m[0].weight.mul_(2),
    "through data": lambda m: m[0].weight.data.add_(1),
    "through a view": lambda m: m[0].weight.detach()[3].zero_(),
    "other data": lambda m: setattr(m[0].weight, "data", m[0].weight * 3),
    "statistics": lambda m: m[1].running_var.add_(3),
    "training": lambda m: m.train()(ag.randn(2, 3, 8, 8)) is m.eval(),
    "loading": lambda m: m.load_state_dict(block().state_dict()),
    "init": lambda m: nn.init.normal_(m[0].weight),
    "a step": _step,
    "a compiled step": lambda m: _step(m, ag.compile),
}


@pytest.mark.parametrize("change", CHANGES)
@same_as_plain(replays=3)
def test_a_weight_that_changes_is_prepared_again(compile, change):
    model = block()
    infer = compile(model)
    with ag.no_grad():
        for _ in range(3):
            yield [infer(ag.randn(1, 3, 8, 8)) for _ in range(2)]
            CHANGES[change](model)


@pytest.mark.parametrize("share", [ag.Tensor.numpy, np.from_dlpack])
@pytest.mark.parametrize("calls_before", [0, 2])
@same_as_plain(replays=2)
def test_numpy_may_write_unseen(compile, share, calls_before):
    model = block()
    infer = compile(model)
    with ag.no_grad():
        yield [infer(ag.randn(1, 3, 8, 8)) for _ in range(calls_before)]
        for tensor in model[1].running_var, model[0].weight:
            array = share(tensor.detach())
            for _ in range(3):
                yield infer(ag.randn(1, 3, 8, 8))
                array += 1


@same_as_plain(replays=2)
def test_a_call_may_write_a_weight_that_it_has_used(compile):
    model = block()

    @compile
    @ag.no_grad()
    def shrink(x):
        y = model(x)
        model[0].weight.mul_(0.5)
        return y + model(x)

    yield [shrink(ag.randn(1, 3, 8, 8)) for _ in range(4)]


@same_as_plain(replays=2)
def test_gradients_flow_through_a_frozen_model(compile):
    frozen = compile(block().requires_grad_(False))
    for _ in range(4):
        x = ag.randn(1, 3, 8, 8, requires_grad=True)
        frozen(x).sum().backward()
        yield x


@ag.no_grad()
def test_programs_share_what_is_kept_and_make_it_only_when_they_must():
    gc.collect()
    others, model = set(preparing._kept), block()
    infer, runs = ag.compile(lambda x: model(x)), []
    for size in 8, 8, 12, 12, 12:
        infer(ag.ones(1, 3, size, size))
    assert [kernel.ops for kernel in infer.listings()[0].kernels] == [("conv2d", "batch_norm", "relu")]
    kept = [x for key, x in preparing._kept.items() if key not in others]
    assert len(infer._replays) == 2
    assert [x.array.nbytes > 1024 for x in kept].count(True) == 1  # the packed weight
    for x in kept:
        x._program.run = lambda *operands: runs.append(1)
    for _ in range(2):
        model[0].weight.mul_(2)
        for size in 8, 12, 8:
            infer(ag.ones(1, 3, size, size))
    assert len(runs) == 2
    del infer, kept, x
    gc.collect()
    assert set(preparing._kept) <= others


@ag.no_grad()
def test_what_is_kept_is_bounded_by_the_size_of_the_weights():
    weight = ag.randn(256, 256)

    @ag.compile
    def many(x):
        return sum(x @ (weight + i) for i in range(40))

    x = ag.randn(4, 256)
    wanted = many(x)
    np.testing.assert_allclose(many(x), wanted, atol=0.02)
    assert weight.nbytes <= many._replays[0].kept_bytes <= 10 * weight.nbytes


@same_as_plain(replays=3)
def test_a_weight_in_winograds_domain_follows_its_changes(compile):
    layer = nn.Conv2d(64, 64, 3, padding=1)
    infer = compile(layer)
    with ag.no_grad():
        for change in lambda w: w.mul_(50), ag.Tensor.round_, lambda w: w[:, :, 0].zero_(), ag.Tensor.normal_:
            yield infer(ag.randn(1, 64, 40, 40))
            change(layer.weight.data)
    if infer is not layer:
        assert infer.__compiled__._replays[0].kept_bytes > 1.7 * layer.weight.nbytes

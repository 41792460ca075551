"""The functions that change something: running statistics, the random stream, or their own input."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import autograd as ag
import nn.functional as F
from autograd import func


def fresh(channels=1):
    return ag.zeros(channels), ag.ones(channels)


@pytest.mark.parametrize("count", [4, 10_000])
def test_running_statistics_move_towards_the_mean_and_the_unbiased_variance(count):
    x, (mean, var) = np.random.default_rng(0).normal(3, 2, (count, 2, 3)).astype(np.float32), fresh(2)
    F.batch_norm(ag.tensor(x, requires_grad=True), mean, var, training=True, momentum=0.25)
    assert_allclose(mean.numpy(), 0.25 * x.mean((0, 2), np.float64), rtol=1e-6)
    assert_allclose(var.numpy(), 0.75 + 0.25 * x.var((0, 2), np.float64, ddof=1), rtol=1e-6)
    assert not mean.requires_grad and mean.dtype == ag.float32


def test_instance_norm_tracks_the_mean_of_the_examples_statistics():
    mean, var = fresh()
    F.instance_norm([[[0.0, 2]], [[10, 14]]], mean, var, momentum=1.0)
    assert (mean.item(), var.item()) == (6.5, 5)


@pytest.mark.parametrize(
    ("x", "running_var", "weight"),
    [
        ([[1.0]], [1.0], None),
        ([[1.0], [3]], [1.0], [1.0, 1]),
        ([[1.0], [3]], [1.0, 1], None),
        ([[1.0], [3]], [1], None),
    ],
)
def test_a_failed_batch_norm_leaves_the_statistics_untouched(x, running_var, weight):
    mean, var = ag.zeros(1), ag.tensor(running_var)
    with pytest.raises(ValueError, match="batch_norm"):
        F.batch_norm(x, mean, var, weight, training=True)
    assert (mean.tolist(), var.tolist()) == ([0], running_var)


def test_an_empty_batch_leaves_the_statistics_untouched():
    (mean, var), weight = fresh(), ag.ones(1, requires_grad=True)
    F.batch_norm(ag.zeros(0, 1, 2), mean, var, weight, training=True).sum().backward()
    assert (mean.item(), var.item(), weight.grad.item()) == (0, 1, 0)


def test_backward_uses_the_statistics_that_evaluation_saw():
    x, (mean, var) = ag.tensor([[0.0], [20]], requires_grad=True), fresh()
    out = F.batch_norm(x, mean, var, eps=3.0)
    F.batch_norm(x, mean, var, training=True)
    out.sum().backward()
    assert x.grad.tolist() == [[0.5], [0.5]]


def train(mean, var):
    return lambda x: (F.batch_norm(x, mean, var, training=True) ** 2).sum()


@pytest.mark.parametrize(
    "differentiate",
    [
        lambda f, x: ag.checkpoint(f, x.requires_grad_(), use_reentrant=False).backward(),
        lambda f, x: func.grad(f)(x),
        lambda f, x: func.jvp(f, (x,), (x,)),
    ],
)
def test_the_statistics_move_once_however_the_step_is_differentiated(differentiate):
    mean, var = fresh()
    differentiate(train(mean, var), ag.tensor([[9.0], [11.0]]))
    assert_allclose([mean.item(), var.item()], [1.0, 1.1], rtol=1e-6)


def test_vmap_moves_statistics_that_it_was_given_and_refuses_shared_ones():
    x, means, variances = ag.tensor([[[9.0], [11]], [[18], [22]]]), ag.zeros(2, 1), ag.ones(2, 1)
    func.vmap(lambda x, mean, var: train(mean, var)(x))(x, means, variances)
    assert_allclose(ag.cat([means, variances], 1).numpy(), [[1, 1.1], [2, 1.7]], rtol=1e-6)
    mean, var = fresh()
    with pytest.raises(RuntimeError, match="statistics"):
        func.vmap(train(mean, var))(x)
    assert (mean.item(), var.item()) == (0, 1)


@pytest.mark.parametrize("size", [4000, 40_000])
def test_dropout_keeps_the_mean_and_sends_the_gradient_through_the_same_mask(size):
    x = ag.ones(size, requires_grad=True)
    ag.manual_seed(1)
    out, other = F.dropout(x, 0.2), F.dropout(x, 0.2)
    out.sum().backward()
    assert set(out.tolist()) == {0, 1.25}
    assert abs(out.mean().item() - 1) < 0.03
    assert_array_equal(x.grad.numpy(), out.detach().numpy())
    ag.manual_seed(1)
    assert F.dropout(x, 0.2).tolist() == out.tolist() != other.tolist()
    assert F.dropout(x, 0.2, training=False) is x


@pytest.mark.parametrize(("function", "rank"), [(F.dropout1d, 1), (F.dropout2d, 2), (F.dropout3d, 3)])
def test_channel_dropout_drops_whole_channels(function, rank):
    ag.manual_seed(0)
    channels = function(ag.ones(4, 8, *[3] * rank)).flatten(2).numpy()
    assert (channels == channels[..., :1]).all()
    assert len({tuple(example[:, 0]) for example in channels}) == 4


@pytest.mark.parametrize(("randomness", "masks"), [("same", 1), ("different", 3)])
def test_dropout_under_vmap_follows_randomness(randomness, masks):
    ag.manual_seed(0)
    out = func.vmap(F.dropout, randomness=randomness)(ag.ones(3, 64))
    assert len(set(map(tuple, out.tolist()))) == masks


def test_attention_drops_weights_and_not_values():
    ag.manual_seed(0)
    out = F.scaled_dot_product_attention(ag.zeros(50, 1), ag.zeros(2, 1), ag.eye(2), dropout_p=0.5)
    assert set(map(tuple, out.tolist())) == {(0, 0), (0, 1), (1, 0), (1, 1)}


IN_PLACE = [F.relu, F.relu6, F.leaky_relu, F.elu, F.selu, F.silu, F.mish, F.hardtanh, F.hardswish, F.dropout]


@pytest.mark.parametrize("part", [..., slice(2, 9)])
@pytest.mark.parametrize("function", IN_PLACE)
def test_in_place_gives_the_same_values_and_gradients(function, part):
    results = []
    for inplace in False, True:
        ag.manual_seed(0)
        x = ag.linspace(-7, 7, 12).requires_grad_()
        hidden = x * 1
        target = hidden if part is ... else hidden[part]
        out = function(target, inplace=inplace)
        assert (out is target) == inplace
        out = hidden[part] if inplace else out
        (out * out).sum().backward()
        results.append([out.tolist(), x.grad.tolist()])
    assert results[0] == results[1]

"""Which results are views. tests/peer/test_strides.py compares random programs with PyTorch."""

import copy

import numpy as np
import pytest

import autograd as ag
import nn
import nn.functional as F


def flatten_aliases(x):
    with ag.no_grad():
        x.fill_(1)
        x.flatten().zero_()
    return not x.any()


def given_as_data(x):
    other = ag.zeros(1)
    other.data = x
    return other


@pytest.mark.parametrize(
    "make",
    [
        lambda x: x.T * 2,
        lambda x: (x.T.long() + 0.5).exp().clamp(0, 1),
        lambda x: x.T + ag.ones(3, 2),
        lambda x: ag.ones(2) + x.T,
        lambda x: x.T.clone().detach(),
        lambda x: (x.T * 2).data,
        lambda x: (x.T * 2).add_(ag.ones(3, 2)),
        lambda x: ag.zeros_like(x.T),
        lambda x: ag.randn_like(x.T),
        lambda x: copy.deepcopy(x.T * 2),
        lambda x: x.t_(),
        lambda x: x.T.requires_grad_(),
        lambda x: x[:, :2].requires_grad_(),
        lambda x: nn.Parameter(x.T),
        lambda x: given_as_data(x.T),
        lambda x: ag.tensor(x.numpy().T),
        lambda x: ag.from_numpy(x.numpy()[:, :2]),
        lambda x: ag.ones(2, 3, 2, 2).to(memory_format=ag.channels_last) * 2,
    ],
)
def test_what_counts_as_reordered_is_copied(make):
    x = make(ag.ones(2, 3))
    assert not x.is_contiguous() and x.contiguous() is not x and not flatten_aliases(x)


@pytest.mark.parametrize(
    "make",
    [
        lambda x: (x.T * 2).T,
        lambda x: ag.ones(3, 2) + x.T,
        lambda x: x.add_(ag.ones(3, 2).T),
        lambda x: x[:, :2] * 2,
        lambda x: x.t_().t_(),
        lambda x: x.T.softmax(0),
        lambda x: x.T.tril(),
        lambda x: x.T.clone(memory_format=ag.contiguous_format),
        lambda x: ag.ones_like(x.T, memory_format=ag.contiguous_format),
        lambda x: F.conv2d(x[None, None], ag.ones(4, 1, 1, 1)).relu(),
    ],
)
def test_what_counts_as_c_order_is_viewed(make):
    x = make(ag.ones(2, 3))
    assert x.is_contiguous() and x.contiguous() is x and flatten_aliases(x)


def test_handing_the_memory_to_numpy_changes_no_answer():
    y = ag.ones(2, 3).T * 2
    y.numpy()
    assert not flatten_aliases(y)


def test_a_transform_copies_where_plain_code_does():
    def function(x):
        y = x.T * 2
        y.flatten().zero_()
        return y.sum()

    assert (ag.vmap(ag.func.grad(function))(ag.ones(4, 2, 3)) == 2).all()


def test_memory_formats():
    x = ag.arange(24.0).view(2, 3, 2, 2)
    last = x.contiguous(ag.channels_last)
    assert last.is_contiguous(ag.channels_last) and not x.is_contiguous(ag.channels_last)
    assert last.to(memory_format=ag.channels_last) is last and np.array_equal(last, x)
    with pytest.raises(TypeError, match="memory_format"):
        x.clone(memory_format="channels_last")

"""A record's own `apply` does what `Op.apply` does, whatever it is given."""

import functools
import itertools

import numpy as np
import pytest

import autograd as ag
from autograd import ops
from autograd.core import Op

DATA = np.random.default_rng(0).random((2, 3), np.float32)
TENSORS = [
    lambda: ag.tensor(DATA, requires_grad=True),
    lambda: ag.tensor(DATA.T.copy(), requires_grad=True).T,
    lambda: ag.from_numpy(DATA.copy()),
    lambda: ag.tensor(DATA * 4).long(),
]
OPERANDS = [
    *TENSORS,
    lambda: ag.tensor(0.5, dtype=ag.float64, requires_grad=True),
    *[lambda x=x: x for x in (2, 0.0, -0.0, 0.1, 1e39, True)],
]


def outcome(apply, makers):
    """The result and the gradients, bit for bit, after NumPy has overwritten the memory that it lent."""
    inputs = [make() for make in makers]
    out = apply(*inputs)
    tensors = [x for x in inputs if isinstance(x, ag.Tensor)]
    for x in tensors:
        if x._memory.borrowed:
            x.numpy().fill(9)
    leaves = [x for x in tensors if x.requires_grad]
    grads = ag.grad(out, leaves, ag.ones_like(out), materialize_grads=True) if out.requires_grad else ()
    return out.stride(), [(x.dtype, x.shape, x.detach().numpy().tobytes()) for x in (out, *grads)]


def assert_alike(op, makers, **settings):
    own, general = functools.partial(op.apply, **settings), functools.partial(Op.apply, op, **settings)
    assert outcome(own, makers) == outcome(general, makers)


@pytest.mark.parametrize("op", [ops.add, ops.mul, ops.div, ops.maximum, ops.copysign, ops.lt], ids=repr)
def test_every_pair_of_operands(op):
    for makers in itertools.product(OPERANDS, repeat=2):
        assert_alike(op, makers)


def test_an_input_that_is_none():
    for x, bound in itertools.product(TENSORS, OPERANDS):
        assert_alike(ops.clamp, [x, bound, lambda: None])
        assert_alike(ops.clamp, [x, lambda: None, bound])


@pytest.mark.parametrize("count", range(1, 11))
def test_lists(count):
    makers = [TENSORS[i % 3] for i in range(count)]
    assert_alike(ops.cat, makers, dim=1)
    assert_alike(ops.stack, makers[::-1], dim=1)


@pytest.mark.parametrize("count", [1, 2])
def test_outputs_that_have_no_names_are_not_stacked(count):
    multiples = Op("multiples", lambda x: tuple(x * (i + 2) for i in range(count)))
    assert [out.tolist() for out in multiples.apply(ag.ones(2))] == [[2, 2], [3, 3]][:count]
    assert type(multiples.apply(ag.ones(2))) is tuple

"""Sums of many terms do not drift, and no partial product overflows alone, in NumPy or in a kernel."""

import sys

import numpy as np
import pytest

import autograd as ag
from nn import functional
from tests.test_autograd.table.test_both_sides import kernels_from

MANY = 2_000_000


@pytest.fixture(autouse=True, params=[1, sys.maxsize], ids=["kernels", "numpy"])
def _both_sides(request):
    with kernels_from(request.param):
        yield


def terms(*shape):
    return ag.full((), 0.001).expand(MANY, *shape)


def first():
    return ag.zeros(MANY, dtype=ag.int64)


def gradient(function, *shape):
    x = ag.zeros(*shape, requires_grad=True)
    out = function(x)
    out.backward(ag.full((), 0.001).expand(out.shape))
    return x.grad


SUMS = {
    "scatter_add": lambda: ag.zeros(2).scatter_add(0, first(), terms()),
    "scatter": lambda: ag.zeros(2).scatter(0, first(), 0.001, reduce="add"),
    "index_add": lambda: ag.zeros(2, 8).index_add(0, first(), terms(8)),
    "bincount": lambda: ag.bincount(first(), terms()),
    "cumsum": lambda: terms().cumsum(0)[-1],
    "embedding's gradient": lambda: gradient(lambda x: functional.embedding(first(), x), 2, 8),
    "a padded embedding's": lambda: gradient(lambda x: functional.embedding(first(), x, padding_idx=1), 2, 1),
    "gather's": lambda: gradient(lambda x: x.gather(0, first()), 2),
    "index_select's": lambda: gradient(lambda x: x.index_select(1, first()), 1, 2),
    "take's": lambda: gradient(lambda x: x.take(first()), 2),
    "indexing's": lambda: gradient(lambda x: x[first(), first()], 2, 2),
    "indexing's, added to another": lambda: gradient(lambda x: x[first()] + 0 * x[0], 2),
    "cumsum's": lambda: gradient(lambda x: x.cumsum(0), MANY),
    "repeat_interleave's": lambda: gradient(lambda x: x.repeat_interleave(ag.tensor([MANY, 0])), 2),
    "pad's": lambda: gradient(lambda x: functional.pad(x, (MANY - 1, 0), "replicate"), 2, 2),
}


@pytest.mark.parametrize("name", SUMS)
def test_two_million_terms(name):
    assert SUMS[name]().flatten()[0].item() == pytest.approx(2000, rel=1e-6)


@pytest.mark.parametrize(("dtype", "large"), [(ag.float32, 1e37), (ag.float64, 1e307)])
def test_a_spread_does_not_need_the_sum_to_fit(dtype, large):
    assert ag.full((600,), large, dtype=dtype).std().item() == 0
    x = ag.tensor([large, large / 2] * 300, dtype=dtype)
    assert x.std(correction=0).item() == pytest.approx(large / 4)


def slopes(function, factors, dtype, **options):
    x = ag.tensor(factors, dtype=dtype, requires_grad=True)
    return ag.grad(function(x).sum(), x, **options)[0].tolist()


@pytest.mark.parametrize("create_graph", [False, True])
def test_float32_factors_that_overflow_among_themselves(create_graph):
    running = slopes(lambda x: x.cumprod(0), [1e-10, 1, 1e20, 1e20], ag.float32, create_graph=create_graph)
    assert running == pytest.approx([np.inf, 1e30, 1e10, 1e10])
    whole = slopes(ag.prod, [1e-10, 1, 1e20, 1e20], ag.float32, create_graph=create_graph)
    assert whole == pytest.approx([np.inf, 1e30, 1e10, 1e10])


@pytest.mark.skipif(np.finfo(np.longdouble).maxexp <= 1024, reason="no float is wider than float64 here")
def test_factors_that_overflow_float64():
    for function in ag.prod, lambda x: x.cumprod(0):
        found = slopes(function, [1e-200, 1, 1e200, 1e200], ag.float64)
        assert found == pytest.approx([np.inf, 1e200, 1, 1])
        assert slopes(function, [0, *[1e30] * 12], ag.float32)[1:] == [0] * 12
    assert slopes(ag.prod, [1e-200, 1e-200], ag.float64) == [1e-200, 1e-200]


def test_a_product_is_not_spoilt_by_the_order_of_its_factors():
    assert ag.tensor([2.0**100, 2.0**-100] * 512).prod().item() == 1

"""Edges of the scans, statistics and windows that the table's samples cannot show."""

import math

import numpy as np
import pytest

import autograd as ag

inf = math.inf


def test_a_quantile_beside_an_infinity_is_that_infinity():
    assert ag.tensor([-inf, 1, 2, 3, inf]).quantile([0, 0.1, 0.25, 0.75, 0.9, 1]).tolist() == [
        -inf,
        -inf,
        1,
        3,
        inf,
        inf,
    ]


def test_corrcoef_does_not_overflow():
    x = ag.tensor([[1.0, 2, 4], [-2, -4, -8]]) * 1e30
    np.testing.assert_allclose(x.corrcoef(), [[1, -1], [-1, 1]], rtol=1e-6)


def test_logcumsumexp_gives_a_masked_start_no_gradient():
    x = ag.tensor([-inf, -inf, 0, 0], requires_grad=True)
    x.logcumsumexp(0).backward(ag.ones(4))
    assert x.grad.tolist() == [0, 0, 1.5, 0.5]


def test_a_long_logcumsumexp_does_not_drift():
    assert ag.zeros(3_000_000).logcumsumexp(0)[-1].item() == pytest.approx(math.log(3e6), rel=1e-7)


@pytest.mark.parametrize("dim", [0, 1, 2])
def test_running_extremes_of_many_lines(dim):
    x = np.random.default_rng(0).integers(9, size=(5, 30, 300))
    values, indices = ag.tensor(x).cummin(dim)
    assert np.array_equal(values, np.minimum.accumulate(x, dim))
    assert np.array_equal(np.take_along_axis(x, indices.numpy(), dim), values)


def test_a_write_to_a_window_lands_in_its_base_and_in_the_other_windows():
    leaf = ag.arange(5.0, requires_grad=True)
    base = leaf * 1
    windows = base.unfold(0, 3, 1)
    windows[0, 2] = 9
    assert windows.tolist() == [[0, 1, 9], [1, 9, 3], [9, 3, 4]]
    windows.sum().backward()
    assert leaf.grad.tolist() == [1, 2, 0, 2, 1]


def test_a_product_of_three_scattered_zeros_has_a_third_derivative():
    def product(src):
        return ag.ones(1).scatter_reduce(0, ag.zeros(3, dtype=ag.long), src, "prod").sum()

    assert ag.func.jacrev(ag.func.hessian(product))(ag.zeros(3))[0, 1, 2].item() == 1


@pytest.mark.parametrize("dim", [0, 1])
def test_a_record_gets_the_gradient_of_every_place_where_it_stands(dim):
    x, seed = ag.randn(50, 60, requires_grad=True), ag.randn(50, 60)
    values, indices = x.cummax(dim)
    values.backward(seed)
    assert ag.allclose(x.grad, ag.zeros(50, 60).scatter_add(dim, indices, seed), atol=1e-5)

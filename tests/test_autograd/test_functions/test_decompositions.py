"""What the table's smooth, regular samples leave out."""

import subprocess
import sys

import numpy as np
import pytest
import scipy.linalg
import threadpoolctl

import autograd as ag
from autograd.functions.matrices import _cheapest_order
from autograd.kernels.linalg import lapack


def test_scipy_loads_only_when_it_is_needed():
    code = (
        "import sys, autograd; assert not {'scipy.linalg', 'scipy.fft', 'threadpoolctl'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_lapack_has_one_thread_for_short_work_and_gets_its_own_number_back():
    def counts(*_):
        return [pool.get_num_threads() for pool in lapack._pools()]

    def fail(_):
        raise ValueError

    lapack._pools()
    with threadpoolctl.threadpool_limits(2, "blas"):
        before = counts()
        assert lapack._each(counts, np.ones((100, 100))) == [1] * len(before)
        with pytest.raises(ValueError):
            lapack._each(fail, np.ones((100, 100)))
        assert counts() == before


@pytest.mark.parametrize("function", [ag.linalg.eigvalsh, ag.linalg.svdvals])
def test_repeated_values_have_a_gradient(function):
    x = ag.eye(3, requires_grad=True)
    function(x).sum().backward()
    assert ag.allclose(x.grad, ag.eye(3))
    assert ag.func.jvp(function, (ag.eye(3),), (ag.eye(3),))[1].tolist() == [1, 1, 1]


@pytest.mark.parametrize("size", [3, 40])
def test_only_one_triangle_is_read(size):
    lower = ag.rand(size, size, dtype=ag.float64).tril() + size * ag.eye(size)
    spoilt, sides = lower + ag.full((size, size), ag.nan).triu(1), ag.ones(size, 2)
    assert ag.allclose(ag.linalg.eigvalsh(spoilt), ag.linalg.eigvalsh(lower + lower.tril(-1).T))
    assert ag.allclose(ag.linalg.eigvalsh(spoilt.T, "U"), ag.linalg.eigvalsh(spoilt))
    assert ag.allclose(lower @ ag.linalg.solve_triangular(spoilt, sides, upper=False), sides.double())
    assert ag.allclose(ag.linalg.pinv(spoilt, hermitian=True), (lower + lower.tril(-1).T).inverse())
    solution = ag.linalg.solve_triangular(
        spoilt.fill_diagonal_(ag.nan), sides, upper=False, unitriangular=True
    )
    assert ag.allclose(lower.fill_diagonal_(1) @ solution, sides.double())


@pytest.mark.parametrize("size", [2, 40])
def test_singular_matrices(size):
    ones = ag.ones(size, size)
    P, L, U = ag.linalg.lu(ones)
    assert (P @ L @ U).equal(ones)
    assert not ag.linalg.solve_triangular(U, ones, upper=True).isfinite().all()
    solution, residuals, rank, values = ag.linalg.lstsq(ones, ag.ones(size), driver="gelsd")
    assert ag.allclose(solution, ag.full((size,), 1 / size)) and (residuals.numel(), rank.item()) == (0, 1)
    assert values[0].item() == pytest.approx(size)


def test_a_complete_qr_refuses_the_derivative_that_it_lacks():
    with pytest.raises(RuntimeError, match="complete"):
        ag.linalg.qr(ag.rand(3, 2, requires_grad=True), "complete").Q.sum().backward()


@pytest.mark.parametrize("scale", [1e-6, 1, 20])
def test_matrix_exp_and_its_gradient_at_any_scale(scale):
    x, seed = np.random.default_rng(0).normal(size=(2, 5, 5)) * [[[scale]], [[1e12]]]
    tensor = ag.tensor(x, requires_grad=True)
    tensor.matrix_exp().backward(ag.tensor(seed))
    for got, wanted in zip(
        (tensor.matrix_exp().T, tensor.grad), scipy.linalg.expm_frechet(x.T, seed), strict=True
    ):
        np.testing.assert_allclose(got.detach().numpy(), wanted, 0, 1e-12 * np.abs(wanted).max())


def test_a_matrix_that_is_not_finite_spoils_only_its_own_exponential():
    results = ag.matrix_exp(ag.tensor([[[ag.nan]], [[ag.inf]], [[-30.0]], [[1e30]]])).flatten()
    assert results.isfinite().tolist() == [False, False, True, False]
    assert results[2].item() == pytest.approx(np.exp(-30), rel=1e-4)


def test_multi_dot_takes_the_cheapest_order():
    assert _cheapest_order((10, 100, 5, 50)) == ((0, 1), 2)
    assert _cheapest_order((50, 50, 50, 50, 1)) == (0, (1, (2, 3)))


@pytest.mark.parametrize("upper", [False, True])
def test_a_triangular_solve_keeps_an_infinity(upper):
    # With a negative off-diagonal, substitution only adds, so +inf stays +inf in every later row.
    a, b = 20 * np.eye(19, dtype=np.float32) - 1, np.ones((19, 20), np.float32)
    expected = np.linalg.solve(np.triu(a) if upper else np.tril(a), b)
    for row in range(19):
        b[row, row] = expected[slice(row + 1) if upper else slice(row, None), row] = np.inf
    actual = ag.linalg.solve_triangular(ag.tensor(a), ag.tensor(b), upper=upper)
    np.testing.assert_allclose(actual.numpy(), expected, atol=1e-6)

import numpy as np
import pytest

from autograd.kernels.indexing import scans
from tests.test_autograd.test_kernels.test_indexing.cases import laid_out

every_dim = pytest.mark.parametrize(
    ("shape", "dim"),
    [((37,), 0), ((5, 33, 7), 0), ((5, 33, 19), 1), ((1900, 23), 1), ((23, 1900), 0), ((1, 9), 0)],
)


def factors(shape, seed):
    rng = np.random.default_rng(seed)
    x = np.where(rng.random(shape) < 0.03, 0, rng.uniform(0.5, 1.5, shape).astype(np.float32))
    return laid_out(rng, x) if seed else x


@every_dim
@pytest.mark.parametrize("seed", [0, 1])
def test_running_sums_and_products(shape, dim, seed):
    x = factors(shape, seed)
    backwards = np.flip(np.cumsum(np.flip(x, dim), dim, np.float64), dim)
    np.testing.assert_allclose(scans.plan_cumsum(x, dim=dim)(x), np.cumsum(x, dim, np.float64), rtol=1e-7)
    np.testing.assert_allclose(scans.plan_cumsum(x, dim=dim, reverse=True)(x), backwards, rtol=1e-7)
    np.testing.assert_allclose(scans.plan_cumprod(x, dim=dim)(x), np.cumprod(x, dim, np.float64), rtol=1e-7)
    np.testing.assert_array_equal(
        scans.plan_cumsum(x > 1, dim=dim)(x > 1), np.cumsum(x > 1, dim), strict=True
    )


@every_dim
def test_gradient_of_running_products_with_zeros(shape, dim):
    x, grad = factors(shape, 0), factors(shape, 2)
    found = scans.plan_cumprod_grad(grad, x, dim=dim)(grad, x)
    for i in range(shape[dim]):
        # Each product from i on is linear in x[i], and its slope is its value at x[i] = 1.
        varied = x.astype(np.float64)
        np.moveaxis(varied, dim, 0)[i] = 1
        terms = np.moveaxis(grad * np.cumprod(varied, dim), dim, 0)
        np.testing.assert_allclose(found.take(i, dim), terms[i:].sum(0), rtol=1e-6)

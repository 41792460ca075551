import numpy as np
import pytest

from autograd.kernels import lines

rng = np.random.default_rng(0)
every_axis = pytest.mark.parametrize(
    ("shape", "axis"), [((37,), 0), ((5, 33, 7), 0), ((5, 33, 7), 1), ((900, 23), 1), ((0, 4), 1)]
)


def factors(shape):
    x = rng.uniform(0.5, 1.5, shape).astype(np.float32)
    return np.where(rng.random(shape) < 0.03, 0, x)


@every_axis
def test_gather_and_scatter_add(shape, axis):
    x, size = factors(shape), shape[axis]
    index = rng.integers(size, size=(*shape[:axis], 11, *shape[axis + 1 :]), dtype=np.int32)
    np.testing.assert_array_equal(
        lines.gather(x, index, axis), np.take_along_axis(x, index, axis), strict=True
    )
    values = factors(index.shape)
    expected = np.stack([(values * (index == i)).sum(axis) for i in range(size)], axis)
    np.testing.assert_allclose(lines.scatter_add(values, index, axis, size), expected, rtol=1e-6)


def test_a_stray_index_touches_no_other_line():
    x, index = np.ones((2, 2), np.float32), np.array([[2, 0], [-1, 1 << 40]])
    np.testing.assert_array_equal(lines.gather(x, index, 1), [[np.nan, 1], [np.nan, np.nan]])
    np.testing.assert_array_equal(lines.scatter_add(x, index, 1, 2), [[1, 0], [0, 0]])
    with pytest.raises(ValueError, match="shape"):
        lines.gather(x, index[:1], 1)


@every_axis
def test_running_sums_and_products(shape, axis):
    x = factors(shape)
    np.testing.assert_allclose(lines.cumsum(x, axis), np.cumsum(x, axis, np.float64), rtol=1e-7)
    np.testing.assert_allclose(lines.cumprod(x, axis), np.cumprod(x, axis, np.float64), rtol=1e-7)


@every_axis
def test_gradients_of_products_with_zeros(shape, axis):
    x, grad = factors(shape), factors(shape)
    to_all, to_last = lines.cumprod_grad(grad, x, axis), lines.prod_grad(grad.take(-1, axis), x, axis)
    for i in range(shape[axis]):
        # Each product from i on is linear in x[i], and its slope is its value at x[i] = 1.
        varied = x.astype(np.float64)
        np.moveaxis(varied, axis, 0)[i] = 1
        terms = np.moveaxis(grad * np.cumprod(varied, axis), axis, 0)
        np.testing.assert_allclose(to_all.take(i, axis), terms[i:].sum(0), rtol=1e-6)
        np.testing.assert_allclose(to_last.take(i, axis), terms[-1], rtol=1e-6)


@every_axis
@pytest.mark.parametrize("k", [1, 4])
def test_top_k_with_ties_and_nan(shape, axis, k):
    ranks = rng.integers(20, size=shape)
    x = np.float32([-np.inf, *range(-8, 9), np.inf, np.nan])[ranks]
    for largest in True, False:
        expected = np.argsort(-ranks if largest else ranks, axis, kind="stable").take(range(k), axis)
        np.testing.assert_array_equal(lines.argtopk(x, axis, k, largest), expected)

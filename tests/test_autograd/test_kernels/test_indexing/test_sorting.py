import numpy as np
import pytest

from autograd.kernels.indexing.sorting import plan_ranks

FLOATS = [-np.inf, -1e30, -1.5, -1e-40, 0, 1e-40, 1, 1 + 2**-23, 257, np.inf, np.nan]
INTEGERS = [-(1 << 63), -(1 << 40), -256, -1, 0, 1, 255, 256, 1 << 31, 1 << 62, (1 << 63) - 1]


@pytest.mark.parametrize(("shape", "dim"), [((37,), 0), ((5, 70, 7), 1), ((300, 41), 1), ((41, 30), 0)])
@pytest.mark.parametrize(
    "levels", [np.float32(FLOATS), np.float64(FLOATS), np.int64(INTEGERS)], ids=lambda x: x.dtype.name
)
def test_ranks_with_ties_zeros_and_nan(shape, dim, levels):
    rng = np.random.default_rng(0)
    ranks = rng.integers(len(levels), size=shape)
    x = levels[ranks]
    x = np.where(((x == 0) | (x != x)) & (rng.random(shape) < 0.5), -x, x)
    for descending in False, True:
        order = np.argsort(-ranks if descending else ranks, dim, kind="stable")
        for first, count in (0, 1), (0, 4), (20, 1), (0, shape[dim]):
            values, indices = plan_ranks(x, dim=dim, first=first, count=count, descending=descending)(x)
            np.testing.assert_array_equal(indices, order.take(range(first, first + count), dim))
            np.testing.assert_array_equal(values, np.take_along_axis(x, indices, dim), strict=True)


def test_the_first_nan_wins_a_median():
    x = np.float32([[3, np.nan, 1, np.nan, 2], [5, 4, 3, 2, 1]])
    values, indices = plan_ranks(x, dim=1, first=2, count=1, nan_wins=True, keepdim=False)(x)
    np.testing.assert_array_equal(values, [np.nan, 3])
    np.testing.assert_array_equal(indices, [1, 2])

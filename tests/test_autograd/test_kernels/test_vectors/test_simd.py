import numpy as np
import pytest

from autograd.kernels.runtime.jit import kernel
from autograd.kernels.vectors import simd
from autograd.kernels.vectors.simd import lanes, load, store
from tests.test_autograd.test_kernels.guarded import Guards

VALUES = [0.0, -0.0, 1.0, -2.5, 3.0, 0.5, np.inf, -np.inf, np.nan]
pytestmark = pytest.mark.parametrize("dtype", [np.float32, np.float64])


@kernel
def lane_by_lane(lo, hi, xs, ys, out):
    n = len(xs)
    for i in range(0, n, lanes(xs)):
        x, y = load(xs, i, n - i), load(ys, i, n - i)
        results = (
            (2 - x) * y / 4 + abs(-y),
            simd.fma(x, y, 1),
            simd.maximum(x, y),
            simd.minimum(x, y),
            simd.sqrt(x),
            simd.select((x < y) | (x == 3), x, 7),
            simd.select(~(x >= y) & (x != y), 1, y),
        )
        for row in range(len(results)):
            store(out, row * n + i, results[row], n - i)


def test_operations_agree_with_numpy(dtype):
    guards = Guards()
    x, y, out = (guards.empty(rows * len(VALUES) ** 2, dtype) for rows in (1, 1, 7))
    x[:], y[:] = np.repeat(VALUES, len(VALUES)), np.tile(VALUES, len(VALUES))
    lane_by_lane(1, x, y, out)
    with np.errstate(invalid="ignore"):
        expected = [
            (2 - x) * y / 4 + abs(y),
            x * y + 1,
            np.maximum(x, y),
            np.minimum(x, y),
            np.sqrt(x),
        ]
    expected += [np.where((x < y) | (x == 3), x, 7), np.where(~(x >= y) & (x != y), 1, y)]
    np.testing.assert_array_equal(out.reshape(7, -1), expected)


@kernel
def across_lanes(lo, hi, integers, like, out):
    x = simd.load_as(like, integers, 0)
    out[0], out[1] = simd.sum_lanes(x + 2.0**10), simd.sum_lanes(x * x)
    out[2], out[3] = simd.any_lane(x > 0), simd.any_lane((x > -3) & simd.first_lanes(x, 1))
    store(integers, 0, x * simd.splat(x, -2), 1)


def test_reductions_and_conversions(dtype):
    count = simd.lane_count(dtype)
    integers, out = np.arange(count, dtype=np.int32) * 4 - 3, np.zeros(4)
    expected = [integers.sum() + count * 2.0**10, integers @ integers, True, False]
    across_lanes(1, integers, np.zeros(1, dtype), out)
    assert out.tolist() == expected and integers[:2].tolist() == [6, 1]

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from autograd import kernels
from tests.test_autograd.test_kernels.layouts import assert_close, dtypes, guarded, layouts, normal


@settings(max_examples=200)
@given(
    st.lists(st.sampled_from([0, 1, 2, 3, 6, 17, 40, 64, 130, 1100, 20_001]), min_size=1, max_size=4),
    st.data(),
)
def test_sum_over_any_axes(shape, data):
    while math.prod(size or 1 for size in shape) > 400_000:
        shape.pop()
    axes = tuple(data.draw(st.sets(st.integers(0, len(shape) - 1))))
    dtype, keepdims = data.draw(dtypes), data.draw(st.booleans())
    x = data.draw(layouts)(normal(shape, dtype))
    with guarded():
        result = kernels.sum_over(x, axes, keepdims)
    assert_close(result, np.asarray(x.sum(axes, np.float64, keepdims=keepdims)), dtype, slack=50)


def test_a_long_float32_sum_does_not_stall():
    assert kernels.sum_over(np.broadcast_to(np.float32(1), (20_000_000, 2)), 0).tolist() == [2e7, 2e7]


def test_nan_and_inf_stay_in_their_columns():
    x = np.ones((9001, 4), np.float32)
    x[-1, :3], x[0, 2] = (np.nan, np.inf, np.inf), -np.inf
    np.testing.assert_array_equal(kernels.sum_over(x, 0), [np.nan, np.inf, np.nan, 9001])


def test_bad_axes_are_errors():
    for axes in 2, (0, 0):
        with pytest.raises(ValueError):
            kernels.sum_over(normal((2, 2)), axes)

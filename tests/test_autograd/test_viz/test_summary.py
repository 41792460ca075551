import math

import numpy as np
import pytest

from autograd.core.indexing import Scattered
from autograd.viz.summary import joined, summarize


def assert_describes(summary, x):
    wide = x.astype(np.float64)
    assert (summary.shape, summary.low, summary.high) == (x.shape, x.min(), x.max())
    assert (summary.mean, summary.norm) == pytest.approx((wide.mean(), np.linalg.norm(wide)), rel=1e-9)
    assert summary.zeros == (x == 0).sum() and not summary.bad


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int64])
@pytest.mark.parametrize("shape", [(), (5,), (3, 7, 11, 13), (5, 31, 29, 37)])
@pytest.mark.parametrize("offset", [-9, 0, 9])
def test_agrees_with_numpy_in_any_layout(dtype, shape, offset):
    x = np.asarray(np.random.default_rng(0).normal(size=shape).round(1) + offset, dtype)
    for view in (x, x.T, x[..., ::2] if shape else x):
        assert_describes(summarize(view), view)


@pytest.mark.parametrize("columns", [8, 20_001])
def test_bad_elements_are_counted_and_left_out(columns):
    x = np.ones((4, columns), np.float32)
    x[2, 3], x[2, -1] = np.inf, np.nan
    summary = summarize(x)
    assert (summary.nans, summary.infs, summary.first_bad, summary.in_one_row) == (
        1,
        1,
        (2, columns - 1),
        True,
    )
    assert (summary.low, summary.high, summary.norm) == (1, 1, pytest.approx(math.sqrt(x.size - 2)))


@pytest.mark.parametrize(
    ("dtype", "x"), [(np.float32, 1e-30), (np.float32, 1e30), (float, 1e-250), (float, 1e250)]
)
@pytest.mark.parametrize("size", [100, 40_000])
def test_the_norm_survives_where_squares_do_not(dtype, x, size):
    assert summarize(np.full(size, x, dtype)).rms == pytest.approx(x, rel=1e-6, abs=0)


def test_a_scattered_gradient_is_summarized_as_the_whole():
    scattered = Scattered(np.arange(1.0, 21.0), (3, ...), (), (10, 20))
    assert_describes(summarize(scattered), scattered.dense())


def test_joined():
    a, b = np.arange(6.0), -np.ones(3)
    assert_describes(joined([summarize(a), summarize(b)]), np.concatenate([a, b]))


def test_small_arrays_are_copied_and_large_ones_are_not_kept():
    x = np.ones(64)
    summary = summarize(x)
    x[:] = 2
    assert (summary.elements == 1).all() and summarize(np.ones(65)).elements is None

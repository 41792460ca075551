"""Pooling and resizing against their definitions, one output pixel at a time."""

import itertools
import math
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from autograd.kernels.images.bands import Adaptive, Resized, Sliding
from autograd.ops.pooling import max_pool, unpool
from autograd.ops.resampling import adaptive_avg_pool, avg_pool, upsample, upsample_nearest
from tests.test_autograd.test_kernels.layouts import (
    assert_close,
    channel_counts,
    dtypes,
    guarded,
    layouts,
    normal,
)


@st.composite
def images(draw):
    sizes = draw(st.lists(st.integers(7, 11), min_size=1, max_size=3))
    shape = draw(st.sampled_from([0, 1, 2, 17])), draw(channel_counts), *sizes
    return draw(layouts)(normal(shape, draw(dtypes)))


def sliding(data, size, dilations=(1,), **options):
    window, stride = data.draw(st.integers(1, 4)), data.draw(st.integers(1, 3))
    padding, dilation = data.draw(st.integers(0, window // 2)), data.draw(st.sampled_from(dilations))
    return Sliding(size, window, stride, padding, dilation, data.draw(st.booleans()), **options)


def windows(axis):
    """The places of each window along one axis, those outside the image included."""
    size, window, stride, pad, dilation, ceil = axis[:6]
    count = (math.ceil if ceil else math.floor)((size + 2 * pad - (window - 1) * dilation - 1) / stride) + 1
    starts = [i * stride - pad for i in range(count)]
    return [range(start, start + window * dilation, dilation) for start in starts if start < size]


def times(x, matrices):
    for matrix in matrices:
        x = np.moveaxis(x, 2, -1) @ matrix.T
    return x


def gradient(op, grad, axes):
    return op.rules[0].run(grad, {"axes": axes, "x_shape": (*grad.shape[:2], *[axis.size for axis in axes])})


def assert_is_linear_map(op, x, axes, matrices):
    """The op multiplies each axis by a dense matrix, and its rule by the transposes."""
    with guarded():
        out = op(x, axes=axes)
        grad = normal(out.shape, x.dtype, 1)
        x_grad = gradient(op, grad, axes)
    for result in out, op.reference(x, axes=axes):
        assert_close(result, times(x, matrices), x.dtype, slack=2)
    assert_close(x_grad, times(grad, [matrix.T for matrix in matrices]), x.dtype, slack=2)


@given(images(), st.data())
def test_max_pool(x, data):
    x, (n, c, *sizes) = np.round(x), x.shape  # many ties
    axes = tuple(sliding(data, size, (1, 2)) for size in sizes)
    with guarded():
        out, argmax = max_pool(x, axes=axes)
        grad = normal(out.shape, x.dtype, 1)
        x_grad = unpool(grad, argmax, axes=axes)
    planes, expected_grad = x.reshape(n, c, math.prod(sizes)), np.zeros((n, c, math.prod(sizes)))
    assert out.shape == argmax.shape == (n, c, *[len(windows(axis)) for axis in axes])
    for pixel in itertools.product(*[enumerate(windows(axis)) for axis in axes]):
        at, spans = zip(*pixel, strict=True)
        inside = [[i for i in span if 0 <= i < size] for span, size in zip(spans, sizes, strict=True)]
        places = np.ravel_multi_index(np.ix_(*inside), sizes).ravel()
        winners = places[planes[..., places].argmax(2)]
        assert (out[..., *at] == planes[..., places].max(2)).all() and (argmax[..., *at] == winners).all()
        expected_grad[*np.indices((n, c)), winners] += grad[..., *at]
    assert_close(x_grad, expected_grad.reshape(x.shape), x.dtype)


@pytest.mark.parametrize("shape", [(1, 1100, 4, 4), (1, 70, 130, 130), (9, 3, 90, 90), (2, 1, 2, 9000)])
def test_max_pool_of_large_images(shape):
    x, axes = normal(shape), tuple(Sliding(size, 2, 2) for size in shape[2:])
    with guarded():
        out, argmax = max_pool(x, axes=axes)
        x_grad = unpool(out, argmax, axes=axes)
    np.testing.assert_array_equal(out, x.reshape(*out.shape[:3], 2, -1, 2).max((3, 5)))
    np.testing.assert_array_equal(x_grad, np.where(x == out.repeat(2, 2).repeat(2, 3), x, 0))


def test_max_pool_with_nan_and_inf():
    x, axes = np.float32([[[1, 2, -np.inf, -np.inf, np.nan, 3, np.nan, np.nan]]]), (Sliding(8, 2, 2),)
    for pool in max_pool, max_pool.reference:
        out, argmax = pool(x, axes=axes)
        np.testing.assert_array_equal(out.ravel(), [2, -np.inf, np.nan, np.nan])
        grad = np.float32([[[1, 10, np.inf, 5]]])
        assert unpool(grad, argmax, axes=axes).ravel().tolist() == [0, 1, 10, 0, np.inf, 0, 0, 5]


@pytest.mark.parametrize("dtype", [np.bool_, np.uint8, np.int16, np.int64])
def test_integers_are_pooled_and_repeated_exactly(dtype):
    x = np.random.default_rng(0).integers(-(2**62), 2**62, (2, 19, 6)).astype(dtype)
    np.testing.assert_array_equal(
        max_pool(x, axes=(Sliding(6, 2, 2),))[0], x.reshape(2, 19, 3, 2).max(3), strict=True
    )
    np.testing.assert_array_equal(upsample_nearest(x, axes=(Resized(6, 12),)), x.repeat(2, 2), strict=True)


def test_a_window_that_misses_the_image_gives_it_no_gradient():
    x, axes = np.ones((1, 1, 1), np.float32), (Sliding(1, 2, 1, 1, 2),)
    for pool, back in (max_pool, unpool), (max_pool.reference, unpool.reference):
        out, argmax = pool(x, axes=axes)
        assert (out.item(), argmax.item(), back(x, argmax, axes=axes).item()) == (-np.inf, -1, 0)


@given(images(), st.data(), st.booleans(), st.sampled_from([None, 3]))
def test_avg_pool(x, data, count_padding, divisor):
    axes = tuple(sliding(data, size, count_padding=count_padding, divisor=divisor) for size in x.shape[2:])
    matrices = []
    for axis in axes:
        covers = np.array([[place in span for place in range(axis.size)] for span in windows(axis)])
        padded = np.array([sum(place < axis.size + axis.padding for place in span) for span in windows(axis)])
        matrices.append(covers / (divisor or (padded if count_padding else covers.sum(1))[:, None]))
    assert_is_linear_map(avg_pool, x, axes, matrices)


@pytest.mark.parametrize("channels", [5, 256])
def test_large_windows_that_overlap(channels):
    x, covers = normal((2, channels, 30, 30)), np.tri(20, 30, 10) - np.tri(20, 30, -1)
    assert_is_linear_map(avg_pool, x, (Sliding(30, 11, 1),) * 2, [covers / 11] * 2)


@given(images(), st.data())
def test_adaptive_avg_pool(x, data):
    axes = tuple(Adaptive(size, data.draw(st.integers(1, 13))) for size in x.shape[2:])
    covers = [
        np.array(
            [[(p + 1) * count > i * n and p * count < (i + 1) * n for p in range(n)] for i in range(count)]
        )
        for n, count in axes
    ]
    assert_is_linear_map(
        adaptive_avg_pool, x, axes, [cover / cover.sum(1, keepdims=True) for cover in covers]
    )


@given(images())
def test_a_window_that_is_the_whole_image(x):
    sums, sizes = x.sum(tuple(range(2, x.ndim)), np.float64, keepdims=True), x.shape[2:]
    with guarded():
        means = adaptive_avg_pool(x, axes=tuple(Adaptive(size, 1) for size in sizes))
        padded = avg_pool(x, axes=tuple(Sliding(size, size + 2, 1, 1) for size in sizes))
    assert_close(means, sums / math.prod(sizes), x.dtype)
    assert_close(padded, sums / math.prod(size + 2 for size in sizes), x.dtype)


def test_an_average_of_a_long_signal_is_accurate():
    x = np.full((1, 2, 1_000_000), 0.1, np.float32)
    for count in 1, 2:
        assert_close(adaptive_avg_pool(x, axes=(Adaptive(1_000_000, count),)), x[..., :count], np.float32)


def test_a_long_moving_average_needs_no_table_of_its_taps():
    x, axes = np.ones((1, 1, 20_000), np.float32), (Sliding(20_000, 1024, 1),)
    gradient(avg_pool, x[..., :1000], (Sliding(2023, 1024, 1),))  # compiles
    tracemalloc.start()
    out = avg_pool(x, axes=axes)
    x_grad = gradient(avg_pool, out, axes)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (out == 1).all() and (x_grad[..., 1023:-1023] == 1).all() and peak < 80 * x.nbytes


def resizing(n, count, mode, align, *_):
    i = np.arange(count)
    if mode != "linear":
        return np.eye(n)[(2 * i + (mode == "nearest-exact")) * n // (2 * count)]
    places = np.linspace(0, n - 1, count) if align else (i + 0.5) * n / count - 0.5
    return np.array([np.interp(places, np.arange(n), column) for column in np.eye(n)]).T


@given(images(), st.data(), st.sampled_from(["nearest", "nearest-exact", "linear"]), st.booleans())
def test_upsample(x, data, mode, align):
    axes = tuple(Resized(size, data.draw(st.integers(1, 23)), mode, align) for size in x.shape[2:])
    assert_is_linear_map(upsample, x, axes, [resizing(*axis) for axis in axes])


def test_upsample_follows_the_given_scale_and_keeps_signs():
    x = np.float32([[[-0.0, 1, 2]]])
    assert upsample(x, axes=(Resized(3, 5, scale=1.9),)).tobytes() == x[..., [0, 0, 1, 1, 2]].tobytes()
    assert upsample(x, axes=(Resized(3, 4, scale=1.6),)).ravel().tolist() == [0, 0, 1, 1]


@pytest.mark.parametrize(
    ("axis", "words"),
    [
        (Sliding(4, 2, 2**62, 1, 2**62 - 2**40, ceil=True), "too large"),
        (Sliding(4, 5, 1), "does not fit"),
        (Sliding(4, 2, 1, 2), "half"),
    ],
)
def test_bad_windows_are_an_error(axis, words):
    with pytest.raises(ValueError, match=words):
        max_pool(normal((1, 1, 4)), axes=(axis,))

"""Pooling and upsampling against their definitions, one output pixel at a time."""

import itertools
import math
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from autograd import kernels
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
    shape = (
        draw(st.sampled_from([0, 1, 2, 9])),
        draw(channel_counts),
        draw(st.integers(7, 15)),
        draw(st.integers(7, 15)),
    )
    return draw(layouts)(normal(shape, draw(dtypes)))


def pairs(low, high):
    return st.tuples(st.integers(low, high), st.integers(low, high))


def windows(size, window, stride, pad, dilation, ceil):
    """The places of each window along one axis, those outside the image included."""
    count = (math.ceil if ceil else math.floor)((size + 2 * pad - (window - 1) * dilation - 1) / stride) + 1
    starts = [i * stride - pad for i in range(count)]
    return [range(start, start + window * dilation, dilation) for start in starts if start < size]


def assert_is_linear_map(forward, backward, x, down, across):
    """`forward` multiplies by the two dense matrices, and `backward` by their transposes."""
    with guarded():
        out = forward(x)
        grad = normal(out.shape, x.dtype, 1)
        x_grad = backward(grad)
    assert_close(out, down @ x @ across.T, x.dtype, slack=2)
    assert_close(x_grad, down.T @ grad @ across, x.dtype, slack=2)


@given(images(), pairs(1, 4), pairs(1, 3), pairs(0, 2), pairs(1, 2), st.booleans())
def test_max_pool(x, window, stride, padding, dilation, ceil):
    x, padding = np.round(x), tuple(min(p, k // 2) for p, k in zip(padding, window, strict=True))  # many ties
    (n, c, h, w), axes = x.shape, zip(x.shape[2:], window, stride, padding, dilation, [ceil] * 2, strict=True)
    rows, columns = (windows(*axis) for axis in axes)
    grad = normal((n, c, len(rows), len(columns)), x.dtype, 1)
    with guarded():
        out, argmax = kernels.max_pool2d(x, window, stride, padding, dilation, ceil)
        x_grad = kernels.max_pool2d_grad(grad, argmax, x.shape)
    planes, expected_grad = x.reshape(n, c, h * w), np.zeros((n, c, h * w))
    assert out.shape == argmax.shape == grad.shape
    for (i, row), (j, column) in itertools.product(enumerate(rows), enumerate(columns)):
        places = np.array([r * w + s for r in row for s in column if 0 <= r < h and 0 <= s < w])
        winners = places[planes[..., places].argmax(2)]
        assert (out[..., i, j] == planes[..., places].max(2)).all() and (argmax[..., i, j] == winners).all()
        expected_grad[*np.indices((n, c)), winners] += grad[..., i, j]
    assert_close(x_grad, expected_grad.reshape(x.shape), x.dtype)


@pytest.mark.parametrize("shape", [(1, 1100, 4, 4), (1, 70, 130, 130), (9, 3, 90, 90)])
def test_max_pool_of_large_images(shape):
    x = normal(shape)
    with guarded():
        out, argmax = kernels.max_pool2d(x, (2, 2), (2, 2))
        x_grad = kernels.max_pool2d_grad(out, argmax, shape)
    np.testing.assert_array_equal(out, x.reshape(*out.shape[:3], 2, -1, 2).max((3, 5)))
    np.testing.assert_array_equal(x_grad, np.where(x == out.repeat(2, 2).repeat(2, 3), x, 0))


def test_max_pool_with_nan_and_inf():
    x = np.float32([1, 2, -np.inf, -np.inf, np.nan, 3]).reshape(1, 1, 1, 6)
    out, argmax = kernels.max_pool2d(x, (1, 2), (1, 2))
    np.testing.assert_array_equal(out.ravel(), [2, -np.inf, np.nan])
    grad = np.float32([1, 10, np.inf]).reshape(out.shape)
    assert kernels.max_pool2d_grad(grad, argmax, x.shape).ravel().tolist() == [0, 1, 10, 0, np.inf, 0]


def test_places_outside_the_image_get_no_gradient():
    x = np.ones((1, 1, 1, 1), np.float32)
    out, argmax = kernels.max_pool2d(x, (2, 2), (1, 1), (1, 1), (2, 2))
    assert (out.item(), argmax.item()) == (-np.inf, -1)
    with guarded():
        for place in -1, 1, 2**40:
            assert kernels.max_pool2d_grad(x, np.full(x.shape, place), x.shape).item() == 0


@given(
    images(), pairs(1, 4), pairs(1, 3), pairs(0, 2), st.booleans(), st.booleans(), st.sampled_from([None, 3])
)
def test_avg_pool(x, window, stride, padding, ceil, count_pad, divisor):
    padding = tuple(min(p, k // 2) for p, k in zip(padding, window, strict=True))
    settings, matrices = (window, stride, padding, ceil, count_pad, divisor), []
    for size, k, s, p in zip(x.shape[2:], window, stride, padding, strict=True):
        spans = windows(size, k, s, p, 1, ceil)
        covers = np.array([[place in span for place in range(size)] for span in spans])
        counts = (
            np.array([sum(place < size + p for place in span) for span in spans])
            if count_pad
            else covers.sum(1)
        )
        matrices.append(covers / (math.sqrt(divisor) if divisor else counts[:, None]))
    assert_is_linear_map(
        lambda x: kernels.avg_pool2d(x, *settings),
        lambda grad: kernels.avg_pool2d_grad(grad, x.shape, *settings),
        x,
        *matrices,
    )


@given(images(), pairs(1, 17))
def test_adaptive_avg_pool(x, size):
    covers = [
        np.array(
            [[(p + 1) * count > i * n and p * count < (i + 1) * n for p in range(n)] for i in range(count)]
        )
        for n, count in zip(x.shape[2:], size, strict=True)
    ]
    assert_is_linear_map(
        lambda x: kernels.adaptive_avg_pool2d(x, size),
        lambda grad: kernels.adaptive_avg_pool2d_grad(grad, x.shape),
        x,
        *(cover / cover.sum(1, keepdims=True) for cover in covers),
    )


@given(st.integers(0, 3), st.sampled_from([8, 15, 16, 33, 130]), pairs(1, 16), layouts, dtypes)
def test_a_window_that_is_the_whole_image(images, channels, size, layout, dtype):
    x = layout(normal((images, channels, *size), dtype))
    sums = x.sum((2, 3), np.float64, keepdims=True)
    with guarded():
        assert_close(kernels.adaptive_avg_pool2d(x, (1, 1)), sums / math.prod(size), dtype)
        assert_close(kernels.avg_pool2d(x, size, size, (0, 0), False, True, 3), sums / 3, dtype)
        padded = tuple(n + 2 for n in size)
        assert_close(kernels.avg_pool2d(x, padded, padded, (1, 1)), sums / math.prod(padded), dtype)


def test_an_average_of_a_long_signal_is_accurate():
    x = np.full((1, 2, 1, 1_000_000), 0.1, np.float32)
    for count in 1, 2:
        assert_close(kernels.adaptive_avg_pool2d(x, (1, count)), x[..., :count], np.float32)


def test_a_long_moving_average_needs_no_table_of_its_taps():
    x, window = np.ones((1, 1, 1, 20_000), np.float32), ((1, 1024), (1, 1))
    kernels.avg_pool2d(x[..., :1024], *window)  # compiles
    tracemalloc.start()
    out = kernels.avg_pool2d(x, *window)
    x_grad = kernels.avg_pool2d_grad(out, x.shape, *window)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (out == 1).all() and (x_grad[..., 1023:-1023] == 1).all() and peak < 50 * x.nbytes


def resizing(n, count, mode, align):
    i = np.arange(count)
    if mode != "bilinear":
        return np.eye(n)[(2 * i + (mode == "nearest-exact")) * n // (2 * count)]
    places = np.linspace(0, n - 1, count) if align else (i + 0.5) * n / count - 0.5
    return np.array([np.interp(places, np.arange(n), column) for column in np.eye(n)]).T


@given(images(), pairs(1, 31), st.sampled_from(["nearest", "nearest-exact", "bilinear"]), st.booleans())
def test_upsample(x, size, mode, align):
    assert_is_linear_map(
        lambda x: kernels.upsample2d(x, size, mode, align),
        lambda grad: kernels.upsample2d_grad(grad, x.shape, mode, align),
        x,
        *(resizing(n, count, mode, align) for n, count in zip(x.shape[2:], size, strict=True)),
    )


def test_upsample_follows_the_given_scale():
    x = np.float32([0, 1, 2]).reshape(1, 1, 1, 3)
    assert kernels.upsample2d(x, (1, 5), scales=(1, 1.9)).ravel().tolist() == [0, 0, 1, 1, 2]
    assert kernels.upsample2d(x, (1, 4), scales=(1, 1.6)).ravel().tolist() == [0, 0, 1, 1]


@pytest.mark.parametrize(
    "call",
    [
        lambda x: kernels.max_pool2d(x[0], (2, 2), (2, 2)),
        lambda x: kernels.max_pool2d(x, (2, 1), (2**62, 1), (1, 0), (2**62 - 2**40, 1), ceil_mode=True),
        lambda x: kernels.max_pool2d(x, (5, 5), (1, 1)),
        lambda x: kernels.max_pool2d(x, (2, 2), (0, 1)),
        lambda x: kernels.max_pool2d(x, (2, 2), (1, 1), (2, 2)),
        lambda x: kernels.max_pool2d(x[:, :, :0], (2, 2), (1, 1), (1, 1)),
        lambda x: kernels.max_pool2d_grad(x, np.zeros((1, 1, 2, 2), int), x.shape),
        lambda x: kernels.max_pool2d_grad(x, x.astype(int), (2, 1, 4, 4)),
        lambda x: kernels.avg_pool2d(x, (2, 2), (1, 1), (-1, 0)),
        lambda x: kernels.avg_pool2d(x, (2, 2), (1, 1), (0, 0), False, True, 0),
        lambda x: kernels.avg_pool2d_grad(x, x.shape, (2, 2), (2, 2)),
        lambda x: kernels.adaptive_avg_pool2d(x, (0, 1)),
        lambda x: kernels.upsample2d(x, (8, 8), "cubic"),
        lambda x: kernels.upsample2d(x, (8, 8), scales=(-2, 2)),
    ],
)
def test_bad_geometry_is_an_error_that_names_the_op(call):
    with pytest.raises(ValueError, match="pool|upsample"):
        call(normal((1, 1, 4, 4)))

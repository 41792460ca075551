"""Max pooling, with vectors along the channels, and the geometry that all pooling shares."""

import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from autograd.kernels.copies import packed
from autograd.kernels.runtime import buffers
from autograd.kernels.runtime.addressing import on_stack
from autograd.kernels.runtime.jit import helper, kernel
from autograd.kernels.runtime.operands import check_shape, float_dtype
from autograd.kernels.runtime.team import share
from autograd.kernels.runtime.threads import get_num_threads, split
from autograd.kernels.vectors.simd import any_lane, lanes, load, prefetch, select, splat, store

Pair = Sequence[int]
CHANNELS_LAST = (0, 2, 3, 1)

_INT32 = np.dtype(np.int32)
_CHUNK = 1024  # gradients that are scattered at a time
_READ_AHEAD, _CACHED = 512, 1 << 20  # elements: how far to prefetch, and the input size from which it pays


def image_shape(op: str, shape: Sequence[int]) -> tuple[int, ...]:
    """`shape` as four integers (N, C, H, W), of which only N and C may be zero."""
    if len(shape) != 4 or min(shape[2:]) < 1 or min(shape) < 0:
        raise ValueError(f"{op} needs images of shape (N, C, H, W) with H, W > 0, not {tuple(shape)}")
    return tuple(map(operator.index, shape))


def window_starts(op: str, size: int, window: int, stride: int, pad: int, dilation: int, ceil: bool) -> Any:
    """Where each window starts along one axis; a negative place is in the padding."""
    window, stride, pad, dilation = map(operator.index, (window, stride, pad, dilation))
    span = (window - 1) * dilation + 1
    if min(window, stride, dilation) < 1:
        raise ValueError(
            f"{op}: kernel size {window}, stride {stride} and dilation {dilation} must be positive"
        )
    if max(window, stride, dilation, span) >= 2**31:
        raise ValueError(f"{op}: kernel size {window}, stride {stride} or dilation {dilation} is too large")
    if not 0 <= 2 * pad <= span:
        raise ValueError(f"{op}: padding {pad} must be from 0 to half of the window's span, {span}")
    count = (size + 2 * pad - span + (stride - 1 if ceil else 0)) // stride + 1
    if (count - 1) * stride >= size + pad:  # a short last window stays, unless it starts in the padding
        count -= 1
    if count < 1:
        raise ValueError(f"{op}: a window that spans {span} does not fit size {size} with padding {pad}")
    return np.arange(count) * stride - pad


def cache_by_length(function: Callable[..., Any]) -> Callable[..., Any]:
    """Cache tables that grow with the first argument: many short ones, but only a few long ones."""
    short, long = functools.lru_cache(512)(function), functools.lru_cache(8)(function)
    return lambda length, *rest: (short if length <= 2048 else long)(length, *rest)


@cache_by_length
def _windows(size: int, window: int, stride: int, pad: int, dilation: int, ceil: bool) -> np.ndarray:
    """For each window along one axis, the range of the places that it covers inside the image."""
    starts = window_starts("max_pool", size, window, stride, pad, dilation, ceil)
    first = np.minimum(np.where(starts < 0, starts % dilation, starts), size)
    return np.stack([first, np.minimum(starts + (window - 1) * dilation + 1, size)], 1)


@helper
def _scan(x: Any, start: int, count: int, window: Any, channels: int, argmax: Any, mind_nan: bool) -> Any:
    """A window's largest values, their places, and the lanes with a NaN, which only `mind_nan` gets right."""
    row, bottom, row_step, left, right, column_step = window
    best, winner = splat(x, -math.inf), splat(argmax, row + left if row < bottom and left < right else -1)
    has_nan = best != best
    while row < bottom:
        place = row + left
        while place < row + right:
            value = load(x, start + place * channels, count)
            if len(x) > _CACHED:
                prefetch(x, start + place * channels + _READ_AHEAD)
            wins = (value > best) | (value != value) if mind_nan else value > best
            best, winner = select(wins, value, best), select(wins, splat(argmax, place), winner)
            has_nan |= value != value
            place += column_step
        row += row_step
    return best, winner, has_nan


@kernel
def _max_pool(
    lo: int, hi: int, out: Any, argmax: Any, x: Any, rows: Any, columns: Any, sizes: Any, step: int
) -> None:
    channels, height, width, row_step, column_step = sizes
    first, end, out_width = lo * step, min(hi * step, len(out) // channels), len(columns)
    for line in range(first // out_width, (end - 1) // out_width + 1):
        image = line // len(rows) * height * width * channels
        top, bottom = rows[line % len(rows), 0] * width, rows[line % len(rows), 1] * width
        for column in range(max(first - line * out_width, 0), min(end - line * out_width, out_width)):
            left, right = columns[np.uintp(column), 0], columns[np.uintp(column), 1]
            window, c = (top, bottom, row_step * width, left, right, column_step), 0
            while c < channels:
                best, winner, has_nan = _scan(x, image + c, channels - c, window, channels, argmax, False)
                if any_lane(has_nan):
                    best, winner, _ = _scan(x, image + c, channels - c, window, channels, argmax, True)
                store(out, (line * out_width + column) * channels + c, best, channels - c)
                store(argmax, (line * out_width + column) * channels + c, winner, channels - c)
                c += lanes(x)


def _index_dtype(dtype: np.dtype) -> type:
    return np.int32 if dtype.itemsize == 4 else np.int64  # as many lanes as the values


def max_pool2d(
    x: np.ndarray,
    kernel: Pair,
    stride: Pair,
    padding: Pair = (0, 0),
    dilation: Pair = (1, 1),
    ceil_mode: bool = False,
) -> tuple[np.ndarray, np.ndarray]:
    """Each window's largest value, NaN if it has one, and its place `h * W + w` in the image.

    Among equal values the first wins. A dilated window that misses the image gives -inf and -1.
    """
    (n, channels, height, width), dtype = image_shape("max_pool", x.shape), float_dtype("max_pool", x)
    if height * width >= 2 ** (8 * dtype.itemsize - 1):
        raise ValueError(f"max_pool: an image of {height}x{width} is too large to index")
    rows = _windows(height, kernel[0], stride[0], padding[0], dilation[0], ceil_mode)
    columns = _windows(width, kernel[1], stride[1], padding[1], dilation[1], ceil_mode)
    shape = n, channels, len(rows), len(columns)
    out, argmax = (
        buffers.empty_channels_last(shape, dtype),
        buffers.empty_channels_last(shape, _index_dtype(dtype)),
    )
    if out.size:
        tasks, step = split(out.size // channels, max(channels, 16) * int(kernel[0] * kernel[1]))
        sizes = channels, height, width, int(min(dilation[0], height)), int(min(dilation[1], width))
        values = packed(x, dtype, CHANNELS_LAST)
        _max_pool(tasks, out.ravel("K"), argmax.ravel("K"), values, rows, columns, sizes, step)
    return out, argmax


@helper
def _clear(out: Any, start: int, end: int) -> None:
    while start + lanes(out) <= end:
        store(out, start, splat(out, 0))
        start += lanes(out)
    store(out, start, splat(out, 0), end - start)


@kernel
def _scatter(lo: int, hi: int, out: Any, grad: Any, argmax: Any, ramp: Any, sizes: Any) -> None:
    """A task owns a range of the places of one image, and takes the gradients that land there."""
    channels, places, grad_size, parts = sizes
    offsets = on_stack(0, _CHUNK)
    for task in range(lo, hi):
        image, (first, end) = task // parts, share(places, parts, task % parts)
        target, size, cleared = (image * places + first) * channels, (end - first) * channels, 0
        for chunk in range(0, grad_size, _CHUNK):
            source, count = np.uintp(image * grad_size + chunk), np.uintp(min(_CHUNK, grad_size - chunk))
            channel, furthest = np.uintp(chunk % channels), -1
            for i in range(count):  # this loop is vectorised, which leaves little to do in the next
                place = argmax[source + i] - first
                offset = place * channels + ramp[channel + i]
                offsets[i] = offset if np.uintp(place) < np.uintp(end - first) else -1
                furthest = max(furthest, offsets[i])
            if furthest >= cleared:  # memory is zeroed just before its use, so that it is in the cache
                ahead = min(furthest + _CHUNK, size)
                _clear(out, target + cleared, target + ahead)
                cleared = ahead
            for i in range(count if furthest >= 0 else np.uintp(0)):
                if offsets[i] >= 0:
                    out[np.uintp(target + offsets[i])] += grad[source + i]
        _clear(out, target + cleared, target + size)


@cache_by_length
def _ramp(channels: int) -> np.ndarray:
    """The channel of each element, far enough for a chunk that starts at any channel."""
    return np.arange(channels + _CHUNK) % channels


@functools.lru_cache(256)
def _scatter_plan(shape: tuple, grad_shape: tuple, threads: int) -> tuple[tuple[int, ...], int, Any]:
    """The result's shape in memory, the number of tasks, and the kernel's sizes."""
    n, channels, height, width = image_shape("max_pool", shape)
    if image_shape("max_pool", grad_shape)[:2] != (n, channels):
        raise ValueError(f"max_pool: a gradient of shape {grad_shape} does not fit images of shape {shape}")
    # Each part reads all of its image's indices, so there are only as many as the threads need.
    parts = min(-(-threads // max(n, 1)), split(height * width, channels)[0])
    return (
        (n, height, width, channels),
        n * parts,
        (channels, height * width, math.prod(grad_shape[1:]), parts),
    )


def max_pool2d_grad(grad: np.ndarray, argmax: np.ndarray, input_shape: Sequence[int]) -> np.ndarray:
    """The gradient of `max_pool2d`'s input: each window's gradient, added at its winner's place."""
    stored_shape, tasks, sizes = _scatter_plan(tuple(input_shape), grad.shape, get_num_threads())
    check_shape("max_pool", "the indices", argmax, grad.shape)
    if argmax.dtype.kind not in "iu":
        raise TypeError(f"max_pool needs integer indices, not {argmax.dtype}")
    out = buffers.empty(stored_shape, float_dtype("max_pool", grad))
    if out.size:
        places = packed(argmax, _INT32 if argmax.dtype == _INT32 else np.int64, CHANNELS_LAST)
        _scatter(tasks, out.ravel(), packed(grad, out.dtype, CHANNELS_LAST), places, _ramp(sizes[0]), sizes)
    return out.transpose(0, 3, 1, 2)

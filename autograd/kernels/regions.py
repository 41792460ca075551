"""Kernels for `ops/regions.py`. Images are channels-last, so that a vector holds one pixel's channels.

Forwards, a task takes some regions. Backwards regions overlap, so a task takes some channels of one image,
and goes through its regions in order: no number of threads changes a bit. The regions have been checked, so
their corners are finite.
"""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import numpy as np

from autograd.kernels.copies import fill, packed
from autograd.kernels.dispatch import Plan
from autograd.kernels.runtime import buffers
from autograd.kernels.runtime.addressing import Pointer, addresses_in, handles_of, pointer
from autograd.kernels.runtime.jit import helper, kernel
from autograd.kernels.runtime.threads import get_num_threads, split
from autograd.kernels.vectors.simd import fma, lanes, load, select, splat, store

if TYPE_CHECKING:
    from autograd.ops.regions import Bins, Shape

_LAST = 0, 2, 3, 1
_CHANNELS = 64  # in a task of a gradient
_MOST_PLACES = 1 << 24  # places are held in floats
_MARGIN = 16  # elements after each thread's scratch, so that no two share a cache line


@helper
def _image_of(roi: Pointer, images: int) -> int:
    return int(roi[0]) if 0 <= roi[0] < images else 0


@helper
def _weigh(weights: Pointer, edges: Pointer, count: int, pixels: int, samples: int, numbers: tuple) -> None:
    """For each of `count` bins along one axis: where its pixels start and end, then each pixel's share."""
    scale, shift, least, one = numbers
    real = type(one)
    start = edges[0] * scale - shift
    step = max(edges[2] * scale - shift - start, least) / real(count)
    samples = samples if samples else math.ceil(step)
    for i in range(count):
        row, first, end = weights + (i * (pixels + 3) + 2), pixels, 0
        for pixel in range(pixels + 1):
            row[pixel] = 0
        for sample in range(samples):
            point = start + real(i) * step + real(sample + 0.5) * step / real(samples)
            if -1 <= point <= pixels:
                point = min(max(point, real(0)), real(pixels - 1))
                before = int(point)
                row[before] += (one - (point - real(before))) / real(samples)
                row[before + 1] += (point - real(before)) / real(samples)
                first, end = min(first, before), max(end, min(before + 2, pixels))
        row[-2], row[-1] = first, end


@helper
def _blend(
    image: Pointer, cells: Pointer, roi: Pointer, scratch: Pointer, sizes: tuple, numbers: tuple, part: tuple
) -> None:
    """One region's cells from its image, or backwards, for the channels from `left` to `right`."""
    (_, channels, height, width, rows, columns, _, samples, _, _), (left, right, backwards) = sizes, part
    across = scratch + rows * (height + 3)
    _weigh(scratch, roi + 2, rows, height, samples, numbers)
    _weigh(across, roi + 1, columns, width, samples, numbers)
    for cell in range(rows * columns):
        ys, xs = scratch + (cell // columns * (height + 3) + 2), across + (cell % columns * (width + 3) + 2)
        for c in range(left, right, lanes(image)):
            value = load(cells, cell * channels + c, right - c) if backwards else splat(cells, 0)
            for y in range(int(ys[-2]), int(ys[-1])):
                for x in range(int(xs[-2]), int(xs[-1])):
                    share, at = ys[y] * xs[x], (y * width + x) * channels + c
                    if share != 0 and backwards:
                        store(image, at, fma(share, value, load(image, at, right - c)), right - c)
                    elif share != 0:
                        value = fma(share, load(image, at, right - c), value)
            if not backwards:
                store(cells, cell * channels + c, value, right - c)


@kernel
def _align(lo: int, hi: int, thread: int, numbers: tuple, handles: tuple, sizes: tuple) -> None:
    (x, rois, out, scratch), one = addresses_in(handles), numbers[3]
    images, channels, height, width, rows, columns, count, _, room, each = sizes
    for k in range(lo * each, min(hi * each, count)):
        roi = pointer(one, rois) + 5 * k
        image = pointer(one, x) + _image_of(roi, images) * height * width * channels
        cells = pointer(one, out) + k * rows * columns * channels
        _blend(image, cells, roi, pointer(one, scratch) + thread * room, sizes, numbers, (0, channels, False))


@kernel
def _spread(lo: int, hi: int, thread: int, numbers: tuple, handles: tuple, sizes: tuple) -> None:
    (x, rois, out, scratch), one = addresses_in(handles), numbers[3]
    images, channels, height, width, rows, columns, count, _, room, parts = sizes
    for task in range(lo, hi):
        image, left = pointer(one, out) + task // parts * height * width * channels, task % parts * _CHANNELS
        part = left, min(left + _CHANNELS, channels), True
        for k in range(count):
            roi = pointer(one, rois) + 5 * k
            if _image_of(roi, images) == task // parts:
                cells = pointer(one, x) + k * rows * columns * channels
                _blend(image, cells, roi, pointer(one, scratch) + thread * room, sizes, numbers, part)


@helper
def _span(edges: Pointer, scale: float, i: int, count: int, pixels: int) -> tuple[int, int]:
    """The pixels of bin `i` of `count` along one axis."""
    real = type(scale)
    start, end = np.float64(edges[0] * scale), np.float64(edges[2] * scale)
    first, last = int(start + math.copysign(0.5, start)), int(end + math.copysign(0.5, end))
    step = real(max(last - first + 1, 1)) / real(count)
    return max(first + math.floor(real(i) * step), 0), min(first + math.ceil(real(i + 1) * step), pixels)


@kernel
def _pool(lo: int, hi: int, scale: float, handles: tuple, sizes: tuple) -> None:
    x, rois, out, argmax = addresses_in(handles)
    images, channels, height, width, rows, columns, count, each = sizes
    for k in range(lo * each, min(hi * each, count)):
        roi = pointer(scale, rois) + 5 * k
        image = pointer(scale, x) + _image_of(roi, images) * height * width * channels
        for i in range(rows):
            top, bottom = _span(roi + 2, scale, i, rows, height)
            for j in range(columns):
                left, right = _span(roi + 1, scale, j, columns, width)
                for c in range(0, channels, lanes(image)):
                    best, where, rest = splat(image, 0), splat(image, -1), channels - c
                    for y in range(top, bottom):
                        for place in range(y * width + left, y * width + right):
                            value = load(image, place * channels + c, rest)
                            wins = (~(value <= best) & (best == best)) | (where < 0)
                            best, where = select(wins, value, best), select(wins, splat(image, place), where)
                    cell = ((k * rows + i) * columns + j) * channels + c
                    store(pointer(scale, out), cell, best, rest)
                    store(pointer(np.int32(0), argmax), cell, where, rest)


@kernel
def _unpool(lo: int, hi: int, zero: float, handles: tuple, sizes: tuple) -> None:
    (x, rois, argmax, out), (images, channels, pixels, cells, count, parts) = addresses_in(handles), sizes
    grads, places = pointer(zero, x), pointer(np.int32(0), argmax)
    for task in range(lo, hi):
        image, left = pointer(zero, out) + task // parts * pixels * channels, task % parts * _CHANNELS
        for k in range(count):
            if _image_of(pointer(zero, rois) + 5 * k, images) == task // parts:
                for cell in range(k * cells * channels, (k + 1) * cells * channels, channels):
                    for c in range(left, min(left + _CHANNELS, channels)):
                        if 0 <= places[cell + c] < pixels:
                            image[places[cell + c] * channels + c] += grads[cell + c]


@kernel
def _survivors(lo: int, hi: int, zero: float, handles: tuple, count: int, threshold: float) -> None:
    corners, labels, out = addresses_in(handles)
    x1, groups, alive = pointer(zero, corners), pointer(0, labels), pointer(np.uint8(0), out)
    y1, x2, y2 = x1 + count, x1 + 2 * count, x1 + 3 * count
    for i in range(count):
        alive[i] = 1
    for i in range(count):
        left, top, right, bottom, group = x1[i], y1[i], x2[i], y2[i], groups[i]
        for j in range(i + 1, count if alive[i] else 0):
            width, height = min(right, x2[j]) - max(left, x1[j]), min(bottom, y2[j]) - max(top, y1[j])
            shared = max(width, zero) * max(height, zero)
            union = (right - left) * (bottom - top) + (x2[j] - x1[j]) * (y2[j] - y1[j]) - shared
            alive[j] &= not ((shared / union > threshold) & (groups[j] == group))


def _suits(x: np.ndarray, rois: np.ndarray, shape: Shape) -> bool:
    is_float = x.dtype in (np.float32, np.float64)
    return is_float and x.size * rois.size * math.prod(shape) > 0 and math.prod(shape[2:]) <= _MOST_PLACES


def _plan_blend(x: np.ndarray, rois: np.ndarray, bins: Bins, shape: Shape, backwards: bool) -> Plan | None:
    if not _suits(x, rois, shape):
        return None
    dtype, cells = x.dtype, (len(rois), shape[1], *bins.size)
    least = -math.inf if bins.aligned else 1  # of a region's sides
    numbers = tuple(map(dtype.type, (bins.scale, bins.aligned / 2, least, 1)))
    room = sum(count * (pixels + 3) for count, pixels in zip(bins.size, shape[2:], strict=True)) + _MARGIN
    parts = -(-shape[1] // _CHANNELS)
    tasks, division = (shape[0] * parts, parts) if backwards else split(len(rois), 8 * math.prod(cells[1:]))
    run, sizes = (
        _spread if backwards else _align,
        (*shape, *bins.size, len(rois), bins.samples, room, division),
    )

    def blend(x: np.ndarray, rois: np.ndarray) -> np.ndarray:
        threads, out = get_num_threads(), buffers.empty_channels_last(shape if backwards else cells, dtype)
        if backwards:
            fill(out, 0.0)
        arrays = packed(x, dtype, _LAST), packed(rois, dtype), out, buffers.empty(threads * room, dtype)
        run(tasks, threads, numbers, handles_of(*arrays), sizes)
        return out

    return blend


def plan_roi_align(x: np.ndarray, rois: np.ndarray, *, bins: Bins) -> Plan | None:
    """Each bin's mean of bilinear samples."""
    return _plan_blend(x, rois, bins, x.shape, False)


def plan_roi_spread(x: np.ndarray, rois: np.ndarray, *, bins: Bins, shape: Shape) -> Plan | None:
    """Its transpose, which gives images of this shape."""
    return _plan_blend(x, rois, bins, shape, True)


def plan_roi_pool(x: np.ndarray, rois: np.ndarray, *, bins: Bins) -> Plan | None:
    """Each bin's largest value, and its place."""
    dtype, cells = x.dtype, (len(rois), x.shape[1], *bins.size)
    tasks, each = split(len(rois), 8 * math.prod(cells[1:]))
    sizes = *x.shape, *bins.size, len(rois), each

    def pool(x: np.ndarray, rois: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        out, argmax = buffers.empty_channels_last(cells, dtype), buffers.empty_channels_last(cells, np.int32)
        arrays = packed(x, dtype, _LAST), packed(rois, dtype), out, argmax
        _pool(tasks, dtype.type(bins.scale), handles_of(*arrays), sizes)
        return out, argmax

    return pool if _suits(x, rois, x.shape) else None


def plan_roi_unpool(x: np.ndarray, rois: np.ndarray, argmax: np.ndarray, *, shape: Shape) -> Plan | None:
    """Images of this shape, with each bin's value added at its place."""
    dtype, parts = x.dtype, -(-shape[1] // _CHANNELS)
    sizes = *shape[:2], math.prod(shape[2:]), math.prod(x.shape[2:]), len(rois), parts

    def unpool(x: np.ndarray, rois: np.ndarray, argmax: np.ndarray) -> np.ndarray:
        out = fill(buffers.empty_channels_last(shape, dtype), 0.0)
        arrays = packed(x, dtype, _LAST), packed(rois, dtype), packed(argmax, np.int32, _LAST), out
        _unpool(shape[0] * parts, dtype.type(0), handles_of(*arrays), sizes)
        return out

    return unpool if _suits(x, rois, shape) else None


def plan_survivors(boxes: np.ndarray, groups: np.ndarray, *, threshold: float) -> Plan | None:
    """Which boxes, the best first, are left by non-maximum suppression. Each step depends on the last."""
    dtype = boxes.dtype

    def survivors(boxes: np.ndarray, groups: np.ndarray) -> np.ndarray:
        arrays = packed(boxes.T, dtype), packed(groups, np.int64), (out := buffers.empty(len(boxes), bool))
        _survivors(1, dtype.type(0), handles_of(*arrays), len(boxes), threshold)
        return out

    return survivors if boxes.size and dtype in (np.float32, np.float64) else None

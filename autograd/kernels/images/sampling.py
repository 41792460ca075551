"""`grid_sample` in one pass, and both its gradients in another. `ops/warping.py` has the definition.

The weights and places of a block of points are worked out in vectors, and never leave the stack. A point's
taps are the corners of the cell around it: bit `a` of a corner says which side it takes along the grid's
coordinate `a`. The nearest pixel is a cell with one corner. Tuples' lengths are constants to the compiler.
"""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from autograd.kernels.copies import packed
from autograd.kernels.dispatch import Plan
from autograd.kernels.runtime import buffers
from autograd.kernels.runtime.addressing import Pointer, addresses_in, handles_of, on_stack, pointer
from autograd.kernels.runtime.jit import helper, kernel
from autograd.kernels.runtime.threads import split
from autograd.kernels.vectors.simd import lanes, load, maximum, minimum, on_vectors, select, splat, store

if TYPE_CHECKING:
    from autograd.ops.warping import Sampling

Array = np.ndarray
_BLOCK = 64  # points
_ROOM = 8 * _BLOCK  # for a number at each corner of each point
_FRACTIONS, _SLOPES, _WEIGHTS, _DOTS = range(_ROOM, 5 * _ROOM, _ROOM)  # in the scratch, after the cells
_SCRATCH = 5 * _ROOM
_FEW = 4  # channels, whose loop is unrolled
_MOST_PIXELS = 1 << 24  # places are worked out in floats
_ZEROS, _BORDER, _REFLECTION = range(3)

_floor, _rint = on_vectors(lambda x: x.call("floor")), on_vectors(lambda x: x.call("rint"))


@helper
def _located(x: Any, size: int, padding: int, aligned: int) -> tuple:
    """`Sampling.located`."""
    slope = splat(x, (size - aligned) / 2)
    x = (x + 1) * slope - (1 - aligned) / 2
    if padding == _REFLECTION:
        edge, period = (aligned - 1) / 2, 2 * max(size - aligned, 1)
        rest = x - edge - period * _rint((x - edge) / period)
        x, slope = abs(rest) + edge, select(rest > 0, slope, select(rest < 0, -slope, 0))
    low, high = (-3, size + 2) if padding == _ZEROS else (0, size - 1)
    return minimum(maximum(x, low), high), select((x <= low) | (x >= high), 0, x * 0 + slope)


@helper
def _share(fraction: Any, corner: int, axis: int, corners: int) -> Any:
    return fraction * 0 + 1 if corners == 1 else fraction if corner >> axis & 1 else 1 - fraction


@helper
def _find_taps(grid: Pointer, count: int, scratch: Pointer, places: Pointer, how: tuple) -> None:
    """The weight and the place of each corner of `count` points. Outside the image the place is -1."""
    sizes, corners, padding, aligned = how
    for axis in range(len(sizes)):
        for i in range(count):
            scratch[axis * _BLOCK + i] = grid[i * len(sizes) + axis]
    for i in range(0, count, lanes(grid)):
        for axis in range(len(sizes)):
            at = axis * _BLOCK + i
            x, slope = _located(load(scratch, at, count - i), sizes[axis], padding, aligned)
            cell = _rint(x) if len(corners) == 1 else _floor(x)
            store(scratch, at, select(cell == cell, cell, 0))
            store(scratch, _FRACTIONS + at, x - cell)
            store(scratch, _SLOPES + at, slope)
        for corner in range(len(corners)):
            weight, place = splat(grid, 1), splat(grid, 0)
            for axis in range(len(sizes) - 1, -1, -1):
                pixel = load(scratch, axis * _BLOCK + i) + (corner >> axis & 1)
                weight *= _share(load(scratch, _FRACTIONS + axis * _BLOCK + i), corner, axis, len(corners))
                is_inside = (pixel >= 0) & (pixel < sizes[axis]) & (place >= 0)
                place = select(is_inside, place * sizes[axis] + pixel, -1)
            store(scratch, _WEIGHTS + corner * _BLOCK + i, weight)
            store(places, corner * _BLOCK + i, place)


@kernel
def _sample(lo: int, hi: int, zero: Any, handles: tuple, job: tuple, how: tuple, few: tuple) -> None:
    (images, channels, pixels, points, channel_step, pixel_step, step), corners = job, how[1]
    channels = len(few) or channels
    (xs, grids, outs), blocks = addresses_in(handles), -(-points // _BLOCK)
    scratch, places = on_stack(zero, _SCRATCH), on_stack(np.int32(0), _ROOM)
    for block in range(lo * step, min(hi * step, images * blocks)):
        image, first = block // blocks, block % blocks * _BLOCK
        count, x = min(_BLOCK, points - first), pointer(zero, xs) + image * channels * pixels
        out = pointer(zero, outs) + (image * channels * points + first)
        _find_taps(pointer(zero, grids) + (image * points + first) * len(how[0]), count, scratch, places, how)
        for i in range(count):
            for c in range(channels):
                total = zero
                for corner in range(len(corners)):
                    place, weight = places[corner * _BLOCK + i], scratch[_WEIGHTS + corner * _BLOCK + i]
                    if place >= 0:
                        total += weight * x[c * channel_step + place * pixel_step]
                out[c * points + i] = total


@helper
def _to_grid(grid: Pointer, count: int, scratch: Pointer, rank: int, corners: int) -> None:
    """The points' gradient, from that of each corner's weight."""
    for axis in range(rank):
        for i in range(0, count, lanes(grid)):
            total, slope = splat(grid, 0), load(scratch, _SLOPES + axis * _BLOCK + i)
            for corner in range(corners):
                term = load(scratch, _DOTS + corner * _BLOCK + i, count - i) * slope
                for other in range(rank):
                    if other != axis:
                        term *= _share(load(scratch, _FRACTIONS + other * _BLOCK + i), corner, other, corners)
                total += term if corners == 1 or corner >> axis & 1 else -term
            store(scratch, i, total)
        for i in range(count):
            grid[i * rank + axis] = scratch[i]


@kernel
def _gradients(lo: int, hi: int, zero: Any, handles: tuple, job: tuple, how: tuple, few: tuple) -> None:
    """If the images want a gradient, a task takes whole ones, so that no number of threads changes a bit."""
    (images, channels, pixels, points, channel_step, pixel_step, step), corners = job, how[1]
    channels = len(few) or channels
    (grads, xs, grids, to_xs, to_grids), blocks = addresses_in(handles), -(-points // _BLOCK)
    scratch, places = on_stack(zero, _SCRATCH), on_stack(np.int32(0), _ROOM)
    for block in range(lo * step, min(hi * step, images * blocks)):
        image, first = block // blocks, block % blocks * _BLOCK
        count, start = min(_BLOCK, points - first), (image * points + first) * len(how[0])
        x, to_x = (
            pointer(zero, xs) + image * channels * pixels,
            pointer(zero, to_xs) + image * channels * pixels,
        )
        grad = pointer(zero, grads) + (image * channels * points + first)
        for i in range(channels * pixels if to_xs and not first else 0):
            to_x[i] = zero
        _find_taps(pointer(zero, grids) + start, count, scratch, places, how)
        for i in range(count):
            for corner in range(len(corners)):
                tap, dot = corner * _BLOCK + i, zero
                weight, at = scratch[_WEIGHTS + tap], places[tap] * pixel_step
                for c in range(channels if at >= 0 else 0):
                    term = grad[c * points + i]
                    if len(corners) > 1:  # the nearest pixel's weight never changes
                        dot += term * x[at + c * channel_step]
                    if to_xs:
                        to_x[at + c * channel_step] += weight * term
                scratch[_DOTS + tap] = dot
        if to_grids:
            _to_grid(pointer(zero, to_grids) + start, count, scratch, len(how[0]), len(corners))


class _Planned:
    """What both kernels are told. Images with their channels last stay so, and so does their gradient."""

    def __init__(self, x: Array, grid: Array, how: Sampling, whole_images: bool) -> None:
        (images, channels), pixels, points = x.shape[:2], math.prod(how.sizes), math.prod(grid.shape[1:-1])
        is_last = channels > 1 and x.strides[1] == x.itemsize
        self.order = (0, *range(2, x.ndim), 1) if is_last else tuple(range(x.ndim))
        blocks = -(-points // _BLOCK)
        together = blocks if whole_images else 1
        self.tasks, step = split(images * blocks // together, together * _BLOCK * how.taps * (channels + 2))
        steps = (1, channels) if is_last else (pixels, 1)
        padding = ("zeros", "border", "reflection").index(how.padding)
        job = images, channels, pixels, points, *steps, step * together
        settings = how.sizes[::-1], tuple(range(how.taps)), padding, int(how.align_corners)
        self.arguments = job, settings, tuple(range(channels if channels <= _FEW else 0))


def _suits(x: Array, grid: Array, how: Sampling) -> bool:
    is_float = x.dtype == grid.dtype and x.dtype in (np.float32, np.float64)
    return (
        is_float and how.mode != "bicubic" and x.size * grid.size > 0 and math.prod(how.sizes) < _MOST_PIXELS
    )


def plan_grid_sample(x: Array, grid: Array, *, how: Sampling) -> Plan | None:
    """The images at the grid's points."""
    if not _suits(x, grid, how):
        return None
    dtype, zero, planned = x.dtype, x.dtype.type(0), _Planned(x, grid, how, False)
    allocate = buffers.allocator((*x.shape[:2], *grid.shape[1:-1]), dtype, tuple(range(x.ndim)))

    def sample(x: Array, grid: Array) -> Array:
        arrays = packed(x, dtype, planned.order), packed(grid, dtype), allocate()
        _sample(planned.tasks, zero, handles_of(*arrays), *planned.arguments)
        return arrays[-1]

    return sample


def plan_grid_sample_grad(grad: Array, x: Array, grid: Array, *, wanted: tuple, how: Sampling) -> Plan | None:
    """The wanted gradients of the images and of the grid."""
    if not _suits(x, grid, how):
        return None
    dtype, zero, planned = x.dtype, x.dtype.type(0), _Planned(x, grid, how, wanted[0])
    like_x = buffers.allocator(x.shape, dtype, planned.order)
    like_grid = buffers.allocator(grid.shape, dtype, tuple(range(grid.ndim)))

    def gradients(grad: Array, x: Array, grid: Array) -> list[Array | None]:
        results = [like_x() if wanted[0] else None, like_grid() if wanted[1] else None]
        arrays = packed(grad, dtype), packed(x, dtype, planned.order), packed(grid, dtype)
        _gradients(planned.tasks, zero, handles_of(*arrays, *results), *planned.arguments)
        return results

    return gradients

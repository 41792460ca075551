"""Cross products. Their three components are usually side by side, which suits no vector."""

import math
from typing import NamedTuple

import numpy as np

from autograd.kernels.dispatch import Plan
from autograd.kernels.gemm.batches import for_floats, layout_of
from autograd.kernels.gemm.tuning import MAX_ROWS
from autograd.kernels.runtime import buffers
from autograd.kernels.runtime.addressing import (
    TABLE_SIZE,
    Layout,
    Nest,
    addresses_in,
    as_words,
    fill_offsets,
    handles_of,
    nest,
    on_stack,
    pointer,
    reader,
)
from autograd.kernels.runtime.jit import kernel
from autograd.kernels.runtime.threads import split


class _Vectors(NamedTuple):
    starts: Nest
    step: int


class _Job(NamedTuple):
    vectors: int
    each: int  # in a task
    x: _Vectors
    y: _Vectors
    out: _Vectors


_read = reader(_Job)


@kernel
def _cross(lo: int, hi: int, words: np.ndarray, zero: float, handles: tuple) -> None:
    job, (xs, ys, outs) = _read(words), addresses_in(handles)
    at_x, at_y, at_out = on_stack(0, TABLE_SIZE), on_stack(0, TABLE_SIZE), on_stack(0, TABLE_SIZE)
    end = min(hi * job.each, job.vectors)
    for first in range(lo * job.each, end, MAX_ROWS):
        count = min(MAX_ROWS, end - first)
        for table, vectors in (at_x, job.x), (at_y, job.y), (at_out, job.out):
            fill_offsets(table, vectors.starts, first, count)
        for i in range(count):
            x, y, out = (
                pointer(zero, xs) + at_x[i],
                pointer(zero, ys) + at_y[i],
                pointer(zero, outs) + at_out[i],
            )
            a, b, c = x[0], x[job.x.step], x[2 * job.x.step]
            u, v, w = y[0], y[job.y.step], y[2 * job.y.step]
            out[0], out[job.out.step], out[2 * job.out.step] = b * w - c * v, c * u - a * w, a * v - b * u


@for_floats
def plan_cross(x: np.ndarray, y: np.ndarray, *, dim: int) -> Plan | None:
    """The cross products along `dim`."""
    shape = np.broadcast_shapes(x.shape, y.shape)
    if 0 in shape or shape[dim] != 3:
        return None

    def vectors(layout: Layout) -> _Vectors:
        loops = list(zip(*layout, strict=True))
        _, step = loops.pop(dim)
        return _Vectors(nest(*loops), step)

    layouts = *(layout_of(np.broadcast_to(z, shape)) for z in (x, y)), Layout.dense(shape, range(len(shape)))
    tasks, each = split(count := math.prod(shape) // 3, 3)
    words, zero = as_words(_Job(count, each, *map(vectors, layouts))), x.dtype.type(0)

    def cross(x: np.ndarray, y: np.ndarray) -> np.ndarray:
        out = buffers.empty(shape, x.dtype)
        _cross(tasks, words, zero, handles_of(x, y, out))
        return out

    return cross

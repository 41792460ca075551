"""The 1-norm or 2-norm of the difference of every pair of rows, and its gradient.

The lanes of a vector are different rows of `y`, so `y` is read from a transposed copy, and one element of `x`
is repeated across them. No difference is stored, and none is lost to cancellation as in `x² - 2xy + y²`.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from autograd.kernels.copies import copy
from autograd.kernels.dispatch import Plan
from autograd.kernels.gemm.batches import Matrices, for_floats, layout_of, matrices
from autograd.kernels.gemm.blocking import ceil_div
from autograd.kernels.gemm.packing import copy_block
from autograd.kernels.runtime import buffers
from autograd.kernels.runtime.addressing import (
    Pointer,
    addresses_in,
    as_words,
    handles_of,
    offset_at,
    on_stack,
    pointer,
    reader,
)
from autograd.kernels.runtime.jit import helper, kernel
from autograd.kernels.vectors.simd import (
    any_lane,
    first_lanes,
    fma,
    lane_count,
    lanes,
    load,
    maximum,
    select,
    splat,
    sqrt,
    store,
)

_AT_ONCE = 4  # sums, which do not wait for each other
_RUN = 128  # terms that are added up apart from the others, which bounds the rounding error
_ROWS = 16  # of `x` in a task
_RUN_ROOM = _RUN * lane_count(np.float32)


class _Job(NamedTuple):
    p: int
    rows: int
    columns: int  # the rows of `y`
    depth: int
    symmetric: int  # `y` is `x`, so one triangle mirrors the other
    x: Matrices
    turned: Matrices  # the transpose of `y`, whose columns are adjacent
    out: Matrices
    grad: Matrices


_read = reader(_Job)


@helper
def _grown(total: Any, difference: Any, p: int) -> Any:
    return fma(difference, difference, total) if p == 2 else total + abs(difference)


@helper
def _careful_norm(job: _Job, x: Pointer, y: Pointer, count: int) -> Any:
    """In units of the largest difference, so that no square overflows or vanishes."""
    unit = total = splat(y, 0)
    for k in range(job.depth):
        unit = maximum(unit, abs(load(y, k * job.turned.row_step, count) - x[k * job.x.column_step]))
    unit = select((unit > 0) & (unit < np.inf), unit, 1)
    for k in range(job.depth):
        total = _grown(total, (load(y, k * job.turned.row_step, count) - x[k * job.x.column_step]) / unit, 2)
    return unit * sqrt(total)


@helper
def _sums(job: _Job, xs: tuple, y: Pointer, count: int) -> tuple:
    t0 = t1 = t2 = t3 = splat(y, 0)
    for start in range(0, job.depth, _RUN):
        s0 = s1 = s2 = s3 = splat(y, 0)
        for k in range(start, min(start + _RUN, job.depth)):
            v, i = load(y, k * job.turned.row_step, count), k * job.x.column_step
            s0, s1 = _grown(s0, v - xs[0][i], job.p), _grown(s1, v - xs[1][i], job.p)
            s2, s3 = _grown(s2, v - xs[2][i], job.p), _grown(s3, v - xs[3][i], job.p)
        t0, t1, t2, t3 = t0 + s0, t1 + s1, t2 + s2, t3 + s3
    return t0, t1, t2, t3


@helper
def _four(first: Pointer, step: int, count: int) -> tuple:
    """Four pointers `step` apart. Those past `count` repeat the last."""
    last = count - 1
    return first, first + min(1, last) * step, first + min(2, last) * step, first + min(3, last) * step


@kernel
def _distances(lo: int, hi: int, words: np.ndarray, zero: float, handles: tuple, least: float) -> None:
    job, (xs, ys, outs) = _read(words), addresses_in(handles)
    parts = -(-job.rows // _ROWS)
    for task in range(lo, hi):
        batch, top = task // parts, task % parts * _ROWS
        x = pointer(zero, xs) + offset_at(job.x.batch, batch)
        y = pointer(zero, ys) + offset_at(job.turned.batch, batch)
        out, bottom = pointer(zero, outs) + batch * job.rows * job.columns, min(top + _ROWS, job.rows)
        for column in range(top * job.symmetric, job.columns, lanes(y)):
            count = job.columns - column
            for row in range(top, bottom, _AT_ONCE):
                rows = _four(x + row * job.x.row_step, job.x.row_step, job.rows - row)
                sums = _sums(job, rows, y + column, count)
                for i in range(min(_AT_ONCE, job.rows - row)):
                    result = sqrt(sums[i]) if job.p == 2 else sums[i]
                    is_tiny = sums[i] < least
                    if job.symmetric:  # a row's distance from itself needs no care
                        is_tiny &= ~first_lanes(y, row + i + 1 - column) | first_lanes(y, row + i - column)
                    if job.p == 2 and any_lane(is_tiny | (sums[i] == np.inf)):
                        result = _careful_norm(job, rows[i], y + column, count)
                    store(out, (row + i) * job.columns + column, result, count)
        for column in range(bottom, job.columns * job.symmetric):
            for row in range(top, bottom):
                out[column * job.columns + row] = out[row * job.columns + column]


@helper
def _pulled(total: Any, difference: Any, weight: Any, p: int) -> Any:
    if p == 1:
        difference = select(difference > 0, 1, select(difference < 0, -1, splat(weight, 0)))
    return fma(difference, weight, total)


@helper
def _load_run(matrix: Pointer, layout: Matrices, place: tuple, shape: tuple, target: Pointer) -> None:
    (batch, row, column), (batches, row_step, column_step) = place, layout
    corner = matrix + (offset_at(batches, batch) + row * row_step + column * column_step)
    copy_block(corner, (row_step, column_step), target, lanes(target), shape[0], shape[1], lanes(target))


@kernel
def _gradients(lo: int, hi: int, words: np.ndarray, zero: float, handles: tuple) -> None:
    """The gradient of `y`, transposed. A task takes one vector's worth of its rows."""
    job, (xs, ys, outs, grads, results) = _read(words), addresses_in(handles)
    weights, distances = on_stack(zero, _RUN_ROOM), on_stack(zero, _RUN_ROOM)
    width, parts = lanes(weights), -(-job.columns // lanes(weights))
    for task in range(lo, hi):
        batch, column = task // parts, task % parts * width
        count, y = (
            min(width, job.columns - column),
            pointer(zero, ys) + (offset_at(job.turned.batch, batch) + column),
        )
        result = pointer(zero, results) + (batch * job.depth * job.columns + column)
        for top in range(0, job.rows, _RUN):
            rows = min(_RUN, job.rows - top)
            x = pointer(zero, xs) + (offset_at(job.x.batch, batch) + top * job.x.row_step)
            _load_run(pointer(zero, grads), job.grad, (batch, top, column), (rows, count), weights)
            if job.p == 2:
                _load_run(pointer(zero, outs), job.out, (batch, top, column), (rows, count), distances)
                for i in range(0, rows * width, width):
                    store(
                        weights,
                        i,
                        load(weights, i) / select(load(distances, i) == 0, np.inf, load(distances, i)),
                    )
            for k in range(0, job.depth, _AT_ONCE):
                at_x = _four(x + k * job.x.column_step, job.x.column_step, job.depth - k)
                at_y = _four(y + k * job.turned.row_step, job.turned.row_step, job.depth - k)
                v0, v1 = load(at_y[0], 0, count), load(at_y[1], 0, count)
                v2, v3 = load(at_y[2], 0, count), load(at_y[3], 0, count)
                s0 = s1 = s2 = s3 = splat(y, 0)
                for row in range(rows):
                    w, i = load(weights, row * width), row * job.x.row_step
                    s0, s1 = _pulled(s0, v0 - at_x[0][i], w, job.p), _pulled(s1, v1 - at_x[1][i], w, job.p)
                    s2, s3 = _pulled(s2, v2 - at_x[2][i], w, job.p), _pulled(s3, v3 - at_x[3][i], w, job.p)
                for i in range(min(_AT_ONCE, job.depth - k)):
                    total, place = (s0, s1, s2, s3)[i], (k + i) * job.columns
                    store(result, place, total + load(result, place, count) if top else total, count)


def _job(p: int, x: np.ndarray, y: np.ndarray, *others: np.ndarray) -> tuple[tuple[int, ...], _Job]:
    batch = np.broadcast_shapes(x.shape[:-2], y.shape[:-2])
    if x.shape[-1] != y.shape[-1]:
        raise ValueError("the rows differ in length")
    arrays = x, buffers.empty(y.mT.shape, y.dtype), *(others or (x, x))
    return batch, _Job(
        p, x.shape[-2], y.shape[-2], y.shape[-1], 0, *(matrices(layout_of(z), batch) for z in arrays)
    )


@for_floats
def plan_distances(x: np.ndarray, y: np.ndarray, *, p: int, symmetric: bool = False) -> Plan:
    """From each row of `x` to each row of `y`. `symmetric` promises that they are the same."""
    (batch, job), limits = _job(p, x, y), np.finfo(x.dtype)
    job = job._replace(symmetric=int(symmetric))
    words, zero, tasks = as_words(job), x.dtype.type(0), math.prod(batch) * ceil_div(job.rows, _ROWS)

    def distances(x: np.ndarray, y: np.ndarray) -> np.ndarray:
        out, turned = buffers.empty((*batch, job.rows, job.columns), x.dtype), copy(y.mT)
        _distances(tasks, words, zero, handles_of(x, turned, out), float(limits.tiny / limits.eps))
        return out

    return distances


def _plan_second_gradient(grad: np.ndarray, x: np.ndarray, y: np.ndarray, out: np.ndarray, p: int) -> Plan:
    batch, job = _job(p, x, y, out, grad)
    words, zero = as_words(job), x.dtype.type(0)
    tasks = math.prod(batch) * ceil_div(job.columns, lane_count(x.dtype))

    def gradient(grad: np.ndarray, x: np.ndarray, y: np.ndarray, out: np.ndarray) -> np.ndarray:
        result, turned = buffers.empty((*batch, job.depth, job.columns), x.dtype), copy(y.mT)
        _gradients(tasks, words, zero, handles_of(x, turned, out, grad, result))
        return result.mT

    return gradient


@for_floats
def plan_distances_grad(grad: Any, x: Any, y: Any, out: Any, *, wanted: tuple[bool, ...], p: int) -> Plan:
    """The wanted gradients of `x` and `y`, before their batches are summed."""
    of_x, of_y = _plan_second_gradient(grad.mT, y, x, out.mT, p), _plan_second_gradient(grad, x, y, out, p)
    return lambda grad, x, y, out: [
        of_x(grad.mT, y, x, out.mT) if wanted[0] else None,
        of_y(grad, x, y, out) if wanted[1] else None,
    ]

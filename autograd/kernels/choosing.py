"""`where`: each element from one of two arrays, by a mask. Unlike NumPy's, it never branches."""

import functools
import math
from typing import Any

import numpy as np

from autograd.kernels.copies import copy
from autograd.kernels.runtime import buffers
from autograd.kernels.runtime.addressing import first_element, handles_of
from autograd.kernels.runtime.jit import helper, kernel
from autograd.kernels.runtime.operands import aligned, check_dtypes
from autograd.kernels.runtime.threads import TASK_ELEMENTS
from autograd.kernels.strided import (
    Shape,
    element_strides,
    plan_walk,
    plane_offset,
    tasks_for,
)
from autograd.kernels.vectors.simd import lanes, load_as, select, splat, store

_MASK, _X, _Y = 2, 3, 4  # the columns of the walk that hold their strides
_SHORTEST_RUN = 8  # finding the start of a shorter one costs more than NumPy's branches


@helper
def _run_start(walk: np.ndarray, place: tuple[int, int, int], which: int) -> int:
    plane, row, column = place
    return plane_offset(walk, plane, which) + row * walk[-2, which] + column * walk[-1, which]


@helper
def _read(like: Any, array: Any, start: int, step: int, i: int, count: int) -> Any:
    return load_as(like, array, start + i, count) if step else splat(like, array[start])


@kernel
def _choose(lo: int, hi: int, handles: tuple, zero: Any, walk: Any, size: int) -> None:
    out, mask = first_element(zero, handles[0]), first_element(np.uint8(0), handles[1])
    x, y = first_element(zero, handles[2]), first_element(zero, handles[3])
    done, end = lo * TASK_ELEMENTS, min(hi * TASK_ELEMENTS, size)
    rows, columns = walk[-2, 0], walk[-1, 0]
    mask_step, x_step, y_step = walk[-1, _MASK], walk[-1, _X], walk[-1, _Y]
    while done < end:
        row, column = divmod(done, columns)
        place, run = (row // rows, row % rows, column), min(columns - column, end - done)
        at_mask = _run_start(walk, place, _MASK)
        at_x, at_y = _run_start(walk, place, _X), _run_start(walk, place, _Y)
        for i in range(0, run, lanes(out)):
            holds = _read(out, mask, at_mask, mask_step, i, run - i) != 0
            a, b = _read(out, x, at_x, x_step, i, run - i), _read(out, y, at_y, y_step, i, run - i)
            store(out, done + i, select(holds, a, b), run - i)
        done += run


@functools.lru_cache(1024)
def _plan(order: Shape, *layouts: tuple[Shape, Shape, int]) -> tuple[Shape, np.ndarray]:
    """The result's shape, and the walk through operands of given shapes, strides and item sizes."""
    shape = np.broadcast_shapes(*(layout[0] for layout in layouts))
    dense = tuple(math.prod(shape[a] for a in order[order.index(axis) + 1 :]) for axis in range(len(shape)))
    return shape, plan_walk(shape, dense, *(element_strides(shape, *layout) for layout in layouts))


def where(condition: Any, x: Any, y: Any) -> np.ndarray:
    """`np.where` for floats, in the memory order of the largest operand. Each may be a number."""
    dtype = np.result_type(x, y)
    check_dtypes("where", dtype)
    condition, x, y = (
        np.asarray(condition, bool),
        aligned(np.asarray(x, dtype)),
        aligned(np.asarray(y, dtype)),
    )
    operands = [condition.view(np.uint8), x, y]
    ndim = max(a.ndim for a in operands)
    order = buffers.memory_order(max((x, y, condition), key=lambda a: (a.ndim, a.size)))
    shape, walk = _plan(order, *[(a.shape, a.strides, a.itemsize) for a in operands])
    if walk[-1, 0] < _SHORTEST_RUN:
        return np.where(condition, x, y)
    for i, (a, step) in enumerate(zip(operands, walk[-1, _MASK:].tolist(), strict=True)):
        if step not in (0, 1):
            a = a.reshape((1,) * (ndim - a.ndim) + a.shape)
            operands[i] = copy(a, buffers.empty_in_order(a.shape, a.dtype, order))
            walk = _plan(order, *[(a.shape, a.strides, a.itemsize) for a in operands])[1]
    out = buffers.empty_in_order(shape, dtype, order)
    _choose(tasks_for(out.size), handles_of(out, *operands), dtype.type(0), walk, out.size)
    return out

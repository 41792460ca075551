"""Moving elements between memory layouts: copies, transpositions and concatenation."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from autograd.kernels.gemm.packing import transpose_square
from autograd.kernels.runtime import buffers
from autograd.kernels.runtime.addressing import first_element, handles_of
from autograd.kernels.runtime.jit import helper, kernel
from autograd.kernels.runtime.threads import TASK_ELEMENTS
from autograd.kernels.strided import (
    Shape,
    element_strides,
    map_kernel,
    plan_walk,
    plane_offset,
    tasks_for,
)
from autograd.kernels.vectors.simd import lanes

_BLOCK = 64  # a task transposes a block of about this many rows and columns, which stays in the first cache
_FLOAT_OF_SIZE = {4: np.float32, 8: np.float64}  # moving a float never changes its bits


@kernel
def _transpose(lo: int, hi: int, handles: Any, zero: Any, walk: Any, height: int, width: int) -> None:
    """Rows and columns are those of `out`; `x` is contiguous down a column."""
    out, x = first_element(zero, handles[0]), first_element(zero, handles[1])
    rows, out_pitch, columns, x_pitch = walk[-2, 0], walk[-2, 1], walk[-1, 0], walk[-1, 2]
    down, across = -(-rows // height), -(-columns // width)
    for task in range(lo, hi):
        plane, top, left = task // (down * across), task // across % down * height, task % across * width
        at_out, at_x = plane_offset(walk, plane, 1), plane_offset(walk, plane, 2)
        for row in range(top, min(top + height, rows), lanes(x)):
            for column in range(left, min(left + width, columns), lanes(x)):
                source, target = (
                    x + (at_x + column * x_pitch + row),
                    out + (at_out + row * out_pitch + column),
                )
                transpose_square(
                    source, x_pitch, target, out_pitch, rows - row, columns - column, columns - column
                )


_copy_rows = map_kernel(helper(lambda x, y, parameter: x))


def _round_up(size: int) -> int:
    return -(-size // _BLOCK) * _BLOCK


@functools.lru_cache(1024)
def _plan_copy(shape: Shape, out_strides: Shape, x_strides: Shape, itemsize: int) -> Any:
    """A function that copies between these layouts, or None if no kernel suits them."""
    target, source = (element_strides(shape, shape, s, itemsize) for s in (out_strides, x_strides))
    walk = plan_walk(shape, target, source, source)
    size, zero = int(walk[:, 0].prod()), _FLOAT_OF_SIZE[itemsize](0)
    if walk[-1, 1] != 1 or walk.min() < 0:
        return None
    if walk[-1, 2] <= 1:
        return lambda out, x: _copy_rows(tasks_for(size), handles_of(out, x, x), zero, walk, size)
    if 1 not in walk[:, 2]:
        return None
    inner = walk[:, 2].tolist().index(1)
    walk[[inner, -2]] = walk[[-2, inner]]
    rows, columns = walk[-2:, 0].tolist()
    height = _round_up(_BLOCK**2 // min(columns, _BLOCK))
    width = _round_up(_BLOCK**2 // min(rows, _BLOCK))
    tasks = size // (rows * columns) * -(-rows // height) * -(-columns // width)
    return lambda out, x: _transpose(tasks, handles_of(out, x), zero, walk, height, width)


def copy(x: np.ndarray, out: np.ndarray | None = None) -> np.ndarray:
    """Copy `x` into `out`, broadcast and cast, or else into a new C-contiguous array."""
    if out is None:
        out = buffers.empty(x.shape, x.dtype)
    elif np.may_share_memory(x, out):
        x = copy(x)
    if x.shape != out.shape:
        x = np.broadcast_to(x, out.shape)
    plain = x.dtype == out.dtype and x.dtype.kind in "fiu" and x.itemsize in _FLOAT_OF_SIZE
    if plain and out.size >= TASK_ELEMENTS and x.flags.aligned and out.flags.behaved:
        run = _plan_copy(out.shape, out.strides, x.strides, x.itemsize)
        if run:
            run(out, x)
            return out
    with np.errstate(over="ignore"):
        np.copyto(out, x, casting="unsafe")
    return out


def packed(x: np.ndarray, dtype: np.dtype | type, order: Sequence[int] | None = None) -> np.ndarray:
    """The elements as a flat array of `dtype`, with the axes in `order`. A view where possible."""
    x = x if order is None else x.transpose(order)
    return (x if x.flags.carray and x.dtype == dtype else copy(x, buffers.empty(x.shape, dtype))).ravel()


def result_order(shape: Shape, arrays: Sequence[np.ndarray]) -> Shape:
    """The memory order for a result made from `arrays`. Another order wins over C's: channels stay last."""
    orders = [buffers.memory_order(array) for array in arrays if array.ndim == len(shape)]
    plain = tuple(range(len(shape)))
    return next((order for order in orders if order != plain), plain)


def concatenate(arrays: Sequence[np.ndarray], axis: int) -> np.ndarray:
    """`np.concatenate`, in the memory order of its inputs."""
    if not arrays:
        raise ValueError("cat needs at least one array")
    axis = np.lib.array_utils.normalize_axis_index(axis, arrays[0].ndim)
    if len({(array.ndim, *array.shape[:axis], *array.shape[axis + 1 :]) for array in arrays}) > 1:
        raise ValueError(f"cat: shapes {[array.shape for array in arrays]} differ outside dimension {axis}")
    first = arrays[0].shape
    shape = (*first[:axis], sum(array.shape[axis] for array in arrays), *first[axis + 1 :])
    dtype = np.result_type(*{array.dtype for array in arrays})
    out, start = buffers.empty_in_order(shape, dtype, result_order(shape, arrays)), 0
    for array in arrays:
        copy(array, out[(slice(None),) * axis + (slice(start, start + array.shape[axis]),)])
        start += array.shape[axis]
    return out

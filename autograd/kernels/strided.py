"""Walking arrays of any strides in step: the plan made in Python, and the loop that follows it."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic

from autograd.kernels.runtime.addressing import Pointer, first_element
from autograd.kernels.runtime.jit import helper, kernel
from autograd.kernels.runtime.threads import TASK_ELEMENTS
from autograd.kernels.vectors.simd import emit_address, emit_prefetch, lanes, load, splat, store

Shape = tuple[int, ...]

_FLOATS = np.dtype(np.float32), np.dtype(np.float64)


def float_dtype(op: str, first: np.ndarray, *others: np.ndarray | None) -> np.dtype:
    """The dtype that `op` computes in: the widest among the arrays, which must be float32 or float64."""
    dtype = first.dtype
    for array in others:
        if array is not None and array.dtype is not dtype:
            dtype = np.result_type(dtype, array.dtype)
    if dtype not in _FLOATS:
        raise TypeError(f"{op} needs float32 or float64, not {dtype}")
    return dtype


def check_shape(op: str, name: str, array: np.ndarray | None, shape: Sequence[int]) -> None:
    """Raise unless `array` is absent or has this shape."""
    if array is not None and array.shape != tuple(shape):
        raise ValueError(f"{op}: {name} must have shape {tuple(shape)}, not {array.shape}")


def element_strides(shape: Shape, own_shape: Shape, strides: Shape, itemsize: int) -> Shape:
    """An array's strides in elements, once it is broadcast to `shape`."""
    own = [stride // itemsize if size > 1 else 0 for size, stride in zip(own_shape, strides, strict=True)]
    return (0,) * (len(shape) - len(own)) + tuple(own)


def plan_walk(shape: Shape, *strides: Shape) -> np.ndarray:
    """A table with a row for each loop, outermost first: its length, then each array's stride.

    The loops follow the first array's memory order, and are merged where every array allows it. The last
    two are the `rows` and `columns` of a plane, and are always there.
    """
    loops = [[1] + [0] * len(strides)] * 2
    axes = [list(axis) for axis in zip(shape, *strides, strict=True) if axis[0] != 1]
    for size, *steps in sorted(axes, key=lambda axis: -abs(axis[1])):
        if loops[-1][1:] == [size * step for step in steps]:
            size *= loops.pop()[0]
        loops.append([size, *steps])
    return np.array(loops[min(2, len(loops) - 2) :], np.intp)


@intrinsic
def prefetch(typing: Any, array: Any, offset: Any) -> Any:
    """Start to load `array[offset]`, in a loop that jumps too much for the CPU to guess. Never faults."""

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> None:
        emit_prefetch(builder, emit_address(context, builder, array, *args))

    return types.void(array, types.intp), codegen


@helper
def plane_offset(walk: np.ndarray, plane: int, which: int) -> int:
    """Where a plane starts in the array whose strides are in column `which`."""
    offset = 0
    for loop in range(len(walk) - 3, -1, -1):
        offset += plane % walk[loop, 0] * walk[loop, which]
        plane //= walk[loop, 0]
    return offset


@helper
def _fetch(array: Pointer, row: int, step: int, column: int, count: int) -> Any:
    return load(array, row + column, count) if step else splat(array, array[row])


def map_kernel(formula: Any) -> Callable[..., None]:
    """A kernel that writes `formula(a, b, parameter)`. Along a row, `a` and `b` step by 1 or by 0.

    The handles are those of the result, `a` and `b`. The parameter has the type of their elements.
    """

    @kernel
    def apply(lo: int, hi: int, handles: Any, parameter: Any, walk: Any, size: int) -> None:
        out = first_element(parameter, handles[0])
        a, b = first_element(parameter, handles[1]), first_element(parameter, handles[2])
        rows, out_pitch, a_pitch, b_pitch = walk[-2, 0], walk[-2, 1], walk[-2, 2], walk[-2, 3]
        columns, a_step, b_step = walk[-1, 0], walk[-1, 2], walk[-1, 3]
        first, end = lo * TASK_ELEMENTS, min(hi * TASK_ELEMENTS, size)
        first_row, end_row = first // columns, (end - 1) // columns + 1
        for plane in range(first_row // rows, (end_row - 1) // rows + 1):
            at_out, at_a = plane_offset(walk, plane, 1), plane_offset(walk, plane, 2)
            at_b = plane_offset(walk, plane, 3)
            for row in range(max(first_row - plane * rows, 0), min(end_row - plane * rows, rows)):
                before = (plane * rows + row) * columns
                i, stop = max(first - before, 0), min(end - before, columns)
                row_out, row_a, row_b = at_out + row * out_pitch, at_a + row * a_pitch, at_b + row * b_pitch
                while i + lanes(out) <= stop:  # whole vectors need no mask
                    x, y = _fetch(a, row_a, a_step, i, lanes(out)), _fetch(b, row_b, b_step, i, lanes(out))
                    store(out, row_out + i, formula(x, y, splat(out, parameter)))
                    i += lanes(out)
                if i < stop:
                    x, y = _fetch(a, row_a, a_step, i, stop - i), _fetch(b, row_b, b_step, i, stop - i)
                    store(out, row_out + i, formula(x, y, splat(out, parameter)), stop - i)

    return apply


def tasks_for(size: int) -> int:
    """The number of tasks in which a `map_kernel` writes `size` elements."""
    return -(-size // TASK_ELEMENTS)

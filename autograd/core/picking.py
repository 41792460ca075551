"""Arrays at an index: what reading, writing and adding there mean in NumPy, and their ways to the kernels.

A negative position counts from the end if the index `wraps`. Otherwise it is wrong, like a stray -1 or -100.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from autograd import kernels
from autograd.core.primitives import assign, copy_array
from autograd.kernels.dispatch import Dispatcher
from autograd.kernels.indexing.patterns import ARRAY, SAME, Pattern
from autograd.kernels.runtime import buffers


def _for_numpy(shape: Sequence[int], index: Pattern, arrays: Sequence[np.ndarray], wraps: bool) -> Pattern:
    parts, remaining = list(index), iter(arrays)
    for dim, part in enumerate(index):
        if part is SAME:
            parts[dim] = np.arange(arrays[0].shape[dim]).reshape(-1, *(1,) * (arrays[0].ndim - 1 - dim))
        elif part is ARRAY:
            parts[dim] = positions = next(remaining)
            if not wraps and np.count_nonzero(wrong := positions.astype(np.uint64) >= shape[dim]):
                raise IndexError(
                    f"index {positions[wrong][0]} is out of range for dimension {dim} of shape {shape}"
                )
    return tuple(parts)


def taken(x: np.ndarray, *arrays: np.ndarray, index: Pattern, wraps: bool = True) -> np.ndarray:
    """`x[index]`."""
    return x[_for_numpy(x.shape, index, arrays, wraps)]


def _write(x: np.ndarray, values: Any, *arrays: np.ndarray, index: Pattern, wraps: bool, **_: bool) -> None:
    # NumPy writes in the memory order of the index arrays, and the last write must win.
    ordered = np.broadcast_arrays(*arrays) if len(arrays) > 1 else arrays
    x[_for_numpy(x.shape, index, [np.array(array, order="C", copy=None) for array in ordered], wraps)] = (
        values
    )


_write_at = Dispatcher(_write, kernels.planner("plan_put"))


def write(
    x: np.ndarray, values: Any, arrays: Sequence[np.ndarray], index: Pattern, wraps: bool, in_place: bool
) -> None:
    """`x[index] = values`. An `x` that is written `in_place` may be an operand too, and outlives an error."""
    if in_place:
        values, *arrays = [copy_array(y) if np.may_share_memory(x, y) else y for y in (values, *arrays)]
    if arrays:
        _write_at(x, values, *arrays, index=index, wraps=wraps, in_place=in_place)
    else:
        assign(x[index], values)


def last_writes(*arrays: np.ndarray, index: Pattern, shape: tuple[int, ...]) -> np.ndarray:
    """True for each written element that no later write replaces."""
    stamps = np.empty(shape, np.intp)  # of which only the named places are ever touched
    turns = np.asarray(taken(stamps, *arrays, index=index))
    turns = np.arange(turns.size).reshape(turns.shape)
    _write(stamps, turns, *arrays, index=index, wraps=True)
    return taken(stamps, *arrays, index=index) == turns


def _drain(x: np.ndarray, *arrays: np.ndarray, index: Pattern) -> tuple[np.ndarray, np.ndarray]:
    places = _for_numpy(x.shape, index, arrays, True)
    found, x[places] = np.where(last_writes(*arrays, index=index, shape=x.shape), x[places], 0), 0
    return x, found


# A write backwards: `x`, cleared at the index, and what each written element had left there.
drain = Dispatcher(_drain, kernels.planner("plan_drain"))


def _add(
    out: np.ndarray,
    start: Any,
    values: Any,
    *arrays: np.ndarray,
    index: Pattern,
    wraps: bool = True,
    **_: bool,
) -> None:
    sums = np.zeros(
        out.shape, np.promote_types(out.dtype, np.float64) if out.dtype.kind == "f" else out.dtype
    )
    if start is not None:
        sums[...] = start
    np.add.at(sums, _for_numpy(out.shape, index, arrays, wraps), values.astype(sums.dtype))
    out[...] = sums


# `out` becomes `start` (None for zeros), plus the values at the index. Long sums of float32 do not drift.
add_at = Dispatcher(_add, kernels.planner("plan_add"))


def empty_around(part: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """An uninitialised array, in the memory order of a part of it. So an image's channels stay last."""
    if part.flags.c_contiguous or part.ndim != len(shape):
        return buffers.empty(shape, part.dtype)
    return buffers.empty_in_order(shape, part.dtype, buffers.memory_order(part))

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


def _write(
    x: np.ndarray, values: Any, *arrays: np.ndarray, index: Pattern, wraps: bool, in_place: bool
) -> np.ndarray:
    out = x if in_place else x.copy("K")
    # NumPy writes in the memory order of the index arrays, and the last write must win.
    ordered = np.broadcast_arrays(*arrays) if len(arrays) > 1 else arrays
    out[_for_numpy(x.shape, index, [np.array(array, order="C", copy=None) for array in ordered], wraps)] = (
        values
    )
    return out


_write_at = Dispatcher(_write, kernels.planner("plan_put"), smallest=1)
_write_at.overwrites = True


def put(
    x: np.ndarray,
    values: np.ndarray,
    *arrays: np.ndarray,
    index: Pattern,
    wraps: bool = True,
    in_place: bool = False,
) -> np.ndarray:
    """`x`, or a copy, after `x[index] = values`."""
    if in_place:
        values, *arrays = [copy_array(y) if np.may_share_memory(x, y) else y for y in (values, *arrays)]  # type: ignore[assignment]
    if arrays:
        return _write_at(x, values, *arrays, index=index, wraps=wraps, in_place=in_place)
    out = x if in_place else copy_array(x)
    assign(out[index], values)
    return out


def last_writes(*arrays: np.ndarray, index: Pattern, shape: tuple[int, ...]) -> np.ndarray:
    """True for each written element that no later write replaces."""
    stamps = np.empty(shape, np.intp)  # of which only the named places are ever touched
    turns = np.asarray(taken(stamps, *arrays, index=index))
    turns = np.arange(turns.size).reshape(turns.shape)
    _write(stamps, turns, *arrays, index=index, wraps=True, in_place=True)
    return taken(stamps, *arrays, index=index) == turns


def _drain(x: np.ndarray, *arrays: np.ndarray, index: Pattern) -> tuple[np.ndarray, np.ndarray]:
    places = _for_numpy(x.shape, index, arrays, True)
    found, x[places] = np.where(last_writes(*arrays, index=index, shape=x.shape), x[places], 0), 0
    return x, found


# A write backwards: `x`, cleared at the index, and what each written element had left there.
drain = Dispatcher(_drain, kernels.planner("plan_drain"), smallest=1)


def _add(
    x: np.ndarray,
    values: np.ndarray,
    *arrays: np.ndarray,
    index: Pattern,
    wraps: bool = True,
    in_place: bool = False,
    sources_wrap: bool | None = None,
) -> np.ndarray:
    if sources_wrap is not None:
        values, arrays = taken(values, arrays[-1], index=index, wraps=sources_wrap), arrays[:-1]
    sums = x.astype(np.promote_types(x.dtype, np.float64) if x.dtype.kind in "fc" else x.dtype)
    np.add.at(sums, _for_numpy(x.shape, index, arrays, wraps), values.astype(sums.dtype))
    out = x if in_place else np.empty_like(x)
    out[...] = sums
    return out


# `x`, or a copy, plus the values at the index. Long sums of float32 do not drift.
# With `sources_wrap`, one more array follows, and says which row of the values goes to each place.
add = Dispatcher(_add, kernels.planner("plan_add"), smallest=1)
add_to_zeros = Dispatcher(
    lambda x, *arrays, shape, **settings: _add(np.zeros(shape, x.dtype), x, *arrays, **settings),
    kernels.planner("plan_scatter"),
    smallest=1,
)


def scatter(
    x: np.ndarray, *arrays: np.ndarray, index: Pattern, shape: tuple[int, ...], **settings: bool
) -> np.ndarray:
    """Zeros, plus `x` at the index. They lie in memory as `x` does, so an image's channels stay last."""
    if arrays:
        return add_to_zeros(x, *arrays, index=index, shape=shape, **settings)
    if x.flags.c_contiguous or x.ndim != len(shape):
        out = buffers.empty(shape, x.dtype)
    else:
        out = buffers.empty_in_order(shape, x.dtype, buffers.memory_order(x))
    assign(out, 0)
    assign(out[index], x)
    return out

"""The strides that a tensor would have in PyTorch. They decide whether `reshape` and `contiguous` copy.

The real memory order is chosen for speed, and must never show. So these strides are kept apart from it, and
only for a tensor that is `_reordered`: a transpose, a NumPy array that is not in C order, or an elementwise
result of one, which takes its operands' order. Every other base counts as lying in C order.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

Sizes = tuple[int, ...]


def stand_in(tensor: Any) -> np.ndarray:
    """An array with the shape and those strides of an up-to-date tensor. Its values mean nothing."""
    view = tensor._view
    base = tensor if view is None else view.base
    is_plain = base._strides is None and tensor._level is None and base._data.flags.c_contiguous
    if is_plain and _lies_in(tensor._data, base._data):
        return tensor._data
    dtype = base.dtype if view is not None and view.reinterprets() else np.dtype(bool)
    if base._strides is None:
        array = np.empty(base.shape, dtype)  # never filled, so it takes no memory
    else:
        extent = 1 + sum((size - 1) * stride for size, stride in zip(base.shape, base._strides, strict=True))
        array = np.ndarray(
            base.shape, dtype, np.empty(extent, dtype), 0, [x * dtype.itemsize for x in base._strides]
        )
    return array if view is None else view.replay(array)


def _lies_in(part: np.ndarray, whole: np.ndarray) -> bool:
    return part is whole or np.may_share_memory(part, whole)


def adopt_strides(base: Any, array: np.ndarray) -> Any:
    """Give a tensor that is not a view the strides of an array of its shape."""
    if not array.flags.c_contiguous:
        base._strides = tuple([abs(stride) // array.itemsize for stride in array.strides])
        base._reordered = True
    elif base._reordered:
        base._strides, base._reordered = None, False
    return base


def copy_strides(base: Any, source: Any) -> None:
    """`base` has taken the array of `source`, and is not a view of it."""
    if base._reordered or source._reordered or source._view is not None:
        adopt_strides(base, stand_in(source))


def in_c_order(result: Any) -> Any:
    """A new result that counts as lying in C order, although an elementwise op made it."""
    if result._reordered:
        result._strides, result._reordered = None, False
    return result


def follow_operands(result: Any, operands: Sequence[Any]) -> Any:
    """Give an elementwise result the order of dimensions that its operands have."""
    layouts = []
    for x in operands:
        if x is None:
            continue
        if x._view is None and x._level is None:
            layouts.append((x._data.shape, x._strides))
        else:
            layouts.append(((array := stand_in(x)).shape, array.strides))
    if (strides := _dense_strides(result.shape, *layouts)) is not None:
        result._strides, result._reordered = strides, True
    return result


@functools.lru_cache(1024)
def _dense_strides(shape: Sizes, *layouts: tuple[Sizes, Sizes | None]) -> Sizes | None:
    """Strides without gaps, in the order that the operands ask for. None stands for C order, in both."""
    operands = [(sizes, strides or range(len(sizes), 0, -1)) for sizes, strides in layouts]

    def lies_outside(a: int, b: int) -> bool | None:
        """Whether dimension `a` has the longer steps, to the first operand that runs along both."""
        for sizes, strides in operands:
            if min(a, b) >= -len(sizes) and sizes[a] > 1 and sizes[b] > 1 and strides[a] and strides[b]:
                return abs(strides[a]) > abs(strides[b])
        return None

    order = [dim for dim in range(-1, -len(shape) - 1, -1) if shape[dim] > 1]  # from the innermost out
    for start in range(1, len(order)):
        moving = start
        for place in reversed(range(start)):
            verdict = lies_outside(order[place], order[moving])
            if verdict:
                order[place], order[moving], moving = order[moving], order[place], place
            elif verdict is not None:
                break
    if 0 in shape or order == sorted(order, reverse=True):
        return None
    steps = {dim: math.prod(shape[inner] for inner in order[:place]) for place, dim in enumerate(order)}
    return tuple(steps.get(dim, 1) for dim in range(-len(shape), 0))

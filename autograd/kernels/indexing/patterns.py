"""An index as a pattern, with a part for each dimension of a table, and the arrays that the pattern lacks."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from autograd.kernels.runtime.buffers import memory_order

ARRAY = "array"  # the place of the next index array
SAME = "same"  # as in `gather`: each element keeps the position that it has in the index array
ALL = slice(None)
Pattern = tuple[Any, ...]
Strides = tuple[int, ...]


def array_dims(pattern: Pattern) -> list[int]:
    """The table's dimension for each index array."""
    return [dim for dim, part in enumerate(pattern) if part is ARRAY]


def slices_before(pattern: Pattern) -> int:
    """Where the arrays' dimensions go: where the arrays stand if those are adjacent, and else first."""
    dims = [dim for dim, part in enumerate(pattern) if type(part) is not slice]
    return dims[0] if dims[-1] - dims[0] < len(dims) else 0


def broadcast_strides(array: np.ndarray, shape: Sequence[int]) -> Strides | None:
    """The strides of an array that is repeated to fill `shape`, or None if it cannot be."""
    sizes = array.shape[::-1]
    if len(sizes) > len(shape) or any(n not in (1, m) for n, m in zip(sizes, shape[::-1], strict=False)):
        return None
    own = [stride * (size > 1) for size, stride in zip(array.shape, array.strides, strict=True)]
    return (*[0] * (len(shape) - len(own)), *own)


class Picks(NamedTuple):
    """The elements that an index picks. Strides are in bytes, along the dimensions of `shape`."""

    shape: tuple[int, ...]
    order: tuple[int, ...]  # a good one for loops
    start: int  # in the table, where every index array is 0
    table: Strides
    arrays: list[Strides]
    limits: list[int]  # for each array, the size and then the stride of its dimension of the table


def picks_of(table: np.ndarray, arrays: Sequence[np.ndarray], pattern: Pattern) -> Picks | None:
    """None if the index is wrong or picks nothing, or if no kernel can read these arrays."""
    if len(pattern) != table.ndim or not all(x.size and x.dtype.isnative for x in (table, *arrays)):
        return None
    if table.dtype.kind not in "biuf" or table.itemsize > 8 or any(x.dtype.kind not in "iu" for x in arrays):
        return None
    try:
        common = arrays[0].shape if len(arrays) == 1 else np.broadcast(*arrays).shape
        window = table[tuple([part if type(part) is slice else ALL for part in pattern])]
    except ValueError:
        return None
    same = {dim: table.strides[dim] for dim, part in enumerate(pattern) if part is SAME}
    if not window.size or any(dim >= len(common) or common[dim] > table.shape[dim] for dim in same):
        return None

    sliced = [(window.shape[d], window.strides[d]) for d, part in enumerate(pattern) if type(part) is slice]
    first, dims = slices_before(pattern), array_dims(pattern)
    indexed = [(size, same.get(dim, 0)) for dim, size in enumerate(common)]
    shape, strides = (
        zip(*sliced[:first], *indexed, *sliced[first:], strict=True) if sliced or common else ((), ())
    )
    if same and not sliced:
        order = memory_order(arrays[0])
    else:
        reach = max(abs(table.strides[dim]) for dim in dims)
        steps = [reach if 0 <= axis - first < len(common) else abs(s) for axis, s in enumerate(strides)]
        order = tuple(sorted(range(len(shape)), key=lambda axis: -steps[axis]))
    before, after = (0,) * first, (0,) * (len(sliced) - first)
    return Picks(
        shape,
        order,
        window.ctypes.data - table.ctypes.data,
        strides,
        [(*before, *(broadcast_strides(array, common) or ()), *after) for array in arrays],
        [number for dim in dims for number in (table.shape[dim], table.strides[dim])],
    )

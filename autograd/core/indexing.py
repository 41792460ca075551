"""Reading and writing at an index: a closed family of ops, and the parser that feeds them.

An index is split into a pattern, which is a setting, and its arrays, which are inputs.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from autograd import kernels
from autograd.core.facts import Facts, Role
from autograd.core.op import Kind, Op
from autograd.core.primitives import (
    add_in_place,
    align,
    batch_all,
    copy_array,
    is_large,
    move_dim,
    reshape,
    where,
)
from autograd.core.shortcuts import Linear
from autograd.core.tensor_base import TensorBase, array_of, as_tensor, wrap
from autograd.kernels.runtime import buffers

ARRAY = "array"  # in a pattern, the place of the next index array
ALL = slice(None)
Pattern = tuple[Any, ...]
_PLAIN = (int, type(None))


def fill_in(index: Pattern, arrays: Sequence[np.ndarray]) -> tuple[Any, ...]:
    """The index that NumPy takes."""
    if not arrays:
        return index
    remaining = iter(arrays)
    return tuple(next(remaining) if part is ARRAY else part for part in index)


class Scattered(NamedTuple):
    """A gradient that is zero but at one index. A dense one would make a loop over rows quadratic."""

    values: np.ndarray
    pattern: Pattern
    arrays: Sequence[np.ndarray]
    shape: tuple[int, ...]

    def add_to(self, buffer: np.ndarray) -> None:
        """Add the values at their places, each time that a place is named."""
        if not self.arrays:
            add_in_place(buffer[self.pattern], self.values)
        elif self._are_slices() and 8 * self.values.size >= buffer.size:
            add_in_place(buffer, self.dense())
        elif buffer.flags.c_contiguous and self.pattern == (ARRAY, *[ALL] * (buffer.ndim - 1)):
            # A few rows of a large table. NumPy is several times faster with one flat index.
            width = math.prod(self.shape[1:])
            places = self.arrays[0].astype(np.intp)[..., None] * width + np.arange(width)
            np.add.at(buffer.reshape(-1), places.ravel(), self.values.ravel())
        else:
            np.add.at(buffer, fill_in(self.pattern, self.arrays), self.values)

    def dense(self) -> np.ndarray:
        """The whole gradient."""
        values, shape = self.values, self.shape
        if self._are_slices():
            dim, index = self.pattern.index(ARRAY), self.arrays[0].astype(np.intp)
            rows = np.moveaxis(values.reshape(*shape[:dim], index.size, *shape[dim + 1 :]), dim, 0)
            table = kernels.add_rows(rows.reshape(index.size, -1), index.ravel() % shape[dim], shape[dim])
            return np.moveaxis(table.reshape(shape[dim], *rows.shape[1:]), 0, dim)
        if math.prod(shape) < kernels.SMALL:
            buffer = np.zeros(shape, values.dtype)
        else:
            is_part = values.ndim == len(shape) and not self.arrays  # of an image, say: it keeps its order
            order = buffers.memory_order(values) if is_part else tuple(range(len(shape)))
            buffer = buffers.empty_in_order(shape, values.dtype, order)
            buffer.fill(0)
        self.add_to(buffer)
        return buffer

    def _are_slices(self) -> bool:
        """Whether the values are many, and are whole slices along one dimension."""
        return is_large(self.values) and len(self.arrays) == 1 == len(self.shape) - self.pattern.count(ALL)


def _scatter_back(grad: Any, x_shape: tuple[int, ...], index: Pattern, arrays: Sequence[Any] = ()) -> Any:
    if isinstance(grad, TensorBase) or (arrays and isinstance(arrays[0], TensorBase)):
        return scatter(grad, *arrays, index=index, shape=x_shape)
    if not arrays and math.prod(x_shape) < 256:
        dense = np.zeros(x_shape, grad.dtype)
        dense[index] = grad
        return dense
    return Scattered(grad, index, arrays, x_shape)


def _by_example(arrays: Sequence[Any], batched: Sequence[bool], size: int) -> list[Any]:
    """Index arrays for a whole batch, led by one that names the example."""
    ndim = max(len(array.shape) - flag for array, flag in zip(arrays, batched, strict=True))
    arrays = [align(array, ndim) if flag else array for array, flag in zip(arrays, batched, strict=True)]
    return [np.arange(size).reshape(size, *(1,) * ndim), *arrays]


def _batch_take(batched: Sequence[bool], x: Any, *arrays: Any, index: Pattern) -> Any:
    if not any(batched[1:]):
        # Index arrays can move dimensions to the front, but never past the last.
        return move_dim(take(move_dim(x, 0, -1), *arrays, index=(*index, ALL)), -1, 0)
    if index[0] is not ARRAY:
        return NotImplemented
    x = batch_all(batched, (x, *arrays))[0]
    return take(x, *_by_example(arrays, batched[1:], x.shape[0]), index=(ARRAY, *index))


def _batch_scatter(
    batched: Sequence[bool], x: Any, *arrays: Any, index: Pattern, shape: tuple[int, ...]
) -> Any:
    x = batch_all(batched, (x, *arrays))[0]
    if not arrays:
        return scatter(x, index=(ALL, *index), shape=(x.shape[0], *shape))
    if not any(batched[1:]):
        return move_dim(
            scatter(move_dim(x, 0, -1), *arrays, index=(*index, ALL), shape=(*shape, x.shape[0])), -1, 0
        )
    if index[0] is not ARRAY:
        return NotImplemented
    return scatter(
        x, *_by_example(arrays, batched[1:], x.shape[0]), index=(ARRAY, *index), shape=(x.shape[0], *shape)
    )


select: Op = Linear(
    "index",
    lambda x, *, index: x[index],
    lambda grad, x_shape, index: _scatter_back(grad, x_shape, index),
    kind=Kind.MOVES,
    selects=True,
    view=True,
    batch=lambda _, x, index: select(x, index=(ALL, *index)),
)
take = Op(
    "index",
    lambda x, *arrays, index: x[fill_in(index, arrays)],
    _scatter_back,
    kind=Kind.MOVES,
    selects=True,
    batch=_batch_take,
)
# The transpose of both: zeros, with `x` (of the shape that the index reads) added at the index.
scatter = Op(
    "scatter",
    lambda x, *arrays, index, shape: Scattered(x, index, arrays, shape).dense(),
    lambda grad, arrays, index: read(grad, index, arrays),
    kind=Kind.MOVES,
    batch=_batch_scatter,
)


def read(x: Any, index: Pattern, arrays: Sequence[Any]) -> Any:
    """`x` at a parsed index."""
    return take(x, *arrays, index=index) if arrays else select(x, index=index)


def _put(
    x: np.ndarray, values: np.ndarray, *arrays: np.ndarray, index: Pattern, in_place: bool = False
) -> np.ndarray:
    out = x if in_place else copy_array(x)
    # NumPy writes in the memory order of the index arrays, and the last write must win.
    out[fill_in(index, [np.array(array, order="C", copy=None) for array in np.broadcast_arrays(*arrays)])] = (
        values
    )
    return out


def _last_writes(*arrays: np.ndarray, index: Pattern, shape: tuple[int, ...]) -> np.ndarray:
    """True for each written element that no later write replaces."""
    parts = [part for part in index if part is not None]
    sizes = [max(size, 1) for size, part in zip(shape, parts, strict=True) if part is ARRAY]
    places = np.asarray(np.ravel_multi_index(arrays, sizes, mode="wrap"))
    last = np.zeros(places.size, bool)
    last[::-1][np.unique(places.ravel()[::-1], return_index=True)[1]] = True
    # The arrays' dimensions stay where the arrays stand if those are adjacent, and come first otherwise.
    first = index.index(ARRAY)
    before = first if index[first : first + len(arrays)].count(ARRAY) == len(arrays) else 0
    return last.reshape(places.shape + (1,) * (len(index) - len(arrays) - before))


last_writes = Op("last_writes", _last_writes, constants=["arrays"])


def _put_back(grad: Any, wanted: list[bool], arrays: Sequence[Any], index: Pattern) -> list[Any]:
    to_x = to_values = None
    if wanted[1]:
        survives = last_writes(*arrays, index=index, shape=grad.shape) if arrays else True
        to_values = where(survives, read(grad, index, arrays), 0)
    if wanted[0]:
        plain = type(grad) is np.ndarray and not any(isinstance(array, TensorBase) for array in arrays)
        to_x = put(grad, np.zeros((), grad.dtype), *arrays, index=index, in_place=plain)
    return [to_x, to_values]


def _batch_put(batched: Sequence[bool], x: Any, values: Any, *arrays: Any, index: Pattern, **_: Any) -> Any:
    if arrays:
        return NotImplemented
    x, values = batch_all(batched, (x, values))
    ndim = np.broadcast_to(0, x.shape[1:])[index].ndim
    return put(x, align(values, ndim), index=(ALL, *index))


put = Op(
    "index_put",
    _put,
    joint=_put_back,
    constants=["arrays"],
    kind=Kind.MOVES,
    selects=True,
    overwrites_grad=True,
    batch=_batch_put,
    facts=Facts(role=Role.COMBINES),
)


def parse(x: Any, index: Any) -> tuple[Any, Pattern, list[Any]]:
    """What `x[index]` means: a tensor (`x`, or a view of it), a pattern, and the pattern's arrays.

    As in PyTorch, integers act before index arrays do, so `x[0, :, [1, 2]]` is `x[0][:, [1, 2]]`.
    """
    parts = [_parse_part(part) for part in (index if type(index) is tuple else (index,))]
    if not any(isinstance(part, TensorBase) for part in parts):
        # With an ellipsis, NumPy gives a view even of a single element.
        return x, tuple(parts) if ... in parts else (*parts, ...), []

    used = sum(_dims_used(part) for part in parts)
    ellipses = [i for i, part in enumerate(parts) if part is ...] or [len(parts)]
    if used > len(x.shape) or len(ellipses) > 1:
        raise IndexError(f"too many indices or ellipses for a tensor of shape {x.shape}")
    parts[ellipses[0] : ellipses[0] + 1] = [ALL] * (len(x.shape) - used)

    first: list[Any] = []  # the integers and new dimensions, which make a view
    pattern: list[Any] = []
    arrays: list[Any] = []
    for part in parts:
        if type(part) is int:
            first.append(part)
        elif part is None or type(part) is slice:
            first.append(part and ALL)
            pattern.append(part or ALL)
        else:
            dim = len(first) - first.count(None)
            found = _positions(part, x.shape, dim) if part.dtype.kind == "b" else [part]
            first += [ALL] * _dims_used(part) or [None]
            pattern += [ARRAY] * len(found)
            arrays += found
    if any(part is not ALL for part in first):
        x = select.apply(x, index=(*first, ...))
    return x, tuple(pattern), arrays


def _parse_part(part: Any) -> Any:
    if type(part) is int or part is None or part is ...:
        return part
    if type(part) is slice:
        if type(part.start) in _PLAIN and type(part.stop) in _PLAIN and type(part.step) in _PLAIN:
            return part
        # A bound that is a tensor may change later, and a view replays its index.
        return slice(
            *[end if end is None else operator.index(end) for end in (part.start, part.stop, part.step)]
        )
    if isinstance(part, (list, tuple, range)) and np.size(part) == 0:
        part = np.array(part, np.int64)
    tensor = None if isinstance(part, str) else as_tensor(part)
    if tensor is None or tensor.dtype.kind == "f":
        kind = type(part).__name__ if tensor is None else tensor.dtype
        raise IndexError(
            f"an index is made of integers, slices, None, ... and integer or bool arrays, not {kind}"
        )
    if tensor is part and tensor.dtype == np.uint8 and tensor.shape:
        raise IndexError(
            "a uint8 index is a mask to PyTorch and positions to NumPy: say which with .bool() or .long()"
        )
    if tensor.shape == () and tensor.dtype.kind != "b" and tensor._level is None:
        return int(array_of(tensor))
    return tensor


def _dims_used(part: Any) -> int:
    if isinstance(part, TensorBase) and part.dtype.kind == "b":
        return len(part.shape)
    return 0 if part is None or part is ... else 1


def _positions(mask: Any, shape: tuple[int, ...], dim: int) -> list[Any]:
    if mask.shape != shape[dim : dim + len(mask.shape)]:
        raise IndexError(
            f"a mask of shape {mask.shape} does not fit a tensor of shape {shape} at dimension {dim}"
        )
    return [wrap(positions) for positions in np.atleast_1d(array_of(mask)).nonzero()]


def getitem(x: Any, index: Any) -> Any:
    """`x[index]`: a view if the index holds no arrays, and otherwise a copy."""
    if type(index) is int or type(index) is slice:
        return select.apply(x, index=(_parse_part(index), ...))
    return read(*parse(x, index))


def without_leading_ones(values: Any) -> Any:
    """NumPy lets written values have extra leading dimensions of size 1. Broadcasting does not."""
    shape = values.shape
    while shape[:1] == (1,):
        shape = shape[1:]
    return values if shape == values.shape else reshape(values, shape=shape)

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
from autograd.core import picking
from autograd.core.facts import Facts, Role
from autograd.core.op import Kind, Op
from autograd.core.primitives import (
    add,
    add_in_place,
    align,
    assign,
    batch_all,
    copy_array,
    move_dim,
    reshape,
    where,
)
from autograd.core.tensor_base import TensorBase, array_of, as_tensor, wrap
from autograd.kernels.dispatch import SMALL, composed
from autograd.kernels.indexing.patterns import ALL, ARRAY, SAME, Pattern

_PLAIN = (int, type(None))


def has_tensor(*operands: Any) -> bool:
    """Whether a rule is building a graph, and not just computing with arrays."""
    for x in operands:  # noqa: SIM110 (a generator costs as much as a small op)
        if isinstance(x, TensorBase):
            return True
    return False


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
        elif self.values.size:
            picking.add(buffer, self.values, *self.arrays, index=self.pattern, in_place=True)

    def dense(self) -> np.ndarray:
        """The whole gradient."""
        return picking.scatter(self.values, *self.arrays, index=self.pattern, shape=self.shape)


def scatter_back(grad: Any, x_shape: tuple[int, ...], index: Pattern, arrays: Sequence[Any] = ()) -> Any:
    """The rule of reading at an index."""
    if has_tensor(grad, *arrays):
        return scatter(grad, *arrays, index=index, shape=x_shape)
    if not arrays and math.prod(x_shape) < 256:  # whole, it is less trouble to backward
        dense = np.zeros(x_shape, grad.dtype)
        assign(dense[index], grad)
        return dense
    return Scattered(grad, index, arrays, x_shape)


def _by_example(arrays: Sequence[Any], batched: Sequence[bool], size: int) -> list[Any]:
    """Index arrays for a whole batch, led by one that names the example."""
    ndim = max(len(array.shape) - flag for array, flag in zip(arrays, batched, strict=True))
    arrays = [align(array, ndim) if flag else array for array, flag in zip(arrays, batched, strict=True)]
    return [np.arange(size).reshape(size, *(1,) * ndim), *arrays]


def _batch_take(batched: Sequence[bool], x: Any, *arrays: Any, index: Pattern, wraps: bool = True) -> Any:
    if not any(batched[1:]):
        # Index arrays can move dimensions to the front, but never past the last.
        return move_dim(take(move_dim(x, 0, -1), *arrays, index=(*index, ALL), wraps=wraps), -1, 0)
    if SAME in index:
        return take(*batch_all(batched, (x, *arrays)), index=(SAME, *index), wraps=wraps)
    if index[0] is not ARRAY:
        return NotImplemented
    x = batch_all(batched, (x, *arrays))[0]
    return take(x, *_by_example(arrays, batched[1:], x.shape[0]), index=(ARRAY, *index), wraps=wraps)


def _batch_scatter(
    batched: Sequence[bool], x: Any, *arrays: Any, index: Pattern, shape: tuple[int, ...], wraps: bool = True
) -> Any:
    x, *repeated = batch_all(batched, (x, *arrays))
    size = x.shape[0]
    if not arrays:
        return scatter(x, index=(ALL, *index), shape=(size, *shape))
    if not any(batched[1:]):
        last = scatter(move_dim(x, 0, -1), *arrays, index=(*index, ALL), shape=(*shape, size), wraps=wraps)
        return move_dim(last, -1, 0)
    if SAME in index:
        return scatter(x, *repeated, index=(SAME, *index), shape=(size, *shape), wraps=wraps)
    if index[0] is not ARRAY:
        return NotImplemented
    return scatter(
        x, *_by_example(arrays, batched[1:], size), index=(ARRAY, *index), shape=(size, *shape), wraps=wraps
    )


select: Op = Op(
    "index",
    lambda x, *, index: x[index],
    lambda grad, x_shape, index: scatter_back(grad, x_shape, index),
    kind=Kind.MOVES,
    selects=True,
    view=True,
    batch=lambda _, x, index: select(x, index=(ALL, *index)),
)


def reading(name: str, smallest: int = 1) -> Op:
    """An op that copies the elements at an index that has arrays."""
    options: dict[str, Any] = {
        "batch": _batch_take,
        "plan": kernels.planner("plan_take"),
        "smallest": smallest,
    }
    return Op(name, picking.taken, scatter_back, kind=Kind.MOVES, selects=True, **options)


def _merged(shape: tuple[int, ...], dims: int) -> tuple[tuple[int, ...], Pattern]:
    return (math.prod(shape[:dims]), *shape[dims:]), (ARRAY, *[ALL] * (len(shape) - dims))


def _take_flat(x: Any, *arrays: Any, dims: int) -> Any:
    shape, index = _merged(x.shape, dims)
    return take(reshape(x, shape=shape), *arrays, index=index)


def _scatter_flat(grad: Any, x_shape: tuple[int, ...], arrays: Sequence[Any], dims: int) -> Any:
    shape, index = _merged(x_shape, dims)
    return reshape(scatter(grad, *arrays, index=index, shape=shape), shape=x_shape)


def _batch_take_flat(batched: Sequence[bool], x: Any, positions: Any, dims: int) -> Any:
    shape, index = _merged(x.shape[batched[0] :], dims)
    return _batch_take(batched, reshape(x, shape=(*x.shape[: batched[0]], *shape)), positions, index=index)


def reading_flat(name: str) -> Op:
    """An op that reads at positions which count through the first `dims` dimensions together."""
    options: dict[str, Any] = {"inputs": ("x", "*arrays"), "batch": _batch_take_flat}
    return Op(name, composed(_take_flat), _scatter_flat, kind=Kind.MOVES, selects=True, **options)


take = reading("index", SMALL)
_take_masked = reading_flat("index")
# The transpose of both: zeros, with `x` (of the shape that the index reads) added at the index.
scatter = Op(
    "scatter",
    composed(picking.scatter),
    lambda grad, arrays, index: read(grad, index, arrays),
    inputs=("x", "*arrays"),
    kind=Kind.MOVES,
    batch=_batch_scatter,
)


def read(x: Any, index: Pattern, arrays: Sequence[Any]) -> Any:
    """`x` at a parsed index."""
    return take(x, *arrays, index=index) if arrays else select(x, index=index)


def _batch_added(batched: Sequence[bool], x: Any, *others: Any, **settings: Any) -> Any:
    settings["shape"] = x.shape[batched[0] :]
    addend = (
        _batch_scatter(batched[1:], *others, **settings) if any(batched[1:]) else scatter(*others, **settings)
    )
    return addend if addend is NotImplemented else add(x, addend)


def adding(name: str) -> Op:
    """An op that gives `x + scatter(values)`."""
    rules = lambda grad: grad, lambda grad, arrays, index: read(grad, index, arrays)
    return Op(
        name,
        picking.add,
        *rules,
        inputs=("x", "values", "*arrays"),
        kind=Kind.MOVES,
        batch=_batch_added,
        facts=Facts(role=Role.COMBINES),
    )


last_writes = Op("last_writes", picking.last_writes, constants=["arrays"])


def _put_back(grad: Any, wanted: list[bool], arrays: Sequence[Any], index: Pattern) -> list[Any]:
    to_x = to_values = None
    zero = np.zeros((), grad.dtype)
    if type(grad) is not np.ndarray or has_tensor(*arrays):
        if wanted[1]:
            survives = last_writes(*arrays, index=index, shape=grad.shape) if arrays else True
            to_values = where(survives, read(grad, index, arrays), 0)
        return [put(grad, zero, *arrays, index=index) if wanted[0] else None, to_values]
    if wanted[1] and arrays:
        to_x, to_values = picking.drain(grad, *arrays, index=index)
    else:
        to_values = copy_array(grad[index]) if wanted[1] else None
        to_x = picking.put(grad, zero, *arrays, index=index, in_place=True)
    return [to_x if wanted[0] else None, to_values]


def _batch_put(batched: Sequence[bool], x: Any, values: Any, *arrays: Any, index: Pattern, **_: Any) -> Any:
    if arrays:
        return NotImplemented
    x, values = batch_all(batched, (x, values))
    ndim = np.broadcast_to(0, x.shape[1:])[index].ndim
    return put(x, align(values, ndim), index=(ALL, *index))


def writing(name: str) -> Op:
    """An op that gives `x` with other values at an index. Of two writes to one place, the last wins."""
    return Op(
        name,
        composed(picking.put),
        inputs=("x", "values", "*arrays"),
        joint=_put_back,
        constants=["arrays"],
        kind=Kind.MOVES,
        selects=True,
        overwrites_grad=True,
        batch=_batch_put,
        facts=Facts(role=Role.COMBINES),
    )


put = writing("index_put")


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
    if tensor is None or tensor.dtype.kind in "fc":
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


def _are_positions(part: Any) -> bool:
    return isinstance(part, TensorBase) and part.dtype.kind == "i" and part.shape != ()


def getitem(x: Any, index: Any) -> Any:
    """`x[index]`: a view if the index holds no arrays, and otherwise a copy."""
    if type(index) is int or type(index) is slice:
        return select.apply(x, index=(_parse_part(index), ...))
    if (
        isinstance(index, TensorBase)
        and index.dtype.kind == "b"
        and x.shape[: len(index.shape)] == index.shape != ()
    ):
        return _take_masked.apply(x, wrap(array_of(index).ravel().nonzero()[0]), dims=len(index.shape))
    parts = index if type(index) is tuple else (index,)
    if 0 < len(parts) <= len(x.shape) and all(map(_are_positions, parts)):  # which need no parsing
        return take.apply(x, *parts, index=(ARRAY,) * len(parts) + (ALL,) * (len(x.shape) - len(parts)))
    return read(*parse(x, index))


def without_leading_ones(values: Any) -> Any:
    """NumPy lets written values have extra leading dimensions of size 1. Broadcasting does not."""
    shape = values.shape
    while shape[:1] == (1,):
        shape = shape[1:]
    return values if shape == values.shape else reshape(values, shape=shape)

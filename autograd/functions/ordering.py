"""Choosing elements by rank. NaN ranks above every number. An element not chosen gets gradient 0."""

from __future__ import annotations

import operator
from typing import TYPE_CHECKING, Any

import numpy as np

from autograd import ops
from autograd.core import Op, OpError, array_of, as_tensor, wrap
from autograd.core.tensor_base import TensorBase, ValueBase
from autograd.functions.arguments import ValuesAndIndices, dim_of, numpy_names, ordered_like
from autograd.functions.reductions import reduce
from autograd.functions.shapes import at_least_1d, flatten, reshape

if TYPE_CHECKING:
    from autograd._tensor import Tensor

_OPERANDS = TensorBase, ValueBase, np.ndarray


def _extreme(ops_by_use: tuple[Op, Op, Op], input: Any, dim: Any, keepdim: bool, other: Any) -> Any:
    of_all, along, of_two = ops_by_use
    if other is not None or isinstance(dim, _OPERANDS):
        return of_two.apply(input, dim if other is None else other)
    if dim is None:
        return reduce(of_all, input, None, keepdim)
    input = as_tensor(input)
    shape = input.shape
    dims = (dim_of(along.name, dim, shape),)
    if not shape:
        input, keepdim = at_least_1d(input), False
    return ValuesAndIndices._make(along.apply(input, dims=dims, keepdim=keepdim))


@numpy_names
def max(input: Any, dim: Any = None, keepdim: bool = False, *, other: Any = None) -> Any:
    """The largest element; with a `dim`, (values, indices) along it; with a second tensor, `maximum`."""
    return _extreme((ops.amax, ops.max_along, ops.maximum), input, dim, keepdim, other)


@numpy_names
def min(input: Any, dim: Any = None, keepdim: bool = False, *, other: Any = None) -> Any:
    """The smallest element; with a `dim`, (values, indices) along it; with a second tensor, `minimum`."""
    return _extreme((ops.amin, ops.min_along, ops.minimum), input, dim, keepdim, other)


def _position(op: Op, input: Any, dim: int | None, keepdim: bool) -> Tensor:
    input = as_tensor(input)
    dims = (0 if dim is None else dim_of(op.name, dim, input.shape),)
    if dim is not None and input.shape:
        return op.apply(input, dims=dims, keepdim=keepdim)
    out = op.apply(flatten(input), dims=dims, keepdim=False)
    return reshape(out, (1,) * input.ndim) if keepdim else out


@numpy_names
def argmax(input: Any, dim: int | None = None, keepdim: bool = False) -> Tensor:
    """The position of the first largest element along `dim`, or in the flattened tensor."""
    return _position(ops.argmax, input, dim, keepdim)


@numpy_names
def argmin(input: Any, dim: int | None = None, keepdim: bool = False) -> Tensor:
    """The position of the first smallest element along `dim`, or in the flattened tensor."""
    return _position(ops.argmin, input, dim, keepdim)


def _line(name: str, input: Any, dim: int) -> tuple[Tensor, int, int]:
    """The input as a tensor, the dimension counted from 0, and its size."""
    input = as_tensor(input)
    dim = dim_of(name, dim, input.shape)
    return input, dim, (input.shape or (1,))[dim]


def _ranked(op: Op, input: Tensor, dim: int, first: int, count: int, **settings: bool) -> ValuesAndIndices:
    if not input.shape:
        input, settings["keepdim"] = at_least_1d(input), not count
    return ValuesAndIndices._make(op.apply(input, dim=dim, first=first, count=count, **settings))


@numpy_names
def sort(input: Any, dim: int = -1, descending: bool = False, stable: bool = False) -> ValuesAndIndices:
    """The elements in order along `dim`, and where they came from. Ties always keep their order."""
    input, dim, size = _line("sort", input, dim)
    found = _ranked(ops.sort, input, dim, 0, size, descending=bool(descending))
    return ValuesAndIndices(ordered_like(found.values, input), ordered_like(found.indices, input))


@numpy_names
def argsort(input: Any, dim: int = -1, descending: bool = False, stable: bool = False) -> Tensor:
    """The positions that would sort the input along `dim`. Ties always keep their order."""
    return sort(input, dim, descending).indices


@numpy_names
def topk(input: Any, k: int, dim: int = -1, largest: bool = True, sorted: bool = True) -> ValuesAndIndices:
    """The `k` largest (or smallest) elements along `dim`, always in order, and where they came from."""
    input, dim, size = _line("topk", input, dim)
    if not 0 <= k <= size:
        raise OpError(f"topk: cannot take {k} elements along dimension {dim} of shape {input.shape}")
    return _ranked(ops.topk, input, dim, 0, int(k), descending=bool(largest))


def _of_rank(op: Op, input: Tensor, dim: int, rank: int, **settings: bool) -> ValuesAndIndices:
    if not 0 <= rank < (input.shape or (1,))[dim]:
        raise OpError(f"{op.name}: there is no such element along dimension {dim} of shape {input.shape}")
    return _ranked(op, input, dim, rank, 1, **settings)


@numpy_names
def kthvalue(input: Any, k: int, dim: int = -1, keepdim: bool = False) -> ValuesAndIndices:
    """The `k`-th smallest element along `dim`, counting from 1, and its position."""
    input, dim, _ = _line("kthvalue", input, dim)
    return _of_rank(ops.kthvalue, input, dim, operator.index(k) - 1, keepdim=bool(keepdim))


@numpy_names
def median(input: Any, dim: int | None = None, keepdim: bool = False) -> Any:
    """The lower median, or NaN if there is one. With a `dim`, (values, indices) along it."""
    if dim is None:
        return reduce(ops.median, input, None, keepdim)
    input, dim, size = _line("median", input, dim)
    return _of_rank(ops.median_along, input, dim, (size - 1) // 2, nan_wins=True, keepdim=bool(keepdim))


def unique(
    input: Any,
    sorted: bool = True,
    return_inverse: bool = False,
    return_counts: bool = False,
    dim: int | None = None,
) -> Any:
    """The distinct elements (or slices along `dim`), in order. Each one's first copy gets the gradient."""
    input = as_tensor(input)
    axis = None if dim is None else dim_of("unique", dim, input.shape)
    _, first, inverse, counts = np.unique(array_of(input), True, True, True, axis, equal_nan=False)
    values = (flatten(input) if axis is None else input).index_select(axis or 0, first)
    extras = [wrap(np.array(inverse))] * return_inverse + [wrap(counts)] * return_counts
    return (values, *extras) if extras else values


def searchsorted(sorted_sequence: Any, values: Any, *, right: bool = False) -> Tensor:
    """Where each of `values` would go in a sorted vector: before its equals, or after them if `right`."""
    return ops.searchsorted.apply(sorted_sequence, values, right=right)

"""Choosing elements by rank. NaN ranks above every number. An element not chosen gets gradient 0."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from autograd import ops
from autograd.core import Op, OpError, array_of, as_tensor, wrap
from autograd.core.tensor_base import TensorBase, ValueBase
from autograd.functions.arguments import ValuesAndIndices, dim_of, numpy_names, ordered_like
from autograd.functions.indexing import gather
from autograd.functions.reductions import reduce
from autograd.functions.shapes import at_least_1d, flatten, narrow, reshape, squeeze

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


def _ranked(name: str, op: Op, input: Any, dim: int, **settings: Any) -> Tensor:
    input = as_tensor(input)
    indices = op.apply(at_least_1d(input), dim=dim_of(name, dim, input.shape), **settings)
    return indices if input.shape or indices.shape == (0,) else reshape(indices, ())


@numpy_names
def argsort(input: Any, dim: int = -1, descending: bool = False, stable: bool = False) -> Tensor:
    """The positions that would sort the input along `dim`. Ties always keep their order."""
    input = as_tensor(input)
    return ordered_like(_ranked("sort", ops.argsort, input, dim, descending=descending), input)


@numpy_names
def sort(input: Any, dim: int = -1, descending: bool = False, stable: bool = False) -> ValuesAndIndices:
    """The elements in order along `dim`, and where they came from. Ties always keep their order."""
    indices = argsort(input, dim, descending)
    return ValuesAndIndices(ordered_like(gather(input, dim, indices), indices), indices)


def _size_along(name: str, input: Tensor, dim: int) -> int:
    return (input.shape or (1,))[dim_of(name, dim, input.shape)]


@numpy_names
def topk(input: Any, k: int, dim: int = -1, largest: bool = True, sorted: bool = True) -> ValuesAndIndices:
    """The `k` largest (or smallest) elements along `dim`, always in order, and where they came from."""
    input = as_tensor(input)
    if not 0 <= k <= _size_along("topk", input, dim):
        raise OpError(f"topk: cannot take {k} elements along dimension {dim} of shape {input.shape}")
    indices = _ranked("topk", ops.argtopk, input, dim, k=int(k), largest=largest)
    return ValuesAndIndices(gather(input, dim, indices), indices)


def _chosen(input: Tensor, dim: int, indices: Tensor, keepdim: bool) -> ValuesAndIndices:
    values = gather(input, dim, indices)
    if keepdim and input.shape:
        return ValuesAndIndices(values, indices.clone())
    return ValuesAndIndices(squeeze(values, dim), squeeze(indices, dim).clone())


def _of_rank(name: str, input: Tensor, rank: int, dim: int) -> Tensor:
    if not 0 <= rank < _size_along(name, input, dim):
        raise OpError(f"{name}: there is no such element along dimension {dim} of shape {input.shape}")
    return narrow(argsort(at_least_1d(input), dim), dim, rank, 1)


@numpy_names
def kthvalue(input: Any, k: int, dim: int = -1, keepdim: bool = False) -> ValuesAndIndices:
    """The `k`-th smallest element along `dim`, counting from 1, and its position."""
    input = as_tensor(input)
    return _chosen(input, dim, _of_rank("kthvalue", input, k - 1, dim), keepdim)


@numpy_names
def median(input: Any, dim: int | None = None, keepdim: bool = False) -> Any:
    """The lower median, or NaN if there is one. With a `dim`, (values, indices) along it."""
    input = as_tensor(input)
    if dim is None:
        return reduce(ops.median, input, None, keepdim)
    middle = _of_rank("median", input, (_size_along("median", input, dim) - 1) // 2, dim)
    missing = input.isnan()
    return _chosen(input, dim, ops.where(missing.any(dim, True), missing.argmax(dim, True), middle), keepdim)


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

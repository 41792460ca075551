"""The ops that take sparse tensors, as ops on their values. A case that is not covered is NotImplemented."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from autograd import devices, ops
from autograd.core import Op, OpError, array_of, wrap
from autograd.core.tensor_base import is_sparse
from autograd.functions.copies import cat, stack
from autograd.ops.sparse import product

if TYPE_CHECKING:
    from autograd._tensor import Tensor
    from autograd.sparse.tensor import SparseTensor


def _times_dense(matrix: SparseTensor, x: Tensor, transposed: bool) -> Tensor:
    """The matrix, or its transpose, times a vector or matrices."""
    height = matrix.shape[transposed]
    if x.ndim == 2:
        return product.apply(matrix._data, x, matrix._level.coordinates, height=height, transposed=transposed)
    if x.ndim == 1:
        return _times_dense(matrix, x[:, None], transposed)[:, 0]
    x = x.movedim(-2, 0)
    out = _times_dense(matrix, x.reshape(len(x), math.prod(x.shape[1:])), transposed)
    return out.reshape(height, *x.shape[1:]).movedim(0, -2)


def _times_sparse(x: SparseTensor, y: SparseTensor) -> SparseTensor:
    """Each value of `x` meets the run of values of `y` whose row is its column."""
    y = y.coalesce()
    (rows, inner), (starts, columns) = (array_of(z._level.coordinates) for z in (x, y))
    first = starts.searchsorted(inner)
    counts = starts.searchsorted(inner, "right") - first
    of_x = np.arange(len(rows)).repeat(counts)
    of_y = np.arange(len(of_x)) + (first + counts - counts.cumsum())[of_x]
    changes = {"coordinates": wrap(np.stack([rows[of_x], columns[of_y]])), "shape": (x.shape[0], y.shape[1])}
    return x._with(x._data[of_x] * y._data[of_y], is_coalesced=False, **changes).coalesce()


def _matmul(x: Any, y: Any) -> Any:
    if any(is_sparse(z) and (z.ndim, z.dense_dim()) != (2, 0) for z in (x, y)):
        return NotImplemented
    if not (x.ndim and y.ndim) or x.shape[-1] != y.shape[-2 if y.ndim > 1 else 0]:
        raise OpError(f"matmul: shapes {x.shape} and {y.shape} cannot be multiplied as matrices")
    if is_sparse(x):
        return _times_sparse(x, y) if is_sparse(y) else _times_dense(x, y, False)
    return _times_dense(y, x, True) if x.ndim == 1 else _times_dense(y, x.mT, True).mT


def _linear(x: Any, weight: Any, bias: Any) -> Tensor:
    return x @ weight.T if bias is None else x @ weight.T + bias


def _scaled(op: Op, x: Any, factors: Any) -> Any:
    """Only the stored places count, as in PyTorch: elsewhere the result is 0, even beside NaN or 1/0."""
    if is_sparse(factors):
        return _scaled(op, factors, x) if op is ops.mul and not is_sparse(x) else NotImplemented
    return x._with(op.apply(x._data, x._picked_from(factors) if factors.shape else factors))


def _add(x: Any, y: Any) -> Any:
    if x.shape != y.shape:
        return NotImplemented
    if not (is_sparse(x) and is_sparse(y)):
        return x.to_dense() + y.to_dense()
    if x.sparse_dim() != y.sparse_dim():
        return NotImplemented
    coordinates = cat([x._level.coordinates, y._level.coordinates], 1)
    both = x._with(cat([x._data, y._data]), coordinates=coordinates, is_coalesced=False)
    return both if both.is_sparse else both.coalesce()  # the rows of a CSR matrix stay in order


def _only(x: SparseTensor, dims: list[int], values: Tensor, shape: tuple[int, ...]) -> SparseTensor:
    """With the indices of these dimensions."""
    coordinates = stack([x._level.coordinates[dim] for dim in dims])
    return x._with(
        values, coordinates=coordinates, shape=shape, layout=devices.sparse_coo, is_coalesced=False
    )


def _permute(x: SparseTensor, *, dims: tuple[int, ...]) -> Any:
    count = x.sparse_dim()
    if dims[count:] != tuple(range(count, x.ndim)):
        return NotImplemented
    return _only(x, list(dims[:count]), x._data[...], tuple([x.shape[dim] for dim in dims]))


def _sum(x: SparseTensor, *, dims: tuple[int, ...], keepdim: bool = False) -> Any:
    if keepdim:
        return NotImplemented
    count = x.sparse_dim()
    within = tuple([dim - count + 1 for dim in dims if dim >= count])
    if not (kept := [dim for dim in range(count) if dim not in dims]):
        return ops.total.apply(x._data, dims=(0, *within))
    shape = tuple([size for dim, size in enumerate(x.shape) if dim not in dims])
    return _only(x, kept, ops.total.apply(x._data, dims=within), shape).coalesce()


def _cast(x: SparseTensor, *, dtype: np.dtype) -> SparseTensor:
    is_linear = dtype.kind in "fc" and x.dtype.kind != "b"
    return _on_values(ops.cast, is_linear, x, dtype=dtype)


def _on_values(op: Op, is_linear: bool, x: SparseTensor, **settings: Any) -> SparseTensor:
    """An op that takes 0 to 0. Unless it is linear, values at the same place must be added first."""
    x = x if is_linear else x.coalesce()
    return x._with(op.apply(x._data, **settings))


_KEEPING_ZEROS = (
    ops.abs,
    ops.expm1,
    ops.isnan,
    ops.log1p,
    ops.relu,
    ops.sign,
    ops.sin,
    ops.sqrt,
    ops.square,
    ops.tanh,
)
_BY_OP: dict[Op, Callable[..., Any]] = {
    ops.add: _add,
    ops.cast: _cast,
    ops.linear: _linear,
    ops.matmul: _matmul,
    ops.permute: _permute,
    ops.sub: lambda x, y: _add(x, -y),
    ops.total: _sum,
    **{op: functools.partial(_scaled, op) for op in (ops.mul, ops.div)},
    **{op: functools.partial(_on_values, op, True) for op in (ops.clone, ops.neg)},
    **{op: functools.partial(_on_values, op, False) for op in _KEEPING_ZEROS},
}
# By the op's reference, which its complex form shares.
FORMS = {op.reference: form for op, form in _BY_OP.items()}

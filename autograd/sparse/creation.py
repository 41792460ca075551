"""Making sparse tensors."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from autograd import devices
from autograd.core import OpError, array_of, wrap
from autograd.functions import copies, creation
from autograd.functions.arguments import Size, sizes
from autograd.ops.sparse import checked_coordinates, rows_of_entries
from autograd.sparse.tensor import Pattern, SparseTensor

if TYPE_CHECKING:
    from autograd._tensor import Tensor


def _integers(name: str, indices: Any, ndim: int) -> Tensor:
    indices = creation.as_tensor(indices)
    if indices.ndim != ndim or (indices.dtype.kind not in "iu" and indices.numel()):
        raise OpError(f"{name} needs {ndim}-d integer indices, not {indices.dtype} of shape {indices.shape}")
    return indices if indices.numel() else indices.long()


def sparse_coo_tensor(
    indices: Any = None,
    values: Any = None,
    size: Any = None,
    *,
    dtype: Any = None,
    device: Any = None,
    pin_memory: bool = False,
    requires_grad: bool = False,
    check_invariants: bool | None = None,
    is_coalesced: bool | None = None,
) -> SparseTensor:
    """A tensor of zeros, but for `values[i]` at `indices[:, i]`. Values at the same place add up.

    The values stay in their graph. By default the size is the least that holds them. The indices are copied,
    and always checked against the size. With a size alone, there are no values.
    """
    if values is None:
        size = sizes("sparse_coo_tensor", (indices if size is None else size,))
        indices, values = np.empty((len(size), 0), np.int64), []
    indices, values = _integers("sparse_coo_tensor", indices, 2), creation.as_tensor(values, dtype, device)
    if size is None:
        size = *(array_of(indices).astype(np.int64).max(1, initial=-1) + 1).tolist(), *values.shape[1:]
    shape, (sparse_dim, count) = sizes("sparse_coo_tensor", (size,)), indices.shape
    if not 0 < sparse_dim <= len(shape) or values.shape != (count, *shape[sparse_dim:]):
        raise OpError(
            f"sparse_coo_tensor: indices of shape {indices.shape} and values of shape {values.shape} "
            f"do not fit the size {shape}"
        )
    coordinates = checked_coordinates.apply(indices, sizes=shape[:sparse_dim])
    result = SparseTensor(
        Pattern(coordinates, shape, devices.sparse_coo, is_coalesced=bool(is_coalesced) or count < 2),
        values[...],
    )
    return result.requires_grad_() if requires_grad else result


def sparse_csr_tensor(
    crow_indices: Any, col_indices: Any, values: Any, size: Any = None, **options: Any
) -> SparseTensor:
    """A matrix whose row `i` has the values and columns from `crow_indices[i]` up to `crow_indices[i + 1]`.

    The `options` are those of `sparse_coo_tensor`.
    """
    starts, columns = (_integers("sparse_csr_tensor", x, 1) for x in (crow_indices, col_indices))
    if size is None:
        size = len(starts) - 1, int(array_of(columns).astype(np.int64).max(initial=-1)) + 1
    if len(shape := sizes("sparse_csr_tensor", (size,))) != 2 or len(starts) != shape[0] + 1:
        raise OpError(f"sparse_csr_tensor: {len(starts)} crow_indices do not fit a matrix of size {shape}")
    rows = rows_of_entries.apply(starts, entries=len(columns))
    result = sparse_coo_tensor(copies.stack([rows, columns]), values, shape, **options)
    return result._with(result._data, layout=devices.sparse_csr)


def from_dense(dense: Tensor, sparse_dim: int | None, layout: str) -> SparseTensor:
    """See `Tensor.to_sparse`."""
    sparse_dim = dense.ndim if sparse_dim is None else sparse_dim
    if not 0 < sparse_dim <= dense.ndim:
        raise OpError(f"to_sparse of shape {dense.shape} cannot make {sparse_dim} dimensions sparse")
    stored = (array_of(dense) != 0).any(tuple(range(sparse_dim, dense.ndim)))
    places = np.array(np.unravel_index(np.flatnonzero(stored), stored.shape), np.int64)
    empty = SparseTensor(Pattern(wrap(places), dense.shape, devices.sparse_coo, is_coalesced=True), dense)
    return empty._with(empty._picked_from(dense)).to_sparse(layout=layout)


def rebuild(indices: Tensor, values: Tensor, size: Any, layout: str, requires_grad: bool) -> SparseTensor:
    """A sparse tensor from a file or a pickle, which names this function: it must not move."""
    return (
        sparse_coo_tensor(indices, values, size)
        .coalesce()
        .to_sparse(layout=layout)
        .requires_grad_(requires_grad)
    )


class TypedSparseTensor(creation.TypedTensor):
    """An old name such as `sparse.FloatTensor`: called with indices, values and a size, or with sizes."""

    def __call__(self, *arguments: Any, device: Any = None) -> Tensor:
        if all(isinstance(x, (int, Size)) for x in arguments):
            arguments = (sizes("a sparse tensor", arguments or (0,)),)
        return sparse_coo_tensor(*arguments, dtype=self.dtype, device=device)

    def __instancecheck__(self, x: Any) -> bool:
        return isinstance(x, SparseTensor) and x.dtype == self.dtype

"""Sparse tensors in the COO and CSR layouts, as graph networks use them."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from autograd.functions import products, reductions
from autograd.functions.arguments import Dims
from autograd.functions.products import addmm
from autograd.sparse.creation import TypedSparseTensor
from autograd.sparse.tensor import SparseTensor

if TYPE_CHECKING:
    from autograd._tensor import Tensor

__all__ = ["DoubleTensor", "FloatTensor", "LongTensor", "SparseTensor", "addmm", "mm", "sum"]

FloatTensor, DoubleTensor, LongTensor = map(TypedSparseTensor, ("float32", "float64", "int64"))


def mm(sparse: Any, dense: Any, reduce: str = "sum") -> Tensor:
    """A sparse matrix times a matrix. Both the values and the other matrix get gradients."""
    if reduce != "sum":
        raise ValueError(f"sparse.mm only adds, and cannot reduce by {reduce!r}: use scatter_reduce")
    return products.mm(sparse, dense)


def sum(input: Any, dim: Dims = None, dtype: Any = None) -> Tensor:
    """The sum along `dim`. It is sparse as long as a sparse dimension is left."""
    return reductions.sum(input, dim, dtype=dtype)

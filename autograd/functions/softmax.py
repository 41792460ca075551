"""Softmax and its logarithm."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from autograd.core.op import Op
from autograd.core.primitives import reshape
from autograd.functions.arguments import dim_of, in_dtype, numpy_names
from autograd.ops import softmax as ops

if TYPE_CHECKING:
    from autograd._tensor import Tensor


def _along(op: Op, input: Any, dim: int, dtype: Any) -> Tensor:
    x = in_dtype(input, dtype)
    dim = dim_of(op.name, dim, x.shape)
    if not x.ndim:
        return reshape(op.apply(reshape(x, shape=(1,)), dim=0), shape=())
    return op.apply(x, dim=dim)


@numpy_names
def softmax(input: Any, dim: int, dtype: Any = None) -> Tensor:
    """`exp(input)`, scaled to add up to 1 along `dim`."""
    return _along(ops.softmax, input, dim, dtype)


@numpy_names
def log_softmax(input: Any, dim: int, dtype: Any = None) -> Tensor:
    """The logarithm of `softmax`, which stays finite where that underflows."""
    return _along(ops.log_softmax, input, dim, dtype)

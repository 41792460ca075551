"""Linear algebra. A matrix fills the last two dimensions, and any before those are a batch."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any, NamedTuple

from autograd import ops
from autograd.core import OpError, as_tensor
from autograd.functions import products, reductions
from autograd.functions.arguments import Dims, dims_of, floats, matrices, numpy_names, squares
from autograd.functions.decompositions import (
    eigh,
    eigvalsh,
    lstsq,
    lu,
    lu_factor,
    lu_solve,
    matrix_rank,
    pinv,
    qr,
    solve_triangular,
    svd,
    svdvals,
)
from autograd.functions.matrices import matrix_exp, matrix_power, multi_dot, vecdot
from autograd.functions.products import matmul

if TYPE_CHECKING:
    from autograd._tensor import Tensor

__all__ = [
    "LinAlgError", "cholesky", "cond", "cross", "det", "eigh", "eigvalsh", "inv", "lstsq", "lu", "lu_factor",
    "lu_solve", "matmul", "matrix_exp", "matrix_norm", "matrix_power", "matrix_rank", "multi_dot", "norm",
    "pinv", "qr", "slogdet", "solve", "solve_triangular", "svd", "svdvals", "vecdot", "vector_norm",
]  # fmt: skip

LinAlgError = OpError


class SignAndLog(NamedTuple):
    """A determinant as `sign * exp(logabsdet)`."""

    sign: Tensor
    logabsdet: Tensor


def solve(A: Any, B: Any, *, left: bool = True) -> Tensor:
    """The X with `A @ X == B`, or `X @ A == B` if not `left`. A `B` of shape `A.shape[:-1]` is vectors."""
    A, B = squares("solve", A), as_tensor(B)
    vectors = B.ndim == 1 or B.shape == A.shape[:-1]
    if B.ndim == 0 or B.shape[-2 if left and not vectors else -1] != A.shape[-1] or (vectors and not left):
        raise OpError(f"solve: A of shape {A.shape} does not fit B of shape {B.shape} with left={left}")
    if vectors and A.ndim > 2:
        return ops.solve.apply(A, B.unsqueeze(-1))[0].squeeze(-1)
    return ops.solve.apply(A, B)[0] if left else ops.solve.apply(A.mT, B.mT)[0].mT


def inv(A: Any) -> Tensor:
    """The inverse. A singular matrix is an error."""
    return ops.inv.apply(squares("inv", A))[0]


def det(A: Any) -> Tensor:
    """The determinant. Its gradient is right at a singular matrix too."""
    return ops.det.apply(squares("det", A))[0]


def slogdet(A: Any) -> SignAndLog:
    """The determinant's sign, and the logarithm of its absolute value."""
    logabsdet, sign, _ = ops.slogdet.apply(squares("slogdet", A))
    return SignAndLog(sign, logabsdet)


def logdet(input: Any) -> Tensor:
    """The logarithm of the determinant: NaN if that is negative."""
    sign, logabsdet = slogdet(input)
    return logabsdet + sign.log()


def cholesky(A: Any, *, upper: bool = False) -> Tensor:
    """The lower triangular L with `L @ L.mT == A`, for a symmetric positive-definite A; `L.mT` if `upper`."""
    A = squares("cholesky", A)
    return ops.cholesky.apply(A.mT).mT if upper else ops.cholesky.apply(A)


def cross(input: Any, other: Any, *, dim: int = -1) -> Tensor:
    """The cross product of the 3-vectors along `dim`."""
    return products.cross(input, other, dim)


@numpy_names
def vector_norm(
    x: Any, ord: float = 2, dim: Dims = None, keepdim: bool = False, *, dtype: Any = None
) -> Tensor:
    """The `ord`-norm of the elements along `dim`, with no overflow on the way. Its gradient at 0 is 0."""
    if isinstance(ord, str):
        raise OpError(f"vector_norm: the order must be a number, not {ord!r}")
    return reductions.norm(x, ord, dim, keepdim, dtype=dtype)


@numpy_names
def matrix_norm(
    A: Any, ord: Any = "fro", dim: Dims = (-2, -1), keepdim: bool = False, *, dtype: Any = None
) -> Tensor:
    """The Frobenius norm, or the largest (1, inf) or smallest (-1, -inf) sum of a column or a row.

    Of the singular values, 2 gives the largest, -2 the smallest, and "nuc" the sum.
    """
    A = floats("matrix_norm", A, dtype)
    dims = dims_of("matrix_norm", dim, A.shape)
    if len(dims) != 2:
        raise OpError(f"matrix_norm needs two dimensions, not {dim} of shape {A.shape}")
    if ord == "fro":
        return reductions.norm(A, 2, dims, keepdim)
    if ord in ("nuc", 2, -2):
        values = svdvals(A.movedim(dims, (-2, -1)))
        result = values.sum(-1) if ord == "nuc" else values.amax(-1) if ord > 0 else values.amin(-1)
        return result.unsqueeze(min(dims)).unsqueeze(max(dims)) if keepdim else result
    if ord not in (1, -1, math.inf, -math.inf):
        raise OpError(
            f'matrix_norm of shape {A.shape}: the order must be "fro", "nuc", ±1, ±2 or ±inf, not {ord!r}'
        )
    sums = A.abs().sum(dims[0] if abs(ord) == 1 else dims[1], True)
    return sums.amax(dims, keepdim) if ord > 0 else sums.amin(dims, keepdim)


@numpy_names
def norm(
    input: Any, ord: Any = None, dim: Dims = None, keepdim: bool = False, *, dtype: Any = None
) -> Tensor:
    """`vector_norm` over one dimension, `matrix_norm` over two. With no `ord`, the elements' 2-norm."""
    input = as_tensor(input)
    if ord is None:
        return reductions.norm(input, 2, dim, keepdim, dtype=dtype)
    is_vector = len(dims_of("norm", dim, input.shape)) < 2
    return (vector_norm if is_vector else matrix_norm)(input, ord, dim, keepdim, dtype=dtype)


def cond(A: Any, p: Any = None) -> Tensor:
    """The condition number: the `matrix_norm` of order `p`, by default 2, times that of the inverse."""
    if p not in (None, 2, -2):
        A = squares("cond", A)
        return matrix_norm(A, p) * matrix_norm(inv(A), p)
    values = svdvals(matrices("cond", A))
    if not values.shape[-1]:
        return values.sum(-1)
    return values[..., -1] / values[..., 0] if p == -2 else values[..., 0] / values[..., -1]

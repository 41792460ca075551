"""The decompositions of `linalg`, and the systems that they solve."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from autograd.core import OpError, as_tensor, wrap
from autograd.functions.arguments import broadcast_shape, matrices, squares
from autograd.functions.conversion import is_tracked
from autograd.ops import decompositions as records
from autograd.ops.complex import adjoint

if TYPE_CHECKING:
    from autograd._tensor import Tensor


class Eigenpairs(NamedTuple):
    """Eigenvalues in rising order, and a column of unit length for each."""

    eigenvalues: Tensor
    eigenvectors: Tensor


class SVD(NamedTuple):
    """A matrix as `U @ diag(S) @ Vh`. The singular values `S` fall."""

    U: Tensor
    S: Tensor
    Vh: Tensor


class OldSVD(NamedTuple):
    """A matrix as `U @ diag(S) @ V.mH`."""

    U: Tensor
    S: Tensor
    V: Tensor


class QR(NamedTuple):
    """A matrix as `Q @ R`: orthonormal columns, and an upper triangle."""

    Q: Tensor
    R: Tensor


class PLU(NamedTuple):
    """A matrix as `P @ L @ U`: a permutation, a lower triangle with a diagonal of ones, and an upper one."""

    P: Tensor
    L: Tensor
    U: Tensor


class PackedLU(NamedTuple):
    """Both triangles in one matrix, and the row that each row was swapped with, counted from 1."""

    LU: Tensor
    pivots: Tensor


class LeastSquares(NamedTuple):
    """What `lstsq` finds. A part that its `driver` does not give is empty."""

    solution: Tensor
    residuals: Tensor
    rank: Tensor
    singular_values: Tensor


def _sides(name: str, A: Tensor, B: Any, left: bool = True) -> Tensor:
    B = as_tensor(B)
    if B.ndim < 2 or B.shape[-2 if left else -1] != A.shape[-2]:
        raise OpError(f"{name}: matrices of shape {A.shape} do not fit B of shape {B.shape}")
    if A.shape[:-2] != B.shape[:-2]:
        broadcast_shape(name, A.shape[:-2], B.shape[:-2])
    return B


def _nothing(dtype: np.dtype) -> Tensor:
    return wrap(np.empty(0, dtype))


def _lower(name: str, A: Any, UPLO: str) -> Tensor:
    if UPLO not in ("L", "U", "l", "u"):
        raise OpError(f'{name}: UPLO must be "L" or "U", not {UPLO!r}')
    return squares(name, A) if UPLO in "Ll" else adjoint(squares(name, A))


def eigh(A: Any, UPLO: str = "L") -> Eigenpairs:
    """The eigenvalues and eigenvectors of a symmetric or Hermitian matrix, of which one triangle is read.

    A vector's sign is arbitrary. Where eigenvalues repeat, the vectors have no finite gradient.
    """
    return Eigenpairs(*records.eigh.apply(_lower("eigh", A, UPLO)))


def eigvalsh(A: Any, UPLO: str = "L") -> Tensor:
    """The eigenvalues of `eigh`. Their gradient is finite where they repeat too."""
    A = _lower("eigvalsh", A, UPLO)
    return records.eigh.apply(A)[0] if is_tracked(A) else records.eigvalsh.apply(A)


def _without_driver(name: str, A: Any, driver: str | None) -> Tensor:
    if driver is not None:
        raise OpError(f"{name}: the driver {driver!r} is one for a GPU")
    return matrices(name, A)


def svd(A: Any, full_matrices: bool = True, *, driver: str | None = None) -> SVD:
    """The singular value decomposition. The vectors that `full_matrices` adds get no gradient."""
    return SVD(*records.svd.apply(_without_driver("svd", A, driver), full=bool(full_matrices)))


def svdvals(A: Any, *, driver: str | None = None) -> Tensor:
    """The singular values, largest first."""
    A = _without_driver("svdvals", A, driver)
    return records.svd.apply(A, full=False)[1] if is_tracked(A) else records.svdvals.apply(A)


def old_svd(input: Any, some: bool = True, compute_uv: bool = True) -> OldSVD:
    """`linalg.svd` as it used to be: reduced if `some`, with V, and with zeros unless `compute_uv`."""
    if compute_uv:
        U, S, Vh = svd(input, not some)
        return OldSVD(U, S, adjoint(Vh))
    input = matrices("svd", input)
    U, V = (input.new_zeros(*input.shape[:-2], size, size) for size in input.shape[-2:])
    return OldSVD(U, svdvals(input), V)


def qr(A: Any, mode: str = "reduced") -> QR:
    """The QR decomposition. Q is square if the mode is "complete", and empty if it is "r"."""
    if mode not in ("reduced", "complete", "r"):
        raise OpError(f'qr: the mode must be "reduced", "complete" or "r", not {mode!r}')
    Q, R = records.qr.apply(matrices("qr", A), full=mode == "complete")
    return QR(_nothing(R.dtype) if mode == "r" else Q, R)


def old_qr(input: Any, some: bool = True) -> QR:
    """`linalg.qr` as it used to be: reduced if `some`, and else complete."""
    return qr(input, "reduced" if some else "complete")


def _factored(name: str, A: Any, pivot: bool, regular: bool) -> PackedLU:
    if not pivot:
        raise OpError(f"{name} always pivots on a CPU")
    return PackedLU(*records.lu.apply(matrices(name, A), regular=regular))


def lu_factor(A: Any, *, pivot: bool = True) -> PackedLU:
    """The LU factorization, packed for `lu_solve` and `lu_unpack`. A singular matrix is an error."""
    return _factored("lu_factor", A, pivot, regular=True)


def lu(A: Any, *, pivot: bool = True) -> PLU:
    """The LU factorization with partial pivoting, of any matrix."""
    return lu_unpack(*_factored("lu", A, pivot, regular=False))


def _pivots(name: str, packed: Tensor, pivots: Any) -> Tensor:
    pivots, shape = as_tensor(pivots), (*packed.shape[:-2], min(packed.shape[-2:]))
    if pivots.shape != shape or pivots.dtype.kind != "i":
        raise OpError(f"{name} needs integer pivots of shape {shape}, not {pivots.dtype} of {pivots.shape}")
    return pivots


def lu_unpack(LU_data: Any, LU_pivots: Any, unpack_data: bool = True, unpack_pivots: bool = True) -> PLU:
    """The three matrices that `linalg.lu_factor` has packed. Those that are not asked for are empty."""
    packed = matrices("lu_unpack", LU_data)
    rows, k = packed.shape[-2], min(packed.shape[-2:])
    P = L = U = _nothing(packed.dtype)
    if unpack_pivots:
        pivots = _pivots("lu_unpack", packed, LU_pivots)
        P = records.swap_rows.apply(wrap(np.eye(rows, dtype=packed.dtype)), pivots, undo=True)
    if unpack_data:
        L = (packed if k == packed.shape[-1] else packed[..., :k]).tril(-1)
        L = L + wrap(np.eye(rows, k, dtype=packed.dtype))
        U = (packed if k == rows else packed[..., :k, :]).triu()
    return PLU(P, L, U)


def solve_triangular(
    A: Any, B: Any, *, upper: bool, left: bool = True, unitriangular: bool = False
) -> Tensor:
    """The X with `A @ X == B`, or `X @ A == B` if not `left`. Only one triangle of A is read."""
    A = squares("solve_triangular", A)
    B, unit = _sides("solve_triangular", A, B, left), bool(unitriangular)
    if left:
        return records.solve_triangular.apply(A, B, upper=bool(upper), unit=unit)
    return records.solve_triangular.apply(A.mT, B.mT, upper=not upper, unit=unit).mT


def lu_solve(LU: Any, pivots: Any, B: Any, *, left: bool = True, adjoint: bool = False) -> Tensor:
    """`solve`, for the matrix that `lu_factor` has factored, or for its conjugate transpose."""
    LU = squares("lu_solve", LU)
    B, pivots = _sides("lu_solve", LU, B, left), _pivots("lu_solve", LU, pivots)
    turned, solve = records.adjoint, records.solve_triangular.apply
    if not left:
        return turned(lu_solve(LU, pivots, turned(B), adjoint=not adjoint))
    if adjoint:
        LU = turned(LU)
        swapped = solve(LU, solve(LU, B, upper=False, unit=False), upper=True, unit=True)
        return records.swap_rows.apply(swapped, pivots, undo=True)
    swapped = records.swap_rows.apply(B, pivots, undo=False)
    return solve(LU, solve(LU, swapped, upper=False, unit=True), upper=True, unit=False)


def cholesky_solve(input: Any, input2: Any, upper: bool = False) -> Tensor:
    """The X with `A @ X == input`, where `input2` is the Cholesky factor of A."""
    factor = squares("cholesky_solve", input2)
    first, second = (adjoint(factor), factor) if upper else (factor, adjoint(factor))
    solve, sides = records.solve_triangular.apply, _sides("cholesky_solve", factor, input)
    return solve(second, solve(first, sides, upper=False, unit=False), upper=True, unit=False)


def cholesky_inverse(input: Any, upper: bool = False) -> Tensor:
    """The inverse of the matrix that has this Cholesky factor."""
    factor = squares("cholesky_inverse", input)
    root = records.solve_triangular.apply(
        factor, wrap(records.identity(factor)), upper=bool(upper), unit=False
    )
    return root @ adjoint(root) if upper else adjoint(root) @ root


def _tolerances(A: Tensor, atol: Any, rtol: Any) -> list[Tensor]:
    """The absolute and the relative size below which a singular value counts as zero."""
    if rtol is None:
        rounding = float(np.finfo(A.dtype).eps) * max(A.shape[-2:])
        rtol = rounding if atol is None else (atol <= 0) * rounding
    atol = 0.0 if atol is None else atol
    return [wrap(np.array(x)) if isinstance(x, (int, float)) else as_tensor(x).detach() for x in (atol, rtol)]


def pinv(A: Any, rcond: Any = None, hermitian: bool = False, *, atol: Any = None, rtol: Any = None) -> Tensor:
    """The pseudoinverse. A singular value up to `atol`, or `rtol` times the largest, counts as zero.

    `rcond` is another name for `rtol`. If the matrix is `hermitian`, only its lower triangle is read.
    """
    if rcond is not None and (atol is not None or rtol is not None):
        raise TypeError("pinv takes rcond, or else atol and rtol")
    A = (squares if hermitian else matrices)("pinv", A)
    tolerances = _tolerances(A, atol, rtol if rcond is None else rcond)
    return records.pinv.apply(A, *tolerances, hermitian=bool(hermitian))[0]


def pinverse(input: Any, rcond: float = 1e-15) -> Tensor:
    """`linalg.pinv` as it used to be, with a smaller tolerance."""
    return pinv(input, rcond)


def matrix_rank(A: Any, *, atol: Any = None, rtol: Any = None, hermitian: bool = False) -> Tensor:
    """How many singular values `pinv` would not count as zero."""
    A = matrices("matrix_rank", A).detach()
    sizes = eigvalsh(A).abs() if hermitian else svdvals(A)
    atol, rtol = (x.unsqueeze(-1) for x in _tolerances(A, atol, rtol))
    largest = sizes.amax(-1, True) if sizes.shape[-1] else sizes
    return (sizes > atol.maximum(rtol * largest)).sum(-1)


def lstsq(A: Any, B: Any, rcond: float | None = None, *, driver: str | None = None) -> LeastSquares:
    """The shortest X that brings `A @ X` closest to B. A `B` of shape `A.shape[:-1]` is vectors.

    It always comes from `pinv(A, rcond)`. The `driver` only says what else to give, as in PyTorch.
    """
    A, B, driver = matrices("lstsq", A), as_tensor(B), (driver or "gelsy").lower()
    if driver not in ("gels", "gelsy", "gelsd", "gelss"):
        raise OpError(f'lstsq: the driver must be "gels", "gelsy", "gelsd" or "gelss", not {driver!r}')
    are_vectors = B.ndim == 1 or B.shape == A.shape[:-1]
    B = _sides("lstsq", A, B.unsqueeze(-1) if are_vectors else B)
    if rcond is not None and rcond < 0:
        rcond = float(np.finfo(A.dtype).eps)
    tolerances = _tolerances(A, None, 0.0 if driver == "gels" else rcond)
    inverse, values, rank = records.pinv.apply(A, *tolerances, hermitian=False)
    solution, residuals = inverse @ B, _nothing(values.dtype)
    rows, columns = A.shape[-2:]
    if rows > columns and driver != "gelsy" and (driver == "gels" or (rank == columns).all()):
        residuals = (A @ solution - B).abs().square().sum(-2)
    if B.shape[:-2] != A.shape[:-2]:
        batch = solution.shape[:-2]
        rank, values = rank.expand(batch).clone(), values.expand(*batch, -1).clone()
    return LeastSquares(
        solution.squeeze(-1) if are_vectors else solution,
        residuals,
        _nothing(rank.dtype) if driver == "gels" else rank,
        values if driver in ("gelsd", "gelss") else _nothing(values.dtype),
    )

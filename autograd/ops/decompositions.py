"""Matrices as products of simpler ones, and what is computed from those.

Each rule comes from differentiating the product, such as dA = dQ R + Q dR, and separating its terms by what
is known of the factors: Qᵀ dQ is skew, and dR is triangular. A missing entry of `grad` is zero.
A rule that is written with `adjoint` holds for complex matrices too. One with `transposed` is holomorphic.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from autograd import kernels
from autograd.core import Kind, Op
from autograd.core.primitives import cat, where
from autograd.kernels.dispatch import Dispatcher
from autograd.kernels.linalg import lapack
from autograd.ops.arithmetic import neg
from autograd.ops.complex import adjoint, conjugated
from autograd.ops.layout import tril, triu
from autograd.ops.products import aligned, as_columns, matmul, transposed

Grads = dict[int, Any]


def _of_matrices(name: str, reference: Callable[..., Any], *rules: Callable[..., Any], **options: Any) -> Op:
    op: Op = Op(name, reference, *rules, batch=lambda _, x, **settings: op(x, **settings), **options)
    return op


def identity(like: Any) -> np.ndarray:
    """The identity matrix with as many rows as `like` has columns."""
    return np.eye(like.shape[-1], dtype=like.dtype)


def _skew(x: Any) -> Any:
    return (x - adjoint(x)) * 0.5


def _gaps(values: Any) -> Any:
    """`values[j] - values[i]`. Dividing by these leaves zeros on the diagonal."""
    return where(np.eye(values.shape[-1], dtype=bool), math.inf, values[..., None, :] - as_columns(values))


def _without_phases(x: np.ndarray) -> np.ndarray:
    turns, rounding = x.diagonal(0, -2, -1).imag, np.abs(x).max((-2, -1), initial=1)[..., None] / 100
    if (np.abs(turns) > rounding).any():
        raise ValueError("the loss depends on the phases of complex vectors, which are arbitrary")
    return x.copy()


_phase_check: Op = Op(
    "the gradient of eigh or svd",
    _without_phases,
    lambda grad: grad,
    kind=Kind.MOVES,
    batch=lambda _, x: _phase_check(x),
)


def _turning(x: Any) -> Any:
    """The part of a gradient that turns vectors toward each other. None may only turn their phases."""
    return _skew(_phase_check(x) if x.dtype.kind == "c" else x)


def _eigh_rule(grad: Grads, values: Any, vectors: Any) -> Any:
    if 1 not in grad:  # then eigenvalues may repeat
        return matmul(vectors * grad[0][..., None, :], adjoint(vectors))
    inner = _turning(matmul(adjoint(vectors), grad[1])) / _gaps(values)
    if 0 in grad:
        inner = inner + as_columns(grad[0]) * identity(values)
    return matmul(matmul(vectors, inner), adjoint(vectors))


eigh = _of_matrices(
    "eigh",
    lambda x: lapack.eigh(x, True),
    _eigh_rule,
    outputs=("values", "vectors"),
    differentiable=2,
    takes_complex=True,
)
# These two are quicker, where no derivative is wanted.
eigvalsh = _of_matrices("eigvalsh", lambda x: lapack.eigh(x, False)[0], takes_complex=True)
svdvals = _of_matrices("svdvals", lambda x: lapack.svd(x, False)[0], takes_complex=True)


def _svd_rule(grad: Grads, u: Any, s: Any, vh: Any) -> Any:
    k, across = s.shape[-1], s[..., None, :]
    u, vh = u[..., :k], vh[..., :k, :]  # any further vectors are arbitrary, and have no derivative
    if grad.keys() == {1}:
        return matmul(u * grad[1][..., None, :], vh)
    to_u = grad[0][..., :k] if 0 in grad else np.zeros(u.shape, u.dtype)
    to_vh = grad[2][..., :k, :] if 2 in grad else np.zeros(vh.shape, vh.dtype)
    left, right, sums = matmul(adjoint(u), to_u), matmul(vh, adjoint(to_vh)), across + as_columns(s)
    inner = _turning(left + right) / _gaps(s) + _skew(left - right) / where(sums == 0, math.inf, sums)
    if 1 in grad:
        inner = inner + as_columns(grad[1]) * identity(s)
    # The vectors of the longer side can also turn out of the space that they span.
    if u.shape[-2] > k and 0 in grad:
        return matmul(matmul(u, inner - left / across) + to_u / across, vh)
    if vh.shape[-1] > k and 2 in grad:
        return matmul(u, matmul(inner - adjoint(right / across), vh) + to_vh / as_columns(s))
    return matmul(u, matmul(inner, vh)) if u.shape[-2] > k else matmul(matmul(u, inner), vh)


svd = _of_matrices(
    "svd",
    lambda x, *, full: lapack.svd(x, True, full),
    _svd_rule,
    outputs=("u", "s", "vh"),
    differentiable=3,
    takes_complex=True,
)


def _triangular_rule(grad: Any, wanted: list[bool], a: Any, out: Any, upper: bool, unit: bool) -> list[Any]:
    to_b = solve_triangular(transposed(a), grad, upper=not upper, unit=unit)
    if not wanted[0]:
        return [None, to_b]
    whole = matmul(neg(to_b), transposed(out))
    return [triu(whole, offset=int(unit)) if upper else tril(whole, offset=-int(unit)), to_b]


# Only one triangle of `a` is read. If it is `unit`, its diagonal counts as ones.
solve_triangular: Op = Op(
    "solve_triangular",
    lapack.solve_triangular,
    joint=_triangular_rule,
    batch=lambda batched, a, b, **settings: solve_triangular(*aligned(batched, a, b), **settings),
    plan=kernels.planner("plan_solve_triangular"),
)


def _over_transposed(x: Any, upper: Any) -> Any:
    """`x` times the inverse of the transpose of an upper triangle."""
    return transposed(solve_triangular(upper, transposed(x), upper=True, unit=False))


def _qr_rule(grad: Grads, q: Any, r: Any) -> Any:
    k, columns = r.shape[-2:]
    if k > columns:
        raise RuntimeError('qr of a tall matrix has no derivative with mode="complete": use "reduced"')
    to_q, to_r = (grad[i] if i in grad else np.zeros(x.shape, x.dtype) for i, x in enumerate((q, r)))
    if k < columns:  # the further columns of R are Qᵀ times those of the matrix
        rest = matmul(q, to_r[..., k:])
        to_q = to_q + matmul(q, matmul(r[..., k:], adjoint(to_r[..., k:])))
        return cat(_qr_rule({0: to_q, 1: to_r[..., :k]}, q, r[..., :k]), rest, dim=len(r.shape) - 1)
    both = matmul(to_r, adjoint(r)) - matmul(adjoint(q), to_q)
    half = both * ((np.sign(np.arange(k) - np.arange(k)[:, None]) + 1) / 2).astype(r.dtype)
    return _over_transposed(to_q + matmul(q, half + adjoint(half)), conjugated(r))


qr = _of_matrices(
    "qr",
    lambda x, *, full: lapack.qr(x, full),
    _qr_rule,
    outputs=("q", "r"),
    differentiable=2,
    takes_complex=True,
)


def _swap_rows(x: np.ndarray, pivots: np.ndarray, *, undo: bool) -> np.ndarray:
    rows, swaps = x.shape[-2], pivots.shape[-1]
    orders = []
    for line in pivots.reshape(math.prod(pivots.shape[:-1]), swaps).tolist():
        if swaps > rows or (line and not 1 <= min(line) <= max(line) <= rows):
            raise ValueError(f"the pivots must be at most {rows} numbers from 1 to {rows}")
        orders.append(order := list(range(rows)))
        for row in range(swaps)[:: -1 if undo else 1]:
            order[row], order[line[row] - 1] = order[line[row] - 1], order[row]
    places = np.array(orders, np.intp).reshape(*pivots.shape[:-1], rows)
    if places.ndim == 1 or x.ndim == 2:
        return x.take(places, -2)
    firsts = np.arange(count := math.prod(x.shape[:-2])).reshape(*x.shape[:-2], 1) * rows
    return x.reshape(count * rows, x.shape[-1]).take(firsts + places, 0)


def _batch_swap_rows(batched: Sequence[bool], x: Any, pivots: Any, undo: bool) -> Any:
    x, pivots = aligned(batched, x, as_columns(pivots))
    return swap_rows(x, pivots[..., 0], undo=undo)


# Row 1 changes places with row `pivots[0]`, then row 2 with `pivots[1]`, and so on; backwards to `undo` that.
swap_rows: Op = Op(
    "swap_rows",
    _swap_rows,
    lambda grad, pivots, undo: swap_rows(grad, pivots, undo=not undo),
    None,
    kind=Kind.MOVES,
    batch=_batch_swap_rows,
    plan=kernels.planner("plan_swap_rows"),
)


def _lu(x: np.ndarray, *, regular: bool) -> tuple[np.ndarray, np.ndarray]:
    packed, pivots = lapack.lu(x)
    if regular and not packed.diagonal(0, -2, -1).all():
        raise ValueError("the matrix is singular")
    return packed, pivots


def _lu_rule(grad: Any, out: Any, pivots: Any) -> Any:
    """L⁻ᵀ (Lᵀ grad below the diagonal, and grad Uᵀ elsewhere) U⁻ᵀ, with the rows back in their places."""
    rows, columns = out.shape[-2:]
    k = min(rows, columns)
    square, to_lower, to_upper = out[..., :k, :k], grad[..., :k, :k], grad[..., :k, :k]
    is_lower = np.arange(k)[:, None] > np.arange(k)

    def under_lower(x: Any) -> Any:
        return solve_triangular(transposed(square), x, upper=True, unit=True)

    if columns > k:  # the further columns of U are L⁻¹ times those of the matrix
        rest = under_lower(grad[..., k:])
        to_lower = to_lower - matmul(rest, transposed(out[..., k:]))
    elif rows > k:
        rest = _over_transposed(grad[..., k:, :], square)
        to_upper = to_upper - matmul(transposed(out[..., k:, :]), rest)
    below = matmul(transposed(where(is_lower, square, 0)), to_lower) + to_lower
    inner = where(is_lower, below, matmul(to_upper, transposed(where(is_lower, 0, square))))
    swapped = _over_transposed(under_lower(inner), square)
    if rows != columns:
        swapped = cat(swapped, rest, dim=len(out.shape) - 1 - (rows > k))
    return swap_rows(swapped, pivots, undo=True)


# If it must be `regular`, a singular matrix is an error.
lu = _of_matrices("lu_factor", _lu, _lu_rule, outputs=("out", "pivots"), plan=kernels.planner("plan_lu"))


def _pinv(x: np.ndarray, atol: np.ndarray, rtol: np.ndarray, *, hermitian: bool) -> tuple[np.ndarray, ...]:
    u, s, vh = lapack.svd(np.tril(x) + adjoint(np.tril(x, -1)) if hermitian else x, True)
    counts = s > np.maximum(atol[..., None], rtol[..., None] * s[..., :1])
    return matmul(adjoint(vh) * np.where(counts, 1 / s, 0)[..., None, :], adjoint(u)), s, counts.sum(-1)


def _pinv_rule(grad: Any, x: Any, out: Any) -> Any:
    """Golub and Pereyra's (1973), for a rank that stays the same. No square has the longer side."""
    if x.shape[-2] > x.shape[-1]:
        return adjoint(_pinv_rule(adjoint(grad), adjoint(x), adjoint(out)))
    both = matmul(adjoint(grad), out)
    within = both - adjoint(both) - matmul(matmul(x, out), both)
    return matmul(within, adjoint(out)) + matmul(matmul(adjoint(out), out), adjoint(grad) - matmul(both, x))


pinv: Op = Op(
    "pinv",
    _pinv,
    _pinv_rule,
    None,
    None,
    outputs=("out", "singular_values", "rank"),
    takes_complex=True,
    batch=lambda batched, *xs, hermitian: (
        NotImplemented if any(batched[1:]) else pinv(*xs, hermitian=hermitian)
    ),
)


@Dispatcher
def _four_more_terms(so_far: Any, one: Any, x: Any, x2: Any, x3: Any, *, first: int) -> Any:
    return so_far + sum([y * (1 / math.factorial(first + i)) for i, y in enumerate((one, x, x2, x3))])


def _matrix_exp(x: np.ndarray, *, size: int) -> np.ndarray:
    """Halve `x` until a short Taylor series is exact, sum that by powers of x⁴, and square it as often."""
    degree, radius = (12, 1.4) if np.finfo(x.dtype).bits == 32 else (16, 0.75)
    norms = np.abs(x[..., :size, :size]).sum(-2, keepdims=True).max(-1, keepdims=True, initial=0)
    halvings = np.maximum(np.frexp(norms / radius)[1], 0)
    x = x * np.ldexp(norms.dtype.type(1), -halvings)
    x2 = matmul(x, x)
    powers, x4 = (identity(x), x, x2, matmul(x2, x)), matmul(x2, x2)
    out = _four_more_terms(x4 * (1 / math.factorial(degree)), *powers, first=degree - 4)
    for first in range(degree - 8, -1, -4):
        out = _four_more_terms(matmul(out, x4), *powers, first=first)
    for done in range(halvings.max(initial=0)):
        out = matmul(out, out) if done < halvings.min() else where(done < halvings, matmul(out, out), out)
    return out


def _matrix_exp_rule(grad: Any, x: Any, size: int) -> Any:
    """The exponential of [[xᵀ, grad], [0, xᵀ]] has the gradient as its upper right block."""
    last, n, turned = len(x.shape) - 1, x.shape[-1], transposed(x)
    halves = cat(turned, grad, dim=last), cat(np.zeros(x.shape, x.dtype), turned, dim=last)
    return matrix_exp(cat(*halves, dim=last - 1), size=size)[..., :n, n:]


# The first `size` rows and columns decide how often to halve, so that a large gradient costs no accuracy.
matrix_exp: Op = _of_matrices("matrix_exp", _matrix_exp, _matrix_exp_rule)

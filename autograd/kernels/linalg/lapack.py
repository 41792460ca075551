"""Decompositions by LAPACK, in the operands' dtype.

Small matrices go to NumPy, which loops over a batch in C but computes in 64 bits. Larger ones go to SciPy.
After a threaded call, LAPACK's workers spin for many milliseconds and starve ours. So it gets more than one
thread only for work that takes longer than that.
"""

import functools
import math
import threading
from collections.abc import Callable
from typing import Any

import numpy as np

from autograd.kernels.dispatch import SMALL
from autograd.kernels.runtime.interrupts import deferring_interrupts
from autograd.kernels.runtime.threads import get_num_threads

_WORTH_THREADS = 500**3  # rows times columns times the fewer of the two
_setting_threads = threading.RLock()  # their number belongs to the whole process


@functools.cache
def _scipy() -> Any:
    with deferring_interrupts():
        import scipy.linalg
    return scipy.linalg


@functools.cache
def _pools() -> list[Any]:
    from threadpoolctl import ThreadpoolController

    _scipy()  # which brings a pool of its own
    return ThreadpoolController().select(user_api="blas").lib_controllers


def _each(function: Callable[..., Any], *matrices: np.ndarray) -> tuple[np.ndarray, ...]:
    """The results of a function of single matrices, over batches of one shape that are not empty."""
    if matrices[0].ndim == 2 and matrices[0].size + matrices[-1].size < SMALL:
        return function(*matrices)
    *batch, rows, columns = matrices[0].shape

    def run() -> tuple[np.ndarray, ...]:
        if not batch:
            return function(*matrices)
        results = map(function, *[x.reshape(-1, *x.shape[-2:]) for x in matrices])
        return tuple([np.array(xs).reshape(*batch, *xs[0].shape) for xs in zip(*results, strict=True)])

    if sum([math.prod(x.shape[-2:]) for x in matrices]) < SMALL:
        return run()
    threads = get_num_threads() if rows * columns * min(rows, columns) >= _WORTH_THREADS else 1
    with _setting_threads:
        before = [(pool, pool.get_num_threads()) for pool in _pools()]
        try:
            for pool, count in before:
                pool.set_num_threads(min(count, threads))
            return run()
        finally:
            for pool, count in before:
                pool.set_num_threads(count)


def _is_small(x: np.ndarray) -> bool:
    """Whether there are too few rows for LAPACK to divide the work, and for 32 bits to save time."""
    return x.shape[-1] * x.shape[-2] <= 625 or not x.size


def _check_finite(x: np.ndarray) -> None:
    if not np.isfinite(x).all():  # LAPACK might iterate for ever
        raise ValueError("the input holds inf or NaN")


def eigh(x: np.ndarray, vectors: bool) -> tuple[np.ndarray, ...]:
    """The eigenvalues, and perhaps the vectors, of Hermitian matrices. Only the lower triangle counts."""
    if not np.isfinite(x).all():
        _check_finite(x := np.tril(x))
    if _is_small(x):
        return tuple(np.linalg.eigh(x)) if vectors else (np.linalg.eigvalsh(x),)
    decompose = functools.partial(_scipy().eigh, driver="evd", eigvals_only=not vectors, check_finite=False)
    return _each(decompose if vectors else lambda a: (decompose(a),), x)


def svd(x: np.ndarray, vectors: bool, full: bool = False) -> tuple[np.ndarray, ...]:
    """U, the singular values and Vᴴ, or only the values."""
    _check_finite(x)
    if _is_small(x):
        return tuple(np.linalg.svd(x, full)) if vectors else (np.linalg.svd(x, compute_uv=False),)
    decompose = functools.partial(_scipy().svd, full_matrices=full, compute_uv=vectors, check_finite=False)
    return _each(decompose if vectors else lambda a: (decompose(a),), x)


@functools.cache
def _trsm(dtype: np.dtype) -> Callable[..., Any]:
    return _scipy().get_blas_funcs("trsm", dtype=dtype)  # type: ignore[no-any-return]


def _routine(name: str, x: np.ndarray) -> Callable[..., Any]:
    return getattr(_scipy().lapack, {"f": "s", "d": "d", "F": "c", "D": "z"}[x.dtype.char] + name)


def _qr_of_one(a: np.ndarray, full: bool) -> tuple[np.ndarray, np.ndarray]:
    rows, columns = a.shape
    room, kept = 64 * max(a.shape), rows if full else min(a.shape)
    packed, scales, *_ = _routine("geqrf", a)(a, room)
    r = np.where(np.arange(kept)[:, None] > np.arange(columns), 0, packed[:kept])
    packed = packed[:, :kept] if kept <= columns else np.pad(packed, ((0, 0), (0, kept - columns)))
    return _routine("ungqr" if a.dtype.kind == "c" else "orgqr", a)(packed, scales, room, True)[0], r


def qr(x: np.ndarray, full: bool) -> tuple[np.ndarray, ...]:
    """Q and R, by Householder's reflections."""
    if _is_small(x) and (x.ndim > 2 or not x.size):
        return tuple(np.linalg.qr(x, "complete" if full else "reduced"))
    return _each(functools.partial(_qr_of_one, full=full), x)


def lu(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Both triangles in one matrix, and the row that each row was swapped with, counted from 1."""
    if not x.size:
        return x.copy(), np.empty((*x.shape[:-2], min(x.shape[-2:])), np.int32)
    factor = _routine("getrf", x)
    packed, pivots = _each(lambda a: factor(a)[:2], x)
    return packed, np.add(pivots, 1, dtype=np.int32)


def solve_triangular(a: np.ndarray, b: np.ndarray, *, upper: bool, unit: bool) -> np.ndarray:
    """The X with `a @ X == b`, for one triangle of `a`. A zero on the diagonal gives inf or NaN."""
    if a.shape[:-2] != b.shape[:-2]:
        batch = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
        a, b = (x if x.shape[:-2] == batch else np.broadcast_to(x, batch + x.shape[-2:]) for x in (a, b))
    if not b.size:
        return b.copy()
    solve = _trsm(np.promote_types(a.dtype, b.dtype))
    # By columns, a matrix in C order is its transpose. So this solves Xᵀ aᵀ = bᵀ.
    x = _each(lambda a, b: (solve(1, a.T, b.T, side=1, lower=upper, diag=unit).T,), a, b)[0]
    if np.isfinite(x).all():
        return x
    # OpenBLAS's AVX2 kernel gives NaN for some results that plain substitution leaves infinite.
    size = a.shape[-1]
    for row in reversed(range(size)) if upper else range(size):
        known = slice(row + 1, size) if upper else slice(row)
        rest = b[..., row, :] - (a[..., row, known, None] * x[..., known, :]).sum(-2)
        x[..., row, :] = rest if unit else rest / a[..., row, row, None]
    return x

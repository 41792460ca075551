"""Inverses, determinants and factors of square matrices, which fill the last two dimensions."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from autograd.core import Op, with_kernel
from autograd.core.indexing import ALL, ARRAY, take
from autograd.core.primitives import align, reshape
from autograd.ops.products import matmul, transposed

_MOST_ROWS_FOR_MINORS = 12  # all the minors together have about n**4 elements


def _on_matrices(name: str, forward: Callable[..., Any], *rules: Any, **options: Any) -> Op:
    def batch(batched: Sequence[bool], *xs: Any) -> Any:
        ndim = max(len(x.shape) - flag for x, flag in zip(xs, batched, strict=True))
        return op(*[align(x, ndim) if flag else x for x, flag in zip(xs, batched, strict=True)])

    op = Op(name, forward, *rules, batch=batch, floating=True, **options)
    return op


def _for_each_matrix(scalars: Any) -> Any:
    return reshape(scalars, shape=(*scalars.shape, 1, 1))


def _solve_rule(grad: Any, wanted: list[bool], a: Any, out: Any) -> list[Any]:
    to_b = solve(transposed(a), grad)
    return [-matmul(to_b, transposed(out)) if wanted[0] else None, to_b]


solve = _on_matrices("solve", lambda a, b: np.linalg.solve(a, b), joint=_solve_rule)
inv = _on_matrices(
    "inv",
    lambda x: np.linalg.inv(x),
    lambda grad, out: -matmul(matmul(transposed(out), grad), transposed(out)),
)


def _cofactors(x: Any) -> Any:
    """The determinant's gradient. By minors, it has derivatives of any order at a singular matrix too."""
    n = x.shape[-1]
    if not 0 < n <= _MOST_ROWS_FOR_MINORS:
        return _for_each_matrix(det(x)) * transposed(inv(x))
    others = np.nonzero(~np.eye(n, dtype=bool))[1].reshape(n, n - 1)
    index = (*(ALL,) * (len(x.shape) - 2), ARRAY, ARRAY)
    minors = take(x, others[:, None, :, None], others[None, :, None, :], index=index)
    return det(minors) * ((-1) ** np.indices((n, n)).sum(0)).astype(x.dtype)


def _cofactors_of_array(x: np.ndarray) -> np.ndarray:
    determinants = np.linalg.det(x)
    if not np.isfinite(x).all() or (np.abs(determinants) > np.finfo(x.dtype).tiny).all():
        return _for_each_matrix(determinants) * np.linalg.inv(x).mT
    u, s, vh = np.linalg.svd(x)
    all_but_one = np.where(np.eye(x.shape[-1], dtype=bool), 1, s[..., None]).prod(-2, keepdims=True)
    return _for_each_matrix(np.linalg.det(u) * np.linalg.det(vh)) * ((u * all_but_one) @ vh)


_cofactor_matrix = with_kernel(_cofactors, _cofactors_of_array)


def _or_nan(results: Any, x: np.ndarray) -> Any:
    """LAPACK can take a matrix that holds NaN for a singular one."""
    return np.where(np.isnan(x).any((-2, -1)), np.nan, results)


det = _on_matrices(
    "det",
    lambda x: _or_nan(np.linalg.det(x), x),
    lambda grad, x: _for_each_matrix(grad) * _cofactor_matrix(x),
)
slogdet = _on_matrices(
    "slogdet",
    lambda x: tuple(_or_nan(part, x) for part in np.linalg.slogdet(x)[::-1]),
    lambda grad, x: _for_each_matrix(grad) * transposed(inv(x)),
    outputs=("out", "sign"),
)


def _cholesky_rule(grad: Any, out: Any) -> Any:
    """The symmetric part of L⁻ᵀ Φ(Lᵀ grad) L⁻¹. L is `out`; Φ keeps the lower triangle, diagonal halved."""
    n, upper = out.shape[-1], transposed(out)
    phi = matmul(upper, grad) * (np.tri(n) - np.eye(n) / 2).astype(out.dtype)
    half = solve(upper, transposed(solve(upper, phi))) / 2
    return half + transposed(half)


cholesky = _on_matrices("cholesky", lambda x: np.linalg.cholesky(x), _cholesky_rule)

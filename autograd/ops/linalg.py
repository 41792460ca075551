"""Inverses, determinants and factors of square matrices, which fill the last two dimensions.

A kernel's LU factorization is a by-product, `factors`, which saves the gradient from factoring again. NumPy
does not give its own away, so there `factors` is empty. No result depends on which it is.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from autograd import kernels
from autograd.core import Op
from autograd.core.indexing import ALL, ARRAY, take
from autograd.core.primitives import mul, reshape
from autograd.core.tensor_base import TensorBase, wrap
from autograd.kernels.dispatch import Dispatcher, Planner
from autograd.ops.arithmetic import neg
from autograd.ops.complex import adjoint
from autograd.ops.products import aligned, as_columns, matmul, outer, transposed

_MOST_ROWS_FOR_MINORS = 12  # all the minors together have about n**4 elements


def _planner(name: str) -> Planner:
    """One of `kernels/linalg/plans.py`, which loads numba."""
    return lambda *operands: getattr(kernels, name)(*operands)


def _on_matrices(name: str, reference: Callable[..., Any], *rules: Any, plan: str, **options: Any) -> Op:
    options.setdefault("batch", lambda _, x: op(x))
    op: Op = Op(name, reference, *rules, floating=True, plan=_planner(plan), **options)
    return op


def _part_of_a_rule(definition: Callable[..., Any], reference: Callable[..., Any], plan: str) -> Any:
    """`definition` on tensors, so that it has derivatives of its own. On arrays it has kernels."""
    on_arrays = Dispatcher(reference, _planner(plan))

    def call(*args: Any) -> Any:
        for x in args:
            if isinstance(x, TensorBase):
                return definition(*args)
        return on_arrays(*args)

    return call


def _no_factors(x: np.ndarray) -> np.ndarray:
    return np.empty((*x.shape[:-2], 0), x.dtype)


def _for_each_matrix(scalars: Any) -> Any:
    return reshape(scalars, shape=(*scalars.shape, 1, 1))


_solve_transposed = _part_of_a_rule(
    lambda a, factors, b: solve(transposed(a), b)[0],
    lambda a, factors, b: np.linalg.solve(a.mT, b),
    "plan_solve_transposed",
)


def _inv_transposed_of_array(x: np.ndarray, factors: np.ndarray) -> np.ndarray:
    try:
        return np.linalg.inv(x.mT)
    except np.linalg.LinAlgError as error:  # the same error as on tensors
        raise inv.explain(error, (wrap(x),)) from None


_inv_transposed = _part_of_a_rule(
    lambda x, factors: transposed(inv(x)[0]), _inv_transposed_of_array, "plan_solve_transposed"
)


def _solve_rule(grad: Any, wanted: list[bool], a: Any, out: Any, factors: Any) -> list[Any]:
    to_b = _solve_transposed(a, factors, grad)
    if not wanted[0]:
        return [None, to_b]
    return [outer(neg(to_b), out) if len(out.shape) == 1 else matmul(neg(to_b), transposed(out)), to_b]


def _batch_solve(batched: Sequence[bool], a: Any, b: Any) -> Any:
    is_vector = len(b.shape) - batched[1] == 1
    out, _ = solve(*aligned(batched, a, as_columns(b) if is_vector else b))
    return out[..., 0] if is_vector else out, out[..., :0]  # the factors might lack the mapped dimension


# `b` is matrices, or one vector for one matrix.
solve: Op = _on_matrices(
    "solve",
    lambda a, b: (np.linalg.solve(a, b), _no_factors(a)),
    joint=_solve_rule,
    outputs=("out", "factors"),
    batch=_batch_solve,
    plan="plan_solve",
)
inv: Op = _on_matrices(
    "inv",
    lambda x: (np.linalg.inv(x), _no_factors(x)),
    lambda grad, out: matmul(matmul(transposed(out), neg(grad)), transposed(out)),
    outputs=("out", "factors"),
    plan="plan_solve",
)


def _cofactors_by_minors(x: Any, factors: Any) -> Any:
    """By minors, they have derivatives of any order at a singular matrix too."""
    n = x.shape[-1]
    if not 0 < n <= _MOST_ROWS_FOR_MINORS:
        return _for_each_matrix(det(x)[0]) * _inv_transposed(x, factors)
    others = np.nonzero(~np.eye(n, dtype=bool))[1].reshape(n, n - 1)
    index = (*(ALL,) * (len(x.shape) - 2), ARRAY, ARRAY)
    minors = take(x, others[:, None, :, None], others[None, :, None, :], index=index)
    return det(minors)[0] * ((-1) ** np.indices((n, n)).sum(0)).astype(x.dtype)


def _cofactors_of_array(x: np.ndarray, factors: np.ndarray) -> np.ndarray:
    determinants = np.linalg.det(x)
    if (np.abs(determinants) > np.finfo(x.dtype).tiny).all() or not np.isfinite(x).all():
        return determinants[..., None, None] * np.linalg.inv(x.mT)
    u, s, vh = np.linalg.svd(x)
    all_but_one = np.where(np.eye(x.shape[-1], dtype=bool), 1, s[..., None]).prod(-2, keepdims=True)
    return _for_each_matrix(np.linalg.det(u) * np.linalg.det(vh)) * ((u * all_but_one) @ vh)


_cofactors = _part_of_a_rule(_cofactors_by_minors, _cofactors_of_array, "plan_cofactors")


def _or_nan(x: np.ndarray, *results: Any) -> tuple[Any, ...]:
    """LAPACK can take a matrix that holds NaN for a singular one."""
    if np.count_nonzero(missing := np.isnan(x)):
        results = tuple(np.where(missing.any((-2, -1)), np.nan, result) for result in results)
    return *results, _no_factors(x)


det = _on_matrices(
    "det",
    lambda x: _or_nan(x, np.linalg.det(x)),
    lambda grad, x, factors: mul(_for_each_matrix(grad), _cofactors(x, factors)),
    outputs=("out", "factors"),
    plan="plan_det",
)
slogdet = _on_matrices(
    "slogdet",
    lambda x: _or_nan(x, *np.linalg.slogdet(x)[::-1]),
    lambda grad, x, factors: mul(_for_each_matrix(grad), _inv_transposed(x, factors)),
    outputs=("out", "sign", "factors"),
    plan="plan_slogdet",
)


def _cholesky_gradient(grad: Any, out: Any) -> Any:
    """The symmetric part of L⁻ᵀ Φ(Lᵀ grad) L⁻¹. L is `out`; Φ keeps the lower triangle, diagonal halved."""
    upper, places = adjoint(out), np.arange(out.shape[-1])
    half_phi = matmul(upper, grad) * ((np.sign(places[:, None] - places) + 1) / 4).astype(out.dtype)
    inverse, _ = inv(upper)
    half = matmul(matmul(inverse, half_phi), adjoint(inverse))
    return half + adjoint(half)


_cholesky_rule = _part_of_a_rule(_cholesky_gradient, _cholesky_gradient, "plan_cholesky_grad")
cholesky = _on_matrices(
    "cholesky",
    lambda x: np.linalg.cholesky(x),
    lambda grad, out: _cholesky_rule(grad, out),
    plan="plan_cholesky",
    takes_complex=True,
)

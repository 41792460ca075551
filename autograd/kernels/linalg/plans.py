"""The planners of the linear algebra. A plan leaves a singular or non-finite matrix to the reference.

`factors` is what an LU factorization leaves for the gradient. The references leave an empty array.
"""

import math
from typing import Any

import numpy as np

from autograd.kernels.copies import copy
from autograd.kernels.dispatch import Plan
from autograd.kernels.gemm.batches import for_floats, layout_of, matrices
from autograd.kernels.gemm.blocking import ceil_div
from autograd.kernels.gemm.products import matmul
from autograd.kernels.linalg.abreast import MOST_ROWS, cholesky_abreast, lu_abreast, solve_abreast
from autograd.kernels.linalg.elimination import BLOCK, GAP
from autograd.kernels.linalg.factoring import Factoring, cholesky_round, determinants, lu_round
from autograd.kernels.linalg.solving import (
    GIVEN,
    IDENTITY,
    LOWER,
    LU,
    MIRRORED,
    TRANSPOSED_LU,
    UNIT_LOWER,
    UNIT_UPPER,
    UPPER,
    Solving,
    solve_panels,
)
from autograd.kernels.runtime import buffers
from autograd.kernels.runtime.addressing import Layout, as_words, handles_of
from autograd.kernels.runtime.taping import is_set
from autograd.kernels.runtime.threads import get_num_threads
from autograd.kernels.vectors.simd import lane_count

_WORK_FOR_A_THREAD = (
    1 << 21
)  # multiply-adds; with fewer, passing panels between cores costs more than it saves


def _dense(*shape: int) -> Layout:
    return Layout.dense(shape, range(len(shape)))


def _scratch(most_threads: int, room: int, dtype: np.dtype) -> tuple[int, np.ndarray]:
    """The threads to use, and memory for them."""
    threads = min(get_num_threads(), most_threads)
    return threads, buffers.empty(threads * (room + GAP), dtype)


class _Rounds:
    """How matrices like `a` are factored: side by side if they are small, and else panel by panel."""

    def __init__(self, a: np.ndarray) -> None:
        *batch, rows, size = a.shape
        if rows != size:
            raise ValueError("the matrices are not square")
        count, lanes = math.prod(batch), lane_count(a.dtype)
        self.abreast, self.panels, self.zero = size <= MOST_ROWS, ceil_div(size, BLOCK), a.dtype.type(0)
        # With an odd number of vectors in a row, the elements of a column do not evict each other.
        self.pitch = size if self.abreast else (ceil_div(size, lanes) | 1) * lanes
        self.words = as_words(Factoring(count, size, self.pitch, matrices(layout_of(a), batch)))
        self.groups = ceil_div(count, lanes) if self.abreast else count
        self.needs = max(self.groups, count * size**3 // 3 // _WORK_FOR_A_THREAD), lanes * self.pitch, a.dtype


class _Lu(_Rounds):
    """Gives the factors of matrices like `a`: those that it is handed, unless they are empty."""

    def __init__(self, a: np.ndarray, factors: np.ndarray | None = None) -> None:
        super().__init__(a)
        self.size, self.shape = a.shape[-1], (*a.shape[:-2], a.shape[-1] + 1, self.pitch)
        self.layout = layout_of(factors) if factors is not None and factors.size else _dense(*self.shape)

    def __call__(self, a: np.ndarray, factors: np.ndarray | None = None) -> np.ndarray:
        if factors is not None and factors.size:
            return factors
        work, (threads, scratch) = buffers.empty(self.shape, a.dtype), _scratch(*self.needs)
        launch, handles = lu_abreast if self.abreast else lu_round, handles_of(a, work, scratch)
        for number in range(self.panels + (self.panels > 1)):  # the last of several rounds only swaps
            launch(self.groups * self.panels, threads, self.words, self.zero, handles, number)
        return work[..., : self.size]


class _Solver:
    """Gives the solutions, or NotImplemented. `b` is None for the identity, and may be one vector."""

    def __init__(self, kind: int, factors: Layout, dtype: np.dtype, b: Layout | None, sides: int) -> None:
        size, lanes = factors.shape[-2] - (kind < UPPER), lane_count(dtype)
        b = b or _dense(size, size)
        matrix = b if len(b.shape) > 1 else Layout((*b.shape, 1), (*b.steps, 1))
        if matrix.shape[-2] != size:
            raise ValueError("the right-hand sides do not fit")
        batch, columns = np.broadcast_shapes(factors.shape[:-2], matrix.shape[:-2]), matrix.shape[-1]
        count, width = math.prod(batch), min(BLOCK, ceil_div(columns, lanes) * lanes)
        job = Solving(
            count, size, columns, width, kind, matrices(factors, batch), sides, matrices(matrix, batch)
        )
        self.words, self.zero, self.room = as_words(job), dtype.type(0), size * width
        self.shape, self.launch, self.tasks = (
            (*batch, *b.shape[-2:]),
            solve_panels,
            count * ceil_div(columns, width),
        )
        if max(size, columns) <= MOST_ROWS:
            self.launch, self.tasks = solve_abreast, ceil_div(count, lanes)

    def __call__(self, factors: np.ndarray, b: np.ndarray | None, scales: np.ndarray | None = None) -> Any:
        threads, scratch = _scratch(self.tasks, self.room, factors.dtype)
        out, failed = buffers.empty(self.shape, factors.dtype), buffers.zeros(1, factors.dtype)
        handles = handles_of(factors, b, scales, out, scratch, failed)
        self.launch(self.tasks, threads, self.words, self.zero, handles)
        return NotImplemented if is_set(failed) else out


class _Determinants:
    """Gives the determinants, their signs, the logarithms of their sizes, and the kernel's flags."""

    def __init__(self, lu: _Lu) -> None:
        self.batch, self.zero, self.tiny = lu.shape[:-2], lu.zero, float(np.finfo(lu.zero).tiny)
        self.words = as_words(Factoring(0, lu.size, 0, matrices(lu.layout, self.batch)))

    def __call__(self, factors: np.ndarray) -> list[np.ndarray]:
        results = [
            *(buffers.empty(self.batch, factors.dtype) for _ in range(3)),
            buffers.zeros(2, factors.dtype),
        ]
        determinants(math.prod(self.batch), self.words, self.zero, handles_of(factors, *results), self.tiny)
        return results


@for_floats
def plan_solve(a: np.ndarray, b: np.ndarray | None = None) -> Plan:
    """The solution, or without `b` the inverse, and the factors."""
    lu = _Lu(a)
    solver = _Solver(
        LU, lu.layout, a.dtype, b if b is None else layout_of(b), IDENTITY if b is None else GIVEN
    )

    def solve(a: np.ndarray, b: np.ndarray | None = None) -> Any:
        out = solver(factors := lu(a), b)
        return out if out is NotImplemented else (out, factors)

    return solve


@for_floats
def plan_solve_transposed(a: np.ndarray, factors: np.ndarray, b: np.ndarray | None = None) -> Plan:
    """The solution for `a.mT`, or without `b` its inverse."""
    lu, sides = _Lu(a, factors), IDENTITY if b is None else GIVEN
    solver = _Solver(TRANSPOSED_LU, lu.layout, a.dtype, b if b is None else layout_of(b), sides)
    return lambda a, factors, b=None: solver(lu(a, factors), b)


@for_floats
def plan_solve_triangular(a: np.ndarray, b: np.ndarray, *, upper: bool, unit: bool) -> Plan:
    """The solution for one triangle of `a`."""
    kind = (UNIT_UPPER if upper else UNIT_LOWER) if unit else UPPER if upper else LOWER
    return _Solver(kind, layout_of(a), a.dtype, layout_of(b), GIVEN)


@for_floats
def plan_lu(a: np.ndarray, *, regular: bool) -> Plan:
    """Both triangles in one matrix, and the pivots as LAPACK gives them."""
    measure = _Determinants(lu := _Lu(a))

    def packed(a: np.ndarray) -> Any:
        _, signs, _, flags = measure(factors := lu(a))
        if flags[0] or not signs.all():
            return NotImplemented
        return copy(factors[..., :-1, :]), factors[..., -1, :].astype(np.int32) + 1

    return packed


@for_floats
def plan_det(a: np.ndarray) -> Plan:
    """The determinants, and the factors."""
    measure = _Determinants(lu := _Lu(a))

    def det(a: np.ndarray) -> Any:
        products, _, _, flags = measure(factors := lu(a))
        return NotImplemented if is_set(flags[:1]) else (products, factors)

    return det


@for_floats
def plan_slogdet(a: np.ndarray) -> Plan:
    """The logarithms of the determinants' sizes, their signs, and the factors."""
    measure = _Determinants(lu := _Lu(a))

    def slogdet(a: np.ndarray) -> Any:
        _, signs, logarithms, flags = measure(factors := lu(a))
        return NotImplemented if is_set(flags[:1]) else (logarithms, signs, factors)

    return slogdet


@for_floats
def plan_cofactors(a: np.ndarray, factors: np.ndarray) -> Plan:
    """The determinant times the inverse's transpose."""
    lu = _Lu(a, factors)
    measure, solver = _Determinants(lu), _Solver(TRANSPOSED_LU, lu.layout, a.dtype, None, IDENTITY)

    def cofactors(a: np.ndarray, factors: np.ndarray) -> Any:
        products, _, _, flags = measure(factors := lu(a, factors))
        return NotImplemented if is_set(flags[1:]) else solver(factors, None, products)

    return cofactors


@for_floats
def plan_cholesky(a: np.ndarray) -> Plan:
    """The lower triangular factor."""
    rounds = _Rounds(a)
    launch, room = (
        (cholesky_abreast, 0) if rounds.abreast else (cholesky_round, a.size // a.shape[-1] * rounds.pitch)
    )

    def cholesky(a: np.ndarray) -> Any:
        work, out = buffers.empty(room, a.dtype), buffers.empty(a.shape, a.dtype)
        (threads, scratch), failed = _scratch(*rounds.needs), buffers.zeros(1, a.dtype)
        handles = handles_of(a, work, scratch, out, failed)
        for number in range(rounds.panels):
            launch(
                rounds.groups * (rounds.panels - number), threads, rounds.words, rounds.zero, handles, number
            )
        return NotImplemented if is_set(failed) else out

    return cholesky


@for_floats
def plan_cholesky_grad(grad: np.ndarray, lower: np.ndarray) -> Plan:
    """L⁻ᵀ S L⁻¹, where the symmetric S has half the lower triangle of Lᵀ grad."""
    upper, between = layout_of(lower.mT), _dense(*grad.shape)
    turned = Layout(grad.shape, (*between.steps[:-2], *between.steps[:-3:-1]))
    first = _Solver(UPPER, upper, grad.dtype, between, MIRRORED)
    second = _Solver(UPPER, upper, grad.dtype, turned, GIVEN)

    def cholesky_grad(grad: np.ndarray, lower: np.ndarray) -> Any:
        half = first(lower.mT, matmul(lower.mT, grad))
        return half if half is NotImplemented else second(lower.mT, half.mT)

    return cholesky_grad

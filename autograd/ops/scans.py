"""Ops that run along one dimension: running sums and products, the whole product, and sorting."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from autograd.core import Kind, Op
from autograd.core.indexing import ALL, select
from autograd.core.primitives import cat
from autograd.ops.reductions import kept


def scan(name: str, forward: Callable[..., Any], *rules: Callable[..., Any], **options: Any) -> Op:
    """An op of one input with a `dim` setting. A batch only shifts it by one."""

    def batch(_: Sequence[bool], x: Any, dim: int, **settings: Any) -> Any:
        return op(x, dim=dim + 1, **settings)

    op = Op(name, forward, *rules, batch=batch, **options)
    return op


def _sliced(x: Any, dim: int, *ends: int | None) -> Any:
    return select(x, index=(*(ALL,) * dim, slice(*ends)))


def _flipped(x: Any, dim: int) -> Any:
    return _sliced(x, dim, None, None, -1)


def _delayed(x: Any, dim: int, steps: int, fill: float) -> Any:
    """`x` moved `steps` places along `dim`, with `fill` coming in."""
    steps = min(steps, x.shape[dim])
    padding = np.full((*x.shape[:dim], steps, *x.shape[dim + 1 :]), fill, x.dtype)
    return cat(padding, _sliced(x, dim, x.shape[dim] - steps), dim=dim)


def _in_64_bits(accumulate: Callable[..., Any], x: np.ndarray, dim: int, **options: Any) -> Any:
    if x.dtype.kind != "f":
        return accumulate(x, dim, np.int64, **options)
    return accumulate(x, dim, np.float64, **options).astype(x.dtype, copy=False)


cumsum: Op = scan(
    "cumsum",
    lambda x, *, dim: _in_64_bits(np.cumsum, x, dim),
    lambda grad, dim: _flipped(cumsum(_flipped(grad, dim), dim=dim), dim),
    kind=Kind.MOVES,
)


def _product_before(x: Any, dim: int) -> Any:
    return _delayed(cumprod(x, dim=dim), dim, 1, 1)


def _cumprod_rule(grad: Any, x: Any, dim: int) -> Any:
    """x[i] gets the product before it, times s[i] = grad[i] + x[i+1] * s[i+1]. Nothing divides by zeros."""
    sums, factors = _flipped(grad, dim), _delayed(_flipped(x, dim), dim, 1, 0)
    reach = 1
    while reach < x.shape[dim]:  # each round doubles the number of terms in every sum
        sums = sums + factors * _delayed(sums, dim, reach, 0)
        factors = factors * _delayed(factors, dim, reach, 0)
        reach *= 2
    return _product_before(x, dim) * _flipped(sums, dim)


def _prod_rule(grad: Any, x: Any, dim: int) -> Any:
    after = _flipped(_product_before(_flipped(x, dim), dim), dim)
    return kept(grad, x.shape, (dim,)) * (_product_before(x, dim) * after)


cumprod = scan("cumprod", lambda x, *, dim: _in_64_bits(np.cumprod, x, dim), _cumprod_rule)
prod = scan("prod", lambda x, *, dim: _in_64_bits(np.prod, x, dim), _prod_rule)


def _argsort(x: np.ndarray, *, dim: int, descending: bool) -> np.ndarray:
    """Ties keep their order in both directions, and NaN counts as largest."""
    if not descending:
        return np.argsort(x, dim, kind="stable")
    return x.shape[dim] - 1 - np.flip(np.argsort(np.flip(x, dim), dim, kind="stable"), dim)


def _argtopk(x: np.ndarray, *, dim: int, k: int, largest: bool) -> np.ndarray:
    if not 0 < 4 * k < x.shape[dim]:
        return _sliced(_argsort(x, dim=dim, descending=largest), dim, k).copy()
    order = np.argpartition(x, -k if largest else k - 1, dim)
    best = np.sort(_sliced(order, dim, -k, None) if largest else _sliced(order, dim, k), dim)
    ranks = _argsort(np.take_along_axis(x, best, dim), dim=dim, descending=largest)
    return np.take_along_axis(best, ranks, dim)


argsort = scan("argsort", _argsort)
argtopk = scan("topk", _argtopk)


def _searchsorted(line: np.ndarray, values: np.ndarray, *, right: bool) -> Any:
    side: Any = "right" if right else "left"
    if line.ndim == 1:
        return np.searchsorted(line, values, side)
    if line.ndim == 0 or line.shape[:-1] != values.shape[:-1]:
        raise ValueError("the sorted sequence must be a vector, or match the values in all but the last size")
    out = np.empty(values.shape, np.int64)
    for row in np.ndindex(line.shape[:-1]):
        out[row] = np.searchsorted(line[row], values[row], side)
    return out


searchsorted = Op("searchsorted", _searchsorted)

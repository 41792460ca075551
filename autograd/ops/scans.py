"""Ops that run along one dimension: running sums and products, the whole product, and sorting."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from autograd import kernels
from autograd.core import Kind, Op, with_kernel
from autograd.core.indexing import ALL, select
from autograd.core.primitives import cat, is_large, kept, where
from autograd.kernels.runtime import buffers

_LOW_HALF = 0xFFFFFFFF
_FEW = 64  # the kernel for the top k keeps them in order by insertion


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
    lambda x, *, dim: kernels.cumsum(x, dim) if is_large(x) else _in_64_bits(np.cumsum, x, dim),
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


def _prod_rule_on_arrays(grad: Any, x: np.ndarray, dim: int) -> Any:
    return kernels.prod_grad(np.asarray(grad), x, dim) if is_large(x) else _prod_rule(grad, x, dim)


cumprod = scan(
    "cumprod",
    lambda x, *, dim: kernels.cumprod(x, dim) if is_large(x) else _in_64_bits(np.cumprod, x, dim),
    with_kernel(_cumprod_rule, lambda grad, x, dim: kernels.cumprod_grad(grad, x, dim), kernels.SMALL),
)
prod = scan(
    "prod",
    lambda x, *, dim: kernels.cumprod(x, dim).take(-1, dim) if is_large(x) else _in_64_bits(np.prod, x, dim),
    with_kernel(_prod_rule, _prod_rule_on_arrays),
)


def _sort_keys(x: np.ndarray, dim: int, descending: bool) -> np.ndarray:
    """For float32: integers that rank as `_argsort` does, with each one's position in the low half.

    No two are equal, so NumPy may use its vectorised sort, which is not stable and is many times faster.
    """
    bits = where(np.isnan(x), np.nan, x + 0).view(np.int32)  # one NaN, and one zero
    bits ^= (bits >> 31) & 0x7FFFFFFF  # negative floats count the other way
    keys = np.left_shift(~bits if descending else bits, 32, buffers.empty_like(x, np.int64), dtype=np.int64)
    keys |= np.arange(x.shape[dim]).reshape(-1, *(1,) * (x.ndim - 1 - dim))
    return keys


def _argsort(x: np.ndarray, *, dim: int, descending: bool) -> np.ndarray:
    """Ties keep their order in both directions, and NaN counts as largest."""
    if x.dtype == np.float32 and kernels.SMALL <= x.size <= _LOW_HALF:
        keys = _sort_keys(x, dim, descending)
        keys.sort(dim)
        return np.bitwise_and(keys, _LOW_HALF, out=keys)
    if not descending:
        return np.argsort(x, dim, kind="stable")
    return x.shape[dim] - 1 - np.flip(np.argsort(np.flip(x, dim), dim, kind="stable"), dim)


def _argtopk(x: np.ndarray, *, dim: int, k: int, largest: bool) -> np.ndarray:
    if not 0 < 4 * k < x.shape[dim]:
        return _sliced(_argsort(x, dim=dim, descending=largest), dim, k).copy()
    if is_large(x) and k <= _FEW:
        return kernels.argtopk(x, dim, k, largest)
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

"""Running sums and products along one dimension, and the whole product. They run in 64 bits."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from autograd import kernels
from autograd.core import Kind, Op
from autograd.core.dtypes import float64
from autograd.core.indexing import ALL, has_tensor, select
from autograd.core.primitives import cast, cat, kept, permute, reshape
from autograd.kernels.codegen.symbols import holds
from autograd.kernels.dispatch import Dispatcher
from autograd.ops.reductions import Dims, count, reduction


def along_lines(name: str, reference: Callable[..., Any], *rules: Callable[..., Any], **options: Any) -> Op:
    """An op of one input with a `dim` setting. A batch only shifts it by one."""

    def batch(_: Sequence[bool], x: Any, dim: int, **settings: Any) -> Any:
        return op(x, dim=dim + 1, **settings)

    op = Op(name, reference, *rules, batch=batch, **options)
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


def _in_64_bits(function: Callable[..., Any], x: np.ndarray, dims: Any, **options: Any) -> Any:
    if x.dtype.kind not in "fc":
        return function(x, dims, np.int64, **options)
    return function(x, dims, np.promote_types(x.dtype, float64), **options).astype(x.dtype, copy=False)


def _cumsum(x: np.ndarray, *, dim: int, reverse: bool = False) -> np.ndarray:
    if reverse:
        return _flipped(_cumsum(_flipped(x, dim), dim=dim), dim).copy("K")
    return _in_64_bits(np.add.accumulate, x, dim)


cumsum: Op = along_lines(
    "cumsum",
    _cumsum,
    lambda grad, dim, reverse: cumsum(grad, dim=dim, reverse=not reverse),
    kind=Kind.MOVES,
    plan=kernels.planner("plan_cumsum"),
    smallest=1,
)


def _doubled(x: Any) -> Any:
    return cast(x, dtype=np.promote_types(x.dtype, float64))


def _widened(x: Any) -> Any:
    """A partial product may overflow where the whole one does not. NumPy's widest floats have room for it."""
    return _doubled(x) if has_tensor(x) else np.asarray(x, np.promote_types(x.dtype, np.longdouble))


def _product_before(x: Any, dim: int) -> Any:
    return _delayed(cumprod(x, dim=dim), dim, 1, 1)


def _through_running_products(grad: Any, x: Any, dim: int) -> Any:
    """x[i] gets the product before it, times s[i] = grad[i] + x[i+1] * s[i+1]. Nothing divides by zeros."""
    sums, factors = _flipped(grad, dim), _delayed(_flipped(x, dim), dim, 1, 0)
    reach = 1
    while reach < x.shape[dim]:  # each round doubles the number of terms in every sum
        sums = sums + factors * _delayed(sums, dim, reach, 0)
        factors = factors * _delayed(factors, dim, reach, 0)
        reach *= 2
    return _product_before(x, dim) * _flipped(sums, dim)


_cumprod_grad = Dispatcher(
    lambda grad, x, *, dim: _through_running_products(_widened(grad), _widened(x), dim).astype(x.dtype),
    kernels.planner("plan_cumprod_grad"),
    smallest=1,
)


def _cumprod_rule(grad: Any, x: Any, dim: int) -> Any:
    if has_tensor(grad, x):
        return _through_running_products(_doubled(grad), _doubled(x), dim)
    return _cumprod_grad(grad, x, dim=dim)


cumprod = along_lines(
    "cumprod",
    lambda x, *, dim: _in_64_bits(np.multiply.accumulate, x, dim),
    _cumprod_rule,
    plan=kernels.planner("plan_cumprod"),
)


def _prod(x: np.ndarray, *, dims: Dims, keepdim: bool) -> Any:
    product = _in_64_bits(np.multiply.reduce, x, dims, keepdims=keepdim)
    if type(x) is not np.ndarray and x.dtype.kind == "f":
        holds(np.isfinite(product))  # a kernel multiplies in another order, in which it may overflow alone
    return product


def _product_of_the_others(x: Any, dims: Dims) -> Any:
    """For each element, all before it times all after it."""
    order = (*[dim for dim in range(len(x.shape)) if dim not in dims], *dims)
    shape, last = tuple([x.shape[dim] for dim in order]), len(order) - len(dims)
    lines = reshape(permute(x, dims=order), shape=(*shape[:last], count(x.shape, dims)))
    others = _product_before(lines, last) * _flipped(_product_before(_flipped(lines, last), last), last)
    return permute(reshape(others, shape=shape), dims=tuple(map(order.index, range(len(order)))))


def _by_division(grad: np.ndarray, x: np.ndarray, *, dims: Dims) -> np.ndarray:
    """The product without the zeros, divided by each factor, as long as float64 holds that product well."""
    zeros = np.sum(x == 0, dims, dtype=x.dtype, keepdims=True)
    product = np.prod(np.where(x == 0, 1, x), dims, dtype=np.promote_types(x.dtype, float64), keepdims=True)
    # What vanishes in float64 is still far too small for float32 after the division.
    if not holds(np.isfinite(product) & (abs(product) >= (1e-290 if x.dtype == product.dtype else 0))):
        return (grad * _product_of_the_others(_widened(x), dims)).astype(x.dtype)
    others = np.where(zeros == (x == 0), product / np.where(x == 0, 1, x), 0)
    return (grad * others).astype(x.dtype)


_prod_grad = Dispatcher(_by_division, smallest=1)


def _prod_rule(grad: Any, x: Any, dims: Dims) -> Any:
    grad = kept(grad, x.shape, dims)
    if has_tensor(grad, x):
        return grad * _product_of_the_others(_doubled(x), dims)
    return _prod_grad(grad, x, dims=dims)


prod = reduction("prod", _prod, _prod_rule, smallest=1)

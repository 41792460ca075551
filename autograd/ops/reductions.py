"""Reductions over `dims`, which arrive checked and count from 0. The sum, `total`, is in the core."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from autograd import kernels
from autograd.core import Kind, Op
from autograd.core.primitives import cast, kept, spread, times, total, where
from autograd.core.shortcuts import Linear
from autograd.ops.arithmetic import abs, over, sign, square, sub
from autograd.ops.gathering import gather, scatter_add
from autograd.ops.transcendental import exp, pow

Dims = tuple[int, ...]


def reduction(name: str, forward: Callable[..., Any], *rules: Callable[..., Any], **options: Any) -> Op:
    """An op of one input with a `dims` setting. A batch only shifts them by one."""

    def batch(_: Sequence[bool], x: Any, dims: Dims, **settings: Any) -> Any:
        return op(x, dims=tuple(dim + 1 for dim in dims), **settings)

    op = (Linear if options.get("kind") is Kind.MOVES else Op)(name, forward, *rules, batch=batch, **options)
    return op


def count(shape: Sequence[int], dims: Dims) -> int:
    """How many elements go into each result."""
    return math.prod([shape[dim] for dim in dims])


def _dropped(result: Any, dims: Dims, keepdim: bool) -> Any:
    return result if keepdim else result.squeeze(dims)


mean = reduction(
    "mean",
    lambda x, *, dims, keepdim=False: total.forward(x, dims=dims, keepdim=keepdim) / count(x.shape, dims),
    lambda grad, x_shape, dims: spread(grad / (count(x_shape, dims) or 1), x_shape, dims),
    kind=Kind.MOVES,  # up to a positive factor, which changes no mark
)


def _deviations(x: Any, dims: Dims) -> Any:
    """`x` less its mean. The second subtraction removes the first mean's rounding error."""
    x = sub(x, mean(x, dims=dims, keepdim=True))
    return sub(x, mean(x, dims=dims, keepdim=True))


def _freedom(shape: Sequence[int], dims: Dims, correction: float) -> float:
    return max(count(shape, dims) - correction, 0)


def _var(x: np.ndarray, *, dims: Dims, keepdim: bool, correction: float) -> Any:
    return total(square(_deviations(x, dims)), dims=dims, keepdim=keepdim) / _freedom(
        x.shape, dims, correction
    )


def _var_rule(grad: Any, x: Any, dims: Dims, correction: float) -> Any:
    return times(_deviations(x, dims), kept(2 * grad / _freedom(x.shape, dims, correction), x.shape, dims))


def _std(x: np.ndarray, *, dims: Dims, keepdim: bool, correction: float) -> Any:
    length = _norm(_deviations(x, dims), dims=dims, keepdim=keepdim, p=2)
    return length / math.sqrt(_freedom(x.shape, dims, correction))


def _zero_as_inf(divisor: Any) -> Any:
    """A length has a corner at 0. Dividing by this picks the gradient 0 there."""
    return where(divisor == 0, math.inf, divisor)


var = reduction("var", _var, _var_rule)
std = reduction(
    "std",
    _std,
    lambda grad, x, out, dims, correction: _var_rule(grad / _zero_as_inf(2 * out), x, dims, correction),
)


def _norm(x: np.ndarray, *, dims: Dims, keepdim: bool, p: float) -> Any:
    x = np.asarray(x)
    if p == 2:
        squares = total(square(x), dims=dims, keepdim=keepdim)
        limits = np.finfo(x.dtype)
        if np.all((squares >= limits.tiny / limits.eps) & (squares <= limits.max)):
            return np.sqrt(squares)
    # In units of the element that counts most, no power overflows or vanishes.
    sizes = np.abs(x)
    unit = (
        sizes.max(dims, keepdims=True, initial=0) if p > 0 else sizes.min(dims, keepdims=True, initial=np.inf)
    )
    unit = np.where((unit > 0) & (unit < np.inf), unit, 1)
    return _dropped(unit * total((sizes / unit) ** p, dims=dims, keepdim=True) ** (1 / p), dims, keepdim)


def _norm_rule(grad: Any, x: Any, out: Any, dims: Dims, p: float) -> Any:
    grad, out = kept(grad, x.shape, dims), kept(out, x.shape, dims)
    if p == 2:
        return times(over(x, _zero_as_inf(out)), grad)
    corner = (x == 0) | (out == 0)
    return where(corner, 0, grad * sign(x) * pow(where(corner, 1, abs(x) / where(out == 0, 1, out)), p - 1))


norm = reduction("norm", _norm, _norm_rule)


def _logsumexp(x: np.ndarray, *, dims: Dims, keepdim: bool) -> Any:
    peak = np.max(x, dims, keepdims=True, initial=-np.inf)
    peak = np.where(np.isfinite(peak), peak, 0)
    return _dropped(np.log(total(exp(sub(x, peak)), dims=dims, keepdim=True)) + peak, dims, keepdim)


def _logsumexp_rule(grad: Any, x: Any, out: Any, dims: Dims) -> Any:
    out = where(out == -math.inf, 0, out)  # a sum of nothing but exp(-inf) has gradient 0
    return times(exp(sub(x, kept(out, x.shape, dims))), kept(grad, x.shape, dims))


logsumexp = reduction("logsumexp", _logsumexp, _logsumexp_rule, floating=True)


def _check_not_empty(x: np.ndarray, dims: Dims) -> None:
    if count(x.shape, dims) == 0:
        raise ValueError("there is no element to choose along an empty dimension")


def _extreme(ufunc: np.ufunc) -> Callable[..., Any]:
    def forward(x: np.ndarray, *, dims: Dims, keepdim: bool) -> Any:
        _check_not_empty(x, dims)
        return ufunc.reduce(x, dims, keepdims=keepdim)

    return forward


def shared_by_ties(grad: Any, x: Any, out: Any, dims: Dims) -> Any:
    """The rule of a reduction that picks one value: the elements that equal it share the gradient."""
    tied = (x == kept(out, x.shape, dims)) | (x != x)
    ties = cast(total(tied, dims=dims, keepdim=True), dtype=grad.dtype)
    return where(tied, kept(grad, x.shape, dims) / ties, 0)


def _median(x: np.ndarray, *, dims: Dims, keepdim: bool) -> Any:
    if x.size == 0 and x.dtype.kind == "f":
        return mean(x, dims=dims, keepdim=keepdim)  # NaN
    _check_not_empty(x, dims)
    return np.quantile(x, 0.5, dims, method="lower", keepdims=keepdim)


amax = reduction("max", _extreme(np.maximum), shared_by_ties, selects=True)
amin = reduction("min", _extreme(np.minimum), shared_by_ties, selects=True)
median = reduction("median", _median, shared_by_ties, selects=True)


def _position(find: Callable[..., Any]) -> Callable[..., Any]:
    def forward(x: np.ndarray, *, dims: Dims, keepdim: bool) -> Any:
        _check_not_empty(x, dims)
        return find(x, *dims, keepdims=keepdim)

    return forward


# These four reduce a single dimension.
argmax = reduction("argmax", _position(np.ndarray.argmax))
argmin = reduction("argmin", _position(np.ndarray.argmin))


def _with_position(extreme: np.ufunc, find: Callable[..., Any]) -> Callable[..., Any]:
    def forward(x: np.ndarray, *, dims: Dims, keepdim: bool) -> Any:
        (dim,) = dims
        if x.size >= kernels.SMALL:
            indices = find(x, dim, keepdims=True)
            return _dropped(gather(x, indices, dim=dim), dims, keepdim), _dropped(indices, dims, keepdim)
        if not x.shape[dim]:
            _check_not_empty(x, dims)
        return extreme.reduce(x, dim, keepdims=keepdim), find(x, dim, keepdims=keepdim)

    return forward


def _to_the_chosen(grad: Any, indices: Any, x_shape: Dims, dims: Dims) -> Any:
    (dim,) = dims
    size, shape = x_shape[dim], (*x_shape[:dim], 1, *x_shape[dim + 1 :])
    grad, indices = grad.reshape(shape), indices.reshape(shape)  # one of the methods that arrays share
    if math.prod(x_shape) >= kernels.SMALL:
        return scatter_add(grad, indices, dim=dim, size=size)
    after, positions = len(shape) - 1 - dim, np.arange(size)
    return where(indices == (positions.reshape(size, *(1,) * after) if after else positions), grad, 0)


_CHOOSES = {"outputs": ("out", "indices"), "selects": True}
max_along = reduction("max", _with_position(np.maximum, np.ndarray.argmax), _to_the_chosen, **_CHOOSES)
min_along = reduction("min", _with_position(np.minimum, np.ndarray.argmin), _to_the_chosen, **_CHOOSES)

all = reduction("all", lambda x, *, dims, keepdim: np.all(x, dims, keepdims=keepdim))
any = reduction("any", lambda x, *, dims, keepdim: np.any(x, dims, keepdims=keepdim))

"""Reductions over `dims`, which arrive checked and count from 0. The sum, `total`, is in the core."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from autograd.core import Kind, Op
from autograd.core.dtypes import float64
from autograd.core.primitives import cast, kept, spread, total, where
from autograd.core.shortcuts import Linear
from autograd.kernels.codegen.symbols import positions
from autograd.ops.arithmetic import abs, sign
from autograd.ops.logic import isfinite
from autograd.ops.transcendental import exp, pow

Dims = tuple[int, ...]


def reduction(name: str, reference: Callable[..., Any], *rules: Callable[..., Any], **options: Any) -> Op:
    """An op of one input with a `dims` setting. A batch only shifts them by one."""

    def batch(_: Sequence[bool], x: Any, dims: Dims, **settings: Any) -> Any:
        return op(x, dims=tuple(dim + 1 for dim in dims), **settings)

    options = {"batch": batch, "generated": True} | options
    op = (Linear if options.get("kind") is Kind.MOVES else Op)(name, reference, *rules, **options)
    return op


def count(shape: Sequence[int], dims: Dims) -> int:
    """How many elements go into each result."""
    return math.prod([shape[dim] for dim in dims])


def _dropped(result: Any, dims: Dims, keepdim: bool) -> Any:
    return result if keepdim else result.squeeze(dims)


mean = reduction(
    "mean",
    lambda x, *, dims, keepdim=False: total.reference(x, dims=dims, keepdim=keepdim) / count(x.shape, dims),
    lambda grad, x_shape, dims: spread(grad / (count(x_shape, dims) or 1), x_shape, dims),
    kind=Kind.MOVES,  # up to a positive factor, which changes no mark
)


def moments(x: Any, dims: Dims) -> tuple[Any, Any]:
    """The mean and the biased variance over `dims`, which they keep, in float64.

    A sum of squares cancels badly about zero, but not about a number that is near the others. For float32
    any element is near enough, which saves a pass.
    """
    if x.dtype == float64 or not count(x.shape, dims):
        near = mean(x, dims=dims, keepdim=True)
    else:
        near = x[tuple(slice(1 if dim in dims else None) for dim in range(len(x.shape)))]
    near = cast(where(isfinite(near), near, 0), dtype=float64)
    shifted = cast(x, dtype=float64) - near
    offset, squares = mean(shifted, dims=dims, keepdim=True), mean(shifted * shifted, dims=dims, keepdim=True)
    variance = squares - offset * offset
    return near + offset, where(variance < 0, 0, variance)


def _deviations(x: Any, dims: Dims) -> Any:
    """`x` less its mean. The second subtraction removes the first mean's rounding error."""
    rough = mean(x, dims=dims, keepdim=True)
    return x - rough - mean(x - rough, dims=dims, keepdim=True)


def _freedom(shape: Sequence[int], dims: Dims, correction: float) -> float:
    return max(count(shape, dims) - correction, 0)


def _var(x: np.ndarray, *, dims: Dims, keepdim: bool, correction: float) -> Any:
    variance = moments(x, dims)[1] * count(x.shape, dims) / _freedom(x.shape, dims, correction)
    return _dropped(cast(variance, dtype=x.dtype), dims, keepdim)


def _var_rule(grad: Any, x: Any, dims: Dims, correction: float) -> Any:
    return _deviations(x, dims) * kept(2 * grad / _freedom(x.shape, dims, correction), x.shape, dims)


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
    if p == 2 and x.dtype != float64:
        wide = x.astype(float64)  # in which no square overflows or vanishes
        return np.sqrt(total(wide * wide, dims=dims, keepdim=keepdim)).astype(x.dtype)
    # In units of the element that counts most, no power overflows or vanishes.
    extreme, initial = (np.maximum, 0) if p > 0 else (np.minimum, np.inf)
    unit = extreme.reduce(np.abs(x), dims, keepdims=True, initial=initial)
    unit = np.where((unit > 0) & (unit < np.inf), unit, 1)
    return _dropped(
        unit * pow(total(pow(np.abs(x) / unit, p), dims=dims, keepdim=True), 1 / p), dims, keepdim
    )


def _norm_rule(grad: Any, x: Any, out: Any, dims: Dims, p: float) -> Any:
    grad, out = kept(grad, x.shape, dims), kept(out, x.shape, dims)
    if p == 2:
        return x / _zero_as_inf(out) * grad
    corner = (x == 0) | (out == 0)
    return where(corner, 0, grad * sign(x) * pow(where(corner, 1, abs(x) / where(out == 0, 1, out)), p - 1))


norm = reduction("norm", _norm, _norm_rule)


def _logsumexp(x: np.ndarray, *, dims: Dims, keepdim: bool) -> Any:
    peak = np.max(x, dims, keepdims=True, initial=-np.inf)
    peak = np.where(np.isfinite(peak), peak, 0)
    return _dropped(np.log(total(exp(x - peak), dims=dims, keepdim=True)) + peak, dims, keepdim)


def _logsumexp_rule(grad: Any, x: Any, out: Any, dims: Dims) -> Any:
    out = where(out == -math.inf, 0, out)  # a sum of nothing but exp(-inf) has gradient 0
    return exp(x - kept(out, x.shape, dims)) * kept(grad, x.shape, dims)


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
    ties = total(cast(tied, dtype=grad.dtype), dims=dims, keepdim=True)
    return where(tied, kept(grad, x.shape, dims) / ties, 0)


def _median(x: np.ndarray, *, dims: Dims, keepdim: bool) -> Any:
    if x.size == 0 and x.dtype.kind == "f":
        return mean(x, dims=dims, keepdim=keepdim)  # NaN
    _check_not_empty(x, dims)
    return np.quantile(x, 0.5, dims, method="lower", keepdims=keepdim)


amax = reduction("max", _extreme(np.maximum), shared_by_ties, selects=True)
amin = reduction("min", _extreme(np.minimum), shared_by_ties, selects=True)
median = reduction("median", _median, shared_by_ties, selects=True, generated=False)


def _along(x: Any, dim: int, shape: Dims) -> Any:
    """Each element's position along one dimension."""
    return positions(shape[dim], x).reshape(shape[dim], *(1,) * (len(shape) - 1 - dim))


def _with_position(extreme: np.ufunc) -> Callable[..., Any]:
    def reference(x: np.ndarray, *, dims: Dims, keepdim: bool) -> Any:
        _check_not_empty(x, dims)
        (dim,) = dims
        best = extreme.reduce(x, dim, keepdims=True)
        if type(x) is np.ndarray:
            first = (x.argmax if extreme is np.maximum else x.argmin)(dim, keepdims=True)
        else:  # a symbol has no argmax, but the same is the least position that holds the best value
            places = np.where((x == best) | (x != x), _along(x, dim, x.shape), x.shape[dim])
            first = np.minimum.reduce(places, dim, keepdims=True)
        return _dropped(best, dims, keepdim), _dropped(first, dims, keepdim)

    return reference


def _to_the_chosen(grad: Any, indices: Any, x_shape: Dims, dims: Dims) -> Any:
    (dim,) = dims
    shape = (*x_shape[:dim], 1, *x_shape[dim + 1 :])
    grad, indices = grad.reshape(shape), indices.reshape(shape)  # one of the methods that arrays share
    return where(indices == _along(grad, dim, x_shape), grad, 0)


# These four reduce a single dimension.
_CHOOSES = {"outputs": ("out", "indices"), "selects": True}
max_along = reduction("max", _with_position(np.maximum), _to_the_chosen, **_CHOOSES)
min_along = reduction("min", _with_position(np.minimum), _to_the_chosen, **_CHOOSES)
argmax = reduction(
    "argmax", lambda x, *, dims, keepdim: max_along.reference(x, dims=dims, keepdim=keepdim)[1]
)
argmin = reduction(
    "argmin", lambda x, *, dims, keepdim: min_along.reference(x, dims=dims, keepdim=keepdim)[1]
)

all = reduction("all", lambda x, *, dims, keepdim: np.all(x, dims, keepdims=keepdim))
any = reduction("any", lambda x, *, dims, keepdim: np.any(x, dims, keepdims=keepdim))

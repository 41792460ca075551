"""Reductions over `dims`, which arrive checked and count from 0. The sum, `total`, is in the core."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from autograd.core import Fused, Kind, Op, elementwise
from autograd.core.dtypes import float64
from autograd.core.primitives import cast, kept, spread, total, where
from autograd.kernels.codegen.symbols import Symbol, positions
from autograd.ops.arithmetic import FEW, abs, clamp, sign
from autograd.ops.logic import isfinite
from autograd.ops.transcendental import exp, pow

Dims = tuple[int, ...]


def reduction(name: str, reference: Callable[..., Any], *rules: Callable[..., Any], **options: Any) -> Op:
    """An op of one input with a `dims` setting. A batch only shifts them by one."""

    def batch(_: Sequence[bool], x: Any, dims: Dims, **settings: Any) -> Any:
        return op(x, dims=tuple(dim + 1 for dim in dims), **settings)

    options = {"batch": batch, "generated": True, **options}
    op = Op(name, reference, *rules, **options)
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


def _numbers_in(x: Any, dims: Dims) -> Any:
    return total(cast(x == x, dtype=x.dtype), dims=dims, keepdim=True)


def _nansum(x: Any, *, dims: Dims, keepdim: bool) -> Any:
    return total(np.where(x == x, x, x.dtype.type(0)), dims=dims, keepdim=keepdim)


nansum = reduction(
    "nansum", _nansum, lambda grad, x, dims: where(x == x, kept(grad, x.shape, dims), 0), selects=True
)
nanmean = reduction(
    "nanmean",
    lambda x, *, dims, keepdim: _dropped(
        _nansum(x, dims=dims, keepdim=True) / _numbers_in(x, dims), dims, keepdim
    ),
    lambda grad, x, dims: where(x == x, kept(grad, x.shape, dims) / _numbers_in(x, dims), 0),
    smallest=FEW,
    selects=True,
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


def deviations(x: Any, dims: Dims) -> Any:
    """`x` less its mean. The second subtraction removes the first one's rounding error."""
    if x.dtype != float64:
        centre = mean(cast(x, dtype=float64), dims=dims, keepdim=True)
        rough = cast(centre, dtype=x.dtype)
        return x - rough - cast(centre - cast(rough, dtype=float64), dtype=x.dtype)
    unit = 2.0 ** count(x.shape, dims).bit_length()  # a sum in these units is finite, and no less exact
    rough = mean(x * (1 / unit), dims=dims, keepdim=True) * unit
    return x - rough - mean((x - rough) * (1 / unit), dims=dims, keepdim=True) * unit


def _freedom(shape: Sequence[int], dims: Dims, correction: float) -> float:
    return max(count(shape, dims) - correction, 0)


def _var(x: np.ndarray, *, dims: Dims, keepdim: bool, correction: float) -> Any:
    variance = moments(x, dims)[1] * count(x.shape, dims) / _freedom(x.shape, dims, correction)
    return _dropped(cast(variance, dtype=x.dtype), dims, keepdim)


def _var_rule(grad: Any, x: Any, dims: Dims, correction: float) -> Any:
    return deviations(x, dims) * kept(2 * grad / _freedom(x.shape, dims, correction), x.shape, dims)


def _std(x: np.ndarray, *, dims: Dims, keepdim: bool, correction: float) -> Any:
    length = _norm(deviations(x, dims), dims=dims, keepdim=keepdim, p=2)
    return length / math.sqrt(_freedom(x.shape, dims, correction))


def _zero_as_inf(divisor: Any) -> Any:
    """A length has a corner at 0. Dividing by this picks the gradient 0 there."""
    return where(divisor == 0, math.inf, divisor)


var = reduction("var", _var, _var_rule, smallest=FEW)
std = reduction(
    "std",
    _std,
    lambda grad, x, out, dims, correction: _var_rule(grad / _zero_as_inf(2 * out), x, dims, correction),
    smallest=FEW,
)


def _norm(x: np.ndarray, *, dims: Dims, keepdim: bool, p: float) -> Any:
    if p == 1:
        return total(np.abs(x), dims=dims, keepdim=keepdim)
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
    if p == 1:
        return grad * sign(x)
    if p == 2:
        return x / _zero_as_inf(out) * grad
    corner = (x == 0) | (out == 0)
    return where(corner, 0, grad * sign(x) * pow(where(corner, 1, abs(x) / where(out == 0, 1, out)), p - 1))


norm = reduction("norm", _norm, _norm_rule, smallest=FEW)


def _pairwise_distance(x: Any, y: Any, *, dims: Dims, keepdim: bool, p: float, eps: float) -> Any:
    return norm(x - y + eps, dims=dims, keepdim=keepdim, p=p)


def _pairwise_distance_backward(
    grad: Any, wanted: list[bool], x: Any, y: Any, out: Any, dims: Dims, p: float, eps: float
) -> list[Any]:
    to_x = _norm_rule(grad, x - y + eps, out, dims, p)
    return [to_x, -to_x]


pairwise_distance = Fused("pairwise_distance", _pairwise_distance, _pairwise_distance_backward, floating=True)


def _length(x: Any, dims: Dims, eps: float) -> Any:
    return clamp(norm(x, dims=dims, keepdim=True, p=2), eps, None)


def _normalize(x: Any, *, dims: Dims, eps: float) -> Any:
    return x / _length(x, dims, eps)


def _across(grad: Any, along: Any, x: Any, dims: Dims, eps: float) -> Any:
    """The gradient by `x`, from that by its direction. The part `along` it would only change its length."""
    length, is_long = _length(x, dims, eps), norm(x, dims=dims, keepdim=True, p=2) >= eps
    return (grad - x / length * where(is_long, along, 0)) / length


def _normalize_backward(grad: Any, wanted: list[bool], x: Any, dims: Dims, eps: float) -> list[Any]:
    return [
        _across(grad, total(grad * _normalize(x, dims=dims, eps=eps), dims=dims, keepdim=True), x, dims, eps)
    ]


# Divides by the 2-norm, or by `eps` if that is larger.
normalize = Fused("normalize", _normalize, _normalize_backward)

# Rounding can take a cosine past ±1. `clamp` would also flatten its derivatives there.
within_one = elementwise("clamp", lambda x: np.minimum(np.maximum(x, -1), 1), lambda grad: grad)


def _cosine(x: Any, y: Any, *, dims: Dims, eps: float) -> Any:
    return within_one(total(_normalize(x, dims=dims, eps=eps) * _normalize(y, dims=dims, eps=eps), dims=dims))


def _cosine_backward(grad: Any, wanted: list[bool], x: Any, y: Any, dims: Dims, eps: float) -> list[Any]:
    shape = np.broadcast_shapes(x.shape, y.shape)
    grad, out = kept(grad, shape, dims), kept(_cosine(x, y, dims=dims, eps=eps), shape, dims)
    return [
        _across(grad * _normalize(other, dims=dims, eps=eps), grad * out, one, dims, eps) if wants else None
        for one, other, wants in zip((x, y), (y, x), wanted, strict=True)
    ]


# The inputs have the same number of dimensions, and the same size along `dims`.
cosine_similarity = Fused("cosine_similarity", _cosine, _cosine_backward)


def _logsumexp(x: np.ndarray, *, dims: Dims, keepdim: bool) -> Any:
    peak = np.max(x, dims, keepdims=True, initial=-np.inf)
    peak = np.where(np.isfinite(peak), peak, 0)
    return _dropped(np.log(total(exp(x - peak), dims=dims, keepdim=True)) + peak, dims, keepdim)


def _logsumexp_rule(grad: Any, x: Any, out: Any, dims: Dims) -> Any:
    out = where(out == -math.inf, 0, out)  # a sum of nothing but exp(-inf) has gradient 0
    return exp(x - kept(out, x.shape, dims)) * kept(grad, x.shape, dims)


logsumexp = reduction("logsumexp", _logsumexp, _logsumexp_rule, floating=True, smallest=FEW)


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


amax = reduction("max", _extreme(np.maximum), shared_by_ties, selects=True, smallest=FEW)
amin = reduction("min", _extreme(np.minimum), shared_by_ties, selects=True, smallest=FEW)


def _along(x: Any, dim: int, shape: Dims) -> Any:
    """Each element's position along one dimension."""
    return positions(shape[dim], x).reshape(shape[dim], *(1,) * (len(shape) - 1 - dim))


def along(x: Any, dim: int, dtype: Any) -> Any:
    """The same for the elements of `x`. Beside a symbol it lies in its order, so that no kernel turns it."""
    places = positions(x.shape[dim], x, dtype).reshape(x.shape[dim], *(1,) * (len(x.shape) - 1 - dim))
    if type(x) is not Symbol:
        return places
    everywhere = np.empty_like(x, dtype)  # type: ignore[call-overload]
    everywhere[...] = places
    return everywhere


def _with_position(extreme: np.ufunc) -> Callable[..., Any]:
    def reference(x: np.ndarray, *, dims: Dims, keepdim: bool) -> Any:
        _check_not_empty(x, dims)
        (dim,) = dims
        best = extreme.reduce(x, dim, keepdims=True)
        if type(x) is np.ndarray:
            first = (x.argmax if extreme is np.maximum else x.argmin)(dim, keepdims=True)
        else:  # a symbol has no argmax, but the same is the least position that holds the best value
            places = np.where((x == best) | (x != x), along(x, dim, np.int64), x.shape[dim])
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

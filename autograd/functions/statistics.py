"""Statistics and measures that are composed from the reductions."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from autograd import ops
from autograd.core import OpError, as_tensor, dtypes, wrap
from autograd.functions.arguments import dim_of, floats, in_dtype, numpy_names
from autograd.functions.copies import diff
from autograd.functions.ordering import sort
from autograd.functions.reductions import amax, amin, norm
from autograd.functions.shapes import along_dim, at_least_1d, flatten, movedim, narrow, view
from autograd.ops import statistics
from autograd.ops.gathering import index_select, slices_along
from autograd.ops.padding import pad

if TYPE_CHECKING:
    from autograd._tensor import Tensor

# How a rank is rounded to the two elements that its quantile lies between.
_ROUNDINGS = {
    "linear": ("floor", "ceil"),
    "midpoint": ("floor", "ceil"),
    "lower": ("floor", "floor"),
    "higher": ("ceil", "ceil"),
    "nearest": ("rint", "rint"),
}


class MinAndMax(NamedTuple):
    """What `aminmax` gives."""

    min: Tensor
    max: Tensor


def _as_floats(input: Any) -> Tensor:
    input = as_tensor(input)
    return input if input.dtype.kind in "fc" else in_dtype(input, dtypes.get_default_dtype())


@numpy_names
def aminmax(input: Any, *, dim: int | None = None, keepdim: bool = False) -> MinAndMax:
    """`amin` and `amax`."""
    return MinAndMax(amin(input, dim, keepdim), amax(input, dim, keepdim))


@numpy_names
def quantile(
    input: Any, q: Any, dim: int | None = None, keepdim: bool = False, *, interpolation: str = "linear"
) -> Tensor:
    """The value below which a share `q` of the elements lie, or NaN if one of them is.

    A vector `q` gives a first dimension. Between two elements, `interpolation` is "linear", "lower",
    "higher", "nearest" or "midpoint".
    """
    input = floats("quantile", input)
    shares = as_tensor(q) if hasattr(q, "shape") else wrap(np.array(q, np.float64))
    if interpolation not in _ROUNDINGS:
        raise OpError(f"quantile: there is no interpolation {interpolation!r}")
    dims = range(input.ndim) if dim is None else [dim_of("quantile", dim, input.shape)]
    lines = flatten(input) if dim is None else movedim(at_least_1d(input), dims[0], 0)
    if shares.ndim > 1 or not len(lines):
        raise OpError(f"quantile needs elements, and a q of at most a vector: {input.shape}, {shares.shape}")
    # Ranks in float32 would skip elements of a long line.
    shares = in_dtype(shares, np.float64) if len(lines) > 2**24 else _as_floats(shares)
    ranks, ordered = statistics.ranks.apply(at_least_1d(shares), count=len(lines)), sort(lines, 0).values
    places, pattern = ranks.detach(), slices_along(0, lines.ndim)
    low, high = [
        index_select.apply(ordered, statistics.position.apply(places, rounding=rounding), index=pattern)
        for rounding in _ROUNDINGS[interpolation]
    ]
    weight = (
        ops.reshape.apply(in_dtype(ranks.frac(), input.dtype), shape=(*ranks.shape, *[1] * (lines.ndim - 1)))
        if interpolation == "linear"
        else 0.5
    )
    out = statistics.between.apply(low, high, weight, ordered.detach()[-1])
    shape = [1 if d in dims else size for d, size in enumerate(input.shape) if keepdim or d not in dims]
    return ops.reshape.apply(out, shape=(*shares.shape, *shape))


def _observation_weights(name: str, weights: Any, x: Tensor, kinds: str) -> Tensor | None:
    if weights is None:
        return None
    weights = as_tensor(weights)
    if weights.shape != x.shape[1:] or weights.dtype.kind not in kinds:
        wanted = "floats" if kinds == "f" else "integers"
        raise OpError(
            f"cov of shape {x.shape}: {name} must be {x.shape[1]} {wanted}, "
            f"not {weights.dtype} of shape {weights.shape}"
        )
    return statistics.checked_weights.apply(in_dtype(weights, dtypes.real_of(x.dtype)))


def _variables(name: str, input: Any) -> Tensor:
    x = _as_floats(input)
    if x.ndim > 2:
        raise OpError(f"{name} takes a row for each variable, not shape {x.shape}")
    return x if x.ndim == 2 else view(x, 1, x.numel())


def cov(input: Any, *, correction: float = 1, fweights: Any = None, aweights: Any = None) -> Tensor:
    """The covariances of the rows. Columns are observations: `fweights` count them, `aweights` weigh them."""
    x = _variables("cov", input)
    counts, trust = (
        _observation_weights("fweights", fweights, x, "iu"),
        _observation_weights("aweights", aweights, x, "f"),
    )
    weights = trust if counts is None else counts if trust is None else counts * trust
    if weights is None:
        centred = statistics.centred.apply(x, dims=(1,))
        out = centred @ centred.H / max(x.shape[1] - correction, 0)
    else:
        total = weights.sum()
        centred = x - (x * weights).sum(1, keepdim=True) / total
        freedom = total - (correction if trust is None else correction * (weights * trust).sum() / total)
        out = (centred * weights) @ centred.H / freedom.clamp(min=0)
    return view(out, ()) if len(x) == 1 else out


def corrcoef(input: Any) -> Tensor:
    """The rows' correlation coefficients, which stay within ±1. No square overflows on the way."""
    x = _variables("corrcoef", input)
    directions = ops.reductions.normalize.apply(statistics.centred.apply(x, dims=(1,)), dims=(1,), eps=0.0)
    out = ops.reductions.within_one.apply(directions @ directions.T)
    return view(out, ()) if len(x) == 1 else out


def dist(input: Any, other: Any, p: float = 2) -> Tensor:
    """The p-norm of `input - other`."""
    return norm(floats("dist", ops.sub.apply(input, other)), p)


@numpy_names
def trapezoid(y: Any, x: Any = None, *, dx: Any = None, dim: int = -1) -> Tensor:
    """The integral along `dim` by the trapezoid rule, between the places `x`, or in steps of `dx` or 1."""
    y, dim, size = along_dim("trapezoid", _as_floats(y), dim)
    shape, dim = (size, *[1] * (y.ndim - 1 - dim)), dim - y.ndim
    if x is None:
        weights = np.full(shape, 1.0, y.dtype)
        weights[:1] = weights[-1:] = 0.5
    else:
        x = as_tensor(x)
        x = view(x, shape) if x.shape == (size,) else x
        if dx is not None or x.ndim < -dim or x.shape[dim] != size:
            raise OpError(f"trapezoid of shape {y.shape} takes dx, or {size} places x, not shape {x.shape}")
        # Each sample counts for half the way from its one neighbour to its other.
        steps = diff(x, dim=dim) * 0.5
        before, after = (
            pad.apply(steps, widths=tuple([ends if d == dim else (0, 0) for d in range(-x.ndim, 0)]))
            for ends in ((1, 0), (0, 1))
        )
        weights = before + after if size else x
    out = (y * weights).sum(dim) if size > 1 else narrow(y * weights, dim, 0, 0).sum(dim)
    return out if dx is None else out * dx


@numpy_names
def renorm(input: Any, p: float, dim: int, maxnorm: float) -> Tensor:
    """Each slice along `dim`, scaled down to a p-norm of `maxnorm` if its own is larger."""
    input = floats("renorm", input)
    if input.ndim < 2 or not (p > 0 and maxnorm >= 0):
        raise OpError(
            f"renorm needs two dimensions, p > 0 and maxnorm >= 0, not shape {input.shape}, {p} and {maxnorm}"
        )
    dim = dim_of("renorm", dim, input.shape)
    lengths = norm(input, p, [d for d in range(input.ndim) if d != dim], True)
    return input * statistics.shrinkage.apply(lengths, most=float(maxnorm))

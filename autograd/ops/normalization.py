"""The norm layers. They differ only in which elements share their statistics, which a `Grouping` says.

Statistics are float64. A float32 mean is subtracted in two parts, its rounded value and the rest, so that
data far from zero is centred exactly: a constant channel comes out as 0, however large the constant.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from autograd.core.dtypes import float64
from autograd.core.effects import Effect
from autograd.core.facts import Facts, Role
from autograd.core.fused import Fused
from autograd.core.primitives import cast, expand, reshape, sum_to, total, where
from autograd.core.tensor_base import TensorBase
from autograd.core.views.writes import detach
from autograd.kernels.codegen.symbols import as_number
from autograd.ops.arithmetic import rsqrt, square
from autograd.ops.logic import isfinite
from autograd.ops.reductions import Dims, count, mean, moments


class Grouping(NamedTuple):
    """The input seen in a `shape`, to which the weight and bias broadcast once they have `parameter_shape`.

    Statistics are taken over `dims`, and then pooled over `pooled`. In two steps, a kernel's vectors can run
    along all the channels of an image, even if a group has only two.
    """

    shape: tuple[int, ...]
    parameter_shape: tuple[int, ...]
    dims: Dims
    pooled: Dims = ()

    @staticmethod
    def of_channels(shape: tuple[int, ...], dims: Dims) -> Grouping:
        """For (N, C, ...), with a weight for each channel."""
        return Grouping(shape, (1, shape[1], *(1,) * (len(shape) - 2)), dims)

    @staticmethod
    def of_batch(shape: tuple[int, ...]) -> Grouping:
        """Each channel of (N, C, ...) has its own statistics."""
        return Grouping.of_channels(shape, (0, *range(2, len(shape))))

    def parameter(self, values: Any) -> Any:
        """A weight or a bias, or None, ready to broadcast."""
        return None if values is None else reshape(values, shape=self.parameter_shape)

    def pool(self, statistic: Any) -> Any:
        """The mean over the pooled dimensions, repeated along them."""
        if not self.pooled:
            return statistic
        return cast(
            expand(mean(statistic, dims=self.pooled, keepdim=True), shape=statistic.shape), dtype=float64
        )


def per_channel(values: Any, x: Any) -> Any:
    """One value for each channel of `x`, shaped to broadcast against it. None stays None."""
    return None if values is None else reshape(values, shape=(x.shape[1], *(1,) * (len(x.shape) - 2)))


def _scale(x: Any, weight: Any) -> Any:
    return x if weight is None else x * weight


def _standardizer(
    x: Any, centre: Any, var: Any, eps: float, weight: Any = None
) -> tuple[Callable[[], Any], Any]:
    """`(x - centre) / sqrt(var + eps) * weight` as a function, and the factor in it.

    Each kernel that wants those values then computes them, which is quicker than reading them from memory.
    """
    factor = _scale(rsqrt(cast(var, dtype=float64) + eps), weight)
    rounded, narrow = cast(centre, dtype=x.dtype), cast(factor, dtype=x.dtype)
    if centre.dtype == x.dtype:
        return lambda: (x - rounded) * narrow, factor
    rest = cast(where(isfinite(rounded), centre - cast(rounded, dtype=float64), 0), dtype=x.dtype)
    return lambda: (x - rounded - rest) * narrow, factor


def _affine(normal: Any, weight: Any, bias: Any, grouping: Grouping) -> Any:
    scaled = _scale(normal, grouping.parameter(weight))
    return scaled if bias is None else scaled + grouping.parameter(bias)


def _by_product(x: Any) -> Any:
    return detach(x) if isinstance(x, TensorBase) else x


def _normalize(x: Any, weight: Any, bias: Any, *, grouping: Grouping, eps: float) -> tuple[Any, Any, Any]:
    grouped = reshape(x, shape=grouping.shape)
    centre, var = moments(grouped, grouping.dims)
    if grouping.pooled:
        own, centre = centre, grouping.pool(centre)
        var = grouping.pool(var + square(own - centre))
    out = _affine(_standardizer(grouped, centre, var, eps)[0](), weight, bias, grouping)
    return reshape(out, shape=x.shape), _by_product(centre), _by_product(var)


def _normalize_back(
    grad: Any,
    wanted: list[bool],
    x: Any,
    weight: Any,
    centre: Any,
    var: Any,
    grouping: Grouping,
    eps: float,
    bias_shape: Any,
) -> tuple[Any, Any, Any]:
    """The input gets the gradient, less what would only shift or scale the result."""
    shape, dtype, dims, weights = x.shape, x.dtype, grouping.dims, grouping.parameter(weight)
    grad, x = reshape(grad, shape=grouping.shape), reshape(x, shape=grouping.shape)
    normal, factor = _standardizer(x, centre, var, eps)
    if count(grouping.parameter_shape, dims) == 1:  # the weight can wait, and the same sums serve all three
        to_bias, to_weight = (
            total(grad, dims=dims, keepdim=True),
            total(grad * normal(), dims=dims, keepdim=True),
        )
        sums = _scale(to_bias, weights), _scale(to_weight, weights)
    else:
        to_bias, to_weight = grad, grad * normal()
        sums = tuple(
            total(y, dims=dims, keepdim=True)
            for y in (_scale(grad, weights), _scale(grad, weights) * normal())
        )
    shift, stretch = (cast(grouping.pool(y / count(x.shape, dims)), dtype=dtype) for y in sums)
    to_x = (_scale(grad, weights) - shift - normal() * stretch) * cast(factor, dtype=dtype)
    return (
        reshape(to_x, shape=shape),
        _to_parameter(to_weight, grouping, weight.shape) if wanted[1] else None,
        _to_parameter(to_bias, grouping, bias_shape) if wanted[2] else None,
    )


def _to_parameter(grad: Any, grouping: Grouping, shape: tuple[int, ...]) -> Any:
    return reshape(sum_to(grad, grouping.parameter_shape), shape=shape)


def _norm_layer(name: str, unit_axis: int | None = 1) -> Fused:
    facts = Facts(role=Role.NORMALIZES, unit_axis=unit_axis)
    return Fused(
        name, _normalize, _normalize_back, outputs=("out", "centre", "var"), floating=True, facts=facts
    )


# Each also gives the statistics that it used: the mean and the biased variance, with the input's dimensions.
batch_norm = _norm_layer("batch_norm")
group_norm = _norm_layer("group_norm")
instance_norm = _norm_layer("instance_norm")
layer_norm = _norm_layer("layer_norm", unit_axis=None)


def _normalize_with(x: Any, centre: Any, var: Any, weight: Any, bias: Any, *, eps: float) -> Any:
    grouping = Grouping.of_batch(x.shape)
    centre, var, weight = map(grouping.parameter, (centre, var, weight))
    normal, _ = _standardizer(x, centre, var, eps, weight)
    return _affine(normal(), None, bias, grouping)


def _normalize_with_back(
    grad: Any, wanted: list[bool], x: Any, centre: Any, var: Any, weight: Any, eps: float
) -> tuple[Any, ...]:
    grouping = Grouping.of_batch(x.shape)
    normal, factor = _standardizer(x, grouping.parameter(centre), grouping.parameter(var), eps)
    to_bias, to_weight = total(grad, dims=grouping.dims), total(grad * normal(), dims=grouping.dims)
    factor = cast(reshape(factor, shape=centre.shape), dtype=x.dtype)
    slope = _scale(factor, weight)
    return (
        grad * grouping.parameter(slope),
        -to_bias * slope,
        -0.5 * to_weight * slope * factor,
        to_weight,
        to_bias,
    )


# Normalises each channel by given statistics, as in evaluation.
batch_norm_with = Fused(
    "batch_norm",
    _normalize_with,
    _normalize_with_back,
    floating=True,
    facts=Facts(role=Role.NORMALIZES, unit_axis=1),
)


def _inverse_root_mean_square(x: Any, ndim: int, eps: float) -> Any:
    dims = tuple(range(len(x.shape) - ndim, len(x.shape)))
    wide = cast(x, dtype=float64)  # float32 squares overflow long before their root does
    return cast(rsqrt(mean(wide * wide, dims=dims, keepdim=True) + eps), dtype=x.dtype)


def _rms_norm(x: Any, weight: Any, *, ndim: int, eps: float) -> tuple[Any, Any]:
    factor = _inverse_root_mean_square(x, ndim, eps)
    return _scale(x * factor, weight), _by_product(factor)


def _rms_norm_back(
    grad: Any, wanted: list[bool], x: Any, weight: Any, factor: Any, ndim: int
) -> tuple[Any, Any]:
    dims = tuple(range(len(x.shape) - ndim, len(x.shape)))
    stretch = total(_scale(grad, weight) * (x * factor), dims=dims, keepdim=True) / math.prod(x.shape[-ndim:])
    return (_scale(grad, weight) - x * factor * stretch) * factor, grad * (x * factor)


# Divides by the root mean square over the last `ndim` dimensions.
rms_norm = Fused(
    "rms_norm",
    _rms_norm,
    _rms_norm_back,
    outputs=("out", "factor"),
    floating=True,
    facts=Facts(role=Role.NORMALIZES),
)


def _running_average(
    running_mean: Any, running_var: Any, mean: Any, var: Any, momentum: Any, correction: float
) -> list[Any]:
    rate = as_number(momentum)
    return [
        None if old is None else (1 - rate) * old + rate * factor * new.reshape(old.shape)
        for old, new, factor in ((running_mean, mean, 1), (running_var, var, correction))
    ]


running_average = Effect("running_average", _running_average, writes=2)
count_batch = Effect("count_batch", lambda count: [count + 1], writes=1)

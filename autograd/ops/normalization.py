"""Batch norm and layer norm. Each is defined in plain ops, and runs as kernels on large arrays."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from autograd import kernels
from autograd.core.dtypes import float64
from autograd.core.fused import Fused
from autograd.core.primitives import cast, reshape, total
from autograd.core.views.writes import detach
from autograd.ops.thresholds import worth_fusing

Dims = tuple[int, ...]


def _mean(x: Any, dims: Dims) -> Any:
    return total(x, dims=dims, keepdim=True) / math.prod(x.shape[dim] for dim in dims)


def _standardize(x: Any, dims: Dims, eps: float) -> tuple[Any, Any, Any]:
    """`x` with mean 0 and variance 1 over `dims`, and the mean and variance that it had. All are float64."""
    x = cast(x, dtype=float64)
    rough = _mean(x, dims)
    shifted = x - rough
    rest = _mean(shifted, dims)  # the rounding error of `rough`: without it, a large constant is not 0
    centred = shifted - rest
    var = _mean(centred * centred, dims)
    return centred * (var + eps) ** -0.5, rough + rest, var


def _standardize_back(grad: Any, normal: Any, var: Any, dims: Dims, eps: float) -> Any:
    """The gradient of `_standardize`'s input: `grad`, less what would only shift or scale the result."""
    return (grad - _mean(grad, dims) - normal * _mean(grad * normal, dims)) * (var + eps) ** -0.5


def _scale(x: Any, weight: Any) -> Any:
    return x if weight is None else x * weight


def _affine(normal: Any, weight: Any, bias: Any, dtype: np.dtype) -> Any:
    scaled = _scale(normal, weight)
    return cast(scaled if bias is None else scaled + bias, dtype=dtype)


def per_channel(values: Any, x: Any) -> Any:
    """One value for each channel of `x`, shaped to broadcast against it. None stays None."""
    return None if values is None else reshape(values, shape=(x.shape[1], *(1,) * (len(x.shape) - 2)))


def _all_but_channels(x: Any) -> Dims:
    return 0, *range(2, len(x.shape))


def runs_as_kernel(x: np.ndarray) -> bool:
    """Whether batch norm leaves NumPy. Images always do: their other layers have loaded numba anyway."""
    return worth_fusing(x) or (x.ndim == 4 and x.dtype.kind == "f")


def _batch_norm(x: Any, weight: Any, bias: Any, *, eps: float) -> tuple[Any, Any, Any]:
    normal, mean, var = _standardize(x, _all_but_channels(x), eps)
    out = _affine(normal, per_channel(weight, x), per_channel(bias, x), x.dtype)
    return out, reshape(mean, shape=x.shape[1:2]), reshape(var, shape=x.shape[1:2])


def _define_batch_norm(x: Any, weight: Any, bias: Any, *, eps: float) -> tuple[Any, Any, Any]:
    out, mean, var = _batch_norm(x, weight, bias, eps=eps)
    return out, detach(mean), detach(var)


def _batch_norm_forward(x: Any, weight: Any, bias: Any, *, eps: float) -> tuple[Any, Any, Any]:
    if not runs_as_kernel(x):
        return _batch_norm(x, weight, bias, eps=eps)
    mean, var = kernels.batch_norm_stats(x)
    return kernels.batch_norm(x, mean, var, weight, bias, eps), mean, var


def _batch_norm_backward(
    grad: Any, x: Any, mean: Any, var: Any, weight: Any, eps: float, training: bool
) -> tuple[Any, Any, Any]:
    if runs_as_kernel(x):
        return kernels.batch_norm_grad(grad, x, mean, var, weight, eps, training)
    dims, scaled = _all_but_channels(x), _scale(grad, per_channel(weight, x))
    var = per_channel(var, x).astype(float64)
    inverse_std = (var + eps) ** -0.5
    normal = (x - per_channel(mean, x)) * inverse_std
    to_x = _standardize_back(scaled, normal, var, dims, eps) if training else scaled * inverse_std
    return to_x, total(grad * normal, dims=dims), total(grad, dims=dims)


# Normalises each channel by the batch's own statistics, which it also gives: the mean and biased variance.
batch_norm = Fused(
    "batch_norm",
    _define_batch_norm,
    _batch_norm_forward,
    lambda grad, wanted, x, mean, var, weight, eps: _batch_norm_backward(
        grad, x, mean, var, weight, eps, True
    ),
    outputs=("out", "mean", "var"),
    floating=True,
)


def _batch_norm_with(x: Any, mean: Any, var: Any, weight: Any, bias: Any, *, eps: float) -> Any:
    normal = (x - per_channel(mean, x)) * (per_channel(var, x) + eps) ** -0.5
    return _affine(normal, per_channel(weight, x), per_channel(bias, x), x.dtype)


def _batch_norm_with_forward(x: Any, mean: Any, var: Any, weight: Any, bias: Any, *, eps: float) -> Any:
    if runs_as_kernel(x):
        return kernels.batch_norm(x, mean, var, weight, bias, eps)
    return _batch_norm_with(x, mean, var, weight, bias, eps=eps)


def _batch_norm_with_backward(
    grad: Any, wanted: list[bool], x: Any, mean: Any, var: Any, weight: Any, eps: float
) -> tuple[Any, ...]:
    to_x, to_weight, to_bias = _batch_norm_backward(grad, x, mean, var, weight, eps, False)
    to_mean = _scale(-to_bias / np.sqrt(var + eps), weight) if wanted[1] else None
    to_var = _scale(-0.5 * to_weight / (var + eps), weight) if wanted[2] else None
    return to_x, to_mean, to_var, to_weight, to_bias


# Normalises each channel by given statistics, as in evaluation.
batch_norm_with = Fused(
    "batch_norm", _batch_norm_with, _batch_norm_with_forward, _batch_norm_with_backward, floating=True
)


def _last(x: Any, ndim: int) -> Dims:
    return tuple(range(len(x.shape) - ndim, len(x.shape)))


def _layer_norm(x: Any, weight: Any, bias: Any, *, ndim: int, eps: float) -> Any:
    return _affine(_standardize(x, _last(x, ndim), eps)[0], weight, bias, x.dtype)


def _layer_norm_forward(x: Any, weight: Any, bias: Any, *, ndim: int, eps: float) -> Any:
    if worth_fusing(x):
        return kernels.layer_norm(x, ndim, weight, bias, eps)
    return _layer_norm(x, weight, bias, ndim=ndim, eps=eps)


def _layer_norm_backward(
    grad: Any, wanted: list[bool], x: Any, weight: Any, ndim: int, eps: float
) -> tuple[Any, ...]:
    if worth_fusing(x):
        return kernels.layer_norm_grad(grad, x, ndim, weight, eps)
    dims = _last(x, ndim)
    normal, _, var = _standardize(x, dims, eps)
    return _standardize_back(_scale(grad, weight), normal, var, dims, eps), grad * normal, grad


# Normalises over the last `ndim` dimensions.
layer_norm = Fused("layer_norm", _layer_norm, _layer_norm_forward, _layer_norm_backward, floating=True)

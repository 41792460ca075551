"""Normalisation: by the statistics of a batch, an example or a group of channels, or to unit length."""

from __future__ import annotations

import functools
import math
from typing import Any

import numpy as np

import autograd as ag
from autograd import Tensor
from autograd.core import as_tensor, wrap
from autograd.core.modes import state
from autograd.functions.arguments import dims_of, floats
from autograd.ops import distances, local_response, reductions
from autograd.ops import normalization as ops
from nn.functional.arguments import Sizes, explained, per_axis, shaped


def _with_channels(input: Any, least_rank: int = 2, **per_channel: Any) -> list[Any]:
    """The input, and the arguments that have a value for each of its channels, as tensors."""
    x = as_tensor(input)
    shape = x.shape
    if len(shape) < least_rank:
        raise ValueError(f"the input must be (N, C, ...), with at least {least_rank} dimensions")
    return [x, *[shaped(name, values, shape[1:2]) for name, values in per_channel.items()]]


def _check_running(mean: Tensor | None, var: Tensor | None, training: bool) -> None:
    if (mean is None) != (var is None) or (mean is None and not training):
        raise ValueError("give both running_mean and running_var; only training can do without them")
    if training and mean is not None and var is not None and not mean.dtype.kind == var.dtype.kind == "f":
        raise ValueError(f"running statistics must be floating-point, not {mean.dtype} and {var.dtype}")


def track_statistics(
    running_mean: Tensor | None,
    running_var: Tensor | None,
    mean: Tensor,
    var: Tensor,
    momentum: Any,
    count: int,
) -> None:
    """Move the running statistics towards the mean and the unbiased variance of `count` values."""
    momentum = momentum if isinstance(momentum, Tensor) or momentum.__class__ is float else float(momentum)
    ops.running_average.each([(running_mean, running_var, mean, var)], momentum, count / (count - 1))


def _normalize_with(x: Tensor, mean: Tensor, var: Tensor, weight: Any, bias: Any, eps: float) -> Tensor:
    if state.grad_enabled:  # a training step may move the statistics before this graph's backward
        mean, var = mean.clone(), var.clone()
    return ops.batch_norm_with.apply(x, mean, var, weight, bias, eps=float(eps))


@explained
def batch_norm(
    input: Any,
    running_mean: Any,
    running_var: Any,
    weight: Any = None,
    bias: Any = None,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    """Normalise each channel of (N, C, ...), then scale and shift it.

    Training uses the batch's statistics, and moves the running ones towards them in place, by `momentum`.
    Otherwise the running statistics are used.
    """
    x, running_mean, running_var, weight, bias = _with_channels(
        input, running_mean=running_mean, running_var=running_var, weight=weight, bias=bias
    )
    _check_running(running_mean, running_var, training)
    if eps < 0:
        raise ValueError(f"eps must not be negative, and is {eps}")
    if not training:
        return _normalize_with(x, running_mean, running_var, weight, bias, eps)
    count = x.shape[0] * math.prod(x.shape[2:])
    if count == 1:
        raise ValueError("training needs more than 1 value per channel: use a larger batch, or eval()")
    out, mean, var = ops.batch_norm.apply(
        x, weight, bias, grouping=ops.Grouping.of_batch(x.shape), eps=float(eps)
    )
    if running_mean is not None and count:
        track_statistics(running_mean, running_var, mean, var, momentum, count)
    return out


@explained
def instance_norm(
    input: Any,
    running_mean: Any = None,
    running_var: Any = None,
    weight: Any = None,
    bias: Any = None,
    use_input_stats: bool = True,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    """Normalise each channel of each example of (N, C, ...). Running statistics are as in `batch_norm`."""
    x, running_mean, running_var, weight, bias = _with_channels(
        input, 3, running_mean=running_mean, running_var=running_var, weight=weight, bias=bias
    )
    _check_running(running_mean, running_var, use_input_stats)
    if not use_input_stats:
        return _normalize_with(x, running_mean, running_var, weight, bias, eps)
    count = math.prod(x.shape[2:])
    if count == 1:
        raise ValueError("the input's own statistics need more than 1 spatial element")
    grouping = ops.Grouping.of_channels(x.shape, tuple(range(2, x.ndim)))
    out, mean, var = ops.instance_norm.apply(x, weight, bias, grouping=grouping, eps=float(eps))
    if running_mean is not None and x.numel():
        track_statistics(running_mean, running_var, mean.mean(0), var.mean(0), momentum, count)
    return out


@explained
def group_norm(
    input: Any, num_groups: int, weight: Any = None, bias: Any = None, eps: float = 1e-5
) -> Tensor:
    """Normalise each of `num_groups` groups of channels of each example of (N, C, ...)."""
    x, weight, bias = _with_channels(input, weight=weight, bias=bias)
    (groups,) = per_axis("num_groups", num_groups, 1)
    if x.shape[1] % groups:
        raise ValueError(f"{x.shape[1]} channels do not divide into {groups} groups")
    (batch, channels, *size), axes = x.shape, tuple(range(3, x.ndim + 1))
    split = groups, channels // groups
    grouping = ops.Grouping(
        (batch, *split, *size), (1, *split, *(1,) * len(size)), axes or (2,), (2,) if axes else ()
    )
    return ops.group_norm.apply(x, weight, bias, grouping=grouping, eps=float(eps))[0]


def _trailing(x: Tensor, normalized_shape: Any) -> tuple[int, ...]:
    shape = tuple(normalized_shape) if np.iterable(normalized_shape) else (normalized_shape,)
    if not shape or x.shape[-len(shape) :] != shape:
        raise ValueError(f"normalized_shape {shape} must be the input's last dimensions")
    return x.shape[-len(shape) :]


@explained
def layer_norm(
    input: Any, normalized_shape: Sizes, weight: Any = None, bias: Any = None, eps: float = 1e-5
) -> Tensor:
    """Normalise over the last dimensions, which have `normalized_shape`, then scale and shift."""
    x = as_tensor(input)
    shape = _trailing(x, normalized_shape)
    weight, bias = shaped("weight", weight, shape), shaped("bias", bias, shape)
    first = x.ndim - len(shape)
    grouping = ops.Grouping(x.shape, (1,) * first + shape, tuple(range(first, x.ndim)))
    return ops.layer_norm.apply(x, weight, bias, grouping=grouping, eps=float(eps))[0]


@explained
def rms_norm(input: Any, normalized_shape: Sizes, weight: Any = None, eps: float | None = None) -> Tensor:
    """Divide by the root mean square over the last dimensions, then scale. `eps` defaults to the dtype's."""
    x = as_tensor(input)
    x = x if x.dtype.kind in "fc" else x.to(ag.get_default_dtype())
    shape = _trailing(x, normalized_shape)
    weight = shaped("weight", weight, shape)
    eps = float(np.finfo(x.dtype).eps if eps is None else eps)
    return ops.rms_norm.apply(x, weight, ndim=len(shape), eps=eps)[0]


@explained
def normalize(input: Any, p: float = 2.0, dim: Sizes = 1, eps: float = 1e-12) -> Tensor:
    """Divide by the `p`-norm along `dim`, or by `eps` if that is larger."""
    x = floats("normalize", input)
    if p == 2:
        return reductions.normalize.apply(x, dims=dims_of("normalize", dim, x.shape), eps=float(eps))
    return x / ag.linalg.vector_norm(x, p, dim, keepdim=True).clamp(min=eps)


@explained
def cosine_similarity(x1: Any, x2: Any, dim: int = 1, eps: float = 1e-8) -> Tensor:
    """The cosine of the angle between vectors that lie along `dim`. The inputs broadcast."""
    a, b = floats("cosine_similarity", x1), floats("cosine_similarity", x2)
    shape = a.shape if a.shape == b.shape else np.broadcast_shapes(a.shape, b.shape)
    dims = dims_of("cosine_similarity", dim, shape)

    def whole(x: Tensor) -> Tensor:
        """With every dimension, and broadcast along `dim`. Each vector's length is then found only once."""
        own = x.shape if x.ndim == len(shape) else (1,) * (len(shape) - x.ndim) + x.shape
        needed = tuple([shape[i] if i in dims else size for i, size in enumerate(own)])
        return x if needed == x.shape else x.expand(needed)

    return reductions.cosine_similarity.apply(whole(a), whole(b), dims=dims, eps=float(eps))


@explained
def pairwise_distance(x1: Any, x2: Any, p: float = 2.0, eps: float = 1e-6, keepdim: bool = False) -> Tensor:
    """The `p`-norm of `x1 - x2 + eps` along the last dimension."""
    a, b = as_tensor(x1), as_tensor(x2)
    if isinstance(p, str) or not 0 < p < math.inf or not (ndim := max(a.ndim, b.ndim)):
        return ag.linalg.vector_norm(a - b + eps, p, -1, keepdim=keepdim)
    dims = (ndim - 1,)
    return reductions.pairwise_distance.apply(a, b, dims=dims, keepdim=keepdim, p=float(p), eps=float(eps))


@functools.lru_cache(4)
def _above_diagonal(count: int) -> np.ndarray:
    return np.flatnonzero(~np.tri(count, dtype=bool))


@explained
def pdist(input: Any, p: float = 2.0) -> Tensor:
    """The `p`-norm of the difference of each pair of rows, in the order (0, 1), (0, 2), ..., (1, 2), ..."""
    x = floats("pdist", input)
    if x.ndim != 2 or not p >= 0:
        raise ValueError(f"the input must be a matrix, and p at least 0, not {p}")
    pairs = wrap(_above_diagonal(len(x)))
    if p in (1, 2):
        return distances.distances_within.apply(x, p=int(p)).take(pairs)
    return ag.norm(x[pairs // len(x)] - x[pairs % len(x)], p, 1)


@explained
def local_response_norm(
    input: Any, size: int, alpha: float = 1e-4, beta: float = 0.75, k: float = 1.0
) -> Tensor:
    """Divide (N, C, ...) by `(k + alpha * m) ** beta`, for the mean square m of `size` nearby channels."""
    (x,), (size,) = _with_channels(input, 3), per_axis("size", size, 1)
    return local_response.local_response_norm.apply(
        x, size=size, alpha=float(alpha), beta=float(beta), k=float(k)
    )

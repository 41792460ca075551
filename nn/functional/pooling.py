"""Max and average pooling, with fixed windows or with windows that adapt to give a fixed size."""

from __future__ import annotations

from typing import Any

import numpy as np

from autograd import Tensor
from autograd.core.dtypes import int64
from autograd.kernels.images.bands import Adaptive, Axes, Sliding
from autograd.ops import pooling, resampling
from nn.functional.arguments import Sizes, explained, per_axis, remembered, with_batch

Shape = tuple[int, ...]


def spatial_sizes(shape: Shape) -> Shape:
    """The sizes after (N, C), none of which may be 0."""
    if 0 in shape[2:]:
        raise ValueError("the input is empty along a spatial dimension")
    return tuple(shape[2:])


@remembered
def _sliding(
    shape: Shape,
    kernel_size: Any,
    stride: Any,
    padding: Any,
    dilation: Any,
    ceil: bool,
    count_padding: bool = True,
    divisor: int | None = None,
) -> Axes:
    rank = len(shape) - 2
    kernel = per_axis("kernel_size", kernel_size, rank)
    steps = per_axis("stride", stride, rank) if stride is not None and np.size(stride) else kernel
    settings = kernel, steps, per_axis("padding", padding, rank, 0), per_axis("dilation", dilation, rank)
    if divisor == 0:
        raise ValueError("divisor_override must not be 0")
    divisors = [None] * rank if divisor is None else [divisor] + [1] * (rank - 1)
    axes = zip(spatial_sizes(shape), *settings, divisors, strict=True)
    return tuple(Sliding._make([*axis, bool(ceil), bool(count_padding), own]) for *axis, own in axes)


@remembered
def _adaptive(shape: Shape, output_size: Any) -> tuple[Axes, Shape]:
    """The axes, and the result's sizes. None keeps a dimension as it is."""
    sizes = spatial_sizes(shape)
    if isinstance(output_size, (tuple, list)) and len(output_size) == len(sizes):
        output_size = [old if new is None else new for old, new in zip(sizes, output_size, strict=True)]
    counts = per_axis("output_size", output_size, len(sizes), least=0)
    return tuple(map(Adaptive, sizes, counts)), counts


def _nothing_of(x: Tensor, size: Shape) -> Tensor:
    """The result for an output size that holds a 0."""
    return x.flatten()[:0].clone().reshape(*x.shape[:2], *size)


def _maxima(out: Tensor, argmax: Tensor, batched: bool, return_indices: bool) -> Any:
    if not return_indices:
        return out if batched else out.squeeze(0)
    indices = argmax.to(int64, copy=True)  # backward keeps its own
    return (out, indices) if batched else (out.squeeze(0), indices.squeeze(0))


def _max_pool(rank: int, input: Any, indices: bool, *window: Any) -> Any:
    x, batched = with_batch(input, rank)
    out, argmax = pooling.max_pool.apply(x, axes=_sliding(x.shape, *window))
    return _maxima(out, argmax, batched, indices)


def _adaptive_max_pool(rank: int, input: Any, output_size: Any, indices: bool) -> Any:
    x, batched = with_batch(input, rank)
    axes, size = _adaptive(x.shape, output_size)
    out, argmax = [_nothing_of(x, size)] * 2 if 0 in size else pooling.adaptive_max_pool.apply(x, axes=axes)
    return _maxima(out, argmax, batched, indices)


def _avg_pool(rank: int, input: Any, kernel_size: Any, stride: Any, padding: Any, *options: Any) -> Tensor:
    x, batched = with_batch(input, rank)
    out = resampling.avg_pool.apply(x, axes=_sliding(x.shape, kernel_size, stride, padding, 1, *options))
    return out if batched else out.squeeze(0)


def adaptive_avg_pool(rank: int, input: Any, output_size: Any) -> Tensor:
    """Adaptive average pooling over `rank` spatial dimensions."""
    x, batched = with_batch(input, rank)
    axes, size = _adaptive(x.shape, output_size)
    out = _nothing_of(x, size) if 0 in size else resampling.adaptive_avg_pool.apply(x, axes=axes)
    return out if batched else out.squeeze(0)


@explained
def max_pool1d(
    input: Any,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    dilation: Sizes = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any:
    """The largest value in each window of sequences (N, C, L). See `max_pool2d`."""
    return _max_pool(1, input, return_indices, kernel_size, stride, padding, dilation, ceil_mode)


@explained
def max_pool2d(
    input: Any,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    dilation: Sizes = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any:
    """The largest value in each window of images (N, C, H, W).

    `stride` defaults to `kernel_size`. `ceil_mode` keeps a short last window, unless it starts in the
    padding. NaN wins its window. `return_indices` adds each winner's place in its flattened channel.
    """
    return _max_pool(2, input, return_indices, kernel_size, stride, padding, dilation, ceil_mode)


@explained
def max_pool3d(
    input: Any,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    dilation: Sizes = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any:
    """The largest value in each window of volumes (N, C, D, H, W). See `max_pool2d`."""
    return _max_pool(3, input, return_indices, kernel_size, stride, padding, dilation, ceil_mode)


@explained
def avg_pool1d(
    input: Any,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
) -> Tensor:
    """The mean of each window of sequences (N, C, L). See `avg_pool2d`."""
    return _avg_pool(1, input, kernel_size, stride, padding, ceil_mode, count_include_pad, None)


@explained
def avg_pool2d(
    input: Any,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Tensor:
    """The mean of each window of images (N, C, H, W).

    `stride` defaults to `kernel_size`. The padding's zeros count towards the mean if `count_include_pad`.
    """
    return _avg_pool(2, input, kernel_size, stride, padding, ceil_mode, count_include_pad, divisor_override)


@explained
def avg_pool3d(
    input: Any,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Tensor:
    """The mean of each window of volumes (N, C, D, H, W). See `avg_pool2d`."""
    return _avg_pool(3, input, kernel_size, stride, padding, ceil_mode, count_include_pad, divisor_override)


@explained
def adaptive_max_pool1d(input: Any, output_size: Any, return_indices: bool = False) -> Any:
    """The maxima of `output_size` windows that cover sequences (N, C, L) evenly."""
    return _adaptive_max_pool(1, input, output_size, return_indices)


@explained
def adaptive_max_pool2d(input: Any, output_size: Any, return_indices: bool = False) -> Any:
    """The maxima of `output_size` windows that cover images (N, C, H, W) evenly."""
    return _adaptive_max_pool(2, input, output_size, return_indices)


@explained
def adaptive_max_pool3d(input: Any, output_size: Any, return_indices: bool = False) -> Any:
    """The maxima of `output_size` windows that cover volumes (N, C, D, H, W) evenly."""
    return _adaptive_max_pool(3, input, output_size, return_indices)


@explained
def adaptive_avg_pool1d(input: Any, output_size: Any) -> Tensor:
    """The means of `output_size` windows that cover sequences (N, C, L) evenly."""
    return adaptive_avg_pool(1, input, output_size)


@explained
def adaptive_avg_pool2d(input: Any, output_size: Any) -> Tensor:
    """The means of `output_size` windows that cover images (N, C, H, W) evenly."""
    return adaptive_avg_pool(2, input, output_size)


@explained
def adaptive_avg_pool3d(input: Any, output_size: Any) -> Tensor:
    """The means of `output_size` windows that cover volumes (N, C, D, H, W) evenly."""
    return adaptive_avg_pool(3, input, output_size)

"""Max and average pooling, with fixed windows or with windows that adapt to give a fixed size."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from autograd import Tensor
from autograd.core.dtypes import float64, int64
from autograd.ops import pooling, resampling
from nn.functional.arguments import Sizes, explained, per_axis, remembered
from nn.functional.planes import Plane, by_planes, spatial_input


@remembered
def _window(rank: int, kernel_size: Any, stride: Any, padding: Any) -> tuple[tuple[int, ...], ...]:
    kernel = per_axis("kernel_size", kernel_size, rank)
    given = stride is not None and (type(stride) is int or np.size(stride))
    return (
        kernel,
        per_axis("stride", stride, rank) if given else kernel,
        per_axis("padding", padding, rank, 0),
    )


def _output_size(x: Tensor, output_size: Any) -> tuple[int, ...]:
    """The sizes that adaptive pooling gives. None keeps a dimension as it is."""
    sizes = x.shape[2:]
    if isinstance(output_size, (tuple, list)) and len(output_size) == len(sizes):
        output_size = [old if new is None else new for old, new in zip(sizes, output_size, strict=True)]
    return per_axis("output_size", output_size, len(sizes), least=0)


def _nothing_of(x: Tensor, size: tuple[int, ...], batched: bool) -> Tensor:
    """The result for an output size that holds a 0."""
    return x.flatten()[:0].clone().reshape(*x.shape[not batched : 2], *size)


def _maxima(x: Tensor, batched: bool, return_indices: bool, pool: Callable[[Tensor, Plane], Any]) -> Any:
    """Run `pool`, which gives maxima and their places in images, along all the spatial dimensions."""
    places: list[Tensor] = []

    def values(images: Tensor, plane: Plane) -> Tensor:
        floating = images.dtype.kind == "f"
        out, argmax = pool(images if floating else images.to(float64), plane)
        places.append(argmax)
        return out if floating else pooling.pick.apply(images, argmax)

    out = by_planes(x, values)
    if not return_indices:
        return out if batched else out.squeeze(0)
    indices = places[-1].to(int64)
    if x.ndim == 5:  # the second pass chose a slice, and the first one the place within it
        area = indices.shape[3]
        within = pooling.pick.apply(places[0].reshape(*x.shape[:3], area), indices)
        indices = indices // area * (x.shape[3] * x.shape[4]) + within
    indices = indices.reshape(out.shape)
    return (out, indices) if batched else (out.squeeze(0), indices.squeeze(0))


def _max_pool(
    rank: int,
    input: Any,
    kernel_size: Any,
    stride: Any,
    padding: Any,
    dilation: Any,
    ceil: bool,
    indices: bool,
) -> Any:
    x, batched = spatial_input(input, rank)
    kernel, stride, padding = _window(rank, kernel_size, stride, padding)
    dilation = per_axis("dilation", dilation, rank)

    def pool(images: Tensor, plane: Plane) -> Any:
        window = plane(kernel, 1), plane(stride, 1), plane(padding, 0), plane(dilation, 1), bool(ceil)
        return pooling.max_pool.apply(images, window=window)

    return _maxima(x, batched, indices, pool)


def _adaptive_max_pool(rank: int, input: Any, output_size: Any, indices: bool) -> Any:
    x, batched = spatial_input(input, rank)
    size = _output_size(x, output_size)
    if 0 in size:
        out = _nothing_of(x, size, batched)
        return (out, out.long()) if indices else out

    def pool(images: Tensor, plane: Plane) -> Any:
        return pooling.adaptive_max_pool.apply(images, size=plane(size, images.shape[3]))

    return _maxima(x, batched, indices, pool)


def _avg_pool(
    rank: int,
    input: Any,
    kernel_size: Any,
    stride: Any,
    padding: Any,
    ceil: bool,
    count_pad: bool,
    divisor: Any,
) -> Tensor:
    x, batched = spatial_input(input, rank)
    kernel, stride, padding = _window(rank, kernel_size, stride, padding)
    divisors = iter((None, None) if divisor is None else (divisor, 1))  # a volume's second pass only sums

    def pool(images: Tensor, plane: Plane) -> Tensor:
        window = (
            plane(kernel, 1),
            plane(stride, 1),
            plane(padding, 0),
            bool(ceil),
            bool(count_pad),
            next(divisors),
        )
        return resampling.avg_pool.apply(images, window=window)

    out = by_planes(x, pool)
    return out if batched else out.squeeze(0)


def adaptive_avg_pool(rank: int, input: Any, output_size: Any) -> Tensor:
    """Adaptive average pooling over `rank` spatial dimensions."""
    x, batched = spatial_input(input, rank)
    size = _output_size(x, output_size)
    if 0 in size:
        return _nothing_of(x, size, batched)

    def pool(images: Tensor, plane: Plane) -> Tensor:
        return resampling.adaptive_avg_pool.apply(images, window=(plane(size, images.shape[3]),))

    out = by_planes(x, pool)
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
    return _max_pool(1, input, kernel_size, stride, padding, dilation, ceil_mode, return_indices)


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
    return _max_pool(2, input, kernel_size, stride, padding, dilation, ceil_mode, return_indices)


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
    return _max_pool(3, input, kernel_size, stride, padding, dilation, ceil_mode, return_indices)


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

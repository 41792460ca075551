"""Changing an image's size or arrangement: padding, interpolation, patches and pixel shuffling."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from autograd import Tensor
from autograd.core import as_tensor
from autograd.kernels.geometry import ConvGeometry
from autograd.kernels.images.bands import Resized
from autograd.ops import layout, resampling
from autograd.ops import padding as padding_ops
from autograd.ops.padding import Widths
from nn.functional.arguments import Sizes, check_choice, explained, per_axis, remembered, with_batch
from nn.functional.pooling import adaptive_avg_pool, spatial_sizes


def _crop(x: Tensor, dim: int, before: int, after: int) -> Tensor:
    """Take off what negative widths ask for."""
    first, kept = max(-before, 0), x.shape[dim] + min(before, 0) + min(after, 0)
    if kept < 1:
        raise ValueError(f"padding of {before} and {after} leaves nothing of the size {x.shape[dim]}")
    return x if kept == x.shape[dim] else x.narrow(dim, first, kept)


def _cropped(x: Tensor, pairs: Widths) -> Tensor:
    for dim, (before, after) in enumerate(pairs):
        if before < 0 or after < 0:
            x = _crop(x, dim, before, after)
    return x


@explained
def pad(input: Any, pad: Sequence[int], mode: str = "constant", value: float | None = None) -> Tensor:
    """Add elements at the edges. `pad` holds (before, after) pairs from the last dimension backwards.

    The mode is "constant", "reflect", "replicate" or "circular". A negative width crops.
    """
    x, widths = as_tensor(input), [operator.index(width) for width in pad]
    check_choice("mode", mode, ("constant", "reflect", "replicate", "circular"))
    if len(widths) % 2 or len(widths) > 2 * x.ndim:
        raise ValueError(f"pad needs two widths for each of at most {x.ndim} dimensions, not {tuple(widths)}")
    pairs = ((0, 0),) * (x.ndim - len(widths) // 2) + tuple(zip(widths[-2::-2], widths[::-2], strict=True))
    if value and mode != "constant":
        raise ValueError(f"{mode} padding takes no value")
    if value:
        return padding_ops.pad_with.apply(x, widths=pairs, value=np.array(value, x.dtype).item())
    if mode == "constant" or not any(widths):
        return padding_ops.pad.apply(x, widths=pairs)
    if min(widths) >= 0:
        return padding_ops.extend.apply(x, widths=pairs, mode=mode)
    added = tuple([(max(before, 0), max(after, 0)) for before, after in pairs])
    if mode == "circular":  # it wraps around what is kept, while the other modes look at the whole input
        return padding_ops.extend.apply(_cropped(x, pairs), widths=added, mode=mode)
    return _cropped(padding_ops.extend.apply(x, widths=added, mode=mode), pairs).clone()


_LINEAR_MODES = "linear", "bilinear", "trilinear"
_FILTERS = dict.fromkeys(_LINEAR_MODES, "linear") | {"bicubic": "cubic"}


def _scale_factors(scale_factor: Any, rank: int) -> list[float]:
    factors = [
        float(factor) for factor in (scale_factor if np.iterable(scale_factor) else [scale_factor] * rank)
    ]
    if len(factors) != rank or not all(0 < factor < math.inf for factor in factors):
        raise ValueError(f"scale_factor must be one positive number or {rank}, not {scale_factor!r}")
    return factors


@remembered
def _resized(
    shape: tuple[int, ...],
    size: Any,
    scale_factor: Any,
    mode: str,
    align_corners: Any,
    recompute: Any,
    antialias: bool,
) -> tuple[Resized, ...]:
    rank, old_sizes = len(shape) - 2, spatial_sizes(shape)
    if rank not in (1, 2, 3):
        raise ValueError("the input must be (N, C) and one to three spatial dimensions")
    modes = "nearest", "nearest-exact", "area", _LINEAR_MODES[rank - 1], *["bicubic"] * (rank == 2)
    check_choice(f"for {rank}-d data, mode", mode, modes)
    if antialias and mode not in ("bilinear", "bicubic"):
        raise ValueError(f'antialias needs mode "bilinear" or "bicubic", not {mode!r}')
    if align_corners is not None and mode not in _FILTERS:
        raise ValueError(f"align_corners has no meaning for mode {mode!r}")
    if (size is None) == (scale_factor is None) or (recompute and size is not None):
        raise ValueError("give either size, or scale_factor and perhaps recompute_scale_factor")

    scales: Sequence[float | None] = [None] * rank
    if size is None:
        factors = _scale_factors(scale_factor, rank)
        size = [math.floor(old * factor) for old, factor in zip(old_sizes, factors, strict=True)]
        if not recompute:  # a dimension that keeps its size also keeps its values, but for a plain cubic
            keeps = mode != "bicubic" or antialias
            scales = [
                None if old == new and keeps else f
                for old, new, f in zip(old_sizes, size, factors, strict=True)
            ]
    method = _FILTERS.get(mode, mode)
    axes = zip(old_sizes, per_axis("the output size", size, rank), scales, strict=True)
    return tuple(
        Resized(old, new, method, bool(align_corners), scale, antialias and old != new)
        for old, new, scale in axes
    )


@explained
def interpolate(
    input: Any,
    size: Sizes | None = None,
    scale_factor: float | Sequence[float] | None = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
) -> Tensor:
    """Resize (N, C, ...), with one to three spatial dimensions, to `size` or by `scale_factor`.

    The mode is "nearest", "nearest-exact", "area", or by rank "linear", "bilinear" or "trilinear", or for
    images "bicubic". With `antialias`, an image is smoothed as much as it shrinks.
    """
    x = as_tensor(input)
    axes = _resized(x.shape, size, scale_factor, mode, align_corners, recompute_scale_factor, bool(antialias))
    if mode == "area":
        return adaptive_avg_pool(len(axes), x, tuple(axis.samples for axis in axes))
    return (resampling.upsample if mode in _FILTERS else resampling.upsample_nearest).apply(x, axes=axes)


@remembered
def _patches(kernel_size: Any, dilation: Any, padding: Any, stride: Any) -> tuple[Any, ConvGeometry]:
    widths = tuple((width, width) for width in per_axis("padding", padding, 2, least=0))
    settings: Any = per_axis("stride", stride, 2), widths, per_axis("dilation", dilation, 2)
    return per_axis("kernel_size", kernel_size, 2), ConvGeometry(*settings)


@explained
def unfold(
    input: Any, kernel_size: Sizes, dilation: Sizes = 1, padding: Sizes = 0, stride: Sizes = 1
) -> Tensor:
    """The patches that a convolution sees in images (N, C, H, W), as columns: (N, C * kH * kW, patches)."""
    (x, batched), (kernel, geometry) = with_batch(input, 2), _patches(kernel_size, dilation, padding, stride)
    spatial_sizes(x.shape)
    out = resampling.unfold.apply(x, kernel=kernel, geometry=geometry)
    return out if batched else out.squeeze(0)


@explained
def fold(
    input: Any,
    output_size: Sizes,
    kernel_size: Sizes,
    dilation: Sizes = 1,
    padding: Sizes = 0,
    stride: Sizes = 1,
) -> Tensor:
    """The transpose of `unfold`: put columns back into images of `output_size`, adding where they overlap."""
    (x, batched), (kernel, geometry) = with_batch(input, 1), _patches(kernel_size, dilation, padding, stride)
    height, width = per_axis("output_size", output_size, 2)
    count = math.prod(geometry.output_size((height, width), kernel))
    if x.shape[1] % math.prod(kernel) or x.shape[2] != count:
        raise ValueError(
            f"the input needs {count} columns, whose length is a multiple of {math.prod(kernel)}"
        )
    out = resampling.fold.apply(x, size=(height, width), kernel=kernel, geometry=geometry)
    return out if batched else out.squeeze(0)


def _images_and_factor(input: Any, factor: int) -> tuple[Tensor, int]:
    x = as_tensor(input)
    if x.ndim < 3:
        raise ValueError("the input must be (..., C, H, W)")
    return x, per_axis("the factor", factor, 1)[0]


@explained
def pixel_shuffle(input: Any, upscale_factor: int) -> Tensor:
    """Rearrange (..., C * r * r, H, W) into (..., C, H * r, W * r)."""
    x, r = _images_and_factor(input, upscale_factor)
    *leading, channels, height, width = x.shape
    if channels % (r * r):
        raise ValueError(f"the {channels} channels must be a multiple of {r * r}")
    parts = math.prod(leading), channels // (r * r), r, r, height, width
    shape = *leading, channels // (r * r), height * r, width * r
    return layout.rearrange.apply(x, parts=parts, dims=(0, 1, 4, 2, 5, 3), shape=shape)


@explained
def pixel_unshuffle(input: Any, downscale_factor: int) -> Tensor:
    """Rearrange (..., C, H * r, W * r) into (..., C * r * r, H, W)."""
    x, r = _images_and_factor(input, downscale_factor)
    *leading, channels, height, width = x.shape
    if height % r or width % r:
        raise ValueError(f"the height and width must be multiples of {r}")
    parts = math.prod(leading), channels, height // r, r, width // r, r
    shape = *leading, channels * r * r, height // r, width // r
    return layout.rearrange.apply(x, parts=parts, dims=(0, 1, 3, 5, 2, 4), shape=shape)


@explained
def channel_shuffle(input: Any, groups: int) -> Tensor:
    """Deal the channels of (N, C, ...) out anew: the first of every group, then the second, and so on."""
    x, (groups,) = as_tensor(input), per_axis("groups", groups, 1)
    if x.ndim < 3 or x.shape[1] % groups:
        raise ValueError(f"the input must be (N, C, ...), with channels that divide into {groups} groups")
    parts = x.shape[0], groups, x.shape[1] // groups, math.prod(x.shape[2:])
    return layout.rearrange.apply(x, parts=parts, dims=(0, 2, 1, 3), shape=x.shape)

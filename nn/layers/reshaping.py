"""Layers that move, pad or resample values, and learn nothing."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import autograd as ag
import nn.functional as F
from autograd import Tensor
from nn.layers.convolution import Sizes
from nn.module import Module


class Identity(Module):
    """Returns its input. It takes any arguments, so that it can stand in for another layer."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__()

    def forward(self, input: Any) -> Any:
        return input


class Flatten(Module):
    """Merges the dimensions from `start_dim` to `end_dim`: by default, all but the batch."""

    _repr_fields = ("start_dim", "end_dim")

    def __init__(self, start_dim: int = 1, end_dim: int = -1) -> None:
        super().__init__()
        self.start_dim, self.end_dim = start_dim, end_dim

    def forward(self, input: Tensor) -> Tensor:
        return ag.flatten(input, self.start_dim, self.end_dim)


class Unflatten(Module):
    """Splits one dimension into several."""

    _repr_fields = ("dim", "unflattened_size")

    def __init__(self, dim: int, unflattened_size: Sequence[int]) -> None:
        super().__init__()
        self.dim, self.unflattened_size = dim, unflattened_size

    def forward(self, input: Tensor) -> Tensor:
        return ag.unflatten(input, self.dim, self.unflattened_size)


class Upsample(Module):
    """Resizes to `size`, or by `scale_factor`. `mode` is "nearest", "linear" or "bilinear"."""

    _repr_fields = ("size", "scale_factor", "mode")

    def __init__(
        self,
        size: Sizes | None = None,
        scale_factor: float | Sequence[float] | None = None,
        mode: str = "nearest",
        align_corners: bool | None = None,
        recompute_scale_factor: bool | None = None,
    ) -> None:
        super().__init__()
        self.size, self.scale_factor, self.mode = size, scale_factor, mode
        self.align_corners, self.recompute_scale_factor = align_corners, recompute_scale_factor

    def forward(self, input: Tensor) -> Tensor:
        settings = self.size, self.scale_factor, self.mode, self.align_corners, self.recompute_scale_factor
        return F.interpolate(input, *settings)


class PixelShuffle(Module):
    """Trades channels for resolution: (c r², h, w) becomes (c, h r, w r)."""

    _repr_fields = ("upscale_factor",)

    def __init__(self, upscale_factor: int) -> None:
        super().__init__()
        self.upscale_factor = upscale_factor

    def forward(self, input: Tensor) -> Tensor:
        return F.pixel_shuffle(input, self.upscale_factor)


class PixelUnshuffle(Module):
    """The inverse of `PixelShuffle`."""

    _repr_fields = ("downscale_factor",)

    def __init__(self, downscale_factor: int) -> None:
        super().__init__()
        self.downscale_factor = downscale_factor

    def forward(self, input: Tensor) -> Tensor:
        return F.pixel_unshuffle(input, self.downscale_factor)


class _Patches(Module):
    _repr_fields: tuple[str, ...] = ("kernel_size", "dilation", "padding", "stride")

    def __init__(
        self, kernel_size: Sizes, dilation: Sizes = 1, padding: Sizes = 0, stride: Sizes = 1
    ) -> None:
        super().__init__()
        self.kernel_size, self.dilation, self.padding, self.stride = kernel_size, dilation, padding, stride


class Unfold(_Patches):
    """Every patch of an image as a column: (batch, channels x kernel area, patches)."""

    def forward(self, input: Tensor) -> Tensor:
        return F.unfold(input, self.kernel_size, self.dilation, self.padding, self.stride)


class Fold(_Patches):
    """The transpose of `Unfold`: adds each column to its patch of an `output_size` image."""

    _repr_fields = ("output_size", *_Patches._repr_fields)

    def __init__(
        self,
        output_size: Sizes,
        kernel_size: Sizes,
        dilation: Sizes = 1,
        padding: Sizes = 0,
        stride: Sizes = 1,
    ) -> None:
        super().__init__(kernel_size, dilation, padding, stride)
        self.output_size = output_size

    def forward(self, input: Tensor) -> Tensor:
        return F.fold(input, self.output_size, self.kernel_size, self.dilation, self.padding, self.stride)


class _Pad(Module):
    """`padding` is one number for every side, or (left, right) and then (top, bottom)."""

    rank: int
    mode = "constant"
    value: float | None = None
    _repr_fields: tuple[str, ...] = ("padding",)

    def __init__(self, padding: Sizes) -> None:
        super().__init__()
        self.padding = tuple(padding) if isinstance(padding, Sequence) else (padding,) * (2 * self.rank)

    def forward(self, input: Tensor) -> Tensor:
        return F.pad(input, self.padding, self.mode, self.value)


class _ConstantPad(_Pad):
    _repr_fields = ("padding", "value")

    def __init__(self, padding: Sizes, value: float) -> None:
        super().__init__(padding)
        self.value = value


class ZeroPad1d(_Pad):
    """Pads a signal with zeros."""

    rank = 1


class ZeroPad2d(_Pad):
    """Pads an image with zeros."""

    rank = 2


class ConstantPad1d(_ConstantPad):
    """Pads a signal with `value`."""

    rank = 1


class ConstantPad2d(_ConstantPad):
    """Pads an image with `value`."""

    rank = 2


class ReflectionPad1d(_Pad):
    """Pads a signal with its mirror image."""

    rank, mode = 1, "reflect"


class ReflectionPad2d(_Pad):
    """Pads an image with its mirror image."""

    rank, mode = 2, "reflect"


class ReplicationPad1d(_Pad):
    """Pads a signal by repeating its edges."""

    rank, mode = 1, "replicate"


class ReplicationPad2d(_Pad):
    """Pads an image by repeating its edges."""

    rank, mode = 2, "replicate"


class CircularPad1d(_Pad):
    """Pads a signal with its opposite side."""

    rank, mode = 1, "circular"


class CircularPad2d(_Pad):
    """Pads an image with its opposite side."""

    rank, mode = 2, "circular"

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

    __shown__ = ("start_dim", "end_dim")

    def __init__(self, start_dim: int = 1, end_dim: int = -1) -> None:
        super().__init__()
        self.start_dim, self.end_dim = start_dim, end_dim

    def forward(self, input: Tensor) -> Tensor:
        return ag.flatten(input, self.start_dim, self.end_dim)


class Unflatten(Module):
    """Splits one dimension into several."""

    __shown__ = ("dim", "unflattened_size")

    def __init__(self, dim: int, unflattened_size: Sequence[int]) -> None:
        super().__init__()
        self.dim, self.unflattened_size = dim, unflattened_size

    def forward(self, input: Tensor) -> Tensor:
        return ag.unflatten(input, self.dim, self.unflattened_size)


class Upsample(Module):
    """Resizes to `size`, or by `scale_factor`. The modes are those of `F.interpolate`."""

    __shown__ = ("size", "scale_factor", "mode")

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


class UpsamplingNearest2d(Upsample):
    """`Upsample` of images, by repeating pixels."""

    def __init__(
        self, size: Sizes | None = None, scale_factor: float | Sequence[float] | None = None
    ) -> None:
        super().__init__(size, scale_factor, "nearest")


class UpsamplingBilinear2d(Upsample):
    """Bilinear `Upsample` of images, with the corners aligned."""

    def __init__(
        self, size: Sizes | None = None, scale_factor: float | Sequence[float] | None = None
    ) -> None:
        super().__init__(size, scale_factor, "bilinear", align_corners=True)


class PixelShuffle(Module):
    """Trades channels for resolution: (c r², h, w) becomes (c, h r, w r)."""

    __shown__ = ("upscale_factor",)

    def __init__(self, upscale_factor: int) -> None:
        super().__init__()
        self.upscale_factor = upscale_factor

    def forward(self, input: Tensor) -> Tensor:
        return F.pixel_shuffle(input, self.upscale_factor)


class PixelUnshuffle(Module):
    """The inverse of `PixelShuffle`."""

    __shown__ = ("downscale_factor",)

    def __init__(self, downscale_factor: int) -> None:
        super().__init__()
        self.downscale_factor = downscale_factor

    def forward(self, input: Tensor) -> Tensor:
        return F.pixel_unshuffle(input, self.downscale_factor)


class ChannelShuffle(Module):
    """Mixes the channels of `groups` groups, for the next grouped convolution (Zhang et al. 2018)."""

    __shown__ = ("groups",)

    def __init__(self, groups: int) -> None:
        super().__init__()
        self.groups = groups

    def forward(self, input: Tensor) -> Tensor:
        return F.channel_shuffle(input, self.groups)


class _Patches(Module):
    __shown__: tuple[str, ...] = ("kernel_size", "dilation", "padding", "stride")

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

    __shown__ = ("output_size", *_Patches.__shown__)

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

    __rank__: int
    __mode__ = "constant"
    __shown__: tuple[str, ...] = ("padding",)

    def __init__(self, padding: Sizes) -> None:
        super().__init__()
        self.padding = tuple(padding) if isinstance(padding, Sequence) else (padding,) * (2 * self.__rank__)

    def forward(self, input: Tensor) -> Tensor:
        return F.pad(input, self.padding, self.__mode__, self.value if self.__mode__ == "constant" else None)


class _CircularPad(_Pad):
    __mode__ = "circular"

    def _check_input_dim(self, input: Tensor) -> None:
        if input.ndim - self.__rank__ not in (1, 2):
            ranks = f"{self.__rank__ + 1} or {self.__rank__ + 2}"
            raise ValueError(
                f"{type(self).__name__} takes {ranks} dimensions, not the shape {tuple(input.shape)}"
            )

    def forward(self, input: Tensor) -> Tensor:
        self._check_input_dim(input)
        return super().forward(input)


class _ConstantPad(_Pad):
    __shown__ = ("padding", "value")

    def __init__(self, padding: Sizes, value: float) -> None:
        super().__init__(padding)
        self.value = value


class ZeroPad1d(_Pad):
    """Pads a signal with zeros."""

    __rank__, value = 1, 0.0


class ZeroPad2d(_Pad):
    """Pads an image with zeros."""

    __rank__, value = 2, 0.0


class ConstantPad1d(_ConstantPad):
    """Pads a signal with `value`."""

    __rank__ = 1


class ConstantPad2d(_ConstantPad):
    """Pads an image with `value`."""

    __rank__ = 2


class ReflectionPad1d(_Pad):
    """Pads a signal with its mirror image."""

    __rank__, __mode__ = 1, "reflect"


class ReflectionPad2d(_Pad):
    """Pads an image with its mirror image."""

    __rank__, __mode__ = 2, "reflect"


class ReplicationPad1d(_Pad):
    """Pads a signal by repeating its edges."""

    __rank__, __mode__ = 1, "replicate"


class ReplicationPad2d(_Pad):
    """Pads an image by repeating its edges."""

    __rank__, __mode__ = 2, "replicate"


class CircularPad1d(_CircularPad):
    """Pads a signal with its opposite side."""

    __rank__ = 1


class CircularPad2d(_CircularPad):
    """Pads an image with its opposite side."""

    __rank__ = 2

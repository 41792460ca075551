"""Convolution layers, written once for any number of dimensions."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

import nn.functional as F
from autograd import Tensor
from autograd.core.tensor_base import wrap
from autograd.kernels.geometry import conv_weight_layout
from nn import init
from nn.module import Module
from nn.parameter import Parameter, blank, float_dtype

Sizes = int | Sequence[int]


def per_dimension(name: str, sizes: Sizes, rank: int, least: int = 1) -> tuple[int, ...]:
    """One size for all dimensions, or one for each, as a checked tuple."""
    each = tuple(map(operator.index, sizes if isinstance(sizes, Iterable) else [sizes]))
    if len(each) not in (1, rank) or min(each) < least:
        raise ValueError(f"{name} must be 1 or {rank} integers of at least {least}, not {sizes}")
    return each * (rank // len(each))


def _blank_kernel(shape: tuple[int, ...], dtype: np.dtype) -> Parameter:
    """A weight that lies in memory as the kernels read it."""
    return Parameter(wrap(conv_weight_layout(np.broadcast_to(dtype.type(0), shape))))


def _spans(kernel_size: Sequence[int], dilation: Sequence[int]) -> list[int]:
    return [(size - 1) * step + 1 for size, step in zip(kernel_size, dilation, strict=True)]


def _borders(layer: ConvNd, sizes: Sequence[int]) -> list[int]:
    """The padding as `F.pad` takes it: before and after, from the last dimension backwards."""
    if layer.padding == "same":
        steps = zip(sizes, layer.stride, _spans(layer.kernel_size, layer.dilation), strict=True)
        totals = [max(span - (size % stride or stride), 0) for size, stride, span in steps]
    else:
        totals = [0] * len(sizes) if layer.padding == "valid" else [2 * border for border in layer.padding]
    return [border for total in reversed(totals) for border in (total // 2, total - total // 2)]


class _Convolution(Module):
    __rank__: int
    transposed: bool
    __function__: Callable[..., Tensor]

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Sizes,
        stride: Sizes = 1,
        padding: Sizes | str = 0,
        dilation: Sizes = 1,
        groups: int = 1,
        bias: bool = True,
        padding_mode: str = "zeros",
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__()
        name = type(self).__name__
        if groups < 1 or in_channels % groups or out_channels % groups:
            raise ValueError(
                f"{name}: groups={groups} must divide both {in_channels} and {out_channels} channels"
            )
        if isinstance(padding, str) and (self.transposed or padding not in ("same", "valid")):
            words = "" if self.transposed else "'same', 'valid' or "
            raise ValueError(f"{name}: padding must be {words}numbers, not {padding!r}")
        modes = ("zeros",) if self.transposed else ("zeros", "reflect", "replicate", "circular")
        if padding_mode not in modes:
            raise ValueError(f"{name}: padding_mode must be one of {modes}, not {padding_mode!r}")
        self.in_channels, self.out_channels, self.groups = in_channels, out_channels, groups
        self.kernel_size = per_dimension("kernel_size", kernel_size, self.__rank__)
        self.stride = per_dimension("stride", stride, self.__rank__)
        self.dilation = per_dimension("dilation", dilation, self.__rank__)
        self.padding: Any = (
            padding if isinstance(padding, str) else per_dimension("padding", padding, self.__rank__, 0)
        )
        self.padding_mode = padding_mode
        self.output_padding = (0,) * self.__rank__

        first, second = (in_channels, out_channels) if self.transposed else (out_channels, in_channels)
        self.weight = _blank_kernel((first, second // groups, *self.kernel_size), float_dtype(device, dtype))
        self.register_parameter("bias", blank(out_channels, device, dtype) if bias else None)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Draw new weights."""
        init.fan_in_uniform_(math.prod(self.weight.shape[1:]), self.weight, self.bias)

    def extra_repr(self) -> str:
        zeros, ones = (0,) * self.__rank__, (1,) * self.__rank__
        usual = {
            "padding": zeros,
            "dilation": ones,
            "output_padding": zeros,
            "groups": 1,
            "padding_mode": "zeros",
        }
        shown = ["kernel_size", "stride", *(name for name in usual if getattr(self, name) != usual[name])]
        settings = ", ".join(f"{name}={getattr(self, name)}" for name in shown)
        return f"{self.in_channels}, {self.out_channels}, {settings}{', bias=False' * (self.bias is None)}"


class ConvNd(_Convolution):
    """The base of `Conv1d`, `Conv2d` and `Conv3d`. The weight is (out, in / groups, *kernel_size)."""

    transposed = False

    def forward(self, input: Tensor) -> Tensor:
        return self._conv_forward(input, self.weight, self.bias)

    def _conv_forward(self, input: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        """Subclasses call this with a weight that they have masked or standardised."""
        padding = self.padding
        if self.padding_mode != "zeros" and padding != "valid":
            input, padding = F.pad(input, _borders(self, input.shape[-self.__rank__ :]), self.padding_mode), 0
        return self.__function__(input, weight, bias, self.stride, padding, self.dilation, self.groups)

    @functools.cached_property
    def _reversed_padding_repeated_twice(self) -> list[int]:
        """The borders, for a subclass that pads by itself."""
        return _borders(self, self.stride)


class Conv1d(ConvNd):
    """Convolution of (batch, channels, length) signals."""

    __rank__, __function__ = 1, staticmethod(F.conv1d)


class Conv2d(ConvNd):
    """Convolution of (batch, channels, height, width) images."""

    __rank__, __function__ = 2, staticmethod(F.conv2d)


class Conv3d(ConvNd):
    """Convolution of (batch, channels, depth, height, width) volumes."""

    __rank__, __function__ = 3, staticmethod(F.conv3d)


class ConvTransposeNd(_Convolution):
    """The base of transposed convolutions. The weight is (in, out / groups, *kernel_size)."""

    transposed = True

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Sizes,
        stride: Sizes = 1,
        padding: Sizes = 0,
        output_padding: Sizes = 0,
        groups: int = 1,
        bias: bool = True,
        dilation: Sizes = 1,
        padding_mode: str = "zeros",
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__(
            in_channels,
            out_channels,
            kernel_size,
            stride,
            padding,
            dilation,
            groups,
            bias,
            padding_mode,
            device,
            dtype,
        )
        self.output_padding = per_dimension("output_padding", output_padding, self.__rank__, 0)

    def forward(self, input: Tensor, output_size: Sequence[int] | None = None) -> Tensor:
        geometry = self.stride, self.padding, self.kernel_size, self.__rank__, self.dilation
        extra = self._output_padding(input, output_size, *geometry)
        return self.__function__(
            input, self.weight, self.bias, self.stride, self.padding, extra, self.groups, self.dilation
        )

    def _output_padding(
        self,
        input: Tensor,
        output_size: Sequence[int] | None,
        stride: Sequence[int],
        padding: Sequence[int],
        kernel_size: Sequence[int],
        num_spatial_dims: int,
        dilation: Sequence[int] | None = None,
    ) -> tuple[int, ...]:
        """What must be added to the output's far sides to give it `output_size`."""
        if output_size is None:
            return self.output_padding
        spans = _spans(kernel_size, dilation or [1] * num_spatial_dims)
        steps = zip(input.shape[-num_spatial_dims:], stride, padding, spans, strict=True)
        least = [(size - 1) * step - 2 * border + span for size, step, border, span in steps]
        most = [size + step - 1 for size, step in zip(least, stride, strict=True)]
        wanted = list(output_size)[-num_spatial_dims:]
        if len(wanted) < num_spatial_dims or not all(
            a <= b <= c for a, b, c in zip(least, wanted, most, strict=True)
        ):
            raise ValueError(f"{type(self).__name__}: output_size {wanted} is not between {least} and {most}")
        return tuple(map(operator.sub, wanted, least))


class ConvTranspose1d(ConvTransposeNd):
    """The transpose of `Conv1d`: each input adds a scaled copy of the kernel to the output."""

    __rank__, __function__ = 1, staticmethod(F.conv_transpose1d)


class ConvTranspose2d(ConvTransposeNd):
    """The transpose of `Conv2d`: each pixel adds a scaled copy of the kernel to the output."""

    __rank__, __function__ = 2, staticmethod(F.conv_transpose2d)


class ConvTranspose3d(ConvTransposeNd):
    """The transpose of `Conv3d`: each voxel adds a scaled copy of the kernel to the output."""

    __rank__, __function__ = 3, staticmethod(F.conv_transpose3d)

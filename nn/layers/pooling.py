"""Layers that reduce each window of a signal or an image to one value."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import nn.functional as F
from autograd import Tensor
from nn.layers.convolution import Sizes
from nn.module import Module


class _MaxPool(Module):
    __function__: Callable[..., Any]
    __shown__ = ("kernel_size", "stride", "padding", "dilation", "ceil_mode")

    def __init__(
        self,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        padding: Sizes = 0,
        dilation: Sizes = 1,
        return_indices: bool = False,
        ceil_mode: bool = False,
    ) -> None:
        super().__init__()
        self.kernel_size, self.stride = kernel_size, kernel_size if stride is None else stride
        self.padding, self.dilation = padding, dilation
        self.return_indices, self.ceil_mode = return_indices, ceil_mode

    def forward(self, input: Tensor) -> Any:
        window = self.kernel_size, self.stride, self.padding, self.dilation
        return self.__function__(input, *window, ceil_mode=self.ceil_mode, return_indices=self.return_indices)


class MaxPool1d(_MaxPool):
    """The largest value of each window of a signal. The stride is the window's size unless given."""

    __function__ = staticmethod(F.max_pool1d)


class MaxPool2d(_MaxPool):
    """The largest value of each window of an image. The stride is the window's size unless given."""

    __function__ = staticmethod(F.max_pool2d)


class MaxPool3d(_MaxPool):
    """The largest value of each window of a volume."""

    __function__ = staticmethod(F.max_pool3d)


class _MaxUnpool(Module):
    __function__: Callable[..., Tensor]
    __shown__ = ("kernel_size", "stride", "padding")

    def __init__(self, kernel_size: Sizes, stride: Sizes | None = None, padding: Sizes = 0) -> None:
        super().__init__()
        self.kernel_size, self.stride = kernel_size, kernel_size if stride is None else stride
        self.padding = padding

    def forward(self, input: Tensor, indices: Tensor, output_size: Sequence[int] | None = None) -> Tensor:
        return self.__function__(input, indices, self.kernel_size, self.stride, self.padding, output_size)


class MaxUnpool1d(_MaxUnpool):
    """Puts the values that `MaxPool1d` chose back at their indices, among zeros."""

    __function__ = staticmethod(F.max_unpool1d)


class MaxUnpool2d(_MaxUnpool):
    """Puts the values that `MaxPool2d` chose back at their indices, among zeros."""

    __function__ = staticmethod(F.max_unpool2d)


class MaxUnpool3d(_MaxUnpool):
    """Puts the values that `MaxPool3d` chose back at their indices, among zeros."""

    __function__ = staticmethod(F.max_unpool3d)


class _AvgPool(Module):
    __shown__ = ("kernel_size", "stride", "padding")

    def __init__(
        self,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        padding: Sizes = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
    ) -> None:
        super().__init__()
        self.kernel_size, self.stride = kernel_size, kernel_size if stride is None else stride
        self.padding, self.ceil_mode, self.count_include_pad = padding, ceil_mode, count_include_pad


def _window(layer: _AvgPool) -> tuple:
    return layer.kernel_size, layer.stride, layer.padding, layer.ceil_mode, layer.count_include_pad


class AvgPool1d(_AvgPool):
    """The mean of each window of a signal."""

    def forward(self, input: Tensor) -> Tensor:
        return F.avg_pool1d(input, *_window(self))


class _AvgPoolWithDivisor(_AvgPool):
    __function__: Callable[..., Tensor]

    def __init__(
        self,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        padding: Sizes = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        divisor_override: int | None = None,
    ) -> None:
        super().__init__(kernel_size, stride, padding, ceil_mode, count_include_pad)
        self.divisor_override = divisor_override

    def forward(self, input: Tensor) -> Tensor:
        return self.__function__(input, *_window(self), self.divisor_override)


class AvgPool2d(_AvgPoolWithDivisor):
    """The mean of each window of an image."""

    __function__ = staticmethod(F.avg_pool2d)


class AvgPool3d(_AvgPoolWithDivisor):
    """The mean of each window of a volume."""

    __function__ = staticmethod(F.avg_pool3d)


class _AdaptiveAvgPool(Module):
    __function__: Callable[..., Tensor]
    __shown__ = ("output_size",)

    def __init__(self, output_size: Any) -> None:
        super().__init__()
        self.output_size = output_size

    def forward(self, input: Tensor) -> Tensor:
        return self.__function__(input, self.output_size)


class AdaptiveAvgPool1d(_AdaptiveAvgPool):
    """Means of windows chosen to give `output_size` values from a signal of any length."""

    __function__ = staticmethod(F.adaptive_avg_pool1d)


class AdaptiveAvgPool2d(_AdaptiveAvgPool):
    """Means of windows chosen to give an `output_size` image from one of any size."""

    __function__ = staticmethod(F.adaptive_avg_pool2d)


class AdaptiveAvgPool3d(_AdaptiveAvgPool):
    """Means of windows chosen to give an `output_size` volume from one of any size."""

    __function__ = staticmethod(F.adaptive_avg_pool3d)


class _AdaptiveMaxPool(Module):
    __function__: Callable[..., Any]
    __shown__ = ("output_size",)

    def __init__(self, output_size: Any, return_indices: bool = False) -> None:
        super().__init__()
        self.output_size, self.return_indices = output_size, return_indices

    def forward(self, input: Tensor) -> Any:
        return self.__function__(input, self.output_size, self.return_indices)


class AdaptiveMaxPool1d(_AdaptiveMaxPool):
    """Maxima of windows chosen to give `output_size` values from a signal of any length."""

    __function__ = staticmethod(F.adaptive_max_pool1d)


class AdaptiveMaxPool2d(_AdaptiveMaxPool):
    """Maxima of windows chosen to give an `output_size` image from one of any size."""

    __function__ = staticmethod(F.adaptive_max_pool2d)


class AdaptiveMaxPool3d(_AdaptiveMaxPool):
    """Maxima of windows chosen to give an `output_size` volume from one of any size."""

    __function__ = staticmethod(F.adaptive_max_pool3d)

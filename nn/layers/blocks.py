"""The blocks that ResNet and GoogLeNet are made of, with torchvision's state-dict keys."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import autograd as ag
import nn.functional as F
from autograd import Tensor
from nn.layers.activation import ReLU
from nn.layers.containers import Sequential
from nn.layers.convolution import Conv2d
from nn.layers.normalization import BatchNorm2d
from nn.layers.pooling import MaxPool2d
from nn.module import Module

Norm = Callable[[int], Module]  # makes a normalising layer for a number of channels


def projection(in_channels: int, out_channels: int, stride: int, norm_layer: Norm) -> Module | None:
    """What gives a shortcut the shape of its block's output, unless it has that shape already."""
    if stride == 1 and in_channels == out_channels:
        return None
    return Sequential(Conv2d(in_channels, out_channels, 1, stride, bias=False), norm_layer(out_channels))


class _Residual(Module):
    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if "relu" not in state:  # from 0.1.0
            self.relu, self.__skips__ = ReLU(), state.get("skip", True)


class BasicBlock(_Residual):
    """A residual block of two 3x3 convolutions: relu(f(x) + x) (He et al. 2015).

    Where the shape changes, x goes through `downsample`, which is a 1x1 projection unless given.
    With `skip=False` it is the plain block relu(f(x)).
    """

    expansion = 1

    def __init__(
        self,
        in_channels: int,
        channels: int,
        stride: int = 1,
        downsample: Module | None = None,
        groups: int = 1,
        base_width: int = 64,
        dilation: int = 1,
        norm_layer: Norm | None = None,
        *,
        skip: bool = True,
    ) -> None:
        super().__init__()
        if (groups, base_width, dilation) != (1, 64, 1):
            raise ValueError(
                "BasicBlock needs groups=1, base_width=64 and dilation=1: Bottleneck takes others"
            )
        if downsample is not None and not skip:
            raise ValueError("BasicBlock: with skip=False there is no shortcut to downsample")
        norm_layer = norm_layer or BatchNorm2d
        self.conv1 = Conv2d(in_channels, channels, 3, stride, padding=1, bias=False)
        self.bn1 = norm_layer(channels)
        self.relu = ReLU()
        self.conv2 = Conv2d(channels, channels, 3, padding=1, bias=False)
        self.bn2 = norm_layer(channels)
        if skip and downsample is None:
            downsample = projection(in_channels, channels, stride, norm_layer)
        self.downsample, self.stride, self.__skips__ = downsample, stride, skip

    def forward(self, x: Tensor) -> Tensor:
        out = self.bn2(self.conv2(self.relu(self.bn1(self.conv1(x)))))
        if self.__skips__:
            out = out + (x if self.downsample is None else self.downsample(x))
        return self.relu(out)


class Bottleneck(_Residual):
    """A residual block that narrows to `channels`, convolves 3x3 with the stride, and widens fourfold.

    The 3x3 convolution has `groups` groups, each of `base_width` / 64 times `channels`.
    """

    expansion = 4

    def __init__(
        self,
        in_channels: int,
        channels: int,
        stride: int = 1,
        downsample: Module | None = None,
        groups: int = 1,
        base_width: int = 64,
        dilation: int = 1,
        norm_layer: Norm | None = None,
    ) -> None:
        super().__init__()
        norm_layer = norm_layer or BatchNorm2d
        inner, out_channels = groups * (channels * base_width // 64), channels * self.expansion
        self.conv1 = Conv2d(in_channels, inner, 1, bias=False)
        self.bn1 = norm_layer(inner)
        self.conv2 = Conv2d(inner, inner, 3, stride, dilation, dilation, groups, bias=False)
        self.bn2 = norm_layer(inner)
        self.conv3 = Conv2d(inner, out_channels, 1, bias=False)
        self.bn3 = norm_layer(out_channels)
        self.relu = ReLU()
        if downsample is None:
            downsample = projection(in_channels, out_channels, stride, norm_layer)
        self.downsample, self.stride = downsample, stride

    def forward(self, x: Tensor) -> Tensor:
        out = self.relu(self.bn1(self.conv1(x)))
        out = self.relu(self.bn2(self.conv2(out)))
        return self.relu(self.bn3(self.conv3(out)) + (x if self.downsample is None else self.downsample(x)))


class ConvBlock(Module):
    """A convolution without bias, batch norm, ReLU. `settings` go to the `Conv2d`."""

    def __init__(
        self, in_channels: int, out_channels: int, kernel_size: int, eps: float = 1e-5, **settings: Any
    ) -> None:
        super().__init__()
        self.conv = Conv2d(in_channels, out_channels, kernel_size, bias=False, **settings)
        self.bn = BatchNorm2d(out_channels, eps)

    def forward(self, x: Tensor) -> Tensor:
        return F.relu(self.bn(self.conv(x)))


class Inception(Module):
    """Four branches side by side, joined along the channels (Szegedy et al. 2014).

    They are a 1x1 convolution, two larger ones that each follow a 1x1 reduction, and a max pool with a 1x1
    projection. The third has a 3x3 kernel as in torchvision; `wide_kernel=5` gives the paper's.
    """

    def __init__(
        self,
        in_channels: int,
        ch1x1: int,
        ch3x3red: int,
        ch3x3: int,
        ch5x5red: int,
        ch5x5: int,
        pool_proj: int,
        wide_kernel: int = 3,
    ) -> None:
        super().__init__()

        def unit(inputs: int, outputs: int, size: int) -> Module:
            return ConvBlock(inputs, outputs, size, eps=0.001, padding=size // 2)

        self.out_channels = ch1x1 + ch3x3 + ch5x5 + pool_proj
        self.branch1 = unit(in_channels, ch1x1, 1)
        self.branch2 = Sequential(unit(in_channels, ch3x3red, 1), unit(ch3x3red, ch3x3, 3))
        self.branch3 = Sequential(unit(in_channels, ch5x5red, 1), unit(ch5x5red, ch5x5, wide_kernel))
        self.branch4 = Sequential(MaxPool2d(3, 1, padding=1, ceil_mode=True), unit(in_channels, pool_proj, 1))

    def _forward(self, x: Tensor) -> list[Tensor]:
        return [branch(x) for branch in (self.branch1, self.branch2, self.branch3, self.branch4)]

    def forward(self, x: Tensor) -> Tensor:
        return ag.cat(self._forward(x), 1)

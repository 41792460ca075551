"""The blocks that ResNet and GoogLeNet are made of, with torchvision's state-dict keys."""

from __future__ import annotations

from typing import Any

import autograd as ag
import nn.functional as F
from autograd import Tensor
from nn.layers.containers import Sequential
from nn.layers.convolution import Conv2d
from nn.layers.normalization import BatchNorm2d
from nn.layers.pooling import MaxPool2d
from nn.module import Module


def _projection(in_channels: int, out_channels: int, stride: int) -> Module | None:
    """What gives a shortcut the shape of its block's output, unless it has that shape already."""
    if stride == 1 and in_channels == out_channels:
        return None
    return Sequential(Conv2d(in_channels, out_channels, 1, stride, bias=False), BatchNorm2d(out_channels))


class BasicBlock(Module):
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
        skip: bool = True,
    ) -> None:
        super().__init__()
        self.conv1 = Conv2d(in_channels, channels, 3, stride, padding=1, bias=False)
        self.bn1 = BatchNorm2d(channels)
        self.conv2 = Conv2d(channels, channels, 3, padding=1, bias=False)
        self.bn2 = BatchNorm2d(channels)
        self.skip = skip
        self.downsample = (downsample or _projection(in_channels, channels, stride)) if skip else None

    def forward(self, x: Tensor) -> Tensor:
        out = self.bn2(self.conv2(F.relu(self.bn1(self.conv1(x)))))
        if self.skip:
            out = out + (x if self.downsample is None else self.downsample(x))
        return F.relu(out)


class Bottleneck(Module):
    """A residual block that narrows to `channels`, convolves 3x3 with the stride, and widens fourfold."""

    expansion = 4

    def __init__(
        self, in_channels: int, channels: int, stride: int = 1, downsample: Module | None = None
    ) -> None:
        super().__init__()
        out_channels = channels * self.expansion
        self.conv1 = Conv2d(in_channels, channels, 1, bias=False)
        self.bn1 = BatchNorm2d(channels)
        self.conv2 = Conv2d(channels, channels, 3, stride, padding=1, bias=False)
        self.bn2 = BatchNorm2d(channels)
        self.conv3 = Conv2d(channels, out_channels, 1, bias=False)
        self.bn3 = BatchNorm2d(out_channels)
        self.downsample = downsample or _projection(in_channels, out_channels, stride)

    def forward(self, x: Tensor) -> Tensor:
        out = F.relu(self.bn1(self.conv1(x)))
        out = F.relu(self.bn2(self.conv2(out)))
        return F.relu(self.bn3(self.conv3(out)) + (x if self.downsample is None else self.downsample(x)))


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

    def forward(self, x: Tensor) -> Tensor:
        return ag.cat([self.branch1(x), self.branch2(x), self.branch3(x), self.branch4(x)], 1)

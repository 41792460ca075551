"""AlexNet and VGG: a plain stack of convolutions, then dense layers. The keys are torchvision's."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import autograd as ag
from autograd import Tensor
from nn import init
from nn.layers.activation import Dropout, ReLU
from nn.layers.containers import Sequential
from nn.layers.convolution import Conv2d
from nn.layers.linear import Linear
from nn.layers.normalization import BatchNorm2d
from nn.layers.pooling import AdaptiveAvgPool2d, MaxPool2d
from nn.models.parts import scaled, start_convolutions
from nn.models.pretrained import build
from nn.module import Module


class _Stack(Module):
    def forward(self, x: Tensor) -> Tensor:
        return self.classifier(ag.flatten(self.avgpool(self.features(x)), 1))


class AlexNet(_Stack):
    """AlexNet (Krizhevsky et al. 2012), in one column. It needs images of 63 pixels or more.

    `small_stem` is for images from 8 pixels: the first convolution is 3x3 with no stride, the pools are 2x2,
    and the dense layers see a 2x2 map in place of 6x6.
    """

    def __init__(
        self,
        num_classes: int = 1000,
        dropout: float = 0.5,
        *,
        in_channels: int = 3,
        width: float = 1.0,
        small_stem: bool = False,
    ) -> None:
        super().__init__()
        c1, c2, c3, c4, c5, hidden = scaled(width, 64, 192, 384, 256, 256, 4096)
        stem, pool, side = ((3, 1, 1), 2, 2) if small_stem else ((11, 4, 2), 3, 6)
        self.features = Sequential(
            *(Conv2d(in_channels, c1, *stem), ReLU(), MaxPool2d(pool, 2)),
            *(Conv2d(c1, c2, 5, padding=2), ReLU(), MaxPool2d(pool, 2)),
            *(Conv2d(c2, c3, 3, padding=1), ReLU()),
            *(Conv2d(c3, c4, 3, padding=1), ReLU()),
            *(Conv2d(c4, c5, 3, padding=1), ReLU(), MaxPool2d(pool, 2)),
        )
        self.avgpool = AdaptiveAvgPool2d((side, side))
        self.classifier = Sequential(
            *(Dropout(dropout), Linear(c5 * side * side, hidden), ReLU()),
            *(Dropout(dropout), Linear(hidden, hidden), ReLU()),
            Linear(hidden, num_classes),
        )


def alexnet(**options: Any) -> AlexNet:
    """AlexNet. Takes the options of `AlexNet`."""
    return build("alexnet", AlexNet, **options)


class VGG(_Stack):
    """VGG (Simonyan and Zisserman 2014): five stages of `layers[i]` 3x3 convolutions and a max pool.

    It needs images of 32 pixels or more. `small_head` is a global average and one linear layer,
    in place of the three dense layers that hold most of the parameters.
    """

    def __init__(
        self,
        layers: Sequence[int],
        batch_norm: bool = False,
        num_classes: int = 1000,
        dropout: float = 0.5,
        *,
        in_channels: int = 3,
        width: float = 1.0,
        small_head: bool = False,
    ) -> None:
        super().__init__()
        *widths, hidden = scaled(width, 64, 128, 256, 512, 512, 4096)
        self.features = Sequential()
        for count, channels in zip(layers, widths, strict=True):
            for _ in range(count):
                self.features.append(Conv2d(in_channels, channels, 3, padding=1))
                self.features.extend([BatchNorm2d(channels), ReLU()] if batch_norm else [ReLU()])
                in_channels = channels
            self.features.append(MaxPool2d(2))
        start_convolutions(self.features)

        self.avgpool = AdaptiveAvgPool2d((1, 1) if small_head else (7, 7))
        if small_head:
            self.classifier = Sequential(Linear(in_channels, num_classes))
            return
        self.classifier = Sequential(
            *(Linear(in_channels * 7 * 7, hidden), ReLU(), Dropout(dropout)),
            *(Linear(hidden, hidden), ReLU(), Dropout(dropout)),
            Linear(hidden, num_classes),
        )
        for linear in self.classifier[::3]:
            init.normal_(linear.weight, std=0.01 / width**0.5)  # the same signal at any width
            init.zeros_(linear.bias)


def vgg11(**options: Any) -> VGG:
    """VGG-11. Takes the options of `VGG`."""
    return build("vgg11", VGG, (1, 1, 2, 2, 2), **options)


def vgg11_bn(**options: Any) -> VGG:
    """VGG-11 with batch norm after each convolution."""
    return vgg11(batch_norm=True, **options)


def vgg13(**options: Any) -> VGG:
    """VGG-13. Takes the options of `VGG`."""
    return build("vgg13", VGG, (2, 2, 2, 2, 2), **options)


def vgg13_bn(**options: Any) -> VGG:
    """VGG-13 with batch norm after each convolution."""
    return vgg13(batch_norm=True, **options)


def vgg16(**options: Any) -> VGG:
    """VGG-16. Takes the options of `VGG`."""
    return build("vgg16", VGG, (2, 2, 3, 3, 3), **options)


def vgg16_bn(**options: Any) -> VGG:
    """VGG-16 with batch norm after each convolution."""
    return vgg16(batch_norm=True, **options)


def vgg19(**options: Any) -> VGG:
    """VGG-19. Takes the options of `VGG`."""
    return build("vgg19", VGG, (2, 2, 4, 4, 4), **options)


def vgg19_bn(**options: Any) -> VGG:
    """VGG-19 with batch norm after each convolution."""
    return vgg19(batch_norm=True, **options)

"""GoogLeNet (Szegedy et al. 2014), as torchvision builds it."""

from __future__ import annotations

from typing import Any, NamedTuple

import autograd as ag
import nn.functional as F
from autograd import Tensor
from nn import init
from nn.layers.activation import Dropout
from nn.layers.blocks import ConvBlock, Inception
from nn.layers.convolution import Conv2d
from nn.layers.linear import Linear
from nn.layers.pooling import AdaptiveAvgPool2d, MaxPool2d
from nn.layers.reshaping import Identity
from nn.models.parts import scaled
from nn.models.pretrained import IMAGENET_MEAN, IMAGENET_STD, build
from nn.module import Module


class GoogLeNetOutputs(NamedTuple):
    """What GoogLeNet returns in training, if it has its auxiliary heads."""

    logits: Tensor
    aux_logits2: Tensor
    aux_logits1: Tensor


class AuxiliaryHead(Module):
    """A classifier on a middle layer, which gives the early layers a shorter path to a loss."""

    def __init__(self, in_channels: int, num_classes: int, width: float, dropout: float) -> None:
        super().__init__()
        channels, hidden = scaled(width, 128, 1024)
        self.conv = ConvBlock(in_channels, channels, 1, eps=0.001)
        self.fc1 = Linear(channels * 4 * 4, hidden)
        self.fc2 = Linear(hidden, num_classes)
        self.dropout = Dropout(dropout)

    def forward(self, x: Tensor) -> Tensor:
        x = ag.flatten(self.conv(F.adaptive_avg_pool2d(x, 4)), 1)
        return self.fc2(self.dropout(F.relu(self.fc1(x))))


class GoogLeNet(Module):
    """A stem and nine inception blocks. In training, with `aux_logits`, it returns `GoogLeNetOutputs`.

    The stem divides the image's sides by 8. `small_stem` has a 3x3 first convolution, and keeps them.
    `transform_input` takes images that were normalised for ImageNet to the range from -1 to 1.
    """

    transform_input = False
    aux1: Module | None = None
    aux2: Module | None = None

    def __init__(
        self,
        num_classes: int = 1000,
        aux_logits: bool = True,
        transform_input: bool = False,
        init_weights: bool | None = True,
        *,
        dropout: float = 0.2,
        dropout_aux: float = 0.7,
        in_channels: int = 3,
        width: float = 1.0,
        small_stem: bool = False,
    ) -> None:
        super().__init__()
        first, channels = scaled(width, 64, 192)

        def inception(*branches: int) -> Inception:
            nonlocal channels
            block = Inception(channels, *scaled(width, *branches))
            channels = block.out_channels
            return block

        size, stride = (3, 1) if small_stem else (7, 2)
        self.conv1 = ConvBlock(in_channels, first, size, eps=0.001, stride=stride, padding=size // 2)
        self.maxpool1 = Identity() if small_stem else MaxPool2d(3, 2, ceil_mode=True)
        self.conv2 = ConvBlock(first, first, 1, eps=0.001)
        self.conv3 = ConvBlock(first, channels, 3, eps=0.001, padding=1)
        self.maxpool2 = Identity() if small_stem else MaxPool2d(3, 2, ceil_mode=True)
        self.inception3a = inception(64, 96, 128, 16, 32, 32)
        self.inception3b = inception(128, 128, 192, 32, 96, 64)
        self.maxpool3 = MaxPool2d(3, 2, ceil_mode=True)
        self.inception4a = inception(192, 96, 208, 16, 48, 64)
        self.inception4b = inception(160, 112, 224, 24, 64, 64)
        self.inception4c = inception(128, 128, 256, 24, 64, 64)
        self.inception4d = inception(112, 144, 288, 32, 64, 64)
        self.inception4e = inception(256, 160, 320, 32, 128, 128)
        self.maxpool4 = MaxPool2d(2, 2, ceil_mode=True)
        self.inception5a = inception(256, 160, 320, 32, 128, 128)
        self.inception5b = inception(384, 192, 384, 48, 128, 128)
        self.aux_logits, self.transform_input = aux_logits, transform_input
        if aux_logits:
            self.aux1 = AuxiliaryHead(self.inception4a.out_channels, num_classes, width, dropout_aux)
            self.aux2 = AuxiliaryHead(self.inception4d.out_channels, num_classes, width, dropout_aux)
        self.avgpool = AdaptiveAvgPool2d((1, 1))
        self.dropout = Dropout(dropout)
        self.fc = Linear(channels, num_classes)
        for layer in self.modules():
            if init_weights in (True, None) and isinstance(layer, (Conv2d, Linear)):
                init.normal_(layer.weight, std=0.01 / width**0.5)

    def forward(self, x: Tensor) -> Tensor | GoogLeNetOutputs:
        return self.eager_outputs(*self._forward(self._transform_input(x)))

    def _transform_input(self, x: Tensor) -> Tensor:
        if not self.transform_input:
            return x
        mean, std = (ag.tensor(values, x.dtype)[:, None, None] for values in (IMAGENET_MEAN, IMAGENET_STD))
        return 2 * (x * std + mean) - 1

    def _forward(self, x: Tensor) -> tuple[Tensor, Tensor | None, Tensor | None]:
        x = self.maxpool2(self.conv3(self.conv2(self.maxpool1(self.conv1(x)))))
        early = self.inception4a(self.maxpool3(self.inception3b(self.inception3a(x))))
        late = self.inception4d(self.inception4c(self.inception4b(early)))
        x = self.inception5b(self.inception5a(self.maxpool4(self.inception4e(late))))
        logits = self.fc(self.dropout(ag.flatten(self.avgpool(x), 1)))
        aux2, aux1 = (
            head(features) if self.training and head is not None else None
            for head, features in ((self.aux2, late), (self.aux1, early))
        )
        return logits, aux2, aux1

    def eager_outputs(self, x: Tensor, aux2: Any, aux1: Any) -> Tensor | GoogLeNetOutputs:
        """What `forward` returns, from the three heads' logits."""
        return GoogLeNetOutputs(x, aux2, aux1) if self.training and self.aux_logits else x


def googlenet(**options: Any) -> GoogLeNet:
    """GoogLeNet. Takes the options of `GoogLeNet`."""
    return build("googlenet", GoogLeNet, **options)

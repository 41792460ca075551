"""Residual networks (He et al. 2015): the ImageNet family with torchvision's keys, and the CIFAR family."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import autograd as ag
import nn.functional as F
from autograd import Tensor
from nn import init
from nn.layers.activation import ReLU
from nn.layers.blocks import BasicBlock, Bottleneck, Norm, projection
from nn.layers.containers import Sequential
from nn.layers.convolution import Conv2d
from nn.layers.linear import Linear
from nn.layers.normalization import BatchNorm2d
from nn.layers.pooling import AdaptiveAvgPool2d, MaxPool2d
from nn.layers.reshaping import Flatten, Identity
from nn.models.parts import scaled, start_convolutions
from nn.models.pretrained import build
from nn.module import Module


class ResNet(Module):
    """A stem, four stages of `layers[i]` blocks each, a global average and a linear layer.

    The stem divides the image's sides by 4. `small_stem` is one 3x3 convolution, which keeps them.
    With `zero_init_residual`, each block starts as the identity. `replace_stride_with_dilation` says, for
    each of the last three stages, whether it spreads its kernels in place of halving the image.
    """

    def __init__(
        self,
        block: type[BasicBlock | Bottleneck],
        layers: Sequence[int],
        num_classes: int = 1000,
        zero_init_residual: bool = False,
        groups: int = 1,
        width_per_group: int = 64,
        replace_stride_with_dilation: Sequence[bool] | None = None,
        norm_layer: Norm | None = None,
        *,
        in_channels: int = 3,
        width: float = 1.0,
        small_stem: bool = False,
    ) -> None:
        super().__init__()
        widths, dilated = scaled(width, 64, 128, 256, 512), replace_stride_with_dilation or [False] * 3
        if (len(layers), len(dilated)) != (4, 3):
            raise ValueError(
                f"ResNet needs 4 layers and 3 of replace_stride_with_dilation, not {layers} and {dilated}"
            )
        self._norm_layer, self.groups, self.base_width = norm_layer or BatchNorm2d, groups, width_per_group
        self.inplanes, self.dilation = widths[0], 1  # as the next block will have them
        self.conv1 = Conv2d(in_channels, widths[0], *((3, 1, 1) if small_stem else (7, 2, 3)), bias=False)
        self.bn1 = self._norm_layer(widths[0])
        self.relu = ReLU()
        self.maxpool = Identity() if small_stem else MaxPool2d(3, 2, 1)
        self.layer1 = self._make_layer(block, widths[0], layers[0])
        self.layer2, self.layer3, self.layer4 = (
            self._make_layer(block, inner, count, stride=2, dilate=dilate)
            for inner, count, dilate in zip(widths[1:], layers[1:], dilated, strict=True)
        )
        self.avgpool = AdaptiveAvgPool2d((1, 1))
        self.fc = Linear(widths[-1] * block.expansion, num_classes)
        start_convolutions(self)
        if zero_init_residual:
            blocks = [layer for layer in self.modules() if isinstance(layer, (BasicBlock, Bottleneck))]
            if not blocks:
                raise ValueError("zero_init_residual needs blocks derived from BasicBlock or Bottleneck")
            for each in blocks:
                init.zeros_((each.bn3 if isinstance(each, Bottleneck) else each.bn2).weight)

    def _make_layer(
        self, block: Any, planes: int, blocks: int, stride: int = 1, dilate: bool = False
    ) -> Sequential:
        """One stage. Its first block changes the shape, and still has the dilation of the stage before."""
        outputs, norm, dilation = planes * block.expansion, self._norm_layer, self.dilation
        if dilate:
            self.dilation, stride = dilation * stride, 1
        shortcut = projection(self.inplanes, outputs, stride, norm)
        first = block(self.inplanes, planes, stride, shortcut, self.groups, self.base_width, dilation, norm)
        self.inplanes = outputs
        shared = {"groups": self.groups, "base_width": self.base_width, "dilation": self.dilation}
        return Sequential(
            first, *(block(outputs, planes, **shared, norm_layer=norm) for _ in range(blocks - 1))
        )

    def forward(self, x: Tensor) -> Tensor:
        return self._forward_impl(x)

    def _forward_impl(self, x: Tensor) -> Tensor:
        x = self.maxpool(self.relu(self.bn1(self.conv1(x))))
        x = self.layer4(self.layer3(self.layer2(self.layer1(x))))
        return self.fc(ag.flatten(self.avgpool(x), 1))


def resnet18(**options: Any) -> ResNet:
    """ResNet-18. Takes the options of `ResNet`, and `pretrained=True` or `weights="DEFAULT"`."""
    return build("resnet18", ResNet, BasicBlock, (2, 2, 2, 2), **options)


def resnet34(**options: Any) -> ResNet:
    """ResNet-34. Takes the options of `ResNet`."""
    return build("resnet34", ResNet, BasicBlock, (3, 4, 6, 3), **options)


def resnet50(**options: Any) -> ResNet:
    """ResNet-50. Takes the options of `ResNet`, and `pretrained=True` or `weights="DEFAULT"`."""
    return build("resnet50", ResNet, Bottleneck, (3, 4, 6, 3), **options)


def resnet101(**options: Any) -> ResNet:
    """ResNet-101. Takes the options of `ResNet`."""
    return build("resnet101", ResNet, Bottleneck, (3, 4, 23, 3), **options)


def resnet152(**options: Any) -> ResNet:
    """ResNet-152. Takes the options of `ResNet`."""
    return build("resnet152", ResNet, Bottleneck, (3, 8, 36, 3), **options)


class PaddedShortcut(Module):
    """A shortcut without parameters: every second pixel, with `added` channels of zeros."""

    __shown__ = ("added",)

    def __init__(self, added: int) -> None:
        super().__init__()
        self.added = added

    def forward(self, x: Tensor) -> Tensor:
        return F.pad(x[:, :, ::2, ::2], (0, 0, 0, 0, self.added // 2, self.added - self.added // 2))


def cifar_resnet(
    depth: int = 20,
    skips: bool = True,
    *,
    num_classes: int = 10,
    in_channels: int = 3,
    width: float = 1.0,
    projections: bool = False,
) -> Sequential:
    """The paper's network for 32x32 images, of 6n + 2 layers. `skips=False` gives its plain twin.

    Shortcuts that change shape pad with zeros, so the twins have the same parameters.
    With `projections` they are 1x1 convolutions with batch norm.
    """
    if depth < 8 or depth % 6 != 2:
        raise ValueError(f"cifar_resnet: the depth must be 6n + 2 (8, 14, 20, 32, 56, ...), not {depth}")
    widths = scaled(width, 16, 32, 64)
    channels = widths[0]
    stem = Conv2d(in_channels, channels, 3, padding=1, bias=False)
    model = Sequential({"conv1": stem, "bn1": BatchNorm2d(channels), "relu": ReLU()})
    for number, inner in enumerate(widths, 1):
        shortcut = None if number == 1 or projections or not skips else PaddedShortcut(inner - channels)
        first = BasicBlock(channels, inner, 1 if number == 1 else 2, shortcut, skip=skips)
        rest = (BasicBlock(inner, inner, skip=skips) for _ in range(depth // 6 - 1))
        model.add_module(f"layer{number}", Sequential(first, *rest))
        channels = inner
    model.avgpool, model.flatten, model.fc = AdaptiveAvgPool2d(1), Flatten(), Linear(channels, num_classes)
    start_convolutions(model)
    return model

"""Networks that give (batch, classes, height, width) logits: a class for every pixel."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

import autograd as ag
import nn.functional as F
from autograd import Tensor
from nn.layers.blocks import ConvBlock
from nn.layers.containers import ModuleList, Sequential
from nn.layers.convolution import Conv2d, ConvTranspose2d
from nn.module import Module


def _two_convolutions(in_channels: int, out_channels: int) -> Sequential:
    return Sequential(
        *(ConvBlock(inputs, out_channels, 3, padding=1) for inputs in (in_channels, out_channels))
    )


class _Pyramid(Module):
    """The way down: a level for each width, each at half the resolution of the one before."""

    def __init__(self, in_channels: int, widths: Sequence[int]) -> None:
        super().__init__()
        if not widths:
            raise ValueError(f"{type(self).__name__} needs at least one width")
        self.down = ModuleList(
            itertools.starmap(_two_convolutions, itertools.pairwise([in_channels, *widths]))
        )

    def levels(self, x: Tensor) -> list[Tensor]:
        """The features of each level, finest first."""
        features: list[Tensor] = []
        for stage in self.down:
            features.append(stage(F.max_pool2d(features[-1], 2, ceil_mode=True) if features else x))
        return features


def _cropped(x: Tensor, like: Tensor) -> Tensor:
    """A side that was odd comes back from halving and doubling one pixel longer."""
    rows, columns = like.shape[-2:]
    fits = x.shape[-2:] == (rows, columns) and not ag.onnx.is_in_onnx_export()  # which serves any size
    return x if fits else x[..., :rows, :columns]


class UNet(_Pyramid):
    """U-Net (Ronneberger et al. 2015): on the way up, each level joins its twin from the way down."""

    def __init__(self, in_channels: int, num_classes: int, widths: Sequence[int]) -> None:
        super().__init__(in_channels, widths)
        steps = list(itertools.pairwise(reversed(widths)))
        self.up = ModuleList(ConvTranspose2d(coarse, fine, 2, stride=2) for coarse, fine in steps)
        self.merge = ModuleList(_two_convolutions(2 * fine, fine) for _, fine in steps)
        self.head = Conv2d(widths[0], num_classes, 1)

    def forward(self, x: Tensor) -> Tensor:
        *skips, x = self.levels(x)
        for up, merge, skip in zip(self.up, self.merge, reversed(skips), strict=True):
            x = merge(ag.cat([skip, _cropped(up(x), skip)], 1))
        return self.head(x)


class FCN(_Pyramid):
    """A fully convolutional network (Long et al. 2015): each level's class scores, upsampled and summed."""

    def __init__(self, in_channels: int, num_classes: int, widths: Sequence[int]) -> None:
        super().__init__(in_channels, widths)
        self.score = ModuleList(Conv2d(width, num_classes, 1) for width in widths)

    def forward(self, x: Tensor) -> Tensor:
        *finer, total = (score(level) for score, level in zip(self.score, self.levels(x), strict=True))
        for scores in reversed(finer):
            total = scores + _cropped(F.interpolate(total, scale_factor=2, mode="bilinear"), scores)
        return total


def unet(in_channels: int = 3, num_classes: int = 2, widths: Sequence[int] = (32, 64, 128)) -> UNet:
    """A U-Net with a level for each width, for images of any size."""
    return UNet(in_channels, num_classes, widths)


def fcn(in_channels: int = 3, num_classes: int = 2, widths: Sequence[int] = (32, 64, 128)) -> FCN:
    """An FCN with a level for each width, for images of any size."""
    return FCN(in_channels, num_classes, widths)

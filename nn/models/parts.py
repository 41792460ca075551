"""What several models share."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence

from nn import init
from nn.layers.activation import ReLU
from nn.layers.convolution import Conv2d
from nn.layers.linear import Linear
from nn.module import Module

ImageSize = int | Sequence[int]


def sides(model: str, image_size: ImageSize, smallest: int) -> tuple[int, int]:
    """The (height, width) of an image, which must be large enough for the model."""
    height, width = image_size if isinstance(image_size, Sequence) else (image_size, image_size)
    if min(height, width) < smallest:
        raise ValueError(
            f"{model} needs images of at least {smallest}x{smallest} pixels, not {height}x{width}"
        )
    return height, width


def scaled(width: float, *channels: int) -> list[int]:
    """Channel counts times a model's `width`."""
    if not width > 0:
        raise ValueError(f"width must be positive, not {width}")
    return [max(1, round(count * width)) for count in channels]


def dense_layers(sizes: Sequence[int], activation: Callable[[], Module] = ReLU) -> list[Module]:
    """Linear layers from each size to the next, with an activation between them."""
    layers: list[Module] = []
    for inputs, outputs in itertools.pairwise(sizes):
        layers += [Linear(inputs, outputs), activation()]
    return layers[:-1]


def start_convolutions(model: Module) -> None:
    """Give every convolution the start of He et al. (2015), which keeps gradients' size through ReLUs."""
    for layer in model.modules():
        if isinstance(layer, Conv2d):
            init.kaiming_normal_(layer.weight, mode="fan_out", nonlinearity="relu")
            if layer.bias is not None:
                init.zeros_(layer.bias)

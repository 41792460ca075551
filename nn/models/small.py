"""Classifiers that train in seconds or minutes."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from nn.layers.activation import Dropout, ReLU
from nn.layers.blocks import ConvBlock
from nn.layers.containers import Sequential
from nn.layers.convolution import Conv2d
from nn.layers.linear import Linear
from nn.layers.pooling import MaxPool2d
from nn.layers.reshaping import Flatten
from nn.models.parts import ImageSize, dense_layers, scaled, sides
from nn.module import Module

SMALLEST_LENET, SMALLEST_CNN = 12, 4


def mlp(
    in_features: int = 784,
    hidden: Sequence[int] = (512, 256),
    num_classes: int = 10,
    *,
    activation: Callable[[], Module] = ReLU,
) -> Sequential:
    """A multilayer perceptron, which flattens each example first."""
    return Sequential(Flatten(), *dense_layers([in_features, *hidden, num_classes], activation))


def lenet5(
    num_classes: int = 10, *, in_channels: int = 1, image_size: ImageSize = 28, width: float = 1.0
) -> Sequential:
    """LeNet-5 (LeCun et al. 1998) as it is built today, with ReLU and max pooling."""
    rows, columns = ((side // 2 - 4) // 2 for side in sides("lenet5", image_size, SMALLEST_LENET))
    first, second, *hidden = scaled(width, 6, 16, 120, 84)
    return Sequential(
        *(Conv2d(in_channels, first, 5, padding=2), ReLU(), MaxPool2d(2)),
        *(Conv2d(first, second, 5), ReLU(), MaxPool2d(2)),
        Flatten(),
        *dense_layers([second * rows * columns, *hidden, num_classes]),
    )


def cnn(
    num_classes: int = 10,
    *,
    in_channels: int = 1,
    image_size: ImageSize = 28,
    width: float = 1.0,
    dropout: float = 0.0,
) -> Sequential:
    """Stages of two 3x3 convolutions with batch norm and a max pool, then two linear layers.

    There are as many stages as bring the image's shorter side under 8 pixels, and at least one.
    """
    rows, columns = sides("cnn", image_size, SMALLEST_CNN)
    channels, most, hidden = scaled(width, 32, 128, 128)
    layers: list[Module] = []
    while not layers or min(rows, columns) >= 8:
        layers += [
            ConvBlock(in_channels, channels, 3, padding=1),
            ConvBlock(channels, channels, 3, padding=1),
        ]
        layers.append(MaxPool2d(2))
        in_channels, channels, rows, columns = channels, min(2 * channels, most), rows // 2, columns // 2
    layers += [Flatten(), Linear(in_channels * rows * columns, hidden), ReLU()]
    return Sequential(*layers, Dropout(dropout), Linear(hidden, num_classes))

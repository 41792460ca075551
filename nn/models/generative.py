"""Networks that make images from short codes: autoencoders and a GAN."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

from autograd import Tensor
from nn import init
from nn.layers.activation import LeakyReLU, ReLU, Sigmoid, Tanh
from nn.layers.containers import Sequential
from nn.layers.convolution import Conv2d, ConvTranspose2d
from nn.layers.linear import Linear
from nn.layers.normalization import BatchNorm2d
from nn.layers.reshaping import Flatten, Unflatten
from nn.models.parts import ImageSize, dense_layers, scaled, sides
from nn.module import Module

Shape = tuple[int, int, int]  # channels, height, width


class Autoencoder(Module):
    """`decoder(encoder(x))`, in the shape of x."""

    def __init__(self, encoder: Module, decoder: Module) -> None:
        super().__init__()
        self.encoder, self.decoder = encoder, decoder

    def forward(self, x: Tensor) -> Tensor:
        return self.decoder(self.encoder(x)).reshape(x.shape)


def autoencoder(in_features: int = 784, hidden: Sequence[int] = (256,), latent: int = 32) -> Autoencoder:
    """A dense autoencoder for values between 0 and 1."""
    sizes = [in_features, *hidden, latent]
    encoder = Sequential(Flatten(), *dense_layers(sizes))
    return Autoencoder(encoder, Sequential(*dense_layers(sizes[::-1]), Sigmoid()))


def _halvings(model: str, channels: int, image_size: ImageSize, width: float) -> list[Shape]:
    """The image's shape, then that of each feature map, until the shorter side is under 8."""
    shapes = [(channels, *sides(model, image_size, 4))]
    while len(shapes) == 1 or min(shapes[-1][1:]) >= 8:
        _, rows, columns = shapes[-1]
        shapes.append((scaled(width, min(16 << len(shapes), 256))[0], rows // 2, columns // 2))
    return shapes


def _shrinking(shapes: list[Shape], outputs: int, batch_norm: bool) -> Sequential:
    layers = Sequential()
    for fine, coarse in itertools.pairwise(shapes):
        normalized = batch_norm and len(layers) > 0
        layers.append(Conv2d(fine[0], coarse[0], 4, stride=2, padding=1, bias=not normalized))
        layers.extend([BatchNorm2d(coarse[0]), LeakyReLU(0.2)] if normalized else [LeakyReLU(0.2)])
    return layers.extend([Flatten(), Linear(math.prod(shapes[-1]), outputs)])


def _growing(inputs: int, shapes: list[Shape], batch_norm: bool) -> Sequential:
    layers = Sequential(Flatten(), Linear(inputs, math.prod(shapes[-1])), Unflatten(1, shapes[-1]))
    for coarse, fine in itertools.pairwise(reversed(shapes)):
        layers.extend([BatchNorm2d(coarse[0]), ReLU()] if batch_norm else [ReLU()])
        odd = fine[1] % 2, fine[2] % 2
        layers.append(ConvTranspose2d(coarse[0], fine[0], 4, stride=2, padding=1, output_padding=odd))
    return layers


def conv_autoencoder(
    in_channels: int = 1, image_size: ImageSize = 28, latent: int = 32, width: float = 1.0
) -> Autoencoder:
    """An autoencoder of strided and transposed convolutions, for pixels between 0 and 1."""
    shapes = _halvings("conv_autoencoder", in_channels, image_size, width)
    return Autoencoder(_shrinking(shapes, latent, False), _growing(latent, shapes, False).append(Sigmoid()))


class GAN(NamedTuple):
    """The two players of a generative adversarial network."""

    generator: Sequential
    discriminator: Sequential


def dcgan(
    latent: int = 100,
    channels: int = 1,
    image_size: ImageSize = 28,
    width: float = 1.0,
    batch_norm: bool = True,
) -> GAN:
    """A DCGAN (Radford et al. 2015): a generator and a discriminator.

    They take (batch, latent) noise to pixels in [-1, 1], and images to (batch, 1) logits.
    `batch_norm=False` takes batch norm out of the discriminator, as a gradient penalty requires.
    """
    shapes = _halvings("dcgan", channels, image_size, width)
    pair = GAN(_growing(latent, shapes, True).append(Tanh()), _shrinking(shapes, 1, batch_norm))
    for layer in itertools.chain(*pair):
        if isinstance(layer, (Conv2d, ConvTranspose2d, Linear)):
            init.normal_(layer.weight, std=0.02)
    return pair

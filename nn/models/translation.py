"""CycleGAN (Zhu et al. 2017), which learns to translate between two domains of images without pairs."""

from __future__ import annotations

import itertools

import autograd as ag
import nn.functional as F
from autograd import Tensor
from nn import init
from nn.layers.activation import LeakyReLU, ReLU, Tanh
from nn.layers.containers import Sequential
from nn.layers.convolution import Conv2d, ConvTranspose2d
from nn.layers.normalization import InstanceNorm2d
from nn.models.parts import scaled
from nn.module import Module


def _mirrored(inputs: int, outputs: int, kernel_size: int) -> Conv2d:
    """Zeros at the border would show as a frame in the generated image."""
    return Conv2d(inputs, outputs, kernel_size, padding=kernel_size // 2, padding_mode="reflect")


def _normalized(layer: Conv2d | ConvTranspose2d) -> list[Module]:
    return [layer, InstanceNorm2d(layer.out_channels)]


def _started(model: Sequential) -> Sequential:
    for layer in model.modules():
        if isinstance(layer, (Conv2d, ConvTranspose2d)):
            init.normal_(layer.weight, std=0.02)
            if layer.bias is not None:
                init.zeros_(layer.bias)
    return model


class _Residual(Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        first, second = (_normalized(_mirrored(channels, channels, 3)) for _ in range(2))
        self.change = Sequential(*first, ReLU(), *second)

    def forward(self, x: Tensor) -> Tensor:
        return x + self.change(x)


def residual_generator(
    in_channels: int = 3, out_channels: int = 3, width: float = 1.0, blocks: int = 9, halvings: int = 2
) -> Sequential:
    """Images to images in [-1, 1]: strided convolutions, residual blocks, and transposed convolutions.

    The result has the input's height and width, rounded up to multiples of 2 ** `halvings`.
    """
    channels = scaled(width, *[64 << level for level in range(halvings + 1)])
    layers = [*_normalized(_mirrored(in_channels, channels[0], 7)), ReLU()]
    for fine, coarse in itertools.pairwise(channels):
        layers += [*_normalized(Conv2d(fine, coarse, 3, stride=2, padding=1)), ReLU()]
    layers += [_Residual(channels[-1]) for _ in range(blocks)]
    for coarse, fine in itertools.pairwise(reversed(channels)):
        layers += [*_normalized(ConvTranspose2d(coarse, fine, 3, 2, padding=1, output_padding=1)), ReLU()]
    return _started(Sequential(*layers, _mirrored(channels[0], out_channels, 7), Tanh()))


def patch_discriminator(in_channels: int = 3, width: float = 1.0, halvings: int = 3) -> Sequential:
    """Images to a (batch, 1, rows, columns) map of scores, one for each patch (Isola et al. 2017).

    A patch has 16, 34 or 70 pixels a side, with 1, 2 or 3 `halvings`.
    """
    channels = scaled(width, *[min(64 << level, 512) for level in range(halvings + 1)])
    layers = Sequential()
    for level, (inputs, outputs) in enumerate(itertools.pairwise([in_channels, *channels])):
        convolution = Conv2d(inputs, outputs, 4, stride=2 if level < halvings else 1, padding=1)
        layers.extend([*(_normalized(convolution) if level else [convolution]), LeakyReLU(0.2)])
    return _started(layers.append(Conv2d(channels[-1], 1, 4, padding=1)))


def _miss(scores: Tensor, target: float) -> Tensor:
    """The least-squares GAN's loss (Mao et al. 2017), where 1 means real and 0 generated."""
    return (scores - target).square().mean()


class CycleGAN(Module):
    """Two generators, `to_a` and `to_b`, and a discriminator for each of the domains a and b.

    Called on a batch of each domain, it gives the fakes of each: `to_a(b), to_b(a)`.
    """

    def __init__(self, to_a: Module, to_b: Module, discriminator_a: Module, discriminator_b: Module) -> None:
        super().__init__()
        self.to_a, self.to_b = to_a, to_b
        self.discriminator_a, self.discriminator_b = discriminator_a, discriminator_b

    def forward(self, a: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
        return self.to_a(b), self.to_b(a)

    def generator_parameters(self) -> list[Tensor]:
        """What `generator_losses` should train."""
        return [*self.to_a.parameters(), *self.to_b.parameters()]

    def discriminator_parameters(self) -> list[Tensor]:
        """What `discriminator_loss` should train."""
        return [*self.discriminator_a.parameters(), *self.discriminator_b.parameters()]

    def generator_losses(
        self, a: Tensor, b: Tensor, fake_a: Tensor, fake_b: Tensor, cycle: float = 10.0, identity: float = 5.0
    ) -> dict[str, Tensor]:
        """The weighted terms "adversarial", "cycle" and "identity", which add up to the generators' loss.

        Domains with different numbers of channels need `identity=0`, which leaves that term out.
        """
        losses = {
            "adversarial": _miss(self.discriminator_a(fake_a), 1) + _miss(self.discriminator_b(fake_b), 1),
            "cycle": cycle * (F.l1_loss(self.to_a(fake_b), a) + F.l1_loss(self.to_b(fake_a), b)),
        }
        if identity:
            losses["identity"] = identity * (F.l1_loss(self.to_a(a), a) + F.l1_loss(self.to_b(b), b))
        return losses

    def discriminator_loss(self, a: Tensor, b: Tensor, fake_a: Tensor, fake_b: Tensor) -> Tensor:
        """Both discriminators' loss, halved so that they learn more slowly than the generators."""
        of_a = _miss(self.discriminator_a(a), 1) + _miss(self.discriminator_a(fake_a.detach()), 0)
        of_b = _miss(self.discriminator_b(b), 1) + _miss(self.discriminator_b(fake_b.detach()), 0)
        return (of_a + of_b) / 2


def cyclegan(
    channels: int = 3, width: float = 1.0, blocks: int = 9, halvings: int = 2, patch_halvings: int = 3
) -> CycleGAN:
    """A `CycleGAN` of `residual_generator`s and `patch_discriminator`s; by default, the paper's."""
    to_a, to_b = (residual_generator(channels, channels, width, blocks, halvings) for _ in range(2))
    return CycleGAN(to_a, to_b, *[patch_discriminator(channels, width, patch_halvings) for _ in range(2)])


class ImagePool:
    """Earlier fakes, so that a discriminator does not forget them (Shrivastava et al. 2017).

    Call it on a batch. It keeps the first `size` images. From then on it swaps each image, with probability
    1/2, for a random one of those that it holds. The result is detached.
    """

    def __init__(self, size: int = 50) -> None:
        if size < 0:
            raise ValueError(f"an image pool's size cannot be negative, as {size} is")
        self.size = size
        self.images: list[Tensor] = []

    def __call__(self, images: Tensor) -> Tensor:
        if not self.size or not len(images):
            return images.detach()
        batch = list(images.detach())
        for i, place in enumerate(ag.randint(2 * self.size, (len(batch),)).tolist()):
            if len(self.images) < self.size:
                self.images.append(batch[i].clone())
            elif place < self.size:
                batch[i], self.images[place] = self.images[place], batch[i].clone()
        return ag.stack(batch)

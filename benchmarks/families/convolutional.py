"""Convolutional networks other than the classic ones."""
# mypy: disable-error-code="name-defined"

from typing import Any

import numpy as np
from numpy.random import Generator

from benchmarks.families.family import Family, Task, mlp, normal

GROUPS, LEVELS, LATENTS = 8, 256, 100
FREQUENCIES = 10000 ** -np.linspace(0, 1, 16, dtype=np.float32)
# MobileNetV2's stages: the expansion, the channels, the blocks, and the first one's stride.
_STAGES = (
    (1, 16, 1, 1),
    (6, 24, 2, 2),
    (6, 32, 3, 2),
    (6, 64, 4, 2),
    (6, 96, 3, 1),
    (6, 160, 3, 2),
    (6, 320, 1, 1),
)
MOBILE_BLOCKS = [
    (expansion, channels, 1 if block else stride)
    for expansion, channels, blocks, stride in _STAGES
    for block in range(blocks)
]


def _classification(torch: Any, model: Any, inputs: np.ndarray, labels: np.ndarray) -> Task:
    return Task(model, [inputs, labels], {"": lambda x, y: torch.nn.functional.cross_entropy(model(x), y)})


def diffusion(torch: Any, rng: Generator, batch: int, side: int, width: int) -> Task:
    """A U-Net of two levels that predicts the noise in an image, given the time."""
    nn, F, frequencies = torch.nn, torch.nn.functional, torch.tensor(FREQUENCIES)

    class Block(nn.Module):
        def __init__(self, inputs: int, outputs: int) -> None:
            super().__init__()
            self.norm1, self.conv1 = nn.GroupNorm(GROUPS, inputs), nn.Conv2d(inputs, outputs, 3, padding=1)
            self.norm2, self.conv2 = nn.GroupNorm(GROUPS, outputs), nn.Conv2d(outputs, outputs, 3, padding=1)
            self.time = nn.Linear(4 * width, outputs)
            self.skip = nn.Identity() if inputs == outputs else nn.Conv2d(inputs, outputs, 1)

        def forward(self, x: Any, time: Any) -> Any:
            h = self.conv1(F.silu(self.norm1(x))) + self.time(F.silu(time))[:, :, None, None]
            return self.conv2(F.silu(self.norm2(h))) + self.skip(x)

    class UNet(nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.time = mlp(nn, nn.SiLU, 2 * len(FREQUENCIES), 4 * width, 4 * width)
            self.stem, self.shrink = nn.Conv2d(3, width, 3, padding=1), nn.Conv2d(width, width, 3, 2, 1)
            self.top, self.down = Block(width, width), Block(width, 2 * width)
            self.middle, self.up = Block(2 * width, 2 * width), Block(3 * width, width)
            self.norm, self.head = nn.GroupNorm(GROUPS, width), nn.Conv2d(width, 3, 3, padding=1)

        def forward(self, x: Any, t: Any) -> Any:
            angles = t[:, None] * frequencies
            time = self.time(torch.cat([angles.sin(), angles.cos()], 1))
            top = self.top(self.stem(x), time)
            low = self.middle(self.down(self.shrink(top), time), time)
            x = self.up(torch.cat([F.interpolate(low, scale_factor=2), top], 1), time)
            return self.head(F.silu(self.norm(x)))

    def loss(images: Any, noise: Any, t: Any, signal: Any) -> Any:
        signal = signal[:, None, None, None]
        return F.mse_loss(model(signal.sqrt() * images + (1 - signal).sqrt() * noise, t), noise)

    model, t = UNet(), rng.integers(1000, size=batch).astype(np.float32)
    return Task(model, [*normal(rng, 2, batch, 3, side, side), t, np.cos(t / 2000 * np.pi) ** 2], {"": loss})


def volumes(torch: Any, rng: Generator, batch: int, side: int, width: int) -> Task:
    """A classifier of scans: three stages of 3-d convolution, batch norm and pooling."""
    nn = torch.nn
    stages = (
        nn.Sequential(
            nn.Conv3d(a, b, 3, padding=1, bias=False), nn.BatchNorm3d(b), nn.ReLU(), nn.MaxPool3d(2)
        )
        for a, b in ((1, width), (width, 2 * width), (2 * width, 4 * width))
    )
    model = nn.Sequential(
        nn.Sequential(*stages), nn.AdaptiveAvgPool3d(1), nn.Flatten(), nn.Linear(4 * width, 4)
    )
    return _classification(torch, model, normal(rng, batch, 1, side, side, side), rng.integers(4, size=batch))


def _mobilenet_v2(nn: Any, classes: int) -> Any:
    def unit(inputs: int, outputs: int, size: int = 1, stride: int = 1, groups: int = 1) -> Any:
        conv = nn.Conv2d(inputs, outputs, size, stride, size // 2, groups=groups, bias=False)
        return nn.Sequential(conv, nn.BatchNorm2d(outputs), nn.ReLU6())

    class Block(nn.Module):
        def __init__(self, inputs: int, expansion: int, outputs: int, stride: int) -> None:
            super().__init__()
            hidden, self.adds = inputs * expansion, stride == 1 and inputs == outputs
            self.expand = unit(inputs, hidden) if expansion > 1 else nn.Identity()
            self.depthwise, self.project = unit(hidden, hidden, 3, stride, hidden), unit(hidden, outputs)[:2]

        def forward(self, x: Any) -> Any:
            y = self.project(self.depthwise(self.expand(x)))
            return x + y if self.adds else y

    inputs = [32, *(channels for _, channels, _ in MOBILE_BLOCKS)]
    blocks = nn.Sequential(*(Block(n, *block) for n, block in zip(inputs, MOBILE_BLOCKS, strict=False)))
    head = nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(1280, classes)
    return nn.Sequential(unit(3, 32, 3, 2), blocks, unit(inputs[-1], 1280), *head)


def mobilenet(torch: Any, rng: Generator, batch: int, side: int) -> Task:
    """MobileNetV2."""
    images, labels = normal(rng, batch, 3, side, side), rng.integers(100, size=batch)
    # At the usual rate, fifty batch norms amplify rounding until PyTorch's two layouts differ by a quarter.
    return _classification(torch, _mobilenet_v2(torch.nn, 100), images, labels)._replace(learning_rate=1e-8)


def mobilenet_inference(torch: Any, rng: Generator, side: int) -> Task:
    """MobileNetV2 on one image."""
    return Task(_mobilenet_v2(torch.nn, 1000), [normal(rng, 1, 3, side, side)])


def convnext(torch: Any, rng: Generator, batch: int, side: int, width: int) -> Task:
    """Two stages of two ConvNeXt blocks."""
    nn = torch.nn

    class ChannelNorm(nn.LayerNorm):
        def forward(self, x: Any) -> Any:
            return super().forward(x.permute(0, 2, 3, 1)).permute(0, 3, 1, 2)

    class Block(nn.Module):
        def __init__(self, channels: int) -> None:
            super().__init__()
            self.depthwise = nn.Conv2d(channels, channels, 7, padding=3, groups=channels)
            self.norm, self.mlp = nn.LayerNorm(channels), mlp(nn, nn.GELU, channels, 4 * channels, channels)
            self.scale = nn.Parameter(torch.ones(channels))

        def forward(self, x: Any) -> Any:
            y = self.scale * self.mlp(self.norm(self.depthwise(x).permute(0, 2, 3, 1)))
            return x + y.permute(0, 3, 1, 2)

    wide = 2 * width
    model = nn.Sequential(
        nn.Sequential(nn.Conv2d(3, width, 4, 4), ChannelNorm(width), Block(width), Block(width)),
        nn.Sequential(ChannelNorm(width), nn.Conv2d(width, wide, 2, 2), Block(wide), Block(wide)),
        nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.LayerNorm(wide), nn.Linear(wide, 100)),
    )
    return _classification(torch, model, normal(rng, batch, 3, side, side), rng.integers(100, size=batch))


def dcgan(torch: Any, rng: Generator, batch: int, width: int) -> Task:
    """A turn of the discriminator, then one of the generator, on 32x32 images."""
    nn, bce = torch.nn, torch.nn.functional.binary_cross_entropy_with_logits

    def up(inputs: int, outputs: int, stride: int = 2, padding: int = 1) -> Any:
        conv = nn.ConvTranspose2d(inputs, outputs, 4, stride, padding, bias=False)
        return nn.Sequential(conv, nn.BatchNorm2d(outputs), nn.ReLU())

    def down(inputs: int, outputs: int) -> Any:
        conv = nn.Conv2d(inputs, outputs, 4, 2, 1, bias=False)
        return nn.Sequential(conv, nn.BatchNorm2d(outputs), nn.LeakyReLU(0.2))

    widen = up(LATENTS, 4 * width, 1, 0), up(4 * width, 2 * width), up(2 * width, width)
    generator = nn.Sequential(*widen, nn.ConvTranspose2d(width, 3, 4, 2, 1), nn.Tanh())
    narrow = down(width, 2 * width), down(2 * width, 4 * width)
    critic = nn.Sequential(
        nn.Conv2d(3, width, 4, 2, 1), nn.LeakyReLU(0.2), *narrow, nn.Conv2d(4 * width, 1, 4)
    )

    def critic_loss(images: Any, noise: Any, _: Any) -> Any:
        with torch.no_grad():
            fakes = generator(noise[:, :, None, None])
        real, fake = critic(images), critic(fakes)
        return bce(real, torch.ones_like(real)) + bce(fake, torch.zeros_like(fake))

    def generator_loss(images: Any, _: Any, noise: Any) -> Any:
        fake = critic(generator(noise[:, :, None, None]))
        return bce(fake, torch.ones_like(fake))

    data = np.tanh(normal(rng, batch, 3, 32, 32)), *normal(rng, 2, batch, LATENTS)
    model = nn.ModuleDict({"critic": critic, "generator": generator})
    return Task(model, data, {"critic": critic_loss, "generator": generator_loss})


def wavenet(torch: Any, rng: Generator, batch: int, samples: int, layers: int, width: int) -> Task:
    """Gated, dilated, causal convolutions with skip connections, which predict the next sample."""
    nn = torch.nn

    class Layer(nn.Module):
        def __init__(self, dilation: int) -> None:
            super().__init__()
            self.dilation, self.conv = dilation, nn.Conv1d(width, 2 * width, 2, dilation=dilation)
            self.out = nn.Conv1d(width, 3 * width, 1)

        def forward(self, x: Any) -> Any:
            signal, gate = self.conv(nn.functional.pad(x, (self.dilation, 0))).chunk(2, 1)
            residual, skip = self.out(torch.tanh(signal) * torch.sigmoid(gate)).split([width, 2 * width], 1)
            return x + residual, skip

    class WaveNet(nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.embed = nn.Embedding(LEVELS, width)
            self.layers = nn.ModuleList(Layer(2**i) for i in range(layers))
            mix, predict = nn.Conv1d(2 * width, 2 * width, 1), nn.Conv1d(2 * width, LEVELS, 1)
            self.head = nn.Sequential(nn.ReLU(), mix, nn.ReLU(), predict)

        def forward(self, sound: Any) -> Any:
            x, skips = self.embed(sound).transpose(1, 2), 0
            for layer in self.layers:
                x, skip = layer(x)
                skips = skips + skip
            return self.head(skips)

    sound = rng.integers(LEVELS, size=(batch, samples + 1))
    return _classification(torch, WaveNet(), sound[:, :-1].copy(), sound[:, 1:].copy())


# Rounding flips a few ReLUs, and each flip moves the gradients.
_FLIPS = 0.05
FAMILIES = [
    Family("MobileNet, one image", "inference", mobilenet_inference, {"side": (160, 192, 224)}, infers=True),
    Family(
        "diffusion U-Net",
        "conv nets",
        diffusion,
        {"batch": (6, 8, 12), "side": (28, 32), "width": (32, 40, 48)},
    ),
    Family("3-d", "conv nets", volumes, {"batch": (2, 3, 4), "side": (24, 32), "width": (8, 12, 16)}, _FLIPS),
    Family("MobileNet", "conv nets", mobilenet, {"batch": (6, 8, 12), "side": (64, 80, 96)}, _FLIPS),
    Family(
        "ConvNeXt", "conv nets", convnext, {"batch": (8, 12, 16), "side": (56, 64), "width": (40, 48, 64)}
    ),
    Family("DCGAN", "conv nets", dcgan, {"batch": (16, 24, 32), "width": (24, 32, 48)}, _FLIPS),
    Family(
        "WaveNet",
        "conv nets",
        wavenet,
        {"batch": (2, 3, 4), "samples": range(1500, 2501), "layers": (7, 8, 9), "width": (24, 32, 48)},
        _FLIPS,
    ),
]

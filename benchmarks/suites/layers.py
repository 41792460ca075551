"""Single layers: the forward pass and each gradient, through each library's public interface."""

import argparse
import inspect
from collections.abc import Callable, Iterator

from benchmarks import networks
from benchmarks.harness import Case
from benchmarks.networks import Layer, Workload
from benchmarks.peers import PARTS
from benchmarks.suites.training import AS_FAST_AS_PYTORCH, entrants

SHAPE_HELP = """shapes for --shape:
  "conv NxCxHxW out=K [kernel=3 stride=1 pad=kernel//2 dilation=1 groups=1]"
  "maxpool NxCxHxW [kernel=2 stride=kernel pad=0]", and "avgpool" likewise
  "batchnorm NxCxHxW"
  "matmul MxK out=N\""""

# The layers of the models suite, then the kinds of convolution that those lack.
SHAPES = """
conv 128x1x28x28 out=6 kernel=5
conv 128x6x14x14 out=16 kernel=5 pad=0
conv 32x3x32x32 out=64
conv 32x64x32x32 out=64
conv 32x128x16x16 out=128
conv 32x256x8x8 out=256
conv 32x512x4x4 out=512
conv 64x512x2x2 out=512
conv 32x64x32x32 out=128 stride=2
conv 32x64x32x32 out=128 kernel=1 stride=2
conv 8x96x64x64 out=32
conv 1x3x224x224 out=64 kernel=7 stride=2
conv 1x64x56x56 out=64
conv 1x512x7x7 out=512
conv 16x256x14x14 out=512 kernel=1
conv 16x96x28x28 out=96 groups=96
conv 16x128x14x14 out=128 groups=4
conv 8x64x33x33 out=64 pad=2 dilation=2
conv 7x37x29x23 out=51
maxpool 128x1x28x28
maxpool 128x6x28x28
maxpool 128x16x10x10
maxpool 64x64x32x32
maxpool 1x64x112x112 kernel=3 stride=2 pad=1
avgpool 128x1x28x28
avgpool 128x6x28x28
avgpool 64x64x32x32
avgpool 16x37x29x29 kernel=3 stride=1 pad=1
avgpool 32x512x7x7 kernel=7
batchnorm 128x6x28x28
batchnorm 32x64x32x32
batchnorm 32x512x4x4
matmul 128x784 out=512
matmul 128x256 out=10
matmul 1x512 out=1000
matmul 1024x1024 out=1024
""".strip().splitlines()


def _conv(
    channels: int,
    out: int,
    kernel: int = 3,
    stride: int = 1,
    pad: int = -1,
    dilation: int = 1,
    groups: int = 1,
) -> Layer:
    if channels % groups or out % groups:
        raise ValueError("groups must divide both channel counts")
    return networks.conv(
        channels, out, kernel, stride, kernel // 2 if pad < 0 else pad, dilation, groups, False
    )


def _pool(kind: str) -> Callable[..., Layer]:
    return lambda channels, kernel=2, stride=0, pad=0: networks.pool(kind, kernel, stride or kernel, pad)


_KINDS: dict[str, Callable[..., Layer]] = {
    "conv": _conv,
    "maxpool": _pool("Max"),
    "avgpool": _pool("Avg"),
    "batchnorm": networks.norm,
    "matmul": lambda channels, out: networks.linear(channels, out, bias=False),
}


def _parse(text: str) -> Workload:
    try:
        kind, sizes, *pairs = text.split()
        shape = tuple(map(int, sizes.split("x")))
        settings = {name: int(value) for name, value in (pair.split("=") for pair in pairs)}
        if kind not in _KINDS or len(shape) != (2 if kind == "matmul" else 4):
            raise ValueError("unknown layer, or the wrong number of sizes")
        if min(shape) < 1 or any(value < (name != "pad") for name, value in settings.items()):
            raise ValueError("sizes and settings must be positive")
        inspect.signature(_KINDS[kind]).bind(shape[1], **settings)
        layers = [_KINDS[kind](shape[1], **settings)]
        if min(networks.output_shape(layers, shape)) < 1:
            raise ValueError("the kernel is larger than the image")
    except (ValueError, TypeError) as error:
        raise ValueError(f"cannot read the shape {text!r}: {error}\n{SHAPE_HELP}") from None
    return Workload(text, layers, shape)


def cases_for(text: str) -> Iterator[Case]:
    """A case for each pass of the layer that `text` describes."""
    workload, kind = _parse(text), text.split()[0]
    flops = networks.forward_flops(workload.layers, workload.input_shape)
    goals = AS_FAST_AS_PYTORCH if kind.endswith("pool") else ()
    for part in PARTS if flops else PARTS[:2]:
        jobs = entrants("layer_pass", workload, part)
        yield Case(f"{text}, {part}", jobs, seconds=0.15, flops=flops, group=kind, goals=goals)


def kernels(options: argparse.Namespace) -> Iterator[Case]:
    """Convolution, pooling, batch norm and matmul: the forward pass and the gradients."""
    for text in SHAPES:
        yield from cases_for(text)

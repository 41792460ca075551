"""Networks as plain data, so that each workload is defined once and every peer builds the same one."""

import math
import random
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

Shape = tuple[int, ...]


class Layer(NamedTuple):
    """A class of `nn` with its positional arguments; or "add" or "cat" of two branches, lists of layers."""

    kind: str
    arguments: tuple[Any, ...] = ()


class Workload(NamedTuple):
    """A network with the shape of its input. A training step is cross-entropy, backward and Adam."""

    name: str
    layers: Sequence[Layer]
    input_shape: Shape
    images: Path | None = None  # an IDX file to take the input from, which is otherwise noise


LEARNING_RATE = 1e-4
RELU, FLATTEN, GLOBAL_POOL = Layer("ReLU"), Layer("Flatten"), Layer("AdaptiveAvgPool2d", (1,))
UPSAMPLE = Layer("Upsample", (None, 2))
JOINS = "add", "cat"


def conv(
    inputs: int,
    outputs: int,
    size: int,
    stride: int = 1,
    pad: int = 0,
    dilation: int = 1,
    groups: int = 1,
    bias: bool = True,
) -> Layer:
    """A 2-d convolution with a square kernel."""
    return Layer("Conv2d", (inputs, outputs, size, stride, pad, dilation, groups, bias))


def linear(inputs: int, outputs: int, bias: bool = True) -> Layer:
    """A fully connected layer."""
    return Layer("Linear", (inputs, outputs, bias))


def pool(kind: str, size: int, stride: int, pad: int = 0) -> Layer:
    """Pooling, of the kind "Max" or "Avg"."""
    return Layer(f"{kind}Pool2d", (size, stride, pad))


def norm(channels: int) -> Layer:
    """Batch norm of images."""
    return Layer("BatchNorm2d", (channels,))


def _conv_norm(inputs: int, outputs: int, size: int = 3, stride: int = 1, groups: int = 1) -> list[Layer]:
    return [conv(inputs, outputs, size, stride, size // 2, groups=groups, bias=False), norm(outputs)]


def _residual(inputs: int, outputs: int, stride: int) -> list[Layer]:
    body = [*_conv_norm(inputs, outputs, 3, stride), RELU, *_conv_norm(outputs, outputs)]
    shortcut = [] if (inputs, stride) == (outputs, 1) else _conv_norm(inputs, outputs, 1, stride)
    return [Layer("add", (body, shortcut)), RELU]


def mlp() -> Workload:
    """784-512-256-10, batch 128."""
    return Workload("MLP", [linear(784, 512), RELU, linear(512, 256), RELU, linear(256, 10)], (128, 784))


def lenet5() -> Workload:
    """With ReLU and max pooling, 1x28x28, batch 128."""
    features = [conv(1, 6, 5, pad=2), RELU, pool("Max", 2, 2), conv(6, 16, 5), RELU, pool("Max", 2, 2)]
    head = [FLATTEN, linear(400, 120), RELU, linear(120, 84), RELU, linear(84, 10)]
    return Workload("LeNet-5", features + head, (128, 1, 28, 28))


def vgg11() -> Workload:
    """With batch norm and one linear layer, 3x32x32, batch 64."""
    layers, channels = [], 3
    for stage in [64], [128], [256, 256], [512, 512], [512, 512]:
        for width in stage:
            layers += [conv(channels, width, 3, pad=1), norm(width), RELU]
            channels = width
        layers.append(pool("Max", 2, 2))
    return Workload("VGG-11", [*layers, FLATTEN, linear(512, 10)], (64, 3, 32, 32))


def resnet18(batch: int = 32, full_size: bool = False) -> Workload:
    """At 3x32x32 with a 3x3 stem and no first pool, or at 3x224x224 with ImageNet's stem and classes."""
    layers = (
        [*_conv_norm(3, 64, 7, 2), RELU, pool("Max", 3, 2, 1)] if full_size else [*_conv_norm(3, 64), RELU]
    )
    for inputs, outputs, stride in (64, 64, 1), (64, 128, 2), (128, 256, 2), (256, 512, 2):
        layers += _residual(inputs, outputs, stride) + _residual(outputs, outputs, 1)
    classes, size = (1000, 224) if full_size else (10, 32)
    return Workload(
        "ResNet-18", [*layers, GLOBAL_POOL, FLATTEN, linear(512, classes)], (batch, 3, size, size)
    )


def unet() -> Workload:
    """Widths 32-64-128, nearest upsampling, two classes for each pixel, 3x64x64, batch 8."""

    def block(inputs: int, outputs: int) -> list[Layer]:
        return [*_conv_norm(inputs, outputs), RELU, *_conv_norm(outputs, outputs), RELU]

    def level(inputs: int, width: int, inner: list[Layer]) -> list[Layer]:
        below = [pool("Max", 2, 2), *inner, UPSAMPLE]
        return [*block(inputs, width), Layer("cat", ([], below)), *block(3 * width, width)]

    return Workload("U-Net", [*level(3, 32, level(32, 64, block(64, 128))), conv(32, 2, 1)], (8, 3, 64, 64))


def random_network(seed: int) -> Workload:
    """A conv net of random blocks, with odd sizes, batches and channel counts."""
    rng = random.Random(seed)
    shape = (
        rng.choice([1, 3, 7, 13, 29, 50]),
        rng.choice([1, 2, 3, 5]),
        rng.randrange(17, 72),
        rng.randrange(17, 72),
    )
    layers: list[Layer] = []
    for depth in range(rng.randint(2, 5)):
        _, channels, *size = output_shape(layers, shape)
        width, stride = rng.randint(5, 30 * (depth + 1)), rng.choice([1, 1, 2]) if min(size) > 6 else 1
        kernel, dilation = rng.choice([(1, 1), (3, 1), (3, 1), (3, 2), (5, 1), (7, 1)])
        plain = [conv(channels, width, kernel, stride, kernel // 2 * dilation, dilation), RELU]
        depthwise = [
            *_conv_norm(channels, channels, 3, stride, channels),
            RELU,
            *_conv_norm(channels, width, 1),
            RELU,
        ]
        normed = [*_conv_norm(channels, width, kernel, stride), RELU]
        layers += rng.choice([plain, normed, depthwise, _residual(channels, width, stride)])
        if min(size) > 12 and rng.random() < 0.5:
            layers.append(pool(rng.choice(["Max", "Avg"]), rng.choice([2, 3]), 2))
    layers += rng.choice([[FLATTEN], [GLOBAL_POOL, FLATTEN]])
    layers.append(linear(output_shape(layers, shape)[1], rng.randint(2, 30)))
    return Workload(f"seed {seed}, {'x'.join(map(str, shape))}", layers, shape)


def _shape_after(layer: Layer, shape: Shape) -> Shape:
    def slide(size: int, stride: int, pad: int, dilation: int = 1) -> Iterator[int]:
        return ((n + 2 * pad - (size - 1) * dilation - 1) // stride + 1 for n in shape[2:])

    match layer:
        case "Conv2d", (_, outputs, *window, _, _):
            return shape[0], outputs, *slide(*window)
        case (("MaxPool2d" | "AvgPool2d"), window):
            return *shape[:2], *slide(*window)
        case "Linear", (_, outputs, _):
            return shape[0], outputs
        case "Flatten", _:
            return shape[0], math.prod(shape[1:])
        case "AdaptiveAvgPool2d", _:
            return *shape[:2], 1, 1
        case "Upsample", (_, scale):
            return *shape[:2], shape[2] * scale, shape[3] * scale
        case (("add" | "cat"), branches):
            left, right = (output_shape(branch, shape) for branch in branches)
            return left if layer.kind == "add" else (left[0], left[1] + right[1], *left[2:])
    return shape


def output_shape(layers: Sequence[Layer], shape: Shape) -> Shape:
    """The shape that `layers` make of an input of `shape`."""
    for layer in layers:
        shape = _shape_after(layer, shape)
    return shape


def _parameter_shapes(layer: Layer) -> list[Shape]:
    match layer:
        case "Conv2d", (inputs, outputs, size, _, _, _, groups, bias):
            return [(outputs, inputs // groups, size, size)] + [(outputs,)] * bias
        case "Linear", (inputs, outputs, bias):
            return [(outputs, inputs)] + [(outputs,)] * bias
        case "BatchNorm2d", shape:
            return [shape, shape]
    return []


def initial_parameters(layers: Sequence[Layer], rng: np.random.Generator) -> Iterator[np.ndarray]:
    """Values for the parameters, in the order of `Module.parameters()`."""
    for layer in layers:
        for branch in layer.arguments if layer.kind in JOINS else ():
            yield from initial_parameters(branch, rng)
        shapes = _parameter_shapes(layer)
        for shape in shapes:
            yield (2 * rng.random(shape, np.float32) - 1) / math.sqrt(math.prod(shapes[0][1:]))


def forward_flops(layers: Sequence[Layer], shape: Shape) -> int:
    """Twice the multiply-adds of the linear layers and of the convolutions done directly."""
    total = 0
    for layer in layers:
        if layer.kind in JOINS:
            total += sum(forward_flops(branch, shape) for branch in layer.arguments)
        shape = _shape_after(layer, shape)
        if layer.kind in ("Conv2d", "Linear"):
            total += 2 * math.prod(shape) * math.prod(_parameter_shapes(layer)[0][1:])
    return total


def training_flops(workload: Workload) -> int:
    """The forward pass and both gradients, less that of the input."""
    layers, shape = workload.layers, workload.input_shape
    first = layers[0].arguments if layers[0].kind in JOINS else [layers]
    return 3 * forward_flops(layers, shape) - sum(forward_flops(branch[:1], shape) for branch in first)


def pictures(file: Path, shape: Shape) -> np.ndarray:
    """Grey images as an input of `shape`: enlarged a whole number of times, and centred on black."""
    from nn.data.formats.idx import read_array  # not at the top, where it would add to every peer's memory

    images = read_array(file, 3)
    batch = images[np.arange(shape[0]) % len(images)].astype(np.float32) / 255
    if len(shape) == 2:
        return np.stack([np.resize(image, shape[1]) for image in batch])
    for axis, size in enumerate(shape[2:], start=1):
        batch = batch.repeat(max(1, size // batch.shape[axis]), axis)
        batch = batch.take(range(min(size, batch.shape[axis])), axis)
        before, odd = divmod(size - batch.shape[axis], 2)
        batch = np.pad(batch, [(before, before + odd) if i == axis else (0, 0) for i in range(3)])
    return batch[:, None].repeat(shape[1], 1)


def sample(workload: Workload) -> tuple[Iterator[np.ndarray], np.ndarray, np.ndarray]:
    """The same parameters, input and labels in every process."""
    rng = np.random.default_rng(0)
    batch, classes, *pixels = output_shape(workload.layers, workload.input_shape)
    x, labels = (
        rng.standard_normal(workload.input_shape, np.float32),
        rng.integers(classes, size=(batch, *pixels)),
    )
    if workload.images:
        x = pictures(workload.images, workload.input_shape)
    return initial_parameters(workload.layers, rng), x, labels


def output_gradient(workload: Workload) -> np.ndarray:
    """The same gradient of the output in every process."""
    shape = output_shape(workload.layers, workload.input_shape)
    return np.random.default_rng(1).standard_normal(shape, np.float32)

"""The baseline: plain NumPy, with convolution as im2col and a BLAS product.

A layer returns its output and a rule for each of its inputs: the image first, then the parameters.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from benchmarks.networks import JOINS, LEARNING_RATE, Layer, Workload, output_gradient, sample
from benchmarks.peers import FORWARD, INPUT_GRAD, Job, excerpt

Array = np.ndarray
Traced = tuple[Array, list[Callable[[Array], Any]]]
_NOT_CHANNELS = (0, 2, 3)


def _unfold(x: Array, size: int, stride: int, pad: int, dilation: int = 1, fill: float = 0) -> Traced:
    """The windows of an image, as (N, C, size * size, H, W)."""
    padded = np.pad(x, [(0, 0), (0, 0), (pad, pad), (pad, pad)], constant_values=fill)
    height, width = (n - (size - 1) * dilation for n in padded.shape[2:])
    corners = range(0, size * dilation, dilation)
    taps = [np.s_[..., i : i + height : stride, j : j + width : stride] for i in corners for j in corners]

    def fold(grad: Array) -> Array:
        total = np.zeros_like(padded)
        for index, tap in enumerate(taps):
            total[tap] += grad[:, :, index]
        return total[..., pad : pad + x.shape[2], pad : pad + x.shape[3]]

    return np.stack([padded[tap] for tap in taps], 2), [fold]


def _conv(x: Array, weight: Array, window: Sequence[int], groups: int) -> Traced:
    windows, (fold,) = _unfold(x, *window)
    matrices = weight.reshape(groups, len(weight) // groups, -1)
    columns = windows.reshape(len(x), groups, matrices.shape[2], -1)
    out = matrices @ columns

    def input_grad(grad: Array) -> Array:
        return fold((matrices.mT @ grad.reshape(out.shape)).reshape(windows.shape))

    def weight_grad(grad: Array) -> Array:
        products = (g @ c.mT for g, c in zip(grad.reshape(out.shape), columns, strict=True))
        return sum(products, np.zeros_like(matrices)).reshape(weight.shape)

    return out.reshape(len(x), -1, *windows.shape[3:]), [input_grad, weight_grad]


def _with_bias(traced: Traced, bias: Array | None) -> Traced:
    out, rules = traced
    if bias is None:
        return traced
    axes = _NOT_CHANNELS[: out.ndim - 1]
    return out + np.expand_dims(bias, axes), [*rules, lambda grad: grad.sum(axes)]


def _batch_norm(x: Array, weight: Array, training: bool) -> Traced:
    def mean(array: Array) -> Array:
        return array.mean(_NOT_CHANNELS, keepdims=True)

    centred = x - mean(x) if training else x
    inverse_std = ((mean(centred * centred) if training else 1) + 1e-5) ** -0.5
    normal, scale = centred * inverse_std, weight[:, None, None]
    return normal * scale, [
        lambda grad: (grad - mean(grad) - normal * mean(grad * normal)) * (scale * inverse_std),
        lambda grad: (grad * normal).sum(_NOT_CHANNELS),
    ]


def _layer(layer: Layer, x: Array, parameters: Iterator[Array], training: bool) -> Traced:
    match layer:
        case "Conv2d", (_, _, *window, groups, bias):
            return _with_bias(_conv(x, next(parameters), window, groups), next(parameters) if bias else None)
        case "Linear", (_, _, bias):
            weight = next(parameters)
            rules = [lambda grad: grad @ weight, lambda grad: grad.T @ x]
            return _with_bias((x @ weight.T, rules), next(parameters) if bias else None)
        case "BatchNorm2d", _:
            return _with_bias(_batch_norm(x, next(parameters), training), next(parameters))
        case "MaxPool2d", (size, stride, pad):
            windows, (fold,) = _unfold(x, size, stride, pad, fill=-np.inf)
            winners = windows.argmax(2, keepdims=True) == np.arange(size**2)[:, None, None]
            return windows.max(2), [lambda grad: fold(winners * grad[:, :, None])]
        case "AvgPool2d", (size, stride, pad):
            windows, (fold,) = _unfold(x, size, stride, pad)
            return windows.mean(2), [
                lambda grad: fold(np.broadcast_to(grad[:, :, None] / size**2, windows.shape))
            ]
        case "ReLU", _:
            return np.maximum(x, 0), [lambda grad: grad * (x > 0)]
        case "Flatten", _:
            return x.reshape(len(x), -1), [lambda grad: grad.reshape(x.shape)]
        case "AdaptiveAvgPool2d", _:
            return x.mean((2, 3), keepdims=True), [lambda grad: np.broadcast_to(grad / x[0, 0].size, x.shape)]
        case "Upsample", (_, scale):
            blocks = (*x.shape[:3], scale, -1, scale)
            return x.repeat(scale, 2).repeat(scale, 3), [lambda grad: grad.reshape(blocks).sum((3, 5))]
    raise ValueError(f"the NumPy baseline has no layer {layer.kind}")


def _forward(
    layers: Sequence[Layer], parameters: Iterator[Array], x: Array, training: bool
) -> tuple[Array, list]:
    """The output, and a tape for `_backward`."""
    tape: list[tuple[str, Any]] = []
    for layer in layers:
        if layer.kind in JOINS:
            (left, one), (right, other) = (_forward(b, parameters, x, training) for b in layer.arguments)
            x = left + right if layer.kind == "add" else np.concatenate([left, right], 1)
            tape.append((layer.kind, (one, other, left.shape[1])))
        else:
            x, rules = _layer(layer, x, parameters, training)
            tape.append((layer.kind, rules))
    return x, tape


def _backward(tape: list, grad: Array, grads: list[Array]) -> Array:
    """The gradient of the input. Those of the parameters are appended to `grads`, last first."""
    for kind, entry in reversed(tape):
        if kind in JOINS:
            left, right = (grad, grad) if kind == "add" else np.split(grad, [entry[2]], 1)
            grad = _backward(entry[1], right, grads) + _backward(entry[0], left, grads)
        else:
            grads += [rule(grad) for rule in entry[:0:-1]]
            grad = entry[0](grad)
    return grad


def training(peer: str, workload: Workload) -> Job:
    """A training step. Its results are the first gradients and the first two losses."""
    values, x, labels = sample(workload)
    parameters, count = list(values), 0
    grads: list[Array] = []
    means, squares = ([np.zeros_like(p) for p in parameters] for _ in range(2))

    def step() -> float:
        nonlocal count
        logits, tape = _forward(workload.layers, iter(parameters), x, True)
        logs = logits - np.logaddexp.reduce(logits, 1, keepdims=True)
        one_hot = np.moveaxis(labels[..., None] == np.arange(logits.shape[1]), -1, 1)
        grads.clear()
        _backward(tape, (np.exp(logs) - one_hot) / labels.size, grads)
        count += 1
        for p, g, m, v in zip(parameters, reversed(grads), means, squares, strict=True):
            m += 0.1 * (g - m)
            v += 0.001 * (g * g - v)
            p -= LEARNING_RATE / (1 - 0.9**count) * m / (np.sqrt(v / (1 - 0.999**count)) + 1e-8)
        return -logs[one_hot].mean()

    results = [excerpt(step()), *map(excerpt, reversed(grads))]
    return Job(step, [*results, excerpt(step())])


def _job(run: Callable[[], Array]) -> Job:
    return Job(run, [excerpt(run())])


def inference(peer: str, workload: Workload) -> Job:
    """A forward pass in evaluation mode."""
    values, x, _ = sample(workload)
    parameters = list(values)
    return _job(lambda: _forward(workload.layers, iter(parameters), x, False)[0])


def layer_pass(peer: str, workload: Workload, part: str) -> Job:
    """One pass of one layer."""
    values, x, _ = sample(workload)
    parameters, (layer,) = list(values), workload.layers
    if part == FORWARD:
        return _job(lambda: _layer(layer, x, iter(parameters), True)[0])
    rule, seed = _layer(layer, x, iter(parameters), True)[1][part != INPUT_GRAD], output_gradient(workload)
    return _job(lambda: rule(seed))

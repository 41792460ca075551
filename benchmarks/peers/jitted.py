"""JAX, with each job compiled whole, and images channels-last as XLA prefers them."""

import functools
from collections.abc import Iterator, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from benchmarks.networks import LEARNING_RATE, Layer, Workload, output_gradient, sample
from benchmarks.peers import FORWARD, INPUT_GRAD, Job, excerpt

_IMAGE, _KERNEL = (0, 2, 3, 1), (2, 3, 1, 0)


def _enter(array: np.ndarray, order: Sequence[int]) -> Any:
    return jnp.asarray(array.transpose(order) if array.ndim == 4 else array)


def _leave(array: Any, order: Sequence[int]) -> np.ndarray:
    return excerpt(np.asarray(array).transpose(np.argsort(order)) if array.ndim == 4 else array)


def _layer(layer: Layer, x: Any, parameters: Iterator[Any], training: bool) -> Any:
    match layer:
        case "Conv2d", (_, _, _, stride, pad, dilation, groups, bias):
            settings = (
                (stride,) * 2,
                [(pad, pad)] * 2,
                None,
                (dilation,) * 2,
                ("NHWC", "HWIO", "NHWC"),
                groups,
            )
            return lax.conv_general_dilated(x, next(parameters), *settings) + (
                next(parameters) if bias else 0
            )
        case "Linear", (_, _, bias):
            return x @ next(parameters).T + (next(parameters) if bias else 0)
        case "BatchNorm2d", _:
            mean, var = (x.mean((0, 1, 2)), x.var((0, 1, 2))) if training else (0.0, 1.0)
            return (x - mean) * lax.rsqrt(var + 1e-5) * next(parameters) + next(parameters)
        case (("MaxPool2d" | "AvgPool2d"), (size, stride, pad)):
            window = (1, size, size, 1), (1, stride, stride, 1), [(0, 0), (pad, pad), (pad, pad), (0, 0)]
            if layer.kind == "MaxPool2d":
                return lax.reduce_window(x, -np.inf, lax.max, *window)
            return lax.reduce_window(x, 0.0, lax.add, *window) / size**2
        case "ReLU", _:
            return jax.nn.relu(x)
        case "Flatten", _:
            return x.transpose(0, 3, 1, 2).reshape(len(x), -1)
        case "AdaptiveAvgPool2d", _:
            return x.mean((1, 2), keepdims=True)
        case "Upsample", (_, scale):
            return x.repeat(scale, 1).repeat(scale, 2)
    left, right = (_forward(branch, parameters, x, training) for branch in layer.arguments)
    return left + right if layer.kind == "add" else jnp.concatenate([left, right], -1)


def _forward(layers: Sequence[Layer], parameters: Any, x: Any, training: bool = True) -> Any:
    parameters = iter(parameters)
    for layer in layers:
        x = _layer(layer, x, parameters, training)
    return x


def _set_up(workload: Workload) -> tuple[Any, ...]:
    values, x, labels = sample(workload)
    return [_enter(value, _KERNEL) for value in values], _enter(x, _IMAGE), jnp.asarray(labels)


def training(peer: str, workload: Workload) -> Job:
    """A training step. Its results are the first gradients and the first two losses."""
    parameters, x, labels = _set_up(workload)

    def loss_of(parameters: Any, x: Any, labels: Any) -> Any:
        logs = jax.nn.log_softmax(_forward(workload.layers, parameters, x))
        return -jnp.take_along_axis(logs, labels[..., None], -1).mean()

    @functools.partial(jax.jit, donate_argnums=0)
    def update(state: Any, x: Any, labels: Any) -> Any:
        parameters, means, squares, count = state
        loss, grads = jax.value_and_grad(loss_of)(parameters, x, labels)
        means = jax.tree.map(lambda m, g: 0.9 * m + 0.1 * g, means, grads)
        squares = jax.tree.map(lambda v, g: 0.999 * v + 0.001 * g * g, squares, grads)
        rate, spread = LEARNING_RATE / (1 - 0.9**count), 1 / (1 - 0.999**count)
        parameters = jax.tree.map(
            lambda p, m, v: p - rate * m / (jnp.sqrt(v * spread) + 1e-8), parameters, means, squares
        )
        return (parameters, means, squares, count + 1), loss

    state = parameters, *(jax.tree.map(jnp.zeros_like, parameters) for _ in range(2)), jnp.float32(1)

    def step() -> float:
        nonlocal state
        state, loss = jax.block_until_ready(update(state, x, labels))
        return float(loss)

    # After one step, Adam's mean is a tenth of the gradient.
    results = [excerpt(step()), *(10 * _leave(mean, _KERNEL) for mean in state[1])]
    return Job(step, [*results, excerpt(step())])


def _job(function: Any, order: Sequence[int], *arguments: Any) -> Job:
    compiled = jax.jit(function)
    return Job(lambda: compiled(*arguments).block_until_ready(), [_leave(compiled(*arguments), order)])


def inference(peer: str, workload: Workload) -> Job:
    """A forward pass in evaluation mode."""
    return _job(functools.partial(_forward, workload.layers, training=False), _IMAGE, *_set_up(workload)[:2])


def layer_pass(peer: str, workload: Workload, part: str) -> Job:
    """One pass of one layer. What a gradient needs from the forward pass is computed beforehand."""
    forward, inputs = functools.partial(_forward, workload.layers), _set_up(workload)[:2]
    if part == FORWARD:
        return _job(forward, _IMAGE, *inputs)
    backward, seed = jax.vjp(forward, *inputs)[1], _enter(output_gradient(workload), _IMAGE)
    if part == INPUT_GRAD:
        return _job(lambda backward, seed: backward(seed)[1], _IMAGE, backward, seed)
    return _job(lambda backward, seed: backward(seed)[0][0], _KERNEL, backward, seed)

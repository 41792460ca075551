"""The convolutional networks, channels-last."""

from typing import Any

import jax
import jax.numpy as jnp
from jax.nn import leaky_relu, relu, relu6, silu, softplus

from benchmarks.families.convolutional import FREQUENCIES, GROUPS, MOBILE_BLOCKS
from benchmarks.families.in_jax.layers import (
    batch_norm,
    conv,
    conv_transpose,
    cross_entropy,
    depthwise,
    gelu,
    group_norm,
    layer_norm,
    linear,
    mlp,
)


def diffusion(p: Any, images: Any, noise: Any, t: Any, signal: Any) -> Any:
    """The squared error of the predicted noise."""
    angles, signal = t[:, None] * FREQUENCIES, signal[:, None, None, None]
    time = silu(mlp(p["time"], silu, jnp.concatenate([jnp.sin(angles), jnp.cos(angles)], 1)))

    def unit(norm: Any, weights: Any, x: Any) -> Any:
        return conv(weights, silu(group_norm(norm, x, GROUPS)), padding=1)

    def block(p: Any, x: Any) -> Any:
        h = unit(p["norm1"], p["conv1"], x) + linear(p["time"], time)[:, None, None]
        return unit(p["norm2"], p["conv2"], h) + (linear(p["skip"], x) if "skip" in p else x)

    top = block(
        p["top"], conv(p["stem"], jnp.sqrt(signal) * images + jnp.sqrt(1 - signal) * noise, padding=1)
    )
    low = block(p["middle"], block(p["down"], conv(p["shrink"], top, 2, 1)))
    x = block(p["up"], jnp.concatenate([low.repeat(2, 1).repeat(2, 2), top], -1))
    return ((unit(p["norm"], p["head"], x) - noise) ** 2).mean()


def volumes(p: Any, x: Any, labels: Any) -> Any:
    """Pooling is a reshape and a maximum, whose gradient is faster than a window's."""
    for _, stage in sorted(p[0].items()):
        x, half = batch_norm(stage[1], conv(stage[0], x, padding=1)), x.shape[1] // 2
        x = relu(x.reshape(len(x), half, 2, half, 2, half, 2, -1).max((2, 4, 6)))
    return cross_entropy(linear(p[3], x.mean((1, 2, 3))), labels)


def mobilenet_inference(p: Any, x: Any) -> Any:
    """MobileNetV2's logits."""

    def pointwise(p: Any, x: Any) -> Any:
        return batch_norm(p[1], linear(p[0], x))

    x = relu6(batch_norm(p[0][1], conv(p[0][0], x, 2, 1)))
    for index, (_, _, stride) in enumerate(MOBILE_BLOCKS):
        block = p[1][index]
        y = relu6(pointwise(block["expand"], x)) if "expand" in block else x
        y = relu6(batch_norm(block["depthwise"][1], depthwise(block["depthwise"][0], y, stride)))
        y = pointwise(block["project"], y)
        x = x + y if x.shape == y.shape else y
    return linear(p[5], relu6(pointwise(p[2], x)).mean((1, 2)))


def mobilenet(p: Any, x: Any, labels: Any) -> Any:
    """MobileNetV2's loss."""
    return cross_entropy(mobilenet_inference(p, x), labels)


def convnext(p: Any, x: Any, labels: Any) -> Any:
    """The classifier's loss."""

    def block(p: Any, x: Any) -> Any:
        return x + p["scale"] * mlp(p["mlp"], gelu, layer_norm(p["norm"], depthwise(p["depthwise"], x)))

    first, second, head = p[0], p[1], p[2]
    x = block(first[3], block(first[2], layer_norm(first[1], conv(first[0], x, 4))))
    x = block(second[3], block(second[2], conv(second[1], layer_norm(second[0], x), 2)))
    return cross_entropy(linear(head[3], layer_norm(head[2], x.mean((1, 2)))), labels)


def _generate(p: Any, noise: Any) -> Any:
    x = relu(batch_norm(p[0][1], jnp.einsum("ni,hwoi->nhwo", noise, p[0][0]["weight"])))
    for stage in p[1], p[2]:
        x = relu(batch_norm(stage[1], conv_transpose(stage[0], x)))
    return jnp.tanh(conv_transpose(p[3], x))


def _judge(p: Any, images: Any) -> Any:
    x = leaky_relu(conv(p[0], images, 2, 1), 0.2)
    for stage in p[2], p[3]:
        x = leaky_relu(batch_norm(stage[1], conv(stage[0], x, 2, 1)), 0.2)
    return linear(p[4], x.reshape(len(x), -1))


def _critic_loss(p: Any, images: Any, noise: Any, _: Any) -> Any:
    fakes = _generate(p["generator"], noise)
    return softplus(-_judge(p["critic"], images)).mean() + softplus(_judge(p["critic"], fakes)).mean()


def _generator_loss(p: Any, images: Any, _: Any, noise: Any) -> Any:
    return softplus(-_judge(p["critic"], _generate(p["generator"], noise))).mean()


dcgan = {"critic": _critic_loss, "generator": _generator_loss}


def wavenet(p: Any, sound: Any, targets: Any) -> Any:
    """A dilated convolution of two taps is a product with the past and the present side by side."""
    x, skips = p["embed"]["weight"][sound], 0
    for index, layer in sorted(p["layers"].items()):
        past = jnp.pad(x[:, : -(2**index)], [(0, 0), (2**index, 0), (0, 0)])
        signal, gate = jnp.split(linear(layer["conv"], jnp.concatenate([past, x], -1)), 2, -1)
        residual, skip = jnp.split(
            linear(layer["out"], jnp.tanh(signal) * jax.nn.sigmoid(gate)), [x.shape[-1]], -1
        )
        x, skips = x + residual, skips + skip
    return cross_entropy(mlp(p["head"], relu, relu(skips)), targets)

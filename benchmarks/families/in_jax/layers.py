"""Layers, on images that are channels-last."""

import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax


def _biased(p: Any, x: Any) -> Any:
    return x + p["bias"] if "bias" in p else x


def linear(p: Any, x: Any) -> Any:
    """A linear layer or a 1x1 convolution, as one product of matrices."""
    weight = p["weight"].reshape(x.shape[-1], -1)
    return _biased(p, x.reshape(-1, x.shape[-1]) @ weight).reshape(*x.shape[:-1], -1)


def mlp(p: Any, activation: Callable[[Any], Any], x: Any) -> Any:
    """Linear layers with the activation between them."""
    *hidden, last = (p[index] for index in sorted(p))
    for layer in hidden:
        x = activation(linear(layer, x))
    return linear(last, x)


def gelu(x: Any) -> Any:
    """The exact GELU."""
    return 0.5 * x * (1 + lax.erf(x / math.sqrt(2)))


def conv(p: Any, x: Any, stride: int = 1, padding: int = 0) -> Any:
    """A convolution in two or three dimensions."""
    axes = "DHW"[5 - x.ndim :]
    layouts = f"N{axes}C", f"{axes}IO", f"N{axes}C"
    window = (stride,) * len(axes), [(padding, padding)] * len(axes)
    return _biased(p, lax.conv_general_dilated(x, p["weight"], *window, dimension_numbers=layouts))


def depthwise(p: Any, x: Any, stride: int = 1) -> Any:
    """A padded depthwise convolution, as a sum of shifted images: XLA's grouped one is slow on a CPU."""
    weight, (_, height, width, _) = p["weight"], x.shape
    size = len(weight)
    x = jnp.pad(x, [(0, 0), (size // 2,) * 2, (size // 2,) * 2, (0, 0)])
    taps = [(i, j) for i in range(size) for j in range(size)]
    return _biased(
        p, sum(x[:, i : i + height : stride, j : j + width : stride] * weight[i, j] for i, j in taps)
    )


def conv_transpose(p: Any, x: Any, stride: int = 2, padding: int = 1) -> Any:
    """A transposed convolution."""
    margins = [(len(p["weight"]) - 1 - padding,) * 2] * 2
    return _biased(p, lax.conv_transpose(x, p["weight"], (stride, stride), margins, transpose_kernel=True))


def _standardized(x: Any, axes: Any) -> Any:
    centred = x - x.mean(axes, keepdims=True)
    return centred * lax.rsqrt((centred * centred).mean(axes, keepdims=True) + 1e-5)


def layer_norm(p: Any, x: Any) -> Any:
    """Over the last axis."""
    return _standardized(x, -1) * p["weight"] + p["bias"]


def batch_norm(p: Any, x: Any) -> Any:
    """With the running statistics if the weights have them. Training keeps none."""
    if "running_var" in p:
        scale = p["weight"] * lax.rsqrt(p["running_var"] + 1e-5)
        return x * scale + (p["bias"] - p["running_mean"] * scale)
    return _standardized(x, tuple(range(x.ndim - 1))) * p["weight"] + p["bias"]


def group_norm(p: Any, x: Any, groups: int) -> Any:
    """Over the pixels and each group of channels."""
    grouped = x.reshape(len(x), -1, groups, x.shape[-1] // groups)
    return _standardized(grouped, (1, 3)).reshape(x.shape) * p["weight"] + p["bias"]


def cross_entropy(logits: Any, labels: Any) -> Any:
    """The mean, with the classes last."""
    return (jax.nn.logsumexp(logits, -1) - jnp.take_along_axis(logits, labels[..., None], -1)[..., 0]).mean()

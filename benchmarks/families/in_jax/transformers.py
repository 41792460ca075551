"""The transformers, and the recurrent language model. Layers are unrolled, which runs faster than a scan."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from benchmarks.families.in_jax.layers import cross_entropy, gelu, layer_norm, linear, mlp
from benchmarks.families.transformers import HEAD_WIDTH, PATCH, rotary_tables


def _heads(x: Any) -> Any:
    return x.reshape(*x.shape[:2], -1, HEAD_WIDTH).swapaxes(1, 2)


def _attend(q: Any, k: Any, v: Any, causal: bool = False) -> Any:
    batch, heads, length, _ = q.shape
    k, v = (x.repeat(heads // x.shape[1], 1) for x in (k, v))
    scores = (q * HEAD_WIDTH**-0.5) @ k.mT
    if causal:
        scores = jnp.where(jnp.tri(length, dtype=bool), scores, -1e30)
    return (jax.nn.softmax(scores) @ v).swapaxes(1, 2).reshape(batch, length, -1)


def _blocks(p: Any, x: Any, causal: bool) -> Any:
    for _, block in sorted(p.items()):
        q, k, v = map(_heads, jnp.split(linear(block["qkv"], layer_norm(block["norm1"], x)), 3, -1))
        x += linear(block["out"], _attend(q, k, v, causal))
        x += mlp(block["mlp"], gelu, layer_norm(block["norm2"], x))
    return x


def gpt(p: Any, tokens: Any, targets: Any) -> Any:
    """The next token's cross-entropy."""
    x = _blocks(p["blocks"], p["embed"]["weight"][tokens] + p["places"]["weight"], causal=True)
    return cross_entropy(linear(p["head"], layer_norm(p["norm"], x)), targets)


def llama(p: Any, tokens: Any, targets: Any) -> Any:
    """The next token's cross-entropy."""
    cos, sin = rotary_tables(tokens.shape[1])

    def rotate(x: Any) -> Any:
        first, second = jnp.split(x, 2, -1)
        return x * cos + jnp.concatenate([-second, first], -1) * sin

    def rms_norm(p: Any, x: Any) -> Any:
        return x * lax.rsqrt((x * x).mean(-1, keepdims=True) + 1e-5) * p["weight"]

    x = p[0]["weight"][tokens]
    for _, block in sorted(p[1].items()):
        h = rms_norm(block["norm1"], x)
        q, k, v = (_heads(linear(block[name], h)) for name in "qkv")
        x += linear(block["out"], _attend(rotate(q), rotate(k), v, causal=True))
        h = rms_norm(block["norm2"], x)
        x += linear(block["down"], jax.nn.silu(linear(block["gate"], h)) * linear(block["up"], h))
    return cross_entropy(linear(p[3], rms_norm(p[2], x)), targets)


def vit(p: Any, images: Any, labels: Any) -> Any:
    """The patches are embedded by a product of matrices."""
    batch, across = len(images), images.shape[1] // PATCH
    patches = images.reshape(batch, across, PATCH, across, -1).swapaxes(2, 3).reshape(batch, across**2, -1)
    x = jnp.concatenate([p["token"].repeat(batch, 0), linear(p["patches"], patches)], 1) + p["places"]
    x = _blocks(p["blocks"], x, causal=False)
    return cross_entropy(linear(p["head"], layer_norm(p["norm"], x[:, 0])), labels)


def _lstm_layer(p: Any, layer: int, x: Any) -> Any:
    def cell(state: Any, projected: Any) -> Any:
        h, c = state
        enter, keep, new, show = jnp.split(projected + h @ p[f"weight_hh_l{layer}"], 4, 1)
        c = jax.nn.sigmoid(keep) * c + jax.nn.sigmoid(enter) * jnp.tanh(new)
        h = jax.nn.sigmoid(show) * jnp.tanh(c)
        return (h, c), h

    project = {"weight": p[f"weight_ih_l{layer}"], "bias": p[f"bias_ih_l{layer}"] + p[f"bias_hh_l{layer}"]}
    return lax.scan(cell, (jnp.zeros_like(x[0]),) * 2, linear(project, x))[1]


def lstm(p: Any, tokens: Any, targets: Any) -> Any:
    """Time comes first, and each layer projects all its inputs before its scan."""
    x = _lstm_layer(p["lstm"], 1, _lstm_layer(p["lstm"], 0, p["embed"]["weight"][tokens.T]))
    return cross_entropy(linear(p["head"], x), targets.T)


def sentence_encoder(p: Any, ids: Any) -> Any:
    """The sentence's embedding."""
    x = layer_norm(p["norm"], p["embed"]["weight"][ids] + p["places"]["weight"][: ids.shape[1]])
    for _, layer in sorted(p["layers"].items()):
        q, k, v = (_heads(linear(layer[name], x)) for name in "qkv")
        x = layer_norm(layer["norm1"], x + linear(layer["out"], _attend(q, k, v)))
        x = layer_norm(layer["norm2"], x + mlp(layer["mlp"], gelu, x))
    mean = x.mean(1)
    return mean / jnp.linalg.norm(mean, axis=1, keepdims=True)

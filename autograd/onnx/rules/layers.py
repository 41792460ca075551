"""The layers that ONNX has as operators: convolution, pooling, resizing, normalisation and recurrence."""

from __future__ import annotations

import operator
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from autograd.core import Op
from autograd.core.dtypes import float64, int64
from autograd.kernels.geometry import ConvGeometry
from autograd.kernels.images.bands import Adaptive, Resized, Sliding
from autograd.onnx.graph import Number, Varying, Wire, each
from autograd.onnx.rules.elementwise import Rule
from autograd.onnx.rules.indexing import reshape
from autograd.onnx.rules.reductions import mean
from autograd.onnx.sizes import SizedGraph
from autograd.ops import convolution, normalization, pooling, recurrence, resampling


def _fixed(numbers: Iterable[Any]) -> list[int]:
    return [operator.index(number) for number in numbers]


def _strided(g: SizedGraph, x: Wire, out: Wire, sizes: Sequence[Number]) -> Wire:
    """A long stride can make a free size look fixed, or like another."""
    for dim, size in enumerate(sizes, 2):
        if isinstance(x.shape[dim], Varying) and size != x.shape[dim]:
            g.learn(
                size, out.length(dim), "a layer's result has another size than the export has allowed for"
            )
    return out


def _filter(geometry: ConvGeometry, weight: Wire) -> dict[str, Any]:
    return {
        "kernel_shape": _fixed(weight.shape[2:]),
        "strides": _fixed(geometry.stride),
        "dilations": _fixed(geometry.dilation),
        "group": operator.index(geometry.groups),
        "pads": [max(width, 0) for side in zip(*geometry.padding, strict=True) for width in _fixed(side)],
    }


def _conv(g: SizedGraph, x: Wire, weight: Wire, bias: Wire | None, geometry: ConvGeometry) -> Wire | None:
    settings = _filter(geometry, weight)
    if min(map(min, geometry.padding)) < 0:
        return None
    axes = zip(
        x.shape[2:],
        weight.shape[2:],
        geometry.stride,
        geometry.dilation,
        map(sum, geometry.padding),
        strict=True,
    )
    sizes = [
        each(lambda n, taps, step, gap, pad: (n + pad - (taps - 1) * gap - 1) // step + 1, *axis)
        for axis in axes
    ]
    return _strided(g, x, g("Conv", x, weight, *[bias] * (bias is not None), **settings), sizes)


def _conv_transpose(
    g: SizedGraph, y: Wire, weight: Wire, bias: Wire | None, geometry: ConvGeometry, size: Any
) -> Wire:
    settings, extra = (
        _filter(geometry, weight),
        [max(-operator.index(after), 0) for _, after in geometry.padding],
    )
    if all(map(operator.lt, extra, geometry.stride)):
        return g("ConvTranspose", y, weight, *[bias] * (bias is not None), output_padding=extra, **settings)
    out = g("Pad", g("ConvTranspose", y, weight, **settings), g.numbers([0] * (len(extra) + 4) + extra))
    return out if bias is None else out + g.along("Unsqueeze", bias, range(1, len(extra) + 1))


def _pool(g: SizedGraph, kind: str, x: Wire, axes: Sequence[Sliding], **more: Any) -> Wire:
    _, windows, strides, pads, *_ = zip(*axes, strict=True)
    settings = {"kernel_shape": _fixed(windows), "strides": _fixed(strides), "pads": _fixed(pads * 2)}
    sizes = [each(lambda *axis: len(Sliding(*axis).band().counts), *axis) for axis in axes]
    if any(isinstance(axis.size, Varying) for axis in axes) or not axes[0].ceil:
        return _strided(g, x, g(kind, x, ceil_mode=axes[0].ceil, **settings, **more), sizes)
    # ONNX would infer a last window that starts in the padding. So round down wherever that is the same.
    floors = [
        len(axis._replace(ceil=False).band().counts)
        if axis.size + 2 * axis.padding > (axis.window - 1) * axis.dilation
        else 0
        for axis in axes
    ]
    return g(kind, x, ceil_mode=floors != sizes, **settings, **more)


def _max_pool(g: SizedGraph, x: Wire, axes: Sequence[Sliding]) -> Wire:
    return _pool(
        g,
        "MaxPool",
        x if x.dtype.kind == "f" else x.to(float64),
        axes,
        dilations=_fixed(axis.dilation for axis in axes),
    )


def _avg_pool(g: SizedGraph, x: Wire, axes: Sequence[Sliding]) -> Wire:
    if axes[0].divisor is not None:
        return _by_matrices(g, x, axes)
    return _pool(g, "AveragePool", x, axes, count_include_pad=axes[0].count_padding)


def _by_matrices(g: SizedGraph, x: Wire, axes: Sequence[Sliding | Adaptive | Resized]) -> Wire:
    """A weighted sum along each axis of a fixed size, as a product with its band."""
    order = [0, 1, *range(3, len(axes) + 2), 2]
    for axis in axes:
        _fixed(field for field in axis if isinstance(field, Varying))
        band = axis.band()
        taps = np.arange(axis.size)[:, None] - band.firsts
        is_read = (taps >= 0) & (taps < band.counts)
        weights = 1 if band.weights is None else band.weights[(band.starts + taps) * is_read]
        matrix = is_read * weights / (1 if band.divisors is None else band.divisors)
        x = g("MatMul", g("Transpose", x, perm=order), matrix.astype(x.dtype))
    return x


def _adaptive(kind: str) -> Rule:
    def rule(g: SizedGraph, x: Wire, axes: Sequence[Adaptive]) -> Wire:
        if all(axis.windows == 1 for axis in axes):
            return g(f"Global{kind}", x)
        sizes, counts = (_fixed(column) for column in zip(*axes, strict=True))
        if not any(map(operator.mod, sizes, counts)):
            windows = list(map(operator.floordiv, sizes, counts))
            return g(kind, x, kernel_shape=windows, strides=windows)
        if kind == "AveragePool":
            return _by_matrices(g, x, axes)
        for dim, band in enumerate((axis.band() for axis in axes), 2):
            windows = band.firsts[:, None] + np.minimum(
                np.arange(band.counts.max()), band.counts[:, None] - 1
            )
            x = g.along("ReduceMax", g("Gather", x, windows, axis=dim), [dim + 1], keepdims=0)
        return x

    return rule


def _resize(g: SizedGraph, x: Wire, axes: Sequence[Resized]) -> Wire:
    mode, corners = axes[0].mode, axes[0].align_corners
    if mode not in ("nearest", "nearest-exact", "linear") or axes[0].antialias:
        return _by_matrices(g, x, axes)
    factors = [each(operator.truediv, axis.samples, axis.size) for axis in axes]
    are_whole = all(
        isinstance(factor, float) and factor.is_integer() and axis.scale in (None, factor)
        for axis, factor in zip(axes, factors, strict=True)
    )
    if are_whole and x.dtype.kind == "f":
        origin = "asymmetric" if mode != "linear" else "align_corners" if corners else "half_pixel"
        settings = {
            "mode": mode.removesuffix("-exact"),
            "coordinate_transformation_mode": origin,
            "nearest_mode": "floor",
        }
        return g(
            "Resize",
            x,
            np.zeros(0, np.float32) if g.opset < 13 else None,
            np.array([1, 1, *factors], np.float32),
            **settings,
        )
    for dim, axis in enumerate(axes, 2):  # as `Resized.band` does it, since runtimes round in their own ways
        size = x.length(dim).to(float64)
        samples = g.number(axis.samples).to(float64) if axis.scale is None else g("Floor", size * axis.scale)
        places = g.positions(samples)
        numerator, denominator = (size, samples) if axis.scale is None else (1, axis.scale)
        if mode != "linear":
            centres = (places + 0.5 * (mode == "nearest-exact")) * numerator / denominator + 1e-9
            x = g("Gather", x, g("Min", centres, size - 1).to(int64), axis=dim)
            continue
        centres = (
            places * (size - 1) / g("Max", samples - 1, 1)
            if corners
            else (places + 0.5) * numerator / denominator - 0.5
        )
        centres = g("Min", g("Max", centres, 0), size - 1)
        low, high = (
            g("Gather", x, g(rounding, centres).to(int64), axis=dim) for rounding in ("Floor", "Ceil")
        )
        beyond = g.along(
            "Unsqueeze", (centres - g("Floor", centres)).to(x.dtype), range(1, len(axes) + 2 - dim)
        )
        x = low * (1 - beyond) + high * beyond
    return x


def _batch_norm(g: SizedGraph, x: Wire, centre: Wire, var: Wire, weight: Any, bias: Any, eps: float) -> Wire:
    ones = np.ones(_fixed(centre.shape), x.dtype)
    return g("BatchNormalization", x, weight or ones, bias or 0 * ones, centre, var, epsilon=float(eps))


def _normalize(
    g: SizedGraph, x: Wire, weight: Any, bias: Any, grouping: normalization.Grouping, eps: float
) -> Wire:
    dims, grouped = (
        sorted(grouping.dims + grouping.pooled),
        x if grouping.shape == x.shape else reshape(g, x, grouping.shape),
    )
    deviations = grouped - mean(g, grouped, dims, True)
    out = deviations / g("Sqrt", mean(g, deviations * deviations, dims, True) + eps)
    out = out * reshape(g, weight, grouping.parameter_shape) if weight else out
    out = out + reshape(g, bias, grouping.parameter_shape) if bias else out
    return out if grouped is x else g.reshape(out, g("Shape", x))


def _layer_norm(
    g: SizedGraph, x: Wire, weight: Any, bias: Any, grouping: normalization.Grouping, eps: float
) -> Wire:
    if g.opset < 17 or weight is None:
        return _normalize(g, x, weight, bias, grouping, eps)
    return g(
        "LayerNormalization",
        x,
        weight,
        *[bias] * (bias is not None),
        axis=grouping.dims[0],
        epsilon=float(eps),
    )


# ONNX's operator, the order in which it wants our gates, and its settings.
_RECURRENT: dict[str, tuple[str, list[int], dict[str, Any]]] = {
    "lstm": ("LSTM", [0, 3, 1, 2], {}),
    "gru": ("GRU", [1, 0, 2], {"linear_before_reset": 1}),
    "rnn_tanh": ("RNN", [0], {"activations": ["Tanh"]}),
    "rnn_relu": ("RNN", [0], {"activations": ["Relu"]}),
}


def _recur(
    g: SizedGraph, x: Wire, h: Wire, c: Any, running: Any, *weights: Any, kind: str, reverse: bool
) -> list[Wire] | None:
    if running is not None:
        return None
    (operation, gates, settings), size = _RECURRENT[kind], operator.index(h.shape[1])
    rows = (size * np.array(gates)[:, None] + np.arange(size)).reshape(1, -1)
    w_ih, b_ih, w_hh, b_hh = (
        np.zeros(rows.shape, x.dtype) if w is None else g("Gather", w, rows) for w in weights
    )
    state = [g.along("Unsqueeze", part, [0]) for part in (h, c) if part is not None]
    inputs = x, w_ih, w_hh, g("Concat", b_ih, b_hh, axis=1), None, *state
    direction = "reverse" if reverse else "forward"
    out, *last = g.several(
        1 + len(state), operation, *inputs, hidden_size=size, direction=direction, **settings
    )
    return [g.along("Squeeze", out, [1]), *[g.along("Squeeze", part, [0]) for part in last]]


RULES: dict[Op, Rule] = {
    convolution.conv: _conv,
    convolution.conv_transpose: _conv_transpose,
    pooling.max_pool: _max_pool,
    pooling.adaptive_max_pool: _adaptive("MaxPool"),
    resampling.avg_pool: _avg_pool,
    resampling.adaptive_avg_pool: _adaptive("AveragePool"),
    resampling.upsample: _resize,
    resampling.upsample_nearest: _resize,
    normalization.batch_norm_with: _batch_norm,
    normalization.layer_norm: _layer_norm,
    **dict.fromkeys(
        [normalization.batch_norm, normalization.group_norm, normalization.instance_norm], _normalize
    ),
    **dict.fromkeys(recurrence._SEQUENCES.values(), _recur),
}

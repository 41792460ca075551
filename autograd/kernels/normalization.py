"""Batch norm and layer norm, with statistics in float64.

A float32 mean is subtracted in two parts, its rounded value and the rest, so that data far from zero is
centred exactly: a constant channel comes out as 0, however large the constant.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from autograd.kernels import buffers
from autograd.kernels.copies import packed
from autograd.kernels.jit import helper, kernel
from autograd.kernels.pointwise import elementwise
from autograd.kernels.simd import (
    first_lanes,
    fma,
    lanes,
    load,
    load_as,
    select,
    splat,
    store,
    sum_lanes,
    widen,
)
from autograd.kernels.strided import check_shape, float_dtype
from autograd.kernels.sums import column_sums, folded_width
from autograd.kernels.threads import split

Array = np.ndarray


def _channel_kernel(with_grad: bool) -> Callable[..., None]:
    @helper
    def scale_vector(out: Any, x: Any, grad: Any, i: int, table: Any, c: int, width: int, n: int) -> None:
        value = fma(
            load(x, i, n) - load(table, c, n), load(table, width + c, n), load(table, 2 * width + c, n)
        )
        store(out, i, fma(load(grad, i, n), load(table, 3 * width + c, n), value) if with_grad else value, n)

    @kernel
    def scale_channels(
        lo: int, hi: int, out: Any, x: Any, grad: Any, table: Any, width: int, step: int
    ) -> None:
        """`(x - table[0]) * table[1] + table[2]`, plus `grad * table[3]`. The last row may be short."""
        for row in range(lo * step * width, min(hi * step * width, len(x)), width):
            c, columns = 0, min(width, len(x) - row)
            while c + lanes(x) <= columns:
                scale_vector(out, x, grad, row + c, table, c, width, lanes(x))
                c += lanes(x)
            if c < columns:
                scale_vector(out, x, grad, row + c, table, c, width, columns - c)

    return scale_channels


_scale_channels, _scale_channels_and_grad = _channel_kernel(False), _channel_kernel(True)


def _channels_last(x: Array, **per_channel: Array | None) -> tuple[int, ...]:
    if x.ndim < 2:
        raise ValueError(f"batch_norm needs an input of shape (N, C, ...), not {x.shape}")
    for name, array in per_channel.items():
        check_shape("batch_norm", name, array, x.shape[1:2])
    return (0, *range(2, x.ndim), 1)


@helper
def _set_channel(
    table: Any, c: int, channels: int, mean: float, scale: float, shift: float, grad_scale: float
) -> None:
    """Make channel `c` compute `(x - mean) * scale + shift + grad * grad_scale`."""
    width = len(table) // 4
    for i in range(c, width, channels):
        table[i] = mean
        rest = mean - table[i] if math.isfinite(table[i]) else 0.0
        table[width + i], table[2 * width + i], table[3 * width + i] = scale, shift - rest * scale, grad_scale


@kernel
def _forward_table(
    lo: int, hi: int, table: Any, mean: Any, var: Any, weight: Any, bias: Any, eps: float
) -> None:
    for c in range(len(mean)):
        _set_channel(
            table, c, len(mean), mean[c], weight[c] / math.sqrt(var[c] + eps), np.float64(bias[c]), 0.0
        )


@kernel
def _backward_table(
    lo: int,
    hi: int,
    table: Any,
    grads: Any,
    sums: Any,
    mean: Any,
    var: Any,
    weight: Any,
    eps: float,
    count: int,
) -> None:
    """From the sums of `grad` and `grad * (x - mean)`, also write the weight's and bias's gradients."""
    for c in range(len(mean)):
        inverse_std = 1 / math.sqrt(var[c] + eps)
        weight_grad, bias_grad, scale = sums[1, c] * inverse_std, sums[0, c], weight[c] * inverse_std
        grads[0][c], grads[1][c] = weight_grad, bias_grad
        slope = -scale * inverse_std * weight_grad / count
        _set_channel(table, c, len(mean), mean[c], slope, -scale * bias_grad / count, scale)


def _table_for(x: Array, dtype: np.dtype) -> tuple[Array, int, int, int]:
    """Room for a table of coefficients; its width; the number of tasks, and their rows of that width."""
    width = folded_width(x.size // x.shape[1], x.shape[1])
    return np.empty(4 * width, dtype), width, *split(-(-x.size // width), width)


def _packed_or(default: float, array: Array | None, size: int, dtype: np.dtype) -> Array:
    return np.full(size, default, dtype) if array is None else packed(array, dtype)


@kernel
def _sample(lo: int, hi: int, mean: Any, x: Any) -> None:
    for c in range(len(mean)):
        mean[c] = x[c] if math.isfinite(x[c]) else 0


@kernel
def _moments(lo: int, hi: int, mean: Any, var: Any, sums: Any, count: int) -> None:
    for c in range(len(mean)):
        offset = sums[0, c] / count
        variance = sums[1, c] / count - offset * offset
        mean[c], var[c] = mean[c] + offset, 0.0 if variance < 0 else variance


def batch_norm_stats(x: Array) -> tuple[Array, Array]:
    """The mean and the biased variance of each channel of (N, C, ...), in float64."""
    values = packed(x, float_dtype("batch_norm", x), _channels_last(x))
    channels = x.shape[1]
    if not x.size:
        return np.full(channels, np.nan), np.full(channels, np.nan)
    mean, var, count = np.empty(channels), np.empty(channels), x.size // channels
    _sample(1, mean, values)  # sums of squares cancel badly about zero, but not about one of the values
    _moments(1, mean, var, column_sums(values, (1, count, channels), mean)[0], count)
    return mean, var


def batch_norm(
    x: Array, mean: Array, var: Array, weight: Array | None, bias: Array | None, eps: float
) -> Array:
    """`(x - mean) / sqrt(var + eps) * weight + bias` for each channel. The result is channels-last."""
    order = _channels_last(x, mean=mean, var=var, weight=weight, bias=bias)
    dtype = float_dtype("batch_norm", x, weight, bias)
    out = buffers.empty_in_order(x.shape, dtype, order)
    if out.size:
        table, width, tasks, step = _table_for(x, dtype)
        weight, bias = _packed_or(1, weight, len(mean), dtype), _packed_or(0, bias, len(mean), dtype)
        _forward_table(1, table, mean.astype(np.float64), var.astype(np.float64), weight, bias, float(eps))
        values = packed(x, dtype, order)
        _scale_channels(tasks, out.ravel("K"), values, values, table, width, step)
    return out


def batch_norm_grad(
    grad: Array, x: Array, mean: Array, var: Array, weight: Array | None, eps: float, training: bool
) -> tuple[Array, Array, Array]:
    """The gradients of `batch_norm`'s input, weight and bias. In training, `mean` and `var` depend on `x`."""
    order = _channels_last(x, mean=mean, var=var, weight=weight)
    check_shape("batch_norm", "the gradient", grad, x.shape)
    dtype, channels = float_dtype("batch_norm", grad, x, weight), x.shape[1]
    out = buffers.empty_in_order(x.shape, dtype, order)
    parameter_grads = np.zeros(channels, dtype), np.zeros(channels, dtype)
    if out.size:
        grads, values, count = packed(grad, dtype, order), packed(x, dtype, order), x.size // channels
        table, width, tasks, step = _table_for(x, dtype)
        sums = column_sums(grads, (1, count, channels), mean, values)[0]
        per_channel = mean.astype(np.float64), var.astype(np.float64), _packed_or(1, weight, channels, dtype)
        _backward_table(1, table, parameter_grads, sums, *per_channel, float(eps), count)
        if training:
            _scale_channels_and_grad(tasks, out.ravel("K"), values, grads, table, width, step)
        else:
            scale, rows = table[3 * width :][:channels], out.ravel("K").reshape(count, channels)
            elementwise("mul", grads.reshape(rows.shape), scale, out=rows)
    return out, *parameter_grads


@helper
def _row_stats(x: Any, start: int, width: int, eps: float) -> Any:
    """A row's mean in two parts, and its inverse standard deviation."""
    total = squares = widen(splat(x, 0))
    sample = np.float64(x[start])
    for c in range(0, width, lanes(x)):
        offset = select(first_lanes(x, width - c), widen(load(x, start + c, width - c)) - sample, 0)
        total += offset
        squares += offset * offset
    shift = sum_lanes(total) / width
    variance = sum_lanes(squares) / width - shift * shift
    rounded = splat(x, sample + shift)
    rest = splat(x, sample - widen(rounded) + shift)
    return rounded, rest, splat(x, 1 / math.sqrt((0.0 if variance < 0 else variance) + eps))


@kernel
def _normalize_rows(
    lo: int, hi: int, out: Any, x: Any, weight: Any, bias: Any, eps: float, step: int
) -> None:
    width = len(weight)
    for row in range(lo * step * width, min(hi * step * width, len(x)), width):
        mean, rest, inverse_std = _row_stats(x, row, width, eps)
        for c in range(0, width, lanes(x)):
            n = width - c
            normal = (load(x, row + c, n) - mean - rest) * inverse_std
            store(out, row + c, fma(normal, load(weight, c, n), load(bias, c, n)), n)


@kernel
def _normalize_rows_grad(
    lo: int, hi: int, out: Any, sums: Any, grad: Any, x: Any, weight: Any, eps: float, step: int
) -> None:
    """Each task adds its rows' part of the weight's and the bias's gradients to its two rows of `sums`."""
    width = len(weight)
    for index in range(lo * step, min(hi * step, len(x) // width)):
        row, slot = index * width, index // step * 2 * width
        mean, rest, inverse_std = _row_stats(x, row, width, eps)
        total = products = zero = widen(splat(x, 0))
        for c in range(0, width, lanes(x)):
            n = width - c
            normal = select(first_lanes(x, n), (load(x, row + c, n) - mean - rest) * inverse_std, 0)
            g, so_far = load(grad, row + c, n), n if index % step else 0
            store(sums, slot + c, load_as(zero, sums, slot + c, so_far) + widen(g * normal), n)
            store(sums, slot + width + c, load_as(zero, sums, slot + width + c, so_far) + widen(g), n)
            g *= load(weight, c, n)
            total += widen(g)
            products += widen(g * normal)
        mean_grad, mean_product = sum_lanes(total) / width, sum_lanes(products) / width
        for c in range(0, width, lanes(x)):
            n = width - c
            normal = (load(x, row + c, n) - mean - rest) * inverse_std
            g = load(grad, row + c, n) * load(weight, c, n)
            store(out, row + c, (g - mean_grad - normal * mean_product) * inverse_std, n)


def _normalized_shape(x: Array, ndim: int, **per_element: Array | None) -> tuple[int, ...]:
    if not 1 <= ndim <= x.ndim:
        raise ValueError(f"layer_norm cannot normalise the last {ndim} dimensions of shape {x.shape}")
    for name, array in per_element.items():
        check_shape("layer_norm", name, array, x.shape[-ndim:])
    return x.shape[-ndim:]


def layer_norm(x: Array, ndim: int, weight: Array | None, bias: Array | None, eps: float) -> Array:
    """Normalise over the last `ndim` axes, then scale and shift. The result is C-contiguous."""
    width = math.prod(_normalized_shape(x, ndim, weight=weight, bias=bias))
    dtype = float_dtype("layer_norm", x, weight, bias)
    out = buffers.empty(x.shape, dtype)
    if out.size:
        tasks, step = split(x.size // width, width)
        weight, bias = _packed_or(1, weight, width, dtype), _packed_or(0, bias, width, dtype)
        _normalize_rows(tasks, out.ravel(), packed(x, dtype), weight, bias, float(eps), step)
    return out


@np.errstate(all="ignore")
def layer_norm_grad(grad: Array, x: Array, ndim: int, weight: Array | None, eps: float) -> tuple[Array, ...]:
    """The gradients of `layer_norm`'s input, weight and bias."""
    shape = _normalized_shape(x, ndim, weight=weight)
    check_shape("layer_norm", "the gradient", grad, x.shape)
    dtype, width = float_dtype("layer_norm", grad, x, weight), math.prod(shape)
    out, rows = buffers.empty(x.shape, dtype), x.size // max(width, 1)
    step = max(split(rows, width)[1], min(rows // 8, 32))  # enough rows to make a task's sums cheap
    sums = buffers.empty((-(-rows // step), 2, *shape), np.float64)
    arrays = packed(grad, dtype), packed(x, dtype), _packed_or(1, weight, width, dtype)
    _normalize_rows_grad(len(sums), out.ravel(), sums.ravel(), *arrays, float(eps), step)
    return out, *sums.sum(0).astype(dtype)

"""Batch norm and layer norm, with statistics in float64.

A float32 mean is subtracted in two parts, its rounded value and the rest, so that data far from zero is
centred exactly: a constant channel comes out as 0, however large the constant.
"""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from autograd.kernels.copies import packed
from autograd.kernels.pointwise import elementwise
from autograd.kernels.runtime import buffers
from autograd.kernels.runtime.jit import helper, kernel
from autograd.kernels.runtime.threads import split
from autograd.kernels.strided import check_shape, float_dtype
from autograd.kernels.sums import add_up, folded_width, partial_sums
from autograd.kernels.vectors.simd import (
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

Array = np.ndarray
_FLOAT64 = np.dtype(np.float64)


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


class _Plan(NamedTuple):
    """An input (N, C, ...) seen channels-last, as rows of `width` that hold whole pixels."""

    order: tuple[int, ...]
    stored_shape: tuple[int, ...]  # a result is `empty(stored_shape).transpose(axes)`
    axes: tuple[int, ...]
    pixels: int  # the number of each channel's values
    width: int
    channel_at: Array  # for each place in a row that holds several pixels
    tasks: int
    step: int


@functools.lru_cache(1024)
def _plan(shape: tuple[int, ...]) -> _Plan:
    if len(shape) < 2:
        raise ValueError(f"batch_norm needs an input of shape (N, C, ...), not {shape}")
    order, count = (0, *range(2, len(shape)), 1), shape[0] * math.prod(shape[2:])
    width, axes = folded_width(count, max(shape[1], 1)), tuple(map(order.index, range(len(shape))))
    tasks, step = split(-(-count * shape[1] // width), width)
    channel_at = np.arange(width if width != shape[1] else 0) % max(shape[1], 1)
    return _Plan(order, tuple(shape[axis] for axis in order), axes, count, width, channel_at, tasks, step)


def _per_channel(name: str, array: Array | None, x: Array, dtype: Any, default: float = 0.0) -> Array:
    if array is not None:
        if array.shape != x.shape[1:2]:
            check_shape("batch_norm", name, array, x.shape[1:2])
        if array.dtype is dtype and array.flags.carray:
            return array
    return _packed_or(default, array, x.shape[1], dtype)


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
    add_up(sums, len(mean))
    for c in range(len(mean)):
        inverse_std = 1 / math.sqrt(var[c] + eps)
        weight_grad, bias_grad, scale = (
            sums[0, 0, 1, c] * inverse_std,
            sums[0, 0, 0, c],
            weight[c] * inverse_std,
        )
        grads[0][c], grads[1][c] = weight_grad, bias_grad
        slope = -scale * inverse_std * weight_grad / count
        _set_channel(table, c, len(mean), mean[c], slope, -scale * bias_grad / count, scale)


def _packed_or(default: float, array: Array | None, size: int, dtype: np.dtype) -> Array:
    if array is None:
        return np.full(size, default, dtype)
    return packed(array.astype(dtype, copy=False), dtype)


@kernel
def _sample(lo: int, hi: int, shifts: Any, x: Any, channels: int) -> None:
    for i in range(len(shifts)):
        shifts[i] = x[i % channels] if math.isfinite(x[i % channels]) else 0


@kernel
def _moments(lo: int, hi: int, mean: Any, var: Any, sums: Any, shifts: Any, count: int) -> None:
    add_up(sums, len(mean))
    for c in range(len(mean)):
        offset = sums[0, 0, 0, c] / count
        variance = sums[0, 0, 1, c] / count - offset * offset
        mean[c], var[c] = shifts[c] + offset, 0.0 if variance < 0 else variance


def batch_norm_stats(x: Array) -> tuple[Array, Array]:
    """The mean and the biased variance of each channel of (N, C, ...), in float64."""
    plan = _plan(x.shape)
    values, channels = packed(x, float_dtype("batch_norm", x), plan.order), x.shape[1]
    if not x.size:
        return np.full(channels, np.nan), np.full(channels, np.nan)
    mean, var, shifts = np.empty(channels), np.empty(channels), np.empty(plan.width)
    _sample(1, shifts, values, channels)  # sums of squares cancel badly about zero, but not about a value
    _moments(1, mean, var, partial_sums(values, (1, plan.pixels, channels), shifts), shifts, plan.pixels)
    return mean, var


def batch_norm(
    x: Array, mean: Array, var: Array, weight: Array | None, bias: Array | None, eps: float
) -> Array:
    """`(x - mean) / sqrt(var + eps) * weight + bias` for each channel. The result is channels-last."""
    plan, dtype = _plan(x.shape), float_dtype("batch_norm", x, weight, bias)
    mean, var = _per_channel("mean", mean, x, _FLOAT64), _per_channel("var", var, x, _FLOAT64)
    weight, bias = _per_channel("weight", weight, x, dtype, 1.0), _per_channel("bias", bias, x, dtype)
    out = buffers.empty(plan.stored_shape, dtype)
    if x.size:
        table, values = np.empty(4 * plan.width, dtype), packed(x, dtype, plan.order)
        _forward_table(1, table, mean, var, weight, bias, float(eps))
        _scale_channels(plan.tasks, out.ravel(), values, values, table, plan.width, plan.step)
    return out.transpose(plan.axes)


def batch_norm_grad(
    grad: Array, x: Array, mean: Array, var: Array, weight: Array | None, eps: float, training: bool
) -> tuple[Array, Array, Array]:
    """The gradients of `batch_norm`'s input, weight and bias. In training, `mean` and `var` depend on `x`."""
    plan, dtype, channels = _plan(x.shape), float_dtype("batch_norm", grad, x, weight), x.shape[1]
    mean, var = _per_channel("mean", mean, x, _FLOAT64), _per_channel("var", var, x, _FLOAT64)
    weight = _per_channel("weight", weight, x, dtype, 1.0)
    check_shape("batch_norm", "the gradient", grad, x.shape)
    out = buffers.empty(plan.stored_shape, dtype)
    parameter_grads = np.zeros(channels, dtype), np.zeros(channels, dtype)
    if x.size:
        grads, values = packed(grad, dtype, plan.order), packed(x, dtype, plan.order)
        table = np.empty(4 * plan.width, dtype)
        shifts = mean if plan.width == channels else mean[plan.channel_at]
        sums = partial_sums(grads, (1, plan.pixels, channels), shifts, values)
        _backward_table(1, table, parameter_grads, sums, mean, var, weight, float(eps), plan.pixels)
        if training:
            _scale_channels_and_grad(plan.tasks, out.ravel(), values, grads, table, plan.width, plan.step)
        else:
            scale, rows = table[3 * plan.width :][:channels], out.reshape(-1, channels)
            elementwise("mul", grads.reshape(rows.shape), scale, out=rows)
    return out.transpose(plan.axes), *parameter_grads


@kernel
def _move_towards(lo: int, hi: int, running: Any, new: Any, kept: float, taken: float) -> None:
    for c in range(len(running)):
        running[c] = kept * running[c] + taken * new[c]


def move_towards(running: Array, new: Array, kept: float, taken: float) -> None:
    """Make a running statistic `kept * running + taken * new`. Both are flat and without gaps."""
    check_shape("batch_norm", "a running statistic", running, new.shape)
    _move_towards(1, running, new, float(kept), float(taken))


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

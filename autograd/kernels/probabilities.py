"""Softmax, log-softmax and cross-entropy. The class axis is made the innermost in memory, and stays so."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from autograd.kernels import buffers
from autograd.kernels.copies import packed
from autograd.kernels.jit import helper, kernel
from autograd.kernels.simd import (
    first_lanes,
    lanes,
    load,
    max_lanes,
    maximum,
    select,
    splat,
    store,
    sum_lanes,
    widen,
)
from autograd.kernels.strided import check_shape, float_dtype
from autograd.kernels.threads import split
from autograd.kernels.vecmath import exp

Array = np.ndarray


@helper
def _exponentiate(x: Any, row: int, width: int, out: Any, keep: bool) -> Any:
    """A row's largest value, and the sum of `exp(x - largest)`. If `keep`, those terms go into `out`."""
    peaks = splat(x, -math.inf)
    for c in range(0, width, lanes(x)):
        peaks = maximum(peaks, select(first_lanes(x, width - c), load(x, row + c, width - c), -math.inf))
    peak, total = max_lanes(peaks), widen(splat(x, 0))
    for c in range(0, width, lanes(x)):
        present = first_lanes(x, width - c)
        term = select(present, exp(select(present, load(x, row + c, width - c) - peak, 0)), 0)
        total += widen(term)
        if keep:
            store(out, row + c, term, width - c)
    return peak, sum_lanes(total)


@helper
def _scale(out: Any, row: int, width: int, factor: float) -> None:
    for c in range(0, width, lanes(out)):
        store(out, row + c, load(out, row + c, width - c) * factor, width - c)


@kernel
def _softmax(lo: int, hi: int, out: Any, x: Any, width: int, step: int) -> None:
    for row in range(lo * step * width, min(hi * step * width, len(x)), width):
        _scale(out, row, width, 1 / _exponentiate(x, row, width, out, True)[1])


@kernel
def _log_softmax(lo: int, hi: int, out: Any, x: Any, width: int, step: int) -> None:
    for row in range(lo * step * width, min(hi * step * width, len(x)), width):
        peak, total = _exponentiate(x, row, width, out, False)
        logarithm = math.log(total)
        for c in range(0, width, lanes(x)):
            store(out, row + c, load(x, row + c, width - c) - peak - logarithm, width - c)


def _grad_kernel(logarithmic: bool) -> Callable[..., None]:
    @kernel
    def softmax_grad(lo: int, hi: int, out: Any, grad: Any, y: Any, width: int, step: int) -> None:
        for row in range(lo * step * width, min(hi * step * width, len(y)), width):
            totals = widen(splat(y, 0))
            for c in range(0, width, lanes(y)):
                g = load(grad, row + c, width - c)
                totals += widen(g if logarithmic else g * load(y, row + c, width - c))
            total = sum_lanes(totals)
            for c in range(0, width, lanes(y)):
                g, value = load(grad, row + c, width - c), load(y, row + c, width - c)
                store(out, row + c, g - exp(value) * total if logarithmic else value * (g - total), width - c)

    return softmax_grad


_softmax_grad, _log_softmax_grad = _grad_kernel(False), _grad_kernel(True)


def _tasks(rows: int, width: int) -> tuple[int, int]:
    return split(rows, 4 * max(width, 16))  # exp costs about four copies


def _along(op: str, rows_kernel: Callable[..., None], axis: int, *arrays: Array) -> Array:
    x = arrays[-1]
    check_shape(op, "the gradient", arrays[0], x.shape)
    if not x.ndim:
        return _along(op, rows_kernel, axis, *(array[None] for array in arrays)).reshape(())
    dtype, axis = float_dtype(op, *arrays), np.lib.array_utils.normalize_axis_index(axis, x.ndim, op)
    order = (*(other for other in buffers.memory_order(x) if other != axis), axis)
    out = buffers.empty_in_order(x.shape, dtype, order)
    tasks, step = _tasks(x.size and x.size // x.shape[axis], x.shape[axis])
    rows_kernel(
        tasks, out.ravel("K"), *[packed(array, dtype, order) for array in arrays], x.shape[axis], step
    )
    return out


def softmax(x: Array, axis: int) -> Array:
    """`exp(x)`, scaled to add up to 1 along `axis`."""
    return _along("softmax", _softmax, axis, x)


def log_softmax(x: Array, axis: int) -> Array:
    """The logarithm of `softmax`, without its underflow."""
    return _along("log_softmax", _log_softmax, axis, x)


def softmax_grad(grad: Array, out: Array, axis: int) -> Array:
    """The gradient of `softmax`'s input, from its output."""
    return _along("softmax", _softmax_grad, axis, grad, out)


def log_softmax_grad(grad: Array, out: Array, axis: int) -> Array:
    """The gradient of `log_softmax`'s input, from its output."""
    return _along("log_softmax", _log_softmax_grad, axis, grad, out)


@kernel
def _cross_entropy(lo: int, hi: int, losses: Any, x: Any, target: Any, width: int, step: int) -> None:
    for i in range(lo * step, min(hi * step, len(target))):
        if 0 <= target[i] < width:
            peak, total = _exponentiate(x, i * width, width, losses, False)
            losses[i] = np.float64(peak) - x[i * width + target[i]] + math.log(total)
        else:
            losses[i] = 0


@kernel
def _cross_entropy_grad(
    lo: int, hi: int, out: Any, grad: Any, x: Any, target: Any, width: int, step: int
) -> None:
    for i in range(lo * step, min(hi * step, len(target))):
        row = i * width
        if 0 <= target[i] < width:
            factor = grad[i] / _exponentiate(x, row, width, out, True)[1]
            own = out[row + target[i]] * factor - grad[i]
            _scale(out, row, width, factor)
            out[row + target[i]] = own
        else:
            for c in range(0, width, lanes(x)):
                store(out, row + c, splat(x, 0), width - c)


def _classes(logits: Array, target: Array, ignore_index: int) -> Array:
    """The targets, checked and flat. The kernels ignore those that are no class."""
    if logits.ndim < 2:
        raise ValueError(f"cross_entropy needs logits of shape (N, C, ...), not {logits.shape}")
    check_shape("cross_entropy", "the target", target, (logits.shape[0], *logits.shape[2:]))
    if target.dtype.kind not in "iu":
        raise TypeError(f"cross_entropy needs integer classes, not {target.dtype}")
    classes, count = packed(target, np.int64), logits.shape[1]
    if classes.size and classes.view(np.uint64).max() >= count:
        wrong = classes[((classes < 0) | (classes >= count)) & (classes != ignore_index)]
        if wrong.size:
            raise IndexError(f"cross_entropy: target {wrong[0]} is out of range for {count} classes")
    return np.where(classes == ignore_index, -1, classes) if 0 <= ignore_index < count else classes


def cross_entropy(logits: Array, target: Array, ignore_index: int = -100) -> Array:
    """The loss of each sample of logits (N, C, ...) with classes (N, ...); 0 where the class is ignored."""
    classes, dtype = _classes(logits, target, ignore_index), float_dtype("cross_entropy", logits)
    losses, width = buffers.empty(target.shape, dtype), logits.shape[1]
    tasks, step = _tasks(losses.size, width)
    _cross_entropy(
        tasks, losses.ravel(), packed(logits, dtype, (0, *range(2, logits.ndim), 1)), classes, width, step
    )
    return losses


def cross_entropy_grad(grad: Array, logits: Array, target: Array, ignore_index: int = -100) -> Array:
    """The gradient of the logits. `grad` is that of the losses, or broadcasts to their shape."""
    classes, dtype = _classes(logits, target, ignore_index), float_dtype("cross_entropy", logits)
    order, width = (0, *range(2, logits.ndim), 1), logits.shape[1]
    out, grads = buffers.empty_in_order(logits.shape, dtype, order), buffers.empty(target.shape, dtype)
    grads[...] = grad
    tasks, step = _tasks(grads.size, width)
    _cross_entropy_grad(
        tasks, out.ravel("K"), grads.ravel(), packed(logits, dtype, order), classes, width, step
    )
    return out

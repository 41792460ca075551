"""Softmax, log-softmax and cross-entropy. The class axis is made the innermost in memory, and stays so."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from autograd.kernels.copies import packed
from autograd.kernels.runtime import buffers
from autograd.kernels.runtime.jit import helper, kernel
from autograd.kernels.runtime.threads import get_num_threads, split
from autograd.kernels.strided import check_shape, float_dtype
from autograd.kernels.vectors.simd import (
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
from autograd.kernels.vectors.vecmath import exp, log

Array = np.ndarray


@helper
def _exponentiate(x: Any, task: int, width: int, terms: Any, peaks: Any, totals: Any) -> tuple[int, int]:
    """For a task's rows: each one's largest value, the terms `exp(x - largest)` and their sum.

    The exponentials are taken in one run over all the rows, so that short rows fill the vectors too.
    Returns the task's first row and its number of rows.
    """
    first = task * len(peaks)
    rows = min(len(peaks), len(x) // width - first)
    for row in range(rows):
        start, c, largest = (first + row) * width, 0, splat(x, -math.inf)
        while c + lanes(x) < width:
            largest, c = maximum(largest, load(x, start + c)), c + lanes(x)
        last = select(first_lanes(x, width - c), load(x, start + c, width - c), -math.inf)
        peaks[np.uintp(row)] = peak = max_lanes(maximum(largest, last))
        for i in range(0, c, lanes(x)):
            store(terms, row * width + i, load(x, start + i) - peak)
        store(terms, row * width + c, last - peak)
    for i in range(0, rows * width, lanes(x)):
        store(terms, i, exp(load(terms, i)))
    for row in range(rows):
        c, total = 0, widen(splat(x, 0))
        while c + lanes(x) < width:
            total, c = total + widen(load(terms, row * width + c)), c + lanes(x)
        totals[np.uintp(row)] = sum_lanes(total + widen(load(terms, row * width + c, width - c)))
    return first, rows


@helper
def _take_logarithms(totals: Any, count: int) -> None:
    for i in range(0, count, lanes(totals)):
        store(totals, i, log(load(totals, i, count - i)), count - i)


@helper
def _write_row(
    out: Any, target: int, x: Any, source: int, width: int, minus: Any, times: Any, then_minus: Any
) -> None:
    c = 0
    while c + lanes(x) < width:
        store(out, target + c, (load(x, source + c) - minus) * times - then_minus)
        c += lanes(x)
    store(out, target + c, (load(x, source + c, width - c) - minus) * times - then_minus, width - c)


@kernel
def _softmax(lo: int, hi: int, thread: int, scratch: Any, width: int, out: Any, x: Any) -> None:
    terms, peaks, totals = scratch[0][thread], scratch[1][thread], scratch[2][thread]
    for task in range(lo, hi):
        first, rows = _exponentiate(x, task, width, terms, peaks, totals)
        for row in range(rows):
            _write_row(out, (first + row) * width, terms, row * width, width, 0.0, 1 / totals[row], 0.0)


@kernel
def _log_softmax(lo: int, hi: int, thread: int, scratch: Any, width: int, out: Any, x: Any) -> None:
    terms, peaks, totals = scratch[0][thread], scratch[1][thread], scratch[2][thread]
    for task in range(lo, hi):
        first, rows = _exponentiate(x, task, width, terms, peaks, totals)
        _take_logarithms(totals, rows)
        for row in range(rows):
            start = (first + row) * width
            _write_row(out, start, x, start, width, peaks[row], 1.0, totals[row])


@kernel
def _cross_entropy(
    lo: int, hi: int, thread: int, scratch: Any, width: int, losses: Any, x: Any, target: Any
) -> None:
    terms, peaks, totals = scratch[0][thread], scratch[1][thread], scratch[2][thread]
    for task in range(lo, hi):
        first, rows = _exponentiate(x, task, width, terms, peaks, totals)
        _take_logarithms(totals, rows)
        for row in range(rows):
            label = target[first + row]
            counts = 0 <= label < width
            losses[first + row] = (
                peaks[row] - x[(first + row) * width + label] + totals[row] if counts else 0.0
            )


@kernel
def _cross_entropy_grad(
    lo: int, hi: int, thread: int, scratch: Any, width: int, out: Any, x: Any, target: Any, grad: Any
) -> None:
    terms, peaks, totals = scratch[0][thread], scratch[1][thread], scratch[2][thread]
    for task in range(lo, hi):
        first, rows = _exponentiate(x, task, width, terms, peaks, totals)
        for row in range(rows):
            start, label, factor = (first + row) * width, target[first + row], grad[first + row] / totals[row]
            if 0 <= label < width:
                _write_row(out, start, terms, row * width, width, 0.0, factor, 0.0)
                out[start + label] = (terms[row * width + label] - totals[row]) * factor
            else:
                out[start : start + width] = 0


def _on_exponentials(
    rows_kernel: Callable[..., None], width: int, out: Array, x: Array, *others: Array
) -> None:
    """Run one of the four kernels above on flat arrays, with scratch for `_exponentiate`."""
    if not x.size:
        out.fill(0)
        return
    tasks, step = split(x.size // width, 4 * max(width, 16))  # exp costs about four copies
    threads, step = min(tasks, get_num_threads()), min(step, x.size // width)
    terms = buffers.empty((threads, step * width + 32), x.dtype)  # whole vectors are stored past the end
    rows_kernel(
        tasks, threads, (terms, np.empty((threads, step)), np.empty((threads, step))), width, out, x, *others
    )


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

    def run(width: int, out: Array, grad: Array, y: Array) -> None:
        tasks, step = split(out.size // width, max(width, 16))
        softmax_grad(tasks, out, grad, y, width, step)

    return run


_softmax_grad, _log_softmax_grad = _grad_kernel(False), _grad_kernel(True)


def _along(op: str, run: Callable[..., None], axis: int, *arrays: Array) -> Array:
    """Call `run(width, out, *arrays)` on flat arrays whose rows lie along `axis`."""
    x = arrays[-1]
    check_shape(op, "the gradient", arrays[0], x.shape)
    if not x.ndim:
        return _along(op, run, axis, *(array[None] for array in arrays)).reshape(())
    dtype, axis = float_dtype(op, *arrays), np.lib.array_utils.normalize_axis_index(axis, x.ndim, op)
    order = (*(other for other in buffers.memory_order(x) if other != axis), axis)
    out = buffers.empty_in_order(x.shape, dtype, order)
    if out.size:
        run(x.shape[axis], out.ravel("K"), *[packed(array, dtype, order) for array in arrays])
    return out


def softmax(x: Array, axis: int) -> Array:
    """`exp(x)`, scaled to add up to 1 along `axis`."""
    return _along("softmax", partial(_on_exponentials, _softmax), axis, x)


def log_softmax(x: Array, axis: int) -> Array:
    """The logarithm of `softmax`, without its underflow."""
    return _along("log_softmax", partial(_on_exponentials, _log_softmax), axis, x)


def softmax_grad(grad: Array, out: Array, axis: int) -> Array:
    """The gradient of `softmax`'s input, from its output."""
    return _along("softmax", _softmax_grad, axis, grad, out)


def log_softmax_grad(grad: Array, out: Array, axis: int) -> Array:
    """The gradient of `log_softmax`'s input, from its output."""
    return _along("log_softmax", _log_softmax_grad, axis, grad, out)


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
    losses, values = buffers.empty(target.shape, dtype), packed(logits, dtype, (0, *range(2, logits.ndim), 1))
    _on_exponentials(_cross_entropy, logits.shape[1], losses.ravel(), values, classes)
    return losses


def cross_entropy_grad(grad: Array, logits: Array, target: Array, ignore_index: int = -100) -> Array:
    """The gradient of the logits. `grad` is that of the losses, or broadcasts to their shape."""
    classes, dtype = _classes(logits, target, ignore_index), float_dtype("cross_entropy", logits)
    order, width = (0, *range(2, logits.ndim), 1), logits.shape[1]
    out, grads = buffers.empty_in_order(logits.shape, dtype, order), buffers.empty(target.shape, dtype)
    grads[...] = grad
    _on_exponentials(
        _cross_entropy_grad, width, out.ravel("K"), packed(logits, dtype, order), classes, grads.ravel()
    )
    return out

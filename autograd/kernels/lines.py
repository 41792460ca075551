"""Kernels that work along one axis, a line at a time: gather, scatter, running sums and products, top k.

The axis is made the innermost in memory, and stays so in the result. Sums and products run in float64.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from autograd.kernels.copies import packed
from autograd.kernels.runtime import buffers
from autograd.kernels.runtime.jit import helper, kernel
from autograd.kernels.runtime.operands import check_shape, float_dtype
from autograd.kernels.runtime.threads import split

Array = np.ndarray


def _along_lines(function: Callable[..., None]) -> Callable[..., Array]:
    """From `function(out, a, b)` on single lines, make `run(length of out's lines, a, b, axis)` on arrays."""
    on_line = helper(function)

    @kernel
    def all_lines(lo: int, hi: int, out: Any, a: Any, b: Any, step: int) -> None:
        for line in range(lo * step, min(hi * step, len(out))):
            on_line(out[line], a[line], b[line])

    def run(length: int, a: Array, b: Array, axis: int, gives: Any = None) -> Array:
        name, others = function.__name__.strip("_"), a.shape[:axis] + a.shape[axis + 1 :]
        check_shape(name, "the second operand", b, (*others[:axis], b.shape[axis], *others[axis:]))
        dtype, count = float_dtype(name, a), math.prod(others)
        order = (*range(axis), *range(axis + 1, a.ndim), axis)
        a_lines = packed(a, dtype, order).reshape(count, a.shape[axis])
        b_lines = a_lines if b is a else packed(b, dtype if b.dtype.kind == "f" else np.int64, order)
        out, (tasks, step) = (
            buffers.empty((count, length), gives or dtype),
            split(count, max(length, b.shape[axis], 1)),
        )
        all_lines(tasks, out, a_lines, b_lines.reshape(count, b.shape[axis]), step)
        return np.moveaxis(out.reshape(*others, length), -1, axis)

    return run


@_along_lines
def _gather(out: Any, x: Any, index: Any) -> None:
    for i in range(len(out)):
        place = np.uintp(index[i])
        out[i] = x[place] if place < np.uintp(len(x)) else math.nan


@_along_lines
def _scatter_add(out: Any, values: Any, index: Any) -> None:
    for i in range(len(out)):
        out[i] = 0
    for i in range(len(values)):
        place = np.uintp(index[i])
        if place < np.uintp(len(out)):
            out[place] += values[i]


@_along_lines
def _cumsum(out: Any, x: Any, _: Any) -> None:
    total = 0.0
    for i in range(len(x)):
        total += x[i]
        out[i] = total


@_along_lines
def _cumprod(out: Any, x: Any, _: Any) -> None:
    product = 1.0
    for i in range(len(x)):
        product *= x[i]
        out[i] = product


@_along_lines
def _cumprod_grad(out: Any, grad: Any, x: Any) -> None:
    later, before = 0.0, 1.0
    for i in range(len(x) - 1, -1, -1):
        total = grad[i] + later
        out[i], later = total, total * x[i]
    for i in range(len(x)):
        out[i], before = out[i] * before, before * x[i]


@_along_lines
def _prod_grad(out: Any, x: Any, grad: Any) -> None:
    after, before = 1.0, 1.0
    for i in range(len(x) - 1, -1, -1):
        out[i], after = after, after * x[i]
    for i in range(len(x)):
        out[i], before = out[i] * before * grad[0], before * x[i]


@helper
def _above(a: float, b: float) -> bool:
    return not a <= b and b == b  # NaN ranks above every number


@helper
def _keep_best(out: Any, x: Any, largest: bool) -> None:
    last, worst = len(out) - 1, x[0]
    for i in range(len(x)):
        if i <= last or (_above(x[i], worst) if largest else _above(worst, x[i])):
            place = min(i, last)
            while place and (_above(x[i], x[out[place - 1]]) if largest else _above(x[out[place - 1]], x[i])):
                out[place], place = out[place - 1], place - 1
            out[place] = i
            worst = x[out[min(i, last)]]


_largest = _along_lines(lambda out, x, _: _keep_best(out, x, True))
_smallest = _along_lines(lambda out, x, _: _keep_best(out, x, False))


def gather(x: Array, index: Array, axis: int) -> Array:
    """`np.take_along_axis` without broadcasting. An index that is negative or too large gives NaN."""
    return _gather(index.shape[axis], x, index, axis)


def scatter_add(values: Array, index: Array, axis: int, size: int) -> Array:
    """The transpose of `gather` from lines of `size`. An index that is out of range adds nothing."""
    check_shape("scatter_add", "the index", index, values.shape)
    return _scatter_add(size, values, index, axis)


def cumsum(x: Array, axis: int) -> Array:
    """The running sums."""
    return _cumsum(x.shape[axis], x, x, axis)


def cumprod(x: Array, axis: int) -> Array:
    """The running products."""
    return _cumprod(x.shape[axis], x, x, axis)


def cumprod_grad(grad: Array, x: Array, axis: int) -> Array:
    """The gradient of `cumprod`'s input. Nothing divides by zeros."""
    check_shape("cumprod_grad", "the gradient", grad, x.shape)
    return _cumprod_grad(x.shape[axis], grad, x, axis)


def prod_grad(grad: Array, x: Array, axis: int) -> Array:
    """The gradient of a product's input: `grad`, which lacks the axis, times all the other factors."""
    return _prod_grad(x.shape[axis], x, np.expand_dims(grad, axis), axis)


def argtopk(x: Array, axis: int, k: int, largest: bool) -> Array:
    """The positions of the `k` largest or smallest elements, in order. Of equals, the first wins."""
    if not 0 < k <= x.shape[axis]:
        raise ValueError(f"topk: cannot take {k} elements along axis {axis} of shape {x.shape}")
    return (_largest if largest else _smallest)(k, x, x, axis, np.int64)

"""Sums over any axes, in float64. Partial sums follow the shape, never the threads, so the bits do too."""

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from autograd.kernels import buffers
from autograd.kernels.copies import packed
from autograd.kernels.jit import kernel
from autograd.kernels.simd import first_lanes, lanes, load, load_as, select, splat, store, sum_lanes, widen
from autograd.kernels.strided import float_dtype
from autograd.kernels.threads import TASK_ELEMENTS, split

_BAND = 1024  # the columns of one task: their sums stay in the first cache
_RUN = 8  # the rows added in registers between two visits to those sums
_MOST_GROUPS = 256


def folded_width(rows: int, columns: int) -> int:
    """A row length made of whole rows of a narrow matrix, so that few lanes of any vector stay empty."""
    if columns >= 64 or rows * columns < 1024:
        return columns
    width = math.lcm(columns, 16) if columns < 16 else columns * (2 if columns % 16 == 8 else 1)
    return width * -(-64 // width)


def _column_kernel(with_products: bool) -> Callable[..., None]:
    @kernel
    def add_columns(lo: int, hi: int, sums: Any, a: Any, b: Any, shifts: Any, sizes: Any) -> None:
        """`sums` is (matrices, groups of rows, 1 or 2, width). A matrix's last row may be short."""
        matrix_size, width, groups, group_rows = sizes
        bands, zero = -(-width // _BAND), widen(splat(a, 0))
        for task in range(lo, hi):
            group, left = task // bands, task % bands * _BAND
            matrix_end = (group // groups + 1) * matrix_size
            first = matrix_end - matrix_size + group % groups * group_rows * width
            end = min(first + group_rows * width, matrix_end)
            for run in range(first, end, _RUN * width):
                run_end = min(run + _RUN * width, end)
                for column in range(left, min(left + _BAND, width), lanes(a)):
                    count, slot = width - column, group * (1 + with_products) * width + column
                    total = products = zero
                    a_shift = b_shift = zero
                    if with_products:
                        a_shift = load_as(zero, shifts, column, count)
                        b_shift = load_as(zero, shifts, width + column, count)
                    i = run + column
                    while i < run_end:
                        present = min(count, end - i)
                        u = widen(load(a, i, present))
                        if with_products:
                            mask = first_lanes(a, present)
                            u = select(mask, u - a_shift, 0)
                            products += u * select(mask, widen(load(b, i, present)) - b_shift, 0)
                        total += u
                        i += width
                    so_far = count if run > first else 0
                    store(sums, slot, total + load_as(zero, sums, slot, so_far), count)
                    if with_products:
                        store(sums, slot + width, products + load_as(zero, sums, slot + width, so_far), count)

    return add_columns


_add_columns, _add_columns_and_products = _column_kernel(False), _column_kernel(True)
_NO_SHIFTS = np.zeros(0)


def column_sums(a: np.ndarray, shape: Sequence[int], b: Any = None, shifts: Any = None) -> np.ndarray:
    """The sums down the columns of flat, non-empty matrices of `shape`, as (matrices, 1, columns).

    With `b` and `shifts` (2, columns), the result is (matrices, 2, columns): the sums of `u` and of `u * v`,
    where `u = a - shifts[0]` and `v = b - shifts[1]`.
    """
    matrices, rows, columns = shape
    width, terms = folded_width(rows, columns), 1 if b is None else 2
    rows_of_width = -(-rows * columns // width)
    group_rows = max(4 * _RUN, TASK_ELEMENTS // min(width, _BAND), -(-rows_of_width // _MOST_GROUPS))
    groups = -(-rows_of_width // group_rows)
    sums = buffers.empty((matrices, groups, terms, width), np.float64)
    tasks, sizes = matrices * groups * -(-width // _BAND), (rows * columns, width, groups, group_rows)
    if b is None:
        _add_columns(tasks, sums.ravel(), a, a, _NO_SHIFTS, sizes)
    else:
        _add_columns_and_products(tasks, sums.ravel(), a, b, tiled(shifts, width, np.float64), sizes)
    sums = sums.sum(1) if groups > 1 else sums[:, 0]
    return sums.reshape(matrices, terms, -1, columns).sum(2) if width > columns else sums


def tiled(rows: Sequence[np.ndarray], width: int, dtype: Any) -> np.ndarray:
    """Rows of one length, each repeated to fill `width`, as one flat array."""
    table = np.empty((len(rows), width // len(rows[0]), len(rows[0])), dtype)
    for repeats, row in zip(table, rows, strict=True):
        repeats[...] = row
    return table.ravel()


@kernel
def _add_rows(lo: int, hi: int, sums: Any, x: Any, columns: int, step: int) -> None:
    for row in range(lo * step, min(hi * step, len(sums))):
        total = widen(splat(x, 0))
        for column in range(0, columns, lanes(x)):
            total += widen(load(x, row * columns + column, columns - column))
        sums[row] = sum_lanes(total)


def _sum_middle(x: np.ndarray, outer: int, middle: int, inner: int) -> np.ndarray:
    if x.size < TASK_ELEMENTS:
        return x.reshape(outer, middle, inner).sum(1, np.float64).ravel()
    if inner > 1 or middle > TASK_ELEMENTS:
        return column_sums(x, (outer, middle, inner)).ravel()
    sums = buffers.empty(outer, np.float64)
    tasks, step = split(outer, middle)
    _add_rows(tasks, sums, x, middle, step)
    return sums


@np.errstate(all="ignore")
def sum_over(x: np.ndarray, axes: int | Sequence[int], keepdims: bool = False) -> np.ndarray:
    """`x.sum(axes)`, added up in float64. The axes that remain keep their memory order."""
    dtype = float_dtype("sum", x)
    axes = np.lib.array_utils.normalize_axis_tuple(axes, x.ndim)  # type: ignore[arg-type]
    order = buffers.memory_order(x)
    values = packed(x, dtype, order)
    # Neighbours in memory that are both summed, or both kept, act as one axis.
    runs = itertools.groupby([axis for axis in order if x.shape[axis] != 1], key=lambda axis: axis in axes)
    sizes = [(summed, math.prod(x.shape[axis] for axis in run)) for summed, run in runs]
    inner = 1
    while sizes:
        summed, size = sizes.pop()
        if summed:
            values = _sum_middle(values, math.prod(size for _, size in sizes), size, inner)
        else:
            inner *= size
    shape = [1 if axis in axes else size for axis, size in enumerate(x.shape)]
    out = buffers.empty_in_order(shape, dtype, order)
    out.transpose(order).ravel()[...] = values
    return out if keepdims else out.squeeze(axes)

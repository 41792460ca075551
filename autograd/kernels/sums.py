"""Sums over any axes, in float64. Partial sums follow the shape, never the threads, so the bits do too."""

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from autograd.kernels.copies import packed
from autograd.kernels.runtime import buffers
from autograd.kernels.runtime.jit import helper, kernel
from autograd.kernels.runtime.threads import TASK_ELEMENTS, split
from autograd.kernels.strided import Shape, float_dtype, prefetch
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

_BAND = 1024  # the columns of one task: their sums stay in the first cache
_RUN = 16  # the rows added in registers between two visits to those sums
_MOST_GROUPS = 256
_WORTH_A_KERNEL = 2048


def folded_width(rows: int, columns: int) -> int:
    """A row length made of whole rows of a narrow matrix, so that few lanes of any vector stay empty."""
    if columns >= 64 or rows * columns < 1024:
        return columns
    width = math.lcm(columns, 16) if columns < 16 else columns * (2 if columns % 16 == 8 else 1)
    return width * -(-64 // width)


def _column_kernel(terms: Any, count_of_terms: int, reads_b: bool = False) -> Callable[..., None]:
    @kernel
    def add_columns(lo: int, hi: int, sums: Any, a: Any, b: Any, shifts: Any, sizes: Any) -> None:
        """`sums` is (matrices, groups of rows, terms, width). A matrix's last row may be short."""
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
                    count, slot = width - column, group * count_of_terms * width + column
                    shift = load_as(zero, shifts, column, count) if count_of_terms == 2 else zero
                    total, products, i = zero, zero, run + column
                    # Lanes past the end of a row hold the next row's values, and are not stored.
                    while i < min(run_end, end - lanes(a) + 1):
                        prefetch(a, i + _RUN * width)
                        if reads_b:
                            prefetch(b, i + _RUN * width)
                        u, v = terms(widen(load(a, i)), widen(load(b, i)), shift)
                        total, products, i = total + u, fma(u, v, products), i + width
                    while i < run_end:
                        u, v = terms(widen(load(a, i, end - i)), widen(load(b, i, end - i)), shift)
                        u, v = select(first_lanes(a, end - i), u, 0), select(first_lanes(a, end - i), v, 0)
                        total, products, i = total + u, fma(u, v, products), i + width
                    so_far = count if run > first else 0
                    store(sums, slot, total + load_as(zero, sums, slot, so_far), count)
                    if count_of_terms == 2:
                        store(sums, slot + width, products + load_as(zero, sums, slot + width, so_far), count)

    return add_columns


_add_values = _column_kernel(helper(lambda a, b, shift: (a, a)), 1)
_add_squares = _column_kernel(helper(lambda a, b, shift: (a - shift, a - shift)), 2)
_add_products = _column_kernel(helper(lambda a, b, shift: (a, b - shift)), 2, reads_b=True)
_NO_SHIFT = np.zeros(0)


@functools.lru_cache(1024)
def _column_plan(matrices: int, rows: int, columns: int) -> tuple[int, tuple[int, int, int, int]]:
    width = folded_width(rows, columns)
    rows_of_width = -(-rows * columns // width)
    group_rows = max(4 * _RUN, TASK_ELEMENTS // min(width, _BAND), -(-rows_of_width // _MOST_GROUPS))
    groups = -(-rows_of_width // group_rows)
    return matrices * groups * -(-width // _BAND), (rows * columns, width, groups, group_rows)


def partial_sums(a: np.ndarray, shape: Sequence[int], shifts: Any = _NO_SHIFT, b: Any = None) -> np.ndarray:
    """Sums down the columns of flat, non-empty matrices of `shape`, in parts for `add_up`.

    The one term is `a`. With float64 `shifts` for a row of `folded_width`, the terms are `a - shift` and its
    square. With `b` too, they are `a` and `a * (b - shift)`.
    """
    tasks, sizes = _column_plan(*shape)
    sums = buffers.empty((shape[0], sizes[2], 1 if shifts is _NO_SHIFT else 2, sizes[1]), np.float64)
    add = _add_values if shifts is _NO_SHIFT else _add_squares if b is None else _add_products
    add(tasks, sums.ravel(), a, a if b is None else b, shifts, sizes)
    return sums


@helper
def add_up(sums: Any, columns: int) -> None:
    """Leave each total of `partial_sums` at `sums[matrix, 0, term, column]`."""
    matrices, groups, terms, width = sums.shape
    for matrix in range(matrices):
        for term in range(terms):
            row = sums[matrix, 0, term]
            for group in range(1, groups):
                for column in range(width):
                    row[column] += sums[matrix, group, term, column]
            for column in range(columns, width):
                row[column % columns] += row[column]


@kernel
def _add_up(lo: int, hi: int, sums: Any, columns: int) -> None:
    add_up(sums, columns)


@kernel
def _add_rows(lo: int, hi: int, sums: Any, x: Any, columns: int, step: int) -> None:
    for row in range(lo * step, min(hi * step, len(sums))):
        total = widen(splat(x, 0))
        whole = columns - columns % lanes(x)
        for column in range(0, whole, lanes(x)):
            total += widen(load(x, row * columns + column))
        sums[row] = sum_lanes(total + widen(load(x, row * columns + whole, columns - whole)))


def _sum_middle(x: np.ndarray, outer: int, middle: int, inner: int) -> np.ndarray:
    if x.size < _WORTH_A_KERNEL:
        return x.reshape(outer, middle, inner).sum(1, np.float64).ravel()
    if inner > 1 or middle > TASK_ELEMENTS:
        sums = partial_sums(x, (outer, middle, inner))
        _add_up(1, sums, inner)
        return sums[:, 0, 0, :inner].ravel()
    sums = buffers.empty(outer, np.float64)
    tasks, step = split(outer, middle)
    _add_rows(tasks, sums, x, middle, step)
    return sums


@functools.lru_cache(1024)
def _plan(shape: Shape, order: Shape, axes: Any) -> tuple[list[Shape], Shape, Shape, Shape]:
    """The arguments of each `_sum_middle`; the result's shape and transposition; the summed axes."""
    axes = np.lib.array_utils.normalize_axis_tuple(axes, len(shape))
    # Neighbours in memory that are both summed, or both kept, act as one axis.
    runs = itertools.groupby([axis for axis in order if shape[axis] != 1], key=lambda axis: axis in axes)
    sizes = [(summed, math.prod(shape[axis] for axis in run)) for summed, run in runs]
    steps: list[Shape] = []
    inner = 1
    while sizes:
        summed, size = sizes.pop()
        if summed:
            steps.append((math.prod(size for _, size in sizes), size, inner))
        else:
            inner *= size
    stored_shape = tuple(1 if axis in axes else shape[axis] for axis in order)
    return steps, stored_shape, tuple(map(order.index, range(len(shape)))), axes


@np.errstate(all="ignore")
def sum_over(x: np.ndarray, axes: int | tuple[int, ...], keepdims: bool = False) -> np.ndarray:
    """`x.sum(axes)`, added up in float64. The axes that remain keep their memory order."""
    dtype, order = float_dtype("sum", x), buffers.memory_order(x)
    steps, stored_shape, transposition, axes = _plan(x.shape, order, axes)
    values = packed(x, dtype, order)
    for step in steps:
        values = _sum_middle(values, *step)
    out = buffers.empty(stored_shape, dtype)
    out.ravel()[...] = values
    return out.transpose(transposition) if keepdims else out.transpose(transposition).squeeze(axes)

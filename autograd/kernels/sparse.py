"""Products with a sparse matrix, whose entries come in any order.

Nothing is sorted first. For `product`, each thread takes a band of the result's rows, and picks that band's
entries out of them all. So a row's terms are added in their own order, however many threads there are.
An entry that lies outside the matrix is skipped, so that no coordinates can reach other memory.
"""

import numpy as np

from autograd.kernels.copies import packed
from autograd.kernels.dispatch import Plan
from autograd.kernels.runtime import buffers
from autograd.kernels.runtime.addressing import Pointer, addresses_in, handles_of, on_stack, pointer
from autograd.kernels.runtime.jit import helper, kernel
from autograd.kernels.runtime.threads import get_num_threads, split
from autograd.kernels.vectors.simd import fma, lanes, load, prefetch, splat, store, sum_lanes

_PICKED = 512  # entries at a time
_AHEAD = 8  # entries; the rows that they name lie anywhere in memory
_WITH_MARGIN = _PICKED + _AHEAD


@helper
def _is_within(index: int, size: int) -> bool:
    return bool(np.uint64(index) < np.uint64(size))


@helper
def _fetch(row: Pointer, width: int) -> None:
    for i in range(0, min(width, 4 * lanes(row)), lanes(row)):
        prefetch(row, i)


@helper
def _add_rows(out: Pointer, x: Pointer, factors: Pointer, starts: Pointer, count: int, width: int) -> None:
    """Add `count` multiples of rows of `x` to one row. The sums stay in registers."""
    n, left = lanes(x), 0
    while left + 4 * n <= width:
        a, b = load(out, left), load(out, left + n)
        c, d = load(out, left + 2 * n), load(out, left + 3 * n)
        for i in range(count):
            row, factor = x + (starts[i] + left), factors[i]
            _fetch(x + (starts[i + _AHEAD] + left), width)
            a, b = fma(factor, load(row, 0), a), fma(factor, load(row, n), b)
            c, d = fma(factor, load(row, 2 * n), c), fma(factor, load(row, 3 * n), d)
        store(out, left, a)
        store(out, left + n, b)
        store(out, left + 2 * n, c)
        store(out, left + 3 * n, d)
        left += 4 * n
    for start in range(left, width, n):
        a = load(out, start, width - start)
        for i in range(count):
            prefetch(x, starts[i + _AHEAD] + start)
            a = fma(factors[i], load(x, starts[i] + start, width - start), a)
        store(out, start, a, width - start)


@kernel
def _product(lo: int, hi: int, zero: float, handles: tuple, sizes: tuple) -> None:
    (values, rows, columns, x, out), (entries, height, depth, width, band) = addresses_in(handles), sizes
    top, bottom = min(lo * band, height), min(hi * band, height)
    all_values, all_rows, all_columns = pointer(zero, values), pointer(0, rows), pointer(0, columns)
    factors, targets, starts = on_stack(zero, _PICKED), on_stack(0, _PICKED), on_stack(0, _WITH_MARGIN)
    source, result = pointer(zero, x), pointer(zero, out)
    for i in range(top * width, bottom * width):
        result[i] = 0
    for first in range(0, entries, _PICKED):
        count = 0
        for i in range(first, min(first + _PICKED, entries)):  # with no branch to guess wrong
            factors[count], targets[count], starts[count] = all_values[i], all_rows[i], all_columns[i] * width
            count += _is_within(all_rows[i] - top, bottom - top) & _is_within(all_columns[i], depth)
        for i in range(count, count + _AHEAD):
            starts[i] = 0
        done = 0
        while done < count:
            row, end = targets[done], done + 1
            while end < count and targets[end] == row:
                end += 1
            _fetch(result + targets[min(end + _AHEAD, count - 1)] * width, width)
            _add_rows(result + row * width, source, factors + done, starts + done, end - done, width)
            done = end


@kernel
def _sampled(lo: int, hi: int, zero: float, handles: tuple, sizes: tuple) -> None:
    (rows, columns, x, y, out), (entries, height, depth, width, each) = addresses_in(handles), sizes
    all_rows, all_columns, lefts, rights = (
        pointer(0, rows),
        pointer(0, columns),
        pointer(zero, x),
        pointer(zero, y),
    )
    for i in range(lo * each, min(hi * each, entries)):
        later, total = min(i + _AHEAD, entries - 1), splat(lefts, 0)
        _fetch(lefts + all_rows[later] * width, width)
        _fetch(rights + all_columns[later] * width, width)
        if _is_within(all_rows[i], height) and _is_within(all_columns[i], depth):
            left, right = lefts + all_rows[i] * width, rights + all_columns[i] * width
            for j in range(0, width, lanes(lefts)):
                total = fma(load(left, j, width - j), load(right, j, width - j), total)
        pointer(zero, out)[i] = sum_lanes(total)


def _lines(coordinates: np.ndarray, transposed: bool) -> list[np.ndarray]:
    return [packed(coordinates[i], np.int64) for i in (int(transposed), 1 - transposed)]


def plan_sparse_product(
    values: np.ndarray, x: np.ndarray, coordinates: np.ndarray, *, height: int, transposed: bool
) -> Plan | None:
    """The sparse matrix of `height` rows, times `x`."""
    (depth, width), entries, dtype = x.shape, len(values), x.dtype
    if dtype.kind != "f" or values.dtype != dtype or coordinates.shape != (2, entries):
        return None
    most_bands, zero = split(entries, width)[0], dtype.type(0)

    def product(values: np.ndarray, x: np.ndarray, coordinates: np.ndarray) -> np.ndarray:
        out, bands = buffers.empty((height, width), dtype), min(get_num_threads(), most_bands)
        arrays = packed(values, dtype), *_lines(coordinates, transposed), packed(x, dtype), out
        _product(bands, zero, handles_of(*arrays), (entries, height, depth, width, -(-height // bands)))
        return out

    return product if entries * height * x.size else None


def plan_sampled_product(
    x: np.ndarray, y: np.ndarray, coordinates: np.ndarray, *, transposed: bool
) -> Plan | None:
    """The elements of `x @ y.T` at the coordinates."""
    (height, width), entries, dtype = x.shape, coordinates.shape[1], x.dtype
    if dtype.kind != "f" or y.dtype != dtype or y.shape[1:] != (width,):
        return None
    (tasks, each), zero = split(entries, width), dtype.type(0)

    def sampled(x: np.ndarray, y: np.ndarray, coordinates: np.ndarray) -> np.ndarray:
        out = buffers.empty(entries, dtype)
        arrays = *_lines(coordinates, transposed), packed(x, dtype), packed(y, dtype), out
        _sampled(tasks, zero, handles_of(*arrays), (entries, height, len(y), width, each))
        return out

    return sampled if entries * x.size * y.size else None

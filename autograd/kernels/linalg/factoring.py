"""LU with partial pivoting, Cholesky, and the determinant of LU's factors.

Each launch is one round of the blocked algorithm, and a task is one panel of one matrix. It applies the panel
that the last round factored. The first task then factors its own, while the others still multiply.
It does so in strips one vector wide, each transposed for the while, so that a column fills whole vectors.
"""

import math
from typing import NamedTuple

import numpy as np

from autograd.kernels.gemm.batches import Matrices
from autograd.kernels.gemm.packing import copy_block
from autograd.kernels.linalg.elimination import (
    BLOCK,
    TABLES,
    Access,
    add_product,
    eliminate_column,
    own_scratch,
    prepare_access,
    substitute,
    swap_rows,
    transpose,
    whole_vectors,
)
from autograd.kernels.runtime.addressing import (
    Pointer,
    addresses_in,
    offset_at,
    on_stack,
    pointer,
    reader,
)
from autograd.kernels.runtime.jit import helper, kernel
from autograd.kernels.vectors.simd import first_lanes, lanes, load, select, store

_BLOCK_SIZE = BLOCK * BLOCK


class Factoring(NamedTuple):
    """Square matrices, and the pitch of their working copies."""

    batches: int
    size: int
    pitch: int
    source: Matrices


_read = reader(Factoring)


@helper
def _copy_panel(job: Factoring, a: Pointer, batch: int, panel: Pointer, top: int, left: int) -> None:
    """Copy the rows from `top` on."""
    batches, row_step, column_step = job.source
    corner, columns = (
        a + (offset_at(batches, batch) + top * row_step + left * column_step),
        min(BLOCK, job.size - left),
    )
    target, written = panel + top * job.pitch, whole_vectors(a, columns)
    copy_block(corner, (row_step, column_step), target, job.pitch, job.size - top, columns, written)


@helper
def _largest(column: Pointer, first: int, end: int) -> int:
    """The place of the pivot. Compared as integers, sizes keep their order, and NaN is the largest."""
    best, largest = first, np.int64(0)
    for i in range(first, end):
        size = np.float64(abs(column[i])).view(np.int64)
        best, largest = (i, size) if size > largest else (best, largest)
    return best


@helper
def _pivot_strip(matrix: Pointer, job: Factoring, start: int, panel: tuple, strip: Pointer) -> None:
    """Factor one vector's worth of columns from `start`, in a panel that is a range of columns."""
    (_, size, pitch, _), (left, right) = job, panel
    rows, columns, corner = size - start, min(lanes(matrix), size - start), matrix + start * (pitch + 1)
    transpose(corner, strip, pitch, columns, rows)
    for j in range(columns):
        chosen = _largest(strip + j * pitch, j, rows)
        matrix[size * pitch + start + j] = start + chosen
        swap_rows(matrix + left, pitch, start + j, start + chosen, right - left)
        for i in range(0, columns * pitch if chosen != j else 0, pitch):
            strip[i + j], strip[i + chosen] = strip[i + chosen], strip[i + j]
        pivot = strip[j * pitch + j]
        pivot += pivot == 0  # then all that is below it is 0 too
        eliminate_column(strip, pitch, (rows, columns), j, pivot, (strip + j, pitch))
    transpose(strip, corner, pitch, rows, columns)


@kernel
def lu_round(
    lo: int, hi: int, thread: int, words: np.ndarray, zero: float, handles: tuple, number: int
) -> None:
    """The working copy becomes L below the diagonal and U. One more row says which row each swapped with."""
    job, (a, work, scratch) = _read(words), addresses_in(handles)
    size, pitch, panels, done = job.size, job.pitch, -(-job.size // BLOCK), (number - 1) * BLOCK
    block, access = on_stack(zero, _BLOCK_SIZE), prepare_access(on_stack(0, TABLES), pitch, 1, pitch, size)
    strip = own_scratch(zero, scratch, thread, lanes(block) * pitch)
    for task in range(lo, hi):
        batch, left = task // panels, (task + number) % panels * BLOCK
        matrix = pointer(zero, work) + batch * (size + 1) * pitch
        right = left + whole_vectors(matrix, min(BLOCK, size - left))
        if number == 0:
            _copy_panel(job, pointer(zero, a), batch, matrix + left, 0, left)
        elif left != done:
            for j in range(done, min(done + BLOCK, size)):
                swap_rows(matrix + left, pitch, j, int(matrix[size * pitch + j]), right - left)
        # First the last round's panel is eliminated from this one, then each of its own strips from the rest.
        start, end = max(done, 0), number * BLOCK
        while left > done:
            column = max(left, end)
            if start < end and column < right:
                sizes, row = (size - start, end - start, right - column), matrix + start * pitch
                substitute(row + column, row + start, block, sizes, False, access)
            if not left <= end < right:
                break
            start, end = end, end + lanes(matrix)
            _pivot_strip(matrix, job, start, (left, right), strip)


@helper
def _subtract_square(
    matrix: Pointer, size: int, done: tuple, columns: tuple, block: Pointer, access: Access
) -> None:
    """Some columns lose their part of `L @ L.T`, for the columns of L that are `done`. Both are ranges."""
    (start, end), (left, right), pitch = done, columns, access[3]
    factor, written = matrix + (left * pitch + start), whole_vectors(matrix, right - left)
    copy_block(factor, (1, pitch), block, BLOCK, end - start, right - left, written)
    for row in range(end - start):
        for i in range(row * BLOCK, row * BLOCK + written, lanes(block)):
            store(block, i, -load(block, i))
    add_product(matrix + (left * pitch + left), factor, block, (size - left, end - start, written), access)


@helper
def _root_strip(corner: Pointer, rows: int, pitch: int, strip: Pointer) -> bool:
    """Factor one vector's worth of columns. Returns whether they were positive definite."""
    columns, positive = min(lanes(corner), rows), True
    transpose(corner, strip, pitch, columns, rows)
    for j in range(columns):
        positive &= strip[j * pitch + j] > 0
        root = np.sqrt(strip[j * pitch + j])
        eliminate_column(strip, pitch, (rows, columns), j, root, (strip + j * pitch, 1))
        strip[j * pitch + j] = root
    transpose(strip, corner, pitch, rows, columns)
    return positive


@kernel
def cholesky_round(
    lo: int, hi: int, thread: int, words: np.ndarray, zero: float, handles: tuple, number: int
) -> None:
    """Only the lower triangle counts. A factored panel goes to `out`, with zeros above the diagonal."""
    job, (a, work, scratch, out, failed) = _read(words), addresses_in(handles)
    size, pitch, panels = job.size, job.pitch, -(-job.size // BLOCK) - number
    block, access = on_stack(zero, _BLOCK_SIZE), prepare_access(on_stack(0, TABLES), pitch, 1, pitch, size)
    strip = own_scratch(zero, scratch, thread, lanes(block) * pitch)
    for task in range(lo, hi):
        batch, left = task // panels, (task % panels + number) * BLOCK
        matrix, right = pointer(zero, work) + batch * size * pitch, min(left + BLOCK, size)
        if number == 0:
            _copy_panel(job, pointer(zero, a), batch, matrix + left, left, left)
        start, end = max(number - 1, 0) * BLOCK, number * BLOCK
        while end < right:
            if start < end:
                _subtract_square(matrix, size, (start, end), (max(left, end), right), block, access)
            if end < left:
                break
            start, end = end, end + lanes(matrix)
            if not _root_strip(matrix + start * (pitch + 1), size - start, pitch, strip):
                pointer(zero, failed)[0] = 1
        for row in range(size if left == number * BLOCK else 0):
            target = pointer(zero, out) + (batch * size + row) * size
            for column in range(left, right, lanes(matrix)):
                lower = first_lanes(matrix, max(0, row + 1 - column))
                store(target, column, select(lower, load(matrix, row * pitch + column), zero), right - column)


@kernel
def determinants(lo: int, hi: int, words: np.ndarray, zero: float, handles: tuple, tiny: float) -> None:
    """From LU's factors: the determinant, its sign, and the logarithm of its size.

    The two `flags` are set by a pivot that is inf or NaN, and by a determinant no larger than `tiny`.
    """
    job, (factors, products, signs, logarithms, flags) = _read(words), addresses_in(handles)
    batches, row_step, column_step = job.source
    for batch in range(lo, hi):
        matrix, product, logarithm = pointer(zero, factors) + offset_at(batches, batch), 1.0, 0.0
        for j in range(job.size):
            swapped = matrix[job.size * row_step + j * column_step] != j
            factor = np.float64(matrix[j * (row_step + column_step)]) * (1 - 2 * swapped)
            if 1e-150 < abs(product * factor) < 1e150:
                product *= factor
            else:
                logarithm += math.log(abs(product)) + math.log(abs(factor))
                product = np.sign(product) * np.sign(factor)
        value = product * math.exp(logarithm / 2) * math.exp(logarithm / 2) if logarithm else product
        pointer(zero, products)[batch] = value
        pointer(zero, signs)[batch] = np.sign(product)
        pointer(zero, logarithms)[batch] = logarithm + math.log(abs(product))
        if not logarithm < np.inf:
            pointer(zero, flags)[0] = 1
        if not abs(value) > tiny:
            pointer(zero, flags)[1] = 1

"""Solving with triangular factors. A task takes one panel of right-hand sides through every step."""

from typing import NamedTuple

import numpy as np

from autograd.kernels.gemm.batches import Matrices
from autograd.kernels.gemm.packing import copy_block
from autograd.kernels.linalg.elimination import (
    BLOCK,
    TABLES,
    own_scratch,
    prepare_access,
    substitute,
    swap_rows,
    whole_vectors,
)
from autograd.kernels.runtime.addressing import Pointer, addresses_in, offset_at, on_stack, pointer, reader
from autograd.kernels.runtime.jit import helper, kernel
from autograd.kernels.vectors.simd import lanes, load, splat, store

_BLOCK_SIZE = BLOCK * BLOCK

# The matrix: what LU's factors multiply to, its transpose, or one triangle, perhaps with a diagonal of ones.
LU, TRANSPOSED_LU, UPPER, LOWER, UNIT_UPPER, UNIT_LOWER = range(6)
# The right-hand sides: as they are, the identity, or the symmetric matrix with their lower triangle, halved.
GIVEN, IDENTITY, MIRRORED = range(3)


class Solving(NamedTuple):
    """A batch of systems. The panels are `width` columns wide, and each thread has room for one."""

    batches: int
    size: int
    columns: int
    width: int
    kind: int
    factors: Matrices
    sides_kind: int
    sides: Matrices


_read = reader(Solving)


@helper
def sweeps(kind: int) -> range:
    """0 for the way down through a lower triangle, and 1 for the way up through an upper one."""
    return range(kind in (UPPER, UNIT_UPPER), 1 if kind in (LOWER, UNIT_LOWER) else 2)


@helper
def has_diagonal(kind: int, upwards: int) -> bool:
    """Whether a sweep divides by the diagonal."""
    return upwards != (kind == TRANSPOSED_LU) if kind < UPPER else kind < UNIT_UPPER


@helper
def _load_sides(job: Solving, b: Pointer, x: Pointer, left: int, columns: int) -> None:
    (_, row_step, column_step), written = job.sides, whole_vectors(x, columns)
    if job.sides_kind == IDENTITY:
        for i in range(0, job.size * job.width, lanes(x)):
            store(x, i, splat(x, 0))
        for column in range(columns):
            x[(left + column) * job.width + column] = 1
        return
    top = left if job.sides_kind == MIRRORED else 0
    for first, end, steps in (0, top, (column_step, row_step)), (top, job.size, (row_step, column_step)):
        corner = b + (first * steps[0] + left * steps[1])
        copy_block(corner, steps, x + first * job.width, job.width, end - first, columns, written)
    for row in range(columns if job.sides_kind == MIRRORED else 0):
        for column in range(row):
            x[(left + column) * job.width + row] = x[(left + row) * job.width + column]


@kernel
def solve_panels(lo: int, hi: int, thread: int, words: np.ndarray, zero: float, handles: tuple) -> None:
    """Each result is multiplied by one of `scales`, if given. A pivot of 0, inf or NaN sets `failed`."""
    job, (factors, b, scales, out, scratch, failed) = _read(words), addresses_in(handles)
    size, width, (batches, row_step, column_step), last = job.size, job.width, job.factors, job.size - 1
    pivots_at, pivot_step, panels = size * row_step, column_step, -(-job.columns // width)
    if job.kind == TRANSPOSED_LU:
        row_step, column_step = column_step, row_step
    x, block = own_scratch(zero, scratch, thread, size * width), on_stack(zero, _BLOCK_SIZE)
    down = prepare_access(on_stack(0, TABLES), row_step, column_step, width, size)
    # Read from its last element backwards, an upper triangle is a lower one.
    up = prepare_access(on_stack(0, TABLES), -row_step, -column_step, -width, size)
    for task in range(lo, hi):
        batch, left = task // panels, task % panels * width
        matrix, columns = pointer(zero, factors) + offset_at(batches, batch), min(width, job.columns - left)
        written, diagonal_step = whole_vectors(x, columns), row_step + column_step
        _load_sides(job, pointer(zero, b) + offset_at(job.sides.batch, batch), x, left, columns)
        for j in range(size if left == 0 and job.kind < UNIT_UPPER else 0):
            if not 0 < abs(matrix[j * diagonal_step]) < np.inf:
                pointer(zero, failed)[0] = 1
        for j in range(size if job.kind == LU else 0):
            swap_rows(x, width, j, int(matrix[pivots_at + j * pivot_step]), written)

        zeros = left if job.sides_kind == IDENTITY and job.kind == TRANSPOSED_LU else 0
        for upwards in sweeps(job.kind):
            for done in range(0 if upwards else zeros, size, BLOCK):
                row, sizes = last - done if upwards else done, (size - done, min(BLOCK, size - done), written)
                divides = has_diagonal(job.kind, upwards)
                corner = matrix + row * diagonal_step
                substitute(x + row * width, corner, block, sizes, divides, up if upwards else down)

        for j in range(last if job.kind == TRANSPOSED_LU else -1, -1, -1):
            swap_rows(x, width, j, int(matrix[pivots_at + j * pivot_step]), written)
        scale = pointer(zero, scales)[batch] if scales else 0.5 if job.sides_kind == MIRRORED else 1.0
        for row in range(size):
            target = pointer(zero, out) + ((batch * size + row) * job.columns + left)
            for column in range(0, columns, lanes(x)):
                store(target, column, load(x, row * width + column) * scale, columns - column)

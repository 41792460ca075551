"""Small matrices side by side, one in each lane of the vectors. Alone, each would wait on its own divisions.

These kernels take what those of `factoring.py` and `solving.py` take. A task is one vector's worth of
matrices, and their element `i` is the vector at `i * lanes`.
"""

import numpy as np

from autograd.kernels.gemm.batches import Matrices
from autograd.kernels.gemm.packing import copy_block
from autograd.kernels.linalg.factoring import Factoring
from autograd.kernels.linalg.solving import (
    IDENTITY,
    LU,
    MIRRORED,
    TRANSPOSED_LU,
    UNIT_UPPER,
    UPPER,
    Solving,
    has_diagonal,
    sweeps,
)
from autograd.kernels.runtime.addressing import Pointer, addresses_in, offset_at, on_stack, pointer, reader
from autograd.kernels.runtime.jit import helper, kernel
from autograd.kernels.vectors.simd import any_lane, fma, lane_count, lanes, load, select, splat, sqrt, store

MOST_ROWS = 16
_ROOM = (MOST_ROWS + 1) * MOST_ROWS * lane_count(np.float32)

_read_factoring, _read_solving = reader(Factoring), reader(Solving)


@helper
def _get(x: Pointer, i: int) -> Pointer:
    return load(x, i * lanes(x))


@helper
def _put(x: Pointer, i: int, value: Pointer) -> None:
    store(x, i * lanes(x), value)


@helper
def _gather(source: Pointer, layout: Matrices, first: int, count: int, shape: tuple, x: Pointer) -> None:
    """Of `count` matrices, those from `first` on. Lanes past the end repeat the last."""
    for lane in range(lanes(x)):
        matrix = source + offset_at(layout.batch, min(first + lane, count - 1))
        for row in range(shape[0]):
            line, target = matrix + row * layout.row_step, x + (row * shape[1] * lanes(x) + lane)
            for column in range(shape[1]):
                target[column * lanes(x)] = line[column * layout.column_step]


@helper
def _scatter(x: Pointer, out: Pointer, first: int, count: int, elements: int) -> None:
    matrices = min(lanes(x), count - first)
    copy_block(x, (1, lanes(x)), out + first * elements, elements, matrices, elements, elements)


@helper
def _swap(x: Pointer, rows: int, columns: int, j: int, chosen: Pointer) -> None:
    """Exchange row `j` with the row that each lane has chosen."""
    for row in range(j + 1, rows):
        here = chosen == row
        for column in range(columns if any_lane(here) else 0):
            upper, lower = _get(x, j * columns + column), _get(x, row * columns + column)
            _put(x, j * columns + column, select(here, lower, upper))
            _put(x, row * columns + column, select(here, upper, lower))


@helper
def _subtract(x: Pointer, target: int, multiplier: Pointer, source: int, step: int, count: int) -> None:
    """`count` elements from `target` on lose a multiple of those that are `step` apart from `source` on."""
    for i in range(count):
        _put(x, target + i, fma(-multiplier, _get(x, source + i * step), _get(x, target + i)))


@kernel
def lu_abreast(lo: int, hi: int, thread: int, words: np.ndarray, zero: float, handles: tuple, _: int) -> None:
    """As `lu_round`, in one round. The pitch is the size."""
    job, (a, out, _scratch), x = _read_factoring(words), addresses_in(handles), on_stack(zero, _ROOM)
    size = job.size
    for first in range(lo * lanes(x), hi * lanes(x), lanes(x)):
        _gather(pointer(zero, a), job.source, first, job.batches, (size, size), x)
        for j in range(size):
            largest, chosen = abs(_get(x, j * size + j)), splat(x, j)
            for row in range(j + 1, size):
                value = abs(_get(x, row * size + j))
                wins = (value > largest) | (value != value)
                largest, chosen = select(wins, value, largest), select(wins, splat(x, row), chosen)
            _put(x, size * size + j, chosen)
            _swap(x, size, size, j, chosen)
            pivot = select(largest == 0, 1, _get(x, j * size + j))
            for i in range((j + 1) * size + j, size * size, size):
                _put(x, i, _get(x, i) / pivot)
                _subtract(x, i + 1, _get(x, i), j * size + j + 1, 1, size - j - 1)
        _scatter(x, pointer(zero, out), first, job.batches, (size + 1) * size)


@kernel
def cholesky_abreast(
    lo: int, hi: int, thread: int, words: np.ndarray, zero: float, handles: tuple, _: int
) -> None:
    """As `cholesky_round`, in one round."""
    job, (a, _work, _scratch, out, failed) = _read_factoring(words), addresses_in(handles)
    size, x = job.size, on_stack(zero, _ROOM)
    for first in range(lo * lanes(x), hi * lanes(x), lanes(x)):
        _gather(pointer(zero, a), job.source, first, job.batches, (size, size), x)
        for j in range(size):
            root = sqrt(_get(x, j * size + j))
            if any_lane((root == 0) | (root != root)):
                pointer(zero, failed)[0] = 1
            _put(x, j * size + j, root)
            for row in range(j + 1, size):
                _put(x, j * size + row, splat(x, 0))
                _put(x, row * size + j, _get(x, row * size + j) / root)
                _subtract(x, row * size + j + 1, _get(x, row * size + j), (j + 1) * size + j, size, row - j)
        _scatter(x, pointer(zero, out), first, job.batches, size * size)


@kernel
def solve_abreast(lo: int, hi: int, thread: int, words: np.ndarray, zero: float, handles: tuple) -> None:
    """As `solve_panels`."""
    job, (factors, b, scales, out, _scratch, failed) = _read_solving(words), addresses_in(handles)
    size, columns, matrix, x = job.size, job.columns, on_stack(zero, _ROOM), on_stack(zero, _ROOM)
    row_step, column_step = (1, size) if job.kind == TRANSPOSED_LU else (size, 1)
    for first in range(lo * lanes(x), hi * lanes(x), lanes(x)):
        _gather(
            pointer(zero, factors),
            job.factors,
            first,
            job.batches,
            (size + (job.kind < UPPER), size),
            matrix,
        )
        if job.sides_kind != IDENTITY:
            _gather(pointer(zero, b), job.sides, first, job.batches, (size, columns), x)
        for row in range(size if job.sides_kind == IDENTITY or job.sides_kind == MIRRORED else 0):
            for column in range(row + 1):
                value = (
                    splat(x, 1 if row == column else 0)
                    if job.sides_kind == IDENTITY
                    else _get(x, row * size + column) / 2
                )
                _put(x, row * size + column, value)
                _put(x, column * size + row, value)
        for j in range(size if job.kind == LU else 0):
            _swap(x, size, columns, j, _get(matrix, size * size + j))

        for upwards in sweeps(job.kind):
            for j in range(size - 1, -1, -1) if upwards else range(size):
                diagonal = _get(matrix, j * size + j)
                if job.kind < UNIT_UPPER and any_lane((diagonal == 0) | (diagonal - diagonal != 0)):
                    pointer(zero, failed)[0] = 1
                for i in range(j * columns, (j + has_diagonal(job.kind, upwards)) * columns):
                    _put(x, i, _get(x, i) / diagonal)
                for row in range(j) if upwards else range(j + 1, size):
                    _subtract(
                        x,
                        row * columns,
                        _get(matrix, row * row_step + j * column_step),
                        j * columns,
                        1,
                        columns,
                    )

        for j in range(size - 1 if job.kind == TRANSPOSED_LU else -1, -1, -1):
            _swap(x, size, columns, j, _get(matrix, size * size + j))
        for i in range(size * columns if scales else 0):
            _put(x, i, _get(x, i) * load(pointer(zero, scales), first, job.batches - first))
        _scatter(x, pointer(zero, out), first, job.batches, size * columns)

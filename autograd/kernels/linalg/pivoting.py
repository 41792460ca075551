"""The swaps of rows that an LU factorization has noted."""

import math

import numpy as np

from autograd.kernels.copies import copy
from autograd.kernels.dispatch import Plan
from autograd.kernels.runtime import buffers
from autograd.kernels.runtime.jit import kernel
from autograd.kernels.runtime.threads import split


@kernel
def _swap(
    lo: int, hi: int, x: np.ndarray, pivots: np.ndarray, failed: np.ndarray, sizes: tuple, undo: bool
) -> None:
    matrices, each, rows, columns, swaps = sizes
    for matrix in range(lo * each, min(hi * each, matrices)):
        for step in range(swaps):
            row = swaps - 1 - step if undo else step
            other = pivots[matrix * swaps + row] - 1
            if not 0 <= other < rows:
                failed[0] = 1
            elif other != row:
                first, second = x[(matrix * rows + row) * columns :], x[(matrix * rows + other) * columns :]
                for i in range(columns):
                    first[i], second[i] = second[i], first[i]


def plan_swap_rows(x: np.ndarray, pivots: np.ndarray, *, undo: bool) -> Plan | None:
    """A copy of `x` with its rows swapped. A pivot that is out of range is left to the reference."""
    batch, (rows, columns), swaps = (
        np.broadcast_shapes(x.shape[:-2], pivots.shape[:-1]),
        x.shape[-2:],
        pivots.shape[-1],
    )
    if x.dtype.kind != "f" or not x.size * pivots.size or swaps > rows:
        return None
    tasks, each = split(matrices := math.prod(batch), rows * columns)

    def swap_rows(x: np.ndarray, pivots: np.ndarray) -> np.ndarray:
        out, failed = buffers.empty((*batch, rows, columns), x.dtype), np.zeros(1, np.int64)
        copy(np.broadcast_to(x, out.shape), out)
        lines = np.broadcast_to(pivots, (*batch, swaps)).astype(np.int64, "C").reshape(-1)
        _swap(tasks, out.reshape(-1), lines, failed, (matrices, each, rows, columns, swaps), undo)
        return NotImplemented if failed[0] else out

    return swap_rows

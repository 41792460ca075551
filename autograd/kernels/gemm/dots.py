"""A product of few rows with a matrix that lies column by column, as in a linear layer on one example.

The register tile would have to transpose the whole matrix to use it once. Here each result is the dot product
of two runs of memory, with vectors along the depth.
"""

from typing import Any

import numpy as np

from autograd.kernels.gemm.blocking import LONGEST_SUM, ceil_div
from autograd.kernels.gemm.tuning import DOT_DEPTH, DOT_ROWS, MAX_DEPTH
from autograd.kernels.runtime.addressing import Layout, Pointer, addresses_in, handles_of, pointer
from autograd.kernels.runtime.jit import helper, kernel
from autograd.kernels.runtime.threads import split
from autograd.kernels.vectors.simd import fma, lanes, load, splat, sum_lanes

_COLUMNS = 4  # at a time: they share each vector of the row, and their sums do not wait for each other


@helper
def _sum_products(a: Pointer, b: tuple, start: int, end: int) -> tuple:
    s0 = s1 = s2 = s3 = splat(a, 0)
    for k in range(start, end, lanes(a)):
        x, n = load(a, k, end - k), end - k
        s0, s1 = fma(x, load(b[0], k, n), s0), fma(x, load(b[1], k, n), s1)
        s2, s3 = fma(x, load(b[2], k, n), s2), fma(x, load(b[3], k, n), s3)
    return sum_lanes(s0), sum_lanes(s1), sum_lanes(s2), sum_lanes(s3)


@kernel
def _dots(lo: int, hi: int, handles: tuple, zero: Any, sizes: tuple) -> None:
    (rows, columns, depth, row_step, column_step, step), (a, b, out, bias) = sizes, addresses_in(handles)
    for first in range(lo * step, min(hi * step, columns), _COLUMNS):
        count, top = min(_COLUMNS, columns - first), pointer(zero, b) + first * column_step
        last = (count - 1) * column_step  # columns past the end repeat this one
        right = (
            top,
            top + (column_step if count > 1 else 0),
            top + (2 * column_step if count > 2 else 0),
            top + last,
        )
        for row in range(rows):
            left, target = pointer(zero, a) + row * row_step, pointer(zero, out) + (row * columns + first)
            for c in range(count):
                target[c] = pointer(zero, bias)[first + c] if bias else zero
            # In blocks, as in the tile, which bounds the rounding error.
            for start in range(0, depth, MAX_DEPTH * lanes(left)):
                sums = _sum_products(left, right, start, min(start + MAX_DEPTH * lanes(left), depth))
                for c in range(count):
                    target[c] += sums[c]


class Dots:
    """The plan of such a product of two matrices."""

    @staticmethod
    def suits(a: Layout, b: Layout) -> bool:
        """Where the depth has no gaps in either, and is long enough to repay adding up the lanes."""
        if len(a.shape) != 2 or len(b.shape) != 2 or a.steps[1] != 1 or b.steps[0] != 1:
            return False
        rows, depth = a.shape
        return rows <= DOT_ROWS and rows * DOT_DEPTH <= depth <= LONGEST_SUM

    def __init__(self, a: Layout, b: Layout, dtype: np.dtype) -> None:
        (rows, depth), columns = a.shape, b.shape[1]
        self.tasks, groups = split(ceil_div(columns, _COLUMNS), _COLUMNS * depth)
        self.sizes = rows, columns, depth, a.steps[0], b.steps[1], groups * _COLUMNS
        self.zero = dtype.type(0)

    def __call__(self, a: np.ndarray, b: np.ndarray, out: np.ndarray, bias: np.ndarray | None) -> None:
        """Fill `out`, which is C-contiguous."""
        _dots(self.tasks, handles_of(a, b, out, bias), self.zero, self.sizes)

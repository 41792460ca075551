"""Adding rows into a table: the gradient of looking rows up."""

from typing import Any

import numpy as np

from autograd.kernels.copies import packed
from autograd.kernels.runtime import buffers
from autograd.kernels.runtime.jit import kernel
from autograd.kernels.runtime.operands import check_shape, float_dtype
from autograd.kernels.runtime.threads import get_num_threads
from autograd.kernels.vectors.simd import lanes, load, splat, store


@kernel
def _add_rows(lo: int, hi: int, table: Any, rows: Any, indices: Any, width: int, step: int) -> None:
    """A task owns a range of the table's rows, so each sum has one order whatever the threads."""
    first, end = lo * step * width, min(hi * step * width, len(table))
    for i in range(first, end, lanes(table)):
        store(table, i, splat(table, 0), end - i)
    for row in range(len(indices)):
        target = indices[row] * width
        if first <= target < end:
            for c in range(0, width, lanes(table)):
                n = width - c
                store(table, target + c, load(table, target + c, n) + load(rows, row * width + c, n), n)


def add_rows(rows: np.ndarray, indices: np.ndarray, count: int) -> np.ndarray:
    """A table of `count` rows of zeros, with each of `rows` (..., width) added at its index (...)."""
    check_shape("add_rows", "the indices", indices, rows.shape[:-1])
    dtype, width = float_dtype("add_rows", rows), rows.shape[-1]
    table, tasks = buffers.empty((count, width), dtype), get_num_threads()
    if table.size:
        _add_rows(
            tasks, table.ravel(), packed(rows, dtype), packed(indices, np.int64), width, -(-count // tasks)
        )
    return table

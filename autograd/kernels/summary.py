"""What a drawing says about an array, from one pass over its memory."""

from typing import Any

import numpy as np

from autograd.kernels.copies import packed
from autograd.kernels.runtime import buffers
from autograd.kernels.runtime.jit import kernel
from autograd.kernels.runtime.threads import split
from autograd.kernels.vectors.simd import (
    first_lanes,
    fma,
    lanes,
    load,
    max_lanes,
    maximum,
    minimum,
    select,
    splat,
    sum_lanes,
    widen,
)


@kernel
def _measure(lo: int, hi: int, results: Any, x: Any, step: int) -> None:
    for task in range(lo, hi):
        start, end = task * step, min((task + 1) * step, len(x))
        low = high = splat(x, x[start])
        nonzeros, one = splat(x, 0), splat(x, 1)
        total = squares = widen(nonzeros)
        for i in range(start, end, lanes(x)):
            v, present = load(x, i, end - i), first_lanes(x, end - i)
            low, high = minimum(low, select(present, v, low)), maximum(high, select(present, v, high))
            nonzeros += select(v == 0, 0, one)
            total, squares = total + widen(v), fma(widen(v), widen(v), squares)
        results[5 * task], results[5 * task + 1] = -max_lanes(-low), max_lanes(high)
        results[5 * task + 2], results[5 * task + 3] = sum_lanes(total), sum_lanes(squares)
        results[5 * task + 4] = sum_lanes(nonzeros)


def measure(x: np.ndarray) -> tuple[float, float, float, float, int]:
    """The least and greatest element of a non-empty float array, its sum, sum of squares, and zeros."""
    tasks, step = split(x.size)
    results = np.empty(5 * tasks)
    _measure(tasks, results, packed(x, x.dtype, buffers.memory_order(x)), step)
    low, high, total, squares, nonzeros = results.reshape(tasks, 5).T
    zeros = x.size - int(nonzeros.sum())
    return float(low.min()), float(high.max()), float(total.sum()), float(squares.sum()), zeros

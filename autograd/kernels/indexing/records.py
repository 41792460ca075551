"""The running maximum or minimum of each line, with the place where it was last reached."""

import math
from typing import Any

import numpy as np

from autograd.kernels.copies import packed
from autograd.kernels.dispatch import Plan
from autograd.kernels.runtime import buffers
from autograd.kernels.runtime.jit import helper, kernel
from autograd.kernels.runtime.threads import split

_ABREAST = 256  # lines that a task takes together, where they lie side by side


@helper
def _is_record(x: Any, best: Any, largest: bool) -> bool:
    return (x >= best if largest else x <= best) | (x != x)


@kernel
def _along_rows(lo: int, hi: int, x: Any, out: Any, places: Any, largest: bool, step: int) -> None:
    for line in range(lo * step, min(hi * step, len(x))):
        row, values, found = x[line], out[line], places[line]
        i = 0
        while i < len(row):  # two loops, so that no comparison waits for the one before
            best, place = row[i], i
            while i < len(row) and (i == place or not _is_record(row[np.uintp(i)], best, largest)):
                values[np.uintp(i)], found[np.uintp(i)] = best, place
                i += 1


@kernel
def _back_along_rows(lo: int, hi: int, grad: Any, places: Any, out: Any, step: int) -> None:
    for line in range(lo * step, min(hi * step, len(out))):
        terms, found, sums, total = grad[line], places[line], out[line], 0.0
        for i in range(len(terms) - 1, -1, -1):
            total, sums[np.uintp(i)] = total + terms[np.uintp(i)], 0
            if found[np.uintp(i)] == i:
                total, sums[np.uintp(i)] = 0.0, total


@kernel
def _down_columns(lo: int, hi: int, x: Any, out: Any, places: Any, largest: bool, step: int) -> None:
    parts = -(-x.shape[2] // _ABREAST)
    for task in range(lo * step, min(hi * step, len(x) * parts)):
        block, first = task // parts, task % parts * _ABREAST
        for i in range(x.shape[1]):
            row, values, found = x[block, i, first:], out[block, i, first:], places[block, i, first:]
            best, place = (out[block, i - 1, first:], places[block, i - 1, first:]) if i else (row, found)
            for j in range(min(_ABREAST, len(row))):
                new, old, earlier = row[j], best[j], place[j]
                wins = _is_record(new, old, largest)
                values[j], found[j] = new if wins else old, i if wins else earlier


def plan_records(x: np.ndarray, *, dim: int, largest: bool) -> Plan | None:
    """The values and their positions, which lie in memory as `x` does."""
    if not x.size or not x.dtype.isnative or x.dtype.char not in "bhilqBfd":
        return None
    order, length = buffers.memory_order(x), x.shape[dim]
    inner = math.prod([x.shape[axis] for axis in order[order.index(dim) + 1 :]])
    shape, run = ((-1, length), _along_rows) if inner == 1 else ((-1, length, inner), _down_columns)
    tasks, step = split(x.size // length // inner * -(-inner // _ABREAST), length * min(inner, _ABREAST))
    allocators = [buffers.allocator(x.shape, dtype, order) for dtype in (x.dtype, np.dtype(np.int64))]

    def plan(x: np.ndarray) -> tuple[np.ndarray, ...]:
        results = tuple([allocate() for allocate in allocators])
        run(tasks, *[packed(y, y.dtype, order).reshape(shape) for y in (x, *results)], largest, step)
        return results

    return plan


def plan_records_grad(grad: np.ndarray, places: np.ndarray, *, dim: int) -> Plan | None:
    """Each record gets the gradient of all the places where it stands. Only for lines that are rows."""
    order, length, dtype = buffers.memory_order(places), places.shape[dim], grad.dtype
    if not grad.size or order[-1] != dim or dtype not in (np.float32, np.float64):
        return None
    allocate, (tasks, step) = buffers.allocator(grad.shape, dtype, order), split(grad.size // length, length)

    def plan(grad: np.ndarray, places: np.ndarray) -> np.ndarray:
        arrays = grad, places, allocate()
        _back_along_rows(tasks, *[packed(x, x.dtype, order).reshape(-1, length) for x in arrays], step)
        return arrays[-1]

    return plan

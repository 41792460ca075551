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
    return ((x >= best) & largest) | ((x <= best) & (not largest)) | (x != x)


@kernel
def _along_rows(lo: int, hi: int, x: Any, out: Any, places: Any, largest: bool, step: int) -> None:
    for line in range(lo * step, min(hi * step, len(x))):
        row, values, found = x[line], out[line], places[line]
        best, place = row[0], 0
        for i in range(len(row)):
            new = row[np.uintp(i)]
            if _is_record(new, best, largest):
                best, place = new, i
            values[np.uintp(i)], found[np.uintp(i)] = best, place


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

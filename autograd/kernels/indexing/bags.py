"""Weighted sums of rows that are picked from a table, and their two gradients. See `ops/bags.py`.

Vectors run along the rows. A place or a start that is out of range reads and writes nothing.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from autograd.kernels.copies import fill, packed
from autograd.kernels.dispatch import Plan
from autograd.kernels.runtime import buffers
from autograd.kernels.runtime.jit import helper, kernel
from autograd.kernels.runtime.threads import get_num_threads, split
from autograd.kernels.vectors.simd import fma, lanes, load, splat, store, sum_lanes

Array = np.ndarray
_NO_STARTS = np.zeros(1, np.int64)
_PER_ENTRY = 8  # the elements of a plain loop that following one place is worth


@helper
def _entries(bag: int, bags: int, places: Array, starts: Array) -> tuple[int, int, int]:
    if len(starts) == 1:
        return bag, len(places), bags
    return max(starts[bag], 0), min(starts[bag + 1], len(places)), 1


@kernel
def _sums(lo: int, hi: int, table: Any, weights: Any, out: Any, places: Any, starts: Any, job: tuple) -> None:
    rows, bags, width, step = job
    for bag in range(lo * step, min(hi * step, bags)):
        first, end, stride = _entries(bag, bags, places, starts)
        for column in range(0, width, lanes(table)):
            total, left, i = splat(table, 0), width - column, first
            while i < end:
                place = places[np.uintp(i)]
                if 0 <= place < rows:
                    total = fma(load(table, place * width + column, left), weights[np.uintp(i)], total)
                i += stride
            store(out, bag * width + column, total, left)


@helper
def _add_row(table: Any, target: int, sums: Any, source: int, weight: float, width: int) -> None:
    if width <= 3:  # the next row may be read at once, which a masked store that covers it would hold up
        for k in range(3):
            if k < width:
                table[np.uintp(target + k)] += weight * sums[np.uintp(source + k)]
    else:
        for k in range(0, width, lanes(table)):
            old = load(table, target + k, width - k)
            store(table, target + k, fma(load(sums, source + k, width - k), weight, old), width - k)


@kernel
def _spread(
    lo: int, hi: int, table: Any, weights: Any, sums: Any, places: Any, starts: Any, job: tuple
) -> None:
    """A task looks through all the entries for those of its own rows, whose terms so keep their order."""
    rows, bags, width, step = job
    top, bottom = lo * step, min(hi * step, rows)
    for bag in range(bags):
        i, end, stride = _entries(bag, bags, places, starts)
        while i < end:
            place = places[np.uintp(i)]
            if top <= place < bottom:
                _add_row(table, place * width, sums, bag * width, weights[np.uintp(i)], width)
            i += stride


@kernel
def _dots(lo: int, hi: int, table: Any, out: Any, sums: Any, places: Any, starts: Any, job: tuple) -> None:
    rows, bags, width, step = job
    for bag in range(lo * step, min(hi * step, bags)):
        i, end, stride = _entries(bag, bags, places, starts)
        while i < end:
            total = splat(table, 0)
            place = places[np.uintp(i)]
            if 0 <= place < rows:
                for k in range(0, width, lanes(table)):
                    row = load(table, place * width + k, width - k)
                    total = fma(row, load(sums, bag * width + k, width - k), total)
            out[np.uintp(i)] = sum_lanes(total)
            i += stride


@kernel
def _winners(lo: int, hi: int, table: Any, out: Any, places: Any, starts: Any, step: int) -> None:
    for bag in range(lo * step, min(hi * step, len(out))):
        first, end, _ = _entries(bag, len(out), places, starts)
        for column in range(table.shape[1]):
            best, winner = table[0, 0], -1
            for i in range(first, end):
                place = places[np.uintp(i)]
                if 0 <= place < len(table):
                    x = table[np.uintp(place), np.uintp(column)]
                    wins = (winner < 0) | ((best == best) & (not x <= best))
                    best, winner = x if wins else best, place if wins else winner
            out[bag, column] = winner


def _row_order(shape: Sequence[int]) -> tuple[int, ...]:
    return 0, *range(2, len(shape)), 1


def _plan(run: Any, shapes: list[tuple[int, ...]], made: int, dtype: np.dtype) -> Plan | None:
    """`shapes` are those of the table, the weights and the sums. Two are given, and one is `made`."""
    if not all(map(math.prod, shapes)) or dtype not in (np.float32, np.float64):
        return None
    orders = [_row_order(shapes[0]), tuple(range(len(shapes[1]))), _row_order(shapes[2])]
    width, allocate = shapes[0][1], buffers.allocator(shapes[made], dtype, orders[made])
    rows, bags = math.prod(shapes[0]) // width, math.prod(shapes[2]) // width
    tasks, step = split(bags, -(-math.prod(shapes[1]) // bags) * (_PER_ENTRY + width // 4))
    if run is _spread:
        tasks = min(tasks, get_num_threads())
        step = -(-rows // tasks)

    def plan(first: Array, second: Array, places: Array, starts: Array | None) -> Array:
        arrays, out = [first, second], allocate()
        if run is _spread or (run is _dots and starts is not None):
            fill(out, 0.0)
        arrays.insert(made, out)
        flat = [packed(x, dtype, order) for x, order in zip(arrays, orders, strict=True)]
        index = packed(places, places.dtype), _NO_STARTS if starts is None else packed(starts, np.int64)
        run(tasks, *flat, *index, (rows, bags, width, step))
        return out

    return plan


def plan_bag_sums(table: Array, weights: Array, places: Array, starts: Any, *, shape: tuple) -> Plan | None:
    """The sums, which have that shape."""
    return _plan(_sums, [table.shape, weights.shape, shape], 2, table.dtype)


def plan_bag_spread(weights: Array, sums: Array, places: Array, starts: Any, *, shape: tuple) -> Plan | None:
    """The gradient of a table of that shape."""
    return _plan(_spread, [shape, weights.shape, sums.shape], 0, sums.dtype)


def plan_bag_dots(table: Array, sums: Array, places: Array, starts: Any) -> Plan | None:
    """The gradient of the weights."""
    return _plan(_dots, [table.shape, places.shape, sums.shape], 1, table.dtype)


def plan_bag_winners(table: Array, places: Array, starts: Array) -> Plan | None:
    """The row with the largest value, for each bag and column."""
    bags, width = len(starts) - 1, table.shape[1]
    if not (bags and table.size and places.size) or table.dtype not in (np.float32, np.float64):
        return None
    tasks, step = split(bags, 4 * width * -(-len(places) // bags))

    def plan(table: Array, places: Array, starts: Array) -> Array:
        out, rows = buffers.empty((bags, width), np.int64), packed(table, table.dtype).reshape(table.shape)
        _winners(tasks, rows, out, packed(places, np.int64), packed(starts, np.int64), step)
        return out

    return plan

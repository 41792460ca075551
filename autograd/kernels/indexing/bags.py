"""Weighted sums of rows that are picked from a table, and their two gradients. See `ops/bags.py`.

Vectors run along the rows. A place or a start that is out of range reads and writes nothing.
"""

import math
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
_NARROW = 3  # the longest row that goes an element at a time, as the colours of a pixel do
_PER_ENTRY = 8  # the elements of a plain loop that following one place is worth


@helper
def _entries(bag: int, bags: int, places: Array, starts: Array) -> tuple[int, int, int]:
    if len(starts) == 1:
        return bag, len(places), bags
    return max(starts[bag], 0), min(starts[bag + 1], len(places)), 1


@helper
def _narrow(row: int, width: int, plane: int) -> tuple:
    """Where a narrow row's first, middle and last elements lie, which need not be three."""
    first, gap = (row, plane) if plane else (row * width, 1)
    return np.uintp(first), np.uintp(first + width // 2 * gap), np.uintp(first + (width - 1) * gap)


@helper
def _add_row(table: Any, target: int, sums: Any, source: int, weight: float, width: int) -> None:
    for k in range(0, width, lanes(table)):
        old = load(table, target + k, width - k)
        store(table, target + k, fma(load(sums, source + k, width - k), weight, old), width - k)


@kernel
def _sums(lo: int, hi: int, table: Any, weights: Any, out: Any, places: Any, starts: Any, job: tuple) -> None:
    rows, bags, width, step, planar = job
    for bag in range(lo * step, min(hi * step, bags)):
        i, end, stride = _entries(bag, bags, places, starts)
        total, red, green, blue = splat(table, 0), out.dtype.type(0), out.dtype.type(0), out.dtype.type(0)
        if width > lanes(table):  # such a row's sum does not stay in a register
            for k in range(0, width, lanes(table)):
                store(out, bag * width + k, total, width - k)
        while i < end:
            place, weight = places[np.uintp(i)], weights[np.uintp(i)]
            i += stride
            if not 0 <= place < rows:
                continue
            if width <= _NARROW:
                a, b, c = _narrow(place, width, planar * rows)
                red, green, blue = (
                    red + weight * table[a],
                    green + weight * table[b],
                    blue + weight * table[c],
                )
            elif width <= lanes(table):
                total = fma(load(table, place * width, width), weight, total)
            else:
                _add_row(out, bag * width, table, place * width, weight, width)
        if width <= _NARROW:
            a, b, c = _narrow(bag, width, planar * bags)
            out[a], out[b], out[c] = red, green, blue
        elif width <= lanes(table):
            store(out, bag * width, total, width)


@kernel
def _spread(
    lo: int, hi: int, table: Any, weights: Any, sums: Any, places: Any, starts: Any, job: tuple
) -> None:
    """A task looks through all the entries for those of its own rows, whose terms so keep their order."""
    rows, bags, width, step, planar = job
    top, bottom = lo * step, min(hi * step, rows)
    for bag in range(bags):
        i, end, stride = _entries(bag, bags, places, starts)
        while i < end:
            place = places[np.uintp(i)]
            if top <= place < bottom and width <= _NARROW:
                (a, b, c), (u, v, w) = (
                    _narrow(place, width, planar * rows),
                    _narrow(bag, width, planar * bags),
                )
                weight = weights[np.uintp(i)]
                table[a], table[b], table[c] = (
                    table[a] + weight * sums[u],
                    table[b] + weight * sums[v],
                    table[c] + weight * sums[w],
                )
            elif top <= place < bottom:
                _add_row(table, place * width, sums, bag * width, weights[np.uintp(i)], width)
            i += stride


@kernel
def _dots(lo: int, hi: int, table: Any, out: Any, sums: Any, places: Any, starts: Any, job: tuple) -> None:
    rows, bags, width, step, planar = job
    for bag in range(lo * step, min(hi * step, bags)):
        i, end, stride = _entries(bag, bags, places, starts)
        while i < end:
            place, out[np.uintp(i)] = places[np.uintp(i)], 0
            if 0 <= place < rows and width <= _NARROW:
                (a, b, c), (u, v, w) = (
                    _narrow(place, width, planar * rows),
                    _narrow(bag, width, planar * bags),
                )
                red, green, blue = table[a] * sums[u], table[b] * sums[v], table[c] * sums[w]
                out[np.uintp(i)] = red if width == 1 else red + blue if width == 2 else red + green + blue
            elif 0 <= place < rows:
                total = splat(table, 0)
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


def _plan(run: Any, shapes: list[tuple[int, ...]], made: int, dtype: np.dtype) -> Plan | None:
    """`shapes` are those of the table, the weights and the sums. Two are given, and one is `made`."""
    if not all(map(math.prod, shapes)) or dtype not in (np.float32, np.float64):
        return None
    # Turning a few planes into pixels would take longer than the sums.
    planar, spatial = shapes[0][1] <= _NARROW and len(shapes[0]) > 2, range(2, len(shapes[0]))
    order = (1, 0, *spatial) if planar else (0, *spatial, 1)
    orders = [order, tuple(range(len(shapes[1]))), order]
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
        run(tasks, *flat, *index, (rows, bags, width, step, int(planar)))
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

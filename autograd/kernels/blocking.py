"""How a product is cut into tasks, and what that costs. The choice depends on sizes and thread count alone."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from autograd.kernels import tuning
from autograd.kernels.compiler import helper


def ceil_div(total: int, size: int) -> int:
    """How many pieces of `size` cover `total`."""
    return -(-total // size)


class Cut(NamedTuple):
    """A range of `total` indices in `parts` parts that are whole `unit`s long, and differ by one unit at most."""

    total: int
    unit: int
    parts: int

    @staticmethod
    def evenly(total: int, unit: int, longest: int) -> "Cut":
        """The cut with the fewest parts that are no longer than `longest`, or than one unit."""
        return Cut(total, unit, ceil_div(ceil_div(total, unit), max(1, longest // unit)))

    @property
    def longest(self) -> int:
        """The length of the longest part."""
        return min(self.total, ceil_div(ceil_div(self.total, self.unit), self.parts) * self.unit)


@helper
def part(cut: Cut, index: int) -> tuple[int, int]:
    """The start and the length of one part."""
    units = -(-cut.total // cut.unit)
    start = units * index // cut.parts * cut.unit
    return start, min(units * (index + 1) // cut.parts * cut.unit, cut.total) - start


def cuts(total: int, unit: int, longest: int, beside: int, threads: int) -> Iterator[Cut]:
    """The cuts worth trying when each part makes `beside` tasks: the coarsest, and those that fill the threads."""
    units, fewest = ceil_div(total, unit), Cut.evenly(total, unit, longest).parts
    rounds = ceil_div(fewest * beside, threads)
    filling = {more * threads // beside for more in (rounds, rounds + 1, 2 * rounds, 4 * rounds)}
    for parts in sorted({min(units, max(fewest, parts)) for parts in {fewest, *filling}}):
        yield Cut(total, unit, parts)


def tile_cycles(rows: float, vectors: int, depth: int, blocks: int) -> float:
    """The time of the register tiles for `rows` by a panel of `vectors`, with the depth in `blocks` blocks."""
    lowest = tuning.TILE_ROWS[vectors][-1]
    each_row = vectors * depth * tuning.FMA[vectors] + blocks * (tuning.TILE_ROW + vectors * tuning.TILE_STORE)
    return math.ceil(rows / lowest) * lowest * each_row


def makespan(tasks: int, longest: float, mean: float, threads: int) -> float:
    """The time until the last thread is done."""
    rounds = ceil_div(tasks, threads)
    return tuning.LAUNCH + longest + (rounds - 1) * mean + rounds * tuning.TASK


def summing_cycles(parts: int, vectors: float, threads: int) -> float:
    """The time to write `parts` partial results of `vectors` each, and to add them up."""
    return 0 if parts == 1 else 2 * tuning.LAUNCH + 2 * parts * vectors * tuning.FAR_VECTOR / threads


class Blocking(NamedTuple):
    """The cuts of a product. A task has one part of each, and a part of the columns is one panel."""

    rows: Cut
    columns: Cut
    depth: Cut


class Sizes(NamedTuple):
    """A batch of products of (rows, depth) by (depth, columns)."""

    batch: int
    rows: int
    columns: int
    depth: int


class Limits(NamedTuple):
    """The most rows, and the most of the depth, that one task may have."""

    rows: int = tuning.MAX_ROWS
    depth: int = tuning.MAX_DEPTH * tuning.MAX_SUMMED_BLOCKS


def choose_blocking(
    sizes: Sizes, limits: Limits, split_depth: bool, lanes: int, pack: float, threads: int
) -> tuple[float, Blocking]:
    """The cheapest blocking and its cycles, where packing costs `pack` cycles a vector."""
    batch, rows, columns, depth = sizes
    vectors = ceil_div(columns, lanes)

    def task_cycles(rows: float, width: int, depth: int) -> float:
        tiles = tile_cycles(rows, width, depth, ceil_div(depth, tuning.MAX_DEPTH))
        return tiles + depth * width * pack + (depth + 2 * rows) * tuning.TABLE_ENTRY

    def options() -> Iterator[tuple[float, Blocking]]:
        for panels in {ceil_div(vectors, width) for width in tuning.TILE_ROWS}:
            by_columns, width = Cut(columns, lanes, panels), ceil_div(vectors, panels)
            beside, filled = batch * panels * ceil_div(rows, limits.rows), vectors / (panels * width)
            depths = cuts(depth, lanes, limits.depth, beside, threads) if split_depth else [Cut(depth, 1, 1)]
            for by_depth in depths:
                beside = batch * panels * by_depth.parts
                summing = summing_cycles(by_depth.parts, batch * rows * vectors, threads)
                for by_rows in cuts(rows, tuning.TILE_ROWS[width][0], limits.rows, beside, threads):
                    longest = task_cycles(by_rows.longest, width, by_depth.longest)
                    mean = filled * task_cycles(rows / by_rows.parts, width, by_depth.longest)
                    cycles = makespan(beside * by_rows.parts, longest, mean, threads) + summing
                    yield cycles, Blocking(by_rows, by_columns, by_depth)

    return min(options())

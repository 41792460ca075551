"""How a product is cut into tasks, and what that costs. Only sizes and the thread count decide."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from autograd.kernels.gemm import tuning
from autograd.kernels.runtime.compiler import helper

LONGEST_SUM = tuning.MAX_DEPTH * tuning.MAX_SUMMED_BLOCKS


def ceil_div(total: int, size: int) -> int:
    """How many pieces of `size` cover `total`."""
    return -(-total // size)


class Cut(NamedTuple):
    """`total` indices in `parts` parts that are whole `unit`s long, and differ by one unit at most."""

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
    """The cuts worth trying if each part makes `beside` tasks: the coarsest, and two that fill threads."""
    units, fewest = ceil_div(total, unit), Cut.evenly(total, unit, longest).parts
    rounds = ceil_div(fewest * beside, threads)
    filling = {more * threads // beside for more in (rounds, 2 * rounds)}
    for parts in sorted({min(units, max(fewest, parts)) for parts in {fewest, *filling}}):
        yield Cut(total, unit, parts)


def row_unit(vectors: int, rows: int, beside: int, threads: int) -> int:
    """Rows are cut between the highest tiles, unless there are too few of those to share out evenly."""
    heights = tuning.TILE_ROWS[vectors]
    return heights[0] if rows * beside >= 8 * threads * heights[0] else heights[-1]


def tile_cycles(rows: float, vectors: int, depth: int, blocks: int) -> float:
    """The time of the tiles for `rows` by a panel of `vectors`, with the depth in `blocks` blocks."""
    lowest = tuning.TILE_ROWS[vectors][-1]
    each_row = vectors * depth * tuning.FMA[vectors] + blocks * (
        tuning.TILE_ROW + vectors * tuning.TILE_STORE
    )
    return math.ceil(rows / lowest) * lowest * each_row


def makespan(tasks: int, longest: float, mean: float, threads: int) -> float:
    """The time until the last thread is done."""
    rounds = ceil_div(tasks, threads)
    return tuning.LAUNCH + longest + (rounds - 1) * mean + rounds * tuning.TASK


def summing_cycles(parts: int, vectors: float, threads: int) -> float:
    """The time to write `parts` partial results of `vectors` each, and to add them up."""
    return 0 if parts == 1 else 2 * tuning.LAUNCH + parts * vectors * tuning.COLD_VECTOR / threads


class Blocking(NamedTuple):
    """The cuts of a product."""

    rows: Cut
    columns: Cut
    depth: Cut


class Sizes(NamedTuple):
    """A batch of products of (rows, depth) by (depth, columns)."""

    batch: int
    rows: int
    columns: int
    depth: int


class Costs(NamedTuple):
    """What the blocking of one product depends on, besides its sizes."""

    lanes: int
    pack: float  # the cycles to pack one vector
    threads: int

    def piece(self, rows: float, width: int, depth: int) -> float:
        """The time to multiply some rows by one panel."""
        tiles = tile_cycles(rows, width, depth, ceil_div(depth, tuning.MAX_DEPTH))
        return tiles + depth * width * self.pack + (depth + 2 * rows) * tuning.TABLE_ENTRY


class Division(NamedTuple):
    """A piece has one part of each cut and one product of the batch. A task is a run of pieces, and the
    parts of the depth that it covers add up to one of the `partial_sums`."""

    cycles: float
    blocking: Blocking
    tasks: int
    partial_sums: int


def _divide(sizes: Sizes, blocking: Blocking, costs: Costs, chunked_tasks: int = 0) -> Division:
    by_rows, by_columns, by_depth = blocking
    vectors, width = ceil_div(sizes.columns, costs.lanes), ceil_div(by_columns.longest, costs.lanes)
    pieces = sizes.batch * by_rows.parts * by_columns.parts * by_depth.parts
    tasks, partial_sums = chunked_tasks or pieces, chunked_tasks or by_depth.parts
    mean = costs.piece(sizes.rows / by_rows.parts, width, sizes.depth // by_depth.parts)
    mean *= vectors / (by_columns.parts * width)
    cycles = makespan(pieces, costs.piece(by_rows.longest, width, by_depth.longest), mean, costs.threads)
    cycles += summing_cycles(partial_sums, sizes.batch * sizes.rows * vectors, costs.threads)
    return Division(cycles, blocking, tasks, partial_sums)


def divide(sizes: Sizes, costs: Costs, most_rows: int, most_depth: int | None) -> Division:
    """The cheapest division into tasks of one piece each. Without `most_depth`, the depth is not cut."""
    (batch, rows, columns, depth), (lanes, _, threads) = sizes, costs
    options, vectors = [], ceil_div(columns, lanes)
    for panels in {ceil_div(vectors, width) for width in tuning.TILE_ROWS}:
        by_columns, beside = Cut(columns, lanes, panels), batch * panels * ceil_div(rows, most_rows)
        for by_depth in cuts(depth, lanes, most_depth, beside, threads) if most_depth else [Cut(depth, 1, 1)]:
            others = batch * panels * by_depth.parts
            unit = row_unit(ceil_div(vectors, panels), rows, others, threads)
            for by_rows in cuts(rows, unit, most_rows, others, threads):
                options.append(_divide(sizes, Blocking(by_rows, by_columns, by_depth), costs))
    return min(options)


def divide_long_sum(sizes: Sizes, costs: Costs, chunk: int) -> Iterator[Division]:
    """Divisions in which each task makes a whole partial result, a `chunk` of the depth at a time.

    So all its pieces find their operands in the cache. The first has tasks to spare, for a faster thread.
    """
    by_columns = Cut.evenly(sizes.columns, costs.lanes, tuning.MAX_VECTORS * costs.lanes)
    height = tuning.TILE_ROWS[ceil_div(by_columns.longest, costs.lanes)][0]
    by_rows = Cut.evenly(sizes.rows, height, tuning.MAX_ROWS)
    for spare in 4, 1:
        tasks = costs.threads * max(spare, ceil_div(sizes.depth, costs.threads * LONGEST_SUM))
        if sizes.depth >= tasks * tuning.MAX_DEPTH * spare:
            by_depth = Cut(sizes.depth, 1, tasks * ceil_div(sizes.depth, tasks * chunk))
            yield _divide(sizes, Blocking(by_rows, by_columns, by_depth), costs, tasks)

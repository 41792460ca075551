"""How a product is cut into tasks, and what that costs. The choice depends on sizes and thread count alone."""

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
    units = ceil_div(total, unit)
    fewest = ceil_div(units, max(1, longest // unit))
    rounds = ceil_div(fewest * beside, threads)
    filling = {more * threads // beside for more in (rounds, rounds + 1, 2 * rounds, 4 * rounds)}
    for parts in sorted({min(units, max(fewest, parts)) for parts in {fewest, *filling}}):
        yield Cut(total, unit, parts)


def tile_cycles(rows: int, vectors: int, depth: int, blocks: int) -> float:
    """The time of the register tiles for `rows` by a panel of `vectors`, with the depth in `blocks` blocks."""
    lowest = tuning.TILE_ROWS[vectors][-1]
    return (
        ceil_div(rows, lowest) * lowest * vectors * (depth * tuning.FMA[vectors] + blocks * tuning.TILE_STORE)
    )


def makespan(tasks: int, longest: float, mean: float, threads: int) -> float:
    """The time until the last thread is done."""
    return (
        tuning.LAUNCH
        + longest
        + (ceil_div(tasks, threads) - 1) * mean
        + ceil_div(tasks, threads) * tuning.TASK
    )


def summing_cycles(parts: int, vectors: float, threads: int) -> float:
    """The time to write `parts` partial results of `vectors` each, and to add them up."""
    return 0 if parts == 1 else 2 * tuning.LAUNCH + 2 * parts * vectors * tuning.FAR_VECTOR / threads


class Blocking(NamedTuple):
    """The cuts of a product. A task has one part of each, and a part of the columns is one panel."""

    rows: Cut
    columns: Cut
    depth: Cut


def choose_blocking(
    batch: int, rows: int, columns: int, depth: int, lanes: int, pack: float, split_depth: bool, threads: int
) -> tuple[float, Blocking]:
    """The cheapest blocking and its cycles, where packing costs `pack` cycles a vector."""
    vectors = ceil_div(columns, lanes)
    longest_depth = tuning.MAX_DEPTH * tuning.MAX_SUMMED_BLOCKS

    def task_cycles(task_rows: float, width: int, task_depth: int) -> float:
        blocks = ceil_div(task_depth, tuning.MAX_DEPTH)
        tables = (task_depth + 2 * task_rows) * tuning.TABLE_ENTRY
        return tile_cycles(int(task_rows), width, task_depth, blocks) + task_depth * width * pack + tables

    def options() -> Iterator[tuple[float, Blocking]]:
        for panels in sorted({ceil_div(vectors, width) for width in tuning.TILE_ROWS}):
            by_columns, width = Cut(columns, lanes, panels), ceil_div(vectors, panels)
            beside = batch * panels * ceil_div(rows, tuning.MAX_ROWS)
            depths = cuts(depth, lanes, longest_depth, beside, threads) if split_depth else [Cut(depth, 1, 1)]
            for by_depth in depths:
                beside = batch * panels * by_depth.parts
                summing = summing_cycles(by_depth.parts, batch * rows * vectors, threads)
                for by_rows in cuts(rows, tuning.TILE_ROWS[width][0], tuning.MAX_ROWS, beside, threads):
                    longest = task_cycles(by_rows.longest, width, by_depth.longest)
                    mean = (
                        task_cycles(rows / by_rows.parts, width, by_depth.longest)
                        * vectors
                        / (panels * width)
                    )
                    cycles = makespan(beside * by_rows.parts, longest, mean, threads) + summing
                    yield cycles, Blocking(by_rows, by_columns, by_depth)

    return min(options())

"""How a Winograd convolution is cut into tasks and blocks, and what that costs."""

import functools
import itertools
from collections.abc import Iterator
from typing import NamedTuple

from autograd.kernels import tuning
from autograd.kernels.blocking import Blocking, Cut, ceil_div, cuts, makespan, summing_cycles, tile_cycles
from autograd.kernels.simd import VECTOR_BYTES


class Product(NamedTuple):
    """The matrix products in Winograd's domain: one of (rows, depth) by (depth, columns) for each plane."""

    rows: int
    columns: int
    depth: int
    planes: int
    sums_tiles: bool  # a weight gradient
    transposes_b: bool
    lanes: int


class Schedule(NamedTuple):
    """A task has one part of each cut, and takes its depth a block at a time. A unit of columns is a panel."""

    blocking: Blocking
    block_depth: int
    share_a: bool
    share_b: bool


def schedules(product: Product, threads: int) -> Iterator[Schedule]:
    """The schedules worth trying."""
    rows, columns, depth, planes, sums_tiles, _, lanes = product
    vectors = ceil_div(columns, lanes)
    block_depths = {
        Cut(depth, lanes, ceil_div(depth, longest)).longest for longest in tuning.WINOGRAD_BLOCK_DEPTHS
    }
    a_fits, b_fits = (
        planes * depth * n / lanes * VECTOR_BYTES <= tuning.MAX_SHARED_BYTES for n in (rows, columns)
    )
    for width in sorted({ceil_div(vectors, ceil_div(vectors, width)) for width in tuning.TILE_ROWS}):
        panels = ceil_div(vectors, width)
        row_unit = lanes if sums_tiles else tuning.TILE_ROWS[width][0]
        for parts, longest_rows in itertools.product(
            {1, ceil_div(panels, 2), panels}, tuning.WINOGRAD_BLOCK_ROWS
        ):
            by_columns = Cut(columns, width * lanes, parts)
            for by_rows in cuts(rows, row_unit, longest_rows, parts, threads):
                sharings = [
                    (share_a, share_b)
                    for share_a in {False, a_fits and parts > 1}
                    for share_b in {False, b_fits and by_rows.parts > 1}
                ]
                for block_depth in block_depths:
                    longest = block_depth * tuning.MAX_SUMMED_BLOCKS
                    depths = cuts(depth, lanes, longest, parts * by_rows.parts, threads)
                    for by_depth in depths if sums_tiles else [Cut(depth, lanes, 1)]:
                        block = ceil_div(block_depth, lanes) * lanes
                        for sharing in sharings:
                            yield Schedule(Blocking(by_rows, by_columns, by_depth), block, *sharing)


def schedule_cycles(product: Product, schedule: Schedule, threads: int) -> float:
    """The estimated time of a schedule."""
    (by_rows, by_columns, by_depth), block_depth, share_a, share_b = schedule
    planes, lanes = product.planes, product.lanes
    width, rows, depth = by_columns.unit // lanes, by_rows.longest, by_depth.longest
    vectors, blocks, block_depth = (
        ceil_div(by_columns.longest, lanes),
        ceil_div(depth, block_depth),
        min(depth, block_depth),
    )
    panels = ceil_div(vectors, width)
    a = ceil_div(rows, lanes) * depth if product.sums_tiles else rows * ceil_div(depth, lanes)
    b, out = depth * vectors, rows * vectors

    held = a / blocks + block_depth * width + rows * (vectors if blocks > 1 else width)
    missing = max(0, 1 - tuning.CACHE_BYTES / (held * planes * VECTOR_BYTES))
    b_transform = tuning.TRANSFORM + product.transposes_b * tuning.PACK_TRANSPOSED * 9 / planes
    transforms = (a * (not share_a) + out) * tuning.TRANSFORM + b * (not share_b) * b_transform
    far = (a * share_a + b * share_b) * 0.3 + missing * (a * (1 + panels) + 2 * b + 2 * out * blocks)
    tiles = tile_cycles(rows, width, depth, blocks) * vectors / width + 40 * panels * blocks
    longest = planes * (tiles + transforms + far * tuning.FAR_VECTOR)

    tasks = by_rows.parts * by_columns.parts * by_depth.parts
    mean = (
        longest * product.rows * product.columns * product.depth / (tasks * rows * by_columns.longest * depth)
    )
    cycles = makespan(tasks, longest, mean, threads) + tuning.LAUNCH
    for shared, length, cost in (
        (share_a, product.rows, tuning.TRANSFORM),
        (share_b, product.columns, b_transform),
    ):
        cycles += shared * (
            tuning.LAUNCH + planes * product.depth * length / lanes * (cost + tuning.FAR_VECTOR) / threads
        )
    return cycles + summing_cycles(by_depth.parts, 9 * product.rows * product.columns / lanes, threads)


@functools.lru_cache(1024)
def choose_schedule(product: Product, threads: int) -> tuple[float, Schedule]:
    """The cheapest schedule and its cycles."""
    return min(
        (schedule_cycles(product, option, threads), option) for option in set(schedules(product, threads))
    )

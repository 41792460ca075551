"""How a Winograd convolution is cut into tasks and blocks, and what that costs."""

import functools
import itertools
from collections.abc import Iterator
from typing import NamedTuple

from autograd.kernels.gemm import tuning
from autograd.kernels.gemm.blocking import (
    Blocking,
    Cut,
    ceil_div,
    cuts,
    makespan,
    row_unit,
    summing_cycles,
    tile_cycles,
)
from autograd.kernels.vectors.simd import VECTOR_BYTES

_STREAMED_VECTOR = 9  # cycles


class Product(NamedTuple):
    """The matrix products in Winograd's domain: one of (rows, depth) by (depth, columns) for each plane."""

    rows: int
    columns: int
    depth: int
    planes: int
    taps: int
    lanes: int
    sums_tiles: bool  # a weight gradient
    transposes_b: bool
    keeps_b: bool = False  # it was transformed before this call


class Schedule(NamedTuple):
    """A task has one part of each cut, and takes its depth in blocks. A unit of columns is a panel."""

    blocking: Blocking
    block_depth: int
    share_b: bool


def _blockings(product: Product, block_depth: int, threads: int) -> Iterator[Blocking]:
    rows, columns, depth, _, _, lanes, sums_tiles, *_ = product
    vectors = ceil_div(columns, lanes)
    widest = Cut.evenly(vectors, 1, tuning.MAX_VECTORS).longest
    # Narrow panels are slower, and only worth trying where wide ones may leave threads idle.
    scarce = ceil_div(vectors, widest) * ceil_div(rows, lanes) < 4 * threads
    for width in {widest, ceil_div(widest, 2), 1} if scarce else {widest}:
        panels = ceil_div(vectors, width)
        for parts, most_rows in itertools.product({1, ceil_div(panels, 2), panels}, tuning.WINOGRAD_ROWS):
            unit = lanes if sums_tiles else row_unit(width, rows, parts, threads)
            for by_rows in cuts(rows, unit, most_rows, parts, threads):
                longest = block_depth * tuning.MAX_SUMMED_BLOCKS
                depths = cuts(depth, lanes, longest, parts * by_rows.parts, threads)
                for by_depth in depths if sums_tiles else [Cut(depth, lanes, 1)]:
                    yield Blocking(by_rows, Cut(columns, width * lanes, parts), by_depth)


def schedules(product: Product, threads: int) -> Iterator[Schedule]:
    """The schedules worth trying."""
    lanes, limit = product.lanes, tuning.MAX_SHARED_BYTES // VECTOR_BYTES
    b_fits = product.planes * product.depth * product.columns <= limit * lanes
    vectors = ceil_div(product.depth, lanes)
    for block_depth in {Cut.evenly(vectors, 1, n // lanes).longest * lanes for n in tuning.WINOGRAD_DEPTHS}:
        for blocking in set(_blockings(product, block_depth, threads)):
            for share_b in {True} if product.keeps_b else {False, b_fits and blocking.rows.parts > 1}:
                yield Schedule(blocking, block_depth, share_b)


def schedule_cycles(product: Product, schedule: Schedule, threads: int) -> float:
    """The estimated time of a schedule."""
    (by_rows, by_columns, by_depth), block_depth, share_b = schedule
    rows, columns, depth, planes, taps, lanes, sums_tiles, transposes_b, keeps_b = product
    tasks, blocks = by_rows.parts * by_columns.parts * by_depth.parts, ceil_div(by_depth.longest, block_depth)
    width, vectors = by_columns.unit // lanes, ceil_div(columns, lanes)
    b_transform = tuning.TRANSFORM + transposes_b * tuning.PACK_TRANSPOSED * taps / planes

    # The vectors in one plane: of the whole of a and b, and then of what an average task touches.
    whole_a = ceil_div(rows, lanes) * depth if sums_tiles else rows * ceil_div(depth, lanes)
    whole_b = depth * vectors
    a, b = whole_a * by_columns.parts / tasks, whole_b * by_rows.parts / tasks
    out, panels = rows * vectors * by_depth.parts / tasks, ceil_div(vectors, width) / by_columns.parts
    held = a / blocks + (b if share_b else b / blocks / panels) + (out if blocks > 1 else out / panels)
    spilt = max(0, 1 - tuning.WINOGRAD_BYTES / (held * planes * VECTOR_BYTES))

    one_panel = tile_cycles(rows / by_rows.parts, width, depth // by_depth.parts, blocks)
    products = one_panel * vectors / by_columns.parts / width + panels * blocks * tuning.TILE_CALL
    transforms = (a + out) * tuning.TRANSFORM + b * (not share_b) * b_transform
    far = spilt * (a * (panels + 1) + (b / 3 if share_b else b))
    mean = planes * (products + transforms + far * tuning.FAR_VECTOR)
    skew = by_rows.longest * by_columns.longest * by_depth.longest * tasks / (rows * columns * depth)

    sharing = share_b * (planes * whole_b * (b_transform + tuning.COLD_VECTOR) / threads + tuning.LAUNCH)
    if keeps_b:  # it comes from memory while the products run
        is_near = planes * b * VECTOR_BYTES < tuning.CACHE_BYTES
        mean = max(mean, planes * (whole_b / tasks if is_near else b) * _STREAMED_VECTOR)
        sharing = planes * (held - b) * _STREAMED_VECTOR  # other layers' weights have evicted the scratch
    summing = summing_cycles(by_depth.parts, taps * rows * vectors, threads)
    setting_up = 2 * tuning.LAUNCH  # scratch memory, and more code to bring into the caches
    # A thread's tasks follow each other, so it can have the longest rows for all the columns.
    repeats = min(by_columns.parts, ceil_div(tasks, threads)) - 1
    longest = mean * (skew + repeats * (by_rows.longest * by_rows.parts / rows - 1))
    return makespan(tasks, longest, mean, threads) + setting_up + sharing + summing


@functools.lru_cache(1024)
def choose_schedule(product: Product, threads: int) -> tuple[float, Schedule]:
    """The cheapest schedule and its cycles."""
    return min((schedule_cycles(product, option, threads), option) for option in schedules(product, threads))

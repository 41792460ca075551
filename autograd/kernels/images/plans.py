"""Plans for pooling and resizing (N, C, ...), with any number of spatial axes. Results lie channels-last."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from autograd.kernels.codegen.programs import Program
from autograd.kernels.copies import copy
from autograd.kernels.dispatch import Dispatcher, Plan
from autograd.kernels.images.bands import Axes, Band, place_dtype
from autograd.kernels.images.sweeps import (
    DIVISORS,
    LARGEST,
    SOURCE,
    SUM,
    TO_WINNERS,
    WEIGHTS,
    Sweep,
    emit_sweep,
)
from autograd.kernels.runtime import buffers
from autograd.kernels.runtime.launches import Launch
from autograd.kernels.runtime.machine_code import address_of
from autograd.kernels.runtime.recorded import replayable
from autograd.kernels.runtime.threads import split
from autograd.kernels.vectors.target import REGISTERS, lane_count

Array = np.ndarray
Shape = Sequence[int]
Bands = Callable[[], Sequence[Band]]

_MOST_VECTORS = REGISTERS // 8  # side by side, to share the cost of the loops around them
_MOST_UNROLLED = 3  # taps along one axis
_LONG_SUM = 128  # a float32 sum of more terms drifts, so it is done in float64
_LONG_TABLE = 4096
_TAP = 6  # the elements of a plain loop that one vector of a tap is worth
_PASS = 8  # the taps that another pass over memory is worth


def _is_supported(*arrays: Array) -> bool:
    kinds = "bhilqBHILQfd"
    return all(x.size and x.flags.aligned and x.dtype.isnative and x.dtype.char in kinds for x in arrays)


def _lies_in(x: Array, order: Shape) -> bool:
    return x.transpose(order).flags.c_contiguous


def _order_for(x: Array) -> Shape:
    """Channels last. Where that leaves lanes empty and a copy pays, all the images lie side by side."""
    (images, channels), spatial, lanes = x.shape[:2], range(2, x.ndim), lane_count(x.dtype)
    apart, side_by_side = (0, *spatial, 1), (*spatial, 0, 1)
    if _lies_in(x, apart):
        return side_by_side if channels == 1 and images >= lanes else apart
    return side_by_side if channels < lanes or _lies_in(x, side_by_side) else apart


def _numbers(band: Band, job: str) -> tuple[str | None, Array | None]:
    if job == SUM and band.weights is not None:
        return WEIGHTS, band.weights
    return (DIVISORS, band.divisors) if job == SUM and band.divisors is not None else (None, None)


def _tables(bands: Bands, job: str, dtype: np.dtype) -> list[Array | None]:
    tables: list[Array | None] = []
    for band in bands():
        numbers, starts = _numbers(band, job)[1], band.firsts if band.starts is None else band.starts
        tables.append(np.stack([band.firsts, band.counts, starts], 1))
        tables.append(None if numbers is None else numbers.astype(dtype))
    return tables


_long_tables = functools.lru_cache(16)(_tables)  # signals of many lengths must not each keep theirs


def _sweep_for(job: str, dtype: np.dtype, channels: int, bands: Sequence[Band], places: np.dtype) -> Sweep:
    taps = [(int(band.counts.min()), int(band.counts.max())) for band in bands]
    is_long = job != LARGEST and dtype.kind == "f" and any(most > _LONG_SUM for _, most in taps)
    sum_dtype = np.dtype(np.float64) if is_long else dtype
    lanes = lane_count(np.float64 if sum_dtype.itemsize == 8 else np.float32)
    width = min(1 << (channels - 1).bit_length(), _MOST_VECTORS * lanes)
    if job == SUM and channels % (4 * width) == 0:  # sums need few registers, and longer runs read faster
        width *= 4
    unrolled = tuple(most if fewest == most <= _MOST_UNROLLED else 0 for fewest, most in taps)
    numbers = tuple(_numbers(band, job)[0] for band in bands)
    return Sweep(
        job, dtype, sum_dtype, places, width, channels % width > 0, channels <= width, unrolled, numbers
    )


def _copy_last_to_source(*operands: Any) -> None:
    operands[SOURCE][...] = operands[-1]


class _Sweeping:
    """A sweep over arrays like `x`, which are first copied if they do not lie in `order`, as winners must."""

    def __init__(self, job: str, x: Array, order: Shape, bands: Bands, places: Any = np.int32) -> None:
        spelled, places = bands(), np.dtype(places)
        images, channels = x.shape[:2] if order[0] == 0 else (1, x.shape[0] * x.shape[1])
        sweep, sizes = _sweep_for(job, x.dtype, channels, spelled, places), [len(y.counts) for y in spelled]
        taps_in_row = math.prod(sizes[1:]) * math.prod(int(band.counts.max()) for band in spelled)
        tasks, each = split(images * sizes[0], taps_in_row * -(-channels // lane_count(x.dtype)) * _TAP)
        words = each, images * sizes[0], channels, *sizes, *x.shape[2:], *[band.step for band in spelled]
        launches = [Launch(address_of(emit_sweep, sweep), tasks, words)]

        shape, self.recipe = (*x.shape[:2], *sizes), (bands, job, sweep.sum_dtype)
        self.tables = _tables(*self.recipe) if sum(sizes) + sum(x.shape[2:]) < _LONG_TABLE else None
        self.new_result = buffers.allocator(shape, x.dtype, order)
        self.new_winners = buffers.allocator(shape, places, order) if job == LARGEST else None
        self.new_source = None if _lies_in(x, order) else buffers.allocator(x.shape, x.dtype, order)
        if self.new_source:
            operands = self.new_source(), *[None] * (2 + 2 * len(sizes)), x
            launches[:0] = Program(_copy_last_to_source, operands, {}).launches
        self.run = replayable(launches)

    def __call__(self, x: Array, winners: Array | None = None) -> Any:
        source, out = self.new_source() if self.new_source else x, self.new_result()
        winners = self.new_winners() if self.new_winners else winners
        self.run(source, out, winners, *(self.tables or _long_tables(*self.recipe)), x)
        return (out, winners) if self.new_winners else out


def _only(axis: int, shape: Shape, bands: Bands) -> list[Band]:
    """One of the bands, among others that leave their axes as they are."""
    same = [Band(size, np.arange(size), np.ones(size, np.int64)) for size in shape[2:]]
    return [*same[:axis], bands()[axis], *same[axis + 1 :]]


def _is_cheaper_by_axis(bands: Sequence[Band]) -> bool:
    """Large windows that overlap share their partial sums, if each axis gets a pass of its own."""
    taps, after = [int(band.counts.sum()) for band in bands], [len(band.counts) for band in bands]
    before = [band.size for band in bands]
    passes = [
        math.prod(after[:i]) * (taps[i] + _PASS * after[i]) * math.prod(before[i + 1 :])
        for i in range(len(bands))
    ]
    return sum(passes) < math.prod(taps)


@functools.partial(Dispatcher, smallest=1)
def _means(x: Array, divisor: float) -> Array:
    return (np.sum(x, tuple(range(2, x.ndim)), dtype=np.float64, keepdims=True) / divisor).astype(x.dtype)


def plan_blend(x: Array, axes: Axes, transposed: bool) -> Plan | None:
    """Multiply by each axis's band, or by its transpose."""

    def bands() -> list[Band]:
        return [axis.band().transposed() if transposed else axis.band() for axis in axes]

    if not _is_supported(x):
        return None
    spelled, order = bands(), _order_for(x)
    divisors = [y.divisors[0] for y in spelled if y.divisors is not None and y.counts.tolist() == [y.size]]
    if len(divisors) == len(axes) and (math.prod(x.shape[2:]) > 2 * _LONG_SUM or not _lies_in(x, order)):
        divisor = math.prod(
            map(float, divisors)
        )  # one window needs no copy, and threads can share a long one
        return lambda x: _means(x, divisor)
    if not _is_cheaper_by_axis(spelled):
        return _Sweeping(SUM, x, order, bands)
    passes = []
    for axis in range(len(axes)):
        passes.append(_Sweeping(SUM, x, order, functools.partial(_only, axis, x.shape, bands)))
        x = passes[-1].new_result()
    return lambda x: functools.reduce(lambda y, sweep: sweep(y), passes, x)


def plan_largest(x: Array, axes: Axes) -> Plan | None:
    """Each window's largest value, and its place."""
    if not _is_supported(x):
        return None
    return _Sweeping(LARGEST, x, _order_for(x), lambda: [axis.band() for axis in axes], place_dtype(axes))


def plan_to_winners(x: Array, winners: Array, axes: Axes) -> Plan | None:
    """Add each window's value at the place of its winner."""
    if not _is_supported(x, winners):
        return None
    order = _order_for(winners)
    sweep = _Sweeping(TO_WINNERS, x, order, lambda: [axis.band().readers() for axis in axes], winners.dtype)
    if _lies_in(winners, order):
        return sweep
    allocate = buffers.allocator(winners.shape, winners.dtype, order)
    return lambda x, winners: sweep(x, copy(winners, allocate()))

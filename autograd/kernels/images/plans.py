"""Plans for pooling and resizing (N, C, ...), with any number of spatial axes. Results lie channels-last."""

import functools
import math
from collections.abc import Callable, Sequence

import numpy as np

from autograd.kernels.codegen.programs import Program
from autograd.kernels.dispatch import Plan
from autograd.kernels.images.bands import Axes, Band, place_dtype
from autograd.kernels.images.sweeps import DIVISORS, LARGEST, SUM, TO_WINNERS, WEIGHTS, Sweep, emit_sweep
from autograd.kernels.runtime import buffers, launches
from autograd.kernels.runtime.machine_code import address_of
from autograd.kernels.runtime.recorded import replayable
from autograd.kernels.runtime.threads import split
from autograd.kernels.vectors.target import REGISTERS, lane_count

Array = np.ndarray
Bands = Callable[[], Sequence[Band]]

_MOST_VECTORS = REGISTERS // 8  # side by side, to share the cost of the loops around them
_MOST_UNROLLED = 3  # taps along one axis
_LONG_SUM = 128  # a float32 sum of more terms drifts, so it is done in float64
_LONG_TABLE = 4096
_PASS = 8  # the taps that another pass over memory is worth


def _is_supported(*arrays: Array) -> bool:
    return all(
        x.size and x.flags.aligned and x.dtype.isnative and x.dtype.char in "bhilqBHILQfd" for x in arrays
    )


def _channels_last(x: Array) -> Callable[[Array], Array] | None:
    """What copies arrays like `x` so that they lie channels-last, or None if they do."""
    if np.moveaxis(x, 1, -1).flags.c_contiguous:
        return None
    return Program(lambda x: np.moveaxis(np.moveaxis(x, 1, -1).copy(), -1, 1), [x], {})


def _numbers(band: Band, job: str) -> tuple[str | None, Array | None]:
    if job == SUM and band.weights is not None:
        return WEIGHTS, band.weights
    return (DIVISORS, band.divisors) if job == SUM and band.divisors is not None else (None, None)


def _tables(bands: Bands, job: str, dtype: np.dtype) -> list[Array | None]:
    tables: list[Array | None] = []
    for band in bands():
        numbers, starts = _numbers(band, job)[1], band.firsts if band.starts is None else band.starts
        tables += (
            np.stack([band.firsts, band.counts, starts], 1),
            None if numbers is None else numbers.astype(dtype),
        )
    return tables


_long_tables = functools.lru_cache(16)(_tables)  # signals of many lengths must not each keep theirs


class _Sweeping:
    """One launch, with the tables and the memory that it needs. It takes images that lie channels-last."""

    def __init__(
        self, job: str, shape: Sequence[int], dtype: np.dtype, bands: Bands, places: np.dtype | None
    ):
        (images, channels), spelled = shape[:2], bands()
        sizes, taps = [len(band.counts) for band in spelled], [int(band.counts.max()) for band in spelled]
        is_long = job != LARGEST and dtype.kind == "f" and max(taps) > _LONG_SUM
        sum_dtype = np.dtype(np.float64) if is_long else dtype
        lanes = lane_count(np.promote_types(sum_dtype, np.uint8 if dtype.itemsize > 2 else np.float32))
        width = min(1 << (channels - 1).bit_length(), _MOST_VECTORS * lanes)
        unrolled = [
            most if band.counts.min() == most <= _MOST_UNROLLED else 0
            for band, most in zip(spelled, taps, strict=True)
        ]
        numbers = tuple(_numbers(band, job)[0] for band in spelled)
        sweep = Sweep(
            job,
            dtype,
            sum_dtype,
            places,
            width,
            channels % width > 0,
            channels <= width,
            tuple(unrolled),
            numbers,
        )

        rows = images * sizes[0]
        tasks, each = split(rows, math.prod(sizes[1:]) * max(channels, 8) * math.prod(taps))
        words = each, rows, channels, *sizes, *shape[2:], *[band.step for band in spelled]
        self.run = replayable([launches.Launch(address_of(emit_sweep, sweep), tasks, words)])
        self.recipe = bands, job, sum_dtype
        self.tables = _tables(*self.recipe) if sum(sizes) + sum(shape[2:]) < _LONG_TABLE else None
        self.dtype, self.winners_dtype = dtype, places if job == LARGEST else None
        self.shape, self.stored_shape = (images, channels, *sizes), (images, *sizes, channels)
        self.order = 0, len(shape) - 1, *range(1, len(shape) - 1)

    def __call__(self, x: Array, winners: Array | None = None) -> Array | tuple[Array, Array]:
        out, tables = buffers.empty(self.stored_shape, self.dtype), self.tables or _long_tables(*self.recipe)
        if self.winners_dtype is None:
            self.run(x, out, winners, *tables)
            return out.transpose(self.order)
        winners = buffers.empty(self.stored_shape, self.winners_dtype)
        self.run(x, out, winners, *tables)
        return out.transpose(self.order), winners.transpose(self.order)


def _in_turn(*plans: Plan | None) -> Plan:
    steps = [plan for plan in plans if plan]
    return (
        steps[0] if len(steps) == 1 else functools.partial(functools.reduce, lambda x, step: step(x), steps)
    )


def _only(axis: int, shape: Sequence[int], bands: Bands) -> list[Band]:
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


def plan_blend(x: Array, axes: Axes, transposed: bool) -> Plan | None:
    """Multiply by each axis's band, or by its transpose."""

    def bands() -> list[Band]:
        return [axis.band().transposed() if transposed else axis.band() for axis in axes]

    if not _is_supported(x):
        return None
    spelled = bands()
    if all(band.divisors is not None and band.counts.tolist() == [band.size] for band in spelled):
        dims, divisor = tuple(range(2, x.ndim)), math.prod(float(band.divisors[0]) for band in spelled)  # type: ignore[index]
        return Program(
            lambda x: (np.sum(x, dims, dtype=np.float64, keepdims=True) / divisor).astype(x.dtype), [x], {}
        )
    if not _is_cheaper_by_axis(spelled):
        return _in_turn(_channels_last(x), _Sweeping(SUM, x.shape, x.dtype, bands, None))
    passes, shape = [], x.shape
    for axis in range(len(axes)):
        passes.append(_Sweeping(SUM, shape, x.dtype, functools.partial(_only, axis, shape, bands), None))
        shape = passes[-1].shape
    return _in_turn(_channels_last(x), *passes)


def plan_largest(x: Array, axes: Axes) -> Plan | None:
    """Each window's largest value, and its place."""
    if not _is_supported(x):
        return None
    sweep = _Sweeping(LARGEST, x.shape, x.dtype, lambda: [axis.band() for axis in axes], place_dtype(axes))
    return _in_turn(_channels_last(x), sweep)


def plan_to_winners(x: Array, winners: Array, axes: Axes) -> Plan | None:
    """Add each window's value at the place of its winner."""
    if not _is_supported(x, winners):
        return None
    sweep = _Sweeping(
        TO_WINNERS, x.shape, x.dtype, lambda: [axis.band().readers() for axis in axes], winners.dtype
    )
    first, second = _channels_last(x), _channels_last(winners)
    return lambda x, winners: sweep(first(x) if first else x, second(winners) if second else winners)

"""Winograd convolution and its weight gradient: transform two operands, multiply, and transform back.

Both are the same job on three stacks of images, since a weight is a stack of tiny images, one for each input
channel. An image is cut into squares, called items here. In Winograd's domain each pair of points has a
plane of (items, channels), and a matrix product of its own:

    forward          out[tile, output]  = sum over inputs of a[tile, input] * b[input, output]
    weight gradient  out[input, output] = sum over tiles  of a[tile, input] * b[tile, output]

A task carries a block through all three steps in its own cache. If many tasks need the same `b`, it can be
`shared` instead: transformed once, beforehand.
"""

import functools
import math
from typing import NamedTuple

import numpy as np

from autograd.kernels.conv.direct import Problem
from autograd.kernels.conv.winograd.doubts import judged
from autograd.kernels.conv.winograd.planes import Planes, Stack, sweep_in, sweep_out
from autograd.kernels.conv.winograd.repair import Repair
from autograd.kernels.conv.winograd.schedules import Product, Schedule, choose_schedule
from autograd.kernels.conv.winograd.transforms import FILTERINGS, Filtering, Role, call_at, compile_transform
from autograd.kernels.gemm.blocking import Blocking, Cut, ceil_div, part
from autograd.kernels.gemm.contraction import PartialSums
from autograd.kernels.gemm.packing import ChannelsLast
from autograd.kernels.gemm.tile import multiply
from autograd.kernels.gemm.tuning import MAX_VECTORS, SHARING_ITEMS, TILE_ROWS, WINOGRAD_ROWS
from autograd.kernels.geometry import NO_PADDING
from autograd.kernels.layers.sums import Tile, emit_layer_sums
from autograd.kernels.runtime.addressing import (
    ENDLESS,
    TABLE_SIZE,
    Layout,
    Nest,
    Pointer,
    addresses_in,
    as_words,
    fill_offsets,
    handles_of,
    nest,
    on_stack,
    pointer,
    reader,
)
from autograd.kernels.runtime.buffers import empty
from autograd.kernels.runtime.jit import helper, kernel
from autograd.kernels.runtime.machine_code import address_of
from autograd.kernels.runtime.threads import split
from autograd.kernels.vectors.simd import lane_count, lanes, load, select, splat, store


class _Streaming(NamedTuple):
    """For a `b` that is transformed already: what multiplies by it while it fetches the next plane."""

    sums: int = 0  # the function of `layers/sums.py`, or 0
    pace: int = 0
    itemsize: int = 0


class _Job(NamedTuple):
    blocking: Blocking
    block_depth: int
    planes: int
    sums_tiles: int  # a weight gradient: the items of `a` are the depth, and its channels the rows
    a: Stack
    b: Stack
    out: Stack
    a_planes: Planes
    b_planes: Planes
    out_planes: Planes
    a_rows: Nest
    a_depth: Nest
    out_size: int  # of a partial sum: a weight gradient, and then the squared sizes of its tiles
    to_sizes: int  # or 0, if there are no partial sums
    shared_size: int
    streaming: _Streaming
    thread_size: int  # each thread's part of the scratch memory starts with room to transpose weights


_read_job = reader(_Job)
_A, _B, _OUT, _BIAS, _SCRATCH, _MARKS, _IS_SPECIAL = range(7)  # the order of the handles
_WIDEST = MAX_VECTORS * lane_count(np.float32)
_MOST_ROWS = max(WINOGRAD_ROWS)
_ROW_SIZES = _MOST_ROWS * _WIDEST


@kernel
def _share(lo: int, hi: int, thread: int, words: np.ndarray, zero: float, handles: tuple) -> None:
    """Transform the whole of b, for all tasks to read."""
    addresses = addresses_in(handles)
    job, scratch = _read_job(words), pointer(zero, addresses[_SCRATCH])
    stack, planes, pixels = job.b, job.b_planes, pointer(zero, addresses[_B])
    own = scratch + (job.shared_size + thread * job.thread_size)
    for task in range(lo, hi):
        group, panel = divmod(task, -(-stack.channels // planes.width))
        block = group * SHARING_ITEMS, SHARING_ITEMS, panel * planes.width, planes.width
        target = scratch + (planes.start + panel * planes.panel_step + block[0] * planes.width)
        sweep_in(stack, pixels, planes, target, block, own)


@helper
def _keep_largest(largest: Pointer, rows: Pointer, width: int, shape: tuple, block: int) -> None:
    """The largest value in each column of a panel, and of the blocks before it."""
    _, depth, columns = shape
    for column in range(0, columns, lanes(rows)):
        most = load(largest, column) if block else splat(rows, 0)
        for k in range(depth):
            values = load(rows, k * width + column)
            most = select(values > most, values, most)
        store(largest, column, most)


@helper
def _list_runs(runs: Pointer, job: _Job, depth: int) -> None:
    """Write the `Depth` of a block of `a`, and after it the table of its runs: one for each of its panels."""
    (_, pace, itemsize), width = job.streaming, job.a_planes.width
    count = -(-depth // width)
    runs[0], runs[1], runs[2], runs[3] = count, count, itemsize, pace
    for i in range(count):
        run = runs + (4 + 3 * i)
        run[0], run[1], run[2] = i * job.a_planes.panel_step * itemsize, 0, min(width, depth - i * width)


@kernel
def _convolve(lo: int, hi: int, thread: int, words: np.ndarray, zero: float, handles: tuple) -> None:
    """For each block of a task's depth, and each panel: transform, multiply, and at last transform back."""
    job, addresses, nothing = _read_job(words), addresses_in(handles), pointer(zero, 0)
    a, b, out = pointer(zero, addresses[_A]), pointer(zero, addresses[_B]), pointer(zero, addresses[_OUT])
    if pointer(np.uint8(0), addresses[_IS_SPECIAL])[0]:
        return
    shared = pointer(zero, addresses[_SCRATCH])
    row_sizes, ones = on_stack(zero, _ROW_SIZES), on_stack(zero, _WIDEST)
    store(ones, 0, splat(ones, 1))
    own = shared + (job.shared_size + thread * job.thread_size)
    a_planes, b_planes, out_planes, width = job.a_planes, job.b_planes, job.out_planes, job.b_planes.width
    by_rows, by_columns, by_depth = job.blocking
    a_rows, out_rows, a_depths = on_stack(0, TABLE_SIZE), on_stack(0, TABLE_SIZE), on_stack(0, TABLE_SIZE)
    fill_offsets(a_rows, job.a_rows, 0, _MOST_ROWS)
    fill_offsets(a_depths, job.a_depth, 0, job.block_depth)
    fill_offsets(out_rows, Nest(0, 1, 0, ENDLESS, width), 0, _MOST_ROWS)
    left, runs, row_table = own + a_planes.start, on_stack(0, TABLE_SIZE), on_stack(0, TABLE_SIZE)
    if job.streaming.sums:
        shared = b
        for i in range(_MOST_ROWS):
            row_table[2 * i], row_table[2 * i + 1] = a_rows[i] * job.streaming.itemsize, 0
    for task in range(lo, hi):
        rest, column_part = divmod(task, by_columns.parts)
        depth_part, row_part = divmod(rest, by_rows.parts)
        row, rows = part(by_rows, row_part)
        first_column, task_columns = part(by_columns, column_part)
        first, task_depth = part(by_depth, depth_part)
        target, panels = out + depth_part * job.out_size, -(-task_columns // width)

        blocks = Cut(task_depth, by_depth.unit, -(-task_depth // job.block_depth))
        for block in range(blocks.parts):
            start, depth = part(blocks, block)
            start, is_last = first + start, block == blocks.parts - 1
            block_of_a = (start, depth, row, rows) if job.sums_tiles else (row, rows, start, depth)
            sweep_in(job.a, a, a_planes, left, block_of_a, own)
            # A row's squared size is the sum of its squares: their product with a panel of ones.
            squares = left + job.planes * a_planes.plane_step, a_rows, a_depths, ones, 0
            multiply((*squares, row_sizes, out_rows, rows, depth, lanes(ones), nothing, block))
            _list_runs(runs, job, depth * (job.streaming.sums != 0))

            for panel in range(panels):
                column, right = first_column + panel * width, own + b_planes.start
                if b_planes.shared:
                    right = shared + (b_planes.start + column // width * b_planes.panel_step + start * width)
                else:
                    sweep_in(job.b, b, b_planes, right, (start, depth, column, width), own)
                sums = own + (out_planes.start + panel * out_planes.panel_step)
                shape = rows, depth, min(width, -(-(job.b.channels - column) // lanes(sums)) * lanes(sums))
                for plane in range(job.planes):
                    x, y = left + plane * a_planes.plane_step, right + plane * b_planes.plane_step
                    z = sums + plane * out_planes.plane_step
                    if job.streaming.sums:
                        operands = runs, x, y, y + b_planes.plane_step, nothing, row_table, runs + 4
                        call_at(job.streaming.sums, (*operands, width, z, rows, block))
                    else:
                        multiply((x, a_rows, a_depths, y, width, z, out_rows, *shape, nothing, block))

                column_sizes = sums + job.planes * out_planes.plane_step
                _keep_largest(column_sizes, right + job.planes * b_planes.plane_step, width, shape, block)
                if is_last:
                    bias = pointer(zero, addresses[_BIAS]) + column if addresses[_BIAS] else nothing
                    extras = bias, row_sizes, column_sizes, job.to_sizes, addresses[_MARKS]
                    sweep_out(job.out, target, out_planes, sums, (row, rows, column, width), extras)


@kernel
def _judge(lo: int, hi: int, step: int, shape: tuple, zero: float, handles: tuple) -> None:
    """Copy a weight gradient, whose sizes follow it like one more tap, and spoil what is in doubt."""
    (taps, inputs, outputs), (summed, out) = shape, addresses_in(handles)
    values, results = pointer(zero, summed), pointer(zero, out)
    for row in range(lo * step, min(hi * step, taps * inputs)):
        sizes = values + (taps * inputs + row % inputs) * outputs
        for column in range(0, outputs, lanes(values)):
            place, count = row * outputs + column, outputs - column
            store(results, place, judged(load(values, place, count), load(sizes, column, count)), count)


def _stacks(problem: Problem, filtering: Filtering, sums_tiles: bool) -> tuple[Stack, Stack, Stack]:
    """The operands a and b, and the result."""
    x, (w_shape, w_steps), y, (_, ((top, _), (left, _)), dilation, _), _, _ = problem
    grid = y.shape[2:], filtering.outputs, dilation[0]
    inputs, outputs = Stack.of(x).tiled(*grid)._replace(top=top, left=left), Stack.of(y).tiled(*grid)
    weights = Stack.of(Layout((w_shape[2], w_shape[1], *w_shape[3:]), (w_steps[2], w_steps[1], *w_steps[3:])))
    return (inputs, outputs, weights) if sums_tiles else (inputs, weights, outputs)


def _lay_out(stacks: tuple[Stack, Stack, Stack], product: Product, schedule: Schedule) -> _Job:
    """Give each operand's planes their place in the scratch memory."""
    (a, b, out), ((by_rows, by_columns, by_depth), block_depth, share_b) = stacks, schedule
    lanes, width = product.lanes, by_columns.unit
    # The elements taken so far, by each thread and by all together.
    used = {False: product.transposes_b * product.taps * max(block_depth, SHARING_ITEMS) * width, True: 0}

    def place(shared: bool, items: int, channels: int, width: int) -> Planes:
        plane_step = (items * width // lanes | 1) * lanes  # an odd number of vectors, to use every cache set
        planes = Planes(shared, used[shared], width, plane_step, (product.planes + 1) * plane_step)
        used[shared] += ceil_div(channels, width) * planes.panel_step
        return planes

    a_items, a_channels = (
        (block_depth, by_rows.longest) if product.sums_tiles else (by_rows.longest, block_depth)
    )
    a_width = Cut.evenly(ceil_div(a_channels, lanes), 1, MAX_VECTORS).longest * lanes
    a_planes = place(False, a_items, a_channels, a_width)
    if product.keeps_b:
        b_planes = Planes(True, 0, width, b.items * width, (product.planes + 1) * b.items * width)
    else:
        b_planes = place(share_b, *((b.items, b.channels) if share_b else (block_depth, width)), width)
    if by_depth.longest > block_depth:
        out_planes = place(False, by_rows.longest, by_columns.longest, width)
    else:  # each panel is finished before the next one starts
        out_planes = place(False, by_rows.longest, width, width)._replace(panel_step=0)

    by_item, by_channel = nest((a_items, a_width)), nest((ENDLESS, a_planes.panel_step), (a_width, 1))
    tables = (by_channel, by_item) if product.sums_tiles else (by_item, by_channel)
    tap_size = out.items * out.channels
    sizes = (
        tap_size * (product.taps + 1),
        tap_size * product.taps * (by_depth.parts > 1),
        used[True],
        _Streaming(),
        used[False],
    )
    settings = schedule.blocking, block_depth, product.planes, product.sums_tiles
    return _Job(*settings, a, b, out, a_planes, b_planes, out_planes, *tables, *sizes)  # type: ignore[arg-type]


class Tiles:
    """The plan of Winograd's method alone, with the filtering and the schedule that cost least."""

    def __init__(self, problem: Problem, sums_tiles: bool, keeps_b: bool = False) -> None:
        self.keeps_b = keeps_b
        self.roles = (
            Role.INPUT,
            *((Role.OUTPUT_GRAD, Role.WEIGHT_GRAD) if sums_tiles else (Role.WEIGHT, Role.OUTPUT)),
        )
        self.dtype, self.threads, kernel = problem.dtype, problem.threads, problem.w.shape[3:]
        self.order = ChannelsLast(problem.x, NO_PADDING, self.dtype, self.threads)
        taps = min(filtering.taps for filtering in FILTERINGS if filtering.taps >= max(kernel))
        options = []
        for filtering in (filtering for filtering in FILTERINGS if filtering.taps == taps):
            _, b, out = stacks = _stacks(problem._replace(x=self.order.layout), filtering, sums_tiles)
            sizes = out.items, out.channels, b.items, filtering.size**2, math.prod(kernel)
            product = Product(*sizes, lane_count(self.dtype), sums_tiles, b.channel_step != 1, keeps_b)
            options.append((*choose_schedule(product, self.threads), filtering, product, stacks))
        cycles, schedule, self.filtering, product, stacks = min(options)
        self.cycles, self.blocking = cycles + self.order.cycles, schedule.blocking

        self.job = job = _lay_out(stacks, product, schedule)
        self.scratch_size = job.shared_size + self.threads * job.thread_size
        self.tasks, parts = math.prod(cut.parts for cut in self.blocking), self.blocking.depth.parts
        self.partial_sums = PartialSums(parts, job.out_size, self.dtype, self.threads) if parts > 1 else None
        self.out_shape = product.taps, product.rows, product.columns

    @functools.cached_property
    def words(self) -> np.ndarray:
        """The job with its transforms, which are compiled only for a plan that runs."""
        transforms = (compile_transform(self.filtering, role, self.dtype) for role in self.roles)
        stacks = zip((self.job.a, self.job.b, self.job.out), transforms, strict=True)
        a, b, out = (stack._replace(transform=address) for stack, address in stacks)
        out = out._replace(side=self.filtering.matrix(self.roles[2]).shape[1])
        streaming = self._streaming() if self.keeps_b else _Streaming()
        return as_words(self.job._replace(a=a, b=b, out=out, streaming=streaming))

    def _streaming(self) -> _Streaming:
        width, depth, itemsize = self.job.b_planes.width, self.job.block_depth, self.dtype.itemsize
        vectors = width // lane_count(self.dtype)
        tile = Tile(self.dtype, TILE_ROWS[vectors][0], vectors)
        tile, pace = tile.fetching(depth * width * itemsize, self.blocking.rows.longest, depth)
        return _Streaming(address_of(emit_layer_sums, tile), pace, itemsize)

    def __call__(
        self,
        x: np.ndarray,
        b: np.ndarray,
        out: np.ndarray,
        bias: np.ndarray | None,
        marks: np.ndarray | None,
        is_special: np.ndarray,
    ) -> None:
        """Fill `out`, spoil what is in doubt, and mark those rows. Special operands leave it as it is."""
        x, target = self.order(x), self.partial_sums.buffer() if self.partial_sums else out
        scratch = empty(self.scratch_size, self.dtype)
        zero, handles = self.dtype.type(0), handles_of(x, b, target, bias, scratch, marks, is_special)
        if self.job.b_planes.shared and not self.keeps_b:
            tasks = ceil_div(self.job.b.items, SHARING_ITEMS) * ceil_div(
                self.job.b.channels, self.job.b_planes.width
            )
            _share(tasks, self.threads, self.words, zero, handles)
        _convolve(self.tasks, self.threads, self.words, zero, handles)
        if self.partial_sums:
            summed = empty(self.job.out_size, self.dtype)
            self.partial_sums.add_up(target, summed)
            taps, inputs, outputs = self.out_shape
            _judge(*split(taps * inputs, outputs), self.out_shape, zero, handles_of(summed, out))


class Winograd:
    """The plan of a convolution by Winograd's method, and of its repair."""

    sums_tiles = False

    @staticmethod
    def suits(problem: Problem) -> bool:
        """Without stride or groups, for a kernel that fits a filtering: missing taps count as zeros."""
        (stride, _, dilation, groups), kernel = problem.geometry, problem.w.shape[3:]
        fits = min(kernel) > 1 and max(kernel) <= FILTERINGS[-1].taps
        return fits and stride == (1, 1) and dilation[0] == dilation[1] and groups == 1

    def __init__(self, problem: Problem) -> None:
        self.tiles = Tiles(problem, self.sums_tiles)
        self.repair = Repair(problem, self.sums_tiles, has_marks=not self.tiles.partial_sums)
        self.cycles = self.tiles.cycles + self.repair.cycles

    def __call__(self, x: np.ndarray, b: np.ndarray, out: np.ndarray, bias: np.ndarray | None) -> None:
        """Fill `out`."""
        marks, is_special = self.repair.survey(x, b)
        self.tiles(x, b, out, bias, marks, is_special)
        self.repair(x, b, out, bias, marks, is_special)


class WinogradWeightGrad(Winograd):
    """The plan of a weight gradient by Winograd's method."""

    sums_tiles = True

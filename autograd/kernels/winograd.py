"""Winograd convolution and its weight gradient: transform two operands, multiply, and transform back.

Both are the same job on three stacks of images, since a weight is a stack of tiny images, one for each input
channel. An image is cut into squares, called items here. In Winograd's domain each pair of points has a
plane of (items, channels), and a matrix product of its own:

    forward          out[tile, output]  = sum over inputs of a[tile, input] * b[input, output]
    weight gradient  out[input, output] = sum over tiles  of a[tile, input] * b[tile, output]

A task carries a block through all three steps in its own cache. An operand that many tasks need can be
`shared` instead: transformed once, beforehand.
"""

import math
from typing import NamedTuple

import numpy as np

from autograd.kernels.addressing import (
    ENDLESS,
    Layout,
    Nest,
    Pointer,
    as_words,
    fill_offsets,
    nest,
    on_stack,
    pointer,
    reader,
)
from autograd.kernels.blocking import Blocking, Cut, ceil_div, part
from autograd.kernels.buffers import empty
from autograd.kernels.contraction import TABLE_SIZE, PartialSums
from autograd.kernels.direct import Problem
from autograd.kernels.geometry import NO_PADDING
from autograd.kernels.jit import helper, kernel
from autograd.kernels.packing import ChannelsLast, copy_block
from autograd.kernels.simd import lane_count, lanes
from autograd.kernels.tile import multiply
from autograd.kernels.tuning import MAX_VECTORS
from autograd.kernels.winograd_blocking import Product, Schedule, choose_schedule
from autograd.kernels.winograd_transforms import FILTERINGS, Filtering, Role, transform, transform_number


class _Images(NamedTuple):
    """A stack of images, and the grid of squares that covers each."""

    transform: int
    items: int
    channels: int
    image_step: int
    channel_step: int  # 1, but for a weight whose images are adjacent instead
    row_step: int
    column_step: int
    height: int
    width: int
    top: int
    left: int
    stride: int
    down: int
    across: int


class _Planes(NamedTuple):
    """A buffer in Winograd's domain: [panel of channels][plane][item][channel in the panel]."""

    shared: int
    start: int  # in the scratch memory: from its beginning if shared, else from the thread's part
    width: int
    plane_step: int
    panel_step: int


class _Job(NamedTuple):
    blocking: Blocking
    block_depth: int
    planes: int
    sums_tiles: int
    a: _Images
    b: _Images
    out: _Images
    a_planes: _Planes
    b_planes: _Planes
    out_planes: _Planes
    a_rows: Nest
    a_depth: Nest
    out_size: int
    threads_start: int
    thread_size: int  # a thread's part starts with room to transpose a block of weights


_read_job = reader(_Job)
_SHARE_A, _SHARE_B, _MULTIPLY = range(3)
_SHARING_ITEMS = 16  # in one task


@helper
def _sweep(
    images: _Images,
    pixels: Pointer,
    planes: _Planes,
    target: Pointer,
    block: tuple,
    bias: Pointer,
    room: Pointer,
) -> bool:
    """Transform a block of (first item, items, first channel, channels), which starts at `target` in the planes.

    Returns whether inf or NaN came out.
    """
    first, items, channel, channels = block
    image_step, row_step, column_step = images.image_step, images.row_step, images.column_step
    pixels = pixels + channel * images.channel_step
    if images.channel_step != 1:
        tap_size, steps = items * planes.width, (image_step, images.channel_step)
        for tap in range(images.height * images.width):
            source = pixels + (
                first * image_step + tap // images.width * row_step + tap % images.width * column_step
            )
            copy_block(source, steps, room + tap * tap_size, planes.width, items, channels, channels)
        pixels, first, image_step, row_step, column_step = (
            room,
            0,
            planes.width,
            images.width * tap_size,
            tap_size,
        )
    spoilt = False
    for item in range(items):
        line, across = divmod(first + item, images.across)
        image, down = divmod(line, images.down)
        y, x = down * images.stride - images.top, across * images.stride - images.left
        corner, place = (
            pixels + (image * image_step + y * row_step + x * column_step),
            target + item * planes.width,
        )
        for c in range(0, channels, planes.width):
            count = min(planes.width, channels - c)
            window = corner + c, row_step, column_step, y, x, images.height, images.width
            spoilt |= transform(images.transform, window + (place, planes.plane_step, count, bias))
            place = place + planes.panel_step
    return spoilt


@kernel
def _winograd(
    lo: int,
    hi: int,
    thread: int,
    words: np.ndarray,
    step: int,
    zero: float,
    addresses: tuple,
    spoilt: np.ndarray,
) -> None:
    job = _read_job(words)
    by_rows, by_columns, by_depth = job.blocking
    a, b, out = pointer(zero, addresses[0]), pointer(zero, addresses[1]), pointer(zero, addresses[2])
    scratch, none, width = pointer(zero, addresses[3]), pointer(zero, 0), job.b_planes.width
    own = scratch + (job.threads_start + thread * job.thread_size)

    if step != _MULTIPLY:
        images, pixels, planes = (job.a, a, job.a_planes) if step == _SHARE_A else (job.b, b, job.b_planes)
        for task in range(lo, hi):
            group, panel = divmod(task, -(-images.channels // planes.width))
            item, channel = group * _SHARING_ITEMS, panel * planes.width
            block = (
                item,
                min(_SHARING_ITEMS, images.items - item),
                channel,
                min(planes.width, images.channels - channel),
            )
            target = scratch + (planes.start + panel * planes.panel_step + item * planes.width)
            _sweep(images, pixels, planes, target, block, none, own)
        return

    a_rows, out_rows, a_depths = on_stack(0, TABLE_SIZE), on_stack(0, TABLE_SIZE), on_stack(0, TABLE_SIZE)
    left = (scratch if job.a_planes.shared else own) + job.a_planes.start
    for task in range(lo, hi):
        rest, column_part = divmod(task, by_columns.parts)
        depth_part, row_part = divmod(rest, by_rows.parts)
        row, rows = part(by_rows, row_part)
        first_column, task_columns = part(by_columns, column_part)
        first, task_depth = part(by_depth, depth_part)
        fill_offsets(a_rows, job.a_rows, row * job.a_planes.shared, rows)
        fill_offsets(out_rows, Nest(0, 1, 0, ENDLESS, width), 0, rows)

        blocks = Cut(task_depth, by_depth.unit, -(-task_depth // job.block_depth))
        for index in range(blocks.parts):
            start, depth = part(blocks, index)
            start += first
            fill_offsets(a_depths, job.a_depth, start * job.a_planes.shared, depth)
            if not job.a_planes.shared:
                block = (start, depth, row, rows) if job.sums_tiles else (row, rows, start, depth)
                _sweep(job.a, a, job.a_planes, left, block, none, own)

            for panel in range(-(-task_columns // width)):
                column = first_column + panel * width
                columns = min(width, job.b.channels - column)
                if job.b_planes.shared:
                    right = scratch + (
                        job.b_planes.start + column // width * job.b_planes.panel_step + start * width
                    )
                else:
                    right = own + job.b_planes.start
                    _sweep(job.b, b, job.b_planes, right, (start, depth, column, columns), none, own)

                sums = own + (job.out_planes.start + panel * job.out_planes.panel_step)
                whole = -(-columns // lanes(sums)) * lanes(sums)
                for plane in range(job.planes):
                    factors = left + plane * job.a_planes.plane_step, a_rows, a_depths
                    product = (
                        right + plane * job.b_planes.plane_step,
                        width,
                        sums + plane * job.out_planes.plane_step,
                    )
                    multiply(factors + product + (out_rows, rows, depth, whole, none, index))

                if index == blocks.parts - 1:
                    bias = pointer(zero, addresses[4]) + column if addresses[4] else none
                    target = out + depth_part * job.out_size
                    if _sweep(job.out, target, job.out_planes, sums, (row, rows, column, columns), bias, own):
                        spoilt[0] = True


def _stack(
    layout: Layout, number: int, stride: int, grid: tuple[int, int], corner: tuple[int, int]
) -> _Images:
    (images, channels, *size), (image_step, channel_step, *steps) = layout
    channel_step = channel_step if channels > 1 else 1
    items = images * math.prod(grid)
    return _Images(number, items, channels, image_step, channel_step, *steps, *size, *corner, stride, *grid)


class Winograd:
    """The plan of a convolution by Winograd's method, with the filtering and schedule that cost least."""

    sums_tiles = False

    @staticmethod
    def suits(problem: Problem) -> bool:
        """For square kernels with a filtering, without stride, dilation or groups."""
        stride, _, dilation, groups = problem.geometry
        has_filtering = any(problem.w.shape[3:] == (filtering.taps,) * 2 for filtering in FILTERINGS)
        return has_filtering and stride == dilation == (1, 1) and groups == 1

    def __init__(self, problem: Problem) -> None:
        x, w, _, _, self.dtype, self.threads = problem
        self.order_x = ChannelsLast(x, NO_PADDING, self.dtype, self.threads)
        problem = problem._replace(x=self.order_x.layout)
        filterings = [filtering for filtering in FILTERINGS if filtering.taps == w.shape[3]]
        cycles, schedule, filtering = min(self._best_schedule(problem, filtering) for filtering in filterings)
        self.cycles = cycles + self.order_x.cycles
        self.lay_out(problem, filtering, schedule)

    def _operands(self, problem: Problem, filtering: Filtering) -> tuple[_Images, _Images, _Images]:
        x, (w_shape, w_steps), y, geometry, _, _ = problem
        stride, (top, _), (left, _) = filtering.outputs, *geometry.padding
        grid = ceil_div(y.shape[2], stride), ceil_div(y.shape[3], stride)
        w = Layout((w_shape[2], w_shape[1], *w_shape[3:]), (w_steps[2], w_steps[1], *w_steps[3:]))
        w_role, y_role = (
            (Role.WEIGHT_GRAD, Role.OUTPUT_GRAD) if self.sums_tiles else (Role.WEIGHT, Role.OUTPUT)
        )
        inputs = _stack(x, transform_number(filtering, Role.INPUT), stride, grid, (top, left))
        weights = _stack(w, transform_number(filtering, w_role), 0, (1, 1), (0, 0))
        outputs = _stack(y, transform_number(filtering, y_role), stride, grid, (0, 0))
        return (inputs, outputs, weights) if self.sums_tiles else (inputs, weights, outputs)

    def _best_schedule(self, problem: Problem, filtering: Filtering) -> tuple[float, Schedule, Filtering]:
        _, b, out = self._operands(problem, filtering)
        sizes = out.items, out.channels, b.items, filtering.size**2
        product = Product(*sizes, self.sums_tiles, b.channel_step != 1, lane_count(self.dtype))
        return *choose_schedule(product, self.threads), filtering

    def lay_out(self, problem: Problem, filtering: Filtering, schedule: Schedule) -> None:
        """Place the planes in the scratch memory, and write down the job."""
        self.filtering, self.schedule = filtering, schedule
        a, b, out = self._operands(problem, filtering)
        (by_rows, by_columns, by_depth), block_depth, share_a, share_b = schedule
        lanes, planes, width = lane_count(self.dtype), filtering.size**2, by_columns.unit
        transposing = filtering.taps**2 * max(block_depth, _SHARING_ITEMS) * width * (b.channel_step != 1)
        used = [transposing, 0]  # by each thread, and by all

        def place(shared: bool, items: int, channels: int, width: int) -> _Planes:
            plane_step = items * width + lanes * (
                items * width // lanes % 2 == 0
            )  # odd, to use every cache set
            start = used[shared]
            used[shared] += ceil_div(channels, width) * planes * plane_step
            return _Planes(shared, start, width, plane_step, planes * plane_step)

        a_block = (block_depth, by_rows.longest) if self.sums_tiles else (by_rows.longest, block_depth)
        a_items, a_channels = (a.items, a.channels) if share_a else a_block
        a_width = ceil_div(a_channels, ceil_div(a_channels, MAX_VECTORS * lanes) * lanes) * lanes
        a_planes = place(share_a, a_items, a_channels, a_width)
        b_planes = place(share_b, *((b.items, b.channels) if share_b else (block_depth, width)), width)
        out_planes = place(
            False, by_rows.longest, by_columns.longest if by_depth.longest > block_depth else 1, width
        )
        if by_depth.longest <= block_depth:  # each panel is finished before the next one starts
            out_planes = out_planes._replace(panel_step=0)

        by_item, by_channel = nest((a_items, a_width)), nest((2, a_planes.panel_step), (a_width, 1))
        tables = (by_channel, by_item) if self.sums_tiles else (by_item, by_channel)
        out_size = math.prod(problem.w.shape)
        buffers = a_planes, b_planes, out_planes, *tables, out_size, used[1], used[0]
        self.words = as_words(
            _Job(schedule.blocking, block_depth, planes, self.sums_tiles, a, b, out, *buffers)
        )
        self.steps = [
            (step, ceil_div(images.items, _SHARING_ITEMS) * ceil_div(images.channels, buffer.width))
            for step, images, buffer in ((_SHARE_A, a, a_planes), (_SHARE_B, b, b_planes))
            if buffer.shared
        ] + [(_MULTIPLY, by_rows.parts * by_columns.parts * by_depth.parts)]
        self.scratch_size = used[1] + self.threads * used[0]
        self.partial_sums = (
            PartialSums(by_depth.parts, out_size, self.dtype, self.threads) if by_depth.parts > 1 else None
        )

    def __call__(self, x: np.ndarray, b: np.ndarray, out: np.ndarray, bias: np.ndarray | None) -> bool:
        """Fill `out`, unless inf or NaN turns up: the transforms would smear it over a whole tile."""
        a = self.order_x(x)
        target = self.partial_sums.buffer() if self.partial_sums else out
        scratch, spoilt = empty(self.scratch_size, self.dtype), np.zeros(1, bool)
        addresses = tuple(
            0 if array is None else array.ctypes.data for array in (a, b, target, scratch, bias)
        )
        for step, tasks in self.steps:
            _winograd(tasks, self.threads, self.words, step, self.dtype.type(0), addresses, spoilt)
        if self.partial_sums:
            self.partial_sums.add_up(target, out)
        return not spoilt[0]


class WinogradWeightGrad(Winograd):
    """The plan of a weight gradient by Winograd's method."""

    sums_tiles = True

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
    TABLE_SIZE,
    Layout,
    Nest,
    addresses_of,
    as_words,
    fetch,
    fill_offsets,
    nest,
    on_stack,
    pointer,
    reader,
)
from autograd.kernels.blocking import Blocking, Cut, ceil_div, part
from autograd.kernels.buffers import empty
from autograd.kernels.contraction import PartialSums
from autograd.kernels.direct import Problem
from autograd.kernels.geometry import NO_PADDING
from autograd.kernels.jit import kernel
from autograd.kernels.packing import ChannelsLast
from autograd.kernels.simd import lane_count, lanes
from autograd.kernels.tile import multiply
from autograd.kernels.tuning import MAX_VECTORS, SHARING_ITEMS
from autograd.kernels.winograd_blocking import Product, Schedule, choose_schedule
from autograd.kernels.winograd_planes import Planes, Stack, memory_of, sweep
from autograd.kernels.winograd_transforms import FILTERINGS, Filtering, Role, transform_number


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
    out_size: int
    shared_size: int
    thread_size: int  # each thread's part of the scratch memory starts with room to transpose weights


_read_job = reader(_Job)
_SHARE_A, _SHARE_B, _MULTIPLY = range(3)


@kernel
def _winograd(
    lo: int, hi: int, thread: int, words: np.ndarray, stage: int, zero: float, addresses: tuple
) -> None:
    """One kernel for all stages, so that the transforms are compiled once."""
    job = _read_job(words)
    a, b, out = pointer(zero, addresses[0]), pointer(zero, addresses[1]), pointer(zero, addresses[2])
    shared, spoilt, nothing = pointer(zero, addresses[4]), pointer(zero, addresses[5]), pointer(zero, 0)
    own = shared + (job.shared_size + thread * job.thread_size)

    if stage != _MULTIPLY:
        stack, pixels, planes = (job.a, a, job.a_planes) if stage == _SHARE_A else (job.b, b, job.b_planes)
        for task in range(lo, hi):
            group, panel = divmod(task, -(-stack.channels // planes.width))
            item = group * SHARING_ITEMS
            target = shared + (planes.start + panel * planes.panel_step + item * planes.width)
            sweep(
                stack,
                pixels,
                planes,
                target,
                (item, SHARING_ITEMS, panel * planes.width, planes.width),
                own,
                nothing,
            )
        return

    (by_rows, by_columns, by_depth), width = job.blocking, job.b_planes.width
    a_rows, out_rows, a_depths = on_stack(0, TABLE_SIZE), on_stack(0, TABLE_SIZE), on_stack(0, TABLE_SIZE)
    a_step, b_step, out_step = job.a_planes.plane_step, job.b_planes.plane_step, job.out_planes.plane_step
    left = (shared if job.a_planes.shared else own) + job.a_planes.start
    for task in range(lo, hi):
        rest, column_part = divmod(task, by_columns.parts)
        depth_part, row_part = divmod(rest, by_rows.parts)
        row, rows = part(by_rows, row_part)
        first_column, task_columns = part(by_columns, column_part)
        first, task_depth = part(by_depth, depth_part)
        target, panels = out + depth_part * job.out_size, -(-task_columns // width)
        fill_offsets(a_rows, job.a_rows, row if job.a_planes.shared else 0, rows)
        fill_offsets(out_rows, Nest(0, 1, 0, ENDLESS, width), 0, rows)

        blocks = Cut(task_depth, by_depth.unit, -(-task_depth // job.block_depth))
        for block in range(blocks.parts):
            start, depth = part(blocks, block)
            start, is_last = first + start, block == blocks.parts - 1
            fill_offsets(a_depths, job.a_depth, start if job.a_planes.shared else 0, depth)
            if not job.a_planes.shared:
                a_block = (start, depth, row, rows) if job.sums_tiles else (row, rows, start, depth)
                sweep(job.a, a, job.a_planes, left, a_block, own, nothing)
            next_start = first if is_last else start + depth
            next_row = row + rows if is_last and column_part == by_columns.parts - 1 else row
            a_block = (
                (next_start, depth, next_row, rows) if job.sums_tiles else (next_row, rows, next_start, depth)
            )
            next_a = memory_of(job.a, a, a_block)

            for panel in range(panels):
                column = first_column + panel * width
                if job.b_planes.shared:
                    right = shared + (
                        job.b_planes.start + column // width * job.b_planes.panel_step + start * width
                    )
                else:
                    right = own + job.b_planes.start
                    sweep(job.b, b, job.b_planes, right, (start, depth, column, width), own, nothing)
                next_column = column + width if is_last or panel + 1 < panels else first_column
                b_block = (
                    start if panel + 1 < panels else next_start,
                    depth,
                    next_column % (-(-job.b.channels // width) * width),
                    width,
                )
                out_block = row, rows, column, width
                next_b, next_out = memory_of(job.b, b, b_block), memory_of(job.out, target, out_block)

                sums = own + (job.out_planes.start + panel * job.out_planes.panel_step)
                columns = min(width, -(-(job.b.channels - column) // lanes(sums)) * lanes(sums))
                for plane in range(job.planes):
                    # The products need no memory from afar, so what the next transforms need travels meanwhile.
                    if not job.a_planes.shared:
                        fetch(next_a, panel * job.planes + plane, panels * job.planes)
                    if not job.b_planes.shared:
                        fetch(next_b, plane, job.planes)
                    if is_last:
                        fetch(next_out, plane, job.planes)
                    factors = left + plane * a_step, a_rows, a_depths, right + plane * b_step, width
                    multiply(
                        (*factors, sums + plane * out_step, out_rows, rows, depth, columns, nothing, block)
                    )

                bias = pointer(zero, addresses[3]) + column if addresses[3] else nothing
                if is_last and sweep(job.out, target, job.out_planes, sums, out_block, own, bias):
                    spoilt[0] = 1


def _stacks(problem: Problem, filtering: Filtering, sums_tiles: bool) -> tuple[Stack, Stack, Stack]:
    """The operands a and b, and the result."""
    x, (w_shape, w_steps), y, geometry, _, _ = problem
    stride, ((top, _), (left, _)) = filtering.outputs, geometry.padding
    grid = ceil_div(y.shape[2], stride), ceil_div(y.shape[3], stride)
    w = Layout((w_shape[2], w_shape[1], *w_shape[3:]), (w_steps[2], w_steps[1], *w_steps[3:]))
    w_role, y_role = (Role.WEIGHT_GRAD, Role.OUTPUT_GRAD) if sums_tiles else (Role.WEIGHT, Role.OUTPUT)
    inputs = Stack.of(x, transform_number(filtering, Role.INPUT), stride, grid, (top, left))
    weights = Stack.of(w, transform_number(filtering, w_role), 0, (1, 1))
    outputs = Stack.of(y, transform_number(filtering, y_role), stride, grid)
    return (inputs, outputs, weights) if sums_tiles else (inputs, weights, outputs)


def _lay_out(stacks: tuple[Stack, Stack, Stack], product: Product, schedule: Schedule) -> _Job:
    """Give each operand's planes their place in the scratch memory."""
    (a, b, out), ((by_rows, by_columns, by_depth), block_depth, share_a, share_b) = stacks, schedule
    lanes, width = product.lanes, by_columns.unit
    # The elements taken so far, by each thread and by all together.
    used = {False: product.transposes_b * product.taps * max(block_depth, SHARING_ITEMS) * width, True: 0}

    def place(shared: bool, items: int, channels: int, width: int) -> Planes:
        plane_step = (items * width // lanes | 1) * lanes  # an odd number of vectors, to use every cache set
        planes = Planes(shared, used[shared], width, plane_step, product.planes * plane_step)
        used[shared] += ceil_div(channels, width) * planes.panel_step
        return planes

    a_block = (block_depth, by_rows.longest) if product.sums_tiles else (by_rows.longest, block_depth)
    a_items, a_channels = (a.items, a.channels) if share_a else a_block
    a_width = Cut.evenly(ceil_div(a_channels, lanes), 1, MAX_VECTORS).longest * lanes
    a_planes = place(share_a, a_items, a_channels, a_width)
    b_planes = place(share_b, *((b.items, b.channels) if share_b else (block_depth, width)), width)
    if by_depth.longest > block_depth:
        out_planes = place(False, by_rows.longest, by_columns.longest, width)
    else:  # each panel is finished before the next one starts
        out_planes = place(False, by_rows.longest, width, width)._replace(panel_step=0)

    by_item, by_channel = nest((a_items, a_width)), nest((ENDLESS, a_planes.panel_step), (a_width, 1))
    tables = (by_channel, by_item) if product.sums_tiles else (by_item, by_channel)
    sizes = out.items * out.channels * product.taps, used[True], used[False]
    settings = schedule.blocking, block_depth, product.planes, product.sums_tiles
    return _Job(*settings, a, b, out, a_planes, b_planes, out_planes, *tables, *sizes)


class Winograd:
    """The plan of a convolution by Winograd's method, with the filtering and the schedule that cost least."""

    sums_tiles = False

    @staticmethod
    def suits(problem: Problem) -> bool:
        """For square kernels that have a filtering, without stride, dilation or groups."""
        stride, _, dilation, groups = problem.geometry
        has_filtering = any(problem.w.shape[3:] == (filtering.taps,) * 2 for filtering in FILTERINGS)
        return has_filtering and stride == dilation == (1, 1) and groups == 1

    def __init__(self, problem: Problem) -> None:
        dtype, self.threads, taps = problem.dtype, problem.threads, problem.w.shape[3]
        self.order = ChannelsLast(problem.x, NO_PADDING, dtype, self.threads)
        options = []
        for filtering in (filtering for filtering in FILTERINGS if filtering.taps == taps):
            _, b, out = stacks = _stacks(problem._replace(x=self.order.layout), filtering, self.sums_tiles)
            sizes = out.items, out.channels, b.items, filtering.size**2, taps**2, lane_count(dtype)
            product = Product(*sizes, self.sums_tiles, transposes_b=b.channel_step != 1)
            options.append((*choose_schedule(product, self.threads), product, stacks))
        cycles, self.schedule, product, stacks = min(options)
        self.cycles, self.blocking = cycles + self.order.cycles, self.schedule.blocking

        job = _lay_out(stacks, product, self.schedule)
        self.words, self.scratch_size = as_words(job), job.shared_size + self.threads * job.thread_size
        self.stages = [
            (stage, ceil_div(stack.items, SHARING_ITEMS) * ceil_div(stack.channels, planes.width))
            for stage, stack, planes in ((_SHARE_A, job.a, job.a_planes), (_SHARE_B, job.b, job.b_planes))
            if planes.shared
        ]
        self.stages.append((_MULTIPLY, math.prod(cut.parts for cut in self.blocking)))
        parts = self.blocking.depth.parts
        self.partial_sums = PartialSums(parts, job.out_size, dtype, self.threads) if parts > 1 else None

    def __call__(self, x: np.ndarray, b: np.ndarray, out: np.ndarray, bias: np.ndarray | None) -> bool:
        """Fill `out`, unless inf or NaN turns up: the transforms would smear it over a whole tile."""
        x, target = self.order(x), self.partial_sums.buffer() if self.partial_sums else out
        scratch, spoilt = empty(self.scratch_size, x.dtype), np.zeros(1, x.dtype)
        addresses = addresses_of(x, b, target, bias, scratch, spoilt)
        for stage, tasks in self.stages:
            _winograd(tasks, self.threads, self.words, stage, x.dtype.type(0), addresses)
        if self.partial_sums:
            self.partial_sums.add_up(target, out)
        return not spoilt[0]


class WinogradWeightGrad(Winograd):
    """The plan of a weight gradient by Winograd's method."""

    sums_tiles = True

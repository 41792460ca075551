"""One kernel for matrix products and direct convolutions: a product whose indices are nests of loops.

    out[batch, row, column] = bias[column] + sum over depth of a[batch, row, depth] * b[batch, depth, column]

A convolution is the case where `row` runs over (image, y, x) and `depth` over (tap y, tap x, channel).
A task packs a panel of `b`, a block of the depth at a time, and runs the register tile down its rows.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from autograd.kernels import tuning
from autograd.kernels.addressing import (
    ENDLESS,
    RAMP,
    Nest,
    Pointer,
    addresses_of,
    as_words,
    fill_offsets,
    nest,
    offset_at,
    on_stack,
    pointer,
    reader,
)
from autograd.kernels.blocking import Blocking, Cut, Limits, Sizes, ceil_div, choose_blocking, part
from autograd.kernels.buffers import empty
from autograd.kernels.jit import helper, kernel
from autograd.kernels.packing import Border, copy_block, pad_lines
from autograd.kernels.simd import VECTOR_BYTES, lane_count, lanes
from autograd.kernels.team import CLAIMS_PER_SHARE
from autograd.kernels.tile import multiply, multiply_lanewise
from autograd.kernels.tuning import MAX_DEPTH

TABLE_SIZE = max(tuning.MAX_ROWS, MAX_DEPTH) + RAMP
_PANEL_SIZE = MAX_DEPTH * tuning.MAX_VECTORS * lane_count(np.float32)
_ONE_TILE = max(max(heights) for heights in tuning.TILE_ROWS.values())


class Loop(NamedTuple):
    """One loop of a contraction: its length, and how far each operand moves in one step."""

    length: int
    a: int = 0
    b: int = 0
    out: int = 0


class Loops(NamedTuple):
    """The indices of a contraction. All but `columns` are up to three loops, outermost first; none is empty.

    Columns are adjacent in `out`. If `columns.a` is 1 they are in `a` too: the lanewise product of depthwise
    convolution. Only if the result is `dense`, filling `out` without gaps, may tasks split the depth.
    """

    batch: Sequence[Loop]
    rows: Sequence[Loop]
    depth: Sequence[Loop]
    columns: Loop
    dense: bool = True
    bias_step: int = 0  # from one batch to the next


class PadInTasks(NamedTuple):
    """Says that `a` is an image whose padded copy, which the loops describe, is never made as a whole.

    Each task pads the lines that its pixels read into its own cache instead.
    """

    border: Border = Border()
    window_lines: int = 0  # that one pixel reads
    pixels_are_depth: int = 0  # as in a weight gradient; otherwise they are the rows


class _Job(NamedTuple):
    blocking: Blocking
    batches: int
    a_batch: Nest
    a_rows: Nest
    a_depth: Nest
    b_batch: Nest
    b_depth: Nest
    b_column_step: int
    out_batch: Nest
    out_rows: Nest
    out_size: int
    bias_step: int
    lanewise: int
    padding: PadInTasks
    room: int  # for one thread's padded lines


_read_job = reader(_Job)


@helper
def _pack(b: Pointer, loops: Nest, column_step: int, start: int, shape: tuple, panel: Pointer, width: int) -> None:
    """Copy a block of (depth, columns), from `start` in the depth, to a panel: one innermost loop at a time."""
    (depth, columns), done = shape, 0
    while done < depth:
        run = min(depth - done, loops.inner - (start + done) % loops.inner)
        source = b + offset_at(loops, start + done)
        copy_block(source, (loops.inner_step, column_step), panel + done * width, width, run, columns, width)
        done += run


@kernel
def _contract(lo: int, hi: int, thread: int, words: np.ndarray, zero: float, addresses: tuple) -> None:
    job, (a, b, out, bias, scratch) = _read_job(words), addresses
    (by_rows, by_columns, by_depth), (border, window_lines, pixels_are_depth) = job.blocking, job.padding
    a_rows, out_rows, a_depths = on_stack(0, TABLE_SIZE), on_stack(0, TABLE_SIZE), on_stack(0, TABLE_SIZE)
    packed, image, padded_lines = on_stack(zero, _PANEL_SIZE), pointer(zero, a), (0, 0)
    for task in range(lo, hi):
        rest, column_part = divmod(task, by_columns.parts)
        rest, batch = divmod(rest, job.batches)
        depth_part, row_part = divmod(rest, by_rows.parts)
        row, rows = part(by_rows, row_part)
        column, columns = part(by_columns, column_part)
        first, task_depth = part(by_depth, depth_part)

        if window_lines:
            loops, pixel, pixels = (job.a_depth, first, task_depth) if pixels_are_depth else (job.a_rows, row, rows)
            line = border.padded_width * border.channels
            lines = offset_at(loops, pixel) // line, offset_at(loops, pixel + pixels - 1) // line + window_lines
            if lines != padded_lines:
                image, padded_lines = pointer(zero, scratch) + (thread * job.room - lines[0] * line), lines
                pad_lines(border, pointer(zero, a), image, lines, (0, border.padded_width))

        fill_offsets(a_rows, job.a_rows, row, rows)
        fill_offsets(out_rows, job.out_rows, row, rows)
        left = image + (offset_at(job.a_batch, batch) + column * job.lanewise)
        right = pointer(zero, b) + (offset_at(job.b_batch, batch) + column * job.b_column_step)
        target = pointer(zero, out) + (offset_at(job.out_batch, batch) + depth_part * job.out_size + column)
        # Packing gains nothing if b already is a panel, or if only one tile reads it.
        width, b_step = -(-columns // lanes(packed)) * lanes(packed), job.b_depth.inner_step
        in_place = columns == width and job.b_column_step == 1 and job.b_depth.inner == ENDLESS
        in_place &= rows <= _ONE_TILE or b_step == width and b % VECTOR_BYTES == 0

        blocks = Cut(task_depth, lanes(packed), -(-task_depth // MAX_DEPTH))
        for block in range(blocks.parts):
            start, depth = part(blocks, block)
            start += first
            fill_offsets(a_depths, job.a_depth, start, depth)
            if not in_place:
                _pack(right, job.b_depth, job.b_column_step, start, (depth, columns), packed, width)
            panel = (right + start * b_step, b_step) if in_place else (packed, width)
            initial = pointer(zero, bias) + (batch * job.bias_step + column) if bias and not start else pointer(zero, 0)
            operands = (left, a_rows, a_depths, *panel, target, out_rows, rows, depth, columns, initial, block)
            if job.lanewise:
                multiply_lanewise(operands)
            else:
                multiply(operands)


def _nest_of(loops: Sequence[Loop], operand: str) -> Nest:
    return nest(*((loop.length, getattr(loop, operand)) for loop in loops))


def _most_lines(pixels: Nest, cut: Cut, padding: PadInTasks) -> int:
    """The most lines that any part of the pixels reads."""
    units, line = ceil_div(cut.total, cut.unit), padding.border.padded_width * padding.border.channels
    bounds = np.minimum(np.arange(cut.parts + 1) * units // cut.parts * cut.unit, cut.total)
    first, last = (offset_at.py_func(pixels, index) // line for index in (bounds[:-1], bounds[1:] - 1))
    return int((last - first).max()) + padding.window_lines


class Contraction:
    """The plan of one contraction. `cycles` is its estimated time."""

    def __init__(self, loops: Loops, dtype: np.dtype, threads: int, padding: PadInTasks | None = None) -> None:
        batch, rows, depth, columns, dense, bias_step = loops
        a = _nest_of(batch, "a"), _nest_of(rows, "a"), _nest_of(depth, "a")
        b = _nest_of(batch, "b"), _nest_of(depth, "b"), columns.b if columns.length > 1 else 1
        sizes = Sizes(*(math.prod(loop.length for loop in index) for index in (batch, rows, [columns], depth)))
        pack = tuning.PACK if b[2] == 1 else tuning.PACK_TRANSPOSED if b[1].inner_step == 1 else tuning.PACK_GATHERED

        limits, lanes, self.room = Limits(), lane_count(dtype), 0
        if padding:
            index, pixel_loops = ("depth", depth) if padding.pixels_are_depth else ("rows", rows)
            bytes_each = pixel_loops[0].a * dtype.itemsize / math.prod(loop.length for loop in pixel_loops[1:])
            fitting = max(pixel_loops[-1].length * padding.window_lines, int(tuning.PADDED_BYTES / bytes_each))
            limits = limits._replace(**{index: min(getattr(limits, index), fitting)})
        self.cycles, self.blocking = choose_blocking(sizes, limits, dense, lanes, pack, threads)
        self.tasks = sizes.batch * math.prod(cut.parts for cut in self.blocking)
        if padding:
            cut = getattr(self.blocking, index)
            lines = _most_lines(_nest_of(pixel_loops, "a"), cut, padding)
            self.room = ceil_div(lines * padding.border.padded_width * padding.border.channels, lanes) * lanes
            copies = max(cut.parts, min(self.tasks, CLAIMS_PER_SHARE * threads))
            self.cycles += ceil_div(copies, threads) * self.room / lanes * tuning.FAR_VECTOR

        size, parts = math.prod(sizes[:3]), self.blocking.depth.parts
        out = _nest_of(batch, "out"), _nest_of(rows, "out"), size
        job = _Job(self.blocking, sizes.batch, *a, *b, *out, bias_step, columns.a, padding or PadInTasks(), self.room)
        self.words, self.zero, self.threads = as_words(job), dtype.type(0), threads
        self.partial_sums = PartialSums(parts, size, dtype, threads) if parts > 1 else None

    def __call__(self, a: np.ndarray, b: np.ndarray, out: np.ndarray, bias: np.ndarray | None = None) -> None:
        """Fill `out`. The arrays must have the layouts that were planned for, and `bias` no gaps."""
        target = self.partial_sums.buffer() if self.partial_sums else out
        scratch = empty(self.threads * self.room, a.dtype) if self.room else None
        _contract(self.tasks, self.threads, self.words, self.zero, addresses_of(a, b, target, bias, scratch))
        if self.partial_sums:
            self.partial_sums.add_up(target, out)


class PartialSums:
    """Room for `parts` results of `size` elements, and the plan to add them: a product with a row of ones."""

    def __init__(self, parts: int, size: int, dtype: np.dtype, threads: int) -> None:
        self.shape, self.one = (parts, size), np.ones(1, dtype)
        self.plan = Contraction(Loops([], [], [Loop(parts, b=size)], Loop(size, b=1), dense=False), dtype, threads)

    def buffer(self) -> np.ndarray:
        """An uninitialised array with a row for each part."""
        return empty(self.shape, self.one.dtype)

    def add_up(self, parts: np.ndarray, out: np.ndarray) -> None:
        """Write the sum of the rows to `out`, in its memory order."""
        self.plan(self.one, parts, out)

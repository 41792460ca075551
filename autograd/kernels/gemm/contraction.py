"""One kernel for matrix products and direct convolutions: a product whose indices are nests of loops.

    out[batch, row, column] = bias[column] + sum over depth of a[batch, row, depth] * b[batch, depth, column]

A convolution is the case where `row` runs over (image, y, x) and `depth` over (tap y, tap x, channel).
A task packs a panel of `b`, a block of the depth at a time, and runs the register tile down its rows.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from autograd.kernels.gemm import tuning
from autograd.kernels.gemm.blocking import (
    LONGEST_SUM,
    Blocking,
    Costs,
    Cut,
    Division,
    Sizes,
    ceil_div,
    divide,
    divide_long_sum,
    part,
)
from autograd.kernels.gemm.packing import Border, copy_block, pad_lines
from autograd.kernels.gemm.tile import multiply, multiply_lanewise
from autograd.kernels.gemm.tuning import MAX_DEPTH
from autograd.kernels.runtime.addressing import (
    ENDLESS,
    TABLE_SIZE,
    Nest,
    Pointer,
    addresses_in,
    as_words,
    fill_offsets,
    handles_of,
    nest,
    offset_at,
    on_stack,
    pointer,
    reader,
)
from autograd.kernels.runtime.buffers import empty
from autograd.kernels.runtime.jit import helper, kernel
from autograd.kernels.runtime.team import CLAIMS_PER_SHARE
from autograd.kernels.vectors.simd import VECTOR_BYTES, lane_count, lanes

_PANEL_SIZE = MAX_DEPTH * tuning.MAX_VECTORS * lane_count(np.float32)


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
    task_pieces: int
    task_chunks: int  # the parts of the depth that go into one partial sum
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
def pack_panel(b: Pointer, loops: Nest, column_step: int, block: tuple, panel: Pointer, width: int) -> None:
    """Copy a block of (start, depth, columns) to a panel, one run of the innermost loop at a time."""
    (start, depth, columns), done = block, 0
    while done < depth:
        run = min(depth - done, loops.inner - (start + done) % loops.inner)
        source = b + offset_at(loops, start + done)
        copy_block(source, (loops.inner_step, column_step), panel + done * width, width, run, columns, width)
        done += run


@kernel
def _contract(lo: int, hi: int, thread: int, words: np.ndarray, zero: float, handles: tuple) -> None:
    job, (a, b, out, bias, scratch) = _read_job(words), addresses_in(handles)
    (by_rows, by_columns, by_depth), (border, window_lines, pixels_are_depth) = job.blocking, job.padding
    a_rows, out_rows, a_depths = on_stack(0, TABLE_SIZE), on_stack(0, TABLE_SIZE), on_stack(0, TABLE_SIZE)
    packed, image, padded_lines = on_stack(zero, _PANEL_SIZE), pointer(zero, a), (0, 0)
    for piece in range(lo * job.task_pieces, hi * job.task_pieces):
        rest, column_part = divmod(piece, by_columns.parts)
        rest, batch = divmod(rest, job.batches)
        depth_part, row_part = divmod(rest, by_rows.parts)
        partial_sum, chunk = divmod(depth_part, job.task_chunks)
        row, rows = part(by_rows, row_part)
        column, columns = part(by_columns, column_part)
        first, length = part(by_depth, depth_part)

        if window_lines:
            loops = job.a_depth if pixels_are_depth else job.a_rows
            pixel, pixels = (first, length) if pixels_are_depth else (row, rows)
            line, last = border.padded_width * border.channels, pixel + pixels - 1
            lines = offset_at(loops, pixel) // line, offset_at(loops, last) // line + window_lines
            if lines != padded_lines:
                image, padded_lines = pointer(zero, scratch) + (thread * job.room - lines[0] * line), lines
                pad_lines(border, pointer(zero, a), image, lines, (0, border.padded_width))

        fill_offsets(a_rows, job.a_rows, row, rows)
        fill_offsets(out_rows, job.out_rows, row, rows)
        left = image + (offset_at(job.a_batch, batch) + column * job.lanewise)
        right = pointer(zero, b) + (offset_at(job.b_batch, batch) + column * job.b_column_step)
        target = pointer(zero, out) + (offset_at(job.out_batch, batch) + partial_sum * job.out_size + column)
        # Packing gains nothing if b already is a panel, or if few tiles read it.
        width, b_step = -(-columns // lanes(packed)) * lanes(packed), job.b_depth.inner_step
        is_panel = b_step == width and b % VECTOR_BYTES == 0
        few_rows = tuning.UNPACKED_NARROW_ROWS if b_step <= width else tuning.UNPACKED_ROWS
        unpacked = job.b_column_step == 1 and job.b_depth.inner == ENDLESS and (is_panel or rows <= few_rows)

        blocks = Cut(length, lanes(packed), -(-length // MAX_DEPTH))
        for block in range(blocks.parts):
            start, depth = part(blocks, block)
            start += first
            fill_offsets(a_depths, job.a_depth, start, depth)
            # The tile reads whole vectors, which must not reach past the last row of b.
            in_place = unpacked and width - columns <= max(0, (by_depth.total - start - depth) * b_step)
            if not in_place:
                pack_panel(right, job.b_depth, job.b_column_step, (start, depth, columns), packed, width)
            panel = (right + start * b_step, b_step) if in_place else (packed, width)
            initial = pointer(zero, 0)
            if bias and start == 0:
                initial = pointer(zero, bias) + (batch * job.bias_step + column)
            shape, accumulate = (rows, depth, columns), chunk + block
            operands = (left, a_rows, a_depths, *panel, target, out_rows, *shape, initial, accumulate)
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


def _best_division(loops: Loops, sizes: Sizes, costs: Costs, padding: PadInTasks | None) -> Division:
    """Divide the work, in parts whose padded lines fit in the cache."""
    elements = tuning.CHUNK_BYTES // VECTOR_BYTES * costs.lanes
    most_rows, most_depth = tuning.MAX_ROWS, LONGEST_SUM
    chunk = max(MAX_DEPTH, elements // (sizes.batch * max(sizes.rows, sizes.columns)))
    if padding:
        images, down, across = loops.depth if padding.pixels_are_depth else loops.rows
        # Enough pixels that most of the padded lines are not padded again for the next part.
        pixels = max(across.length * padding.window_lines, elements * down.length * across.length // images.a)
        if padding.pixels_are_depth:
            most_depth = chunk = min(most_depth, pixels, max(chunk, across.length * padding.window_lines * 2))
        else:
            most_rows = min(most_rows, pixels)
    division = divide(sizes, costs, most_rows, most_depth if loops.dense else None)
    is_long_sum = padding.pixels_are_depth if padding else sizes.depth > 2 * max(sizes.rows, sizes.columns)
    if loops.dense and is_long_sum:
        for chunked in divide_long_sum(sizes, costs, chunk):
            if chunked.cycles < division.cycles * tuning.CHUNKING_GAIN:
                return chunked
    return division


class Contraction:
    """The plan of one contraction. `cycles` is its estimated time."""

    def __init__(
        self, loops: Loops, dtype: np.dtype, threads: int, padding: PadInTasks | None = None
    ) -> None:
        batch, rows, depth, columns, _, bias_step = loops
        lengths = (math.prod(loop.length for loop in index) for index in (batch, rows, [columns], depth))
        sizes, lanes = Sizes(*lengths), lane_count(dtype)
        b_depth, column_step = _nest_of(depth, "b"), columns.b if columns.length > 1 else 1
        pack = tuning.PACK_TRANSPOSED if b_depth.inner_step == 1 else tuning.PACK_GATHERED
        costs = Costs(lanes, tuning.PACK if column_step == 1 else pack, threads)
        self.cycles, self.blocking, self.tasks, parts = _best_division(loops, sizes, costs, padding)

        self.room = 0
        if padding:
            cut = self.blocking.depth if padding.pixels_are_depth else self.blocking.rows
            lines = _most_lines(_nest_of(depth if padding.pixels_are_depth else rows, "a"), cut, padding)
            vectors = ceil_div(lines * padding.border.padded_width * padding.border.channels, lanes)
            # Pieces that follow each other share their lines, but not from one claim of tasks to the next.
            copies = max(cut.parts, min(self.tasks, CLAIMS_PER_SHARE * threads))
            self.room = vectors * lanes
            self.cycles += ceil_div(copies, threads) * vectors * tuning.FAR_VECTOR

        size, pieces = math.prod(sizes[:3]), sizes.batch * math.prod(cut.parts for cut in self.blocking)
        tasks = self.blocking, sizes.batch, pieces // self.tasks, self.blocking.depth.parts // parts
        a = _nest_of(batch, "a"), _nest_of(rows, "a"), _nest_of(depth, "a")
        b = _nest_of(batch, "b"), b_depth, column_step
        out = _nest_of(batch, "out"), _nest_of(rows, "out"), size
        job = _Job(*tasks, *a, *b, *out, bias_step, columns.a, padding or PadInTasks(), self.room)
        self.words, self.zero, self.threads = as_words(job), dtype.type(0), threads
        self.partial_sums = PartialSums(parts, size, dtype, threads) if parts > 1 else None

    def __call__(self, a: np.ndarray, b: np.ndarray, out: np.ndarray, bias: np.ndarray | None = None) -> None:
        """Fill `out`. The arrays must have the layouts that were planned for, and `bias` no gaps."""
        target = self.partial_sums.buffer() if self.partial_sums else out
        scratch = empty(self.threads * self.room, a.dtype) if self.room else None
        _contract(self.tasks, self.threads, self.words, self.zero, handles_of(a, b, target, bias, scratch))
        if self.partial_sums:
            self.partial_sums.add_up(target, out)


class PartialSums:
    """Room for `parts` results of `size` elements, and the plan to add them: a product with a row of ones."""

    def __init__(self, parts: int, size: int, dtype: np.dtype, threads: int) -> None:
        self.shape, self.one = (parts, size), np.ones(1, dtype)
        loops = Loops([], [], [Loop(parts, b=size)], Loop(size, b=1), dense=False)
        self.plan = Contraction(loops, dtype, threads)

    def buffer(self) -> np.ndarray:
        """An uninitialised array with a row for each part."""
        return empty(self.shape, self.one.dtype)

    def add_up(self, parts: np.ndarray, out: np.ndarray) -> None:
        """Write the sum of the rows to `out`, in its memory order."""
        self.plan(self.one, parts, out)

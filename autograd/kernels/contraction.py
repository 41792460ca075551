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
    Nest,
    as_words,
    fill_offsets,
    nest,
    offset_at,
    on_stack,
    pointer,
    reader,
)
from autograd.kernels.blocking import Blocking, Cut, choose_blocking, part
from autograd.kernels.buffers import empty
from autograd.kernels.jit import kernel
from autograd.kernels.packing import copy_block
from autograd.kernels.simd import VECTOR_BYTES, lane_count, lanes
from autograd.kernels.tile import multiply, multiply_lanewise
from autograd.kernels.tuning import MAX_DEPTH, MAX_ROWS

_PANEL_SIZE = MAX_DEPTH * tuning.MAX_VECTORS * lane_count(np.float32)


class Loop(NamedTuple):
    """One loop of a contraction: its length, and how far each operand moves in one step."""

    length: int
    a: int = 0
    b: int = 0
    out: int = 0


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


_read_job = reader(_Job)


@kernel
def _contract(lo: int, hi: int, words: np.ndarray, zero: float, a: int, b: int, out: int, bias: int) -> None:
    job = _read_job(words)
    by_rows, by_columns, by_depth = job.blocking
    a_rows, out_rows, a_depths = on_stack(0, MAX_ROWS), on_stack(0, MAX_ROWS), on_stack(0, MAX_DEPTH)
    packed = on_stack(zero, _PANEL_SIZE)
    for task in range(lo, hi):
        rest, column_part = divmod(task, by_columns.parts)
        rest, batch = divmod(rest, job.batches)
        depth_part, row_part = divmod(rest, by_rows.parts)
        row, rows = part(by_rows, row_part)
        column, columns = part(by_columns, column_part)
        first, task_depth = part(by_depth, depth_part)
        fill_offsets(a_rows, job.a_rows, row, rows)
        fill_offsets(out_rows, job.out_rows, row, rows)
        left = pointer(zero, a) + (offset_at(job.a_batch, batch) + column * job.lanewise)
        right = pointer(zero, b) + (offset_at(job.b_batch, batch) + column * job.b_column_step)
        corner = offset_at(job.out_batch, batch) + depth_part * job.out_size + column
        width = -(-columns // lanes(packed)) * lanes(packed)
        b_steps = job.b_depth.inner_step, job.b_column_step
        is_packed = b_steps == (width, 1) and job.b_depth.inner == ENDLESS and b % VECTOR_BYTES == 0
        is_read_once = rows <= 8 and job.b_column_step == 1 and job.b_depth.inner == ENDLESS

        blocks = Cut(task_depth, lanes(packed), -(-task_depth // MAX_DEPTH))
        for block in range(blocks.parts):
            start, depth = part(blocks, block)
            start += first
            fill_offsets(a_depths, job.a_depth, start, depth)
            if columns == width and (is_packed or is_read_once):
                panel, step = right + start * b_steps[0], b_steps[0]
            else:
                panel, step, done = packed, width, 0
                while done < depth:
                    run = min(depth - done, job.b_depth.inner - (start + done) % job.b_depth.inner)
                    source = right + offset_at(job.b_depth, start + done)
                    copy_block(source, b_steps, packed + done * width, width, run, columns, width)
                    done += run
            initial = pointer(zero, 0)
            if bias and start == 0:
                initial = pointer(zero, bias) + (batch * job.bias_step + column)
            target = pointer(zero, out) + corner
            operands = (
                left,
                a_rows,
                a_depths,
                panel,
                step,
                target,
                out_rows,
                rows,
                depth,
                columns,
                initial,
                block,
            )
            if job.lanewise:
                multiply_lanewise(operands)
            else:
                multiply(operands)


def _nest_of(loops: Sequence[Loop], operand: str) -> Nest:
    return nest(*((loop.length, getattr(loop, operand)) for loop in loops))


def _length(loops: Sequence[Loop]) -> int:
    return math.prod(loop.length for loop in loops)


class Contraction:
    """The plan of one contraction. `cycles` is its estimated time.

    `batch`, `rows` and `depth` are each up to three loops, outermost first, and none may be empty. Columns
    are adjacent in `out`, and also in `a` if `columns.a` is 1: the lanewise product of depthwise convolution.
    Only if the result is `dense`, filling `out` without gaps, may the depth be split among tasks. The bias
    moves by `bias_step` with each batch.
    """

    def __init__(
        self,
        batch: Sequence[Loop],
        rows: Sequence[Loop],
        depth: Sequence[Loop],
        columns: Loop,
        dtype: np.dtype,
        threads: int,
        dense: bool = True,
        bias_step: int = 0,
    ) -> None:
        b_depth, column_step = _nest_of(depth, "b"), columns.b if columns.length > 1 else 1
        pack = tuning.PACK_TRANSPOSED if b_depth.inner_step == 1 else tuning.PACK_GATHERED
        pack = tuning.PACK if column_step == 1 else pack
        sizes = _length(batch), _length(rows), columns.length, _length(depth)
        self.cycles, self.blocking = choose_blocking(*sizes, lane_count(dtype), pack, dense, threads)
        self.tasks = sizes[0] * math.prod(cut.parts for cut in self.blocking)
        size = math.prod(sizes[:3])
        a = _nest_of(batch, "a"), _nest_of(rows, "a"), _nest_of(depth, "a")
        b = _nest_of(batch, "b"), b_depth, column_step
        out = _nest_of(batch, "out"), _nest_of(rows, "out"), size
        self.words = as_words(_Job(self.blocking, sizes[0], *a, *b, *out, bias_step, columns.a))
        self.zero = dtype.type(0)
        parts = self.blocking.depth.parts
        self.partial_sums = PartialSums(parts, size, dtype, threads) if parts > 1 else None

    def __call__(self, a: np.ndarray, b: np.ndarray, out: np.ndarray, bias: np.ndarray | None = None) -> None:
        """Fill `out`. The arrays must have the layouts that were planned for, and `bias` no gaps."""
        target = self.partial_sums.buffer() if self.partial_sums else out
        addresses = a.ctypes.data, b.ctypes.data, target.ctypes.data, 0 if bias is None else bias.ctypes.data
        _contract(self.tasks, self.words, self.zero, *addresses)
        if self.partial_sums:
            self.partial_sums.add_up(target, out)


class PartialSums:
    """Room for `parts` results of `size` elements, and the plan to add them: a product with a row of ones."""

    def __init__(self, parts: int, size: int, dtype: np.dtype, threads: int) -> None:
        self.shape, self.one = (parts, size), np.ones(1, dtype)
        self.plan = Contraction([], [], [Loop(parts, b=size)], Loop(size, b=1), dtype, threads, dense=False)

    def buffer(self) -> np.ndarray:
        """An uninitialised array with a row for each part."""
        return empty(self.shape, self.one.dtype)

    def add_up(self, parts: np.ndarray, out: np.ndarray) -> None:
        """Write the sum of the rows to `out`, in its memory order."""
        self.plan(self.one, parts, out)

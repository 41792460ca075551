"""Copies that put an operand in the order that the register tile reads: columns side by side in memory."""

import math
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from autograd.kernels.addressing import Layout, Pointer, as_words, pointer, reader
from autograd.kernels.blocking import ceil_div
from autograd.kernels.buffers import empty_channels_last
from autograd.kernels.geometry import NO_PADDING, Padding, Pair
from autograd.kernels.jit import helper, kernel
from autograd.kernels.simd import (
    emit_call,
    emit_load,
    emit_store,
    lane_count,
    lanes,
    load,
    splat,
    store,
    vector_of,
)
from autograd.kernels.tile import emit_function
from autograd.kernels.tuning import COPY_TASK_ELEMENTS, FAR_VECTOR, LAUNCH

_WORD = cgutils.intp_t


def _emit_transposed(builder: ir.IRBuilder, vectors: list[ir.Value]) -> list[ir.Value]:
    """Transpose a square of vectors: shuffling the two halves like a deck of cards, log2(lanes) times."""
    count, half, index = len(vectors), len(vectors) // 2, ir.IntType(32)
    riffles = [
        ir.VectorType(index, count)([index(start + lane // 2 + lane % 2 * count) for lane in range(count)])
        for start in (0, half)
    ]
    for _ in range(half.bit_length()):
        pairs = zip(vectors[:half], vectors[half:], strict=True)
        vectors = [builder.shuffle_vector(x, y, riffle) for x, y in pairs for riffle in riffles]
    return vectors


@intrinsic
def _transpose_square(
    typing: Any,
    source: Any,
    column_step: Any,
    target: Any,
    row_step: Any,
    rows: Any,
    columns: Any,
    written: Any,
) -> Any:
    """`copy_block` for up to a vector's worth of rows and of columns, where the source's rows are adjacent."""

    def codegen(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> None:
        vector = context.get_value_type(vector_of(source))

        def body(builder: ir.IRBuilder, *args: ir.Value) -> None:
            source, column_step, target, row_step, rows, columns, written = args

            def line(start: ir.Value, step: ir.Value, index: int, count: ir.Value) -> ir.Value:
                last = builder.sub(count, _WORD(1))
                clamped = emit_call(builder, "llvm.smin.i64", _WORD, _WORD(index), last)
                return builder.gep(start, [builder.mul(clamped, step)])

            starts = [line(source, column_step, c, columns) for c in range(vector.count)]
            square = _emit_transposed(builder, [emit_load(builder, start, vector, rows) for start in starts])
            # Backwards, since rows past the end land on the last row.
            for r in reversed(range(vector.count)):
                emit_store(builder, line(target, row_step, r, rows), square[r], written)
            builder.ret_void()

        emit_function(builder, f"numbagrad.transpose.{source.dtype}", ir.VoidType(), args, body)

    return types.void(source, types.intp, target, *[types.intp] * 4), codegen


@helper
def copy_block(
    source: Pointer, steps: Pair, target: Pointer, target_step: int, rows: int, columns: int, written: int
) -> None:
    """Copy a block with any (row, column) steps into rows of adjacent columns, `target_step` apart.

    Each row gets `written` elements: `columns`, or that rounded up to whole vectors with harmless values.
    """
    row_step, column_step = steps
    width = lanes(source)
    if column_step == 1:
        for r in range(rows):
            for c in range(0, columns, width):
                store(target, r * target_step + c, load(source, r * row_step + c, columns - c), written - c)
    elif row_step == 1:
        for c in range(0, columns, width):
            for r in range(0, rows, width):
                corner, place = source + (r + c * column_step), target + (r * target_step + c)
                _transpose_square(corner, column_step, place, target_step, rows - r, columns - c, written - c)
    else:
        for r in range(rows):
            for c in range(written):
                target[r * target_step + c] = source[r * row_step + min(c, columns - 1) * column_step]


@helper
def _clear(target: Pointer, count: int) -> None:
    for i in range(0, count, lanes(target)):
        store(target, i, splat(target, 0), count - i)


class _Padding(NamedTuple):
    image_step: int
    row_step: int
    column_step: int
    channel_step: int
    height: int
    width: int
    channels: int
    top: int
    left: int
    padded_height: int
    padded_width: int
    lines: int  # the padded rows of all the images
    task_lines: int
    task_pixels: int


_read_padding = reader(_Padding)


@kernel
def _pad(lo: int, hi: int, words: np.ndarray, zero: float, source: int, target: int) -> None:
    job = _read_padding(words)
    channels, pieces = job.channels, -(-job.padded_width // job.task_pixels)
    for task in range(lo, hi):
        first_line, start = task // pieces * job.task_lines, task % pieces * job.task_pixels
        end = min(start + job.task_pixels, job.padded_width)
        for line in range(first_line, min(first_line + job.task_lines, job.lines)):
            image, row = line // job.padded_height, line % job.padded_height - job.top
            out = pointer(zero, target) + line * job.padded_width * channels
            first = min(max(start, job.left), end) if 0 <= row < job.height else end
            count = max(0, min(end, job.left + job.width) - first)
            _clear(out + start * channels, (first - start) * channels)
            _clear(out + (first + count) * channels, (end - first - count) * channels)
            offset = image * job.image_step + row * job.row_step + (first - job.left) * job.column_step
            one_run = job.column_step == channels * job.channel_step
            rows, columns = (1, count * channels) if one_run else (count, channels)
            steps = job.column_step, job.channel_step
            copy_block(
                pointer(zero, source) + offset,
                steps,
                out + first * channels,
                channels,
                rows,
                columns,
                columns,
            )


class ChannelsLast:
    """A plan to have (N, C, H, W) images inside a border of zeros, with their channels adjacent in memory.

    Images that are so already are not copied. A negative border crops. `layout` describes the result.
    """

    def __init__(self, source: Layout, padding: Padding, dtype: np.dtype, threads: int) -> None:
        (images, channels, height, width), (image_step, channel_step, row_step, column_step) = source
        self.layout, self.cycles, self.tasks = source, 0.0, 0
        if padding == NO_PADDING and (channel_step == 1 or channels == 1):
            return
        (top, bottom), (left, right) = padding
        size = top + height + bottom, left + width + right
        self.layout = Layout.dense((images, channels, *size), (0, 2, 3, 1))
        self.cycles = LAUNCH + 2 * FAR_VECTOR * math.prod(self.layout.shape) / lane_count(dtype) / threads
        task_pixels = min(
            size[1], ceil_div(COPY_TASK_ELEMENTS, lane_count(dtype) * channels) * lane_count(dtype)
        )
        task_lines = max(1, COPY_TASK_ELEMENTS // (size[1] * channels))
        self.tasks = ceil_div(images * size[0], task_lines) * ceil_div(size[1], task_pixels)
        steps = image_step, row_step, column_step, channel_step if channels > 1 else column_step
        extent = height, width, channels, top, left, *size
        self.words = as_words(_Padding(*steps, *extent, images * size[0], task_lines, task_pixels))

    def __call__(self, source: np.ndarray) -> np.ndarray:
        """The images, laid out as planned."""
        if not self.tasks:
            return source
        target = empty_channels_last(self.layout.shape, source.dtype)
        _pad(self.tasks, self.words, source.dtype.type(0), source.ctypes.data, target.ctypes.data)
        return target

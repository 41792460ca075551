"""Copies that put an operand in the order that the register tile reads: columns side by side in memory."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from autograd.kernels.gemm.blocking import Cut, part
from autograd.kernels.gemm.tuning import COPY_TASK_ELEMENTS, FAR_VECTOR, LAUNCH
from autograd.kernels.geometry import NO_PADDING, Padding, Pair
from autograd.kernels.runtime.addressing import Layout, Pointer, as_words, first_element, handles_of, reader
from autograd.kernels.runtime.buffers import empty_channels_last
from autograd.kernels.runtime.jit import helper, kernel
from autograd.kernels.vectors.simd import (
    emit_call,
    emit_load,
    emit_store,
    emit_transposed,
    lane_count,
    lanes,
    load,
    splat,
    store,
    vector_of,
)

_WORD = cgutils.intp_t


def _emit_function(
    builder: ir.IRBuilder, name: str, result: ir.Type, args: Any, body: Callable[..., None]
) -> ir.Value:
    """Call a function that `body(builder, *args)` defines on first use, so that its code exists once."""
    signature = ir.FunctionType(result, [arg.type for arg in args])
    function = cgutils.get_or_insert_function(builder.module, signature, name)
    if function.is_declaration:
        function.linkage = "linkonce_odr"
        function.attributes.add("noinline")
        body(ir.IRBuilder(function.append_basic_block()), *function.args)
    return builder.call(function, args)


@intrinsic
def transpose_square(
    typing: Any,
    source: Any,
    column_step: Any,
    target: Any,
    row_step: Any,
    rows: Any,
    columns: Any,
    written: Any,
) -> Any:
    """`copy_block` for up to a vector's worth of rows and columns, where the source's rows are adjacent."""

    def codegen(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> None:
        vector = context.get_value_type(vector_of(source))

        def body(builder: ir.IRBuilder, *args: ir.Value) -> None:
            source, column_step, target, row_step, rows, columns, written = args

            def line(start: ir.Value, step: ir.Value, index: int, count: ir.Value) -> ir.Value:
                last = builder.sub(count, _WORD(1))
                clamped = emit_call(builder, "llvm.smin.i64", _WORD, _WORD(index), last)
                return builder.gep(start, [builder.mul(clamped, step)])

            starts = [line(source, column_step, c, columns) for c in range(vector.count)]
            square = emit_transposed(builder, [emit_load(builder, start, vector, rows) for start in starts])
            # Backwards, since rows past the end land on the last row.
            for r in reversed(range(vector.count)):
                emit_store(builder, line(target, row_step, r, rows), square[r], written)
            builder.ret_void()

        _emit_function(builder, f"numbagrad.transpose.{source.dtype}", ir.VoidType(), args, body)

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
        whole = columns - columns % width
        for r in range(rows):
            row, place = source + r * row_step, target + r * target_step
            for c in range(0, whole, width):
                store(place, c, load(row, c))
            if whole < columns:
                store(place, whole, load(row, whole, columns - whole), written - whole)
    elif row_step == 1:
        for c in range(0, columns, width):
            for r in range(0, rows, width):
                corner, place = source + (r + c * column_step), target + (r * target_step + c)
                transpose_square(corner, column_step, place, target_step, rows - r, columns - c, written - c)
    else:
        for r in range(rows):
            for c in range(written):
                target[r * target_step + c] = source[r * row_step + min(c, columns - 1) * column_step]


@helper
def _clear(target: Pointer, count: int) -> None:
    for i in range(0, count, lanes(target)):
        store(target, i, splat(target, 0), count - i)


class Border(NamedTuple):
    """Images, and their place in a padded, channels-last copy. A line is a row of any image in the copy."""

    image_step: int = 0
    row_step: int = 0
    column_step: int = 0
    channel_step: int = 0
    height: int = 0
    width: int = 0
    channels: int = 0
    top: int = 0
    left: int = 0
    padded_height: int = 0
    padded_width: int = 0


@helper
def pad_lines(border: Border, source: Pointer, target: Pointer, lines: Pair, pixels: Pair) -> None:
    """Write a range of pixels in a range of lines of the padded copy that starts at `target`."""
    channels, steps, (start, end) = border.channels, (border.column_step, border.channel_step), pixels
    one_run = border.column_step == channels * border.channel_step
    image, row = lines[0] // border.padded_height, lines[0] % border.padded_height - border.top
    for line in range(*lines):
        first = min(max(start, border.left), end) if 0 <= row < border.height else end
        count = max(0, min(end, border.left + border.width) - first)
        start_of_row = source + (image * border.image_step + row * border.row_step)
        out = target + (line * border.padded_width + first) * channels
        rows, columns = (1, count * channels) if one_run else (count, channels)
        _clear(out + (start - first) * channels, (first - start) * channels)
        copy_block(
            start_of_row + (first - border.left) * steps[0], steps, out, channels, rows, columns, columns
        )
        _clear(out + count * channels, (end - first - count) * channels)
        row += 1
        if row + border.top == border.padded_height:
            image, row = image + 1, -border.top


class _Job(NamedTuple):
    border: Border
    lines: Cut
    pixels: Cut


_read_job = reader(_Job)


@kernel
def _pad(lo: int, hi: int, words: np.ndarray, zero: float, source: int, target: int) -> None:
    job = _read_job(words)
    for task in range(lo, hi):
        line, lines = part(job.lines, task // job.pixels.parts)
        pixel, pixels = part(job.pixels, task % job.pixels.parts)
        ranges = (line, line + lines), (pixel, pixel + pixels)
        pad_lines(job.border, first_element(zero, source), first_element(zero, target), *ranges)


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
        size, lanes = (top + height + bottom, left + width + right), lane_count(dtype)
        self.layout = Layout.dense((images, channels, *size), (0, 2, 3, 1))
        self.cycles = LAUNCH + 2 * FAR_VECTOR * math.prod(self.layout.shape) / lanes / threads
        steps = image_step, row_step, column_step, channel_step if channels > 1 else column_step
        self.border = Border(*steps, height, width, channels, top, left, *size)
        lines = Cut.evenly(images * size[0], 1, COPY_TASK_ELEMENTS // (size[1] * channels))
        pixels = Cut.evenly(size[1], lanes, COPY_TASK_ELEMENTS // channels)
        self.tasks, self.words = lines.parts * pixels.parts, as_words(_Job(self.border, lines, pixels))

    def __call__(self, source: np.ndarray) -> np.ndarray:
        """The images, laid out as planned."""
        if not self.tasks:
            return source
        target = empty_channels_last(self.layout.shape, source.dtype)
        _pad(self.tasks, self.words, source.dtype.type(0), *handles_of(source, target))
        return target

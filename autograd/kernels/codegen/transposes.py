"""A copy between two memory orders. Tiles are turned in registers, one block of cache at a time."""

import itertools
import math
from typing import NamedTuple

import numpy as np
from llvmlite import ir

from autograd.kernels.codegen.nests import Locate
from autograd.kernels.codegen.trace import Statement
from autograd.kernels.codegen.walks import boundaries, common_counts, strides_along
from autograd.kernels.runtime.launches import Launch
from autograd.kernels.runtime.machine_code import address_of
from autograd.kernels.runtime.threads import TASK_ELEMENTS
from autograd.kernels.vectors.emit import emit_shuffle, emit_transposed
from autograd.kernels.vectors.target import lane_count
from autograd.kernels.vectors.words import Matrix, Variable, Word, each, function_of_words

_BLOCK = 128  # its side; a multiple of every tile's
_FIXED_WORDS = 17  # before those of the outer loops
_NARROW = 4  # lines this short, such as the colours of a pixel, share vectors


class _Tile(NamedTuple):
    """What is turned at once. Unless it is square, its short lines follow each other without gaps."""

    dtype: np.dtype
    rows: int
    columns: int


def _turn(tile: _Tile, target: Matrix, source: Matrix) -> None:
    builder, (_, rows, columns) = target.address.builder, tile
    if rows < columns:
        both = source.load(rows * columns)
        for i in range(rows):
            line = emit_shuffle(builder, both.value, both.value, range(i, rows * columns, rows))
            target.at(i).store(both.holding(line))
        return
    lines = [source.at(i).load(rows) for i in range(columns)]
    values = [line.value for line in lines]
    if rows == columns:
        for i, value in enumerate(emit_transposed(builder, values)):
            target.at(i).store(lines[0].holding(value))
        return
    low, high = (
        emit_shuffle(builder, values[i % columns], values[(i + 1) % columns], range(2 * rows)) for i in (0, 2)
    )
    picks = [column * rows + row for row in range(rows) for column in range(columns)]
    target.store(lines[0].holding(emit_shuffle(builder, low, high, picks)))


def _emit_transpose(name: str, tile: _Tile) -> ir.Module:
    """The target is contiguous along a row, and the source down a column. Any other loops pick the plane."""
    _, (frame, lo, hi, _) = function_of_words(name, 4)
    own, bases = frame.read(0), frame.read(1)
    words = map(own.read, itertools.count())
    origins = [bases.read(next(words)) + next(words) for _ in range(2)]
    pitches, steps = list(itertools.islice(words, 2)), list(itertools.islice(words, 2))
    sizes, block_sizes = list(itertools.islice(words, 3)), list(itertools.islice(words, 3))
    per_task, blocks, outer_loops = itertools.islice(words, 3)

    with each(lo * per_task, (hi * per_task).at_most(blocks)) as block:
        rest, spans = Variable(block), list[tuple[Word, Word]]()
        for size, length in zip(sizes, block_sizes, strict=True):  # columns, rows, planes
            count = (size + length - 1) // length
            first, rest.now = rest.now % count * length, rest.now // count
            spans.insert(0, (first, (first + length).at_most(size)))
        starts = list(map(Variable, origins))
        with each(0, outer_loops) as loop:
            count, *strides = (own.read(loop * 3 + _FIXED_WORDS + i) for i in range(3))
            for start, stride in zip(starts, strides, strict=True):
                start.now += rest.now % count * stride
            rest.now //= count

        planes, rows, columns = spans
        with each(*planes) as plane, each(*rows, tile.rows) as row:
            target, source = (
                Matrix(tile.dtype, start.now + plane * step, pitch)
                for start, step, pitch in zip(starts, steps, pitches, strict=True)
            )
            with each(*columns, tile.columns) as column:
                # A tile that would cross an edge moves back, and copies some elements again.
                top, left = row.at_most(sizes[1] - tile.rows), column.at_most(sizes[0] - tile.columns)
                _turn(tile, target.at(top, left), source.at(left, top))
    frame.builder.ret_void()
    return frame.builder.module


def _tile(dtype: np.dtype, rows: int, columns: int, pitches: tuple[int, int]) -> _Tile:
    tall, wide = (min(lane_count(dtype), 1 << (size.bit_length() - 1)) for size in (rows, columns))
    if pitches[0] == columns <= _NARROW and tall > columns:
        return _Tile(dtype, tall, columns)
    if pitches[1] == rows <= _NARROW and wide > rows:
        return _Tile(dtype, rows, wide)
    return _Tile(dtype, min(tall, wide), min(tall, wide))


def transposition(statement: Statement, locate: Locate) -> Launch:
    """The launch of a TRANSPOSE statement."""
    accesses = statement.target, *statement.reads
    itemsize, words = statement.target.buffer.dtype.itemsize, list[int]()
    for access in accesses:
        slot, start = locate(access.buffer)
        words += slot, start + access.offset * itemsize
    counts = common_counts(frozenset().union(*[boundaries(access.walk) for access in accesses])) or []
    *loops, (columns, _, source_pitch) = zip(
        counts, *[strides_along(x.walk, counts) for x in accesses], strict=True
    )
    rows, target_pitch, _ = loops.pop([loop[2] for loop in loops].index(1))
    # Small planes share a block, along the innermost loop that is worth entering.
    loops.append((1, 0, 0))
    planes, *steps = loops.pop(max(range(len(loops)), key=lambda i: (min(loops[i][0], 8), i)))

    width, height = (_BLOCK * max(1, _BLOCK // other) for other in (rows, columns))
    sizes, lengths = (columns, rows, planes), (width, height, -(-(_BLOCK**2) // (rows * columns)))
    blocks = math.prod(
        [-(-n // m) for n, m in zip(sizes, lengths, strict=True)] + [loop[0] for loop in loops]
    )
    per_task = -(-blocks // max(1, statement.size // TASK_ELEMENTS))
    words += target_pitch, source_pitch, *[step * itemsize for step in steps], *sizes, *lengths
    words += per_task, blocks, len(loops)
    for count, *strides in loops[::-1]:
        words += count, *[stride * itemsize for stride in strides]
    tile = _tile(np.dtype(f"f{itemsize}"), rows, columns, (target_pitch, source_pitch))
    return Launch(address_of(_emit_transpose, tile), -(-blocks // per_task), words)

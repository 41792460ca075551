"""A copy between two memory orders. Squares are turned in registers, one block of cache at a time."""

import itertools
import math

from llvmlite import ir

from autograd.kernels.codegen.loops import smaller, task_function
from autograd.kernels.codegen.nests import Locate
from autograd.kernels.codegen.trace import Statement
from autograd.kernels.codegen.walks import boundaries, common_counts, strides_along
from autograd.kernels.runtime.launches import Launch, word_at
from autograd.kernels.runtime.machine_code import address_of
from autograd.kernels.runtime.threads import TASK_ELEMENTS
from autograd.kernels.vectors.emit import (
    WORD,
    emit_load,
    emit_loop,
    emit_store,
    emit_transposed,
    emit_variable,
)
from autograd.kernels.vectors.target import VECTOR_BYTES

_BLOCK = 64


def _emit_transpose(name: str, itemsize: int) -> ir.Module:
    """The target is contiguous along a row, and the source down a column. Any other loops pick the plane."""
    builder, address, bases = task_function(name)
    words = (builder.load(word_at(builder, address, i)) for i in itertools.count())
    starts = [builder.add(builder.load(word_at(builder, bases, next(words))), next(words)) for _ in range(2)]
    each, blocks, height, width, rows, columns, down, across, target_pitch, source_pitch, planes = (
        itertools.islice(words, 11)
    )
    side = VECTOR_BYTES // itemsize
    vector = ir.VectorType(ir.FloatType() if itemsize == 4 else ir.DoubleType(), side)

    def at(start: ir.Value, line: ir.Value, pitch: ir.Value, element: ir.Value) -> ir.Value:
        offset = builder.add(builder.mul(line, pitch), builder.mul(element, WORD(itemsize)))
        return builder.inttoptr(builder.add(start, offset), vector.element.as_pointer())

    lo, hi = (builder.mul(task, each) for task in builder.function.args[1:3])
    with emit_loop(builder, lo, smaller(builder, hi, blocks)) as block:
        left, rest = builder.mul(builder.urem(block, across), width), builder.udiv(block, across)
        top, plane = builder.mul(builder.urem(rest, down), height), emit_variable(builder, WORD)
        builder.store(builder.udiv(rest, down), plane)
        corners = [emit_variable(builder, WORD, start) for start in starts]
        with emit_loop(builder, WORD(0), planes) as loop:
            own = builder.add(address, builder.add(builder.mul(loop, WORD(24)), WORD(15 * 8)))
            count, *strides = (builder.load(word_at(builder, own, i)) for i in range(3))
            for corner, stride in zip(corners, strides, strict=True):
                moved = builder.mul(builder.urem(builder.load(plane), count), stride)
                builder.store(builder.add(builder.load(corner), moved), corner)
            builder.store(builder.udiv(builder.load(plane), count), plane)
        target, source = map(builder.load, corners)

        bottom, right = (
            smaller(builder, builder.add(top, height), rows),
            smaller(builder, builder.add(left, width), columns),
        )
        with emit_loop(builder, top, bottom, side) as row, emit_loop(builder, left, right, side) as column:
            # Past an edge, the last column is read again and no row is written.
            last = builder.sub(columns, WORD(1))
            lines = [smaller(builder, builder.add(column, WORD(i)), last) for i in range(side)]
            square = [
                emit_load(builder, at(source, i, source_pitch, row), vector, builder.sub(rows, row))
                for i in lines
            ]
            turned = emit_variable(builder, ir.ArrayType(vector, side))
            for i, value in enumerate(emit_transposed(builder, square)):
                builder.store(value, builder.gep(turned, [WORD(0), WORD(i)]))
            with emit_loop(builder, WORD(0), smaller(builder, builder.sub(rows, row), WORD(side))) as i:
                value = builder.load(builder.gep(turned, [WORD(0), i]))
                place = at(target, builder.add(row, i), target_pitch, column)
                emit_store(builder, place, value, builder.sub(columns, column))
    builder.ret_void()
    return builder.module


def transposition(statement: Statement, locate: Locate) -> Launch:
    """The launch of a TRANSPOSE statement."""
    accesses = statement.target, *statement.reads
    itemsize, words = statement.target.buffer.dtype.itemsize, []
    for access in accesses:
        slot, start = locate(access.buffer)
        words += slot, start + access.offset * itemsize
    counts = common_counts(frozenset().union(*[boundaries(access.walk) for access in accesses])) or []
    strides = ([stride * itemsize for stride in strides_along(access.walk, counts)] for access in accesses)
    *loops, (columns, _, source_pitch) = zip(counts, *strides, strict=True)
    rows, target_pitch, _ = loops.pop([loop[2] for loop in loops].index(itemsize))

    height, width = (-(-_BLOCK // min(other, _BLOCK)) * _BLOCK for other in (columns, rows))
    down, across = -(-rows // height), -(-columns // width)
    blocks = math.prod(loop[0] for loop in loops) * down * across
    each = -(-blocks // max(1, statement.size // TASK_ELEMENTS))
    words += each, blocks, height, width, rows, columns, down, across, target_pitch, source_pitch, len(loops)
    words += itertools.chain(*loops[::-1])
    return Launch(address_of(_emit_transpose, itemsize), -(-blocks // each), words)

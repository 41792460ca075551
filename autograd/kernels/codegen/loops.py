"""A nest as LLVM's IR.

    what is computed ONCE
    for each of the task's items, which count through the kept loops:
        for each pass:                       # one more for each reduction that waits for another
            what is computed for EACH_ROW and is known by now
            for the reduced loops:           # a plain map has none
                what is computed for EACH_ELEMENT, and is stored or reduced in this pass

A later pass computes again what it needs of an earlier one and is cheap: the row is still in the cache.
"""

import contextlib
import itertools
from collections.abc import Iterator, Sequence

import numpy as np
from llvmlite import ir

from autograd.kernels.codegen import primitives
from autograd.kernels.codegen.nests import (
    ANY_STRIDE,
    EACH_ELEMENT,
    EACH_ROW,
    LITERAL,
    LOAD,
    NUMBER,
    ONCE,
    POSITION,
    SOURCES,
    Nest,
)
from autograd.kernels.codegen.streams import Cursor, ramp
from autograd.kernels.codegen.totals import Total
from autograd.kernels.codegen.trace import COPY, PRODUCT
from autograd.kernels.runtime.launches import TASK_FUNCTION, word_at
from autograd.kernels.vectors.emit import (
    WORD,
    emit_call,
    emit_loop,
    emit_prefetch,
    emit_splat,
    emit_variable,
)
from autograd.kernels.vectors.lanes import Lanes, element_type
from autograd.kernels.vectors.target import VECTOR_BYTES

_INT64 = np.dtype(np.int64)


def task_function(name: str) -> tuple[ir.IRBuilder, ir.Value, ir.Value]:
    """Start a kernel: its builder, and the addresses of its words and of the operands' bases."""
    function = ir.Function(ir.Module(), TASK_FUNCTION, name)
    function.attributes.add("nounwind")
    builder = ir.IRBuilder(function.append_basic_block())
    return builder, *(builder.load(word_at(builder, function.args[0], i)) for i in (0, 1))  # type: ignore[return-value]


def smaller(builder: ir.IRBuilder, x: ir.Value, y: ir.Value) -> ir.Value:
    """The smaller of two words."""
    return emit_call(builder, "llvm.smin.i64", WORD, x, y)


class Kernel:
    """The emitter of one nest."""

    def __init__(self, name: str, nest: Nest) -> None:
        self.nest = nest
        self.builder, self.words, bases = builder, _, _ = task_function(name)
        self.width = (
            nest.vectors
            * VECTOR_BYTES
            // (4 if any(1 < step.dtype.itemsize < 8 for step in nest.steps) else 8)
        )

        words = (builder.load(word_at(builder, self.words, i)) for i in itertools.count())
        self.each, self.items, self.chunk = itertools.islice(words, 3)
        self.counts = list(itertools.islice(words, loops := nest.kept + nest.reduced))
        self.starts, self.strides = [], []
        counted = {step.operands[0] for step in nest.steps if step.function == POSITION}
        for number, stream in enumerate(nest.streams):
            slot, start, *strides = itertools.islice(words, 2 + loops)
            if number not in counted:
                start = builder.add(builder.load(word_at(builder, bases, slot)), start)
            if stream.stride != ANY_STRIDE:
                strides[self.vector_loop] = WORD(
                    stream.stride * (1 if number in counted else stream.dtype.itemsize)
                )
            self.starts.append(start)
            self.strides.append(strides)
        self.first_number = 3 + loops + len(nest.streams) * (2 + loops)

        self.levels: list[int] = []
        self.passes: list[int] = []  # how many passes must end before a step is known
        for step in nest.steps:
            if step.function in SOURCES:
                is_streamed = step.function in (LOAD, POSITION)
                level = nest.streams[step.operands[0]].level if is_streamed else ONCE
                self.levels.append(EACH_ELEMENT if step.function == PRODUCT else level)
                self.passes.append(0)
            else:
                self.levels.append(EACH_ROW if step.reduces else max(self.levels[i] for i in step.operands))
                self.passes.append(max(self.passes[i] for i in step.operands) + step.reduces)
        self.values: dict[int, Lanes] = {}
        self.addresses, self.count = self.starts, WORD(1)  # of the vector at hand, and its lanes that count

    @property
    def vector_loop(self) -> int:
        return -1 if self.nest.along_rows else self.nest.kept - 1

    def width_at(self, level: int) -> int:
        return 1 if level == ONCE or (level == EACH_ROW and self.nest.along_rows) else self.width

    def cursor(self, stream: int) -> Cursor:
        stride = self.strides[stream][self.vector_loop]
        return Cursor(self.builder, self.nest.streams[stream], self.addresses[stream], stride)

    def compute(self, number: int) -> Lanes:
        builder, (function, dtype, operands, _) = self.builder, self.nest.steps[number]
        width = self.width_at(self.levels[number])
        if function == LOAD:
            cursor = self.cursor(operands[0])
            if self.nest.reduced and not self.nest.along_rows and self.levels[number] == EACH_ELEMENT:
                emit_prefetch(builder, builder.gep(cursor.pointer, [WORD(2 * width)]))
            return cursor.load(width, self.count)
        if function == POSITION:
            stride = self.strides[operands[0]][self.vector_loop]
            return Lanes(builder, ramp(builder, self.addresses[operands[0]], stride, width), _INT64).to(dtype)
        if function == NUMBER:
            place = builder.bitcast(
                word_at(builder, self.words, self.first_number + operands[0]),
                element_type(dtype).as_pointer(),
            )
            return Lanes(builder, emit_splat(builder, builder.load(place), 1), dtype)
        if function == LITERAL:
            return Lanes(builder, ir.VectorType(element_type(dtype), 1)(None), dtype).like(operands[0])
        width = max(self.values[i].count for i in operands)
        values = [self.values[i].spread(width) for i in operands]
        if function == COPY:
            return primitives.cast(values[0], dtype)
        return primitives.lowering(function, values[-1].dtype)(*values)

    def compute_all(self, wanted: Sequence[int]) -> None:
        """Compute these steps, and those that they need and that are not known here."""
        needed = set(wanted)
        for number in reversed(range(len(self.nest.steps))):
            step = self.nest.steps[number]
            if number in needed and number not in self.values and step.function not in SOURCES:
                needed.update(step.operands)
        for number in sorted(needed - self.values.keys()):
            self.values[number] = self.compute(number)

    def store_all(self, stores: Sequence[tuple[int, int]], level: int) -> None:
        """Every value is computed before any is stored, since a target may be an operand too."""
        self.compute_all([step for _, step in stores])
        for stream, step in stores:
            self.cursor(stream).store(self.values[step].spread(self.width_at(level)), self.count)

    @contextlib.contextmanager
    def loop(self, axis: int, start: ir.Value, end: ir.Value) -> Iterator[ir.Value]:
        builder, outside = self.builder, (self.addresses, self.count, self.values)
        is_vector = axis == self.vector_loop % len(self.counts)
        with emit_loop(builder, start, end, self.width if is_vector else 1) as index:
            self.addresses, self.values = self.moved(self.addresses, axis, index), dict(self.values)
            self.count = builder.sub(end, index) if is_vector else self.count
            yield index
        self.addresses, self.count, self.values = outside

    def moved(self, addresses: Sequence[ir.Value], axis: int, index: ir.Value) -> list[ir.Value]:
        pairs = zip(addresses, self.strides, strict=True)
        return [
            self.builder.add(address, self.builder.mul(index, strides[axis])) for address, strides in pairs
        ]

    def park(self, parked: dict[int, int], done: int) -> None:
        """Keep costly values for later passes, in the memory of results that only the last pass writes."""
        steps, streams, last = self.nest.steps, self.nest.streams, max(self.passes)
        free = [x for x, i in self.nest.stores if self.passes[i] == last > done and x not in parked.values()]
        for i, value in self.values.items():
            if steps[i].function in primitives.COSTLY and self.levels[i] == EACH_ELEMENT and i not in parked:
                for stream in [x for x in free if streams[x][:3] == (value.dtype, EACH_ELEMENT, 1)][:1]:
                    if any(
                        i in step.operands
                        for j, step in enumerate(steps)
                        if self.passes[j] == last
                        and self.levels[j] == EACH_ELEMENT
                        and step.function not in SOURCES
                    ):
                        self.cursor(stream).store(value.spread(self.width), self.count)
                        parked[i] = free.pop(free.index(stream))

    def emit_row(self, chunk: ir.Value) -> None:
        builder, nest = self.builder, self.nest
        ends = self.counts[nest.kept :]
        if nest.in_chunks:
            ends[0] = smaller(builder, self.chunk, builder.sub(ends[0], builder.mul(chunk, self.chunk)))
        parked: dict[int, int] = {}
        for done in range(max(self.passes) + 1):
            known = [i for i, level in enumerate(self.levels) if level == EACH_ROW and self.passes[i] == done]
            self.compute_all(known)
            stores = [(stream, step) for stream, step in nest.stores if self.passes[step] == done]
            inner = [store for store in stores if nest.streams[store[0]].level == EACH_ELEMENT]
            self.store_all([store for store in stores if store not in inner], EACH_ROW)
            totals = {
                i: Total(builder, step, nest.steps[step.operands[0]].dtype, self.width)
                for i, step in enumerate(nest.steps)
                if step.reduces and self.passes[i] == done + 1
            }
            if not (inner or totals):
                continue
            with contextlib.ExitStack() as loops:
                for axis, end in enumerate(ends, nest.kept):
                    loops.enter_context(self.loop(axis, WORD(0), end))
                self.values |= {
                    i: self.cursor(stream).load(self.width, self.count) for i, stream in parked.items()
                }
                self.compute_all([nest.steps[i].operands[0] for i in totals])
                self.store_all(inner, EACH_ELEMENT)
                self.park(parked, done)
                for i, total in totals.items():
                    term = self.values[nest.steps[i].operands[0]].spread(self.width)
                    total.add(term, self.count if nest.along_rows else None)
            self.values |= {i: total.result(nest.along_rows) for i, total in totals.items()}

    def emit(self) -> ir.Module:
        """The task's items are a range of the kept loops' indices, which count up like an odometer."""
        builder, nest, (_, lo, hi, _) = self.builder, self.nest, self.builder.function.args
        self.compute_all([i for i, level in enumerate(self.levels) if level == ONCE])
        first, last = builder.mul(lo, self.each), nest.kept - 1
        left = emit_variable(
            builder, WORD, builder.sub(smaller(builder, builder.mul(hi, self.each), self.items), first)
        )
        digits: list[ir.Value] = []
        for count in self.counts[last:0:-1]:
            digits.insert(0, emit_variable(builder, WORD, builder.urem(first, count)))
            first = builder.udiv(first, count)
        digits.insert(0, emit_variable(builder, WORD, first))

        again, done = builder.append_basic_block(), builder.append_basic_block()
        builder.branch(again)
        builder.position_at_end(again)
        *outer, start = map(builder.load, digits)
        for axis, index in enumerate(outer):
            self.addresses = self.moved(self.addresses, axis, index)
        run = smaller(builder, builder.sub(self.counts[last], start), builder.load(left))
        with self.loop(last, start, builder.add(start, run)) as index:
            if nest.reduced:
                self.emit_row(outer[0] if outer else index)
            else:
                self.store_all(nest.stores, EACH_ELEMENT)

        builder.store(WORD(0), digits[last])
        carry = WORD(1)
        for axis in reversed(range(last)):
            index = builder.add(outer[axis], carry)
            wraps = builder.icmp_signed("==", index, self.counts[axis])
            builder.store(builder.select(wraps, WORD(0), index), digits[axis])
            carry = builder.zext(wraps, WORD)
        builder.store(builder.sub(builder.load(left), run), left)
        builder.cbranch(builder.icmp_signed(">", builder.load(left), WORD(0)), again, done)
        builder.position_at_end(done)
        builder.ret_void()
        return builder.module


def emit_loops(name: str, nest: Nest) -> ir.Module:
    """The module with the kernel of a nest."""
    return Kernel(name, nest).emit()

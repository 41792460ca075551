"""The kernel of all pooling and resizing, in LLVM's IR. Vectors run along the channels, which lie last.

    for each of the task's pixels of the result:
        for each vector of channels:
            for the taps of that pixel's window, which one table for each axis gives:
                add the source's value, or keep the largest, or add it if its winner is this pixel

So the gradients gather too: every element is written once, and no memory is cleared first.
"""

import contextlib
import functools
import itertools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from llvmlite import ir

from autograd.kernels.codegen.loops import smaller, task_function
from autograd.kernels.codegen.primitives import identity
from autograd.kernels.runtime.launches import word_at
from autograd.kernels.vectors.emit import (
    WORD,
    emit_call,
    emit_load,
    emit_loop,
    emit_splat,
    emit_store,
    emit_variable,
)
from autograd.kernels.vectors.lanes import Lanes, element_type, fma, select

SUM, LARGEST, TO_WINNERS = "sum", "largest", "to winners"
WEIGHTS, DIVISORS = "weights", "divisors"
SOURCE, TARGET, WINNERS, _TABLES = range(4)  # the operands. Then come each axis's spans and its numbers.


class Sweep(NamedTuple):
    """What decides the machine code.

    The words are the rows of a task, all rows, the channels, and each axis's outputs, inputs and step.
    A row is one place along the first axis of one image. A span is (first input, taps, first weight).
    """

    job: str
    dtype: np.dtype
    sum_dtype: np.dtype
    place_dtype: np.dtype
    width: int
    is_ragged: bool  # the last vector of a pixel is not full
    is_single: bool  # it is also the first
    taps: tuple[int, ...]  # for each axis, the taps that all its windows have, or 0 to look them up
    numbers: tuple[str | None, ...]  # for each axis, WEIGHTS, DIVISORS or None


class _Span(NamedTuple):
    output: ir.Value
    first: ir.Value
    taps: ir.Value
    first_weight: ir.Value


class _Kernel:
    def __init__(self, name: str, sweep: Sweep) -> None:
        self.sweep, self.rank = sweep, len(sweep.taps)
        self.builder, address, bases = builder, _, _ = task_function(name)
        words = (builder.load(word_at(builder, address, i)) for i in itertools.count())
        self.each, self.rows, self.channels = itertools.islice(words, 3)
        self.outputs, self.inputs, self.steps = (list(itertools.islice(words, self.rank)) for _ in range(3))
        self.operands = [builder.load(word_at(builder, bases, i)) for i in range(_TABLES + 2 * self.rank)]
        self.spans: list[_Span] = []  # of the pixel at hand
        self.corner = self.count = WORD(0)  # where the vector at hand lies in the source, and its lanes

    def offset(self, index: ir.Value, stride: ir.Value, rest: ir.Value) -> ir.Value:
        return self.builder.add(self.builder.mul(index, stride), rest)

    def pointer(self, operand: int, dtype: np.dtype, index: ir.Value) -> ir.Value:
        start = self.builder.inttoptr(self.operands[operand], element_type(dtype).as_pointer())
        return self.builder.gep(start, [index])

    def filled(self, number: float, dtype: np.dtype) -> Lanes:
        kind = ir.VectorType(element_type(dtype), self.sweep.width)
        return Lanes(self.builder, kind(None), dtype).like(number)

    def load(self, operand: int, dtype: np.dtype, place: ir.Value) -> Lanes:
        pointer = self.pointer(operand, dtype, self.offset(place, self.channels, self.corner))
        kind = ir.VectorType(element_type(dtype), self.sweep.width)
        return Lanes(self.builder, emit_load(self.builder, pointer, kind, self.count), dtype)

    def number(self, axis: int, index: ir.Value) -> Lanes:
        """A weight or a divisor, in one lane."""
        dtype = self.sweep.sum_dtype
        value = self.builder.load(self.pointer(_TABLES + 2 * axis + 1, dtype, index))
        return Lanes(self.builder, emit_splat(self.builder, value, 1), dtype)

    def in_lanes(self, place: ir.Value) -> Lanes:
        one = Lanes(self.builder, emit_splat(self.builder, place, 1), np.dtype(np.int64))
        return one.to(self.sweep.place_dtype).spread(self.sweep.width)

    def each_tap(self, axis: int, place: ir.Value, visit: Callable[[ir.Value, ir.Value], None]) -> None:
        """`visit(tap, place)` along one axis of the window. A place counts through the axes so far."""
        first = self.offset(place, self.inputs[axis], self.spans[axis].first)
        for tap in map(WORD, range(self.sweep.taps[axis])):
            visit(tap, self.offset(tap, self.steps[axis], first))
        if not self.sweep.taps[axis]:
            with emit_loop(self.builder, WORD(0), self.spans[axis].taps) as tap:
                visit(tap, self.offset(tap, self.steps[axis], first))

    def total(self, axis: int, place: ir.Value, term: Callable[[ir.Value], Lanes]) -> Lanes:
        """The weighted sum of `term(place)` along this axis and the later ones."""
        if axis == self.rank:
            return term(place).to(self.sweep.sum_dtype)
        builder, sweep = self.builder, self.sweep
        zero = self.filled(-0.0 if sweep.taps[axis] else 0.0, sweep.sum_dtype)  # adding -0 changes nothing
        so_far = emit_variable(builder, zero.value.type, zero.value)

        def add(tap: ir.Value, place: ir.Value) -> None:
            part, total = self.total(axis + 1, place, term), zero.holding(builder.load(so_far))
            if sweep.numbers[axis] == WEIGHTS:
                weight = self.number(axis, builder.add(self.spans[axis].first_weight, tap))
                builder.store(fma(part, weight.spread(sweep.width), total).value, so_far)
            else:
                builder.store((part + total).value, so_far)

        self.each_tap(axis, place, add)
        return zero.holding(builder.load(so_far))

    def blend(self, own_place: ir.Value) -> Lanes:
        sweep = self.sweep

        def term(place: ir.Value) -> Lanes:
            value = self.load(SOURCE, sweep.dtype, place)
            if sweep.job == SUM:
                return value
            return select(self.load(WINNERS, sweep.place_dtype, place) == self.in_lanes(own_place), value, 0)

        total = self.total(0, WORD(0), term)
        axes = [axis for axis, kind in enumerate(sweep.numbers) if kind == DIVISORS]
        if axes:
            divisors = [self.number(axis, self.spans[axis].output) for axis in axes]
            total = total / functools.reduce(Lanes.__mul__, divisors).spread(sweep.width)
        return total.to(sweep.dtype)

    def largest(self) -> list[Lanes]:
        """The first of the largest values, or the last NaN, and its place: -1 in a window without taps."""
        builder, sweep, first, is_empty = self.builder, self.sweep, WORD(0), ir.IntType(1)(0)
        for span, size in zip(self.spans, self.inputs, strict=True):
            first = self.offset(first, size, span.first)
            is_empty = builder.or_(is_empty, builder.icmp_signed("==", span.taps, WORD(0)))
        first = builder.select(is_empty, WORD(-1), first)
        starts = self.filled(identity("maximum", sweep.dtype), sweep.dtype), self.in_lanes(first)
        leaders = [emit_variable(builder, start.value.type, start.value) for start in starts]

        def so_far() -> list[Lanes]:
            return [start.holding(builder.load(x)) for start, x in zip(starts, leaders, strict=True)]

        def scan(axis: int, place: ir.Value) -> None:
            if axis < self.rank:
                return self.each_tap(axis, place, lambda _, inner: scan(axis + 1, inner))
            value, (best, winner) = self.load(SOURCE, sweep.dtype, place), so_far()
            wins = (value > best) | (value != value)
            builder.store(select(wins, value, best).value, leaders[0])
            builder.store(select(wins, self.in_lanes(place), winner).value, leaders[1])

        scan(0, WORD(0))
        return so_far()

    def emit(self) -> ir.Module:
        builder, sweep = self.builder, self.sweep
        first, end = (builder.mul(task, self.each) for task in builder.function.args[1:3])
        end, height = smaller(builder, end, self.rows), self.outputs[0]
        last_image = builder.udiv(builder.sub(end, WORD(1)), height)
        with contextlib.ExitStack() as loops:

            def loop(start: ir.Value, end: ir.Value, step: int = 1) -> ir.Value:
                return loops.enter_context(emit_loop(builder, start, end, step))

            image = loop(builder.udiv(first, height), builder.add(last_image, WORD(1)))
            source, target = (
                functools.reduce(builder.mul, sizes, builder.mul(image, self.channels))
                for sizes in (self.inputs, self.outputs)
            )
            top, bottom = (builder.sub(row, builder.mul(image, height)) for row in (first, end))
            ranges = [
                (emit_call(builder, "llvm.smax.i64", WORD, top, WORD(0)), smaller(builder, bottom, height))
            ]
            place = WORD(0)
            for axis, (start, stop) in enumerate(ranges + [(WORD(0), size) for size in self.outputs[1:]]):
                output = loop(start, stop)
                place = self.offset(place, self.outputs[axis], output)
                row = self.offset(output, WORD(24), self.operands[_TABLES + 2 * axis])
                span = _Span(output, *[builder.load(word_at(builder, row, i)) for i in range(3)])
                self.spans.append(span._replace(taps=WORD(sweep.taps[axis])) if sweep.taps[axis] else span)

            channel = WORD(0) if sweep.is_single else loop(WORD(0), self.channels, sweep.width)
            self.corner = builder.add(source, channel)
            self.count = builder.sub(self.channels, channel) if sweep.is_ragged else None
            results = self.largest() if sweep.job == LARGEST else [self.blend(place)]
            at = self.offset(place, self.channels, builder.add(target, channel))
            for operand, result in enumerate(results, TARGET):
                emit_store(builder, self.pointer(operand, result.dtype, at), result.value, self.count)
        builder.ret_void()
        return builder.module


def emit_sweep(name: str, sweep: Sweep) -> ir.Module:
    """The module with the kernel of a sweep."""
    return _Kernel(name, sweep).emit()

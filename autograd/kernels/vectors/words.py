"""`Word` and `Matrix`: indices and memory with operators, so that a kernel's loops read like Python's."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir

from autograd.kernels.vectors.emit import (
    WORD,
    emit_call,
    emit_load,
    emit_prefetch,
    emit_splat,
    emit_store,
    emit_variable,
)
from autograd.kernels.vectors.lanes import BOOL, Lanes, element_type

_BYTE, INT64 = np.dtype(np.uint8), np.dtype(np.int64)


def _raw(x: Word | int) -> ir.Value:
    return x.value if isinstance(x, Word) else WORD(x)


def _operator(instruction: str) -> Callable[[Word, Word | int], Word]:
    return lambda x, y: Word(x.builder, getattr(x.builder, instruction)(x.value, _raw(y)))


def _comparison(symbol: str) -> Callable[[Word, Word | int], ir.Value]:
    return lambda x, y: x.builder.icmp_signed(symbol, x.value, _raw(y))


class Word:
    """A 64-bit integer that is being computed. Division is for numbers that are not negative."""

    def __init__(self, builder: ir.IRBuilder, value: ir.Value | int) -> None:
        self.builder, self.value = builder, WORD(value) if isinstance(value, int) else value

    __add__ = __radd__ = _operator("add")
    __mul__ = __rmul__ = _operator("mul")
    __sub__, __floordiv__, __mod__ = _operator("sub"), _operator("udiv"), _operator("urem")
    __lt__, __le__, __gt__, __ge__, equals = map(_comparison, ("<", "<=", ">", ">=", "=="))

    def at_most(self, limit: Word | int) -> Word:
        """The smaller of the two."""
        return Word(self.builder, emit_call(self.builder, "llvm.smin.i64", WORD, self.value, _raw(limit)))

    def at_least(self, limit: Word | int) -> Word:
        """The larger of the two."""
        return Word(self.builder, emit_call(self.builder, "llvm.smax.i64", WORD, self.value, _raw(limit)))

    def rounded_up(self, unit: int) -> Word:
        """The next multiple of `unit`."""
        return (self + (unit - 1)) // unit * unit

    def read(self, index: Word | int = 0) -> Word:
        """One of the words at this address."""
        address = self.builder.inttoptr((self + index * 8).value, WORD.as_pointer())
        return Word(self.builder, self.builder.load(address))

    def prefetch(self) -> None:
        """Start to fetch what lies at this address."""
        emit_prefetch(self.builder, self.builder.inttoptr(self.value, WORD.as_pointer()))

    def call(self, *arguments: Word | int) -> None:
        """Call the function of words at this address."""
        kind = ir.FunctionType(ir.VoidType(), [WORD] * len(arguments))
        self.builder.call(self.builder.inttoptr(self.value, kind.as_pointer()), list(map(_raw, arguments)))

    def spread(self, count: int, dtype: np.dtype = INT64) -> Lanes:
        """This number in each of `count` lanes."""
        one = Lanes(self.builder, emit_splat(self.builder, self.value, 1), INT64)
        return one.to(dtype).spread(count)

    def ramp(self, count: int, dtype: np.dtype = INT64) -> Lanes:
        """This number and those that follow it."""
        start = self.spread(count, dtype)
        return start + start.holding(start.value.type(list(range(count))))


class Variable:
    """A word or a vector that a loop changes."""

    def __init__(self, start: Word | Lanes) -> None:
        self.start, self.place = start, emit_variable(start.builder, start.value.type, start.value)

    @property
    def now(self) -> Any:
        """What it holds here."""
        start, value = self.start, self.start.builder.load(self.place)
        return start.holding(value) if isinstance(start, Lanes) else Word(start.builder, value)

    @now.setter
    def now(self, x: Word | Lanes) -> None:
        x.builder.store(x.value, self.place)


@contextlib.contextmanager
def while_below(index: Variable, end: Word) -> Iterator[Word]:
    """`while index < end`. The `with` block must move the index on."""
    builder = end.builder
    test, body, after = (builder.append_basic_block() for _ in range(3))
    builder.branch(test)
    builder.position_at_end(test)
    builder.cbranch(index.now < end, body, after)
    builder.position_at_end(body)
    yield index.now
    builder.branch(test)
    builder.position_at_end(after)


@contextlib.contextmanager
def each(start: Word | int, end: Word, step: Word | int = 1) -> Iterator[Word]:
    """`for index in range(start, end, step)`."""
    index = Variable(Word(end.builder, _raw(start)))
    with while_below(index, end) as now:
        yield now
        index.now = now + step


def function_of_words(name: str, count: int, module: ir.Module = None) -> tuple[ir.IRBuilder, list[Word]]:
    """Start a function that returns nothing: its builder and its arguments."""
    function = ir.Function(module or ir.Module(), ir.FunctionType(ir.VoidType(), [WORD] * count), name)
    function.attributes.add("nounwind")
    builder = ir.IRBuilder(function.append_basic_block())
    return builder, [Word(builder, argument) for argument in function.args]


class Matrix(NamedTuple):
    """Elements in memory. The steps count elements, and a vector is read along a row without gaps."""

    dtype: np.dtype
    address: Word
    row_step: Word | int
    column_step: Word | int = 1

    def at(self, row: Word | int, column: Word | int = 0) -> Matrix:
        """The matrix whose corner is that element."""
        offset = self.row_step * row + self.column_step * column
        return self._replace(address=self.address + offset * self.dtype.itemsize)

    @property
    def T(self) -> Matrix:
        """Its transpose."""
        return self._replace(row_step=self.column_step, column_step=self.row_step)

    def _pointer(self) -> ir.Value:
        stored = element_type(_BYTE if self.dtype == BOOL else self.dtype)
        return self.address.builder.inttoptr(self.address.value, stored.as_pointer())

    def load(self, width: int, count: Word | None = None, streams: bool = True) -> Lanes:
        """The vector at the corner, or its first `count` lanes."""
        builder, pointer = self.address.builder, self._pointer()
        kind = ir.VectorType(pointer.type.pointee, width)
        value = emit_load(builder, pointer, kind, count and count.value, streams)
        return Lanes(builder, value, _BYTE if self.dtype == BOOL else self.dtype).to(self.dtype)

    def store(self, x: Lanes, count: Word | None = None) -> None:
        """Write a vector at the corner, or its first `count` lanes."""
        value = x.to(_BYTE if self.dtype == BOOL else self.dtype).value
        emit_store(x.builder, self._pointer(), value, count and count.value, streams=True)

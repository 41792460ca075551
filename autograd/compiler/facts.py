"""Most guards only ask whether a fixed object still holds the same things. One native loop asks them all.

The loop reads through CPython's own functions, as the guards would. If its facts hold, so do the guards. If
they do not, the guards themselves decide, since an equal number may have taken a number's place.
"""

from __future__ import annotations

import ast
import contextlib
import functools
import sys
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir

from autograd.kernels.runtime.launches import CONTENTS, built_in, word_at
from autograd.kernels.vectors.emit import WORD, emit_call, emit_loop
from autograd.kernels.vectors.words import Word

ATTRIBUTE, ITEM, LENGTH, NEXT_ENTRY = range(4)
_EMPTY, _ANYTHING = (), object()
_ROW_BYTES, _AHEAD = 40, 24


class Fact(NamedTuple):
    """Reading something from an object gives this very value. A dict's entries come after its length."""

    reading: int
    holder: Any
    key: Any
    value: Any


class _Opaque(Exception):
    """A condition that no facts imply."""


class Facts:
    """Collects facts that imply guards. `constants` are the script's objects, by name."""

    def __init__(self, constants: Mapping[str, Any]) -> None:
        self._constants, self._facts = constants, list[Fact]()

    def cover(self, condition: str) -> bool:
        """Add facts that imply a condition, if there are any."""
        count = len(self._facts)
        try:
            self._imply(ast.parse(condition, mode="eval").body)
        except (_Opaque, AttributeError):
            del self._facts[count:]
        return len(self._facts) > count

    def test(self) -> Callable[[], int]:
        """A function that says whether all the facts hold. It raises if something cannot be read."""
        facts = [(x, _dict_behind(x)) for x in _merged(self._facts)]
        rows = [(x.reading, id(x.holder), id(x.key), _word_of(x), id(y)) for x, y in facts]
        table = np.array([(len(rows), 0, 0, 0, 0), *rows, *rows[-1:] * 2 * _AHEAD], np.int64)
        return functools.partial(_facts_hold(), table, self._facts, facts)  # which keep the objects alive

    def _imply(self, condition: ast.expr) -> None:
        match condition:
            case ast.BoolOp(ast.And(), parts):
                for part in parts:
                    self._imply(part)
            case ast.BoolOp(ast.Or(), [usual, *_]):
                self._imply(usual)
            case ast.Compare(place, [ast.Is()], [value]):
                self._holds(place, self._object(value))
            case ast.UnaryOp(ast.Not(), ast.Attribute() as place):
                if self._object(place) is not _EMPTY:
                    raise _Opaque
            case ast.Compare(ast.Call(ast.Name("len"), [holder]), [ast.Eq()], [ast.Constant(int(length))]):
                self._facts.append(Fact(LENGTH, self._object(holder), None, length))
            case ast.Compare(ast.List([ast.Starred(holder)]), [ast.Eq()], [keys]):
                self._has_keys(self._object(holder), self._object(keys))
            case _:
                raise _Opaque

    def _holds(self, place: ast.expr, value: Any) -> None:
        match place:
            case ast.Attribute(holder, name):
                self._facts.append(Fact(ATTRIBUTE, self._object(holder), sys.intern(name), value))
            case ast.Subscript(holder, key):
                self._facts.append(Fact(ITEM, self._object(holder), self._object(key), value))
            case _:
                raise _Opaque

    def _has_keys(self, holder: Any, keys: list[Any]) -> None:
        if type(holder).__iter__ is not dict.__iter__:  # an OrderedDict has an order of its own
            raise _Opaque
        self._facts += [
            Fact(LENGTH, holder, None, len(keys)),
            *[Fact(NEXT_ENTRY, holder, x, _ANYTHING) for x in keys],
        ]

    def _object(self, expression: ast.expr) -> Any:
        match expression:
            case ast.Constant(value):
                return sys.intern(value) if type(value) is str else value
            case ast.Name(name) if name in self._constants:
                return self._constants[name]
            case ast.Attribute(holder, name):
                self._holds(expression, value := getattr(self._object(holder), name))
                return value
        raise _Opaque


def _merged(facts: list[Fact]) -> list[Fact]:
    """A walk through a dict's keys passes its values too, so these need no look-up."""
    merged: list[Fact] = []
    entries: dict[tuple[int, Any], int] = {}
    for fact in facts:
        place = (id(fact.holder), fact.key) if type(fact.holder) is dict and type(fact.key) is str else None
        if fact.reading == ITEM and place in entries:
            position = entries.pop(place)
            merged[position] = merged[position]._replace(value=fact.value)
            continue
        if fact.reading == NEXT_ENTRY and place:
            entries[place] = len(merged)
        merged.append(fact)
    return merged


def _dict_behind(fact: Fact) -> dict:
    """The dict that the reading looks into, or else any."""
    found = fact.holder
    with contextlib.suppress(AttributeError):
        found = object.__getattribute__(found, "__dict__") if fact.reading == ATTRIBUTE else found
    return found if type(found) is dict else globals()


def _fetch_ahead(row: Word) -> None:
    """A large model's run evicts all these objects, and then waiting for memory is most of the test."""
    far, near = row + 2 * _AHEAD * _ROW_BYTES, row + _AHEAD * _ROW_BYTES
    for column in 1, 3, 4:
        far.read(column).prefetch()
    (far.read(4) + 40).prefetch()
    keys, values = map(near.read(4).read, (4, 5))  # where CPython has them; a wrong guess is harmless
    for address in keys, keys + 64, keys + 128, values, values + 64:
        address.prefetch()


def _word_of(fact: Fact) -> int:
    return fact.value if fact.reading == LENGTH else 0 if fact.value is _ANYTHING else id(fact.value)


@functools.cache
def _facts_hold() -> Callable[..., int]:
    return built_in(_emit_facts_hold, None)


def _emit_facts_hold(name: str, _: None) -> ir.Module:
    """A built-in function of a table of facts, whose first row has their count."""
    function = ir.Function(ir.Module(), ir.FunctionType(WORD, [WORD] * 3), name)
    builder = ir.IRBuilder(function.append_basic_block())

    def read(address: ir.Value, index: int) -> ir.Value:
        return builder.load(word_at(builder, address, index))

    def end_if(condition: ir.Value, answer: int | None) -> None:
        with builder.if_then(condition, likely=False):  # a null pointer passes on Python's exception
            builder.ret(
                WORD(0) if answer is None else emit_call(builder, "PyLong_FromSsize_t", WORD, WORD(answer))
            )

    table = read(read(function.args[1], 0), CONTENTS // 8)
    position, found, found_key = (builder.alloca(WORD) for _ in range(3))
    with emit_loop(builder, WORD(0), read(table, 0)) as i:
        row = builder.add(table, builder.mul(builder.add(i, WORD(1)), WORD(_ROW_BYTES)))
        _fetch_ahead(Word(builder, row))
        reading, holder, key, wanted = (read(row, column) for column in range(4))
        for kind, reader in (ATTRIBUTE, "PyObject_GetAttr"), (ITEM, "PyObject_GetItem"):
            with builder.if_then(builder.icmp_signed("==", reading, WORD(kind))):
                builder.store(value := emit_call(builder, reader, WORD, holder, key), found)
                end_if(builder.icmp_signed("==", value, WORD(0)), None)
                emit_call(builder, "Py_DecRef", ir.VoidType(), value)
        with builder.if_then(builder.icmp_signed("==", reading, WORD(LENGTH))):
            builder.store(length := emit_call(builder, "PyObject_Size", WORD, holder), found)
            end_if(builder.icmp_signed("<", length, WORD(0)), None)
            builder.store(WORD(0), position)
        with builder.if_then(builder.icmp_signed("==", reading, WORD(NEXT_ENTRY))):
            builder.store(WORD(0), found)
            place = builder.select(builder.icmp_signed("==", wanted, WORD(0)), found.type(None), found)
            emit_call(builder, "PyDict_Next", ir.IntType(32), holder, position, found_key, place)
            end_if(builder.icmp_signed("!=", builder.load(found_key), key), 0)
        end_if(builder.icmp_signed("!=", builder.load(found), wanted), 0)
    builder.ret(emit_call(builder, "PyLong_FromSsize_t", WORD, WORD(1)))
    return function.module

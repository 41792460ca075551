"""The signature of a call: what a plan depends on, as a key. In Python it would cost more than a launch.

An operand counts by its layout if it is an array, and by its type if it is a float. All else counts by type
and value, through tuples and slices too: 1 is not 1.0, and 0.0 is not -0.0. A key is a tuple of some objects,
such as dtypes and names, and of bytes that hold the numbers.
"""

from collections.abc import Hashable

import numpy as np
from llvmlite import ir

from autograd.kernels.runtime.launches import CONTENTS, built_in, word_at
from autograd.kernels.vectors.emit import WORD, emit_call, emit_loop, emit_variable

_INT = ir.IntType(32)
_ROOM = 256  # words; a longer description becomes several bytes objects
_TYPE, _FIRST = CONTENTS // 8 - 1, CONTENTS // 8  # words of any object
_NDIM, _SHAPE, _STRIDES, _DTYPE, _FLAGS = (_FIRST + i for i in (1, 2, 3, 5, 6))  # of NumPy's PyArrayObject
_ALIGNED = 0x100
_ITEMS = tuple.__basicsize__ // 8
_TUPLE_SUBCLASS = 1 << 26  # CPython's flag of a type


def _key_of(value: object) -> Hashable:
    """What stands for a value of any other kind."""
    if isinstance(value, (np.generic, np.ndarray)):
        return value.dtype, value.shape, value.tobytes()
    return value if isinstance(value, Hashable) else repr(value)


# What the code is given. It keeps the last kinds as they are.
_KNOWN = _key_of, np.ndarray, float, slice, type(np.dtype), int, bool, str, type(None)


class _Writer:
    """Emits one function. Its `notes` are the list of objects, the count of words, and then the words."""

    def __init__(self, function: ir.Function) -> None:
        self.builder, self.known = ir.IRBuilder(function.append_basic_block()), function.args[0]
        self.notes = function.args[1]

    def read(self, address: ir.Value, index: ir.Value | int) -> ir.Value:
        return self.builder.load(word_at(self.builder, address, index))

    def item(self, items: ir.Value, index: ir.Value | int) -> ir.Value:
        return self.read(self.builder.add(items, WORD(8 * _ITEMS)), index)

    def is_(self, x: ir.Value, known: object) -> ir.Value:
        return self.builder.icmp_signed("==", x, self.item(self.known, _KNOWN.index(known)))

    def keep(self, x: ir.Value, is_new: bool = False) -> None:
        """Note an object."""
        emit_call(self.builder, "PyList_Append", _INT, self.read(self.notes, 0), x)
        if is_new:
            emit_call(self.builder, "Py_DecRef", ir.VoidType(), x)

    def flush(self) -> None:
        start, size = (
            self.builder.add(self.notes, WORD(16)),
            self.builder.mul(self.read(self.notes, 1), WORD(8)),
        )
        self.keep(emit_call(self.builder, "PyBytes_FromStringAndSize", WORD, start, size), is_new=True)
        self.builder.store(WORD(0), word_at(self.builder, self.notes, 1))

    def note(self, word: ir.Value) -> None:
        builder, count = self.builder, self.read(self.notes, 1)
        builder.store(word, word_at(builder, self.notes, builder.add(count, WORD(2))))
        builder.store(builder.add(count, WORD(1)), word_at(builder, self.notes, 1))

    def note_layout(self, array: ir.Value) -> None:
        builder = self.builder
        ndim = builder.zext(builder.trunc(self.read(array, _NDIM), _INT), WORD)
        self.note(builder.or_(ndim, builder.and_(self.read(array, _FLAGS), WORD(_ALIGNED))))
        with emit_loop(builder, WORD(0), ndim) as axis:
            for field in _SHAPE, _STRIDES:
                self.note(self.read(self.read(array, field), axis))
        self.keep(self.read(array, _DTYPE))


def _emit_describe(module: ir.Module, name: str) -> ir.Function:
    """`describe(known, notes, x, is_operand)`, which adds one object to the notes."""
    describe = ir.Function(module, ir.FunctionType(ir.VoidType(), [WORD] * 3 + [ir.IntType(1)]), name)
    out, (known, notes, x, is_operand) = _Writer(describe), describe.args
    builder, kind, as_setting = out.builder, out.read(x, _TYPE), is_operand.type(0)
    # An array has at most 64 dimensions.
    with builder.if_then(builder.icmp_signed(">", out.read(notes, 1), WORD(_ROOM - 2 - 2 * 64))):
        out.flush()
    out.note(kind)
    with builder.if_then(builder.and_(is_operand, out.is_(kind, np.ndarray))):
        out.note_layout(x)
        builder.ret_void()
    with builder.if_then(out.is_(kind, float)):
        out.note(builder.select(is_operand, WORD(0), out.read(x, _FIRST)))
        builder.ret_void()
    for is_plain in (
        *[out.is_(kind, plain) for plain in _KNOWN[-4:]],
        out.is_(out.read(kind, _TYPE), type(np.dtype)),
    ):
        with builder.if_then(is_plain):
            out.keep(x)
            builder.ret_void()
    with builder.if_then(out.is_(kind, slice)):
        for field in range(3):
            builder.call(describe, [known, notes, out.read(x, _FIRST + field), as_setting])
        builder.ret_void()
    flags = emit_call(builder, "PyType_GetFlags", _INT, kind)
    with builder.if_then(builder.icmp_signed("!=", builder.and_(flags, _INT(_TUPLE_SUBCLASS)), _INT(0))):
        out.note(length := out.read(x, _FIRST))
        with emit_loop(builder, WORD(0), length) as i:
            builder.call(describe, [known, notes, out.item(x, i), as_setting])
        builder.ret_void()
    with builder.if_then(builder.icmp_signed("==", emit_call(builder, "PyErr_Occurred", WORD), WORD(0))):
        key = emit_call(builder, "PyObject_CallOneArg", WORD, out.item(known, 0), x)
        with builder.if_then(builder.icmp_signed("!=", key, WORD(0))):
            out.keep(key, is_new=True)
    builder.ret_void()
    return describe


def _emit_signature(name: str, _: None) -> ir.Module:
    """A built-in function `signature(settings, *operands)`. The settings are a dict."""
    function = ir.Function(ir.Module(), ir.FunctionType(WORD, [WORD] * 3), name)
    describe = _emit_describe(function.module, f"{name}_describe")
    out, (known, arguments, count) = _Writer(function), function.args
    builder, flag = out.builder, ir.IntType(1)
    notes = out.notes = builder.ptrtoint(builder.alloca(WORD, 2 + _ROOM), WORD)
    objects = emit_call(builder, "PyList_New", WORD, WORD(0))
    with builder.if_then(builder.icmp_signed("==", objects, WORD(0))):
        builder.ret(objects)
    for i, word in enumerate([objects, WORD(0)]):
        builder.store(word, word_at(builder, notes, i))

    out.note(count)
    with emit_loop(builder, WORD(1), count) as i:
        builder.call(describe, [known, notes, out.read(arguments, i), flag(1)])
    settings, cursor = out.read(arguments, 0), [emit_variable(builder, WORD, WORD(0)) for _ in range(3)]
    with emit_loop(builder, WORD(0), emit_call(builder, "PyDict_Size", WORD, settings)):
        emit_call(builder, "PyDict_Next", _INT, settings, *cursor)
        out.keep(builder.load(cursor[1]))
        builder.call(describe, [known, notes, builder.load(cursor[2]), flag(0)])
    out.flush()

    key = emit_variable(builder, WORD, WORD(0))
    with builder.if_then(builder.icmp_signed("==", emit_call(builder, "PyErr_Occurred", WORD), WORD(0))):
        builder.store(emit_call(builder, "PyList_AsTuple", WORD, objects), key)
    emit_call(builder, "Py_DecRef", ir.VoidType(), objects)
    builder.ret(builder.load(key))
    return function.module


signature = built_in(_emit_signature, _KNOWN)

"""A list of launches, and the native loop that runs one. A call costs less than one call of NumPy's.

A launch's function is called as `function(frame, lo, hi, thread)` for its tasks `lo..hi`. The frame holds two
addresses: of the launch's own words, and of the `bases`, which are the addresses of this call's operands.
"""

import ctypes
import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir

from autograd.kernels.runtime.machine_code import address_of
from autograd.kernels.runtime.team import board_for
from autograd.kernels.runtime.threads import MAX_THREADS, get_num_threads
from autograd.kernels.vectors.emit import WORD, emit_call, emit_loop

TASK_FUNCTION = ir.FunctionType(ir.VoidType(), [WORD] * 4)  # frame, lo, hi, thread
LAUNCH_FUNCTION = ir.FunctionType(ir.VoidType(), [WORD] * 5)  # board, function, frame, tasks, most threads
CHECK = 0  # in place of a function: stop unless the byte at (operand, offset), which are its words, is set

CONTENTS = object.__basicsize__  # an array keeps the address of its data here, and a float its value


class Launch(NamedTuple):
    """One kernel's run."""

    function: int
    tasks: int
    words: Sequence[int]
    most_threads: int = MAX_THREADS


def word_at(builder: ir.IRBuilder, address: ir.Value, index: ir.Value | int = 0) -> ir.Value:
    """The pointer to one of the words at an address."""
    index = WORD(index) if isinstance(index, int) else index
    return builder.gep(builder.inttoptr(address, WORD.as_pointer()), [index])


def _emit_bases(builder: ir.IRBuilder, objects: ir.Value, count: ir.Value, array_type: ir.Value) -> ir.Value:
    bases = builder.alloca(WORD, count)
    with emit_loop(builder, WORD(0), count) as i:
        operand = builder.load(word_at(builder, objects, i))
        kind = builder.load(word_at(builder, operand, CONTENTS // 8 - 1))
        contents = builder.add(operand, WORD(CONTENTS))
        builder.store(contents, builder.gep(bases, [i]))
        with builder.if_then(builder.icmp_signed("==", kind, array_type)):
            builder.store(builder.load(word_at(builder, contents)), builder.gep(bases, [i]))
    return builder.ptrtoint(bases, WORD)


def _emit_runner(name: str, _: None) -> ir.Module:
    """A built-in function `run(table, board, *operands)`, which returns how many launches it left undone."""
    function = ir.Function(ir.Module(), ir.FunctionType(WORD, [WORD] * 3), name)
    builder, (array_type, arguments, count) = ir.IRBuilder(function.append_basic_block()), function.args

    def read(address: ir.Value, index: int) -> ir.Value:
        return builder.load(word_at(builder, address, index))

    def is_zero(value: ir.Value) -> ir.Value:
        return builder.icmp_signed("==", value, value.type(0))

    frame, undone, python = builder.ptrtoint(builder.alloca(WORD, 2), WORD), *map(builder.alloca, [WORD] * 2)
    table = read(read(arguments, 0), CONTENTS // 8)
    board = emit_call(builder, "PyLong_AsSsize_t", WORD, read(arguments, 1))
    bases = _emit_bases(builder, builder.add(arguments, WORD(16)), builder.sub(count, WORD(2)), array_type)
    launches, is_long = read(table, 0), builder.not_(is_zero(read(table, 1)))
    builder.store(bases, word_at(builder, frame, 1))
    builder.store(WORD(0), undone)
    with builder.if_then(is_long):
        builder.store(emit_call(builder, "PyEval_SaveThread", WORD), python)

    finish = function.append_basic_block()
    with emit_loop(builder, WORD(0), launches) as i:
        launch = builder.add(table, builder.add(builder.mul(i, WORD(32)), WORD(16)))
        kernel, tasks, words = read(launch, 0), read(launch, 1), builder.add(table, read(launch, 2))
        builder.store(words, word_at(builder, frame))
        with builder.if_else(is_zero(kernel), likely=False) as (check, work):
            with check:
                flag = builder.add(builder.load(word_at(builder, bases, read(words, 0))), read(words, 1))
                with builder.if_then(
                    is_zero(builder.load(builder.inttoptr(flag, ir.IntType(8).as_pointer())))
                ):
                    builder.store(builder.sub(launches, i), undone)
                    builder.branch(finish)
            with work:
                is_alone = builder.or_(is_zero(board), builder.icmp_signed("<=", tasks, WORD(1)))
                with builder.if_else(is_alone) as (alone, together):
                    with alone:
                        run = builder.inttoptr(kernel, TASK_FUNCTION.as_pointer())
                        builder.call(run, [frame, WORD(0), tasks, WORD(0)])
                    with together:
                        post = builder.inttoptr(read(board, 0), LAUNCH_FUNCTION.as_pointer())
                        builder.call(post, [board, kernel, frame, tasks, read(launch, 3)])
    builder.branch(finish)
    builder.position_at_end(finish)
    with builder.if_then(is_long):
        emit_call(builder, "PyEval_RestoreThread", ir.VoidType(), builder.load(python))
    builder.ret(emit_call(builder, "PyLong_FromSsize_t", WORD, builder.load(undone)))
    return function.module


def built_in(emit: Callable[[str, None], ir.Module], first: object) -> Callable[..., Any]:
    """The function `(first, arguments, count)` that `emit` defines, as one of Python's own."""
    fast_call, name = 0x80, ctypes.c_char_p(emit.__name__.removeprefix("_emit_").encode())  # METH_FASTCALL
    definition = (ctypes.c_size_t * 4)(
        ctypes.cast(name, ctypes.c_void_p).value or 0, address_of(emit), fast_call
    )
    kinds = ctypes.c_void_p, ctypes.py_object, ctypes.py_object
    make = ctypes.PYFUNCTYPE(ctypes.py_object, *kinds)(("PyCFunction_NewEx", ctypes.pythonapi))
    return make(definition, first, (name, definition))  # which keeps both alive


@functools.cache
def _runner() -> Callable[..., int]:
    return built_in(_emit_runner, np.ndarray)


def _board() -> int:
    return 0 if (threads := get_num_threads()) == 1 else board_for(threads)


def sequence(launches: Sequence[Launch]) -> Callable[..., int]:
    """A function of operands that runs the launches, and returns how many a failed check left undone.

    An operand is an array or a float. Any other object only holds a place.
    """
    is_threaded = any(launch.tasks > 1 for launch in launches)
    head, tail = [len(launches), is_threaded or len(launches) > 64], list[int]()
    for launch in launches:
        head += launch.function, launch.tasks, 8 * (2 + 4 * len(launches) + len(tail)), launch.most_threads
        tail += launch.words
    run, table = _runner(), np.array(head + tail, np.int64)
    if is_threaded:
        return lambda *operands: run(table, _board(), *operands)
    return functools.partial(run, table, 0)

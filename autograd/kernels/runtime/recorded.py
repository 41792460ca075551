"""A launch of a kernel that was written by hand, recorded so that it can be repeated on other memory.

A numba kernel is called with a stand-in for the team, which copies its block of arguments and runs nothing.
The words of that block that point to arrays are noted. At each replay they are filled in afresh.
"""

import ctypes
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir

from autograd.kernels.runtime.launches import CONTENTS, TASK_FUNCTION, Launch, sequence, word_at
from autograd.kernels.runtime.machine_code import address_of
from autograd.kernels.runtime.taping import current_tape, tapes
from autograd.kernels.vectors.emit import WORD, emit_loop

_LAUNCH = ctypes.CFUNCTYPE(None, *[ctypes.c_ssize_t] * 5)
_MOST_WORDS = 256


class Recorded(NamedTuple):
    """A kernel's task function and its arguments."""

    function: int
    tasks: int
    most_threads: int
    block: list[int]
    pointers: list[tuple[int, bool]]  # which words, and whether each is a handle

    def launch(self, homes: Sequence[tuple[int, int]]) -> Launch:
        """The launch, with each pointer's array at an (operand, offset)."""
        words = [self.function, len(self.block), len(homes), *self.block]
        for (index, is_handle), home in zip(self.pointers, homes, strict=True):
            words += index, is_handle, *home
        return Launch(address_of(_emit_replay), self.tasks, words, self.most_threads)


def _flattened(arguments: Sequence[Any]) -> Iterator[Any]:
    for argument in arguments:
        yield from _flattened(argument) if isinstance(argument, tuple) else [argument]


def record(
    compiled: Callable[..., None], tasks: int, arguments: Sequence[Any], handles: Mapping[int, np.ndarray]
) -> tuple[Recorded, list[np.ndarray]]:
    """What `compiled` would launch, and each pointer's array. `handles` are those from `handles_of`."""
    found: list[Any] = []

    def copy_block(board: int, function: int, block: int, tasks: int, most_threads: int) -> None:
        size = ctypes.c_ssize_t.from_address(block - 8).value
        found.extend(
            [function, tasks, most_threads, list((ctypes.c_ssize_t * -(-size // 8)).from_address(block))]
        )

    board = _LAUNCH(copy_block)
    compiled(ctypes.addressof(board), tasks, *arguments)
    arrays = {x.ctypes.data: x for x in _flattened(arguments) if isinstance(x, np.ndarray) and x.size}
    arrays |= handles
    block = found[-1]
    pointers = [(i, word in handles) for i, word in enumerate(block) if word in arrays]
    assert len(block) + len(pointers) <= _MOST_WORDS
    return Recorded(*found, pointers), [arrays[block[i]] for i, _ in pointers]  # type: ignore[call-arg]


def _emit_replay(name: str, _: None) -> ir.Module:
    function = ir.Function(ir.Module(), TASK_FUNCTION, name)
    builder, (frame, *task) = ir.IRBuilder(function.append_basic_block()), function.args
    block = builder.ptrtoint(builder.alloca(WORD, _MOST_WORDS), WORD)

    def read(address: ir.Value, index: ir.Value | int) -> ir.Value:
        return builder.load(word_at(builder, address, index))

    words, bases = read(frame, 0), read(frame, 1)
    kernel, size, pointers = (read(words, i) for i in range(3))
    with emit_loop(builder, WORD(0), size) as i:
        builder.store(read(words, builder.add(i, WORD(3))), word_at(builder, block, i))
    with emit_loop(builder, WORD(0), pointers) as i:
        first = builder.add(builder.add(size, WORD(3)), builder.mul(i, WORD(4)))
        index, is_handle, slot, offset = (read(words, builder.add(first, WORD(k))) for k in range(4))
        # A handle is read as an array object, of which only the address of the data is needed.
        address, cell = builder.add(read(bases, slot), offset), word_at(builder, block, builder.add(size, i))
        builder.store(address, cell)
        handle = builder.sub(builder.ptrtoint(cell, WORD), WORD(CONTENTS))
        builder.store(
            builder.select(builder.trunc(is_handle, ir.IntType(1)), handle, address),
            word_at(builder, block, index),
        )
    builder.call(builder.inttoptr(kernel, TASK_FUNCTION.as_pointer()), [block, *task])
    builder.ret_void()
    return function.module


class Rebased(NamedTuple):
    """The launch of an emitted kernel, which finds its operands by their numbers."""

    original: Launch

    def launch(self, homes: Sequence[tuple[int, int]]) -> Launch:
        """The launch, with each of its operands at an (operand, offset)."""
        words = [self.original.function, len(homes), *[word for home in homes for word in home]]
        return self.original._replace(function=address_of(_emit_rebase), words=[*words, *self.original.words])


def _emit_rebase(name: str, _: None) -> ir.Module:
    function = ir.Function(ir.Module(), TASK_FUNCTION, name)
    builder, (outer, *task) = ir.IRBuilder(function.append_basic_block()), function.args

    def read(address: ir.Value, index: ir.Value | int) -> ir.Value:
        return builder.load(word_at(builder, address, index))

    words, bases = read(outer, 0), read(outer, 1)
    kernel, count = read(words, 0), read(words, 1)
    frame, own = (builder.ptrtoint(builder.alloca(WORD, size), WORD) for size in (2, count))

    def home(i: ir.Value) -> ir.Value:
        return builder.add(words, builder.mul(builder.add(i, WORD(1)), WORD(16)))

    with emit_loop(builder, WORD(0), count) as i:
        builder.store(builder.add(read(bases, read(home(i), 0)), read(home(i), 1)), word_at(builder, own, i))
    builder.store(home(count), word_at(builder, frame, 0))
    builder.store(own, word_at(builder, frame, 1))
    builder.call(builder.inttoptr(kernel, TASK_FUNCTION.as_pointer()), [frame, *task])
    builder.ret_void()
    return function.module


def replayable(launches: Sequence[Launch]) -> Callable[..., int]:
    """`sequence`, for a plan of kernels that were emitted by hand. A tape hears of its launches."""
    run = sequence(launches)

    def run_and_tell(*operands: Any) -> int:
        if tapes and (tape := current_tape()):
            tape.launches(launches, operands)
        return run(*operands)

    return run_and_tell

"""Nested loops over several arrays at once, around a body that is emitted by hand.

Counts, strides and addresses are words of the launch, so one kernel serves every shape of one depth.
"""

import contextlib
import itertools
import math
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir

from autograd.kernels.codegen.loops import smaller, task_function
from autograd.kernels.runtime import buffers, launches
from autograd.kernels.runtime.launches import Launch, word_at
from autograd.kernels.runtime.machine_code import address_of
from autograd.kernels.runtime.recorded import replayable
from autograd.kernels.runtime.threads import TASK_ELEMENTS
from autograd.kernels.vectors.emit import WORD, emit_load, emit_loop, emit_splat, emit_store
from autograd.kernels.vectors.lanes import BOOL, Lanes, element_type

Addresses = list[ir.Value]
Stream = tuple[int, int]  # which operand of the call, and from which byte of it

_BYTE = ir.IntType(8)
_ENOUGH_TASKS = 8
_SHORTEST_RUN = 256  # of the innermost loop, if tasks share it: shorter ones defeat the prefetcher


class Loop(NamedTuple):
    """One of the loops. Tasks may share it if it `is_free`."""

    length: int
    strides: tuple[int, ...]  # for each stream
    is_free: bool = True


def merged(loops: Sequence[Loop]) -> list[Loop]:
    """The fewest loops that do the same, but at least one."""
    found: list[Loop] = []
    for loop in loops:
        if loop.length > 1:
            onward = tuple([loop.length * stride for stride in loop.strides])
            if found and found[-1][1:] == (onward, loop.is_free):
                loop = Loop(loop.length * found.pop().length, loop.strides, loop.is_free)
            found.append(loop)
    return found or [Loop(1, (0,) * len(loops[0].strides), False)]


def _cut(loops: Sequence[Loop], work: int) -> tuple[int, int]:
    """Which loop the tasks share, and how much of it each takes."""
    wanted, free = work // TASK_ELEMENTS, [i for i, loop in enumerate(loops) if loop.is_free]
    if wanted < 2 or not free:
        return 0, loops[0].length
    cut = max(free, key=lambda i: min(loops[i].length, wanted, _ENOUGH_TASKS))
    each = -(-loops[cut].length // wanted)
    if cut == len(loops) - 1:
        runs = max(1, loops[cut].length // max(each, _SHORTEST_RUN))
        each = -(-loops[cut].length // (runs * 16)) * 16
    return cut, each


class Walker:
    """A kernel under way. Its first operand is the flag of `checked`."""

    def __init__(self, name: str, streams: int, depth: int) -> None:
        self.builder, address, bases = builder, _, _ = task_function(name)
        self.numbers = words = (builder.load(word_at(builder, address, i)) for i in itertools.count())
        self._flag = builder.load(word_at(builder, bases))
        self.starts = [
            builder.add(builder.load(word_at(builder, bases, next(words))), next(words))
            for _ in range(streams)
        ]
        self.ranges, self.strides, (_, lo, hi, _) = [], [], builder.function.args
        for _ in range(depth):
            length, each, *strides = itertools.islice(words, 2 + streams)
            end = smaller(builder, builder.mul(hi, each), length)
            self.ranges.append((builder.mul(lo, each), builder.select(self.is_zero(each), length, end)))
            self.strides.append(strides)

    def is_zero(self, word: ir.Value) -> ir.Value:
        """`word == 0`."""
        return self.builder.icmp_signed("==", word, WORD(0))

    @contextlib.contextmanager
    def loop(self, level: int, addresses: Addresses, width: int = 1) -> Iterator[Addresses]:
        """One loop, in steps of `width`. Inside, `index` says how far it is, and `left` how much is to do."""
        builder, (start, end) = self.builder, self.ranges[level]
        with emit_loop(builder, start, end, width) as index:
            self.index, self.left = index, builder.sub(end, index)
            pairs = zip(addresses, self.strides[level], strict=True)
            yield [builder.add(address, builder.mul(index, stride)) for address, stride in pairs]

    @contextlib.contextmanager
    def loops(self, levels: range, addresses: Addresses) -> Iterator[Addresses]:
        """Several loops, one inside the other."""
        with contextlib.ExitStack() as stack:
            for level in levels:
                addresses = stack.enter_context(self.loop(level, addresses))
            yield addresses

    def load(self, address: ir.Value, dtype: np.dtype, width: int = 1) -> Lanes:
        """`width` adjacent elements, or as many as are `left`."""
        builder, element = self.builder, element_type(dtype)
        pointer = builder.inttoptr(address, element.as_pointer())
        if width == 1:
            return Lanes(builder, emit_splat(builder, builder.load(pointer, align=1), 1), dtype)
        return Lanes(
            builder, emit_load(builder, pointer, ir.VectorType(element, width), self.left, True), dtype
        )

    def constant(self, number: float, dtype: np.dtype, width: int = 1) -> Lanes:
        """A number in each of `width` lanes."""
        return Lanes(self.builder, ir.VectorType(element_type(dtype), width)(None), dtype).like(number)

    def store(self, address: ir.Value, lanes: Lanes) -> None:
        """The reverse of `load`."""
        pointer = self.builder.inttoptr(address, lanes.value.type.element.as_pointer())
        if lanes.count == 1:
            self.builder.store(lanes.first(), pointer, align=1)
        else:
            emit_store(self.builder, pointer, lanes.value, self.left, streams=True)

    def set_flag(self, is_well: bool) -> None:
        """Say whether the launches may go on."""
        self.builder.store(_BYTE(int(is_well)), self.builder.inttoptr(self._flag, _BYTE.as_pointer()))

    def give_up_if(self, condition: ir.Value) -> None:
        """End the task, and leave the call to the reference."""
        with self.builder.if_then(condition, likely=False):
            self.set_flag(False)
            self.builder.ret_void()

    def finish(self) -> ir.Module:
        """The kernel."""
        self.builder.ret_void()
        return self.builder.module


def launch(
    emit: Callable[[str, Any], ir.Module],
    details: tuple[Hashable, ...],
    streams: Sequence[Stream],
    loops: Sequence[Loop],
    numbers: Sequence[int] = (),
    work: int = 0,
) -> Launch:
    """The launch of `emit(name, (streams, depth, *details))`. By default `work` counts the loops' steps."""
    cut, each = _cut(loops, work or math.prod([loop.length for loop in loops]))
    words = [word for slot, start in streams for word in (slot + 1, start)]
    for level, loop in enumerate(loops):
        words += loop.length, each * (level == cut), *loop.strides
    function = address_of(emit, (len(streams), len(loops), *details))
    return Launch(function, -(-loops[cut].length // each), [*words, *numbers])


def _emit_all_is_well(name: str, _: None) -> ir.Module:
    walker = Walker(name, 0, 0)
    walker.set_flag(True)
    return walker.finish()


def checked(*steps: Launch) -> Callable[..., bool]:
    """A function of operands that runs the launches, and says whether none of them gave up."""
    check = Launch(launches.CHECK, 1, [0, 0])
    first = Launch(address_of(_emit_all_is_well), 1, [])
    run = replayable([first, *[each for step in steps for each in (step, check)]])
    flag = buffers.allocator([1], BOOL, [0])
    return lambda *operands: not run(flag(), *operands)

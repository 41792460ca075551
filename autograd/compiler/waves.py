"""Independent kernels side by side: each is too small to share, but together they keep the threads busy."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from llvmlite import ir

from autograd.compiler.chains import Chain, work_of
from autograd.kernels.codegen.fusion import Group
from autograd.kernels.codegen.nests import TASK_WORK
from autograd.kernels.codegen.trace import CHECK, OPAQUE, Buffer
from autograd.kernels.runtime.launches import Launch
from autograd.kernels.runtime.machine_code import address_of
from autograd.kernels.vectors.emit import WORD
from autograd.kernels.vectors.words import Word, each, function_of_words

_MOST_WORK = 8 * TASK_WORK  # a larger kernel is worth a launch of its own
_LOOK_BACK = 4  # the waves that a kernel may move up by; further, its result would wait long in memory


class Wave(NamedTuple):
    """Groups of which none reads or writes what another writes."""

    groups: list[Group]

    def launch(self, parts: Sequence[Launch]) -> Launch:
        """One launch with the tasks of all the groups'."""
        head: list[int] = []
        tail: list[int] = []
        tasks = sum(part.tasks for part in parts)
        for part in parts:
            for task in range(part.tasks):
                head += part.function, 8 * (3 * tasks + len(tail)), task
            tail += part.words
        return Launch(address_of(_emit_wave), tasks, head + tail)


def _emit_wave(name: str, _: None) -> ir.Module:
    builder, (outer, lo, hi, thread) = function_of_words(name, 4)
    frame = builder.alloca(WORD, 2)
    builder.store(outer.read(1).value, builder.gep(frame, [WORD(1)]))
    with each(lo, hi) as task:
        kernel, offset, number = (outer.read().read(task * 3 + i) for i in range(3))
        builder.store((outer.read() + offset).value, frame)
        kernel.call(Word(builder, builder.ptrtoint(frame, WORD)), number, number + 1, thread)
    builder.ret_void()
    return builder.module


def _is_small(part: Group | Chain) -> bool:
    is_generated = isinstance(part, Group) and part.statements[0].function not in (CHECK, OPAQUE)
    return is_generated and work_of([part]) <= _MOST_WORK  # type: ignore[list-item]


def _levels(groups: Iterable[Group]) -> list[list[Group]]:
    """Each group in the first level that comes after all that it must follow."""
    levels: list[list[Group]] = []
    written: dict[Buffer, int] = {}
    used: dict[Buffer, int] = {}
    for group in groups:
        earlier = [written.get(x, -1) for x in group.read] + [used.get(x, -1) for x in group.written]
        level = max(1 + max(earlier), len(levels) - _LOOK_BACK)
        levels += [[]] * (level == len(levels))
        levels[level].append(group)
        written.update(dict.fromkeys(group.written, level))
        used.update({x: max(level, used.get(x, 0)) for x in (*group.read, *group.written)})
    return levels


def in_waves(parts: Iterable[Group | Chain]) -> list[Group | Chain | Wave]:
    """The parts in an order that gives the same, with waves wherever they pay."""
    found: list[Group | Chain | Wave] = []
    for is_small, run in itertools.groupby(parts, _is_small):
        if not is_small:
            found += run
            continue
        for level in _levels(run):  # type: ignore[arg-type]
            found += [Wave(level)] if len(level) > 1 and work_of(level) >= 2 * TASK_WORK else level
    return found

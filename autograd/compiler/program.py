"""From statements to launches: fuse them, and give every buffer its memory.

The operands of a run are an anchor, an arena, and then whatever lies elsewhere in each call. What never moves
is addressed by its distance from the anchor. What only passes between kernels lies in the arena.
"""

from __future__ import annotations

import collections
import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from autograd.compiler.chains import Chain, batch_size, chained
from autograd.compiler.places import Memory, Place
from autograd.compiler.tape import KernelCall, PythonCall
from autograd.compiler.waves import Wave, in_waves
from autograd.core.modes import quiet
from autograd.kernels import copies
from autograd.kernels.codegen import arena
from autograd.kernels.codegen.fusion import Group, fuse
from autograd.kernels.codegen.programs import launch_of, lifetimes
from autograd.kernels.codegen.repeats import without_repeats
from autograd.kernels.codegen.trace import CHECK, Buffer, Statement
from autograd.kernels.runtime import launches

ANCHOR = np.zeros(1, np.uint8)
ARENA, FIRST_OPERAND = 1, 2

Home = tuple[int, int]  # an operand of the run, and the offset in it


def fixed_home(array: np.ndarray) -> Home:
    """The home of an array that the program keeps alive."""
    return 0, array.ctypes.data - ANCHOR.ctypes.data


def may_fail(group: Group) -> bool:
    """Whether a replay can end at this group."""
    return group.statements[0].function == CHECK or type(group.statements[0].detail) is PythonCall


class _Callback:
    """An op without a plan. If it fails, the plain call will say why."""

    def __init__(self, call: PythonCall, homes: Mapping[Buffer, Home]) -> None:
        self.call = call
        self.homes = {x.buffer: homes[x.buffer] for x in (*call.operands, *call.results) if type(x) is Place}

    def _array(self, place: Any, operands: Sequence[Any]) -> Any:
        if type(place) is not Place:
            return place
        slot, offset = self.homes[place.buffer]
        return Memory(operands[slot].ctypes.data + offset + place.offset, place, operands[slot]).array()

    def __call__(self, *operands: Any) -> int:
        function, places, settings, results, _ = self.call
        try:
            given = quiet().run(function, *[self._array(x, operands) for x in places], **settings)
        except Exception:
            return 1
        for place, array in zip(results, given if type(given) in (tuple, list) else [given], strict=True):
            if place is not None:
                if np.shape(array) != place.shape:
                    return 1
                target = self._array(place, operands)
                np.copyto(target, array) if place.buffer.size < 1 << 15 else copies.copy(array, target)
        return 0


def groups_of(part: Group | Chain | Wave) -> list[Group]:
    """The kernels of one launch."""
    return [part] if isinstance(part, Group) else part.groups


def _step(
    part: Group | Chain | Wave, stored: set[Buffer], homes: Mapping[Buffer, Home]
) -> launches.Launch | _Callback:
    if isinstance(part, Chain):
        return part.launch(
            [launch_of(x, stored, homes.__getitem__, part.rows, part.block) for x in part.groups]
        )
    if isinstance(part, Wave):
        return part.launch([launch_of(x, stored, homes.__getitem__) for x in part.groups])
    work = part.statements[0].detail
    if type(work) is KernelCall:
        return work.recorded.launch(
            [(homes[x.buffer][0], homes[x.buffer][1] + x.offset) for x in work.places]
        )
    return _Callback(work, homes) if type(work) is PythonCall else launch_of(part, stored, homes.__getitem__)


def _overwritten(statement: Statement) -> Sequence[Buffer]:
    return statement.detail.overwrites if type(statement.detail) is KernelCall else ()


def _read_before_a_write(statements: Sequence[Statement]) -> set[Buffer]:
    read, found = set[Buffer](), set[Buffer]()
    for statement in statements:
        read.update(x.buffer for x in statement.reads if x.buffer not in _overwritten(statement))
        found.update(read.intersection(statement.written))
    return found


def _in_turn(parts: Sequence[Callable[..., int]], *operands: Any) -> int:
    return any(part(*operands) for part in parts)


class Program:
    """Statements, ready to run. `run(*operands)` is true if it has stopped early.

    Args:
        statements: what to do.
        homes: where the buffers lie that come from outside, or that outlive the run.
    """

    def __init__(self, statements: Sequence[Statement], homes: Mapping[Buffer, Home]) -> None:
        homes, self._read_before_a_write = dict(homes), _read_before_a_write(statements)
        rows = batch_size(statements)
        groups = fuse(without_repeats(statements), set(homes), by_rows=rows is not None)
        self.parts = in_waves(chained(groups, rows) if rows else groups)
        self.groups = [group for part in self.parts for group in groups_of(part)]
        self.read = {x for group in self.groups for x in group.read}
        self.written = {x for group in self.groups for x in group.written}
        self.constants = [x.constant for x in self.read if x.constant is not None]
        homes |= {x: fixed_home(x.constant) for x in self.read if x.constant is not None}
        homes |= self._lay_out({x: life for x, life in lifetimes(self.groups).items() if x not in homes})
        stored = set(homes)
        self.steps = [_step(part, stored, homes) for part in self.parts]
        self.run = self._runner()

    def _lay_out(self, lives: dict[Buffer, tuple[int, int, int]]) -> dict[Buffer, Home]:
        """Homes in the arena. All the groups of a chain or a wave run at once, so they count as one step."""
        part_of = [i for i, part in enumerate(self.parts) for _ in groups_of(part)]
        inner: dict[int, dict[Buffer, tuple[int, int, int]]] = collections.defaultdict(dict)
        for x, life in lives.items():
            if life[0] < life[1] and part_of[life[0]] == part_of[life[1]]:
                inner[part_of[life[0]]][x] = life
        slots = {x: slot for i, own in inner.items() for x, slot in self.parts[i].slots(own).items()}  # type: ignore[union-attr]
        owners = {
            x: (part_of[first], part_of[last], size)
            for x, (first, last, size) in lives.items()
            if slots.get(x, x) is x
        }
        offsets, self.arena_bytes = arena.lay_out(owners)
        self.unshared_bytes = sum(size for _, _, size in lives.values())
        return {x: (ARENA, offsets[slots.get(x, x)]) for x in lives}

    def _runner(self) -> Callable[..., int]:
        parts: list[Callable[..., int]] = []
        native: list[launches.Launch] = []
        for step in self.steps:
            if isinstance(step, _Callback):
                parts += [launches.sequence(native), step] if native else [step]
                native = []
            else:
                native.append(step)
        last = launches.sequence(native)
        return functools.partial(_in_turn, [*parts, last]) if parts else last

    def written_before_a_failure(self) -> set[Buffer]:
        """What a run may have changed when it stops early, unless the plain call will do just that again.

        It will if an index only put values there, before anything read them, as into a cache of keys.
        """
        last = max([i for i, group in enumerate(self.groups) if may_fail(group)], default=-1)
        at_risk: set[Buffer] = set()
        for group in self.groups[: last + 1]:
            blind = _overwritten(group.statements[0])
            at_risk.update(x for x in group.written if x not in blind or x in self._read_before_a_write)
        return at_risk

"""Slots: the places outside a call from which it can read, such as a global or a list's item."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

from autograd.compiler.numbers import NUMBER_TYPES, plain
from autograd.compiler.purity import COMPARED
from autograd.compiler.refusal import Refusal
from autograd.compiler.script import same
from autograd.core.tensor_base import TensorBase

ABSENT = object()


def is_same(x: Any, y: Any) -> bool:
    """Whether a slot that held `x`, and now holds `y`, is as it was."""
    return x is y or (issubclass(type(x), COMPARED) and same(x, y))


@dataclasses.dataclass(eq=False)
class Slot:
    """A place that holds something, and how the script and the trace get at it."""

    path: str  # as the user would spell it
    expression: str  # as the script spells it
    absence: str  # the script's test that it holds nothing
    read: Callable[[], Any]
    write: Callable[[Any], None] | None = None
    name: str | None = None  # that code must mention in order to assign to it
    target: str | None = None  # what the script assigns to, if that is not the expression
    value: Any = ABSENT  # what it held before the call
    shown: Any = ABSENT  # what the call found in it: that value, or a stand-in
    varies: bool = False

    def now(self) -> Any:
        """What it holds now."""
        try:
            return self.read()
        except (LookupError, AttributeError, ValueError):
            return ABSENT

    def put(self, value: Any) -> None:
        """Assign to it."""
        assert self.write is not None
        self.write(value)

    def withdraw_stand_ins(self) -> None:
        """Have it hold what it would after a plain call."""
        now = self.now()
        if self.write is not None and now is not ABSENT:
            wanted = self.value if now is self.shown else now if type(now) in (list, dict) else plain(now)
            if wanted is not now:
                self.write(wanted)
        self.shown = self.value


class Change(NamedTuple):
    """A slot that a call has changed, and what it holds now."""

    slot: Slot
    now: Any


class Summary(NamedTuple):
    """Something about an object as a whole, such as its length, which a replay cannot change."""

    path: str
    read: Callable[[], list[Any]]
    before: list[Any]

    def has_changed(self) -> bool:
        """Whether it is other than before the call."""
        now = self.read()
        return len(now) != len(self.before) or not all(map(is_same, now, self.before))


class Habits:
    """What the traces of one function have learnt of it: which slots hold something else each time."""

    def __init__(self) -> None:
        self.varying: set[str] = set()
        self.culprit: Refusal | None = None  # a number that the last two traces pinned to other values
        self._pins: dict[Refusal, Any] = {}
        self._last_seen: dict[str, tuple[str, Hashable]] = {}

    def notes(self) -> dict[str, Any]:
        """What means the same in another process, as plain data."""
        kinds = {kind.__name__ for kind in NUMBER_TYPES}
        numbers = {path: list(seen) for path, seen in self._last_seen.items() if seen[0] in kinds}
        pins = sorted(map(repr, self._pins.values()))
        return {"varying": sorted(self.varying), "numbers": numbers, "pins": pins}

    @classmethod
    def from_notes(cls, notes: dict[str, Any]) -> Habits:
        """Habits that know what `notes` gave."""
        habits = cls()
        habits.varying.update(notes.get("varying", ()))
        habits._last_seen.update({path: tuple(seen) for path, seen in notes.get("numbers", {}).items()})
        return habits

    def varies(self, path: str, value: Any) -> bool:
        """Note what a slot holds now. Returns whether it has ever held another thing of the same type."""
        kind = type(value).__name__
        mark = value if type(value) in NUMBER_TYPES else id(_array_or_self(value))
        last_kind, last_mark = self._last_seen.get(path, (kind, mark))
        if last_kind == kind and last_mark != mark:
            self.varying.add(path)
        self._last_seen[path] = kind, mark
        return path in self.varying

    def note_pins(self, pins: dict[Refusal, Any]) -> None:
        """Note where a trace could not follow the use of a number that varies, with that number."""
        self.culprit = next((pin for pin, value in pins.items() if self._pins.get(pin, value) != value), None)
        self._pins = pins


def _array_or_self(value: Any) -> Any:
    return value._data if isinstance(value, TensorBase) else value

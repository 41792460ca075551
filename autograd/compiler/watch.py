"""The watch: all that a call's Python code can have read, and all that it has changed.

It is the thread's profile function. Whenever a new function starts, the names in its code extend the call's
reach (`reach.py`). A call of C that may do more than compute is a reason to run plain (`purity.py`).
"""

from __future__ import annotations

import contextvars
import sys
from collections.abc import Callable
from types import CodeType, FrameType
from typing import Any

from autograd.compiler.authors import acts_for_the_user, is_ours, is_users, package_running
from autograd.compiler.mentions import ANY_NAME, GRADIENT, Agenda, by_library, names_in, strings_in, uses_of
from autograd.compiler.numbers import Varying
from autograd.compiler.purity import impurity_of_call, impurity_of_frame
from autograd.compiler.reach import Reach
from autograd.compiler.refusal import Refusal
from autograd.compiler.slots import ABSENT, Change, Habits, is_same
from autograd.compiler.strays import replace_strays
from autograd.compiler.tape import Tape
from autograd.core.modes import numpy_errors

_REFLECTION = getattr, hasattr, setattr, delattr, vars


class Watch:
    """Follows one call."""

    def __init__(self, tape: Tape, habits: Habits) -> None:
        self.tape, self._agenda = tape, Agenda()
        self.reach = Reach(tape, habits, self._agenda)
        self._entered: dict[int, dict[str, Any]] = {}  # the globals of each function's code, by its id
        self._codes: list[CodeType] = []
        self._users_codes: list[CodeType] = []

    def begin(self, function: Callable[..., Any], args: list[Any], kwargs: dict[str, Any]) -> None:
        """Start from the function and its arguments, among which numbers may get stand-ins."""
        self.reach.arguments(args, kwargs)
        self.reach.constant(getattr(function, "__name__", "self"), function)
        self._agenda.work()

    # The call's events.

    def __call__(self, frame: FrameType, event: str, function: Any) -> None:
        if event == "call":
            if self._entered.get(id(frame.f_code)) is not frame.f_globals:
                self._enter(frame)
        elif event == "c_call":
            self._call_of_c(function, frame)
        if self.tape.refusal:
            self._give_up(frame)

    def _give_up(self, frame: FrameType) -> None:
        """What cannot be watched may not take stand-ins for numbers either."""
        sys.setprofile(None)
        self.withdraw_stand_ins()
        variables = frame.f_locals  # which a profile function may change
        variables.update({name: x.value for name, x in variables.items() if type(x) is Varying})
        replace_strays(self.tape.numbers)

    def _enter(self, frame: FrameType) -> None:
        code, package = frame.f_code, package_running(frame)
        if impurity := impurity_of_frame(frame):
            return self.tape.refuse(f"it calls {impurity}")
        self._entered[id(code)] = frame.f_globals
        self._codes.append(code)
        if is_users(frame):
            self._enter_users(frame)
        elif package not in ("autograd", "numpy"):
            self._agenda.hear(map(by_library, (*code.co_names, *strings_in(code))))
        if package == "optim" and "math" in code.co_names:  # for a schedule's formula
            self._global(frame, "math")
        self._agenda.hear([id(code), GRADIENT] if "_grad" in code.co_names else [id(code)])
        self._agenda.work()

    def _enter_users(self, frame: FrameType) -> None:
        names = names_in(frame.f_code)
        self._users_codes.append(frame.f_code)
        kinds = {"float", "int"} if self.reach.habits.varying else {"float"}
        if "type" in names.globals and not kinds.isdisjoint(names.globals):  # a stand-in has another
            self.tape.refuse("it may ask for the exact type of a number", "use isinstance")
        self._agenda.hear(names.attributes)
        for name in names.globals:
            self._global(frame, name)
        for name in names.imports:
            for module in {name, name.partition(".")[0]} & sys.modules.keys():
                self.reach.constant(module, sys.modules[module])

    def _global(self, frame: FrameType, name: str) -> None:
        self.reach.entry(name, self.reach.script.constant(frame.f_globals), frame.f_globals, name, name=name)

    def _call_of_c(self, function: Any, frame: FrameType) -> None:
        if type(owner := getattr(function, "__self__", None)) is contextvars.ContextVar:
            if package_running(frame) != "numpy" and owner is not numpy_errors:  # which backward sets too
                self.reach.context_variable(owner)
                self._agenda.work()
        elif function is open:
            self.tape.refuse("it opens a file")
        elif is_ours(frame.f_code):
            pass
        elif function in _REFLECTION or (type(owner) is str and function.__name__.startswith("format")):
            if package_running(frame) != "numpy" and acts_for_the_user(frame):
                self._agenda.hear([ANY_NAME])
                self._agenda.work()
        elif impurity := impurity_of_call(function, frame):
            self.tape.refuse(f"it calls {impurity}")

    # After the call.

    def changes(self) -> list[Change]:
        """The slots that hold something else than the call found in them."""
        found = [Change(slot, slot.now()) for slot in self.reach.slots.values()]
        return [change for change in found if not is_same(change.slot.shown, change.now)]

    def side_effect(self, changes: list[Change]) -> str | None:
        """The path of something that has changed in a way that a replay cannot repeat: it only assigns."""
        reach = self.reach
        for slot, now in changes:
            # If no code of the call assigns to the name, another thread has.
            is_assigned = slot.name is None or any(uses_of(slot.name, self._codes, stores=True))
            if slot.write is None or slot.value is ABSENT or now is ABSENT or not is_assigned:
                return slot.path
        for path, entries, before in reach.attributes:
            for key in [*before, *entries]:
                is_watched = (id(entries), key) in reach.slots
                if not (is_watched or is_same(before.get(key, ABSENT), entries.get(key, ABSENT))):
                    return f"{path}.{key}"
        paths = [summary.path for summary in reach.summaries if summary.has_changed()]
        paths += [path for path, array in reach.arrays.items() if self.tape.blocks.known(array)]
        return paths[0] if paths else None

    def at_line_that_changes(self, path: str, refusal: Refusal) -> Refusal:
        """The refusal, moved to the user's line that assigns to what a path ends in, or else names it."""
        name = path.partition(" (of ")[0].partition("[")[0].rpartition(".")[2]
        for stores in True, False:
            for file, line in uses_of(name, self._users_codes, stores):
                return refusal._replace(file=file, line=line)
        return refusal

    def withdraw_stand_ins(self) -> None:
        """Give the slots their numbers back."""
        self.tape.numbers.thread = None
        self.reach.values.withdraw_stand_ins()
        for slot in self.reach.slots.values():
            slot.withdraw_stand_ins()

    def close(self) -> None:
        """Leave everything as a plain call would have, and hold no cycle."""
        self.withdraw_stand_ins()
        for outside in self.reach.tensors.values():
            outside.restore()
        self._agenda.clear()
        self.tape.values = self.tape.numbers.values = None
        self.reach.script.lines.clear()

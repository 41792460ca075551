"""A compiled function for a run that must give the same bits after it is killed and resumed.

A replay agrees with a plain call only to rounding. So which of the two a call gets must not depend on what
this process happens to have traced before. The calls come in rounds, such as epochs, between which a run may
resume. A round's first call is plain: in a fresh process it may set things up. The next few are traced if
need be, undone and replayed. After them a fresh process and an old one hold the same program. Once that no
longer suits a call of the usual shapes, the rest of the round runs plain.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Hashable
from typing import Any

from autograd.compiler.compiled import CALLS_FOR_A_TRACE, Compiled, _signature, _tracing
from autograd.compiler.refusal import Refusal
from autograd.compiler.script import MISS

SETTLING_CALLS = 3  # a number that changes with each call is seen to do so by then


class Steady(Compiled):
    """Holds one program, for the shapes that each round begins with.

    Args:
        function: what to call.
        notes: plain data, which `end_round` updates. A resumed run must be given them as they then were.
        quiet: give no warning when it gives up.
    """

    _usual: Hashable  # the signature of this round's calls
    _has_stopped: bool

    def __init__(self, function: Callable[..., Any], notes: dict[str, Any], quiet: bool) -> None:
        super().__init__(function, same_bits=True, quiet=quiet)
        self._notes = notes
        self._begin_round()

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        self._calls += 1
        if self._calls == 1:
            self._usual = _signature(args, kwargs)
        if not self._calls or self._has_stopped or self._must_run_plain() or sys.getprofile() is not None:
            return self.__wrapped__(*args, **kwargs)
        if self._replays and (result := self._replays[0].run(args, kwargs)) is not MISS:
            self._hits += 1
            return result
        if _signature(args, kwargs) == self._usual:
            result = self._retrace(args, kwargs) if self._calls <= SETTLING_CALLS else MISS
            self._has_stopped = result is MISS or not self._replays
            self._hits += not self._has_stopped
            if result is not MISS:
                return result
        return self.__wrapped__(*args, **kwargs)

    def end_round(self) -> None:
        """Give up for good if most of the round ran plain, or if a short one needed a program of its own."""
        if self._habits is not None and not self._notes.get("has_given_up"):
            learnt = self._habits.notes()
            is_repinned = self._notes.get("pins", learnt["pins"]) != learnt["pins"]
            if 2 * self._hits < self._calls or (is_repinned and self._calls < CALLS_FOR_A_TRACE):
                learnt = {"has_given_up": True}
                self._notes.clear()
                self._report((self._failures and self._refusal) or self._unsteadiness())
            self._notes.update(learnt)
        self._begin_round()

    def _begin_round(self) -> None:
        self._calls, self._hits = -1, 0  # the plain call that opens a round is number 0
        self._usual = None
        self._has_stopped = self._notes.get("has_given_up", False)

    def _unsteadiness(self) -> Refusal:
        cause = "its shapes, its branches or its state keep changing"
        return Refusal.at_definition(self.__wrapped__, cause, "pad to one shape, and keep state in tensors")

    def _retrace(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        from autograd.compiler.slots import Habits  # which loads LLVM

        self._replays = []
        if self._calls == 1 or self._habits is None:  # know no more than a fresh process would
            self._habits = Habits.from_notes(self._notes)
        with _tracing:  # wait for another thread's trace, rather than run plain
            return self._trace(args, kwargs)

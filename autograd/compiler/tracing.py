"""One traced call: it really runs, under a tape and a watch, and leaves a replay or the reason for none."""

from __future__ import annotations

import collections
import gc
import sys
from collections.abc import Callable
from typing import Any

from autograd.compiler.numbers import NUMBER_TYPES, plain
from autograd.compiler.refusal import Refusal, Unsupported
from autograd.compiler.replay import Replay, ReplayWriter, put_back
from autograd.compiler.slots import Change, Habits
from autograd.compiler.strays import replace_strays
from autograd.compiler.tape import Tape
from autograd.compiler.watch import Watch
from autograd.core import dtypes
from autograd.core.modes import setting, state
from autograd.core.tensor_base import TensorBase, ValueBase
from autograd.kernels.codegen.trace import Untraceable
from autograd.kernels.runtime.interrupts import deferring_interrupts


class TracedCall:
    """Calls a function once, and learns from that.

    Attributes:
        replay: what repeats the call, or None.
        refusal: why there is no replay. If there is neither, the next trace knows better what varies.
        is_certain: the refusal is for what the code does, and not for setting up its state.
        is_undone: all that the call did has been taken back.
    """

    def __init__(self, name: str, function: Callable[..., Any], habits: Habits, undoes: bool) -> None:
        self._name, self._function, self._habits, self._undoes = name, function, habits, undoes
        self.replay: Replay | None = None
        self.refusal: Refusal | None = None
        self.is_certain = self.is_undone = False

    def run(self, args: list[Any], kwargs: dict[str, Any]) -> Any:
        """What the function gives or raises."""
        tape, results = Tape(keeps_originals=self._undoes), []
        watch = Watch(tape, self._habits)
        try:
            with setting("observers", (tape,)):
                modes = _guard_modes(tape)
                watch.begin(self._function, args, kwargs)
                results.append(self._watched(watch, args, kwargs))
                if modes != (state.grad_enabled, dtypes.get_default_dtype()):
                    self._refuse("it leaves grad mode or the default dtype changed", "change it back")
                self.refusal, self.is_certain = tape.refusal or self.refusal, tape.refusal is not None
                if self.refusal is None:
                    self._conclude(watch, results[0])
        finally:
            with deferring_interrupts():
                tape.stop()
                watch.close()
                tape.number_buffers.clear()
                replace_strays(tape.numbers)
        return plain(results[0]) if isinstance(results[0], tuple) else results[0]

    def _watched(self, watch: Watch, args: list[Any], kwargs: dict[str, Any]) -> Any:
        was_collecting = gc.isenabled()
        try:
            gc.disable()  # the finalizers of unrelated garbage would pass for part of the call
            watch.tape.start()
            sys.setprofile(watch)
            return self._function(*args, **kwargs)
        finally:
            was_watching = sys.getprofile() is watch
            sys.setprofile(None)
            watch.tape.stop()
            watch.tape.attentions.settle(is_over=True)
            if was_collecting:
                gc.enable()
            if not was_watching:  # Python drops a profile function that an interrupt has hit
                self._refuse("its trace was interrupted", "let errors end the call")

    def _refuse(self, cause: str, remedy: str) -> None:
        self.refusal = Refusal.at_definition(self._function, cause, remedy)

    def _conclude(self, watch: Watch, result: Any) -> None:
        changes = watch.changes()
        self._habits.varying |= {slot.path for slot, _ in changes}
        self._habits.note_pins(watch.tape.numbers.pins)
        if path := watch.side_effect(changes):
            cause, remedy = f"it changes {path}", "keep that in a tensor or a number, or change it outside"
            refusal = Refusal.at_definition(self._function, cause, remedy)
            self.refusal = watch.at_line_that_changes(path, refusal)
            return
        try:
            if not any(map(_should_have_varied, changes)):
                self.replay = ReplayWriter(watch.reach).write(self._name, result, changes)
        except Unsupported as error:
            return self._refuse(*error.args)
        except Untraceable as error:
            return self._refuse(str(error), "use tensors of another kind")
        if self._undoes and (self.replay or _can_be_undone(watch)):
            _undo(watch, changes)
            self.is_undone = True


def _guard_modes(tape: Tape) -> tuple[Any, ...]:
    script, enabled, dtype = tape.script, state.grad_enabled, dtypes.get_default_dtype()
    script.require(f"{script.constant(state)}.grad_enabled is {enabled}", f"grad_enabled is {enabled}")
    is_default = f"{script.constant(dtypes)}._default is {script.constant(dtype)}"
    script.require(is_default, f"the default dtype is {dtype}")
    return enabled, dtype


def _should_have_varied(change: Change) -> bool:
    """Whether the guard of a slot's old value would never hold again."""
    value = change.slot.value
    can_vary = type(value) in NUMBER_TYPES or isinstance(value, (TensorBase, ValueBase, tuple, list, dict))
    return can_vary and not change.slot.varies


def _can_be_undone(watch: Watch) -> bool:
    try:
        ReplayWriter(watch.reach).check_tensors()
    except Unsupported:
        return False
    return True


def _undo(watch: Watch, changes: list[Change]) -> None:
    for slot, _ in changes:
        slot.put(slot.value)
    for outside in watch.reach.tensors.values():
        outside.undo()
    put_back((), collections.Counter(generator for generator, _ in watch.tape.seeds))

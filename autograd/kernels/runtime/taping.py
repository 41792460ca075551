"""Where the engine finds the tape of a call that is being compiled (`autograd/compiler/tape.py`)."""

from __future__ import annotations

import os
import threading
from threading import get_ident
from typing import Any

MOVE_IT_OUT = "move that out of the compiled function"

tapes: dict[int, Any] = {}  # by thread. It is nearly always empty, which is quick to test.
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=tapes.clear)


def lock_for_one_process() -> threading.RLock:
    """A lock that is free in a forked child, which lacks the thread that may have held it."""
    lock: Any = threading.RLock()
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=lock._at_fork_reinit)
    return lock


def current_tape() -> Any:
    """This thread's tape, or None."""
    return tapes.get(get_ident()) if tapes else None


def is_set(flag: Any) -> bool:
    """`bool` of an array that a kernel has written, for a plan to branch on. A replay checks the answer."""
    return tape.truth(flag) if tapes and (tape := current_tape()) else bool(flag)


def is_steady(weight: Any) -> bool:
    """Whether a call is being compiled that will keep what formulas make of this array alone."""
    return bool(tapes and (tape := current_tape()) and tape.is_steady(tape.blocks.known(weight)))


def is_stand_in(x: Any) -> bool:
    """Whether this stands for a number that varies between compiled calls (`compiler/numbers.py`)."""
    return type(x) is not x.__class__ and isinstance(x, (float, int))


def refuse(cause: str, remedy: str = MOVE_IT_OUT) -> None:
    """What is happening cannot be replayed. If a call is being compiled, it will run plain."""
    if tape := current_tape():
        tape.refuse(cause, remedy)

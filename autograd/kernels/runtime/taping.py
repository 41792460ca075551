"""Where the engine finds the tape of a call that is being compiled (`autograd/compiler/tape.py`)."""

from threading import get_ident
from typing import Any

tapes: dict[int, Any] = {}  # by thread. It is nearly always empty, which is quick to test.


def current_tape() -> Any:
    """This thread's tape, or None."""
    return tapes.get(get_ident()) if tapes else None


def refuse(cause: str, remedy: str = "move that out of the compiled function") -> None:
    """What is happening cannot be replayed. If a call is being compiled, it will run plain."""
    if tape := current_tape():
        tape.refuse(cause, remedy)

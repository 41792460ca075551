"""Ctrl-C in the `numbagrad` command: one line and status 130, whenever it comes.

Python imports the package before any of the command's code, and that takes a while. So the package imports
this module first. In any other program it does nothing.
"""

import contextlib
import os
import signal
import sys
from collections.abc import Iterator
from types import FrameType

STATUS = 130


def _is_the_command() -> bool:
    program = sys.argv[0] if sys.argv else ""
    if program == "-m":  # Python is still looking for the module, whose name is just before the arguments
        return sys.orig_argv[-len(sys.argv)] in ("numbagrad", "-mnumbagrad")
    return os.path.basename(program) in ("numbagrad", "numbagrad.exe")


def _leave(*_: object) -> None:
    """Stop without unwinding. No file suffers, since a run may be killed at any moment."""
    os.write(2, b"numbagrad: interrupted\n")
    os._exit(STATUS)


def leave_to_python() -> None:
    """From now on Ctrl-C is a `KeyboardInterrupt`, as in any program."""
    if signal.getsignal(signal.SIGINT) is _leave:
        signal.signal(signal.SIGINT, signal.default_int_handler)


@contextlib.contextmanager
def unwinding() -> Iterator[None]:
    """In this block Ctrl-C is a `KeyboardInterrupt`, whatever the code that it lands in makes of that."""
    if signal.getsignal(signal.SIGINT) is not _leave:
        yield
        return
    pressed, show = False, sys.unraisablehook

    def interrupt(number: int, frame: FrameType | None) -> None:
        nonlocal pressed
        pressed = True
        raise KeyboardInterrupt

    # A finalizer or a callback from C drops the exception.
    sys.unraisablehook = lambda lost: _leave() if lost.exc_type is KeyboardInterrupt else show(lost)
    try:
        signal.signal(signal.SIGINT, interrupt)
        yield
    except Exception:
        if pressed:  # an extension module that is loading turns it into an ImportError
            raise KeyboardInterrupt from None
        raise
    finally:
        signal.signal(signal.SIGINT, _leave)
        sys.unraisablehook = show


if _is_the_command() and signal.getsignal(signal.SIGINT) is signal.default_int_handler:
    signal.signal(signal.SIGINT, _leave)

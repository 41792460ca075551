"""Ctrl-C while code compiles. This module loads without numba.

LLVM calls back into Python, and an exception that is raised there is printed and forgotten. So are those in
finalizers, of which a compilation runs thousands. And numba is not made to be left half imported.
"""

import contextlib
import signal
import threading
from collections.abc import Callable, Iterator
from types import FrameType


@contextlib.contextmanager
def deferring_interrupts() -> Iterator[Callable[[], None]]:
    """Let Ctrl-C take effect at the end of the block, or when the block calls the function that it is given.

    A second Ctrl-C is also passed on at once.
    """
    handler = signal.getsignal(signal.SIGINT)
    if not callable(handler) or threading.current_thread() is not threading.main_thread():
        yield lambda: None  # no Python code runs in this thread on a Ctrl-C
        return
    pressed = False

    def defer(number: int, frame: FrameType | None) -> None:
        nonlocal pressed
        if pressed:
            handler(number, frame)
        pressed = True

    def deliver() -> None:
        nonlocal pressed
        if pressed and threading.current_thread() is threading.main_thread():
            pressed = False
            handler(signal.SIGINT, None)

    try:
        signal.signal(signal.SIGINT, defer)
        yield deliver
    finally:
        signal.signal(signal.SIGINT, handler)
        deliver()

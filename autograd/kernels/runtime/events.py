"""What the compiler tells the rest of the program. This module loads without numba."""

import time
from collections.abc import Callable

LOADED_AT = time.time()  # no kernel's source was imported before this

_listeners: list[Callable[[str], object]] = []


def on_compile(listener: Callable[[str], object]) -> Callable[[], None]:
    """Call `listener(kernel_name)` whenever a kernel is not in the disk cache and starts to compile.

    Returns a function that removes the listener.
    """
    _listeners.append(listener)
    return lambda: _listeners.remove(listener)


def announce_compilation(name: str) -> None:
    """Tell the listeners that `name` is about to be compiled."""
    for listener in tuple(_listeners):
        listener(name)

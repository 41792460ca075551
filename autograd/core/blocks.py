"""`with` blocks that undo their changes even if Ctrl-C comes just as they end.

Python raises KeyboardInterrupt between the instructions of Python code, so an `__exit__` that is written in
Python can be cut off before its first line. Built-in code is never cut off. `io.IOBase` has a built-in
`__exit__` that does nothing but call `close`, and a `partial` of `setattr` is built-in code too.
"""

from __future__ import annotations

import io
import operator
from collections import deque
from collections.abc import Callable
from functools import partial
from typing import Any

Step = Callable[[], Any]


def restorer(owner: Any, field: str) -> Step:
    """A step that gives an attribute back the value that it has now."""
    return partial(setattr, owner, field, getattr(owner, field))


def in_turn(steps: list[Step]) -> Step:
    """One step that takes these, with no Python code between them. It can be taken once."""
    return partial(deque, map(operator.call, steps), 0)


class Reversible(io.IOBase):
    """A block that makes its changes in `begin`, and ends with the steps that `undoing` listed before."""

    closed = True  # or the garbage collector would call `close` too
    close: Step

    def undoing(self) -> list[Step]:
        """The steps that end the block. Those that must not be cut off are built-in, and come first."""
        raise NotImplementedError

    def begin(self) -> Any:
        """Make the changes, and return what `as` names."""

    def __enter__(self) -> Any:
        self.close = in_turn(self.undoing())
        try:
            return self.begin()
        except BaseException:
            self.close()
            raise

"""Why a call runs plain, and which of the user's lines is the cause."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any, NamedTuple

from autograd.compiler.authors import is_ours, is_users


class CompileError(RuntimeError):
    """A function that was compiled with `fullgraph=True` cannot be captured."""


class CompileWarning(UserWarning):
    """A compiled function cannot be captured, and runs plain."""


class Unsupported(Exception):
    """The cause and the remedy, for a call that has ended and turns out not to be replayable."""


class Refusal(NamedTuple):
    """What cannot be captured, what to change, and where."""

    cause: str
    remedy: str
    file: str
    line: int

    @staticmethod
    def here(cause: str, remedy: str) -> Refusal:
        """At the line of the user's code that is running."""
        frame = sys._getframe()
        while frame.f_back and not is_users(frame):
            frame = frame.f_back
        return Refusal(cause, remedy, frame.f_code.co_filename, frame.f_lineno)

    @staticmethod
    def at_definition(function: Callable[..., Any], cause: str, remedy: str) -> Refusal:
        """At the first line of a function or a `forward`, or at its call if it is not the user's."""
        code = getattr(getattr(function, "forward", function), "__code__", None)
        if code is None or is_ours(code):
            return Refusal.here(cause, remedy)
        return Refusal(cause, remedy, code.co_filename, code.co_firstlineno)

    def __str__(self) -> str:
        return f"{self.file}:{self.line}: {self.cause}: {self.remedy}"

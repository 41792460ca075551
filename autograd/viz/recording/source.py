"""Where in the user's program an op ran, and what the program calls its tensors."""

from __future__ import annotations

import dis
import functools
import inspect
import linecache
import os
import sys
from collections.abc import Iterator
from types import CodeType, FrameType
from typing import Any, NamedTuple

_NOT_THE_USERS = {"autograd", "nn", "optim", "numpy", "contextlib", "functools"}
_STORES = ("STORE_FAST", "STORE_NAME", "STORE_GLOBAL", "STORE_DEREF")


class Site(NamedTuple):
    """One instruction of a program."""

    code: CodeType
    offset: int
    line: int

    def __str__(self) -> str:
        # A notebook's cell has a made-up file name, and its shell knows a better one.
        shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
        cell = shell and shell.compile.format_code_name(self.code.co_filename)
        return f"{cell[1] if cell else os.path.basename(self.code.co_filename)}:{self.line}"

    @property
    def text(self) -> str:
        """The source line, if there is a file or a notebook cell to read it from."""
        return linecache.getline(self.code.co_filename, self.line).strip()

    @property
    def variable(self) -> str | None:
        """The variable that the instruction's result is assigned to."""
        return _variable_stored(self.code, self.offset)


@functools.lru_cache(1024)
def _variable_stored(code: CodeType, offset: int) -> str | None:
    following = next((step for step in dis.get_instructions(code) if step.offset > offset), None)
    if following is None or not following.opname.startswith(_STORES):
        return None
    # From Python 3.13, one instruction may store a variable and go on to a second.
    return following.argval[0] if isinstance(following.argval, tuple) else following.argval


@functools.cache
def _is_the_users(module: str) -> bool:
    """The ready-made models count as the user's: their lines say more than `model(x)` does."""
    return module.partition(".")[0] not in _NOT_THE_USERS or module.startswith("nn.models")


def _frames() -> Iterator[tuple[FrameType, str]]:
    frame: FrameType | None = sys._getframe(2)  # the caller would make a cycle by holding its own frame
    while frame is not None:
        yield frame, frame.f_globals.get("__name__") or ""
        frame = frame.f_back


def _users_frame() -> FrameType | None:
    for frame, module in _frames():
        if _is_the_users(module):
            return frame
    return None


def current_site() -> Site | None:
    """The user's instruction that is running now."""
    return _site_of(_users_frame())


def block_site() -> Site | None:
    """The instruction that is running now in a ready-made layer, unless the user's code has run since."""
    for frame, module in _frames():
        if _is_the_users(module):
            break
        if module.startswith("nn.layers.") and module != "nn.layers.containers":  # those only pass a call on
            return _site_of(frame)
    return None


def _site_of(frame: FrameType | None) -> Site | None:
    return None if frame is None else Site(frame.f_code, frame.f_lasti, frame.f_lineno)


def callers_variables() -> dict[str, Any]:
    """The variables that the calling line of the user's program can see, the innermost first."""
    frame = _users_frame()
    variables: dict[str, Any] = {}
    for scope in (_locals(frame), frame.f_globals) if frame else ():
        for name, value in list(scope.items()):
            if name.isidentifier() and not name.startswith("_"):
                variables.setdefault(name, value)
    return variables


def _locals(frame: FrameType) -> dict[str, Any]:
    """Before Python 3.13, reading these leaves a copy on a function's frame, which would keep them alive."""
    scope = frame.f_locals
    variables = dict(scope)
    is_copy = type(scope) is dict and frame.f_code.co_flags & inspect.CO_OPTIMIZED
    if is_copy and sys.getrefcount(scope) <= 3:  # with more, the user holds it too, from `locals()`
        scope.clear()
    return variables

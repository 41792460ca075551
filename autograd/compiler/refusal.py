"""Why a call runs plain, and which of the user's lines is the cause."""

from __future__ import annotations

import functools
import os
import sys
from pathlib import Path
from types import CodeType, FrameType
from typing import NamedTuple

_ROOT = Path(__file__).parents[2]
_LIBRARY = tuple(f"{_ROOT / package}{os.sep}" for package in ("autograd", "nn", "numbagrad", "optim"))
_LIBRARY_MODULES = frozenset({"autograd", "nn", "numbagrad", "optim"})
BACKGROUND = sys.stdlib_module_names | {"llvmlite", "numba", "numpy", "scipy"}


class CompileError(RuntimeError):
    """A function that was compiled with `fullgraph=True` cannot be captured."""


class CompileWarning(UserWarning):
    """A compiled function cannot be captured, and runs plain."""


def is_ours(code: CodeType) -> bool:
    """Whether this code is numbagrad's."""
    return code.co_filename.startswith(_LIBRARY)


@functools.cache
def is_our_class(cls: type) -> bool:
    """Whether numbagrad defines this very class."""
    return package_of(cls.__module__) in _LIBRARY_MODULES


def package_of(module: object) -> str:
    """The first part of a module's name."""
    return str(module).partition(".")[0]


def is_background(frame: FrameType) -> bool:
    """Whether a frame runs Python's own library or NumPy, which act for whoever called them."""
    return package_of(frame.f_globals.get("__name__")) in BACKGROUND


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
        while frame.f_back and (is_ours(frame.f_code) or is_background(frame)):
            frame = frame.f_back
        return Refusal(cause, remedy, frame.f_code.co_filename, frame.f_lineno)

    def __str__(self) -> str:
        return f"{self.file}:{self.line}: {self.cause}: {self.remedy}"

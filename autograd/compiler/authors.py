"""Whose code is running: numbagrad's, the background's (Python's own library and NumPy), or the user's."""

from __future__ import annotations

import os
import sys
from types import CodeType, FrameType

OURS = frozenset({"autograd", "nn", "numbagrad", "optim"})
BACKGROUND = sys.stdlib_module_names | {"llvmlite", "numba", "numpy", "scipy"}
_DELEGATES = BACKGROUND - {"weakref", "_weakrefset"}  # whose callbacks run wherever an object happens to die
# As Python spells it in code's file names, which on Windows may mix both kinds of slash.
_ROOT = __file__.rpartition(os.path.join("autograd", "compiler"))[0]
_OUR_FOLDERS = tuple(f"{_ROOT}{package}{os.sep}" for package in OURS)


def package_of(module: object) -> str:
    """The first part of a module's name."""
    return str(module).partition(".")[0]


def package_running(frame: FrameType) -> str:
    """The package that a frame's code is from."""
    return package_of(frame.f_globals.get("__name__"))


def is_ours(code: CodeType) -> bool:
    """Whether this code is numbagrad's."""
    return code.co_filename.startswith(_OUR_FOLDERS)


def is_users(frame: FrameType) -> bool:
    """Whether a frame runs the user's own code."""
    return not is_ours(frame.f_code) and package_running(frame) not in BACKGROUND


def acts_for_the_user(frame: FrameType) -> bool:
    """Whether a frame is the user's. The background acts for whoever called it."""
    while frame.f_back and package_running(frame) in _DELEGATES:
        frame = frame.f_back
    return is_users(frame)


def is_users_class(cls: type) -> bool:
    """Whether the user defines this very class."""
    package = package_of(cls.__module__)
    return package not in OURS and package not in BACKGROUND


def derives_from_ours(cls: type) -> bool:
    """Whether numbagrad defines this class or one of its bases."""
    return any(package_of(base.__module__) in OURS for base in cls.__mro__)

"""The disk cache, in the form that numba uses."""

import contextlib
import hashlib
import inspect
import pickle
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
import numpy as np
from numba.core import compiler, serialize

from autograd.kernels.runtime import cache, events
from autograd.kernels.vectors import target


def _captured(function: Any) -> list[Any]:
    """The values in a function's closure, with plain functions in place of compiled ones and intrinsics."""
    values = [cell.cell_contents for cell in function.__closure__ or ()]
    return [getattr(value, "py_func", None) or getattr(value, "_defn", value) for value in values]


def _source_files(value: Any) -> set[Path]:
    if not inspect.isfunction(value):
        return set()
    return {Path(value.__code__.co_filename)}.union(*map(_source_files, _captured(value)))


def _describe(value: Any) -> str:
    """What tells a function from the others in its file, or the text of a captured value."""
    if not inspect.isfunction(value):
        return repr(value.tolist() if isinstance(value, np.ndarray) else value)
    captured, code = [_describe(item) for item in _captured(value)], value.__code__
    constants = [constant for constant in code.co_consts if not inspect.iscode(constant)]
    body = code.co_firstlineno, code.co_code, code.co_names, constants
    return f"{value.__module__}.{code.co_qualname}: {body} with {captured}"


def name_uniquely(function: Callable[..., Any]) -> Callable[..., Any]:
    """Give functions from one factory names of their own: numba links compiled code by name."""
    if function.__closure__ or function.__name__ == "<lambda>":
        function.__qualname__ += "_" + hashlib.sha256(_describe(function).encode()).hexdigest()[:12]
    return function


class DiskCache:
    """The cache of one function, with the two methods that numba calls around a compilation."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function
        self.file_name: str | None = None  # of the compilation under way; numba runs one at a time

    def _name(self, signature: Any, context: Any) -> str:
        key = (
            cache.source_hashes(*_source_files(self.function)),
            _describe(self.function),
            str(signature),
            numba.__version__,
            context.codegen().magic_tuple(),
            target.DESCRIPTION,
            (int(numba.config.OPT), numba.config.BOUNDSCHECK, numba.config.LOOP_VECTORIZE),
        )
        return cache.file_name(self.function.__name__, key)

    def load_overload(self, signature: Any, context: Any) -> Any:
        """The compiled function, or None if numba has to compile it."""
        self.file_name = None
        with contextlib.suppress(OSError):
            self.file_name = self._name(signature, context)
        if self.file_name and (payload := cache.read(self.file_name)):
            return compiler.CompileResult._rebuild(context, *pickle.loads(payload))
        events.announce_compilation(self.function.__name__)
        return None

    def save_overload(self, signature: Any, result: Any) -> None:
        """Keep a compiled function."""
        if self.file_name and not result.library.has_dynamic_globals:
            cache.write(self.file_name, serialize.dumps(result._reduce()))

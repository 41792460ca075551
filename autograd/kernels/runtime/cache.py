"""Compiled code on disk: one file for each kernel and signature, named by a hash of all that shaped it.

numba's own cache misses edits to callees in other files, and fails on a damaged or read-only folder. Here
a stale file is never looked for, a damaged one fails its checksum, and files appear whole or not at all.
"""

import contextlib
import functools
import hashlib
import inspect
import os
import pickle
import re
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import llvmlite
import numba
import numpy as np
from numba.core import compiler, serialize

from autograd.kernels.runtime import events

MOST_FILES = 4000  # beyond this, the oldest are deleted

_KERNELS = Path(__file__).parents[1]
_IMPORT = re.compile(r"^[ \t]*(?:from (\S+) )?import (\([^)]*\)|.*)", re.MULTILINE)
_VERSIONED = sys.stdlib_module_names | {"llvmlite", "numba", "numpy"}  # a version stands for their source
_VERSIONS = (sys.version, numba.__version__, llvmlite.__version__, np.__version__)


def folders() -> list[Path]:
    """Where compiled code is kept, in order of preference."""
    if chosen := os.environ.get("NUMBAGRAD_CACHE_DIR"):
        return [Path(chosen)]
    home = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"))
    return [folder for folder in (home / "numbagrad", _KERNELS / "__pycache__") if folder.is_absolute()]


def _files_of(module: str, importer: Path) -> list[Path]:
    """The source of a module that `importer` names, found without importing it."""
    dots = len(module) - len(module.lstrip("."))
    first, *rest = module[dots:].split(".")
    if dots:
        stems = [importer.parents[dots - 1].joinpath(first, *rest)]
    elif first in _VERSIONED or first not in sys.modules:
        stems = []
    elif hasattr(package := sys.modules[first], "__path__"):
        stems = [Path(folder, *rest) for folder in package.__path__]
    else:
        stems = [Path(getattr(package, "__file__", None) or first).with_suffix("")]
    return [file for stem in stems for file in (Path(f"{stem}.py"), stem / "__init__.py") if file.is_file()]


@functools.cache
def _read(file: Path) -> tuple[bytes, set[Path]]:
    """A source file's hash, and the files that it imports, wherever they lie."""
    text = file.read_bytes()
    if events.LOADED_AT < file.stat().st_mtime <= time.time():
        raise OSError(f"{file} was edited while running, so the loaded code may differ from it")
    modules = set()
    for source, names in _IMPORT.findall(text.decode(errors="replace")):
        prefix = source if source.endswith(".") or not source else f"{source}."
        modules |= {source, *(prefix + name for name in re.findall(r"\w[\w.]*", names))}
    return hashlib.sha256(text).digest(), {found for name in modules for found in _files_of(name, file)}


def _captured(function: Any) -> list[Any]:
    """The values in a function's closure, with plain functions in place of compiled ones and intrinsics."""
    values = [cell.cell_contents for cell in function.__closure__ or ()]
    return [getattr(value, "py_func", None) or getattr(value, "_defn", value) for value in values]


def _source_files(value: Any) -> set[Path]:
    if not inspect.isfunction(value):
        return set()
    return {Path(value.__code__.co_filename)}.union(*map(_source_files, _captured(value)))


def _source_hashes(function: Callable[..., Any]) -> list[bytes]:
    found: set[Path] = set()
    pending = _source_files(function)
    while pending:
        found |= pending
        pending = {imported for source in pending for imported in _read(source)[1]} - found
    return sorted(_read(source)[0] for source in found)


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
            _source_hashes(self.function),
            _describe(self.function),
            str(signature),
            _VERSIONS,
            context.codegen().magic_tuple(),
            (int(numba.config.OPT), numba.config.BOUNDSCHECK, numba.config.LOOP_VECTORIZE),
        )
        digest = hashlib.sha256(repr(key).encode()).hexdigest()
        return f"{self.function.__name__.strip('<_>')}-{digest[:32]}.kernel"

    def load_overload(self, signature: Any, context: Any) -> Any:
        """The compiled function, or None if numba has to compile it."""
        self.file_name = None
        with contextlib.suppress(OSError):
            self.file_name = self._name(signature, context)
        for folder in folders() if self.file_name else []:
            with contextlib.suppress(OSError):
                content = (folder / str(self.file_name)).read_bytes()
                if content[:32] == self._checksum(content[32:]):
                    return compiler.CompileResult._rebuild(context, *pickle.loads(content[32:]))
        events.announce_compilation(self.function.__name__)
        return None

    def save_overload(self, signature: Any, result: Any) -> None:
        """Keep a compiled function in the first folder that can be written to, if there is one."""
        if not self.file_name or result.library.has_dynamic_globals:
            return
        payload = serialize.dumps(result._reduce())
        for folder in folders():
            with contextlib.suppress(OSError):
                folder.mkdir(parents=True, exist_ok=True)
                with tempfile.TemporaryDirectory(dir=folder) as scratch:
                    draft = Path(scratch, "draft")
                    draft.write_bytes(self._checksum(payload) + payload)
                    draft.replace(folder / self.file_name)
                _prune(folder)
                return

    def _checksum(self, payload: bytes) -> bytes:
        return hashlib.sha256(str(self.file_name).encode() + payload).digest()


def _prune(folder: Path) -> None:
    files = [name for name in os.listdir(folder) if name.endswith(".kernel")]
    if len(files) > MOST_FILES:
        for name in sorted(files, key=lambda name: (folder / name).stat().st_mtime)[: len(files) // 2]:
            (folder / name).unlink(missing_ok=True)

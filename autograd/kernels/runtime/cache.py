"""Compiled code on disk: one file for each kernel and signature, named by a hash of all that shaped it.

numba's own cache misses edits to callees in other files, and fails on a damaged or read-only folder. Here
a stale file is never looked for, a damaged one fails its checksum, and files appear whole or not at all.
"""

import contextlib
import functools
import hashlib
import os
import re
import sys
import tempfile
import time
from pathlib import Path

import llvmlite
import numpy as np

from autograd.kernels.runtime import events

MOST_FILES = 20_000  # beyond this, the oldest are deleted

_KERNELS = Path(__file__).parents[1]
_IMPORT = re.compile(r"^[ \t]*(?:from (\S+) )?import (\([^)]*\)|.*)", re.MULTILINE)
_VERSIONED = sys.stdlib_module_names | {"llvmlite", "numba", "numpy"}  # a version stands for their source
_VERSIONS = (sys.version, llvmlite.__version__, np.__version__)


def folders() -> list[Path]:
    """Where compiled code is kept, in order of preference."""
    if chosen := os.environ.get("NUMBAGRAD_CACHE_DIR"):
        return [Path(chosen)]
    home = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"))
    return [folder for folder in (home / "numbagrad", _KERNELS / "__pycache__") if folder.is_absolute()]


def _files_of(module: str, importer: Path) -> list[str]:
    """The source of a module that `importer` names, found without importing it."""
    dots = len(module) - len(module.lstrip("."))
    first, *rest = module[dots:].split(".")
    if dots:
        stems = [os.path.join(importer.parents[dots - 1], first, *rest)]
    elif first in _VERSIONED or first not in sys.modules:
        return []
    elif hasattr(package := sys.modules[first], "__path__"):
        stems = [os.path.join(folder, *rest) for folder in package.__path__]
    else:
        stems = [os.path.splitext(getattr(package, "__file__", None) or first)[0]]
    return [file for stem in stems for file in (f"{stem}.py", f"{stem}/__init__.py") if os.path.isfile(file)]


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
    return hashlib.sha256(text).digest(), {Path(x) for name in modules for x in _files_of(name, file)}


def source_hashes(*files: Path) -> list[bytes]:
    """The hashes of some source files and of all that they import. Raises OSError if one is not as loaded."""
    found: set[Path] = set()
    pending = set(files)
    while pending:
        found |= pending
        pending = {imported for source in pending for imported in _read(source)[1]} - found
    return sorted(_read(source)[0] for source in found)


def file_name(name: str, key: object) -> str:
    """The file for the code that `key` describes."""
    digest = hashlib.sha256(repr((key, _VERSIONS)).encode()).hexdigest()
    return f"{name.strip('<_>')}-{digest[:32]}.kernel"


def _checksum(name: str, payload: bytes) -> bytes:
    return hashlib.sha256(name.encode() + payload).digest()


def read(name: str) -> bytes | None:
    """What was stored under a file name, if it is there and whole."""
    for folder in folders():
        with contextlib.suppress(OSError):
            content = (folder / name).read_bytes()
            if content[:32] == _checksum(name, content[32:]):
                return content[32:]
    return None


def write(name: str, payload: bytes) -> None:
    """Store code in the first folder that can be written to, if there is one."""
    for folder in folders():
        with contextlib.suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=folder) as scratch:
                draft = Path(scratch, "draft")
                draft.write_bytes(_checksum(name, payload) + payload)
                draft.replace(folder / name)
            _prune(folder)
            return


@functools.cache  # once in a process: listing the files takes as long as compiling one
def _prune(folder: Path) -> None:
    files = [name for name in os.listdir(folder) if name.endswith(".kernel")]
    if len(files) > MOST_FILES:
        for name in sorted(files, key=lambda name: (folder / name).stat().st_mtime)[: len(files) // 2]:
            (folder / name).unlink(missing_ok=True)

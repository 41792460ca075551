"""The classes and functions that a pickle may name although the file is not trusted."""

import contextlib
import pickle
from collections.abc import Callable, Iterable, Iterator
from typing import Any

# A class or function, or one with the name under which files know it.
Entry = Callable[..., Any] | tuple[Callable[..., Any], str]

_safe: list[Entry] = []


class NeedsTrust(pickle.UnpicklingError, ValueError):
    """A file names a class or a function that could run code."""


def add_safe_globals(safe_globals: Iterable[Entry]) -> None:
    """Let `load` use these classes and functions. A pair `(class, "module.Name")` gives its name in files."""
    _safe.extend([entry for entry in safe_globals if _name_of(entry) and entry not in _safe])


def get_safe_globals() -> list[Entry]:
    """What `add_safe_globals` and `safe_globals` have allowed."""
    return list(_safe)


def clear_safe_globals() -> None:
    """Forget what `add_safe_globals` has allowed."""
    _safe.clear()


@contextlib.contextmanager
def safe_globals(safe_globals: Iterable[Entry]) -> Iterator[None]:
    """`add_safe_globals` for a `with` block."""
    added = [entry for entry in safe_globals if entry not in _safe]
    add_safe_globals(added)
    try:
        yield
    finally:
        _safe[:] = [entry for entry in _safe if entry not in added]


def allowed() -> dict[str, Callable[..., Any]]:
    """The safe globals by their names in files."""
    return {_name_of(entry): entry[0] if isinstance(entry, tuple) else entry for entry in _safe}


def _name_of(entry: Entry) -> str:
    if isinstance(entry, tuple):
        return entry[1]
    if not hasattr(entry, "__qualname__"):
        raise TypeError(f"a safe global is a class or a function, not {entry!r}")
    return f"{entry.__module__}.{entry.__qualname__}"

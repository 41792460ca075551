"""A program's own `nn`, `optim` or `autograd`, beside the packages of those names that numbagrad is made of.

`sys.modules` has one place for each name, and ours is in it. So the program's import statements are led to
its own module, which is loaded under another name.
"""

from __future__ import annotations

import builtins
import importlib.abc
import importlib.machinery
import importlib.util
import os
import sys
from types import ModuleType
from typing import Any

from autograd.compiler.authors import OURS, package_of

PREFIX = "own_"


class _Finder(importlib.abc.MetaPathFinder):
    def __init__(self, found: dict[str, importlib.machinery.ModuleSpec]) -> None:
        self.found = found

    def find_spec(self, name: str, path: Any, target: Any = None) -> importlib.machinery.ModuleSpec | None:
        spec = self.found.get(name.removeprefix(PREFIX)) if name.startswith(PREFIX) else None
        if spec is None:
            return None
        folders = spec.submodule_search_locations
        if spec.origin is not None:
            return importlib.util.spec_from_file_location(name, spec.origin)
        bare = importlib.machinery.ModuleSpec(name, None, is_package=True)  # a folder without `__init__.py`
        bare.submodule_search_locations = list(folders or ())
        return bare


def install() -> None:
    """If the program's folder has such a module, have the program import that one."""
    folder = os.path.abspath(sys.path[0])
    specs = {name: importlib.machinery.PathFinder.find_spec(name, [folder]) for name in OURS - {"numbagrad"}}
    found = {name: spec for name, spec in specs.items() if spec and spec.origin != sys.modules[name].__file__}
    if not found:
        return
    plain = builtins.__import__

    def redirected(
        name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0
    ) -> ModuleType:
        # Python's own calls, such as those of `pickle`, pass a list, and mean the name in `sys.modules`.
        is_statement = globals and not isinstance(fromlist, list)
        if not level and package_of(name) in found and is_statement:
            name = name if package_of(globals.get("__name__")) in OURS else PREFIX + name
        return plain(name, globals, locals, fromlist, level)

    sys.meta_path.insert(0, _Finder(found))
    builtins.__import__ = redirected

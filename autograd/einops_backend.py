"""einops on our tensors. It finds a backend among the subclasses of its own, so defining one is enough.

einops is slow to import, and optional. So the backend is defined once the program has imported einops.
"""

from __future__ import annotations

import importlib.abc
import importlib.machinery
import sys
from types import ModuleType
from typing import Any

import autograd as ag

_BACKENDS = "einops._backends"
_defined: list[type] = []  # `__subclasses__` does not keep a class alive


def _define(backends: ModuleType) -> None:
    class NumbagradBackend(backends.TorchBackend):  # type: ignore[name-defined]
        framework_name = "autograd"

        def __init__(self) -> None:
            self.torch = ag

    _defined.append(NumbagradBackend)


class _Watcher(importlib.abc.MetaPathFinder):
    def find_spec(self, name: str, path: Any, target: Any = None) -> importlib.machinery.ModuleSpec | None:
        spec = importlib.machinery.PathFinder.find_spec(name, path) if name == _BACKENDS else None
        if spec is not None and spec.loader is not None:
            run = spec.loader.exec_module

            def run_and_define(module: ModuleType) -> None:
                run(module)
                _define(module)

            spec.loader.exec_module = run_and_define  # type: ignore[method-assign]
        return spec


def install() -> None:
    """Define the backend now if einops is loaded, and else as soon as it is."""
    if _BACKENDS in sys.modules:
        _define(sys.modules[_BACKENDS])
    else:
        sys.meta_path.insert(0, _Watcher())

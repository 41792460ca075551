"""PyTorch's module paths as other names for ours: `numbagrad.nn.functional` is `nn.functional` itself.

Under an alias, whatever module can be reached as an attribute can be imported too.
"""

from __future__ import annotations

import importlib
import importlib.abc
import importlib.machinery
import sys
from collections.abc import Mapping
from types import ModuleType
from typing import Any

import autograd
import nn
import optim
from autograd import custom_function, finite_differences
from autograd.core import modes
from nn.utils import norm_hooks, parameters
from numbagrad import profiler, swa_utils

# In PyTorch each of these is both a module and a function. Importing it must not replace the function.
_ALSO_FUNCTIONS = {
    "autograd.gradcheck": finite_differences,
    "nn.utils.spectral_norm": norm_hooks,
    "nn.utils.weight_norm": norm_hooks,
}


_LOADED_LATE = {"distributions"}  # what `numbagrad.__getattr__` fetches from `nn`


def fill_in() -> None:
    """Put modules where PyTorch has them too. `swa_utils` needs `nn`, so it cannot lie in `optim` itself."""
    vars(autograd).update(function=custom_function, grad_mode=modes, profiler=profiler)
    vars(nn.utils).update(clip_grad=parameters, convert_parameters=parameters)
    vars(optim).update(swa_utils=swa_utils)


def child_module(parent: ModuleType, name: str) -> ModuleType | None:
    """The module that is an attribute of `parent`, or a file in its folder. None if there is neither."""
    if name in vars(parent) or name in _LOADED_LATE:
        return found if isinstance(found := getattr(parent, name, None), ModuleType) else None
    try:
        return importlib.import_module(path := f"{parent.__name__}.{name}")
    except ModuleNotFoundError as error:
        if error.name != path:
            raise
        return None


class AliasImporter(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    """Answers the import of an alias. Python's own importer would run the file a second time."""

    def __init__(self, roots: Mapping[str, ModuleType]) -> None:
        self.roots = roots

    def find_spec(self, name: str, path: Any, target: Any = None) -> importlib.machinery.ModuleSpec | None:
        above, _, last = name.rpartition(".")
        if not above or name.partition(".")[0] not in self.roots:
            return None
        parent = self.roots.get(above) or sys.modules[above]
        if parent.__name__ == above and last not in {*vars(parent), *_LOADED_LATE}:
            return None  # a file under its own name
        module = child_module(parent, last)
        if module is None or (module.__name__ == name and getattr(module, "__loader__", None)):
            return None
        return importlib.machinery.ModuleSpec(name, self, loader_state=module)

    def exec_module(self, module: ModuleType) -> None:
        assert module.__spec__
        sys.modules[module.__name__] = module.__spec__.loader_state


def install(**roots: ModuleType) -> None:
    """Make what is under each of these modules importable under the given name."""
    sys.meta_path.insert(0, AliasImporter(roots))
    for root in roots.keys() & {"numbagrad", "torch"}:
        sys.modules.update({f"{root}.{path}": module for path, module in _ALSO_FUNCTIONS.items()})

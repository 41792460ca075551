"""PyTorch's module paths as other names for ours: `numbagrad.nn.functional` is `nn.functional` itself."""

from __future__ import annotations

import importlib
import importlib.abc
import importlib.machinery
import importlib.util
import sys
from types import ModuleType
from typing import Any

from autograd import devices

# A name stands for everything under it too, and the longest match wins.
ALIASES = {
    "numbagrad.autograd": "autograd",
    "numbagrad.func": "autograd.func",
    "numbagrad.linalg": "autograd.linalg",
    "numbagrad.nn": "nn",
    "numbagrad.optim": "optim",
    "numbagrad.special": "autograd.special",
    "numbagrad.utils.data": "nn.data",
    "numbagrad.utils.data.dataloader": "nn.data.loader",
    "numbagrad.utils.data.distributed": "nn.data.samplers",
    "numbagrad.utils.data.sampler": "nn.data.samplers",
    "numbagrad.datasets": "nn.data.datasets",
    "numbagrad.transforms": "nn.data.transforms",
    "numbagrad.models": "nn.models",
}


def real_name(name: str) -> str | None:
    """The module that `name` is an alias of, if it is one."""
    matches = [alias for alias in ALIASES if f"{name}.".startswith(f"{alias}.")]
    alias = max(matches, key=len, default=None)
    return alias and ALIASES[alias] + name.removeprefix(alias)


class AliasImporter(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    """Answers the import of an alias. Python's own importer would run the file a second time."""

    def find_spec(self, name: str, path: Any, target: Any = None) -> importlib.machinery.ModuleSpec | None:
        real = real_name(name)
        if real is None or importlib.util.find_spec(real) is None:
            return None
        return importlib.machinery.ModuleSpec(name, self, origin=real)

    def exec_module(self, module: ModuleType) -> None:
        assert module.__spec__ and module.__spec__.origin
        sys.modules[module.__name__] = importlib.import_module(module.__spec__.origin)


def install() -> None:
    """Make the aliases importable."""
    sys.meta_path.insert(0, AliasImporter())
    # These have no file to find.
    for stand_in in (devices.cuda, devices.backends, devices.backends.cudnn):
        sys.modules[stand_in.__name__.replace("autograd", "numbagrad")] = stand_in

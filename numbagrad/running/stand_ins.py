"""The modules that answer to `import torch` and `import torchvision`, here and in child processes."""

from __future__ import annotations

import functools
import importlib.machinery
import os
import sys
from pathlib import Path
from types import ModuleType
from typing import Any

import nn
import numbagrad
from nn.data import collate, images
from nn.parallel.job import launched_place
from numbagrad import aliases
from numbagrad.running import leniency, missing, namesakes

PACKAGES = Path(__file__).with_name("packages")
TORCH_VERSION, VISION_VERSION = "2.13.0+numbagrad", "0.28.0+numbagrad"  # the releases whose names we follow


class Version(str):
    """A version that compares with `"1.9"` or `(1, 9)` by its numbers, as `torch.__version__` does."""

    def __lt__(self, other: Any) -> bool:
        return _numbers(self) < _numbers(other)

    def __ge__(self, other: Any) -> bool:
        return not self < other

    def __gt__(self, other: Any) -> bool:
        return _numbers(self) > _numbers(other)

    def __le__(self, other: Any) -> bool:
        return not self > other


def _numbers(version: Any) -> list[int]:
    parts = version if isinstance(version, tuple) else str(version).partition("+")[0].split(".")
    return [*(int(part) for part in parts if str(part).isdigit()), 0, 0][:3]


def _package(name: str, /, **attributes: Any) -> ModuleType:
    module = ModuleType(name, "numbagrad, under this name.")
    spec = importlib.machinery.ModuleSpec(name, None, is_package=True)
    file = str(PACKAGES / name.partition(".")[0] / "__init__.py")
    vars(module).update(attributes, __spec__=spec, __path__=[], __file__=file)
    return module


def _torch() -> ModuleType:
    names = {name: x for name, x in vars(numbagrad).items() if not name.startswith("_")}
    names |= leniency.top_level_functions()
    for name in "datasets", "models", "ops", "transforms", "aliases", "cli", "running", "interrupts":
        names.pop(name, None)  # `from torch import *` must not bring them
    vars(nn.data).update(_utils=_package("torch.utils.data._utils", collate=collate))
    version = _package("torch.version", __version__=TORCH_VERSION, cuda=None, hip=None, debug=False)
    vars(numbagrad)["version"] = names["version"] = version
    return _package(
        "torch",
        **names,
        __version__=Version(TORCH_VERSION),
        __getattr__=functools.partial(getattr, numbagrad),
    )


def _torchvision() -> ModuleType:
    parts = {name: getattr(numbagrad, name) for name in ("datasets", "models", "ops", "transforms", "utils")}
    vars(numbagrad.transforms).update(transforms=numbagrad.transforms)
    loaders = dict.fromkeys(["default_loader", "pil_loader"], images.open_image)
    folder = vars(numbagrad.datasets) | loaders | {"IMG_EXTENSIONS": tuple(images.EXTENSIONS)}
    folder = {name: x for name, x in folder.items() if not name.startswith("_")}
    vars(numbagrad.datasets).update(folder=_package("torchvision.datasets.folder", **folder), __path__=[])
    io = _package("torchvision.io", read_image=nn.data.read_image)
    return _package("torchvision", **parts, io=io, __version__=VISION_VERSION)


@functools.cache
def install() -> None:
    """From now on `torch` and `torchvision` are numbagrad, in this process and in those that it starts."""
    leniency.install()
    torch, vision = _torch(), _torchvision()
    sys.modules.update(torch=torch, torchvision=vision)
    aliases.install(torch=numbagrad, torchvision=vision)
    missing.install(vision, numbagrad.utils, *[x for x in vars(torch).values() if isinstance(x, ModuleType)])
    namesakes.install()

    if str(PACKAGES) not in (path := os.environ.get("PYTHONPATH", "")).split(os.pathsep):
        os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [str(PACKAGES), path]))
    sys.path.insert(1, str(PACKAGES))  # which `multiprocessing` hands to a child in place of its own
    rank, local_rank, size = launched_place()
    if size > 1:  # scripts look for what `torchrun` sets
        os.environ.update(RANK=str(rank), LOCAL_RANK=str(local_rank), WORLD_SIZE=str(size))

"""`torch.utils` and `torchvision.utils`."""

import importlib
from types import ModuleType

from nn import data
from nn.data import make_grid, save_image
from numbagrad import hub as model_zoo
from numbagrad.utils import checkpoint, hooks

__all__ = ["checkpoint", "data", "hooks", "make_grid", "model_zoo", "save_image"]


def __getattr__(name: str) -> ModuleType:
    """`tensorboard`, which needs an extra."""
    if name != "tensorboard":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return importlib.import_module(f"{__name__}.{name}")

"""Everything in the shape of `torch` and `torchvision`, so that `import numbagrad as torch` runs a script.

The code lives in `autograd`, `nn` and `optim`. The names here are the same objects.
"""

from typing import TYPE_CHECKING, Any

import autograd as autograd
import nn as nn
import optim as optim
from autograd import *  # noqa: F403
from nn import models as models
from nn.data import datasets as datasets
from nn.data import transforms as transforms
from numbagrad import aliases
from numbagrad import utils as utils

aliases.install()

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        """The version, and the names that `autograd` loads on first use."""
        if name == "__version__":
            from importlib.metadata import version

            return version("numbagrad")
        if name.startswith("_") or not hasattr(autograd, name):
            raise AttributeError(f"module 'numbagrad' has no attribute {name!r}")
        return getattr(autograd, name)

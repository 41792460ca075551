"""Everything in the shape of `torch` and `torchvision`, so that `import numbagrad as torch` runs a script.

The code lives in `autograd`, `nn` and `optim`. The names here are the same objects.
"""

from numbagrad import interrupts as _interrupts  # noqa: F401  (before the slow imports)

# isort: split
from typing import TYPE_CHECKING

import autograd as autograd
import nn as nn
import optim as optim
from autograd import *  # noqa: F403
from autograd import compiler as compiler
from autograd.functions.elementwise import *  # noqa: F403  (type checkers do not find these in `__all__`)
from nn import models as models
from nn.data import datasets as datasets
from nn.data import transforms as transforms
from numbagrad import aliases
from numbagrad import utils as utils

aliases.install()

if TYPE_CHECKING:
    __version__: str
else:

    def __getattr__(name: str) -> str:
        """`__version__`, which is slow to look up."""
        if name != "__version__":
            raise AttributeError(f"module 'numbagrad' has no attribute {name!r}")
        from importlib.metadata import version

        return version("numbagrad")

"""Everything in the shape of `torch` and `torchvision`, so that `import numbagrad as torch` runs a script.

The library lives in `autograd`, `nn` and `optim`, and the names here are the same objects. The modules of
this folder are those that only a program written for PyTorch asks for.
"""

from numbagrad import interrupts as _interrupts  # noqa: F401  (before the slow imports)

# isort: split
import importlib as _importlib
import sys as _sys
from typing import TYPE_CHECKING

import autograd as autograd
import nn as nn
import optim as optim
from autograd import *  # noqa: F403
from autograd import compiler as compiler
from autograd.functions.elementwise import *  # noqa: F403  (type checkers do not find these in `__all__`)
from nn import detection as ops  # type: ignore[no-redef]  # noqa: F401
from nn import models as models
from nn.data import datasets as datasets
from nn.data import transforms as transforms
from numbagrad import aliases
from numbagrad import utils as utils
from numbagrad.extra_names import *  # noqa: F403

aliases.fill_in()
aliases.install(numbagrad=_sys.modules[__name__])

_ON_FIRST_USE = "compiler", "distributed", "hub", "jit", "multiprocessing", "random", "testing", "types"

if TYPE_CHECKING:
    __version__: str
else:

    def __getattr__(name: str) -> object:
        """What is slow to load, and an explanation for what is missing."""
        if name == "__version__":
            from importlib.metadata import version

            return version("numbagrad")
        if name == "distributions":
            return globals().setdefault(name, _importlib.import_module("nn.distributions"))
        if name in _ON_FIRST_USE:
            return _importlib.import_module(f"numbagrad.{name}")
        raise _importlib.import_module("numbagrad.running.missing").no_attribute(_sys.modules[__name__], name)

"""Winograd's method for a weight that a compiled call keeps: it is surveyed and transformed by formulas.

So that work is done once (`compiler/preparing.py`), and each call streams the result from memory.
"""

import functools
from typing import Any

import numpy as np

from autograd.kernels.conv.direct import Problem
from autograd.kernels.conv.winograd.plans import Tiles, Winograd
from autograd.kernels.conv.winograd.repair import Repair
from autograd.kernels.conv.winograd.transforms import Filtering, Role
from autograd.kernels.dispatch import Dispatcher
from autograd.kernels.layers.formulas import in_panels
from autograd.kernels.runtime.buffers import empty

_generated = functools.partial(Dispatcher, smallest=1)


@_generated
def _transformed(w: Any, *, filtering: Filtering, width: int) -> Any:
    """(panels, planes, inputs, width). The last plane has the squared sizes, which are 0 only for zeros."""
    panels = in_panels(w[0].transpose(2, 3, 1, 0), width)
    count, height, length, inputs, _ = panels.shape
    taps, matrix = panels.reshape(count, 1, height * length, -1), filtering.matrix(Role.WEIGHT)
    factors = np.kron(matrix[:, :height], matrix[:, :length])[..., None]
    planes = np.empty_like(w, order="C", shape=(count, len(factors) + 1, inputs * width))
    planes[:, :-1] = np.sum(taps * factors, 2)
    planes[:, -1:] = np.sum(taps * taps, 2) + np.any(taps != 0, 2) * np.finfo(w.dtype).tiny
    return planes


@_generated
def _is_special(w: Any) -> Any:
    """What `repair.py`'s survey finds: whole numbers, or a tap that is zero for one whole channel."""
    found: Any = np.all(w == np.rint(w)) | np.any(np.all(w == 0, 1)) | np.any(np.all(w == 0, 2))
    return found[None]


@_generated
def _mark(marks: Any, is_special: Any) -> None:
    marks[...] = is_special


class SteadyWinograd:
    """The plan of such a convolution."""

    @staticmethod
    def suits(problem: Problem) -> bool:
        """Where the transformed weight is not many times larger than the weight."""
        _, outputs, _, height, width = problem.w.shape
        return Winograd.suits(problem) and min(height, width) >= 3 and outputs % 16 == 0

    def __init__(self, problem: Problem) -> None:
        self.tiles = Tiles(problem, sums_tiles=False, keeps_b=True)
        self.repair = Repair(problem, of_weight_grad=False, has_marks=True)
        self.cycles = self.tiles.cycles + self.repair.cycles

    def __call__(self, x: np.ndarray, w: np.ndarray, out: np.ndarray, bias: np.ndarray | None) -> None:
        """Fill `out`."""
        planes = _transformed(w, filtering=self.tiles.filtering, width=self.tiles.job.b_planes.width)
        marks, is_special = empty(self.repair.rows, np.uint8), _is_special(w)
        _mark(marks, is_special)
        self.tiles(x, planes, out, bias, marks, is_special)
        self.repair(x, w, out, bias, marks, is_special)

"""Long chains of views. Their steps merge into one, so a view costs the same however it came about."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided

from autograd.core.indexing import ARRAY, scatter, take
from autograd.core.op import Kind, Op
from autograd.core.primitives import in_c_order, reshape
from autograd.core.tensor_base import Step, View


class Lattice(NamedTuple):
    """Evenly spaced positions in a flattened base."""

    start: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]

    def positions(self) -> np.ndarray:
        """Each element's position."""
        lines = np.indices(self.shape, sparse=True)
        return np.asarray(self.start + sum(x * step for x, step in zip(lines, self.strides, strict=True)))

    def within(self, base: np.ndarray) -> np.ndarray:
        """Those elements of an array. It is a window on them, if the array's memory order allows one."""
        start = np.array(np.unravel_index(self.start, base.shape), int)
        sizes = np.array(self.shape, int)[:, None]
        seconds = [self.start + step * (n > 1) for n, step in zip(self.shape, self.strides, strict=True)]
        moves = np.array([np.unravel_index(x, base.shape) for x in seconds], int)
        moves = moves.reshape(len(seconds), base.ndim) - start
        spans = moves * (sizes - 1)
        lowest, highest = start + np.minimum(spans, 0).sum(0), start + np.maximum(spans, 0).sum(0)
        if not base.flags.c_contiguous and ((lowest < 0).any() or (highest >= base.shape).any()):
            base = in_c_order(base)  # a line runs on from one of the base's rows into the next
        strides = moves @ np.array(base.strides, int)
        repeats = ((strides == 0) & (sizes[:, 0] > 1)).any()
        return as_strided(base[(*start, ...)], self.shape, strides.tolist(), writeable=not repeats)


def _pick(x: np.ndarray, *, places: Lattice | np.ndarray) -> np.ndarray:
    return (
        places.within(x)
        if isinstance(places, Lattice)
        else take(reshape(x, shape=(x.size,)), places, index=(ARRAY,))
    )


def _put_back(grad: Any, x_shape: tuple[int, ...], places: Lattice | np.ndarray) -> Any:
    positions = (places.positions() if isinstance(places, Lattice) else places).reshape(-1)
    flat = scatter(
        reshape(grad, shape=positions.shape), positions, index=(ARRAY,), shape=(math.prod(x_shape),)
    )
    return reshape(flat, shape=x_shape)


merged = Op("view", _pick, _put_back, kind=Kind.MOVES, selects=True, view=True)


def as_one_step(view: View) -> Step:
    """A step that leads from the base to where all of the view's steps do."""
    shadow = np.empty(view.base.shape, bool)  # never filled; its strides count elements
    image = view.replay(shadow)
    places: Lattice | np.ndarray
    if np.may_share_memory(image, shadow):
        places = Lattice(image.ctypes.data - shadow.ctypes.data, image.shape, image.strides)
    elif image.size:  # no strides describe this view
        places = view.replay(np.arange(shadow.size).reshape(shadow.shape))
    else:
        places = np.empty(image.shape, int)
    return merged, {"places": places}, None

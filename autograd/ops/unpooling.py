"""Max unpooling: `scatter` into images of zeros, at places that count through each channel."""

from __future__ import annotations

import functools
import math
from typing import Any

import numpy as np

from autograd import kernels
from autograd.core import Kind, Op
from autograd.core.indexing import ARRAY, SAME, has_tensor, last_writes, put, take
from autograd.core.primitives import reshape, where
from autograd.kernels.codegen.symbols import holds
from autograd.kernels.dispatch import Dispatcher, composed

Sizes = tuple[int, ...]
_ALONG_LINES = SAME, ARRAY
_plan = kernels.planner("plan_unpool")


def _lines(x: Any, sizes: Sizes) -> Any:
    return reshape(x, shape=(math.prod(x.shape[: -len(sizes)]), math.prod(x.shape[-len(sizes) :])))


def _written(x: np.ndarray, places: np.ndarray, *, sizes: Sizes) -> np.ndarray:
    zeros = np.zeros((*x.shape[: -len(sizes)], *sizes), x.dtype)
    return put(*[_lines(y, sizes) for y in (zeros, x, places)], index=_ALONG_LINES).reshape(zeros.shape)


def _left_there(grad: Any, places: Any, *, sizes: Sizes) -> Any:
    """Of two writes to one place, only the last gets a gradient."""
    lines, index = _lines(grad, sizes), _lines(places, sizes)
    survives = last_writes(index, index=_ALONG_LINES, shape=lines.shape)
    return reshape(where(survives, take(lines, index, index=_ALONG_LINES), 0), shape=places.shape)


@Dispatcher
def _check(places: Any, *, count: int) -> Any:
    if not holds(fits := np.all((places >= 0) & (places < count))):
        raise IndexError(f"the indices must be from 0 to {count - 1}")
    return fits


_write = Dispatcher(_written, _plan, smallest=1)
_read = Dispatcher(_left_there, functools.partial(_plan, back=True), smallest=1)


def _unpool(x: np.ndarray, places: np.ndarray, *, sizes: Sizes) -> np.ndarray:
    _check(places, count=math.prod(sizes))
    return _write(x, places, sizes=sizes)


max_unpool = Op(
    "max_unpool",
    composed(_unpool),
    lambda grad, places, sizes: (_left_there if has_tensor(grad, places) else _read)(
        grad, places, sizes=sizes
    ),
    inputs=("x", "places"),
    kind=Kind.MOVES,
    selects=True,
)

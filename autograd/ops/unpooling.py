"""Max unpooling: `scatter` into images of zeros, at places that count through each channel."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from autograd.core import Kind, Op, picking
from autograd.core.indexing import ARRAY, SAME, has_tensor, last_writes, take
from autograd.core.primitives import assign, in_c_order, reshape, where
from autograd.kernels.dispatch import composed
from autograd.kernels.runtime import buffers

_ALONG_LINES = SAME, ARRAY


def _lines(x: Any, rank: int) -> Any:
    return reshape(x, shape=(math.prod(x.shape[:-rank]), math.prod(x.shape[-rank:])))


def _unpool(x: np.ndarray, places: np.ndarray, *, sizes: tuple[int, ...]) -> np.ndarray:
    out = buffers.empty((*x.shape[: -len(sizes)], *sizes), x.dtype)
    assign(out, 0)
    picking.put(
        *[_lines(y, len(sizes)) for y in (out, x, places)], index=_ALONG_LINES, wraps=False, in_place=True
    )
    return out


def _rule(grad: Any, places: Any, sizes: tuple[int, ...]) -> Any:
    """Of two writes to one place, only the last gets a gradient."""
    index = _lines(places, len(sizes))
    if has_tensor(grad, places):
        lines = _lines(grad, len(sizes))
        found = where(
            last_writes(index, index=_ALONG_LINES, shape=lines.shape),
            take(lines, index, index=_ALONG_LINES),
            0,
        )
    else:
        found = picking.drain(_lines(in_c_order(grad), len(sizes)), index, index=_ALONG_LINES)[1]
    return reshape(found, shape=places.shape)


max_unpool = Op("max_unpool", composed(_unpool), _rule, inputs=("x", "places"), kind=Kind.MOVES, selects=True)

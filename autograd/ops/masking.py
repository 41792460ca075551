"""Filling the places of a mask from a source, in order, and the transpose of that."""

from __future__ import annotations

from typing import Any

import numpy as np

from autograd.core import Kind, Op
from autograd.core.primitives import where
from autograd.kernels.runtime import buffers


def _filled(x: np.ndarray, mask: np.ndarray, source: np.ndarray) -> np.ndarray:
    (places,), out = mask.ravel().nonzero(), buffers.empty(x.shape, x.dtype)
    if len(places) > source.size:
        raise ValueError("the mask has more places than the source fills")
    out[...] = x
    out.reshape(-1)[places] = source.reshape(-1)[: len(places)]
    return out


def _collected(x: np.ndarray, mask: np.ndarray, *, shape: tuple[int, ...]) -> np.ndarray:
    (places,), out = mask.ravel().nonzero(), buffers.empty(shape, x.dtype)
    flat = out.reshape(-1)
    flat[: len(places)], flat[len(places) :] = x.take(places), 0
    return out


def _collected_back(grad: Any, mask: Any) -> Any:
    return masked_scatter(np.zeros(mask.shape, grad.dtype), mask, grad)


# `x` and the mask have one shape.
masked_scatter: Op = Op(
    "masked_scatter",
    _filled,
    lambda grad, mask: where(mask, 0, grad),
    None,
    lambda grad, mask, source_shape: collected(grad, mask, shape=source_shape),
    kind=Kind.MOVES,
    selects=True,
)
# The elements at the mask's places, and then zeros to make up the shape.
collected: Op = Op("masked_scatter_grad", _collected, _collected_back, None, kind=Kind.MOVES, selects=True)

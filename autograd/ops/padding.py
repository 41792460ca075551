"""Padding with zeros. A negative width crops, so the op is its own derivative."""

from __future__ import annotations

import numpy as np

from autograd.core.op import Kind, Op
from autograd.kernels.runtime import buffers

Widths = tuple[tuple[int, int], ...]  # (before, after) for every dimension


def _pad(x: np.ndarray, *, widths: Widths) -> np.ndarray:
    shape: list[int] = []
    source: list[slice] = []
    target: list[slice] = []
    for size, (before, after) in zip(x.shape, widths, strict=True):
        first, kept = max(-before, 0), size + min(before, 0) + min(after, 0)
        if kept < 0:
            raise ValueError(f"padding of {before} and {after} crops more than the size {size}")
        shape.append(before + size + after)
        source.append(slice(first, first + kept))
        target.append(slice(max(before, 0), max(before, 0) + kept))
    out = buffers.empty_in_order(shape, x.dtype, buffers.memory_order(x))
    for dim, inside in enumerate(target):
        out[*target[:dim], : inside.start] = out[*target[:dim], inside.stop :] = 0
    out[tuple(target)] = x[tuple(source)]
    return out


pad: Op = Op(
    "pad",
    _pad,
    lambda grad, widths: pad(grad, widths=tuple((-before, -after) for before, after in widths)),
    kind=Kind.MOVES,
    selects=True,
    batch=lambda _, x, widths: pad(x, widths=((0, 0), *widths)),
)

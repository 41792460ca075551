"""Sliding windows along one dimension, and their transpose, which adds them up where they overlap."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from autograd.core import Kind, Op
from autograd.core.facts import Facts, Role
from autograd.core.primitives import add_in_place, assign
from autograd.kernels.dispatch import composed
from autograd.kernels.runtime import buffers


def _windows(x: np.ndarray, *, dim: int, size: int, step: int) -> np.ndarray:
    count, stride = (x.shape[dim] - size) // step + 1, x.strides[dim]
    shape = *x.shape[:dim], count, *x.shape[dim + 1 :], size
    return as_strided(x, shape, (*x.strides[:dim], stride * step, *x.strides[dim + 1 :], stride))


def _overlap_add(x: np.ndarray, *, dim: int, step: int, length: int) -> np.ndarray:
    """Each pass adds a part in which no place occurs twice: one window, or `step` elements of them all."""
    out, count, size = (
        buffers.empty((*x.shape[:dim], length, *x.shape[dim + 1 : -1]), x.dtype),
        x.shape[dim],
        x.shape[-1],
    )
    assign(out, 0)
    places = _windows(out, dim=dim, size=size, step=step)
    parts: list[Any]
    if count * step < size:
        parts = [(*[slice(None)] * dim, i) for i in range(count)]
    else:
        parts = [(..., slice(start, start + step)) for start in range(0, size, step)]
    for part in parts:
        add_in_place(places[part], x[part])
    return out


def _view(x: np.ndarray, *, dim: int, size: int, step: int) -> np.ndarray:
    view = _windows(x, dim=dim, size=size, step=step)
    if step < size:  # then a write must go through the base, which settles who wins a shared place
        view.flags.writeable = False
    return view


def _overlapped(grad: Any, x_shape: tuple[int, ...], dim: int, step: int) -> Any:
    return overlap_add(grad, dim=dim, step=step, length=x_shape[dim])


unfold: Op = Op(
    "unfold",
    _view,
    _overlapped,
    kind=Kind.MOVES,
    selects=True,
    view=True,
    facts=Facts(role=Role.REORDERS),
    batch=lambda _, x, dim, **settings: unfold(x, dim=dim + 1, **settings),
)
overlap_add: Op = Op(
    "overlap_add",
    composed(_overlap_add),
    lambda grad, x_shape, dim, step: unfold(grad, dim=dim, size=x_shape[-1], step=step),
    inputs=["x"],
    kind=Kind.MOVES,
    batch=lambda _, x, dim, **settings: overlap_add(x, dim=dim + 1, **settings),
)

"""Padding, with a number or with the array's own elements. `widths` is (before, after) for each dimension."""

from __future__ import annotations

import functools
import itertools
from typing import Any

import numpy as np

from autograd.core.indexing import ALL
from autograd.core.op import Kind, Op

Widths = tuple[tuple[int, int], ...]
Box = tuple[slice, ...]


@functools.lru_cache(256)
def _frame(shape: tuple[int, ...], widths: Widths) -> tuple[tuple[int, ...], Box, Box, list[Box]]:
    """The padded shape, what is kept, where that goes, and the borders around it."""
    source: Box = ()
    target: Box = ()
    borders = []
    for size, (before, after) in zip(shape, widths, strict=True):
        first, start, kept = max(-before, 0), max(before, 0), size + min(before, 0) + min(after, 0)
        if kept < 0:
            raise ValueError(f"padding of {before} and {after} crops more than the size {size}")
        borders += [(*target, slice(start))] * (before > 0) + [(*target, slice(start + kept, None))] * (
            after > 0
        )
        source, target = (*source, slice(first, first + kept)), (*target, slice(start, start + kept))
    return _padded_shape(shape, widths), source, target, borders


def _padded_shape(shape: tuple[int, ...], widths: Widths, sign: int = 1) -> tuple[int, ...]:
    return tuple([size + sign * sum(pair) for size, pair in zip(shape, widths, strict=True)])


def _pad(x: np.ndarray, *, widths: Widths, value: float = 0) -> np.ndarray:
    shape, source, target, borders = _frame(x.shape, widths)
    out = np.empty_like(x, shape=shape)
    out[target] = x[source]
    for border in borders:
        out[border] = value
    return out


def _unpad(grad: Any, widths: Widths) -> Any:
    return pad(grad, widths=tuple([(-before, -after) for before, after in widths]))


def _padding(name: str, reference: Any, rule: Any, **options: Any) -> Op:
    def batch(_: Any, x: Any, widths: Widths, **settings: Any) -> Any:
        return op(x, widths=((0, 0), *widths), **settings)

    op = Op(name, reference, rule, batch=batch, generated=True, **options)
    return op


# With zeros. A negative width crops, so the op is its own derivative.
pad = _padding("pad", _pad, _unpad, kind=Kind.MOVES, selects=True)
# With a `value`, which is not linear.
pad_with = _padding("pad", _pad, _unpad, selects=True)


def _runs(size: int, before: int, after: int, mode: str) -> list[tuple[slice, slice]]:
    """Along one dimension: where the middle and each border lie, and where they come from."""
    most = {"reflect": size - 1, "circular": size, "replicate": max(before, after) if size else 0}[mode]
    if max(before, after) > max(most, 0):
        raise ValueError(f"{mode} padding of {max(before, after)} needs more elements than the size {size}")
    head, tail = {
        "reflect": (slice(before, 0, -1), slice(-2, -2 - after, -1)),
        "circular": (slice(size - before, None), slice(after)),
        "replicate": (slice(1), slice(-1, None)),
    }[mode]
    middle = slice(before, before + size), ALL
    return [
        middle,
        *[(slice(before), head)] * (before > 0),
        *[(slice(before + size, None), tail)] * (after > 0),
    ]


@functools.lru_cache(256)
def _pieces(shape: tuple[int, ...], widths: Widths, mode: str) -> list[tuple[Box, Box]]:
    """The middle first, and then each edge and corner."""
    runs = [_runs(size, *pair, mode) for size, pair in zip(shape, widths, strict=True)]
    return [tuple(zip(*piece, strict=True)) for piece in itertools.product(*runs)]  # type: ignore[misc]


def _extend(x: np.ndarray, *, widths: Widths, mode: str) -> np.ndarray:
    out = np.empty_like(x, shape=_padded_shape(x.shape, widths))
    for target, source in _pieces(x.shape, widths, mode):
        out[target] = x[source]
    return out


def _fold_in(x: np.ndarray, *, widths: Widths, mode: str) -> np.ndarray:
    (middle, _), *borders = _pieces(_padded_shape(x.shape, widths, -1), widths, mode)
    out = x[middle].copy("K")
    for target, source in borders:
        border, origin = x[target], out[source]
        if border.shape != origin.shape:
            copies = tuple([dim for dim, size in enumerate(origin.shape) if size == 1])
            border = np.add.reduce(border, copies, np.promote_types(x.dtype, np.float64), keepdims=True)
        origin += border
    return out


# The `mode` is "reflect", "replicate" or "circular", and no width is negative. Each is the other's transpose.
extend: Op = _padding(
    "pad",
    _extend,
    lambda grad, widths, mode: fold_in(grad, widths=widths, mode=mode),
    kind=Kind.MOVES,
    smallest=1,
)
fold_in: Op = _padding(
    "pad_grad",
    _fold_in,
    lambda grad, widths, mode: extend(grad, widths=widths, mode=mode),
    kind=Kind.MOVES,
    smallest=1,
)

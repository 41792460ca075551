"""Ops that put elements in other places, without an index: each is a strided copy, and so is its gradient."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from autograd.core import Kind, Op
from autograd.core.indexing import ALL
from autograd.core.primitives import assign, reshape, spread, total
from autograd.kernels.codegen.symbols import positions
from autograd.kernels.dispatch import SMALL, composed
from autograd.kernels.runtime import buffers

Sizes = tuple[int, ...]
_MOSTLY_UNREAD = SMALL**2  # the elements of a matrix whose diagonal is worth a kernel


def _copying(name: str, reference: Callable[..., Any], rule: Callable[..., Any], **options: Any) -> Op:
    return Op(name, reference, rule, kind=Kind.MOVES, generated=True, **options)


contiguous: Op = _copying(
    "contiguous", lambda x: x.copy("C"), lambda grad: grad, batch=lambda _, x: contiguous(x)
)

# `steps` is 1 or -1 for each dimension.
flip: Op = _copying(
    "flip",
    lambda x, *, steps: x[(*[slice(None, None, step) for step in steps], ...)].copy("K"),
    lambda grad, steps: flip(grad, steps=steps),
    batch=lambda _, x, steps: flip(x, steps=(1, *steps)),
)


def _roll(x: np.ndarray, *, shifts: Sizes) -> np.ndarray:
    runs = []
    for size, shift in zip(x.shape, shifts, strict=True):
        cut = shift % (size or 1)
        runs.append(
            [(slice(cut, None), slice(-cut)), (slice(cut), slice(-cut, None))] if cut else [(ALL, ALL)]
        )
    out = np.empty_like(x)
    for piece in itertools.product(*runs):
        out[tuple([target for target, _ in piece])] = x[tuple([source for _, source in piece])]
    return out


# There is a shift for each dimension.
roll: Op = _copying(
    "roll",
    _roll,
    lambda grad, shifts: roll(grad, shifts=tuple([-shift for shift in shifts])),
    batch=lambda _, x, shifts: roll(x, shifts=(0, *shifts)),
    smallest=1,
)


def _paired(counts: Sizes, shape: Sizes, interleaved: bool) -> Sizes:
    """Two dimensions for each: one through the copies, and one through the elements."""
    pairs = zip(shape, counts, strict=True) if interleaved else zip(counts, shape, strict=True)
    return tuple(itertools.chain(*pairs))


def _repeat(x: np.ndarray, *, counts: Sizes, interleaved: bool) -> np.ndarray:
    out = np.empty_like(x, order="C", shape=_paired(counts, x.shape, interleaved))
    out[...] = x.reshape(_paired((1,) * x.ndim, x.shape, interleaved))
    return out.reshape([count * size for count, size in zip(counts, x.shape, strict=True)])


def _sum_of_copies(grad: Any, x_shape: Sizes, counts: Sizes, interleaved: bool) -> Any:
    copies = reshape(grad, shape=_paired(counts, x_shape, interleaved))
    return total(copies, dims=tuple(range(interleaved, 2 * len(counts), 2)))


# There is a count for each dimension. `interleaved` copies of an element stand next to each other.
repeat: Op = _copying(
    "repeat",
    _repeat,
    _sum_of_copies,
    batch=lambda _, x, counts, interleaved: repeat(x, counts=(1, *counts), interleaved=interleaved),
)


def _rearrange_back(grad: Any, x_shape: Sizes, parts: Sizes, dims: Sizes) -> Any:
    inverse = tuple(map(dims.index, range(len(dims))))
    return rearrange(grad, parts=tuple([parts[dim] for dim in dims]), dims=inverse, shape=x_shape)


# Split the dimensions into `parts`, put those in the order `dims`, and merge them into `shape`.
rearrange: Op = _copying(
    "rearrange",
    lambda x, *, parts, dims, shape: x.reshape(parts).transpose(dims).copy("C").reshape(shape),
    _rearrange_back,
    batch=lambda _, x, parts, dims, shape: rearrange(
        x, parts=(x.shape[0], *parts), dims=(0, *[dim + 1 for dim in dims]), shape=(x.shape[0], *shape)
    ),
)


def _triangle(name: str, keeps: np.ufunc) -> Op:
    def reference(x: np.ndarray, *, offset: int) -> np.ndarray:
        rows, columns = x.shape[-2:]
        dtype = np.int32 if rows + columns < 1 << 31 else np.int64
        edge = positions(rows, x, dtype)[:, None] + max(-rows, min(offset, columns))
        return np.where(keeps(positions(columns, x, dtype), edge), x, x.dtype.type(0))

    def again(grad: Any, offset: int) -> Any:
        return op(grad, offset=offset)

    op = _copying(
        name, reference, again, selects=True, smallest=1, batch=lambda _, x, offset: again(x, offset)
    )
    return op


tril, triu = _triangle("tril", np.less_equal), _triangle("triu", np.greater_equal)


def _on_diagonal(x: np.ndarray, *, sides: Sizes, offset: int) -> np.ndarray:
    out = buffers.empty((*x.shape[:-1], math.prod(sides)), x.dtype)
    start, step = max(offset, -offset * sides[1]), sides[1] + 1
    assign(out, 0)
    assign(out[..., start : start + step * x.shape[-1] : step], x)
    return out.reshape(*x.shape[:-1], *sides)


# Matrices of zeros, with the last dimension of `x` along a diagonal.
on_diagonal: Op = Op(
    "diag_embed",
    composed(_on_diagonal),
    lambda grad, offset: diagonal(grad, offset=offset),
    inputs=["x"],
    kind=Kind.MOVES,
    batch=lambda _, x, **settings: on_diagonal(x, **settings),
)


def _off_diagonal(grad: Any, x_shape: Sizes, offset: int) -> Any:
    return on_diagonal(grad, sides=x_shape[-2:], offset=offset)


def _trace_rule(grad: Any, x_shape: Sizes) -> Any:
    shape = *x_shape[:-2], min(x_shape[-2:])
    return _off_diagonal(spread(grad, shape, [len(shape) - 1]), x_shape, 0)


diagonal: Op = Op(
    "diagonal",
    lambda x, *, offset: x.diagonal(offset, -2, -1),
    _off_diagonal,
    kind=Kind.MOVES,
    selects=True,
    view=True,
    batch=lambda _, x, offset: diagonal(x, offset=offset),
)
diag: Op = _copying(
    "diag",
    lambda x, *, offset: np.diagonal(x, offset, -2, -1).copy(),
    _off_diagonal,
    selects=True,
    smallest=_MOSTLY_UNREAD,
    batch=lambda _, x, offset: diag(x, offset=offset),
)
trace: Op = _copying(
    "trace",
    lambda x: total.reference(np.diagonal(x, 0, -2, -1), dims=(x.ndim - 2,)),
    _trace_rule,
    selects=True,
    smallest=_MOSTLY_UNREAD,
    batch=lambda _, x: trace(x),
)


def _corners(shapes: Sequence[Sizes]) -> list[tuple[slice, ...]]:
    """Where each block of a block-diagonal matrix lies."""
    edges = [itertools.accumulate(sides, initial=0) for sides in zip(*shapes, strict=True)]
    return list(zip(*[itertools.starmap(slice, itertools.pairwise(each)) for each in edges], strict=True))


def _block_diag(*xs: np.ndarray) -> np.ndarray:
    places = _corners([x.shape for x in xs])
    out = buffers.empty([side.stop for side in places[-1]], xs[0].dtype)
    assign(out, 0)
    for x, place in zip(xs, places, strict=True):
        assign(out[place], x)
    return out


block_diag = Op(
    "block_diag",
    composed(_block_diag),
    inputs=["*xs"],
    joint=lambda grad, wanted, xs_shape: [
        grad[place] if wants else None for place, wants in zip(_corners(xs_shape), wanted, strict=True)
    ],
    kind=Kind.MOVES,
)

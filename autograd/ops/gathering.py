"""Picking along one dimension: single elements, which `scatter_add` adds back, or whole slices.

An index arrives checked. That of `gather` has the input's size in every other dimension.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from autograd import kernels
from autograd.core import Kind, Op, with_kernel
from autograd.core.indexing import ALL, ARRAY, Scattered, scatter, take
from autograd.core.primitives import batch_all
from autograd.kernels.runtime import buffers


def _coordinates(index: np.ndarray, dim: int) -> tuple[np.ndarray, ...]:
    return tuple(
        index if d == dim else np.arange(size).reshape(size, *(1,) * (index.ndim - 1 - d))
        for d, size in enumerate(index.shape)
    )


def _gather(x: np.ndarray, index: np.ndarray, *, dim: int) -> np.ndarray:
    # The kernel may have to copy all of `x`, which a few picks do not repay.
    if x.dtype.kind == "f" and index.size >= max(kernels.SMALL, x.size // 16):
        return kernels.gather(x, index, dim)
    return x[_coordinates(index, dim)]


def _scatter_add(values: np.ndarray, index: np.ndarray, *, dim: int, size: int) -> np.ndarray:
    shape = (*index.shape[:dim], size, *index.shape[dim + 1 :])
    if values.dtype.kind == "f" and max(math.prod(shape), index.size) >= kernels.SMALL:
        return kernels.scatter_add(values, index, dim, size)
    out = np.zeros(shape, values.dtype)
    np.add.at(out, _coordinates(index, dim), values)
    return out


def _batched(op: Op, batched: Sequence[bool], inputs: Any, dim: int, **settings: Any) -> Any:
    return op(*batch_all(batched, inputs), dim=dim + 1, **settings)


gather: Op = Op(
    "gather",
    _gather,
    lambda grad, index, x_shape, dim: scatter_add(grad, index, dim=dim, size=x_shape[dim]),
    kind=Kind.MOVES,
    selects=True,
    batch=lambda batched, *inputs, **settings: _batched(gather, batched, inputs, **settings),
)
scatter_add: Op = Op(
    "scatter_add",
    _scatter_add,
    lambda grad, index, dim: gather(grad, index, dim=dim),
    kind=Kind.MOVES,
    batch=lambda batched, *inputs, **settings: _batched(scatter_add, batched, inputs, **settings),
)


def slices_at(x: np.ndarray, index: np.ndarray, *, dim: int) -> np.ndarray:
    """`np.take`, into pooled memory."""
    if not x.flags.c_contiguous:
        return take(x, index, index=along(dim, x.ndim))  # `np.take` would first copy all of it
    out = buffers.empty((*x.shape[:dim], *index.shape, *x.shape[dim + 1 :]), x.dtype)
    return x.take(index, dim, out, mode="clip")  # the checking mode writes to a temporary


def along(dim: int, ndim: int) -> tuple[Any, ...]:
    """The pattern with an index array at `dim`."""
    return tuple(ARRAY if d == dim else ALL for d in range(ndim))


def _batch_index_select(batched: Sequence[bool], x: Any, index: Any, dim: int) -> Any:
    return take.batch(batched, x, index, index=along(dim, len(x.shape) - batched[0]))  # type: ignore[misc]


index_select = Op(
    "index_select",
    slices_at,
    with_kernel(
        lambda grad, index, x_shape, dim: scatter(grad, index, index=along(dim, len(x_shape)), shape=x_shape),
        lambda grad, index, x_shape, dim: Scattered(grad, along(dim, len(x_shape)), [index], x_shape),
    ),
    kind=Kind.MOVES,
    selects=True,
    batch=_batch_index_select,
)

"""Choosing by rank along a dimension. Ties keep their order in both directions, and NaN is the largest."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from autograd import kernels
from autograd.core import Op
from autograd.core.indexing import ALL, scatter_back
from autograd.core.picking import taken
from autograd.ops.gathering import elements_along
from autograd.ops.reductions import Dims, reduction, shared_by_ties
from autograd.ops.scans import along_lines


def _ranked(
    x: np.ndarray,
    *,
    dim: int,
    first: int,
    count: int,
    descending: bool = False,
    nan_wins: bool = False,
    keepdim: bool = True,
) -> tuple[np.ndarray, np.ndarray]:
    before = (ALL,) * dim
    if descending:
        backwards = (*before, slice(None, None, -1))
        order = x.shape[dim] - 1 - x[backwards].argsort(dim, kind="stable")[backwards]
    else:
        order = x.argsort(dim, kind="stable")
    indices = order[(*before, slice(first, first + count))].copy()
    if nan_wins and np.count_nonzero(missing := x != x):
        indices = np.where(missing.any(dim, keepdims=True), missing.argmax(dim, keepdims=True), indices)
    values = taken(x, indices, index=elements_along(dim, x.ndim))
    return (values, indices) if keepdim else (values.squeeze(dim), indices.squeeze(dim))


def _to_the_chosen(grad: Any, indices: Any, x_shape: Dims, dim: int) -> Any:
    if len(indices.shape) < len(x_shape):
        shape = (*x_shape[:dim], 1, *x_shape[dim + 1 :])
        grad, indices = grad.reshape(shape), indices.reshape(shape)  # a method that arrays share
    return scatter_back(grad, x_shape, elements_along(dim, len(x_shape)), [indices])


# The `count` elements from rank `first` on, and their positions. If `nan_wins`, a line's first NaN is chosen.
sort, topk, kthvalue, median_along = (
    along_lines(
        name,
        _ranked,
        _to_the_chosen,
        outputs=("out", "indices"),
        selects=True,
        plan=kernels.planner("plan_ranks"),
    )
    for name in ("sort", "topk", "kthvalue", "median")
)


def _median(x: np.ndarray, *, dims: Dims, keepdim: bool) -> Any:
    if not x.size and x.dtype.kind != "f":
        raise ValueError("there is no element to choose along an empty dimension")
    shape = tuple([size for dim, size in enumerate(x.shape) if dim not in dims])
    if x.size:
        lines = np.moveaxis(x, dims, range(-len(dims), 0)).reshape(*shape, -1)
        middle, peak = (lines.shape[-1] - 1) // 2, lines.max(-1)
        found = np.where(peak != peak, peak, np.partition(lines, middle)[..., middle])
    else:
        found = np.full(shape, math.nan, x.dtype)
    return (
        found.reshape([1 if dim in dims else size for dim, size in enumerate(x.shape)]) if keepdim else found
    )


median = reduction("median", _median, shared_by_ties, selects=True, generated=False)


def _searchsorted(line: np.ndarray, values: np.ndarray, *, right: bool) -> Any:
    side: Any = "right" if right else "left"
    if line.ndim == 1:
        return np.searchsorted(line, values, side)
    if line.ndim == 0 or line.shape[:-1] != values.shape[:-1]:
        raise ValueError("the sorted sequence must be a vector, or match the values in all but the last size")
    out = np.empty(values.shape, np.int64)
    for row in np.ndindex(line.shape[:-1]):
        out[row] = np.searchsorted(line[row], values[row], side)
    return out


searchsorted = Op("searchsorted", _searchsorted)

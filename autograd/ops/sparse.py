"""Products with a sparse matrix. It is its `values`, and `coordinates` that hold their rows and columns.

With `transposed` those two change roles. The two products are each other's derivatives.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from autograd import kernels
from autograd.core import Kind, Op
from autograd.core.primitives import move_dim, reshape
from autograd.kernels.codegen.symbols import holds
from autograd.ops.complex_forms import holomorphic


def _product(values: Any, x: Any, coordinates: Any, *, height: int, transposed: bool) -> np.ndarray:
    rows, columns = coordinates[::-1] if transposed else coordinates
    out = np.zeros((height, x.shape[1]), x.dtype)
    np.add.at(out, rows, values[:, None] * x[columns])
    return out


def _batch_product(batched: Sequence[bool], values: Any, x: Any, coordinates: Any, **settings: Any) -> Any:
    if batched[0] or batched[2]:
        return NotImplemented
    count, depth, width = x.shape  # the examples go side by side
    out = product(values, reshape(move_dim(x, 0, 1), shape=(depth, count * width)), coordinates, **settings)
    return move_dim(reshape(out, shape=(out.shape[0], count, width)), 1, 0)


def _sampled(x: Any, y: Any, coordinates: Any, *, transposed: bool) -> np.ndarray:
    rows, columns = coordinates[::-1] if transposed else coordinates
    return (x[rows] * y[columns]).sum(1)


# The sparse matrix of `height` rows, times the matrix `x`.
product: Op = Op(
    "sparse_mm",
    _product,
    lambda grad, x, coordinates, transposed: sampled(grad, x, coordinates, transposed=transposed),
    lambda grad, values, coordinates, x_shape, transposed: product(
        values, grad, coordinates, height=x_shape[0], transposed=not transposed
    ),
    None,
    kind=Kind.MULTILINEAR,
    batch=_batch_product,
    plan=kernels.planner("plan_sparse_product"),
    smallest=256,
)
# The elements of `x @ y.T` at the coordinates.
sampled: Op = Op(
    "sampled_mm",
    _sampled,
    lambda grad, y, coordinates, x_shape, transposed: product(
        grad, y, coordinates, height=x_shape[0], transposed=transposed
    ),
    lambda grad, x, coordinates, y_shape, transposed: product(
        grad, x, coordinates, height=y_shape[0], transposed=not transposed
    ),
    None,
    kind=Kind.MULTILINEAR,
    plan=kernels.planner("plan_sampled_product"),
    smallest=256,
)
product.complex_form, sampled.complex_form = holomorphic(product), holomorphic(sampled)


def _checked(indices: np.ndarray, *, sizes: tuple[int, ...]) -> np.ndarray:
    coordinates = indices.astype(np.int64, "C")
    for dim, size in enumerate(sizes):
        if not holds((coordinates[dim] >= 0) & (coordinates[dim] < size)):
            raise ValueError(f"an index of dimension {dim} is not from 0 up to its size, {size}")
    return coordinates


def _rows_of_entries(starts: np.ndarray, *, entries: int) -> np.ndarray:
    counts: np.ndarray = np.diff(starts.astype(np.int64))
    if starts[0] != 0 or starts[-1] != entries or (counts < 0).any():
        raise ValueError(f"crow_indices must rise from 0 to the number of values, {entries}")
    return np.arange(len(counts)).repeat(counts)


# A copy, which nobody can change after the check.
checked_coordinates = Op("sparse tensor's indices", _checked, generated=True)
rows_of_entries = Op("sparse_csr_tensor", _rows_of_entries)

"""Using integers as classes or as rows of a table. Unlike in indexing, a negative one is an error."""

from __future__ import annotations

from typing import Any

import numpy as np

from autograd import kernels
from autograd.core import Op, elementwise
from autograd.core.indexing import ALL, ARRAY, has_tensor, scatter, scatter_back
from autograd.core.primitives import assign, where
from autograd.kernels.codegen.symbols import holds, positions

_ROWS = ARRAY, ALL
_plan_take = kernels.planner("plan_take")


def _checked_index(target: np.ndarray, *, count: int, ignore_index: int | None = None) -> np.ndarray:
    classes = target.astype(np.int64)
    if ignore_index is not None:
        classes = np.where(classes == ignore_index, 0, classes)
    if not holds(is_right := (classes >= 0) & (classes < count)):
        raise IndexError(f"index {classes[~is_right][0]} is out of range: there are {count} to choose from")
    return classes


# The integers, checked against their count, with 0 for an ignored one. As an op it also checks under `vmap`.
checked_index = elementwise("checked_index", _checked_index)


def _one_hot(classes: np.ndarray, *, count: int) -> np.ndarray:
    return (_checked_index(classes, count=count)[..., None] == positions(count, classes)).astype(np.int64)


one_hot: Op = Op("one_hot", _one_hot, generated=True, batch=lambda _, x, count: one_hot(x, count=count))


def _embedding(weight: np.ndarray, indices: np.ndarray, *, padding_idx: int | None) -> np.ndarray:
    return weight.take(_checked_index(indices, count=len(weight)), 0)


def _to_table(grad: Any, indices: Any, weight_shape: tuple[int, ...], padding_idx: int | None) -> Any:
    if padding_idx is None:
        return scatter_back(grad, weight_shape, _ROWS, [indices])
    if has_tensor(grad, indices):
        return scatter_back(
            where((indices == padding_idx)[..., None], 0, grad), weight_shape, _ROWS, [indices]
        )
    table = scatter(grad, indices, index=_ROWS, shape=weight_shape)
    assign(table[padding_idx], 0)
    return table


embedding: Op = Op(
    "embedding",
    _embedding,
    _to_table,
    smallest=1,
    plan=lambda weight, indices, padding_idx: _plan_take(weight, indices, index=_ROWS, wraps=False),
    batch=lambda batched, *inputs, **settings: (
        NotImplemented if batched[0] else embedding(*inputs, **settings)
    ),
)

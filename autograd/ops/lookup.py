"""Using integers as classes or as rows of a table. Unlike in indexing, a negative one is an error."""

from __future__ import annotations

from typing import Any

import numpy as np

from autograd import kernels
from autograd.core import Op, elementwise, with_kernel
from autograd.core.indexing import ALL, ARRAY, scatter
from autograd.core.primitives import where
from autograd.kernels.codegen.symbols import holds
from autograd.ops.gathering import slices_at


def _checked_index(target: np.ndarray, *, count: int, ignore_index: int | None = None) -> np.ndarray:
    classes = target.astype(np.int64)
    if ignore_index is not None:
        classes = np.where(classes == ignore_index, 0, classes)
    if not holds(is_right := (classes >= 0) & (classes < count)):
        raise IndexError(f"index {classes[~is_right][0]} is out of range: there are {count} to choose from")
    return classes


# The integers, checked against their count, with 0 for an ignored one. As an op it also checks under `vmap`.
checked_index = elementwise("checked_index", _checked_index)


def _embedding(weight: np.ndarray, indices: np.ndarray, *, padding_idx: int | None) -> np.ndarray:
    return slices_at(weight, _checked_index(indices, count=len(weight)), dim=0)


def _to_table(grad: Any, indices: Any, weight_shape: tuple[int, ...], padding_idx: int | None) -> Any:
    if padding_idx is not None:
        grad = where((indices == padding_idx)[..., None], 0, grad)
    return scatter(grad, indices, index=(ARRAY, ALL), shape=weight_shape)


def _to_table_by_kernel(
    grad: Any, indices: Any, weight_shape: tuple[int, ...], padding_idx: int | None
) -> Any:
    table = kernels.add_rows(grad, indices, weight_shape[0])
    if padding_idx is not None:
        table[padding_idx] = 0
    return table


embedding: Op = Op(
    "embedding",
    _embedding,
    with_kernel(_to_table, _to_table_by_kernel, kernels.SMALL),
    batch=lambda batched, *inputs, **settings: (
        NotImplemented if batched[0] else embedding(*inputs, **settings)
    ),
)

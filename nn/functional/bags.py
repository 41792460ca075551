"""Lookups that reduce each bag of indices to one vector."""

from __future__ import annotations

from typing import Any

import numpy as np

import autograd as ag
from autograd import Tensor
from autograd.core import as_tensor
from autograd.ops import bags, lookup
from nn.functional.arguments import check_choice, explained, integers, shaped
from nn.functional.dense import checked_table
from nn.functional.resizing import pad


def _starts(indices: Tensor, offsets: Any, include_last_offset: bool) -> Tensor:
    """Where each bag starts in the flattened indices, and then where the last one ends."""
    if indices.ndim != (2 if offsets is None else 1):
        raise ValueError("the input must be a matrix with a row for each bag, or a vector with offsets")
    if offsets is None:
        return as_tensor(np.arange(len(indices) + 1) * indices.shape[1])
    starts = integers("offsets", offsets)
    if starts.ndim != 1 or len(starts) < include_last_offset:
        raise ValueError("offsets must be a vector, with the start of each bag")
    starts = starts if include_last_offset else pad(starts, (0, 1), value=len(indices))
    return lookup.checked_starts.apply(starts, end=len(indices))


def _maxima(table: Tensor, places: Tensor, starts: Tensor) -> Tensor:
    """Entries that name nothing go to a spare bag."""
    count, width = len(starts) - 1, table.shape[1]
    owners = ag.searchsorted(starts, np.arange(len(places)), right=True) - 1
    owners = ag.where(places < 0, count, owners)[:, None].expand(-1, width)
    rows, zeros = table.index_select(0, places.clamp(min=0)), table.new_zeros(count + 1, width)
    return zeros.scatter_reduce(0, owners, rows, "amax", include_self=False)[:count].clone()


@explained
def embedding_bag(
    input: Any,
    weight: Any,
    offsets: Any = None,
    max_norm: float | None = None,
    norm_type: float = 2,
    scale_grad_by_freq: bool = False,
    mode: str = "mean",
    sparse: bool = False,
    per_sample_weights: Any = None,
    include_last_offset: bool = False,
    padding_idx: int | None = None,
) -> Tensor:
    """The "mean", "sum" or "max" of the `embedding`s in each bag, and zeros for an empty one.

    A bag is a row of the input, or the part of a vector from one of the `offsets` to the next. `padding_idx`
    takes no part. `per_sample_weights` weigh the terms of a sum.
    """
    indices = integers("the input", input)
    check_choice("mode", mode, ("mean", "sum", "max"))
    if per_sample_weights is not None and mode != "sum":
        raise ValueError(f'per_sample_weights need mode "sum", not {mode!r}')
    weights, starts = (
        shaped("per_sample_weights", per_sample_weights, indices.shape),
        _starts(indices, offsets, include_last_offset),
    )
    table, padding_idx = checked_table(
        weight, indices, padding_idx, max_norm, norm_type, scale_grad_by_freq or sparse
    )
    places = lookup.checked_index.apply(indices.flatten(), count=len(table))
    places = places if padding_idx is None else ag.where(places == padding_idx, -1, places)
    if mode == "max":
        return _maxima(table, places, starts)
    weights = table.new_ones(len(places)) if weights is None else weights.flatten()
    sums = bags.bag_sums.apply(table, weights, places, starts, shape=(len(starts) - 1, table.shape[1]))
    if mode == "sum":
        return sums
    before = starts if padding_idx is None else pad((places >= 0).cumsum(0), (1, 0)).take(starts)
    return sums / before.diff().clamp(min=1)[:, None]

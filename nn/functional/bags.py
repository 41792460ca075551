"""Lookups that reduce each bag of indices to one vector."""

from __future__ import annotations

from typing import Any

import autograd as ag
from autograd import Tensor
from autograd.functions.arguments import floats
from autograd.ops import bags
from nn.functional.arguments import check_choice, explained, integers, shaped
from nn.functional.dense import checked_table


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
    given = shaped("per_sample_weights", per_sample_weights, indices.shape)
    offsets = None if offsets is None else integers("offsets", offsets)
    if indices.ndim != (2 if offsets is None else 1):
        raise ValueError("the input must be a matrix with a row for each bag, or a vector with offsets")
    if offsets is not None and (offsets.ndim != 1 or len(offsets) < include_last_offset):
        raise ValueError("offsets must be a vector, with the start of each bag")
    table, padding_idx = checked_table(
        floats("embedding_bag", weight),
        indices,
        padding_idx,
        max_norm,
        norm_type,
        scale_grad_by_freq or sparse,
    )
    settings = {"padding_idx": padding_idx, "has_end": bool(include_last_offset), "mean": mode == "mean"}
    weights, places, starts = bags.bagged.apply(
        indices, offsets, rows=len(table), dtype=table.dtype, **settings
    )
    if mode == "max":
        winners = bags.winners.apply(table, places, starts)
        return ag.where(winners[:, :1] < 0, 0, table.take_along_dim(winners, 0))
    weights = weights if given is None else given.flatten()
    return bags.bag_sums.apply(table, weights, places, starts, shape=(len(starts) - 1, table.shape[1]))

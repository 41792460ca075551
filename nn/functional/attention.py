"""Attention. A key that a query may not see plays no part in its result or gradients, whatever it holds."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

import autograd as ag
from autograd import Tensor
from autograd.core import as_tensor
from autograd.functions.indexing import every_element
from nn.functional.arguments import check_broadcasts, explained
from nn.functional.dropouts import dropout


def is_tame(x: Tensor) -> bool:
    """Whether the sum of all squares is finite. Then so is any product of two such tensors."""
    array = every_element(x)
    dims = list(range(array.ndim))
    return array.dtype.kind != "f" or math.isfinite(np.einsum(array, dims, array, dims, []))


def _share_heads(x: Tensor, heads: int) -> Tensor:
    if x.ndim < 3 or not x.shape[-3] or heads % x.shape[-3]:
        raise ValueError(f"enable_gqa needs key and value heads whose number divides the query's {heads}")
    return x.repeat_interleave(heads // x.shape[-3], -3)


def _bias(scores: Tensor, attn_mask: Any, is_causal: bool) -> Tensor:
    """What to add to the scores: -inf for a key that a query may not see."""
    bias = zero = ag.zeros((), dtype=scores.dtype)
    if attn_mask is not None:
        mask = as_tensor(attn_mask)
        check_broadcasts("attn_mask", mask, scores.shape)
        if mask.dtype.kind not in "bf":
            raise ValueError(f"attn_mask must be bool or floating-point, not {mask.dtype}")
        bias = mask.to(scores.dtype) if mask.dtype.kind == "f" else ag.where(mask, zero, -math.inf)
    return ag.where(np.tri(*scores.shape[-2:], dtype=bool), bias, -math.inf) if is_causal else bias


def attend(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    attn_mask: Any,
    dropout_p: float,
    is_causal: bool = False,
    need_weights: bool = False,
) -> tuple[Tensor, Tensor]:
    """The result of attention for queries that are scaled already, and the weights if they are needed."""
    scores = q @ k.mT
    if attn_mask is None and not is_causal:
        weights = dropout(ag.softmax(scores, -1), dropout_p)
        return weights @ v, weights
    bias = _bias(scores, attn_mask, is_causal)
    if not (is_tame(q) and is_tame(k) and is_tame(v)):
        return _attend_by_selection(q, k, v, scores.detach() + bias.detach(), bias, dropout_p)
    if attn_mask is None:
        weights = dropout(ag.softmax(scores + bias, -1), dropout_p)
        return weights @ v, weights
    blind = (bias == -math.inf).all(-1, keepdim=True)  # the softmax of such a row would be 0 / 0
    weights = dropout(ag.softmax(scores + ag.where(blind, 0.0, bias), -1), dropout_p)
    return ag.where(blind, 0.0, weights @ v), ag.where(blind, 0.0, weights) if need_weights else weights


def _attend_by_selection(
    q: Tensor, k: Tensor, v: Tensor, scores: Tensor, bias: Tensor, dropout_p: float
) -> tuple[Tensor, Tensor]:
    """`attend`, where a weight of 0 would not hide a key: 0 times inf or NaN is NaN.

    The products run on finite numbers alone. Then inf and NaN are put back where a query does see them.
    """

    def finite(x: Tensor) -> Tensor:
        return ag.where(x.isfinite(), x, 0.0)

    visible = (bias != -math.inf) & (scores != -math.inf)
    sound = visible & scores.isfinite()
    logits = ag.where(sound, finite(q) @ finite(k).mT + bias, -math.inf)
    shares = ag.softmax(ag.where(sound.any(-1, keepdim=True), logits, 0.0), -1)
    weights = dropout(ag.where(sound, shares, 0.0), dropout_p)
    out = weights @ finite(v)

    def seen(values: Tensor) -> Tensor:
        return visible.to(out.dtype) @ values.to(out.dtype) > 0

    def number_where(condition: Tensor, number: float, other: float) -> Tensor:
        return ag.where(condition, number, other).to(out.dtype)

    spoilt = (visible & ~sound).any(-1, keepdim=True)
    out = (
        out
        + number_where(seen(v == math.inf), math.inf, 0)
        + number_where(seen(v == -math.inf), -math.inf, 0)
    )
    out = out * number_where(spoilt | seen(v.isnan()), math.nan, 1)
    return out, weights * number_where(spoilt, math.nan, 1)


@explained
def scaled_dot_product_attention(
    query: Any,
    key: Any,
    value: Any,
    attn_mask: Any = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Tensor:
    """`softmax(query @ key.mT * scale + mask) @ value`, for shapes (..., L, E), (..., S, E) and (..., S, V).

    A bool mask is True where a query may see a key; a query that may see none gives zeros. `scale` defaults
    to `1 / sqrt(E)`. With `enable_gqa`, several query heads (dimension -3) share each key and value head.
    """
    q, k, v = as_tensor(query), as_tensor(key), as_tensor(value)
    if (
        min(q.ndim, k.ndim, v.ndim) < 2 + enable_gqa
        or q.shape[-1] != k.shape[-1]
        or k.shape[-2] != v.shape[-2]
    ):
        heads = "heads, " * enable_gqa
        raise ValueError(f"the shapes must be (..., {heads}L, E), (..., {heads}S, E) and (..., {heads}S, V)")
    if enable_gqa:
        k, v = _share_heads(k, q.shape[-3]), _share_heads(v, q.shape[-3])
    q = q * (max(q.shape[-1], 1) ** -0.5 if scale is None else scale)
    return attend(q, k, v, attn_mask, dropout_p, is_causal)[0]

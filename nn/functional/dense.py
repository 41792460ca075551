"""Linear maps, lookups in a table, and attention."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

import autograd as ag
from autograd import Tensor
from autograd.core import array_of, as_tensor
from autograd.ops import lookup, products
from nn.functional.arguments import check_broadcasts, explained, integers
from nn.functional.dropouts import dropout


@explained
def linear(input: Any, weight: Any, bias: Any = None) -> Tensor:
    """`input @ weight.T + bias`, for an input (..., in) and a weight (out, in)."""
    weight, bias = as_tensor(weight), None if bias is None else as_tensor(bias)
    if weight.ndim == 2 and (bias is None or bias.shape == weight.shape[:1]):
        return products.linear.apply(input, weight, bias)
    if weight.ndim not in (1, 2):
        raise ValueError("the weight must be (out, in) or (in,)")
    out = ag.matmul(input, weight.t())
    if bias is None:
        return out
    check_broadcasts("the bias", bias, out.shape)
    return out + bias


@explained
def embedding(
    input: Any,
    weight: Any,
    padding_idx: int | None = None,
    max_norm: float | None = None,
    norm_type: float = 2.0,
    scale_grad_by_freq: bool = False,
    sparse: bool = False,
) -> Tensor:
    """The rows of `weight` that the integers of `input` name. Row `padding_idx` gets no gradient."""
    if max_norm is not None or scale_grad_by_freq or sparse:
        raise ValueError("max_norm, scale_grad_by_freq and sparse are not supported")
    table = as_tensor(weight)
    if table.ndim != 2:
        raise ValueError("the weight must be a matrix with a row for each index")
    count = table.shape[0]
    if padding_idx is not None and not -count <= padding_idx < count:
        raise ValueError(f"padding_idx {padding_idx} is out of range for {count} rows")
    padding_idx = None if padding_idx is None else padding_idx % count
    return lookup.embedding.apply(table, integers("the input", input), padding_idx=padding_idx)


@explained
def one_hot(tensor: Any, num_classes: int = -1) -> Tensor:
    """Each class as a row of int64 zeros with a single 1. By default the largest class is the last."""
    classes = integers("the input", tensor)
    if num_classes == -1:
        if not classes.numel():
            raise ValueError("an empty input needs num_classes")
        num_classes = int(array_of(classes).max()) + 1
    classes = lookup.checked_index.apply(classes, count=num_classes).contiguous()
    return (classes.unsqueeze(-1) == np.arange(num_classes)).long()


def _share_heads(x: Tensor, heads: int) -> Tensor:
    if x.ndim < 3 or not x.shape[-3] or heads % x.shape[-3]:
        raise ValueError(f"enable_gqa needs key and value heads whose number divides the query's {heads}")
    return x.repeat_interleave(heads // x.shape[-3], -3)


def _attention_bias(scores: Tensor, attn_mask: Any, is_causal: bool) -> Tensor:
    """What to add to the scores: -inf for a key that a query may not see."""
    bias = zero = ag.zeros((), dtype=scores.dtype)
    if attn_mask is not None:
        mask = as_tensor(attn_mask)
        check_broadcasts("attn_mask", mask, scores.shape)
        if mask.dtype.kind not in "bf":
            raise ValueError(f"attn_mask must be bool or floating-point, not {mask.dtype}")
        bias = mask.to(scores.dtype) if mask.dtype.kind == "f" else ag.where(mask, zero, -math.inf)
    return ag.where(np.tri(*scores.shape[-2:], dtype=bool), bias, -math.inf) if is_causal else bias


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
    scores = (q * (max(q.shape[-1], 1) ** -0.5 if scale is None else scale)) @ k.mT
    if attn_mask is None:
        scores = scores + _attention_bias(scores, None, True) if is_causal else scores
        return dropout(ag.softmax(scores, -1), dropout_p) @ v
    bias = _attention_bias(scores, attn_mask, is_causal)
    blind = (bias == -math.inf).all(-1, keepdim=True)  # the softmax of such a row would be 0 / 0
    weights = ag.softmax(scores + ag.where(blind, 0.0, bias), -1)
    return ag.where(blind, 0.0, dropout(weights, dropout_p) @ v)

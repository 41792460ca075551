"""Attention. A key that a query may not see plays no part in its result or gradients, whatever it holds."""

from __future__ import annotations

from typing import Any

import numpy as np

from autograd import Tensor
from autograd.core import as_tensor
from autograd.core.tensor_base import every_element
from autograd.core.views.strides import follow_operands
from autograd.kernels.codegen.symbols import holds
from autograd.ops.attention import attention, with_weights
from autograd.ops.draws import as_real, new_seed
from nn.functional.arguments import check_broadcasts, explained


def attend(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    mask: Tensor | None,
    dropout_p: float,
    is_causal: bool,
    scale: float,
    need_weights: bool = False,
) -> tuple[Tensor, Tensor | None]:
    """The result of attention, and the weights if they are needed. Only then are they all held at once."""
    if not 0 <= dropout_p <= 1:
        raise ValueError(f"dropout_p must be a probability from 0 to 1, not {dropout_p}")
    bias, sees = (mask, None) if mask is not None and mask.dtype.kind == "f" else (None, mask)
    draw = (new_seed(), as_real(dropout_p)) if dropout_p else (None, None)
    inputs, causal = (q, k, v, bias, sees, *draw), bool(is_causal)
    if need_weights:
        return with_weights(*inputs, scale=scale, causal=causal)
    out, _, _, is_sound = attention.apply(*inputs, scale=scale, causal=causal)
    if (causal or mask is not None) and not holds(every_element(is_sound)):
        out, _ = with_weights(*inputs, scale=scale, causal=causal)
    return follow_operands(out, [q]) if q._reordered else out, None


def _checked_mask(attn_mask: Any, q: Tensor, k: Tensor, is_grouped: bool) -> Tensor | None:
    if attn_mask is None:
        return None
    mask = as_tensor(attn_mask)
    batch = np.broadcast_shapes(q.shape[:-2], (*k.shape[:-3], 1) if is_grouped else k.shape[:-2])
    check_broadcasts("attn_mask", mask, (*batch, q.shape[-2], k.shape[-2]))
    if mask.dtype.kind not in "bf":
        raise ValueError(f"attn_mask must be bool or floating-point, not {mask.dtype}")
    return mask.to(q.dtype) if mask.dtype.kind == q.dtype.kind else mask


def _shared_heads(q: Tensor, k: Tensor, v: Tensor) -> tuple[Tensor, Tensor]:
    """Keys and values with equally many heads."""
    heads, own = q.shape[-3], (k.shape[-3], v.shape[-3])
    if not all(count and heads % count == 0 for count in own):
        raise ValueError(f"enable_gqa needs key and value heads whose number divides the query's {heads}")
    if own[0] == own[1]:
        return k, v
    return k.repeat_interleave(heads // own[0], -3), v.repeat_interleave(heads // own[1], -3)


def _in_groups(x: Tensor, groups: int) -> Tensor:
    """The heads as (groups, heads in a group), so that a shared one broadcasts."""
    return (
        x if x.ndim < 3 else x.unflatten(-3, (groups, x.shape[-3] // groups) if x.shape[-3] != 1 else (1, 1))
    )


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
    scale = max(q.shape[-1], 1) ** -0.5 if scale is None else float(scale)
    mask = _checked_mask(attn_mask, q, k, enable_gqa)
    if not enable_gqa or q.shape[-3] == k.shape[-3] == v.shape[-3]:
        return attend(q, k, v, mask, dropout_p, is_causal, scale)[0]
    k, v = _shared_heads(q, k, v)
    groups = k.shape[-3]
    q, k, v = (_in_groups(x, groups) for x in (q, k, v))
    out, _ = attend(q, k, v, None if mask is None else _in_groups(mask, groups), dropout_p, is_causal, scale)
    return out.flatten(-4, -3)

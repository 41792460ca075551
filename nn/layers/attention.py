"""Multi-head attention (Vaswani et al. 2017)."""

from __future__ import annotations

import math
from typing import Any

import autograd as ag
import nn.functional as F
from autograd import Tensor
from autograd.ops.attention import is_just_causal, is_tame
from nn import init
from nn.functional.attention import attend
from nn.layers.linear import Linear
from nn.module import Module
from nn.parameter import blank


class MultiheadAttention(Module):
    """Attention of queries to keys, in `num_heads` subspaces at once. Returns (output, weights or None).

    Sequences are (length, batch, features), or with `batch_first` (batch, length, features).
    In a boolean mask, True forbids attention; a float mask is added to the scores.
    A query that may attend to nothing gets weights of 0.
    """

    def __init__(
        self,
        embed_dim: int,
        num_heads: int,
        dropout: float = 0.0,
        bias: bool = True,
        add_bias_kv: bool = False,
        add_zero_attn: bool = False,
        kdim: int | None = None,
        vdim: int | None = None,
        batch_first: bool = False,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__()
        if min(embed_dim, num_heads) < 1 or embed_dim % num_heads:
            raise ValueError(
                f"MultiheadAttention: embed_dim {embed_dim} does not divide into {num_heads} heads"
            )
        self.embed_dim, self.num_heads, self.head_dim = embed_dim, num_heads, embed_dim // num_heads
        self.kdim, self.vdim = kdim or embed_dim, vdim or embed_dim
        self.dropout, self.add_zero_attn, self.batch_first = dropout, add_zero_attn, batch_first

        def add(name: str, shape: tuple[int, ...], wanted: bool) -> None:
            self.register_parameter(name, blank(shape, device, dtype) if wanted else None)

        packed = self._qkv_same_embed_dim = self.kdim == self.vdim == embed_dim
        add("in_proj_weight", (3 * embed_dim, embed_dim), packed)
        for letter, features in zip("qkv", (embed_dim, self.kdim, self.vdim), strict=True):
            add(f"{letter}_proj_weight", (embed_dim, features), not packed)
        add("in_proj_bias", (3 * embed_dim,), bias)
        add("bias_k", (1, 1, embed_dim), add_bias_kv)
        add("bias_v", (1, 1, embed_dim), add_bias_kv)
        self.out_proj = Linear(embed_dim, embed_dim, bias, device, dtype)
        self._reset_parameters()

    def _reset_parameters(self) -> None:
        starts: list[tuple[Any, list[Any]]] = [
            (
                init.xavier_uniform_,
                [self.in_proj_weight, self.q_proj_weight, self.k_proj_weight, self.v_proj_weight],
            ),
            (init.zeros_, [self.in_proj_bias, self.out_proj.bias]),
            (init.xavier_normal_, [self.bias_k, self.bias_v]),
        ]
        for start, parameters in starts:
            for parameter in parameters:
                if parameter is not None:
                    start(parameter)

    def forward(
        self,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        key_padding_mask: Tensor | None = None,
        need_weights: bool = True,
        attn_mask: Tensor | None = None,
        average_attn_weights: bool = True,
        is_causal: bool = False,
    ) -> tuple[Tensor, Tensor | None]:
        batched = query.ndim == 3
        self.__check_shapes(query, key, value)
        q, k, v = map(self.__split_heads, self.__project(query, key, value))
        is_causal, attn_mask = self.__causal_or_mask(q, k, attn_mask) if is_causal else (False, attn_mask)
        mask = self.__merge_masks(q, k, attn_mask, key_padding_mask, batched)
        if mask is not None and query is not key and not (is_tame(key) and is_tame(value)):
            key, value = self.__without_unseen(mask, key, value)
            q, k, v = map(self.__split_heads, self.__project(query, key, value))
        k, v, mask = self.__add_extra_keys(k, v, mask)

        dropout = self.dropout if self.training else 0.0
        attended, weights = attend(q, k, v, mask, dropout, is_causal, self.head_dim**-0.5, need_weights)

        order = (0, 2, 1, 3) if self.batch_first or not batched else (2, 0, 1, 3)
        joined = attended.permute(order).flatten(2)
        output = self.out_proj(joined if batched else joined[0])
        if weights is None:
            return output, None
        weights = weights.mean(1) if average_attn_weights else weights
        return output, weights if batched else weights[0]

    def __check_shapes(self, query: Tensor, key: Tensor, value: Tensor) -> None:
        batch = 0 if self.batch_first else 1
        if not (
            query.ndim == key.ndim == value.ndim in (2, 3)
            and key.shape[:-1] == value.shape[:-1]
            and (query.ndim == 2 or query.shape[batch] == key.shape[batch])
            and (query.shape[-1], key.shape[-1], value.shape[-1]) == (self.embed_dim, self.kdim, self.vdim)
        ):
            raise ValueError(
                f"MultiheadAttention: query {tuple(query.shape)}, key {tuple(key.shape)} and value "
                f"{tuple(value.shape)} must share a batch and have {self.embed_dim}, {self.kdim} "
                f"and {self.vdim} features, with a value for each key"
            )

    def __project(self, query: Tensor, key: Tensor, value: Tensor) -> Any:
        weight, bias = self.in_proj_weight, self.in_proj_bias
        if query is key is value and weight is not None:
            return F.linear(query, weight, bias).chunk(3, -1)
        weights = (
            (self.q_proj_weight, self.k_proj_weight, self.v_proj_weight)
            if weight is None
            else weight.chunk(3)
        )
        return map(F.linear, (query, key, value), weights, [None] * 3 if bias is None else bias.chunk(3))

    def __split_heads(self, x: Tensor) -> Tensor:
        """To (batch, heads, length, head_dim)."""
        x = x.unflatten(-1, (self.num_heads, self.head_dim))
        if x.ndim == 3:
            return x.transpose(0, 1)[None]
        return x.permute((0, 2, 1, 3) if self.batch_first else (1, 2, 0, 3))

    def __causal_or_mask(self, q: Tensor, k: Tensor, attn_mask: Any) -> tuple[bool, Any]:
        """The quicker flag, if it means the same. A mask that is given counts, whatever the hint."""
        sizes = q.shape[2], k.shape[2]
        # Keys past the last query are either unseen, which `__without_unseen` must know, or extra and seen.
        if sizes[1] > sizes[0] or self.bias_k is not None or self.add_zero_attn:
            return False, ag.ones(sizes, dtype=ag.bool).triu(1) if attn_mask is None else attn_mask
        if attn_mask is None:
            return True, None
        mask = additive_mask("attn_mask", attn_mask, q.dtype)
        return (True, None) if mask.ndim == 2 and is_just_causal(mask, q, k) else (False, mask)

    def __merge_masks(
        self, q: Tensor, k: Tensor, attn_mask: Any, padding: Any, batched: bool
    ) -> Tensor | None:
        """One mask to add to the (batch, heads, queries, keys) scores."""
        (batch, heads, queries, _), keys = q.shape, k.shape[2]
        mask = None
        if attn_mask is not None:
            mask = _checked_mask(
                "attn_mask", attn_mask, [(queries, keys), (batch * heads, queries, keys)], q.dtype
            )
            mask = mask if mask.ndim == 2 else mask.unflatten(0, (batch, heads))
        if padding is not None:
            padding = _checked_mask(
                "key_padding_mask", padding, [(batch, keys) if batched else (keys,)], q.dtype
            )
            padding = padding.reshape(batch, 1, 1, keys)
            mask = padding if mask is None else mask + padding
        return mask

    def __without_unseen(self, mask: Tensor, key: Tensor, value: Tensor) -> tuple[Tensor, Tensor]:
        """Zeros for the keys that no query sees. NaN there would reach the gradient of the projections."""
        unseen = (mask[(None,) * (4 - mask.ndim)] == -math.inf).all((1, 2))  # (batch, keys)
        unseen = unseen[0] if key.ndim == 2 else unseen if self.batch_first else unseen.T
        return key.masked_fill(unseen[..., None], 0.0), value.masked_fill(unseen[..., None], 0.0)

    def __add_extra_keys(
        self, k: Tensor, v: Tensor, mask: Tensor | None
    ) -> tuple[Tensor, Tensor, Tensor | None]:
        """The learned key of `add_bias_kv` and the zero key of `add_zero_attn`, which no mask hides."""
        extras = [] if self.bias_k is None else [(self.bias_k, self.bias_v)]
        if self.add_zero_attn:
            extras.append((ag.zeros(1, 1, self.embed_dim, dtype=k.dtype),) * 2)
        for pair in extras:
            key, value = (self.__split_heads(extra).expand(len(k), -1, -1, -1) for extra in pair)
            k, v = ag.cat([k, key], 2), ag.cat([v, value], 2)
            mask = None if mask is None else F.pad(mask, (0, 1))
        return k, v, mask


def _checked_mask(name: str, mask: Any, shapes: list[tuple[int, ...]], dtype: Any) -> Tensor:
    mask = ag.as_tensor(mask)
    if tuple(mask.shape) not in shapes:
        raise ValueError(
            f"{name} must have the shape {' or '.join(map(str, shapes))}, not {tuple(mask.shape)}"
        )
    return additive_mask(name, mask, dtype)


def additive_mask(name: str, mask: Any, dtype: Any) -> Tensor:
    """A mask as numbers to add to the scores: minus infinity where a boolean one is True."""
    mask = ag.as_tensor(mask)
    if mask.dtype == ag.bool:
        return ag.zeros(mask.shape, dtype=dtype).masked_fill(mask, -math.inf)
    if mask.dtype.kind != "f":
        raise TypeError(f"{name} must be boolean or floating-point, not {mask.dtype}")
    return mask.to(dtype)

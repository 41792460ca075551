"""The transformer of Vaswani et al. (2017), from its layers up. Masks are those of `MultiheadAttention`."""

from __future__ import annotations

import copy
import functools
import math
from collections.abc import Callable
from typing import Any

import autograd as ag
import nn.functional as F
from autograd import Tensor
from nn import init
from nn.layers.activation import Dropout
from nn.layers.attention import MultiheadAttention, additive_mask
from nn.layers.containers import ModuleList
from nn.layers.linear import Linear
from nn.layers.normalization import LayerNorm
from nn.module import Module

Activation = str | Callable[[Tensor], Tensor]
Mask = Tensor | None


class _Layer(Module):
    """One residual branch for each attention, then one for a two-layer perceptron."""

    __attentions__: tuple[str, ...]

    def __init__(
        self,
        d_model: int,
        nhead: int,
        dim_feedforward: int = 2048,
        dropout: float = 0.1,
        activation: Activation = "relu",
        layer_norm_eps: float = 1e-5,
        batch_first: bool = False,
        norm_first: bool = False,
        bias: bool = True,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__()
        if isinstance(activation, str) and activation not in ("relu", "gelu"):
            raise ValueError(f"activation must be 'relu', 'gelu' or a function, not {activation!r}")
        common = {"bias": bias, "device": device, "dtype": dtype}
        for name in self.__attentions__:
            self.add_module(
                name, MultiheadAttention(d_model, nhead, dropout, batch_first=batch_first, **common)
            )
        self.linear1 = Linear(d_model, dim_feedforward, **common)
        self.dropout = Dropout(dropout)
        self.linear2 = Linear(dim_feedforward, d_model, **common)
        for branch in range(1, len(self.__attentions__) + 2):
            self.add_module(f"norm{branch}", LayerNorm(d_model, layer_norm_eps, **common))
            self.add_module(f"dropout{branch}", Dropout(dropout))
        self.norm_first = norm_first
        self.activation = getattr(F, activation) if isinstance(activation, str) else activation

    def _sa_block(
        self, x: Tensor, attn_mask: Mask, key_padding_mask: Mask, is_causal: bool = False
    ) -> Tensor:
        return self.dropout1(_attend(self.self_attn, x, x, attn_mask, key_padding_mask, is_causal))


def _attend(attention: Module, x: Tensor, to: Tensor, mask: Mask, padding: Mask, is_causal: bool) -> Tensor:
    masks = {"attn_mask": mask, "key_padding_mask": padding, "is_causal": is_causal}
    return attention(x, to, to, need_weights=False, **masks)[0]


def _perceptron(layer: _Layer, x: Tensor) -> Tensor:
    return layer.linear2(layer.dropout(layer.activation(layer.linear1(x))))


def _residual(layer: _Layer, norm: Module, branch: Callable[..., Tensor], x: Tensor, *rest: Any) -> Tensor:
    return x + branch(norm(x), *rest) if layer.norm_first else norm(x + branch(x, *rest))


def _additive(src: Tensor, mask: Mask, padding: Mask) -> list[Mask]:
    """An encoder hands on masks as numbers to add, which subclasses rely on."""
    masks = {"attn_mask": mask, "key_padding_mask": padding}
    return [None if given is None else additive_mask(name, given, src.dtype) for name, given in masks.items()]


def _is_causal(hint: bool | None, mask: Mask) -> bool:
    """The hint or, without one, whether the mask hides just the later positions."""
    if hint is not None or mask is None:
        return bool(hint)
    given = additive_mask("attn_mask", mask, ag.float64)
    return given.ndim == 2 and ag.equal(
        given, ag.full((len(given),) * 2, -math.inf, dtype=given.dtype).triu(1)
    )


class TransformerEncoderLayer(_Layer):
    """Self-attention, then a perceptron at each position. `norm_first` normalises before each, not after."""

    __attentions__ = ("self_attn",)

    def forward(
        self, src: Tensor, src_mask: Mask = None, src_key_padding_mask: Mask = None, is_causal: bool = False
    ) -> Tensor:
        masks = _additive(src, src_mask, src_key_padding_mask)
        x = _residual(self, self.norm1, functools.partial(self._sa_block, is_causal=is_causal), src, *masks)
        return _residual(self, self.norm2, self._ff_block, x)

    def _ff_block(self, x: Tensor) -> Tensor:
        return self.dropout2(_perceptron(self, x))


class TransformerDecoderLayer(_Layer):
    """Self-attention, attention to the encoder's `memory`, then a perceptron at each position."""

    __attentions__ = ("self_attn", "multihead_attn")

    def forward(
        self,
        tgt: Tensor,
        memory: Tensor,
        tgt_mask: Mask = None,
        memory_mask: Mask = None,
        tgt_key_padding_mask: Mask = None,
        memory_key_padding_mask: Mask = None,
        tgt_is_causal: bool = False,
        memory_is_causal: bool = False,
    ) -> Tensor:
        x = _residual(self, self.norm1, self._sa_block, tgt, tgt_mask, tgt_key_padding_mask, tgt_is_causal)
        masks = memory_mask, memory_key_padding_mask, memory_is_causal
        x = _residual(self, self.norm2, self._mha_block, x, memory, *masks)
        return _residual(self, self.norm3, self._ff_block, x)

    def _mha_block(
        self, x: Tensor, mem: Tensor, attn_mask: Mask, key_padding_mask: Mask, is_causal: bool = False
    ) -> Tensor:
        return self.dropout2(_attend(self.multihead_attn, x, mem, attn_mask, key_padding_mask, is_causal))

    def _ff_block(self, x: Tensor) -> Tensor:
        return self.dropout3(_perceptron(self, x))


class _Stack(Module):
    def __init__(self, layer: Module, num_layers: int, norm: Module | None) -> None:
        super().__init__()
        self.layers = ModuleList(copy.deepcopy(layer) for _ in range(num_layers))
        self.num_layers, self.norm = num_layers, norm


def _through(stack: _Stack, x: Tensor, /, *args: Any, **kwargs: Any) -> Tensor:
    for layer in stack.layers:
        x = layer(x, *args, **kwargs)
    return x if stack.norm is None else stack.norm(x)


class TransformerEncoder(_Stack):
    """`num_layers` copies of an encoder layer, then `norm`. The last two arguments are hints, and unused."""

    def __init__(
        self,
        encoder_layer: Module,
        num_layers: int,
        norm: Module | None = None,
        enable_nested_tensor: bool = True,
        mask_check: bool = True,
    ) -> None:
        super().__init__(encoder_layer, num_layers, norm)

    def forward(
        self, src: Tensor, mask: Mask = None, src_key_padding_mask: Mask = None, is_causal: bool | None = None
    ) -> Tensor:
        mask, padding = _additive(src, mask, src_key_padding_mask)
        is_causal = _is_causal(is_causal, mask)
        return _through(self, src, src_mask=mask, src_key_padding_mask=padding, is_causal=is_causal)


class TransformerDecoder(_Stack):
    """`num_layers` copies of a decoder layer, then `norm`. It takes the arguments that its layers take."""

    def __init__(self, decoder_layer: Module, num_layers: int, norm: Module | None = None) -> None:
        super().__init__(decoder_layer, num_layers, norm)

    def forward(
        self,
        tgt: Tensor,
        memory: Tensor,
        tgt_mask: Mask = None,
        memory_mask: Mask = None,
        tgt_key_padding_mask: Mask = None,
        memory_key_padding_mask: Mask = None,
        tgt_is_causal: bool | None = None,
        memory_is_causal: bool = False,
    ) -> Tensor:
        return _through(
            self,
            tgt,
            memory,
            tgt_mask=tgt_mask,
            memory_mask=memory_mask,
            tgt_key_padding_mask=tgt_key_padding_mask,
            memory_key_padding_mask=memory_key_padding_mask,
            tgt_is_causal=_is_causal(tgt_is_causal, tgt_mask),
            memory_is_causal=memory_is_causal,
        )


class Transformer(Module):
    """An encoder and a decoder. The other arguments are those of their layers."""

    def __init__(
        self,
        d_model: int = 512,
        nhead: int = 8,
        num_encoder_layers: int = 6,
        num_decoder_layers: int = 6,
        dim_feedforward: int = 2048,
        dropout: float = 0.1,
        activation: Activation = "relu",
        custom_encoder: Module | None = None,
        custom_decoder: Module | None = None,
        layer_norm_eps: float = 1e-5,
        batch_first: bool = False,
        norm_first: bool = False,
        bias: bool = True,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__()
        self.d_model, self.nhead, self.batch_first = d_model, nhead, batch_first
        options = activation, layer_norm_eps, batch_first, norm_first, bias, device, dtype

        def stack(kind: Any, layer_kind: type[_Layer], count: int) -> Module:
            layer = layer_kind(d_model, nhead, dim_feedforward, dropout, *options)
            return kind(layer, count, copy.deepcopy(layer.norm1))

        if custom_encoder is None:
            custom_encoder = stack(TransformerEncoder, TransformerEncoderLayer, num_encoder_layers)
        if custom_decoder is None:
            custom_decoder = stack(TransformerDecoder, TransformerDecoderLayer, num_decoder_layers)
        self.encoder, self.decoder = custom_encoder, custom_decoder
        self._reset_parameters()

    def _reset_parameters(self) -> None:
        for parameter in self.parameters():
            if parameter.ndim > 1:
                init.xavier_uniform_(parameter)

    def forward(
        self,
        src: Tensor,
        tgt: Tensor,
        src_mask: Mask = None,
        tgt_mask: Mask = None,
        memory_mask: Mask = None,
        src_key_padding_mask: Mask = None,
        tgt_key_padding_mask: Mask = None,
        memory_key_padding_mask: Mask = None,
        src_is_causal: bool | None = None,
        tgt_is_causal: bool | None = None,
        memory_is_causal: bool = False,
    ) -> Tensor:
        return self.decoder(
            tgt,
            self.encoder(
                src, mask=src_mask, src_key_padding_mask=src_key_padding_mask, is_causal=src_is_causal
            ),
            tgt_mask=tgt_mask,
            memory_mask=memory_mask,
            tgt_key_padding_mask=tgt_key_padding_mask,
            memory_key_padding_mask=memory_key_padding_mask,
            tgt_is_causal=tgt_is_causal,
            memory_is_causal=memory_is_causal,
        )

    @staticmethod
    def generate_square_subsequent_mask(sz: int, device: Any = None, dtype: Any = None) -> Tensor:
        """The mask under which no position sees a later one."""
        return ag.full((sz, sz), -math.inf, device=device, dtype=dtype).triu(1)

"""A table of vectors that is read a bag of indices at a time."""

from __future__ import annotations

from typing import Any

import nn.functional as F
from autograd import Tensor
from nn.layers.linear import Embedding
from nn.module import Module
from nn.parameter import blank


class EmbeddingBag(Module):
    """The "mean", "sum" or "max" of the vectors that each bag of indices names. See `F.embedding_bag`."""

    __shown__ = ("num_embeddings", "embedding_dim", "mode", "padding_idx")

    def __init__(
        self,
        num_embeddings: int,
        embedding_dim: int,
        max_norm: float | None = None,
        norm_type: float = 2.0,
        scale_grad_by_freq: bool = False,
        mode: str = "mean",
        sparse: bool = False,
        _weight: Tensor | None = None,
        include_last_offset: bool = False,
        padding_idx: int | None = None,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__()
        options = max_norm, norm_type, scale_grad_by_freq, sparse
        weight = blank((num_embeddings, embedding_dim), device, dtype) if _weight is None else _weight
        table = Embedding(num_embeddings, embedding_dim, padding_idx, *options, weight)
        self.num_embeddings, self.embedding_dim = num_embeddings, embedding_dim
        self.max_norm, self.norm_type, self.scale_grad_by_freq, self.sparse = options
        self.weight, self.padding_idx = table.weight, table.padding_idx
        self.mode, self.include_last_offset = mode, include_last_offset
        if _weight is None:
            self.reset_parameters()

    @classmethod
    def from_pretrained(
        cls,
        embeddings: Tensor,
        freeze: bool = True,
        max_norm: float | None = None,
        norm_type: float = 2.0,
        scale_grad_by_freq: bool = False,
        mode: str = "mean",
        sparse: bool = False,
        include_last_offset: bool = False,
        padding_idx: int | None = None,
    ) -> EmbeddingBag:
        """A layer whose table is this (num_embeddings, embedding_dim) matrix."""
        if embeddings.ndim != 2:
            raise ValueError(f"EmbeddingBag.from_pretrained needs a matrix, not the shape {embeddings.shape}")
        (rows, columns), options = embeddings.shape, (max_norm, norm_type, scale_grad_by_freq, mode, sparse)
        layer = cls(rows, columns, *options, embeddings, include_last_offset, padding_idx)
        layer.weight.requires_grad = not freeze
        return layer

    reset_parameters: Any = Embedding.reset_parameters
    _fill_padding_idx_with_zero = Embedding._fill_padding_idx_with_zero

    def forward(
        self, input: Tensor, offsets: Tensor | None = None, per_sample_weights: Tensor | None = None
    ) -> Tensor:
        options = self.max_norm, self.norm_type, self.scale_grad_by_freq, self.mode, self.sparse
        bags = per_sample_weights, self.include_last_offset, self.padding_idx
        return F.embedding_bag(input, self.weight, offsets, *options, *bags)

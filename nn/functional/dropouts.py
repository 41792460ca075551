"""Dropout, of single elements or of whole channels."""

from __future__ import annotations

import math
from typing import Any

from autograd import Tensor
from autograd.core import as_tensor
from autograd.ops import draws
from autograd.ops.activations import SELU_FLOOR
from nn.functional.arguments import explained, run, with_batch


def _drop(input: Any, p: float, training: bool, inplace: bool, spatial_rank: int = 0) -> Tensor:
    """Dropout with one draw for all of the last `spatial_rank` dimensions."""
    if not 0 <= p <= 1:
        raise ValueError(f"p must be a probability from 0 to 1, not {p}")
    x = as_tensor(input)
    if not training or p == 0:
        return x
    shape = (*x.shape[: x.ndim - spatial_rank], *(1,) * spatial_rank)
    return run(draws.dropout.apply, x, inplace, draws.new_seed(), draws.as_real(p), shape=shape)


def _drop_channels(input: Any, p: float, training: bool, inplace: bool, rank: int) -> Tensor:
    with_batch(input, rank)
    return _drop(input, p, training, inplace, rank)


@explained
def dropout(input: Any, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    """In training, zero each element with probability `p`, and scale the others by `1 / (1 - p)`."""
    return _drop(input, p, training, inplace)


@explained
def dropout1d(input: Any, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    """`dropout` of whole channels of (N, C, L) or (C, L)."""
    return _drop_channels(input, p, training, inplace, 1)


@explained
def dropout2d(input: Any, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    """`dropout` of whole channels. As in PyTorch, the first two dimensions are (N, C) whatever the rank."""
    x = as_tensor(input)
    if x.ndim < 2:
        raise ValueError("the input must be (N, C, ...)")
    return _drop(x, p, training, inplace, x.ndim - 2)


@explained
def dropout3d(input: Any, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    """`dropout` of whole channels of (N, C, D, H, W) or (C, D, H, W)."""
    return _drop_channels(input, p, training, inplace, 3)


def _to_the_floor(x: Any, p: float) -> Tensor:
    return (_drop(x - SELU_FLOOR, p, True, False) + SELU_FLOOR) * math.sqrt((1 - p) / (1 + p * SELU_FLOOR**2))


@explained
def alpha_dropout(input: Any, p: float = 0.5, training: bool = False, inplace: bool = False) -> Tensor:
    """Dropout to the lowest value of `selu`, rescaled so that a mean of 0 and a variance of 1 remain."""
    if not (training and p):
        return _drop(input, p, False, inplace)
    return run(_to_the_floor, as_tensor(input), inplace, p)

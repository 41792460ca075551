"""Helpers for writing distributions, under PyTorch's names."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import autograd as ag
import nn.functional as F
from autograd import Tensor

euler_constant = 0.5772156649015329


def broadcast_all(*values: Any) -> tuple[Tensor, ...]:
    """Numbers and tensors as tensors of floats, all of one shape."""
    floats = (x.dtype for x in values if isinstance(x, Tensor) and x.is_floating_point())
    dtype = next(floats, ag.get_default_dtype())
    tensors = [
        x if isinstance(x, Tensor) and x.is_floating_point() else ag.as_tensor(x, dtype) for x in values
    ]
    return tuple(tensors if len({x.shape for x in tensors}) == 1 else ag.broadcast_tensors(*tensors))


class lazy_property(functools.cached_property):
    """An attribute that is computed when it is first read. It is tracked even under `no_grad`."""

    def __init__(self, wrapped: Callable[[Any], Any]) -> None:
        self.wrapped, self.attrname, self.__doc__ = wrapped, None, wrapped.__doc__

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        if instance is None:
            return self
        with ag.enable_grad():
            setattr(instance, self.wrapped.__name__, value := self.wrapped(instance))
        return value


def clamp_probs(probs: Tensor) -> Tensor:
    """Probabilities, kept a rounding step away from 0 and 1 so that their logarithms are finite."""
    step = ag.finfo(probs.dtype).eps
    return probs.clamp(step, 1 - step)


def logits_to_probs(logits: Tensor, is_binary: bool = False) -> Tensor:
    """Probabilities from log-odds or, along the last dimension, from unnormalised logarithms."""
    return logits.sigmoid() if is_binary else logits.softmax(-1)


def probs_to_logits(probs: Tensor, is_binary: bool = False) -> Tensor:
    """The inverse of `logits_to_probs`."""
    probs = clamp_probs(probs)
    return probs.log() - (-probs).log1p() if is_binary else probs.log()


def softplus(x: Tensor) -> Tensor:
    """`log(1 + exp(x))`, with all its digits everywhere."""
    return -F.logsigmoid(-x)


def weighted(weight: Tensor, logarithm: Tensor) -> Tensor:
    """Their product, in which a weight of 0 beats an infinity."""
    return weight * ag.where((weight == 0) & logarithm.isinf(), 0, logarithm)


def _sum_rightmost(value: Any, dim: int) -> Any:
    return value.sum(tuple(range(-dim, 0))) if dim else value


def _standard_normal(shape: Any, dtype: Any, device: Any = None) -> Tensor:
    return ag.randn(shape, dtype=dtype)


def in_float64(formula: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """A formula of tensors that computes in float64, and returns its first argument's dtype.

    It is for sums of `lgamma`s, which are far larger than their sum once a parameter is large.
    """

    @functools.wraps(formula)
    def widely(*tensors: Tensor) -> Tensor:
        return formula(*[x.double() for x in tensors]).to(tensors[0].dtype)

    return widely

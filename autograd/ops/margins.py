"""Losses that ask for a margin between scores, and the likelihoods of Gaussian and Poisson models."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from autograd.core import Fused, elementwise
from autograd.core.primitives import cast, reshape, total, where
from autograd.kernels.codegen.symbols import holds
from autograd.ops.activations import logsigmoid
from autograd.ops.arithmetic import relu, square
from autograd.ops.lookup import checked_index
from autograd.ops.losses import sum_all, summed_loss, weigh
from autograd.ops.reductions import along
from autograd.ops.transcendental import exp, log, sigmoid


def _flat(grad: Any, x: Any) -> Any:
    """The rule for a target that only chooses between cases."""
    return where(x > math.inf, grad, 0)


def _if_short(grad: Any, x: Any, y: Any, target: Any, margin: float) -> Any:
    return where(margin - target * (x - y) >= 0, grad, 0)


margin_ranking = summed_loss(
    "margin_ranking_loss",
    lambda x, y, target, *, margin: relu(margin - target * (x - y)),
    lambda grad, x, y, target, margin: _if_short(grad * -target, x, y, target, margin),
    lambda grad, x, y, target, margin: _if_short(grad * target, x, y, target, margin),
    lambda grad, x, y, target, margin: _if_short(grad * (y - x), x, y, target, margin),
)
hinge_embedding = summed_loss(
    "hinge_embedding_loss",
    lambda x, target, *, margin: np.where(target == 1, 0, relu(margin - x)) + np.where(target == -1, 0, x),
    lambda grad, x, target, margin: (
        where(target == -1, 0, grad) - where((target != 1) & (x <= margin), grad, 0)
    ),
    _flat,
)
# `x` is the cosine.
cosine_embedding = summed_loss(
    "cosine_embedding_loss",
    lambda x, target, *, margin: np.where(target == 1, 1 - x, np.where(target == -1, relu(x - margin), 0)),
    lambda grad, x, target, margin: where(target == 1, -grad, where((target == -1) & (x >= margin), grad, 0)),
    _flat,
)
soft_margin = summed_loss(
    "soft_margin_loss",
    lambda x, target: -logsigmoid(x * target),
    lambda grad, x, target: -grad * target * sigmoid(-x * target),
    lambda grad, x, target: -grad * weigh(sigmoid(-x * target), x),
)


def _shortfalls(x: Any, target: Any, margin: float) -> tuple[Any, Any]:
    """Which score is that of the sample's class, and by how much its lead over each other one falls short."""
    is_class = cast(target[:, None], dtype=np.dtype(np.int32)) == along(x, 1, np.int32)
    own = total(where(is_class, x, 0), dims=(1,), keepdim=True)
    return is_class, where(is_class, 0, relu(margin - own + x))


def _class_weights(is_class: Any, weight: Any) -> Any:
    return 1 if weight is None else total(where(is_class, weight, 0), dims=(1,), keepdim=True)


def _multi_margin(x: Any, target: Any, weight: Any, *, p: int, margin: float, reduction: str) -> Any:
    is_class, short = _shortfalls(x, checked_index(target, count=x.shape[1]), margin)
    sums = total(short if p == 1 else short * short, dims=(1,), keepdim=True)
    losses = sums * _class_weights(is_class, weight) / x.shape[1]
    if reduction == "none":
        return reshape(losses, shape=x.shape[:1])
    return sum_all(losses) / (x.shape[0] if reduction == "mean" else 1)


def _multi_margin_backward(
    grad: Any, wanted: list[bool], x: Any, target: Any, weight: Any, p: int, margin: float, reduction: str
) -> list[Any]:
    (is_class, short), to_weight = _shortfalls(x, target, margin), None
    grad = (
        grad[:, None] if reduction == "none" else grad / (x.shape[0] if reduction == "mean" else 1)
    ) / x.shape[1]
    slopes = cast(short > 0, dtype=x.dtype) if p == 1 else 2 * short
    to_x = where(is_class, -total(slopes, dims=(1,), keepdim=True), slopes)
    if wanted[2]:
        sums = total(short if p == 1 else short * short, dims=(1,), keepdim=True)
        to_weight = total(where(is_class, grad * sums, 0), dims=(0,))
    return [to_x * (grad * _class_weights(is_class, weight)), None, to_weight]


multi_margin = Fused(
    "multi_margin_loss", _multi_margin, _multi_margin_backward, constants=["target"], floating=True
)


# Likelihoods.

# `max(x, eps)`. Its gradient passes all the same, so that a variance below `eps` can grow again.
floored = elementwise("clamp", lambda x, *, eps: np.maximum(x, eps), lambda grad: grad)


def _gaussian_nll(x: Any, target: Any, var: Any, *, eps: float, full: bool) -> Any:
    if not holds(np.logical_not(var < 0)):
        raise ValueError("var must not be negative")
    var = floored(var, eps=eps)
    return 0.5 * (log(var) + square(x - target) / var + full * math.log(2 * math.pi))


def _gaussian_nll_by_var(grad: Any, x: Any, target: Any, var: Any, eps: float) -> Any:
    var = floored(var, eps=eps)
    return grad * (0.5 * (1 - square(x - target) / var) / var)


gaussian_nll = summed_loss(
    "gaussian_nll_loss",
    _gaussian_nll,
    lambda grad, x, target, var, eps: grad * ((x - target) / floored(var, eps=eps)),
    lambda grad, x, target, var, eps: grad * ((target - x) / floored(var, eps=eps)),
    _gaussian_nll_by_var,
)


def _poisson_nll(x: Any, target: Any, *, log_input: bool, full: bool, eps: float) -> Any:
    rate, log_rate = (exp(x), x) if log_input else (x, log(x + eps))
    loss = np.where(rate == math.inf, rate, rate - weigh(target, log_rate))
    if not full:
        return loss
    stirling = (target + 0.5) * log(target) - target + 0.5 * math.log(2 * math.pi)
    return loss + np.where(target > 1, stirling, 0)


def _poisson_nll_by_target(grad: Any, x: Any, target: Any, log_input: bool, full: bool, eps: float) -> Any:
    slope = -(x if log_input else log(x + eps))
    if full:
        count = where(target > 1, target, 1)
        slope = slope + where(target > 1, log(count) + 0.5 / count, 0)
    return grad * slope


poisson_nll = summed_loss(
    "poisson_nll_loss",
    _poisson_nll,
    lambda grad, x, target, log_input, eps: (
        grad * (exp(x) - target if log_input else 1 - weigh(target, 1 / (x + eps)))
    ),
    _poisson_nll_by_target,
)

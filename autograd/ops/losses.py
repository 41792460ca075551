"""Losses. Those that end most training steps are fused with their reduction; the rest are elementwise."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from autograd.core import Fused, Op, elementwise
from autograd.core.dtypes import int64
from autograd.core.facts import Facts, Role
from autograd.core.indexing import ARRAY, take
from autograd.core.primitives import cast, total, where
from autograd.kernels.codegen.symbols import holds, positions
from autograd.kernels.dispatch import SMALL
from autograd.ops.activations import hardtanh, logsigmoid
from autograd.ops.arithmetic import square, sub
from autograd.ops.lookup import checked_index
from autograd.ops.softmax import log_softmax, softmax
from autograd.ops.transcendental import log, log1p, sigmoid


def sum_all(x: Any) -> Any:
    """The sum of all elements."""
    return total(x, dims=tuple(range(len(x.shape))))


def reduce(losses: Any, reduction: str, count: Any = None) -> Any:
    """The losses themselves ("none"), their "sum", or their "mean", which may divide by another `count`."""
    if reduction == "none":
        return losses
    if reduction == "sum":
        return sum_all(losses)
    return sum_all(losses) / (math.prod(losses.shape) if count is None else count)


def _mse(x: Any, y: Any, *, reduction: str) -> Any:
    return reduce(square(x - y), reduction)


def _mse_backward(grad: Any, wanted: list[bool], x: Any, y: Any, reduction: str) -> list[Any]:
    to_x = (x - y) * (2 * grad / (x.size if reduction == "mean" else 1))
    return [to_x, -to_x if wanted[1] else None]


mse = Fused("mse_loss", _mse, _mse_backward, floating=True, smallest=SMALL)


def at_class(scores: Any, classes: Any) -> Any:
    """From scores (N, C, ...), that of each sample's class (N, ...)."""
    samples, *places = np.indices(classes.shape, sparse=True)
    return take(scores, samples, classes, *places, index=(ARRAY,) * len(scores.shape))


def _is_class(scores: Any, classes: Any) -> Any:
    """For scores (N, C, ...), whether each is that of its sample's class (N, ...)."""
    count = scores.shape[1]
    return classes[:, None] == positions(count, scores).reshape(count, *(1,) * (len(scores.shape) - 2))


def _counted(target: Any, ignore_index: int) -> Any:
    return cast(target, dtype=int64) != ignore_index


def _nll(log_p: Any, target: Any, *, ignore_index: int, reduction: str) -> Any:
    classes = checked_index(target, count=log_p.shape[1], ignore_index=ignore_index)
    counted = _counted(target, ignore_index)
    losses = where(counted, -total(where(_is_class(log_p, classes), log_p, 0), dims=(1,)), 0)
    return reduce(losses, reduction, cast(sum_all(counted), dtype=log_p.dtype))


def _to_scores(slope: Any, grad: Any, target: Any, ignore_index: int, reduction: str) -> list[Any]:
    """The scores' gradient, from the slope of each sample's loss and the gradient of their reduction."""
    counted = _counted(target, ignore_index)
    if reduction == "mean":
        grad = grad / cast(sum_all(counted), dtype=grad.dtype)
    return [where(counted[:, None], slope(grad[:, None] if reduction == "none" else grad), 0), None]


def _nll_backward(
    grad: Any, wanted: list[bool], log_p: Any, target: Any, ignore_index: int, reduction: str
) -> list[Any]:
    return _to_scores(lambda g: where(_is_class(log_p, target), -g, 0), grad, target, ignore_index, reduction)


# Log-probabilities are (N, C, ...), and the target holds classes (N, ...).
nll = Fused("nll_loss", _nll, _nll_backward, constants=["target"], floating=True)


def _cross_entropy(logits: Any, target: Any, *, ignore_index: int, reduction: str) -> Any:
    logits = where((target != ignore_index)[:, None], logits, 0)  # an ignored row may be all -inf
    return _nll(log_softmax(logits, dim=1), target, ignore_index=ignore_index, reduction=reduction)


def _cross_entropy_backward(
    grad: Any, wanted: list[bool], logits: Any, target: Any, ignore_index: int, reduction: str
) -> list[Any]:
    return _to_scores(
        lambda g: (softmax(logits, dim=1) - _is_class(logits, target)) * g,
        grad,
        target,
        ignore_index,
        reduction,
    )


cross_entropy = Fused(
    "cross_entropy",
    _cross_entropy,
    _cross_entropy_backward,
    constants=["target"],
    floating=True,
    facts=Facts(role=Role.SCORES),
)


def _weigh(weight: Any, x: Any) -> Any:
    return weight * np.where((weight == 0) & np.isinf(x), 0, x)


# `weight * x`, but a term of weight 0 adds nothing even if it is infinite, as log(0) is.
weigh: Op = elementwise(
    "weigh", _weigh, lambda grad, x: weigh(grad, x), lambda grad, weight: weigh(weight, grad)
)


def _huber(error: Any, *, delta: float) -> Any:
    slope = np.clip(error, -delta, delta)
    return slope * (error - 0.5 * slope)


huber = elementwise(
    "huber", _huber, lambda grad, error, delta: grad * hardtanh(error, low=-delta, high=delta), floating=True
)


def _at_least(x: Any, floor: float) -> Any:
    return where(x < floor, floor, x)


def _log_likelihoods(p: Any) -> tuple[Any, Any]:
    """`log(p)` and `log(1 - p)`. They stop at -100, so that a certain mistake has a finite loss."""
    return _at_least(log(p), -100), _at_least(log1p(-p), -100)


def _binary_cross_entropy(p: Any, target: Any) -> Any:
    for name, values in ("input", p), ("target", target):
        if not holds((values >= 0) & (values <= 1)):
            raise ValueError(f"every element of the {name} must be a probability, from 0 to 1")
    yes, no = _log_likelihoods(p)
    return (target - 1) * no - target * yes


binary_cross_entropy = elementwise(
    "binary_cross_entropy",
    _binary_cross_entropy,
    lambda grad, p, target: grad * (p - target) / _at_least(p * (1 - p), 1e-12),
    lambda grad, p: -grad * sub(*_log_likelihoods(p)),
    floating=True,
    facts=Facts(role=Role.SCORES),
)
binary_cross_entropy_with_logits = elementwise(
    "binary_cross_entropy_with_logits",
    lambda x, target: weigh((x > 0) - target, x) - logsigmoid(abs(x)),
    lambda grad, x, target: grad * ((1 - target) * sigmoid(x) - target * sigmoid(-x)),
    lambda grad, x: -grad * x,
    floating=True,
    facts=Facts(role=Role.SCORES),
)

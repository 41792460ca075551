"""Losses. Those that end most training steps are fused with their reduction; the rest are elementwise."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from autograd import kernels
from autograd.core import Fused, Op, elementwise
from autograd.core.indexing import ARRAY, take
from autograd.core.primitives import cast, mul, total, where
from autograd.ops.activations import hardtanh, logsigmoid
from autograd.ops.arithmetic import sub
from autograd.ops.lookup import checked_index
from autograd.ops.softmax import log_softmax, softmax
from autograd.ops.thresholds import worth_fusing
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
    error = sub(x, y)
    return reduce(mul(error, error), reduction)


def _mse_backward(grad: Any, wanted: list[bool], x: Any, y: Any, reduction: str) -> list[Any]:
    to_x = mul(sub(x, y), 2 * grad / (x.size if reduction == "mean" else 1))
    return [to_x, -to_x if wanted[1] else None]


mse = Fused("mse_loss", _mse, _mse, _mse_backward, floating=True)


def at_class(scores: Any, classes: Any) -> Any:
    """From scores (N, C, ...), that of each sample's class (N, ...)."""
    samples, *places = np.indices(classes.shape, sparse=True)
    return take(scores, samples, classes, *places, index=(ARRAY,) * len(scores.shape))


def _nll(log_p: Any, target: Any, *, ignore_index: int, reduction: str) -> Any:
    classes = checked_index(target, count=log_p.shape[1], ignore_index=ignore_index)
    counted = target != ignore_index
    losses = where(counted, -at_class(log_p, classes), 0)
    return reduce(losses, reduction, cast(sum_all(counted), dtype=log_p.dtype))


def _to_samples(grad: Any, target: np.ndarray, ignore_index: int, reduction: str) -> np.ndarray:
    """The gradient of each sample's loss, from that of the reduction."""
    counted = target != ignore_index
    return np.where(counted, grad / int(np.count_nonzero(counted)) if reduction == "mean" else grad, 0)


def _nll_backward(
    grad: Any, wanted: list[bool], log_p: Any, target: Any, ignore_index: int, reduction: str
) -> list[Any]:
    to_log_p, classes = np.zeros_like(log_p), np.where(target == ignore_index, 0, target)
    grads = _to_samples(grad, target, ignore_index, reduction)
    np.put_along_axis(to_log_p, classes[:, None], -grads[:, None], 1)
    return [to_log_p, None]


# Log-probabilities are (N, C, ...), and the target holds classes (N, ...).
nll = Fused("nll_loss", _nll, _nll, _nll_backward, constants=["target"], floating=True)


def _cross_entropy(logits: Any, target: Any, *, ignore_index: int, reduction: str) -> Any:
    return _nll(log_softmax(logits, dim=1), target, ignore_index=ignore_index, reduction=reduction)


def _is_plain(logits: np.ndarray, target: np.ndarray, ignore_index: int) -> bool:
    """Whether the logits are rows, each with a class that counts. That needs half as many NumPy calls."""
    classes = set(target.tolist()) if target.shape == logits.shape[:-1] and target.ndim == 1 else None
    return bool(
        classes and ignore_index not in classes and 0 <= min(classes) <= max(classes) < logits.shape[1]
    )


def _cross_entropy_forward(logits: Any, target: Any, *, ignore_index: int, reduction: str) -> Any:
    if worth_fusing(logits):
        losses = kernels.cross_entropy(logits, target, ignore_index)
        return reduce(losses, reduction, int(np.count_nonzero(target != ignore_index)))
    if _is_plain(logits, target, ignore_index):
        return reduce(-log_softmax(logits, dim=1)[np.arange(len(target)), target], reduction)
    return _cross_entropy(logits, target, ignore_index=ignore_index, reduction=reduction)


def _cross_entropy_backward(
    grad: Any, wanted: list[bool], logits: Any, target: Any, ignore_index: int, reduction: str
) -> list[Any]:
    if worth_fusing(logits):
        grads = _to_samples(grad, target, ignore_index, reduction)
        return [kernels.cross_entropy_grad(grads, logits, target, ignore_index), None]
    if _is_plain(logits, target, ignore_index):
        slope = softmax(logits, dim=1)
        slope[np.arange(len(target)), target] -= 1
        return [slope * (grad / len(target) if reduction == "mean" else grad[..., None]), None]
    grads = _to_samples(grad, target, ignore_index, reduction)
    one_hot = target[:, None] == np.arange(logits.shape[1]).reshape(-1, *(1,) * (target.ndim - 1))
    slope = softmax(logits, dim=1) - one_hot
    return [np.where((target != ignore_index)[:, None], slope * grads[:, None], 0), None]


cross_entropy = Fused(
    "cross_entropy",
    _cross_entropy,
    _cross_entropy_forward,
    _cross_entropy_backward,
    constants=["target"],
    floating=True,
)


def _weigh(weight: Any, x: Any) -> Any:
    product = mul(weight, x)
    return np.where((weight == 0) & np.isinf(x), 0, product) if np.isnan(product).any() else product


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
        if not np.all((values >= 0) & (values <= 1)):
            raise ValueError(f"every element of the {name} must be a probability, from 0 to 1")
    yes, no = _log_likelihoods(p)
    return (target - 1) * no - target * yes


binary_cross_entropy = elementwise(
    "binary_cross_entropy",
    _binary_cross_entropy,
    lambda grad, p, target: grad * (p - target) / _at_least(p * (1 - p), 1e-12),
    lambda grad, p: -grad * sub(*_log_likelihoods(p)),
    floating=True,
)
binary_cross_entropy_with_logits = elementwise(
    "binary_cross_entropy_with_logits",
    lambda x, target: weigh((x > 0) - target, x) - logsigmoid(abs(x)),
    lambda grad, x, target: grad * (sigmoid(x) - target),
    lambda grad, x: -grad * x,
    floating=True,
)

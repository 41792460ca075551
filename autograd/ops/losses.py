"""Losses. Cross-entropy and the mean squared error are fused with their reduction; the rest are elementwise."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from autograd import kernels
from autograd.core.elementwise_op import elementwise
from autograd.core.fused import Fused
from autograd.core.indexing import ARRAY, take
from autograd.core.op import Op
from autograd.core.primitives import cast, is_large, mul, total, where
from autograd.ops.activations import logsigmoid
from autograd.ops.arithmetic import sub
from autograd.ops.softmax import log_softmax, softmax
from autograd.ops.transcendental import log, log1p, sigmoid


def sum_all(x: Any) -> Any:
    """The sum of all elements."""
    return total(x, dims=tuple(range(len(x.shape))))


def reduce(losses: Any, reduction: str, count: Any = None) -> Any:
    """The losses as they are ("none"), their "sum", or their "mean": the sum over `count`, by default theirs."""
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


def _check_classes(target: np.ndarray, count: int, ignore_index: int | None) -> None:
    wrong = target[((target < 0) | (target >= count)) & (target != ignore_index)]
    if wrong.size:
        raise IndexError(f"index {wrong[0]} is out of range: there are {count} to choose from")


def _class_index(target: np.ndarray, *, count: int, ignore_index: int | None = None) -> np.ndarray:
    _check_classes(target, count, ignore_index)
    return np.where(target == ignore_index, 0, target).astype(np.int64)


# The classes, checked against their count, with 0 for an ignored one. As an op it also checks under `vmap`.
class_index = elementwise("class_index", _class_index)


def at_class(scores: Any, classes: Any) -> Any:
    """From scores (N, C, ...), that of each sample's class (N, ...)."""
    samples, *places = np.indices(classes.shape, sparse=True)
    return take(scores, samples, classes, *places, index=(ARRAY,) * len(scores.shape))


def _cross_entropy(logits: Any, target: Any, *, ignore_index: int, reduction: str) -> Any:
    classes, counted = (
        class_index(target, count=logits.shape[1], ignore_index=ignore_index),
        target != ignore_index,
    )
    losses = where(counted, -at_class(log_softmax(logits, dim=1), classes), 0)
    return reduce(losses, reduction, cast(sum_all(counted), dtype=logits.dtype))


def _cross_entropy_forward(logits: Any, target: Any, *, ignore_index: int, reduction: str) -> Any:
    if not is_large(logits):
        return _cross_entropy(logits, target, ignore_index=ignore_index, reduction=reduction)
    losses = kernels.cross_entropy(logits, target, ignore_index)
    return reduce(losses, reduction, int(np.count_nonzero(target != ignore_index)))


def _cross_entropy_backward(
    grad: Any, wanted: list[bool], logits: Any, target: Any, ignore_index: int, reduction: str
) -> list[Any]:
    counted = target != ignore_index
    if reduction == "mean":
        grad = grad / max(int(np.count_nonzero(counted)), 1)
    if is_large(logits):
        return [kernels.cross_entropy_grad(grad, logits, target, ignore_index), None]
    one_hot = target[:, None] == np.arange(logits.shape[1]).reshape(-1, *(1,) * (target.ndim - 1))
    slope = softmax(logits, dim=1) - one_hot
    return [np.where(counted[:, None], slope * (grad[:, None] if reduction == "none" else grad), 0), None]


# Logits are (N, C, ...) and the target holds classes (N, ...).
cross_entropy = Fused(
    "cross_entropy",
    _cross_entropy,
    _cross_entropy_forward,
    _cross_entropy_backward,
    constants=["target"],
    floating=True,
)

# `weight * x`, but a term of weight 0 adds nothing even if it is infinite, like an impossible class's logarithm.
weigh: Op = elementwise(
    "weigh",
    lambda weight, x: np.where((weight == 0) & np.isinf(x), 0, weight * x),
    lambda grad, x: weigh(grad, x),
    lambda grad, weight: weigh(weight, grad),
)


def _huber(error: Any, *, delta: float) -> Any:
    size = np.abs(error)
    return np.where(size < delta, 0.5 * error * error, delta * (size - 0.5 * delta))


huber = elementwise(
    "huber",
    _huber,
    lambda grad, error, delta: where(
        error < -delta, -delta * grad, where(error > delta, delta * grad, error * grad)
    ),
    floating=True,
)


def _at_least(x: Any, floor: float) -> Any:
    return where(x < floor, floor, x)


def _log_likelihoods(p: Any) -> tuple[Any, Any]:
    """`log(p)` and `log(1 - p)`. As in PyTorch they stop at -100, so that a certain mistake has a finite loss."""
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
    lambda x, target: weigh(target, -logsigmoid(x)) + weigh(1 - target, -logsigmoid(-x)),
    lambda grad, x, target: grad * (sigmoid(x) - target),
    lambda grad, x: -grad * x,
    floating=True,
)

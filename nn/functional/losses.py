"""Losses. Each gives the "mean" or the "sum" of its terms, or with reduction "none" the terms themselves.

`size_average` and `reduce` are PyTorch's older spelling of `reduction`.
"""

from __future__ import annotations

import math
from typing import Any

import autograd as ag
from autograd import Tensor
from autograd.core import Fused, as_tensor
from autograd.ops import losses as ops
from nn.functional.arguments import check_broadcasts, check_choice, explained, integers, shaped
from nn.functional.tally import Classes, reported

_REDUCTIONS = "mean", "sum", "none"


def reduction_of(
    reduction: str, size_average: bool | None = None, reduce: bool | None = None, choices: Any = _REDUCTIONS
) -> str:
    """The reduction that the arguments ask for, in either spelling."""
    if size_average is None and reduce is None:
        check_choice("reduction", reduction, choices)
        return reduction
    if reduce is not None and not reduce:
        return "none"
    return "mean" if size_average is None or size_average else "sum"


def _pair(input: Any, target: Any) -> tuple[Tensor, Tensor]:
    x, y = as_tensor(input), as_tensor(target)
    if x.shape != y.shape:
        raise ValueError(f"the target's shape {y.shape} must be the input's, {x.shape}: reshape one of them")
    return x if x.dtype.kind in "fc" else x.to(y.dtype if y.dtype.kind == "f" else ag.get_default_dtype()), y


def elementwise_loss(
    op: ops.Summed,
    inputs: tuple[Any, ...],
    reduction: str,
    weight: Any = None,
    weighted_mean: bool = False,
    **settings: Any,
) -> Tensor:
    """An elementwise loss. A `weighted_mean` divides by the sum of the weights, not by their number."""
    shape = inputs[0].shape
    if weight is not None:
        check_broadcasts("weight", weight := as_tensor(weight), shape)
        op, inputs, settings = ops.weighted, (weight, op.term.apply(*inputs, **settings)), {}
    if reduction == "none":
        return op.term.apply(*inputs, **settings)
    if weight is not None and weighted_mean:
        loss, count = op.apply(*inputs, reduction="sum"), weight.sum()
        return reported(loss / count if reduction == "mean" else loss, reduction, count)
    loss = op.apply(*inputs, reduction=reduction, **settings)
    return reported(loss, reduction, ops.divisor(shape, "mean" if reduction == "sum" else reduction))


@explained
def mse_loss(
    input: Any,
    target: Any,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    weight: Any = None,
) -> Tensor:
    """The squared difference. The target must have the input's shape."""
    (x, y), reduction = _pair(input, target), reduction_of(reduction, size_average, reduce)
    return elementwise_loss(ops.mse, (x, y), reduction, shaped("weight", weight, x.shape), weighted_mean=True)


@explained
def l1_loss(
    input: Any,
    target: Any,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    weight: Any = None,
) -> Tensor:
    """The absolute difference. The target must have the input's shape."""
    (x, y), reduction = _pair(input, target), reduction_of(reduction, size_average, reduce)
    return elementwise_loss(ops.l1, (x, y), reduction, shaped("weight", weight, x.shape), weighted_mean=True)


@explained
def huber_loss(
    input: Any, target: Any, reduction: str = "mean", delta: float = 1.0, weight: Any = None
) -> Tensor:
    """Half the squared difference up to `delta`, and from there on a straight line."""
    if not delta > 0:
        raise ValueError(f"delta must be positive, not {delta}")
    x, y = _pair(input, target)
    weight = shaped("weight", weight, x.shape)
    return elementwise_loss(ops.huber, (x, y), reduction_of(reduction), weight, delta=float(delta))


@explained
def smooth_l1_loss(
    input: Any,
    target: Any,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    beta: float = 1.0,
) -> Tensor:
    """`huber_loss / beta`: the absolute difference, with its corner rounded within `beta` of 0."""
    if not beta >= 0:
        raise ValueError(f"beta must not be negative, and is {beta}")
    reduction = reduction_of(reduction, size_average, reduce)
    if beta == 0:
        return l1_loss(input, target, reduction=reduction)
    return elementwise_loss(ops.smooth_l1, _pair(input, target), reduction, beta=float(beta))


def _classes(target: Tensor, scores: Tensor, batched: bool) -> Tensor:
    expected = (scores.shape[0], *scores.shape[2:])
    classes = target if batched or target.ndim else target.unsqueeze(0)
    if classes.shape != expected:
        raise ValueError(f"a target of classes must have shape {expected if batched else ()}")
    return integers("a target of classes", classes)


def _by_class(
    op: Fused,
    input: Tensor,
    target: Tensor,
    weight: Any,
    ignore_index: int,
    reduction: str,
    **settings: float,
) -> Tensor:
    if not input.ndim:
        raise ValueError("the input must be (C,), (N, C) or (N, C, ...)")
    batched = input.ndim > 1
    scores = input if batched else input.unsqueeze(0)
    weight = shaped("weight", weight, scores.shape[1:2])
    over: int | Classes
    if op is ops.soft_cross_entropy:
        target = target if batched else target.unsqueeze(0)
        over = math.prod((scores.shape[0], *scores.shape[2:]))
    else:
        target = _classes(target, scores, batched)
        over = Classes(scores, target, weight, ignore_index)
    result = op.apply(scores, target, weight, ignore_index=ignore_index, reduction=reduction, **settings)
    loss = result if op is ops.nll else result[0]
    return reported(loss if batched else loss.reshape(()), reduction, over)


@explained
def nll_loss(
    input: Any,
    target: Any,
    weight: Any = None,
    size_average: bool | None = None,
    ignore_index: int = -100,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """Minus the log-probability (N, C, ...) of each sample's class (N, ...). See `cross_entropy`."""
    reduction = reduction_of(reduction, size_average, reduce)
    return _by_class(ops.nll, as_tensor(input), as_tensor(target), weight, ignore_index, reduction)


@explained
def cross_entropy(
    input: Any,
    target: Any,
    weight: Any = None,
    size_average: bool | None = None,
    ignore_index: int = -100,
    reduce: bool | None = None,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
) -> Tensor:
    """Minus the log-softmax of logits (N, C, ...), at each sample's class.

    The target holds classes (N, ...), or probabilities of the input's shape. `weight` has an element for each
    class. Samples of class `ignore_index` add nothing, and do not count towards the mean. `label_smoothing`
    is the share of the target that is spread evenly over all classes.
    """
    input, target, op = as_tensor(input), as_tensor(target), ops.cross_entropy
    reduction = reduction_of(reduction, size_average, reduce)
    if not 0 <= label_smoothing <= 1:
        raise ValueError(f"label_smoothing must be from 0 to 1, not {label_smoothing}")
    if target.dtype.kind == "f" and target.shape == input.shape:
        if ignore_index >= 0:
            raise ValueError("ignore_index needs a target of classes, not of probabilities")
        op = ops.soft_cross_entropy
    return _by_class(op, input, target, weight, ignore_index, reduction, smoothing=float(label_smoothing))


@explained
def binary_cross_entropy(
    input: Any,
    target: Any,
    weight: Any = None,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """`-target * log(input) - (1 - target) * log(1 - input)`, with logarithms no lower than -100."""
    reduction = reduction_of(reduction, size_average, reduce)
    return elementwise_loss(ops.binary_cross_entropy, _pair(input, target), reduction, weight)


@explained
def binary_cross_entropy_with_logits(
    input: Any,
    target: Any,
    weight: Any = None,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    pos_weight: Any = None,
) -> Tensor:
    """`binary_cross_entropy` of `sigmoid(input)`, also for huge logits. `pos_weight` weighs class 1."""
    (x, y), reduction = _pair(input, target), reduction_of(reduction, size_average, reduce)
    if pos_weight is not None:
        check_broadcasts("pos_weight", as_tensor(pos_weight), x.shape)
    return elementwise_loss(ops.binary_cross_entropy_with_logits, (x, y, pos_weight), reduction, weight)


@explained
def kl_div(
    input: Any,
    target: Any,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    log_target: bool = False,
) -> Tensor:
    """`target * (log(target) - input)`, where `input` holds log-probabilities.

    The divergence as mathematics defines it is reduction "batchmean": the sum, over the batch size.
    """
    x, y = as_tensor(input), as_tensor(target)
    reduction = reduction_of(reduction, size_average, reduce, ("batchmean", *_REDUCTIONS))
    check_broadcasts("the target", y, x.shape)
    return elementwise_loss(ops.kl_div, (x, y), reduction, log_target=bool(log_target))

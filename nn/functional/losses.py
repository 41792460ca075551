"""Losses. Each gives the "mean" or the "sum" of its terms, or with reduction "none" the terms themselves.

`size_average` and `reduce` are PyTorch's older spelling of `reduction`.
"""

from __future__ import annotations

from typing import Any

import autograd as ag
from autograd import Tensor
from autograd.core import as_tensor
from autograd.core.views.strides import in_c_order
from autograd.ops import losses as ops
from autograd.ops.activations import logsigmoid
from autograd.ops.lookup import checked_index
from autograd.ops.normalization import per_channel
from nn.functional.arguments import check_broadcasts, check_choice, explained, integers, shaped
from nn.functional.tally import Classes, reported

_REDUCTIONS = "mean", "sum", "none"


def _reduction(
    reduction: str, size_average: bool | None = None, reduce: bool | None = None, choices: Any = _REDUCTIONS
) -> str:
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
    return x if x.dtype.kind == "f" else x.to(y.dtype if y.dtype.kind == "f" else ag.get_default_dtype()), y


def _weighted(losses: Tensor, weight: Any) -> Tensor:
    if weight is None:
        return losses
    check_broadcasts("weight", as_tensor(weight), losses.shape)
    return ops.weigh.apply(weight, losses)


def _reduce(losses: Tensor, reduction: str, count: int | Tensor | None = None) -> Tensor:
    return reported(
        ops.reduce(losses, reduction, count), reduction, losses.numel() if count is None else count
    )


def _reduce_weighted(losses: Tensor, weight: Any, reduction: str) -> Tensor:
    """A weighted mean divides by the sum of the weights."""
    weight = shaped("weight", weight, losses.shape)
    return _reduce(_weighted(losses, weight), reduction, None if weight is None else weight.sum())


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
    (x, y), reduction = _pair(input, target), _reduction(reduction, size_average, reduce)
    if weight is None:
        return reported(ops.mse.apply(x, y, reduction=reduction), reduction, x.numel())
    return _reduce_weighted(ops.mse.apply(x, y, reduction="none"), weight, reduction)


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
    x, y = _pair(input, target)
    return _reduce_weighted((x - y).abs(), weight, _reduction(reduction, size_average, reduce))


@explained
def huber_loss(
    input: Any, target: Any, reduction: str = "mean", delta: float = 1.0, weight: Any = None
) -> Tensor:
    """Half the squared difference up to `delta`, and from there on a straight line."""
    if not delta > 0:
        raise ValueError(f"delta must be positive, not {delta}")
    x, y = _pair(input, target)
    losses = _weighted(ops.huber.apply(x - y, delta=float(delta)), shaped("weight", weight, x.shape))
    return _reduce(losses, _reduction(reduction))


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
    reduction = _reduction(reduction, size_average, reduce)
    if beta == 0:
        return l1_loss(input, target, reduction=reduction)
    losses = huber_loss(input, target, "none", beta)
    return reported(ops.reduce(losses, reduction) / beta, reduction, losses.numel())


def _class_scores(input: Any, weight: Any) -> tuple[Tensor, Any]:
    """Scores as (N, C, ...), and the classes' weights."""
    x = as_tensor(input)
    if not x.ndim:
        raise ValueError("the input must be (C,), (N, C) or (N, C, ...)")
    x = x.unsqueeze(0) if x.ndim == 1 else x
    return x, shaped("weight", weight, x.shape[1:2])


def _classes(target: Any, scores: Tensor, batched: bool) -> Tensor:
    classes, expected = as_tensor(target), (scores.shape[0], *scores.shape[2:])
    if not batched and not classes.ndim:
        classes = classes.unsqueeze(0)
    if classes.shape != expected:
        raise ValueError(f"a target of classes must have shape {expected if batched else ()}")
    return integers("a target of classes", classes)


def _log_softmax_of_counted(logits: Tensor, counts: Tensor) -> Tensor:
    """`log_softmax`. A sample that does not count may hold anything: 0 times its NaN would be NaN."""
    usable = counts.unsqueeze(1) | logits.detach().amax(1, True).isfinite() if logits.shape[1] else True
    return ag.log_softmax(ag.where(usable, logits, 0.0), 1)


def _counts(target: Tensor, logits: Tensor, weight: Any, ignore_index: int, smoothing: float) -> Tensor:
    """Which samples add to the loss."""
    counted = target != ignore_index
    if weight is None or smoothing:
        return counted
    return counted & (
        weight[checked_index.apply(target, count=logits.shape[1], ignore_index=ignore_index)] != 0
    )


def _negative_log_likelihood(
    log_p: Tensor, target: Tensor, weight: Any, ignore_index: int, reduction: str, smoothing: float = 0.0
) -> Tensor:
    count, counted = log_p.shape[1], target != ignore_index
    classes = checked_index.apply(target, count=count, ignore_index=ignore_index)
    share = counted if weight is None else ag.where(counted, weight[classes], 0.0)
    terms = _weighted(ops.at_class(log_p, classes), None if weight is None else share)
    if smoothing:
        uniform = _weighted(log_p, per_channel(weight, log_p)).sum(1)
        terms = ops.weigh.apply(1 - smoothing, terms) + smoothing / count * uniform
    return ops.reduce(in_c_order(ag.where(counted, -terms, 0.0)), reduction, share.sum())


def _soft_cross_entropy(
    logits: Tensor, target: Tensor, weight: Any, reduction: str, smoothing: float
) -> Tensor:
    if smoothing:
        target = (
            target.to(logits.dtype if logits.dtype.kind == "f" else target.dtype) * (1 - smoothing)
            + smoothing / logits.shape[1]
        )
    shares = target if weight is None else target * per_channel(weight, logits)
    log_p = _log_softmax_of_counted(logits, (shares.expand_as(logits) != 0).any(1))
    return _reduce(-ops.weigh.apply(shares, log_p).sum(1), reduction)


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
    (log_p, weight), batched = _class_scores(input, weight), as_tensor(input).ndim > 1
    reduction = _reduction(reduction, size_average, reduce)
    classes = _classes(target, log_p, batched)
    if weight is None:
        loss = ops.nll.apply(log_p, classes, ignore_index=ignore_index, reduction=reduction)
    else:
        loss = _negative_log_likelihood(log_p, classes, weight, ignore_index, reduction)
    return reported(
        loss if batched else loss.reshape(()), reduction, Classes(log_p, classes, weight, ignore_index)
    )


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
    input, target, reduction = (
        as_tensor(input),
        as_tensor(target),
        _reduction(reduction, size_average, reduce),
    )
    (logits, weight), batched = _class_scores(input, weight), input.ndim > 1
    if not 0 <= label_smoothing <= 1:
        raise ValueError(f"label_smoothing must be from 0 to 1, not {label_smoothing}")
    if target.shape == input.shape and target.dtype.kind == "f":
        if ignore_index >= 0:
            raise ValueError("ignore_index needs a target of classes, not of probabilities")
        loss = _soft_cross_entropy(logits, target, weight, reduction, label_smoothing)
        return loss if batched or reduction != "none" else loss.reshape(())
    if weight is None and not label_smoothing:
        classes = _classes(target, logits, batched)
        loss = ops.cross_entropy.apply(logits, classes, ignore_index=ignore_index, reduction=reduction)
    else:
        classes = _classes(target, logits, batched)
        log_p = _log_softmax_of_counted(
            logits, _counts(classes, logits, weight, ignore_index, label_smoothing)
        )
        loss = _negative_log_likelihood(log_p, classes, weight, ignore_index, reduction, label_smoothing)
    return reported(
        loss if batched else loss.reshape(()), reduction, Classes(logits, classes, weight, ignore_index)
    )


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
    losses = ops.binary_cross_entropy.apply(*_pair(input, target))
    return _reduce(_weighted(losses, weight), _reduction(reduction, size_average, reduce))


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
    x, y = _pair(input, target)
    if pos_weight is None:
        losses = ops.binary_cross_entropy_with_logits.apply(x, y)
    else:
        check_broadcasts("pos_weight", as_tensor(pos_weight), x.shape)
        y = y if y.dtype.kind == "f" else y.to(x.dtype)
        losses = -ops.weigh.apply(y * pos_weight, logsigmoid(x)) - ops.weigh.apply(1 - y, logsigmoid(-x))
    return _reduce(_weighted(losses, weight), _reduction(reduction, size_average, reduce))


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
    reduction = _reduction(reduction, size_average, reduce, ("batchmean", *_REDUCTIONS))
    check_broadcasts("the target", y, x.shape)
    y = y if y.dtype.kind == "f" else y.to(x.dtype)
    p, log_p = (y.exp(), y) if log_target else (y, ag.where(y == 0, 1.0, y).log())
    losses = ag.where(p == 0, 0.0, p * log_p) - ops.weigh.apply(p, x)
    return _reduce(losses, reduction, x.shape[0] if reduction == "batchmean" and x.ndim else None)

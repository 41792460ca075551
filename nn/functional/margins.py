"""Losses of margins, of likelihoods and of alignments. Their reductions are those of `losses.py`."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

import autograd as ag
from autograd import Tensor
from autograd.core import as_tensor
from autograd.functions.arguments import broadcast_shape
from autograd.ops import alignments
from autograd.ops import margins as ops
from autograd.ops.losses import Summed
from nn.functional.arguments import check_broadcasts, explained, integers, shaped
from nn.functional.losses import elementwise_loss, reduction_of
from nn.functional.normalization import cosine_similarity, pairwise_distance
from nn.functional.tally import reported


def _broadcasting(op: Summed, inputs: tuple[Any, ...], reduction: str, **settings: Any) -> Tensor:
    x, *others = map(as_tensor, inputs)
    if any(other.shape not in (x.shape, ()) for other in others):
        shape = broadcast_shape(op.name, x.shape, *[other.shape for other in others])
        x = x if shape == x.shape else x.expand(shape)
    return elementwise_loss(op, (x, *others), reduction, **settings)


@explained
def margin_ranking_loss(
    input1: Any,
    input2: Any,
    target: Any,
    margin: float = 0,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """`max(0, margin - target * (input1 - input2))`: a target of 1 asks that `input1` be the larger."""
    inputs = tuple(map(as_tensor, (input1, input2, target)))
    if len({x.ndim for x in inputs}) > 1:
        raise ValueError("the inputs and the target must have the same number of dimensions")
    reduction = reduction_of(reduction, size_average, reduce)
    return _broadcasting(ops.margin_ranking, inputs, reduction, margin=float(margin))


@explained
def hinge_embedding_loss(
    input: Any,
    target: Any,
    margin: float = 1.0,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """A distance `input` where the target is 1, and `max(0, margin - input)` where it is -1."""
    reduction = reduction_of(reduction, size_average, reduce)
    return _broadcasting(ops.hinge_embedding, (input, target), reduction, margin=float(margin))


@explained
def cosine_embedding_loss(
    input1: Any,
    input2: Any,
    target: Any,
    margin: float = 0,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """For pairs of vectors (N, D): `1 - cosine` where the target is 1, `max(0, cosine - margin)` where -1."""
    x, y, target = map(as_tensor, (input1, input2, target))
    if target.ndim > 1 or not x.ndim == y.ndim == target.ndim + 1:
        raise ValueError("the inputs must be (N, D) with a target (N,), or (D,) with a target ()")
    reduction, cosine = reduction_of(reduction, size_average, reduce), cosine_similarity(x, y, -1, 1e-6)
    return _broadcasting(ops.cosine_embedding, (cosine, target), reduction, margin=float(margin))


@explained
def triplet_margin_loss(
    anchor: Any,
    positive: Any,
    negative: Any,
    margin: float = 1.0,
    p: float = 2,
    eps: float = 1e-6,
    swap: bool = False,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """How far the anchor is from being nearer to `positive` than to `negative`, by `margin`.

    Distances are `pairwise_distance`s. With `swap`, `positive` must keep away from `negative` too.
    """
    anchor, positive, negative = map(as_tensor, (anchor, positive, negative))
    if not anchor.ndim == positive.ndim == negative.ndim or not margin > 0:
        raise ValueError(f"the three need the same number of dimensions, and a margin above 0, not {margin}")
    near, far = pairwise_distance(anchor, positive, p, eps), pairwise_distance(anchor, negative, p, eps)
    if swap:
        far = ag.minimum(far, pairwise_distance(positive, negative, p, eps))
    reduction = reduction_of(reduction, size_average, reduce)
    return _broadcasting(ops.margin_ranking, (far, near, far.new_ones(())), reduction, margin=float(margin))


@explained
def soft_margin_loss(
    input: Any,
    target: Any,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """`log(1 + exp(-target * input))`, for targets of 1 and -1, also for huge inputs."""
    x, target = as_tensor(input), as_tensor(target)
    check_broadcasts("the target", target, x.shape)
    return elementwise_loss(ops.soft_margin, (x, target), reduction_of(reduction, size_average, reduce))


@explained
def multi_margin_loss(
    input: Any,
    target: Any,
    p: int = 1,
    margin: float = 1.0,
    weight: Any = None,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """For scores (N, C), the sum over wrong classes of `max(0, margin - right + wrong) ** p`, over C."""
    x, classes = as_tensor(input), integers("the target", target)
    reduction = reduction_of(reduction, size_average, reduce)
    if p not in (1, 2):
        raise ValueError(f"p must be 1 or 2, not {p}")
    scores = x if x.ndim == 2 else x.reshape(1, -1)
    if x.ndim > 2 or classes.ndim > 1 or classes.numel() != len(scores) or not scores.shape[1]:
        raise ValueError("the input must be (N, C) or (C,), and the target must have a class for each sample")
    inputs = scores, classes if classes.ndim else classes.view(1), shaped("weight", weight, scores.shape[1:])
    loss = ops.multi_margin.apply(*inputs, p=int(p), margin=float(margin), reduction=reduction)
    return reported(loss if classes.ndim else loss.reshape(()), reduction, len(scores))


@explained
def gaussian_nll_loss(
    input: Any, target: Any, var: Any, full: bool = False, eps: float = 1e-6, reduction: str = "mean"
) -> Tensor:
    """Minus the log-density of the target, under normal distributions of mean `input` and variance `var`.

    `var` may be one number, or lack the last dimension, and counts as at least `eps`. The constant term is
    left out unless `full`.
    """
    x = as_tensor(input)
    var = (
        as_tensor(var)
        if hasattr(var, "shape")
        else ag.tensor(var, dtype=x.dtype if x.is_floating_point() else None)
    )
    if var.ndim and var.shape == x.shape[:-1]:
        var = var.unsqueeze(-1)
    if var.ndim not in (0, x.ndim):
        raise ValueError("var must have all of the input's dimensions, or all but the last")
    check_broadcasts("var", var, x.shape)
    return _broadcasting(
        ops.gaussian_nll, (x, target, var), reduction_of(reduction), eps=float(eps), full=bool(full)
    )


@explained
def poisson_nll_loss(
    input: Any,
    target: Any,
    log_input: bool = True,
    full: bool = False,
    size_average: bool | None = None,
    eps: float = 1e-8,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """`rate - target * log(rate)`, where the input is the rate's logarithm, or without `log_input` the rate.

    `full` adds Stirling's approximation of `log(target!)`.
    """
    settings = {"log_input": bool(log_input), "full": bool(full), "eps": float(eps)}
    return _broadcasting(
        ops.poisson_nll, (input, target), reduction_of(reduction, size_average, reduce), **settings
    )


def _lengths(name: str, lengths: Any, count: int) -> Tensor:
    lengths = integers(name, lengths if count else np.zeros(0, int))
    if lengths.numel() != count:
        raise ValueError(f"{name} must have {count} elements, not {lengths.numel()}")
    return lengths


@explained
def ctc_loss(
    log_probs: Any,
    targets: Any,
    input_lengths: Any,
    target_lengths: Any,
    blank: int = 0,
    reduction: str = "mean",
    zero_infinity: bool = False,
) -> Tensor:
    """Minus the log-probability that frames (T, N, C) spell the targets, once repeats and blanks are dropped.

    The targets are padded rows (N, S), or lie end to end in a vector. The mean is of each loss over its
    target's length. A target that its frames are too few for has an infinite loss, or with `zero_infinity` 0.
    """
    x, targets, reduction = as_tensor(log_probs), as_tensor(targets), reduction_of(reduction)
    if x.ndim not in (2, 3) or not x.is_floating_point():
        raise ValueError("log_probs must be floats of shape (T, N, C) or (T, C)")
    scores, targets = (
        x if x.ndim == 3 else x.unsqueeze(1),
        integers("targets", targets.long() if targets.is_floating_point() else targets),
    )
    targets = targets.unsqueeze(0) if x.ndim == 2 and targets.ndim == 1 else targets
    longest, count, classes = scores.shape
    if targets.ndim not in (1, 2) or targets.shape[:-1] not in ((), (count,)) or not 0 <= blank < classes:
        raise ValueError(
            f"targets must be ({count}, S) or a vector, and blank {blank} one of {classes} classes"
        )
    frames, lengths = (
        _lengths("input_lengths", input_lengths, count),
        _lengths("target_lengths", target_lengths, count),
    )
    most = targets.shape[-1]
    if targets.ndim == 1 and count:
        most = min(max(int(lengths.max()), 0), most)
    labels, frames, states, divisors = alignments.states.apply(
        targets, frames, lengths, longest=longest, most=most, blank=blank
    )
    emissions = scores.gather(2, labels.expand(longest, *labels.shape))
    losses = alignments.alignments.apply(emissions, labels, frames, states)
    if zero_infinity:
        losses = ag.where(losses == math.inf, 0, losses)
    if reduction == "none":
        return losses if x.ndim == 3 else losses.squeeze(0)
    return reported((losses / divisors if reduction == "mean" else losses).sum(), reduction, count)

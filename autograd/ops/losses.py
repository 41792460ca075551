"""Losses. Each is one op together with its reduction, so its terms need never be stored."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from autograd.core import Fused, Op, elementwise
from autograd.core.dtypes import int64
from autograd.core.facts import Facts, Role
from autograd.core.indexing import ARRAY
from autograd.core.primitives import cast, expand, reshape, total, where
from autograd.core.rules import Rule
from autograd.core.tensor_base import TensorBase
from autograd.core.views.writes import detach
from autograd.kernels.codegen.symbols import holds
from autograd.kernels.dispatch import Dispatcher, Plan
from autograd.ops import reductions
from autograd.ops.activations import both_sigmoids, hardtanh, logsigmoid
from autograd.ops.arithmetic import FEW, abs, sign, square
from autograd.ops.gathering import elements_along, gather, index_select
from autograd.ops.logic import isfinite
from autograd.ops.lookup import checked_index
from autograd.ops.normalization import per_channel
from autograd.ops.reductions import along
from autograd.ops.transcendental import exp, log, log1p

_SCORES = Facts(role=Role.SCORES)
_MANY_CLASSES, _MANY_SCORES = 32, 1 << 17


def sum_all(x: Any) -> Any:
    """The sum of all elements."""
    return total(x, dims=tuple(range(len(x.shape))))


def divisor(shape: tuple[int, ...], reduction: str) -> int:
    """What the sum of terms of this shape is divided by, for their "sum", "mean" or "batchmean"."""
    return 1 if reduction == "sum" else math.prod(shape if reduction == "mean" else shape[:1])


class Summed(Op):
    """The sum of an elementwise op's results, over the `divisor` that the setting `reduction` names.

    The op's input `x` must have the shape of its result, and its rules cannot ask for `out`.
    """

    def __init__(self, term: Op) -> None:
        def reference(*inputs: Any, reduction: str, **settings: Any) -> Any:
            terms = term(*inputs, **settings)
            return sum_all(terms) / divisor(terms.shape, reduction)

        def to_input(rule: Rule, grad: Any, x_shape: tuple[int, ...], reduction: str, *needs: Any) -> Any:
            part = rule.function(grad / divisor(x_shape, reduction), *needs)
            return part if part.shape == x_shape else expand(part, shape=x_shape)

        rules = [rule for rule in term.rules if rule]
        options: dict[str, Any] = {"floating": True, "generated": True, "smallest": FEW}
        options |= {"facts": Facts(role=term.facts.role)}
        super().__init__(term.name, reference, *[x.function for x in rules], inputs=term.inputs, **options)
        self.term, self.definition, self.applies_marks = term, reference, True
        self.rules = tuple(
            Rule(functools.partial(to_input, x), needs=("x_shape", "reduction", *x.needs)) for x in rules
        )


def summed_loss(name: str, term: Callable[..., Any], *rules: Callable[..., Any], **options: Any) -> Summed:
    """A loss, from its elementwise term and the rules of that."""
    return Summed(elementwise(name, term, *rules, floating=True, **options))


def _weigh(weight: Any, x: Any) -> Any:
    return weight * np.where((weight == 0) & np.isinf(x), 0, x)


# `weight * x`, but a term of weight 0 adds nothing even if it is infinite, as log(0) is.
weigh: Op = elementwise(
    "weigh", _weigh, lambda grad, x: weigh(grad, x), lambda grad, weight: weigh(weight, grad)
)
weighted = Summed(weigh)


# Losses of a difference.

mse = summed_loss(
    "mse_loss",
    lambda x, y: square(x - y),
    lambda grad, x, y: (x - y) * (2 * grad),
    lambda grad, x, y: (y - x) * (2 * grad),
)
l1 = summed_loss(
    "l1_loss",
    lambda x, y: abs(x - y),
    lambda grad, x, y: grad * sign(x - y),
    lambda grad, x, y: grad * sign(y - x),
)


def _huber_slope(error: Any, delta: float) -> Any:
    return hardtanh(error, low=-delta, high=delta)


def _huber(x: Any, y: Any, *, delta: float) -> Any:
    error = x - y
    slope = _huber_slope(error, delta)
    return slope * (error - 0.5 * slope)


huber = summed_loss(
    "huber_loss",
    _huber,
    lambda grad, x, y, delta: grad * _huber_slope(x - y, delta),
    lambda grad, x, y, delta: grad * _huber_slope(y - x, delta),
)
smooth_l1 = summed_loss(
    "smooth_l1_loss",
    lambda x, y, *, beta: _huber(x, y, delta=beta) / beta,
    lambda grad, x, y, beta: grad * (_huber_slope(x - y, beta) / beta),
    lambda grad, x, y, beta: grad * (_huber_slope(y - x, beta) / beta),
)


# Losses of probabilities.


def _at_least(x: Any, floor: float) -> Any:
    return where(x < floor, floor, x)


def _log_likelihoods(p: Any) -> tuple[Any, Any]:
    """`log(p)` and `log(1 - p)`. They stop at -100, so that a certain mistake has a finite loss."""
    return _at_least(log(p), -100), _at_least(log1p(-p), -100)


def _binary_cross_entropy(x: Any, target: Any) -> Any:
    if not holds((np.minimum(x, target) >= 0) & (np.maximum(x, target) <= 1)):
        name = "target" if holds((x >= 0) & (x <= 1)) else "input"
        raise ValueError(f"every element of the {name} must be a probability, from 0 to 1")
    yes, no = _log_likelihoods(x)
    return (target - 1) * no - target * yes


def _binary_cross_entropy_by_target(grad: Any, x: Any) -> Any:
    yes, no = _log_likelihoods(x)
    return grad * (no - yes)


binary_cross_entropy = summed_loss(
    "binary_cross_entropy",
    _binary_cross_entropy,
    lambda grad, x, target: grad * (x - target) / _at_least(x * (1 - x), 1e-12),
    _binary_cross_entropy_by_target,
    facts=_SCORES,
)


def _shares_of_two(target: Any, pos_weight: Any) -> tuple[Any, Any]:
    return target if pos_weight is None else target * pos_weight, 1 - target


def _with_logits(x: Any, target: Any, pos_weight: Any) -> Any:
    yes, no = _shares_of_two(target, pos_weight)
    return weigh(where(x > 0, no, -yes), x) + (yes + no) * log1p(exp(-abs(x)))


def _with_logits_by_x(grad: Any, x: Any, target: Any, pos_weight: Any) -> Any:
    (yes, no), (p, rest) = _shares_of_two(target, pos_weight), both_sigmoids(x)
    return grad * (no * p - yes * rest)


def _with_logits_by_target(grad: Any, x: Any, pos_weight: Any) -> Any:
    return -grad * (x if pos_weight is None else weigh(pos_weight, logsigmoid(x)) - logsigmoid(-x))


binary_cross_entropy_with_logits = summed_loss(
    "binary_cross_entropy_with_logits",
    _with_logits,
    _with_logits_by_x,
    _with_logits_by_target,
    lambda grad, x, target: -weigh(grad * target, logsigmoid(x)),
    facts=_SCORES,
)


def _kl_div(x: Any, target: Any, *, log_target: bool) -> Any:
    p, log_p = (exp(target), target) if log_target else (target, log(target))
    return weigh(p, log_p) - weigh(p, x)


def _kl_div_by_target(grad: Any, x: Any, target: Any, log_target: bool) -> Any:
    if log_target:
        return grad * (_kl_div(x, target, log_target=True) + exp(target))
    return weigh(grad, where(target == 0, 0, log(where(target == 0, 1, target)) + 1) - x)


kl_div = summed_loss(
    "kl_div",
    _kl_div,
    lambda grad, target, log_target: weigh(exp(target) if log_target else target, -grad),
    _kl_div_by_target,
)


class _Targets:
    """What scores (N, C, ...) are judged by: classes (N, ...), or probabilities of their own shape.

    A sample's loss is minus the sum of its log-probabilities, each times its share. The methods compute anew
    at each call, since a kernel does that sooner than it reads what another has stored.
    """

    def __init__(self, scores: Any, target: Any, weight: Any, ignore_index: int, smoothing: float) -> None:
        self.scores, self.target, self.weight = scores, target, per_channel(weight, scores)
        self.ignore_index, self.smoothing = ignore_index, smoothing
        self.are_classes, self.count = target.dtype.kind != "f", scores.shape[1]
        self.add_up_to_one = self.are_classes and weight is None
        self.are_plain = self.add_up_to_one and not smoothing

    def checked(self) -> _Targets:
        """These targets, unless a class is out of range."""
        if self.are_classes:
            checked_index(self.target, count=self.count, ignore_index=self.ignore_index)
        return self

    def is_class(self) -> Any:
        """Whether each score is that of its sample's class."""
        dtype = np.dtype(np.int32 if self.count < 2**31 else int64)  # narrow lanes compare sooner
        places = along(self.scores, 1, dtype)
        return cast(self.target[:, None], dtype=dtype) == places

    def counted(self, x: Any) -> Any:
        """`x`, which has the dimensions of the scores, with 0 for the samples that are ignored."""
        return where(self._is_counted(), x, 0) if self.are_classes else x

    def _is_counted(self) -> Any:
        return cast(self.target[:, None], dtype=int64) != self.ignore_index

    def unweighted_shares(self) -> Any:
        """The probabilities that the target stands for."""
        shares = cast(self.is_class(), dtype=self.scores.dtype) if self.are_classes else self.target
        return shares * (1 - self.smoothing) + self.smoothing / self.count if self.smoothing else shares

    def shares(self) -> Any:
        """How much each log-probability counts."""
        return self.unweighted_shares() if self.weight is None else self.unweighted_shares() * self.weight

    def divisor(self) -> Any:
        """What the mean divides by: the number of samples that count, or the weights of their classes."""
        if not self.are_classes:
            return math.prod((self.scores.shape[0], *self.scores.shape[2:]))
        if self.weight is None:
            return cast(sum_all(self._is_counted()), dtype=self.scores.dtype)
        return sum_all(self.counted(_over_classes(where(self.is_class(), self.weight, 0))))

    def below_peak(self) -> tuple[Any, Any]:
        """The scores less each sample's highest, and that.

        A sample that adds nothing may hold anything, such as -inf alone. It gets zeros: 0 times NaN is NaN.
        """
        scores = self.scores
        peak = _constant(
            reductions.amax(scores, dims=(1,), keepdim=True) if self.count else _over_classes(scores)
        )
        shifted = scores - peak
        if not self.add_up_to_one:
            shifted = where(
                reductions.any(self.shares() != 0, dims=(1,), keepdim=True) | isfinite(peak), shifted, 0
            )
        return self.counted(shifted), peak

    def read(self, log_p: Any) -> Any:
        """The log-probabilities that have a share, and 0 for the rest."""
        return where(self.is_class(), log_p, 0) if self.are_classes and not self.smoothing else log_p

    def loss(self, scores: Any, log_total: Any, reduction: str) -> Any:
        """The samples' losses, or their reduction. The log-probabilities are `scores - log_total`."""
        losses = -_over_classes(
            self.read(scores) if self.are_plain else weigh(self.shares(), self.read(scores))
        )
        if log_total is not None:
            losses = losses + (
                log_total if self.add_up_to_one else weigh(_over_classes(self.shares()), log_total)
            )
        losses = self.counted(losses)
        if reduction == "none":
            return reshape(losses, shape=(losses.shape[0], *losses.shape[2:]))
        return sum_all(losses) / self.divisor() if reduction == "mean" else sum_all(losses)

    def to_samples(self, grad: Any, reduction: str) -> Any:
        """The gradient of each sample's loss, from that of their reduction."""
        return grad / self.divisor() if reduction == "mean" else grad if reduction == "sum" else grad[:, None]

    def to_log_p(self, grad: Any) -> Any:
        """The gradient of the log-probabilities, from that of each sample's loss."""
        return where(self.is_class(), -grad, 0) if self.are_plain else weigh(self.shares(), -grad)

    def to_target_and_weight(self, grad: Any, wanted: list[bool], log_p: Any, reduction: str) -> list[Any]:
        """Likewise, their own gradients."""
        to_shares, to_target, to_weight = weigh(-grad, self.read(log_p)), None, None
        if wanted[1]:
            to_target = weigh((1 - self.smoothing) * (1 if self.weight is None else self.weight), to_shares)
        if wanted[2]:
            terms = weigh(self.unweighted_shares(), to_shares)
            if self.are_classes and reduction == "mean":  # the weights are in the divisor too
                terms = terms - where(self.is_class(), grad * self.loss(log_p, None, reduction), 0)
            to_weight = total(self.counted(terms), dims=(0, *range(2, log_p.ndim)))
        return [to_target, to_weight]


def _over_classes(x: Any) -> Any:
    return total(x, dims=(1,), keepdim=True)


def _constant(x: Any) -> Any:
    return detach(x) if isinstance(x, TensorBase) else x


def _nll(log_p: Any, target: Any, weight: Any, *, ignore_index: int, reduction: str) -> Any:
    return _Targets(log_p, target, weight, ignore_index, 0).checked().loss(log_p, None, reduction)


def _nll_backward(
    grad: Any, wanted: list[bool], log_p: Any, target: Any, weight: Any, ignore_index: int, reduction: str
) -> list[Any]:
    targets = _Targets(log_p, target, weight, ignore_index, 0)
    grad = targets.to_samples(grad, reduction)
    others = targets.to_target_and_weight(grad, wanted, log_p, reduction) if wanted[2] else [None, None]
    return [targets.counted(targets.to_log_p(grad)), *others]


def _nll_of_picked(log_p: Any, target: Any, weights: Any, *, ignore_index: int, reduction: str) -> Any:
    """From the log-probability of each sample's class, and its weight."""
    counts = cast(target, dtype=int64) != ignore_index
    losses = where(counts, -(log_p if weights is None else weigh(weights, log_p)), 0)
    if reduction != "mean":
        return losses if reduction == "none" else sum_all(losses)
    weights = cast(counts, dtype=log_p.dtype) if weights is None else where(counts, weights, 0)
    return sum_all(losses) / sum_all(weights)


_reading_all, _reading_picked = Dispatcher(_nll), Dispatcher(_nll_of_picked, smallest=1)


def _plan_nll(log_p: np.ndarray, target: np.ndarray, weight: Any, **settings: Any) -> Plan:
    """One kernel reads all the scores sooner than several pick from them, unless there are very many."""
    if log_p.shape[1] < _MANY_CLASSES or log_p.size < _MANY_SCORES:
        return _reading_all.plan_for((log_p, target, weight), settings)

    def picking(log_p: np.ndarray, target: np.ndarray, weight: np.ndarray | None) -> Any:
        classes = checked_index(target, count=log_p.shape[1], ignore_index=settings["ignore_index"])
        picked = gather(log_p, classes[:, None], index=elements_along(1, log_p.ndim))[:, 0]
        weights = None if weight is None else index_select(weight, classes, index=(ARRAY,))
        return _reading_picked(picked, target, weights, **settings)

    return picking


nll = Fused(
    "nll_loss", _nll, _nll_backward, constants=["target"], floating=True, plan=_plan_nll, formula=_nll
)


def _cross_entropy(
    logits: Any, target: Any, weight: Any, *, ignore_index: int, smoothing: float, reduction: str
) -> tuple[Any, Any, Any]:
    targets = _Targets(logits, target, weight, ignore_index, smoothing).checked()
    shifted, peak = targets.below_peak()
    sums = _over_classes(exp(shifted))
    return targets.loss(shifted, log(sums), reduction), peak, _constant(sums)


def _cross_entropy_backward(
    grad: Any,
    wanted: list[bool],
    logits: Any,
    target: Any,
    weight: Any,
    peak: Any,
    sums: Any,
    ignore_index: int,
    smoothing: float,
    reduction: str,
) -> list[Any]:
    """The logits get their softmax, times all the shares together, less their own share."""
    targets = _Targets(logits, target, weight, ignore_index, smoothing)
    grad, odds, others = targets.to_samples(grad, reduction), exp(logits - peak), [None, None]
    if targets.add_up_to_one:
        to_logits = (odds * (1 / sums) - targets.shares()) * grad
    else:
        mass = _over_classes(targets.shares())
        to_logits = where(mass == 0, 0, odds * (mass * grad / sums)) + targets.to_log_p(grad)
    if wanted[1] or wanted[2]:
        others = targets.to_target_and_weight(grad, wanted, targets.below_peak()[0] - log(sums), reduction)
    return [targets.counted(to_logits), *others]


# The first takes classes, and the second probabilities, which may have a gradient too.
_OF_LOGITS: dict[str, Any] = {"outputs": ("out", "peak", "sums"), "floating": True, "facts": _SCORES}
cross_entropy = Fused(
    "cross_entropy", _cross_entropy, _cross_entropy_backward, constants=["target"], **_OF_LOGITS
)
soft_cross_entropy = Fused("cross_entropy", _cross_entropy, _cross_entropy_backward, **_OF_LOGITS)

"""The loss over many batches, or over many ranks' shares of one, as if they were one batch.

Means cannot be averaged without knowing what each divides by: the targets that are not ignored, say, or the
sum of their weights. The losses of `nn.functional` report that. A loss that is built from them is split into
their parts, each with its own count, and a rest that counts once for each example.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import autograd as ag
from autograd.core import as_tensor
from nn import parallel
from nn.functional.tally import Classes, Term, listening

Loss = Callable[[Any, Any], ag.Tensor | tuple[ag.Tensor, Any]]


class Part(NamedTuple):
    """A mean, and how much it weighs against the same part of another batch. None is a mean of 0."""

    mean: ag.Tensor | None
    weight: float


class BatchLoss(NamedTuple):
    """One batch's loss. The first of its `parts` is the rest, and their means add up to its mean."""

    value: ag.Tensor
    parts: list[Part]
    is_sum: bool
    classes: list[Classes]


class Heard(NamedTuple):
    """One call of a loss, all in tensors, so that a compiled step can give it."""

    value: ag.Tensor
    terms: list[Term]
    count: ag.Tensor | None = None  # type: ignore[assignment]  # the loss's own, if it gives a pair
    factors: list[ag.Tensor | None] | None = None  # on the terms, unless it is a pair or its last term

    def is_ordinary(self) -> bool:
        """Whether the loss is finite, and surely has targets that count."""
        has_targets = self.count is None or bool(self.count != 0)
        is_mixed = bool(self.terms) and self.factors is not None
        is_fine = self.value.isfinite() & (self.value != 0) if is_mixed else self.value.isfinite()
        return has_targets and all(term.count for term in self.terms) and bool(is_fine)

    def detached(self) -> Heard:
        """The same without the graph and the scores."""
        terms = [term._replace(value=term.value.detach(), classes=None) for term in self.terms]
        return self._replace(value=self.value.detach(), terms=terms)


def measure(loss: Loss, outputs: Any, targets: Any, examples: int) -> BatchLoss:
    """Call `loss`, and find its parts."""
    return interpret(hear(loss, outputs, targets), targets, examples)


def hear(loss: Loss, outputs: Any, targets: Any) -> Heard:
    """Call `loss`, and note its terms."""
    is_training = ag.is_grad_enabled()
    terms: list[Term] = []
    copy, made_by = None, None  # of the last term, as `loss` got it

    def note(term: Term) -> ag.Tensor:
        nonlocal copy, made_by
        if not term.count:  # a mean of nothing is NaN, and would spoil the other terms
            term = term._replace(value=ag.zeros_like(term.value).requires_grad_())
        elif not is_training:
            term = term._replace(value=term.value.detach().requires_grad_())
        terms.append(term)
        copy = term.value.clone()  # the caller may go on with `+=`
        made_by = copy.grad_fn
        return copy

    with listening(note), ag.enable_grad():
        result = loss(outputs, targets)
    if isinstance(result, tuple):
        return Heard(result[0], terms, count=as_tensor(result[1]).detach())
    value = as_tensor(result)
    if value is copy and value.grad_fn is made_by:
        return Heard(value, terms)
    return Heard(value, terms, factors=[_factor_on(term, value) for term in terms])


def _factor_on(term: Term, loss: ag.Tensor) -> ag.Tensor | None:
    """The loss's derivative by a term."""
    if not (loss.requires_grad and term.value.requires_grad):
        return None
    return ag.grad(loss, term.value, retain_graph=True, materialize_grads=True)[0]


def interpret(heard: Heard, targets: Any, examples: int, was_sum: bool = False) -> BatchLoss:
    """Split a loss into its parts. With one example a sum looks like a mean, unless it `was_sum` before."""
    value, terms = heard.value, heard.terms
    classes = [term.classes for term in terms if term.classes]

    def whole(value: ag.Tensor, count: float, is_sum: bool = False) -> BatchLoss:
        mean = None if not count else value / count if is_sum else value
        return BatchLoss(value, [Part(None, examples), Part(mean, count)], is_sum, classes)

    if heard.count is not None:
        return whole(value, heard.count.item())
    if heard.factors is None:
        return whole(value, float(terms[-1].count), terms[-1].is_sum)
    if math.isnan(value.item()) and _all_are_ignored(terms, targets):
        return whole(value, 0)  # it divided by its own count of the targets
    parts = [_part_of(value, *pair) for pair in zip(terms, heard.factors, strict=True)]
    if terms and all(term.is_sum for term in terms):
        undivided = [
            part.weight == 1 and float(term.count) > 1 for part, term in zip(parts, terms, strict=True)
        ]
        if any(undivided) if examples > 1 else was_sum:
            return whole(value, examples, is_sum=True)
    rest = value - sum(part.mean for part in parts if part.mean is not None)
    return BatchLoss(value, [Part(rest, examples), *parts], False, classes)


def _all_are_ignored(terms: list[Term], targets: Any) -> bool:
    if terms:
        return not any(term.count for term in terms)
    return isinstance(targets, ag.Tensor) and targets.dtype.kind == "i" and bool((targets == -100).all())


def _part_of(loss: ag.Tensor, term: Term, derivative: ag.Tensor | None) -> Part:
    """What a term adds to a loss."""
    factor, count = 0.0 if derivative is None else derivative.item(), float(term.count)
    if not (factor and math.isfinite(factor) and math.isfinite(loss.item())):
        return Part(None, 0)
    weight = 1 / abs(factor) if term.is_sum else count  # a sum's divisor is the caller's
    return Part(factor * term.value if count else None, weight)


Table = list[tuple[float, float]]  # each part's weighted sum, and its weight


class Average:
    """Batches' losses, added up part by part. Losses with unlike parts are joined by their examples."""

    def __init__(self, losses: Iterable[BatchLoss] = ()) -> None:
        self.tables: dict[tuple[int, bool], Table] = {}
        for loss in losses:
            self.add(loss)

    def add(self, loss: BatchLoss) -> None:
        """Count one more batch."""
        rows = [(0 if mean is None else mean.item() * weight, weight) for mean, weight in loss.parts]
        self._add_table(_kind(loss), rows)

    def join(self, other: Average) -> None:
        """Count another's batches too."""
        for kind, table in other.tables.items():
            self._add_table(kind, table)

    def _add_table(self, kind: tuple[int, bool], table: Table) -> None:
        if kind in self.tables:
            table = [(a + c, b + d) for (a, b), (c, d) in zip(self.tables[kind], table, strict=True)]
        self.tables[kind] = table

    def over_ranks(self) -> Average:
        """The batches of all ranks."""
        pooled = Average()
        for tables in parallel.all_gather(self.tables):
            for kind, table in tables.items():
                pooled._add_table(kind, table)
        return pooled

    @property
    def examples(self) -> float:
        """The number of examples, whether or not their targets count."""
        return sum(table[0][1] for table in self.tables.values())

    @property
    def has_targets(self) -> bool:
        """Whether there is anything to average."""
        return any(map(_has_targets, self.tables.values()))

    def mean(self) -> float:
        """The loss of one batch that held all the targets. A loss that is a sum is divided by their count."""
        return sum(
            self._fraction(table) * total / weight
            for table in self.tables.values()
            for total, weight in table
            if weight
        )

    def _fraction(self, table: Table) -> float:
        """The share of the examples whose losses have these parts."""
        examples = sum(other[0][1] for other in self.tables.values() if _has_targets(other))
        return table[0][1] / examples if _has_targets(table) else 0.0

    def value(self) -> float:
        """The same, but a sum stays one."""
        if not self.is_sum:
            return self.mean()
        return sum(
            total if is_sum else total / weight * table[0][1]  # with one example, a sum passes for a mean
            for (_, is_sum), table in self.tables.items()
            for total, weight in table
            if weight
        )

    @property
    def is_sum(self) -> bool:
        """Whether the loss adds up its targets, and does not average them."""
        return any(is_sum for _, is_sum in self.tables)

    def shares(self, loss: BatchLoss) -> list[ag.Tensor]:
        """What each part of one of the batches adds to `value`."""
        if self.is_sum:
            return [loss.value]
        table = self.tables[_kind(loss)]
        return [
            mean * (weight / total * self._fraction(table))
            for (mean, weight), (_, total) in zip(loss.parts, table, strict=True)
            if mean is not None
        ]


def _has_targets(table: Table) -> bool:
    (rest, _), *terms = table
    return not terms or rest != 0 or any(weight for _, weight in terms)


def _kind(loss: BatchLoss) -> tuple[int, bool]:
    return len(loss.parts), loss.is_sum

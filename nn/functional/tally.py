"""The losses say what they averaged over, so that `nn.training` can join the means of several batches."""

from __future__ import annotations

import functools
from collections.abc import Callable
from contextvars import ContextVar
from typing import NamedTuple

import numpy as np

from autograd import Tensor, where
from autograd.core import array_of, wrap
from autograd.core.blocks import Reversible, Step
from autograd.core.modes import state
from autograd.kernels.runtime.taping import current_tape


class Classes(NamedTuple):
    """The arguments of a loss whose targets are class numbers."""

    scores: Tensor
    targets: Tensor
    weight: Tensor | None
    ignore_index: int

    def total_weight(self) -> Tensor:
        """What their mean divides by. A compiled call must count with ops, which takes longer."""
        if self.weight is None and not current_tape():
            return wrap(np.array(np.count_nonzero(array_of(self.targets) != self.ignore_index), np.int64))
        counted = self.targets != self.ignore_index
        if self.weight is None:
            return counted.sum()
        return where(counted, self.weight.detach().double()[self.targets.long() * counted], 0.0).sum()


class Term(NamedTuple):
    """One call of a loss: a mean or a sum, over targets whose number or total weight is `count`."""

    value: Tensor
    count: int | Tensor  # type: ignore[assignment]
    is_sum: bool
    classes: Classes | None


_listener: ContextVar[Callable[[Term], Tensor] | None] = ContextVar("listener", default=None)


class listening(Reversible):
    """Have each loss that is reduced to one number return `listener(term)`."""

    def __init__(self, listener: Callable[[Term], Tensor]) -> None:
        self.listener = listener

    def undoing(self) -> list[Step]:
        return [functools.partial(_listener.set, _listener.get())]

    def begin(self) -> None:
        _listener.set(self.listener)


def reported(loss: Tensor, reduction: str, over: int | Tensor | Classes) -> Tensor:
    """`loss`, once a listener has heard of it. Inside a transform it is not yet a number, and none does."""
    listener = _listener.get()
    if listener is None or reduction == "none" or state.levels:
        return loss
    if isinstance(over, Classes):
        return listener(Term(loss, over.total_weight(), reduction == "sum", over))
    return listener(
        Term(loss, over.detach().clone() if isinstance(over, Tensor) else over, reduction == "sum", None)
    )

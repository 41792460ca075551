"""One step of `fit`, and whether it is compiled. No clock has a say, so that a run can be repeated."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

import autograd as ag
import nn
import optim
from autograd.compiler import is_compiling
from autograd.compiler.steady import Steady
from autograd.core.trees import leaves
from autograd.kernels.runtime.taping import refuse
from nn import parallel
from nn.parallel import DistributedDataParallel
from nn.training.averages import Average, BatchLoss, Heard, Loss, hear, interpret
from nn.training.evaluation import count_examples

# Compiling and the Python that it saves both grow with the layers. With an empty kernel cache it costs about
# what this many steps lose to Python, and a run that has come so far is likely to go as far again.
FEWEST_STEPS = 2000
MOST_PARAMETERS = 2_000_000  # beyond them, a step's time goes to a few large kernels either way


class Diverged(FloatingPointError):
    """A loss or a weight became NaN or infinite. The checkpoint of the epoch before is untouched."""


class Steps:
    """Takes a run's steps.

    Args:
        compile: as in `fit`.
        notes: kept up to date with what a resumed run needs in order to compile the same steps.
    """

    def __init__(
        self,
        model: nn.Module,
        optimizer: optim.Optimizer,
        loss: Loss,
        compile: bool | None,
        notes: dict[str, Any],
    ) -> None:
        self._optimizer, self._notes = optimizer, notes
        self._first_compiled = _first_compiled_step(model, compile)
        of_loss = notes.setdefault("loss", {}) if parallel.world_size() > 1 else None
        self._plain: Callable[..., Any] = _Step(model, optimizer, loss, of_loss).step
        self._step = self._compiled = self._plain
        learnt, quiet = notes.setdefault("compiler", {}), not compile
        if parallel.world_size() == 1:
            self._compiled = self._steady = Steady(self._plain, learnt, quiet)
        else:  # ranks exchange their losses and their gradients in the middle of a step
            self._steady = Steady(model, learnt, quiet)
            self._compiled = _Step(self._steady, optimizer, loss, of_loss).step
        notes.setdefault("steps", 0)

    def begin_epoch(self, batches: Iterable) -> None:
        """The number of epochs to come plays no part, so that a run that is made longer stays the same."""
        is_due = self._notes["steps"] + operator.length_hint(batches) >= self._first_compiled
        self._step = self._compiled if is_due else self._plain

    def take(self, inputs: list, targets: Any) -> tuple[Average, Average]:
        """Train on one batch. Returns its loss from before the step: all ranks', and this rank's."""
        self._notes["steps"] += 1
        if self._step is self._steady:
            self._optimizer.zero_grad()  # so that the program need not guard the gradients that it drops
        seen = self._step(inputs, targets)
        return _judge(seen, inputs, targets)[:2] if isinstance(seen, Heard) else seen

    def end_epoch(self) -> None:
        """Bring the notes up to date."""
        self._steady.end_round()


def _first_compiled_step(model: nn.Module, compile: bool | None) -> float:
    if compile is not None:
        return 0 if compile else math.inf
    inner = model.module if isinstance(model, DistributedDataParallel) else model
    if hasattr(model, "__compiled__") or hasattr(inner, "__compiled__"):
        return 0
    return FEWEST_STEPS if sum(p.numel() for p in model.parameters()) <= MOST_PARAMETERS else math.inf


class _Step:
    """All that a compiled step can reach. Ranks keep in `of_loss` whether to add up their gradients."""

    def __init__(
        self,
        model: Callable[..., Any],
        optimizer: optim.Optimizer,
        loss: Loss,
        of_loss: dict[str, bool] | None,
    ) -> None:
        self.model, self.optimizer, self.loss, self.of_loss = model, optimizer, loss, of_loss

    def step(self, inputs: list, targets: Any) -> Heard | tuple[Average, Average]:
        """A program cannot compute a score, which is in Python's numbers. It gives what that is made of."""
        seen: list[Any] = []  # LBFGS goes on to try other weights

        def forward_and_backward() -> ag.Tensor:
            self.optimizer.zero_grad()
            outputs = self.model(*inputs)
            heard = hear(self.loss, outputs, targets) if count_examples(inputs, targets) else None
            if heard and is_compiling() and heard.is_ordinary():
                heard.value.backward()
                seen.append(heard.detached())
                return heard.value.detach().reshape(()).double()
            refuse("its loss is not finite, or has no targets")
            whole, share, own = _judge(heard, inputs, targets, bool(self.of_loss and self.of_loss["is_sum"]))
            if self.of_loss is not None and whole.has_targets:
                self.of_loss["is_sum"] = whole.is_sum
            seen.append((whole, share))
            if whole.has_targets:  # otherwise there are no gradients, and the optimizer moves nothing
                (own[0].value if parallel.world_size() == 1 else _own_share(whole, own, outputs)).backward()
            return ag.from_numpy(np.array(whole.value(), np.float64))

        self.optimizer.step(forward_and_backward)  # as a closure, so that LBFGS works too
        return seen[0]


def _judge(
    heard: Heard | None, inputs: list, targets: Any, was_sum: bool = False
) -> tuple[Average, Average, list[BatchLoss]]:
    own = [interpret(heard, targets, count_examples(inputs, targets), was_sum)] if heard else []
    whole = (share := Average(own)).over_ranks()
    if not math.isfinite(value := whole.value()):
        raise Diverged(f"the loss became {value}")
    return whole, share, own


def _own_share(whole: Average, own: list[BatchLoss], outputs: Any) -> ag.Tensor:
    """A number whose gradient, averaged over the ranks, is that of the whole batch's loss."""
    shares = [share for measured in own for share in whole.shares(measured)]
    if not own or any(part.mean is None for part in own[0].parts[1:]):
        # A rank with no targets still joins the backward pass, with gradients of zero.
        shares += [x.flatten()[:0].sum() for x in leaves(outputs) if isinstance(x, ag.Tensor)]
    return parallel.world_size() * sum(shares, ag.zeros(()))

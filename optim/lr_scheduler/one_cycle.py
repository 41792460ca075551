"""The one-cycle policy (Smith and Topin 2017)."""

import itertools
import math
from collections.abc import Sequence
from typing import Any

from optim.lr_scheduler.base import LRScheduler, for_each_group, require
from optim.optimizer import Optimizer


def check_has_momentum(optimizer: Optimizer) -> None:
    """Refuse an optimizer whose momentum cannot be cycled."""
    if not {"momentum", "betas"} & optimizer.defaults.keys():
        raise ValueError(f"{type(optimizer).__name__} has no momentum to cycle: pass cycle_momentum=False")


def set_momentum(group: dict[str, Any], momentum: float) -> None:
    """Set a group's momentum, or its first beta."""
    if "betas" in group:
        group["betas"] = momentum, *group["betas"][1:]
    else:
        group["momentum"] = momentum


class OneCycleLR(LRScheduler):
    """Raise the rate from `max_lr / div_factor` to `max_lr`, then lower it far below its start.

    Step it after each batch, `total_steps` or `epochs * steps_per_epoch` times. The rise takes the share
    `pct_start` of them, and the last rate is the first over `final_div_factor`. With `three_phase`, a fall
    that mirrors the rise comes before the final one. With `cycle_momentum`, the momentum (or the first beta)
    moves against the rate.
    """

    def __init__(
        self,
        optimizer: Optimizer,
        max_lr: float | Sequence[float],
        total_steps: int | None = None,
        epochs: int | None = None,
        steps_per_epoch: int | None = None,
        pct_start: float = 0.3,
        anneal_strategy: str = "cos",
        cycle_momentum: bool = True,
        base_momentum: float | Sequence[float] = 0.85,
        max_momentum: float | Sequence[float] = 0.95,
        div_factor: float = 25.0,
        final_div_factor: float = 1e4,
        three_phase: bool = False,
        last_epoch: int = -1,
    ) -> None:
        if total_steps is None:
            if epochs is None or steps_per_epoch is None:
                raise ValueError("OneCycleLR needs total_steps, or epochs and steps_per_epoch")
            total_steps = max(epochs, 0) * steps_per_epoch
        require(total_steps >= 1, "the number of steps", "at least 1", total_steps)
        require(0 <= pct_start <= 1, "pct_start", "from 0 to 1", pct_start)
        require(anneal_strategy in ("cos", "linear"), "anneal_strategy", '"cos" or "linear"', anneal_strategy)
        peaks = for_each_group(optimizer, "max_lr", max_lr)
        lows = for_each_group(optimizer, "base_momentum", base_momentum)
        highs = for_each_group(optimizer, "max_momentum", max_momentum)
        if cycle_momentum:
            check_has_momentum(optimizer)

        # The cycle is a few knots, and a curve from each to the next.
        def knots(start: float, top: float, back: float, end: float) -> list[float]:
            return [start, top, back, end] if three_phase else [start, top, end]

        rise = pct_start * total_steps - 1
        self.total_steps, self._anneal_func_type = total_steps, anneal_strategy
        self.__knot_steps = knots(0, rise, 2 * rise, total_steps - 1)
        self.__knot_rates = [
            knots(p / div_factor, p, p / div_factor, p / div_factor / final_div_factor) for p in peaks
        ]
        self.__knot_momenta = [
            knots(hi, lo, hi, hi) for lo, hi in zip(lows, highs, strict=True) if cycle_momentum
        ]
        for group, rates in zip(optimizer.param_groups, self.__knot_rates, strict=True):
            group["initial_lr"] = rates[0]
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        if self.last_epoch > self.total_steps:
            raise ValueError(
                f"OneCycleLR was made for {self.total_steps} steps, and this is step {self.last_epoch}"
            )
        self.__set_momenta()
        return [self.__between(rates) for rates in self.__knot_rates]

    def _anneal_func(self, start: float, end: float, pct: float) -> float:
        curve = self._annealing_cos if self._anneal_func_type == "cos" else self._annealing_linear
        return curve(start, end, pct)

    @staticmethod
    def _annealing_cos(start: float, end: float, pct: float) -> float:
        return OneCycleLR._annealing_linear(start, end, (1 - math.cos(math.pi * pct)) / 2)

    @staticmethod
    def _annealing_linear(start: float, end: float, pct: float) -> float:
        return (1 - pct) * start + pct * end

    def __between(self, values: list[float]) -> float:
        phases = list(itertools.pairwise(zip(self.__knot_steps, values, strict=True)))
        (first, start), (last, end) = next((p for p in phases if self.last_epoch <= p[1][0]), phases[-1])
        progress = (self.last_epoch - first) / (last - first) if last != first else 1.0
        return max(0.0, self._anneal_func(start, end, progress))

    def __set_momenta(self) -> None:
        for group, momenta in zip(self.optimizer.param_groups, self.__knot_momenta, strict=False):
            set_momentum(group, self.__between(momenta))

    def __restore__(self, attributes: dict[str, Any], state: dict[str, Any]) -> None:
        super().__restore__(attributes, state)
        self.__set_momenta()

    def __upgraded__(self, state: dict[str, Any]) -> dict[str, Any]:
        knots = {f"knot_{what}": f"_OneCycleLR__knot_{what}" for what in ("steps", "rates", "momenta")}
        renamed = {} if "_anneal_func_type" in state else knots | {"anneal_strategy": "_anneal_func_type"}
        return super().__upgraded__({renamed.get(name, name): value for name, value in state.items()})

"""The one-cycle policy (Smith and Topin 2017)."""

import itertools
import math
from collections.abc import Sequence

from optim.lr_scheduler.base import LRScheduler, for_each_group, require
from optim.optimizer import Optimizer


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
        if cycle_momentum and not {"momentum", "betas"} & optimizer.defaults.keys():
            raise ValueError(
                f"{type(optimizer).__name__} has no momentum to cycle: pass cycle_momentum=False"
            )

        # The cycle is a few knots, and a curve from each to the next.
        def knots(start: float, top: float, back: float, end: float) -> list[float]:
            return [start, top, back, end] if three_phase else [start, top, end]

        rise = pct_start * total_steps - 1
        self.total_steps, self.anneal_strategy = total_steps, anneal_strategy
        self.knot_steps = knots(0, rise, 2 * rise, total_steps - 1)
        self.knot_rates = [
            knots(p / div_factor, p, p / div_factor, p / div_factor / final_div_factor) for p in peaks
        ]
        self.knot_momenta = [
            knots(hi, lo, hi, hi) for lo, hi in zip(lows, highs, strict=True) if cycle_momentum
        ]
        for group, rates in zip(optimizer.param_groups, self.knot_rates, strict=True):
            group["initial_lr"] = rates[0]
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        if self.last_epoch > self.total_steps:
            raise ValueError(
                f"OneCycleLR was made for {self.total_steps} steps, and this is step {self.last_epoch}"
            )
        return [self._between(rates) for rates in self.knot_rates]

    def _between(self, values: list[float]) -> float:
        phases = list(itertools.pairwise(zip(self.knot_steps, values, strict=True)))
        (first, start), (last, end) = next((p for p in phases if self.last_epoch <= p[1][0]), phases[-1])
        progress = (self.last_epoch - first) / (last - first) if last != first else 1.0
        if self.anneal_strategy == "cos":
            progress = (1 - math.cos(math.pi * progress)) / 2
        return max(0.0, (1 - progress) * start + progress * end)

    def _set_rates(self, rates: Sequence[float]) -> None:
        super()._set_rates(rates)
        for group, momenta in zip(self.optimizer.param_groups, self.knot_momenta, strict=False):
            if "betas" in group:
                group["betas"] = self._between(momenta), group["betas"][1]
            else:
                group["momentum"] = self._between(momenta)

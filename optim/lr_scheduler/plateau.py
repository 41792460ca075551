"""A rate that follows a measure instead of the step."""

import math
from collections.abc import Sequence
from typing import Any

from optim.lr_scheduler.base import LRScheduler, for_each_group, require
from optim.optimizer import Optimizer


class ReduceLROnPlateau(LRScheduler):
    """Multiply the rate by `factor` once a measure has not improved for more than `patience` steps.

    An improvement beats the best by `threshold`: a share of it ("rel") or an amount ("abs"). After a cut,
    `cooldown` steps do not count. No cut goes below `min_lr`, and one smaller than `eps` is not made.
    """

    def __init__(
        self,
        optimizer: Optimizer,
        mode: str = "min",
        factor: float = 0.1,
        patience: int = 10,
        threshold: float = 1e-4,
        threshold_mode: str = "rel",
        cooldown: int = 0,
        min_lr: float | Sequence[float] = 0,
        eps: float = 1e-8,
    ) -> None:
        require(mode in ("min", "max"), "mode", '"min" or "max"', mode)
        require(threshold_mode in ("rel", "abs"), "threshold_mode", '"rel" or "abs"', threshold_mode)
        require(0 <= factor < 1, "factor", "at least 0 and below 1", factor)
        for_each_group(optimizer, "min_lr", min_lr)
        self.optimizer, self.mode, self.factor, self.patience = optimizer, mode, factor, patience
        self.threshold, self.threshold_mode = threshold, threshold_mode
        self.cooldown, self.min_lr, self.eps = cooldown, min_lr, eps
        self.best = math.inf if mode == "min" else -math.inf
        self.last_epoch = self.num_bad_epochs = self.cooldown_counter = 0
        self._set_rates(self.get_last_lr())

    def step(self, metrics: Any) -> None:  # type: ignore[override]
        """Take note of one more value of the measure, such as the validation loss."""
        value = metrics.item() if hasattr(metrics, "item") else float(metrics)
        self.last_epoch += 1
        self.num_bad_epochs += 1
        if self._improves(value):
            self.best, self.num_bad_epochs = value, 0
        if self.cooldown_counter > 0:
            self.cooldown_counter, self.num_bad_epochs = self.cooldown_counter - 1, 0
        if self.num_bad_epochs > self.patience:
            self.cooldown_counter, self.num_bad_epochs = self.cooldown, 0
            floors = for_each_group(self.optimizer, "min_lr", self.min_lr)
            cuts = [
                (now, max(now * self.factor, floor))
                for now, floor in zip(self.get_last_lr(), floors, strict=True)
            ]
            self._set_rates([cut if now - cut > self.eps else now for now, cut in cuts])

    def _improves(self, value: float) -> bool:
        gain = self.best - value if self.mode == "min" else value - self.best
        relative = self.threshold_mode == "rel" and math.isfinite(self.best)
        return gain > self.threshold * (abs(self.best) if relative else 1)

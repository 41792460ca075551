"""A rate that follows a measure instead of the step."""

import math
from collections.abc import Sequence
from typing import Any

from optim.lr_scheduler.base import LRScheduler, for_each_group, rates_of, require, set_rates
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
        require(0 <= factor < 1, "factor", "at least 0 and below 1", factor)
        self.min_lrs = for_each_group(optimizer, "min_lr", min_lr)
        self.default_min_lr = None if isinstance(min_lr, (list, tuple)) else min_lr  # for groups added later
        self.optimizer, self.factor, self.patience = optimizer, factor, patience
        self.cooldown, self.eps, self.last_epoch = cooldown, eps, 0
        self._init_is_better(mode=mode, threshold=threshold, threshold_mode=threshold_mode)
        self._reset()
        set_rates(self, rates_of(optimizer))

    def _init_is_better(self, mode: str, threshold: float, threshold_mode: str) -> None:
        require(mode in ("min", "max"), "mode", '"min" or "max"', mode)
        require(threshold_mode in ("rel", "abs"), "threshold_mode", '"rel" or "abs"', threshold_mode)
        self.mode, self.threshold, self.threshold_mode = mode, threshold, threshold_mode
        self.mode_worse = _worst(mode)

    def _reset(self) -> None:
        self.best, self.num_bad_epochs, self.cooldown_counter = self.mode_worse, 0, 0

    @property
    def in_cooldown(self) -> bool:
        """Whether the last cut is too recent for a step to count."""
        return self.cooldown_counter > 0

    def step(self, metrics: Any, epoch: int | None = None) -> None:  # type: ignore[override]
        """Take note of one more value of the measure, such as the validation loss."""
        value = metrics.item() if hasattr(metrics, "item") else float(metrics)
        self.last_epoch = self.last_epoch + 1 if epoch is None else epoch
        self.num_bad_epochs += 1
        if self._is_better(value, self.best):
            self.best, self.num_bad_epochs = value, 0
        if self.in_cooldown:
            self.cooldown_counter, self.num_bad_epochs = self.cooldown_counter - 1, 0
        if self.num_bad_epochs > self.patience:
            self._reduce_lr(self.last_epoch)
            self.cooldown_counter, self.num_bad_epochs = self.cooldown, 0
        set_rates(self, [group["lr"] for group in self.optimizer.param_groups])

    def _is_better(self, a: float, best: float) -> bool:
        gain = best - a if self.mode == "min" else a - best
        relative = self.threshold_mode == "rel" and math.isfinite(best)
        return gain > self.threshold * (abs(best) if relative else 1)

    def _reduce_lr(self, epoch: int) -> None:
        rates = rates_of(self.optimizer)
        if len(self.min_lrs) != len(rates):
            given = self.min_lrs if self.default_min_lr is None else self.default_min_lr
            self.min_lrs = for_each_group(self.optimizer, "min_lr", given)
        cuts = [(now, max(now * self.factor, least)) for now, least in zip(rates, self.min_lrs, strict=True)]
        set_rates(self, [cut if now - cut > self.eps else now for now, cut in cuts])

    def __upgraded__(self, state: dict[str, Any]) -> dict[str, Any]:
        if "min_lr" in state and "min_lrs" not in state:
            least = state.pop("min_lr")
            for_all = not isinstance(least, (list, tuple))
            state["min_lrs"] = [least] * len(state["_last_lr"]) if for_all else list(least)
            state |= {"default_min_lr": least if for_all else None, "mode_worse": _worst(state["mode"])}
        return state


def _worst(mode: str) -> float:
    return math.inf if mode == "min" else -math.inf

"""Rates that rise again and again."""

import math
from collections.abc import Callable, Sequence
from typing import Any

from optim.lr_scheduler.base import LRScheduler, for_each_group, require, set_rates
from optim.lr_scheduler.one_cycle import check_has_momentum, set_momentum
from optim.optimizer import Optimizer


class CosineAnnealingWarmRestarts(LRScheduler):
    """Fall to `eta_min` along half a cosine in `T_0` steps, then start again, `T_mult` times as slowly.

    From Loshchilov and Hutter (2017). `step` also takes a fraction of an epoch.
    """

    def __init__(
        self, optimizer: Optimizer, T_0: int, T_mult: int = 1, eta_min: float = 0.0, last_epoch: int = -1
    ) -> None:
        require(T_0 >= 1, "T_0", "at least 1", T_0)
        require(T_mult >= 1, "T_mult", "at least 1", T_mult)
        self.T_0, self.T_i, self.T_mult, self.eta_min, self.T_cur = (
            T_0,
            T_0,
            T_mult,
            eta_min,
            float(last_epoch),
        )
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        height = (1 + math.cos(math.pi * self.T_cur / self.T_i)) / 2
        return [self.eta_min + (base - self.eta_min) * height for base in self.base_lrs]

    def _update_lr(self, epoch: float | None = None) -> None:
        if epoch is None:
            self.last_epoch, self.T_cur = self.last_epoch + 1, self.T_cur + 1
        else:
            require(epoch >= 0, "the epoch", "at least 0", epoch)
            self.last_epoch, self.T_cur, self.T_i = math.floor(epoch), epoch, self.T_0
        if self.T_mult == 1:
            self.T_cur %= self.T_i
        while self.T_cur >= self.T_i:
            self.T_cur, self.T_i = self.T_cur - self.T_i, self.T_i * self.T_mult
        set_rates(self, self.get_lr())


class CyclicLR(LRScheduler):
    """Go from `base_lr` to `max_lr` and back in straight lines, again and again (Smith 2017).

    The peaks are all alike ("triangular"), halve with each cycle ("triangular2"), or shrink by `gamma` at
    each step ("exp_range"); or `scale_fn` gives their height from the "cycle" or the "iterations". With
    `cycle_momentum`, the momentum (or the first beta) moves against the rate.
    """

    def __init__(
        self,
        optimizer: Optimizer,
        base_lr: float | Sequence[float],
        max_lr: float | Sequence[float],
        step_size_up: int = 2000,
        step_size_down: int | None = None,
        mode: str = "triangular",
        gamma: float = 1.0,
        scale_fn: Callable[[float], float] | None = None,
        scale_mode: str = "cycle",
        cycle_momentum: bool = True,
        base_momentum: float | Sequence[float] = 0.8,
        max_momentum: float | Sequence[float] = 0.9,
        last_epoch: int = -1,
    ) -> None:
        modes = "triangular", "triangular2", "exp_range"
        require(scale_fn is not None or mode in modes, "mode", " or ".join(modes), mode)
        require(step_size_up > 0, "step_size_up", "above 0", step_size_up)
        if cycle_momentum:
            check_has_momentum(optimizer)
        self.max_lrs = for_each_group(optimizer, "max_lr", max_lr)
        self.base_momentums = for_each_group(optimizer, "base_momentum", base_momentum)
        self.max_momentums = for_each_group(optimizer, "max_momentum", max_momentum)
        self.total_size = step_size_up + (step_size_up if step_size_down is None else step_size_down)
        self.step_ratio, self.cycle_momentum = step_size_up / self.total_size, cycle_momentum
        self.mode, self.gamma, self._scale_fn_custom = mode, gamma, scale_fn
        self.scale_mode = scale_mode if scale_fn else "iterations" if mode == "exp_range" else "cycle"
        for group, rate in zip(
            optimizer.param_groups, for_each_group(optimizer, "base_lr", base_lr), strict=True
        ):
            group["initial_lr"] = rate
        super().__init__(optimizer, last_epoch)

    def scale_fn(self, x: float) -> float:
        """The height of the peaks, as a share of the first."""
        if self._scale_fn_custom:
            return self._scale_fn_custom(x)
        return (
            self.gamma**x if self.mode == "exp_range" else 0.5 ** (x - 1) if self.mode == "triangular2" else 1
        )

    def get_lr(self) -> list[float]:
        cycles, steps = divmod(self.last_epoch, self.total_size)
        phase = steps / self.total_size
        height = phase / self.step_ratio if phase <= self.step_ratio else (1 - phase) / (1 - self.step_ratio)
        height *= self.scale_fn(cycles + 1 if self.scale_mode == "cycle" else self.last_epoch)
        groups = self.optimizer.param_groups if self.cycle_momentum else []
        for group, low, high in zip(groups, self.base_momentums, self.max_momentums, strict=False):
            set_momentum(group, high - (high - low) * height)
        return [low + (high - low) * height for low, high in zip(self.base_lrs, self.max_lrs, strict=True)]

    def __inner_states__(self) -> dict[str, Any]:
        return {"_scale_fn_custom": None}

    def __restore__(self, attributes: dict[str, Any], state: dict[str, Any]) -> None:
        super().__restore__(attributes, state)
        self.get_lr()  # which sets the momenta

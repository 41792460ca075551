"""Rates that are a formula of the step."""

import copy
import inspect
import math
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from optim.lr_scheduler.base import Formula, LRScheduler, for_each_group, rates_of, require
from optim.optimizer import Optimizer, check_range


class StepLR(Formula):
    """Multiply the rate by `gamma` every `step_size` steps."""

    def __init__(
        self, optimizer: Optimizer, step_size: int, gamma: float = 0.1, last_epoch: int = -1
    ) -> None:
        require(step_size >= 1, "step_size", "at least 1", step_size)
        check_range("gamma", gamma)
        self.step_size, self.gamma = step_size, gamma
        super().__init__(optimizer, last_epoch)

    def __rate__(self, base: float, step: int) -> float:
        return base * self.gamma ** (step // self.step_size)


class MultiStepLR(Formula):
    """Multiply the rate by `gamma` at each of the `milestones`."""

    def __init__(
        self, optimizer: Optimizer, milestones: Iterable[int], gamma: float = 0.1, last_epoch: int = -1
    ) -> None:
        check_range("gamma", gamma)
        self.milestones, self.gamma = Counter(milestones), gamma
        super().__init__(optimizer, last_epoch)

    def __rate__(self, base: float, step: int) -> float:
        return base * self.gamma ** sum(count for at, count in Counter(self.milestones).items() if at <= step)


class ExponentialLR(Formula):
    """Multiply the rate by `gamma` at every step."""

    def __init__(self, optimizer: Optimizer, gamma: float, last_epoch: int = -1) -> None:
        check_range("gamma", gamma)
        self.gamma = gamma
        super().__init__(optimizer, last_epoch)

    def __rate__(self, base: float, step: int) -> float:
        return base * self.gamma**step


class ConstantLR(Formula):
    """Hold the rate at `factor` times its own for the first `total_iters` steps."""

    def __init__(
        self, optimizer: Optimizer, factor: float = 1 / 3, total_iters: int = 5, last_epoch: int = -1
    ) -> None:
        require(0 <= factor <= 1, "factor", "from 0 to 1", factor)
        self.factor, self.total_iters = factor, total_iters
        super().__init__(optimizer, last_epoch)

    def __rate__(self, base: float, step: int) -> float:
        return base * self.factor if step < self.total_iters else base


class LinearLR(Formula):
    """Scale the rate by a factor that goes from `start_factor` to `end_factor` in `total_iters` steps."""

    def __init__(
        self,
        optimizer: Optimizer,
        start_factor: float = 1 / 3,
        end_factor: float = 1.0,
        total_iters: int = 5,
        last_epoch: int = -1,
    ) -> None:
        require(0 <= start_factor <= 1, "start_factor", "from 0 to 1", start_factor)
        require(0 <= end_factor <= 1, "end_factor", "from 0 to 1", end_factor)
        check_range("total_iters", total_iters)
        self.start_factor, self.end_factor, self.total_iters = start_factor, end_factor, total_iters
        super().__init__(optimizer, last_epoch)

    def __rate__(self, base: float, step: int) -> float:
        progress = step / self.total_iters if step < self.total_iters else 1
        return base * ((1 - progress) * self.start_factor + progress * self.end_factor)


class PolynomialLR(Formula):
    """Lower the rate to 0 in `total_iters` steps, as a `power` of the share of them that is left."""

    def __init__(
        self, optimizer: Optimizer, total_iters: int = 5, power: float = 1.0, last_epoch: int = -1
    ) -> None:
        require(total_iters > 0, "total_iters", "above 0", total_iters)
        self.total_iters, self.power = total_iters, power
        super().__init__(optimizer, last_epoch)

    def __rate__(self, base: float, step: int) -> float:
        return base * max(1 - step / self.total_iters, 0) ** self.power


class CosineAnnealingLR(Formula):
    """Lower the rate to `eta_min` along half a cosine wave of `T_max` steps (Loshchilov and Hutter 2017)."""

    def __init__(self, optimizer: Optimizer, T_max: int, eta_min: float = 0.0, last_epoch: int = -1) -> None:
        require(T_max > 0, "T_max", "above 0", T_max)
        check_range("eta_min", eta_min)
        self.T_max, self.eta_min = T_max, eta_min
        super().__init__(optimizer, last_epoch)

    def __rate__(self, base: float, step: int) -> float:
        return self.eta_min + (base - self.eta_min) * (1 + math.cos(math.pi * step / self.T_max)) / 2

    def __least_rate__(self) -> float:
        return self.eta_min


class LambdaLR(LRScheduler):
    """Scale the rate by `lr_lambda(step)`. Of a callable object, the attributes are saved."""

    def __init__(
        self,
        optimizer: Optimizer,
        lr_lambda: Callable[[int], float] | Sequence[Callable[[int], float]],
        last_epoch: int = -1,
    ) -> None:
        self.lr_lambdas = for_each_group(optimizer, "lr_lambda", lr_lambda)
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        return [
            base * factor(self.last_epoch)
            for base, factor in zip(self.base_lrs, self.lr_lambdas, strict=True)
        ]

    def __inner_states__(self) -> dict[str, Any]:
        saved = [None if inspect.isroutine(f) else getattr(f, "__dict__", None) for f in self.lr_lambdas]
        return {"lr_lambdas": saved}

    def __restore__(self, attributes: dict[str, Any], state: dict[str, Any]) -> None:
        super().__restore__(attributes, state)
        for factor, saved in zip(self.lr_lambdas, state.get("lr_lambdas", ()), strict=False):
            if saved:
                vars(factor).update(copy.deepcopy(saved))


class MultiplicativeLR(LambdaLR):
    """At each step, multiply the rate by `lr_lambda(step)`."""

    def get_lr(self) -> list[float]:
        pairs = zip(rates_of(self.optimizer), self.lr_lambdas, strict=True)
        return [rate * factor(self.last_epoch) if self.last_epoch > 0 else rate for rate, factor in pairs]

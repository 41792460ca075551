"""RAdam (Liu et al. 2020)."""

from collections.abc import Sequence
from typing import Any

from numpy import sqrt

from optim.elementwise import ElementwiseOptimizer, Number, count_step
from optim.optimizer import Group, Params, State


def radam(
    p: Number,
    g: Number,
    m: Number,
    v: Number,
    t: float,
    r: float,
    lr: float,
    beta1: float,
    beta2: float,
    eps: float,
) -> tuple:
    """While the rectifier `r` is 0, this is SGD with momentum."""
    m = beta1 * m + (1 - beta1) * g
    v = beta2 * v + (1 - beta2) * g * g
    step = lr / (1 - beta1**t) * m
    if r:
        step = step * (r * (1 - beta2**t) ** 0.5) / (sqrt(v) + eps)
    return p - step, m, v


def rectifier(t: int, beta2: float) -> float:
    """The factor that steadies the variance of the adaptive rate; 0 while `v` rests on too few gradients."""
    rho_limit = 2 / (1 - beta2) - 1
    rho = rho_limit - 2 * t * beta2**t / (1 - beta2**t)
    if rho <= 5:
        return 0.0
    return ((rho - 4) * (rho - 2) * rho_limit / ((rho_limit - 4) * (rho_limit - 2) * rho)) ** 0.5


class RAdam(ElementwiseOptimizer):
    """Adam that needs no warm-up: it trusts the mean square only as far as its variance allows."""

    rule = staticmethod(radam)

    def __init__(
        self,
        params: Params,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        decoupled_weight_decay: bool = False,
        *,
        maximize: bool = False,
        **hints: Any,
    ) -> None:
        super().__init__(
            params,
            hints,
            lr=lr,
            betas=betas,
            eps=eps,
            weight_decay=weight_decay,
            decoupled_weight_decay=decoupled_weight_decay,
            maximize=maximize,
        )

    def slots(self, group: Group) -> Sequence[str | None]:
        return "exp_avg", "exp_avg_sq"

    def settings(self, group: Group, state: State) -> Sequence[Any]:
        t, (beta1, beta2) = count_step(state), group["betas"]
        return t, rectifier(t, beta2), group["lr"], beta1, beta2, group["eps"]

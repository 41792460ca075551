"""RAdam (Liu et al. 2020)."""

from typing import Any

from numpy import maximum, sqrt, where

from optim.elementwise import ElementwiseOptimizer, Number, Update
from optim.optimizer import Params


def radam(
    p: Number, g: Number, m: Number, v: Number, t: float, lr: float, beta1: float, beta2: float, eps: float
) -> tuple:
    """While `v` rests on too few gradients, which `rho` counts, this is SGD with momentum."""
    m = beta1 * m + (1 - beta1) * g
    v = beta2 * v + (1 - beta2) * g * g
    rho_limit = 2 / (1 - beta2) - 1
    rho = rho_limit - 2 * t * beta2**t / (1 - beta2**t)
    adaptive = rectifier(maximum(rho, 5), rho_limit) * (1 - beta2**t) ** 0.5 / (sqrt(v) + eps)
    return p - lr / (1 - beta1**t) * m * where(rho > 5, adaptive, 1), m, v


def rectifier(rho: float, rho_limit: float) -> float:
    """The factor that steadies the variance of the adaptive rate."""
    return sqrt((rho - 4) * (rho - 2) * rho_limit / ((rho_limit - 4) * (rho_limit - 2) * rho))


class RAdam(ElementwiseOptimizer):
    """Adam that needs no warm-up: it trusts the mean square only as far as its variance allows."""

    __update__ = Update(radam, ["exp_avg", "exp_avg_sq"], "lr betas eps")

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

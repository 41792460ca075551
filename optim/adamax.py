"""Adamax (Kingma and Ba 2015)."""

from typing import Any

from numpy import maximum

from optim.elementwise import ElementwiseOptimizer, Number, Update
from optim.optimizer import Params


def adamax(
    p: Number, g: Number, m: Number, u: Number, t: float, lr: float, beta1: float, beta2: float, eps: float
) -> tuple:
    """`u` is a maximum, so starting at 0 does not bias it."""
    m = beta1 * m + (1 - beta1) * g
    u = maximum(beta2 * u, abs(g) + eps)
    return p - lr / (1 - beta1**t) * m / u, m, u


class Adamax(ElementwiseOptimizer):
    """Adam with a decaying maximum of the gradient's size in place of its root mean square."""

    __update__ = Update(adamax, ["exp_avg", "exp_inf"], "lr betas eps")

    def __init__(
        self,
        params: Params,
        lr: float = 2e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        *,
        maximize: bool = False,
        **hints: Any,
    ) -> None:
        super().__init__(
            params, hints, lr=lr, betas=betas, eps=eps, weight_decay=weight_decay, maximize=maximize
        )

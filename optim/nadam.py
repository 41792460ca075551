"""NAdam (Dozat 2016)."""

from typing import Any

from numpy import sqrt

from optim.elementwise import ElementwiseOptimizer, Number, Slot, Update
from optim.optimizer import Params


def nadam(
    p: Number,
    g: Number,
    m: Number,
    v: Number,
    mu_product: float,
    t: float,
    lr: float,
    beta1: float,
    beta2: float,
    eps: float,
    momentum_decay: float,
) -> tuple:
    """`mu` and `mu_next` are the momenta of this step and the next; `mu_product` is that of all so far."""
    mu, mu_next = (beta1 * (1 - 0.5 * 0.96 ** (step * momentum_decay)) for step in (t, t + 1))
    mu_product = mu_product * mu
    m = beta1 * m + (1 - beta1) * g
    v = beta2 * v + (1 - beta2) * g * g
    ahead = mu_next / (1 - mu_product * mu_next) * m + (1 - mu) / (1 - mu_product) * g
    return p - lr * ahead / (sqrt(v) * (1 - beta2**t) ** -0.5 + eps), m, v, mu_product


class NAdam(ElementwiseOptimizer):
    """Adam with Nesterov's look-ahead, and a momentum that warms up at the rate `momentum_decay`."""

    __update__ = Update(
        nadam, ["exp_avg", "exp_avg_sq", Slot("mu_product", initial=1.0)], "lr betas eps momentum_decay"
    )

    def __init__(
        self,
        params: Params,
        lr: float = 2e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        momentum_decay: float = 4e-3,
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
            momentum_decay=momentum_decay,
            decoupled_weight_decay=decoupled_weight_decay,
            maximize=maximize,
        )

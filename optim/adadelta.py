"""Adadelta (Zeiler 2012)."""

from typing import Any

from numpy import sqrt

from optim.elementwise import ElementwiseOptimizer, Number, Update
from optim.optimizer import Group, Params


def adadelta(
    p: Number, g: Number, v: Number, u: Number, t: float, lr: float, rho: float, eps: float
) -> tuple:
    """`v` and `u` are the running means of the squares of the gradients and of the steps."""
    v = rho * v + (1 - rho) * g * g
    delta = sqrt(u + eps) / sqrt(v + eps) * g
    u = rho * u + (1 - rho) * delta * delta
    return p - lr * delta, v, u


class Adadelta(ElementwiseOptimizer):
    """Scale each gradient by the size of recent steps over the size of recent gradients."""

    __update__ = Update(adadelta, ["square_avg", "acc_delta"], "lr rho eps")

    def __init__(
        self,
        params: Params,
        lr: float = 1.0,
        rho: float = 0.9,
        eps: float = 1e-6,
        weight_decay: float = 0,
        *,
        maximize: bool = False,
        **hints: Any,
    ) -> None:
        super().__init__(params, hints, lr=lr, rho=rho, eps=eps, weight_decay=weight_decay, maximize=maximize)

    def __check_group__(self, group: Group) -> None:
        super().__check_group__(group)
        if group["rho"] > 1:
            raise ValueError(f"rho must be from 0 to 1, not {group['rho']}")

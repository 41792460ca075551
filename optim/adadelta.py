"""Adadelta (Zeiler 2012)."""

from collections.abc import Sequence
from typing import Any

from numpy import sqrt

from optim.elementwise import ElementwiseOptimizer, Number, count_step
from optim.optimizer import Group, Params, State


def adadelta(p: Number, g: Number, v: Number, u: Number, lr: float, rho: float, eps: float) -> tuple:
    """`v` and `u` are the running means of the squares of the gradients and of the steps."""
    v = rho * v + (1 - rho) * g * g
    delta = sqrt(u + eps) / sqrt(v + eps) * g
    u = rho * u + (1 - rho) * delta * delta
    return p - lr * delta, v, u


class Adadelta(ElementwiseOptimizer):
    """Scale each gradient by the size of recent steps over the size of recent gradients."""

    rule = staticmethod(adadelta)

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

    def slots(self, group: Group) -> Sequence[str | None]:
        return "square_avg", "acc_delta"

    def settings(self, group: Group, state: State) -> Sequence[Any]:
        count_step(state)
        return group["lr"], group["rho"], group["eps"]

    def _check_group(self, group: Group) -> None:
        super()._check_group(group)
        if group["rho"] > 1:
            raise ValueError(f"rho must be from 0 to 1, not {group['rho']}")

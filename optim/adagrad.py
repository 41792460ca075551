"""Adagrad (Duchi et al. 2011)."""

from typing import Any

from numpy import sqrt

from optim.elementwise import ElementwiseOptimizer, Number, Slot, Update
from optim.optimizer import Params


def adagrad(p: Number, g: Number, total: Number, t: float, lr: float, lr_decay: float, eps: float) -> tuple:
    """`total` only grows, so the steps only shrink."""
    total = total + g * g
    return p - lr / (1 + (t - 1) * lr_decay) * g / (sqrt(total) + eps), total


class Adagrad(ElementwiseOptimizer):
    """Divide each gradient by the root of the sum of its squares so far."""

    __update__ = Update(adagrad, [Slot("sum", initial="initial_accumulator_value")], "lr lr_decay eps")

    def __init__(
        self,
        params: Params,
        lr: float = 1e-2,
        lr_decay: float = 0,
        weight_decay: float = 0,
        initial_accumulator_value: float = 0,
        eps: float = 1e-10,
        *,
        maximize: bool = False,
        **hints: Any,
    ) -> None:
        super().__init__(
            params,
            hints,
            lr=lr,
            lr_decay=lr_decay,
            weight_decay=weight_decay,
            initial_accumulator_value=initial_accumulator_value,
            eps=eps,
            maximize=maximize,
        )

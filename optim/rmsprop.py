"""RMSprop (Tieleman and Hinton 2012), and its centred form (Graves 2013)."""

from typing import Any

from numpy import maximum, sqrt

from optim.elementwise import ElementwiseOptimizer, Number, Slot, Update
from optim.optimizer import Params


def rmsprop(
    p: Number,
    g: Number,
    v: Number,
    mean: Number,
    velocity: Number,
    t: float,
    lr: float,
    alpha: float,
    eps: float,
    momentum: float,
    centered: float,
) -> tuple:
    """`centered` divides by the gradient's standard deviation instead."""
    v = spread = alpha * v + (1 - alpha) * g * g
    if centered:
        mean = alpha * mean + (1 - alpha) * g
        spread = maximum(v - mean * mean, 0.0)  # rounding can take a variance below 0
    step = g / (sqrt(spread) + eps)
    if momentum:
        step = velocity = momentum * velocity + step
    return p - lr * step, v, mean, velocity


class RMSprop(ElementwiseOptimizer):
    """Divide each gradient by the root of the running mean of its square."""

    __update__ = Update(
        rmsprop,
        ["square_avg", Slot("grad_avg", "centered"), Slot("momentum_buffer", "momentum")],
        "lr alpha eps momentum centered",
    )

    def __init__(
        self,
        params: Params,
        lr: float = 1e-2,
        alpha: float = 0.99,
        eps: float = 1e-8,
        weight_decay: float = 0,
        momentum: float = 0,
        centered: bool = False,
        *,
        maximize: bool = False,
        **hints: Any,
    ) -> None:
        super().__init__(
            params,
            hints,
            lr=lr,
            alpha=alpha,
            eps=eps,
            weight_decay=weight_decay,
            momentum=momentum,
            centered=centered,
            maximize=maximize,
        )

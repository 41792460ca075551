"""Stochastic gradient descent, with Polyak's or Nesterov's momentum."""

from typing import Any

from optim.elementwise import ElementwiseOptimizer, Number, Slot, Update
from optim.optimizer import Group, Params


def sgd(
    p: Number, g: Number, velocity: Number, lr: float, momentum: float, dampening: float, nesterov: float
) -> tuple:
    """Nesterov's look-ahead is rearranged so that it needs only the gradient at `p`."""
    if momentum:
        velocity = momentum * velocity + (1 - dampening) * g
        g = g + momentum * velocity if nesterov else velocity
    return p - lr * g, velocity


class SGD(ElementwiseOptimizer):
    """Step against the gradient or, with `momentum`, against a decaying sum of the gradients so far."""

    __update__ = Update(
        sgd,
        [Slot("momentum_buffer", "momentum")],
        "lr momentum dampening nesterov",
        counts=False,
        at_first={"dampening": 0},
    )

    def __init__(
        self,
        params: Params,
        lr: float = 1e-3,
        momentum: float = 0,
        dampening: float = 0,
        weight_decay: float = 0,
        nesterov: bool = False,
        *,
        maximize: bool = False,
        **hints: Any,
    ) -> None:
        super().__init__(
            params,
            hints,
            lr=lr,
            momentum=momentum,
            dampening=dampening,
            weight_decay=weight_decay,
            nesterov=nesterov,
            maximize=maximize,
        )

    def __check_group__(self, group: Group) -> None:
        super().__check_group__(group)
        if group["nesterov"] and (not group["momentum"] or group["dampening"]):
            raise ValueError("nesterov=True needs a momentum above 0, and no dampening")

"""Resilient backpropagation (Riedmiller and Braun 1993)."""

from typing import Any

import autograd as ag
from autograd import Tensor
from optim.optimizer import Group, Params, State
from optim.tensorwise import TensorwiseOptimizer, counter


class Rprop(TensorwiseOptimizer):
    """Each element has a step of its own, which grows while its gradient keeps its sign and else shrinks."""

    def __init__(
        self,
        params: Params,
        lr: float = 1e-2,
        etas: tuple[float, float] = (0.5, 1.2),
        step_sizes: tuple[float, float] = (1e-6, 50),
        *,
        maximize: bool = False,
        **hints: Any,
    ) -> None:
        if not 0 < etas[0] < 1 < etas[1]:
            raise ValueError(f"etas must be a factor between 0 and 1, and one above 1, not {etas}")
        super().__init__(params, hints, lr=lr, etas=etas, step_sizes=step_sizes, maximize=maximize)

    def __start__(self, p: Tensor, group: Group) -> State:
        return {"step": counter(), "prev": ag.zeros_like(p), "step_size": ag.full_like(p, group["lr"])}

    def __move__(self, p: Tensor, g: Tensor, state: State, group: Group) -> None:
        state["step"].add_(1)
        size, (shrink, grow), agreement = state["step_size"], group["etas"], g.sign() * state["prev"].sign()
        changed = ag.where(agreement > 0, size * grow, ag.where(agreement < 0, size * shrink, size))
        size.copy_(changed.clamp(*group["step_sizes"]))
        state["prev"].copy_(ag.where(agreement < 0, 0, g))  # after an overshoot it rests for a step
        p.sub_(state["prev"].sign() * size)

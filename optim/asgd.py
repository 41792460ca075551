"""Averaged stochastic gradient descent (Polyak and Juditsky 1992)."""

from typing import Any

import autograd as ag
from autograd import Tensor
from optim.optimizer import Group, Params, State
from optim.tensorwise import TensorwiseOptimizer, counter


class ASGD(TensorwiseOptimizer):
    """SGD with a rate that decays by `lambd` and `alpha`. `state[p]["ax"]` averages the steps after `t0`."""

    def __init__(
        self,
        params: Params,
        lr: float = 1e-2,
        lambd: float = 1e-4,
        alpha: float = 0.75,
        t0: float = 1e6,
        weight_decay: float = 0,
        *,
        maximize: bool = False,
        **hints: Any,
    ) -> None:
        super().__init__(
            params,
            hints,
            lr=lr,
            lambd=lambd,
            alpha=alpha,
            t0=t0,
            weight_decay=weight_decay,
            maximize=maximize,
        )

    def __start__(self, p: Tensor, group: Group) -> State:
        return {"step": counter(), "eta": counter(group["lr"]), "mu": counter(1.0), "ax": ag.zeros_like(p)}

    def __move__(self, p: Tensor, g: Tensor, state: State, group: Group) -> None:
        step, lr = state["step"].add_(1), group["lr"]
        p.sub_(state["eta"] * (g + (group["weight_decay"] + group["lambd"]) * p))
        state["ax"].lerp_(p, state["mu"])
        state["eta"].copy_(lr / (1 + group["lambd"] * lr * step) ** group["alpha"])
        state["mu"].copy_(1 / (step - group["t0"]).clamp(min=1))

"""Adam (Kingma and Ba 2015), AMSGrad (Reddi et al. 2018) and AdamW (Loshchilov and Hutter 2019)."""

from collections.abc import Mapping
from typing import Any

from numpy import maximum, sqrt

from optim.elementwise import ElementwiseOptimizer, Number, Slot, Update
from optim.optimizer import Params


def adam(
    p: Number,
    g: Number,
    m: Number,
    v: Number,
    v_max: Number,
    t: float,
    lr: float,
    beta1: float,
    beta2: float,
    eps: float,
    amsgrad: float,
) -> tuple:
    """`m` and `v` start at 0, which biases them by the factor `1 - beta**t`."""
    m = beta1 * m + (1 - beta1) * g
    v = beta2 * v + (1 - beta2) * g * g
    if amsgrad:
        v_max = maximum(v_max, v)
    root_mean_square = sqrt(v_max if amsgrad else v) * (1 - beta2**t) ** -0.5
    return p - lr / (1 - beta1**t) * m / (root_mean_square + eps), m, v, v_max


class Adam(ElementwiseOptimizer):
    """Step by the running mean of the gradient, over the root of the running mean of its square."""

    __update__ = Update(
        adam, ["exp_avg", "exp_avg_sq", Slot("max_exp_avg_sq", "amsgrad")], "lr betas eps amsgrad"
    )

    def __init__(
        self,
        params: Params,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        amsgrad: bool = False,
        *,
        maximize: bool = False,
        decoupled_weight_decay: bool = False,
        **hints: Any,
    ) -> None:
        super().__init__(
            params,
            hints,
            lr=lr,
            betas=betas,
            eps=eps,
            weight_decay=weight_decay,
            amsgrad=amsgrad,
            maximize=maximize,
            decoupled_weight_decay=decoupled_weight_decay,
        )


class AdamW(Adam):
    """Adam whose weight decay shrinks the parameter itself, and stays out of the running means."""

    def __init__(
        self,
        params: Params,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 1e-2,
        amsgrad: bool = False,
        *,
        maximize: bool = False,
        **hints: Any,
    ) -> None:
        super().__init__(
            params,
            lr,
            betas,
            eps,
            weight_decay,
            amsgrad,
            maximize=maximize,
            decoupled_weight_decay=True,
            **hints,
        )

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        super().load_state_dict(state_dict)
        for group in self.param_groups:
            group["decoupled_weight_decay"] = True  # even if the state is a plain Adam's

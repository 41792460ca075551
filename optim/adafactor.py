"""Adafactor (Shazeer and Stern 2018)."""

from typing import Any

import autograd as ag
from autograd import Tensor
from optim.optimizer import Group, Params, State
from optim.tensorwise import TensorwiseOptimizer, counter


def _root_mean_square(x: Tensor) -> Tensor:
    return x.norm() / x.numel() ** 0.5


class Adafactor(TensorwiseOptimizer):
    """RMSprop that keeps only the row and column means of a matrix's squared gradients.

    A step is relative to the parameter's own size, and is clipped to a root mean square of `d`.
    """

    def __init__(
        self,
        params: Params,
        lr: float = 1e-2,
        beta2_decay: float = -0.8,
        eps: tuple[float | None, float] = (None, 1e-3),
        d: float = 1.0,
        weight_decay: float = 0.0,
        *,
        maximize: bool = False,
        **hints: Any,
    ) -> None:
        if beta2_decay > 0 or d < 1:
            raise ValueError(f"beta2_decay must be at most 0 and d at least 1, not {beta2_decay} and {d}")
        settings = {"beta2_decay": beta2_decay, "eps": eps, "d": d, "weight_decay": weight_decay}
        super().__init__(params, hints, lr=lr, **settings, maximize=maximize)

    def __start__(self, p: Tensor, group: Group) -> State:
        if p.ndim < 2:
            return {"step": counter(), "variance": ag.zeros_like(p)}
        return {
            "step": counter(),
            "row_var": ag.zeros_like(p[..., :1]),
            "col_var": ag.zeros_like(p[..., :1, :]),
        }

    def __move__(self, p: Tensor, g: Tensor, state: State, group: Group) -> None:
        step, (least, least_size) = state["step"].add_(1), group["eps"]
        least, share = ag.finfo(p.dtype).eps if least is None else least, step ** group["beta2_decay"]
        if p.ndim < 2:
            variance = state["variance"].lerp_(g * g, share)
        else:
            rows = state["row_var"].lerp_((g * g).mean(-1, keepdim=True), share)
            columns = state["col_var"].lerp_((g * g).mean(-2, keepdim=True), share)
            variance = rows * columns / rows.mean(-2, keepdim=True).clamp(min=least)
        update = g * variance.clamp(min=least * least).rsqrt()
        rate = _root_mean_square(p).clamp(min=least_size) * step.rsqrt().clamp(max=group["lr"])
        clipping = (_root_mean_square(update) / group["d"]).clamp(min=1)
        p.mul_(1 - group["lr"] * group["weight_decay"]).sub_(update * (rate / clipping))

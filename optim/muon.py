"""Muon (Jordan et al. 2024)."""

import math
from collections.abc import Sequence

import autograd as ag
from autograd import Tensor
from optim.optimizer import Group, Params, State
from optim.tensorwise import TensorwiseOptimizer


def orthogonalised(matrix: Tensor, coefficients: Sequence[float], steps: int, eps: float) -> Tensor:
    """Newton and Schulz's iteration: an odd polynomial that takes every singular value near to 1."""
    if matrix.shape[0] > matrix.shape[1]:  # so that the square below is the smaller one
        return orthogonalised(matrix.T, coefficients, steps, eps).T
    x, (a, b, c) = matrix / matrix.norm().clamp(min=eps), coefficients
    for _ in range(steps):
        square = x @ x.T
        x = a * x + (b * square + c * (square @ square)) @ x
    return x


class Muon(TensorwiseOptimizer):
    """Momentum whose step is made nearly orthogonal. It trains matrices: give the rest to `AdamW`.

    The rate grows with a matrix's rows per column or, with `adjust_lr_fn="match_rms_adamw"`, so that AdamW's
    rates carry over. PyTorch orthogonalises in bfloat16, and this in the parameter's dtype.
    """

    def __init__(
        self,
        params: Params,
        lr: float = 1e-3,
        weight_decay: float = 0.1,
        momentum: float = 0.95,
        nesterov: bool = True,
        ns_coefficients: tuple[float, float, float] = (3.4445, -4.775, 2.0315),
        eps: float = 1e-7,
        ns_steps: int = 5,
        adjust_lr_fn: str | None = None,
    ) -> None:
        super().__init__(
            params,
            {},
            lr=lr,
            weight_decay=weight_decay,
            momentum=momentum,
            nesterov=nesterov,
            ns_coefficients=ns_coefficients,
            eps=eps,
            ns_steps=ns_steps,
            adjust_lr_fn=adjust_lr_fn,
        )

    def __check_group__(self, group: Group) -> None:
        super().__check_group__(group)
        if group["adjust_lr_fn"] not in (None, "original", "match_rms_adamw"):
            raise ValueError(
                f'adjust_lr_fn is "original" or "match_rms_adamw", not {group["adjust_lr_fn"]!r}'
            )
        if others := [p.shape for p in group["params"] if p.ndim != 2]:
            raise ValueError(
                f"Muon trains matrices, not a parameter of shape {others[0]}: give that to AdamW"
            )

    def __start__(self, p: Tensor, group: Group) -> State:
        return {"momentum_buffer": ag.zeros_like(p)}

    def __move__(self, p: Tensor, g: Tensor, state: State, group: Group) -> None:
        momentum = state["momentum_buffer"].lerp_(g, 1 - group["momentum"])
        ahead = g.lerp(momentum, group["momentum"]) if group["nesterov"] else momentum
        step = orthogonalised(ahead, group["ns_coefficients"], group["ns_steps"], group["eps"])
        like_adamw = group["adjust_lr_fn"] == "match_rms_adamw"
        gain = 0.2 * math.sqrt(max(p.shape)) if like_adamw else math.sqrt(max(1, p.shape[0] / p.shape[1]))
        p.mul_(1 - group["lr"] * group["weight_decay"]).sub_(step, alpha=group["lr"] * gain)

"""Optimizers that update one whole parameter at a time, with tensor ops."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import autograd as ag
from autograd import Tensor
from optim.elementwise import HINTS
from optim.optimizer import Group, Optimizer, Params, State, check_range


class TensorwiseOptimizer(Optimizer):
    """A subclass says what a parameter's state starts as, and how a step changes both."""

    def __init__(self, params: Params, hints: dict[str, Any], **defaults: Any) -> None:
        if unknown := sorted(hints.keys() - HINTS):
            raise TypeError(f"{type(self).__name__} has no hyperparameter {', '.join(unknown)}")
        if hints.get("differentiable"):
            raise ValueError("differentiable=True is not supported: write the update with tensor ops instead")
        super().__init__(params, defaults)

    def __start__(self, p: Tensor, group: Group) -> State:
        raise NotImplementedError

    def __move__(self, p: Tensor, g: Tensor, state: State, group: Group) -> None:
        raise NotImplementedError

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Update each parameter that has a gradient. Return what `closure`, which runs first, returns."""
        with ag.enable_grad():
            loss = None if closure is None else closure()
        with ag.no_grad():
            for group in self.param_groups:
                for p in group["params"]:
                    if p.grad is not None:
                        state = self.state[p]
                        state.update({} if state else self.__start__(p, group))
                        self.__move__(p, -p.grad if group.get("maximize") else p.grad, state, group)
        return loss

    def __check_group__(self, group: Group) -> None:
        if any(isinstance(p, ag.Value) for p in group.get("params", ())):
            raise TypeError(f"{type(self).__name__} trains tensors, not Values")
        if any(p.is_complex() for p in group.get("params", ())):
            raise TypeError(f"{type(self).__name__} trains no complex tensor: give it the parts, as floats")
        for key in self.defaults.keys() & {"lr", "weight_decay", "momentum", "lambd"}:
            check_range(key, group[key])

    def __state_mismatches__(self, p: Any, state: State) -> Iterator[str]:
        for key, start in self.__start__(p, self.defaults).items() if state else ():
            if key not in state:
                yield f"it lacks {key}, so it belongs to another kind of optimizer"
            elif (shape := tuple(getattr(state[key], "shape", ()))) != start.shape:
                yield f"{key} has shape {shape}, not {start.shape}"


def counter(start: float = 0.0) -> Tensor:
    """A number in a state."""
    return ag.tensor(start, dtype=ag.float64)

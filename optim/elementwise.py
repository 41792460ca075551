"""Optimizers that update each element by itself, from a rule that is written once, for plain numbers.

    rule(p, g, *slots, *settings) -> (p, *slots)

`p` is an element of the parameter and `g` its gradient. A slot is a number that is remembered for each
element, such as a momentum. The settings are floats. A rule may use arithmetic, `abs`, `sqrt` and `maximum`,
and branch on settings. So it runs as it stands on NumPy arrays, which serves small models, and on SIMD
vectors inside the one loop of `autograd/kernels/update.py`, which serves large ones.
"""

import functools
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from autograd.core import array_of, wrap, writable
from autograd.core.modes import enable_grad
from autograd.core.tensor_base import TensorBase, ValueBase, as_tensor
from autograd.kernels.runtime.buffers import empty_like
from optim.optimizer import Group, Optimizer, Params, State, check_range
from optim.parameters import gradient_of, values_of

Number = Any  # a float, an array or a SIMD vector
Rule = Callable[..., tuple[Number, ...]]

_HINTS = {"foreach", "fused", "capturable", "differentiable"}  # PyTorch's choices of implementation

_COMPILED_FROM = 2048  # elements in a group; a rule is a dozen NumPy calls for each parameter


def penalise(
    p: Number, g: Number, lr: float, maximize: float, weight_decay: float, decoupled: float
) -> tuple[Number, Number]:
    """What comes before every rule: the direction of the search, and weight decay."""
    if maximize:
        g = -g
    if weight_decay:
        if decoupled:
            p = p * (1 - lr * weight_decay)
        else:
            g = g + weight_decay * p
    return p, g


class ElementwiseOptimizer(Optimizer):
    """A subclass gives its `rule`, and says what to pass to it in `slots` and `settings`."""

    rule: Rule

    def __init__(self, params: Params, hints: dict[str, Any], **defaults: Any) -> None:
        if unknown := sorted(hints.keys() - _HINTS):
            raise TypeError(f"{type(self).__name__} has no hyperparameter {', '.join(unknown)}")
        super().__init__(params, defaults)
        self._check_group(defaults | hints)
        self._updates: dict[int, tuple[list[Any], Callable[..., None]]] = {}  # by group

    def slots(self, group: Group) -> Sequence[str | None]:
        """The key in the state of each of the rule's slots. One that is None is 0, and is not kept."""
        raise NotImplementedError

    def settings(self, group: Group, state: State) -> Sequence[Any]:
        """The rule's settings for one parameter's next step. On its first step, `state` is empty."""
        raise NotImplementedError

    def initial_value(self, group: Group) -> float:
        """What a new slot holds."""
        return 0.0

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Update each parameter that has a gradient. Return what `closure`, which runs first, returns."""
        with enable_grad():
            loss = closure() if closure is not None else None
        for index, group in enumerate(self.param_groups):
            self._step_group(index, group)
        return loss

    def _step_group(self, index: int, group: Group) -> None:
        keys, size, convolves = self.slots(group), 0, False
        gradients, settings, scalars = [], [], []
        arrays: list[Any] = []  # each parameter's values, and then its slots
        for p in group["params"]:
            if (g := gradient_of(p)) is None:
                continue
            if isinstance(p, ValueBase):
                scalars.append((p, values := values_of(p)))
            else:
                values = writable(p)
            state = self.state[p]
            size, convolves = size + g.size, convolves or g.ndim == 4
            gradients.append(g)
            settings.append([*map(float, self.settings(group, state))])
            arrays.append(values)
            for key in keys:
                arrays.append(self._slot(group, state, key, values) if key else None)

        decay = group["weight_decay"], group.get("decoupled_weight_decay", False)
        penalty = tuple(map(float, (group["lr"], group["maximize"], *decay)))
        if size >= _COMPILED_FROM or convolves:  # a convolution has loaded numba anyway
            update = self._compiled_for(index, arrays, len(keys), len(settings[0]))
            update(gradients, penalty, np.array(settings))
        else:
            for (values, *slots), g, own in zip(_rows(arrays, len(keys)), gradients, settings, strict=True):
                _update_arrays(self.rule, values, g, slots, penalty, own)
        for p, values in scalars:
            p.data = float(values)

    def _slot(self, group: Group, state: State, key: str, values: np.ndarray) -> np.ndarray:
        slot = state.get(key)
        if isinstance(slot, TensorBase) and (array := writable(slot)).dtype == values.dtype:
            return array
        # It is new, or the model has changed its dtype.
        array = empty_like(values)
        array[...] = self.initial_value(group) if slot is None else array_of(as_tensor(slot))
        state[key] = wrap(array)
        return array

    def _compiled_for(self, index: int, arrays: list[Any], slots: int, settings: int) -> Callable[..., None]:
        """The rule, bound to a group's values and slots. It is kept for as long as those are."""
        kept, update = self._updates.get(index) or ([], None)
        if update is None or len(kept) != len(arrays) or not all(map(operator.is_, kept, arrays)):
            update = _compiled(self.rule, slots, settings)(_rows(arrays, slots))
            self._updates[index] = arrays, update
        return update

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_updates": {}}  # a copy must not update the original's arrays

    def _check_group(self, group: Group) -> None:
        if group.get("differentiable"):
            raise ValueError("differentiable=True is not supported: write the update with tensor ops instead")
        for key in self.defaults:
            if key != "betas":
                check_range(key, group[key])
                continue
            if not hasattr(group[key], "__len__") or len(group[key]) != 2:
                raise ValueError(f"betas must be two numbers, not {group[key]}")
            for beta in group[key]:
                check_range("each of betas", beta, below=1)

    def _state_mismatches(self, p: Any, state: State) -> Iterator[str]:
        known = self.slots(dict.fromkeys(self.defaults, True))
        for key, value in state.items():
            shape = tuple(getattr(value, "shape", ()))
            if key in known and value is not None and shape != p.shape:
                yield f"{key} has shape {shape}, and the parameter has {p.shape}"
            elif key not in known and shape:
                yield f"{key} belongs to another kind of optimizer"


def count_step(state: State) -> int:
    """Count one more step of a parameter, and return its number, from 1."""
    state["step"] = int(state.get("step", 0)) + 1
    return state["step"]


def _rows(arrays: list[Any], slots: int) -> list[list[Any]]:
    """Each parameter's values with its slots."""
    return [arrays[start : start + 1 + slots] for start in range(0, len(arrays), 1 + slots)]


@functools.cache
def _compiled(rule: Rule, slots: int, settings: int) -> Callable[..., Callable[..., None]]:
    from autograd.kernels.update import compile_update

    return compile_update(penalise, rule, slots, settings)


@np.errstate(all="ignore")
def _update_arrays(rule: Rule, p: Any, g: Any, slots: list[Any], penalty: tuple, settings: list) -> None:
    remembered = [0.0 if slot is None else slot for slot in slots]
    new_p, *new_slots = rule(*penalise(p, g, *penalty), *remembered, *settings)
    for target, values in zip((*slots, p), (*new_slots, new_p), strict=True):
        if target is not None:
            target[...] = values

"""Optimizers that update each element by itself, from a rule that is written once, for plain numbers.

    rule(p, g, *slots, *settings) -> (p, *slots)

`p` is an element of the parameter and `g` its gradient. A slot is a number that is remembered, such as a
momentum. The settings are numbers, on whose truth a rule may branch. A rule is a NumPy formula, so it becomes
an effect (`autograd/core/effects.py`) with a generated kernel.
"""

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from autograd.core import array_of, wrap
from autograd.core.dtypes import float64
from autograd.core.effects import Effect
from autograd.core.modes import enable_grad
from autograd.core.tensor_base import TensorBase, ValueBase
from autograd.kernels.codegen.symbols import as_number
from autograd.kernels.runtime.buffers import empty_like
from optim.optimizer import COUNTERS, Group, Optimizer, Params, State, check_range
from optim.parameters import as_floats, values_of

Number = Any  # a float, an array or a symbol
Rule = Callable[..., tuple[Number, ...]]

HINTS = {"foreach", "fused", "capturable", "differentiable"}  # PyTorch's choices of implementation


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


def _laid_out_like(g: Number, p: Number) -> Number:
    twin = np.empty_like(p)  # a kernel makes this copy only if it has to transpose
    twin[...] = g
    return twin


def _flushed(x: Number, slot: Number) -> Number:
    """A dead unit's momentum would stay a denormal for ever, slowing every step."""
    return None if slot is None else np.where(abs(x) < np.finfo(slot.dtype).tiny, 0, x)


@functools.cache
def _effect(rule: Rule, keys: tuple[str | None, ...]) -> Effect:
    """The rule as an effect on `(p, *slots, step, g, *what penalise takes, *settings)`."""

    def formula(p: Number, *operands: Any) -> list[Number]:
        slots, (step, g, *numbers) = operands[: len(keys)], operands[len(keys) :]
        for x, key in zip((g, *slots), ("gradient", *keys), strict=True):
            if x is not None and key not in COUNTERS and np.shape(x) != p.shape:
                raise ValueError(f"a parameter of shape {p.shape} has a {key} of shape {np.shape(x)}")
        g = _laid_out_like(g, p)
        old = [
            0.0 if x is None else as_number(x) if key in COUNTERS else x
            for x, key in zip(slots, keys, strict=True)
        ]
        t, numbers = [] if step is None else [as_number(step) + 1], [*map(as_number, numbers)]
        new_p, *new = rule(*penalise(p, g, *numbers[:4]), *old, *t, *numbers[4:])
        return [new_p, *map(_flushed, new, slots), None if step is None else step + 1]

    return Effect(getattr(rule, "__name__", "update"), formula, writes=len(keys) + 2)


class Slot(NamedTuple):
    """An entry of each parameter's state."""

    key: str | None  # None if it reads as 0, and is not kept
    needed_by: str | None = None  # the hyperparameter without which it is not made
    initial: float | str = 0.0  # or the hyperparameter that says so


class Update:
    """A rule, and what to pass to it.

    Args:
        rule: see above.
        slots: its slots, or just their keys.
        settings: the names of the hyperparameters that are its settings. "betas" gives two.
        counts: the number of this step, from 1, comes before the settings. It is the state's "step".
        at_first: hyperparameters that differ on the step that makes the slots.
    """

    def __init__(
        self,
        rule: Rule,
        slots: Sequence[Slot | str | None],
        settings: str = "",
        counts: bool = True,
        at_first: Group | None = None,
    ) -> None:
        self.slots = [slot if isinstance(slot, Slot) else Slot(slot) for slot in slots]
        self.effect = _effect(rule, tuple(slot.key for slot in self.slots))
        self.slots.append(Slot("step" if counts else None))
        self.settings, self.at_first = settings.split(), at_first or {}

    def row(self, group: Group, p: Any, grad: Any, state: State) -> tuple[list[Any], bool]:
        """The effect's inputs that are one parameter's own, and whether a slot has been made for them."""
        row, dtype, is_first = [p], p.dtype, False
        for key, needed_by, initial in self.slots:
            slot = state.get(key)  # type: ignore[arg-type]
            is_fit = isinstance(slot, TensorBase) and slot._data.dtype == (
                float64 if key in COUNTERS else dtype
            )
            if not is_fit and key and (slot is not None or not needed_by or group[needed_by]):
                # It is new, or a plain number, or the model has changed its dtype.
                is_first |= slot is None
                start = slot if slot is not None else group[initial] if type(initial) is str else initial
                array = (
                    np.empty((), float64)
                    if key in COUNTERS
                    else empty_like(p._data if isinstance(p, TensorBase) else values_of(p))
                )
                start = array_of(start) if isinstance(start, TensorBase) else start
                (as_floats(array) if slot is None else array)[...] = start
                slot = state[key] = wrap(array)
            row.append(slot)
        if not isinstance(grad, TensorBase):
            grad = _operand(grad)
        elif isinstance(p, TensorBase) and grad._memory is p._memory:
            grad = grad.detach().clone()  # type: ignore[attr-defined]
        row.append(grad)
        return [*map(as_floats, row)] if dtype.kind == "c" else row, is_first

    def shared(self, group: Group) -> list[Any]:
        """The effect's other inputs."""
        numbers = [
            group["lr"],
            group["maximize"],
            group["weight_decay"],
            group.get("decoupled_weight_decay", False),
        ]
        for name in self.settings:
            numbers += group[name] if name == "betas" else [group[name]]
        return [x if x.__class__ in (float, int, bool) else _operand(x) for x in numbers]

    def run(self, group: Group, states: dict[Any, State]) -> None:
        """Update each of the group's parameters that has a gradient."""
        first: list[list[Any]] = []
        later: list[list[Any]] = []
        for p in group["params"]:
            if (grad := p.grad) is not None:
                row, is_first = self.row(group, p, grad, state := states.get(p, {}))
                if is_first:  # plain SGD keeps no state, and so a compiled step has none to guard
                    states[p] = state
                (first if is_first else later).append(row)
        if first:
            self.effect.each(first, *self.shared(group | self.at_first))
        self.effect.each(later, *self.shared(group))


def _operand(x: Any) -> Any:
    if isinstance(x, TensorBase):
        return x if not x.shape else x.reshape(())  # type: ignore[attr-defined]
    x = x.data if isinstance(x, ValueBase) else x
    return x if x.__class__ is float else float(x)  # a compiled call's stand-in stays one


class ElementwiseOptimizer(Optimizer):
    """A subclass gives its `rule`, and two methods that say what to pass to it.

    `slots(group)` gives the key in the state of each of the rule's slots; one that is None is 0, and is not
    kept. `settings(group, state)` gives the settings for one parameter's next step.

    The optimizers here say all that in `__update__`, which leaves those names to their subclasses.
    """

    __update__: Update | None = None

    def __init__(self, params: Params, hints: dict[str, Any], **defaults: Any) -> None:
        if unknown := sorted(hints.keys() - HINTS):
            raise TypeError(f"{type(self).__name__} has no hyperparameter {', '.join(unknown)}")
        super().__init__(params, defaults)
        self.__check_group__(defaults | hints)

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Update each parameter that has a gradient. Return what `closure`, which runs first, returns."""
        loss = None
        if closure is not None:
            with enable_grad():
                loss = closure()
        for group in self.param_groups:
            if self.__update__:
                self.__update__.run(group, self.state)
            else:
                self.__run_own_rule(group)
        return loss

    def __own_update(self: Any, group: Group) -> Update:
        return self.__update__ or Update(self.rule, self.slots(group), counts=False)

    def __run_own_rule(self: Any, group: Group) -> None:
        update = self.__own_update(group)
        for p in group["params"]:
            if (grad := p.grad) is not None:
                settings = [*map(float, self.settings(group, self.state[p]))]
                update.effect.apply(
                    *update.row(group, p, grad, self.state[p])[0], *update.shared(group), *settings
                )

    def __check_group__(self, group: Group) -> None:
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

    def __state_mismatches__(self, p: Any, state: State) -> Iterator[str]:
        known = {slot.key for slot in self.__own_update(dict.fromkeys(self.defaults, True)).slots} - COUNTERS
        for key, value in state.items():
            shape = tuple(getattr(value, "shape", ()))
            if key in known and value is not None and shape != p.shape:
                yield f"{key} has shape {shape}, and the parameter has {p.shape}"
            elif key not in known and shape:
                yield f"{key} belongs to another kind of optimizer"

"""What all optimizers share: parameter groups, the state of each parameter, and saving both."""

import copy
import inspect
import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from autograd.core import array_of, wrap
from autograd.core.tensor_base import TensorBase, ValueBase
from autograd.kernels.runtime.buffers import empty_like
from optim.hooks import Handle, Hooks, add_state_hook, run_state_hooks, with_hooks
from optim.parameters import check_parameter, values_of

Params = Iterable[Any]  # parameters, (name, parameter) pairs, or groups: dicts with the key "params"
ParamsT = Params  # PyTorch's name
required = object()  # the default that older subclasses give a hyperparameter which each group must set
Group = dict[str, Any]
State = dict[str, Any]

COUNTERS = frozenset({"step", "mu_product"})  # in a state, one float64 whatever the parameter is

_MEMBERS = ("params", "param_names")  # a group's other keys are hyperparameters
_FEW_GROUPS = 100  # up to here, each new group is checked against all the others afresh


class Optimizer:
    """The base class. A subclass passes its default hyperparameters here, and defines `step`.

    Attributes:
        param_groups: dicts of "params" and their hyperparameters, which may be changed between steps.
        state: for each parameter, a dict of what the optimizer remembers about it.
    """

    __taken: tuple[int, set[Any]] = (0, set())  # how many groups there were, and their parameters
    __hooks__: tuple[Hooks, Hooks] | None = None  # before and after a step
    __state_hooks__: dict[str, Hooks] | None = None  # around saving and loading

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if inspect.isfunction(cls.step) and ("step" in vars(cls) or not hasattr(cls.step, "__hooked__")):
            cls.step = with_hooks(cls.step)  # type: ignore[method-assign]

    def __init__(self, params: Params, defaults: Group) -> None:
        if isinstance(params, (TensorBase, ValueBase, Mapping)) or hasattr(params, "parameters"):
            raise TypeError(
                f"{type(self).__name__} takes a list of parameters or of groups, such as model.parameters(), "
                f"not one {type(params).__name__}"
            )
        self.defaults = defaults
        self.state: defaultdict[Any, State] = defaultdict(dict)
        self.param_groups: list[Group] = []
        groups = _in_order(params)
        if not groups:
            raise ValueError(f"{type(self).__name__} was given an empty list of parameters")
        for group in groups if isinstance(groups[0], Mapping) else [{"params": groups}]:
            self.add_param_group(
                dict(group) if isinstance(group, Mapping) else group
            )  # the list can serve again

    def add_param_group(self, param_group: Mapping[str, Any]) -> None:
        """Train more parameters. Hyperparameters that the group lacks take the optimizer's defaults."""
        if not isinstance(param_group, Mapping) or "params" not in param_group:
            raise TypeError('a parameter group is a dict with the key "params"')
        group = {"params": None, **self.defaults, **param_group}
        if unset := [key for key, value in group.items() if value is required]:
            raise ValueError(f"a parameter group must set {', '.join(unset)}")
        members = group["params"]
        members = [members] if isinstance(members, (TensorBase, ValueBase)) else _in_order(members)
        pairs = [member if isinstance(member, tuple) else (None, member) for member in members]
        unique = {id(p): (name, p) for name, p in pairs}  # a parameter listed twice is stepped once
        group["params"] = [p for _, p in unique.values()]
        if any(name is not None for name, _ in pairs):
            group["param_names"] = [name for name, _ in unique.values()]
        for p in group["params"]:
            check_parameter(p)
        taken = self.__check_new(group["params"])
        self.__check_group__(group)
        if isinstance(param_group, dict):  # as in PyTorch, the caller's dict becomes the group
            param_group.clear()
            param_group.update(group)
            group = param_group
        self.param_groups.append(group)
        taken.update(group["params"])
        self.__taken = len(self.param_groups), taken

    def __check_new(self, parameters: list[Any]) -> set[Any]:
        """Raise if one of these is in a group. Returns the set of all that are, to keep adding linear."""
        count, taken = self.__taken
        if count <= _FEW_GROUPS or count != len(self.param_groups) or not taken.isdisjoint(parameters):
            taken = set(parameters_of(self))  # the groups may have been edited by hand
        if not taken.isdisjoint(parameters):
            raise ValueError("a parameter cannot be in more than one group")
        return taken

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Update the parameters. `closure` computes the gradients and returns the loss, which is returned."""
        raise NotImplementedError(f"{type(self).__name__} does not define step()")

    def register_step_pre_hook(self, hook: Callable[..., Any]) -> Handle:
        """Call `hook(optimizer, args, kwargs)` before each step. It may return other `(args, kwargs)`."""
        self.__hooks__ = self.__hooks__ or ({}, {})
        return Handle(self.__hooks__[0], hook)

    def register_step_post_hook(self, hook: Callable[..., Any]) -> Handle:
        """Call `hook(optimizer, args, kwargs)` after each step. As for `step`, `args` starts with `self`."""
        self.__hooks__ = self.__hooks__ or ({}, {})
        return Handle(self.__hooks__[1], hook)

    def register_state_dict_pre_hook(self, hook: Callable[..., Any], prepend: bool = False) -> Handle:
        """Call `hook(optimizer)` before the state is collected."""
        return add_state_hook(self, "before saving", hook, prepend)

    def register_state_dict_post_hook(self, hook: Callable[..., Any], prepend: bool = False) -> Handle:
        """Call `hook(optimizer, state_dict)` afterwards. It may change the dict, or return another."""
        return add_state_hook(self, "after saving", hook, prepend)

    def register_load_state_dict_pre_hook(self, hook: Callable[..., Any], prepend: bool = False) -> Handle:
        """Call `hook(optimizer, state_dict)` before loading. It may change the dict, or return another."""
        return add_state_hook(self, "before loading", hook, prepend)

    def register_load_state_dict_post_hook(self, hook: Callable[..., Any], prepend: bool = False) -> Handle:
        """Call `hook(optimizer)` once the state has loaded."""
        return add_state_hook(self, "after loading", hook, prepend)

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Forget the gradients, or fill them with zeros. A `Value`'s becomes 0.0 either way."""
        for p in parameters_of(self):
            if isinstance(p, ValueBase):
                p.grad = 0.0
            elif set_to_none:
                p.grad = None
            elif p.grad is not None:
                if p.grad.requires_grad:
                    p.grad = p.grad.detach()
                p.grad.zero_()

    def state_dict(self) -> dict[str, Any]:
        """A copy of the state and the hyperparameters, in which each parameter is known by its position."""
        run_state_hooks(self, "before saving")
        position = {id(p): i for i, p in enumerate(parameters_of(self))}
        saved = {
            "state": {position.get(id(p), p): _copy(state) for p, state in self.state.items() if state},
            "param_groups": [
                _copy(group | {"params": [position[id(p)] for p in group["params"]]})
                for group in self.param_groups
            ],
        }
        return run_state_hooks(self, "after saving", saved)

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Continue from a copy of `state_dict`. If it does not fit, nothing changes."""
        state_dict = run_state_hooks(self, "before loading", copy.copy(state_dict))
        if problems := list(self.__mismatches(state_dict)):
            raise ValueError(
                f"this state does not fit this {type(self).__name__}:\n  " + "\n  ".join(problems)
            )
        owners = self.__owners(state_dict)
        states = {
            owners.get(key, key): _copy(state, owners.get(key)) for key, state in state_dict["state"].items()
        }
        groups = [
            _copy(dict(saved)) | {key: group[key] for key in _MEMBERS if key in group}
            for group, saved in zip(self.param_groups, state_dict["param_groups"], strict=True)
        ]
        for group in groups:
            self.__check_group__(self.defaults | group)
        for group, loaded in zip(self.param_groups, groups, strict=True):
            group.clear()
            group.update(loaded)
        self.__setstate__({"state": defaultdict(dict, states), "param_groups": self.param_groups})
        for group in self.param_groups:
            group.update(self.defaults | group)
        run_state_hooks(self, "after loading")

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if not name.endswith("_hooks__")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)  # a subclass extends this to fill in what an older state lacks

    def __repr__(self) -> str:
        lines = [
            ", ".join([f"{len(g['params'])} parameters", *(f"{k}={g[k]}" for k in g if k not in _MEMBERS)])
            for g in self.param_groups
        ]
        return (
            f"{type(self).__name__}(\n" + "".join(f"  ({i}): {line}\n" for i, line in enumerate(lines)) + ")"
        )

    def __owners(self, state_dict: Mapping[str, Any]) -> dict[Any, Any]:
        keys = [key for group in state_dict["param_groups"] for key in group["params"]]
        return dict(zip(keys, parameters_of(self), strict=True))

    def __check_group__(self, group: Group) -> None:
        """Raise if a hyperparameter is out of range."""

    def __state_mismatches__(self, p: Any, state: State) -> Iterator[str]:
        """The ways in which a saved state does not fit its parameter."""
        return iter(())

    def __mismatches(self, state_dict: Mapping[str, Any]) -> Iterator[str]:
        if not isinstance(state_dict, Mapping) or not {"state", "param_groups"} <= state_dict.keys():
            yield 'it is not a dict with the keys "state" and "param_groups"'
            return
        ours, theirs = (
            [len(g["params"]) for g in gs] for gs in (self.param_groups, state_dict["param_groups"])
        )
        if ours != theirs:
            yield f"its groups have {theirs} parameters, and the optimizer's have {ours}"
            return
        fills_in = type(self).__setstate__ is not Optimizer.__setstate__
        for i, saved in enumerate([] if fills_in else state_dict["param_groups"]):
            if missing := [key for key in self.defaults if key not in saved]:
                yield f"group {i} lacks {', '.join(missing)}: it comes from another kind of optimizer"
        for key, p in self.__owners(state_dict).items():
            for problem in self.__state_mismatches__(p, state_dict["state"].get(key, {})):
                yield f"parameter {key}: {problem}"


def parameters_of(optimizer: Optimizer) -> list[Any]:
    """The parameters of all its groups, in order."""
    return [p for group in optimizer.param_groups for p in group["params"]]


def check_range(name: str, value: Any, below: float = math.inf) -> None:
    """Raise unless the hyperparameter is a number from 0 up to, and not including, `below`."""
    if isinstance(value, str) or value is None:
        raise TypeError(f"{name} must be a number, not {value!r}")
    if not 0 <= value < below:
        limit = "finite" if below == math.inf else f"below {below}"
        raise ValueError(f"{name} must be at least 0 and {limit}, not {value}")


def _in_order(items: Iterable[Any]) -> list[Any]:
    if isinstance(items, (set, frozenset)):
        raise TypeError("parameters need a fixed order, which a set lacks: pass a list")
    if inspect.isgenerator(items) and inspect.getgeneratorstate(items) == inspect.GEN_CLOSED:
        raise ValueError("this generator is used up, and so empty: call parameters() again, or keep a list")
    return list(items)


def _copy(item: Any, owner: Any = None) -> Any:
    """A deep copy. Floats with the shape of the parameter `owner` take its dtype and its order in memory."""
    if type(item) is dict:
        return {key: _copy(value, None if key in COUNTERS else owner) for key, value in item.items()}
    if isinstance(item, TensorBase):
        return wrap(_copy(array_of(item), owner))
    if (
        owner is not None
        and isinstance(item, np.ndarray)
        and (item.dtype.kind, item.shape) == (owner.dtype.kind, owner.shape)
    ):
        twin = empty_like(values_of(owner))
        twin[...] = item
        return twin
    return copy.deepcopy(item)

"""What all schedulers share: counting steps, setting the rates, and saving.

Methods and attributes have PyTorch's names, or start with two underscores: all others are a subclass's.
"""

import copy
from collections.abc import Mapping, Sequence
from typing import Any

from optim.optimizer import Optimizer


class LRScheduler:
    """The base class. A subclass sets its own attributes, calls this constructor, and defines `get_lr`.

    Attributes:
        last_epoch: the number of steps so far. To start at step n, pass `last_epoch=n - 1`.
        base_lrs: each group's rate before any scheduler changed it.
    """

    _step_count = 0
    _is_initial = False  # during the step that the constructor takes
    _get_lr_called_within_step = False

    def __init__(self, optimizer: Optimizer, last_epoch: int = -1) -> None:
        self.optimizer, self.last_epoch = optimizer, last_epoch
        self.base_lrs = [float(group.setdefault("initial_lr", group["lr"])) for group in groups_of(optimizer)]
        self._initial_step()

    def _initial_step(self) -> None:
        self._step_count, self._is_initial = 0, True
        try:
            self.step()
        finally:
            vars(self).pop("_is_initial", None)

    def get_lr(self) -> Sequence[float]:
        """Each group's rate at step `last_epoch`."""
        raise NotImplementedError(f"{type(self).__name__} does not define get_lr()")

    def get_last_lr(self) -> list[float]:
        """Each group's rate now."""
        return rates_of(self.optimizer)

    def step(self, epoch: int | None = None) -> None:
        """Set the rates of the next step, or those of step `epoch`."""
        self._step_count += 1
        self._update_lr(epoch)

    def _update_lr(self, epoch: int | None = None) -> None:
        self.last_epoch = self.last_epoch + 1 if epoch is None else epoch
        closed_form = None if epoch is None else getattr(self, "_get_closed_form_lr", None)
        self._get_lr_called_within_step = True
        try:
            set_rates(self, (closed_form or self.get_lr)())
        finally:
            vars(self).pop("_get_lr_called_within_step", None)

    def state_dict(self) -> dict[str, Any]:
        """A copy of the scheduler's attributes, and the rates now."""
        attributes = {name: value for name, value in vars(self).items() if name != "optimizer"}
        return _copy(self, attributes | self.__inner_states__()) | {"_last_lr": rates_of(self.optimizer)}

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Continue from `state_dict`, at its rates. If it does not fit, nothing changes."""
        state, count = self.__upgraded__(dict(state_dict)), len(self.optimizer.param_groups)
        # A subclass that saves in its own way may hand on only part of its attributes.
        expected = self.state_dict() if type(self).state_dict is LRScheduler.state_dict else {}
        if missing := [name for name in expected if name not in state]:
            raise misfit(self, f"it lacks {', '.join(missing)}")
        rates = state.get("_last_lr", rates_of(self.optimizer))
        if len(rates) != count:
            raise misfit(self, f"it has rates for {len(rates)} groups, not {count}")
        apart = ["optimizer", *self.__inner_states__()]
        self.__restore__(_copy(self, {name: state[name] for name in state if name not in apart}), state)
        set_rates(self, rates)

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(self.__upgraded__(state))

    def __upgraded__(self, state: dict[str, Any]) -> dict[str, Any]:
        """Saved attributes, with those that release 0.1.0 lacked."""
        return {"_step_count": state["last_epoch"] + 1} | state if "last_epoch" in state else state

    def __inner_states__(self) -> dict[str, Any]:
        """What is saved in place of the attributes that hold other objects."""
        return {}

    def __restore__(self, attributes: dict[str, Any], state: dict[str, Any]) -> None:
        """Take over the attributes. A scheduler that has inner states finds them in `state`."""
        vars(self).update(attributes)


class Formula(LRScheduler):
    """The base of the schedulers whose rate is a formula of the step.

    If something else has changed a rate, such as a second scheduler, the formula scales the changed rate.
    """

    def __rate__(self, base: float, step: int) -> float:
        raise NotImplementedError

    def __least_rate__(self) -> float:
        """Only the part of a rate above this is scaled."""
        return 0.0

    def get_lr(self) -> list[float]:
        rates = rates_of(self.optimizer)
        self.base_lrs += rates[len(self.base_lrs) :]  # groups that were added later
        if self._is_initial and self.last_epoch:
            return [self.__rate__(base, self.last_epoch) for base in self.base_lrs]
        return [self.__advance(base, now) for base, now in zip(self.base_lrs, rates, strict=True)]

    def _get_closed_form_lr(self) -> list[float]:
        return [self.__rate__(base, self.last_epoch) for base in self.base_lrs]

    def __advance(self, base: float, now: float) -> float:
        before = self.__rate__(base, self.last_epoch - 1) if self.last_epoch else base
        after, least = self.__rate__(base, self.last_epoch), self.__least_rate__()
        if before in (now, least):
            return after + (now - before)
        return least + (now - least) * (after - least) / (before - least)


class Schedule(Formula):
    """A scheduler that is your formula, `rate(base, step)`.

    If something else has changed a rate, such as a second scheduler, the formula scales the changed rate.
    """

    def rate(self, base: float, step: int) -> float:
        """The rate after `step` steps, for a group whose own rate is `base`."""
        raise NotImplementedError(f"{type(self).__name__} does not define rate()")

    def __rate__(self, base: float, step: int) -> float:
        return self.rate(base, step)


def _copy(scheduler: LRScheduler, attributes: dict[str, Any]) -> dict[str, Any]:
    """A deep copy, in which a nested scheduler still belongs to the same optimizer."""
    return copy.deepcopy(attributes, {id(scheduler.optimizer): scheduler.optimizer})


def misfit(scheduler: LRScheduler, why: str) -> ValueError:
    """The error for a state that the scheduler cannot load."""
    return ValueError(f"this state does not fit this {type(scheduler).__name__}: {why}")


def rates_of(optimizer: Optimizer) -> list[float]:
    """Each group's rate now."""
    rates = [group["lr"] for group in optimizer.param_groups]
    return [rate if rate.__class__ is float else float(rate) for rate in rates]  # which may vary, if compiled


def set_rates(scheduler: LRScheduler, rates: Sequence[float]) -> None:
    """Give each of the optimizer's groups its rate."""
    groups = scheduler.optimizer.param_groups
    if len(rates) != len(groups):
        raise ValueError(f"{type(scheduler).__name__} has {len(rates)} rates for {len(groups)} groups")
    for group, rate in zip(groups, rates, strict=True):
        group["lr"] = rate
    vars(scheduler)["_last_lr"] = list(rates)  # scripts written for PyTorch read this


def groups_of(optimizer: Optimizer) -> list[dict[str, Any]]:
    """The optimizer's parameter groups."""
    if not isinstance(optimizer, Optimizer):
        raise TypeError(f"a scheduler needs an optimizer, not a {type(optimizer).__name__}")
    return optimizer.param_groups


def for_each_group(optimizer: Optimizer, name: str, value: Any) -> list[Any]:
    """A setting that is given once, or once for each parameter group, as a list."""
    count = len(groups_of(optimizer))
    if not isinstance(value, (list, tuple)):
        return [value] * count
    if len(value) != count:
        raise ValueError(f"{name} has {len(value)} entries, and the optimizer has {count} groups")
    return list(value)


def require(condition: bool, name: str, wanted: str, value: Any) -> None:
    """Raise unless a setting is as wanted."""
    if not condition:
        raise ValueError(f"{name} must be {wanted}, not {value!r}")

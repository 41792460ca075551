"""What all schedulers share: counting steps, setting the rates, and saving."""

import copy
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from optim.optimizer import Optimizer


class LRScheduler:
    """The base class. A subclass sets its own attributes, calls this constructor, and defines `get_lr`.

    Attributes:
        last_epoch: the number of steps so far. To start at step n, pass `last_epoch=n - 1`.
        base_lrs: each group's rate before any scheduler changed it.
    """

    def __init__(self, optimizer: Optimizer, last_epoch: int = -1) -> None:
        self.optimizer, self.last_epoch = optimizer, last_epoch
        self.base_lrs = [float(group.setdefault("initial_lr", group["lr"])) for group in groups_of(optimizer)]
        if last_epoch == -1:
            self.step()
        else:
            self.step(last_epoch + 1)

    def get_lr(self) -> Sequence[float]:
        """Each group's rate at step `last_epoch`."""
        raise NotImplementedError(f"{type(self).__name__} does not define get_lr()")

    def get_last_lr(self) -> list[float]:
        """Each group's rate now."""
        return [float(group["lr"]) for group in self.optimizer.param_groups]

    def step(self, epoch: int | None = None) -> None:
        """Set the rates of the next step, or those of step `epoch`."""
        self.last_epoch = self.last_epoch + 1 if epoch is None else epoch
        self._set_rates(self.get_lr())

    def state_dict(self) -> dict[str, Any]:
        """A copy of the scheduler's attributes, and the rates now."""
        return copy.deepcopy(self._attributes()) | {"_last_lr": self.get_last_lr()}

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Continue from `state_dict`, at its rates. If it does not fit, nothing changes."""
        if problems := list(self._mismatches(state_dict)):
            raise ValueError(
                f"this state does not fit this {type(self).__name__}:\n  " + "\n  ".join(problems)
            )
        self._restore(state_dict)

    def _attributes(self) -> dict[str, Any]:
        """The attributes that are saved as they are."""
        return {name: value for name, value in vars(self).items() if name not in ("optimizer", "_last_lr")}

    def _mismatches(self, state_dict: Mapping[str, Any]) -> Iterator[str]:
        if missing := [name for name in self.state_dict() if name not in state_dict]:
            yield f"it lacks {', '.join(missing)}"
        elif len(state_dict["_last_lr"]) != len(self.optimizer.param_groups):
            yield f"it has rates for {len(state_dict['_last_lr'])} groups, not {len(self.get_last_lr())}"

    def _restore(self, state_dict: Mapping[str, Any]) -> None:
        for name in self._attributes():
            setattr(self, name, copy.deepcopy(state_dict[name]))
        self._set_rates(state_dict["_last_lr"])

    def _set_rates(self, rates: Sequence[float]) -> None:
        if len(rates) != len(self.optimizer.param_groups):
            raise ValueError(
                f"{type(self).__name__} has {len(rates)} rates for {len(self.optimizer.param_groups)} groups"
            )
        for group, rate in zip(self.optimizer.param_groups, rates, strict=True):
            group["lr"] = rate
        self._last_lr = list(rates)  # scripts written for PyTorch read this


class Schedule(LRScheduler):
    """A scheduler that is a formula, `rate(base, step)`.

    If something else has changed a rate, such as a second scheduler, the formula scales the changed rate.
    """

    eta_min = 0.0  # only the part of a rate above this is scaled

    def rate(self, base: float, step: int) -> float:
        """The rate after `step` steps, for a group whose own rate is `base`."""
        raise NotImplementedError(f"{type(self).__name__} does not define rate()")

    def get_lr(self) -> list[float]:
        rates = self.get_last_lr()
        self.base_lrs += rates[len(self.base_lrs) :]  # groups that were added later
        return [self._advance(base, now) for base, now in zip(self.base_lrs, rates, strict=True)]

    def step(self, epoch: int | None = None) -> None:
        if epoch is None:
            super().step()
        else:
            self.last_epoch = epoch
            self._set_rates([self.rate(base, epoch) for base in self.base_lrs])

    def _advance(self, base: float, now: float) -> float:
        before = self.rate(base, self.last_epoch - 1) if self.last_epoch else base
        after = self.rate(base, self.last_epoch)
        if now == before or before == self.eta_min:
            return after + (now - before)
        return self.eta_min + (now - self.eta_min) * (after - self.eta_min) / (before - self.eta_min)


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

"""Several schedulers as one: one after another, or all at once."""

import bisect
from collections.abc import Sequence
from typing import Any

from optim.lr_scheduler.base import LRScheduler, groups_of, misfit, rates_of, require, set_rates
from optim.lr_scheduler.plateau import ReduceLROnPlateau
from optim.optimizer import Optimizer


class _Several(LRScheduler):
    _schedulers: list[LRScheduler]

    def __check_members__(self, optimizer: Optimizer) -> None:
        for scheduler in self._schedulers:
            if isinstance(scheduler, ReduceLROnPlateau):
                raise ValueError(
                    "ReduceLROnPlateau needs a measure at each step, so it cannot be in a sequence"
                )
            if scheduler.optimizer is not optimizer:
                raise ValueError("the schedulers of a sequence must all belong to its optimizer")

    def __active__(self, state: dict[str, Any]) -> list[int]:
        """The schedulers to load once more at the end, since they may set the momentum as well."""
        return []

    def __inner_states__(self) -> dict[str, Any]:
        return {"_schedulers": [scheduler.state_dict() for scheduler in self._schedulers]}

    def __restore__(self, attributes: dict[str, Any], state: dict[str, Any]) -> None:
        saved, before = state["_schedulers"], self.__inner_states__()["_schedulers"]
        if len(saved) != len(before):
            raise misfit(self, f"it has {len(saved)} schedulers, and this sequence has {len(before)}")
        groups = [(group, dict(group)) for group in self.optimizer.param_groups]
        for i in [*range(len(saved)), *self.__active__(state)]:
            try:
                self._schedulers[i].load_state_dict(dict(saved[i]))
            except ValueError as error:
                for scheduler, own in zip(self._schedulers[:i], before, strict=False):
                    scheduler.load_state_dict(own)
                for group, settings in groups:
                    group.update(settings)
                raise misfit(self, f"scheduler {i}: {error}") from None
        super().__restore__(attributes, state)


class ChainedScheduler(_Several):
    """Step all of `schedulers` at each step. Each scales the rate that the one before has left."""

    def __init__(self, schedulers: Sequence[LRScheduler], optimizer: Optimizer | None = None) -> None:
        require(len(schedulers) > 0, "schedulers", "at least one", schedulers)
        self._schedulers, optimizer = list(schedulers), optimizer or schedulers[0].optimizer
        self.__check_members__(optimizer)
        super().__init__(optimizer)

    def _update_lr(self, epoch: int | None = None) -> None:
        self.last_epoch = self.last_epoch + 1 if epoch is None else epoch
        for scheduler in [] if self._is_initial else self._schedulers:
            scheduler.step(*[epoch] * (epoch is not None))
        set_rates(self, rates_of(self.optimizer))


class SequentialLR(_Several):
    """Follow the first of `schedulers`, and start the next from its beginning at each of the `milestones`."""

    def __init__(
        self,
        optimizer: Optimizer,
        schedulers: Sequence[LRScheduler],
        milestones: Sequence[int],
        last_epoch: int = -1,
    ) -> None:
        groups_of(optimizer)
        self._schedulers, self._milestones = list(schedulers), list(milestones)
        if len(self._milestones) != len(self._schedulers) - 1:
            raise ValueError(
                f"{len(self._schedulers)} schedulers need one milestone fewer, not {self._milestones}"
            )
        require(
            self._milestones == sorted(self._milestones), "milestones", "in rising order", self._milestones
        )
        self.__check_members__(optimizer)
        for group in optimizer.param_groups:
            group["lr"] = group["initial_lr"]  # each of the schedulers has already set its own first rate
        super().__init__(optimizer, last_epoch)

    def _update_lr(self, epoch: int | None = None) -> None:
        self.last_epoch = self.last_epoch + 1 if epoch is None else epoch
        turn = bisect.bisect_right(self._milestones, self.last_epoch)
        current, elapsed = self._schedulers[turn], self.last_epoch - [0, *self._milestones][turn]
        if self._is_initial and not self.last_epoch:
            current.last_epoch = -1
            current._initial_step()
        elif self._is_initial or epoch is not None or not elapsed:
            current._update_lr(elapsed)
        else:
            current.step()
        set_rates(self, rates_of(self.optimizer))

    def __active__(self, state: dict[str, Any]) -> list[int]:
        return [bisect.bisect_right(state["_milestones"], state["last_epoch"])]

    def __upgraded__(self, state: dict[str, Any]) -> dict[str, Any]:
        renamed = {} if "_schedulers" in state else {"schedulers": "_schedulers", "milestones": "_milestones"}
        return super().__upgraded__({renamed.get(name, name): value for name, value in state.items()})

"""One scheduler after another."""

import bisect
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from optim.lr_scheduler.base import LRScheduler, groups_of, require
from optim.lr_scheduler.plateau import ReduceLROnPlateau
from optim.optimizer import Optimizer


class SequentialLR(LRScheduler):
    """Follow the first of `schedulers`, and start the next from its beginning at each of the `milestones`."""

    def __init__(
        self,
        optimizer: Optimizer,
        schedulers: Sequence[LRScheduler],
        milestones: Sequence[int],
        last_epoch: int = -1,
    ) -> None:
        groups_of(optimizer)
        self.schedulers, self.milestones = list(schedulers), list(milestones)
        if len(self.milestones) != len(self.schedulers) - 1:
            raise ValueError(
                f"{len(self.schedulers)} schedulers need one milestone fewer, not {self.milestones}"
            )
        require(self.milestones == sorted(self.milestones), "milestones", "in rising order", self.milestones)
        for scheduler in self.schedulers:
            if isinstance(scheduler, ReduceLROnPlateau):
                raise ValueError(
                    "ReduceLROnPlateau needs a measure at each step, so it cannot be in a sequence"
                )
            if scheduler.optimizer is not optimizer:
                raise ValueError("the schedulers of a sequence must all belong to its optimizer")
        for group in optimizer.param_groups:
            group["lr"] = group["initial_lr"]  # each of the schedulers has already set its own first rate
        super().__init__(optimizer, last_epoch)

    def step(self, epoch: int | None = None) -> None:
        self.last_epoch = self.last_epoch + 1 if epoch is None else epoch
        turn = bisect.bisect_right(self.milestones, self.last_epoch)
        elapsed = self.last_epoch - [0, *self.milestones][turn]
        if epoch is None and elapsed:
            self.schedulers[turn].step()
        else:
            self.schedulers[turn].step(elapsed)
        self._set_rates(self.get_last_lr())

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {
            "schedulers": [scheduler.state_dict() for scheduler in self.schedulers]
        }

    def _attributes(self) -> dict[str, Any]:
        return {name: value for name, value in super()._attributes().items() if name != "schedulers"}

    def _mismatches(self, state_dict: Mapping[str, Any]) -> Iterator[str]:
        yield from super()._mismatches(state_dict)
        saved = state_dict.get("schedulers", [])
        if len(saved) != len(self.schedulers):
            yield f"it has {len(saved)} schedulers, and this sequence has {len(self.schedulers)}"
        for i, (scheduler, state) in enumerate(zip(self.schedulers, saved, strict=False)):
            yield from (f"scheduler {i}: {problem}" for problem in scheduler._mismatches(state))

    def _restore(self, state_dict: Mapping[str, Any]) -> None:
        super()._restore(state_dict)
        pairs = list(zip(self.schedulers, state_dict["schedulers"], strict=True))
        # The one whose turn it is comes last, since a scheduler may set the momentum as well.
        for scheduler, state in [*pairs, pairs[bisect.bisect_right(self.milestones, self.last_epoch)]]:
            scheduler._restore(state)

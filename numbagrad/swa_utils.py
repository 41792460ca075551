"""`torch.optim.swa_utils`: a running average of a model's weights (Izmailov et al. 2018)."""

from __future__ import annotations

import copy
import functools
import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import autograd as ag
from autograd import Tensor
from autograd.devices import check_device
from nn import Module
from nn.layers.normalization import BatchNormNd
from optim.lr_scheduler.base import LRScheduler, for_each_group, rates_of, require
from optim.optimizer import Optimizer

__all__ = [
    "SWALR", "AveragedModel", "get_ema_avg_fn", "get_ema_multi_avg_fn", "get_swa_avg_fn",
    "get_swa_multi_avg_fn", "update_bn",
]  # fmt: skip

Average = Callable[[Tensor, Tensor, Any], Tensor]
MultiAverage = Callable[[list[Tensor], list[Tensor], Any], None]


def _mean(average: Tensor, new: Tensor, count: Any) -> Tensor:
    return average + (new - average) / (count + 1)


def _decayed(decay: float, average: Tensor, new: Tensor, count: Any) -> Tensor:
    return decay * average + (1 - decay) * new


@ag.no_grad()
def _each(average: Average, averages: list[Tensor], news: list[Tensor], count: Any) -> None:
    for old, new in zip(averages, news, strict=True):
        old.copy_(average(old, new, count))


def get_swa_avg_fn() -> Average:
    """The function that gives all updates the same weight."""
    return _mean


def get_ema_avg_fn(decay: float = 0.999) -> Average:
    """The function that keeps the share `decay` of the average at each update."""
    require(0 <= decay <= 1, "decay", "from 0 to 1", decay)
    return functools.partial(_decayed, decay)


def get_swa_multi_avg_fn() -> MultiAverage:
    """`get_swa_avg_fn` for lists of tensors, in place."""
    return functools.partial(_each, _mean)


def get_ema_multi_avg_fn(decay: float = 0.999) -> MultiAverage:
    """`get_ema_avg_fn` for lists of tensors, in place."""
    return functools.partial(_each, get_ema_avg_fn(decay))


class AveragedModel(Module):
    """A copy of `model`, as `.module`, whose parameters are the average of those that it has been shown.

    Its buffers are averaged too with `use_buffers`, and are otherwise the latest.
    """

    def __init__(
        self,
        model: Module,
        device: Any = None,
        avg_fn: Average | None = None,
        multi_avg_fn: MultiAverage | None = None,
        use_buffers: bool = False,
    ) -> None:
        check_device(device)
        if avg_fn and multi_avg_fn:
            raise ValueError("AveragedModel takes avg_fn or multi_avg_fn, not both")
        self.module = copy.deepcopy(model)
        self.register_buffer("n_averaged", ag.tensor(0))
        self.avg_fn, self.multi_avg_fn, self.use_buffers = avg_fn, multi_avg_fn, use_buffers

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        return self.module(*args, **kwargs)

    @ag.no_grad()
    def update_parameters(self, model: Module) -> None:
        """Take the model's present weights into the average."""
        averages, news = (
            [x.detach() for x in (*each.parameters(), *(each.buffers() if self.use_buffers else ()))]
            for each in (self.module, model)
        )
        copied = [] if self.use_buffers else [*zip(self.module.buffers(), model.buffers(), strict=True)]
        if not self.n_averaged:
            copied += zip(averages, news, strict=True)
        elif self.multi_avg_fn:
            self.multi_avg_fn(averages, news, self.n_averaged)
        else:
            _each(self.avg_fn or _mean, averages, news, self.n_averaged)
        for target, source in copied:
            target.copy_(source)
        self.n_averaged += 1


@ag.no_grad()
def update_bn(loader: Iterable[Any], model: Module, device: Any = None) -> None:
    """Set the batch norms' statistics to their plain averages over the loader, to fit averaged weights."""
    check_device(device)
    momenta = [(layer, layer.momentum) for layer in model.modules() if isinstance(layer, BatchNormNd)]
    was_training = model.training
    try:
        for layer, _ in momenta:
            layer.reset_running_stats()
            layer.momentum = None
        model.train()
        for batch in loader if momenta else ():
            model(batch[0] if isinstance(batch, (list, tuple)) else batch)
    finally:
        for layer, momentum in momenta:
            layer.momentum = momentum
        model.train(was_training)


class SWALR(LRScheduler):
    """Take the rate to `swa_lr` in `anneal_epochs` steps, by "cos" or "linear", and hold it."""

    def __init__(
        self,
        optimizer: Optimizer,
        swa_lr: float | Sequence[float],
        anneal_epochs: int = 10,
        anneal_strategy: str = "cos",
        last_epoch: int = -1,
    ) -> None:
        require(anneal_strategy in ("cos", "linear"), "anneal_strategy", '"cos" or "linear"', anneal_strategy)
        require(anneal_epochs >= 0, "anneal_epochs", "at least 0", anneal_epochs)
        for group, rate in zip(
            optimizer.param_groups, for_each_group(optimizer, "swa_lr", swa_lr), strict=True
        ):
            group["swa_lr"] = rate
        self.anneal_epochs, self._anneal_strategy = anneal_epochs, anneal_strategy
        super().__init__(optimizer, last_epoch)

    def __left(self, step: int) -> float:
        """The share of the way that is still to go."""
        progress = min(max(step, 0) / self.anneal_epochs, 1) if self.anneal_epochs else float(step >= 0)
        return (1 + math.cos(math.pi * progress)) / 2 if self._anneal_strategy == "cos" else 1 - progress

    def get_lr(self) -> list[float]:
        before, after = self.__left(self._step_count - 2), self.__left(self._step_count - 1)
        ends = [group["swa_lr"] for group in self.optimizer.param_groups]
        pairs = zip(rates_of(self.optimizer), ends, strict=True)
        return [end + (now - end) * (after / before if before else 0) for now, end in pairs]

"""`fit`: the training loop that most scripts would write."""

import contextlib
import os
import pickle
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, Literal

import numpy as np

import nn
import nn.functional as F
import optim
from autograd.core.modes import setting
from autograd.core.modes import state as thread
from autograd.core.random import numpy_generator
from nn import parallel
from nn.data.collate import as_array
from nn.data.streams import find_streams
from nn.data.worker import dismiss_workers
from nn.training.averages import Average, Loss
from nn.training.evaluation import evaluate, inputs_and_targets
from nn.training.history import History
from nn.training.locking import sole_writer
from nn.training.progress import epoch_bar, show_record
from nn.training.state import TrainingState
from nn.training.steps import Diverged, Steps


def fit(
    model: nn.Module,
    optimizer: optim.Optimizer,
    train: Iterable,
    loss: Loss = F.cross_entropy,
    *,
    epochs: int,
    validation: Iterable | None = None,
    test: Iterable | None = None,
    scheduler: Any = None,
    schedule_every: Literal["epoch", "batch"] = "epoch",
    patience: int | None = None,
    checkpoint: str | os.PathLike | None = None,
    resume: bool = False,
    on_epoch: Callable[[History], object] | None = None,
    progress: bool = True,
    compile: bool | None = None,
) -> History:
    """Train `model` on batches of `(inputs, targets)`, and return each epoch's figures.

    Args:
        train, validation, test: loaders, or lists of batches. `test` is reported and decides nothing.
        loss: takes outputs and targets. One of `nn`'s losses, or a function that returns a mean over
            the examples, a weighted sum of such means and `nn`'s, or a pair `(mean, count)`.
        scheduler: stepped after every epoch or batch. `ReduceLROnPlateau` is given the validation loss.
        patience: stop once the validation loss has not improved for this many epochs. The model then
            gets its best weights back, as it does if the epochs run out first.
        checkpoint: a file that is rewritten after each epoch. With `resume`, training goes on from it if
            it exists, and ends with the very weights of a run that was never interrupted. While
            this call lasts, another with the same file is an error.
        on_epoch: called with the history after each epoch, on rank 0.
        compile: whether to run each step as one program, as `ag.compile` does. By default, that is done
            for a small model from the epoch of its 2,000th step on, and for a compiled model from the
            start. What cannot be captured trains plain, with a warning only if this is True.

    Raises `Diverged` if a loss or a weight stops being finite. Under `mpiexec`, each rank passes its
    share of every batch (see `nn.data.GlobalBatchSampler`), and the gradients are averaged.
    """
    on_plateau = isinstance(scheduler, optim.lr_scheduler.ReduceLROnPlateau)
    if validation is None and (patience is not None or on_plateau):
        raise ValueError("patience and ReduceLROnPlateau watch the validation loss: pass validation=")
    if schedule_every not in ("epoch", "batch") or (on_plateau and schedule_every != "epoch"):
        raise ValueError(f"this scheduler cannot be stepped every {schedule_every!r}")
    if epochs < 0 or (patience is not None and patience < 1):
        raise ValueError("epochs must not be negative, and patience must be at least 1")
    if epochs > 1 and any(isinstance(batches, Iterator) for batches in (train, validation, test)):
        raise ValueError("an iterator is used up after one epoch: pass a DataLoader or a list of batches")
    if compile not in (None, True, False):
        raise ValueError(f"compile must be True, False or None, not {compile!r}")

    replica = model  # what the steps go through; `model` is what is evaluated and saved
    if isinstance(model, parallel.DistributedDataParallel):
        model = model.module
    elif parallel.world_size() > 1:
        replica = parallel.DistributedDataParallel(model)
    seed = parallel.broadcast(int(numpy_generator().integers(2**53)))
    layers = {f"model.{name}": layer for name, layer in model.named_modules()}
    owners = {"train": train, "validation": validation, "test": test, "loss": loss} | layers
    streams = {} if checkpoint is None else find_streams(owners)
    state = TrainingState(model, optimizer, scheduler, getattr(train, "generator", None), seed, streams)
    if not model.training:  # otherwise layers that the caller froze with eval() stay frozen
        model.train()

    # What the caller has compiled rounds in ways that depend on its earlier calls, which a resumed run lacks.
    replays = setting("replays", thread.replays and checkpoint is None)
    with _using_checkpoint(state, checkpoint, resume), replays:
        history, steps = state.history, Steps(replica, optimizer, loss, compile, state.compiling)
        while len(history) < epochs and not _is_stale(history, patience):
            epoch, started = len(history) + 1, time.perf_counter()
            state.seed_epoch(epoch)
            _set_epoch(train, epoch - 1)
            if checkpoint is not None:  # it cannot hold the state of persistent workers
                dismiss_workers(train, validation, test)
            with epoch_bar(epoch, epochs, train, progress) as bar:
                lr = float(optimizer.param_groups[0]["lr"])
                batch_scheduler = scheduler if schedule_every == "batch" else None
                train_loss = _train_epoch(steps, batch_scheduler, train, bar, epoch)
                record = {"epoch": epoch, "train_loss": train_loss}
                for part, batches in ("validation", validation), ("test", test):
                    if batches is not None:
                        record |= {
                            f"{part}_{name}": value for name, value in evaluate(model, batches, loss).items()
                        }
                record |= {"lr": lr, "seconds": round(time.perf_counter() - started, 3)}
                show_record(bar, record)
            _check_finite(model, record)
            history.append(record)

            if on_plateau:
                scheduler.step(record["validation_loss"])
            elif scheduler is not None and schedule_every == "epoch":
                scheduler.step()
            if patience is not None and history.best is record:
                state.best_weights = {name: value.clone() for name, value in model.state_dict().items()}
            _end_epoch(state, checkpoint, on_epoch)

    if patience is not None and state.best_weights is not None:
        model.load_state_dict(state.best_weights)
    return history


def _train_epoch(steps: Steps, scheduler: Any, batches: Iterable, bar: Any, epoch: int) -> float:
    """One pass over the batches. Returns the mean loss over the targets that count."""
    average = Average()
    steps.begin_epoch(batches)
    for batch in batches:
        try:
            whole, own = steps.take(*inputs_and_targets(batch))
        except Diverged as error:
            raise Diverged(f"{error} in epoch {epoch}") from None
        average.join(own)
        if scheduler is not None:
            scheduler.step()
        bar.set_postfix_str(f"loss {whole.mean():.4f}", refresh=False)
        bar.update()
    steps.end_epoch()
    average = average.over_ranks()
    if not average.has_targets:
        raise ValueError(
            f"there are no {'targets that count' if average.examples else 'examples'} to train on"
        )
    return average.mean()


@contextlib.contextmanager
def _using_checkpoint(state: TrainingState, path: str | os.PathLike | None, resume: bool) -> Iterator[None]:
    """Keep other runs from the file, and go on from it if it exists."""

    def claim(file: Path) -> bool:
        file.parent.mkdir(parents=True, exist_ok=True)
        held.enter_context(sole_writer(file, file.with_name(f".{file.name}.lock")))
        return file.exists()

    if resume and path is None:
        raise ValueError("resume=True needs checkpoint=")
    with contextlib.ExitStack() as held:
        if path is not None and parallel.on_rank_zero(lambda: claim(Path(path).resolve())):
            if not resume:
                raise FileExistsError(
                    f"{path} exists: pass resume=True to go on from it, or choose another file"
                )
            state.load(path)
        yield


def _end_epoch(
    state: TrainingState, checkpoint: str | os.PathLike | None, on_epoch: Callable[[History], object] | None
) -> None:
    before = state.positions()
    positions, compiling = map(list, zip(*parallel.all_gather((before, state.compiling)), strict=True))
    if parallel.rank() > 0:
        return
    if checkpoint is not None:
        state.save(checkpoint, positions, compiling)
    if on_epoch is not None:
        on_epoch(state.history)
        if checkpoint is not None and pickle.dumps(now := state.positions()) != pickle.dumps(before):
            state.save(checkpoint, [now, *positions[1:]], compiling)  # it drew random numbers


def _is_stale(history: History, patience: int | None) -> bool:
    return patience is not None and bool(history) and len(history) - history.best["epoch"] >= patience


def _set_epoch(loader: Any, epoch: int) -> None:
    batch_sampler = getattr(loader, "batch_sampler", None)
    for sampler in getattr(loader, "sampler", None), batch_sampler, getattr(batch_sampler, "sampler", None):
        if sampler is not None and hasattr(sampler, "set_epoch"):
            sampler.set_epoch(epoch)


def _check_finite(model: nn.Module, record: dict[str, float]) -> None:
    """An epoch's last step can spoil the weights after its loss was seen."""
    weights = {name: as_array(value) for name, value in model.named_parameters()}
    for name, value in (weights | record).items():
        if not np.isfinite(value).all():
            raise Diverged(f"{name} became NaN or infinite in epoch {record['epoch']}")

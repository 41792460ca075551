"""Everything that a training run needs in order to go on, and its checkpoint file."""

import dataclasses
import os
from typing import Any

import numpy as np

import autograd as ag
import nn
from nn import parallel
from nn.data.streams import move_to, position_of
from nn.training.history import History

CHECKPOINT_VERSION = 2


@dataclasses.dataclass
class TrainingState:
    """A run between two epochs."""

    model: nn.Module
    optimizer: Any
    scheduler: Any
    generator: ag.Generator | None  # the loader's own, if it has one
    seed: int
    streams: dict[str, Any]  # this rank's other sources of random numbers
    history: History = dataclasses.field(default_factory=History)
    best_weights: dict[str, ag.Tensor] | None = None
    compiling: dict[str, Any] = dataclasses.field(default_factory=dict)  # this rank's notes; see `Steps`

    def seed_epoch(self, epoch: int) -> None:
        """Make the default generator depend on the run's seed, the epoch and the rank alone.

        So ranks that were seeded alike draw different dropout, and a run resumes on any number of them.
        """
        ag.manual_seed(int(np.random.default_rng([self.seed, epoch, parallel.rank()]).integers(2**63)))

    def positions(self) -> dict[str, Any]:
        """How far this rank's random streams have come."""
        return {name: position_of(stream) for name, stream in self.streams.items()}

    def save(self, path: str | os.PathLike, positions: list[dict], compiling: list[dict]) -> None:
        """Write the checkpoint, with all ranks' own parts. The earlier one stays whole until then."""
        state = {
            "version": CHECKPOINT_VERSION,
            "model": self.model.state_dict(),
            "optimizer": self.optimizer.state_dict(),
            "scheduler": self.scheduler and self.scheduler.state_dict(),
            "generator": self.generator and self.generator.get_state(),
            "seed": self.seed,
            "random": positions,
            "history": list(self.history),
            "best_weights": self.best_weights,
            "compiling": compiling,
        }
        ag.save(state, path)

    def load(self, path: str | os.PathLike) -> None:
        """Go back to a checkpoint."""
        saved = ag.load(path)
        if not isinstance(saved, dict) or not {"version", "history"} <= saved.keys():
            raise ValueError(f"{path} is not a training checkpoint")
        if saved["version"] > CHECKPOINT_VERSION:
            raise ValueError(f"{path} was written by a later numbagrad: upgrade to resume it")
        for part in "scheduler", "generator":
            if (saved[part] is None) != (getattr(self, part) is None):
                raise ValueError(
                    f"{path} is from a run {'with' if saved[part] is not None else 'without'} a {part}"
                )
        self.model.load_state_dict(saved["model"])
        self.optimizer.load_state_dict(saved["optimizer"])
        if self.scheduler:
            self.scheduler.load_state_dict(saved["scheduler"])
        if self.generator:
            self.generator.set_state(saved["generator"])
        for name, position in _own_part(saved, "random").items():
            if name in self.streams:
                move_to(self.streams[name], position)
        self.seed, self.best_weights = saved["seed"], saved["best_weights"]
        self.history, self.compiling = History(saved["history"]), _own_part(saved, "compiling")


def _own_part(saved: dict[str, Any], key: str) -> dict[str, Any]:
    """An older checkpoint may have none, and a rank that is new to the run starts afresh."""
    ranks = saved.get(key, [])
    return ranks[parallel.rank()] if parallel.rank() < len(ranks) else {}

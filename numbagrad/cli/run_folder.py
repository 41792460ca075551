"""The folder that `numbagrad train` writes. docs/command.md gives its format."""

import contextlib
import dataclasses
import itertools
import json
import os
import time
from pathlib import Path

import autograd as ag
import nn
from autograd.serialization import replacing
from nn import models
from nn.training import History
from nn.training.locking import sole_writer
from numbagrad.cli.preprocessing import Preprocessing
from numbagrad.cli.settings import Settings

FORMAT_VERSION = 2

DESCRIPTION = "run.json"
METRICS = "metrics.jsonl"
WEIGHTS = "model.safetensors"
CHECKPOINT = "checkpoint.safetensors"
CURVES = "curves.png"
GRAPHS = "graph.svg", "graph.html"
LOCK = ".lock"


@dataclasses.dataclass(frozen=True)
class Run:
    """What run.json says: enough to rebuild the model, prepare its input and go on training."""

    classes: list[str]
    preprocessing: Preprocessing
    settings: Settings
    data_checksum: str

    def build_model(self) -> nn.Module:
        """The run's model, with new weights."""
        channels, *size = self.preprocessing.input_shape
        return models.classifier(self.settings.model, channels, size, len(self.classes), self.settings.width)

    def write(self, folder: Path) -> None:
        """Write run.json."""
        fields = {"version": FORMAT_VERSION, "model": self.settings.model, **dataclasses.asdict(self)}
        write_text(folder / DESCRIPTION, json.dumps(fields, indent=2) + "\n")

    @classmethod
    def read(cls, folder: Path) -> "Run":
        """Read run.json."""
        path = folder / DESCRIPTION
        if not path.is_file():
            raise FileNotFoundError(f"{folder} is not the folder of a run: it has no {DESCRIPTION}")
        try:
            fields = json.loads(path.read_bytes())
            if fields["version"] <= FORMAT_VERSION:
                preprocessing = Preprocessing(**fields["preprocessing"])
                settings = Settings.from_saved(fields["settings"])
                return cls(list(fields["classes"]), preprocessing, settings, fields["data_checksum"])
        except KeyError as error:
            raise ValueError(f"{path} is damaged: it lacks {error}") from error
        except (ValueError, TypeError) as error:
            raise ValueError(f"{path} is damaged: {error}") from error
        raise ValueError(f"{path} has format version {fields['version']}: upgrade numbagrad to open it")


def load_model(folder: str | os.PathLike) -> tuple[nn.Module, Run]:
    """A run's trained model, in evaluation mode, and its description."""
    run, weights = Run.read(Path(folder)), Path(folder, WEIGHTS)
    if not weights.exists():
        raise FileNotFoundError(f"{folder} has no {WEIGHTS}: its run has not finished an epoch")
    model = run.build_model()
    model.load_state_dict(ag.load(weights))
    return model.eval(), run


def claimed(folder: Path) -> contextlib.AbstractContextManager[None]:
    """Keep other runs from writing to `folder`. Reading it, as `predict` does, needs no claim."""
    return sole_writer(folder, folder / LOCK)


def read_to_resume(folder: Path) -> Run:
    """The run in `folder`, unless going on would train it anew and overwrite its weights."""
    run = Run.read(folder)
    if (folder / WEIGHTS).exists() and not (folder / CHECKPOINT).exists():
        raise FileNotFoundError(f"{folder} has trained weights, but no {CHECKPOINT} to go on from")
    return run


def check_unused(folder: Path) -> None:
    """Raise if a new run in `folder` would overwrite anything."""
    if (folder / DESCRIPTION).exists():
        raise FileExistsError(f"{folder} holds an earlier run: choose another --out, or go on with --resume")
    for name in METRICS, WEIGHTS, CHECKPOINT, CURVES, *GRAPHS:
        if (folder / name).exists():
            raise FileExistsError(f"{folder} already holds a {name}: choose another --out")


def new_folder(model: str) -> Path:
    """Make a folder under `runs/` that no other run has, even one started in the same second."""
    name = f"{time.strftime('%Y%m%d-%H%M%S')}-{model}"
    Path("runs").mkdir(exist_ok=True)
    for attempt in itertools.count(1):
        folder = Path("runs", name if attempt == 1 else f"{name}-{attempt}")
        try:
            folder.mkdir()
        except FileExistsError:
            continue
        break
    return folder


def write_results(folder: Path, model: nn.Module, history: History) -> None:
    """Write the weights and the metrics as they are now."""
    ag.save(model.state_dict(), folder / WEIGHTS)
    write_text(folder / METRICS, "".join(json.dumps(record) + "\n" for record in history))


def write_text(path: Path, text: str) -> None:
    """Replace a file whole, so that a kill never leaves half of it."""
    with replacing(path) as draft:
        draft.write_text(text, "utf-8")

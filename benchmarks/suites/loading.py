"""A loader that decodes JPEG files, with workers and without."""

import argparse
import atexit
import importlib
import shutil
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from benchmarks.harness import Case, Entrant, Goal
from benchmarks.peers import OURS, TORCH, Job

FILES, EXAMPLES, BATCH = 32, 1024, 32
SIZE, CROP = (500, 375), 224  # those of ImageNet's usual photograph, and of what a model sees of it
LEAST_SPEED_UP = 1.6  # of two workers over none


class Photographs:
    """Each example is a file, decoded, scaled and turned into floats."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        rng = np.random.default_rng(0)
        for number in range(FILES):
            shapes = Image.fromarray(rng.integers(0, 230, (12, 16, 3), np.uint8)).resize(SIZE)
            grain = rng.integers(0, 25, (*SIZE[::-1], 3), np.uint8)
            Image.fromarray(np.asarray(shapes) + grain).save(self.folder / f"{number}.jpg", quality=90)

    def __len__(self) -> int:
        return EXAMPLES

    def __getitem__(self, index: int) -> tuple[np.ndarray, int]:
        with Image.open(self.folder / f"{index % FILES}.jpg") as image:
            pixels = np.asarray(image.resize((CROP, CROP), Image.Resampling.BILINEAR))
        return np.divide(pixels.transpose(2, 0, 1), 255, dtype=np.float32, order="C"), index


def pass_job(folder: Path, peer: str, workers: int) -> Job:
    """A whole pass, which includes starting the workers and ending them."""
    data: Any = importlib.import_module("nn.data" if peer == OURS else "torch.utils.data")
    # As in a script. This process was spawned, which would otherwise decide how its children start.
    context = "fork" if workers and sys.platform == "linux" else None
    loader = data.DataLoader(Photographs(folder), BATCH, num_workers=workers, multiprocessing_context=context)

    def run() -> np.ndarray:
        return np.array([images.numpy()[:, :, CROP // 2, CROP // 3].copy() for images, _ in loader])

    return Job(run, [run()])


def loading(options: argparse.Namespace) -> Iterator[Case]:
    """A pass over JPEG files by a loader without workers, and by one with two."""
    job = partial(pass_job, folder := Path(tempfile.mkdtemp()))
    atexit.register(shutil.rmtree, folder)
    entrants = [
        Entrant("no workers", OURS, partial(job, OURS, 0)),
        Entrant("2 workers", OURS, partial(job, OURS, 2)),
        Entrant("PyTorch's 2 workers", TORCH, partial(job, TORCH, 2)),
    ]
    goal = Goal("2 workers", most=round(1 / LEAST_SPEED_UP, 3))
    yield Case(
        f"{EXAMPLES} JPEG files of {SIZE[0]}x{SIZE[1]}, batch {BATCH}", entrants, seconds=5, goals=[goal]
    )

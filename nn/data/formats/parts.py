"""What the readers share: the names of a data set's parts, and the checks on them."""

import os
from pathlib import Path

import numpy as np

from nn.data.labelled import LabelledImages

Contents = tuple[list[str], dict[str, LabelledImages]]

# What people call each part.
PARTS = {
    "train": "train",
    "training": "train",
    "test": "test",
    "testing": "test",
    "t10k": "test",
    "val": "validation",
    "valid": "validation",
    "validation": "validation",
}
STRAYS = "__MACOSX", "__pycache__", "@eaDir", "lost+found", "$RECYCLE.BIN", "System Volume Information"


def is_stray(name: str) -> bool:
    """Whether a file or folder is one that systems and tools leave behind, such as `.DS_Store`."""
    return name.startswith(".") or name in STRAYS


def entries(folder: str | os.PathLike) -> list[Path]:
    """What is in a folder, sorted by name, without the strays."""
    return [Path(folder, name) for name in sorted(os.listdir(folder)) if not is_stray(name)]


def number_classes(source: Path, parts: dict[str, tuple[np.ndarray, np.ndarray]]) -> Contents:
    """Check that images (N, C, H, W) and labels match, and number the labels from 0 in sorted order."""
    for part, (images, labels) in parts.items():
        if len(images) != len(labels):
            raise ValueError(f"{source}: the {part} part has {len(images)} images but {len(labels)} labels")
        if images.size == 0:
            raise ValueError(f"{source}: the {part} part is empty")
        if images.shape[1:] != (shape := parts["train"][0].shape[1:]):
            raise ValueError(
                f"{source}: train images have shape {shape}, but {part} images {images.shape[1:]}"
            )
    classes, numbers = np.unique(
        np.concatenate([labels for _, labels in parts.values()]), return_inverse=True
    )
    ends = np.cumsum([len(labels) for _, labels in parts.values()])
    numbered = dict(zip(parts, np.split(numbers.astype(np.int64), ends[:-1]), strict=True))
    for part, labels in numbered.items():
        if not np.isin(labels, numbered["train"]).any():
            raise ValueError(f"{source}: no {part} label, such as {classes[labels[0]]}, is a train label")
    return [str(name) for name in classes], {
        part: LabelledImages(images, numbered[part]) for part, (images, _) in parts.items()
    }

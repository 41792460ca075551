"""What the readers share: the names of a data set's parts, and the checks on them."""

import os
import re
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
    "holdout": "test",
    "t10k": "test",
    "val": "validation",
    "valid": "validation",
    "validation": "validation",
    "eval": "validation",
    "evaluation": "validation",
    "dev": "validation",
}
# A part's name as one word, perhaps with another that adds nothing: "test", "testset", "testimages".
FILLER = "set|data|dataset|images?|imgs?|pics|pictures|photos|samples|files|folder|dir|split|part"
PART_WORD = re.compile(f"({'|'.join(PARTS)})(?:{FILLER})?")
MOST_SCALE_RATIO = 8  # the nearest two usual whites, 255 and 4095, are twice as far apart
STRAYS = "__MACOSX", "__pycache__", "@eaDir", "lost+found", "$RECYCLE.BIN", "System Volume Information"


def is_stray(name: str) -> bool:
    """Whether a file or folder is one that systems and tools leave behind, such as `.DS_Store`."""
    return name.startswith(".") or name in STRAYS


def entries(folder: str | os.PathLike) -> list[Path]:
    """What is in a folder, sorted by name, without the strays."""
    return [Path(folder, name) for name in sorted(os.listdir(folder)) if not is_stray(name)]


def part_named(name: str) -> str | None:
    """The part that a name such as `Train`, `test_set`, `seg_train` or `TestImages` speaks of."""
    words = [*re.findall("t10k|[a-z]+", name.lower()), *re.findall("[A-Z]?[a-z]+", name)]
    return next((PARTS[match[1]] for word in words if (match := PART_WORD.fullmatch(word.lower()))), None)


def check_one_scale(source: Path, parts: dict[str, np.ndarray]) -> None:
    """Refuse pixels of which one part was rescaled or centred, and another was not."""
    ranges = {
        part: (float(images.min()), float(images.max())) for part, images in parts.items() if images.size
    }
    for part in ranges if "train" in ranges else ():  # an empty part is reported later
        lesser, greater = sorted(max(-ranges[each][0], ranges[each][1]) for each in ("train", part))
        lower, higher = sorted(("train", part), key=ranges.__getitem__)
        one_is_centred = ranges[lower][0] < 0 <= ranges[higher][0] and (parts[lower] < 0).mean() > 0.25
        if greater > MOST_SCALE_RATIO * lesser or one_is_centred:
            train, other = ("from {:g} to {:g}".format(*ranges[each]) for each in ("train", part))
            raise ValueError(
                f"{source}: train pixels run {train}, but {part} pixels {other}: put the parts on one scale"
            )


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
        unknown, absent = np.setdiff1d(labels, numbered["train"]), np.setdiff1d(numbered["train"], labels)
        if len(unknown) and len(absent):  # as when one part counts from 0 and the other from 1
            raise ValueError(
                f"{source}: the {part} part has the label {classes[unknown[0]]} "
                f"and lacks {classes[absent[0]]}, and the train part the reverse: label the parts in one way"
            )
    return [str(name) for name in classes], {
        part: LabelledImages(images, numbered[part]) for part, (images, _) in parts.items()
    }

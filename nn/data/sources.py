"""`load_images`: a whole classification task from a name or a path."""

import os
import re
from collections.abc import Callable, Sequence
from pathlib import Path

from nn.data.datasets import CIFAR10, MNIST, Digits, FashionMNIST
from nn.data.downloads import data_folder
from nn.data.formats import cifar, folders, idx, npz
from nn.data.formats.parts import Contents, entries, part_named
from nn.data.images import as_pair
from nn.data.labelled import ImageData

NAMED: dict[str, Callable[[bool], Digits | MNIST | CIFAR10]] = {
    "digits": Digits,
    "mnist": lambda train: MNIST(data_folder(), train, download=True),
    "fashion-mnist": lambda train: FashionMNIST(data_folder(), train, download=True),
    "cifar10": lambda train: CIFAR10(data_folder(), train, download=True),
}


def load_images(
    source: str | os.PathLike, *, seed: int = 0, size: int | Sequence[int] | None = None
) -> ImageData:
    """Read labelled images into memory, as training and test parts.

    `source` is "digits", "mnist", "fashion-mnist" or "cifar10" (the last three are downloaded once), or the
    path of an `.npz` file or of a folder: of IDX files, of CIFAR batches, or of images by class. Data
    without a test part is split by `seed`. `size` stretches every image to that height and width.
    """
    pair = None if size is None else as_pair(size)
    if isinstance(source, str) and source in NAMED:
        train, test = NAMED[source](True), NAMED[source](False)
        classes, parts = train.classes, {"train": train.labelled_images(), "test": test.labelled_images()}
    else:
        classes, parts = _read_path(Path(source).expanduser(), pair)
    if (labels := parts["train"].labels).min() == labels.max():
        raise ValueError(
            f"{source} has only the class {classes[labels[0]]!r} to train on: a classifier needs at least two"
        )
    if pair:
        parts = {name: part.resized(pair) for name, part in parts.items()}
    return ImageData.from_parts(classes, parts, seed)


def _read_path(path: Path, size: tuple[int, int] | None) -> Contents:
    if not path.exists():
        raise FileNotFoundError(f"no data at {path}: give a path that exists, or one of {', '.join(NAMED)}")
    if path.suffix.lower() == ".npz" and path.is_file():
        return npz.read(path)
    if not path.is_dir():
        raise ValueError(
            f"{path} is not an .npz file: for IDX files, CIFAR batches or images, give their folder"
        )
    # The files may lie a little deeper: in cifar-10-batches-bin, or in torchvision's MNIST/raw.
    children = [child for child in entries(path) if child.is_dir()]
    for candidates in [path], children, [child / "raw" for child in children if (child / "raw").is_dir()]:
        found = [(folder, kind) for folder in candidates for kind in (idx, cifar) if kind.find_files(folder)]
        if len(found) > 1:
            raise ValueError(f"{path} holds several data sets: choose {found[0][0]} or {found[1][0]}")
        if found:
            folder, kind = found[0]
            classes, parts = kind.read(folder)
            if len(parts) == 1:
                beside = [other for other in entries(path) if not folder.is_relative_to(other)]
                _refuse_unread_part([*entries(folder), *beside])
            return classes, parts
    return folders.read(path, size)


def _refuse_unread_part(paths: list[Path]) -> None:
    """A test part under a name that the reader does not know must not give way to a split."""
    for path in paths:
        could_hold_pixels = path.is_dir() or re.search(r"idx|ubyte|batch|\.bin|\.gz", path.name, re.I)
        if could_hold_pixels and part_named(path.name) in ("test", "validation"):
            raise ValueError(
                f"{path} could be a test part: put its files beside the training ones, named like "
                "t10k-images-idx3-ubyte or test_batch.bin, or move it away"
            )

"""NumPy's `.npz`, with the names and layouts that Keras, MedMNIST and scikit-learn users give it."""

import contextlib
import itertools
import math
import re
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from nn.data.depth import WHITES, Depth
from nn.data.formats.parts import PARTS, Contents, check_one_scale, number_classes

KINDS = {
    **dict.fromkeys(["x", "image", "images", "imgs", "data", "inputs", "arr0"], "images"),
    **dict.fromkeys(["y", "label", "labels", "target", "targets", "arr1"], "labels"),
}
OVERSHOOT = 1.5  # resampling and noise push a few pixels past white


def read(path: Path) -> Contents:
    """The data set in arrays named like `x` and `y`, or `x_train`, `y_train`, `x_test` and `y_test`."""
    with _opened(path) as archive:
        stored = archive.files
    names = _find_names(path, stored)
    parts = list(dict.fromkeys(["train", *(part for part, _ in names)]))
    for part in parts:
        for kind in "images", "labels":
            if (part, kind) not in names:
                raise ValueError(
                    f"{path} has no {part} {kind} among {', '.join(stored) or 'its arrays'}: "
                    "name the arrays x and y, or x_train, y_train, x_test and y_test"
                )
    images = [_to_nchw(_load(path, name := names[part, "images"]), f"{path}: {name}") for part in parts]
    if "test" not in parts:
        unread = [name for name in stored if name not in names.values()]
        _refuse_unnamed_part(path, unread, images[0][0].size)
    check_one_scale(path, dict(zip(parts, images, strict=True)))
    labels = [_to_vector(_load(path, name := names[part, "labels"]), f"{path}: {name}") for part in parts]
    pairs = zip(_to_pixels(images), labels, strict=True)
    return number_classes(path, dict(zip(parts, pairs, strict=True)))


def _load(path: Path, name: str) -> np.ndarray:
    """One array. The others may be pickled objects, which are never opened."""
    with _opened(path) as archive:
        return np.asarray(archive[name])


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[np.lib.npyio.NpzFile]:
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file) as archive:
            yield archive
    except (zipfile.BadZipFile, zlib.error, EOFError, ValueError) as error:
        raise ValueError(f"{path} is not a whole .npz file of plain arrays: {error}") from error


def _find_names(path: Path, names: list[str]) -> dict[tuple[str, str], str]:
    """The arrays' names by part and kind, such as `("train", "images")`."""
    found: dict[tuple[str, str], str] = {}
    for name in names:
        word = re.sub(r"[-_ ]", "", name.lower())
        for spelling, part in [("", "train"), *PARTS.items()]:
            if kind := KINDS.get(word.removeprefix(spelling)) or KINDS.get(word.removesuffix(spelling)):
                if found.setdefault((part, kind), name) != name:
                    raise ValueError(
                        f"{path}: both {found[part, kind]} and {name} could be the {part} {kind}"
                    )
                break
    return found


def _refuse_unnamed_part(path: Path, unread: list[str], image_size: int) -> None:
    """Other images with labels of their own would be ignored, for a test part cut from the training one."""
    shapes = {name: shape for name in unread if (shape := _shape(path, name))}
    for images, labels in itertools.permutations(shapes, 2):
        count, *sides = shapes[images]
        are_images = len(sides) > 1 or sides == [image_size]
        if are_images and shapes[labels][0] == count and len(shapes[labels]) <= 2:
            raise ValueError(
                f"{path}: {images} and {labels} could be a test part: "
                "name the arrays x_train, y_train, x_test and y_test, or leave those two out"
            )


def _shape(path: Path, name: str) -> tuple[int, ...]:
    """An array's shape, or () if it cannot be read without unpickling it."""
    with _opened(path) as archive, contextlib.suppress(ValueError):
        return np.shape(archive[name])
    return ()


def _to_nchw(images: np.ndarray, name: str) -> np.ndarray:
    if images.dtype.kind not in "buif" or images.size == 0 or not np.isfinite(images).all():
        raise ValueError(f"{name} must hold pixels, all of them finite numbers")
    if images.ndim == 2 and (side := math.isqrt(images.shape[1])) ** 2 == images.shape[1]:
        return images.reshape(-1, 1, side, side)
    if images.ndim == 3:
        return images[:, None]
    if images.ndim == 4 and images.shape[1] != images.shape[3]:  # the shorter axis holds the channels
        return images if images.shape[1] < images.shape[3] else images.transpose(0, 3, 1, 2)
    raise ValueError(
        f"{name} has shape {images.shape}; images are (N, H, W), flattened squares, "
        "or (N, C, H, W) or (N, H, W, C) with fewer channels than pixels on a side"
    )


def _to_pixels(parts: list[np.ndarray]) -> list[np.ndarray]:
    """uint8 where that loses nothing, else float32 from 0 to 1. The first part sets the scale."""
    low, high = float(parts[0].min()), float(parts[0].max())
    if high > 1 and all(np.array_equal(part, part.clip(0, np.uint8(255)).astype(np.uint8)) for part in parts):
        return [np.ascontiguousarray(part, np.uint8) for part in parts]
    if low >= 0:
        white = next((white for white in WHITES if high <= OVERSHOOT * white), None)
        low, high = 0, high if white is None or Depth(white, high).is_dim else white
    return [np.ascontiguousarray((part.astype(np.float32) - low) / (high - low or 1)) for part in parts]


def _to_vector(labels: np.ndarray, name: str) -> np.ndarray:
    if labels.dtype.kind not in "buifSU":
        raise ValueError(f"{name} must hold whole numbers or class names, not {labels.dtype}")
    if labels.ndim == 2 and labels.shape[1] == 1:
        labels = labels[:, 0]
    elif labels.ndim == 2 and np.isin(labels, (0, 1)).all() and (labels.sum(1) == 1).all():
        labels = labels.argmax(1)
    if labels.ndim != 1:
        raise ValueError(f"{name} has shape {labels.shape}; labels are one class per image, or one-hot rows")
    if labels.dtype.kind in "SU":
        return labels if labels.dtype.kind == "U" else np.char.decode(labels, "utf-8", "backslashreplace")
    if not np.isfinite(labels).all() or (labels != labels.astype(np.int64)).any():
        raise ValueError(f"{name} must hold whole numbers or class names")
    return labels.astype(np.int64)

"""A folder of image files for each class, perhaps under `train`, `test` and `val`."""

import itertools
import os
import re
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

import autograd as ag
from nn.data.depth import Depth
from nn.data.formats.parts import PART_WORD, PARTS, Contents, entries, is_stray, part_named
from nn.data.images import EXTENSIONS, image_size, open_with_depth, refuse_dim, to_planes
from nn.data.labelled import LabelledImages

LONGEST_SIDE = 64  # what a CPU trains on in reasonable time
SIZES_SAMPLED = 200


def is_image_file(path: str) -> bool:
    """Whether the name ends like an image's, in any case."""
    return path.lower().endswith(EXTENSIONS)


def find_classes(root: Path) -> dict[str, list[str]]:
    """Each subfolder's name and the images in it, at any depth. Both are sorted."""
    return {folder.name: files_under(folder, is_image_file) for folder in entries(root) if folder.is_dir()}


def files_under(folder: Path, is_wanted: Callable[[str], bool]) -> list[str]:
    """The wanted files at any depth, sorted, without the strays."""

    def fail(error: OSError) -> None:
        raise error

    files, seen = [], set()
    for parent, folders, names in os.walk(folder, onerror=fail, followlinks=True):
        seen.add(os.path.realpath(parent))  # a link may lead back up
        folders[:] = sorted(
            name
            for name in folders
            if not is_stray(name) and os.path.realpath(Path(parent, name)) not in seen
        )
        files += [os.path.join(parent, name) for name in sorted(names) if not is_stray(name)]
    return list(filter(is_wanted, files))


def read(root: Path, size: tuple[int, int] | None = None) -> Contents:
    """All the images, stretched to `size`, and with one channel if all are grey.

    The default size is the training images' median, scaled down to at most `LONGEST_SIDE`.
    """
    files = _find_parts(root)
    classes = list(files["train"])
    size = size or _usual_size([path for paths in files["train"].values() for path in paths])
    parts = {part: _read_part(by_class, classes, size) for part, by_class in files.items()}
    if all((part.images == part.images[:, :1]).all() for part in parts.values()):
        parts = {name: LabelledImages(part.images[:, :1].copy(), part.labels) for name, part in parts.items()}
    return classes, parts


def _find_parts(root: Path) -> dict[str, dict[str, list[str]]]:
    """The image files by part and class."""
    root = _unwrapped(root)
    named = {path: part for path in entries(root) if path.is_dir() and (part := part_named(path.name))}
    labelled = {path: by_class for path in named if (by_class := _filled_classes(_unwrapped(path)))}
    folders = {
        part: _the_one([path for path in labelled if named[path] == part], part)
        for part in dict.fromkeys(named[path] for path in labelled)
    }
    if "train" not in folders:
        return {"train": _classes_without_parts(root, named)}
    if len(folders) == 1 and (others := [name for name in _filled_classes(root) if root / name not in named]):
        raise ValueError(
            f"{folders['train']} could be the training part, or a class beside {others[0]}: "
            "give that folder itself, or rename it"
        )
    # Unlabelled test images are passed over only if a validation part can take their place.
    for path in named if len(folders) == 1 else ():
        if named[path] != "train" and files_under(path, is_image_file):
            raise ValueError(f"{path} must hold one folder of images for each class, or be moved away")
    for folder in folders.values():
        if unknown := sorted(labelled[folder].keys() - labelled[folders["train"]].keys()):
            raise ValueError(f"{folder} has the class {unknown[0]!r}, which {folders['train']} lacks")
    return {part: labelled[folder] for part, folder in folders.items()}


def _unwrapped(folder: Path) -> Path:
    """`photos/photos` if `photos` holds no other folder, as after unpacking an archive into its own name."""
    inner = folder / folder.name
    return inner if [path for path in entries(folder) if path.is_dir()] == [inner] else folder


def _the_one(folders: list[Path], part: str) -> Path:
    first, *others = [folder for folder in folders if folder.name.lower() in PARTS] or folders
    if others:
        raise ValueError(f"{first.parent}: both {first.name} and {others[0].name} could be the {part} part")
    return first


def _classes_without_parts(root: Path, named: dict[Path, str]) -> dict[str, list[str]]:
    """A class may well be called "train" or "test tube", but a folder for each part is no class."""
    classes = _filled_classes(root)
    if not classes:
        raise ValueError(f"{root} holds no IDX files, no CIFAR batches and no folders of images by class")
    only_parts = all(root / name in named for name in classes)
    parts = {part: path for path, part in named.items() if only_parts or path.name.lower() in PARTS}
    if "train" in parts and len(parts) > 1:
        raise ValueError(f"{parts['train']} must hold one folder of images for each class")
    for name in classes:
        word = PART_WORD.fullmatch(re.sub("[^a-z]", "", name.lower()))
        if word and word[1] in ("test", "testing", "val", "validation"):  # "valid" and "train" are things too
            raise ValueError(
                f"{root / name} could be a part or a class: rename it, or use train/CLASS and test/CLASS"
            )
    _refuse_nested_classes(root, classes)
    return classes


def _refuse_nested_classes(root: Path, classes: dict[str, list[str]]) -> None:
    """Folders that repeat their neighbours' names one level down may be parts, whatever they are called."""
    inside = {root / name: set(_filled_classes(_unwrapped(root / name))) for name in classes}
    # One name, such as "images", is no set of classes.
    levels = {root: set(classes)} | {folder: names for folder, names in inside.items() if len(names) > 1}
    for first, second in itertools.combinations(levels, 2):
        if len(shared := sorted(levels[first] & levels[second])) > 1:
            raise ValueError(
                f"{first} and {second} both hold {shared[0]} and {shared[1]}, so the classes are in doubt: "
                "use train/CLASS and test/CLASS, or put each class's images right in its folder"
            )


def _filled_classes(folder: Path) -> dict[str, list[str]]:
    return {name: paths for name, paths in find_classes(folder).items() if paths}


def _usual_size(paths: list[str]) -> tuple[int, int]:
    sample = paths[:: max(1, len(paths) // SIZES_SAMPLED)]
    median = np.median([image_size(path) for path in sample], axis=0)
    height, width = (max(1, round(side)) for side in median * min(1, LONGEST_SIDE / median.max()))
    return height, width


def _read_part(by_class: dict[str, list[str]], classes: list[str], size: tuple[int, int]) -> LabelledImages:
    paths = [path for paths in by_class.values() for path in paths]
    images = np.empty((len(paths), 3, *size), np.uint8)

    def read_one(number: int) -> Depth | None:
        image, depth = open_with_depth(paths[number], size)
        images[number] = to_planes(image)
        return depth

    with ThreadPoolExecutor(ag.get_num_threads()) as pool:  # Pillow decodes without the GIL
        found = zip(paths, pool.map(read_one, range(len(paths))), strict=True)
        _check_depths({path: depth for path, depth in found if depth and depth.brightest > 0})
    labels = np.repeat(
        [classes.index(name) for name in by_class], [len(paths) for paths in by_class.values()]
    )
    return LabelledImages(images, labels.astype(np.int64))


def _check_depths(depths: dict[str, Depth]) -> None:
    """The deep files of a part must share one scale. A dim one is just dark, if another is bright."""
    by_white = {depth.white: path for path, depth in depths.items()}
    if len(by_white) > 1:
        (white, path), (other_white, other), *_ = by_white.items()
        raise ValueError(
            f"white seems to be {white} in {path}, but {other_white} in {other}: save the images with 8 bits"
        )
    if depths:
        brightest = max(depths, key=lambda path: depths[path].brightest)
        refuse_dim(brightest, depths[brightest])

"""IDX, the format of MNIST: two zero bytes, a type, a rank, big-endian sizes, then the data."""

import gzip
import math
import re
import zlib
from pathlib import Path

import numpy as np

from nn.data.formats.parts import PARTS, Contents, check_one_scale, entries, number_classes

NAME = re.compile(rf"(?:^|[-_.])({'|'.join(PARTS)})[-_.](images|labels)[-_.]idx\d[-_.]ubyte(?:\.gz)?$", re.I)
UNSIGNED_BYTES = b"\0\0\x08"
GZIP = b"\x1f\x8b"


def read_array(path: Path, rank: int) -> np.ndarray:
    """The uint8 array of `rank` dimensions in one IDX file, gzipped or not."""
    content = path.read_bytes()
    if content.startswith(GZIP):  # not by name: browsers unpack a download and keep its ".gz"
        try:
            content = gzip.decompress(content)
        except (OSError, EOFError, zlib.error) as error:
            raise ValueError(f"{path} is truncated or damaged: {error}") from error
    header = 4 + 4 * rank
    if len(content) < header:
        raise ValueError(f"{path} is truncated: it has only {len(content)} bytes")
    if content[:4] != UNSIGNED_BYTES + bytes([rank]):
        raise ValueError(
            f"{path} is not an IDX file of {'labels' if rank == 1 else 'images'} in unsigned bytes"
        )
    shape = np.frombuffer(content, ">u4", rank, 4).tolist()
    if (found := len(content) - header) != (promised := math.prod(shape)):
        problem = "truncated" if found < promised else "too long"
        raise ValueError(
            f"{path} is {problem}: its header promises {promised} bytes of data, and it has {found}"
        )
    return np.frombuffer(content, np.uint8, offset=header).reshape(shape).copy()


def read_pair(images_file: Path, labels_file: Path) -> tuple[np.ndarray, np.ndarray]:
    """Images (N, 1, H, W) and their labels (N,)."""
    images, labels = read_array(images_file, 3), read_array(labels_file, 1)
    if len(images) != len(labels):
        raise ValueError(
            f"{images_file} has {len(images)} images, but {labels_file} has {len(labels)} labels"
        )
    return images[:, None], labels.astype(np.int64)


def find_files(folder: Path) -> dict[tuple[str, str], Path]:
    """A folder's IDX files by part and kind, such as `("train", "images")`."""
    files: dict[tuple[str, str], Path] = {}
    for path in entries(folder):
        if path.is_file() and (match := NAME.search(path.name)):
            first = files.setdefault((PARTS[match[1].lower()], match[2].lower()), path)
            if path.name.removesuffix(".gz") != first.name.removesuffix(".gz"):
                raise ValueError(
                    f"{folder} holds both {first.name} and {path.name}: keep one data set to a folder"
                )
    return files


def read(folder: Path) -> Contents:
    """The data set in a folder of files named like `train-images-idx3-ubyte.gz`."""
    files, parts = find_files(folder), {}
    for part in dict.fromkeys(["train", *(part for part, _ in files)]):
        for kind, rank in ("images", 3), ("labels", 1):
            if (part, kind) not in files:
                name = f"{'t10k' if part == 'test' else part}-{kind}-idx{rank}-ubyte"
                raise FileNotFoundError(f"{folder} lacks the {part} {kind}: no {name} or {name}.gz")
        parts[part] = read_pair(files[part, "images"], files[part, "labels"])
    check_one_scale(folder, {part: images for part, (images, _) in parts.items()})
    return number_classes(folder, parts)

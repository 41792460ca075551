"""CIFAR-10's binary batches: records of one label byte, then the red, green and blue planes."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np

from nn.data.formats.parts import Contents, entries
from nn.data.labelled import LabelledImages

TRAIN_FILES = [f"data_batch_{number}.bin" for number in range(1, 6)]
TEST_FILE = "test_batch.bin"
NAMES_FILE = "batches.meta.txt"
RECORD = np.dtype([("label", np.uint8), ("image", np.uint8, (3, 32, 32))])


def find_files(folder: Path) -> list[Path]:
    """A folder's training batches."""
    if (folder / "data_batch_1").is_file():
        raise ValueError(
            f"{folder} holds CIFAR's Python version, whose pickles can run code: get the binary one"
        )
    return [path for path in entries(folder) if path.match("data_batch_*.bin")]


def read_classes(folder: Path) -> list[str]:
    """The class names in `batches.meta.txt`, or "0" to "9" if there is no such file."""
    if not (folder / NAMES_FILE).exists():
        return [str(label) for label in range(10)]
    try:
        lines = (folder / NAMES_FILE).read_text("utf-8-sig").splitlines()
    except UnicodeDecodeError:
        raise ValueError(f"{folder / NAMES_FILE} is not UTF-8 text") from None
    if not (names := [line.strip() for line in lines if line.strip()]):
        raise ValueError(f"{folder / NAMES_FILE} is empty: it should name one class on each line")
    return names


def read_batches(files: Iterable[Path], class_count: int) -> LabelledImages:
    """The records of several files, end to end."""
    batches = []
    for path in files:
        content = path.read_bytes()
        if not content or len(content) % RECORD.itemsize:
            raise ValueError(
                f"{path} is truncated: {len(content)} bytes are not whole records of {RECORD.itemsize}"
            )
        batches.append(np.frombuffer(content, RECORD))
        if (label := batches[-1]["label"].max()) >= class_count:
            raise ValueError(f"{path} has the label {label}, but there are only {class_count} classes")
    images, labels = (np.concatenate([batch[field] for batch in batches]) for field in ("image", "label"))
    return LabelledImages(images, labels.astype(np.int64))


def read(folder: Path) -> Contents:
    """The data set in a folder of `data_batch_1.bin` and on, and perhaps `test_batch.bin`."""
    classes = read_classes(folder)
    # By number, so that a gap in the numbers is a missing file.
    files = [folder / f"data_batch_{number + 1}.bin" for number in range(len(find_files(folder)))]
    parts = {"train": read_batches(files, len(classes))}
    if (folder / TEST_FILE).exists():
        parts["test"] = read_batches([folder / TEST_FILE], len(classes))
    return classes, parts

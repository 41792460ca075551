"""Small data sets on disk, written straight from each format's description."""

import gzip
import struct

import numpy as np
from PIL import Image


def stripes(count, size=8, classes=3, seed=0):
    """Noisy grey images whose class is the position of a bright stripe, and their labels."""
    images = np.random.default_rng(seed).integers(0, 60, (count, size, size), np.uint8)
    labels = (np.arange(count) % classes).astype(np.uint8)
    for image, label in zip(images, labels, strict=True):
        image[label * size // classes : (label + 1) * size // classes] += 190
    return images, labels


def idx_bytes(array):
    return struct.pack(f">HBB{array.ndim}I", 0, 8, array.ndim, *array.shape) + array.tobytes()


def write_idx_folder(folder, train=30, test=12, size=8, suffix=".gz"):
    folder.mkdir(parents=True, exist_ok=True)
    parts = {"train": stripes(train, size), "t10k": stripes(test, size, seed=1)}
    for part, (images, labels) in parts.items():
        for name, array in ("images-idx3", images), ("labels-idx1", labels):
            content = gzip.compress(idx_bytes(array)) if suffix else idx_bytes(array)
            (folder / f"{part}-{name}-ubyte{suffix}").write_bytes(content)
    return parts


def write_cifar_folder(folder):
    """Six batches of four records. Returns all the images and labels; the last four are the test batch."""
    folder.mkdir(parents=True)
    images = np.random.default_rng(0).integers(0, 256, (24, 3, 32, 32), np.uint8)
    labels = np.arange(24) % 3
    records = [bytes([label]) + image.tobytes() for image, label in zip(images, labels, strict=True)]
    for number, name in enumerate([*(f"data_batch_{n}.bin" for n in range(1, 6)), "test_batch.bin"]):
        (folder / name).write_bytes(b"".join(records[4 * number : 4 * number + 4]))
    (folder / "batches.meta.txt").write_text("airplane\nautomobile\nbird\n\n")
    return images, labels


def write_image(path, pixels, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    (pixels if isinstance(pixels, Image.Image) else Image.fromarray(pixels)).save(path, **options)
    return path


def write_image_folder(folder, count=15, names=("top", "middle", "bottom"), size=8, seed=0):
    images, labels = stripes(count, size, len(names), seed)
    for number, (image, label) in enumerate(zip(images, labels, strict=True)):
        write_image(folder / names[label] / f"{number:03}.png", image)
    return folder

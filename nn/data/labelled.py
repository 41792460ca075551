"""Labelled images in memory: what every reader returns."""

import dataclasses
from collections.abc import Sequence

import numpy as np

import autograd as ag
from nn.data.dataset import Dataset
from nn.data.images import resize_batch, to_unit_range

TEST_FRACTION = 0.2


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class LabelledImages(Dataset):
    """A data set of `images` (N, C, H, W), in uint8 or in float32 from 0 to 1, and int64 `labels` (N,)."""

    images: np.ndarray
    labels: np.ndarray

    def __len__(self) -> int:
        return len(self.labels)

    def __repr__(self) -> str:
        return f"LabelledImages({self.images.dtype} {self.images.shape})"

    def __getitem__(self, index: int) -> tuple[ag.Tensor, int]:
        return ag.tensor(self.images[index]), int(self.labels[index])

    def _numbagrad_batch(self, indices: Sequence[int]) -> list[ag.Tensor]:
        return [
            ag.from_numpy(array.take(np.asarray(indices, np.int64), 0))
            for array in (self.images, self.labels)
        ]

    def tensors(self) -> tuple[ag.Tensor, ag.Tensor]:
        """All the images, in float32 from 0 to 1, and all the labels."""
        return ag.from_numpy(to_unit_range(self.images)), ag.tensor(self.labels)

    def resized(self, size: tuple[int, int]) -> "LabelledImages":
        """The same images, stretched to `(height, width)`."""
        return LabelledImages(resize_batch(self.images, size), self.labels)

    def split(self, fraction: float, seed: int) -> tuple["LabelledImages", "LabelledImages"]:
        """`(rest, held_out)`, where `held_out` has `fraction` of each class, chosen by `seed`.

        A class gives at least one image and keeps at least one. A class of one image keeps it.
        """
        rng = np.random.default_rng(seed)
        held = np.zeros(len(self), bool)
        by_class = np.argsort(self.labels, kind="stable")
        for members in np.split(by_class, np.cumsum(np.bincount(self.labels))[:-1]):
            count = min(max(round(fraction * len(members)), 1), len(members) - 1)
            held[rng.permutation(members)[:count]] = True
        if not held.any():
            raise ValueError("too few images to hold some out: no class has two")
        rest, held_out = (
            LabelledImages(self.images[chosen], self.labels[chosen]) for chosen in (~held, held)
        )
        return rest, held_out

    def mean_and_std(self) -> tuple[list[float], list[float]]:
        """Each channel's mean and standard deviation, on the scale 0..1. A constant channel has std 1."""
        sums = np.zeros((2, self.images.shape[1]))
        for start in range(0, len(self), 256):
            pixels = to_unit_range(self.images[start : start + 256]).astype(np.float64)
            sums += pixels.sum((0, 2, 3)), np.einsum("nchw,nchw->c", pixels, pixels)
        mean, mean_square = sums / self.images[:, 0].size
        std = np.sqrt(np.maximum(mean_square - mean**2, 0))
        return mean.tolist(), np.where(std > 1e-6, std, 1.0).tolist()


@dataclasses.dataclass(frozen=True)
class ImageData:
    """A classification task: its parts, and the name of the class that each label stands for."""

    classes: list[str]
    train: LabelledImages
    test: LabelledImages
    validation: LabelledImages | None = None

    @classmethod
    def from_parts(cls, classes: Sequence[str], parts: dict[str, LabelledImages], seed: int) -> "ImageData":
        """Join "train", "test" and "validation". With no test part, the validation part serves as one.

        With neither, a fifth of each class is held out by `seed`.
        """
        parts = dict(parts)
        if "test" not in parts and "validation" in parts:
            parts["test"] = parts.pop("validation")
        if "test" not in parts:
            parts["train"], parts["test"] = parts["train"].split(TEST_FRACTION, seed)
        return cls(list(classes), **parts)

"""How an image becomes a model's input. Training and `predict` share it, through run.json."""

import dataclasses
import math
from collections.abc import Sequence

import numpy as np

import autograd as ag
from nn.data import LabelledImages, augment, read_image
from nn.data.images import resize_batch


@dataclasses.dataclass(frozen=True)
class Preprocessing:
    """Stretch to the data's `image_size`, scale up to the model's `input_size`, and normalise."""

    channels: int
    image_size: Sequence[int]
    input_size: Sequence[int]
    mean: list[float]
    std: list[float]

    def __post_init__(self) -> None:
        sizes = [self.channels, *self.image_size, *self.input_size]
        if len(sizes) != 5 or not all(isinstance(size, int) and size > 0 for size in sizes):
            raise ValueError("channels, image_size and input_size must be whole numbers above 0")
        if not all(isinstance(value, int | float) and math.isfinite(value) for value in self.mean + self.std):
            raise ValueError("mean and std must be finite numbers")

    @classmethod
    def suited_to(cls, train: LabelledImages, smallest_side: int) -> "Preprocessing":
        """For these training images, and a model that needs `smallest_side` pixels."""
        _, channels, *size = train.images.shape
        enlarged = [max(side, math.ceil(side * smallest_side / min(size))) for side in size]
        return cls(channels, size, enlarged, *train.mean_and_std())

    @property
    def input_shape(self) -> tuple[int, int, int]:
        """The model's (channels, height, width)."""
        return self.channels, self.input_size[0], self.input_size[1]

    def normalize(self) -> augment.Normalize:
        """The last step, which takes batches of `input_size`."""
        return augment.Normalize(self.mean, self.std)

    def read(self, paths: Sequence[str]) -> ag.Tensor:
        """Image files as a batch for the model."""
        if self.channels not in (1, 3):
            raise ValueError(f"this model takes {self.channels} channels, and an image file gives 1 or 3")
        height, width = self.image_size
        images = np.stack([read_image(path, (height, width), grey=self.channels == 1) for path in paths])
        return self.normalize()(resize_batch(images, self.input_shape[1:]))

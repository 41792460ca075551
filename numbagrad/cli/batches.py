"""The batches of a run: the same images, changed in the same ways, on any number of ranks."""

from collections.abc import Iterator

import autograd as ag
from nn import parallel
from nn.data import GlobalBatchSampler, LabelledImages
from nn.data.augment import Augmented
from nn.data.dataset import fetch_batch
from numbagrad.cli.run_folder import Run


class Batches:
    """This rank's share of each batch, ready for the model. Training batches are shuffled and augmented.

    Every rank augments the whole batch, while it is still in bytes, and so draws the same random numbers.
    """

    def __init__(self, run: Run, part: LabelledImages, training: bool = False) -> None:
        settings, size = run.settings, run.preprocessing.input_shape[1:]
        steps = settings.make_augmentation(min(size)) if training else []
        # `fit` tells `batch_sampler` the epoch, and keeps `generator` in the checkpoint.
        self.batch_sampler = GlobalBatchSampler(
            part, settings.batch_size, shuffle=training, seed=settings.seed, num_replicas=1, rank=0
        )
        self.generator = ag.Generator().manual_seed(settings.seed + 1)  # not the stream of the first weights
        self.images = Augmented(part.resized(size), *steps, generator=self.generator)
        self.normalize = run.preprocessing.normalize()

    def __len__(self) -> int:
        return len(self.batch_sampler)

    def __iter__(self) -> Iterator[tuple[ag.Tensor, ag.Tensor]]:
        for indices in self.batch_sampler:
            images, labels = map(parallel.share_of, fetch_batch(self.images, indices))
            yield self.normalize(images), labels

    def example(self) -> tuple[ag.Tensor, ag.Tensor]:
        """The first batch, whole."""
        images, labels = fetch_batch(self.images, next(iter(self.batch_sampler)))
        return self.normalize(images), labels

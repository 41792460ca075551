import random
import shutil
from pathlib import Path

import numpy as np
import pytest

import autograd as ag
import nn
import nn.functional as F
import optim
from nn import data
from nn.training import fit
from tests.test_nn.test_training import stored


def test_a_checkpoint_of_release_0_1_0_goes_on_as_it_did_there(tmp_path):
    path = shutil.copy(Path(__file__).with_name("checkpoint-0.1.0.safetensors"), tmp_path)
    assert stored.run(2, path).column("epoch") == [1, 2]
    losses = stored.run(4, path).column("train_loss")
    assert losses == pytest.approx([0.704124, 0.625443, 0.624276, 0.570523], rel=1e-4)


class Noisy(data.Dataset):
    def __init__(self, source):
        self.sources = {"noise": [source]}

    def __len__(self):
        return 5

    def __getitem__(self, index):
        (source,) = self.sources["noise"]
        if isinstance(source, ag.Generator):
            return ag.randn(1, generator=source), ag.ones(1) * index
        # These draw two numbers at a time, and keep the second.
        noise = source.gauss(0, 1) if hasattr(source, "gauss") else source.normal()
        return ag.tensor([float(noise)]), ag.ones(1) * index


def noisy_run(source, epochs, **options):
    for seed in ag.manual_seed, np.random.seed, random.seed:
        seed(0)
    examples, model = data.Subset(Noisy(source), range(5)), nn.Linear(1, 1)
    loader = data.DataLoader(examples, 2, sampler=data.RandomSampler(examples, generator=ag.Generator()))
    fit(model, optim.SGD(model.parameters(), lr=0.1), loader, F.mse_loss, epochs=epochs, **options)
    return model.weight.item()


SOURCES = {
    "np.random": lambda: np.random,
    "random": lambda: random,
    "default_rng": lambda: np.random.default_rng(0),
    "Philox": lambda: np.random.Generator(np.random.Philox(0)),
    "RandomState": lambda: np.random.RandomState(0),
    "Random": lambda: random.Random(0),
    "Generator": ag.Generator,
}


@pytest.mark.parametrize("name", SOURCES)
def test_a_resumed_run_continues_the_random_streams(tmp_path, name):
    noisy_run(SOURCES[name](), 1, checkpoint=tmp_path / "c")
    resumed = noisy_run(SOURCES[name](), 3, checkpoint=tmp_path / "c", resume=True)
    assert resumed == noisy_run(SOURCES[name](), 3)


def test_it_continues_after_what_on_epoch_drew(tmp_path):
    options = {"on_epoch": lambda history: np.random.rand(3)}
    noisy_run(np.random, 1, checkpoint=tmp_path / "c", **options)
    resumed = noisy_run(np.random, 2, checkpoint=tmp_path / "c", resume=True, **options)
    assert resumed == noisy_run(np.random, 2, **options)


def test_a_checkpoint_in_use_refuses_a_second_run(tmp_path):
    def intrude(history):
        with pytest.raises(BlockingIOError, match="first is in use"):
            noisy_run(random, 9, checkpoint=tmp_path / "first", resume=True)
        noisy_run(random, 1, checkpoint=tmp_path / "second")

    noisy_run(random, 1, checkpoint=tmp_path / "first", on_epoch=intrude)
    assert len(ag.load(tmp_path / "first")["history"]) == 1
    assert sorted(path.name for path in tmp_path.iterdir()) == ["first", "second"]

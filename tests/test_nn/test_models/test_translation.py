"""CycleGAN's networks, losses and pool."""

import pytest

import autograd as ag
import nn
from nn import models


def count(model):
    return sum(parameter.numel() for parameter in model.parameters())


def test_the_papers_layers():
    def weights(*layers):
        return sum((inputs * side**2 + 1) * outputs for inputs, outputs, side in layers)

    ends = weights((3, 64, 7), (64, 128, 3), (128, 256, 3), (256, 128, 3), (128, 64, 3), (64, 3, 7))
    assert count(models.residual_generator(blocks=1)) == ends + 2 * weights((256, 256, 3))
    patches = weights((3, 64, 4), (64, 128, 4), (128, 256, 4), (256, 512, 4), (512, 1, 4))
    assert count(models.patch_discriminator()) == patches


@pytest.mark.parametrize(("halvings", "side"), [(1, 16), (2, 34), (3, 70)])
def test_a_scores_patch(halvings, side):
    reach = 1
    for layer in reversed(list(models.patch_discriminator(1, 1 / 64, halvings))):
        if isinstance(layer, nn.Conv2d):
            reach = (reach - 1) * layer.stride[0] + layer.kernel_size[0]
    assert reach == side


class Scale(nn.Module):
    def __init__(self, factor):
        super().__init__()
        self.factor = nn.Parameter(ag.tensor(float(factor)))

    def forward(self, x):
        return self.factor * x


def test_the_losses_of_networks_that_only_scale():
    model, a, b = models.CycleGAN(*map(Scale, [2.0, 3, 5, 7])), ag.ones(2), -2 * ag.ones(2)
    fakes = model(a, b)  # -4 and 3
    losses = {name: loss.item() for name, loss in model.generator_losses(a, b, *fakes).items()}
    assert losses == {"adversarial": 21**2 + 20**2, "cycle": 10 * (5 + 10), "identity": 5 * (1 + 4)}
    assert "identity" not in model.generator_losses(a, b, *fakes, identity=0)
    loss = model.discriminator_loss(a, b, *fakes)
    assert loss.item() == (4**2 + 20**2 + 15**2 + 21**2) / 2
    loss.backward()
    assert all(parameter.grad is None for parameter in model.generator_parameters())
    assert all(parameter.grad for parameter in model.discriminator_parameters())


def test_a_generator_keeps_the_shape():
    x = ag.randn(1, 2, 8, 6)
    assert models.cyclegan(2, 1 / 32, blocks=1, halvings=1, patch_halvings=1).to_a(x).shape == x.shape


def test_the_pool_swaps_half_and_loses_nothing():
    ag.manual_seed(0)
    pool, batch, given = models.ImagePool(10), ag.zeros(4, 1), []
    for numbers in ag.arange(400.0).reshape(100, 4, 1):
        given += pool(batch.copy_(numbers)).flatten().tolist()
    assert given[:10] == list(range(10)) and len(pool.images) == 10
    assert sum(x != i for i, x in enumerate(given)) == pytest.approx(195, abs=35)
    assert sorted(given[10:] + [x.item() for x in pool.images]) == list(range(400))


@pytest.mark.parametrize("size", [0, 2])
def test_the_pool_detaches(size):
    assert not models.ImagePool(size)(ag.ones(3, 1, requires_grad=True)).requires_grad

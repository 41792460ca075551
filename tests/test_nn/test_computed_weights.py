"""Parametrized, normalised and lazy weights. `tests/peer` compares them with PyTorch's."""

import copy
import pickle

import numpy as np
import pytest

import autograd as ag
import nn
import optim
from nn.utils import parametrizations, parametrize

NORMS = (
    nn.utils.weight_norm,
    nn.utils.spectral_norm,
    parametrizations.weight_norm,
    parametrizations.spectral_norm,
)


@pytest.mark.parametrize("norm", NORMS[1::2])
def test_the_largest_singular_value_becomes_one(norm):
    ag.manual_seed(0)
    layer = norm(nn.Linear(5, 4, dtype=ag.float64), n_power_iterations=60)
    layer(ag.ones(5, dtype=ag.float64))
    assert np.linalg.norm(layer.weight.detach().numpy(), 2) == pytest.approx(1)


@pytest.mark.parametrize("norm", NORMS)
@pytest.mark.parametrize(
    "make", [lambda ps: optim.Muon(ps[-1:], 0.1), optim.ASGD, optim.Rprop, optim.Adafactor]
)
def test_a_compiled_step_trains_alike(norm, make):
    results = []
    for wrap in lambda step: step, ag.compile:
        ag.manual_seed(0)
        layer, x = norm(nn.Linear(3, 2)), ag.randn(4, 3)
        optimizer = make(list(layer.parameters()))

        @wrap
        def step(x, layer=layer, optimizer=optimizer):
            layer.zero_grad()
            layer(x).tanh().sum().backward()
            optimizer.step()

        for _ in range(5):
            step(x)
        results.append(nn.utils.parameters_to_vector(layer.state_dict().values()).numpy())
    np.testing.assert_allclose(*results, rtol=1e-4, atol=1e-6)


def test_copies_and_pickles_are_on_their_own():
    layer, x = parametrizations.weight_norm(nn.Linear(3, 2)), ag.randn(3)
    twins = copy.deepcopy(layer), pickle.loads(pickle.dumps(layer))
    parametrize.remove_parametrizations(layer, "weight")
    assert type(layer) is nn.Linear
    assert all(parametrize.is_parametrized(twin, "weight") and twin(x).allclose(layer(x)) for twin in twins)


def test_weights_of_the_older_weight_norm_load_into_the_newer():
    older, newer, x = nn.utils.weight_norm(nn.Linear(3, 2)), NORMS[2](nn.Linear(3, 2)), ag.randn(3)
    newer.load_state_dict(older.state_dict())
    assert newer(x).equal(older(x))


def test_an_optimizer_may_hold_a_lazy_layers_parameters():
    model = copy.deepcopy(
        nn.Sequential(nn.LazyConv2d(2, 3), nn.LazyBatchNorm2d(), nn.Flatten(), nn.LazyLinear(1))
    )
    optimizer = optim.SGD(model.parameters(), 1.0)
    model(ag.randn(2, 5, 4, 4)).sum().backward()
    before = model[3].bias.item()
    optimizer.step()
    assert (model[0].in_channels, model[3].in_features, model[3].bias.item()) == (
        5,
        8,
        pytest.approx(before - 2),
    )


def test_a_failed_load_leaves_a_layer_lazy():
    layer = nn.LazyLinear(2)
    with pytest.raises(RuntimeError, match="Missing"):
        layer.load_state_dict({"weight": ag.ones(2, 3)})
    assert layer(ag.ones(7)).shape == (2,)
    layer = nn.LazyLinear(2)
    layer.load_state_dict(nn.Linear(3, 2).state_dict())
    with pytest.raises(RuntimeError, match=r"do not fit an input of shape \(7,\)"):
        layer(ag.ones(7))

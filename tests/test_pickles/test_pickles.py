"""What release 0.1.0 pickled opens whole, and computes what it computed there."""

import lzma
import pickle
from pathlib import Path

import numpy as np
import pytest

import autograd as ag
from tests.test_pickles import samples

STORED = pickle.loads(lzma.decompress(Path(__file__).with_name("0.1.0.pickle.xz").read_bytes()))


def opened(kind, name):
    pickled, expected = STORED[kind][name]
    return pickle.loads(pickled), expected


def assert_close(arrays, expected, name):
    for array, wanted in zip(arrays, expected, strict=True):
        np.testing.assert_allclose(array, wanted, rtol=1e-3, atol=1e-5, err_msg=name, strict=True)


@pytest.mark.parametrize("name", STORED["tensors"])
def test_tensors_and_values(name):
    tensor, expected = opened("tensors", name)
    assert samples.use_tensor(tensor) == expected
    if expected["wants gradient"]:
        (3 * tensor if name == "value" else (3 * tensor).sum()).backward()
        assert np.all(np.asarray(tensor.grad) == 3)


@pytest.mark.parametrize("name", STORED["modules"])
def test_modules(name):
    (module, shapes), expected = opened("modules", name)
    found = samples.use_module(module, shapes)
    assert list(found) == list(expected)
    for key in expected:
        assert_close(found[key], expected[key], key)
    module.train().double().load_state_dict(module.state_dict())
    assert repr(pickle.loads(pickle.dumps(module))) == repr(module)


@pytest.mark.parametrize("name", STORED["trainings"])
def test_optimizers_and_schedulers_go_on(name):
    pair, expected = opened("trainings", name)
    assert_close(samples.train(*pair), expected, name)


@pytest.mark.parametrize("name", STORED["states"])
def test_their_state_dicts_go_on(name):
    (values, *states), expected = opened("states", name)
    pair = samples.trainings()[name]
    for parameter, value in zip(pair[0].param_groups[0]["params"], values, strict=True):
        parameter.data = ag.tensor(value)
    for holder, state in zip(pair, states, strict=True):
        holder.load_state_dict(state)
    assert_close(samples.train(*pair), expected, name)

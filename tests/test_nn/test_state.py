import copy

import numpy as np
import pytest

import autograd as ag
import nn
from tests.test_nn.test_module import Holder, scalar, unit


def values(model):
    return {name: tensor.tolist() for name, tensor in model.state_dict().items()}


def build():
    return nn.Sequential(nn.Conv2d(2, 3, 2), nn.BatchNorm2d(3))


def test_loading_copies_into_the_same_parameters():
    source, target = build(), build()
    source(ag.randn(2, 2, 3, 3))
    weight, expected = target[0].weight, values(source)
    keys = target.load_state_dict({name: tensor.numpy() for name, tensor in source.state_dict().items()})
    source.state_dict()["0.weight"].zero_()
    assert not source[0].weight.any()
    assert (keys.missing_keys, keys.unexpected_keys, values(target)) == ([], [], expected)
    assert target[0].weight is weight


def test_a_failed_load_changes_nothing_and_lists_every_fault():
    model, state = build(), build().state_dict()
    before = values(model)
    del state["1.bias"]
    state |= {"extra": ag.zeros(1), "1.weight": ag.zeros(1), "1.running_var": "text"}
    with pytest.raises(RuntimeError) as error:
        model.load_state_dict(state)
    for part in (
        "Missing key(s): '1.bias'",
        "Unexpected key(s): 'extra'",
        "1.weight: (1,)",
        "1.running_var is str",
    ):
        assert part in str(error.value)
    with pytest.raises(RuntimeError, match="size mismatch"):
        model.load_state_dict(state, strict=False)
    assert values(model) == before


def test_a_loose_load_reports_keys():
    model = nn.Linear(1, 1)
    assert model.load_state_dict({"bias": np.float64([3]), "other": 1}, strict=False) == (
        ["weight"],
        ["other"],
    )
    assert (model.bias.tolist(), model.bias.dtype) == ([3], ag.float32)


def test_weights_saved_without_batch_counts_load():
    source, target = build(), build()
    target.load_state_dict({name: t for name, t in source.state_dict().items() if "num_batches" not in name})
    assert values(target) == values(source)


def test_loading_the_module_s_own_tensors_swapped():
    model = Holder(a=unit(), b=unit())
    a, b = values(model).values()
    model.load_state_dict({"a.weight": model.b.weight, "b.weight": model.a.weight})
    assert list(values(model).values()) == [b, a]


def test_assigning_takes_the_given_dtype():
    model = build().requires_grad_(False)
    model.load_state_dict(copy.deepcopy(model).double().state_dict(), assign=True)
    assert (model[0].weight.dtype, model[0].weight.requires_grad) == (ag.float64, False)


def test_substitution_reaches_ties_and_tuples_and_is_undone():
    model = Holder(a=unit(), b=unit(), gains=(scalar(), scalar()))
    weight, gains = model.a.weight, model.gains
    model.b.weight = weight
    model.alias = [weight]
    other, gain = ag.zeros(2, 2), ag.zeros(())
    with pytest.raises(ZeroDivisionError), model.substituted({"a.weight": other, "gains.1": gain}):
        assert model.a.weight is model.b.weight is model.alias[0] is other
        assert model.gains[1] is gain
        raise ZeroDivisionError
    assert model.a.weight is model.b.weight is model.alias[0] is weight
    assert model.gains is gains
    with model.substituted({"a.weight": other}, tie_weights=False):
        assert model.b.weight is weight
    with pytest.raises(ValueError, match="tied"), model.substituted({"a.weight": other, "b.weight": weight}):
        pass
    with pytest.raises(RuntimeError, match="'c.weight'"), model.substituted({"c.weight": other}):
        pass


def test_a_modules_version_survives_a_file(tmp_path):
    class Versioned(nn.Linear):
        _version = 3

        def _load_from_state_dict(self, state_dict, prefix, local_metadata, *rest):
            seen.append(local_metadata.get("version"))
            super()._load_from_state_dict(state_dict, prefix, local_metadata, *rest)

    seen, model = [], nn.Sequential(Versioned(1, 1))
    ag.save({"model": model.state_dict()}, tmp_path / "file")
    model.load_state_dict(ag.load(tmp_path / "file")["model"])
    assert seen == [3]

import pytest
from hypothesis import given
from hypothesis import strategies as st

import autograd as ag
import nn


@pytest.mark.parametrize("kind", [nn.ModuleList, nn.Sequential, nn.ParameterList])
@given(st.lists(st.tuples(st.sampled_from(["append", "insert", "pop", "set"]), st.integers(-4, 4))))
def test_a_container_acts_as_a_list(kind, steps):
    container, twin = kind(), []
    for action, index in steps:
        item = nn.Parameter(ag.zeros(1)) if kind is nn.ParameterList else nn.Identity()
        for target in (container, twin):
            if action == "append":
                target.append(item)
            elif action == "insert":
                target.insert(index, item)
            elif not -len(target) <= index < len(target):
                with pytest.raises(IndexError):
                    target[index]
            elif action == "pop":
                target.pop(index)
            else:
                target[index] = item
    named = [*container.named_children(), *container.named_parameters()]
    assert [(name, id(item)) for name, item in named] == [(str(i), id(item)) for i, item in enumerate(twin)]
    assert list(map(id, container[1::2])) == list(map(id, twin[1::2]))


def test_a_slice_of_a_sequential_keeps_its_names():
    model = nn.Sequential(nn.Identity(), nn.Linear(1, 1, bias=False), nn.ReLU())
    tail = model[1:].append(nn.Linear(1, 1, bias=False))
    assert tail[1] is model[2]
    assert list(tail.state_dict()) == ["1.weight", "3.weight"]


def test_a_layer_may_repeat():
    halve = nn.Linear(1, 1, bias=False)
    nn.init.constant_(halve.weight, 0.5)
    assert nn.Sequential(halve, halve)(ag.tensor([8.0])).tolist() == [2]


def test_only_modules_are_accepted():
    for layers in ([nn.ReLU], [[nn.ReLU()]], [ag.relu]):
        with pytest.raises(TypeError, match="must be a Module"):
            nn.Sequential(*layers)


def test_dicts():
    layers = nn.ModuleDict({"b": nn.Linear(1, 1, bias=False), "a": nn.ReLU()})
    layers.update([("c", nn.Tanh())])
    assert layers["a"] is layers.a is layers.pop("a")
    assert (list(layers), len(layers), "a" in layers, "b" in layers) == (["b", "c"], 2, False, True)
    assert list(nn.ModuleDict(layers).state_dict()) == ["b.weight"]
    assert list(nn.ParameterDict({"b": ag.ones(1), "a": ag.ones(1)}).state_dict()) == ["a", "b"]

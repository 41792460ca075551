import copy
import gc
import pickle
import weakref

import numpy as np
import pytest

import autograd as ag
import nn


class Holder(nn.Module):
    def __init__(self, **attributes):
        super().__init__()
        for name, value in attributes.items():
            setattr(self, name, value)


def unit():
    return nn.Linear(2, 2, bias=False)


def scalar():
    return nn.Parameter(ag.ones(()))


def test_own_tensors_come_before_those_of_children():
    model = Holder(late=None, a=nn.BatchNorm1d(2, affine=False), scale=scalar(), b=unit())
    model.register_buffer("count", ag.zeros(1))
    model.register_buffer("cache", ag.zeros(1), persistent=False)
    model.late = unit()
    statistics = ["a.running_mean", "a.running_var", "a.num_batches_tracked"]
    assert list(model.state_dict()) == ["scale", "count", *statistics, "b.weight", "late.weight"]
    assert [name for name, _ in model.named_buffers(recurse=False)] == ["count", "cache"]
    assert [name for name, _ in model.named_modules()] == ["", "a", "b", "late"]
    assert model.get_parameter("b.weight") is model.get_submodule("b").weight


def test_state_dict_lists_tensors_in_the_order_parameters_then_buffers():
    model = Holder()
    model.register_buffer("first", ag.zeros(1))
    model.second = scalar()
    assert list(model.state_dict()) == ["second", "first"]


def test_layers_in_plain_containers_are_submodules():
    model = Holder(
        layers=[unit(), "relu", nn.Dropout()], heads={"a": (unit(),)}, gains=[scalar()], _hidden=[unit()]
    )
    model.layers.append(unit())
    assert list(model.state_dict()) == ["gains.0", "layers.0.weight", "layers.3.weight", "heads.a.0.weight"]
    assert not model.eval().layers[2].training
    assert model.double().heads["a"][0].weight.dtype == ag.float64
    assert "(layers.2): Dropout(p=0.5)" in repr(model)
    visited = []
    model.apply(visited.append)
    assert visited == [*model.layers[::2], model.layers[3], model.heads["a"][0], model]


def test_a_plain_list_of_registered_layers_adds_no_key():
    body = nn.Sequential(unit(), unit())
    model = Holder(taps=[body[1], body[0].weight], body=body, head=Holder(tied=[body]))
    assert list(model.state_dict()) == ["body.0.weight", "body.1.weight"]


def test_references_upwards_do_not_loop():
    child = Holder(own=unit())
    parent = Holder(child=child, other=unit())
    child.parent = [parent]
    assert list(parent.state_dict()) == ["child.own.weight", "other.weight"]
    assert list(child.state_dict()) == ["own.weight"]
    child.parent.append(child.parent)
    child.up = parent
    assert len(list(parent.eval().parameters())) == 2
    assert not child.training
    assert "..." in repr(parent)


def test_a_layer_that_overrides_train_is_asked():
    class Frozen(nn.BatchNorm1d):
        def train(self, mode=True):
            return super().train(False)

    assert not Holder(layers=[Frozen(2)]).train().layers[0].training


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda model: pickle.loads(pickle.dumps(model))])
def test_a_copy_keeps_ties_and_shares_nothing(duplicate):
    model = nn.Sequential(nn.Linear(2, 2), nn.Linear(2, 2))
    model[1].weight = model[0].weight
    twin = duplicate(model)
    assert twin[0].weight is twin[1].weight
    assert [type(parameter) for parameter in twin.parameters()] == [nn.Parameter] * 3
    assert len(twin.state_dict()) == 4
    twin(ag.ones(1, 2)).sum().backward()
    assert all(parameter.grad is not None for parameter in twin.parameters())
    assert all(parameter.grad is None for parameter in model.parameters())


def test_a_shallow_copy_registers_on_its_own():
    model = nn.Linear(2, 2)
    twin = copy.copy(model)
    del twin.bias
    assert twin.weight is model.weight
    assert list(model.state_dict()) == ["weight", "bias"]


def test_a_parameter_is_not_replaced_by_a_plain_tensor():
    layer = nn.Linear(2, 2)
    with pytest.raises(TypeError, match="weight is a parameter"):
        layer.weight = ag.zeros(2, 2)
    with ag.no_grad():
        layer.weight *= 0
    layer.bias = None
    assert {name: tensor.tolist() for name, tensor in layer.named_parameters()} == {
        "weight": [[0, 0], [0, 0]]
    }
    del layer.weight
    layer.weight = ag.zeros(2, 2)
    assert not list(layer.parameters())


@pytest.mark.parametrize("name", ["", "a.b", "forward", "weight"])
def test_bad_names_are_refused(name):
    with pytest.raises(KeyError):
        unit().register_buffer(name, ag.zeros(1))


def test_private_dicts_write_through():
    model = Holder(a=unit())
    model._modules["b"] = unit()
    del model._modules["a"]
    assert dict(model._modules) == {"b": model.b}
    assert list(model.state_dict()) == ["b.weight"]


def test_casting_keeps_parameter_objects_and_integer_buffers():
    model = nn.BatchNorm1d(2)
    weight = model.weight
    model(ag.randn(3, 2)).sum().backward()
    assert model.to("cpu", ag.float64) is model
    assert model.weight is weight
    assert [t.dtype for t in (weight, weight.grad, model.running_var)] == [ag.float64] * 3
    assert model.num_batches_tracked.dtype == ag.int64
    model.to(ag.device("cpu"), memory_format=ag.channels_last).cpu()
    model(ag.randn(3, 2, dtype=ag.float64)).sum().backward()
    assert weight.grad.dtype == ag.float64


def test_other_devices_and_dtypes_are_refused():
    for attempt in (lambda: unit().to("cuda"), unit().cuda, lambda: nn.Linear(1, 1, device="mps")):
        with pytest.raises(RuntimeError, match="CPU"):
            attempt()
    with pytest.raises(TypeError, match="floating-point"):
        unit().to(ag.int64)


def test_freezing_and_zero_grad():
    model = nn.Sequential(unit().requires_grad_(False), unit())
    model(ag.ones(2)).sum().backward()
    model.zero_grad(set_to_none=False)
    assert model[0].weight.grad is None
    assert model[1].weight.grad.tolist() == [[0, 0], [0, 0]]
    model.zero_grad()
    assert model[1].weight.grad is None


def test_a_parameter_shares_a_tensor_but_not_its_graph():
    source = ag.ones(2, requires_grad=True) * 2
    parameter = nn.Parameter(source)
    parameter.data.fill_(5)
    assert (parameter.is_leaf, parameter.requires_grad, source.tolist()) == (True, True, [5, 5])
    assert type(parameter + 1) is ag.Tensor
    assert nn.Parameter(np.arange(2), requires_grad=False).tolist() == [0, 1]


def test_a_model_is_freed_without_the_garbage_collector():
    gc.disable()
    try:
        model = Holder(layers=[unit()], body=nn.Sequential(unit())).apply(repr).eval()
        weights = [weakref.ref(parameter) for parameter in model.parameters()]
        del model
        assert [weight() for weight in weights] == [None, None]
    finally:
        gc.enable()


def test_repr():
    assert repr(nn.Sequential(nn.Conv2d(1, 2, 3, padding=1, bias=False), nn.Sequential(nn.ReLU(True)))) == (
        "Sequential(\n"
        "  (0): Conv2d(1, 2, kernel_size=(3, 3), stride=(1, 1), padding=(1, 1), bias=False)\n"
        "  (1): Sequential(\n"
        "    (0): ReLU(inplace=True)\n"
        "  )\n"
        ")"
    )


def test_a_layer_without_settings_refuses_arguments():
    with pytest.raises(TypeError):
        nn.Step(0.5)

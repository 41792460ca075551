"""Parameter counts and keys of the published architectures."""

import pytest

import autograd as ag
from nn import models


@pytest.fixture(autouse=True)
def no_initialisation(monkeypatch):
    """Memory that is never written is never really allocated."""
    for method in ("uniform_", "normal_"):
        monkeypatch.setattr(ag.Tensor, method, lambda tensor, *args, **kwargs: tensor)


@pytest.mark.parametrize(
    ("name", "options", "parameters", "keys"),
    [
        ("lenet5", {}, 61_706, 10),
        ("alexnet", {}, 61_100_840, 16),
        ("vgg11", {}, 132_863_336, 22),
        ("vgg13", {}, 133_047_848, 26),
        ("vgg16", {}, 138_357_544, 32),
        ("vgg19", {}, 143_667_240, 38),
        ("vgg11_bn", {}, 132_868_840, 22 + 5 * 8),
        ("vgg13_bn", {}, 133_053_736, 26 + 5 * 10),
        ("vgg16_bn", {}, 138_365_992, 32 + 5 * 13),
        ("vgg19_bn", {}, 143_678_248, 38 + 5 * 16),
        ("googlenet", {"aux_logits": False}, 6_624_904, 344),
        ("googlenet", {}, 13_004_888, 364),
        ("resnet18", {}, 11_689_512, 122),
        ("resnet34", {}, 21_797_672, 218),
        ("resnet50", {}, 25_557_032, 320),
        ("resnet101", {}, 44_549_160, 626),
        ("resnet152", {}, 60_192_808, 932),
        ("cifar_resnet", {"depth": 20}, 269_722, 19 * 6 + 2),
        ("cifar_resnet", {"depth": 56, "skips": False}, 853_018, 55 * 6 + 2),
        ("cifar_resnet", {"depth": 20, "projections": True}, 272_474, 21 * 6 + 2),
        ("cifar_resnet", {"depth": 56, "projections": True}, 855_770, 57 * 6 + 2),
    ],
)
def test_counts(name, options, parameters, keys):
    model = getattr(models, name)(**options)
    assert (sum(p.numel() for p in model.parameters()), len(model.state_dict())) == (parameters, keys)


def stack(features, classifier):
    return {f"features.{i}" for i in features} | {f"classifier.{i}" for i in classifier}


def googlenet_layers():
    blocks = ["3a", "3b", "4a", "4b", "4c", "4d", "4e", "5a", "5b"]
    units = [
        f"inception{block}.branch{branch}"
        for block in blocks
        for branch in ["1", "2.0", "2.1", "3.0", "3.1", "4.1"]
    ]
    units += ["conv1", "conv2", "conv3", "aux1.conv", "aux2.conv"]
    dense = {"fc", "aux1.fc1", "aux1.fc2", "aux2.fc1", "aux2.fc2"}
    return dense | {f"{unit}.{part}" for unit in units for part in ("conv", "bn")}


@pytest.mark.parametrize(
    ("name", "layers"),
    [
        ("alexnet", stack([0, 3, 6, 8, 10], [1, 4, 6])),
        ("vgg11", stack([0, 3, 6, 8, 11, 13, 16, 18], [0, 3, 6])),
        ("vgg13", stack([0, 2, 5, 7, 10, 12, 15, 17, 20, 22], [0, 3, 6])),
        ("vgg16", stack([0, 2, 5, 7, 10, 12, 14, 17, 19, 21, 24, 26, 28], [0, 3, 6])),
        ("vgg19", stack([0, 2, 5, 7, 10, 12, 14, 16, 19, 21, 23, 25, 28, 30, 32, 34], [0, 3, 6])),
        ("googlenet", googlenet_layers()),
    ],
)
def test_keys_are_torchvision_s(name, layers):
    assert {key.rpartition(".")[0] for key in getattr(models, name)(width=0.05).state_dict()} == layers

"""From the same weights, a model's loss, gradients and running statistics are PyTorch's."""

import numpy as np
import pytest
import torch

import autograd as ag
import nn.functional as F
from nn import models
from tests.peer import architectures

NARROW = {"num_classes": 10, "width": 0.125}
CASES = {
    "mlp": (models.mlp, architectures.mlp, (16, 1, 28, 28)),
    "lenet5": (models.lenet5, architectures.lenet5, (16, 1, 28, 28)),
    "resnet18": (
        lambda: models.resnet18(num_classes=10, small_stem=True),
        architectures.resnet,
        (4, 3, 32, 32),
    ),
    "resnet50": (lambda: models.resnet50(**NARROW), architectures.resnet, (4, 3, 64, 64)),
    "alexnet": (lambda: models.alexnet(dropout=0, **NARROW), architectures.alexnet, (2, 3, 99, 99)),
    "vgg11": (lambda: models.vgg11(dropout=0, **NARROW), architectures.vgg11, (2, 3, 64, 64)),
    "googlenet": (
        lambda: models.googlenet(aux_logits=False, dropout=0, **NARROW),
        architectures.googlenet,
        (4, 3, 70, 70),
    ),
}


def compare(name, dtype, tolerance):
    build, reference, shape = CASES[name]
    ag.manual_seed(0)
    model, images, labels = build().to(dtype), ag.randn(shape, dtype=dtype), ag.randint(10, shape[:1])
    state = {key: torch.tensor(tensor.clone().double().numpy()) for key, tensor in model.state_dict().items()}
    for key, _ in model.named_parameters():
        state[key].requires_grad_()

    loss = F.cross_entropy(model(images), labels)
    loss.backward()
    logits = reference(state, torch.tensor(images.double().numpy()), training=True)
    expected = torch.nn.functional.cross_entropy(logits, torch.tensor(labels.numpy()))
    expected.backward()

    assert loss.item() == pytest.approx(expected.item(), rel=min(tolerance, 1e-5))
    pairs = [(key, parameter.grad, state[key].grad) for key, parameter in model.named_parameters()]
    pairs += [(key, buffer, state[key]) for key, buffer in model.named_buffers() if "running" in key]
    for key, ours, theirs in pairs:
        assert np.linalg.norm(ours.numpy() - theirs.numpy()) <= tolerance * np.linalg.norm(theirs.numpy()), (
            key
        )


@pytest.mark.parametrize("name", CASES)
def test_float64(name):
    compare(name, ag.float64, 1e-8)


@pytest.mark.parametrize(("name", "tolerance"), [("mlp", 1e-5), ("lenet5", 1e-5), ("resnet18", 5e-5)])
def test_float32(name, tolerance, monkeypatch):
    """Against PyTorch in float64, which takes our side at each ReLU whose input is 0 to rounding.

    One such input among ResNet's two million is enough to move its gradients by 5e-4.
    """
    sides, relu = [], F.relu

    def ours(x, *options):
        sides.append(torch.tensor((x > 0).numpy()))
        return relu(x, *options)

    def theirs(x):
        return x * torch.where(x.abs() < 1e-4, sides.pop(0), x > 0)

    monkeypatch.setattr(F, "relu", ours)
    monkeypatch.setattr(torch.Tensor, "relu", theirs)
    compare(name, ag.float32, tolerance)
    assert not sides

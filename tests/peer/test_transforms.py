"""Research uses of higher derivatives, written once and run under both libraries."""

import numpy as np
import pytest
import torch

import numbagrad


def network(lib, batch_norm):
    nn = lib.nn
    model = nn.Sequential(
        nn.Conv2d(2, 4, 3, padding=1),
        nn.BatchNorm2d(4, track_running_stats=False) if batch_norm else nn.GroupNorm(2, 4),
        nn.Tanh(),
        nn.MaxPool2d(2),
        nn.Conv2d(4, 6, 3, stride=2, padding=1, groups=2),
        nn.LeakyReLU(0.2),
        nn.AvgPool2d(2),
        nn.Flatten(),
        nn.Linear(6, 3),
    ).double()
    rng = np.random.default_rng(0)
    model.load_state_dict(
        {k: lib.tensor(rng.standard_normal(v.shape) / 2) for k, v in model.state_dict().items()}
    )
    images, labels = lib.tensor(rng.standard_normal((5, 2, 8, 8))), lib.tensor([0, 2, 1, 1, 0])

    def loss(parameters, images, labels):
        return nn.functional.cross_entropy(lib.func.functional_call(model, parameters, (images,)), labels)

    return model, loss, images, labels


def per_sample_gradients(lib):
    model, loss, images, labels = network(lib, batch_norm=False)
    gradient = lib.func.vmap(lib.func.grad(loss), in_dims=(None, 0, 0))
    return gradient(dict(model.named_parameters()), images[:, None], labels[:, None]).values()


def gradient_penalty(lib):
    model, _, images, _ = network(lib, batch_norm=True)
    images.requires_grad_()
    (slope,) = lib.autograd.grad(model(images).square().sum(), images, create_graph=True)
    ((slope.flatten(1).norm(dim=1) - 1) ** 2).mean().backward()
    return [p.grad for p in model.parameters()]


def hessian_vector_product(lib):
    model, loss, images, labels = network(lib, batch_norm=True)
    parameters = {name: p.detach() for name, p in model.named_parameters()}
    direction = {name: p.cos() for name, p in parameters.items()}
    return lib.func.jvp(lambda p: lib.func.grad(loss)(p, images, labels), (parameters,), (direction,))[
        1
    ].values()


@pytest.mark.parametrize("compute", [per_sample_gradients, gradient_penalty, hessian_vector_product])
def test_agrees_with_pytorch(compute):
    for ours, theirs in zip(compute(numbagrad), compute(torch), strict=True):
        np.testing.assert_allclose(ours.detach().numpy(), theirs.detach().numpy(), rtol=1e-8, atol=1e-10)

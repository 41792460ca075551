"""Models run on the images that they promise to take, and a gradient reaches every parameter."""

import sys

import pytest

import autograd as ag
from nn import models


def assert_trains(model, x, shape):
    output = model(x)
    assert output.shape == shape
    output.square().sum().backward()
    assert all(ag.isfinite(parameter.grad).all() for parameter in model.parameters())


@pytest.mark.parametrize("name", models.CLASSIFIERS)
def test_a_classifier_trains_on_one_image_of_its_smallest_size(name):
    side = models.CLASSIFIERS[name].smallest_image
    assert_trains(models.classifier(name, 2, side, 3, width=0.03), ag.randn(1, 2, side, side), (1, 3))
    with pytest.raises(ValueError, match=f"at least {side}x{side}"):
        models.classifier(name, 2, (100, side - 1), 3)


@pytest.mark.parametrize(
    "name", ["mlp", "cnn", "lenet5", "alexnet", "vgg11", "googlenet", "resnet18", "resnet20"]
)
@pytest.mark.parametrize("size", [(33, 50), (131, 128)])
def test_a_classifier_takes_odd_and_large_images(name, size):
    assert_trains(models.classifier(name, 1, size, 4, width=0.03), ag.randn(1, 1, *size), (1, 4))


def test_googlenet_has_three_outputs_in_training_only():
    model, x = models.googlenet(num_classes=3, width=0.03), ag.randn(2, 3, 32, 32)
    outputs = model(x)
    outputs.aux_logits2.sum().backward()
    assert [output.shape for output in outputs] == [(2, 3)] * 3
    assert (model.aux1.fc1.weight.grad is None, model.aux2.fc1.weight.grad is None) == (True, False)
    assert model.eval()(x).shape == (2, 3)


@pytest.mark.parametrize("size", [(8, 8), (28, 28), (13, 18)])
def test_image_to_image_models_keep_the_size(size):
    x = ag.rand(2, 3, *size)
    assert_trains(models.unet(3, 5, widths=(2, 4, 8)), x, (2, 5, *size))
    assert_trains(models.fcn(3, 5, widths=(2, 4, 8)), x, (2, 5, *size))
    assert_trains(models.autoencoder(x[0].numel(), (8,), 2), x, x.shape)
    assert_trains(models.conv_autoencoder(3, size, 2, width=0.1), x, x.shape)
    generator, discriminator = models.dcgan(5, 3, size, width=0.1)
    assert_trains(generator, ag.randn(2, 5, 1, 1), x.shape)
    assert_trains(discriminator, x, (2, 1))


def test_a_critic_without_batch_norm_has_no_buffers():
    assert not list(models.dcgan(batch_norm=False, width=0.1).discriminator.buffers())


@pytest.mark.parametrize(
    ("attempt", "words"),
    [
        (lambda: models.classifier("resnet19", 1, 28, 10), "choose from mlp"),
        (lambda: models.cifar_resnet(18), "6n . 2"),
        (lambda: models.cnn(width=0), "width"),
        (lambda: models.vgg16(pretrained=True), "only for resnet18 and resnet50"),
        (lambda: models.resnet18(weights="IMAGENET1K_V1"), "timm/resnet18"),
        (lambda: models.resnet18(pretrained=True, num_classes=10), "num_classes=1000"),
    ],
)
def test_bad_requests_are_named(attempt, words):
    with pytest.raises(ValueError, match=words):
        attempt()


def test_pretrained_weights_name_the_missing_package(monkeypatch):
    monkeypatch.setitem(sys.modules, "huggingface_hub", None)
    with pytest.raises(ImportError, match="pip install huggingface_hub"):
        models.resnet18(pretrained=True)

"""Image classifiers by name, sized to a data set."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from nn.models import resnet, small, stacks
from nn.models.inception import googlenet
from nn.models.parts import ImageSize, scaled, sides
from nn.module import Module

# The ImageNet models shrink an image 32 times, which leaves too little of one whose side is below this.
LARGE_IMAGE = 128


class Classifier(NamedTuple):
    """How to build a model for (height, width) images, and the least side on which it trains in any batch."""

    build: Callable[..., Module]
    smallest_image: int


def _mlp(image_size: tuple[int, int], in_channels: int, num_classes: int, width: float) -> Module:
    return small.mlp(in_channels * image_size[0] * image_size[1], scaled(width, 512, 256), num_classes)


def _imagenet(model: Callable[..., Module], for_small_images: str, smallest: int, **fixed: Any) -> Classifier:
    def build(image_size: tuple[int, int], **options: Any) -> Module:
        return model(**{for_small_images: min(image_size) < LARGE_IMAGE}, **fixed, **options)

    return Classifier(build, smallest)


def _cifar(depth: int) -> Classifier:
    return Classifier(lambda image_size, **options: resnet.cifar_resnet(depth, **options), 8)


_VGGS = (stacks.vgg11, stacks.vgg13, stacks.vgg16, stacks.vgg19)
_VGGS_WITH_BATCH_NORM = (stacks.vgg11_bn, stacks.vgg13_bn, stacks.vgg16_bn, stacks.vgg19_bn)
_RESNETS = (resnet.resnet18, resnet.resnet34, resnet.resnet50, resnet.resnet101, resnet.resnet152)

CLASSIFIERS = {
    "mlp": Classifier(_mlp, 1),
    "cnn": Classifier(small.cnn, small.SMALLEST_CNN),
    "lenet5": Classifier(small.lenet5, small.SMALLEST_LENET),
    "alexnet": _imagenet(stacks.alexnet, "small_stem", 8),
    **{model.__name__: _imagenet(model, "small_head", 32) for model in _VGGS + _VGGS_WITH_BATCH_NORM},
    "googlenet": _imagenet(googlenet, "small_stem", 8, aux_logits=False),
    **{model.__name__: _imagenet(model, "small_stem", 16) for model in _RESNETS},
    **{f"resnet{depth}": _cifar(depth) for depth in (20, 32, 44, 56, 110)},
}


def classifier(
    name: str, in_channels: int, image_size: ImageSize, num_classes: int, width: float = 1.0
) -> Module:
    """The model of this name, built for such images. It returns logits alone, in training too."""
    if name not in CLASSIFIERS:
        raise ValueError(f"there is no model {name!r}: choose from {', '.join(CLASSIFIERS)}")
    build, smallest = CLASSIFIERS[name]
    size = sides(name, image_size, smallest)
    return build(image_size=size, in_channels=in_channels, num_classes=num_classes, width=width)

"""Published ImageNet weights, which `timm` trained and Hugging Face hosts."""

from __future__ import annotations

import enum
from collections.abc import Callable
from typing import Any, TypeVar

import autograd as ag
from nn.module import Module

_Model = TypeVar("_Model", bound=Module)

IMAGENET_MEAN, IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


class Weights(enum.Enum):
    """A set of published weights. Its value is its repository."""

    def transforms(self) -> Callable[[Any], ag.Tensor]:
        """What turns a Pillow image into the (3, 224, 224) input that these weights expect."""
        from nn.data import transforms

        return transforms.Compose(
            [
                transforms.Resize(235, transforms.InterpolationMode.BICUBIC),
                transforms.CenterCrop(224),
                transforms.ToTensor(),
                transforms.Normalize(IMAGENET_MEAN, IMAGENET_STD),
            ]
        )


class ResNet18_Weights(Weights):
    """The weights that `resnet18` can load."""

    DEFAULT = "timm/resnet18.a1_in1k"


class ResNet50_Weights(Weights):
    """The weights that `resnet50` can load."""

    DEFAULT = "timm/resnet50.a1_in1k"


_PUBLISHED = {"resnet18": ResNet18_Weights.DEFAULT, "resnet50": ResNet50_Weights.DEFAULT}
_TRAINED_WITH = {"num_classes": 1000, "in_channels": 3, "width": 1, "small_stem": False}


def build(
    name: str,
    architecture: Callable[..., _Model],
    *layout: Any,
    pretrained: bool = False,
    weights: Weights | str | None = None,
    progress: bool = True,
    **options: Any,
) -> _Model:
    """`architecture(*layout, **options)`, with the published weights of `name` if they are asked for."""
    if not pretrained and weights is None:
        return architecture(*layout, **options)
    if name not in _PUBLISHED:
        raise ValueError(f"there are no pretrained weights for {name}, only for {' and '.join(_PUBLISHED)}")
    if weights not in (None, "DEFAULT", _PUBLISHED[name]):
        raise ValueError(
            f"{name}: weights must be None or 'DEFAULT' ({_PUBLISHED[name].value}), not {weights!r}"
        )
    for option, value in _TRAINED_WITH.items():
        if options.get(option, value) != value:
            raise ValueError(
                f"pretrained {name} has {option}={value}: load it, then replace the layers to change"
            )
    try:
        from huggingface_hub import hf_hub_download
    except ImportError as error:
        raise ImportError("pretrained weights need the extra 'hub': pip install huggingface_hub") from error
    model = architecture(*layout, **options)
    model.load_state_dict(ag.load(hf_hub_download(_PUBLISHED[name].value, "model.safetensors")))
    return model

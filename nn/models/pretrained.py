"""Published ImageNet weights, which `timm` trained and Hugging Face hosts."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

import autograd as ag
from nn.module import Module

_Model = TypeVar("_Model", bound=Module)

REPOSITORIES = {"resnet18": "timm/resnet18.a1_in1k", "resnet50": "timm/resnet50.a1_in1k"}
_TRAINED_WITH = {"num_classes": 1000, "in_channels": 3, "width": 1, "small_stem": False}


def build(
    name: str,
    architecture: Callable[..., _Model],
    *layout: Any,
    pretrained: bool = False,
    weights: str | None = None,
    progress: bool = True,
    **options: Any,
) -> _Model:
    """`architecture(*layout, **options)`, with the published weights of `name` if they are asked for."""
    if not pretrained and weights is None:
        return architecture(*layout, **options)
    if name not in REPOSITORIES:
        raise ValueError(f"there are no pretrained weights for {name}, only for {' and '.join(REPOSITORIES)}")
    if weights not in (None, "DEFAULT"):
        raise ValueError(f"{name}: weights must be None or 'DEFAULT' ({REPOSITORIES[name]}), not {weights!r}")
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
    model.load_state_dict(ag.load(hf_hub_download(REPOSITORIES[name], "model.safetensors")))
    return model

"""The usual transforms, done to a whole batch at once."""

from typing import Any

import numpy as np

import autograd as ag
from nn.data import augment
from nn.data.transforms import Compose, Normalize, RandomCrop, RandomHorizontalFlip, ToTensor
from nn.hooks import hooks_at
from nn.module import Module


def for_batches(transform: Any) -> augment.Step | None:
    """A step that does to a batch of uint8 images what `transform` does to each, or None if none is known.

    It is known for flips and plain crops, then `ToTensor`, then `Normalize`; never for their subclasses.
    """
    steps: list[augment.Step] = []
    is_tensor, previous = False, None
    for each in transform.transforms if type(transform) is Compose else [transform]:
        if _is_customised(each):
            return None
        if type(each) is ToTensor and not is_tensor and ag.get_default_dtype() == ag.float32:
            steps.append(augment.Normalize())
            is_tensor = True
        elif type(each) is Normalize and is_tensor:
            if type(previous) is ToTensor:
                steps.pop()  # this step scales bytes by itself
            steps.append(augment.Normalize(each.mean, each.std))
        elif type(each) is RandomHorizontalFlip:
            steps.append(augment.Flip(each.p))
        elif type(each) is RandomCrop and _is_plain(each):
            steps.append(augment.Crop(each.size, int(np.max(each.padding or 0))))
        else:
            return None
        previous = each
    return augment.Pipeline(*steps) if is_tensor else None


def _is_customised(transform: Any) -> bool:
    """Whether it has a hook, a method assigned to it, or a setting that is being learnt."""
    if isinstance(transform, Module) and hooks_at(transform, "before forward", "after forward"):
        return True
    settings = getattr(transform, "__dict__", {}).values()
    return any(callable(value) or getattr(value, "requires_grad", False) for value in settings)


def _is_plain(crop: RandomCrop) -> bool:
    border = np.ravel(crop.padding or 0)
    pads_with_zeros = crop.padding_mode == "constant" and crop.fill in (0, None)
    return pads_with_zeros and len(border) == 1 and border[0] >= 0 and not crop.pad_if_needed

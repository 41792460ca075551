"""How much of an activation's output can still pass a gradient on."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from autograd.core.facts import Role
from autograd.core.op import Op
from autograd.core.primitives import total

FEWEST_VALUES = 16  # for each unit, before its silence means anything
_FLAT = 0.01  # of the peak slope
_LOOK_BACK = 8  # ops


class Activity(NamedTuple):
    """How many units are dead, or how many outputs are saturated, among how many."""

    kind: str
    idle: int
    among: int
    noun: str = "outputs"


def _has_channels(node: Any) -> bool:
    """Whether the units lie along axis 1, and not the last. The layer that made them tells."""
    layer = node
    for _ in range(_LOOK_BACK):
        layer = next((parent for parent in layer.parents if parent is not None and parent.op), None)
        if layer is None or math.prod(layer.shape) != math.prod(node.shape):
            break
        if layer.op.facts.role is Role.REORDERS:
            break
        if (axis := layer.op.facts.unit_axis) is not None:
            return axis == 1 and len(node.shape) > 2
    return len(node.shape) > 3


def gives_fractions(op: Op) -> bool:
    """Whether it squashes into (0, 1), as a probability or a gate needs."""
    return op.facts.levels_off == (0, 1)


def activity(node: Any, out: np.ndarray) -> Activity | None:
    """For a ReLU, a sigmoid or a tanh with enough outputs to judge by."""
    facts = node.op.facts
    if facts.role is Role.RECTIFIES and out.ndim > 1 and out.size:
        axis, noun = (1, "channels") if _has_channels(node) else (out.ndim - 1, "units")
        # A single column is most often a hinge, which is meant to reach 0.
        if 1 < out.shape[axis] <= out.size / FEWEST_VALUES:
            sums = total(out, dims=tuple(dim for dim in range(out.ndim) if dim != axis))
            return Activity("dead", int(np.count_nonzero(sums == 0)), len(sums), noun)
    if facts.levels_off and out.size >= FEWEST_VALUES:
        # Scaled to (−1, 1), sigmoid and tanh have a slope of 1 − out² times their peak.
        low, high = facts.levels_off
        centred = (2 * out - (low + high)) / (high - low)
        return Activity("saturated", int(np.count_nonzero(abs(centred) > (1 - _FLAT) ** 0.5)), out.size)
    return None

"""How much of an activation's output can still pass a gradient on."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from autograd.core.primitives import total

FEWEST_VALUES = 16  # for each unit, before its silence means anything
_FLAT = 0.01  # of the peak slope


class Activity(NamedTuple):
    """How many units are dead, or how many outputs are saturated, among how many."""

    kind: str
    idle: int
    among: int


def activity(op_name: str, out: np.ndarray, after_convolution: bool) -> Activity | None:
    """For a ReLU, a sigmoid or a tanh with enough outputs to judge by."""
    if op_name in ("relu", "relu6") and out.ndim > 1 and out.size:
        axis = 1 if out.ndim > 3 or after_convolution else out.ndim - 1
        if out.size >= FEWEST_VALUES * out.shape[axis]:
            sums = total(out, dims=tuple(dim for dim in range(out.ndim) if dim != axis))
            return Activity("dead", int(np.count_nonzero(sums == 0)), len(sums))
    if op_name in ("tanh", "sigmoid") and out.size >= FEWEST_VALUES:
        # Scaled to (−1, 1), both have a slope of 1 − out² times their peak.
        centred = out if op_name == "tanh" else 2 * out - 1
        return Activity("saturated", int(np.count_nonzero(abs(centred) > (1 - _FLAT) ** 0.5)), out.size)
    return None

"""Connectionist temporal classification (Graves et al. 2006): a sum over all alignments with the frames.

An alignment walks through states, which are the labels with a blank before, between and after them. In each
frame it stays, steps on, or skips a blank between two labels that differ.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from autograd import kernels
from autograd.core import Fused, Op
from autograd.core.primitives import stack, where
from autograd.kernels.dispatch import Dispatcher
from autograd.ops.padding import pad_with
from autograd.ops.reductions import logsumexp

_plan = kernels.planner("plan_alignments")
_by_kernel = Dispatcher(lambda *arrays: _plan(*arrays)(*arrays), _plan, smallest=0)


def _states(
    targets: np.ndarray, frames: np.ndarray, lengths: np.ndarray, *, longest: int, most: int, blank: int
) -> tuple[np.ndarray, ...]:
    frames, lengths = frames.astype(np.int64).reshape(-1), lengths.astype(np.int64).reshape(-1)
    for name, counts, limit in ("input_lengths", frames, longest), ("target_lengths", lengths, most):
        if np.count_nonzero(counts.view(np.uint64) > limit):
            raise ValueError(f"{name} must be from 0 to {limit}")
    if targets.ndim == 1 and lengths.sum() != len(targets):
        raise ValueError(f"target_lengths must add up to the {len(targets)} labels of the targets")
    labels, is_label = np.full((len(lengths), 2 * most + 1), blank), np.arange(most) < lengths[:, None]
    labels[:, 1::2][is_label] = targets if targets.ndim == 1 else targets[is_label]
    return labels, frames, 2 * lengths + 1, np.maximum(lengths, 1) * len(lengths)


# The last three inputs of `alignments`, and what each loss is divided by in their mean.
states = Op(
    "ctc_states",
    _states,
    constants=("targets", "frames", "lengths"),
    outputs=("labels", "times", "states", "divisors"),
)


def _moved_on(x: Any, steps: int, fill: float) -> Any:
    return pad_with(x, widths=((0, 0), (steps, 0)), value=fill)[:, : x.shape[1]]


def _alignments(emissions: Any, labels: Any, frames: Any, states: Any) -> Any:
    """The definition: `reached` is the log-probability of all the ways to each state."""
    places, may_skip = np.arange(labels.shape[1]), labels != _moved_on(labels, 2, -1)
    reached = np.where(np.broadcast_to(places, labels.shape) == 0, 0, -math.inf).astype(emissions.dtype)
    for t in range(emissions.shape[0]):
        step, skip = (_moved_on(reached, steps, -math.inf) for steps in (1, 2))
        ways = stack(reached, step, where(may_skip, skip, -math.inf), dim=0)
        onward = logsumexp(ways, dims=(0,), keepdim=False) + where(frames[:, None] > t, emissions[t], 0)
        reached = where(frames[:, None] > t, onward, reached)
    is_end = (states[:, None] > places) & (states[:, None] - 2 <= places)
    return -logsumexp(where(is_end, reached, -math.inf), dims=(1,), keepdim=False)


def _backward(
    grad: Any, wanted: list[bool], emissions: Any, labels: Any, frames: Any, states: Any
) -> list[Any]:
    return [_by_kernel(emissions, labels, frames, states, grad), None, None, None]


# Minus the log of that sum. `emissions` (T, N, S) holds the log-probability of each state's label (N, S) in
# each frame, and `frames` and `states` (N,) say how many of those there are.
alignments = Fused(
    "ctc_loss",
    _alignments,
    _backward,
    _by_kernel,
    inputs=("emissions", "labels", "frames", "states"),
    constants=("labels", "frames", "states"),
)

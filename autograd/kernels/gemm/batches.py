"""What the planners of batched matrices share."""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from autograd.kernels.dispatch import Plan, Planner
from autograd.kernels.runtime.addressing import Layout, Nest, nest


def layout_of(x: np.ndarray) -> Layout:
    """All that a plan may know of `x`."""
    return Layout.of(x.shape, x.strides, x.dtype)


def batch_steps(layout: Layout, batch: Sequence[int]) -> list[int]:
    """How far an operand's matrices are apart along each dimension of the batch that it broadcasts to."""
    steps = [step if length > 1 else 0 for length, step in zip(*layout, strict=True)][:-2]
    return [0] * (len(batch) - len(steps)) + steps


class Matrices(NamedTuple):
    """Where a batch of matrices lies."""

    batch: Nest
    row_step: int
    column_step: int


def matrices(layout: Layout, batch: Sequence[int]) -> Matrices:
    """Those of an operand that broadcasts to `batch`."""
    if 0 in layout.shape:
        raise ValueError("there is nothing to compute")
    return Matrices(nest(*zip(batch, batch_steps(layout, batch), strict=True)), *layout.steps[-2:])


def for_floats(planner: Planner) -> Planner:
    """Leave to the reference what is not all float32 or all float64, and shapes that `planner` refuses."""

    @functools.wraps(planner)
    def plan(*operands: Any, **settings: Any) -> Plan | None:
        dtype = operands[0].dtype
        for x in operands:
            if x is not None and (x.dtype != dtype or any(stride % x.itemsize for stride in x.strides)):
                return None
        try:
            return planner(*operands, **settings) if dtype in (np.float32, np.float64) else None
        except ValueError:
            return None

    return plan

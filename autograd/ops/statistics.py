"""The steps of `quantile`, `cov` and `renorm` that the other ops would get wrong at an edge, or do slowly."""

from __future__ import annotations

from typing import Any

import numpy as np

from autograd.core import Kind, Op, elementwise
from autograd.core.primitives import where
from autograd.kernels.codegen.symbols import holds
from autograd.ops.arithmetic import FEW, lerp
from autograd.ops.reductions import deviations, reduction


def _ranks(q: Any, *, count: int) -> Any:
    if not holds((q >= 0) & (q <= 1)):
        raise ValueError("q must be from 0 to 1")
    return q * (count - 1)


ranks = elementwise("quantile", _ranks, lambda grad, count: grad * (count - 1))
position: Op = Op(
    "quantile",
    lambda rank, *, rounding: getattr(np, rounding)(rank).astype(np.int64),
    batch=lambda _, rank, rounding: position(rank, rounding=rounding),
)


def _between(low: Any, high: Any, weight: Any, last: Any) -> Any:
    """Next to an infinity lies that infinity. A sorted line that has a NaN has it `last`."""
    value = np.where(np.isinf(low) | np.isinf(high), low + high, lerp.reference(low, high, weight))
    return np.where(np.isnan(last), last, value)


between = elementwise(
    "quantile",
    _between,
    lambda grad, weight: grad * (1 - weight),
    lambda grad, weight: grad * weight,
    lambda grad, low, high: grad * (high - low),
    None,
    smallest=FEW,
)


def _checked_weights(x: Any) -> Any:
    if not (holds(x >= 0) and holds(np.any(x > 0, -1))):
        raise ValueError("weights must not be negative, nor all zero")
    return np.copy(x)


checked_weights = elementwise("cov", _checked_weights, lambda grad: grad)

# `x` less its mean over `dims`: a projection, and so its own transpose.
centred: Op = reduction(
    "centre",
    lambda x, *, dims: deviations(x, dims),
    lambda grad, dims: deviations(grad, dims),
    kind=Kind.LINEAR,
    smallest=FEW,
)

_MARGIN = 1e-7  # PyTorch's
# The factor that brings a length `x` down to `most`.
shrinkage = elementwise(
    "renorm",
    lambda x, *, most: np.where(x > most, most / (x + _MARGIN), 1),
    lambda grad, x, out, most: where(x > most, -grad * out / (x + _MARGIN), 0),
)

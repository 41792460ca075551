"""Activations that shrink or cut off small values, and `celu`."""

from __future__ import annotations

from typing import Any

import numpy as np

from autograd.core import elementwise
from autograd.core.primitives import where
from autograd.ops.arithmetic import FEW, abs, square
from autograd.ops.special import polynomial
from autograd.ops.transcendental import exp, real, tanh


def _beyond(grad: Any, x: Any, width: float) -> Any:
    return where(abs(x) <= width, 0, grad)


celu = real(
    "celu",
    lambda x, *, alpha: np.where(x > 0, x, alpha * np.expm1(x / alpha)),
    lambda grad, x, alpha: grad * exp(where(x > 0, 0, x / alpha)),
    smallest=FEW,
)
hardshrink = real("hardshrink", lambda x, *, width: np.where(np.abs(x) <= width, 0, x), _beyond)
softshrink = real(
    "softshrink", lambda x, *, width: np.where(np.abs(x) <= width, 0, x - np.copysign(width, x)), _beyond
)
threshold = elementwise(
    "threshold",
    lambda x, *, limit, value: np.where(x <= limit, np.result_type(x).type(value), x),
    lambda grad, x, limit: where(x <= limit, 0, grad),
    selects=True,
)


def _series_of_tanh(terms: int) -> list[float]:
    """Its odd coefficients, from `tanh' = 1 - tanh ** 2`."""
    series = [1.0]
    for k in range(1, terms):
        series.append(-sum(a * b for a, b in zip(series, reversed(series), strict=True)) / (2 * k + 1))
    return series


_SHRUNK = [-coefficient for coefficient in _series_of_tanh(12)[1:]]

# Near 0 the difference cancels, and a series takes over.
tanhshrink = real(
    "tanhshrink",
    lambda x: np.where(np.abs(x) < 0.3, x * x * x * polynomial(x * x, _SHRUNK), x - np.tanh(x)),
    lambda grad, x: grad * square(tanh(x)),
    smallest=1,
)

"""Activations beyond relu, sigmoid and tanh."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from autograd.core import elementwise
from autograd.core.facts import Facts, Role
from autograd.core.primitives import where
from autograd.ops.transcendental import erfc, exp, sech2, sigmoid

leaky_relu = elementwise(
    "leaky_relu",
    lambda x, *, slope: np.where(x > 0, x, slope * x),
    lambda grad, x, slope: where(x > 0, grad, slope * grad),
    floating=True,
)
elu = elementwise(
    "elu",
    lambda x, *, alpha: np.where(x > 0, x, alpha * np.expm1(x)),
    lambda grad, x, alpha: where(x > 0, grad, grad * (alpha * exp(x))),
    floating=True,
)
hardtanh = elementwise(
    "hardtanh",
    lambda x, *, low, high: (
        np.minimum(np.maximum(x, low), high) if x.dtype.kind == "f" else np.clip(x, low, high)
    ),
    lambda grad, x, low, high: where((x <= low) | (x >= high), 0, grad),
)
relu6 = elementwise(
    "relu6",
    lambda x: np.minimum(np.maximum(x, 0), 6),
    lambda grad, x: where((x <= 0) | (x >= 6), 0, grad),
    facts=Facts(role=Role.RECTIFIES),
)
logsigmoid = elementwise(
    "logsigmoid",
    lambda x: np.minimum(x, 0) - np.log1p(np.exp(-np.abs(x))),
    lambda grad, x: grad * sigmoid(-x),
    floating=True,
)
softplus = elementwise(
    "softplus",
    lambda x, *, beta, threshold: np.where(x * beta > threshold, x, logsigmoid(-(x * beta)) / -beta),
    lambda grad, x, beta, threshold: grad * where(x * beta > threshold, 1, sigmoid(x * beta)),
    floating=True,
)
step = elementwise("step", lambda x: np.heaviside(x, 0), lambda grad: where(False, grad, 0), floating=True)


def _gated(x: Any, opening: Any) -> Any:
    """`x * opening`, where a gate that has shut lets nothing through, not even infinity."""
    return where(opening == 0, 0, x) * opening


def _gated_slope(x: Any, gate: Any, gate_slope: Any) -> Any:
    """The derivative of `x * sigmoid(gate)`."""
    return sigmoid(gate) + _gated(x * gate_slope, 0.25 * sech2(0.5 * gate))


silu = elementwise(
    "silu", lambda x: _gated(x, sigmoid(x)), lambda grad, x: grad * _gated_slope(x, x, 1), floating=True
)


def _normal_cdf(x: Any) -> Any:
    return 0.5 * erfc(x * -math.sqrt(0.5))


def _normal_density(x: Any) -> Any:
    return exp(-0.5 * x * x) * (1 / math.sqrt(2 * math.pi))


gelu = elementwise(
    "gelu",
    lambda x: _gated(x, _normal_cdf(x)),
    lambda grad, x: grad * (_normal_cdf(x) + _gated(x, _normal_density(x))),
    floating=True,
)

# The tanh approximation, written with (1 + tanh(u)) / 2 = sigmoid(2u).
_LINEAR = 2 * math.sqrt(2 / math.pi)
_CUBIC = 0.044715 * _LINEAR


def _gelu_gate(x: Any) -> Any:
    return x * (_LINEAR + _CUBIC * x * x)


gelu_tanh = elementwise(
    "gelu",
    lambda x: _gated(x, sigmoid(_gelu_gate(x))),
    lambda grad, x: grad * _gated_slope(x, _gelu_gate(x), _LINEAR + 3 * _CUBIC * x * x),
    floating=True,
)

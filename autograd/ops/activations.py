"""Activations beyond relu, sigmoid and tanh."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from autograd.core import Fused, elementwise
from autograd.core.facts import Facts, Role
from autograd.core.primitives import where
from autograd.ops.arithmetic import FEW, abs, square
from autograd.ops.transcendental import erfc, exp, sigmoid

leaky_relu = elementwise(
    "leaky_relu",
    lambda x, *, slope: np.where(x > 0, x, slope * x),
    lambda grad, x, slope: where(x > 0, grad, slope * grad),
    floating=True,
)
prelu = elementwise(
    "prelu",
    lambda x, slope: np.where(x > 0, x, slope * x),
    lambda grad, x, slope: where(x > 0, grad, slope * grad),
    lambda grad, x: where(x > 0, 0, x) * grad,
    floating=True,
    facts=Facts(role=Role.COMBINES),
)


def _elu(x: Any, *, alpha: float) -> Any:
    return np.where(x > 0, x, alpha * np.expm1(x))


def _elu_rule(grad: Any, x: Any, alpha: float) -> Any:
    return where(x > 0, grad, grad * (alpha * exp(x)))


_SELU_SCALE, _SELU_ALPHA = 1.0507009873554805, 1.6732632423543772
SELU_FLOOR = -_SELU_SCALE * _SELU_ALPHA
elu = elementwise("elu", _elu, _elu_rule, floating=True)
selu = elementwise(
    "selu",
    lambda x: _SELU_SCALE * _elu(x, alpha=_SELU_ALPHA),
    lambda grad, x: _elu_rule(_SELU_SCALE * grad, x, _SELU_ALPHA),
    floating=True,
    smallest=FEW,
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
hardsigmoid = elementwise(
    "hardsigmoid",
    lambda x: relu6.reference(x + 3) * (1 / 6),
    lambda grad, x: where(abs(x) >= 3, 0, grad * (1 / 6)),
    floating=True,
)
hardswish = elementwise(
    "hardswish",
    lambda x: np.maximum(x, -3) * hardsigmoid.reference(x),
    lambda grad, x: where(x <= -3, 0, where(x >= 3, grad, grad * (x * (1 / 3) + 0.5))),
    floating=True,
    smallest=FEW,
)


def _softsign(x: Any) -> Any:
    bounded = np.minimum(np.maximum(x, -1e30), 1e30)  # which changes no result but that of inf / inf
    return bounded / (1 + np.abs(bounded))


softsign = elementwise("softsign", _softsign, lambda grad, x: grad * square(1 / (1 + abs(x))), floating=True)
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
    smallest=FEW,
)
step = elementwise("step", lambda x: np.heaviside(x, 0), lambda grad: where(False, grad, 0), floating=True)


def _gated(x: Any, opening: Any) -> Any:
    """`x * opening`, where a gate that has shut lets nothing through, not even infinity."""
    return where(opening == 0, 0, x) * opening


def both_sigmoids(x: Any) -> tuple[Any, Any]:
    """`sigmoid(x)` and `1 - sigmoid(x)`, each right in its tail, from one exponential."""
    is_positive = x > 0
    odds = exp(where(is_positive, -x, x))  # not `abs`, whose slope at 0 would be that of neither side
    larger = 1 / (1 + odds)
    smaller = odds * larger
    return where(is_positive, larger, smaller), where(is_positive, smaller, larger)


def _gated_slope(x: Any, gate: Any, gate_slope: Any = None) -> Any:
    """The derivative of `x * sigmoid(gate)`."""
    opening, rest = both_sigmoids(gate)
    return opening + _gated(x if gate_slope is None else x * gate_slope, opening * rest)


silu = elementwise(
    "silu",
    lambda x: _gated(x, sigmoid(x)),
    lambda grad, x: grad * _gated_slope(x, x),
    floating=True,
    smallest=FEW,
)


def _mish_gate(x: Any) -> tuple[Any, Any]:
    """`tanh(softplus(x))`, which is a ratio of quadratics in `exp(x)`, and its derivative."""
    is_open = x > 21  # by then the gate rounds to 1, and no square has overflowed yet
    odds = exp(where(is_open, 21, x))
    numerator = odds * (odds + 2)
    denominator = numerator + 2
    return numerator / denominator, where(is_open, 0, 4 * odds * (odds + 1) / (denominator * denominator))


def _mish_rule(grad: Any, x: Any) -> Any:
    opening, slope = _mish_gate(x)
    return grad * (opening + _gated(x, slope))


mish = elementwise("mish", lambda x: _gated(x, _mish_gate(x)[0]), _mish_rule, floating=True, smallest=FEW)


def _halves(x: Any, dim: int) -> tuple[Any, Any]:
    before, half = (slice(None),) * dim, x.shape[dim] // 2
    return x[(*before, slice(half))], x[(*before, slice(half, None))]


def _glu(x: Any, *, dim: int) -> Any:
    values, gate = _halves(x, dim)
    return values * sigmoid(gate)


def _glu_backward(grad: Any, wanted: list[bool], x: Any, dim: int) -> list[Any]:
    values, gate = _halves(x, dim)
    opening, rest = both_sigmoids(gate)
    to_x = np.empty_like(x)
    to_values, to_gate = _halves(to_x, dim)
    to_values[...], to_gate[...] = grad * opening, grad * values * (opening * rest)
    return [to_x]


glu = Fused("glu", _glu, _glu_backward, floating=True, smallest=FEW)
glu.applies_marks = True


def normal_cdf(x: Any) -> Any:
    """The standard normal distribution function."""
    return 0.5 * erfc(x * -math.sqrt(0.5))


def normal_density(x: Any) -> Any:
    """Its derivative."""
    scaled = x * -math.sqrt(0.5)  # as above, so that a kernel's `erfc` shares this exponential
    return exp(-(scaled * scaled)) * (1 / math.sqrt(2 * math.pi))


gelu = elementwise(
    "gelu",
    lambda x: _gated(x, normal_cdf(x)),
    lambda grad, x: grad * (normal_cdf(x) + _gated(x, normal_density(x))),
    floating=True,
    smallest=FEW,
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
    smallest=FEW,
)

"""Activations beyond relu, sigmoid and tanh, and dropout."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from autograd import kernels
from autograd.core import elementwise, with_kernel
from autograd.core.primitives import mul, where
from autograd.ops.arithmetic import div, neg, sub
from autograd.ops.thresholds import worth_fusing
from autograd.ops.transcendental import erf, exp, sigmoid


def _fast(name: str, formula: Callable[..., Any]) -> Callable[..., Any]:
    """`formula`, which hands large arrays to the elementwise kernel of that name."""

    @functools.wraps(formula)
    def compute(*operands: Any, **settings: Any) -> Any:
        if all(type(x) in (np.ndarray, float) for x in operands) and worth_fusing(operands[0]):
            return kernels.elementwise(name, *operands, *settings.values())
        return formula(*operands, **settings)

    return compute


leaky_relu = elementwise(
    "leaky_relu",
    _fast("leaky_relu", lambda x, *, slope: np.where(x > 0, x, slope * x)),
    _fast("leaky_relu_grad", lambda grad, x, slope: where(x > 0, grad, slope * grad)),
    floating=True,
)
elu = elementwise(
    "elu",
    _fast("elu", lambda x, *, alpha: np.where(x > 0, x, alpha * np.expm1(x))),
    _fast("elu_grad", lambda grad, x, alpha: where(x > 0, grad, grad * (alpha * exp(x)))),
    floating=True,
)


def _hardtanh_grad_by_kernel(grad: np.ndarray, x: np.ndarray, low: float, high: float) -> np.ndarray:
    """It is a relu at each end."""
    for distance in sub(x, low), sub(high, x):
        grad = kernels.elementwise("relu_grad", grad, distance)
    return grad


hardtanh = elementwise(
    "hardtanh",
    lambda x, *, low, high: np.clip(x, low, high),
    with_kernel(
        lambda grad, x, low, high: where((x <= low) | (x >= high), 0, grad),
        _hardtanh_grad_by_kernel,
        kernels.SMALL,
    ),
)


relu6 = elementwise(
    "relu6",
    _fast("relu6", lambda x: np.clip(x, 0, 6)),
    _fast("relu6_grad", lambda grad, x: where((x <= 0) | (x >= 6), 0, grad)),
)
logsigmoid = elementwise(
    "logsigmoid",
    _fast("logsigmoid", lambda x: np.minimum(x, 0) - np.log1p(np.exp(-np.abs(x)))),
    lambda grad, x: mul(grad, sigmoid(neg(x))),
    floating=True,
)


def _softplus(x: Any, *, beta: float, threshold: float) -> Any:
    scaled = mul(x, beta)
    out = np.asarray(div(logsigmoid(neg(scaled)), -beta))
    np.copyto(out, x, where=scaled > threshold)
    return out


softplus = elementwise(
    "softplus",
    _softplus,
    lambda grad, x, beta, threshold: mul(grad, where(mul(x, beta) > threshold, 1, sigmoid(mul(x, beta)))),
    floating=True,
)
step = elementwise(
    "step",
    lambda x: np.heaviside(x, 0),
    lambda grad: where(False, grad, 0),
    floating=True,
)


def _gated_slope(x: Any, gate: Any, gate_slope: Any) -> Any:
    """The derivative of `x * sigmoid(gate)`."""
    opening = sigmoid(gate)
    change = opening * sigmoid(-gate)
    return opening + where(change == 0, 0, x * change * gate_slope)


silu = elementwise(
    "silu",
    _fast("silu", lambda x: x * sigmoid(x)),
    _fast("silu_grad", lambda grad, x: grad * _gated_slope(x, x, 1)),
    floating=True,
)


def _normal_cdf(x: Any) -> Any:
    return 0.5 + 0.5 * erf(x * math.sqrt(0.5))


def _normal_density(x: Any) -> Any:
    return exp(-0.5 * x * x) / math.sqrt(2 * math.pi)


gelu = elementwise(
    "gelu",
    _fast("gelu", lambda x: x * _normal_cdf(x)),
    _fast("gelu_grad", lambda grad, x: grad * (_normal_cdf(x) + x * _normal_density(x))),
    floating=True,
)

# The tanh approximation, written with (1 + tanh(u)) / 2 = sigmoid(2u).
_LINEAR = 2 * math.sqrt(2 / math.pi)
_CUBIC = 0.044715 * _LINEAR


def _gelu_gate(x: Any) -> Any:
    return x * (_LINEAR + _CUBIC * x * x)


gelu_tanh = elementwise(
    "gelu",
    _fast("gelu_tanh", lambda x: x * sigmoid(_gelu_gate(x))),
    _fast(
        "gelu_tanh_grad", lambda grad, x: grad * _gated_slope(x, _gelu_gate(x), _LINEAR + 3 * _CUBIC * x * x)
    ),
    floating=True,
)

# The mask is 0 where an element is dropped, and 1 / (1 - p) where it is kept.
dropout = elementwise("dropout", lambda x, mask: mul(x, mask), lambda grad, mask: mul(grad, mask), None)

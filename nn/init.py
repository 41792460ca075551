"""Ways to fill a weight in place. None is tracked, and each returns its tensor."""

from __future__ import annotations

import math
import statistics
from typing import Any

import numpy as np

import autograd as ag
from autograd import Tensor

_LINEAR = ("linear", "conv1d", "conv2d", "conv3d", "conv_transpose1d", "conv_transpose2d", "conv_transpose3d")
_GAINS = {**dict.fromkeys(_LINEAR, 1.0), "sigmoid": 1.0, "tanh": 5 / 3, "relu": math.sqrt(2), "selu": 3 / 4}


def calculate_gain(nonlinearity: str, param: float | None = None) -> float:
    """The factor on a weight's deviation that makes up for an activation. `param` is leaky ReLU's slope."""
    if nonlinearity == "leaky_relu":
        return math.sqrt(2 / (1 + (0.01 if param is None else param) ** 2))
    if nonlinearity not in _GAINS:
        raise ValueError(f"calculate_gain: {nonlinearity!r} is not one of leaky_relu, {', '.join(_GAINS)}")
    return _GAINS[nonlinearity]


def _calculate_fan_in_and_fan_out(tensor: Tensor) -> tuple[int, int]:
    # PyTorch's name, because custom layers call it.
    if tensor.ndim < 2:
        raise ValueError(
            f"fan in and fan out need two or more dimensions, not the shape {tuple(tensor.shape)}"
        )
    outputs, inputs, *kernel = tensor.shape
    return inputs * math.prod(kernel), outputs * math.prod(kernel)


@ag.no_grad()
def uniform_(tensor: Tensor, a: float = 0.0, b: float = 1.0, generator: Any = None) -> Tensor:
    """Fill with draws between `a` and `b`."""
    return tensor.uniform_(a, b, generator=generator)


@ag.no_grad()
def normal_(tensor: Tensor, mean: float = 0.0, std: float = 1.0, generator: Any = None) -> Tensor:
    """Fill with draws from a normal distribution."""
    return tensor.normal_(mean, std, generator=generator)


@ag.no_grad()
def trunc_normal_(
    tensor: Tensor,
    mean: float = 0.0,
    std: float = 1.0,
    a: float = -2.0,
    b: float = 2.0,
    generator: Any = None,
) -> Tensor:
    """Fill with normal draws that lie between `a` and `b`, which are values and not counts of deviations."""
    if a >= b or std <= 0:
        raise ValueError(f"trunc_normal_ needs a < b and std > 0, not a={a}, b={b}, std={std}")
    low, high = (a - mean) / std, (b - mean) / std
    # Probabilities keep their digits only near 0, so an interval above the mean is mirrored below it.
    side = -1 if low > 0 else 1
    first, last = (math.erfc(-side * bound / math.sqrt(2)) / 2 for bound in (low, high))
    if first == last:
        raise ValueError(f"trunc_normal_: [{a}, {b}] is too far from the mean {mean} to draw from")
    chances = first + (last - first) * ag.rand(tensor.shape, dtype=ag.float64, generator=generator).numpy()
    quantile = np.vectorize(statistics.NormalDist().inv_cdf, otypes=[float])
    values = mean + side * std * quantile(np.clip(chances, math.ulp(0), 1 - math.ulp(0.5)))
    return tensor.copy_(ag.tensor(np.clip(values, a, b)))


@ag.no_grad()
def constant_(tensor: Tensor, val: float) -> Tensor:
    """Fill with one value."""
    return tensor.fill_(val)


def zeros_(tensor: Tensor) -> Tensor:
    """Fill with 0."""
    return constant_(tensor, 0)


def ones_(tensor: Tensor) -> Tensor:
    """Fill with 1."""
    return constant_(tensor, 1)


@ag.no_grad()
def eye_(tensor: Tensor) -> Tensor:
    """Make a matrix the identity."""
    if tensor.ndim != 2:
        raise ValueError(f"eye_ needs a matrix, not the shape {tuple(tensor.shape)}")
    return tensor.copy_(ag.eye(*tensor.shape))


@ag.no_grad()
def dirac_(tensor: Tensor, groups: int = 1) -> Tensor:
    """Make a convolution's weight pass on as many of its input channels as it can, unchanged."""
    if tensor.ndim < 3 or len(tensor) % groups:
        raise ValueError(
            f"dirac_ needs a convolution's weight in {groups} groups, not the shape {tensor.shape}"
        )
    outputs, middle = len(tensor) // groups, [size // 2 for size in tensor.shape[2:]]
    passed = ag.arange(min(outputs, tensor.shape[1]))
    tensor.zero_()
    for group in range(groups):
        tensor[(group * outputs + passed, passed, *middle)] = 1
    return tensor


def _xavier_deviation(tensor: Tensor, gain: float) -> float:
    return gain * math.sqrt(2 / max(sum(_calculate_fan_in_and_fan_out(tensor)), 1))


def xavier_uniform_(tensor: Tensor, gain: float = 1.0, generator: Any = None) -> Tensor:
    """Uniform, with variance 2 gain² / (fan in + fan out) (Glorot and Bengio 2010)."""
    bound = math.sqrt(3) * _xavier_deviation(tensor, gain)
    return uniform_(tensor, -bound, bound, generator)


def xavier_normal_(tensor: Tensor, gain: float = 1.0, generator: Any = None) -> Tensor:
    """Normal, with variance 2 gain² / (fan in + fan out)."""
    return normal_(tensor, 0.0, _xavier_deviation(tensor, gain), generator)


def _calculate_correct_fan(tensor: Tensor, mode: str) -> int:
    fans = dict(zip(("fan_in", "fan_out"), _calculate_fan_in_and_fan_out(tensor), strict=True))
    if mode.lower() not in fans:
        raise ValueError(f"mode must be 'fan_in' or 'fan_out', not {mode!r}")
    return fans[mode.lower()]


def _kaiming_deviation(tensor: Tensor, slope: float, mode: str, nonlinearity: str) -> float:
    return calculate_gain(nonlinearity, slope) / math.sqrt(max(_calculate_correct_fan(tensor, mode), 1))


def kaiming_uniform_(
    tensor: Tensor,
    a: float = 0,
    mode: str = "fan_in",
    nonlinearity: str = "leaky_relu",
    generator: Any = None,
) -> Tensor:
    """Uniform, with variance gain² / fan (He et al. 2015). `a` is leaky ReLU's slope."""
    bound = math.sqrt(3) * _kaiming_deviation(tensor, a, mode, nonlinearity)
    return uniform_(tensor, -bound, bound, generator)


def kaiming_normal_(
    tensor: Tensor,
    a: float = 0,
    mode: str = "fan_in",
    nonlinearity: str = "leaky_relu",
    generator: Any = None,
) -> Tensor:
    """Normal, with variance gain² / fan."""
    return normal_(tensor, 0.0, _kaiming_deviation(tensor, a, mode, nonlinearity), generator)


@ag.no_grad()
def orthogonal_(tensor: Tensor, gain: float = 1, generator: Any = None) -> Tensor:
    """Orthonormal rows or columns, whichever are fewer, with all but the first dimension flattened."""
    rows, columns = tensor.shape[0] if tensor.ndim else 0, _calculate_fan_in_and_fan_out(tensor)[0]
    tall = ag.randn(max(rows, columns), min(rows, columns), dtype=ag.float64, generator=generator)
    q, r = np.linalg.qr(tall.numpy())
    q *= np.sign(np.diag(r))  # QR's choice of signs would favour some matrices
    return tensor.copy_(ag.tensor(gain * (q if rows >= columns else q.T).reshape(tensor.shape)))


def fan_in_uniform_(fan_in: int, *tensors: Tensor | None) -> None:
    """How most layers start: every weight and bias uniform within ±1 / sqrt(fan in)."""
    bound = 1 / math.sqrt(fan_in) if fan_in else 0.0
    for tensor in tensors:
        if tensor is not None:
            uniform_(tensor, -bound, bound)

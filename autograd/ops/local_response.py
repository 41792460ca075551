"""AlexNet's normalisation by the neighbouring channels (Krizhevsky et al. 2012)."""

from __future__ import annotations

from typing import Any

from autograd.core import Op
from autograd.ops.image_batching import image_op
from autograd.ops.padding import pad
from autograd.ops.transcendental import pow


def _window_sums(x: Any, before: int, after: int) -> Any:
    channels = x.shape[1]
    before, after = min(before, channels), min(after, channels)
    padded = pad(x, widths=((0, 0), (before, after), *[(0, 0)] * (len(x.shape) - 2)))
    return sum([padded[:, i : i + channels] for i in range(1, before + after + 1)], padded[:, :channels])


def _energy(x: Any, size: int, alpha: float, k: float) -> Any:
    return _window_sums(x * x, size // 2, (size - 1) // 2) * (alpha / size) + k


def _rule(grad: Any, x: Any, size: int, alpha: float, beta: float, k: float) -> Any:
    energy = _energy(x, size, alpha, k)
    direct = grad * pow(energy, -beta)
    through_neighbours = _window_sums(direct * x / energy, (size - 1) // 2, size // 2)
    return direct - x * through_neighbours * (2 * alpha * beta / size)


local_response_norm: Op = image_op(
    "local_response_norm",
    lambda x, *, size, alpha, beta, k: x * pow(_energy(x, size, alpha, k), -beta),
    _rule,
    floating=True,
    generated=True,
)

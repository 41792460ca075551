"""Weights that are normalised by construction, as in `torch.nn.utils.parametrizations`."""

from __future__ import annotations

from typing import Any, TypeVar

import autograd as ag
import nn.functional as F
from autograd import Tensor
from nn.module import Module
from nn.utils.parametrize import register_parametrization

__all__ = ["spectral_norm", "weight_norm"]

_M = TypeVar("_M", bound=Module)
FIRST_ITERATIONS = 15


def lengths(weight: Tensor, dim: int | None) -> Tensor:
    """The norm of each slice along `dim`, in a shape that broadcasts. As in PyTorch, -1 means no slices."""
    if dim is None or dim == -1:
        return weight.norm()
    others = [other for other in range(weight.ndim) if other != dim % weight.ndim]
    return ag.linalg.vector_norm(weight, dim=others, keepdim=True) if others else weight.abs()


def rescaled(length: Tensor, direction: Tensor, dim: int | None) -> Tensor:
    """Slices with these lengths and directions."""
    return direction * (length / lengths(direction, dim))


class _WeightNorm(Module):
    def __init__(self, dim: int | None = 0) -> None:
        self.dim = dim

    def forward(self, weight_g: Tensor, weight_v: Tensor) -> Tensor:
        return rescaled(weight_g, weight_v, self.dim)

    def right_inverse(self, weight: Tensor) -> tuple[Tensor, Tensor]:
        return lengths(weight, self.dim), weight


class _RenameOlderKeys:
    """A hook that lets a state dict from `nn.utils.weight_norm` load."""

    def __init__(self, name: str) -> None:
        self.name = name

    def __call__(self, module: Module, state: dict[str, Any], prefix: str, *reports: Any) -> None:
        for i, part in enumerate("gv"):
            if (key := f"{prefix}{self.name}_{part}") in state:
                state[f"{prefix}parametrizations.{self.name}.original{i}"] = state.pop(key)


def weight_norm(module: _M, name: str = "weight", dim: int | None = 0) -> _M:
    """Train the length and the direction of each slice along `dim` apart (Salimans and Kingma 2016)."""
    register_parametrization(module, name, _WeightNorm(dim), unsafe=True)
    module.register_load_state_dict_pre_hook(_RenameOlderKeys(name))
    return module


def output_dim(module: Module, dim: int | None) -> int:
    """`dim`, or else the dimension of a layer's weight that counts its outputs."""
    return int(getattr(module, "transposed", False) is True) if dim is None else dim


def as_matrix(weight: Tensor, dim: int) -> Tensor:
    """One row for each slice along `dim`."""
    return weight.movedim(dim, 0).reshape(weight.shape[dim], -1)


def random_directions(matrix: Tensor, eps: float) -> list[Tensor]:
    """Where the search for the first left and right singular vectors starts."""
    return [F.normalize(ag.randn(size, dtype=matrix.dtype), dim=0, eps=eps) for size in matrix.shape]


@ag.no_grad()
def power_iteration(matrix: Tensor, left: Tensor, right: Tensor, steps: int, eps: float) -> None:
    """Bring two vectors nearer to the first singular vectors, in place. `left` moves first."""
    for _ in range(steps):
        left.copy_(F.normalize(matrix @ right, dim=0, eps=eps))
        right.copy_(F.normalize(left @ matrix, dim=0, eps=eps))


def largest_singular_value(matrix: Tensor, left: Tensor, right: Tensor) -> Tensor:
    """Its estimate from the vectors. They are copied, since a GAN's second call comes before backward."""
    return left.clone() @ (matrix @ right.clone())


def check_iterations(count: int) -> None:
    """Refuse a power iteration of no steps."""
    if count < 1:
        raise ValueError(f"spectral_norm: n_power_iterations must be at least 1, not {count}")


class _SpectralNorm(Module):
    def __init__(self, weight: Tensor, n_power_iterations: int = 1, dim: int = 0, eps: float = 1e-12) -> None:
        check_iterations(n_power_iterations)
        self.n_power_iterations, self.dim, self.eps = n_power_iterations, dim, eps
        if weight.ndim > 1:
            matrix = as_matrix(weight, dim)
            for name, direction in zip(("_u", "_v"), random_directions(matrix, eps), strict=True):
                self.register_buffer(name, direction)
            power_iteration(matrix, self._u, self._v, FIRST_ITERATIONS, eps)

    def forward(self, weight: Tensor) -> Tensor:
        if weight.ndim == 1:
            return F.normalize(weight, dim=0, eps=self.eps)
        matrix = as_matrix(weight, self.dim)
        if self.training:
            power_iteration(matrix, self._u, self._v, self.n_power_iterations, self.eps)
        return weight / largest_singular_value(matrix, self._u, self._v)

    def right_inverse(self, value: Tensor) -> Tensor:
        return value


def spectral_norm(
    module: _M, name: str = "weight", n_power_iterations: int = 1, eps: float = 1e-12, dim: int | None = None
) -> _M:
    """Divide the weight by its largest singular value (Miyato et al. 2018), refined at each training read."""
    if not isinstance(weight := getattr(module, name, None), Tensor):
        raise ValueError(f"{type(module).__name__} has no parameter or buffer {name!r}")
    step = _SpectralNorm(weight, n_power_iterations, output_dim(module, dim), eps)
    return register_parametrization(module, name, step)

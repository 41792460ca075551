"""PyTorch's older `weight_norm` and `spectral_norm`, which set the weight before each call of the module.

They differ from those in `parametrizations` in their state dicts' keys, which published weights have.
"""

from __future__ import annotations

from typing import Any, TypeVar

from autograd import Tensor
from nn.module import Module
from nn.parameter import Parameter, is_lazy
from nn.utils import parametrizations as formulas

_M = TypeVar("_M", bound=Module)


class _WeightHook:
    name: str
    suffixes: tuple[str, ...]  # of the tensors that take the weight's place

    def compute_weight(self, module: Module) -> Tensor:
        raise NotImplementedError

    def __call__(self, module: Module, inputs: Any) -> None:
        setattr(module, self.name, self.compute_weight(module))

    def parts(self, module: Module) -> list[Any]:
        return [getattr(module, self.name + suffix) for suffix in self.suffixes]


class WeightNorm(_WeightHook):
    """The hook that `weight_norm` adds."""

    suffixes = "_g", "_v"

    def __init__(self, name: str, dim: int | None) -> None:
        self.name, self.dim = name, dim

    def compute_weight(self, module: Module) -> Tensor:
        """The weight, from its lengths and directions."""
        length, direction = self.parts(module)
        return formulas.rescaled(length, direction, self.dim)


class SpectralNorm(_WeightHook):
    """The hook that `spectral_norm` adds."""

    suffixes = "_orig", "_u", "_v"

    def __init__(self, name: str, n_power_iterations: int, dim: int, eps: float) -> None:
        formulas.check_iterations(n_power_iterations)
        self.name, self.n_power_iterations, self.dim, self.eps = name, n_power_iterations, dim, eps

    def compute_weight(self, module: Module) -> Tensor:
        """The weight over the present estimate of its largest singular value."""
        weight, left, right = self.parts(module)
        return weight / formulas.largest_singular_value(formulas.as_matrix(weight, self.dim), left, right)

    def __call__(self, module: Module, inputs: Any) -> None:
        if module.training:
            weight, left, right = self.parts(module)
            matrix = formulas.as_matrix(weight, self.dim)
            formulas.power_iteration(matrix.T, right, left, self.n_power_iterations, self.eps)
        super().__call__(module, inputs)


def _take_weight(module: Module, name: str) -> Parameter:
    weight = module._parameters.get(name)
    if weight is None or is_lazy(weight):
        why = "is lazy: call it once first" if is_lazy(weight) else f"has no parameter {name!r} to normalise"
        raise ValueError(f"{type(module).__name__} {why}")
    delattr(module, name)
    return weight


def weight_norm(module: _M, name: str = "weight", dim: int | None = 0) -> _M:
    """Train `weight_g` and `weight_v`, the length and the direction of each slice along `dim`."""
    weight, hook = _take_weight(module, name).detach(), WeightNorm(name, dim)
    module.register_parameter(f"{name}_g", Parameter(formulas.lengths(weight, dim)))
    module.register_parameter(f"{name}_v", Parameter(weight))
    setattr(module, name, hook.compute_weight(module).detach())
    module.register_forward_pre_hook(hook)
    return module


def spectral_norm(
    module: _M, name: str = "weight", n_power_iterations: int = 1, eps: float = 1e-12, dim: int | None = None
) -> _M:
    """Train `weight_orig`, and divide it by its largest singular value. Each training call refines that."""
    hook = SpectralNorm(name, n_power_iterations, formulas.output_dim(module, dim), eps)
    weight = _take_weight(module, name)
    module.register_parameter(f"{name}_orig", weight)
    directions = formulas.random_directions(formulas.as_matrix(weight, hook.dim), eps)
    for suffix, direction in zip(("_u", "_v"), directions, strict=True):
        module.register_buffer(name + suffix, direction)
    setattr(module, name, weight.data)  # the same memory, so that a later initialisation counts
    module.register_forward_pre_hook(hook)
    return module


def _remove(module: _M, name: str, kind: type[_WeightHook]) -> _M:
    for hook in module.__hooks__:
        if isinstance(hook.function, kind) and hook.function.name == name:
            weight = hook.function.compute_weight(module)
            for suffix in "", *kind.suffixes:
                delattr(module, name + suffix)
            module.register_parameter(name, Parameter(weight))
            hook.remove()
            return module
    raise ValueError(f"{type(module).__name__} has no {kind.__name__} on {name!r}")


def remove_weight_norm(module: _M, name: str = "weight") -> _M:
    """Make the weight, as it is now, a plain parameter again."""
    return _remove(module, name, WeightNorm)


def remove_spectral_norm(module: _M, name: str = "weight") -> _M:
    """Make the weight, as it is now, a plain parameter again."""
    return _remove(module, name, SpectralNorm)

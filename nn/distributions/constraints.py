"""The sets that parameters and samples lie in. `check(value)` says which of its events do."""

from __future__ import annotations

import builtins
import math
from collections.abc import Callable
from typing import Any

import autograd as ag
from autograd import Tensor

__all__ = [
    "Constraint", "boolean", "dependent", "dependent_property", "greater_than", "greater_than_eq",
    "half_open_interval", "independent", "integer_interval", "interval", "is_dependent", "less_than",
    "lower_cholesky", "lower_triangular", "multinomial", "nonnegative", "nonnegative_integer", "one_hot",
    "positive", "positive_definite", "positive_integer", "real", "real_vector", "simplex", "symmetric",
    "unit_interval",
]  # fmt: skip


class Constraint:
    """A set of events, each of which takes up the last `event_dim` dimensions."""

    is_discrete, event_dim = False, 0

    def check(self, value: Tensor) -> Tensor:
        """For each event, whether it is in the set."""
        raise NotImplementedError(f"{type(self).__name__} does not define check()")

    def __repr__(self) -> str:
        settings = ", ".join(f"{name}={value}" for name, value in vars(self).items())
        return f"{type(self).__name__.lstrip('_')}({settings})"


class _Dependent(Constraint):
    def __init__(self, *, is_discrete: bool = False, event_dim: int = 0) -> None:
        self.is_discrete, self.event_dim = is_discrete, event_dim

    def __call__(self, **facts: Any) -> _Dependent:
        return _Dependent(**facts)


class dependent_property(builtins.property, _Dependent):  # type: ignore[misc]
    """A decorator for a support that depends on the parameters. It takes `is_discrete` and `event_dim`."""

    def __init__(self, fn: Callable[[Any], Constraint] | None = None, **facts: Any) -> None:
        builtins.property.__init__(self, fn)
        _Dependent.__init__(self, **facts)

    def __call__(self, fn: Callable[[Any], Constraint]) -> dependent_property:  # type: ignore[override]
        return dependent_property(fn, is_discrete=self.is_discrete, event_dim=self.event_dim)


def is_dependent(constraint: Constraint) -> bool:
    """Whether the set is known only from other parameters, and so cannot be checked by itself."""
    return isinstance(constraint, _Dependent)


class independent(Constraint):
    """Several events of `base_constraint` as one."""

    def __init__(self, base_constraint: Constraint, reinterpreted_batch_ndims: int) -> None:
        self.base_constraint, self.reinterpreted_batch_ndims = base_constraint, reinterpreted_batch_ndims
        self.is_discrete = base_constraint.is_discrete
        self.event_dim = base_constraint.event_dim + reinterpreted_batch_ndims

    def check(self, value: Tensor) -> Tensor:
        return self.base_constraint.check(value).all(tuple(range(-self.reinterpreted_batch_ndims, 0)))


class _Real(Constraint):
    def check(self, value: Tensor) -> Tensor:
        return value == value


class greater_than(Constraint):
    """The numbers above `lower_bound`."""

    def __init__(self, lower_bound: Any) -> None:
        self.lower_bound = lower_bound

    def check(self, value: Tensor) -> Tensor:
        return value > self.lower_bound


class greater_than_eq(greater_than):
    """The numbers from `lower_bound` on."""

    def check(self, value: Tensor) -> Tensor:
        return value >= self.lower_bound


class less_than(Constraint):
    """The numbers below `upper_bound`."""

    def __init__(self, upper_bound: Any) -> None:
        self.upper_bound = upper_bound

    def check(self, value: Tensor) -> Tensor:
        return value < self.upper_bound


class interval(Constraint):
    """The numbers from `lower_bound` to `upper_bound`."""

    def __init__(self, lower_bound: Any, upper_bound: Any) -> None:
        self.lower_bound, self.upper_bound = lower_bound, upper_bound

    def check(self, value: Tensor) -> Tensor:
        return (value >= self.lower_bound) & (value <= self.upper_bound)


class half_open_interval(interval):
    """The same, without `upper_bound`."""

    def check(self, value: Tensor) -> Tensor:
        return (value >= self.lower_bound) & (value < self.upper_bound)


class integer_interval(interval):
    """The whole numbers from `lower_bound` to `upper_bound`."""

    is_discrete = True

    def check(self, value: Tensor) -> Tensor:
        inside = super().check(value)
        return inside & (value % 1 == 0) if value.is_floating_point() else inside


class _Simplex(Constraint):
    event_dim = 1

    def check(self, value: Tensor) -> Tensor:
        return (value >= 0).all(-1) & ((value.sum(-1) - 1).abs() < 1e-5)


class multinomial(Constraint):
    """Vectors of counts that add up to at most `upper_bound`."""

    is_discrete, event_dim = True, 1

    def __init__(self, upper_bound: Any) -> None:
        self.upper_bound = upper_bound

    def check(self, value: Tensor) -> Tensor:
        return (value >= 0).all(-1) & (value.sum(-1) <= self.upper_bound)


class _OneHot(Constraint):
    is_discrete, event_dim = True, 1

    def check(self, value: Tensor) -> Tensor:
        return boolean.check(value).all(-1) & (value.sum(-1) == 1)


class _LowerTriangular(Constraint):
    event_dim = 2

    def check(self, value: Tensor) -> Tensor:
        return (value.tril() == value).all((-2, -1))


class _LowerCholesky(_LowerTriangular):
    def check(self, value: Tensor) -> Tensor:
        return super().check(value) & (value.diagonal(0, -2, -1) > 0).all(-1)


class _Symmetric(Constraint):
    event_dim = 2

    def check(self, value: Tensor) -> Tensor:
        return value.isclose(value.mT, atol=1e-6).all((-2, -1))


class _PositiveDefinite(_Symmetric):
    def check(self, value: Tensor) -> Tensor:
        smallest = ag.linalg.eigvalsh(value.detach().double().nan_to_num())[..., 0]
        return super().check(value) & (smallest > 0)


dependent, real, simplex, one_hot = _Dependent(), _Real(), _Simplex(), _OneHot()
real_vector, unit_interval = independent(real, 1), interval(0.0, 1.0)
positive, nonnegative = greater_than(0.0), greater_than_eq(0.0)
boolean = integer_interval(0, 1)
nonnegative_integer, positive_integer = integer_interval(0, math.inf), integer_interval(1, math.inf)
lower_triangular, lower_cholesky = _LowerTriangular(), _LowerCholesky()
symmetric, positive_definite = _Symmetric(), _PositiveDefinite()

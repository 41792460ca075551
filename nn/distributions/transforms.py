"""Maps that know their inverse and their Jacobian, for `TransformedDistribution`."""

from __future__ import annotations

import copy
import functools
import math
import operator
from collections.abc import Sequence
from typing import Any

import autograd as ag
import nn.functional as F
from autograd import Size, Tensor
from nn.distributions import constraints
from nn.distributions.constraints import Constraint, positive, real
from nn.distributions.utils import _sum_rightmost, softplus

__all__ = [
    "AbsTransform", "AffineTransform", "ComposeTransform", "ExpTransform", "IndependentTransform",
    "LowerCholeskyTransform", "PowerTransform", "ReshapeTransform", "SigmoidTransform", "SoftmaxTransform",
    "SoftplusTransform", "StickBreakingTransform", "TanhTransform", "Transform", "biject_to",
    "identity_transform", "transform_to",
]  # fmt: skip


class Transform:
    """A map from `domain` to `codomain`. A subclass defines `_call`, `_inverse` and `log_abs_det_jacobian`.

    With `cache_size=1` it remembers its last pair, so the inverse of a draw is exact where the map saturates.
    """

    bijective = False
    domain: Any
    codomain: Any

    def __init__(self, cache_size: int = 0) -> None:
        if cache_size not in (0, 1):
            raise ValueError(f"cache_size must be 0 or 1, not {cache_size}")
        self._cache_size, self._cached_x_y = cache_size, (None, None)

    def __call__(self, x: Tensor) -> Tensor:
        last_x, y = self._cached_x_y
        return y if x is last_x else self.__remembered(x, self._call(x))[1]  # type: ignore[return-value]

    def _inv_call(self, y: Tensor) -> Tensor:
        x, last_y = self._cached_x_y
        return x if y is last_y else self.__remembered(self._inverse(y), y)[0]  # type: ignore[return-value]

    def __remembered(self, *pair: Any) -> Any:
        if self._cache_size:
            self._cached_x_y = pair  # type: ignore[assignment]
        return pair

    def _call(self, x: Tensor) -> Tensor:
        raise NotImplementedError(f"{type(self).__name__} does not define _call()")

    def _inverse(self, y: Tensor) -> Tensor:
        raise NotImplementedError(f"{type(self).__name__} has no inverse")

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        """`log |det dy/dx|`, for each event."""
        raise NotImplementedError(f"{type(self).__name__} has no Jacobian determinant")

    @property
    def inv(self) -> Transform:
        """The inverse map."""
        return _InverseTransform(self)

    @property
    def sign(self) -> Any:
        """The sign of the slope, for a monotone map of numbers."""
        raise NotImplementedError(f"{type(self).__name__} is not known to be monotone")

    @property
    def event_dim(self) -> int:
        """How many of the last dimensions make up one event."""
        return self.domain.event_dim

    def with_cache(self, cache_size: int = 1) -> Transform:
        """The same map, with this `cache_size`."""
        twin = copy.copy(self)
        Transform.__init__(twin, cache_size)
        return twin

    def forward_shape(self, shape: Sequence[int]) -> Size:
        """The result's shape, for an input's."""
        return Size(shape)

    def inverse_shape(self, shape: Sequence[int]) -> Size:
        """The input's shape, for a result's."""
        return Size(shape)

    def __settings__(self) -> list[Any] | None:
        """What makes two maps of one class equal. None if only the same object is."""
        return [] if type(self).__module__ == __name__ else None

    def __eq__(self, other: Any) -> bool:
        if self is other or type(self) is not type(other) or (mine := self.__settings__()) is None:
            return self is other
        theirs = other.__settings__() or []
        pairs = zip(mine, theirs, strict=False)
        return len(mine) == len(theirs) and all(ag.as_tensor(a == b).all() for a, b in pairs)

    __hash__ = object.__hash__

    def __repr__(self) -> str:
        return f"{type(self).__name__}()"


class _InverseTransform(Transform):
    def __init__(self, transform: Transform) -> None:
        super().__init__()
        self._inv, self.bijective = transform, transform.bijective
        self.domain, self.codomain = transform.codomain, transform.domain

    inv = property(lambda self: self._inv)
    sign = property(lambda self: self._inv.sign)

    def _call(self, x: Tensor) -> Tensor:
        return self._inv._inv_call(x)

    def _inverse(self, y: Tensor) -> Tensor:
        return self._inv(y)

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return -self._inv.log_abs_det_jacobian(y, x)

    def forward_shape(self, shape: Sequence[int]) -> Size:
        return self._inv.inverse_shape(shape)

    def inverse_shape(self, shape: Sequence[int]) -> Size:
        return self._inv.forward_shape(shape)

    def __settings__(self) -> list[Any]:
        return [self._inv]


def with_event_dim(constraint: Constraint, event_dim: int) -> Constraint:
    """The set with at least this many dimensions in an event."""
    more = event_dim - constraint.event_dim
    return constraints.independent(constraint, more) if more > 0 else constraint


class ComposeTransform(Transform):
    """The `parts`, one after another."""

    def __init__(self, parts: Sequence[Transform], cache_size: int = 0) -> None:
        super().__init__(cache_size)
        self.parts = [part.with_cache(cache_size) if cache_size else part for part in parts]
        self.bijective, needed, gained = all(part.bijective for part in parts), 0, 0
        for part in parts:  # a part may make events of more dimensions, or of fewer
            needed = max(needed, part.domain.event_dim - gained)
            gained += part.codomain.event_dim - part.domain.event_dim
        self.domain = with_event_dim(parts[0].domain if parts else real, needed)
        self.codomain = with_event_dim(parts[-1].codomain if parts else real, needed + gained)

    sign = property(lambda self: functools.reduce(operator.mul, [part.sign for part in self.parts], 1))

    def _call(self, x: Tensor) -> Tensor:
        return functools.reduce(lambda x, part: part(x), self.parts, x)

    def _inverse(self, y: Tensor) -> Tensor:
        return functools.reduce(lambda y, part: part.inv(y), self.parts[::-1], y)

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        total, event_dim = x.new_zeros(x.shape[: x.ndim - self.domain.event_dim]), self.domain.event_dim
        for i, part in enumerate(self.parts, 1):
            after = y if i == len(self.parts) else part(x)
            total = total + _sum_rightmost(
                part.log_abs_det_jacobian(x, after), event_dim - part.domain.event_dim
            )
            x, event_dim = after, event_dim + part.codomain.event_dim - part.domain.event_dim
        return total

    def forward_shape(self, shape: Sequence[int]) -> Size:
        return functools.reduce(lambda shape, part: part.forward_shape(shape), self.parts, Size(shape))

    def inverse_shape(self, shape: Sequence[int]) -> Size:
        return functools.reduce(lambda shape, part: part.inverse_shape(shape), self.parts[::-1], Size(shape))

    def __settings__(self) -> list[Any]:
        return [self.domain.event_dim, *self.parts]


identity_transform = ComposeTransform([])


class IndependentTransform(ComposeTransform):
    """The same map, with this many more dimensions counted as one event."""

    def __init__(
        self, base_transform: Transform, reinterpreted_batch_ndims: int, cache_size: int = 0
    ) -> None:
        super().__init__([base_transform], cache_size)
        self.base_transform, self.reinterpreted_batch_ndims = base_transform, reinterpreted_batch_ndims
        self.domain = constraints.independent(base_transform.domain, reinterpreted_batch_ndims)
        self.codomain = constraints.independent(base_transform.codomain, reinterpreted_batch_ndims)


class _Rising(Transform):
    bijective, sign, domain = True, 1, real


class ExpTransform(_Rising):
    """`exp(x)`."""

    codomain = positive

    def _call(self, x: Tensor) -> Tensor:
        return x.exp()

    def _inverse(self, y: Tensor) -> Tensor:
        return y.log()

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return x


def _inside_unit_interval(y: Tensor) -> Tensor:
    limits = ag.finfo(y.dtype)
    return y.clamp(limits.tiny, 1 - limits.eps)


class SigmoidTransform(_Rising):
    """`sigmoid(x)`, which never quite reaches 0 or 1."""

    codomain = constraints.unit_interval

    def _call(self, x: Tensor) -> Tensor:
        return _inside_unit_interval(x.sigmoid())

    def _inverse(self, y: Tensor) -> Tensor:
        return _inside_unit_interval(y).logit()

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return F.logsigmoid(x) + F.logsigmoid(-x)


class TanhTransform(_Rising):
    """`tanh(x)`. A value that has rounded to ±1 counts as the nearest one inside."""

    codomain = constraints.interval(-1.0, 1.0)

    def _call(self, x: Tensor) -> Tensor:
        return x.tanh()

    def _inverse(self, y: Tensor) -> Tensor:
        edge = 1 - ag.finfo(y.dtype).eps / 2
        return ag.where(y.abs() == 1, y.detach() * edge, y).atanh()

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return math.log(4) + F.logsigmoid(2 * x) + F.logsigmoid(-2 * x)


class SoftplusTransform(_Rising):
    """`log(1 + exp(x))`."""

    codomain = positive

    def _call(self, x: Tensor) -> Tensor:
        return softplus(x)

    def _inverse(self, y: Tensor) -> Tensor:
        return y + (-(-y).expm1()).log()

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return F.logsigmoid(x)


class _Broadcasting(Transform):
    bijective = True

    def forward_shape(self, shape: Sequence[int]) -> Size:
        return ag.broadcast_shapes(shape, *[getattr(x, "shape", ()) for x in self.__settings__() or ()])

    inverse_shape = forward_shape


class PowerTransform(_Broadcasting):
    """`x ** exponent`."""

    domain = codomain = positive
    sign = property(lambda self: ag.as_tensor(self.exponent).sign())

    def __init__(self, exponent: Tensor | float, cache_size: int = 0) -> None:
        super().__init__(cache_size)
        self.exponent = exponent

    def _call(self, x: Tensor) -> Tensor:
        return x**self.exponent

    def _inverse(self, y: Tensor) -> Tensor:
        return y ** (1 / self.exponent)

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return ag.as_tensor(self.exponent, x.dtype).abs().log() + (self.exponent - 1) * x.log()

    def __settings__(self) -> list[Any]:
        return [self.exponent]


class AffineTransform(_Broadcasting):
    """`loc + scale * x`."""

    sign = property(lambda self: ag.as_tensor(self.scale).sign())

    def __init__(
        self, loc: Tensor | float, scale: Tensor | float, event_dim: int = 0, cache_size: int = 0
    ) -> None:
        super().__init__(cache_size)
        self.loc, self.scale = loc, scale
        self.domain = self.codomain = with_event_dim(real, event_dim)

    def _call(self, x: Tensor) -> Tensor:
        return self.loc + self.scale * x

    def _inverse(self, y: Tensor) -> Tensor:
        return (y - self.loc) / self.scale

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        stretch = ag.as_tensor(self.scale, x.dtype).abs().log()
        return _sum_rightmost(stretch.expand(self.forward_shape(x.shape)), self.event_dim)

    def __settings__(self) -> list[Any]:
        return [self.loc, self.scale, self.event_dim]


class AbsTransform(Transform):
    """`abs(x)`."""

    domain, codomain = real, positive

    def _call(self, x: Tensor) -> Tensor:
        return x.abs()

    def _inverse(self, y: Tensor) -> Tensor:
        return y


class SoftmaxTransform(Transform):
    """`softmax(x, -1)`, which is not one to one."""

    domain, codomain = constraints.real_vector, constraints.simplex

    def _call(self, x: Tensor) -> Tensor:
        return x.softmax(-1)

    def _inverse(self, y: Tensor) -> Tensor:
        return y.log()


class StickBreakingTransform(Transform):
    """From n numbers to n + 1 shares: each breaks its part off what is left. Zeros give equal shares."""

    domain, codomain, bijective = constraints.real_vector, constraints.simplex, True

    @staticmethod
    def __offsets(like: Tensor, count: int) -> Tensor:
        return ag.arange(count, 0, -1, dtype=like.dtype).log()

    def __logs(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """The logarithms of each part's share of what was left, and of what is left after it."""
        odds = x - self.__offsets(x, x.shape[-1])
        return F.logsigmoid(odds), F.logsigmoid(-odds).cumsum(-1)

    def _call(self, x: Tensor) -> Tensor:
        taken, left = self.__logs(x)
        return (F.pad(taken, (0, 1)) + F.pad(left, (1, 0))).exp()

    def _inverse(self, y: Tensor) -> Tensor:
        y = y.clamp(min=ag.finfo(y.dtype).tiny)
        left = y[..., 1:].flip(-1).cumsum(-1).flip(-1)
        return y[..., :-1].log() - left.log() + self.__offsets(y, y.shape[-1] - 1)

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        taken, left = self.__logs(x)
        return (taken + left).sum(-1)

    def forward_shape(self, shape: Sequence[int]) -> Size:
        return Size((*shape[:-1], shape[-1] + 1))

    def inverse_shape(self, shape: Sequence[int]) -> Size:
        return Size((*shape[:-1], shape[-1] - 1))


class LowerCholeskyTransform(Transform):
    """A matrix's lower triangle, with `exp` of its diagonal."""

    domain, codomain = constraints.independent(real, 2), constraints.lower_cholesky

    def _call(self, x: Tensor) -> Tensor:
        return x.tril(-1) + x.diagonal(0, -2, -1).exp().diag_embed()

    def _inverse(self, y: Tensor) -> Tensor:
        return y.tril(-1) + y.diagonal(0, -2, -1).log().diag_embed()


class ReshapeTransform(Transform):
    """Events of `in_shape` as events of `out_shape`."""

    bijective = True

    def __init__(self, in_shape: Sequence[int], out_shape: Sequence[int], cache_size: int = 0) -> None:
        super().__init__(cache_size)
        self.in_shape, self.out_shape = Size(in_shape), Size(out_shape)
        if self.in_shape.numel() != self.out_shape.numel():
            raise ValueError(f"ReshapeTransform cannot make {tuple(out_shape)} of {tuple(in_shape)}")
        self.domain, self.codomain = with_event_dim(real, len(in_shape)), with_event_dim(real, len(out_shape))

    def _call(self, x: Tensor) -> Tensor:
        return x.reshape(self.forward_shape(x.shape))

    def _inverse(self, y: Tensor) -> Tensor:
        return y.reshape(self.inverse_shape(y.shape))

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return x.new_zeros(x.shape[: x.ndim - len(self.in_shape)])

    def forward_shape(self, shape: Sequence[int]) -> Size:
        return Size((*shape[: len(shape) - len(self.in_shape)], *self.out_shape))

    def inverse_shape(self, shape: Sequence[int]) -> Size:
        return Size((*shape[: len(shape) - len(self.out_shape)], *self.in_shape))

    def __settings__(self) -> list[Any]:
        return [self.in_shape, self.out_shape]


def _onto(constraint: Constraint, others: dict[Constraint, type[Transform]]) -> Transform:
    if isinstance(constraint, constraints.independent):
        inner = _onto(constraint.base_constraint, others)
        return IndependentTransform(inner, constraint.reinterpreted_batch_ndims)
    if isinstance(constraint, constraints.greater_than):
        return ComposeTransform([ExpTransform(), AffineTransform(constraint.lower_bound, 1)])
    if isinstance(constraint, constraints.less_than):
        return ComposeTransform([ExpTransform(), AffineTransform(constraint.upper_bound, -1)])
    if isinstance(constraint, constraints.interval) and not constraint.is_discrete:
        width = constraint.upper_bound - constraint.lower_bound
        return ComposeTransform([SigmoidTransform(), AffineTransform(constraint.lower_bound, width)])
    if constraint is not real and constraint not in others:
        raise NotImplementedError(f"there is no map from the real numbers onto {constraint}")
    return identity_transform if constraint is real else others[constraint]()


def biject_to(constraint: Constraint) -> Transform:
    """A one-to-one map from unconstrained numbers onto the set, with a Jacobian."""
    return _onto(constraint, {constraints.simplex: StickBreakingTransform})


def transform_to(constraint: Constraint) -> Transform:
    """A map from unconstrained numbers onto the set, to optimise through. It need not be one to one."""
    others = {constraints.simplex: SoftmaxTransform, constraints.lower_cholesky: LowerCholeskyTransform}
    return _onto(constraint, others)

"""Distributions that are made of others: joined into one event, mixed, or passed through maps."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Self

import autograd as ag
from autograd import Tensor
from nn.distributions import constraints
from nn.distributions.base import Distribution, Shape
from nn.distributions.discrete import Categorical
from nn.distributions.transforms import ComposeTransform, Transform, with_event_dim
from nn.distributions.utils import _sum_rightmost


class Independent(Distribution):
    """The same draws, with the last `reinterpreted_batch_ndims` dimensions of the batch as one event."""

    def __init__(
        self,
        base_distribution: Distribution,
        reinterpreted_batch_ndims: int,
        validate_args: bool | None = None,
    ) -> None:
        self.base_dist, self.reinterpreted_batch_ndims = base_distribution, reinterpreted_batch_ndims
        batch, shape = base_distribution.batch_shape, base_distribution._extended_shape()
        if not 0 <= (kept := len(batch) - reinterpreted_batch_ndims) <= len(batch):
            raise ValueError(
                f"Independent cannot take {reinterpreted_batch_ndims} dimensions of {tuple(batch)}"
            )
        super().__init__(shape[:kept], shape[kept:], validate_args)

    has_rsample = property(lambda self: self.base_dist.has_rsample)  # type: ignore[assignment]
    support = constraints.dependent_property(
        lambda self: self.base_dist.support and with_event_dim(self.base_dist.support, len(self.event_shape))
    )
    mean = property(lambda self: self.base_dist.mean)
    mode = property(lambda self: self.base_dist.mode)
    variance = property(lambda self: self.base_dist.variance)

    def sample(self, sample_shape: Shape = ()) -> Tensor:
        return self.base_dist.sample(sample_shape)

    def rsample(self, sample_shape: Shape = ()) -> Tensor:
        return self.base_dist.rsample(sample_shape)

    def log_prob(self, value: Tensor) -> Tensor:
        return _sum_rightmost(self.base_dist.log_prob(value), self.reinterpreted_batch_ndims)

    def entropy(self) -> Tensor:
        return _sum_rightmost(self.base_dist.entropy(), self.reinterpreted_batch_ndims)

    def expand(self, batch_shape: Shape, _instance: Any = None) -> Self:
        return _with_parts_expanded(self, super().expand(batch_shape, _instance), "base_dist")

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.base_dist}, {self.reinterpreted_batch_ndims})"


def _with_parts_expanded(old: Distribution, new: Any, *names: str) -> Any:
    for name in names:
        part = getattr(old, name)
        setattr(new, name, part.expand((*new.batch_shape, *part.batch_shape[len(old.batch_shape) :])))
    return new


class MixtureSameFamily(Distribution):
    """A draw from one of the components, which lie along the last dimension of their batch."""

    def __init__(
        self,
        mixture_distribution: Categorical,
        component_distribution: Distribution,
        validate_args: bool | None = None,
    ) -> None:
        if not isinstance(mixture_distribution, Categorical):
            raise ValueError(
                f"a mixture's weights are a Categorical, not {type(mixture_distribution).__name__}"
            )
        weights, components = mixture_distribution.param_shape, component_distribution.batch_shape
        if weights[-1:] != components[-1:]:
            raise ValueError(
                f"weights of shape {tuple(weights)} do not fit components of shape {tuple(components)}"
            )
        shape = ag.broadcast_shapes(weights, components)
        self.mixture_distribution = (
            mixture_distribution if weights == shape else mixture_distribution.expand(shape[:-1])
        )
        self.component_distribution = (
            component_distribution if components == shape else component_distribution.expand(shape)
        )
        super().__init__(shape[:-1], component_distribution.event_shape, validate_args)

    support = constraints.dependent_property(lambda self: self.component_distribution.support)

    def __beside_components(self, events: Tensor) -> Tensor:
        return events.unsqueeze(-1 - len(self.event_shape))

    def __averaged(self, each: Tensor) -> Tensor:
        weights = self.mixture_distribution.probs[(..., *[None] * len(self.event_shape))]
        return (weights * each).sum(-1 - len(self.event_shape))

    @property
    def mean(self) -> Tensor:
        return self.__averaged(self.component_distribution.mean)

    @property
    def variance(self) -> Tensor:
        offsets = self.component_distribution.mean - self.__beside_components(self.mean)
        return self.__averaged(self.component_distribution.variance + offsets.square())

    def sample(self, sample_shape: Shape = ()) -> Tensor:
        chosen = self.mixture_distribution.sample(sample_shape)
        draws, dim = self.component_distribution.sample(sample_shape), chosen.ndim
        return draws.take_along_dim(chosen[(..., *[None] * (draws.ndim - dim))], dim).squeeze(dim)

    def log_prob(self, value: Tensor) -> Tensor:
        each = self.component_distribution.log_prob(self.__beside_components(ag.as_tensor(value)))
        return (each + self.mixture_distribution.logits).logsumexp(-1)

    def cdf(self, value: Tensor) -> Tensor:
        return self.__averaged(self.component_distribution.cdf(self.__beside_components(ag.as_tensor(value))))

    def expand(self, batch_shape: Shape, _instance: Any = None) -> Self:
        parts = "mixture_distribution", "component_distribution"
        return _with_parts_expanded(self, super().expand(batch_shape, _instance), *parts)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.mixture_distribution}, {self.component_distribution})"


class TransformedDistribution(Distribution):
    """Draws from `base_distribution`, passed through `transforms` in turn."""

    def __init__(
        self,
        base_distribution: Distribution,
        transforms: Transform | Sequence[Transform],
        validate_args: bool | None = None,
    ) -> None:
        self.transforms = [transforms] if isinstance(transforms, Transform) else list(transforms)
        whole, base = ComposeTransform(self.transforms), base_distribution
        shape, event_dim = whole.forward_shape(base._extended_shape()), len(base.event_shape)
        if (needed := whole.inverse_shape(shape)) != base._extended_shape():
            base = base.expand(needed[: len(needed) - event_dim])
        if whole.domain.event_dim > event_dim:
            base = Independent(base, whole.domain.event_dim - event_dim)
        self.base_dist, cut = base, len(base.batch_shape)
        super().__init__(shape[:cut], shape[cut:], validate_args)

    has_rsample = property(lambda self: self.base_dist.has_rsample)  # type: ignore[assignment]

    @constraints.dependent_property
    def support(self) -> Any:  # type: ignore[override]
        """The last map's codomain."""
        last = self.transforms[-1].codomain if self.transforms else self.base_dist.support
        return last and with_event_dim(last, len(self.event_shape))

    def sample(self, sample_shape: Shape = ()) -> Tensor:
        with ag.no_grad():
            return ComposeTransform(self.transforms)(self.base_dist.sample(sample_shape))

    def rsample(self, sample_shape: Shape = ()) -> Tensor:
        return ComposeTransform(self.transforms)(self.base_dist.rsample(sample_shape))

    def log_prob(self, value: Tensor) -> Tensor:
        y, event_dim = self.__checked__(value), len(self.event_shape)
        stretches: list[Tensor] = []
        for transform in reversed(self.transforms):
            x = transform.inv(y)
            event_dim += transform.domain.event_dim - transform.codomain.event_dim
            stretch = transform.log_abs_det_jacobian(x, y)
            y, stretches = x, [*stretches, _sum_rightmost(stretch, event_dim - transform.domain.event_dim)]
        return self.base_dist.log_prob(y) - sum(stretches)

    def __mirrored(self, chance: Tensor) -> Tensor:
        """The chance of the other side, where the maps fall."""
        return ag.where(ag.as_tensor(ComposeTransform(self.transforms).sign) > 0, chance, 1 - chance)

    def cdf(self, value: Tensor) -> Tensor:
        return self.__mirrored(
            self.base_dist.cdf(ComposeTransform(self.transforms).inv(self.__checked__(value)))
        )

    def icdf(self, value: Tensor) -> Tensor:
        return ComposeTransform(self.transforms)(self.base_dist.icdf(self.__mirrored(value)))

    def expand(self, batch_shape: Shape, _instance: Any = None) -> Self:
        return _with_parts_expanded(self, super().expand(batch_shape, _instance), "base_dist")

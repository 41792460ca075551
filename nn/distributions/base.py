"""What all distributions share: their three shapes, checks of their arguments, and `expand`."""

from __future__ import annotations

import copy
from collections.abc import Iterator, Sequence
from typing import Any, Self

import autograd as ag
from autograd import Size, Tensor
from nn.distributions import constraints
from nn.distributions.constraints import Constraint
from nn.distributions.utils import broadcast_all, lazy_property

Shape = Sequence[int]
Number = Tensor | float


def _holds_everywhere(truths: Any) -> bool:
    while truths._level is not None:  # under `vmap`, for all examples at once
        truths = truths._data
    return bool(truths.all() if truths.shape else truths)


class Distribution:
    """A batch of distributions. A sample has the shape `sample_shape + batch_shape + event_shape`.

    A subclass names its parameters in `arg_constraints`, sets them, and then calls this constructor. Unless
    `validate_args` is False, parameters and the values given to `log_prob` are checked.
    """

    has_rsample = has_enumerate_support = False
    arg_constraints: Any = {}
    support: Any = None
    _validate_args = True

    def __init__(
        self, batch_shape: Shape = (), event_shape: Shape = (), validate_args: bool | None = None
    ) -> None:
        self._batch_shape, self._event_shape = Size(batch_shape), Size(event_shape)
        if validate_args is not None:
            self._validate_args = validate_args
        for name, value, constraint in self.__parameters() if self._validate_args else ():
            if not constraints.is_dependent(constraint) and not _holds_everywhere(constraint.check(value)):
                raise ValueError(f"{type(self).__name__}: {name} must be in {constraint}, and is\n{value}")

    def __parameters(self) -> Iterator[tuple[str, Any, Constraint]]:
        """Those that were given or have been computed."""
        for name, constraint in self.arg_constraints.items():
            if name in vars(self) or not isinstance(getattr(type(self), name, None), lazy_property):
                yield name, getattr(self, name), constraint

    def __hold__(self, validate_args: bool | None, **parameters: Number) -> None:
        """The constructor of a distribution over numbers, whose parameters broadcast to its batch."""
        for name, value in zip(parameters, tensors := broadcast_all(*parameters.values()), strict=True):
            setattr(self, name, value)
        Distribution.__init__(self, tensors[0].shape, (), validate_args)

    @staticmethod
    def set_default_validate_args(value: bool) -> None:
        """Choose whether distributions check their arguments, unless they are told."""
        Distribution._validate_args = bool(value)

    @property
    def batch_shape(self) -> Size:
        """The shape over which the parameters vary."""
        return self._batch_shape

    @property
    def event_shape(self) -> Size:
        """The shape of one draw from one distribution."""
        return self._event_shape

    def __lacks(self, what: str) -> NotImplementedError:
        return NotImplementedError(f"{type(self).__name__} has no {what}")

    @property
    def mean(self) -> Tensor:
        """The mean."""
        raise self.__lacks("mean")

    @property
    def mode(self) -> Tensor:
        """The likeliest value."""
        raise self.__lacks("mode")

    @property
    def variance(self) -> Tensor:
        """The variance."""
        raise self.__lacks("variance")

    @property
    def stddev(self) -> Tensor:
        """The standard deviation."""
        return self.variance.sqrt()

    def sample(self, sample_shape: Shape = ()) -> Tensor:
        """Draws, outside the graph."""
        with ag.no_grad():
            return self.rsample(sample_shape)

    def rsample(self, sample_shape: Shape = ()) -> Tensor:
        """Draws through which the gradient reaches the parameters."""
        raise self.__lacks("rsample")

    def log_prob(self, value: Tensor) -> Tensor:
        """The logarithm of the density, or of the probability, at each event."""
        raise self.__lacks("log_prob")

    def cdf(self, value: Tensor) -> Tensor:
        """The probability of a draw up to `value`."""
        raise self.__lacks("cdf")

    def icdf(self, value: Tensor) -> Tensor:
        """The inverse of `cdf`."""
        raise self.__lacks("icdf")

    def entropy(self) -> Tensor:
        """The entropy, in nats."""
        raise self.__lacks("entropy")

    def perplexity(self) -> Tensor:
        """`exp(entropy)`."""
        return self.entropy().exp()

    def enumerate_support(self, expand: bool = True) -> Tensor:
        """All possible values, along a new first dimension; without `expand`, once for the whole batch."""
        raise self.__lacks("enumerate_support")

    def expand(self, batch_shape: Shape, _instance: Any = None) -> Self:
        """The same distributions, broadcast to a larger batch."""
        twin = copy.copy(self) if _instance is None else _instance
        vars(twin).update(vars(self) | vars(twin), _batch_shape=Size(batch_shape))
        for name, value, _ in self.__parameters():
            if name in vars(self):
                setattr(twin, name, value.expand(*batch_shape, *value.shape[len(self._batch_shape) :]))
        return twin

    def _get_checked_instance(self, cls: type, _instance: Any = None) -> Any:
        return object.__new__(type(self)) if _instance is None else _instance

    def _extended_shape(self, sample_shape: Shape = ()) -> Size:
        return Size((*sample_shape, *self._batch_shape, *self._event_shape))

    def _validate_sample(self, value: Tensor) -> None:
        name, event, shape = type(self).__name__, self._event_shape, self._extended_shape()
        sizes = zip(value.shape[::-1], shape[::-1], strict=False)
        if value.shape[value.ndim - len(event) :] != event or any(
            a != b and 1 not in (a, b) for a, b in sizes
        ):
            batch = f"a batch of shape {tuple(self._batch_shape)} with events of shape {tuple(event)}"
            raise ValueError(f"{name}: a value of shape {value.shape} does not fit {batch}")
        if self.support is not None and not _holds_everywhere(self.support.check(value)):
            raise ValueError(f"{name}: the value must be in the support {self.support}, and is\n{value}")

    def __checked__(self, value: Any) -> Tensor:
        """What `log_prob` or `cdf` was given, as a tensor."""
        value = ag.as_tensor(value)
        if self._validate_args:
            self._validate_sample(value)
        return value

    def __repr__(self) -> str:
        shown = [f"{name}: {x.item() if x.numel() == 1 else x.shape}" for name, x, _ in self.__parameters()]
        return f"{type(self).__name__}({', '.join(shown)})"


ExponentialFamily = Distribution  # the base that PyTorch gives many families

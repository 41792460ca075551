"""Distributions over classes and counts."""

from __future__ import annotations

import math
from typing import Any

import autograd as ag
import nn.functional as F
from autograd import Size, Tensor
from nn.distributions import constraints, draws
from nn.distributions.base import Distribution, Number, Shape
from nn.distributions.utils import (
    broadcast_all,
    in_float64,
    lazy_property,
    logits_to_probs,
    probs_to_logits,
    weighted,
)


def the_one_given(distribution: Any, probs: Any, logits: Any) -> dict[str, Any]:
    """Whichever of the two is not None, by its name, which the distribution keeps as `__given__`."""
    if (probs is None) == (logits is None):
        raise ValueError(f"{type(distribution).__name__} takes either probs or logits, and not both")
    distribution.__given__ = "logits" if probs is None else "probs"
    return {distribution.__given__: logits if probs is None else probs}


class _Trials(Distribution):
    """Trials whose chance of success is given as `probs`, or as the log-odds `logits`."""

    arg_constraints: Any = {"probs": constraints.unit_interval, "logits": constraints.real}

    def __init__(self, probs: Any = None, logits: Any = None, validate_args: bool | None = None) -> None:
        self.__hold__(validate_args, **the_one_given(self, probs, logits))

    @lazy_property
    def probs(self) -> Tensor:
        """The chance of success."""
        return logits_to_probs(self.logits, is_binary=True)

    @lazy_property
    def logits(self) -> Tensor:
        """Its log-odds."""
        return probs_to_logits(self.probs, is_binary=True)

    @property
    def param_shape(self) -> Size:
        """The shape of `probs` and `logits`."""
        return self.batch_shape

    def __failure__(self: Any) -> Tensor:
        """The chance of failure, with all the digits that were given."""
        return 1 - self.probs if self.__given__ == "probs" else (-self.logits).sigmoid()


def _log_chance(logits: Tensor, successes: Any, failures: Any) -> Tensor:
    """Of one sequence of trials."""
    return weighted(successes, F.logsigmoid(logits)) + weighted(failures, F.logsigmoid(-logits))


@in_float64
def _binomial_log_prob(logits: Tensor, n: Tensor, k: Tensor) -> Tensor:
    return (n + 1).lgamma() - (k + 1).lgamma() - (n - k + 1).lgamma() + _log_chance(logits, k, n - k)


@in_float64
def _negative_binomial_log_prob(logits: Tensor, n: Tensor, k: Tensor) -> Tensor:
    orders = ag.where(n + k == 0, 0, (n + k).lgamma() - (k + 1).lgamma() - n.lgamma())
    return orders + _log_chance(logits, k, n)


@in_float64
def _poisson_log_prob(rate: Tensor, k: Tensor) -> Tensor:
    return weighted(k, rate.log()) - rate - (k + 1).lgamma()


@in_float64
def _multinomial_log_prob(logits: Tensor, counts: Tensor) -> Tensor:
    logits = logits - logits.detach().logsumexp(-1, keepdim=True)  # many draws would multiply their rounding
    return (counts.sum(-1) + 1).lgamma() + (weighted(counts, logits) - (counts + 1).lgamma()).sum(-1)


def _for_the_batch(values: Tensor, distribution: Distribution, expand: bool) -> Tensor:
    """A list of events, with dimensions for the batch after its first."""
    values = values.reshape(len(values), *[1] * len(distribution.batch_shape), *distribution.event_shape)
    return values.expand(distribution._extended_shape([len(values)])) if expand else values


class Bernoulli(_Trials):
    """1 with the chance `probs`, and else 0."""

    support, has_enumerate_support = constraints.boolean, True
    mean = property(lambda self: self.probs)
    mode = property(lambda self: ag.where(self.probs == 0.5, math.nan, self.probs.detach().round()))
    variance = property(lambda self: self.probs * self.__failure__())

    def sample(self, sample_shape: Shape = ()) -> Tensor:
        return ag.bernoulli(self.probs.detach().expand(self._extended_shape(sample_shape)))

    def log_prob(self, value: Tensor) -> Tensor:
        value = self.__checked__(value).to(self.logits.dtype)
        return _log_chance(self.logits, value, 1 - value)

    def entropy(self) -> Tensor:
        return -_log_chance(self.logits, self.probs, self.__failure__())

    def enumerate_support(self, expand: bool = True) -> Tensor:
        return _for_the_batch(ag.arange(2, dtype=self.probs.dtype), self, expand)


class Geometric(_Trials):
    """The number of failures before the first success."""

    arg_constraints = _Trials.arg_constraints | {"probs": constraints.interval(1e-38, 1.0)}
    support = constraints.nonnegative_integer
    mean = property(lambda self: self.__failure__() / self.probs)
    mode = property(lambda self: ag.zeros_like(self.probs))
    variance = property(lambda self: self.mean / self.probs)

    @lazy_property
    def logits(self) -> Tensor:
        """The log-odds. A chance below the rounding step counts, since it decides the mean."""
        return self.probs.log() - (-self.probs.clamp(max=1 - ag.finfo(self.probs.dtype).eps)).log1p()

    def sample(self, sample_shape: Shape = ()) -> Tensor:
        wait = draws.standard_exponential(self._extended_shape(sample_shape), self.logits.dtype)
        return (wait / -F.logsigmoid(-self.logits.detach())).floor()

    def log_prob(self, value: Tensor) -> Tensor:
        return F.logsigmoid(self.logits) + weighted(self.__checked__(value), F.logsigmoid(-self.logits))

    def entropy(self) -> Tensor:
        return -F.logsigmoid(self.logits) - weighted((-self.logits).exp(), F.logsigmoid(-self.logits))


class _CountedTrials(_Trials):
    total_count: Tensor

    def __init__(
        self,
        total_count: Number = 1,
        probs: Any = None,
        logits: Any = None,
        validate_args: bool | None = None,
    ) -> None:
        self.__hold__(validate_args, **the_one_given(self, probs, logits), total_count=total_count)


class Binomial(_CountedTrials):
    """The number of successes in `total_count` trials."""

    arg_constraints = {"total_count": constraints.nonnegative_integer} | _Trials.arg_constraints
    has_enumerate_support = True
    support = constraints.dependent_property(
        lambda self: constraints.integer_interval(0, self.total_count), is_discrete=True
    )
    mean = property(lambda self: self.total_count * self.probs)
    mode = property(lambda self: ((self.total_count + 1) * self.probs).floor().clamp(max=self.total_count))
    variance = property(lambda self: self.mean * self.__failure__())

    def sample(self, sample_shape: Shape = ()) -> Tensor:
        return draws.binomial(self.total_count, self.probs, self._extended_shape(sample_shape))

    def log_prob(self, value: Tensor) -> Tensor:
        return _binomial_log_prob(self.logits, self.total_count, self.__checked__(value))

    def entropy(self) -> Tensor:
        logs = self.log_prob(self.enumerate_support(expand=False))
        return -weighted(logs.exp(), logs).sum(0)

    def enumerate_support(self, expand: bool = True) -> Tensor:
        if (count := int(self.total_count.max())) != self.total_count.min():
            raise NotImplementedError("Binomial can list its values only if all total counts are equal")
        return _for_the_batch(ag.arange(count + 1, dtype=self.probs.dtype), self, expand)


class NegativeBinomial(_CountedTrials):
    """The number of successes before `total_count` failures."""

    arg_constraints = _Trials.arg_constraints | {
        "total_count": constraints.nonnegative,
        "probs": constraints.half_open_interval(0.0, 1.0),
    }
    support = constraints.nonnegative_integer
    mean = property(lambda self: self.total_count * self.logits.exp())
    mode = property(lambda self: ((self.total_count - 1) * self.logits.exp()).floor().clamp(min=0))
    variance = property(lambda self: self.mean / (-self.logits).sigmoid())

    @ag.no_grad()
    def sample(self, sample_shape: Shape = ()) -> Tensor:
        shape = self._extended_shape(sample_shape)
        rate = (draws.log_gamma(self.total_count, shape) + self.logits).exp()
        return draws.poisson(rate, shape).to(self.logits.dtype)

    def log_prob(self, value: Tensor) -> Tensor:
        return _negative_binomial_log_prob(self.logits, self.total_count, self.__checked__(value))


class Poisson(Distribution):
    """The number of events in a time in which `rate` of them are expected."""

    arg_constraints = {"rate": constraints.nonnegative}
    support = constraints.nonnegative_integer
    rate: Tensor

    def __init__(self, rate: Number, validate_args: bool | None = None) -> None:
        self.__hold__(validate_args, rate=rate)

    mean = variance = property(lambda self: self.rate)
    mode = property(lambda self: self.rate.floor())

    def sample(self, sample_shape: Shape = ()) -> Tensor:
        return draws.poisson(self.rate, self._extended_shape(sample_shape))

    def log_prob(self, value: Tensor) -> Tensor:
        return _poisson_log_prob(self.rate, self.__checked__(value))


class _Classes(Distribution):
    """Classes along the last dimension of `probs`, which are normalised, or of their logarithms `logits`."""

    arg_constraints = {"probs": constraints.simplex, "logits": constraints.real_vector}
    __is_vector__ = True  # whether an event has an element for each class

    def __init__(self, probs: Any = None, logits: Any = None, validate_args: bool | None = None) -> None:
        (given,) = broadcast_all(*the_one_given(self, probs, logits).values())
        if not given.ndim:
            raise ValueError(f"{type(self).__name__}: probs or logits must have at least one dimension")
        if probs is None:
            self.logits = given.log_softmax(-1)
        else:
            self.probs = given / given.sum(-1, keepdim=True)
        self._num_events = given.shape[-1]
        super().__init__(given.shape[:-1], given.shape[-1:] * self.__is_vector__, validate_args)

    @lazy_property
    def probs(self) -> Tensor:
        """Each class's probability."""
        return logits_to_probs(self.logits)

    @lazy_property
    def logits(self) -> Tensor:
        """Their logarithms."""
        return probs_to_logits(self.probs)

    @property
    def param_shape(self) -> Size:
        """The shape of `probs` and `logits`."""
        return Size((*self.batch_shape, self._num_events))

    def __draw__(self, sample_shape: Shape) -> Tensor:
        rows, count = self.probs.detach().reshape(-1, self._num_events), math.prod(sample_shape)
        drawn = ag.multinomial(rows, count, True) if count else ag.zeros(0, dtype=ag.int64)
        return drawn.T.reshape((*sample_shape, *self.batch_shape))

    def __log_prob_of__(self, classes: Tensor) -> Tensor:
        shape = ag.broadcast_shapes(classes.shape, self.batch_shape)
        return self.logits.expand(*shape, -1).gather(-1, classes.long().expand(shape)[..., None])[..., 0]

    def __entropy__(self) -> Tensor:
        return -weighted(self.probs, self.logits).sum(-1)


class Categorical(_Classes):
    """The number of one class. `probs`, or their logarithms `logits`, are normalised along the last axis."""

    __is_vector__, has_enumerate_support = False, True
    support = constraints.dependent_property(
        lambda self: constraints.integer_interval(0, self._num_events - 1), is_discrete=True
    )
    mean = variance = property(lambda self: self.probs.new_full(self.batch_shape, math.nan))
    mode = property(lambda self: self.probs.argmax(-1))

    def sample(self, sample_shape: Shape = ()) -> Tensor:
        return self.__draw__(sample_shape)

    def log_prob(self, value: Tensor) -> Tensor:
        return self.__log_prob_of__(self.__checked__(value))

    def entropy(self) -> Tensor:
        return self.__entropy__()

    def enumerate_support(self, expand: bool = True) -> Tensor:
        return _for_the_batch(ag.arange(self._num_events), self, expand)


class OneHotCategorical(_Classes):
    """`Categorical`, with each class as a vector of zeros and a 1."""

    support, has_enumerate_support = constraints.one_hot, True
    mean = property(lambda self: self.probs)
    mode = property(lambda self: F.one_hot(self.probs.argmax(-1), self._num_events).to(self.probs.dtype))
    variance = property(lambda self: self.probs * (1 - self.probs))

    def sample(self, sample_shape: Shape = ()) -> Tensor:
        return (self.__draw__(sample_shape)[..., None] == ag.arange(self._num_events)).to(self.probs.dtype)

    def log_prob(self, value: Tensor) -> Tensor:
        return self.__log_prob_of__(self.__checked__(value).argmax(-1))

    def entropy(self) -> Tensor:
        return self.__entropy__()

    def enumerate_support(self, expand: bool = True) -> Tensor:
        return _for_the_batch(ag.eye(self._num_events, dtype=self.probs.dtype), self, expand)


class OneHotCategoricalStraightThrough(OneHotCategorical):
    """`OneHotCategorical`, whose `rsample` has the gradient of `probs` (Bengio et al. 2013)."""

    has_rsample = True

    def rsample(self, sample_shape: Shape = ()) -> Tensor:
        return self.sample(sample_shape) + (self.probs - self.probs.detach())


class Multinomial(_Classes):
    """How often each class comes in `total_count` draws."""

    support = constraints.dependent_property(
        lambda self: constraints.multinomial(self.total_count), is_discrete=True, event_dim=1
    )
    mean = property(lambda self: self.total_count * self.probs)
    variance = property(lambda self: self.mean * (1 - self.probs))

    def __init__(
        self, total_count: int = 1, probs: Any = None, logits: Any = None, validate_args: bool | None = None
    ) -> None:
        self.total_count = total_count
        super().__init__(probs, logits, validate_args)

    def sample(self, sample_shape: Shape = ()) -> Tensor:
        return draws.multinomial(self.total_count, self.probs, (*sample_shape, *self.batch_shape))

    def log_prob(self, value: Tensor) -> Tensor:
        return _multinomial_log_prob(self.logits, self.__checked__(value))

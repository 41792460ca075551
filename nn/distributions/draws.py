"""The draws that are no formula of uniform numbers. Each is an op that seeds one of NumPy's samplers."""

from __future__ import annotations

from typing import Any, NoReturn

import numpy as np

import autograd as ag
from autograd import Tensor
from autograd.core import Op
from autograd.ops.draws import draw

LARGE_CONCENTRATION = 100  # from here on the gamma's slope comes from its normal limit, to 1 part in 10**5


def _sampler(method: str) -> Op:
    def reference(seed: Any, *parameters: Any, shape: tuple[int, ...]) -> np.ndarray:
        return np.asarray(getattr(np.random.default_rng(int(seed)), method)(*parameters, size=shape))

    return Op(method, reference, inputs=["seed", "*parameters"], constants=["seed", "parameters"])


_poisson, _binomial, _gamma, _multinomial = map(
    _sampler, ["poisson", "binomial", "standard_gamma", "multinomial"]
)


def poisson(rate: Tensor, shape: tuple[int, ...]) -> Tensor:
    """Counts of events."""
    return draw(_poisson, None, rate.detach(), shape=tuple(shape)).to(rate.dtype)


def binomial(count: Tensor, probs: Tensor, shape: tuple[int, ...]) -> Tensor:
    """Counts of successes."""
    return draw(_binomial, None, count.detach().long(), probs.detach(), shape=tuple(shape)).to(probs.dtype)


def multinomial(count: int, probs: Tensor, shape: tuple[int, ...]) -> Tensor:
    """Counts of each class, along a last dimension that `shape` leaves out."""
    exact = probs.detach().double()
    return draw(_multinomial, None, count, exact / exact.sum(-1, keepdim=True), shape=tuple(shape)).to(
        probs.dtype
    )


def open_uniform(shape: tuple[int, ...], dtype: Any) -> Tensor:
    """Uniform numbers that are neither 0 nor 1."""
    return ag.rand(tuple(shape), dtype=dtype).clamp(min=ag.finfo(dtype).eps / 4)


def standard_exponential(shape: tuple[int, ...], dtype: Any) -> Tensor:
    """Exponential numbers of mean 1, none of which is 0."""
    return ag.empty(tuple(shape), dtype=dtype).exponential_()


def _slope(concentration: np.ndarray, log_x: np.ndarray) -> np.ndarray:
    """How `log x` moves with the concentration while `cdf(x)` stays (Figurnov, Mohamed and Mnih 2018)."""
    slope, is_large = np.empty(log_x.shape), concentration >= LARGE_CONCENTRATION
    for chosen, formula in (~is_large, _slope_by_series), (is_large, _slope_in_the_limit):
        slope[chosen] = formula(concentration[chosen], log_x[chosen])
    return slope


def _slope_by_series(a: np.ndarray, log_x: np.ndarray) -> np.ndarray:
    """From `cdf(x) = Σ x**(a + n) exp(-x) / Γ(a + n + 1)`, differentiated term by term."""
    from scipy.special import digamma  # slow to import

    x, term, gap = np.exp(log_x), 1 / a, digamma(a + 1) - log_x
    series, places, slope = term * gap, np.arange(len(a)), np.empty(len(a))
    while len(places):
        for _ in range(8):
            a = a + 1
            step = 1 / a
            term *= x * step
            gap += step
            series += term * gap
        slope[places] = series
        unfinished = np.flatnonzero(term > 1e-13 * np.abs(series))
        a, x, term, gap, series, places = (each[unfinished] for each in (a, x, term, gap, series, places))
    return slope


def _slope_in_the_limit(a: np.ndarray, log_x: np.ndarray) -> np.ndarray:
    """From Wilson and Hilferty's normal quantile `z`, and Cornish and Fisher's expansion of `x` in it."""
    x, root = np.exp(log_x), np.sqrt(a)
    z = 3 * root * (np.cbrt(x / a) - 1) + 1 / (3 * root)
    square = z * z
    corrections = ((3 * square + 7) * square - 16) / (810 * a * a) - z * (square - 7) / (72 * a * root)
    return (1 + z / (2 * root) + corrections) / x


def _refuse(grad: Any) -> NoReturn:
    raise NotImplementedError("a gamma, beta or Dirichlet sample has no second derivative")


_log_gamma_slope = Op("log_gamma_slope", _slope, _refuse, _refuse)
_as_function_of_concentration = Op(
    "log_gamma_sample",
    lambda concentration, log_x: np.copy(log_x),
    lambda grad, concentration, log_x: grad * _log_gamma_slope(concentration, log_x),
    None,
)


def log_gamma(concentration: Tensor, shape: tuple[int, ...]) -> Tensor:
    """The logarithms of gamma draws of rate 1, in float64, with their gradient.

    At a small concentration the draws themselves would underflow. A draw at `a` is one at `a + 1`, times a
    uniform number to the power `1 / a`.
    """
    a = concentration.double().expand(tuple(shape))
    larger = draw(_gamma, None, a.detach() + 1, shape=tuple(shape))
    return _as_function_of_concentration.apply(
        a, larger.log() - standard_exponential(shape, a.dtype) / a.detach()
    )

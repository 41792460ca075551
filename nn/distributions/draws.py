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
    """How `log x` moves with the concentration `a` while `cdf(x)` stays (Figurnov, Mohamed and Mnih 2018).

    The series `cdf(x) = Σ x**(a + n) exp(-x) / Γ(a + n + 1)` is differentiated term by term.
    """
    from scipy.special import digamma  # slow to import

    is_large, x = concentration >= LARGE_CONCENTRATION, np.exp(log_x)
    a, factor = np.where(is_large, 1, concentration), np.where(is_large, 0, x)
    term, gap = 1 / a, digamma(a + 1) - log_x
    series, weight = term * gap, term
    while np.any(term > 1e-15 * weight):
        a = a + 1
        term, gap = term * factor / a, gap + 1 / a
        series, weight = series + term * gap, weight + term

    # Wilson and Hilferty's normal quantile, then Cornish and Fisher's expansion of x in it.
    root = np.sqrt(concentration)
    z = 3 * root * (np.cbrt(x / concentration) - 1) + 1 / (3 * root)
    limit = (
        1 + z / (2 * root) - (z**3 - 7 * z) / (72 * root**3) + (3 * z**4 + 7 * z**2 - 16) / (810 * root**4)
    )
    return np.where(is_large, limit / x, series)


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

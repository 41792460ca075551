"""Special functions are right to their own size over the whole range of each dtype, and so are slopes."""

import math

import numpy as np
import pytest
from scipy import special

import autograd as ag

inf, nan = math.inf, math.nan
WIDE = np.geomspace(1e-30, 1e30, 601)
NEAR = np.geomspace(1e-15, 0.5, 200)
BETWEEN_POLES = -np.arange(40)[:, None] - np.array([0.01, 0.2, 0.9])


def normal_hazard(x):
    return math.sqrt(2 / math.pi) / special.erfcx(-x / math.sqrt(2))


def integral_of_digamma(start):
    """Near its zeros, SciPy's `gammaln` is right only to the size of its argument."""
    nodes, weights = np.polynomial.legendre.leggauss(20)
    return lambda x: special.digamma(start + np.outer(x - start, nodes + 1) / 2) @ weights * (x - start) / 2


CASES = {
    "lgamma": (ag.lgamma, special.gammaln, [WIDE, np.linspace(0, 20, 81)]),
    "lgamma near 1": (ag.lgamma, integral_of_digamma(1), [1 - NEAR / 2, 1 + NEAR / 2]),
    "lgamma near 2": (ag.lgamma, integral_of_digamma(2), [2 - NEAR, 2 + NEAR]),
    "negative lgamma": (ag.lgamma, special.gammaln, [BETWEEN_POLES, -WIDE[:290]]),
    "digamma": (ag.digamma, special.digamma, [WIDE, np.linspace(0, 20, 81), BETWEEN_POLES]),
    "trigamma": (lambda x: ag.polygamma(1, x), lambda x: special.polygamma(1, x), [WIDE[150:]]),
    "polygamma": (lambda x: ag.polygamma(9, x), lambda x: special.polygamma(9, x), [WIDE[280:330]]),
    "erfinv": (ag.erfinv, special.erfinv, [WIDE[:300], 1 - NEAR, NEAR - 1, np.linspace(-1.1, 1.1, 500)]),
    "ndtr": (ag.special.ndtr, special.ndtr, [np.linspace(-4, 9, 99)]),
    "log_ndtr": (ag.special.log_ndtr, special.log_ndtr, [-WIDE[:480], np.linspace(-40, 4, 441)]),
    "log_ndtr's slope": (
        ag.vmap(ag.func.grad(ag.special.log_ndtr)),
        normal_hazard,
        [-WIDE, np.linspace(-40, -12.1, 99), np.linspace(-4, 4, 99)],
    ),
    "sinc's slope": (
        ag.vmap(ag.func.grad(ag.sinc)),
        lambda x: -math.pi * special.spherical_jn(1, math.pi * x),
        [WIDE[:301]],
    ),
}


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 5e-6), (np.float64, 1e-13)])
@pytest.mark.parametrize("name", CASES)
def test_relative_error(name, dtype, tolerance):
    ours, exact, parts = CASES[name]
    x = np.concatenate([np.ravel(part) for part in parts]).astype(dtype)
    np.testing.assert_allclose(ours(ag.tensor(x)).numpy(), exact(x.astype(float)), rtol=tolerance)


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (ag.lgamma, [inf, inf, inf, inf, inf, nan]),
        (ag.digamma, [nan, nan, inf, -inf, inf, nan]),
        (ag.erfinv, [nan, -inf, 0, 0, nan, nan]),
        (ag.special.log_ndtr, [-inf, special.log_ndtr(-1), -math.log(2), -math.log(2), 0, nan]),
        (ag.special.entr, [-inf, -inf, 0, 0, -inf, nan]),
        (ag.sinc, [nan, 0, 1, 1, nan, nan]),
    ],
)
def test_poles_and_ends(function, expected):
    points = [-inf, -1.0, -0.0, 0.0, inf, nan]
    np.testing.assert_allclose(function(ag.tensor(points, dtype=ag.float64)).numpy(), expected)
    np.testing.assert_allclose([function(ag.Value(x)).data for x in points], expected)


def test_derivatives_of_sinc_at_zero():
    function, found = ag.sinc, []
    for _ in range(4):
        function = ag.func.grad(function)
        found.append(function(ag.zeros((), dtype=ag.float64)).item())
    assert found == pytest.approx([0, -(math.pi**2) / 3, 0, math.pi**4 / 5])


def test_the_curvature_of_log_ndtr_does_not_cancel_in_its_tail():
    assert ag.func.grad(ag.func.grad(ag.special.log_ndtr))(ag.tensor(-1e6)).item() == pytest.approx(-1)


def test_logit_with_an_eps_below_the_dtypes_is_finite():
    assert ag.logit(ag.tensor([0.0, 1.0]), 1e-10).tolist() == pytest.approx([-23.02585, 23.02585])

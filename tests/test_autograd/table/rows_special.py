"""The rows of the special functions. Their tails are in `test_functions/test_special.py`."""

import numpy as np
from scipy import special

from tests.test_autograd.table.row import At, Row, S, T
from tests.test_autograd.table.rows_elementwise import INTEGERS, TIES, binary, inf, nan, unary

NEGATIVE = S(T(7, low=0.1, high=0.9, then=lambda x: x - np.arange(1, 8)))


def logit(x, eps=None):
    return special.logit(x if eps is None else np.clip(x, eps, 1 - eps))


def polygamma(n, x):
    """SciPy's is for positive numbers, and the recurrence leads there."""
    skipped = sum((x + k) ** -(n + 1.0) for k in range(8))
    return special.polygamma(n, x + 8) - (-1) ** n * special.factorial(n) * skipped


ROWS = [
    unary("deg2rad", np.deg2rad, -400, 400),
    unary("rad2deg", np.rad2deg),
    binary(
        "fmax", np.fmax, more=[TIES, S(At([1.0, nan, -inf]), At([nan, nan, nan])), S(INTEGERS, -INTEGERS)]
    ),
    binary("fmin", np.fmin, more=[TIES, S(At([1.0, nan, inf]), At([nan, nan, nan])), S(INTEGERS, -INTEGERS)]),
    unary(
        "logit",
        logit,
        0.05,
        0.95,
        more=[S(T(9, low=-0.2, high=1.2), eps=0.25), S(At([0, 1, -1, 2, 0.5])).ours_only()],
    ),
    unary("sinc", np.sinc, more=[S(T(9, low=-0.3, high=0.3)), S(At([1, -2, 0.25]))]),
    binary(
        "xlogy",
        special.xlogy,
        low=0.2,
        numbers="left right",
        more=[S(At([0, 0, 0, 0, 2]), At([0, -1, inf, nan, 0])).ours_only()],
    ),
    unary("erfinv", special.erfinv, -0.95, 0.95, more=[S(At([-1, 0, 1, 2]))]),
    unary("lgamma", special.gammaln, 0.1, 12, more=[NEGATIVE, S(At([1, 2]))]),
    unary("digamma", special.digamma, 0.2, 12, more=[S(At([0.5, 1, 50])).ours_only(), NEGATIVE.ours_only()]),
    Row(
        "special.polygamma",
        polygamma,
        [S(2, T(2, 3, low=0.5, high=9)), S(3, T(low=0.5)), S(2, T(0)), S(1, *NEGATIVE.args).ours_only()],
        bad=[S(-1, T(2)), S(1.5, T(2)), S(1000, T(2))],
        elementwise=True,
    ),
    unary("special.ndtr", special.ndtr, -4, 4),
    unary("special.log_ndtr", special.log_ndtr, -4, 4, more=[S(T(9, low=-16, high=-9)).ours_only()]),
    unary("special.entr", special.entr, 0.05, 3, more=[S(At([0, -1, 1, inf]))]),
]

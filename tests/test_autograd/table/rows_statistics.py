"""The rows of the running extremes, quantiles, covariances and integrals."""

import warnings

import numpy as np

from tests.test_autograd.table.growth import ALONG_EACH_AXIS
from tests.test_autograd.table.row import At, Row, S, T

inf, nan = np.inf, np.nan
LINES = [S(T(3, 5), 1), S(T(4, 2, 3), dim=0), S(T(2, 4, 3), -2), S(T(), 0), S(T(0, 2), 0), S(T(20, 300), 0)]
COUNTS = np.array([1, 3, 0, 2, 2])


def records(choose):
    def reference(x, dim):
        lines = np.moveaxis(np.atleast_1d(x), dim, 0)
        places = np.zeros(lines.shape, int)
        for i in range(len(lines)):
            places[i] = i - choose(lines[i::-1], 0)
        found = np.take_along_axis(lines, places, 0), places
        return [np.moveaxis(y, 0, dim).reshape(x.shape) for y in found]

    return reference


def quantile(x, q, dim=None, keepdim=False, interpolation="linear"):
    return np.quantile(x, q, dim, method=interpolation, keepdims=keepdim)


def cov(x, correction=1, fweights=None, aweights=None):
    with warnings.catch_warnings(action="ignore"):
        return np.cov(x, ddof=correction, fweights=fweights, aweights=aweights)


def renorm(x, p, dim, maxnorm):
    lengths = np.linalg.vector_norm(x, ord=p, axis=tuple(set(range(x.ndim)) - {dim % x.ndim}), keepdims=True)
    return x * np.where(lengths > maxnorm, maxnorm / (lengths + 1e-7), 1)


ROWS = [
    *[
        Row(
            name,
            records(choose),
            [*LINES, S(At([1, 1, -1, -1, 1, nan, 2, nan, inf]), 0), S(np.array([[2, 1, 2], [0, 3, 0]]), 1)],
            bad=[S(T(3), 1)],
            timed=ALONG_EACH_AXIS,
        )
        for name, choose in [("cummax", np.argmax), ("cummin", np.argmin)]
    ],
    Row(
        "logcumsumexp",
        lambda x, dim: np.logaddexp.accumulate(np.atleast_1d(x), dim).reshape(x.shape),
        [
            *LINES,
            S(T(9, low=-900, high=900), 0).ours_only(),
            S(At([-inf, -inf, 1, -inf, inf, 2, nan]), 0).ours_only(),
        ],
        bad=[S(T(3), 1)],
        timed=ALONG_EACH_AXIS,
    ),
    Row(
        "aminmax",
        lambda x, dim=None, keepdim=False: (x.min(dim, keepdims=keepdim), x.max(dim, keepdims=keepdim)),
        [S(T(3, 4)), S(T(3, 4), dim=1), S(T(3, 4), dim=0, keepdim=True), S(T()), S(At([1, 1, 2, 2]))],
        bad=[S(T(0)), S(T(3), dim=1)],
        timed=[lambda m, n: S(T(m, n)), *ALONG_EACH_AXIS],
    ),
    Row(
        "quantile",
        quantile,
        [
            S(T(3, 4), 0.3),
            S(T(3, 5), T(2, low=0, high=1), 1, True),
            S(T(2, 6, 3), T(low=0, high=1), -2),
            *[
                S(T(6, 2), np.array([0, 0.33, 0.5, 1]), 0, interpolation=x)
                for x in ("lower", "higher", "nearest", "midpoint")
            ],
            S(T(2, 3), 1, keepdim=True),
            S(T(), 0.5),
            S(At([[1, nan, 2], [3, 1, 2]]), 0.25, 1).ours_only(),
        ],
        bad=[
            S(T(3), 1.5),
            S(T(3), nan),
            S(T(0), 0.5),
            S(COUNTS, 0.5),
            S(T(3), 0.5, interpolation="cubic"),
            S(T(3), np.zeros((1, 1))),
        ],
        timed=[
            lambda m, n: S(T(m, n), 0.25, 0),
            lambda m, n: S(T(m, n), np.array([0.25, 0.5]), 1),
            lambda n: S(T(n), 0.5),
        ],
    ),
    Row(
        "cov",
        cov,
        [
            S(T(3, 5)),
            S(T(5), correction=0),
            S(T(2, 5), fweights=COUNTS),
            S(T(2, 5), aweights=T(5, low=0.5)),
            S(T(2, 5), fweights=COUNTS, aweights=T(5, low=0.5), correction=2),
            S(np.array([1, 3, 5])),
        ],
        bad=[
            S(T(2, 2, 2)),
            S(T(2, 4), fweights=COUNTS),
            S(T(5), fweights=-COUNTS),
            S(T(5), fweights=0 * COUNTS),
            S(T(5), fweights=T(5, low=1)),
        ],
    ),
    Row("corrcoef", np.corrcoef, [S(T(3, 5)), S(T(4))], bad=[S(T(2, 2, 2))]),
    Row(
        "dist",
        lambda x, y, p=2: np.linalg.vector_norm(x - y, ord=p),
        [S(T(2, 3), T(2, 3)), *[S(T(2, 3), T(3), p) for p in (1, 3, inf, 0.5)], S(T(), T()), S(T(0), T(0))],
        bad=[S(T(2), T(3)), S(COUNTS, COUNTS)],
    ),
    Row(
        "trapezoid",
        lambda y, x=None, dx=1, dim=-1: np.trapezoid(y, x, dx, dim),
        [
            S(T(3, 4)),
            S(T(3, 4), dx=0.3, dim=0),
            S(T(3, 4), T(3), dim=0),
            S(T(3, 4), T(3, 4)),
            S(T(4), T(2, 4)).ours_only(),
            S(T(2, 1)),
            S(T(2, 0)),
            S(T(0), T(0)).ours_only(),
        ],
        bad=[S(T()), S(T(3, 4), T(3)), S(T(3), T(3), dx=1)],
        timed=[*ALONG_EACH_AXIS, lambda m, n: S(T(m, n), T(n))],
    ),
    Row(
        "renorm",
        renorm,
        [
            S(T(5, 3), 2, 0, 2.0),
            S(T(2, 4, 3), 1, -2, 6),
            S(T(3, 4), inf, 1, 1.5),
            S(T(3, 4), 3, 0, 0),
            S(T(0, 2), 2, 0, 1),
        ],
        bad=[S(T(3), 2, 0, 1), S(T(2, 3), 0, 0, 1), S(T(2, 3), 2, 0, -1), S(T(2, 3), 2, 2, 1)],
    ),
]

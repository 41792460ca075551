import warnings

import numpy as np

from tests.test_autograd.table.growth import ALONG_EACH_AXIS
from tests.test_autograd.table.row import At, Row, S, T
from tests.test_autograd.table.rows_elementwise import INTEGERS, LARGE, MASK, inf, nan

TIED = At([[3.0, 1.0, 3.0, 1.0], [2.0, 2.0, 2.0, 2.0]])
WITH_NAN = At([[1.0, nan, 3.0], [4.0, 6.0, 5.0]])
WITH_ZEROS = At([[2.0, 0.0, 3.0, 5.0], [0.0, 0.0, 3.0, 2.0], [0.0, 1.5, 0.0, 0.0]])
BAD_DIMS = [S(T(2, 3), dim=2), S(T(2, 3), dim=-3), S(T(), dim=1), S(T(2, 3), dim=0.5)]


def axes(x, dim):
    return None if x.ndim == 0 else tuple(dim) if isinstance(dim, list) else dim


def reducing(function):
    def reference(x, dim=None, keepdim=False, dtype=None, **options):
        with warnings.catch_warnings(action="ignore"):  # of empty slices
            return function(x, axis=axes(x, dim), keepdims=keepdim, **options)

    return reference


def one_dim(**options):
    return [
        S(T(), dim=0, **options),
        S(T(), dim=-1, keepdim=True, **options),
        S(T(5), dim=0, **options),
        S(T(2, 3, 4), dim=1, **options),
        S(T(2, 3, 4), dim=-1, keepdim=True, **options),
        S(T(0, 3), dim=1, **options),
    ]


def several_dims(**options):
    return [
        *one_dim(**options),
        S(T(2, 3, 4), dim=(0, 2), **options),
        S(T(2, 3, 2, 2), dim=[-1, 1], keepdim=True, **options),
    ]


def any_dims(**options):
    return [*several_dims(**options), S(T(), **options), S(T(2, 3), **options)]


def large(**options):
    return [S(T(*LARGE), dim=(0, 2, 3), **options), S(T(*LARGE), dim=1, keepdim=True, **options)]


OF_NOTHING = [S(T(0, 3), dim=0), S(T(2, 0))]
REDUCED = [lambda m, n: S(T(m, n)), *ALONG_EACH_AXIS]


def distinct(*shape):
    """Among a million random floats some are equal, and either of those may come first."""
    return T(*shape, then=lambda x: np.random.default_rng(0).permutation(x.size).reshape(shape) / x.size)


WITHOUT_TIES = [lambda m, n: S(distinct(m, n), dim=0), lambda m, n: S(distinct(m, n), dim=1)]


def near_one(*shape):
    """Factors whose product stays within float32."""
    return T(*shape, low=-0.01, high=0.01, then=np.exp)


def spread(function, with_mean=False):
    def reference(x, dim=None, unbiased=True, keepdim=False, correction=None):
        if isinstance(dim, bool):
            dim, unbiased = None, dim
        result = reducing(function)(x, dim, keepdim, ddof=unbiased if correction is None else correction)
        return (result, reducing(np.mean)(x, dim, keepdim)) if with_mean else result

    samples = [
        *[sample for sample in any_dims() if sample.slots[0].shape],
        S(T(2, 3), 1, False, True),
        S(T(2, 3), False),
        S(T(2, 3), unbiased=False),
        S(T(3, 4), dim=1, correction=2),
        S(T(3, 4), correction=0.5),
        S(T(), correction=0).ours_only(),
        S(At([[1.0, 1.0], [1.0, 2.0]]), dim=1).ours_only(),
        *large(),
    ]
    name = function.__name__ + "_mean" * with_mean
    return Row(
        name,
        reference,
        samples,
        [*BAD_DIMS, S(INTEGERS), S(T(3), unbiased=True, correction=0)],
        timed=REDUCED,
    )


def extreme(name, of_two):
    def reference(x, dim=None, keepdim=False):
        if isinstance(dim, np.ndarray):
            return of_two(x, dim)
        values = reducing(getattr(np, name))(x, dim, keepdim)
        return values if dim is None else (values, reducing(getattr(np, "arg" + name))(x, dim, keepdim))

    samples = [*one_dim(), S(T()), S(T(2, 3)), S(T(2, 3), T(3)), S(INTEGERS, 0), S(MASK)]
    samples += [S(corner, *dim) for corner in (TIED, WITH_NAN) for dim in [(), (1,)]]
    return Row(name, reference, samples, [*BAD_DIMS, *OF_NOTHING, S(T(2, 3), (0, 1))], timed=REDUCED)


def vector_norm(x, ord=2, dim=None, keepdim=False):
    ord = 2 if ord == "fro" else ord
    return np.linalg.vector_norm(x, axis=axes(x, dim), keepdims=keepdim, ord=ord)


def norms(order):
    return [
        *any_dims(),
        *OF_NOTHING,
        *large(**{order: 2}),
        *[S(T(3, 4), **{order: p}, dim=dim) for p in (0, 1, 3, 0.5, -1.5, inf, -inf) for dim in (None, 1)],
        *[S(At([[0.0, 0.0], [0.0, 2.0]]), **{order: p}, dim=1).ours_only() for p in (0.5, 1, 2, 3, inf, -1)],
    ]


def running(function):
    return lambda x, dim: function(x, axis=axes(x, dim)).reshape(x.shape)


def order(x, dim=-1, descending=False, stable=True):
    keys = np.where(np.isnan(x), inf, x)
    return np.argsort(-keys if descending else keys, axes(x, dim), kind="stable").reshape(x.shape)


def sort(x, dim=-1, descending=False, stable=True):
    indices = order(x, dim, descending)
    return np.take_along_axis(x, indices, dim) if x.ndim else x, indices


def topk(x, k, dim=-1, largest=True, sorted=True):
    return [np.take(part, range(k), dim) if x.ndim else part for part in sort(x, dim, largest)]


def mode(x, dim=-1, keepdim=False):
    def place(line):
        values, counts = np.unique(line, return_counts=True)
        return np.flatnonzero(line == values[counts.argmax()])[-1]

    places = np.expand_dims(np.apply_along_axis(place, dim, x), dim)
    return tuple(y if keepdim else y.squeeze(dim) for y in (np.take_along_axis(x, places, dim), places))


def kthvalue(x, k, dim=-1, keepdim=False):
    return [np.take(part, [k - 1] if keepdim else k - 1, dim) if x.ndim else part for part in sort(x, dim)]


def median(x, dim=None, keepdim=False):
    if dim is None:
        return nan if np.isnan(x).any() or not x.size else np.sort(x, None)[(x.size - 1) // 2]
    return kthvalue(x, ((x.shape or (1,))[dim] + 1) // 2, dim, keepdim)


def searchsorted(line, values, right=False):
    return (line[..., None, :] <= values[..., None] if right else line[..., None, :] < values[..., None]).sum(
        -1
    )


SORTED = [S(T()), S(T(0, 3)), S(T(3, 0)), S(T(3, 4)), S(T(3, 4, 2), 1, True), S(INTEGERS, dim=0), S(WITH_NAN)]
SORTED += [S(corner, descending=flag, stable=True) for corner in (TIED, WITH_NAN) for flag in (False, True)]
SCANNED = [S(T(), 0), S(T(0, 2), 0), S(T(7), 0), S(T(2, 3, 2), -2), S(T(2, 1), 1), S(INTEGERS, 1), S(MASK, 0)]

ROWS = [
    Row(
        "sum",
        reducing(np.sum),
        [*any_dims(), *OF_NOTHING, *large(), S(INTEGERS), S(MASK, 1), S(T(2, 3), dim=()).ours_only()],
        [*BAD_DIMS, S(T(2, 3), (1, -1))],
        timed=REDUCED,
    ),
    Row(
        "mean",
        reducing(np.mean),
        [*any_dims(), *OF_NOTHING, *large()],
        [*BAD_DIMS, S(INTEGERS)],
        timed=REDUCED,
    ),
    Row("nansum", reducing(np.nansum), [*any_dims(), S(WITH_NAN, 1)], BAD_DIMS, timed=ALONG_EACH_AXIS),
    Row("nanmean", reducing(np.nanmean), [*any_dims(), S(WITH_NAN, 1)], BAD_DIMS, timed=ALONG_EACH_AXIS),
    Row(
        "prod",
        reducing(np.prod),
        [
            *one_dim(),
            *OF_NOTHING,
            S(T(2, 3)),
            S(T(2, 3, 2), (0, 2), True).ours_only(),
            S(WITH_ZEROS, 1),
            S(WITH_ZEROS),
            S(INTEGERS),
        ],
        BAD_DIMS,
        timed=[
            lambda m, n: S(near_one(m, n)),
            lambda m, n: S(near_one(m, n), 0),
            lambda m, n: S(near_one(m, n), 1),
        ],
    ),
    *[spread(function, with_mean) for function in (np.var, np.std) for with_mean in (False, True)],
    extreme("max", np.maximum),
    extreme("min", np.minimum),
    *[
        Row(
            name,
            reducing(getattr(np, name)),
            [*any_dims(), S(TIED, 1), S(MASK, 0)],
            [*BAD_DIMS, *OF_NOTHING],
            timed=ALONG_EACH_AXIS,
        )
        for name in ("amax", "amin")
    ],
    *[
        Row(
            name,
            reducing(getattr(np, name)),
            [*one_dim(), S(T()), S(T(2, 3)), S(T(2, 3), keepdim=True), S(TIED, 1), S(WITH_NAN, 1)],
            [*BAD_DIMS, *OF_NOTHING],
        )
        for name in ("argmax", "argmin")
    ],
    *[
        Row(name, reducing(getattr(np, name)), [*any_dims(), *OF_NOTHING, S(MASK), S(MASK, 0)], BAD_DIMS)
        for name in ("all", "any")
    ],
    Row("count_nonzero", reducing(np.count_nonzero), [S(T()), S(T(0)), S(MASK), S(WITH_ZEROS, 1)], BAD_DIMS),
    Row(
        "logsumexp",
        reducing(lambda x, **options: np.log(np.exp(x.astype(np.longdouble)).sum(**options)).astype(float)),
        [
            *several_dims(),
            *large(),
            S(T(0, 3), 0),
            S(At([[1000.0, 1000.0], [-1000.0, -inf]]), 1),
            S(At([[-inf, -inf], [1.0, 2.0]]), 1).ours_only(),
        ],
        BAD_DIMS,
        timed=ALONG_EACH_AXIS,
    ),
    Row(
        "norm",
        lambda x, p=2, **options: vector_norm(x, p, **options),
        norms("p"),
        [S(T(2, 2), "nuc"), S(INTEGERS)],
        timed=REDUCED,
    ),
    Row(
        "linalg.vector_norm",
        vector_norm,
        norms("ord"),
        [*BAD_DIMS, S(T(2), "fro"), S(T(0), -inf)],
        timed=ALONG_EACH_AXIS,
    ),
    Row("cumsum", running(np.cumsum), SCANNED, BAD_DIMS, timed=ALONG_EACH_AXIS),
    Row(
        "cumprod",
        running(np.cumprod),
        [*SCANNED, S(WITH_ZEROS, 1), S(WITH_ZEROS, 0)],
        BAD_DIMS,
        timed=[lambda m, n: S(near_one(m, n), 0), lambda m, n: S(near_one(m, n), 1)],
    ),
    Row("sort", sort, SORTED, BAD_DIMS, timed=WITHOUT_TIES),
    Row("argsort", order, SORTED, BAD_DIMS),
    Row(
        "topk",
        topk,
        [
            *[S(T(3, 20), k, largest=largest) for k in (0, 1, 3, 20) for largest in (True, False)],
            S(T(9, 2), 2, 0),
            S(T(), 1),
            S(T(0, 3), 2),
            S(WITH_NAN, 2),
            S(INTEGERS, 1, sorted=False),
        ],
        [S(T(3), 4), S(T(3), -1), S(T(3), 1, 1)],
        timed=[lambda m, n: S(T(m, n), min(n, 5))],
    ),
    Row(
        "kthvalue",
        kthvalue,
        [S(T(), 1), S(T(3, 4), 2), S(T(3, 4), 3, 0, True)],
        [S(T(3), 0), S(T(3), 4)],
        timed=[lambda m, n: S(distinct(m, n), n // 2)],
    ),
    Row(
        "median",
        median,
        [*one_dim(), S(T()), S(T(2, 3)), S(T(7)), S(T(0)).ours_only(), S(TIED), S(WITH_NAN), S(INTEGERS)],
        BAD_DIMS,
        timed=WITHOUT_TIES,
    ),
    Row(
        "unique",
        lambda x, dim=None, **options: np.unique(x, axis=dim, **options),
        [
            S(INTEGERS % 3),
            S(INTEGERS % 3, return_inverse=True, return_counts=True),
            S(INTEGERS % 2, return_counts=True, dim=1),
            S(INTEGERS[:0]),
            S(T(4)).ours_only(),
        ],
        vmap=False,
    ),
    Row(
        "mode", mode, [S(INTEGERS % 2, 1), S(T(3, 4)), S(T(3, 4), 0, True)], [S(T(3), 1)], timed=WITHOUT_TIES
    ),
    Row(
        "searchsorted",
        searchsorted,
        [
            S(np.arange(5), INTEGERS),
            S(np.arange(5), INTEGERS, right=True),
            S(np.sort(INTEGERS), INTEGERS + 1),
        ],
        [S(np.sort(INTEGERS), np.arange(3))],
    ),
]

"""The rows of NumPy's conveniences for shapes, of windows, and of the rarer writes at an index."""

import itertools

import numpy as np
import scipy.linalg
from numpy.lib.stride_tricks import sliding_window_view

from tests.test_autograd.table.growth import indices, mask
from tests.test_autograd.table.row import At, Row, S, T

RANKS = [S(T(2, 3)), S(T()), S(T(3)), S(T(0)), S(T(2, 1, 3)), S(T(2), T(), T(1, 2))]
MASK = np.array([[True, False, True], [False, False, True]])
PLACES = np.array([[0, 2, 0, 0], [1, 1, 2, 1]])
REDUCTIONS = {"sum": np.sum, "prod": np.prod, "mean": np.mean, "amax": np.max, "amin": np.min}


def unfold(x, dim, size, step):
    if not x.ndim:
        return x.reshape(1)[:size]
    return sliding_window_view(x, size, dim)[(*[slice(None)] * (dim % x.ndim), slice(None, None, step))]


def index_put(x, places, values, accumulate=False):
    out = x.copy()
    np.add.at(out, places, values) if accumulate else out.__setitem__(places, values)
    return out


def masked_scatter(x, where, source):
    out, where = (y.copy() for y in np.broadcast_arrays(x, where))
    out[where] = source.ravel()[: where.sum()]
    return out


def scatter_reduce(x, dim, index, src, reduce, include_self=True):
    out, sent = np.atleast_1d(x).copy(), {}
    for at, position in np.ndenumerate(np.atleast_1d(index)):
        place = tuple(position if d == dim % out.ndim else i for d, i in enumerate(at))
        sent.setdefault(place, [out[place]] * include_self).append(np.atleast_1d(src)[at])
    for place, values in sent.items():
        merged = REDUCTIONS[reduce](values)
        out[place] = merged if x.dtype.kind == "f" else np.floor(merged)
    return out.reshape(x.shape)


def into_rows(reduce):
    return lambda m, n: S(T(m, n), 1, indices(n, m, n), T(m, n), reduce)


def splitting(name, *shape):
    samples = [S(T(*shape), 2), S(T(*shape), [1, 3]), S(T(0, 0, 0), 1)]
    timed = [lambda m, n, k: S(T(m + m % 2, n + n % 2, k + k % 2), 2)]
    return Row(
        name,
        getattr(np, name),
        samples,
        [S(T(*shape), 3), S(T(*shape), 0), S(T(), 1)],
        view=True,
        timed=timed,
    )


ROWS = [
    *[
        Row(
            f"atleast_{n}d",
            getattr(np, f"atleast_{n}d"),
            RANKS,
            [S("text")],
            view=True,
            timed=[lambda n: S(T(n))],
        )
        for n in (1, 2, 3)
    ],
    Row(
        "block_diag",
        scipy.linalg.block_diag,
        [S(T(2, 3), T(3, 2)), S(T(2), T(), T(2, 0), T(1, 2)), S(T(2, 2), np.array([[1, 2]]))],
        bad=[S(T(2, 2, 2))],
    ),
    Row(
        "cartesian_prod",
        lambda *xs: np.array(list(itertools.product(*xs))).reshape(-1, len(xs)) if xs[1:] else xs[0],
        [S(T(2), T(3)), S(T(2), T(1), T(3)), S(T(3)), S(T(0), T(2))],
        bad=[S(T(2, 2), T(2)), S()],
        view=True,
        timed=[lambda m, n: S(T(m), T(n))],
    ),
    Row(
        "diagflat",
        np.diagflat,
        [S(T(2, 2)), S(T(3), -1), S(T(), 2), S(T(0))],
        timed=[lambda m, n: S(T((m + n) // 2))],
    ),
    Row(
        "dstack",
        np.dstack,
        [S([T(2, 3), T(2, 3)]), S([T(3), T(1, 3, 2)]), S([T(), T()])],
        bad=[S([]), S(T(2, 2))],
    ),
    splitting("hsplit", 3, 4),
    splitting("vsplit", 4, 3),
    splitting("dsplit", 2, 3, 4),
    Row("fliplr", np.fliplr, [S(T(2, 3)), S(T(2, 3, 2)), S(T(0, 2))], bad=[S(T(3))]),
    Row("flipud", np.flipud, [S(T(2, 3)), S(T(3)), S(T(0, 2))], bad=[S(T())]),
    Row(
        "rot90",
        np.rot90,
        [S(T(2, 3)), *[S(T(2, 3, 4), k, (-1, 1)) for k in range(-1, 5)], S(T(0, 2))],
        bad=[S(T(3)), S(T(2, 3), 1, (0, 0)), S(T(2, 3, 4), 1, (0, 1, 2))],
    ),
    Row(
        "Tensor.unfold",
        unfold,
        [
            S(T(2, 8), 1, 3, 2),
            S(T(7, 2), 0, 2, 3),
            S(T(2, 6, 2), -2, 5, 1),
            S(T(4), 0, 4, 9),
            S(T(3), 0, 0, 1),
            S(T(0, 3), 1, 2, 1),
            S(T(), 0, 1, 1),
        ],
        bad=[S(T(3), 0, 4, 1), S(T(3), 0, 2, 0), S(T(3), 0, -1, 1), S(T(3), 1, 1, 1)],
        view=True,
        timed=[lambda m, n: S(T(m, n + 8), 1, 8, 4), lambda m, n: S(T(m + 3, n), 0, 3, 1)],
    ),
    Row(
        "index_put",
        index_put,
        [
            S(T(3, 4), (np.array([2, 0]),), T(2, 4)),
            S(T(3, 4), (np.array([[2], [0]]), np.array([-1, 1])), T(2)),
            S(T(3, 4), (np.array([2, 0, 2]),), T(4), accumulate=True),
            S(T(3, 4), (np.array([2, 0, 2]), np.array(1)), T(3), True),
            S(T(3, 4), (np.array(1),), T()),
            S(T(3), (np.zeros(0, int),), T(0), True),
        ],
        bad=[
            S(T(3), (np.array([3]),), T()),
            S(T(3), np.array([1]), T()),
            S(T(3), (np.array([1]),), T(2), True),
            S(T(3), (T(1),), T()),
        ],
        timed=[
            lambda m, n: S(T(m, n), (np.arange(m)[::-2].copy(),), T((m + 1) // 2, n)),
            lambda m, n: S(T(m, n), (indices(m, m * n), indices(n, m * n)), T(m * n), True),
        ],
    ),
    Row(
        "index_put by a mask",
        index_put,
        [
            S(T(2, 3), (MASK,), T(3)),
            S(T(2, 3, 2), (MASK,), T(), True),
            S(T(3), (np.array(True),), T()).ours_only(),
        ],
        call=lambda library, *args: library.index_put(*args),
        vmap=False,
        timed=[lambda m, n: S(T(m, n), (mask(m, n),), T())],
    ),
    Row(
        "masked_scatter",
        masked_scatter,
        [
            S(T(2, 3), MASK, T(2, 2)),
            S(T(2, 3), MASK[0], T(4)),
            S(T(), np.array(True), T()),
            S(T(2, 3), MASK & False, T(0)),
        ],
        bad=[S(T(2, 3), MASK, T(2)), S(T(2, 3), MASK.astype(int), T(3)), S(T(2, 2), MASK, T(3))],
        timed=[lambda m, n: S(T(m, n), mask(m, n), T(m, n))],
    ),
    Row(
        "scatter_reduce",
        scatter_reduce,
        [
            *[
                S(T(3, 4), -1, PLACES, T(2, 4), name, include_self=own)
                for name in REDUCTIONS
                for own in (True, False)
            ],
            *[S(PLACES - 1, 1, PLACES, PLACES * -3, name, include_self=False) for name in REDUCTIONS],
            S(T(3, 5), 0, PLACES, T(3, 5), "amax").ours_only(),
            S(At([[1, 5, 2], [0, 0, 1]]), 1, PLACES, At([[1, 2, 0, 1], [3, 3, 0, 1]]), "amax"),
            S(At([[2, 5, 0], [1, 2, 3]]), 1, PLACES, At([[0, 2, 3, 4], [0, 0, 2, 1]]), "prod").ours_only(),
            S(T(), 0, np.array(0), T(), "amin").ours_only(),
            S(T(3), 0, np.zeros(0, int), T(0), "prod").ours_only(),
        ],
        bad=[
            S(T(2, 3), 1, PLACES, T(2, 4), "median"),
            *[S(T(2, 2), 1, PLACES * k, T(2, 4), "amax") for k in (1, -1)],
        ],
        timed=[
            *map(into_rows, REDUCTIONS),
            lambda m, n: S(T(m, n), 0, indices(m, m, n), T(m, n), "amax", include_self=False),
        ],
    ),
]

from functools import reduce
from math import isqrt

import numpy as np
import scipy.linalg

from tests.test_autograd.table.row import At, Row, S, T
from tests.test_autograd.table.rows_elementwise import INTEGERS, inf
from tests.test_autograd.table.rows_products import (
    GROWING_SQUARES,
    NOT_SQUARE,
    SINGULAR,
    near_identities,
    near_identity,
    regular,
)

SQUARE_SHAPES = [(1, 1), (3, 3), (2, 1, 4, 4), (0, 0), (0, 2, 2), (2, 27, 27)]
SHAPES = [*SQUARE_SHAPES, (4, 2), (2, 2, 4), (3, 0), (40, 20)]
NOT_MATRICES = [S(T(3)), S(INTEGERS)]
NOT_FINITE = [S(At([[1, 0], [np.nan, 1]])), S(At(np.full((30, 30), inf)))]


def spread_out(*shape):
    """Matrices whose singular values and eigenvalues lie well apart, and away from zero."""
    diagonal = np.eye(*shape[-2:]) * (1 + np.arange(shape[-1])) * (-1) ** np.arange(shape[-1])
    return T(*shape, low=-0.1, high=0.1, then=lambda x: x + diagonal)


def pivoting(*shape):
    """Matrices whose best pivots are clear, and not on the diagonal."""
    rows = np.random.default_rng(shape).permutation(shape[-2])
    return T(*shape, low=-0.5, high=0.5, then=lambda x: (x + 3 * np.eye(*shape[-2:]))[..., rows, :])


def tall(elements):
    n = max(2, isqrt(elements // 4))
    return T(elements // n, n, low=-0.5, high=0.5, then=lambda x: x + np.eye(*x.shape) * n**0.5)


def with_sides(matrices, columns=None):
    return matrices, T(*matrices.shape[:-1], columns or matrices.shape[-1])


def pivots(*shape):
    lowest = np.arange(1, shape[-1] + 1)
    return np.random.default_rng(shape).integers(lowest, shape[-1] + 1, shape).astype(np.int32)


def symmetric(x):
    return x + x.conj().mT


def eigh(linalg, x, **options):
    """Of a matrix that stays symmetric as `x` moves. The vectors' signs are arbitrary, and cancel."""
    values, vectors = linalg.eigh(symmetric(x), **options)
    return values, vectors * vectors.sum(-2).conj()[..., None, :]


def without_signs(u, s, vh):
    k = s.shape[-1]
    signs = u[..., :k].sum(-2)
    return u[..., :k] * signs.conj()[..., None, :], s, vh[..., :k, :] * signs[..., None]


def old_svd(library, x, *args):
    u, s, v = library.svd(x, *args)
    return without_signs(u, s, v.mH)


def each(function, *arrays, like):
    """`function` of each matrix. `like` has the result's shape."""
    results = np.zeros(like.shape, like.dtype)
    for i in np.ndindex(arrays[0].shape[:-2] if arrays[0].size else 0):
        results[i] = function(*[x[i] for x in arrays])
    return results


def lu_factor(x):
    swaps = np.zeros((*x.shape[:-2], min(x.shape[-2:])), np.int32)
    packed = each(lambda a: scipy.linalg.lu_factor(a)[0], x, like=x)
    return packed, each(lambda a: scipy.linalg.lu_factor(a)[1] + 1, x, like=swaps)


def lu_unpack(packed, swaps):
    rows, k = packed.shape[-2], min(packed.shape[-2:])
    permutations = np.zeros((*packed.shape[:-2], rows, rows)) + np.eye(rows)
    for *i, row in np.ndindex(swaps.shape):
        pair = [row, swaps[(*i, row)] - 1]
        permutations[tuple(i)][:, pair] = permutations[tuple(i)][:, pair[::-1]]
    return permutations, np.tril(packed[..., :k], -1) + np.eye(rows, k), np.triu(packed[..., :k, :])


def lu_solve(packed, swaps, b, left=True, adjoint=False):
    inverse = np.linalg.inv(reduce(np.matmul, lu_unpack(packed, swaps)))
    inverse = inverse.mT if adjoint else inverse
    return inverse @ b if left else b @ inverse


def solve_triangular(a, b, upper, left=True, unitriangular=False):
    a = np.triu(a) if upper else np.tril(a)
    inverse = np.linalg.inv(np.where(np.eye(a.shape[-1], dtype=bool) & unitriangular, 1, a))
    return inverse @ b if left else b @ inverse


def cholesky_inverse(factor, upper=False):
    lower = np.tril(factor.mT if upper else factor)
    return np.linalg.inv(lower @ lower.mT)


def triangle(x, upper=False):
    """PyTorch also gives a gradient to the triangle that it does not read."""
    return x.triu() if upper else x.tril()


def lstsq(a, b, driver=None):
    vectors = b.ndim == 1 or b.shape == a.shape[:-1]
    b = b[..., None] if vectors else b
    solution, nothing = np.linalg.pinv(a) @ b, np.zeros(0)
    residuals = ((a @ solution - b) ** 2).sum(-2) if driver and a.shape[-2] > a.shape[-1] else nothing
    rank = nothing if driver == "gels" else np.broadcast_to(min(a.shape[-2:]), solution.shape[:-2])
    return [x for x in (solution[..., 0] if vectors else solution, residuals, rank) if x.size]


def of_rank_two(linalg, x, **options):
    return linalg.pinv(x[:, :2] @ x[:2], **options)


def by_vectors(grow):
    """The vectors' signs differ between libraries, so the benchmark cannot compare them."""
    return lambda n: S(grow(n)).by_name().ours_only()


ROWS = [
    Row(
        "linalg.eigh",
        lambda x, **options: eigh(np.linalg, x, **options),
        [*[S(spread_out(*shape)) for shape in SQUARE_SHAPES], S(spread_out(3, 3), UPLO="U")],
        [*NOT_FINITE, S(T(2, 2), UPLO="both")],
        call=lambda library, x, **options: eigh(library.linalg, x, **options),
        timed=[
            by_vectors(lambda n: T(isqrt(n), isqrt(n), then=symmetric)),
            by_vectors(lambda n: T(*near_identities(n).shape, then=symmetric)),
        ],
    ),
    Row(
        "linalg.eigvalsh",
        lambda x: np.linalg.eigvalsh(symmetric(x)),
        [*[S(spread_out(*shape)) for shape in SQUARE_SHAPES], S(np.tri(3)), S(np.tri(30))],
        NOT_FINITE,
        call=lambda library, x: library.linalg.eigvalsh(symmetric(x)),
        timed=[lambda n: S(T(isqrt(n), isqrt(n), then=symmetric)).by_name()],
    ),
    Row(
        "linalg.svd",
        lambda x, *args: without_signs(*np.linalg.svd(x, *args)),
        [S(spread_out(*shape), full) for shape in SHAPES for full in (True, False)],
        [*NOT_MATRICES, *NOT_FINITE],
        call=lambda library, x, *args: without_signs(*library.linalg.svd(x, *args)),
        timed=[
            by_vectors(lambda n: T(isqrt(n), isqrt(n))),
            by_vectors(lambda n: T(*near_identities(n).shape)),
        ],
    ),
    Row(
        "svd",
        lambda x, some=True: without_signs(*np.linalg.svd(x, not some)),
        [S(spread_out(4, 2)), S(spread_out(2, 2, 3), False)],
        call=old_svd,
        timed=[by_vectors(lambda n: T(*tall(n).shape))],
    ),
    Row(
        "linalg.svdvals",
        np.linalg.svdvals,
        [*[S(spread_out(*shape)) for shape in SHAPES], S(np.tri(3, 2)), S(np.tri(30))],
        [*NOT_MATRICES, *NOT_FINITE, S(T(2, 2), driver="gesvdj")],
        timed=[lambda m, n: S(T(m, n))],
    ),
    Row(
        "linalg.qr",
        lambda x, mode="reduced": (
            (np.zeros(0), np.linalg.qr(x, mode)) if mode == "r" else np.linalg.qr(x, mode)
        ),
        [
            *[S(spread_out(*shape)) for shape in SHAPES],
            S(spread_out(2, 3), "complete"),
            S(np.tri(4, 2), "complete"),
            S(spread_out(3, 2), "r").ours_only(),
        ],
        [*NOT_MATRICES, S(T(2, 2), "raw")],
        timed=[*GROWING_SQUARES, lambda n: S(tall(n))],
    ),
    Row("qr", np.linalg.qr, [S(spread_out(3, 2))], timed=[lambda n: S(tall(n))]),
    Row(
        "linalg.lu_factor",
        lu_factor,
        [S(pivoting(*shape)) for shape in SHAPES],
        [*NOT_MATRICES, S(SINGULAR[0]), S(At(np.zeros((40, 40)))), S(T(2, 2), pivot=False)],
        timed=GROWING_SQUARES,
    ),
    Row(
        "linalg.lu",
        lambda x: lu_unpack(*lu_factor(x)),
        [S(pivoting(*shape)) for shape in SHAPES],
        NOT_MATRICES,
        timed=GROWING_SQUARES,
    ),
    Row(
        "lu_unpack",
        lu_unpack,
        [S(T(3, 3), pivots(3)), S(T(2, 4, 2), pivots(2, 2)), S(T(2, 3), pivots(2)), S(T(40, 40), pivots(40))],
        [S(T(3, 3), pivots(2)), S(T(3, 3), pivots(3) + 3), S(T(40, 40), pivots(40) - 40)],
        timed=[lambda n: S(T(isqrt(n), isqrt(n)), pivots(isqrt(n)))],
    ),
    Row(
        "linalg.lu_solve",
        lu_solve,
        [
            *[
                S(regular(3, 3), pivots(3), T(2, 3, 3), left=left, adjoint=adjoint)
                for left in (True, False)
                for adjoint in (True, False)
            ],
            S(regular(2, 3, 3), pivots(2, 3), T(3, 1)),
            S(regular(20, 20), pivots(20), T(2, 20, 30)),
        ],
        [S(T(3, 3), pivots(3), T(3)), S(T(3, 3), pivots(3) * 0, T(3, 1)), S(T(3, 3), T(3), T(3, 1))],
        timed=[
            lambda n: S(near_identity(n), pivots(isqrt(n)), T(isqrt(n), isqrt(n))),
            lambda n: S(a := near_identities(n), pivots(*a.shape[:-1]), T(*a.shape[:-1], 1)),
        ],
    ),
    Row(
        "linalg.solve_triangular",
        solve_triangular,
        [
            *[
                S(regular(*a), T(*b), upper=upper, unitriangular=unit)
                for a, b in [((3, 3), (2, 3, 2)), ((2, 19, 19), (19, 20))]
                for upper in (True, False)
                for unit in (True, False)
            ],
            S(regular(2, 3, 3), T(4, 3), upper=True, left=False),
            S(regular(0, 0), T(0, 2), upper=False),
            S(regular(3, 3), T(3, 0), upper=False),
            S(regular(90, 90), T(90, 70), upper=False),
        ],
        [
            S(T(2, 3), T(2, 1), upper=True),
            S(T(3, 3), T(3), upper=True),
            S(T(2, 3, 3), T(3, 3, 1), upper=True),
        ],
        timed=[
            lambda n: S(*with_sides(near_identity(n)), upper=False),
            lambda n: S(*with_sides(near_identity(n), 1), upper=True),
            lambda n: S(*with_sides(near_identities(n), 1), upper=False),
        ],
    ),
    Row(
        "cholesky_solve",
        lambda b, factor, upper=False: cholesky_inverse(factor, upper) @ b,
        [S(T(3, 2), regular(3, 3)), S(T(2, 3, 1), regular(3, 3), True), S(T(0, 2), regular(0, 0))],
        [S(T(3), regular(3, 3)), S(T(2, 2), regular(3, 3))],
        call=lambda library, b, factor, *upper: library.cholesky_solve(b, triangle(factor, *upper), *upper),
        timed=[
            lambda n: S(*with_sides(near_identity(n))[::-1]),
            lambda n: S(*with_sides(near_identities(n), 1)[::-1]),
        ],
    ),
    Row(
        "cholesky_inverse",
        cholesky_inverse,
        [S(regular(3, 3)), S(regular(2, 3, 3), True)],
        call=lambda library, factor, *upper: library.cholesky_inverse(triangle(factor, *upper), *upper),
        timed=GROWING_SQUARES,
    ),
    Row(
        "linalg.pinv",
        lambda x, **_: np.linalg.pinv(x),
        [*[S(spread_out(*shape)) for shape in SHAPES], S(spread_out(2, 3, 2), atol=np.array([1e-3, 0]))],
        [*NOT_MATRICES, *NOT_FINITE, S(T(2, 3), hermitian=True), S(T(2, 2), 0.1, rtol=0.1)],
        timed=[*GROWING_SQUARES, lambda n: S(tall(n))],
    ),
    Row(
        "linalg.pinv of a low rank",
        lambda x, **options: of_rank_two(np.linalg, x, **options),
        [S(spread_out(4, 3), rtol=1e-4), S(spread_out(3, 3), rcond=1e-4)],
        call=lambda library, x, **options: of_rank_two(library.linalg, x, **options),
        timed=[lambda n: S(tall(n), rtol=1e-3)],
    ),
    Row("pinverse", np.linalg.pinv, [S(spread_out(3, 2))], timed=[lambda n: S(tall(n))]),
    Row(
        "linalg.matrix_rank",
        lambda x, atol=None, **options: np.linalg.matrix_rank(x, atol, **options),
        [S(SINGULAR[1]), S(SINGULAR[0], hermitian=True), S(spread_out(2, 4, 3), atol=1.5)],
        NOT_MATRICES,
    ),
    Row(
        "linalg.lstsq",
        lstsq,
        [
            *[S(spread_out(4, 2), T(*shape)) for shape in [(4,), (4, 3)]],
            *[S(spread_out(2, 2, 3), T(*shape)) for shape in [(2, 2), (2, 2, 1)]],
            S(spread_out(1, 4, 2), T(2, 4, 3), driver="gels"),
        ],
        [S(T(3), T(3)), S(T(3, 2), T(2, 2)), S(T(3, 2), T(3), driver="qr")],
        call=lambda library, *args, **options: [
            x for x in library.linalg.lstsq(*args, **options) if x.numel()
        ],
        timed=[lambda n: S(*with_sides(tall(n), 2)), lambda n: S(*with_sides(near_identities(n), 1))],
    ),
    Row(
        "linalg.cond",
        np.linalg.cond,
        [
            S(spread_out(2, 4, 2)),
            *[S(spread_out(2, 3, 3), p) for p in (2, -2)],
            # PyTorch overwrites the inverse, and then cannot differentiate these.
            *[S(spread_out(2, 3, 3), p).ours_only() for p in (1, -1, inf, -inf, "fro", "nuc")],
        ],
        [S(T(3)), S(T(2, 3), 1), S(spread_out(2, 2), 3)],
        timed=[lambda n: S(T(isqrt(n), isqrt(n) // 2))],
    ),
    Row(
        "matrix_exp",
        lambda x: each(scipy.linalg.expm, x, like=x),
        [
            *[S(T(*shape, low=-0.5, high=0.5)) for shape in SQUARE_SHAPES],
            S(T(3, 3, 3, then=lambda x: (x - x.mT) * np.array([1e-3, 1, 9])[:, None, None])),
            S(At(np.zeros((2, 2)))),
        ],
        NOT_SQUARE,
        timed=GROWING_SQUARES,
    ),
    Row(
        "linalg.matrix_power",
        np.linalg.matrix_power,
        [*[S(regular(2, 3, 3), n) for n in (0, 1, 2, 5, 6, -1, -3)], S(INTEGERS[:, :2], 3), S(T(0, 0), 2)],
        [S(T(2, 3), 2), S(T(2, 2), 0.5), S(SINGULAR[0], -1), S(INTEGERS[:, :2], -1)],
        timed=[lambda n: S(near_identity(n), 5), lambda n: S(near_identities(n), -2)],
    ),
    Row(
        "linalg.multi_dot",
        lambda factors: reduce(np.matmul, factors),
        [
            S([T(2, 3), T(3, 4)]),
            S([T(3), T(3, 2), T(2)]),
            S([T(5, 1), T(1, 4), T(4, 2), T(2, 6)]),
            S([T(3, 2), T(2, 4), T(4)]),
            S([T(2, 0), T(0, 3), T(3, 1)]),
        ],
        [S([T(2, 2)]), S([T(2, 3), T(2, 3)]), S([T(2, 2), T(2), T(1, 2)]), S([T(2, 2, 2), T(2, 2)])],
        timed=[lambda m, n: S([T(m, n), T(n, m), T(m, 4)])],
    ),
    Row(
        "linalg.vecdot",
        lambda x, y, dim=-1: (x * y).sum(dim),
        [S(T(3), T(3)), S(T(2, 3), T(3)), S(T(2, 1), T(3)), S(T(2, 3), T(2, 3), dim=0), S(T(2, 0), T(0))],
        [S(T(2), T(3)), S(T(2), T(2), dim=1)],
        timed=[lambda m, n: S(T(m, n), T(m, n)), lambda m, n: S(T(m, n), T(m, n), dim=0)],
    ),
    Row(
        "inner",
        np.inner,
        [
            *[S(T(*x), T(*y)) for x in [(), (3,), (2, 3), (2, 1, 3)] for y in [(3,), (4, 3), (2, 2, 3)]],
            S(T(2, 0), T(3, 0)),
            S(INTEGERS, INTEGERS),
        ],
        [S(T(2, 3), T(3, 2))],
        timed=[lambda m, n: S(T(m, n), T(m, n)), lambda n: S(T(n), T(n))],
    ),
    Row(
        "kron",
        np.kron,
        [S(T(2, 3), T(3, 2)), S(T(2), T(2, 1, 3)), S(T(), T()), S(T(0, 2), T(2, 2)), S(INTEGERS, INTEGERS)],
        timed=[lambda a, b, c, d: S(T(a, b), T(c, d))],
        transposes=False,
    ),
]

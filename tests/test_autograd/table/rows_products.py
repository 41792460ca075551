from math import isqrt

import numpy as np

from tests.test_autograd.table.row import At, Row, S, T
from tests.test_autograd.table.rows_elementwise import INTEGERS, inf

PRODUCTS = [
    ((3,), (3,)),
    ((2, 3), (3,)),
    ((3,), (3, 4)),
    ((2, 3), (3, 4)),
    ((2, 2, 3), (3,)),
    ((3,), (2, 3, 4)),
    ((2, 2, 3), (3, 4)),
    ((2, 3), (2, 3, 4)),
    ((2, 1, 2, 3), (3, 3, 4)),
    ((0, 3), (3, 2)),
    ((2, 0), (0, 2)),
    ((0,), (0,)),
    ((0, 2, 3), (3,)),
    ((90, 70), (70, 80)),
    ((3, 50, 70), (70, 60)),
    ((2, 1, 60, 50), (3, 50, 70)),
    ((700, 400), (400,)),
    ((400,), (400, 700)),
    ((20000,), (20000,)),
    ((3, 90, 140), (140,)),
    ((140,), (3, 140, 90)),
]
EQUATIONS = {
    "ij,jk->ik": [(2, 3), (3, 4)],
    "ij,jk": [(2, 3), (3, 4)],
    "ba": [(2, 3)],
    "aB,Bc": [(2, 3), (3, 4)],
    "bqhd, bkhd -> bhqk": [(2, 3, 2, 4), (2, 5, 2, 4)],
    "i,i": [(3,), (3,)],
    "bij,jib->b": [(2, 3, 4), (4, 3, 2)],
    "i,j->ji": [(2,), (3,)],
    "ij,ij->ij": [(2, 3), (2, 3)],
    "ij,kl->i": [(2, 3), (3, 2)],
    "ii": [(3, 3)],
    "ii->i": [(3, 3)],
    "iji,j->ij": [(2, 3, 2), (3,)],
    "iii->i": [(2, 2, 2)],
    "ij->": [(2, 3)],
    ",i->i": [(), (3,)],
    "...ij,...jk->...ik": [(2, 1, 2, 3), (4, 3, 2)],
    "i...,i...": [(3, 2), (3, 4, 1)],
    "a...b->b...a": [(2, 3, 4)],
    "ij,jk->ki": [(2, 1), (3, 4)],
    "bn,anm,bm->ba": [(2, 3), (4, 3, 2), (2, 2)],
    "ij,jk,kl,l": [(2, 3), (3, 4), (4, 2), (2,)],
    "ij,jk->jik": [(0, 3), (3, 2)],
    "ij,kj->ik": [(2, 0), (3, 0)],
    "bij,bkj->bik": [(2, 60, 70), (2, 50, 70)],
}
SINGULAR = [At([[1.0, 2.0], [2.0, 4.0]]), At([[1.0, 2.0, 3.0], [2.0, 4.0, 6.0], [1.0, 0.0, 1.0]])]
NOT_SQUARE = [S(T(2, 3)), S(T(3)), S(INTEGERS[:, :2])]


def regular(*shape):
    """Well-conditioned matrices, with determinants of both signs."""
    signs = (-1) ** np.arange(shape[-1])
    return T(*shape, low=-0.5, high=0.5, then=lambda x: x + np.diag(signs * (1 + shape[-1] / 4)))


SQUARES = [
    S(regular(*shape)) for shape in [(1, 1), (3, 3), (2, 1, 4, 4), (0, 0), (0, 2, 2), (13, 13), (2, 23, 23)]
]


def near_identity(elements, batch=(), symmetric=False):
    """A matrix whose determinant stays within float32 at any size."""
    n = isqrt(elements)

    def shift(x):
        return (x + x.mT if symmetric else x) / (16 * n**0.5) + np.eye(n)

    return T(*batch, n, n, then=shift)


def near_identities(elements, symmetric=False):
    """Many small ones."""
    each = min(elements // 2, 64)
    return near_identity(each, [elements // each], symmetric)


GROWING_SQUARES = [lambda n: S(near_identity(n)), lambda n: S(near_identities(n))]


def solve(a, b, left=True):
    if b.ndim == 1 or b.shape == a.shape[:-1]:
        return (np.linalg.inv(a) @ b[..., None])[..., 0]
    return np.linalg.inv(a) @ b if left else b @ np.linalg.inv(a)


def cholesky(linalg, x, **options):
    """Of a matrix that stays symmetric as `x` moves."""
    return linalg.cholesky(x @ x.conj().mT, **options)


def add_product(x, a, b, beta=1, alpha=1):
    return alpha * (a @ b) + (beta * x if beta else 0)


def matrix_norms(**options):
    orders = ("fro", "nuc", 1, -1, 2, -2, inf, -inf)
    return [S(T(3, 4), order, **options) for order in orders] + [
        S(T(2, 3, 4), order, (2, 0), True) for order in orders
    ]


ROWS = [
    Row(
        "matmul",
        np.matmul,
        [*[S(T(*x), T(*y)) for x, y in PRODUCTS], S(INTEGERS, INTEGERS.T)],
        [
            S(T(2, 3), T(2, 3)),
            S(T(), T(1)),
            S(T(3), T(1)),
            S(T(2, 2, 3), T(3, 3, 2)),
            S(T(2, 90, 90), T(3, 90, 90)),
        ],
        timed=[
            lambda m, n: S(T(m, n), T(n, (m + n) // 2)),
            lambda m, n: S(T(m, n), T(n)),
            lambda m, n: S(T(m), T(m, n)),
            lambda m, n: S(T(m, n), T(n, 4)),
            lambda b, m, n: S(T(b, m, n), T(n, m)),
            lambda b, h, m, n: S(T(b, h, m, n), T(b, h, n, m)),
        ],
    ),
    Row("__matmul__", np.matmul, [S(T(2, 3), T(3))], call=lambda _, x, y: x @ y),
    Row(
        "linear record",
        lambda x, weight, bias=0: x @ weight.T + bias,
        [
            *[S(T(*shape), T(4, 3), T(4)) for shape in [(3,), (2, 3), (2, 2, 3), (0, 3)]],
            S(T(2, 3), T(4, 3)),
            S(T(2, 0), T(4, 0), T(4)),
            S(T(3, 40, 70), T(80, 70), T(80)),
            S(T(600), T(500, 600)),
        ],
        [S(T(2, 3), T(3, 2)), S(T(2, 3), T(4, 3), T(3))],
        call=lambda library, *args: library.nn.functional.linear(*args),
        timed=[lambda m, n: S(T(n), T(m, n), T(m)), lambda m, n: S(T(8, n), T(m, n), T(m))],
    ),
    Row("mm", np.matmul, [S(T(2, 3), T(3, 4)), S(T(2, 0), T(0, 1))], [S(T(3), T(3, 4)), S(T(2, 3), T(2, 3))]),
    Row(
        "bmm", np.matmul, [S(T(2, 2, 3), T(2, 3, 4)), S(T(0, 1, 1), T(0, 1, 2))], [S(T(1, 2, 3), T(2, 3, 4))]
    ),
    Row("mv", np.matmul, [S(T(2, 3), T(3)), S(T(0, 3), T(3))], [S(T(2, 3), T(3, 1))]),
    Row("dot", np.dot, [S(T(3), T(3)), S(T(0), T(0))], [S(T(2, 2), T(2, 2)), S(T(2), T(3))]),
    Row(
        "outer",
        np.outer,
        [S(T(2), T(3)), S(T(0), T(3))],
        [S(T(2, 2), T(2))],
        timed=[lambda m, n: S(T(m), T(n))],
    ),
    Row(
        "addmm",
        add_product,
        [
            S(T(4), T(2, 3), T(3, 4)),
            S(T(2, 4), T(2, 3), T(3, 4), beta=0.5, alpha=-2),
            S(np.array([np.nan]), T(2, 3), T(3, 4), beta=0),
        ],
        [S(T(3, 2, 4), T(2, 3), T(3, 4))],
        timed=[
            lambda m, n: S(T(m), T(m, n), T(n, m)),
            lambda m, n: S(T(m, m), T(m, n), T(n, m), beta=0.5, alpha=2),
        ],
    ),
    Row("baddbmm", add_product, [S(T(2, 2, 4), T(2, 2, 3), T(2, 3, 4), beta=2, alpha=0.5)]),
    Row(
        "einsum",
        np.einsum,
        [
            *[S(equation, *[T(*shape) for shape in shapes]) for equation, shapes in EQUATIONS.items()],
            S(T(2, 3), [0, 1], T(3, 4), [1, 2], [2, 0]),
            S(T(2, 3, 2), [..., 1], T(2), [1]),
        ],
        [
            S("ij,jk", T(2, 3)),
            S("ij,jk", T(2, 3), T(2, 3)),
            S("i", T(2, 3)),
            S("ijk...", T(2, 3)),
            S("ii", T(1, 3)),
            S("i->j", T(2)),
            S("i->ii", T(2)),
            S("i1", T(2, 2)),
            S("..i", T(2, 2)),
            S("i"),
        ],
        view=True,
        timed=[
            lambda m, n: S("ij,jk->ik", T(m, n), T(n, m)),
            lambda m, n: S("ij,ij->i", T(m, n), T(m, n)),
            lambda m, n: S("bi,ij,bj->b", T(m, n), T(n, n), T(m, n)),
            lambda b, t, h, d: S("bqhd,bkhd->bhqk", T(b, t, h, d), T(b, t, h, d)),
        ],
    ),
    Row(
        "tensordot",
        lambda a, b, dims=2: np.tensordot(a, b, dims),
        [S(T(2, 3, 4), T(3, 4, 2)), S(T(2), T(3), 0), S(T(2, 3, 4), T(4, 5, 2), dims=([0, -1], [2, 0]))],
        [S(T(2, 3), T(2, 3), 1)],
    ),
    Row(
        "cross",
        lambda x, y, dim: np.cross(x, y, axis=dim),
        [S(T(3, 2), T(3, 1), 0)],
        [S(T(3, 3), T(3, 3))],
        timed=[lambda n: S(T(3, n // 3), T(3, n // 3), 0)],
    ),
    Row(
        "linalg.cross",
        np.cross,
        [S(T(3), T(3)), S(T(3, 3), T(1, 3)), S(T(2, 200, 3), T(1, 200, 3))],
        [S(T(2), T(2))],
        timed=[lambda n: S(T(n // 3, 3), T(n // 3, 3))],
    ),
    Row(
        "cdist",
        lambda x, y, p=2: np.linalg.norm(x[..., None, :] - y[..., None, :, :], p, -1),
        [
            S(T(*x), T(4, 2), p).ours_only()
            for x, p in [
                ((3, 2), 2),
                ((2, 3, 2), 1),
                ((0, 2), 3),
                ((1, 2), inf),
                ((300, 2), 2),
                ((2, 290, 2), 1),
            ]
        ],
        [S(T(3), T(3)), S(T(2, 3), T(2, 1))],
        timed=[
            lambda m, n: S(T(m, min(n, 32)), T(n, min(n, 32))),
            lambda m, n: S(T(m, min(n, 32)), T(n, min(n, 32)), 1),
        ],
    ),
    Row(
        "linalg.solve",
        solve,
        [
            *[S(regular(3, 3), T(*shape)) for shape in [(3,), (3, 2), (2, 3, 1), (3, 0)]],
            *[S(regular(2, 3, 3), T(*shape)) for shape in [(3,), (2, 3), (3, 4), (2, 3, 4)]],
            S(regular(3, 3), T(2, 3), left=False),
            S(regular(0, 0), T(0)),
            *[S(regular(35, 35), T(*shape)) for shape in [(35,), (2, 35, 3)]],
        ],
        [S(T(2, 3), T(2)), S(T(3, 3), T(2)), S(SINGULAR[0], T(2)), S(T(3, 3), T(3), left=False)],
        timed=[
            lambda n: S(near_identity(n), T(isqrt(n))),
            lambda n: S(near_identity(n), T(isqrt(n), isqrt(n))),
            lambda n: S(near_identities(n), T(*near_identities(n).shape[:-1], 1)),
        ],
    ),
    Row("linalg.inv", np.linalg.inv, SQUARES, [*NOT_SQUARE, S(SINGULAR[0])], timed=GROWING_SQUARES),
    Row(
        "linalg.det",
        np.linalg.det,
        [*SQUARES, *[S(x).ours_only() for x in SINGULAR]],
        NOT_SQUARE,
        timed=GROWING_SQUARES,
    ),
    Row(
        "linalg.slogdet",
        np.linalg.slogdet,
        SQUARES,
        NOT_SQUARE,
        call=lambda library, x: ((result := library.linalg.slogdet(x)).sign.detach(), result.logabsdet),
        timed=GROWING_SQUARES,
    ),
    Row("logdet", lambda x: np.log(np.linalg.det(x)), [S(regular(4, 4))], NOT_SQUARE, timed=GROWING_SQUARES),
    Row(
        "linalg.cholesky",
        lambda x, **options: cholesky(np.linalg, x, **options),
        [*SQUARES, S(regular(2, 3, 3), upper=True)],
        [S(At(np.zeros((2, 2))))],
        call=lambda library, x, **options: cholesky(library.linalg, x, **options),
        timed=[
            lambda n: S(near_identity(n, symmetric=True)).by_name(),
            lambda n: S(near_identities(n, symmetric=True)).by_name(),
        ],
    ),
    Row(
        "linalg.norm",
        lambda x, ord=None, dim=None, keepdim=False: np.linalg.norm(x, ord, dim, keepdim),
        [
            *[S(T(*shape)) for shape in [(), (0,), (3,), (2, 3), (2, 3, 2)]],
            *[S(T(4), order) for order in (0, 1, 2, 3, -1, inf, -inf)],
            S(T(2, 3), dim=1),
            S(T(2, 3), 1, 0, True),
            S(T(2, 3, 2), dim=(0, 1)),
            S(T(2, 3), keepdim=True),
            *matrix_norms(),
        ],
        [S(T(2, 2), 3), S(T(3), "fro"), S(T(2, 2, 2), 1), S(INTEGERS)],
    ),
    Row(
        "linalg.matrix_norm",
        lambda x, ord="fro", dim=(-2, -1), keepdim=False: np.linalg.norm(x, ord, dim, keepdim),
        [S(T(2, 3, 2)), *matrix_norms()],
        [S(T(3))],
    ),
]

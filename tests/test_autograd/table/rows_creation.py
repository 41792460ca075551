import numpy as np

from tests.test_autograd.table.row import Row, S, T
from tests.test_autograd.table.rows_elementwise import INTEGERS, MASK

SIZES = [S(2, 3), S((2, 3)), S([0, 2]), S(()), S(4), S(size=(2, 1))]
BAD_SIZES = [S(-1), S(2.5), S((2, None))]
LIKE = [T(), T(0, 2), T(2, 3), INTEGERS, MASK]


def filled(number):
    return lambda *sizes, size=None: np.full(np.ravel(sizes if size is None else size).astype(int), number)


def arange(start, end=None, step=1):
    return np.arange(start, end, step).astype(np.float32)


ROWS = [
    Row(
        "tensor",
        np.array,
        [S(x) for x in (1, 2.5, True, [], [[1, 2.5]], [[], []], range(3))],
        [S([[1], []]), S("1")],
    ),
    Row("zeros", filled(0), SIZES, BAD_SIZES),
    Row("ones", filled(1), SIZES, BAD_SIZES),
    Row(
        "full",
        np.full,
        [S((2,), 1.5), S((), 3), S([0, 1], True), S((1,), -np.inf)],
        [S((-1,), 1), S((2,), T(2))],
    ),
    Row("eye", np.eye, [S(3), S(2, 3), S(0)], [S(-1), S(2, -1)]),
    Row(
        "arange",
        arange,
        [
            S(4),
            S(0),
            S(2, 9, 3),
            S(3, -1, -1),
            S(2.5),
            S(0, 1, 0.25),
            S(1, 0, -0.375),
            S(2, 2),
            S(1, 4, step=2),
        ],
        [S(0, 1, 0), S(1, 0), S(0, 1, -1), S(np.inf), S(0, 1, np.nan)],
    ),
    Row(
        "linspace",
        np.linspace,
        [S(0, 1, 5), S(2.0, -1.0, 4), S(3, 9, 1), S(0, 1, 0)],
        [S(0, 1, -1), S(0, 1, 2.5)],
    ),
    Row("logspace", np.logspace, [S(0, 3, 4), S(-1, 2, 4, base=2.0)]),
    Row("zeros_like", np.zeros_like, [S(x) for x in LIKE]),
    Row("ones_like", np.ones_like, [S(x) for x in LIKE]),
    Row("full_like", np.full_like, [S(x, 2.5) for x in LIKE]),
    Row("Tensor.new_zeros", lambda x, *sizes: filled(0)(*sizes), [S(x, 2, 1) for x in LIKE]),
    Row("Tensor.new_ones", lambda x, size: np.ones(size), [S(x, (2,)) for x in LIKE]),
    Row("Tensor.new_full", lambda x, *args: np.full(*args, x.dtype), [S(x, (2,), 2.5) for x in LIKE]),
    Row("Tensor.new_tensor", lambda x, data: np.array(data, x.dtype), [S(x, [0, 2]) for x in LIKE]),
]

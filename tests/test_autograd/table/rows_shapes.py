import numpy as np

from tests.test_autograd.table.growth import ALONG_EACH_AXIS, indices, mask
from tests.test_autograd.table.row import Row, S, T
from tests.test_autograd.table.rows_elementwise import INTEGERS, LARGE, MASK


def view(name, reference, samples, bad=(), **options):
    return Row(name, reference, samples, bad, view=True, **options)


def reshape(x, *shape):
    return x.reshape(*shape)


def flatten(x, start_dim=0, end_dim=-1):
    start, end = (dim % max(x.ndim, 1) for dim in (start_dim, end_dim))
    return x.reshape(*x.shape[:start], int(np.prod(x.shape[start : end + 1])), *x.shape[end + 1 :])


def unflatten(x, dim, sizes):
    return x.reshape(*x.shape[: dim % x.ndim], *sizes, *x.shape[dim % x.ndim + 1 :])


def squeeze(x, dim=None):
    return x.squeeze(
        None if dim is None else tuple(d for d in np.atleast_1d(dim) if x.ndim and x.shape[d] == 1)
    )


def expand(x, *sizes):
    sizes = sizes[0] if isinstance(sizes[0], tuple) else sizes
    return np.broadcast_to(
        x, [x.shape[d - len(sizes)] if size == -1 else size for d, size in enumerate(sizes)]
    )


def split(x, sizes, dim=0):
    cuts = np.cumsum(sizes)[:-1] if isinstance(sizes, list) else range(sizes, x.shape[dim], sizes)
    return np.split(x, cuts, dim)


def chunk(x, chunks, dim=0):
    return split(x, -(-x.shape[dim] // chunks), dim) if x.shape[dim] else [x] * chunks


def diag_embed(x, offset=0, dim1=-2, dim2=-1):
    return np.moveaxis(np.apply_along_axis(np.diag, -1, x, offset), (-2, -1), (dim1, dim2))


def diff(x, n=1, dim=-1, **ends):
    return np.diff(x, n, dim, **ends)


RESHAPED = [S(T(2, 3, 4), (4, -1)), S(T(), (1, 1)), S(T(1), ()), S(T(0, 3), (-1, 1)), S(T(*LARGE), (2, -1))]
MISSHAPED = [S(T(2, 3), (4,)), S(T(2, 3), (-1, 4)), S(T(2, 3), (-1, -1)), S(T(0), (0, -1)), S(T(6), (-2, -3))]
TRIANGLES = [S(T(3, 3)), S(T(2, 3, 4), 1), S(T(4, 3), -1), S(T(2, 2), 5), S(T(0, 3)), S(MASK), S(INTEGERS)]
STACKED = [S([T(), T()]), S([T(3), T(3)]), S([T(2, 3), T(2, 3)]), S([T(0, 2), T(0, 2)])]

ROWS = [
    view("reshape", reshape, RESHAPED, MISSHAPED, timed=[lambda m, n: S(T(m, n), (n, m))]),
    view(
        "Tensor.view",
        reshape,
        [*RESHAPED, S(T(2, 3), 3, 2)],
        [*MISSHAPED, S(T(2), 2.0)],
        timed=[lambda m, n: S(T(m, n // 2 * 2), m, -1, 2)],
    ),
    view(
        "Tensor.view_as",
        lambda x, y: x.reshape(y.shape),
        [S(T(6), MASK)],
        [S(T(5), MASK)],
        timed=[lambda m, n: S(T(m * n), mask(m, n))],
    ),
    view(
        "Tensor.reshape_as",
        lambda x, y: x.reshape(y.shape),
        [S(T(6), MASK)],
        [S(T(5), MASK)],
        timed=[lambda m, n: S(T(m, n), mask(n, m))],
    ),
    view(
        "reshape of a transpose",
        lambda x: x.T.reshape(-1),
        [S(T(2, 3)), S(T(150, 120))],
        call=lambda _, x: x.t().reshape(-1),
    ),
    view(
        "flatten",
        flatten,
        [S(T()), S(T(3)), S(T(2, 3, 4)), S(T(2, 3, 4), 1), S(T(2, 3, 4), 0, -2), S(T(0, 2, 3), start_dim=1)],
        [S(T(2, 3), 1, 0), S(T(2, 3), 2)],
    ),
    view("ravel", np.ravel, [S(T()), S(T(2, 3))]),
    view(
        "unflatten",
        unflatten,
        [S(T(2, 6), 1, (2, -1)), S(T(4, 0), -2, [2, 2])],
        [S(T(2, 6), 1, (4, -1))],
        timed=[lambda m, h, d: S(T(m, h * d), 1, (h, d))],
    ),
    view(
        "squeeze",
        squeeze,
        [S(T(1, 2, 1)), S(T(1, 2, 1), -1), S(T(1, 2), 1), S(T(1, 2, 1, 1), (0, 1, 3)), S(T(), 0), S(T(0, 1))],
        [S(T(1), 1)],
        timed=[lambda m, n: S(T(m, 1, n))],
    ),
    view("unsqueeze", np.expand_dims, [S(T(), 0), S(T(2, 3), 1), S(T(2, 0), -1)], [S(T(2), 2), S(T(2), -3)]),
    view(
        "transpose",
        lambda x, a, b: x.swapaxes(a, b) if x.ndim else x,
        [S(T(2, 3, 4), 0, -1), S(T(2, 0), 1, 1), S(T(), 0, -1)],
        [S(T(2, 3), 0, 2)],
    ),
    view("t", np.transpose, [S(T()), S(T(3)), S(T(2, 3)), S(T(0, 3))], [S(T(2, 2, 2))]),
    view("T", np.transpose, [S(T(3)), S(T(2, 3)), S(T(2, 3, 4)).ours_only()], call=lambda _, x: x.T),
    view(
        "mT", np.matrix_transpose, [S(T(2, 3)), S(T(2, 3, 4)), S(T(0, 1))], [S(T(3))], call=lambda _, x: x.mT
    ),
    view(
        "permute",
        np.transpose,
        [S(T(2, 3, 4), (2, 0, 1)), S(T(2, 0), [-1, 0]), S(T(), ())],
        [S(T(2, 3), (0,)), S(T(2, 3), (0, 0)), S(T(2, 3), (0, 2))],
    ),
    view(
        "movedim",
        np.moveaxis,
        [S(T(2, 3, 4), 0, -1), S(T(2, 3, 4, 0), (3, 0), (1, 2))],
        [S(T(2, 3), (0, 1), (0,)), S(T(2, 3), (0, 1), (0, 0))],
    ),
    view(
        "Tensor.expand",
        expand,
        [S(T(3, 1), -1, 4), S(T(3, 1), (2, 3, 2)), S(T(), 2), S(T(), ()), S(T(1, 2), 0, 2)],
        [S(T(3), 2), S(T(3), 1), S(T(3), -1, 3), S(T(2, 3), 3), S(T(1), -2)],
        timed=[lambda m, n: S(T(m, 1), m, n), lambda m, n: S(T(n), m, n)],
    ),
    view(
        "Tensor.expand_as",
        lambda x, y: np.broadcast_to(x, y.shape),
        [S(T(3), MASK)],
        [S(T(2), MASK)],
        timed=[lambda m, n: S(T(n), mask(m, n))],
    ),
    view(
        "broadcast_tensors",
        np.broadcast_arrays,
        [S(T(2, 1), T(3), T())],
        [S(T(2), T(3))],
        timed=[lambda m, n: S(T(m, 1), T(n))],
    ),
    view(
        "meshgrid",
        np.meshgrid,
        [S(T(2), T(3), T(), indexing="ij"), S(T(2), T(3), T(4), indexing="xy"), S(T(0), indexing="xy")],
        [S(T(2, 2), T(2)), S(T(2), indexing="yx")],
        timed=[lambda m, n: S(T(m), T(n), indexing="ij")],
    ),
    view(
        "select",
        lambda x, dim, i: x.take(i, dim),
        [S(T(2, 3), 1, -1), S(T(3), 0, 1)],
        [S(T(3), 0, 3), S(T(), 0, 0)],
    ),
    view(
        "narrow",
        lambda x, dim, start, length: x.take(np.arange(start, start + length), dim),
        [S(T(3, 4), 1, 1, 2), S(T(3, 4), -2, -2, 2), S(T(3), 0, 3, 0)],
        [S(T(3), 0, 2, 2), S(T(3), 0, -4, 1), S(T(3), 0, 0, -1), S(T(), 0, 0, 1)],
        timed=[lambda m, n: S(T(m, n), 1, 1, n // 2)],
    ),
    view(
        "unbind",
        lambda x, dim=0: list(np.moveaxis(x, dim, 0)),
        [S(T(3)), S(T(2, 3), -1), S(T(2, 0))],
        [S(T()), S(T(2), 1)],
    ),
    view(
        "split",
        split,
        [S(T(5, 2), 2), S(T(2, 5), [1, 0, 4], 1), S(T(3), 9), S(T(0, 2), 2)],
        [S(T(5), [2, 2]), S(T(5), 0), S(T(5), -1), S(T(5), [6, -1]), S(T(), 1)],
        timed=[lambda m, n: S(T(m, n), n // 3 + 1, 1)],
    ),
    view("chunk", chunk, [S(T(5, 2), 2), S(T(2, 6), 4, dim=1), S(T(2), 5), S(T(0, 2), 3)], [S(T(5), 0)]),
    view(
        "tensor_split",
        lambda x, parts, dim=0: np.array_split(x, parts, dim),
        [S(T(7), 3), S(T(2, 5), [1, 3, 9], 1), S(T(0), 2)],
        [S(T(5), 0)],
        timed=[lambda m, n: S(T(m, n), 2, 1)],
    ),
    view(
        "diagonal",
        np.diagonal,
        [
            S(T(3, 3)),
            S(T(3, 4), 1),
            S(T(3, 2, 4), -1, 2, 0),
            S(T(2, 3, 3), 0, -2, -1),
            S(T(2, 2), 5),
            S(T(0, 2)),
        ],
        [S(T(3)), S(T()), S(T(2, 2), 0, 1, 1)],
    ),
    Row("clone", np.copy, [S(T()), S(T(0)), S(T(2, 3)), S(T(*LARGE)), S(MASK)], elementwise=True),
    Row("contiguous", np.transpose, [S(T(2, 3)), S(T(150, 120))], call=lambda _, x: x.t().contiguous()),
    Row(
        "to",
        lambda x, dtype: x.astype(dtype),
        [S(T(3), dtype="int64"), S(T(), dtype="bool"), S(INTEGERS, dtype="float32"), S(MASK, dtype="uint8")],
        call=lambda library, x, dtype: x.to(getattr(library, dtype)),
        timed=[lambda m, n: S(T(m, n), dtype="float64")],
    ),
    Row(
        "cat",
        lambda xs, dim=0: np.concatenate([x for x in xs if x.shape != (0,)] or xs, dim),
        [
            S([T(2, 3)]),
            S([T(2, 3), T(0, 3), T(1, 3)]),
            S((T(2, 3), T(2, 1), INTEGERS), dim=-1),
            S([T(0), T(2, 3)], 1),
            S([T(0), T(0)]),
            S([T(*LARGE), T(*LARGE)], 1),
        ],
        [S([]), S([T(), T()]), S([T(2, 3), T(2, 2)]), S([T(2, 3), T(3)]), S([T(2)], 1), S(T(2, 2))],
        timed=[lambda m, n: S([T(m, n), T(m, n)]), lambda m, n: S([T(m, n), T(m, n)], 1)],
    ),
    Row(
        "stack",
        lambda xs, dim=0: np.stack(xs, dim),
        [*STACKED, S([T(2, 3)] * 3, -1), S([T(2, 3), INTEGERS], dim=1), S([T(*LARGE), T(*LARGE)], 1)],
        [S([]), S([T(2), T(3)]), S([T(2)], 2), S([T(2), T(2, 1)], 1)],
        timed=[
            lambda m, n: S([T(m, n), T(m, n)]),
            lambda m, n: S([T(m, n), T(m, n)], -1),
            lambda m, n: S([T(n)] * m),
        ],
    ),
    *[Row(name, getattr(np, name), STACKED, [S([])]) for name in ("hstack", "vstack", "column_stack")],
    Row(
        "Tensor.repeat",
        lambda x, *counts: np.tile(x, np.ravel(counts)),
        [S(T(2, 3), 2, 1), S(T(2), (2, 3)), S(T(2), 1), S(T(), 3), S(T(2), 0), S(T(0), 2)],
        [S(T(2, 3), 2), S(T(2), -1)],
    ),
    Row("tile", np.tile, [S(T(2, 3), (2,)), S(T(2), (2, 1, 2)), S(T(), ())], [S(T(2), (-1,))]),
    Row(
        "repeat_interleave",
        lambda x, repeats, dim=None, output_size=None: np.repeat(x, repeats, dim),
        [
            S(T(2, 3), 2),
            S(T(2, 3), 2, dim=-1),
            S(T(), 3),
            S(T(0, 2), 2, 0),
            S(T(2), 0),
            S(T(2), 2, output_size=4),
        ],
        [S(T(2), -1), S(T(2), 1.5), S(T(2), 2, output_size=3)],
        timed=[lambda m, n: S(T(m, n), 2, 0), lambda m, n: S(T(m, n), 2, 1)],
    ),
    Row(
        "repeat_interleave by counts",
        lambda *args, dim=None: (
            np.repeat(*args, axis=dim) if args[1:] else np.repeat(range(len(*args)), *args)
        ),
        [S(T(2, 3), np.array([2, 0, 1]), dim=1), S(T(3), np.array([2])), S(np.array([1, 0, 3]))],
        [S(T(2), np.array([1, 2, 3]))],
        call=lambda library, *args, **kwargs: library.repeat_interleave(*args, **kwargs),
        vmap=False,
        timed=[lambda m, n: S(T(m, n), indices(3, m) + 1, dim=0)],
    ),
    Row(
        "flip",
        np.flip,
        [S(T(2, 3, 2), (0, -1)), S(T(3), ()), S(T(0, 2), [1]), S(T(), ())],
        [S(T(2), (0, 0))],
        timed=[lambda m, n: S(T(m, n), (0,)), lambda m, n: S(T(m, n), (1,))],
    ),
    Row(
        "roll",
        np.roll,
        [
            S(T(2, 3), 1),
            S(T(2, 3), -4, 1),
            S(T(3, 4), (1, 2), (0, -1)),
            S(T(3), 0, 0),
            S(T(0, 2), 1, 0),
            S(T(), 1),
        ],
        [S(T(2, 3), (1, 1), 0), S(T(2, 3), (1, 1)), S(T(2), 1, 1)],
        timed=[lambda m, n: S(T(m, n), 1, 0), lambda m, n: S(T(m, n), 1, 1)],
    ),
    Row(
        "diff",
        diff,
        [S(T(5)), S(T(4, 2), 2, 0), S(T(2), 3), S(T(3), 0), S(T(3), prepend=T(1), append=T(2)), S(MASK)],
        [S(T()), S(T(3), -1)],
        timed=ALONG_EACH_AXIS,
    ),
    Row("tril", np.tril, TRIANGLES, [S(T(3))]),
    Row("triu", np.triu, TRIANGLES, [S(T(3))]),
    Row(
        "diag",
        np.diag,
        [S(T(3)), S(T(2), -2), S(T(3, 4), 1), S(T(0)), S(MASK[0])],
        [S(T()), S(T(2, 2, 2))],
        timed=[lambda m, n: S(T(m, n)), lambda m, n: S(T((m + n) // 2))],
    ),
    Row(
        "diag_embed",
        diag_embed,
        [S(T(3)), S(T(2, 3), 1), S(T(2, 3), -1, 2, 0)],
        [S(T(3), 0, 0, 0)],
        timed=[lambda b, m, n: S(T(b, (m + n) // 2))],
    ),
    Row("trace", np.trace, [S(T(3, 3)), S(T(2, 4)), S(T(0, 0)), S(INTEGERS)], [S(T(3)), S(T(2, 2, 2))]),
]

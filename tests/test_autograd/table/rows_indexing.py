import operator

import numpy as np
from numpy import s_

from tests.test_autograd.table.growth import indices, mask, shuffled
from tests.test_autograd.table.row import Row, S, T
from tests.test_autograd.table.rows_elementwise import INTEGERS, MASK

a = np.array
NONE = np.zeros(0, np.int64)
INDEX = a([[2, 0], [1, 1]])
DISTINCT = a([[2, 0], [0, 1]])
BASIC = [
    1,
    -1,
    s_[1:],
    s_[::2, None],
    s_[..., -1],
    s_[1, 2, 3],
    s_[None],
    s_[...],
    s_[5:],
    s_[:, 1:2, ..., None],
]
ARRAYS = [
    [2, 0],
    a([[1], [0]]),
    s_[:, a([2, 0])],
    s_[a([0, 1]), a([-1, 0])],
    s_[a([[0], [1]]), :, a([3, 1, 0])],
    s_[..., a([1, 3]), None],
    s_[1:, a([0, 1]), a([2, 2])],
    s_[a([0, 2]), 1],
    NONE,
]
MASKS = [
    a([True, False, True]),
    s_[:2, MASK[0]],
    s_[..., a([False] * 4)],
    np.arange(9).reshape(3, 3) % 2 == 0,
    True,
]


def assigned(x, index, values):
    x = x.copy() if isinstance(x, np.ndarray) else x.clone()
    x[index] = values
    return x


def assignments(indices):
    shapes = [np.empty((3, 3, 4))[index].shape for index in indices]
    full = [S(T(3, 3, 4), index, T(*shape)) for index, shape in zip(indices, shapes, strict=True)]
    return [
        *full,
        S(T(3, 3, 4), indices[0], 1.5),
        S(T(3, 3, 4), indices[0], T()),
        S(T(3, 3, 4), indices[0], T(4)),
    ]


def places(dim, index):
    """Each position in `index`, and the position that it names."""
    for at in np.ndindex(index.shape):
        yield at, tuple(index[at] if d == dim % index.ndim else i for d, i in enumerate(at))


def gather(x, dim, index):
    return np.reshape(
        [np.atleast_1d(x)[there] for _, there in places(dim, np.atleast_1d(index))], index.shape
    )


def scatter(x, dim, index, src=None, value=None, reduce=None):
    out, src = np.atleast_1d(x).copy(), value if src is None else src
    for here, there in places(dim, np.atleast_1d(index)):
        new = src[here] if np.ndim(src) else src
        out[there] = {None: new, "add": out[there] + new, "multiply": out[there] * new}[reduce]
    return out.reshape(x.shape)


def by_slices(combine):
    def reference(x, dim, index, source, alpha=1):
        out = np.atleast_1d(x).copy()
        slices = np.moveaxis(out, dim, 0)
        for i, place in enumerate(np.atleast_1d(index)):
            slices[place] = combine(
                slices[place], alpha * np.take(source, i, dim) if np.ndim(source) else source
            )
        return out.reshape(x.shape)

    return reference


SCATTERED = [
    S(T(2, 3), 1, DISTINCT, T(2, 2)),
    S(T(3, 3), -2, DISTINCT, T(2, 2)),
    S(T(), 0, a(0), T()),
    S(T(3), 0, NONE, T(0)),
]
SCATTERED += [S(T(2, 3), 1, DISTINCT, T(3, 4)).ours_only()]
UNSCATTERED = [
    S(T(2, 2), 1, INDEX, T(2, 2)),
    S(T(2, 3), 1, INDEX, T(2, 1)),
    S(T(3), 0, a([-1]), T(1)),
    S(T(3), 0, INDEX, T(2, 2)),
]
SLICES = [
    S(T(3, 2), 0, a([2, 0]), T(2, 2)),
    S(T(2, 3), -1, a([1]), T(2, 1)),
    S(T(3), 0, NONE, T(0)),
    S(T(), 0, a([0]), T()),
]
BAD_SLICES = [
    S(T(3), 0, a([3]), T(1)),
    S(T(3), 0, a([-1]), T(1)),
    S(T(3, 2), 0, a([0]), T(1, 1)),
    S(T(3), 0, INDEX, T(2)),
]

ROWS = [
    Row(
        "__getitem__ by slices",
        operator.getitem,
        [
            *[S(T(3, 3, 4), index) for index in BASIC],
            S(T(), ...),
            S(T(), None),
            S(T(5), s_[::-2]).ours_only(),
        ],
        [S(T(3), 3), S(T(3), (0, 0)), S(T(3), 1.0), S(T(3), "a"), S(T(3), s_[::0]), S(T(), 0)],
        call=lambda _, x, index: x[index],
        view=True,
        timed=[
            lambda m, n: S(T(m, n), s_[1:]),
            lambda m, n: S(T(m, n), s_[:, ::2]),
            lambda m, n: S(T(m, n), 1),
        ],
    ),
    Row(
        "__getitem__ by arrays",
        operator.getitem,
        [*[S(T(3, 3, 4), index) for index in ARRAYS], S(T(3), a([1, 1, 1]))],
        [S(T(3), a([3])), S(T(3), a([0.0])), S(T(3, 3), (a([0, 1]), a([0, 1, 2])))],
        call=lambda _, x, index: x[index],
        timed=[
            lambda m, n: S(T(m, n), indices(m, m)),
            lambda m, n: S(T(m, n), s_[:, indices(n, n)]),
            lambda m, n: S(T(m, n), (np.arange(m), indices(n, m))),
        ],
    ),
    Row(
        "__getitem__ by masks",
        operator.getitem,
        [S(T(3, 3, 4), index) for index in MASKS],
        [S(T(2), MASK[0])],
        call=lambda _, x, index: x[index],
        vmap=False,
        timed=[lambda m, n: S(T(m, n), mask(m, n)), lambda m, n: S(T(m, n), mask(m))],
    ),
    Row(
        "__setitem__",
        assigned,
        [*assignments(BASIC), *assignments(ARRAYS), S(T(2), a([0, 0]), T(2)).ours_only()],
        [S(T(3), s_[:2], T(3)), S(T(3), a([3]), 1.0)],
        call=lambda _, *args: assigned(*args),
        vmap=False,
        timed=[
            lambda m, n: S(T(m, n), s_[:, 1:], T(m, n - 1)),
            lambda m, n: S(T(m, n), shuffled(m)[::2], T((m + 1) // 2, n)),
        ],  # an example's values cannot go into a tensor that all share
    ),
    Row(
        "__setitem__ by masks",
        assigned,
        assignments(MASKS),
        call=lambda _, *args: assigned(*args),
        vmap=False,
        timed=[lambda m, n: S(T(m, n), mask(m, n), 0.0)],
    ),
    Row(
        "gather",
        gather,
        [
            S(T(2, 3), 1, INDEX),
            S(T(3, 3), 0, INDEX),
            S(T(2, 3, 3), -1, INDEX[None]),
            S(T(), 0, a(0)),
            S(T(2, 3), 1, NONE),
        ],
        [
            S(T(2, 2), 1, INDEX),
            S(T(3), 0, a([-1])),
            S(T(3), 0, INDEX),
            S(T(1, 3), 1, INDEX),
            S(T(3), 0, a([0.0])),
        ],
        timed=[lambda m, n: S(T(m, n), 1, indices(n, m, n)), lambda m, n: S(T(m, n), 0, indices(m, m, n))],
    ),
    Row(
        "take_along_dim",
        lambda x, index, dim=None: np.take_along_axis(x, index.ravel() if dim is None else index, dim),
        [S(T(2, 3), INDEX, 1), S(T(4, 3), INDEX[:1], dim=1), S(T(1, 3), INDEX, 1), S(T(2, 3), INDEX)],
        [S(T(3), INDEX, 0), S(T(2, 2), INDEX, 1)],
        timed=[lambda m, n: S(T(m, n), indices(n, m, n), 1)],
    ),
    Row(
        "take",
        np.take,
        [S(T(2, 3), INDEX), S(T(3), a(-1)), S(T(3), NONE)],
        [S(T(2), INDEX)],
        timed=[lambda m, n: S(T(m, n), indices(m * n, m, n))],
    ),
    Row(
        "scatter",
        scatter,
        [
            *SCATTERED,
            S(T(2, 3), 1, INDEX, 1.5),
            S(T(2, 3), 1, INDEX, value=2),
            S(INTEGERS, 1, INDEX, 9),
            S(T(2, 3), 1, INDEX, T(2, 2)).ours_only(),
            *[S(T(2, 3), 1, INDEX, T(2, 2), reduce=reduce).ours_only() for reduce in ("add", "multiply")],
            *[S(INTEGERS, 1, INDEX, 3, reduce=reduce) for reduce in ("add", "multiply")],
        ],
        [*UNSCATTERED, S(T(2, 3), 1, INDEX), S(T(2, 3), 1, INDEX, 1.0, reduce="max")],
        timed=[lambda m, n: S(T(m, n), 1, shuffled(m, n), T(m, n))],
    ),
    Row(
        "scatter_add",
        lambda *args: scatter(*args, reduce="add"),
        [*SCATTERED, S(T(2, 3), 1, INDEX, T(2, 2))],
        UNSCATTERED,
        timed=[
            lambda m, n: S(T(m, n), 1, indices(n, m, n), T(m, n)),
            lambda m, n: S(T(m, n), 0, indices(m, m, n), T(m, n)),
        ],
    ),
    Row(
        "index_select",
        lambda x, dim, index: x.take(np.atleast_1d(index), dim) if x.ndim else x,
        [
            S(T(3, 2), 0, a([2, 2, 0])),
            S(T(2, 3, 2), -2, a([1])),
            S(T(3), 0, a(1)),
            S(T(3), 0, NONE),
            S(T(), 0, a([0])),
        ],
        [S(T(3), 0, a([3])), S(T(3), 0, a([-1])), S(T(3), 0, INDEX), S(T(3), 0, MASK[0])],
        timed=[lambda m, n: S(T(m, n), 0, indices(m, m)), lambda m, n: S(T(m, n), 1, indices(n, n))],
    ),
    Row(
        "index_add",
        by_slices(operator.add),
        [*SLICES, S(T(3), 0, a([1, 1]), T(2), alpha=-0.5)],
        BAD_SLICES,
        timed=[lambda m, n: S(T(m, n), 0, indices(m, m), T(m, n))],
    ),
    Row(
        "index_copy",
        by_slices(lambda old, new: new),
        SLICES[:3],
        BAD_SLICES,
        timed=[lambda m, n: S(T(m, n), 0, shuffled(m), T(m, n))],
    ),
    Row(
        "index_fill",
        by_slices(lambda old, new: new),
        [S(T(2, 3), 1, a([0, -1]), 1.5), S(T(3, 2), 0, a([1]), T()), S(T(3), 0, NONE, 1.0)],
        [S(T(3), 0, a([3]), 1.0)],
        timed=[lambda m, n: S(T(m, n), 0, indices(m, m // 2), 1.5)],
    ),
    Row(
        "masked_fill",
        lambda x, mask, value: np.where(mask, np.array(value, x.dtype), x),
        [
            S(T(2, 3), MASK, -np.inf),
            S(T(2, 2, 3), MASK[0], T()),
            S(T(3), MASK, 1),
            S(T(), a(True), 2.0),
            S(T(0, 3), MASK[0], 1.0),
            S(INTEGERS, MASK, 2.5),
            S(MASK, MASK[::-1], True),
        ],
        [S(T(2, 3), INTEGERS, 1.0), S(T(2), MASK, 1.0), S(INTEGERS, MASK, np.inf)],
        broadcasts=True,
        timed=[lambda m, n: S(T(m, n), mask(m, n), 1.5)],
    ),
    Row(
        "masked_select",
        lambda x, mask: operator.getitem(*np.broadcast_arrays(x, mask)),
        [S(T(2, 3), MASK), S(T(3), MASK), S(T(2, 3), MASK[0]), S(T(), a(True)), S(T(0, 3), MASK[0])],
        [S(T(2), MASK), S(T(2, 3), INTEGERS)],
        vmap=False,
        broadcasts=True,
        timed=[lambda m, n: S(T(m, n), mask(m, n))],
    ),
    Row(
        "nonzero",
        lambda x, as_tuple=False: np.atleast_1d(x).nonzero() if as_tuple else np.argwhere(x),
        [S(x, as_tuple=flag) for x in (MASK, INTEGERS - 1, a(1), a(0), MASK[:0]) for flag in (False, True)],
        vmap=False,
    ),
    Row("where alone", np.where, [S(MASK)], call=lambda library, x: library.where(x), vmap=False),
    Row(
        "bincount",
        np.bincount,
        [S(a([3, 0, 3])), S(a([1]), minlength=4), S(NONE), S(a([2, 0, 2]), T(3)).ours_only()],
        [S(a([-1])), S(INDEX), S(a([0.5]))],
        vmap=False,
    ),
]

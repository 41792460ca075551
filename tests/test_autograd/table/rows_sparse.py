"""Each row makes a sparse matrix from a sample's values and indices, and gives dense results."""

import numpy as np

from tests.test_autograd.table.row import Row, S, T


def places(shape, count, ordered=False):
    """Coordinates. Unless they are `ordered`, one place occurs twice."""
    rng = np.random.default_rng([*shape, count])
    flat = rng.choice(np.prod(shape), count, replace=False)
    flat[1:2] = flat[1:2] if ordered else flat[:1]
    return np.array(np.unravel_index(np.sort(flat) if ordered else flat, shape)).reshape(len(shape), count)


def sparse(shape, count, *others, ordered=False, dense=()):
    return S(T(count, *dense), places(shape, count, ordered), (*shape, *dense), *others)


def dense(values, indices, shape):
    out = np.zeros(shape)
    np.add.at(out, tuple(indices), values)
    return out


def coo(library, values, indices, shape):
    return library.sparse_coo_tensor(indices, values, shape, check_invariants=False)


def of_sparse(name, reference, call, samples, bad=(), make=coo, **options):
    def run(library, values, indices, shape, *others):
        return call(library, make(library, values, indices, shape), *others).to_dense()

    if any(sample.on_pytorch for sample in samples):
        options.setdefault("timed", [lambda n: graph(n, 10, features=False)])
    return Row(name, lambda *args: reference(dense(*args[:3]), *args[3:]), samples, bad, call=run, **options)


def graph(elements, width, ordered=False, features=True):
    """An adjacency matrix of about ten edges for each node, and features that are about so many elements."""
    nodes = max(4, elements // width if features else int(elements**0.5))
    others = [T(nodes, min(width, elements // 4))] if features else []
    return sparse((nodes, nodes), nodes * min(10, nodes // 2), *others, ordered=ordered)


def csr(library, values, indices, shape):
    starts = (indices[0] < library.arange(shape[0] + 1)[:, None]).sum(1)
    return library.sparse_csr_tensor(starts, indices[1].contiguous(), values, shape, check_invariants=False)


MATRICES = [sparse((3, 4), 5), sparse((2, 2), 0)]
PRODUCTS = [
    sparse((3, 4), 6, T(4, 2)),
    sparse((3, 2), 0, T(2, 2)),
    sparse((3, 4), 5, T(4, 0)),
    *[sparse((90, 70), 1300, T(70, width)) for width in (1, 80, 151)],
    sparse((90, 70), 1300, T(70, 130), ordered=True),
]
BAD = [
    S(T(2), np.array([[0, 3], [0, 0]]), (3, 3)),
    S(T(1), np.array([[0], [-1]]), (3, 3)),
    S(T(2), places((3, 3), 3), (3, 3)),
]

ROWS = [
    of_sparse(
        "sparse_coo_tensor",
        lambda x: x,
        lambda _, x: x,
        [
            *MATRICES,
            sparse((5,), 3),
            sparse((2, 3, 2), 5),
            sparse((3, 2), 4, dense=(2,)),
            sparse((90, 70), 6000),
        ],
        BAD,
    ),
    of_sparse("Tensor.coalesce", lambda x: x, lambda _, x: x.coalesce(), MATRICES, vmap=False),
    Row(
        "Tensor.to_sparse",
        lambda x, *_: x,
        [S(T(2, 3)), S(T(3)), S(T(2, 3, 2), 1)],
        [S(T()), S(T(2), 2)],
        call=lambda _, x, *args: x.to_sparse(*args).to_dense(),
        vmap=False,
    ),
    of_sparse(
        "sparse.mm",
        np.matmul,
        lambda library, x, y: library.sparse.mm(x, y),
        PRODUCTS,
        [sparse((3, 4), 5, T(3, 2)), sparse((3, 4), 5, T(4)), sparse((2, 2, 2), 3, T(2, 2))],
        timed=[
            lambda n: graph(n, 64),
            lambda n: graph(n, 16, ordered=True),
            lambda n: graph(n, 256, ordered=True),
        ],
    ),
    Row(
        "spmm by a fixed matrix",
        lambda values, indices, shape, x: dense(values, indices, shape) @ x,
        [S(np.arange(6.0), places((3, 4), 6), (3, 4), T(4, 2))],
        call=lambda library, *args: library.spmm(coo(library, *args[:3]), args[3]),
        timed=[lambda n: S(np.ones((s := graph(n, 64, ordered=True)).args[0].shape), *s.args[1:])],
    ),
    of_sparse(
        "sparse_csr_tensor",
        np.matmul,
        lambda _, x, y: x @ y,
        [sparse((3, 4), 6, T(4, 2), ordered=True).ours_only()],
        make=csr,
        timed=[lambda n: graph(min(n, 20_000), 64, ordered=True)],
    ),
    of_sparse(
        "matmul by a sparse matrix",
        lambda x, y: y @ x,
        lambda _, x, y: y @ x,
        [sparse((3, 4), 6, T(*shape)).ours_only() for shape in [(2, 3), (3,), (2, 2, 3)]],
    ),
    of_sparse(
        "matmul of a sparse transpose",
        lambda x, y: x.T @ y,
        lambda _, x, y: x.t() @ y,
        [sparse((3, 4), 6, T(*shape)).ours_only() for shape in [(3, 2), (3,), (2, 3, 2)]],
    ),
    of_sparse(
        "matmul of two sparse matrices",
        lambda x: x @ x,
        lambda _, x: x @ x,
        [sparse((4, 4), 7).ours_only(), sparse((2, 2), 0).ours_only()],
        vmap=False,
    ),
    of_sparse(
        "sparse.sum",
        np.sum,
        lambda library, x, *dims: library.sparse.sum(x, *dims),
        [sparse((3, 4), 5), *[sparse((3, 2), 4, dims, dense=(2,)) for dims in (0, (0, 1), (1, 2))]],
        vmap=False,
        timed=[lambda n: S(*graph(n, 10).args[:3], 1)],
    ),
    of_sparse(
        "arithmetic of sparse tensors",
        lambda x, y: np.tanh(2 * x * y - x.T / 3) + y,
        lambda _, x, y: (2 * x * y - x.T / 3).tanh() + y,
        [sparse((3, 3), 5, T(3, 3)).ours_only()],
        vmap=False,
    ),
]

"""Random tables and indices, with the same index as NumPy spells it."""

import numpy as np

from autograd.kernels.indexing.patterns import ALL, ARRAY, SAME


def laid_out(rng, array):
    """The same values, with the axes in any order in memory, and some of them backwards or with gaps."""
    order, steps = rng.permutation(array.ndim), rng.choice([1, 1, 1, -1, 2], array.ndim)
    room = np.zeros([array.shape[axis] * abs(steps[axis]) for axis in order], array.dtype)
    view = room.transpose(np.argsort(order))[(*[slice(None, None, step) for step in steps], ...)]
    view[...] = array
    return view


def draw(seed, dtype=np.float32):
    """A table of small integers, values for an index, its pattern and arrays, and NumPy's index."""
    rng = np.random.default_rng(seed)
    shape = [(37,), (5, 70), (3, 4, 19), (300, 530)][seed % 4]
    table = rng.integers(-9, 9, shape).astype(dtype)
    dim = rng.integers(len(shape))
    if seed % 3 == 0:
        pattern = tuple(ARRAY if d == dim else SAME for d in range(len(shape)))
        sizes = [rng.choice([1, 2 * n]) if d == dim else n - rng.integers(2) for d, n in enumerate(shape)]
        arrays = [rng.integers(-shape[dim], shape[dim], sizes)]
        index = [arrays[0] if d == dim else line for d, line in enumerate(np.indices(sizes, sparse=True))]
    else:
        parts = ARRAY, ALL, ALL, ALL, slice(1, None, 2), slice(None, None, -1)
        pattern = tuple(ARRAY if d == dim else parts[rng.integers(6)] for d in range(len(shape)))
        sizes = [(2,), (shape[dim],), (3, 5)][rng.integers(3)]
        index = [
            rng.integers(-n, n, sizes) if part is ARRAY else part
            for n, part in zip(shape, pattern, strict=True)
        ]
        arrays = [part for part in index if type(part) is np.ndarray]
    values = rng.integers(-9, 9, table[tuple(index)].shape).astype(dtype)
    if seed % 5 == 0:
        values = np.broadcast_to(values[..., :1], values.shape)
    if seed % 7 < 3:
        table, values, *arrays = [laid_out(rng, x) for x in (table, values, *arrays)]
    return table, values, pattern, arrays, tuple(index)

"""A row's samples at any size, for `python -m benchmarks ops`.

A row's `timed` lists functions from lengths to a sample. The lengths multiply to about the size:

    timed=[lambda m, n: S(T(m, n), 1, indices(n, m, n))]

Most rows need none. An elementwise row's first sample grows into matrices. Another row's first sample of
matrices grows so that equal lengths stay equal.
"""

import copy
import inspect
import math
import zlib
from typing import NamedTuple

import numpy as np

import numbagrad
from tests.test_autograd.table.row import Row, S, T

LAYOUTS = "contiguous", "transposed", "broadcast"
ALONG_EACH_AXIS = [lambda m, n: S(T(m, n), dim=0), lambda m, n: S(T(m, n), dim=1)]


def indices(limit, *shape):
    return np.random.default_rng(shape).integers(limit, size=shape)


def shuffled(*shape):
    """Each line holds every index once."""
    return np.random.default_rng(shape).random(shape).argsort()


def mask(*shape):
    """True at about half of the places, and at the first."""
    chosen = np.random.default_rng(shape).random(shape) < 0.5
    chosen.flat[0] = True
    return chosen


def channels_last(array):
    """The same values, with the second axis innermost in memory, or a matrix by columns."""
    order = (0, *range(2, array.ndim), 1) if array.ndim > 2 else tuple(range(array.ndim))[::-1]
    return array.transpose(order).copy().transpose(np.argsort(order))


def draw_lengths(count, elements, rng):
    """Lengths of at least 2, up to twice each other, that multiply to about `elements`."""
    lengths, left = [], elements * rng.uniform(0.9, 1.1)
    for remaining in range(count, 0, -1):
        lengths.append(
            max(2, round(left ** (1 / remaining) * (rng.uniform(0.7, 1.4) if remaining > 1 else 1)))
        )
        left /= lengths[-1]
    return lengths


def is_differentiable(row):
    """Whether a sample that PyTorch takes too has a result that requires grad."""
    for sample in row.samples:
        if sample.varied and sample.on_pytorch and not sample.large:
            inputs = [numbagrad.from_numpy(array) for array in sample.arrays()]
            for i in sample.varied:
                inputs[i].requires_grad_()
            result = sample.call(row.function(numbagrad), inputs)
            results = result if isinstance(result, (tuple, list)) else [result]
            return any(getattr(out, "requires_grad", False) for out in results)
    return False


def _reshaped(sample, new_shape):
    slots = [copy.copy(slot) for slot in sample.slots]
    for slot in slots:
        slot.shape = new_shape(slot.shape)
    return sample.call(S, slots)


def _grow_a_sample(row, elements, rng):
    free = [s for s in row.samples if s.on_pytorch and s.slots and all(type(slot) is T for slot in s.slots)]
    if row.elementwise and free:
        shape = tuple(draw_lengths(2, elements, rng))
        return _reshaped(free[0], lambda _: shape)
    free = [s for s in free if all(0 not in slot.shape for slot in s.slots) and s.slots[0].shape]
    if not free:
        raise ValueError(f"no sample of {row.name} can grow: give the row a `timed` list")
    sample = min(free, key=lambda s: len(s.slots[0].shape) < 2)
    old = [length for length in max((slot.shape for slot in sample.slots), key=len) if length > 1]
    new = draw_lengths(len(old), elements, rng)
    grown = dict(zip(old, new, strict=True)) | {1: 1}
    for length in set(old):  # a length that occurs twice takes the mean of its two draws
        draws = [b for a, b in zip(old, new, strict=True) if a == length]
        grown[length] = round(math.prod(draws) ** (1 / len(draws)))
    return _reshaped(sample, lambda shape: tuple(grown.get(length, new[0]) for length in shape))


class Trial(NamedTuple):
    """A grown sample, and how its operands lie in memory."""

    row: Row
    sample: S
    layout: str

    def arrays(self, seed):
        """A float32 or index array for each slot."""
        arrays = self.sample.arrays(np.float32, seed)
        if self.layout == "transposed":
            arrays[_first_matrix(self.sample)] = channels_last(arrays[_first_matrix(self.sample)])
        return arrays

    def function(self, library):
        return self.row.function(library, by_name=self.sample.is_by_name)


def _first_matrix(sample):
    return next((i for i in sample.varied if sum(length > 1 for length in sample.slots[i].shape) > 1), None)


def _broadcast(sample, rng):
    """The sample, with one row or one column in the place of its last operand."""
    *others, last = sample.slots
    index = np.s_[0] if rng.random() < 0.5 else np.s_[:, :1]
    if isinstance(last, T):
        last = copy.copy(last)
        last.shape = np.broadcast_to(0, last.shape)[index].shape
    else:
        last = last[index]
    return sample.call(S, [*others, last])


def trials(row, elements, seed):
    """What there is to time of a row at a size. The same arguments give the same shapes."""
    rng = np.random.default_rng([seed, elements, zlib.crc32(row.name.encode())])
    samples = [
        grow(*draw_lengths(len(inspect.signature(grow).parameters), elements, rng)) for grow in row.timed
    ]
    if not samples and is_differentiable(row):
        samples = [_grow_a_sample(row, elements, rng)]
    found = []
    for sample in samples:
        found.append(Trial(row, sample, "contiguous"))
        if row.transposes and _first_matrix(sample) is not None:
            found.append(Trial(row, sample, "transposed"))
        if (row.elementwise or row.broadcasts) and len(sample.slots) > 1:
            found.append(Trial(row, _broadcast(sample, rng), "broadcast"))
    return found

"""Running a row's samples on a library that is spelled like PyTorch."""

import functools

import numpy as np
import pytest

from tests.test_autograd.table.row import all_rows


def for_rows(condition=lambda row: True):
    """Parametrize a test by the rows that meet the condition."""
    return pytest.mark.parametrize(
        "row", [row for row in all_rows() if condition(row)], ids=lambda row: row.name
    )


def for_samples(condition=lambda sample: True, rows=lambda row: True):
    """Make one test for each row out of `check(row, sample)`. A failure names its sample."""

    def decorate(check):
        @for_rows(lambda row: rows(row) and any(map(condition, row.samples)))
        def test(row):
            for sample in filter(condition, row.samples):
                try:
                    check(row, sample)
                except Exception as error:
                    error.add_note(f"in {row.name} of {sample}")
                    raise

        return test

    return decorate


def as_list(result):
    return list(result) if isinstance(result, (tuple, list)) else [result]


def to_numpy(x):
    return x.numpy(force=True) if hasattr(x, "detach") else np.asarray(x)


def assert_close(actual, expected, tolerance=1e-9):
    actual, expected = as_list(actual), as_list(expected)
    assert len(actual) == len(expected)
    for got, wanted in zip(map(to_numpy, actual), map(to_numpy, expected), strict=True):
        assert got.shape == wanted.shape
        scale = np.abs(wanted[np.isfinite(wanted)] * 1.0).max(initial=1)
        if not np.allclose(got, wanted, tolerance, tolerance * scale, equal_nan=True):
            np.testing.assert_allclose(got, wanted, tolerance, tolerance * scale)


@functools.cache
def _noise(shape, seed):
    return np.array(np.random.default_rng([seed, 1]).uniform(-1, 1, shape), np.float32).astype(np.float64)


def directions(like, seed):
    """A fixed random array for each of some tensors or arrays."""
    return [_noise(tuple(x.shape), seed + i).astype(to_numpy(x).dtype) for i, x in enumerate(like)]


class Run:
    """One sample, computed on leaves that require grad."""

    def __init__(self, library, row, sample, arrays=None, function=None):
        self.library = library
        self.arrays = sample.arrays() if arrays is None else arrays
        self.inputs = [library.from_numpy(array) for array in self.arrays]
        self.leaves = [self.inputs[i].requires_grad_() for i in sample.varied]
        self.outputs = as_list(sample.call(function or row.function(library), self.inputs))
        self.tracked = [out for out in self.outputs if getattr(out, "requires_grad", False)]

    def pull(self, outputs, seeds, inputs, create_graph=False):
        pairs = [(out, seed) for out, seed in zip(outputs, seeds, strict=True) if out.requires_grad]
        grads = [None] * len(inputs)
        if pairs and inputs:
            outputs, seeds = zip(*pairs, strict=True)
            options = {"retain_graph": True, "create_graph": create_graph, "allow_unused": True}
            grads = self.library.autograd.grad(outputs, inputs, seeds, **options)
        return [
            self.library.zeros_like(x) if grad is None else grad
            for x, grad in zip(inputs, grads, strict=True)
        ]

    def random(self, like, seed):
        return [self.library.from_numpy(array) for array in directions(like, seed)]

    def gradients(self, create_graph=False):
        """The leaves' gradients, for a fixed random gradient of the outputs."""
        return self.pull(self.tracked, self.random(self.tracked, 100), self.leaves, create_graph)

    def second_derivatives(self):
        """The gradient of <gradients, directions(leaves, 200)>, for the leaves and then for the seeds."""
        seeds = [seed.requires_grad_() for seed in self.random(self.tracked, 100)]
        first = self.pull(self.tracked, seeds, self.leaves, create_graph=True)
        return self.pull(first, self.random(first, 200), self.leaves + seeds)

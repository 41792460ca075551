"""Results do not jump at a size: every op gives the same by its reference as by its kernels."""

import contextlib
import functools
import gc
import re
import sys
from unittest import mock

import numpy as np

import numbagrad
from autograd.core import Op
from autograd.core.dispatch import rules_of
from autograd.kernels.dispatch import Dispatcher
from tests.test_autograd.table.running import Run, for_samples, to_numpy

TAILS = np.array([np.inf, -np.inf, np.nan, 0.0, -0.0, 20, -20, 6, -6, 80, -80, 1e-30, 1e15, -1e15])


@functools.cache
def _deciders():
    ops = [x for x in gc.get_objects() if issubclass(type(x), Op)]
    rules = [rules_of(op) for op in ops if op.generates_rules]
    return [*rules, *[x for x in gc.get_objects() if type(x) is Dispatcher]]


@contextlib.contextmanager
def kernels_from(size):
    """Every dispatcher leaves NumPy at this size."""
    before = [(x, x.smallest) for x in _deciders()]
    for x in _deciders():
        x.smallest = size
    try:
        yield
    finally:
        for x, smallest in before:
            x.smallest = smallest


def results(row, sample, arrays, size):
    with kernels_from(size):
        try:
            run = Run(numbagrad, row, sample, [array.copy() for array in arrays])
            return [to_numpy(x) for x in run.outputs + run.gradients()]
        except (ValueError, RuntimeError, IndexError) as error:
            return str(error)


def with_tails(sample, seed):
    rng, arrays = np.random.default_rng(seed), sample.arrays(np.float32)
    for i in sample.varied:
        chosen = rng.random(arrays[i].shape) < (0.9 if seed % 2 else 2 / (arrays[i].size + 1))
        arrays[i] = np.where(chosen, rng.choice(TAILS, chosen.shape), arrays[i]).astype(np.float32)
    return arrays


@for_samples(lambda sample: sample.slots and not sample.large)
def test_kernels_give_what_the_reference_does(row, sample):
    seeds = range(6) if row.elementwise else (0, 2)
    for arrays in sample.arrays(np.float32), *[with_tails(sample, seed) for seed in seeds]:
        expected, actual = (results(row, sample, arrays, size) for size in (sys.maxsize, 1))
        if isinstance(expected, str):
            assert actual == expected
            continue
        # Alone, an element is right to its own size. Sums may cancel, and are right to their terms' size.
        is_alone = row.elementwise and len({x.shape for x in arrays}) == 1
        largest = max(np.abs(x[np.isfinite(x)].astype(float)).max(initial=1) for x in [*arrays, *expected])
        for got, wanted in zip(actual, expected, strict=True):
            assert (got.shape, got.dtype) == (wanted.shape, wanted.dtype)
            np.testing.assert_allclose(got, wanted, rtol=1e-4, atol=1e-37 if is_alone else 1e-5 * largest)


@for_samples(lambda sample: sample.varied and all(np.prod(slot.shape) for slot in sample.slots))
def test_every_generated_formula_gets_its_kernel(row, sample):
    def declined(dispatcher, error):
        assert re.search("is empty|(into|of) (u?int|complex)", str(error)), (
            f"{dispatcher.reference}: {error!r}"
        )

    for x in _deciders():
        x.plans.clear()
    with mock.patch.object(Dispatcher, "declined", declined):
        results(row, sample, sample.arrays(np.float32), 1)

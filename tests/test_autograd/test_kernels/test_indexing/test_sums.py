import numpy as np
import pytest

from autograd import kernels
from autograd.kernels.indexing.patterns import ALL, ARRAY
from autograd.kernels.indexing.sums import plan_add
from tests.test_autograd.test_kernels.test_indexing.cases import draw


def add(table, start, values, arrays, pattern):
    operands = table, start, values, *arrays
    return plan_add(*operands, index=pattern, in_place=start is table)(*operands)


@pytest.mark.parametrize("seed", range(48))
def test_sums_are_numpys(seed):
    table, values, pattern, arrays, index = draw(seed, np.int32 if seed % 11 == 0 else np.float32)
    expected, before = np.zeros(table.shape, table.dtype), table.copy()
    np.add.at(expected, index, values)
    for start, base in (table, before), (None, 0), (before, before):
        assert add(table, start, values, arrays, pattern) is None
        np.testing.assert_array_equal(table, base + expected)


@pytest.mark.parametrize("pattern", [(ARRAY, ALL), (ALL, ARRAY)])
def test_no_number_of_threads_changes_a_bit(pattern):
    rng, results, threads = np.random.default_rng(0), [], kernels.get_num_threads()
    values, index = rng.normal(size=(400, 400)), rng.integers(7, size=400)
    try:
        for count in 1, 3:
            kernels.set_num_threads(count)
            results.append(np.empty((400, 400)))
            add(results[-1], None, values, [index], pattern)
    finally:
        kernels.set_num_threads(threads)
    np.testing.assert_array_equal(*results)


@pytest.mark.parametrize("pattern", [(ARRAY, ALL), (ALL, ARRAY)])
def test_a_wrong_position_adds_nothing(pattern):
    table = np.zeros((9, 9), np.float32)
    assert add(table, table, np.ones((), np.float32), [np.array([0, 9])], pattern) is NotImplemented
    assert not table.any()

import numpy as np
import pytest

from autograd import kernels
from autograd.kernels.indexing.patterns import ALL, ARRAY
from autograd.kernels.indexing.sums import plan_add, plan_scatter
from tests.test_autograd.test_kernels.test_indexing.cases import draw


def add(table, values, arrays, pattern, in_place=False):
    return plan_add(table, values, *arrays, index=pattern, in_place=in_place)(table, values, *arrays)


@pytest.mark.parametrize("seed", range(48))
def test_sums_are_numpys(seed):
    table, values, pattern, arrays, index = draw(seed, np.int32 if seed % 11 == 0 else np.float32)
    expected, before = np.zeros(table.shape, table.dtype), table.copy()
    np.add.at(expected, index, values)
    alone = plan_scatter(values, *arrays, index=pattern, shape=table.shape)(values, *arrays)
    np.testing.assert_array_equal(alone, expected, strict=True)
    np.testing.assert_array_equal(add(table, values, arrays, pattern), before + expected, strict=True)
    assert add(table, values, arrays, pattern, in_place=True) is table
    np.testing.assert_array_equal(table, before + expected)


@pytest.mark.parametrize("pattern", [(ARRAY, ALL), (ALL, ARRAY)])
def test_no_number_of_threads_changes_a_bit(pattern):
    rng, results, threads = np.random.default_rng(0), [], kernels.get_num_threads()
    values, index = rng.normal(size=(400, 400)), rng.integers(7, size=400)
    try:
        for count in 1, 3:
            kernels.set_num_threads(count)
            results.append(add(np.zeros((400, 400)), values, [index], pattern))
    finally:
        kernels.set_num_threads(threads)
    np.testing.assert_array_equal(*results)


@pytest.mark.parametrize("pattern", [(ARRAY, ALL), (ALL, ARRAY)])
def test_a_wrong_position_adds_nothing(pattern):
    table = np.zeros((9, 9), np.float32)
    assert add(table, np.ones((), np.float32), [np.array([0, 9])], pattern, True) is NotImplemented
    assert not table.any()

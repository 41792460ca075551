import numpy as np
import pytest

from autograd.kernels.indexing import moves
from autograd.kernels.indexing.patterns import ALL, ARRAY
from tests.test_autograd.test_kernels.test_indexing.cases import draw


@pytest.mark.parametrize("seed", range(48))
def test_take_put_and_drain_are_numpys(seed):
    table, values, pattern, arrays, index = draw(seed, np.uint8 if seed % 11 == 0 else np.float32)
    found = moves.plan_take(table, *arrays, index=pattern)(table, *arrays)
    np.testing.assert_array_equal(found, table[index], strict=True)

    places = np.arange(table.size).reshape(table.shape)[index].ravel()
    last = places.size - 1 - np.unique(places[::-1], return_index=True)[1]
    expected, survivors = table.flatten(), np.zeros(places.size, table.dtype)
    expected[places[last]] = survivors[last] = values.ravel()[last]
    moves.plan_put(table, values, *arrays, index=pattern, wraps=True, in_place=True)(table, values, *arrays)
    np.testing.assert_array_equal(table.ravel(), expected)

    _, drained = moves.plan_drain(table, *arrays, index=pattern)(table, *arrays)
    expected[places] = 0
    np.testing.assert_array_equal(drained.ravel(), survivors)
    np.testing.assert_array_equal(table.ravel(), expected)


@pytest.mark.parametrize("pattern", [(ARRAY, ALL), (ALL, ARRAY)])
@pytest.mark.parametrize(
    ("wrong", "wraps"), [(4, True), (-5, True), (-1, False), (1 << 62, True), (-(1 << 63), True)]
)
def test_a_wrong_position_ends_the_plan_before_any_write(pattern, wrong, wraps):
    table, one, index = np.zeros((4, 4), np.float32), np.ones((), np.float32), np.array([0, wrong])
    assert moves.plan_take(table, index, index=pattern, wraps=wraps)(table, index) is NotImplemented
    put = moves.plan_put(table, one, index, index=pattern, wraps=wraps, in_place=True)
    assert put(table, one, index) is NotImplemented
    assert not table.any()


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.int32])
def test_narrow_positions(dtype):
    table, index = np.arange(300, dtype=np.float32), np.array([-2, 100]).astype(dtype)
    np.testing.assert_array_equal(moves.plan_take(table, index, index=(ARRAY,))(table, index), table[index])

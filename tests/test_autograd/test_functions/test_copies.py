import numpy as np
import pytest

import autograd as ag
from autograd.core import primitives


@pytest.mark.parametrize("dim", [0, 1])
def test_a_list_that_grows_is_joined_without_a_plan_for_each_length(dim):
    rng, arrays = np.random.default_rng(0), []
    primitives._cat_few.plans.clear()
    for _ in range(30):
        arrays.append(rng.random((90, 100), np.float32))
        tensors = [ag.from_numpy(x) for x in arrays]
        np.testing.assert_array_equal(ag.cat(tensors, dim).numpy(), np.concatenate(arrays, dim), strict=True)
        np.testing.assert_array_equal(ag.stack(tensors, dim).numpy(), np.stack(arrays, dim), strict=True)
    assert len(primitives._cat_few.plans) <= 2


@pytest.mark.parametrize("join", [ag.cat, ag.stack])
@pytest.mark.parametrize("odd", [(2, 1), (3,), (), (2, 3, 1)])
def test_no_part_of_a_long_list_is_broadcast(join, odd):
    for parts in [ag.ones(2, 3)] * 20 + [ag.ones(odd)], [ag.ones(odd)] + [ag.ones(2, 3)] * 20:
        with pytest.raises((ValueError, IndexError), match=join.__name__):
            join(parts)


@pytest.mark.parametrize("dim", [0, 1, 2])
def test_a_long_stack_of_small_tensors(dim):
    parts = np.random.default_rng(0).random((150, 3, 4))
    np.testing.assert_array_equal(ag.stack([ag.tensor(x) for x in parts], dim), np.stack(parts, dim))

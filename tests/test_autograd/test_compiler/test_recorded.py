import numpy as np

import autograd as ag


def test_a_recorded_launch_writes_to_no_stack_but_its_own():
    """A kernel's packed panel lies where the frames of the call that recorded it once did."""
    x, weight = ag.randn(1280, 256), ag.randn(1601, 256)  # larger than a core's cache
    product, expected = ag.compile(lambda x, weight: x @ weight.T, fullgraph=True), x @ weight.T

    def at_depth(depth):
        return next(map(at_depth, [depth - 1])) if depth else product(x, weight)

    for depth in range(40):
        np.testing.assert_array_equal(at_depth(depth), expected)
    assert "library  " in product.explain()

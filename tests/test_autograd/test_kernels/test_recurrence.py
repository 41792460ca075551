import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import autograd as ag
from autograd.kernels.recurrence import panels, scan, times_panels
from tests.test_autograd.test_kernels.layouts import assert_close, dtypes, guarded, layouts, normal


def decay(h, x, nothing, strips):
    """The next h, and beside it x and the earlier h in one array."""
    return [[np.tanh(times_panels(h, strips, h.shape[1]) + x)], [x, h]]


def assert_scans(x, reverse):
    (_, batch, size), way = x.shape, -1 if reverse else 1
    hs, weight = [normal((batch, size), x.dtype, 1)], normal((size, size), x.dtype, 2) / size
    with guarded():
        history, both = scan(
            hs[0], x, None, panels(weight, rows=batch), step=decay, carried=1, stepped=2, reverse=reverse
        )
    for row in x[::way]:
        hs.append(np.tanh(hs[-1].astype(np.float64) @ weight + row))
    assert_close(history[::way], np.stack(hs), x.dtype, slack=2)
    np.testing.assert_array_equal(both[::way], np.concatenate([x[::way], history[::way][:-1]], 2))
    return history


@settings(max_examples=25)
@given(
    st.tuples(st.integers(1, 4), st.sampled_from([0, 1, 7, 17, 101]), st.sampled_from([1, 5, 32, 70])),
    dtypes,
    layouts,
    st.booleans(),
)
def test_a_scan_is_a_loop(shape, dtype, layout, reverse):
    assert_scans(layout(normal(shape, dtype)), reverse)


@pytest.mark.parametrize(("batch", "size"), [(25, 40), (17, 370), (3, 700)])
def test_the_bits_do_not_depend_on_how_threads_share_the_work(batch, size):
    before, results = ag.get_num_threads(), set()
    try:
        for threads in 1, 2, 3:
            ag.set_num_threads(threads)
            results.add(assert_scans(normal((3, batch, size)), False).tobytes())
    finally:
        ag.set_num_threads(before)
    assert len(results) == 1

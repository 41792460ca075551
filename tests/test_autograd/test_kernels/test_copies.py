import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from autograd import kernels
from tests.test_autograd.test_kernels.layouts import channel_counts, guarded, layouts, normal


@settings(max_examples=150)
@given(channel_counts, st.permutations(range(4)), layouts, st.sampled_from("fdiqB?"))
def test_copy_from_any_layout(channels, order, layout, dtype):
    x = np.arange(channels * 3 * 37 * (160 // channels + 2)).reshape(3, channels, 37, -1).astype(dtype)
    x = layout(x).transpose(order)
    with guarded():
        result = kernels.copy(x)
    assert result.flags.c_contiguous and not np.shares_memory(result, x)
    np.testing.assert_array_equal(result, x, strict=True)


def test_copy_broadcasts_casts_and_survives_overlap():
    x, out = normal((200, 200)), np.zeros((200, 200), np.float32)
    for source in x[0], x[:, :1], x[0, 0, ...], x.astype(np.float64):
        np.testing.assert_array_equal(kernels.copy(source, out), np.broadcast_to(source, out.shape))
    np.testing.assert_array_equal(kernels.copy(out.T, out), x.T)


def test_copy_of_a_repeated_row_with_gaps():
    x = np.broadcast_to(normal((600,))[::2], (8, 300))
    np.testing.assert_array_equal(kernels.copy(x), x)

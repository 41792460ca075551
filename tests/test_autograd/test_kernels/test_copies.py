import numpy as np
import pytest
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


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_dropout_mask(dtype):
    with guarded():
        mask, again, other = (kernels.dropout_mask((7, 9, 51, 51), dtype, 0.2, seed) for seed in (1, 1, 2))
    assert mask.dtype == dtype and np.unique(mask).tolist() == [0, 1.25]
    np.testing.assert_array_equal(mask, again)
    dropped = mask.ravel("K") == 0
    assert dropped.mean() == pytest.approx(0.2, abs=0.004)
    for neighbour in np.roll(dropped, 1), np.roll(dropped, 16), other.ravel("K") == 0:
        assert (dropped & neighbour).mean() == pytest.approx(0.04, abs=0.002)
    assert not kernels.dropout_mask((99,), dtype, 1, 0).any()
    assert (kernels.dropout_mask((99,), dtype, 0, 0) == 1).all()
    with pytest.raises(ValueError, match="probability"):
        kernels.dropout_mask((1,), dtype, 1.5, 0)

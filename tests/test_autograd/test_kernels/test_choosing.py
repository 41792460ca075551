import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import mutually_broadcastable_shapes

from autograd.kernels.choosing import where


def laid_out(array, rng):
    """The same values, with the axes in a random order in memory, and perhaps backwards or with gaps."""
    if not array.ndim:
        return array
    order, step = rng.permutation(array.ndim), rng.choice([1, 1, 2, -1])
    stored = array.transpose(order)
    room = np.zeros((*stored.shape[:-1], stored.shape[-1] * abs(step)), array.dtype)[..., ::step]
    room[...] = stored
    return room.transpose(np.argsort(order))


@settings(max_examples=150, deadline=None, derandomize=True)
@given(mutually_broadcastable_shapes(num_shapes=3, base_shape=(19,), max_dims=4, max_side=19), st.integers(0))
def test_where_is_numpys_for_any_shapes_and_layouts(shapes, seed):
    rng = np.random.default_rng(seed)
    mask, x, y = (np.asarray(rng.standard_normal(shape), np.float32) for shape in shapes.input_shapes)
    mask, x, y = (laid_out(np.asarray(a), rng) for a in (mask > 0, x, y))
    np.testing.assert_array_equal(where(mask, x, y), np.where(mask, x, y), strict=True)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_where_keeps_special_values_and_the_memory_order(dtype):
    rng = np.random.default_rng(0)
    image = rng.choice([np.nan, np.inf, -0.0, 1.5], (3, 31, 29, 21)).astype(dtype).transpose(0, 3, 1, 2)
    for mask in rng.random(image.shape) < 0.5, rng.random((21, 1, 1)) < 0.5, False:
        out, expected = where(mask, image, -np.inf), np.where(mask, image, -np.inf)
        assert out.tobytes() == expected.tobytes() and out.strides == image.strides


def test_where_refuses_what_does_not_fit():
    with pytest.raises(ValueError, match="broadcast"):
        where(np.ones(9, bool), np.ones(10), 0)
    with pytest.raises(TypeError, match="float32"):
        where(np.ones(9, bool), np.ones(9, int), 0)

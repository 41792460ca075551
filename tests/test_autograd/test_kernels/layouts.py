"""Arrays in every layout that a kernel may meet, and guards that expose a kernel's stray writes."""

import contextlib
import math
from unittest import mock

import numpy as np
from hypothesis import strategies as st

from autograd.kernels.runtime import buffers

LAYOUTS = {
    "contiguous": lambda x: x.copy(),
    "channels last": lambda x: np.moveaxis(np.moveaxis(x, 1, -1).copy(), -1, 1) if x.ndim > 1 else x.copy(),
    "fortran": lambda x: x.copy("F"),
    "reversed": lambda x: np.flip(np.flip(x).copy()),
    "every other": lambda x: np.stack([x, x], -1)[..., 0],
    "slice": lambda x: np.concatenate([x, x], -1)[..., : x.shape[-1]],
    "read-only": lambda x: np.broadcast_to(x.copy(), x.shape),
    "unaligned": lambda x: np.ndarray(x.shape, x.dtype, bytearray(b"." + x.tobytes()), 1),
}
layouts = st.sampled_from(list(LAYOUTS.values()))
dtypes = st.sampled_from([np.float32, np.float64])
channel_counts = st.sampled_from([1, 2, 3, 6, 16, 17, 24, 40, 64, 67, 130])


def normal(shape, dtype=np.float32, seed=0):
    return np.random.default_rng(seed).standard_normal(shape).astype(dtype)


def assert_close(actual, expected, dtype, slack=1):
    """Equal up to rounding in `dtype`, measured against the largest finite value."""
    assert actual.dtype == dtype and actual.shape == expected.shape
    scale = np.abs(expected[np.isfinite(expected)]).max(initial=1)
    np.testing.assert_allclose(actual, expected, rtol=0, atol=8 * slack * np.finfo(dtype).eps * scale)


@contextlib.contextmanager
def guarded():
    """Fill every new buffer with NaN, or -1, between two margins that must stay as they are."""
    blocks, margin = [], 256

    def lend(shelves, shape, dtype):
        size = math.prod(np.atleast_1d(shape)) * np.dtype(dtype).itemsize
        blocks.append(np.full(size + 2 * margin, 0xFF, np.uint8))
        return np.ndarray(shape, dtype, blocks[-1], margin if size else 0)

    with mock.patch.object(buffers, "_lend", lend):
        yield
    assert all((block[:margin] == 0xFF).all() and (block[-margin:] == 0xFF).all() for block in blocks)

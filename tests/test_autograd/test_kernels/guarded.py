"""Arrays that give a stray kernel away: each starts after a sentinel, and ends at a protected page."""

import contextlib
import ctypes
import mmap
import sys
from unittest import mock

import numpy as np
from hypothesis import strategies as st

from autograd.kernels.conv import dispatch, narrow, sparse
from autograd.kernels.conv.winograd import folding, plans, repair, schedules
from autograd.kernels.gemm import contraction, products, tuning
from autograd.kernels.runtime import buffers

SENTINEL_BYTES = 256
TOLERANCE = {np.float32: 2e-5, np.float64: 1e-13}


def _forbid_page(address):
    page = ctypes.c_void_p(address), ctypes.c_size_t(mmap.PAGESIZE)
    if sys.platform == "win32":
        no_access, before = 1, ctypes.c_ulong()
        assert ctypes.windll.kernel32.VirtualProtect(*page, no_access, ctypes.byref(before))
    else:
        assert ctypes.CDLL(None).mprotect(*page, 0) == 0


class Guards:
    """Hands out arrays whose bytes are all 0xFF, which makes every element NaN."""

    def __init__(self):
        self.sentinels = []

    def empty(self, shape, dtype):
        size = int(np.prod(shape)) * np.dtype(dtype).itemsize
        end = -(-(size + SENTINEL_BYTES) // mmap.PAGESIZE) * mmap.PAGESIZE
        memory = np.frombuffer(mmap.mmap(-1, end + mmap.PAGESIZE), np.uint8)
        memory[:end] = 0xFF
        _forbid_page(memory.ctypes.data + end)
        self.sentinels.append(memory[: end - size])
        return memory[end - size : end].view(dtype).reshape(shape)

    def random(self, rng, shape, dtype, order=None, style="dense"):
        """A read-only normal array whose axes lie in memory in `order`, in one of the STYLES."""
        order = range(len(shape)) if order is None else order
        stored = [shape[axis] for axis in order]
        if style == "gaps":
            array = self.empty([2 * length for length in stored], dtype)[(slice(1, None, 2),) * len(shape)]
        else:
            array = self.empty(stored, dtype)
        array[...] = rng.standard_normal(stored)
        array = array.transpose(np.argsort(order))
        axis = int(rng.integers(len(shape)))
        if style == "reversed":
            array = np.flip(array, axis)
        return np.broadcast_to(array.take([0], axis) if style == "broadcast" and array.size else array, shape)


STYLES = st.sampled_from(["dense", "dense", "dense", "gaps", "reversed", "broadcast"])
DTYPES = st.sampled_from([np.float32, np.float32, np.float64])
THREADS = st.sampled_from([1, 2, 7, 64])


def _forget_plans():
    for cached in dispatch._plan, dispatch._padder, products._plan, schedules.choose_schedule:
        cached.cache_clear()


@contextlib.contextmanager
def guarded(threads, *patches):
    """Guard every buffer, and plan for `threads` threads as if small problems were worth cutting finely."""
    guards = Guards()
    with contextlib.ExitStack() as stack:
        stack.callback(_forget_plans)
        for module in buffers, contraction, dispatch, folding, narrow, plans, products, repair, sparse:
            stack.enter_context(mock.patch.object(module, "empty", guards.empty))
        for module in dispatch, products:
            stack.enter_context(mock.patch.object(module, "get_num_threads", lambda: threads))
        for patch in mock.patch.multiple(tuning, LAUNCH=0, TASK=0, CHUNK_BYTES=1 << 12), *patches:
            stack.enter_context(patch)
        _forget_plans()
        yield guards
    assert all((sentinel == 0xFF).all() for sentinel in guards.sentinels)


def assert_close(actual, expected, dtype):
    """The same inf and NaN, and an error that is small beside the largest finite value."""
    assert actual.shape == expected.shape and actual.dtype == dtype
    largest = np.abs(expected[np.isfinite(expected)]).max(initial=1)
    np.testing.assert_allclose(actual, expected, rtol=0, atol=TOLERANCE[dtype] * largest)

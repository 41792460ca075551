import os
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from autograd.kernels.runtime import buffers
from tests.platforms import needs_fork

MEGABYTE = 1 << 20


def test_a_free_block_is_reused_and_aligned():
    address = buffers.empty((300, 300), np.float32).ctypes.data
    assert address % 64 == 0 and buffers.empty((150, 300), np.float64).ctypes.data == address


@pytest.mark.parametrize(
    "view",
    [
        lambda x: x[5:].T[::2],
        lambda x: x.view(np.int32),
        lambda x: np.broadcast_to(x[0], (3, 300)),
        lambda x: np.lib.stride_tricks.sliding_window_view(x, 2, 0),
        memoryview,
        np.from_dlpack,
    ],
)
def test_a_block_is_not_reused_while_anything_views_it(view):
    kept = view(buffers.zeros((300, 300), np.float32))
    others = [buffers.empty((300, 300), np.float32) for _ in range(4)]
    for other in others:
        other.fill(1)
    assert not np.asarray(kept).any()


@given(st.lists(st.tuples(st.integers(0, 4), st.integers(1, 100 * MEGABYTE)), max_size=60))
def test_the_pool_is_bounded_and_arrays_never_overlap(steps):
    buffers.release_memory()
    slots, most = {}, 0
    for slot, size in steps:
        array = buffers.empty(size, np.uint8)
        assert not any(np.may_share_memory(array, other) for other in slots.values())
        in_use, idle = buffers.memory_in_use()
        most, slots[slot] = max(most, in_use), array
        assert in_use + idle <= buffers.SLACK * most + buffers.SPARE_BYTES
    buffers.release_memory()
    assert buffers.memory_in_use()[1] == 0


@needs_fork
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_writes_to_its_own_copy():
    array = buffers.zeros(MEGABYTE, np.uint8)
    if not (child := os.fork()):
        array.fill(1)
        os._exit(0)
    os.waitpid(child, 0)
    assert not array.any()


@pytest.mark.parametrize("size", [MEGABYTE, buffers.LARGEST_BYTES + 1])
def test_freeing_an_array_runs_no_python_code_that_could_swallow_a_ctrl_c(size):
    buffers.release_memory()
    array, events = buffers.empty(size, np.uint8), []
    in_use = buffers.memory_in_use()[0]
    sys.setprofile(lambda frame, event, argument: events.append(event))
    del array
    sys.setprofile(None)
    assert "call" not in events and buffers.memory_in_use()[0] <= in_use - size
    assert (buffers.memory_in_use()[1] >= size) == (size <= buffers.LARGEST_BYTES)


def test_an_impossible_size_is_a_memory_error():
    with pytest.raises(MemoryError, match="GiB"):
        buffers.empty((2**30, 2**30), np.float32)


@given(st.permutations(range(4)))
def test_empty_like_keeps_the_memory_order(order):
    x = np.zeros((5, 10, 20, 30)).transpose(order)
    assert buffers.empty_like(x).strides == buffers.empty_like(x[::-1]).strides == x.strides

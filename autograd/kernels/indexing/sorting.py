"""Ranking along lines. Elements become integer keys, so one kernel serves every dtype and both directions."""

import functools
from typing import Any

import numpy as np

from autograd.kernels.dispatch import Dispatcher, Plan
from autograd.kernels.indexing.moves import plan_take
from autograd.kernels.indexing.patterns import ARRAY, SAME
from autograd.kernels.runtime import buffers
from autograd.kernels.runtime.jit import kernel
from autograd.kernels.runtime.threads import get_num_threads, split

_MOST_INSERTED = 32
_DIGITS = 256
_GAP = 32  # keys between two threads' spare memory, so that they share no cache line


def _keys(x: Any, *, descending: bool) -> Any:
    """Integers in C order that rank as `x` does. All NaNs get the largest, and both zeros the same."""
    kind = np.iinfo(np.int64 if x.itemsize == 8 or x.dtype == np.uint32 else np.int32)
    if x.dtype.kind == "f":
        bits = x.view(kind.dtype)
        keys = np.where(x != x, kind.max, np.where(bits < 0, -(bits & kind.max), bits))
    else:
        keys = x.astype(kind.dtype)
    return (~keys if descending else keys).copy("C")


_keys_of = Dispatcher(_keys, smallest=1)


@kernel
def _by_insertion(lo: int, hi: int, out: Any, keys: Any, step: int) -> None:
    """The first few ranks. Most elements are compared only with the worst of those so far."""
    last = out.shape[1] - 1
    for line in range(lo * step, min(hi * step, len(out))):
        best, row = out[line], keys[line]
        worst = row[0]
        for i in range(len(row)):
            if row[i] < worst or i <= last:
                place = min(i, last)
                while place and row[i] < row[best[place - 1]]:
                    best[place], place = best[place - 1], place - 1
                best[place] = i
                worst = row[best[min(i, last)]]


@kernel
def _by_selection(
    lo: int, hi: int, thread: int, out: Any, keys: Any, spare: Any, first: int, nan: int, step: int
) -> None:
    """The one rank `first`, by keeping a side of a pivot. A line that has the key `nan` gives that."""
    length = keys.shape[1]
    for line in range(lo * step, min(hi * step, len(out))):
        row, kept, other = keys[line], spare[thread, :length], spare[thread, length:]
        count, rank, pivot, seed = length, first, row[0], line
        for i in range(length):
            kept[i], pivot = row[i], max(pivot, row[i])
        if nan and pivot == nan:
            count = rank = 0
        while count:
            seed = seed * 1103515245 + 12345 & 0x7FFFFFFFFFFF  # so that no usual order makes it quadratic
            pivot, less, more = kept[(seed >> 12) % count], 0, 0
            for i in range(count):  # with no branch, which would be guessed wrong half the time
                kept[np.uintp(less)] = other[np.uintp(more)] = key = kept[i]
                less, more = less + (key < pivot), more + (key > pivot)
            if rank >= count - more:
                kept, other, rank, count = other, kept, rank - (count - more), more
            else:
                rank, count = (rank, less) if rank < less else (rank - less, 0)
        place = 0
        while rank or row[place] != pivot:  # `rank` now counts among equals
            rank, place = rank - (row[place] == pivot), place + 1
        out[line, 0] = place


@kernel
def _by_radix(lo: int, hi: int, thread: int, out: Any, keys: Any, spare: Any, first: int, step: int) -> None:
    """The ranks from `first` on, by a stable pass for each byte."""
    length, size = keys.shape[1], keys.itemsize
    starts, orders = spare[thread, : size * _DIGITS], spare[thread, size * _DIGITS :]
    for line in range(lo * step, min(hi * step, len(out))):
        row, order, other = keys[line], orders[:length], orders[length:]
        for i in range(len(starts)):
            starts[i] = 0
        for i in range(length):
            order[i], key = i, row[i] ^ (1 << 8 * size - 1)
            for byte in range(size):
                starts[np.uintp(byte * _DIGITS + (key >> 8 * byte & 255))] += 1
        for byte in range(size):
            places, sign, total = starts[byte * _DIGITS :], 128 * (byte == size - 1), 0
            if places[row[0] >> 8 * byte & 255 ^ sign] == length:
                continue
            for digit in range(_DIGITS):
                places[digit], total = total, total + places[digit]
            for i in range(length):
                bucket = np.uintp(row[order[i]] >> 8 * byte & 255 ^ sign)
                other[places[bucket]] = order[i]
                places[bucket] += 1
            order, other = other, order
        for i in range(out.shape[1]):
            out[line, i] = order[first + i]


def plan_ranks(
    x: np.ndarray,
    *,
    dim: int,
    first: int,
    count: int,
    descending: bool = False,
    nan_wins: bool = False,
    keepdim: bool = True,
) -> Plan | None:
    """The `count` elements from rank `first` on, and their positions. If `nan_wins`, `count` must be 1."""
    length = x.shape[dim]
    if not (x.size and 0 <= first < first + count <= length < 1 << 32 and x.dtype.char in "?bhilqBHIfd"):
        return None
    order = (*range(dim), *range(dim + 1, x.ndim), dim)
    positions = buffers.allocator((*x.shape[:dim], count, *x.shape[dim + 1 :]), np.dtype(np.int64), order)
    take = plan_take(x, positions(), index=tuple([ARRAY if d == dim else SAME for d in range(x.ndim)]))
    if take is None:
        return None
    tasks, step = split(x.size // length, 4 * length)
    nan = np.iinfo(f"i{x.itemsize}").max if nan_wins and x.dtype.kind == "f" else 0
    inserts = not (first or nan) and count <= _MOST_INSERTED
    keys_of = functools.partial(_keys_of, descending=bool(descending))

    def plan(x: np.ndarray) -> Any:
        keys, indices = keys_of(x.transpose(order)).reshape(-1, length), positions()
        out, threads = indices.transpose(order).reshape(-1, count), min(tasks, get_num_threads())
        if inserts:
            _by_insertion(tasks, out, keys, step)
        elif count == 1:
            spare = buffers.empty((threads, 2 * length + _GAP), keys.dtype)
            _by_selection(tasks, threads, out, keys, spare, first, nan, step)
        else:
            spare = buffers.empty((threads, keys.itemsize * _DIGITS + 2 * length), np.uint32)
            _by_radix(tasks, threads, out, keys, spare, first, step)
        values = take(x, indices)
        return (values, indices) if keepdim else (values.squeeze(dim), indices.squeeze(dim))

    return plan

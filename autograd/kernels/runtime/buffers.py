"""A pool of memory for large arrays. Writing to fresh pages costs several times as much as to used ones.

Each array from `empty` is the `.base` of all its views, so it dies last; only then does its block go back on
a shelf. The pool grows only when no idle block fits, and first drops idle blocks so as to stay within
`SLACK` times the most memory that was ever in use at once. Every step is atomic under the GIL: no lock.
"""

import contextlib
import functools
import itertools
import math
import mmap
import sys
import weakref
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import numpy.typing as npt

from autograd.kernels.runtime.taping import current_tape, tapes

POOLED_BYTES = 1 << 16  # smaller arrays come from NumPy, whose allocator keeps their pages
LARGEST_BYTES = 1 << 30  # larger blocks go back to the system as soon as they are free
SLACK, SPARE_BYTES = 1.25, 32 << 20
_HUGE_PAGE = 1 << 21
_PRIVATE: dict[str, Any] = (
    {} if sys.platform == "win32" else {"flags": mmap.MAP_PRIVATE}
)  # a fork gets a copy


class _Loan(weakref.ref):
    """A weak reference to an array, which can be a key although the array cannot."""

    __slots__ = ()
    __hash__ = object.__hash__


class _Block(mmap.mmap):
    """Memory that the pool lends to one array at a time."""

    __slots__ = ()


class _Shelf:
    """The blocks of one size, each under its latest loan."""

    def __init__(self, size: int) -> None:
        self.size, self.last_used = size, 0
        self.blocks: dict[_Loan, _Block] = {}
        self.idle: list[_Loan] = []
        # Python ignores an exception in a weak reference's callback. A built-in one cannot swallow a Ctrl-C.
        self.take_back = self.idle.append if size <= LARGEST_BYTES else self.blocks.pop

    def take_idle(self) -> _Block | None:
        try:
            return self.blocks.pop(self.idle.pop())
        except LookupError:  # another thread was quicker
            return None


_shelves: dict[int, _Shelf] = {}
_clock = itertools.count()
_most_in_use = 0


def _block_size(size: int) -> int:
    """Round up to one of eight sizes in each doubling, so that similar arrays share blocks."""
    step = 1 << (size.bit_length() - 4)
    return -(-size // step) * step


@functools.lru_cache(4096)
def _shelves_for(size: int) -> list[_Shelf]:
    """The shelves whose blocks may hold `size` bytes: up to twice the least that would do."""
    sizes = [_block_size(size)]
    while sizes[-1] < 2 * sizes[0]:
        sizes.append(_block_size(sizes[-1] + 1))
    return [_shelves.setdefault(block_size, _Shelf(block_size)) for block_size in sizes]


def memory_in_use() -> tuple[int, int]:
    """The bytes of the pool that arrays hold, and the bytes that lie idle."""
    shelves = list(_shelves.values())
    idle = sum(shelf.size * len(shelf.idle) for shelf in shelves)
    return sum(shelf.size * len(shelf.blocks) for shelf in shelves) - idle, idle


def release_memory() -> None:
    """Give all idle blocks back to the system."""
    global _most_in_use
    _most_in_use = 0
    for shelf in list(_shelves.values()):
        while shelf.idle:
            shelf.take_idle()


def _make_room(size: int) -> None:
    global _most_in_use
    in_use, idle = memory_in_use()
    _most_in_use = max(_most_in_use, in_use + size)
    excess = in_use + size + idle - SLACK * _most_in_use - SPARE_BYTES
    for shelf in sorted(_shelves.values(), key=lambda shelf: shelf.last_used) if excess > 0 else []:
        while excess > 0 and shelf.idle:
            shelf.take_idle()
            excess -= shelf.size


def _new_block(size: int) -> _Block:
    _make_room(size)
    try:
        block = _Block(-1, size, **_PRIVATE)
    except (OSError, OverflowError):
        release_memory()
        raise MemoryError(f"cannot allocate an array of {size / 2**30:.3g} GiB") from None
    if size >= _HUGE_PAGE and hasattr(mmap, "MADV_HUGEPAGE"):
        with contextlib.suppress(OSError):
            block.madvise(mmap.MADV_HUGEPAGE)
    return block


def _lend(shelves: Sequence[_Shelf], shape: int | Sequence[int], dtype: np.dtype) -> np.ndarray:
    """An array in the smallest idle block of these shelves, or in a new one. With no shelves, NumPy's."""
    if not shelves:
        array = np.empty(shape, dtype)
    else:
        for shelf in shelves:
            if shelf.idle and (block := shelf.take_idle()):
                break
        else:
            shelf, block = shelves[0], _new_block(shelves[0].size)
        array = np.ndarray(shape, dtype, block)
        shelf.blocks[_Loan(array, shelf.take_back)] = block
        shelf.last_used = next(_clock)
    if tapes and (tape := current_tape()):
        tape.allocated(array)
    return array


def empty(shape: int | Sequence[int], dtype: npt.DTypeLike) -> np.ndarray:
    """An uninitialised C-contiguous array. A large one is pooled, and starts on a cache line."""
    dtype = np.dtype(dtype)
    size = int(math.prod(shape) if isinstance(shape, (tuple, list)) else shape) * dtype.itemsize  # type: ignore[arg-type]
    return _lend(() if size < POOLED_BYTES else _shelves_for(size), shape, dtype)


def zeros(shape: int | Sequence[int], dtype: npt.DTypeLike) -> np.ndarray:
    """`empty`, filled with zeros."""
    array = empty(shape, dtype)
    array.fill(0)
    if tapes and (tape := current_tape()):
        tape.zeroed(array)
    return array


def is_unshared(holder: Mapping[Any, object], key: object) -> bool:
    """Whether `holder[key]` is an array whose memory nothing else can reach, so that it may be overwritten.

    Python has counted: one reference is the holder's, and one is the argument of `getrefcount`. A view counts
    as a reference to the array that owns its memory.
    """
    if sys.getrefcount(holder[key]) != 2 or type(array := holder[key]) is not np.ndarray:
        return False
    if type(array.base) is not np.ndarray:
        return (array.base is None or type(array.base) is _Block) and array.flags.writeable
    if sys.getrefcount(array.base) != 2 or array.nbytes != array.base.nbytes:
        return False
    return (array.base.base is None or type(array.base.base) is _Block) and array.flags.writeable


def memory_order(array: np.ndarray) -> tuple[int, ...]:
    """The axes from outermost to innermost in memory: (0, 2, 3, 1) for a channels-last image."""
    return order_of(array.shape, array.strides)


@functools.lru_cache(1024)
def order_of(shape: tuple[int, ...], strides: tuple[int, ...]) -> tuple[int, ...]:
    """`memory_order`, from a shape and strides."""
    # An axis that is broadcast, or has one element, says nothing about the order: it stays in its place.
    axes = range(len(shape))
    telling = [axis for axis in axes if strides[axis] and shape[axis] > 1]
    ranked = iter(sorted(telling, key=lambda axis: -abs(strides[axis])))
    return tuple(next(ranked) if axis in telling else axis for axis in axes)


def empty_in_order(shape: Sequence[int], dtype: npt.DTypeLike, order: Sequence[int]) -> np.ndarray:
    """An uninitialised array whose axes lie in memory in the given order."""
    inverse = [order.index(axis) for axis in range(len(shape))]
    return empty([shape[axis] for axis in order], dtype).transpose(inverse)


def allocator(shape: Sequence[int], dtype: np.dtype, order: Sequence[int]) -> Callable[[], np.ndarray]:
    """`empty_in_order`, with all but the allocation done beforehand."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    shelves = () if size < POOLED_BYTES else _shelves_for(size)
    make = functools.partial(_lend, shelves, tuple([shape[axis] for axis in order]), dtype)
    axes = tuple(map(order.index, range(len(order))))
    return make if axes == tuple(sorted(axes)) else lambda: make().transpose(axes)


def empty_like(array: np.ndarray, dtype: npt.DTypeLike | None = None) -> np.ndarray:
    """An uninitialised array with the shape and the memory order of `array`."""
    dtype = array.dtype if dtype is None else dtype
    if array.flags.c_contiguous:
        return empty(array.shape, dtype)
    return empty_in_order(array.shape, dtype, memory_order(array))


def empty_channels_last(shape: Sequence[int], dtype: npt.DTypeLike) -> np.ndarray:
    """An uninitialised array of shape (N, C, H, W) that lies in memory as (N, H, W, C)."""
    n, c, h, w = shape
    return empty((n, h, w, c), dtype).transpose(0, 3, 1, 2)

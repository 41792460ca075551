"""How a tape tells arrays apart: by the block of memory that each lies in, its offset and its strides.

So views need no entry on the tape. A block is one of three things:

- the result of an earlier statement,
- from outside the call, such as a parameter or an argument,
- or else a constant, which the call made without reading any tensor, as `zeros` does.
"""

from __future__ import annotations

import weakref
from typing import Any, NamedTuple

import numpy as np

from autograd.core.dtypes import real_of
from autograd.kernels.codegen.symbols import Symbol
from autograd.kernels.codegen.trace import Buffer, Statement, Trace, Untraceable, View, dense

OUTSIDE = -1  # the slot of a buffer from outside, until the program gives it one


class Place(NamedTuple):
    """An array in a buffer, in bytes: it may have another dtype."""

    buffer: Buffer
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: np.dtype


class Memory:
    """An array's memory at an address, for NumPy. What is made of it has no base that leads to the array."""

    def __init__(self, address: int, like: Any, owner: Any, read_only: bool = False) -> None:
        self.owner = owner
        self.__array_interface__ = {
            "data": (address, read_only),
            "shape": like.shape,
            "strides": like.strides,
            "typestr": like.dtype.str,
            "version": 3,
        }

    def array(self) -> np.ndarray:
        """The array, with the one object of its dtype that the engine tests for."""
        array = np.asarray(self)
        return array if array.dtype is np.dtype(array.dtype.type) else array.view(array.dtype.type)


def root_of(array: np.ndarray) -> np.ndarray:
    """The array that owns a view's memory."""
    root, base = array, array.base
    while base is not None:
        root = base if isinstance(base, np.ndarray) else root
        base = getattr(base, "base", None)
    return root


def buffer_for(array: np.ndarray, slot: int | None = None) -> Buffer:
    """Kernels read no complex numbers, but they can read and copy their parts."""
    dtype = real_of(array.dtype)
    return Buffer(dtype, array.nbytes // dtype.itemsize, slot)


def _bits(values: np.ndarray) -> np.ndarray:
    return values.view(f"V{values.itemsize}" if values.itemsize > 8 else f"u{values.itemsize}")


class _Block(NamedTuple):
    root: weakref.ref[np.ndarray]
    buffer: Buffer
    address: int  # of the buffer's first element


class Blocks:
    """The buffer that each block of memory stands for."""

    def __init__(self) -> None:
        self.bound: set[Buffer] = set()  # those that a block has stood for
        self.written: set[Buffer] = set()
        self.starts: dict[Buffer, np.ndarray] = {}  # what the constants held when they were first used
        self.constants_used: list[weakref.ref[np.ndarray]] = []  # their roots, but for single numbers
        self._by_root: dict[int, _Block] = {}
        self._opened: set[Buffer] = set()

    def bind(self, root: np.ndarray, buffer: Buffer | None = None, address: int | None = None) -> Buffer:
        """From now on a block stands for a buffer, by default a new one."""
        buffer = buffer or buffer_for(root)
        address = root.ctypes.data if address is None else address
        self._by_root[id(root)] = _Block(weakref.ref(root), buffer, address)
        self.bound.add(buffer)
        return buffer

    def alias(self, array: np.ndarray) -> tuple[np.ndarray, Buffer]:
        """An array from outside, as one with a block of its own, so that its views are told from others'."""
        alias = Memory(array.ctypes.data, array, array, not array.flags.writeable).array()
        return alias, self.bind(root_of(alias), buffer_for(array, OUTSIDE))

    def known(self, array: np.ndarray) -> Buffer | None:
        """An array's buffer, unless it is a constant, which NumPy is still free to change."""
        buffer = self._buffer_of(root_of(array))
        return None if buffer in self.starts and buffer not in self.written else buffer

    def place(self, array: np.ndarray) -> Place:
        """Where an array lies."""
        root = root_of(array)
        buffer = self.known(root) or self._constant(root)
        offset = array.ctypes.data - self._by_root[id(root)].address
        return Place(buffer, offset, array.shape, array.strides, array.dtype)

    def view(self, array: np.ndarray) -> View:
        """The same in elements, as a generated kernel needs it."""
        buffer, offset, shape, strides, dtype = self.place(array)
        if dtype != buffer.dtype or dtype.char in "eg" or not array.flags.aligned:
            raise Untraceable(f"no kernel reads this array of {dtype}")
        return View(buffer, offset // dtype.itemsize, shape, tuple([x // dtype.itemsize for x in strides]))

    def place_of_result(self, array: np.ndarray) -> Place:
        """Where an array that the caller gets lies. A constant must be made anew for each call."""
        place = self.place(array)
        if place.buffer in self.starts:
            self.written.add(place.buffer)
        return place

    def opening_statements(self) -> list[Statement]:
        """Give the new constants their values. One that the call changes is copied or filled first."""
        opening = Trace()
        for buffer, values in self.starts.items():
            if buffer in self._opened:
                continue
            if buffer not in self.written or not values.size:
                buffer.constant = np.ascontiguousarray(values)
            else:
                source = Symbol.of(opening, values).place if values.strides[0] else values[0]
                opening.copy(source, dense(buffer.dtype, values.shape, (0,))._replace(buffer=buffer))
        self._opened.update(self.starts)
        return opening.statements

    def _buffer_of(self, root: np.ndarray) -> Buffer | None:
        block = self._by_root.get(id(root))
        return block.buffer if block and block.root() is root else None

    def _constant(self, root: np.ndarray) -> Buffer:
        buffer, values = self._buffer_of(root), root.ravel("K")
        if not (root.flags.forc or values.base is root):
            raise Untraceable("an array lies in memory that NumPy does not own")
        values = values.view(real_of(values.dtype))
        if root.ndim:
            self.constants_used.append(weakref.ref(root))
        if buffer is None or not np.array_equal(_bits(self.starts[buffer]), _bits(values)):
            buffer = self.bind(root)
            # An optimizer's new state is as large as the model, and all zeros.
            is_uniform = values.size and (_bits(values) == _bits(values)[0]).all()
            self.starts[buffer] = np.broadcast_to(values[0], values.shape) if is_uniform else values.copy()
        return buffer

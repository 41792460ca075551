"""How the compute-bound kernels find their operands: pointers, nests of strides, and plans as plain words.

An operand arrives as a handle, and its strides as part of a plan. So one compiled kernel serves arrays of
any layout, read-only and broadcast ones included, and none is copied to make it fit.
"""

import operator
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple, get_type_hints

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, type_callable

from autograd.kernels.gemm.tuning import MAX_DEPTH, MAX_ROWS
from autograd.kernels.runtime.compiler import helper
from autograd.kernels.runtime.taping import current_tape, tapes
from autograd.kernels.vectors.simd import emit_splat, emit_store

CACHE_LINE = 64
Pointer = Any  # inside a kernel: `p[i]` is an element, and `p + n` points n elements further on


class Layout(NamedTuple):
    """All that a plan may know of an array: its shape, and its strides in elements."""

    shape: tuple[int, ...]
    steps: tuple[int, ...]

    @staticmethod
    def of(shape: tuple[int, ...], strides: tuple[int, ...], dtype: np.dtype) -> "Layout":
        """The layout of an array with these strides in bytes."""
        return Layout(shape, tuple(stride // dtype.itemsize for stride in strides))

    @property
    def is_dense(self) -> bool:
        """Whether the elements fill their memory without gaps, upwards from the first."""
        by_step = sorted(zip(self.shape, self.steps, strict=True), key=lambda loop: -loop[1])
        return [step for _, step in merge_loops(by_step)] in ([], [1])

    @staticmethod
    def dense(shape: tuple[int, ...], order: Iterable[int]) -> "Layout":
        """The layout without gaps whose axes lie in memory in `order`, outermost first."""
        steps, size = [0] * len(shape), 1
        for axis in reversed(list(order)):
            steps[axis], size = size, size * shape[axis]
        return Layout(shape, tuple(steps))


def handles_of(*arrays: np.ndarray | None) -> tuple[int, ...]:
    """Numbers from which a kernel gets the arrays' addresses. The caller must keep the arrays alive.

    A handle is the address of the array object itself, since asking NumPy for that of the data takes longer
    than a small kernel runs.
    """
    if tapes and (tape := current_tape()):
        tape.handles.update({id(array): array for array in arrays if array is not None and array.size})
    return tuple([0 if array is None else id(array) for array in arrays])


@intrinsic
def addresses_in(typing: Any, handles: Any) -> Any:
    """For a tuple of handles, the address of each array's first element, and 0 for None."""

    def codegen(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> ir.Value:
        addresses = []
        for handle in cgutils.unpack_tuple(builder, args[0]):
            address = cgutils.alloca_once_value(builder, handle)
            with builder.if_then(cgutils.is_true(builder, handle), likely=True):
                # NumPy's ABI puts the data pointer right after the object's header.
                field = builder.add(handle, handle.type(object.__basicsize__))
                builder.store(builder.load(builder.inttoptr(field, handle.type.as_pointer())), address)
            addresses.append(builder.load(address))
        return context.make_tuple(builder, handles, addresses)

    return handles(handles), codegen


@intrinsic
def pointer(typing: Any, like: Any, address: Any) -> Any:
    """The pointer at `address` to elements of the type of the number `like`."""
    result = types.CPointer(like)

    def codegen(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> ir.Value:
        return builder.inttoptr(args[1], context.get_value_type(result))

    return result(like, types.intp), codegen


@helper
def first_element(like: Any, handle: int) -> Pointer:
    """The pointer to the first element of one handle's array."""
    return pointer(like, addresses_in((handle,))[0])


@type_callable(operator.add)
def _type_advance(context: Any) -> Any:
    return lambda start, count: start if isinstance(start, types.CPointer) else None


@lower_builtin(operator.add, types.CPointer, types.Integer)
def _advance(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> ir.Value:
    return builder.gep(args[0], [args[1]])


@intrinsic(prefer_literal=True)
def on_stack(typing: Any, like: Any, count: Any) -> Any:
    """Room on the stack for a constant `count` of numbers like `like`, starting on a cache line."""
    element = types.unliteral(like)

    def codegen(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> ir.Value:
        room = cgutils.alloca_once(builder, context.get_value_type(element), size=count.literal_value)
        room.align = CACHE_LINE
        return room

    return types.CPointer(element)(like, count), codegen


class Nest(NamedTuple):
    """One index that runs through three nested loops, such as (image, row, column), and their steps."""

    outer_step: int
    middle: int
    middle_step: int
    inner: int
    inner_step: int


ENDLESS = 1 << 62  # the count of a nest's outermost loop: it never wraps
_RAMP = 8
TABLE_SIZE = max(MAX_ROWS, MAX_DEPTH) + _RAMP


def merge_loops(loops: Iterable[tuple[int, int]]) -> list[tuple[int, int]]:
    """The fewest (count, step) loops, outermost first, that visit the same offsets in the same order."""
    merged: list[tuple[int, int]] = []
    for count, step in loops:
        if merged and merged[-1][1] == count * step:
            merged[-1] = merged[-1][0] * count, step
        elif count != 1:
            merged.append((count, step))
    return merged


def nest(*loops: tuple[int, int]) -> Nest:
    """The nest of (count, step) loops, outermost first, which must merge to three at most."""
    (_, first_step), *others = merge_loops(loops) or [(1, 0)]
    (_, outer_step), middle, inner = [(1, 0)] * (2 - len(others)) + [(ENDLESS, first_step), *others]
    return Nest(outer_step, *middle, *inner)


@helper
def offset_at(loops: Nest, index: int) -> int:
    """The offset of one index."""
    run, inner = divmod(index, loops.inner)
    outer, middle = divmod(run, loops.middle)
    return outer * loops.outer_step + middle * loops.middle_step + inner * loops.inner_step


@intrinsic
def _store_ramp(typing: Any, table: Any, start: Any, step: Any) -> Any:
    """Write the _RAMP offsets start, start + step, ... as one vector."""

    def codegen(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> None:
        start, step = (emit_splat(builder, value, _RAMP) for value in args[1:])
        emit_store(builder, args[0], builder.add(start, builder.mul(step, step.type(list(range(_RAMP))))))

    return types.void(table, types.intp, types.intp), codegen


@helper
def fill_offsets(table: Pointer, loops: Nest, first: int, count: int) -> None:
    """Write the offsets of `count` indices from `first` on. A little junk may follow them."""
    run, inner = divmod(first, loops.inner)
    outer, middle = divmod(run, loops.middle)
    while count > 0:
        length = min(count, loops.inner - inner)
        start = outer * loops.outer_step + middle * loops.middle_step
        for i in range(0, length, _RAMP):
            _store_ramp(table + i, start + (inner + i) * loops.inner_step, loops.inner_step)
        table, count, inner, middle = table + length, count - length, 0, middle + 1
        if middle == loops.middle:
            middle, outer = 0, outer + 1


def _leaves(record: tuple) -> Iterator[int]:
    for field in record:
        yield from _leaves(field) if isinstance(field, tuple) else (field,)


def as_words(record: tuple) -> np.ndarray:
    """Flatten a nested NamedTuple of integers. numba would take microseconds to type one at each call."""
    return np.fromiter(_leaves(record), np.intp)


def _record_type(record: Any) -> types.Type:
    fields = get_type_hints(record).values()
    kinds = [_record_type(field) if issubclass(field, tuple) else types.intp for field in fields]
    return types.BaseTuple.from_types(kinds, record)


def reader(record: type) -> Any:
    """The function with which a kernel gets a `record` back from `as_words`."""
    result = _record_type(record)

    def codegen(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> ir.Value:
        words = context.make_array(signature.args[0])(context, builder, args[0]).data
        return builder.load(builder.bitcast(words, context.get_value_type(result).as_pointer()))

    return intrinsic(lambda typing, words: (result(words), codegen))

"""Reading and writing at an index. The kernels check each position, and give up at a wrong one.

Of two writes to one place the last wins, so tasks share only the loops that lead to different places.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from llvmlite import ir

from autograd.kernels.dispatch import Plan
from autograd.kernels.indexing.patterns import Pattern, Picks, Strides, broadcast_strides, picks_of
from autograd.kernels.indexing.walker import Addresses, Loop, Stream, Walker, checked, launch, merged
from autograd.kernels.runtime import buffers
from autograd.kernels.runtime.launches import Launch
from autograd.kernels.vectors.emit import WORD, emit_variable
from autograd.kernels.vectors.target import lane_count

# To drain is to take, and leave 0.
TAKE, PUT, ADD, DRAIN, CLEAR, CHECK = "take", "put", "add", "drain", "clear", "check"

_INT64 = np.dtype(np.int64)


def emit_place(
    walker: Walker, at: Addresses, limits: Sequence[ir.Value], dtypes: Sequence[np.dtype], wraps: bool
) -> ir.Value:
    """The address in the table. `at` has those of the table, the values and each index array."""
    builder, place = walker.builder, at[0]
    for address, dtype, size, stride in zip(at[2:], dtypes, limits[::2], limits[1::2], strict=True):
        given = walker.load(address, dtype).to(_INT64).first()
        position = emit_variable(builder, WORD, given)
        with builder.if_then(builder.icmp_unsigned(">=", given, size), likely=False):
            builder.store(builder.add(given, size if wraps else WORD(0)), position)
            walker.give_up_if(builder.icmp_unsigned(">=", builder.load(position), size))
        place = builder.add(place, builder.mul(builder.load(position), stride))
    return place


def _emit_move(name: str, description: tuple[Any, ...]) -> ir.Module:
    streams, depth, action, in_table, in_values, dtypes, wraps, in_rows, repeats = description
    walker, width = Walker(name, streams, depth), lane_count(in_table) if in_rows else 1
    limits = [next(walker.numbers) for _ in range(2 * len(dtypes))]
    with walker.loops(range(depth - 1), walker.starts) as outer:
        if in_rows:
            outer = [emit_place(walker, outer, limits, dtypes, wraps), *outer[1:]]
        with walker.loop(depth - 1, outer, width) as at:
            place = at[0] if in_rows else emit_place(walker, at, limits, dtypes, wraps)
            if action in (TAKE, DRAIN):
                walker.store(at[1], walker.load(place, in_table, width))
            if action in (DRAIN, CLEAR):
                walker.store(place, walker.constant(0, in_table, width))
            if action in (PUT, ADD):
                new = walker.load(at[1], in_values, 1 if repeats else width).spread(width).to(in_table)
                walker.store(place, new + walker.load(place, in_table, width) if action == ADD else new)
    return walker.finish()


def loops_over(picks: Picks, values: Strides, writes: bool) -> list[Loop]:
    """Loops over the table, the values and the arrays. Those that may meet at a place stay in C order."""
    bound = [axis for axis, stride in enumerate(picks.table) if writes and not stride]
    in_turn = iter(bound)
    order = [next(in_turn) if axis in bound else axis for axis in picks.order]
    strides = list(zip(picks.table, values, *picks.arrays, strict=True))
    once = Loop(1, (0,) * (2 + len(picks.arrays)))
    return merged([once, *[Loop(picks.shape[axis], strides[axis], axis not in bound) for axis in order]])


def streams_of(picks: Picks, table: int = 0) -> list[Stream]:
    """For a call with the table (unless that is another operand), the values and the arrays."""
    return [(table, picks.start), *[(slot, 0) for slot in range(1, 2 + len(picks.arrays))]]


def is_row(loop: Loop, table_size: int, value_size: int) -> bool:
    """Whether vectors can run along a loop."""
    return loop.strides[0] == table_size and loop.strides[1] in (0, value_size) and not any(loop.strides[2:])


def move(
    action: str,
    picks: Picks,
    values: Strides,
    dtypes: tuple[np.dtype, np.dtype],
    arrays: Sequence[np.ndarray],
    wraps: bool,
    table: int = 0,
) -> Launch:
    """A launch on the table and the values, which have `dtypes`, and the arrays."""
    loops, streams = loops_over(picks, values, action not in (TAKE, CHECK)), streams_of(picks, table)
    if action == CHECK:
        loops = [loop for loop in loops if any(loop.strides[2:])] or [loops[0]._replace(length=1)]
    if action == DRAIN:  # the last write to a place comes first, and gets all that is there
        for i, (length, strides, is_free) in enumerate(loops):
            if not is_free:
                streams = [
                    (slot, at + (length - 1) * s) for (slot, at), s in zip(streams, strides, strict=True)
                ]
                loops[i] = Loop(length, tuple([-stride for stride in strides]), False)
    in_rows = action != ADD and is_row(loops[-1], dtypes[0].itemsize, dtypes[1].itemsize)
    details = *dtypes, tuple([array.dtype for array in arrays]), wraps, in_rows, not loops[-1].strides[1]
    return launch(_emit_move, (action, *details), streams, loops, picks.limits)


def fill(target: np.ndarray, source: np.ndarray | None, slots: tuple[int, int]) -> Launch:
    """A launch that copies one operand into another of its shape and order, or else clears that."""
    action, source = (CLEAR, target) if source is None else (PUT, source)
    picks = Picks(target.shape, buffers.memory_order(target), 0, target.strides, [], [])
    loops = loops_over(picks, source.strides, writes=False)
    in_rows = is_row(loops[-1], target.itemsize, source.itemsize)
    dtypes = _bits(target) if target.dtype == source.dtype else (target.dtype, source.dtype)
    details = action, *dtypes, (), False, in_rows, not loops[-1].strides[1]
    return launch(_emit_move, details, [(slot, 0) for slot in slots], loops)


def _bits(array: np.ndarray) -> tuple[np.dtype, np.dtype]:
    """To move elements, only their size matters."""
    return (np.dtype(f"i{array.itemsize}"),) * 2


def _plan_reading(action: str, table: np.ndarray, arrays: Any, index: Pattern, wraps: bool) -> Plan | None:
    if (picks := picks_of(table, arrays, index)) is None:
        return None
    allocate = buffers.allocator(picks.shape, table.dtype, picks.order)
    run = checked(move(action, picks, allocate().strides, _bits(table), arrays, wraps))

    def plan(table: np.ndarray, *arrays: np.ndarray) -> Any:
        if not run(table, out := allocate(), *arrays):
            return NotImplemented
        return (table, out) if action == DRAIN else out

    return plan


def plan_take(table: np.ndarray, *arrays: np.ndarray, index: Pattern, wraps: bool = True) -> Plan | None:
    """`table[index]`. A negative position counts from the end if it `wraps`, and is wrong otherwise."""
    return _plan_reading(TAKE, table, arrays, index, wraps)


def plan_drain(table: np.ndarray, *arrays: np.ndarray, index: Pattern) -> Plan | None:
    """The table, cleared at the index, and what was there. Only the last name of a place gets it."""
    return _plan_reading(DRAIN, table, arrays, index, True)


def plan_put(
    x: np.ndarray, values: np.ndarray, *arrays: np.ndarray, index: Pattern, wraps: bool, in_place: bool
) -> Plan | None:
    """`x`, or a copy, after `x[index] = values`. If a position is wrong, `x` stays whole."""
    allocate = buffers.allocator(x.shape, x.dtype, buffers.memory_order(x))
    picks = picks_of(table := x if in_place else allocate(), arrays, index)
    if (
        picks is None
        or values.dtype != x.dtype
        or (strides := broadcast_strides(values, picks.shape)) is None
    ):
        return None
    first = (
        move(CHECK, picks, strides, _bits(x), arrays, wraps)
        if in_place
        else fill(table, x, (0, 2 + len(arrays)))
    )
    run = checked(first, move(PUT, picks, strides, _bits(x), arrays, wraps))
    if in_place:
        return lambda x, *others: x if x.flags.writeable and run(x, *others) else NotImplemented
    return lambda x, *others: out if run(out := allocate(), *others, x) else NotImplemented

"""Adding at an index. Each place's terms meet in float64, in an order that no number of threads changes.

Single elements are added into a float64 copy of the table, or of one line at a time if they stay in it.
The copy would cost too much where whole rows are added, or only a few elements. There the terms of each place
are first put in a list, which is then summed in registers.
"""

import contextlib
import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from llvmlite import ir

from autograd.kernels.dispatch import Plan
from autograd.kernels.indexing.moves import ADD, emit_place, fill, is_row, loops_over, move, streams_of
from autograd.kernels.indexing.patterns import Pattern, Picks, Strides, broadcast_strides, picks_of
from autograd.kernels.indexing.walker import Loop, Walker, checked, launch
from autograd.kernels.runtime import buffers
from autograd.kernels.runtime.launches import Launch, word_at
from autograd.kernels.runtime.threads import get_num_threads
from autograd.kernels.vectors.emit import WORD, emit_loop, emit_variable
from autograd.kernels.vectors.target import lane_count

_START, _PLACE = range(2)  # the words of a slot: where its list starts, and which place it is for
_PAIR = 16  # bytes
_GOLDEN = -0x61C8864680B583EB  # 2**64 over the golden ratio, which spreads evenly spaced addresses evenly
_SHORTEST_ROW = 8
_GAP = 256  # bytes between two threads' scratch memory, so that they share no cache line
_FEW = 8  # places in the table for each term


def _wide(dtype: np.dtype) -> np.dtype:
    return np.dtype(np.float64) if dtype.kind == "f" else dtype


def _emit_search(walker: Walker, slots: ir.Value, bits: ir.Value, place: ir.Value) -> ir.Value:
    """The slot of a hash table that is a place's, or else was free and has become so."""
    builder = walker.builder
    first = builder.lshr(builder.mul(place, WORD(_GOLDEN)), builder.sub(WORD(64), bits))
    turn, last = emit_variable(builder, WORD, first), builder.sub(builder.shl(WORD(1), bits), WORD(1))
    look, found = builder.append_basic_block(), builder.append_basic_block()
    builder.branch(look)
    builder.position_at_end(look)
    slot = builder.add(slots, builder.mul(builder.and_(builder.load(turn), last), WORD(_PAIR)))
    builder.store(builder.add(builder.load(turn), WORD(1)), turn)
    owner = builder.load(word_at(builder, slot, _PLACE))
    builder.cbranch(builder.or_(walker.is_zero(owner), builder.icmp_signed("==", owner, place)), found, look)
    builder.position_at_end(found)
    builder.store(place, word_at(builder, slot, _PLACE))
    return slot


def _emit_lists(name: str, description: tuple[Any, ...]) -> ir.Module:
    """Sorts the terms' addresses by place, by counting. The slots are a hash table, or one for every slice.

    Each slot's list ends where the next one's starts. After the slots lie a (slot, term) pair for each term,
    and then the lists.
    """
    streams, depth, dtypes, wraps, sources_wrap, is_hashed = description
    walker = Walker(name, streams, depth)
    builder, slots = walker.builder, walker.starts[-1]
    size, bits, *limits = [next(walker.numbers) for _ in range(2 + 2 * len(dtypes))]
    pairs = builder.add(slots, builder.mul(builder.add(size, WORD(1)), WORD(_PAIR)))

    def advance(pointer: ir.Value, step: ir.Value) -> ir.Value:
        builder.store(moved := builder.add(builder.load(pointer), step), pointer)
        return moved

    with emit_loop(builder, slots, pairs, 8) as word:
        builder.store(WORD(0), word_at(builder, word))
    unused = emit_variable(builder, WORD, pairs)
    with walker.loops(range(depth), walker.starts) as (table, term, *positions, _):
        if sources_wrap is not None:
            term = emit_place(walker, [term, term, positions.pop()], limits[-2:], dtypes[-1:], sources_wrap)
            limits, dtypes = limits[:-2], dtypes[:-1]
        if is_hashed:
            place = emit_place(walker, [table, term, *positions], limits, dtypes, wraps)
            slot = _emit_search(walker, slots, bits, place)
        else:
            slot = emit_place(walker, [slots, term, *positions], [size, WORD(_PAIR)], dtypes, wraps)
        advance(word_at(builder, slot, _START), WORD(8))
        for field, word in enumerate([slot, term]):
            builder.store(word, word_at(builder, builder.load(unused), field))
        advance(unused, WORD(_PAIR))
    lists = builder.load(unused)
    with emit_loop(builder, slots, pairs, _PAIR) as slot:
        start = word_at(builder, slot, _START)
        builder.store(advance(unused, builder.load(start)), start)
    with emit_loop(builder, pairs, lists, _PAIR) as pair:  # each list fills from its end
        slot, term = (builder.load(word_at(builder, pair, field)) for field in range(2))
        builder.store(term, word_at(builder, advance(word_at(builder, slot, _START), WORD(-8))))
    return walker.finish()


def _emit_list_sums(name: str, description: tuple[Any, ...]) -> ir.Module:
    """The first loop runs through the slots, and the others through the slice at each place."""
    streams, depth, dtype, in_rows, repeats, is_hashed, has_start = description
    walker, width, wide = Walker(name, streams, depth), 2 * lane_count(dtype) if in_rows else 1, _wide(dtype)
    builder = walker.builder
    with contextlib.ExitStack() as inside:
        place, _, start, slot = inside.enter_context(walker.loop(0, walker.starts))
        first, end = (builder.load(word_at(builder, slot, field)) for field in (_START, _START + 2))
        if is_hashed:
            inside.enter_context(builder.if_then(builder.icmp_signed("!=", first, end)))
            place = start = builder.load(word_at(builder, slot, _PLACE))
        outer = inside.enter_context(walker.loops(range(1, depth - 1), [place, WORD(0), start, slot]))
        place, offset, start, _ = inside.enter_context(walker.loop(depth - 1, outer, width))
        old = walker.load(start, dtype, width).to(wide) if has_start else walker.constant(0, wide, width)
        total = emit_variable(builder, old.value.type, old.value)
        with emit_loop(builder, first, end, 8) as entry:
            address = builder.add(builder.load(word_at(builder, entry)), offset)
            term = walker.load(address, dtype, 1 if repeats else width).spread(width).to(wide)
            builder.store((term + term.holding(builder.load(total))).value, total)
        walker.store(place, old.holding(builder.load(total)).to(dtype))
    return walker.finish()


def _emit_line_sums(name: str, description: tuple[Any, ...]) -> ir.Module:
    """The last loop adds to one line of the table. Each thread has room for a wide copy of it."""
    streams, depth, dtype, dtypes, wraps, has_start = description
    walker, wide, width = Walker(name, streams, depth), _wide(dtype), lane_count(dtype)
    builder, size, step = walker.builder, next(walker.numbers), WORD(wide.itemsize)
    line = builder.add(walker.starts[-1], builder.mul(builder.function.args[3], next(walker.numbers)))

    @contextlib.contextmanager
    def along(row: ir.Value) -> Iterator[tuple[ir.Value, ir.Value]]:
        with emit_loop(builder, WORD(0), size, width) as i:
            walker.left = builder.sub(size, i)
            yield (
                builder.add(row, builder.mul(i, WORD(dtype.itemsize))),
                builder.add(line, builder.mul(i, step)),
            )

    with walker.loops(range(depth - 1), walker.starts) as outer:
        with along(outer[-2]) as (start, copy):
            walker.store(
                copy,
                walker.load(start, dtype, width).to(wide) if has_start else walker.constant(0, wide, width),
            )
        with walker.loop(depth - 1, outer) as at:
            place = emit_place(walker, [line, *at[1:-2]], [size, step], dtypes, wraps)
            walker.store(place, walker.load(place, wide) + walker.load(at[1], dtype).to(wide))
        with along(outer[0]) as (target, copy):
            walker.store(target, walker.load(copy, wide, width).to(dtype))
    return walker.finish()


class _Sum:
    """The ways to add at one index. Each gives launches, and the bytes of scratch memory that they need.

    Their operands are the table, the values, the arrays, what the table starts from, and that memory.
    """

    def __init__(
        self, table: np.ndarray, start: np.ndarray | None, arrays: Sequence[np.ndarray], wraps: bool
    ) -> None:
        self.table, self.start, self.arrays, self.wraps = table, start, arrays, wraps
        self.dtypes = tuple([array.dtype for array in arrays])
        self.start_slot, self.scratch = 2 + len(arrays), 3 + len(arrays)

    def by_lists(
        self, picks: Picks, loops: list[Loop], sources: Sequence[int], sources_wrap: bool | None
    ) -> tuple[list[Launch], int]:
        """If the last array picks the values' rows, `sources` has their number and their stride."""
        table, scratch, once = self.table, (self.scratch, 0), Loop(1, (0,) * len(loops[0].strides))
        whole = [x for x in loops if x.is_free and not any(x.strides[2:])]  # the slices' own loops
        listed = [
            Loop(x.length, (*x.strides, 0), False) for x in [x for x in loops if x not in whole] or [once]
        ]
        terms, each = (math.prod([loop.length for loop in some]) for some in (listed, whole))
        bits, inner = min(terms, table.size // each).bit_length() + 1, (whole or [once])[-1]
        # A new table is written in one pass through all its slices. Else only those with terms are visited.
        size, stride, *others = picks.limits
        is_alike = self.start is None or (self.start is not table and self.start.strides == table.strides)
        is_hashed = bool(others) or not is_alike or not whole or size * each != table.size
        slots, stride = (1 << bits, 0) if is_hashed else (size, stride)

        steps = (
            [fill(table, self.start, (0, self.start_slot))] if is_hashed and self.start is not table else []
        )
        streams, numbers = [*streams_of(picks), scratch], [slots, bits, *picks.limits, *sources]
        listing = self.dtypes, self.wraps, sources_wrap, is_hashed
        steps.append(launch(_emit_lists, listing, streams, listed, numbers))
        summed = [Loop(x.length, (*x.strides[:2], x.strides[0], 0)) for x in whole or [once]]
        summed.insert(0, Loop(slots, (stride, 0, stride, _PAIR)))
        in_rows, has_start = (
            is_row(inner, table.itemsize, table.itemsize),
            is_hashed or self.start is not None,
        )
        details = table.dtype, in_rows, not inner.strides[1], is_hashed, has_start
        streams = [(0, picks.start), scratch, (self.start_slot, picks.start), scratch]
        steps.append(launch(_emit_list_sums, details, streams, summed, work=max(terms, slots // 4) * each))
        return steps, _PAIR * (slots + 1 + terms) + 8 * terms

    def by_lines(self, picks: Picks, loops: list[Loop]) -> tuple[list[Launch], int] | None:
        """None unless the outer loops visit each of the table's lines once, and the last stays in one."""
        table, (*outer, inner), (size, stride, *others) = self.table, loops, picks.limits
        if others or stride != table.itemsize or inner.is_free or not all(loop.is_free for loop in outer):
            return None
        if size * math.prod([loop.length for loop in outer]) != table.size:
            return None
        if self.start is not None and self.start.strides != table.strides:
            return None
        streams = [*streams_of(picks), (self.start_slot, picks.start), (self.scratch, 0)]
        loops = [loop._replace(strides=(*loop.strides, loop.strides[0], 0)) for loop in loops]
        details, pitch = (table.dtype, self.dtypes, self.wraps, self.start is not None), 8 * size + _GAP
        step = launch(_emit_line_sums, details, streams, loops, [size, pitch])
        threads = min(step.tasks, get_num_threads())
        return [step._replace(most_threads=threads)], threads * pitch

    def by_copy(self, values: Strides, index: Pattern) -> tuple[list[Launch], int]:
        table, scratch = self.table, self.scratch
        sums = buffers.empty_like(table, _wide(table.dtype))
        picks = picks_of(sums, self.arrays, index)
        assert picks is not None
        add = move(ADD, picks, values, (sums.dtype, table.dtype), self.arrays, self.wraps, scratch)
        return [
            fill(sums, self.start, (scratch, self.start_slot)),
            add,
            fill(table, sums, (0, scratch)),
        ], sums.nbytes


def _plan_sum(
    table: np.ndarray,
    start: np.ndarray | None,
    values: np.ndarray,
    arrays: Sequence[np.ndarray],
    index: Pattern,
    wraps: bool,
    sources_wrap: bool | None,
) -> Plan | None:
    """A plan of (table, values, *arrays, start). `start` is None for zeros, and may be the table itself."""
    picks, sources = picks_of(table, arrays if sources_wrap is None else arrays[:-1], index), []
    if picks is None or values.dtype != table.dtype or table.dtype.char in "?e":
        return None
    if sources_wrap is not None:
        if (read := picks_of(values, arrays[-1:], index)) is None:
            return None
        picks, sources, values = picks._replace(arrays=picks.arrays + read.arrays), read.limits, values[:1]
    if (strides := broadcast_strides(values, picks.shape)) is None:
        return None
    loops, ways = loops_over(picks, strides, writes=True), _Sum(table, start, arrays, wraps)
    has_rows = loops[-1].length >= _SHORTEST_ROW and is_row(loops[-1], table.itemsize, table.itemsize)
    if has_rows or _FEW * math.prod(picks.shape) < table.size:
        steps, size = ways.by_lists(picks, loops, sources, sources_wrap)
    elif sources:
        return None
    else:
        steps, size = ways.by_lines(picks, loops) or ways.by_copy(strides, index)
    run = checked(*steps)
    scratch = buffers.allocator([size], np.dtype(np.uint8), [0])
    return lambda table, *others: table if run(table, *others, scratch()) else NotImplemented


def plan_scatter(
    values: np.ndarray,
    *arrays: np.ndarray,
    index: Pattern,
    shape: tuple[int, ...],
    wraps: bool = True,
    sources_wrap: bool | None = None,
) -> Plan | None:
    """Zeros of that shape, plus the values at the index."""
    order = buffers.memory_order(values) if values.ndim == len(shape) else tuple(range(len(shape)))
    allocate = buffers.allocator(shape, values.dtype, order)
    plan = _plan_sum(allocate(), None, values, arrays, index, wraps, sources_wrap)
    return plan and (lambda *operands: plan(allocate(), *operands, None))


def plan_add(
    x: np.ndarray,
    values: np.ndarray,
    *arrays: np.ndarray,
    index: Pattern,
    wraps: bool = True,
    in_place: bool = False,
    sources_wrap: bool | None = None,
) -> Plan | None:
    """`x`, or a copy, plus the values at the index."""
    allocate = buffers.allocator(x.shape, x.dtype, buffers.memory_order(x))
    plan = _plan_sum(x if in_place else allocate(), x, values, arrays, index, wraps, sources_wrap)
    return plan and (lambda x, *others: plan(x if in_place else allocate(), *others, x))

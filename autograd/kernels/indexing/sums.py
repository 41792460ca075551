"""Adding at an index. Each place's terms meet in float64, in an order that no number of threads changes.

Single elements are added into a float64 copy of the table. That copy would cost too much where whole rows
are added, or only a few elements. There the terms of each place are first linked into a chain, which is then
summed in registers.
"""

import math
from typing import Any

import numpy as np
from llvmlite import ir

from autograd.kernels import copies
from autograd.kernels.dispatch import Plan
from autograd.kernels.indexing.moves import ADD, emit_place, is_row, loops_over, move, streams_of
from autograd.kernels.indexing.patterns import Pattern, Picks, broadcast_strides, picks_of
from autograd.kernels.indexing.walker import Loop, Walker, checked, launch
from autograd.kernels.runtime import buffers
from autograd.kernels.runtime.launches import word_at
from autograd.kernels.vectors.emit import WORD, emit_loop, emit_variable
from autograd.kernels.vectors.target import lane_count

_NEXT, _PLACE, _TERM = range(3)  # the words of a link: the next one's address or 0, and two more addresses
_GOLDEN = -0x61C8864680B583EB  # 2**64 over the golden ratio, which spreads evenly spaced addresses evenly
_SHORTEST_ROW = 8
_FEW = 8  # places in the table for each term


def _wide(dtype: np.dtype) -> np.dtype:
    return np.dtype(np.float64) if dtype.kind == "f" else dtype


def _emit_links(name: str, description: tuple[Any, ...]) -> ir.Module:
    """Fills a hash table from places to their chains. The links lie after it."""
    streams, depth, dtypes, wraps = description
    walker = Walker(name, streams, depth)
    builder, (bits, *limits) = walker.builder, [next(walker.numbers) for _ in range(1 + 2 * len(dtypes))]
    heads, size = walker.starts[-1], builder.shl(WORD(1), bits)
    with emit_loop(builder, WORD(0), size) as i:
        builder.store(WORD(0), word_at(builder, heads, i))
    unused = emit_variable(builder, WORD, builder.add(heads, builder.mul(size, WORD(8))))
    with walker.loops(range(depth), walker.starts) as at:
        place = emit_place(walker, at[:-1], limits, dtypes, wraps)
        slot = emit_variable(
            builder, WORD, builder.lshr(builder.mul(place, WORD(_GOLDEN)), builder.sub(WORD(64), bits))
        )
        look, compare, found = (builder.append_basic_block() for _ in range(3))
        builder.branch(look)
        builder.position_at_end(look)
        home = word_at(builder, heads, builder.and_(builder.load(slot), builder.sub(size, WORD(1))))
        head = builder.load(home)
        builder.cbranch(walker.is_zero(head), found, compare)
        builder.position_at_end(compare)
        builder.store(builder.add(builder.load(slot), WORD(1)), slot)
        builder.cbranch(
            builder.icmp_signed("==", builder.load(word_at(builder, head, _PLACE)), place), found, look
        )
        builder.position_at_end(found)
        link = builder.load(unused)
        for field, word in (_NEXT, head), (_PLACE, place), (_TERM, at[1]):
            builder.store(word, word_at(builder, link, field))
        builder.store(link, home)
        builder.store(builder.add(link, WORD(24)), unused)
    return walker.finish()


def _emit_chain_sums(name: str, description: tuple[Any, ...]) -> ir.Module:
    """The first loop runs through the hash table, and the others through the slice at each place."""
    streams, depth, dtype, in_rows, repeats = description
    walker, width, wide = Walker(name, streams, depth), 2 * lane_count(dtype) if in_rows else 1, _wide(dtype)
    builder = walker.builder
    with walker.loop(0, walker.starts) as (_, _, slot):
        head = builder.load(word_at(builder, slot))
        with builder.if_then(builder.not_(walker.is_zero(head))):
            corner = [builder.load(word_at(builder, head, _PLACE)), WORD(0), slot]
            with (
                walker.loops(range(1, depth - 1), corner) as outer,
                walker.loop(depth - 1, outer, width) as at,
            ):
                old = walker.load(at[0], dtype, width).to(wide)
                total, link = (
                    emit_variable(builder, old.value.type, old.value),
                    emit_variable(builder, WORD, head),
                )
                again, done = builder.append_basic_block(), builder.append_basic_block()
                builder.branch(again)
                builder.position_at_end(again)
                address = builder.add(builder.load(word_at(builder, builder.load(link), _TERM)), at[1])
                term = walker.load(address, dtype, 1 if repeats else width).spread(width).to(wide)
                builder.store((term + term.holding(builder.load(total))).value, total)
                builder.store(builder.load(word_at(builder, builder.load(link), _NEXT)), link)
                builder.cbranch(walker.is_zero(builder.load(link)), done, again)
                builder.position_at_end(done)
                walker.store(at[0], old.holding(builder.load(total)).to(dtype))
    return walker.finish()


def _start_from(start: Any, table: np.ndarray) -> None:
    copies.fill(table, 0) if start is None else copies.copy(start, table)


def _by_chains(
    table: np.ndarray, picks: Picks, loops: list[Loop], arrays: Any, wraps: bool, in_place: bool
) -> Plan:
    whole = [loop for loop in loops if loop.is_free and not any(loop.strides[2:])]  # the slices' own loops
    once = Loop(1, (0,) * len(loops[0].strides))
    linked = [
        Loop(loop.length, (*loop.strides, 0), False)
        for loop in [x for x in loops if x not in whole] or [once]
    ]
    terms, each = (math.prod([loop.length for loop in some]) for some in (linked, whole))
    bits, scratch = min(terms, table.size // each).bit_length() + 1, (2 + len(arrays), 0)
    dtypes, inner = tuple([array.dtype for array in arrays]), (whole or [once])[-1]
    summed = [Loop(1 << bits, (0, 0, 8)), *[Loop(x.length, (*x.strides[:2], 0)) for x in whole or [once]]]
    details = table.dtype, is_row(inner, table.itemsize, table.itemsize), not inner.strides[1]
    run = checked(
        launch(_emit_links, (dtypes, wraps), [*streams_of(picks), scratch], linked, [bits, *picks.limits]),
        launch(_emit_chain_sums, details, [scratch] * 3, summed, work=terms * each),
    )
    words = (1 << bits) + 3 * terms

    def plan(table: np.ndarray, start: Any, *others: np.ndarray) -> Any:
        if not in_place:
            _start_from(start, table)
        return None if run(table, *others, buffers.empty(words, np.int64)) else NotImplemented

    return plan


def plan_add(
    table: np.ndarray,
    start: np.ndarray | None,
    values: np.ndarray,
    *arrays: np.ndarray,
    index: Pattern,
    wraps: bool = True,
    in_place: bool = False,
) -> Plan | None:
    """`table` becomes `start` (None for zeros, or itself if `in_place`), plus the values at the index."""
    picks = picks_of(table, arrays, index)
    if picks is None or values.dtype != table.dtype or table.dtype.char in "?e":
        return None
    if (strides := broadcast_strides(values, picks.shape)) is None:
        return None
    loops = loops_over(picks, strides, writes=True)
    has_rows = loops[-1].length >= _SHORTEST_ROW and is_row(loops[-1], table.itemsize, table.itemsize)
    if has_rows or _FEW * math.prod(picks.shape) < table.size:
        return _by_chains(table, picks, loops, arrays, wraps, in_place)

    allocate = buffers.allocator(table.shape, wide := _wide(table.dtype), buffers.memory_order(table))
    picks = picks_of(allocate(), arrays, index)
    assert picks is not None
    run = checked(move(ADD, picks, strides, (wide, values.dtype), arrays, wraps))

    def plan(table: np.ndarray, start: Any, *others: np.ndarray) -> Any:
        _start_from(start, sums := allocate())
        if not run(sums, *others):
            return NotImplemented
        copies.copy(sums, table)
        return None

    return plan

"""Splitting the batch: a thread takes its own rows through a whole chain of kernels.

Small kernels are not worth a second core each, and large ones leave the cache before the next starts. In a
chain the threads never wait for each other, and a block of rows stays in its core's cache. What sums over the
rows, such as a weight's gradient, waits until the chain has ended.
"""

from __future__ import annotations

import collections
import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from llvmlite import ir

from autograd.kernels.codegen.fusion import Group
from autograd.kernels.codegen.nests import TASK_WORK
from autograd.kernels.codegen.trace import CHECK, OPAQUE, PRODUCT, UNFUSED, Access, Buffer, Statement
from autograd.kernels.codegen.walks import common_counts, strides_along
from autograd.kernels.runtime.launches import TASK_FUNCTION, Launch, word_at
from autograd.kernels.runtime.machine_code import address_of
from autograd.kernels.runtime.threads import get_num_threads
from autograd.kernels.vectors.emit import WORD, emit_loop

_FEWEST_ROWS, _ROWS_FOR_A_TILE = 16, 48
_CACHE_BYTES = 1 << 19
_MOST_BYTES = 1 << 28  # of all results, fused or not; what waits for a chain keeps its operands alive

Strides = dict[Buffer, int | None]  # between a buffer's rows; None if a row's work reaches beyond that row


class Chain(NamedTuple):
    """Groups that each task runs in turn, on a `block` of the `rows`."""

    groups: list[Group]
    rows: int
    block: int
    strides: Strides

    def launch(self, parts: Sequence[Launch]) -> Launch:
        """One launch for those of the groups, whose tasks must be the blocks."""
        head, tail = [len(parts)], list[int]()
        for part in parts:
            head += part.function, 8 * (1 + 2 * len(parts) + len(tail))
            tail += part.words
        return Launch(address_of(_emit_chain), -(-self.rows // self.block), head + tail)

    def slots(self, lives: Mapping[Buffer, tuple[int, int, int]]) -> dict[Buffer, Buffer]:
        """Which earlier buffer's memory each may take. Tasks overtake each other, so rows must coincide."""
        slots: dict[Buffer, Buffer] = {}
        taken: dict[tuple, list[tuple[int, Buffer]]] = collections.defaultdict(list)
        for buffer, (first, last, size) in sorted(lives.items(), key=lambda item: item[1]):
            same = taken[size, buffer.size, self.strides[buffer]]
            free = max([i for i, (end, _) in enumerate(same) if end < first], default=None)
            slots[buffer] = buffer if free is None else same.pop(free)[1]
            same.append((last, slots[buffer]))
        return slots


def _emit_chain(name: str, _: None) -> ir.Module:
    function = ir.Function(ir.Module(), TASK_FUNCTION, name)
    builder, (outer, lo, hi, thread) = ir.IRBuilder(function.append_basic_block()), function.args
    frame, words = builder.ptrtoint(builder.alloca(WORD, 2), WORD), builder.load(word_at(builder, outer))
    builder.store(builder.load(word_at(builder, outer, 1)), word_at(builder, frame, 1))
    count = builder.mul(builder.load(word_at(builder, words)), WORD(2))
    with emit_loop(builder, lo, hi) as task, emit_loop(builder, WORD(1), count, 2) as i:
        kernel, offset = (builder.load(word_at(builder, words, x)) for x in (i, builder.add(i, WORD(1))))
        builder.store(builder.add(words, offset), word_at(builder, frame))
        arguments = [frame, task, builder.add(task, WORD(1)), thread]
        builder.call(builder.inttoptr(kernel, TASK_FUNCTION.as_pointer()), arguments)
    builder.ret_void()
    return function.module


def _work(statement: Statement) -> int:
    return statement.size * (statement.detail.length if statement.function == PRODUCT else 16)


def work_of(groups: Sequence[Group]) -> int:
    """About how many multiply-adds would take as long."""
    return sum(_work(statement) for group in groups for statement in group.statements)


def batch_size(statements: Sequence[Statement]) -> int | None:
    """The outermost loop of most of the work, if a chain along that may pay."""
    work: dict[int, int] = collections.Counter()
    for statement in statements:
        if statement.function == PRODUCT:
            work[statement.detail.rows] += _work(statement)
        elif statement.function not in UNFUSED:
            loops = max([statement.pattern or (), *[x.walk for x in statement.reads]], key=len)
            work[loops[0][0] if len(loops) > 1 else 0] += _work(statement)
    rows = max([rows for rows in work if rows >= _FEWEST_ROWS], key=work.__getitem__, default=None)
    results = {x for statement in statements for x in statement.written}
    is_small = sum(x.size * x.dtype.itemsize for x in results) <= _MOST_BYTES
    return rows if rows and is_small and work[rows] >= 2 * TASK_WORK else None


def _row_stride(access: Access, counts: list[int], outer: int, rows: int, beyond: int) -> int | None:
    """`counts[:outer]` run through the rows. Each row also reaches `beyond` its last element."""
    strides = strides_along(access.walk, counts)
    stride = strides[outer - 1]
    is_one_loop = all(strides[i] == strides[i + 1] * counts[i + 1] for i in range(outer - 1))
    if stride <= 0 or beyond < 0 or min(strides) < 0 or not is_one_loop:
        return None
    row, start = divmod(access.offset, stride)
    end = (
        start
        + beyond
        + sum((count - 1) * step for count, step in zip(counts[outer:], strides[outer:], strict=True))
    )
    return stride if row % rows == 0 and end < stride else None


def _row_strides(group: Group, rows: int) -> Strides | None:
    """None if the group cannot run a block of rows at a time."""
    first, pattern = group.statements[0], group.pattern or ((group.size, False),)
    if first.function in UNFUSED or group.chunks > 1 or pattern[0][1] or pattern[0][0] % rows:
        return None
    if (
        first.function == PRODUCT
        and first.detail.rows * first.detail.columns != group.size
        or (first.function == PRODUCT and first.detail.rows != rows)
    ):
        return None
    counts = common_counts(group.cuts | {group.size // rows})
    if counts is None:
        return None
    outer = next(i for i in range(len(counts) + 1) if math.prod(counts[:i]) == rows)
    strides: Strides = {}
    for statement in group.statements:
        for i, access in enumerate([statement.target, *statement.reads]):
            beyond = (
                (first.detail.length - 1) * first.detail.strides[i - 1]
                if statement.function == PRODUCT and i
                else 0
            )
            stride = _row_stride(access, counts, outer, rows, beyond)
            strides[access.buffer] = stride if strides.get(access.buffer, stride) == stride else None
    return None if any(strides[x] is None for x in group.written) else strides


class _Uses:
    """What some groups read and write."""

    def __init__(self) -> None:
        self.groups: list[Group] = []
        self.read: set[Buffer] = set()
        self.written: set[Buffer] = set()
        self.may_stop = False

    def add(self, group: Group) -> None:
        self.groups.append(group)
        self.read.update(group.read)
        self.written.update(group.written)
        self.may_stop |= group.statements[0].function in (CHECK, OPAQUE)

    def must_precede(self, group: Group) -> bool:
        if self.may_stop and (
            group.statements[0].function == OPAQUE or any(x.slot is not None for x in group.written)
        ):
            return True
        return not (
            self.written.isdisjoint(group.read)
            and self.written.isdisjoint(group.written)
            and self.read.isdisjoint(group.written)
        )


def _block(rows: int, bytes_in_a_row: int) -> int:
    even = -(-rows // get_num_threads())
    block = min(even, max(_ROWS_FOR_A_TILE, _CACHE_BYTES // max(bytes_in_a_row, 1)))
    return block // 24 * 24 if block < even else -(-block // 4) * 4


def chained(groups: Sequence[Group], rows: int) -> list[Group | Chain]:
    """The groups in an order that gives the same, with chains wherever they can be made."""
    steps: list[Group | Chain] = []
    chain, waiting = _Uses(), _Uses()
    strides: Strides = {}

    def end_chain() -> None:
        if len(chain.groups) > 1 and work_of(chain.groups) >= 2 * TASK_WORK:
            users = collections.Counter(x for group in chain.groups for x in {*group.read, *group.written})
            in_a_row = sum(
                x.size * x.dtype.itemsize // rows for x, count in users.items() if count > 1 and strides[x]
            )
            steps.append(Chain(chain.groups, rows, _block(rows, in_a_row), strides))
        else:
            steps.extend(chain.groups)
        steps.extend(waiting.groups)

    for group in groups:
        own = _row_strides(group, rows)
        if own is None:
            is_free = not (chain.must_precede(group) or waiting.must_precede(group))
            steps.append(group) if is_free and group.statements[0].function not in (
                CHECK,
                OPAQUE,
            ) else waiting.add(group)
            continue
        changed = [x for x in own if x in chain.written or x in group.written]
        if waiting.must_precede(group) or any(strides.get(x, own[x]) != own[x] for x in changed):
            end_chain()
            chain, waiting, strides = _Uses(), _Uses(), {}
        chain.add(group)
        strides.update({x: stride if strides.get(x, stride) == stride else None for x, stride in own.items()})
    end_chain()
    return steps

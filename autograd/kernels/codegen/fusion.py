"""Fusion: which statements share one nest of loops, so that what passes between them stays in registers."""

from __future__ import annotations

import bisect
import collections
import math
from collections.abc import Sequence
from typing import Any

from autograd.kernels.codegen.primitives import COSTLY
from autograd.kernels.codegen.recomputing import recomputed
from autograd.kernels.codegen.slopes import done_early
from autograd.kernels.codegen.trace import CHECK, OPAQUE, PRODUCT, UNFUSED, Access, Buffer, Statement
from autograd.kernels.codegen.walks import Pattern, boundaries, common_counts, merged, over_pattern

_MOST_STATEMENTS = 160  # compile time grows faster than a kernel's length
_LOOK_BACK = 8  # the recent groups that a statement may join without depending on them
_SHORT_LOOP, _LONG_ROW, _LONG_GROUP = 16, 256, 4096


class Group:
    """Statements that one kernel runs. Their walks all cover the group's `size` elements."""

    def __init__(self, first: Statement) -> None:
        self.statements: list[Statement] = []
        self.size, self.chunks = first.size, 1
        self.pattern: Pattern | None = None
        self.cuts: frozenset[int] = frozenset()
        self.read: dict[Buffer, frozenset[Access]] = {}
        self.written: dict[Buffer, Access] = {}
        self.partial: frozenset[Buffer] = frozenset()  # not whole until the kernel has ended
        self.overwrites = False  # it writes what it has read, so it cannot pass over that twice

    def joined_by(self, statements: Sequence[Statement]) -> Group | None:
        """The group with these statements at its end, or None if one kernel cannot run them all."""
        if self.statements and len(self.statements) + len(statements) > _MOST_STATEMENTS:
            return None
        group = object.__new__(Group)
        vars(group).update(vars(self))
        group.statements, group.read, group.written = [*self.statements], {**self.read}, {**self.written}
        for statement in statements:
            if not group._add(statement, is_last=statement is statements[-1]):
                return None
        # A kernel's vectors run along its innermost loop, so that must not become short.
        shortest = min(group.cuts, default=1)
        if group.size >= _LONG_GROUP and shortest < _SHORT_LOOP <= min(self.cuts, default=0):
            return None
        return group

    def _add(self, statement: Statement, is_last: bool) -> bool:
        first = self.statements[0] if self.statements else statement
        if first.function in UNFUSED or statement.function in (*UNFUSED, PRODUCT):
            if self.statements:
                return False
            if statement.function == OPAQUE:
                self.statements = [statement]
                self.read = {x.buffer: frozenset() for x in statement.reads}
                self.written = dict.fromkeys(statement.written, statement.target)
                return True
        fitted = self._over_all_elements(statement, is_last)
        if fitted is None:
            return False
        target, reads = fitted.target, fitted.reads
        if any(x.buffer in self.partial or self.written.get(x.buffer, x) != x for x in reads):
            return False
        for access in reads:
            self.read[access.buffer] = self.read.get(access.buffer, frozenset()) | {access}
        if target.buffer in self.read or target.buffer in self.written:
            if (
                self.read.get(target.buffer, {target}) != {target}
                or self.written.get(target.buffer, target) != target
            ):
                return False
            self.overwrites = True
        if fitted.pattern:
            if self.pattern and (self.pattern, self.chunks) != (fitted.pattern, fitted.chunks):
                return False
            self.pattern, self.chunks = fitted.pattern, fitted.chunks
            self.partial |= {target.buffer} if fitted.chunks > 1 else set()
        self.cuts = self.cuts.union(
            boundaries(self.pattern or ()), *[boundaries(x.walk) for x in (target, *reads)]
        )
        self.written[target.buffer] = target
        self.statements.append(fitted)
        if first.function == PRODUCT and not self._suits_tiles(first):
            return False
        return not (self.overwrites and self.pattern) and common_counts(self.cuts) is not None

    def _suits_tiles(self, product: Statement) -> bool:
        """What follows a product runs on each tile while that is at hand, so it has the product's loops."""
        columns, matrix = product.detail.columns, product.detail.rows * product.detail.columns
        self.cuts |= {columns, matrix}
        has_other_loops = any(cut < matrix and cut != columns for cut in self.cuts)
        return not (has_other_loops or self.pattern or any(x.buffer in self.written for x in product.reads))

    def _over_all_elements(self, statement: Statement, is_last: bool) -> Statement | None:
        """A statement on single numbers, or on the results of reductions, stands still in some loops."""
        if statement.size == self.size:
            return statement
        pattern = self.pattern if self.chunks == 1 else None
        if statement.size == 1 and not is_last:
            pattern = ((self.size, True),)
        if (
            statement.pattern
            or not pattern
            or statement.size != math.prod([n for n, gone in pattern if not gone])
        ):
            return None
        if (
            statement.function in COSTLY
            and pattern[-1][1]
            and self.size < _LONG_ROW * statement.size
            and statement.size > 1
        ):
            return None  # here it would take one lane at a time
        operands: list[Any] = []
        for x in statement.target, *statement.operands:
            if type(x) is Access:
                if (walk := over_pattern(x.walk, pattern)) is None:
                    return None
                x = x._replace(walk=walk)
            operands.append(x)
        return statement._replace(target=operands[0], operands=tuple(operands[1:]))


def _live(statements: Sequence[Statement], wanted: set[Buffer]) -> list[Statement]:
    """The statements that something wanted depends on."""
    needed, live = set(wanted), []
    for statement in reversed(statements):
        target = statement.target
        can_fail = statement.function == CHECK or (statement.function == OPAQUE and statement.detail.can_fail)
        if can_fail or not needed.isdisjoint(statement.written):
            if target.buffer.slot is None and target.walk == merged([(target.buffer.size, 1)]):
                needed.discard(target.buffer)  # nothing is left of what was there
            needed.update(access.buffer for access in statement.reads)
            live.append(statement)
    return live[::-1]


def _bundles(statements: Sequence[Statement], wanted: set[Buffer]) -> list[list[Statement]]:
    """Each elementwise statement whose result has one reader moves down to just before that reader."""
    readers, writers = collections.defaultdict(set), collections.defaultdict(list)
    for i, statement in enumerate(statements):
        for buffer in statement.written:
            writers[buffer].append(i)
        for access in statement.reads:
            readers[access.buffer].add(i)
    roots = list(range(len(statements)))
    for i in sorted(set(roots) - done_early(statements), reverse=True):
        statement = statements[i]
        buffer, homes = statement.target.buffer, {roots[j] for j in readers[statement.target.buffer]}
        if len(homes) != 1 or len(writers[buffer]) > 1 or buffer in wanted or statement.pattern:
            continue
        (root,) = homes
        home = statements[root]
        is_fusable = {statement.function, home.function}.isdisjoint((*UNFUSED, PRODUCT))
        is_overwritten = any(
            bisect.bisect(writers[x.buffer], i) < bisect.bisect_left(writers[x.buffer], root)
            for x in statement.reads
        )
        if is_fusable and not is_overwritten and statement.size in (1, home.size):
            roots[i] = root
    bundles = collections.defaultdict(list)
    for statement, root in zip(statements, roots, strict=True):
        bundles[root].append(statement)
    return [bundles[root] for root in sorted(bundles)]


def _mixes_rows(pattern: Pattern | None) -> bool:
    return pattern is not None and pattern[0][1]


def fuse(statements: Sequence[Statement], wanted: set[Buffer], by_rows: bool = False) -> list[Group]:
    """Groups, in order, that leave in the `wanted` buffers what the statements do.

    With `by_rows`, what reduces the outermost loop stays apart from what could be cut along it.
    """
    groups: list[Group] = []
    last_write: dict[Buffer, int] = {}
    last_use: dict[Buffer, int] = {}

    barrier = -1  # the last group at which a run may stop

    def place(bundle: list[Statement]) -> bool:
        nonlocal barrier
        read = {access.buffer for statement in bundle for access in statement.reads}
        written = {buffer for statement in bundle for buffer in statement.written}
        earliest = max([last_write.get(x, -1) for x in read] + [last_use.get(x, -1) for x in written])
        if any(x.slot is not None for x in written):
            earliest = max(earliest, barrier)
        shared = {x for x in read if x.size > 1 or bundle[-1].size == 1}
        for i in [earliest] * (earliest >= 0) + [
            *range(max(earliest + 1, len(groups) - _LOOK_BACK), len(groups))
        ]:
            is_related = not (shared.isdisjoint(groups[i].read) and shared.isdisjoint(groups[i].written))
            if by_rows and bundle[-1].size == groups[i].size:
                is_related &= _mixes_rows(bundle[-1].pattern) == _mixes_rows(groups[i].pattern)
            if is_related and (group := groups[i].joined_by(bundle)):
                groups[i] = group
                break
        else:
            if not (group := Group(bundle[-1]).joined_by(bundle)):
                return False
            i = len(groups)
            groups.append(group)
            barrier = i if bundle[0].function in (CHECK, OPAQUE) else barrier
        last_write.update(dict.fromkeys(written, i))
        last_use.update({x: max(i, last_use.get(x, 0)) for x in read | written})
        return True

    for bundle in _bundles(_live(recomputed(statements), wanted), wanted):
        if not place(bundle):
            for statement in bundle:
                place([statement])
    return groups

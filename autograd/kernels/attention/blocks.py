"""Attention for blocks of queries and keys, with a running softmax (Dao et al. 2022).

A block of scores has a row for each key, and its vectors run along the queries. So the softmax never works
across lanes, and keys and values are only ever the left operand of a product, which is read where it lies.
Backward computes the scores again, from the peak and the share that forward has left for each query.
"""

import contextlib
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from llvmlite import ir

from autograd.kernels.attention.heads import Emitter, Head, Variant, finite_peak, higher
from autograd.kernels.vectors.lanes import Lanes, fma, select
from autograd.kernels.vectors.target import CACHE_LINE, VECTOR_BYTES
from autograd.kernels.vectors.vecmath import decay
from autograd.kernels.vectors.words import Matrix, Variable, Word, each, while_below

PANEL_BYTES, KEYS = 256, 96  # the length and the number of a block's rows, which fit the first cache
_DIAGONAL_BYTES = 128  # along the diagonal of a causal mask, blocks are smaller
_INT32 = np.dtype(np.int32)


def room(features: int, values: int) -> int:
    """The bytes of scratch that a thread needs."""
    return PANEL_BYTES * (3 * KEYS + 3 * (features + values) + 2 * VECTOR_BYTES + 4)


class _Queries(NamedTuple):
    """A block of one head's queries."""

    number: Word  # of the head
    head: Head
    first: Word
    size: Word
    padded: Word  # to whole vectors


class _Keys(NamedTuple):
    """A block of keys, which the queries before the column `start` cannot see."""

    first: Word
    size: Word
    start: Word


class _Blocks(Emitter):
    def __init__(self, name: str, variant: Variant) -> None:
        super().__init__(name, variant)
        self.width = CACHE_LINE // self.dtype.itemsize  # narrow vectors work side by side
        self.turned_q, self.scores, self.bias = map(self.panel, (self.job.features, KEYS, KEYS))
        self.doubts = self.panel(1)  # NaN for a query that has met a number that is not finite

    def panel(self, rows: Word | int) -> Matrix:
        """Scratch with a column for each query of a block."""
        return self.scratch(rows, PANEL_BYTES // self.dtype.itemsize)

    def queries(self, number: Word, head: Head, first: Word) -> _Queries:
        """Start on a block of queries."""
        job = self.job
        count = (job.queries - first).at_most(job.height)
        self.routines.pack(head.q.at(first).T, self.turned_q, job.features, count, job.scale)
        return _Queries(number, head, first, count, count.rounded_up(self.lanes))

    @contextlib.contextmanager
    def visible_keys(self, queries: _Queries) -> Iterator[_Keys]:
        """Loop over the blocks of keys that some of the queries see, and put their masked scores in place."""
        job, builder, step = self.job, self.builder, _DIAGONAL_BYTES // self.dtype.itemsize
        seen = queries.first + job.lead  # the last key that the first query may see
        end, following = (seen + queries.size).at_most(job.keys), Variable(Word(builder, 0))
        with while_below(following, end) as first, contextlib.ExitStack() as stack:
            count = (seen + step - first).at_least(step).at_most(KEYS).at_most(end - first)
            keys = _Keys(first, count, (first - seen).at_least(0) // step * step)
            following.now = first + count
            if self.variant.mask:
                self.routines.pack(
                    queries.head.mask.at(queries.first, first).T, self.bias, count, queries.size
                )
                stack.enter_context(builder.if_then(self._shows_something(queries, keys)))
            self.keys_times(queries, keys, queries.head.k, job.features, self.turned_q, self.scores)
            if not self.variant.mask:
                with builder.if_then(first + count - 1 > seen):
                    self._hide(queries, keys, seen)
            else:
                self._hide(queries, keys, seen)
            yield keys

    def _shows_something(self, queries: _Queries, keys: _Keys) -> ir.Value:
        lanes, hidden = self.lanes, self.full(self.lanes, -np.inf).bits()
        shown = Variable(hidden.like(0))  # the bits in which any bias differs from -inf
        with each(keys.start, queries.size, lanes) as c:
            is_query = c.ramp(lanes, _INT32) < queries.size.spread(lanes, _INT32)
            with each(0, keys.size) as r:
                shown.now |= select(is_query, self.bias.at(r, c).load(lanes).bits() ^ hidden, 0)
        flags = ir.IntType(lanes)
        return self.builder.icmp_unsigned("!=", self.builder.bitcast((shown.now != 0).value, flags), flags(0))

    def _hide(self, queries: _Queries, keys: _Keys, seen: Word) -> None:
        """Every key and every query comes through here, if any is hidden. So this is where doubts arise."""
        width = self.width
        with each(keys.start, queries.size, width) as c:
            doubts = Variable(self.doubts.at(0, c).load(width))
            last_row = (seen + c - keys.first).at_most(KEYS).ramp(width, _INT32)
            with each(0, keys.size) as r:
                x = self.scores.at(r, c).load(width)
                doubts.now = fma(x, 0, doubts.now)
                x = x + self.bias.at(r, c).load(width) if self.variant.mask else x
                self.scores.at(r, c).store(select(r.spread(width, _INT32) > last_row, -np.inf, x))
            self.doubts.at(0, c).store(doubts.now)

    def keys_times(
        self, queries: _Queries, keys: _Keys, x: Matrix, depth: Word, y: Matrix, out: Matrix
    ) -> None:
        """`out = x @ y`, for a matrix with a row for each key, and two panels."""
        shape = keys.size, depth, queries.padded - keys.start
        self.routines.multiply(x.at(keys.first), y.at(0, keys.start), out.at(0, keys.start), shape)

    def add_over_keys(
        self, queries: _Queries, keys: _Keys, x: Matrix, rows: Word, y: Matrix, out: Matrix
    ) -> None:
        """`out += x.T @ y`, likewise."""
        shape = rows, keys.size, queries.padded - keys.start
        self.routines.multiply(
            x.at(keys.first).T, y.at(0, keys.start), out.at(0, keys.start), shape, adds=True
        )

    def dropped(self, queries: _Queries, keys: _Keys, row: Word, column: Word) -> Lanes:
        """Dropout's factors for a vector of the block."""
        first = self.position(queries.number, queries.first + column, keys.first + row).spread(self.width)
        return self.dropout(first + Word(self.builder, 0).ramp(self.width) * self.job.keys.spread(self.width))


class _Forward(_Blocks):
    def emit(self) -> ir.Module:
        job = self.job
        self.sums, self.peaks, self.totals = map(self.panel, (job.values, 1, 1))
        with self.items() as (number, block):
            queries = self.queries(number, self.head(number), block * job.height)
            columns = queries.size.rounded_up(self.width)
            self.fill(self.sums, job.values, columns)
            for row, start in (self.peaks, -np.inf), (self.totals, 0), (self.doubts, 0):
                self.fill(row, 1, columns, start)
            with self.visible_keys(queries) as keys:
                with each(keys.start, queries.size, self.width) as c:
                    self._weigh(queries, keys, c)
                self.add_over_keys(queries, keys, queries.head.v, job.values, self.scores, self.sums)
            with each(0, queries.size, self.width) as c:
                self._finish(queries, c)
            self.routines.unpack(self.sums.T, queries.head.out.at(queries.first), queries.size, job.values)
        return self.builder.module

    def _weigh(self, queries: _Queries, keys: _Keys, c: Word) -> None:
        """Turn scores into weights relative to the peak so far. A new peak makes all earlier ones fade."""
        width, old_peak = self.width, self.peaks.at(0, c).load(self.width)
        peak, total = Variable(old_peak), Variable(self.full(width, 0))
        with each(0, keys.size) as r:
            peak.now = higher(self.scores.at(r, c).load(width), peak.now)
        self.peaks.at(0, c).store(peak.now)
        base = finite_peak(peak.now)
        with each(0, keys.size) as r:
            weight = decay(self.scores.at(r, c).load(width) - base)
            total.now += weight
            self.scores.at(r, c).store(
                weight * self.dropped(queries, keys, r, c) if self.variant.drops else weight
            )
        fading = decay(old_peak - base)
        self.totals.at(0, c).store(fma(self.totals.at(0, c).load(width), fading, total.now))
        with self.builder.if_then(keys.first > 0), each(0, self.job.values) as r:
            self.sums.at(r, c).store(self.sums.at(r, c).load(width) * fading)

    def _finish(self, queries: _Queries, c: Word) -> None:
        width, head, query = self.width, queries.head, queries.first + c
        share, doubts = (
            self.share_of(self.totals.at(0, c).load(width)),
            Variable(self.doubts.at(0, c).load(width)),
        )
        with each(0, self.job.values) as r:
            x = self.sums.at(r, c).load(width) * share
            self.sums.at(r, c).store(x)
            doubts.now = fma(x, 0, doubts.now)
        peak = finite_peak(self.peaks.at(0, c).load(width))
        for column, x in (head.peak, peak), (head.share, share), (head.is_sound, doubts.now == 0):
            column.at(query).store(x, queries.size - c)


class _Backward(_Blocks):
    def emit(self) -> ir.Module:
        """An item has a group of heads, so that no other adds to the same keys' gradients."""
        job = self.job
        self.slopes, self.turned_grad, self.means = map(self.panel, (KEYS, job.values, 1))
        self.sums = self.panel(job.features.at_least(job.values))
        height = PANEL_BYTES // self.dtype.itemsize
        self.q, self.grad = (
            self.scratch(height, x.rounded_up(self.lanes)) for x in (job.features, job.values)
        )
        with self.items() as (group, part):
            shared = self.head(group * job.group)
            self.to_k, self.to_v = (x.at(part * job.keys) for x in (shared.to_k, shared.to_v))
            self.fill(self.to_k, job.keys, job.features)
            self.fill(self.to_v, job.keys, job.values)
            blocks = (job.queries + job.height - 1) // job.height
            with each(part, job.group * blocks, job.parts) as block:
                number = group * job.group + block % job.group
                self._block(self.queries(number, self.head(number), block // job.group * job.height))
        return self.builder.module

    def _block(self, queries: _Queries) -> None:
        job, routines, (_, head, first, count, padded) = self.job, self.routines, queries
        routines.pack(head.q.at(first), self.q, count, job.features, job.scale)
        routines.pack(head.grad.at(first), self.grad, count, job.values)
        routines.pack(self.grad.T, self.turned_grad, job.values, count)
        # The weighted mean of a query's slopes, which the softmax takes off each, is `grad . out`.
        routines.pack(head.out.at(first).T, self.sums, job.values, count)
        with each(0, count, self.width) as c:
            mean = Variable(self.full(self.width, 0))
            with each(0, job.values) as r:
                grad, out = (x.at(r, c).load(self.width) for x in (self.turned_grad, self.sums))
                mean.now = fma(grad, out, mean.now)
            self.means.at(0, c).store(mean.now)
        self.fill(self.sums, job.features, padded)

        with self.visible_keys(queries) as keys:
            self.keys_times(queries, keys, head.v, job.values, self.turned_grad, self.slopes)
            with each(keys.start, count, self.width) as c:
                self._through_softmax(queries, keys, c)
            seeing = count - keys.start
            for x, y, target, columns in (
                (self.scores, self.grad, self.to_v, job.values),
                (self.slopes, self.q, self.to_k, job.features),
            ):
                operands = x.at(0, keys.start), y.at(keys.start), target.at(keys.first)
                routines.multiply(*operands, (keys.size, seeing, columns), adds=True)
            self.add_over_keys(queries, keys, head.k, job.features, self.slopes, self.sums)
            if self.variant.differentiates_mask:
                corner = head.to_mask.at(first + keys.start, keys.first)
                routines.unpack(self.slopes.at(0, keys.start).T, corner, seeing, keys.size)
        routines.unpack(self.sums.T, head.to_q.at(first), count, job.features, job.scale)

    def _through_softmax(self, queries: _Queries, keys: _Keys, c: Word) -> None:
        """From scores and the weights' gradients, to weights and the scores' gradients."""
        width, head, mean = self.width, queries.head, self.means.at(0, c).load(self.width)
        peak, share = (x.at(queries.first + c).load(width, queries.size - c) for x in (head.peak, head.share))
        with each(0, keys.size) as r:
            weight = kept = decay(self.scores.at(r, c).load(width) - peak) * share
            slope = self.slopes.at(r, c).load(width)
            if self.variant.drops:
                factor = self.dropped(queries, keys, r, c)
                kept, slope = weight * factor, slope * factor
            self.scores.at(r, c).store(kept)
            # A hidden value may be so large that its slope overflows.
            self.slopes.at(r, c).store(select(weight == 0, 0, weight * (slope - mean)))


def emit_attention(name: str, variant: Variant) -> ir.Module:
    """The forward kernel. Its items are the blocks of queries of each head."""
    return _Forward(name, variant).emit()


def emit_attention_grad(name: str, variant: Variant) -> ir.Module:
    """The backward kernel. Each part of a group sums the keys' and values' gradients in rows of its own."""
    return _Backward(name, variant).emit()

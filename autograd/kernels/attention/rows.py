"""Attention for one query at a time, as when text is generated from a cache of keys and values.

One query would fill one lane of a block. Here the vectors run along the features, and then along the keys.
"""

import functools
import operator
from collections.abc import Callable

import numpy as np
from llvmlite import ir

from autograd.kernels.attention.heads import Emitter, Head, Variant, finite_peak, higher
from autograd.kernels.vectors.emit import emit_shuffle, emit_transposed
from autograd.kernels.vectors.lanes import Lanes, fma, select
from autograd.kernels.vectors.target import VECTOR_BYTES
from autograd.kernels.vectors.vecmath import decay
from autograd.kernels.vectors.words import Matrix, Variable, Word, each

_INT32 = np.dtype(np.int32)


def room(keys: int, features: int, values: int, dtype: np.dtype) -> int:
    """The bytes of scratch that a thread needs."""
    return ((2 * keys + features + values) * dtype.itemsize // VECTOR_BYTES + 2) * VECTOR_BYTES


def _across(x: Lanes, combine: Callable[[Lanes, Lanes], Lanes]) -> Lanes:
    while half := x.count // 2:
        x = combine(
            *(x.holding(emit_shuffle(x.builder, x.value, x.value, range(i, i + half))) for i in (0, half))
        )
    return x


class _Rows(Emitter):
    def emit(self) -> ir.Module:
        job, lanes = self.job, self.lanes
        self.q, self.sums = self.scratch(1, job.features), self.scratch(1, job.values)
        self.scores, self.bias = (self.scratch(1, job.keys.rounded_up(lanes)) for _ in range(2))
        with self.items() as (number, query):
            head, doubts = self.head(number), Variable(self.full(lanes, 0))
            keys = (query + 1 + job.lead).at_most(job.keys)
            peak, total = finite_peak(self._score(head, query, keys, doubts)), Variable(self.full(lanes, 0))
            with each(0, keys, lanes) as key:
                weight = decay(self.scores.at(0, key).load(lanes) - peak.spread(lanes))
                total.now += weight
                if self.variant.drops:
                    weight *= self.dropout(self.position(number, query, key).ramp(lanes))
                self.scores.at(0, key).store(weight)
            self.routines.multiply(self.scores, head.v, self.sums, (1, keys, job.values))
            share = self.share_of(_across(total.now, operator.add))
            with each(0, job.values, lanes) as c:
                x = self.sums.at(0, c).load(lanes) * share.spread(lanes)
                head.out.at(query, c).store(x)
                doubts.now = fma(x, 0, doubts.now)
            is_sound = _across(doubts.now, operator.add) == 0
            for column, x in (head.peak, peak), (head.share, share), (head.is_sound, is_sound):
                column.at(query).store(x)
        return self.builder.module

    def _score(self, head: Head, query: Word, keys: Word, doubts: Variable) -> Lanes:
        """Put the masked scores in place, and return the highest."""
        lanes, peak = self.lanes, Variable(self.full(self.lanes, -np.inf))
        self.routines.pack(head.q.at(query), self.q, 1, self.job.features, self.job.scale)
        if self.variant.mask:
            self.routines.pack(head.mask.at(query), self.bias, 1, keys)
        with each(0, keys, lanes) as key:
            x = self._dots([head.k.at((key + i).at_most(keys - 1)) for i in range(lanes)])
            doubts.now = fma(x, 0, doubts.now)
            x = x + self.bias.at(0, key).load(lanes) if self.variant.mask else x
            is_key = Word(self.builder, 0).ramp(lanes, _INT32) < (keys - key).at_most(lanes).spread(
                lanes, _INT32
            )
            x = select(is_key, x, -np.inf)
            self.scores.at(0, key).store(x)
            peak.now = higher(x, peak.now)
        return _across(peak.now, higher)

    def _dots(self, keys: list[Matrix]) -> Lanes:
        """The query's product with each key, in one lane each."""
        lanes, sums = self.lanes, [Variable(self.full(self.lanes, 0)) for _ in keys]
        with each(0, self.job.features, lanes) as c:
            q = self.q.at(0, c).load(lanes)
            for key, total in zip(keys, sums, strict=True):
                total.now = fma(q, key._replace(column_step=1).at(0, c).load(lanes), total.now)
        square = emit_transposed(self.builder, [total.now.value for total in sums])
        return functools.reduce(operator.add, map(q.holding, square))


def emit_attention_rows(name: str, variant: Variant) -> ir.Module:
    """The forward kernel, for keys and values whose features are whole vectors without gaps."""
    return _Rows(name, variant).emit()

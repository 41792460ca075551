"""What the attention kernels share: their words, and how they find one head's matrices, mask and dropout."""

import contextlib
import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple, TypeVar

import numpy as np
from llvmlite import ir

from autograd.kernels.gemm.routines import Routines
from autograd.kernels.hashing import random_bits, unit
from autograd.kernels.vectors.lanes import BOOL, FLOAT64, Lanes, element_type, select
from autograd.kernels.vectors.target import lane_count
from autograd.kernels.vectors.words import Matrix, Variable, Word, each, function_of_words

_UINT64 = np.dtype(np.uint64)


class Variant(NamedTuple):
    """All that the machine code depends on."""

    dtype: str
    mask: str | None  # its dtype
    drops: bool
    differentiates_mask: bool = False


class Job(NamedTuple):
    """A kernel's first words. Then come the `Routines`, and a `Head` of steps for the rows, for the columns,
    and for each dimension of the batch from the last, after that dimension's length."""

    queries: Any
    keys: Any
    features: Any  # of a query or a key
    values: Any  # the features of a value
    scale: Any  # as bits
    lead: Any  # how many keys past its own place a query may see
    height: Any  # of a block of queries
    group: Any  # how many heads in a row share their keys and values
    parts: Any  # how many items share each head, or each group of heads
    items: Any
    task_items: Any
    room: Any  # the bytes of scratch for each thread
    batch_dims: Any


class Head(NamedTuple):
    """The operands that have a matrix for each head. After them come the seed, `p` and the scratch."""

    q: Any
    k: Any
    v: Any
    mask: Any
    out: Any
    peak: Any  # for each query, its highest score, or 0 if it sees nothing
    share: Any  # the weight that goes with that score
    is_sound: Any
    grad: Any = None
    to_q: Any = None
    to_k: Any = None
    to_v: Any = None
    to_mask: Any = None


_Fields = TypeVar("_Fields", Job, Routines, Head)


def _taken(kind: type[_Fields], words: Iterator[Word]) -> _Fields:
    return kind._make(itertools.islice(words, len(kind._fields)))


class Emitter:
    """The start of an attention kernel."""

    def __init__(self, name: str, variant: Variant) -> None:
        self.builder, (frame, self._lo, self._hi, thread) = function_of_words(name, 4)
        self.variant, self.dtype = variant, np.dtype(variant.dtype)
        self.lanes = lane_count(self.dtype)
        first, self._bases = frame.read(0), frame.read(1)
        words = map(first.read, itertools.count())
        self.job, self.routines = _taken(Job, words), _taken(Routines, words)
        self._row_steps, self._column_steps = _taken(Head, words), _taken(Head, words)
        self._batch = first + 8 * (len(self.job) + len(self.routines) + 2 * len(Head._fields))
        seed, p, scratch = (self._bases.read(len(Head._fields) + i) for i in range(3))
        self._free = scratch + thread * self.job.room
        if variant.drops:
            self._seed, self._p = Matrix(_UINT64, seed, 0).load(1), Matrix(FLOAT64, p, 0).load(1)
            self._boost = (1 / (1 - self._p)).to(self.dtype)

    def scratch(self, rows: Word | int, columns: Word | int) -> Matrix:
        """A matrix of this thread's own. The columns must be whole vectors."""
        matrix = Matrix(self.dtype, self._free, columns)
        self._free = matrix.at(rows).address
        return matrix

    @contextlib.contextmanager
    def items(self) -> Iterator[tuple[Word, Word]]:
        """The kernel's outermost loop: over a head, or a group of them, and a part of its work."""
        job = self.job
        with each(self._lo * job.task_items, (self._hi * job.task_items).at_most(job.items)) as item:
            yield item // job.parts, item % job.parts
        self.builder.ret_void()

    def head(self, number: Word) -> Head:
        """The matrices of the head with this place in the batch."""
        rest, offsets = Variable(number), [Variable(Word(self.builder, 0)) for _ in Head._fields]
        with each(0, self.job.batch_dims) as dim:
            words = self._batch + dim * (8 + 8 * len(offsets))
            index, rest.now = rest.now % words.read(), rest.now // words.read()
            for i, offset in enumerate(offsets):
                offset.now += index * words.read(1 + i)
        dtypes = Head(*[self.dtype] * len(offsets))._replace(mask=np.dtype(self.variant.mask), is_sound=BOOL)
        return Head._make(
            Matrix(dtype, self._bases.read(i) + offsets[i].now * dtype.itemsize, *steps)
            for i, (dtype, *steps) in enumerate(zip(dtypes, self._row_steps, self._column_steps, strict=True))
        )

    def full(self, width: int, number: float) -> Lanes:
        """A number in every lane."""
        return Lanes(self.builder, ir.VectorType(element_type(self.dtype), width)(None), self.dtype).like(
            number
        )

    def fill(self, matrix: Matrix, rows: Word | int, columns: Word, number: float = 0) -> None:
        """Write one number to a block."""
        with each(0, Word(self.builder, 0) + rows) as r, each(0, columns, self.lanes) as c:
            matrix.at(r, c).store(self.full(self.lanes, number), columns - c)

    def share_of(self, total: Lanes) -> Lanes:
        """What makes the weights add up to 1, unless a mask has hidden them all."""
        return select(total == 0, 0, 1 / total) if self.variant.mask else 1 / total

    def position(self, head: Word, query: Word, key: Word) -> Word:
        """The place of a weight among all the weights, which decides its dropout."""
        return (head * self.job.queries + query) * self.job.keys + key

    def dropout(self, positions: Lanes) -> Lanes:
        """What dropout multiplies the weights at these positions by."""
        seed, p, boost = (x.spread(positions.count) for x in (self._seed, self._p, self._boost))
        return select(unit(random_bits(seed, positions.to(_UINT64))) < p, 0, boost)


def higher(x: Lanes, peak: Lanes) -> Lanes:
    """The new peak. It passes over NaN, which spoils the sum of the weights anyway."""
    return select(x > peak, x, peak)


def finite_peak(peak: Lanes) -> Lanes:
    """What to subtract from the scores. If all are -inf, so must the differences be."""
    return select(peak == -np.inf, 0, peak)

"""A group of statements in two parts: a `Nest`, which decides the machine code, and words, which do not.

Sizes, strides, addresses and constants are words. So one kernel serves every shape, and every setting.
"""

from __future__ import annotations

import math
import sys
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from autograd.kernels.codegen.fusion import Group
from autograd.kernels.codegen.primitives import COSTLY
from autograd.kernels.codegen.trace import COPY, PRODUCT, Access, Buffer, Depth, Positions
from autograd.kernels.codegen.walks import common_counts, strides_along
from autograd.kernels.vectors.target import REGISTERS, lane_count

ONCE, EACH_ROW, EACH_ELEMENT = range(3)  # how often a value changes; a row is all that one result reduces
LOAD, POSITION, NUMBER, LITERAL = "load", "position", "number", "literal"
SOURCES = LOAD, POSITION, NUMBER, LITERAL, PRODUCT  # the steps whose operands are not other steps
KNOWN_STRIDES, ANY_STRIDE = (-1, 0, 1, 2), 3

_LITERALS = "0.0", "1.0", "6.0", "0", "1", "False", "True"  # common, and LLVM can make something of them
TASK_WORK = (
    650_000  # in the time of multiply-adds: a few microseconds, which repay moving data to another core
)
_UNIT = 64  # cuts along the vectors' loop fall on multiples of this, whatever the CPU

Locate = Callable[[Buffer], tuple[int, int]]  # which operand of the call holds a buffer, and at which byte


class Stream(NamedTuple):
    """An array that a kernel reads or writes."""

    dtype: np.dtype
    level: int
    stride: int  # along the vectors: one of the KNOWN_STRIDES, or ANY_STRIDE
    flows: bool  # in long rows, each of them new


class Step(NamedTuple):
    """A function of earlier steps, or else where a value comes from: a stream, a word, or a literal."""

    function: str
    dtype: np.dtype
    operands: tuple
    reduces: bool = False


class Nest(NamedTuple):
    """Loops, and what they compute. Tasks share the kept loops, and each runs the reduced ones whole."""

    kept: int
    reduced: int
    along_rows: bool  # vectors run along the last reduced loop, and not the last kept one
    in_chunks: bool  # the first kept loop picks a part of the first reduced one
    vectors: int  # side by side, so that the CPU has other work while one waits for a long formula
    streams: tuple[Stream, ...]
    steps: tuple[Step, ...]
    stores: tuple[tuple[int, int], ...]  # (stream, step)
    tile_rows: int = 0  # if the first step is a product


class _Builder:
    def __init__(self, group: Group) -> None:
        self.group = group
        self.counts = common_counts(group.cuts) or [1]
        pattern = tuple(
            (count, not is_reduced) for count, is_reduced in group.pattern or ((group.size, False),)
        )
        is_kept = (
            [bool(flag) for flag in strides_along(pattern, self.counts)]
            if group.pattern
            else [True] * len(self.counts)
        )
        self.kept = [i for i, flag in enumerate(is_kept) if flag]
        self.reduced = [i for i, flag in enumerate(is_kept) if not flag]
        self.streams: dict[Access, int] = {}
        self.steps: dict[Step, int] = {}
        self.dtypes: list[np.dtype] = []
        self.numbers: dict[bytes, int] = {}
        self.values: dict[Access, int] = {}  # what the group has written so far

    def step(self, function: str, dtype: np.dtype, *operands: object, reduces: bool = False) -> int:
        """The number of a step. Equal ones are computed once."""
        number = self.steps.setdefault(Step(function, dtype, operands, reduces), len(self.steps))
        self.dtypes[number:] = self.dtypes[number:] or [dtype]
        return number

    def cast(self, step: int, dtype: np.dtype) -> int:
        return step if self.dtypes[step] == dtype else self.step(COPY, dtype, step)

    def stream(self, access: Access) -> int:
        return self.streams.setdefault(access, len(self.streams))

    def operand(self, x: Access | np.generic) -> int:
        if type(x) is Access:
            source = POSITION if type(x.buffer) is Positions else LOAD
            return self.values[x] if x in self.values else self.step(source, x.buffer.dtype, self.stream(x))
        assert isinstance(x, np.generic)
        if str(x) in _LITERALS:
            return self.step(LITERAL, x.dtype, int(x))  # type: ignore[call-overload]
        return self.step(NUMBER, x.dtype, self.numbers.setdefault(x.tobytes(), len(self.numbers)))

    def describe(self, access: Access) -> Stream:
        strides = strides_along(access.walk, self.counts)
        varies_in_row = any(strides[i] for i in self.reduced) if self.reduced else any(strides)
        level = EACH_ELEMENT if varies_in_row else EACH_ROW if any(strides) else ONCE
        stride = strides[-1] if strides[-1] in KNOWN_STRIDES else ANY_STRIDE
        return Stream(access.buffer.dtype, level, stride, all(strides) and self.counts[-1] >= 16)

    def costly_steps(self) -> int:
        """How many long formulas each element goes through."""
        innermost = ((self.counts[-1], 0),)
        return sum(x.function in COSTLY and x.target.walk[-1:] != innermost for x in self.group.statements)

    def tasks(self, multiply_adds: int = 0) -> int:
        """How many parts of the group are each worth another core's while."""
        streams = sum(64 if self.describe(x).stride == ANY_STRIDE else 8 for x in self.streams)
        each = multiply_adds + streams + 3 * len(self.steps) + 60 * self.costly_steps()
        return max(1, self.group.size * each // TASK_WORK)

    def words(self, locate: Locate, has_extra_loop: bool, chunk: int) -> list[int]:
        """For each stream its operand, its start and its strides, in bytes. Then the numbers."""
        words: list[int] = []
        for buffer, offset, walk in self.streams:
            strides = strides_along(walk, self.counts)
            (slot, start), unit = (
                ((0, 0), 1) if type(buffer) is Positions else (locate(buffer), buffer.dtype.itemsize)
            )
            if buffer in self.group.partial:
                between_chunks = buffer.size // self.group.chunks
            else:
                between_chunks = chunk and chunk * strides[self.reduced[0]]
            words += slot, start + offset * unit, *[between_chunks * unit] * has_extra_loop
            words += [strides[i] * unit for i in self.kept + self.reduced]
        return words + [int.from_bytes(x.ljust(8, b"\0"), sys.byteorder, signed=True) for x in self.numbers]

    def statements(self, stored: set[Buffer]) -> tuple[tuple[int, int], ...]:
        """Turn the group's statements into steps. Returns the stores: only `stored` results reach memory."""
        for function, target, operands, dtypes, _, pattern, _, detail in self.group.statements:
            if function == PRODUCT:
                self.values[target] = self.step(PRODUCT, dtypes[0], *map(self.stream, operands))  # type: ignore[arg-type]
                continue
            steps = [self.cast(self.operand(x), dtype) for x, dtype in zip(operands, dtypes, strict=True)]
            if function != COPY:
                dtype = detail if pattern else target.buffer.dtype
                steps = [self.step(function, dtype, *steps, reduces=bool(pattern))]
            self.values[target] = self.cast(steps[0], target.buffer.dtype)
        return tuple((self.stream(x), step) for x, step in self.values.items() if x.buffer in stored)


def _tile(depth: Depth, dtype: np.dtype, block: int) -> tuple[int, int]:
    """The rows and the vectors of sums that fit the registers, and waste least at the edges."""

    def cycles(tile: tuple[int, int]) -> int:
        rows, vectors = tile
        each = max(rows * vectors, rows + vectors, 8) + 1  # multiply-adds, loads, or a sum's delay
        return -(-depth.rows // rows) * -(-depth.columns // (vectors * lane_count(dtype))) * each

    heights = [rows for rows in (8, 6, 5, 4, 2, 1) if rows <= depth.rows and not block % rows]
    tiles = [(rows, vectors) for vectors in (4, 3, 2, 1) for rows in heights]
    return min([(rows, vectors) for rows, vectors in tiles if (rows + 1) * vectors < REGISTERS], key=cycles)


def _product_nest(build: _Builder, stores: tuple, locate: Locate, block: int) -> tuple[Nest, int, list[int]]:
    """Its items are the tiles of each matrix in turn."""
    product = build.group.statements[0]
    depth, dtype = product.detail, product.dtypes[0]
    rows, vectors = _tile(depth, dtype, block)
    if depth.rows == 1:
        build.counts = [*build.counts[:-1], 1, build.counts[-1]]
        build.kept.append(len(build.kept))
    items = (
        math.prod(build.counts[:-2])
        * -(-depth.rows // rows)
        * -(-depth.columns // (vectors * lane_count(dtype)))
    )
    cost = depth.length * max(1, 8 // depth.rows)  # few rows wait for the right operand's memory
    each = -(-items // min(items, build.tasks(cost)))
    each = items // -(-depth.rows // rows) * (block // rows) if block else each
    words = [each, items, depth.length, *build.counts, *build.words(locate, False, 0)]
    words += [stride * dtype.itemsize for stride in depth.strides]
    streams = tuple(map(build.describe, build.streams))
    return (
        Nest(len(build.counts), 0, False, False, vectors, streams, tuple(build.steps), stores, rows),
        -(-items // each),
        words,
    )


def nest_of(
    group: Group, stored: set[Buffer], locate: Locate, rows: int = 0, block: int = 0
) -> tuple[Nest, int, list[int]]:
    """A group's nest, tasks and words. If its outermost loop has `rows`, a task can be a `block` of them."""
    build = _Builder(group)
    stores = build.statements(stored)
    if group.statements[0].function == PRODUCT:
        return _product_nest(build, stores, locate, block)

    counts, kept, reduced, chunks = build.counts, build.kept, build.reduced, group.chunks
    along_rows = bool(reduced) and reduced[-1] == len(counts) - 1
    chunk = -(-counts[reduced[0]] // chunks) if reduced else 0
    if chunks > 1 and along_rows and len(reduced) == 1:
        chunk = -(-chunk // _UNIT) * _UNIT
    has_extra_loop = chunks > 1 or not kept
    kept_counts = [chunks] * has_extra_loop + [counts[i] for i in kept]
    items = math.prod(kept_counts)
    tasks = min(items, build.tasks())
    each = -(-items // tasks) if along_rows else -(-items // (tasks * _UNIT)) * _UNIT
    each = items // rows * block if block else each

    words = [each, items, chunk, *kept_counts, *[counts[i] for i in reduced]]
    words += build.words(locate, has_extra_loop, chunk)
    streams = tuple(map(build.describe, build.streams))
    vectors = 2 if build.costly_steps() and counts[-1] >= 2 * _UNIT else 1
    nest = Nest(
        len(kept_counts), len(reduced), along_rows, chunks > 1, vectors, streams, tuple(build.steps), stores
    )
    return nest, -(-items // each), words

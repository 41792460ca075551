"""A block of a layer's rows times one panel of its packed weight.

    sums[row, column] = sum over runs, and k along each, of x[row.offset + run.offset + k] * panel[.., column]

A run is a stretch of the input's channels under one tap. Where a row's tap lies in the padding, zeros are
read in its place, so no padded image is made. A depthwise layer reads vectors of `x`, in runs of length 1.
"""

import itertools
from typing import NamedTuple

import numpy as np
from llvmlite import ir

from autograd.kernels.vectors.emit import WORD, rolled_loop
from autograd.kernels.vectors.lanes import Lanes, fma
from autograd.kernels.vectors.target import CACHE_LINE, lane_count
from autograd.kernels.vectors.words import Matrix, Variable, Word, each, function_of_words

# The tables' entries, in bytes. A row has an offset, and a bit for each tap that lies in the padding. A run
# has an offset, its tap's bit, and a length.
ROW_BYTES, RUN_BYTES = 16, 24
_MOST_FETCHES = 8


class Tile(NamedTuple):
    """What decides the machine code."""

    dtype: np.dtype
    height: int
    vectors: int
    is_depthwise: bool = False
    is_ragged: bool = False  # a depthwise panel may reach past the last channel
    fetches: int = 0  # the lines that each step asks for, so that later blocks need not wait for memory

    @property
    def width(self) -> int:
        """The columns of a panel."""
        return self.vectors * lane_count(self.dtype)

    def fetching(self, size: int, rows: int, depth: int) -> tuple["Tile", int]:
        """The tile that fetches `size` bytes, evenly over the work on some rows, and its pace."""
        steps = -(-rows // self.height) * depth
        fetches = min(-(-size // (steps * CACHE_LINE)), _MOST_FETCHES)
        return self._replace(fetches=fetches), min(CACHE_LINE, -(-size // (steps * max(1, fetches))))


class Depth(NamedTuple):
    """The words that say how to go through the runs. Distances are in bytes."""

    runs: Word
    runs_in_a_block: Word  # all the rows take one block of the panel while that is in the cache
    step: Word  # along a run
    pace: Word  # from one fetch to the next


class Operands(NamedTuple):
    """Addresses, but for the last."""

    depth: Word
    x: Word
    panel: Word
    fetched: Word  # what to fetch meanwhile
    zeros: Word
    rows: Word
    runs: Word
    columns: Word


class Sums:
    """Emits tiles. Each goes on through the panel from `weights`."""

    def __init__(self, tile: Tile, operands: Operands) -> None:
        self.tile, self.lanes, self.builder = tile, lane_count(tile.dtype), operands.x.builder
        depth, self.x, panel, fetched, self.zeros, self.rows, self.runs, self.columns = operands
        self.depth = Depth(*map(depth.read, range(len(Depth._fields))))
        self.weights, self.fetched = Variable(panel), Variable(fetched)

    def starts(self, row: Word, height: int, run: Word) -> list[Word]:
        """Where each row of a tile reads a run."""
        x, bit, starts = self.x + run.read(0), run.read(1), []
        for entry in [self.rows + (row + r) * ROW_BYTES for r in range(height)]:
            outside = self.builder.icmp_signed(
                "!=", self.builder.and_(entry.read(1).value, bit.value), WORD(0)
            )
            start = self.builder.select(outside, self.zeros.value, (x + entry.read(0)).value)
            starts.append(Word(self.builder, start))
        return starts

    def step(self, starts: list[Word], sums: dict[tuple[int, int], Variable]) -> None:
        """Add one row of the panel, times what the tile's rows read there."""
        tile, lanes, places = self.tile, self.lanes, range(0, self.tile.width, self.lanes)
        weights = Matrix(tile.dtype, self.weights.now, tile.width)
        right = [weights.at(0, c).load(lanes) for c in places]
        for r, start in enumerate(starts):
            x = Matrix(tile.dtype, start, 0)
            if tile.is_depthwise:
                left = [
                    x.at(0, c).load(lanes, self.columns - c if tile.is_ragged else None, False)
                    for c in places
                ]
            else:
                left = [x.load(1).spread(lanes)] * tile.vectors
            for c, a, b in zip(places, left, right, strict=True):
                sums[r, c].now = fma(a, b, sums[r, c].now)
        self.weights.now = weights.at(1).address
        for _ in range(tile.fetches):
            self.fetched.now.prefetch()
            self.fetched.now += self.depth.pace

    def one_tile(self, row: Word, height: int, first: Word, end: Word) -> dict[tuple[int, int], Lanes]:
        """A tile's sums over some runs, by row and column."""
        builder, tile = self.builder, self.tile
        zero = Word(builder, 0).spread(self.lanes, tile.dtype)
        sums = {x: Variable(zero) for x in itertools.product(range(height), range(0, tile.width, self.lanes))}
        with rolled_loop(builder, (end - first).value) as index:
            run = self.runs + (first + Word(builder, index)) * RUN_BYTES
            starts = self.starts(row, height, run)
            if tile.is_depthwise:
                self.step(starts, sums)
            else:
                along = Variable(Word(builder, 0))
                with rolled_loop(builder, run.read(2).value):
                    self.step([start + along.now for start in starts], sums)
                    along.now += self.depth.step
        return {place: total.now for place, total in sums.items()}


def emit_layer_sums(name: str, tile: Tile) -> ir.Module:
    """The function of `Operands`, the sums' address, their rows, and whether to add to what is there.

    It goes through the depth in blocks, which bounds the rounding error too.
    """
    builder, (*operands, address, count, adds) = function_of_words(name, len(Operands._fields) + 3)
    sums, out = Sums(tile, Operands(*operands)), Matrix(tile.dtype, address, tile.width)
    runs, runs_in_a_block, *_ = sums.depth
    with each(0, runs, runs_in_a_block) as first:
        block, end = sums.weights.now, (first + runs_in_a_block).at_most(runs)
        with each(0, count, tile.height) as row:
            sums.weights.now, rows = block, (count - row).at_most(tile.height)
            for height in range(tile.height, 0, -1):
                with builder.if_then(rows.equals(height), likely=height == tile.height):
                    made = sums.one_tile(row, height, first, end)
                    totals = {place: Variable(x) for place, x in made.items()}
                    with builder.if_then(first + adds > 0):
                        for place, total in totals.items():
                            total.now += out.at(row).at(*place).load(sums.lanes)
                    for place, total in totals.items():
                        out.at(row).at(*place).store(total.now)
    builder.ret_void()
    return builder.module

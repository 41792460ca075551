"""A layer's launch. An item is a block of rows by one panel: its sums, and then what is fused with them."""

from __future__ import annotations

from typing import Generic, NamedTuple, TypeVar

import numpy as np
from llvmlite import ir

from autograd.kernels.codegen.fusion import Group
from autograd.kernels.codegen.loops import Kernel
from autograd.kernels.codegen.nests import EACH_ELEMENT, NUMBER, ONCE, TASK_WORK, Locate, Nest, _Builder
from autograd.kernels.codegen.trace import Buffer
from autograd.kernels.gemm import tuning
from autograd.kernels.gemm.blocking import ceil_div
from autograd.kernels.layers.sums import ROW_BYTES, Tile, emit_layer_sums
from autograd.kernels.runtime.launches import Launch
from autograd.kernels.runtime.machine_code import address_of
from autograd.kernels.runtime.threads import get_num_threads
from autograd.kernels.vectors.emit import WORD, emit_variable
from autograd.kernels.vectors.lanes import element_type
from autograd.kernels.vectors.target import CACHE_LINE, VECTOR_BYTES, lane_count
from autograd.kernels.vectors.words import Matrix, Variable, Word, each, while_below

_MOST_ROWS = 64  # of a block, whose sums lie on the stack
_Number = TypeVar("_Number", int, Word)


class Blocking(NamedTuple):
    """How a layer is cut into items."""

    tile: Tile
    rows: int  # of a block
    by_panels: bool  # threads share out the weight, rather than the rows


def blocking(rows: int, columns: int, depth: int, dtype: np.dtype, is_depthwise: bool) -> Blocking:
    """The cut that costs least. The panels depend on the weight alone, so that programs can share them."""
    heights = tuning.LANEWISE_TILE_ROWS if is_depthwise else tuning.TILE_ROWS
    lanes, threads = lane_count(dtype), get_num_threads()
    vectors = min(heights, key=lambda n: ceil_div(columns, n * lanes) * n * tuning.FMA[n])
    height, panels = heights[vectors][0], ceil_div(columns, vectors * lanes)

    def cycles(block: int) -> float:
        rounds = ceil_div(ceil_div(rows, block) * panels, threads)
        return rounds * (min(block, rows) + 1)

    block = min(range(height, _MOST_ROWS + 1, height), key=cycles)
    by_panels = not is_depthwise and columns > rows
    fetches = ceil_div(vectors * VECTOR_BYTES, CACHE_LINE * ceil_div(min(block, rows), height)) * by_panels
    is_ragged = is_depthwise and columns % (vectors * lanes) > 0
    return Blocking(Tile(dtype, height, vectors, is_depthwise, is_ragged, fetches), block, by_panels)


class Layer(NamedTuple):
    """The detail of a product of the input, the panels, zeros, and the tables of rows and of runs."""

    count: int  # the terms of a sum
    columns: int
    blocking: Blocking
    runs: int
    runs_in_a_block: int
    step: int  # along a run, in elements
    rows: int = 1  # to fusion each row is a matrix, so what follows may have any loops around the columns

    def launch(self, group: Group, stored: set[Buffer], locate: Locate) -> Launch:
        """The launch of a group that starts with this product."""
        build, (tile, block, by_panels) = _Builder(group), self.blocking
        stores, rows = build.statements(stored), group.size // self.columns
        if rows == 1:
            build.counts, build.kept = [1, self.columns], [0, 1]
        streams = tuple(map(build.describe, build.streams))
        nest = Nest(len(build.counts), 0, False, False, tile.vectors, streams, tuple(build.steps), stores)

        blocks, panels = ceil_div(rows, block), ceil_div(self.columns, tile.width)
        items, line = blocks * panels, tile.width * tile.dtype.itemsize
        work = group.size * self.count * max(1, 8 // rows)  # few rows wait for the weight's memory
        each_task = ceil_div(items, min(items, build.tasks() + work // TASK_WORK))
        steps = (1, blocks) if by_panels else (panels, 1)
        job = _Job(address_of(emit_layer_sums, tile), rows, blocks, panels, *steps, self.count * line)
        lead = self.count * self.runs_in_a_block // self.runs * line
        pace = ceil_div(line, max(1, tile.fetches) * ceil_div(min(block, rows), tile.height))
        depth = self.runs, self.runs_in_a_block, self.step * tile.dtype.itemsize, lead, pace
        words = [each_task, items, block, *build.counts, *build.words(locate, False, 0), *job, *depth]
        return Launch(address_of(emit_layer, (nest, tile.is_depthwise)), ceil_div(items, each_task), words)


class _Job(NamedTuple, Generic[_Number]):
    sums: _Number  # the function
    rows: _Number
    blocks: _Number
    panels: _Number
    block_step: _Number  # from one item's number to another's
    panel_step: _Number
    panel_bytes: _Number


class _Blocks(Kernel):
    def __init__(self, name: str, nest: Nest) -> None:
        super().__init__(name, nest)
        dtype = nest.steps[0].dtype
        lanes = lane_count(dtype)
        self.width, self.columns = lanes * (2 - nest.vectors % 2), lanes * nest.vectors
        room = ir.ArrayType(ir.VectorType(element_type(dtype), lanes), _MOST_ROWS * nest.vectors)
        address = self.builder.ptrtoint(emit_variable(self.builder, room), WORD)
        self.sums = Matrix(dtype, self.word(address), self.columns)

    def word(self, value: ir.Value | int) -> Word:
        return Word(self.builder, value)

    def finish(self, first: Word, count: Word, columns: Word) -> None:
        """The other steps, for a block. Its rows come in stretches of the innermost loop over rows."""
        last, corner, done = self.nest.kept - 2, self.addresses, Variable(self.word(0))
        with while_below(done, count) as row:
            rest, length = first + row, self.word(self.counts[last])
            stretch, self.addresses = (length - rest % length).at_most(count - row), corner
            for axis in range(last, -1, -1):
                length = self.word(self.counts[axis])
                self.addresses = self.moved(self.addresses, axis, (rest % length).value)
                rest //= length
            with (
                self.loop(last, WORD(0), stretch.value) as i,
                self.loop(last + 1, WORD(0), columns.value) as j,
            ):
                self.values[0] = self.sums.at(row + self.word(i), self.word(j)).load(self.width)
                self.store_all(self.nest.stores, EACH_ELEMENT)
            done.now = row + stretch

    def emit_items(self, is_depthwise: bool) -> ir.Module:
        builder, nest = self.builder, self.nest
        self.compute_all([i for i, level in enumerate(self.levels) if level == ONCE])
        numbers = {step.operands[0] for step in nest.steps if step.function == NUMBER}
        words = self.word(self.words) + 8 * (self.first_number + len(numbers))
        job, depth = _Job(*map(words.read, range(len(_Job._fields)))), words + 8 * len(_Job._fields)
        x, weight, zeros, rows, runs = (self.word(self.starts[i]) for i in nest.steps[0].operands)
        lo, hi, task_items, items, block = map(
            self.word, (*builder.function.args[1:3], self.each, self.items, self.chunk)
        )
        with each(lo * task_items, (hi * task_items).at_most(items)) as item:
            first, panel = item // job.block_step % job.blocks * block, item // job.panel_step % job.panels
            column = panel * self.columns
            count = (job.rows - first).at_most(block)
            columns = (self.word(self.counts[-1]) - column).at_most(self.columns)
            left, right = (
                x + column * (is_depthwise * self.sums.dtype.itemsize),
                weight + panel * job.panel_bytes,
            )
            tables = zeros, rows + first * ROW_BYTES, runs
            job.sums.call(depth, left, right, *tables, self.sums.address, count, columns)
            self.addresses = self.moved(self.starts, nest.kept - 1, column.value)
            self.finish(first, count, columns)
        builder.ret_void()
        return builder.module


def emit_layer(name: str, description: tuple[Nest, bool]) -> ir.Module:
    """The module with the kernel of a nest that starts with a layer, which may be depthwise."""
    nest, is_depthwise = description
    return _Blocks(name, nest).emit_items(is_depthwise)

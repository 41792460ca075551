"""A layer's kernel. An item is a block of rows by one panel: its sums, and then what is fused with them."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Generic, NamedTuple, TypeVar

from llvmlite import ir

from autograd.kernels.codegen.loops import Kernel
from autograd.kernels.codegen.nests import EACH_ELEMENT, LOAD, NUMBER, ONCE, SOURCES, Nest
from autograd.kernels.layers.sums import ROW_BYTES, Operands, Sums, Tile
from autograd.kernels.vectors.emit import WORD, emit_variable
from autograd.kernels.vectors.lanes import element_type
from autograd.kernels.vectors.target import CACHE_LINE, lane_count
from autograd.kernels.vectors.words import Matrix, Variable, Word, each, while_below

MOST_ROWS = 64  # of a block, whose sums lie on the stack
_Number = TypeVar("_Number", int, Word)


class Variant(NamedTuple):
    """What decides the machine code."""

    nest: Nest
    per_column: tuple[int, ...]  # the streams that are the same in every row, such as a bias
    is_depthwise: bool
    inlined: Tile | None  # for sums so short that a trip through memory would add much to them
    sweeps: bool  # it fetches the next rows, which are in no near cache, rather than the next weights


class Job(NamedTuple, Generic[_Number]):
    """The words after the nest's. Those of the sums' `Depth` follow."""

    sums: _Number  # the function
    rows: _Number
    blocks: _Number
    panels: _Number
    block_step: _Number  # from one item's number to another's
    panel_step: _Number
    panel_bytes: _Number
    lead: _Number  # the bytes by which fetching is ahead
    share: _Number  # the bytes of the input that an item fetches, if it sweeps


class _Blocks(Kernel):
    def __init__(self, name: str, variant: Variant) -> None:
        super().__init__(name, nest := variant.nest)
        self.variant, dtype = variant, nest.steps[0].dtype
        lanes = lane_count(dtype)
        self.width, self.columns = (
            lanes * (1 if variant.inlined else 2 - nest.vectors % 2),
            lanes * nest.vectors,
        )
        room = ir.ArrayType(ir.VectorType(element_type(dtype), lanes), MOST_ROWS * nest.vectors)
        address = self.builder.ptrtoint(emit_variable(self.builder, room), WORD)
        self.sums = Matrix(dtype, self.word(address), self.columns)
        self.per_column: list[int] = []  # the steps that need not be done for each row
        for i, (function, _, operands, _) in enumerate(nest.steps):
            if function in SOURCES:
                is_same = function == LOAD and operands[0] in variant.per_column
            else:
                is_same = set(operands) <= set(self.per_column)
            self.per_column += [i] * (is_same or self.levels[i] == ONCE)

    def word(self, value: ir.Value | int) -> Word:
        return Word(self.builder, value)

    @contextlib.contextmanager
    def at_column(self, column: int, columns: Word, values: dict) -> Iterator[None]:
        outside = self.addresses, self.count, self.values
        self.addresses = self.moved(self.addresses, self.vector_loop, WORD(column))
        self.count, self.values = (columns - column).value, values
        yield
        self.addresses, self.count, self.values = outside

    def fetch_next_block(self, addresses: list[ir.Value]) -> None:
        """Ask for what this row's counterpart will read and write."""
        for i, stream in enumerate(self.nest.streams):
            if stream.flows and stream.stride == 1:
                start = self.word(addresses[i]) + self.word(self.strides[i][-2]) * self.word(self.chunk)
                for offset in range(0, self.columns * stream.dtype.itemsize, CACHE_LINE):
                    (start + offset).prefetch()

    def finish(self, first: Word, count: Word, columns: Word) -> None:
        """The other steps, for a block. Its rows come in stretches of the innermost loop over rows."""
        last, corner, done = self.nest.kept - 2, self.addresses, Variable(self.word(0))
        known = {column: dict(self.values) for column in range(0, self.columns, self.width)}
        for column, values in known.items():
            with self.at_column(column, columns, values):
                self.compute_all(self.per_column)
        with while_below(done, count) as row:
            rest, length = first + row, self.word(self.counts[last])
            stretch = (length - rest % length).at_most(count - row)
            for axis in range(last, -1, -1):
                length = self.word(self.counts[axis])
                self.addresses = self.moved(self.addresses, axis, (rest % length if axis else rest).value)
                rest //= length
            with self.loop(last, WORD(0), stretch.value) as i:
                for column, values in known.items():
                    sums = self.sums.at(row + self.word(i), column).load(self.width)
                    with self.at_column(column, columns, values | {0: sums}):
                        self.store_all(self.nest.stores, EACH_ELEMENT)
                if self.variant.sweeps:
                    self.fetch_next_block(self.addresses)
            done.now = row + stretch
        self.addresses = corner

    def in_registers(self, tile: Tile, operands: Operands, first: Word, count: Word) -> None:
        """The sums of whole tiles, and the other steps straight after them. There is one loop over rows."""
        sums, corner, columns = Sums(tile, operands), self.addresses, self.word(self.columns)
        with each(0, count, tile.height) as row:
            sums.weights.now = operands.panel
            made = sums.one_tile(row, tile.height, self.word(0), sums.depth.runs)
            rows = [self.moved(corner, 0, (first + row + r).value) for r in range(tile.height)]
            for column in range(0, self.columns, self.width):
                with self.at_column(column, columns, known := dict(self.values)):
                    self.compute_all(self.per_column)
                for r, addresses in enumerate(rows):
                    self.addresses = addresses
                    with self.at_column(column, columns, known | {0: made[r, column]}):
                        self.store_all(self.nest.stores, EACH_ELEMENT)
            for addresses in rows * self.variant.sweeps:
                self.fetch_next_block(addresses)
        self.addresses = corner

    def emit(self) -> ir.Module:
        builder, nest, variant = self.builder, self.nest, self.variant
        self.compute_all([i for i, level in enumerate(self.levels) if level == ONCE])
        numbers = {step.operands[0] for step in nest.steps if step.function == NUMBER}
        words = self.word(self.words) + 8 * (self.first_number + len(numbers))
        job, depth = Job(*map(words.read, range(len(Job._fields)))), words + 8 * len(Job._fields)
        x, weight, zeros, rows, runs = (self.word(self.starts[i]) for i in nest.steps[0].operands)
        lo, hi = map(self.word, builder.function.args[1:3])
        task_items, items, block = map(self.word, (self.each, self.items, self.chunk))
        with each(lo * task_items, (hi * task_items).at_most(items)) as item:
            first, panel = item // job.block_step % job.blocks * block, item // job.panel_step % job.panels
            column, count = panel * self.columns, (job.rows - first).at_most(block)
            columns = (self.word(self.counts[-1]) - column).at_most(self.columns)
            left = x + column * (variant.is_depthwise * self.sums.dtype.itemsize)
            right = weight + panel * job.panel_bytes
            fetched = (x + item * job.share if variant.sweeps else right) + job.lead
            operands = Operands(depth, left, right, fetched, zeros, rows + first * ROW_BYTES, runs, columns)
            self.addresses = self.moved(self.starts, self.vector_loop, column.value)
            if tile := variant.inlined:
                done = count // tile.height * tile.height * (columns // self.columns)
                self.in_registers(tile, operands, first, done)
                first, count = first + done, count - done
                operands = operands._replace(rows=rows + first * ROW_BYTES)
            with builder.if_then(count > 0):
                job.sums.call(*operands, self.sums.address, count, 0)
                with builder.if_else(columns.equals(self.columns)) as branches:
                    for branch, own in zip(branches, (self.word(self.columns), columns), strict=True):
                        with branch:
                            self.finish(first, count, own)
        builder.ret_void()
        return builder.module


def emit_layer(name: str, variant: Variant) -> ir.Module:
    """The module with the kernel of a nest that starts with a layer."""
    return _Blocks(name, variant).emit()

"""A nest that starts with a matrix product, as LLVM's IR.

A tile of sums stays in registers through the whole depth, and the nest's other steps then run on its rows.
Both operands are read where they lie, which beats packing them for as long as they fit the cache.
"""

import itertools

from llvmlite import ir

from autograd.kernels.codegen.loops import Kernel
from autograd.kernels.codegen.nests import EACH_ELEMENT, NUMBER, ONCE, Nest
from autograd.kernels.vectors.emit import WORD, emit_prefetch, emit_variable, rolled_loop
from autograd.kernels.vectors.lanes import element_type, fma
from autograd.kernels.vectors.target import CACHE_LINE, lane_count
from autograd.kernels.vectors.words import Matrix, Variable, Word, each


class _Tiles(Kernel):
    def __init__(self, name: str, nest: Nest) -> None:
        super().__init__(name, nest)
        self.dtype = nest.steps[0].dtype
        self.lanes = lane_count(self.dtype)
        self.width, self.columns = self.lanes * (2 - nest.vectors % 2), self.lanes * nest.vectors
        sums = ir.ArrayType(
            ir.VectorType(element_type(self.dtype), self.lanes), nest.tile_rows * nest.vectors
        )
        address = self.builder.ptrtoint(emit_variable(self.builder, sums), WORD)
        self.tile = Matrix(self.dtype, self.word(address), self.columns)
        numbers = {step.operands[0] for step in nest.steps if step.function == NUMBER}
        self.depth_steps = [self.word(self.words).read(self.first_number + len(numbers) + i) for i in (0, 1)]

    def word(self, value: ir.Value | int) -> Word:
        return Word(self.builder, value)

    def prefetch(self, address: Word) -> None:
        emit_prefetch(self.builder, self.builder.inttoptr(address.value, WORD.as_pointer()))

    def fetch_streams(self, rows: Word) -> None:
        """What the other steps read and write can arrive while the sums are made."""
        with each(0, rows) as row:
            for i, stream in enumerate(self.nest.streams):
                if stream.flows and stream.stride == 1 and i not in self.nest.steps[0].operands:
                    start = row * self.word(self.strides[i][-2]) + self.word(self.addresses[i])
                    for offset in range(0, self.columns * stream.dtype.itemsize, CACHE_LINE):
                        self.prefetch(start + offset)

    def multiply(self, rows: Word, last_count: Word | None) -> None:
        """Put the tile on the stack. Past its last row, that row is computed again."""
        (a, b), (a_step, b_step), lanes = self.nest.steps[0].operands, self.depth_steps, self.lanes
        height, row_step = self.nest.tile_rows, self.word(self.strides[a][-2])
        starts = [(rows - 1).at_most(i) * row_step + self.word(self.addresses[a]) for i in range(height)]
        places = range(0, self.columns, lanes)
        zero = self.word(0).spread(lanes, self.dtype)
        sums = {place: Variable(zero) for place in itertools.product(range(height), places)}
        below = starts[0] + row_step * height
        with rolled_loop(self.builder, self.chunk) as index:
            k = self.word(index)
            panel = Matrix(self.dtype, k * b_step + self.word(self.addresses[b]), 0)
            right = [panel.at(0, c).load(lanes, last_count and last_count - c, streams=False) for c in places]
            self.prefetch(below + k * (height * self.dtype.itemsize))  # all the next rows, if they are dense
            for r, start in enumerate(starts):
                left = Matrix(self.dtype, start + k * a_step, 0).load(1).spread(lanes)
                for c, y in zip(places, right, strict=True):
                    sums[r, c].now = fma(left, y, sums[r, c].now)
        for place, total in sums.items():
            self.tile.at(*place).store(total.now)

    def emit(self) -> ir.Module:
        builder, nest = self.builder, self.nest
        self.compute_all([i for i, level in enumerate(self.levels) if level == ONCE])
        lo, hi, task_items, items = map(self.word, (*builder.function.args[1:3], self.each, self.items))
        units = [*[1] * (nest.kept - 2), nest.tile_rows, self.columns]
        with each(lo * task_items, (hi * task_items).at_most(items)) as item:
            left = []  # along each loop, from the last
            for axis, unit in reversed(list(enumerate(units))):
                length = self.word(self.counts[axis])
                tiles = (length + (unit - 1)) // unit
                index, item = item % tiles * unit, item // tiles
                self.addresses = self.moved(self.addresses, axis, index.value)
                left.append((length - index).at_most(unit))
            columns, rows = left[:2]
            self.fetch_streams(rows)
            with builder.if_else(columns.equals(self.columns)) as branches:
                for branch, count in zip(branches, (None, columns), strict=True):
                    with branch:
                        self.multiply(rows, count)
            with (
                self.loop(nest.kept - 2, WORD(0), rows.value) as row,
                self.loop(nest.kept - 1, WORD(0), columns.value) as column,
            ):
                self.values[0] = self.tile.at(self.word(row), self.word(column)).load(self.width)
                self.store_all(nest.stores, EACH_ELEMENT)
        builder.ret_void()
        return builder.module


def emit_tiles(name: str, nest: Nest) -> ir.Module:
    """The module with the kernel of a nest that starts with a product."""
    return _Tiles(name, nest).emit()

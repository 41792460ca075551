"""A nest that starts with a matrix product, as LLVM's IR.

A tile of sums stays in registers through the whole depth, and the nest's other steps then run on its rows.
Both operands are read where they lie, which beats packing them for as long as they fit the cache.
"""

import itertools

import numpy as np
from llvmlite import ir

from autograd.kernels.codegen.loops import Kernel
from autograd.kernels.codegen.nests import EACH_ELEMENT, NUMBER, ONCE, Nest
from autograd.kernels.vectors.emit import WORD, emit_variable, rolled_loop
from autograd.kernels.vectors.lanes import element_type, fma
from autograd.kernels.vectors.target import CACHE_LINE, lane_count
from autograd.kernels.vectors.words import Matrix, Variable, Word, each, function_of_words


def _emit_sums(module: ir.Module, dtype: np.dtype, height: int, width: int) -> ir.Function:
    """A function that fills a tile, with all the registers to itself. Its steps are in bytes.

    Past the last row, that row is computed again.
    """
    builder, (a, row_step, a_step, b, b_step, tile, rows, depth, columns) = function_of_words(
        "sums", 9, module
    )
    builder.function.linkage = "internal"
    builder.function.attributes.add("noinline")
    lanes, starts = lane_count(dtype), [a + (rows - 1).at_most(r) * row_step for r in range(height)]
    places = range(0, width, lanes)
    # It fetches what the next tiles will read: all of their rows, or else the next line of each column.
    by_rows = a_step.equals(dtype.itemsize)
    ahead = a + row_step * height + Word(builder, builder.select(by_rows, WORD(0), WORD(CACHE_LINE)))
    pace = Word(builder, builder.select(by_rows, WORD(height * dtype.itemsize), a_step.value))

    def multiply(is_whole: bool) -> None:
        zero = Word(builder, 0).spread(lanes, dtype)
        sums = {place: Variable(zero) for place in itertools.product(range(height), places)}
        with rolled_loop(builder, depth.value) as index:
            k = Word(builder, index)
            panel = Matrix(dtype, b + k * b_step, 0)
            right = [
                panel.at(0, c).load(lanes, None if is_whole else columns - c, streams=False) for c in places
            ]
            for r, start in enumerate(starts):
                left = Matrix(dtype, start + k * a_step, 0).load(1).spread(lanes)
                for c, y in zip(places, right, strict=True):
                    sums[r, c].now = fma(left, y, sums[r, c].now)
            (ahead + k * pace).prefetch()
        for place, total in sums.items():
            Matrix(dtype, tile, width).at(*place).store(total.now)
        builder.ret_void()

    with builder.if_then(columns.equals(width)):
        multiply(is_whole=True)
    multiply(is_whole=False)
    return builder.function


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

    def word(self, value: ir.Value | int) -> Word:
        return Word(self.builder, value)

    def fetch_streams(self, rows: Word) -> None:
        """What the other steps read and write can arrive while the sums are made."""
        with each(0, rows) as row:
            for i, stream in enumerate(self.nest.streams):
                if stream.flows and stream.stride == 1 and i not in self.nest.steps[0].operands:
                    start = row * self.word(self.strides[i][-2]) + self.word(self.addresses[i])
                    for offset in range(0, self.columns * stream.dtype.itemsize, CACHE_LINE):
                        (start + offset).prefetch()

    def emit(self) -> ir.Module:
        builder, nest = self.builder, self.nest
        self.compute_all([i for i, level in enumerate(self.levels) if level == ONCE])
        lo, hi, task_items, items = map(self.word, (*builder.function.args[1:3], self.each, self.items))
        numbers = self.first_number + len({x.operands[0] for x in nest.steps if x.function == NUMBER})
        a_step, b_step = (self.word(self.words).read(numbers + i).value for i in (0, 1))
        multiply = _emit_sums(builder.module, self.dtype, nest.tile_rows, self.columns)
        units = [*[1] * (nest.kept - 2), nest.tile_rows, self.columns]
        with each(lo * task_items, (hi * task_items).at_most(items)) as item:
            lengths = []  # along each loop, from the last
            for axis, unit in reversed(list(enumerate(units))):
                length = self.word(self.counts[axis])
                tiles = (length + (unit - 1)) // unit
                index, item = item % tiles * unit, item // tiles
                self.addresses = self.moved(self.addresses, axis, index.value)
                lengths.append((length - index).at_most(unit))
            columns, rows = lengths[:2]
            self.fetch_streams(rows)
            (a, b), depth = nest.steps[0].operands, self.chunk
            left, right = (self.addresses[a], self.strides[a][-2], a_step), (self.addresses[b], b_step)
            builder.call(multiply, [*left, *right, self.tile.address.value, rows.value, depth, columns.value])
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

"""A nest that starts with a matrix product, as LLVM's IR.

A tile of sums stays in registers through the whole depth, and the nest's other steps then run on its rows.
Both operands are read where they lie, which beats packing them for as long as they fit the cache.
"""

from llvmlite import ir

from autograd.kernels.codegen.loops import Kernel, smaller
from autograd.kernels.codegen.nests import EACH_ELEMENT, NUMBER, ONCE, Nest
from autograd.kernels.runtime.launches import word_at
from autograd.kernels.vectors.emit import (
    WORD,
    emit_fma,
    emit_load,
    emit_loop,
    emit_splat,
    emit_variable,
)
from autograd.kernels.vectors.lanes import Lanes, element_type
from autograd.kernels.vectors.target import lane_count


class _Tiles(Kernel):
    def sums(self, rows: ir.Value) -> ir.Value:
        """The tile at hand, on the stack. Past its last row, that row is computed again."""
        builder, (_, dtype, (a, b), _) = self.builder, self.nest.steps[0]
        vector = ir.VectorType(element_type(dtype), self.width)
        numbers = {step.operands[0] for step in self.nest.steps if step.function == NUMBER}
        a_step, b_step = (
            builder.load(word_at(builder, self.words, self.first_number + len(numbers) + i)) for i in (0, 1)
        )
        last = builder.sub(rows, WORD(1))
        starts = [
            builder.add(self.addresses[a], builder.mul(smaller(builder, WORD(i), last), self.strides[a][-2]))
            for i in range(self.nest.tile_rows)
        ]
        totals = [emit_variable(builder, vector, vector(None)) for _ in starts]

        def at(start: ir.Value, k: ir.Value, step: ir.Value) -> ir.Value:
            return builder.gep(builder.inttoptr(start, ir.IntType(8).as_pointer()), [builder.mul(k, step)])

        with emit_loop(builder, WORD(0), self.chunk) as k:
            right = emit_load(builder, at(self.addresses[b], k, b_step), vector, self.count)
            for start, total in zip(starts, totals, strict=True):
                left = builder.load(builder.bitcast(at(start, k, a_step), vector.element.as_pointer()))
                builder.store(
                    emit_fma(builder, emit_splat(builder, left, self.width), right, builder.load(total)),
                    total,
                )
        tile = emit_variable(builder, ir.ArrayType(vector, len(totals)))
        for i, total in enumerate(totals):
            builder.store(builder.load(total), builder.gep(tile, [WORD(0), WORD(i)]), align=1)
        return tile

    def emit(self) -> ir.Module:
        builder, nest, (_, lo, hi, _) = self.builder, self.nest, self.builder.function.args
        self.width, height = nest.vectors * lane_count(nest.steps[0].dtype), WORD(nest.tile_rows)
        self.compute_all([i for i, level in enumerate(self.levels) if level == ONCE])
        units = [*[WORD(1)] * (nest.kept - 2), height, WORD(self.width)]
        end = smaller(builder, builder.mul(hi, self.each), self.items)
        with emit_loop(builder, builder.mul(lo, self.each), end) as item:
            left = []  # along each loop, from the last
            for axis, unit in reversed(list(enumerate(units))):
                tiles = builder.udiv(builder.add(self.counts[axis], builder.sub(unit, WORD(1))), unit)
                index, item = builder.mul(builder.urem(item, tiles), unit), builder.udiv(item, tiles)
                self.addresses = self.moved(self.addresses, axis, index)
                left.append(builder.sub(self.counts[axis], index))
            self.count, rows = left[0], smaller(builder, left[1], height)
            tile = self.sums(rows)
            with self.loop(nest.kept - 2, WORD(0), rows) as row:
                self.values[0] = Lanes(
                    builder, builder.load(builder.gep(tile, [WORD(0), row]), align=1), nest.steps[0].dtype
                )
                self.store_all(nest.stores, EACH_ELEMENT)
        builder.ret_void()
        return builder.module


def emit_tiles(name: str, nest: Nest) -> ir.Module:
    """The module with the kernel of a nest that starts with a product."""
    return _Tiles(name, nest).emit()

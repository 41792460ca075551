"""The register tile: the innermost loop of every matrix product and convolution, written in LLVM's IR.

    out[out_rows[r] + c] = sum over k of a[a_rows[r] + a_depths[k]] * panel[k * panel_step + c]

A few rows by a few vectors of sums stay in registers while k runs. Each step loads one row of the panel and
repeats one element of `a` for each row. Because `a` is read through two tables of offsets, the same loop is a
matrix product, a convolution of any stride and dilation, or a weight gradient, with no im2col buffer.

The lanewise tile, for depthwise convolution, reads `a[... + c]`: a vector where the other repeats an element.
"""

import functools
from typing import Any, NamedTuple

import numpy as np
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from autograd.kernels.gemm.tuning import LANEWISE_TILE_ROWS, TILE_ROWS
from autograd.kernels.runtime.machine_code import address_of
from autograd.kernels.vectors.emit import emit_prefetch, rolled_loop
from autograd.kernels.vectors.simd import emit_call, emit_fma, emit_load, emit_splat, emit_store, lane_count
from autograd.kernels.vectors.target import CACHE_LINE, VECTOR_BYTES

_WORD = cgutils.intp_t


class _Operands(NamedTuple):
    """The arguments of `multiply`, as LLVM values."""

    a: ir.Value
    a_rows: ir.Value
    a_depths: ir.Value
    panel: ir.Value  # its rows must be readable up to a whole number of vectors
    panel_step: ir.Value
    out: ir.Value
    out_rows: ir.Value
    rows: ir.Value
    depth: ir.Value
    columns: ir.Value  # at most the widest tile's
    bias: ir.Value  # what the sums start from, or a null pointer
    accumulate: ir.Value  # whether to add to `out`, which is otherwise never read


class _TileEmitter:
    """Emits the tiles of one width."""

    def __init__(
        self, builder: ir.IRBuilder, operands: _Operands, vector: ir.VectorType, width: int, lanewise: bool
    ) -> None:
        self.builder, self.operands, self.vector, self.lanewise = builder, operands, vector, lanewise
        self.starts = [_WORD(v * vector.count) for v in range(width)]
        self.counts = [None] * (width - 1) + [builder.sub(operands.columns, self.starts[-1])]
        self.initial = [cgutils.alloca_once_value(builder, vector(None)) for _ in range(width)]
        with builder.if_then(cgutils.is_not_null(builder, operands.bias)):
            for slot, value in zip(self.initial, self.load_row(operands.bias), strict=True):
                builder.store(value, slot)

    def load_row(self, address: ir.Value, whole: bool = False) -> list[ir.Value]:
        return [
            emit_load(self.builder, self.builder.gep(address, [start]), self.vector, None if whole else count)
            for start, count in zip(self.starts, self.counts, strict=True)
        ]

    def look_up(self, base: ir.Value, table: ir.Value, index: ir.Value) -> ir.Value:
        return self.builder.gep(base, [self.builder.load(self.builder.gep(table, [index]))])

    def tile(self, first_row: ir.Value, height: int) -> None:
        """One tile. Rows past the end repeat the last row, and so store the same values to the same place."""
        builder, op = self.builder, self.operands
        last = builder.sub(op.rows, _WORD(1))
        rows = [
            emit_call(builder, "llvm.smin.i64", _WORD, builder.add(first_row, _WORD(r)), last)
            for r in range(height)
        ]
        sources = [self.look_up(op.a, op.a_rows, row) for row in rows]
        sums = [[cgutils.alloca_once_value(builder, builder.load(s)) for s in self.initial] for _ in rows]
        for row in rows:
            for start in self.starts[:: CACHE_LINE // VECTOR_BYTES]:
                emit_prefetch(builder, builder.gep(self.look_up(op.out, op.out_rows, row), [start]))

        with rolled_loop(builder, op.depth) as k:
            right = self.load_row(builder.gep(op.panel, [builder.mul(k, op.panel_step)]), whole=True)
            offset = builder.load(builder.gep(op.a_depths, [k]))
            for source, row_sums in zip(sources, sums, strict=True):
                address = builder.gep(source, [offset])
                if self.lanewise:
                    left = self.load_row(address)
                else:
                    left = [emit_splat(builder, builder.load(address), self.vector.count)] * len(right)
                for x, y, total in zip(left, right, row_sums, strict=True):
                    builder.store(emit_fma(builder, x, y, builder.load(total)), total)
            # If `a` lies column by column, as in a weight gradient, this is what later tiles will read.
            emit_prefetch(
                builder, builder.gep(address, [_WORD(CACHE_LINE // VECTOR_BYTES * self.vector.count)])
            )

        with builder.if_then(builder.icmp_signed("!=", op.accumulate, _WORD(0))):
            for row, row_sums in zip(rows, sums, strict=True):
                earlier = self.load_row(self.look_up(op.out, op.out_rows, row))
                for value, total in zip(earlier, row_sums, strict=True):
                    builder.store(builder.fadd(value, builder.load(total)), total)
        for row, row_sums in zip(rows, sums, strict=True):
            target = self.look_up(op.out, op.out_rows, row)
            for start, count, total in zip(self.starts, self.counts, row_sums, strict=True):
                emit_store(builder, builder.gep(target, [start]), builder.load(total), count)

    def all_rows(self, heights: tuple[int, ...]) -> None:
        """Cover the rows with tiles: of each height, for as long as the next lower one would not finish."""
        builder = self.builder
        done = cgutils.alloca_once_value(builder, _WORD(0))
        for height, lower in zip(heights, (*heights[1:], 0), strict=True):
            end = builder.sub(self.operands.rows, _WORD(lower))
            with cgutils.for_range_slice(builder, builder.load(done), end, _WORD(height)) as (row, _):
                self.tile(row, height)
                builder.store(builder.add(row, _WORD(height)), done)


def emit_tile(name: str, description: tuple[str, bool]) -> ir.Module:
    """The function of `_Operands` for a dtype, lanewise or not."""
    dtype, lanewise = description
    element, tiles = (
        ir.FloatType() if dtype == "float32" else ir.DoubleType(),
        LANEWISE_TILE_ROWS if lanewise else TILE_ROWS,
    )
    vector, memory, table = (
        ir.VectorType(element, lane_count(np.dtype(dtype))),
        element.as_pointer(),
        _WORD.as_pointer(),
    )
    kinds = _Operands(memory, table, table, memory, _WORD, memory, table, _WORD, _WORD, _WORD, memory, _WORD)
    function = ir.Function(ir.Module(), ir.FunctionType(ir.VoidType(), kinds), name)
    builder, operands = ir.IRBuilder(function.append_basic_block()), _Operands(*function.args)
    for width in sorted(tiles):
        with builder.if_then(builder.icmp_signed("<=", operands.columns, _WORD(width * vector.count))):
            _TileEmitter(builder, operands, vector, width, lanewise).all_rows(tiles[width])
            builder.ret_void()
    builder.ret_void()
    return function.module


def _link(name: str, description: tuple[str, bool]) -> None:
    binding.add_symbol(name, address_of(emit_tile, description))


def _define(lanewise: bool) -> Any:
    """The tile is compiled once, apart from the kernels that call it. They find it by name."""

    def codegen(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> None:
        dtype = signature.args[0][0].dtype.name
        name = f"numbagrad.{'lanewise_' * lanewise}tile.{dtype}"
        link = functools.partial(_link, name, (dtype, lanewise))
        link()
        context.active_code_library._reload_init.add(link)  # numba runs these before it loads cached code
        emit_call(builder, name, ir.VoidType(), *cgutils.unpack_tuple(builder, args[0]))

    return intrinsic(lambda typing, operands: (types.void(operands), codegen))


# Both take one tuple, with the fields of `_Operands`, and multiply all the rows by one panel.
multiply, multiply_lanewise = _define(lanewise=False), _define(lanewise=True)

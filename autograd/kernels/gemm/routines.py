"""A product and a copy of blocks with any strides, for emitted kernels to call. Each is compiled once."""

import functools
from typing import NamedTuple

import numpy as np
from llvmlite import ir

from autograd.kernels.gemm.tile import emit_tile
from autograd.kernels.gemm.tuning import MAX_DEPTH, MAX_VECTORS
from autograd.kernels.runtime.machine_code import address_of
from autograd.kernels.vectors.emit import WORD, emit_transposed
from autograd.kernels.vectors.lanes import BOOL, FLOAT64, Lanes, select
from autograd.kernels.vectors.target import lane_count
from autograd.kernels.vectors.words import INT64, Matrix, Word, each, function_of_words


class Routines(NamedTuple):
    """Their addresses, as numbers in a plan and as words in a kernel."""

    tile: Word
    product: Word
    copy: Word
    copy_of_bools: Word

    def multiply(
        self, a: Matrix, b: Matrix, out: Matrix, shape: tuple[Word | int, Word, Word], adds: bool = False
    ) -> None:
        """`out = a @ b`, or `+=`, for (rows, depth, columns). The rows of `b` must be whole vectors."""
        self.product.call(self.tile, *a[1:], *b[1:3], *out[1:3], *shape, int(adds))

    def pack(
        self, source: Matrix, target: Matrix, rows: Word | int, columns: Word, factor: Word | float = 1.0
    ) -> None:
        """`target = source * factor`, filled up to whole vectors. True becomes 0, and False -inf."""
        self._copy(source, target, rows, columns, columns.rounded_up(lane_count(target.dtype)), factor)

    def unpack(
        self, source: Matrix, target: Matrix, rows: Word | int, columns: Word, factor: Word | float = 1.0
    ) -> None:
        """`target = source * factor`, and nothing beyond."""
        self._copy(source, target, rows, columns, columns, factor)

    def _copy(
        self,
        source: Matrix,
        target: Matrix,
        rows: Word | int,
        columns: Word,
        written: Word,
        factor: Word | float,
    ) -> None:
        bits = factor if isinstance(factor, Word) else as_word(factor)
        routine = self.copy_of_bools if source.dtype == BOOL else self.copy
        routine.call(*source[1:], *target[1:3], rows, columns, written, bits)


def as_word(number: float) -> int:
    """The bits of a float64."""
    return int(np.float64(number).view(INT64))


@functools.cache
def addresses(dtype: np.dtype, copies_bools: bool) -> tuple[int, ...]:
    """The fields of `Routines`."""
    return (
        address_of(emit_tile, (dtype.name, False)),
        address_of(_emit_product, dtype.name),
        address_of(_emit_copy, (dtype.name, dtype.name)),
        address_of(_emit_copy, (BOOL.name, dtype.name)) if copies_bools else 0,
    )


def _emit_product(name: str, dtype_name: str) -> ir.Module:
    builder, (tile, *words, rows, depth, columns, adds) = function_of_words(name, 12)
    dtype, lanes = np.dtype(dtype_name), lane_count(INT64)
    a, b, out = Matrix(dtype, *words[:3]), Matrix(dtype, *words[3:5]), Matrix(dtype, *words[5:])
    tables = [Word(builder, builder.ptrtoint(builder.alloca(WORD, MAX_DEPTH), WORD)) for _ in range(3)]
    for table, step, count in zip(tables, (*a[2:], out.row_step), (rows, depth, rows), strict=True):
        with each(0, count.at_most(MAX_DEPTH), lanes) as i:
            Matrix(INT64, table, 0).at(0, i).store(i.ramp(lanes) * step.spread(lanes))  # type: ignore[union-attr]
    widest = MAX_VECTORS * lane_count(dtype)
    with each(0, columns, widest) as c, each(0, depth, MAX_DEPTH) as k, each(0, rows, MAX_DEPTH) as r:
        shape = (rows - r).at_most(MAX_DEPTH), (depth - k).at_most(MAX_DEPTH), (columns - c).at_most(widest)
        left, right = (a.at(r, k).address, *tables[:2]), b.at(k, c)[1:3]
        tile.call(*left, *right, out.at(r, c).address, tables[2], *shape, 0, adds + k)
    builder.ret_void()
    return builder.module


def _emit_copy(name: str, dtype_names: tuple[str, str]) -> ir.Module:
    builder, (*words, rows, columns, written, bits) = function_of_words(name, 9)
    source, target = (
        Matrix(np.dtype(dtype_names[0]), *words[:3]),
        Matrix(np.dtype(dtype_names[1]), *words[3:]),
    )
    lanes, factor = lane_count(target.dtype), bits.spread(1).view(FLOAT64).to(target.dtype)

    def read(corner: Matrix, width: int, count: Word | None = None) -> Lanes:
        x, times = corner.load(width, count), factor.spread(width)
        return select(x, times.like(0), -np.inf) if x.dtype == BOOL else x * times

    def turn(r: Word, c: Word, is_whole: bool) -> None:
        """In a ragged square, the lines past the end repeat the last one."""
        height, width = (None, None) if is_whole else (rows - r, written - c)
        across = [c + i if is_whole else (c + i).at_most(columns - 1) for i in range(lanes)]
        square = emit_transposed(builder, [read(source.at(r, i), lanes, height).value for i in across])
        for i in reversed(range(lanes)):
            row = r + i if is_whole else (r + i).at_most(rows - 1)
            target.at(row, c).store(Lanes(builder, square[i], target.dtype), width)

    with builder.if_then(words[2].equals(1)):
        with each(0, rows) as r, each(0, columns, lanes) as c:
            target.at(r, c).store(read(source.at(r, c), lanes, columns - c), written - c)
        builder.ret_void()
    with builder.if_then(words[2].equals(0)):
        with each(0, rows) as r, each(0, columns, lanes) as c:
            target.at(r, c).store(read(source.at(r), 1).spread(lanes), written - c)
        builder.ret_void()
    with builder.if_then(words[1].equals(1)):
        with each(0, columns, lanes) as c, each(0, rows, lanes) as r:
            side = (rows - r).at_most(columns - c)
            with builder.if_else(side >= lanes) as branches:
                for branch, is_whole in zip(branches, (True, False), strict=True):
                    with branch:
                        turn(r, c, is_whole)
        builder.ret_void()
    with each(0, rows) as r, each(0, written) as c:
        target.at(r, c).store(read(source.at(r, c.at_most(columns - 1)), 1))
    builder.ret_void()
    return builder.module

"""The steps of Gaussian elimination, which the factorizations and the solver share.

A matrix is worked on in panels of BLOCK columns, whose rows are `pitch` apart and end on a whole vector.
Nearly all the arithmetic is one product: the rows below a finished block lose their multiples of it. The
register tile only adds, so a finished block is kept negated, on the stack.
"""

from autograd.kernels.gemm.packing import copy_block
from autograd.kernels.gemm.tile import multiply
from autograd.kernels.gemm.tuning import MAX_VECTORS
from autograd.kernels.runtime.addressing import CACHE_LINE, Pointer, pointer
from autograd.kernels.runtime.compiler import helper
from autograd.kernels.vectors.simd import first_lanes, fma, lanes, load, select, store

BLOCK = 64
_ROWS = 96  # for one call of the tile: a multiple of all its heights
_GROUP = 8  # rows that are substituted one by one, between calls of the tile
GAP = 256  # elements between two threads' scratch, so that neither prefetches the other's
TABLES = 2 * _ROWS + BLOCK

# Where the multipliers are: the tile's tables of offsets, their steps (row, column), and the panel's pitch.
Access = tuple[Pointer, int, int, int]


@helper
def whole_vectors(like: Pointer, count: int) -> int:
    """`count`, rounded up."""
    return (count + lanes(like) - 1) & -lanes(like)


@helper
def own_scratch(zero: float, scratch: int, thread: int, room: int) -> Pointer:
    """A thread's part of scratch that has `room` + GAP elements for each. It starts on a cache line."""
    return pointer(zero, (scratch + CACHE_LINE - 1) & -CACHE_LINE) + thread * (room + GAP)


@helper
def prepare_access(tables: Pointer, row_step: int, column_step: int, pitch: int, size: int) -> Access:
    """Fill `tables`, which has room for TABLES offsets, for matrices of `size` rows."""
    for i in range(min(size, _ROWS)):
        tables[i], tables[_ROWS + i] = i * row_step, i * pitch
    for i in range(min(size, BLOCK)):
        tables[2 * _ROWS + i] = i * column_step
    return tables, row_step, column_step, pitch


@helper
def add_product(x: Pointer, left: Pointer, block: Pointer, sizes: tuple, access: Access) -> None:
    """`x += left @ block`, for sizes of (rows, depth, columns)."""
    (rows, depth, columns), (tables, row_step, _, pitch) = sizes, access
    widest, no_bias = MAX_VECTORS * lanes(x), pointer(x[0], 0)
    for row in range(0, rows, _ROWS):
        for column in range(0, columns, widest):
            shape = min(_ROWS, rows - row), depth, min(widest, columns - column)
            factors = left + row * row_step, tables, tables + 2 * _ROWS, block + column, BLOCK
            multiply((*factors, x + (row * pitch + column), tables + _ROWS, *shape, no_bias, 1))


@helper
def substitute(
    x: Pointer, lower: Pointer, block: Pointer, sizes: tuple, divides: bool, access: Access
) -> None:
    """Solve for the top rows of `x` with the triangle at `lower`, and eliminate them from the rows below.

    `sizes` is (all the rows, the top rows, columns). Unless it `divides`, the diagonal counts as ones.
    """
    (rows, top, columns), (_, row_step, column_step, pitch) = sizes, access
    first = 0
    while first < rows:
        end = min(first + _GROUP, top) if first < top else rows
        if first:
            add_product(
                x + first * pitch, lower + first * row_step, block, (end - first, first, columns), access
            )
        for row in range(first, min(end, top)):
            multipliers = lower + row * row_step
            for column in range(0, columns, lanes(x)):
                value = load(x, row * pitch + column)
                for k in range(first, row):
                    value = fma(multipliers[k * column_step], load(block, k * BLOCK + column), value)
                if divides:
                    value = value / multipliers[row * column_step]
                store(x, row * pitch + column, value)
                store(block, row * BLOCK + column, -value)
        first = end


@helper
def transpose(source: Pointer, target: Pointer, pitch: int, rows: int, columns: int) -> None:
    """Fill so many rows and columns of `target`, up to a whole vector."""
    copy_block(source, (1, pitch), target, pitch, rows, columns, whole_vectors(source, columns))


@helper
def eliminate_column(strip: Pointer, pitch: int, sizes: tuple, j: int, pivot: float, row: tuple) -> None:
    """Divide column `j` below its `pivot`, and take its multiples from the later columns.

    The strip has `sizes` of (rows, columns), no more columns than lanes, and lies column by column. `row` is
    the pivot's row, as a pointer and a step.
    """
    (rows, columns), (factors, step) = sizes, row
    for i in range(0, rows, lanes(strip)):
        above, column = first_lanes(strip, 0 if i else j + 1), load(strip, j * pitch + i)
        multipliers = column / pivot
        store(strip, j * pitch + i, select(above, column, multipliers))
        for k in range(j + 1, columns):
            value = load(strip, k * pitch + i)
            store(strip, k * pitch + i, select(above, value, fma(-multipliers, factors[k * step], value)))


@helper
def swap_rows(x: Pointer, pitch: int, row: int, other: int, columns: int) -> None:
    """Exchange two rows of a panel."""
    for column in range(0, columns if row != other else 0, lanes(x)):
        first, second = load(x, row * pitch + column), load(x, other * pitch + column)
        store(x, row * pitch + column, second)
        store(x, other * pitch + column, first)

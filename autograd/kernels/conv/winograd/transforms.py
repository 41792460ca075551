"""The transforms of Winograd's minimal filtering, from their matrices to vector code.

F(m, r) gets m outputs of a filter with r taps from m + r - 1 multiplications, by evaluating polynomials at
that many points, multiplying, and interpolating. In two dimensions, for a window d and a filter g:

    y  = Aᵀ [(Bᵀ d B) * (G g Gᵀ)] A            dg = Gᵀ [(Bᵀ d B) * (A dy Aᵀ)] G

Each transform is applied to a square of pixels, and works on a vector of channels at a time.
"""

import enum
import functools
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import from_dtype, types
from numba.core import cgutils
from numba.extending import intrinsic
from numpy.polynomial.polynomial import polyfromroots

from autograd.kernels.gemm.tuning import MAX_VECTORS
from autograd.kernels.runtime.compiler import callback
from autograd.kernels.vectors.simd import emit_fma, emit_load, emit_splat, emit_store, vector_of

_WORD = cgutils.intp_t


class Role(enum.IntEnum):
    """What is transformed. The first three go into Winograd's domain, and the last two come out of it."""

    INPUT = 0
    WEIGHT = 1
    OUTPUT_GRAD = 2
    OUTPUT = 3
    WEIGHT_GRAD = 4


class Filtering(NamedTuple):
    """F(outputs, taps), on the points 0, then plus and minus each of `points`, then infinity."""

    outputs: int
    taps: int
    points: tuple[float, ...]

    @property
    def size(self) -> int:
        """The side of an input window, and of a square in Winograd's domain."""
        return self.outputs + self.taps - 1

    def matrix(self, role: Role) -> np.ndarray:
        """Bᵀ, G or A: each has a row for every point."""
        finite = np.array([0, *(sign * point for point in self.points for sign in (1, -1))])
        others = [np.delete(finite, i) for i in range(len(finite))]
        if role == Role.INPUT:
            return np.array(
                [*(np.append(polyfromroots(roots), 0) for roots in others), polyfromroots(finite)]
            )
        is_weight = role in (Role.WEIGHT, Role.WEIGHT_GRAD)
        powers = np.vander(finite, self.taps if is_weight else self.outputs, increasing=True)
        if is_weight:
            powers /= np.prod(finite[:, None] - others, axis=1, keepdims=True)
        return np.vstack([powers, np.eye(powers.shape[1])[-1]])


# 5/8 and 3/2 round about four times less than the usual 1 and 2, and are still exact in binary.
# Eight points would save more, but round too much for float32.
_SIX_POINTS = 0.625, 1.5
FILTERINGS = (
    Filtering(2, 3, (1.0,)),
    Filtering(4, 3, _SIX_POINTS),
    Filtering(3, 4, _SIX_POINTS),
    Filtering(2, 5, _SIX_POINTS),
)


class _Arithmetic:
    """Emits products of a matrix and a list of vectors. The rows of the points p and -p differ only in the
    signs of their odd columns, which halves the work."""

    def __init__(self, builder: ir.IRBuilder, matrix: np.ndarray) -> None:
        self.builder, self.matrix = builder, matrix
        self.pairs = range(1, len(matrix) - 1, 2)

    def dot(self, factors: Any, values: list[ir.Value]) -> ir.Value:
        terms = [(float(f), value) for f, value in zip(factors, values, strict=True) if f]
        (factor, total), *rest = sorted(terms, key=lambda term: term[0] != 1)
        if factor != 1:
            total = self.builder.fmul(self.constant(factor, total), total)
        for factor, value in rest:
            total = emit_fma(self.builder, self.constant(factor, value), value, total)
        return total

    def constant(self, value: float, like: ir.Value) -> ir.Value:
        return emit_splat(self.builder, like.type.element(value), like.type.count)

    def evaluate(self, values: list[ir.Value]) -> list[ir.Value]:
        """matrix @ values"""
        result = [self.dot(self.matrix[0], values)]
        for row in self.matrix[self.pairs]:
            scale = next(factor for factor in row[1::2][::-1] if factor)
            even, odd = self.dot(row[::2], values[::2]), self.dot(row[1::2] / scale, values[1::2])
            result += [self.dot([1, sign * scale], [even, odd]) for sign in (1, -1)]
        return [*result, self.dot(self.matrix[-1], values)]

    def interpolate(self, values: list[ir.Value]) -> list[ir.Value]:
        """matrix.T @ values"""
        by_parity = [
            [values[0], *(combine(values[p], values[p + 1]) for p in self.pairs), values[-1]]
            for combine in (self.builder.fadd, self.builder.fsub)
        ]
        columns = self.matrix[[0, *self.pairs, -1]].T
        return [self.dot(column, by_parity[k % 2]) for k, column in enumerate(columns)]


class _Window(NamedTuple):
    """The arguments of `transform` after the role, as LLVM values."""

    corner: ir.Value
    row_step: ir.Value
    column_step: ir.Value
    dilation: ir.Value
    y: ir.Value  # where the corner is: pixels outside the image are read as zero, and not written
    x: ir.Value
    height: ir.Value
    width: ir.Value
    planes: ir.Value  # the first of the planes, one for each pair of points
    plane_step: ir.Value
    channels: ir.Value  # at most a panel's
    bias: ir.Value  # for the way out; may be a null pointer


def _pixel_addresses(builder: ir.IRBuilder, window: _Window, side: int, outside: ir.Value) -> list[list[Any]]:
    distances = [builder.mul(_WORD(i), window.dilation) for i in range(side)]

    def along(start: ir.Value, size: ir.Value, step: ir.Value) -> list[tuple[ir.Value, ir.Value]]:
        is_inside = (builder.icmp_unsigned("<", builder.add(start, i), size) for i in distances)
        return list(zip(is_inside, (builder.mul(i, step) for i in distances), strict=True))

    rows = along(window.y, window.height, window.row_step)
    columns = along(window.x, window.width, window.column_step)
    return [
        [
            builder.select(builder.and_(y_in, x_in), builder.gep(window.corner, [builder.add(y, x)]), outside)
            for x_in, x in columns
        ]
        for y_in, y in rows
    ]


def _emit_transform(builder: ir.IRBuilder, matrix: Any, inward: bool, vector: Any, window: _Window) -> Any:
    """Returns whether inf or NaN came out of Winograd's domain."""
    (size, side), arithmetic = matrix.shape, _Arithmetic(builder, matrix)
    panel = ir.ArrayType(vector, MAX_VECTORS)
    zeros = builder.bitcast(cgutils.global_constant(builder, "zeros", panel(None)), window.corner.type)
    outside = zeros if inward else builder.bitcast(cgutils.alloca_once(builder, panel), zeros.type)
    bias = builder.select(cgutils.is_null(builder, window.bias), zeros, window.bias)
    pixels = _pixel_addresses(builder, window, side, outside)
    spoilt = cgutils.alloca_once_value(builder, vector(None))

    with cgutils.for_range_slice(builder, _WORD(0), window.channels, _WORD(vector.count)) as (channel, _):
        count, first_plane = builder.sub(window.channels, channel), builder.gep(window.planes, [channel])

        def plane(i: int, j: int) -> ir.Value:
            return builder.gep(first_plane, [builder.mul(_WORD(i * size + j), window.plane_step)])

        def read(pixel: ir.Value) -> ir.Value:
            return emit_load(builder, builder.gep(pixel, [channel]), vector, count)

        if inward:
            half = [arithmetic.evaluate([read(pixel) for pixel in row]) for row in pixels]
            for j, column in enumerate(zip(*half, strict=True)):
                for i, value in enumerate(arithmetic.evaluate(list(column))):
                    emit_store(builder, plane(i, j), value)
        else:
            columns = ([emit_load(builder, plane(i, j), vector) for i in range(size)] for j in range(size))
            half, shift = [arithmetic.interpolate(column) for column in columns], read(bias)
            for addresses, row in zip(pixels, zip(*half, strict=True), strict=True):
                values = arithmetic.interpolate(list(row))
                for address, value in zip(addresses, values, strict=True):
                    emit_store(builder, builder.gep(address, [channel]), builder.fadd(value, shift), count)
                total = functools.reduce(builder.fadd, values)  # times zero it is zero, or else NaN
                builder.store(emit_fma(builder, total, vector(None), builder.load(spoilt)), spoilt)

    lanes = builder.fcmp_unordered("uno", builder.load(spoilt), vector(None))
    return cgutils.is_not_null(builder, builder.bitcast(lanes, ir.IntType(vector.count)))


@intrinsic(prefer_literal=True)
def _inline_transform(typing: Any, number: Any, role: Any, window: Any) -> Any:
    """The transform of `FILTERINGS[number]` for a role. Both are constants."""
    matrix = FILTERINGS[number.literal_value].matrix(role.literal_value)
    inward = role.literal_value < Role.OUTPUT

    def codegen(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> ir.Value:
        vector, values = context.get_value_type(vector_of(window[0])), cgutils.unpack_tuple(builder, args[2])
        return _emit_transform(builder, matrix, inward, vector, _Window(*values))

    return types.boolean(number, role, window), codegen


@functools.cache
def compile_transform(filtering: Filtering, role: Role, dtype: np.dtype) -> int:
    """The address of one transform's code. Each is compiled when a convolution first needs it."""
    number, step, memory = FILTERINGS.index(filtering), int(role), types.CPointer(from_dtype(dtype))
    window = types.Tuple([memory, *[types.intp] * 7, memory, types.intp, types.intp, memory])

    def transform_square(arguments: Any) -> bool:
        return _inline_transform(number, step, arguments[0])

    return callback(types.intp(types.CPointer(window)))(transform_square)()


@intrinsic
def transform(typing: Any, address: Any, window: Any) -> Any:
    """Run the transform at `address` on one square, given a tuple with the fields of `_Window`.

    Returns whether inf or NaN came out of Winograd's domain.
    """

    def codegen(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> ir.Value:
        arguments = cgutils.alloca_once_value(builder, args[1])
        function = builder.inttoptr(args[0], ir.FunctionType(_WORD, [arguments.type]).as_pointer())
        return cgutils.is_not_null(builder, builder.call(function, [arguments]))

    return types.boolean(types.intp, window), codegen

"""The transforms of Winograd's minimal filtering, from their matrices to vector code.

F(m, r) gets m outputs of a filter with r taps from m + r - 1 multiplications, by evaluating polynomials at
that many points, multiplying, and interpolating. In two dimensions, for a window d and a filter g:

    y  = Aᵀ [(Bᵀ d B) * (G g Gᵀ)] A            dg = Gᵀ [(Bᵀ d B) * (A dy Aᵀ)] G

Each transform is applied to a square of pixels, and works on a vector of channels at a time. On the way in
it also writes the square's sum of squares, to one more plane. On the way out it judges the outputs by those.
"""

import contextlib
import enum
import functools
import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import from_dtype, types
from numba.core import cgutils
from numba.extending import intrinsic
from numpy.polynomial.polynomial import polyfromroots

from autograd.kernels.conv.winograd.doubts import Judge, Least, Squares, emit_any, emit_squared_size
from autograd.kernels.gemm.tuning import MAX_VECTORS
from autograd.kernels.runtime.compiler import callback
from autograd.kernels.vectors.emit import rolled_loop
from autograd.kernels.vectors.simd import emit_call, emit_fma, emit_load, emit_splat, emit_store, vector_of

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

    def gain(self, role: Role) -> float:
        """How much larger random products are in Winograd's domain than outside, on the way to a role."""
        other = Role.WEIGHT if role == Role.OUTPUT else Role.OUTPUT_GRAD
        return float((self.matrix(Role.INPUT) ** 2).mean(1) @ (self.matrix(other) ** 2).mean(1))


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
    ahead: ir.Value  # how far on the pixels of the next square lie, which are prefetched meanwhile
    planes: ir.Value  # the first of the planes, one for each pair of points
    plane_step: ir.Value
    channels: ir.Value  # at most a panel's
    bias: ir.Value  # this and the rest are for the way out; may be a null pointer
    row_size: ir.Value  # squared
    column_sizes: ir.Value  # squared
    sizes: (
        ir.Value
    )  # unless null, the outputs are partial sums: their squared size goes here, for a later judge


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


class _Transform:
    """Emits the transform of one square."""

    def __init__(
        self, builder: ir.IRBuilder, matrix: np.ndarray, vector: ir.VectorType, window: _Window
    ) -> None:
        self.builder, self.vector, self.window = builder, vector, window
        (self.size, self.side), self.arithmetic = matrix.shape, _Arithmetic(builder, matrix)
        self.panel = ir.ArrayType(vector, MAX_VECTORS)
        self.zeros = builder.bitcast(
            cgutils.global_constant(builder, "zeros", self.panel(None)), window.corner.type
        )

    @contextlib.contextmanager
    def each_vector(self) -> Iterator[None]:
        channels = self.window.channels
        with cgutils.for_range_slice(self.builder, _WORD(0), channels, _WORD(self.vector.count)) as (
            self.channel,
            _,
        ):
            self.count = self.builder.sub(channels, self.channel)
            yield

    def plane(self, i: int, j: int) -> ir.Value:
        first = self.builder.gep(self.window.planes, [self.channel])
        return self.builder.gep(first, [self.builder.mul(_WORD(i * self.size + j), self.window.plane_step)])

    def read(self, pixel: ir.Value) -> ir.Value:
        return emit_load(self.builder, self.builder.gep(pixel, [self.channel]), self.vector, self.count)

    def write(self, pixel: ir.Value, value: ir.Value) -> None:
        emit_store(self.builder, self.builder.gep(pixel, [self.channel]), value, self.count)

    def prefetched(self, pixel: ir.Value) -> ir.Value:
        """A pixel, after asking for its counterpart in the next square."""
        later = self.builder.gep(self.builder.gep(pixel, [self.channel]), [self.window.ahead])
        to_read, nearest_cache, as_data = map(ir.IntType(32), (0, 3, 1))
        line = self.builder.bitcast(later, cgutils.voidptr_t)
        emit_call(self.builder, "llvm.prefetch.p0", ir.VoidType(), line, to_read, nearest_cache, as_data)
        return pixel

    def inward(self) -> None:
        builder, pixels = self.builder, _pixel_addresses(self.builder, self.window, self.side, self.zeros)
        with self.each_vector():
            squares = Squares(builder, self.vector)
            half = [
                self.arithmetic.evaluate([squares.add(self.read(self.prefetched(pixel))) for pixel in row])
                for row in pixels
            ]
            emit_store(builder, self.plane(self.size, 0), squares.bound())
            for j, column in enumerate(zip(*half, strict=True)):
                for i, value in enumerate(self.arithmetic.evaluate(list(column))):
                    emit_store(builder, self.plane(i, j), value)

    def outward(self, gain: float, has_bias: bool) -> ir.Value:
        """Returns the pixels in doubt."""
        builder, window, vector, points = self.builder, self.window, self.vector, range(self.size)
        outside = builder.bitcast(cgutils.alloca_once(builder, self.panel), self.zeros.type)
        bias = builder.select(cgutils.is_null(builder, window.bias), self.zeros, window.bias)
        pixels = [pixel for row in _pixel_addresses(builder, window, self.side, outside) for pixel in row]
        addresses, values = (cgutils.alloca_once(builder, kind, len(pixels)) for kind in (bias.type, vector))
        for k, pixel in enumerate(pixels):
            builder.store(pixel, builder.gep(addresses, [_WORD(k)]))
        in_doubt = cgutils.alloca_once_value(builder, _WORD(0))

        with self.each_vector():
            squares, plain, shifted = Squares(builder, vector), Least(builder, vector), Least(builder, vector)
            columns = (
                [squares.add(emit_load(builder, self.plane(i, j), vector)) for i in points] for j in points
            )
            half, shift = [self.arithmetic.interpolate(column) for column in columns], self.read(bias)
            row_size = emit_splat(builder, builder.load(window.row_size), vector.count)
            square = emit_squared_size(
                builder, row_size, self.read(window.column_sizes), squares.total(), gain
            )
            rows = (self.arithmetic.interpolate(list(row)) for row in zip(*half, strict=True))
            for k, value in enumerate(itertools.chain.from_iterable(rows)):
                builder.store(plain.add(value), builder.gep(values, [_WORD(k)]))
                self.write(
                    self.prefetched(pixels[k]), shifted.add(builder.fadd(value, shift)) if has_bias else value
                )

            with builder.if_else(cgutils.is_null(builder, window.sizes)) as (if_final, if_partial):
                with if_partial:
                    self.write(window.sizes, square)
                with if_final:
                    judge = Judge(builder, square)
                    with (
                        builder.if_then(judge.may_doubt(plain, shifted), likely=False),
                        rolled_loop(builder, _WORD(len(pixels))) as k,
                    ):
                        value, pixel = (
                            builder.load(builder.gep(table, [k])) for table in (values, addresses)
                        )
                        result = builder.fadd(value, shift)
                        doubts = judge.doubts(value, result)
                        self.write(pixel, judge.spoilt(doubts, result))
                        bit = builder.shl(builder.zext(emit_any(builder, doubts), _WORD), k)
                        builder.store(builder.or_(builder.load(in_doubt), bit), in_doubt)
        return builder.load(in_doubt)


@intrinsic(prefer_literal=True)
def _inline_transform(typing: Any, number: Any, role: Any, window: Any) -> Any:
    """The transform of `FILTERINGS[number]` for a role. Both are constants."""

    def codegen(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> ir.Value:
        vector, values = context.get_value_type(vector_of(window[0])), cgutils.unpack_tuple(builder, args[2])
        filtering, step = FILTERINGS[number.literal_value], Role(role.literal_value)
        emitter = _Transform(builder, filtering.matrix(step), vector, _Window(*values))
        if step >= Role.OUTPUT:
            return emitter.outward(filtering.gain(step), has_bias=step == Role.OUTPUT)
        emitter.inward()
        return _WORD(0)

    return types.intp(number, role, window), codegen


@functools.cache
def compile_transform(filtering: Filtering, role: Role, dtype: np.dtype) -> int:
    """The address of one transform's code. Each is compiled when a convolution first needs it."""
    number, step, memory = FILTERINGS.index(filtering), int(role), types.CPointer(from_dtype(dtype))
    window = types.Tuple([memory, *[types.intp] * 8, memory, types.intp, types.intp, *[memory] * 4])

    def transform_square(arguments: Any) -> int:
        return _inline_transform(number, step, arguments[0])

    return callback(types.intp(types.CPointer(window)))(transform_square)()


@intrinsic
def transform(typing: Any, address: Any, window: Any) -> Any:
    """Run the transform at `address` on one square, given a tuple with the fields of `_Window`.

    Returns the pixels in doubt, as bits in reading order.
    """

    def codegen(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> ir.Value:
        arguments = cgutils.alloca_once_value(builder, args[1])
        function = builder.inttoptr(args[0], ir.FunctionType(_WORD, [arguments.type]).as_pointer())
        return builder.call(function, [arguments])

    return types.intp(types.intp, window), codegen


@intrinsic
def call_at(typing: Any, address: Any, arguments: Any) -> Any:
    """Call an emitted function of words, given a tuple of integers and pointers."""

    def codegen(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> None:
        values = cgutils.unpack_tuple(builder, args[1])
        kind = ir.FunctionType(ir.VoidType(), [value.type for value in values])
        builder.call(builder.inttoptr(args[0], kind.as_pointer()), values)

    return types.void(types.intp, arguments), codegen

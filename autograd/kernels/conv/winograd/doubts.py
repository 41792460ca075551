"""Which of Winograd's outputs cannot be trusted.

The transforms give every output of a tile about the same absolute error: a few roundings of the tile's size.

    size² = (the tile's inputs)² * (the filter's largest channel)²

That is how far independent roundings wander. If the sums in Winograd's domain come out larger than that, then
their terms lean one way, and so may their roundings: the size is raised.

An output is in doubt if it is so near zero that the error might be its sign. So is every output of a pixel
that is faint in all channels: its window may be far smaller than the tile. Where the tile or the filter is
all zeros, the size is zero and the outputs are exact.

A doubtful output is replaced by inf, for `repair.py` to find, or by NaN if an operand may not be finite.
"""

import functools
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic

from autograd.kernels.vectors.simd import emit_call, emit_fma, emit_splat

# In units of the size. The largest errors are 5 epsilons for few channels, and 10 for hundreds.
_NEAR_ZERO_EPSILONS = 24
_LEANING = 8  # 256 equal channels have errors of 180 epsilons of their sums
_FAINT = 1 / 256  # the loudest output of an ordinary pixel is about 1/8


def _splat(builder: ir.IRBuilder, value: float, like: ir.Value) -> ir.Value:
    return emit_splat(builder, like.type.element(value), like.type.count)


def _limits(vector: ir.Value) -> np.finfo:
    return np.finfo(np.float32 if isinstance(vector.type.element, ir.FloatType) else np.float64)


def _apply(builder: ir.IRBuilder, function: str, x: ir.Value) -> ir.Value:
    return emit_call(builder, f"llvm.{function}.v{x.type.count}{x.type.element.intrinsic_name}", x.type, x)


def emit_any(builder: ir.IRBuilder, mask: ir.Value) -> ir.Value:
    """Whether any lane of a mask is set."""
    return cgutils.is_not_null(builder, builder.bitcast(mask, ir.IntType(mask.type.count)))


class Squares:
    """Emits the sum of the squares of some vectors."""

    def __init__(self, builder: ir.IRBuilder, vector: ir.VectorType) -> None:
        self.builder, self.parts = builder, [vector(None)] * 3  # several, so that none waits for the last
        width = 32 if isinstance(vector.element, ir.FloatType) else 64
        self.bits = ir.VectorType(ir.IntType(width), vector.count)(None)

    def add(self, value: ir.Value) -> ir.Value:
        """Count a vector in, and return it."""
        self.parts = [*self.parts[1:], emit_fma(self.builder, value, value, self.parts[0])]
        self.bits = self.builder.or_(self.bits, self.builder.bitcast(value, self.bits.type))
        return value

    def total(self) -> ir.Value:
        """The sum, in which small squares may have vanished."""
        return functools.reduce(self.builder.fadd, self.parts)

    def bound(self) -> ir.Value:
        """The sum, raised so that it is zero only in lanes that held nothing but zeros."""
        total = self.total()
        unsigned = self.builder.add(self.bits, self.bits)
        return _raised(self.builder, total, self.builder.icmp_unsigned("!=", unsigned, unsigned.type(None)))


def _raised(builder: ir.IRBuilder, square: ir.Value, where: ir.Value) -> ir.Value:
    tiny = _splat(builder, float(_limits(square).tiny), square)
    return builder.select(where, builder.fadd(square, tiny), square.type(None))


def emit_squared_size(
    builder: ir.IRBuilder, row: ir.Value, column: ir.Value, sums: ir.Value, gain: float
) -> ir.Value:
    """A tile's squared size, from those of its operands and of its sums. NaN if a sum is not finite."""
    square = builder.fmul(row, column)
    excess = builder.fsub(builder.fmul(sums, _splat(builder, gain**-2, sums)), square)
    excess = builder.select(builder.fcmp_ordered("<", excess, excess.type(None)), excess.type(None), excess)
    square = emit_fma(builder, excess, _splat(builder, _LEANING**2, excess), square)
    neither_is_blank = builder.and_(*(builder.fcmp_unordered("!=", x, x.type(None)) for x in (row, column)))
    return emit_fma(builder, sums, sums.type(None), _raised(builder, square, neither_is_blank))


class Least:
    """Emits the least magnitude among some vectors."""

    def __init__(self, builder: ir.IRBuilder, vector: ir.VectorType) -> None:
        self.builder, self.value = builder, _splat(builder, float("inf"), vector(None))

    def add(self, value: ir.Value) -> ir.Value:
        """Count a vector in, and return it."""
        magnitude = _apply(self.builder, "fabs", value)
        self.value = self.builder.select(
            self.builder.fcmp_ordered("<", magnitude, self.value), magnitude, self.value
        )
        return value


class Judge:
    """Emits the test of one tile's outputs, for a vector of channels."""

    def __init__(self, builder: ir.IRBuilder, squared_size: ir.Value) -> None:
        size = _apply(builder, "sqrt", squared_size)
        size = emit_fma(builder, size, size.type(None), size)  # inf becomes NaN, which nothing passes
        near_zero = _NEAR_ZERO_EPSILONS * float(_limits(size).eps)
        self.builder, self.spoiler = builder, builder.fadd(size, _splat(builder, float("inf"), size))
        self.near_zero, self.faint = (
            builder.fmul(size, _splat(builder, x, size)) for x in (near_zero, _FAINT)
        )

    def may_doubt(self, plain: Least, with_bias: Least) -> ir.Value:
        """A whole tile is cleared at once if no output is near zero, and one channel is never faint."""
        builder, zero = self.builder, self.faint.type(None)
        is_near_zero = builder.or_(
            *(builder.fcmp_unordered("<", x.value, self.near_zero) for x in (plain, with_bias))
        )
        is_loud, has_size = (
            emit_any(builder, builder.fcmp_ordered(">", *pair))
            for pair in ((plain.value, self.faint), (self.faint, zero))
        )
        return builder.or_(emit_any(builder, is_near_zero), builder.and_(has_size, builder.not_(is_loud)))

    def doubts(self, value: ir.Value, with_bias: ir.Value) -> ir.Value:
        """The mask of the doubtful lanes of one pixel."""
        builder = self.builder
        plain, shifted = (_apply(builder, "fabs", x) for x in (value, with_bias))
        is_loud = emit_any(builder, builder.fcmp_ordered(">", plain, self.faint))
        least = builder.select(is_loud, self.near_zero, self.faint)
        return builder.or_(*(builder.fcmp_unordered("<", x, least) for x in (plain, shifted)))

    def spoilt(self, doubts: ir.Value, value: ir.Value) -> ir.Value:
        """A vector whose doubtful lanes are not finite."""
        return self.builder.select(doubts, self.builder.fadd(value, self.spoiler), value)


@intrinsic
def judged(typing: Any, value: Any, squared_size: Any) -> Any:
    """A vector of one pixel's outputs, in which those in doubt are not finite."""

    def codegen(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> ir.Value:
        judge = Judge(builder, args[1])
        return judge.spoilt(judge.doubts(args[0], args[0]), args[0])

    return value(value, squared_size), codegen

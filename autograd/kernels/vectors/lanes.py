"""`Lanes`: an LLVM vector with a NumPy dtype and operators, so that code can be emitted as formulas.

Each operator is the one IEEE operation that NumPy does. A product and a sum fuse only where `fma` says so.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir

from autograd.kernels.vectors.emit import (
    WORD,
    emit_call,
    emit_fma,
    emit_loop,
    emit_splat,
    emit_variable,
    suffix,
)

BOOL, FLOAT32, FLOAT64 = np.dtype(np.bool_), np.dtype(np.float32), np.dtype(np.float64)


def element_type(dtype: np.dtype) -> ir.Type:
    """The LLVM type of one lane."""
    if dtype.kind == "f":
        return ir.FloatType() if dtype.itemsize == 4 else ir.DoubleType()
    return ir.IntType(1 if dtype.kind == "b" else 8 * dtype.itemsize)


def _operator(on_floats: str, on_integers: str, reflected: bool = False) -> Callable[[Lanes, Any], Lanes]:
    def apply(x: Lanes, y: Any) -> Lanes:
        emit = getattr(x.builder, on_floats if x.dtype.kind == "f" else on_integers)
        operands = x.value, x.like(y).value
        return x.holding(emit(*(operands[::-1] if reflected else operands)))

    return apply


def _comparison(symbol: str) -> Callable[[Lanes, Any], Any]:
    def compare(x: Lanes, y: Any) -> Lanes:
        on_floats = "fcmp_unordered" if symbol == "!=" else "fcmp_ordered"
        method = {"f": on_floats, "i": "icmp_signed"}.get(x.dtype.kind, "icmp_unsigned")
        return x.holding(getattr(x.builder, method)(symbol, x.value, x.like(y).value), BOOL)

    return compare


class Lanes:
    """A vector that is being computed. A number beside it stands for that number in every lane."""

    def __init__(self, builder: ir.IRBuilder, value: ir.Value, dtype: np.dtype) -> None:
        self.builder, self.value, self.dtype, self.count = builder, value, dtype, value.type.count

    def holding(self, value: ir.Value, dtype: np.dtype | None = None) -> Lanes:
        """Another vector, by default of the same dtype."""
        return Lanes(self.builder, value, self.dtype if dtype is None else dtype)

    def like(self, number: Any) -> Lanes:
        """A number in every lane. A vector stays as it is."""
        if isinstance(number, Lanes):
            return number
        element = self.value.type.element(float(number) if self.dtype.kind == "f" else int(number))
        return self.holding(self.value.type([element] * self.count))

    def spread(self, count: int) -> Lanes:
        """A vector of one lane, repeated in `count`. One that has that many stays as it is."""
        return self if self.count == count else self.holding(emit_splat(self.builder, self.first(), count))

    def first(self) -> ir.Value:
        """The first lane, as a scalar."""
        return self.builder.extract_element(self.value, WORD(0))

    __add__ = __radd__ = _operator("fadd", "add")
    __mul__ = __rmul__ = _operator("fmul", "mul")
    __sub__, __rsub__ = _operator("fsub", "sub"), _operator("fsub", "sub", reflected=True)
    __truediv__, __rtruediv__ = _operator("fdiv", ""), _operator("fdiv", "", reflected=True)
    __and__, __or__, __xor__ = _operator("", "and_"), _operator("", "or_"), _operator("", "xor")
    __lshift__ = _operator("", "shl")
    __lt__, __le__, __gt__, __ge__ = map(_comparison, ("<", "<=", ">", ">="))
    __eq__, __ne__ = _comparison("=="), _comparison("!=")  # type: ignore[assignment]

    def __rshift__(self, bits: Any) -> Lanes:
        return _operator("", "ashr" if self.dtype.kind == "i" else "lshr")(self, bits)

    def __neg__(self) -> Lanes:
        return self.holding(self.builder.fneg(self.value)) if self.dtype.kind == "f" else 0 - self

    def __invert__(self) -> Lanes:
        return self ^ (1 if self.dtype.kind == "b" else -1)

    def __abs__(self) -> Lanes:
        return self.call("fabs") if self.dtype.kind == "f" else select(self < 0, -self, self)

    def call(self, intrinsic: str, *others: Any) -> Lanes:
        """An LLVM intrinsic whose operands and result are all of this type, such as "sqrt"."""
        kind, operands = self.value.type, [self.like(other).value for other in others]
        return self.holding(
            emit_call(self.builder, f"llvm.{intrinsic}.{suffix(kind)}", kind, self.value, *operands)
        )

    def to(self, dtype: np.dtype) -> Lanes:
        """The values in another dtype, as `astype` gives them. A float must fit an integer."""
        old, kind = self.dtype, ir.VectorType(element_type(dtype), self.count)
        if dtype.kind == "b" != old.kind:
            return self != 0
        if kind == self.value.type:
            return self.holding(self.value, dtype)
        widens = dtype.itemsize >= old.itemsize
        if old.kind == "f":
            method = "fptosi" if dtype.kind != "f" else "fpext" if widens else "fptrunc"
        elif dtype.kind == "f":
            method = "sitofp" if old.kind == "i" else "uitofp"
        else:
            method = "trunc" if not widens else "sext" if old.kind == "i" else "zext"
        return self.holding(getattr(self.builder, method)(self.value, kind), dtype)

    def view(self, dtype: np.dtype) -> Lanes:
        """The same bits, read as another dtype of the same size."""
        kind = ir.VectorType(element_type(dtype), self.count)
        return self.holding(self.builder.bitcast(self.value, kind), dtype)

    def bits(self) -> Lanes:
        """The same bits, as signed integers."""
        return self.view(np.dtype(f"i{self.dtype.itemsize}"))


def select(mask: Lanes, x: Any, y: Any) -> Lanes:
    """`x` in the lanes where `mask` is true and `y` elsewhere. One of the two may be a number."""
    like = x if isinstance(x, Lanes) else y
    return like.holding(mask.builder.select(mask.value, like.like(x).value, like.like(y).value))


def fma(x: Lanes, y: Any, z: Any) -> Lanes:
    """`x * y + z`, rounded once where the CPU can."""
    return x.holding(emit_fma(x.builder, x.value, x.like(y).value, x.like(z).value))


def from_c(name: str, *operands: Lanes) -> Lanes:
    """A function of C's mathematics library, called for one lane at a time."""
    x = operands[0]
    builder, kind = x.builder, x.value.type
    name += "f" * (x.dtype == FLOAT32)
    result = emit_variable(builder, kind, x.value)
    with emit_loop(builder, WORD(0), WORD(x.count)) as lane:
        numbers = [builder.extract_element(operand.value, lane) for operand in operands]
        number = emit_call(builder, name, kind.element, *numbers)
        builder.store(builder.insert_element(builder.load(result), number, lane), result)
    return x.holding(builder.load(result))


def unless(rare: Lanes, usual: Lanes, otherwise: Callable[[], Lanes]) -> Lanes:
    """`select(rare, otherwise(), usual)`, which computes `otherwise` only if some lane needs it."""
    builder = rare.builder
    result, flags = emit_variable(builder, usual.value.type, usual.value), ir.IntType(rare.count)
    with builder.if_then(builder.icmp_unsigned("!=", builder.bitcast(rare.value, flags), flags(0)), False):
        builder.store(select(rare, otherwise(), usual).value, result)
    return usual.holding(builder.load(result))

"""SIMD without a C compiler: a vector type for numba kernels, lowered straight to LLVM vectors.

A vector fills one register of numba's target CPU. Operators work lane by lane, and a scalar beside a
vector is repeated in every lane, in the vector's dtype. NaN and inf keep their IEEE meaning.

    for i in range(0, n, lanes(x)):
        v = load(x, i, n - i)
        store(out, i, select(v > 0, v, 0.01 * v), n - i)

Memory is a flat contiguous array, or a pointer, and an offset in elements. Nothing checks bounds.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, overload, register_model, type_callable
from numba.np.numpy_support import as_dtype

from autograd.kernels.vectors.emit import (  # noqa: F401
    emit_call,
    emit_first_lanes,
    emit_fma,
    emit_load,
    emit_prefetch,
    emit_shuffle,
    emit_splat,
    emit_store,
    emit_transposed,
    suffix,
)
from autograd.kernels.vectors.lanes import Lanes
from autograd.kernels.vectors.target import REGISTERS, VECTOR_BYTES, lane_count  # noqa: F401

_I32 = ir.IntType(32)
_CONTRACT = ("contract",)  # lets a multiply and an add fuse, and nothing else


class Vector(types.Type):
    """The numba type of a vector. A comparison gives a mask: a vector of booleans."""

    def __init__(self, dtype: types.Type, count: int) -> None:
        self.dtype, self.count = dtype, count
        super().__init__(name=f"Vector({dtype} x {count})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Vector) -> None:
        element = manager.lookup(kind.dtype).get_value_type()
        super().__init__(manager, kind, ir.VectorType(element, kind.count))


def vector_of(like: types.Type) -> Vector:
    """The vector type that goes with a vector or array type."""
    return like if isinstance(like, Vector) else Vector(like.dtype, VECTOR_BYTES * 8 // like.dtype.bitwidth)


def _cast(
    context: Any, builder: ir.IRBuilder, value: ir.Value, source: types.Type, target: Vector
) -> ir.Value:
    """Turn a scalar, or a vector with as many lanes, into a vector of type `target`."""
    if not isinstance(source, Vector):
        return emit_splat(builder, context.cast(builder, value, source, target.dtype), target.count)
    old, new, result = source.dtype, target.dtype, context.get_value_type(target)
    if old == new:
        return value
    if isinstance(new, types.Integer):
        return (builder.fptosi if new.signed else builder.fptoui)(value, result)
    if isinstance(old, types.Float):
        return (builder.fpext if new.bitwidth > old.bitwidth else builder.fptrunc)(value, result)
    return (builder.sitofp if getattr(old, "signed", False) else builder.uitofp)(value, result)


def emit_address(
    context: Any, builder: ir.IRBuilder, kind: types.Type, memory: ir.Value, offset: ir.Value
) -> Any:
    """The address of one element of a flat array, or of what a pointer points to."""
    is_array = isinstance(kind, types.Array)
    return builder.gep(
        context.make_array(kind)(context, builder, memory).data if is_array else memory, [offset]
    )


def _count_type(count: Any) -> types.Type:
    return types.intp if isinstance(count, types.Integer) else types.none


# Memory.


@intrinsic
def lanes(typing: Any, like: Any) -> Any:
    """The number of lanes in a vector of an array's dtype: a constant."""
    return types.intp(like), lambda *_: cgutils.intp_t(vector_of(like).count)


def _typed_load(result: Vector, array: types.Array, count: Any, *like: types.Type) -> Any:
    stored = Vector(array.dtype, result.count)

    def codegen(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> ir.Value:
        memory, offset, limit = args[-3:]
        address = emit_address(context, builder, array, memory, offset)
        limit = limit if signature.args[-1] == types.intp else None
        value = emit_load(builder, address, context.get_value_type(stored), limit)
        return _cast(context, builder, value, stored, result)

    return result(*like, array, types.intp, _count_type(count)), codegen


@intrinsic
def load(typing: Any, array: Any, offset: Any, count: Any = None) -> Any:
    """The vector at `array[offset]`. With `count`, lanes from `count` on are zero and are not read."""
    return _typed_load(vector_of(array), array, count)


@intrinsic
def load_as(typing: Any, like: Any, array: Any, offset: Any, count: Any = None) -> Any:
    """`load` from an array of any float or integer dtype, converted to the vector type of `like`."""
    return _typed_load(vector_of(like), array, count, like)


@intrinsic
def store(typing: Any, array: Any, offset: Any, value: Any, count: Any = None) -> Any:
    """Write a vector, or its first `count` lanes, at `array[offset]`, converted to the array's dtype."""

    def codegen(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> None:
        converted = _cast(context, builder, args[2], value, Vector(array.dtype, value.count))
        limit = args[3] if signature.args[3] == types.intp else None
        emit_store(builder, emit_address(context, builder, array, args[0], args[1]), converted, limit)

    return types.void(array, types.intp, value, _count_type(count)), codegen


@intrinsic
def prefetch(typing: Any, array: Any, offset: Any) -> Any:
    """Start to load `array[offset]`, in a loop that jumps too much for the CPU to guess. Never faults."""

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> None:
        emit_prefetch(builder, emit_address(context, builder, array, *args))

    return types.void(array, types.intp), codegen


# Making vectors.


@intrinsic
def splat(typing: Any, like: Any, value: Any) -> Any:
    """A scalar in every lane, or a vector converted, as the vector type of `like` (an array or vector)."""
    result = vector_of(like)
    return result(like, value), lambda context, builder, _, args: _cast(
        context, builder, args[1], value, result
    )


@intrinsic
def first_lanes(typing: Any, like: Any, count: Any) -> Any:
    """The mask that is true in the first `count` lanes."""
    width = vector_of(like).count
    signature = Vector(types.boolean, width)(like, types.intp)
    return signature, lambda context, builder, _, args: emit_first_lanes(builder, args[1], width)


# Lane by lane.


def _lanewise(emit: Callable[..., ir.Value], *operands: types.Type, gives_mask: bool = False) -> Any:
    """Type and lower `emit(builder, *operands)`, with every operand cast to the widest vector among them."""
    vectors = [kind for kind in operands if isinstance(kind, Vector)]
    common = max(vectors, key=lambda kind: getattr(kind.dtype, "bitwidth", 1))

    def codegen(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> ir.Value:
        pairs = zip(args, operands, strict=True)
        return emit(builder, *(_cast(context, builder, value, kind, common) for value, kind in pairs))

    return (Vector(types.boolean, common.count) if gives_mask else common)(*operands), codegen


def _llvm(name: str) -> Callable[..., ir.Value]:
    return lambda builder, *args: emit_call(
        builder, f"llvm.{name}.{suffix(args[0].type)}", args[0].type, *args
    )


def _define_unary(function: Any, emit: Callable[..., ir.Value]) -> None:
    apply = intrinsic(lambda typing, x: _lanewise(emit, x))
    overload(function)(lambda x: (lambda x: apply(x)) if isinstance(x, Vector) else None)


def _define_binary(functions: list[Any], emit: Callable[..., ir.Value], gives_mask: bool = False) -> None:
    """Lowered in place: an `overload` would compile a function for each pair of operand types."""

    def typer(x: types.Type, y: types.Type) -> Any:
        if isinstance(x, Vector) or isinstance(y, Vector):
            return _lanewise(emit, x, y, gives_mask=gives_mask)[0].return_type
        return None

    def lower(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> ir.Value:
        return _lanewise(emit, *signature.args)[1](context, builder, signature, args)

    for function in functions:
        type_callable(function)(lambda context: typer)
        for pair in (Vector, Vector), (Vector, types.Number), (types.Number, Vector):
            lower_builtin(function, *pair)(lower)


def _arithmetic(instruction: str) -> Callable[..., ir.Value]:
    return lambda builder, x, y: getattr(builder, instruction)(x, y, flags=_CONTRACT)


def _comparison(symbol: str) -> Callable[..., ir.Value]:
    method = "fcmp_unordered" if symbol == "!=" else "fcmp_ordered"
    return lambda builder, x, y: getattr(builder, method)(symbol, x, y)


_define_binary([operator.add, operator.iadd], _arithmetic("fadd"))
_define_binary([operator.sub, operator.isub], _arithmetic("fsub"))
_define_binary([operator.mul, operator.imul], _arithmetic("fmul"))
_define_binary([operator.truediv, operator.itruediv], _arithmetic("fdiv"))
_define_binary([operator.and_, operator.iand], ir.IRBuilder.and_)
_define_binary([operator.or_, operator.ior], ir.IRBuilder.or_)
_define_binary([operator.lt], _comparison("<"), gives_mask=True)
_define_binary([operator.le], _comparison("<="), gives_mask=True)
_define_binary([operator.gt], _comparison(">"), gives_mask=True)
_define_binary([operator.ge], _comparison(">="), gives_mask=True)
_define_binary([operator.eq], _comparison("=="), gives_mask=True)
_define_binary([operator.ne], _comparison("!="), gives_mask=True)
_define_unary(operator.neg, ir.IRBuilder.fneg)
_define_unary(operator.invert, ir.IRBuilder.not_)
_define_unary(abs, _llvm("fabs"))


@intrinsic
def fma(typing: Any, x: Any, y: Any, z: Any) -> Any:
    """`x * y + z`."""
    return _lanewise(emit_fma, x, y, z)


def _pick(symbol: str) -> Callable[..., ir.Value]:
    def emit(builder: ir.IRBuilder, x: ir.Value, y: ir.Value) -> ir.Value:
        keep_x = builder.or_(builder.fcmp_ordered(symbol, x, y), builder.fcmp_unordered("uno", x, x))
        return builder.select(keep_x, x, y)

    return emit


@intrinsic
def maximum(typing: Any, x: Any, y: Any) -> Any:
    """The larger of each pair of lanes; NaN if either is."""
    return _lanewise(_pick(">"), x, y)


@intrinsic
def minimum(typing: Any, x: Any, y: Any) -> Any:
    """The smaller of each pair of lanes; NaN if either is."""
    return _lanewise(_pick("<"), x, y)


@intrinsic
def sqrt(typing: Any, x: Any) -> Any:
    """The square root of each lane."""
    return _lanewise(_llvm("sqrt"), x)


@intrinsic
def select(typing: Any, mask: Any, x: Any, y: Any) -> Any:
    """`x` in the lanes where `mask` is true and `y` elsewhere. One of the two may be a scalar."""

    def codegen(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> ir.Value:
        lower = _lanewise(lambda builder, x, y: builder.select(args[0], x, y), x, y)[1]
        return lower(context, builder, signature, args[1:])

    return _lanewise(ir.IRBuilder.select, x, y)[0].return_type(mask, x, y), codegen


# Across lanes.


def _reduction(x: Vector, combine: Callable[..., ir.Value]) -> Any:
    def codegen(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> ir.Value:
        value = args[0]
        while (half := value.type.count // 2) > 0:
            halves = (emit_shuffle(builder, value, value, range(start, start + half)) for start in (0, half))
            value = combine(builder, *halves)
        return builder.extract_element(value, _I32(0))

    return x.dtype(x), codegen


@intrinsic
def sum_lanes(typing: Any, x: Any) -> Any:
    """The sum of the lanes, added pairwise."""
    return _reduction(x, ir.IRBuilder.fadd)


@intrinsic
def any_lane(typing: Any, mask: Any) -> Any:
    """Whether a mask is true in any lane."""
    return _reduction(mask, ir.IRBuilder.or_)


def on_vectors(function: Callable[[Lanes], Lanes]) -> Any:
    """One of the functions of `vecmath.py`, for numba kernels."""

    @intrinsic
    def call(typing: Any, x: Any) -> Any:
        dtype = as_dtype(x.dtype)
        return _lanewise(lambda builder, value: function(Lanes(builder, value, dtype)).value, x)

    return call

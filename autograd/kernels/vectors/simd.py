"""SIMD without a C compiler: a vector type for numba kernels, lowered straight to LLVM vectors.

A vector fills one register of numba's target CPU. Operators work lane by lane, and a scalar beside a
vector is repeated in every lane, in the vector's dtype. NaN and inf keep their IEEE meaning.

    for i in range(0, n, lanes(x)):
        v = load(x, i, n - i)
        store(out, i, select(v > 0, v, 0.01 * v), n - i)

Memory is a flat contiguous array, or a pointer, and an offset in elements. Nothing checks bounds.
"""

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.extending import intrinsic, lower_builtin, models, overload, register_model, type_callable

_TRIPLE, _, _FEATURES = cpu_target.target_context.codegen().magic_tuple()
_HAS = set(_FEATURES.split(","))

VECTOR_BYTES = 64 if "+avx512f" in _HAS else 32 if "+avx" in _HAS else 16
REGISTERS = 32 if VECTOR_BYTES == 64 or _TRIPLE.startswith(("aarch64", "arm64")) else 16

_HAS_MASKS = VECTOR_BYTES == 64  # only AVX-512's cost nothing

_I32 = ir.IntType(32)
_CONTRACT = ("contract",)  # lets a multiply and an add fuse, and nothing else


def lane_count(dtype: np.dtype | type) -> int:
    """The number of elements of `dtype` in one vector, for use outside kernels."""
    return VECTOR_BYTES // np.dtype(dtype).itemsize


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


# Emitters: these take and return LLVM values, and serve the intrinsics here and the register tile.


def emit_call(builder: ir.IRBuilder, name: str, result: ir.Type, *args: ir.Value, **options: Any) -> ir.Value:
    """Call the LLVM intrinsic `name`."""
    signature = ir.FunctionType(result, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), args, **options)


def _suffix(vector: ir.VectorType) -> str:
    return f"v{vector.count}{vector.element.intrinsic_name}"


def emit_splat(builder: ir.IRBuilder, scalar: ir.Value, count: int) -> ir.Value:
    """A vector with `scalar` in each of `count` lanes."""
    first = builder.insert_element(ir.VectorType(scalar.type, count)(ir.Undefined), scalar, _I32(0))
    return builder.shuffle_vector(first, first, ir.VectorType(_I32, count)(None))


def _emit_first_lanes(builder: ir.IRBuilder, count: ir.Value, width: int) -> ir.Value:
    count = emit_call(builder, "llvm.smax.i64", count.type, count, count.type(0))
    count = emit_call(builder, "llvm.smin.i64", count.type, count, count.type(width))
    positions = ir.VectorType(_I32, width)([_I32(lane) for lane in range(width)])
    return builder.icmp_signed("<", positions, emit_splat(builder, builder.trunc(count, _I32), width))


def _emit_whole_or_partial(
    builder: ir.IRBuilder, count: ir.Value, width: int, whole: Any, partial: Any
) -> None:
    if count is None:
        whole()
    elif _HAS_MASKS:
        partial()
    else:
        with builder.if_else(builder.icmp_signed(">=", count, count.type(width)), likely=True) as branches:
            with branches[0]:
                whole()
            with branches[1]:
                partial()


def _emit_shuffle(builder: ir.IRBuilder, x: ir.Value, y: ir.Value, picks: Sequence[int]) -> ir.Value:
    return builder.shuffle_vector(x, y, ir.VectorType(_I32, len(picks))(list(map(_I32, picks))))


def emit_load(builder: ir.IRBuilder, address: ir.Value, vector: ir.VectorType, count: ir.Value = None) -> Any:
    """Load a vector, or only its first `count` lanes; the others are zero."""
    address = builder.bitcast(address, vector.as_pointer())
    result = cgutils.alloca_once(builder, vector)

    def masked() -> None:
        name, mask = f"llvm.masked.load.{_suffix(vector)}.p0", _emit_first_lanes(builder, count, vector.count)
        builder.store(emit_call(builder, name, vector, address, _I32(1), mask, vector(None)), result)

    _emit_whole_or_partial(
        builder, count, vector.count, lambda: builder.store(builder.load(address, align=1), result), masked
    )
    return builder.load(result)


def _emit_store_in_pieces(builder: ir.IRBuilder, address: ir.Value, value: ir.Value, count: ir.Value) -> None:
    """Store fewer lanes than there are: a half, a quarter and so on, as the bits of `count` say."""
    count = emit_call(builder, "llvm.smax.i64", count.type, count, count.type(0))
    address = builder.bitcast(address, value.type.element.as_pointer())
    while half := value.type.count // 2:
        low, high = (_emit_shuffle(builder, value, value, range(start, start + half)) for start in (0, half))
        step = builder.and_(count, count.type(half))
        is_stored = cgutils.is_true(builder, step)
        with builder.if_then(is_stored):
            builder.store(low, builder.bitcast(address, low.type.as_pointer()), align=1)
        address, value = builder.gep(address, [step]), builder.select(is_stored, high, low)


def emit_store(builder: ir.IRBuilder, address: ir.Value, value: ir.Value, count: ir.Value = None) -> None:
    """Store a vector, or only its first `count` lanes."""
    address, width = builder.bitcast(address, value.type.as_pointer()), value.type.count

    def partial() -> None:
        if _HAS_MASKS:
            name, mask = (
                f"llvm.masked.store.{_suffix(value.type)}.p0",
                _emit_first_lanes(builder, count, width),
            )
            emit_call(builder, name, ir.VoidType(), value, address, _I32(1), mask)
        else:  # AVX's masked store is slow on AMD's processors, and 128-bit targets have none
            _emit_store_in_pieces(builder, address, value, count)

    _emit_whole_or_partial(builder, count, width, lambda: builder.store(value, address, align=1), partial)


def emit_fma(builder: ir.IRBuilder, x: ir.Value, y: ir.Value, z: ir.Value) -> ir.Value:
    """`x * y + z`, in one instruction where the target has one."""
    return emit_call(builder, f"llvm.fmuladd.{_suffix(x.type)}", x.type, x, y, z)


def _emit_riffled(builder: ir.IRBuilder, vectors: list[ir.Value], card: int, deck: int) -> list[ir.Value]:
    """Transpose squares of cards, each `card` lanes wide, within every `deck` lanes.

    Shuffling the two halves like a deck of cards does that, after log2(cards) times.
    """
    count, half = vectors[0].type.count, len(vectors) // 2
    sources = [
        lane // deck * deck + lane % deck // card // 2 * card + lane % card + lane // card % 2 * count
        for lane in range(count)
    ]
    riffles = sources, [source + deck // 2 for source in sources]
    for _ in range(half.bit_length()):
        pairs = zip(vectors[:half], vectors[half:], strict=True)
        vectors = [_emit_shuffle(builder, x, y, riffle) for x, y in pairs for riffle in riffles]
    return vectors


def emit_transposed(builder: ir.IRBuilder, vectors: list[ir.Value]) -> list[ir.Value]:
    """Transpose a square of vectors: within parts of 128 bits, then those parts. No shuffle does both."""
    count = len(vectors)
    part = 16 * count // VECTOR_BYTES
    groups = [_emit_riffled(builder, vectors[i : i + part], 1, part) for i in range(0, count, part)]
    columns = [_emit_riffled(builder, list(same), part, count) for same in zip(*groups, strict=True)]
    return [vector for same in zip(*columns, strict=True) for vector in same]


def emit_prefetch(builder: ir.IRBuilder, address: ir.Value) -> None:
    """Ask for a cache line to be brought to the second-level cache. Any address is safe."""
    line, (to_read, level_two, as_data) = builder.bitcast(address, cgutils.voidptr_t), map(_I32, (0, 2, 1))
    emit_call(builder, "llvm.prefetch.p0", ir.VoidType(), line, to_read, level_two, as_data)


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


# Making vectors.


@intrinsic
def splat(typing: Any, like: Any, value: Any) -> Any:
    """A scalar in every lane, or a vector converted, as the vector type of `like` (an array or vector)."""
    result = vector_of(like)
    return result(like, value), lambda context, builder, _, args: _cast(
        context, builder, args[1], value, result
    )


@intrinsic
def widen(typing: Any, x: Any) -> Any:
    """The same lanes in float64, for long sums. From float32 that takes two registers."""
    result = Vector(types.float64, x.count)
    return result(x), lambda context, builder, _, args: _cast(context, builder, args[0], x, result)


@intrinsic
def first_lanes(typing: Any, like: Any, count: Any) -> Any:
    """The mask that is true in the first `count` lanes."""
    width = vector_of(like).count
    signature = Vector(types.boolean, width)(like, types.intp)
    return signature, lambda context, builder, _, args: _emit_first_lanes(builder, args[1], width)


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
        builder, f"llvm.{name}.{_suffix(args[0].type)}", args[0].type, *args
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
def rint(typing: Any, x: Any) -> Any:
    """Each lane rounded to the nearest whole number."""
    return _lanewise(_llvm("rint"), x)


@intrinsic
def power_of_two(typing: Any, n: Any) -> Any:
    """`2 ** n` for lanes that hold whole numbers within the dtype's range of normal exponents."""
    info = np.finfo(n.dtype.name)

    def emit(builder: ir.IRBuilder, n: ir.Value) -> ir.Value:
        # Adding 2 ** mantissa_bits leaves the biased exponent as an integer in the lowest bits.
        integer, count = ir.IntType(info.bits), n.type.count
        shifted = builder.fadd(
            n, emit_splat(builder, n.type.element(2.0**info.nmant + info.maxexp - 1), count)
        )
        bits = builder.bitcast(shifted, ir.VectorType(integer, count))
        return builder.bitcast(builder.shl(bits, emit_splat(builder, integer(info.nmant), count)), n.type)

    return _lanewise(emit, n)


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
            halves = (_emit_shuffle(builder, value, value, range(start, start + half)) for start in (0, half))
            value = combine(builder, *halves)
        return builder.extract_element(value, _I32(0))

    return x.dtype(x), codegen


@intrinsic
def sum_lanes(typing: Any, x: Any) -> Any:
    """The sum of the lanes, added pairwise."""
    return _reduction(x, ir.IRBuilder.fadd)


@intrinsic
def max_lanes(typing: Any, x: Any) -> Any:
    """The largest lane; NaN if any is."""
    return _reduction(x, _pick(">"))


@intrinsic
def any_lane(typing: Any, mask: Any) -> Any:
    """Whether a mask is true in any lane."""
    return _reduction(mask, ir.IRBuilder.or_)

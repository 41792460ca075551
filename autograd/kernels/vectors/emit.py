"""Vector code in LLVM's IR. These take and return LLVM values, for generated kernels and numba's alike."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

from llvmlite import ir

from autograd.kernels.vectors.target import VECTOR_BYTES

WORD = ir.IntType(64)
_I32 = ir.IntType(32)
HAS_MASKS = VECTOR_BYTES == 64  # only AVX-512's cost nothing


def emit_call(builder: ir.IRBuilder, name: str, result: ir.Type, *args: ir.Value, **options: Any) -> ir.Value:
    """Call the LLVM intrinsic, or the C function, `name`."""
    signature = ir.FunctionType(result, [arg.type for arg in args])
    function = builder.module.globals.get(name) or ir.Function(builder.module, signature, name)
    return builder.call(function, args, **options)


def emit_variable(builder: ir.IRBuilder, kind: ir.Type, start: ir.Value = None) -> ir.Value:
    """A place on the stack, which LLVM turns into a register."""
    with builder.goto_block(builder.function.entry_basic_block):
        builder.position_at_start(builder.block)
        place = builder.alloca(kind)
    if start is not None:
        builder.store(start, place)
    return place


@contextlib.contextmanager
def emit_loop(builder: ir.IRBuilder, start: ir.Value, end: ir.Value, step: int = 1) -> Iterator[ir.Value]:
    """`for index in range(start, end, step)`, around what the `with` block emits."""
    before = builder.block
    test, body, after = (builder.append_basic_block() for _ in range(3))
    builder.branch(test)
    builder.position_at_end(test)
    index = builder.phi(start.type)
    index.add_incoming(start, before)
    builder.cbranch(builder.icmp_signed("<", index, end), body, after)
    builder.position_at_end(body)
    yield index
    index.add_incoming(builder.add(index, start.type(step), flags=["nsw"]), builder.block)
    builder.branch(test)
    builder.position_at_end(after)


@contextlib.contextmanager
def rolled_loop(builder: ir.IRBuilder, count: ir.Value) -> Iterator[ir.Value]:
    """A loop of `count` > 0 steps that LLVM must not unroll: that would push sums out of the registers."""
    before, body, after = builder.block, builder.append_basic_block(), builder.append_basic_block()
    builder.branch(body)
    builder.position_at_end(body)
    index = builder.phi(WORD)
    index.add_incoming(WORD(0), before)
    yield index
    following = builder.add(index, WORD(1))
    index.add_incoming(following, builder.block)
    repeat = builder.cbranch(builder.icmp_signed("<", following, count), body, after)
    hint = builder.module.add_metadata(["llvm.loop.unroll.disable"])
    loop = ir.MDValue(builder.module, [], name=str(len(builder.module.metadata)))
    loop.operands = loop, hint  # LLVM wants a loop's hints in a node that starts with itself
    repeat.set_metadata("llvm.loop", loop)
    builder.position_at_end(after)


def suffix(vector: ir.VectorType) -> str:
    """What ends the name of an intrinsic for this type."""
    return f"v{vector.count}{vector.element.intrinsic_name}"


def emit_splat(builder: ir.IRBuilder, scalar: ir.Value, count: int) -> ir.Value:
    """A vector with `scalar` in each of `count` lanes."""
    first = builder.insert_element(ir.VectorType(scalar.type, count)(ir.Undefined), scalar, _I32(0))
    return builder.shuffle_vector(first, first, ir.VectorType(_I32, count)(None))


def emit_first_lanes(builder: ir.IRBuilder, count: ir.Value, width: int) -> ir.Value:
    """The mask that is true in the first `count` of `width` lanes."""
    count = emit_call(builder, "llvm.smax.i64", count.type, count, count.type(0))
    count = emit_call(builder, "llvm.smin.i64", count.type, count, count.type(width))
    if HAS_MASKS and 8 <= width <= 32:  # which leaves the vector units to the real work
        bits = builder.sub(builder.shl(count.type(1), count), count.type(1))
        return builder.bitcast(builder.trunc(bits, ir.IntType(width)), ir.VectorType(ir.IntType(1), width))
    positions = ir.VectorType(_I32, width)([_I32(lane) for lane in range(width)])
    return builder.icmp_signed("<", positions, emit_splat(builder, builder.trunc(count, _I32), width))


def _emit_whole_or_partial(
    builder: ir.IRBuilder, count: ir.Value, width: int, whole: Any, partial: Any, streams: bool
) -> None:
    if count is None:
        whole()
    elif HAS_MASKS and not streams:  # from beyond the caches, masked accesses are up to three times as slow
        partial()
    else:
        with builder.if_else(builder.icmp_signed(">=", count, count.type(width)), likely=True) as branches:
            with branches[0]:
                whole()
            with branches[1]:
                partial()


def emit_shuffle(builder: ir.IRBuilder, x: ir.Value, y: ir.Value, picks: Sequence[int]) -> ir.Value:
    """The chosen lanes of `x` followed by `y`."""
    return builder.shuffle_vector(x, y, ir.VectorType(_I32, len(picks))(list(map(_I32, picks))))


def emit_load(
    builder: ir.IRBuilder,
    address: ir.Value,
    vector: ir.VectorType,
    count: ir.Value = None,
    streams: bool = False,
) -> Any:
    """Load a vector, or only its first `count` lanes; the others are zero. A loop over an array `streams`."""
    address = builder.bitcast(address, vector.as_pointer())
    result = emit_variable(builder, vector)

    def masked() -> None:
        name, mask = f"llvm.masked.load.{suffix(vector)}.p0", emit_first_lanes(builder, count, vector.count)
        builder.store(emit_call(builder, name, vector, address, _I32(1), mask, vector(None)), result)

    _emit_whole_or_partial(
        builder,
        count,
        vector.count,
        lambda: builder.store(builder.load(address, align=1), result),
        masked,
        streams,
    )
    return builder.load(result)


def _emit_store_in_pieces(builder: ir.IRBuilder, address: ir.Value, value: ir.Value, count: ir.Value) -> None:
    """Store fewer lanes than there are: a half, a quarter and so on, as the bits of `count` say."""
    count = emit_call(builder, "llvm.smax.i64", count.type, count, count.type(0))
    address = builder.bitcast(address, value.type.element.as_pointer())
    while half := value.type.count // 2:
        low, high = (emit_shuffle(builder, value, value, range(start, start + half)) for start in (0, half))
        step = builder.and_(count, count.type(half))
        is_stored = builder.icmp_signed("!=", step, step.type(0))
        with builder.if_then(is_stored):
            builder.store(low, builder.bitcast(address, low.type.as_pointer()), align=1)
        address, value = builder.gep(address, [step]), builder.select(is_stored, high, low)


def emit_masked_store(builder: ir.IRBuilder, address: ir.Value, value: ir.Value, mask: ir.Value) -> None:
    """Store the lanes in which `mask` is true."""
    name, address = (
        f"llvm.masked.store.{suffix(value.type)}.p0",
        builder.bitcast(address, value.type.as_pointer()),
    )
    emit_call(builder, name, ir.VoidType(), value, address, _I32(1), mask)


def emit_store(
    builder: ir.IRBuilder, address: ir.Value, value: ir.Value, count: ir.Value = None, streams: bool = False
) -> None:
    """Store a vector, or only its first `count` lanes."""
    address, width = builder.bitcast(address, value.type.as_pointer()), value.type.count

    def partial() -> None:
        if HAS_MASKS:
            emit_masked_store(builder, address, value, emit_first_lanes(builder, count, width))
        else:  # AVX's masked store is slow on AMD's processors, and 128-bit targets have none
            _emit_store_in_pieces(builder, address, value, count)

    _emit_whole_or_partial(
        builder, count, width, lambda: builder.store(value, address, align=1), partial, streams
    )


def emit_fma(builder: ir.IRBuilder, x: ir.Value, y: ir.Value, z: ir.Value) -> ir.Value:
    """`x * y + z`, in one instruction where the target has one."""
    return emit_call(builder, f"llvm.fmuladd.{suffix(x.type)}", x.type, x, y, z)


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
        vectors = [emit_shuffle(builder, x, y, riffle) for x, y in pairs for riffle in riffles]
    return vectors


def emit_transposed(builder: ir.IRBuilder, vectors: list[ir.Value]) -> list[ir.Value]:
    """Transpose a square of vectors: within parts of 128 bits, then those parts. No shuffle does both."""
    count = len(vectors)
    part = min(count, 4 if vectors[0].type.element.intrinsic_name.endswith("32") else 2)
    groups = [_emit_riffled(builder, vectors[i : i + part], 1, part) for i in range(0, count, part)]
    columns = [_emit_riffled(builder, list(same), part, count) for same in zip(*groups, strict=True)]
    return [vector for same in zip(*columns, strict=True) for vector in same]


def emit_prefetch(builder: ir.IRBuilder, address: ir.Value) -> None:
    """Ask for a cache line to be brought to the second-level cache. Any address is safe."""
    line, (to_read, level_two, as_data) = (
        builder.bitcast(address, ir.IntType(8).as_pointer()),
        map(_I32, (0, 2, 1)),
    )
    emit_call(builder, "llvm.prefetch.p0", ir.VoidType(), line, to_read, level_two, as_data)

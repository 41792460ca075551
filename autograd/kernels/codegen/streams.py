"""Reading and writing a vector of an array, of any stride and dtype. Nothing past `count` is touched."""

import numpy as np
from llvmlite import ir

from autograd.kernels.codegen.nests import Stream
from autograd.kernels.vectors.emit import (
    WORD,
    emit_call,
    emit_first_lanes,
    emit_load,
    emit_shuffle,
    emit_splat,
    emit_store,
    emit_variable,
    suffix,
)
from autograd.kernels.vectors.lanes import Lanes, element_type

_BYTE, _ALIGNMENT = np.dtype(np.uint8), ir.IntType(32)(1)


def _in_memory(dtype: np.dtype) -> np.dtype:
    return _BYTE if dtype.kind == "b" else dtype


def ramp(builder: ir.IRBuilder, start: ir.Value, stride: ir.Value, width: int) -> ir.Value:
    """The vector of words start, start + stride, and so on."""
    steps = ir.VectorType(WORD, width)([WORD(lane) for lane in range(width)])
    return builder.add(
        emit_splat(builder, start, width), builder.mul(emit_splat(builder, stride, width), steps)
    )


class Cursor:
    """Where a stream's next vector starts, and the bytes between its lanes."""

    def __init__(self, builder: ir.IRBuilder, stream: Stream, address: ir.Value, stride: ir.Value) -> None:
        self.builder, self.stream, self.address, self.stride = builder, stream, address, stride
        self.element = element_type(_in_memory(stream.dtype))
        self.pointer = builder.inttoptr(address, self.element.as_pointer())

    def _lanes(self, width: int, count: ir.Value) -> tuple[str, ir.Value, ir.Value]:
        """For a gather or a scatter: the end of its name, its pointers and its mask."""
        addresses = ramp(self.builder, self.address, self.stride, width)
        pointers = self.builder.inttoptr(addresses, ir.VectorType(self.pointer.type, width))
        ending = f"{suffix(ir.VectorType(self.element, width))}.v{width}p0"
        return ending, pointers, emit_first_lanes(self.builder, count, width)

    def _gather(self, kind: ir.VectorType, count: ir.Value) -> ir.Value:
        ending, pointers, mask = self._lanes(kind.count, count)
        return emit_call(
            self.builder, f"llvm.masked.gather.{ending}", kind, pointers, _ALIGNMENT, mask, kind(None)
        )

    def _load_backwards(self, kind: ir.VectorType, count: ir.Value) -> ir.Value:
        builder, result = self.builder, emit_variable(self.builder, kind)
        with builder.if_else(builder.icmp_signed(">=", count, WORD(kind.count)), likely=True) as (
            whole,
            rest,
        ):
            with whole:
                value = emit_load(builder, builder.gep(self.pointer, [WORD(1 - kind.count)]), kind)
                builder.store(emit_shuffle(builder, value, value, range(kind.count)[::-1]), result)
            with rest:
                builder.store(self._gather(kind, count), result)
        return builder.load(result)

    def load(self, width: int, count: ir.Value) -> Lanes:
        """A vector of `width` lanes, or of one if they would all be the same."""
        kind, stride = ir.VectorType(self.element, width), self.stream.stride
        if width == 1 or stride == 0:
            value = emit_splat(self.builder, self.builder.load(self.pointer), 1)
        elif stride == 1:
            value = emit_load(self.builder, self.pointer, kind, count, self.stream.flows)
        else:
            value = self._load_backwards(kind, count) if stride == -1 else self._gather(kind, count)
        return Lanes(self.builder, value, _in_memory(self.stream.dtype)).to(self.stream.dtype)

    def store(self, lanes: Lanes, count: ir.Value) -> None:
        """Write the first `count` lanes."""
        lanes = lanes.to(_in_memory(lanes.dtype))
        if lanes.count == 1 or self.stream.stride == 0:
            self.builder.store(lanes.first(), self.pointer)
        elif self.stream.stride == 1:
            emit_store(self.builder, self.pointer, lanes.value, count, self.stream.flows)
        else:
            ending, pointers, mask = self._lanes(lanes.count, count)
            name = f"llvm.masked.scatter.{ending}"
            emit_call(self.builder, name, ir.VoidType(), lanes.value, pointers, _ALIGNMENT, mask)

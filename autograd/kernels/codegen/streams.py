"""Reading and writing a vector of an array, of any stride and dtype. Nothing past `count` is touched."""

from typing import Any

import numpy as np
from llvmlite import ir

from autograd.kernels.codegen.nests import Stream
from autograd.kernels.vectors.emit import (
    HAS_MASKS,
    WORD,
    emit_call,
    emit_first_lanes,
    emit_load,
    emit_loop,
    emit_masked_store,
    emit_shuffle,
    emit_splat,
    emit_store,
    emit_variable,
)
from autograd.kernels.vectors.lanes import Lanes, element_type

_BYTE = np.dtype(np.uint8)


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

    def _whole_or_rest(self, count: ir.Value, width: int) -> Any:
        return self.builder.if_else(self.builder.icmp_signed(">=", count, WORD(width)), likely=True)

    def _lane(self, lane: ir.Value) -> ir.Value:
        address = self.builder.add(self.address, self.builder.mul(lane, self.stride))
        return self.builder.inttoptr(address, self.pointer.type)

    def _gather(self, kind: ir.VectorType, count: ir.Value) -> ir.Value:
        """One element at a time, which is quicker than most processors' instruction for it."""
        builder, value = self.builder, kind(None)
        result = emit_variable(builder, kind, value)
        with self._whole_or_rest(count, kind.count) as (whole, rest):
            with whole:
                if self.stream.stride == -1:
                    value = emit_load(builder, builder.gep(self.pointer, [WORD(1 - kind.count)]), kind)
                    value = emit_shuffle(builder, value, value, range(kind.count)[::-1])
                else:
                    for lane in map(WORD, range(kind.count)):
                        value = builder.insert_element(value, builder.load(self._lane(lane)), lane)
                builder.store(value, result)
            with rest, emit_loop(builder, WORD(0), count) as lane:
                value = builder.insert_element(builder.load(result), builder.load(self._lane(lane)), lane)
                builder.store(value, result)
        return builder.load(result)

    def _scatter(self, value: ir.Value, count: ir.Value) -> None:
        builder, elements = self.builder, emit_variable(self.builder, value.type)
        builder.store(value, elements)
        end = emit_call(builder, "llvm.smin.i64", WORD, count, WORD(value.type.count))
        with emit_loop(builder, WORD(0), end) as lane:
            element = builder.gep(builder.bitcast(elements, self.pointer.type), [lane])
            builder.store(builder.load(element), self._lane(lane))

    def _span(self, count: ir.Value) -> ir.Value:
        """How far `count` lanes reach, with a gap after each but the last."""
        return self.builder.sub(self.builder.add(count, count), WORD(1))

    def _store_with_gaps(self, value: ir.Value, count: ir.Value) -> None:
        builder, wide = self.builder, 2 * value.type.count
        doubled = emit_shuffle(builder, value, value, [lane // 2 for lane in range(wide)])
        is_inside = emit_first_lanes(builder, self._span(count), wide)
        mask = builder.and_(is_inside, is_inside.type([1, 0] * value.type.count))
        emit_masked_store(builder, self.pointer, doubled, mask)

    def load(self, width: int, count: ir.Value) -> Lanes:
        """A vector of `width` lanes, or of one if they would all be the same."""
        builder, kind, stride = self.builder, ir.VectorType(self.element, width), self.stream.stride
        if width == 1 or stride == 0:
            value = emit_splat(builder, builder.load(self.pointer), 1)
        elif stride == 1:
            value = emit_load(builder, self.pointer, kind, count, self.stream.flows)
        elif stride == 2:
            wide = ir.VectorType(self.element, 2 * width)
            value = emit_load(builder, self.pointer, wide, self._span(count), self.stream.flows)
            value = emit_shuffle(builder, value, value, range(0, 2 * width, 2))
        else:
            value = self._gather(kind, count)
        return Lanes(builder, value, _in_memory(self.stream.dtype)).to(self.stream.dtype)

    def store(self, lanes: Lanes, count: ir.Value) -> None:
        """Write the first `count` lanes."""
        lanes = lanes.to(_in_memory(lanes.dtype))
        if lanes.count == 1 or self.stream.stride == 0:
            self.builder.store(lanes.first(), self.pointer)
        elif self.stream.stride == 1:
            emit_store(self.builder, self.pointer, lanes.value, count, self.stream.flows)
        elif self.stream.stride == 2 and HAS_MASKS:
            self._store_with_gaps(lanes.value, count)
        else:
            self._scatter(lanes.value, count)

"""From a formula and its operands' layouts to a plan: memory for the results, and a list of launches."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from autograd.kernels.codegen import arena
from autograd.kernels.codegen.fusion import Group, fuse
from autograd.kernels.codegen.loops import emit_loops
from autograd.kernels.codegen.nests import Locate, nest_of
from autograd.kernels.codegen.symbols import Symbol
from autograd.kernels.codegen.tiles import emit_tiles
from autograd.kernels.codegen.trace import CHECK, OPAQUE, PRODUCT, TRANSPOSE, Buffer, Positions, Trace, View
from autograd.kernels.codegen.transposes import transposition
from autograd.kernels.codegen.walks import merged
from autograd.kernels.runtime import buffers, launches
from autograd.kernels.runtime.launches import Launch
from autograd.kernels.runtime.machine_code import address_of


def launch_of(group: Group, stored: set[Buffer], locate: Locate, rows: int = 0, block: int = 0) -> Launch:
    """The launch that runs a group. See `nest_of`."""
    first = group.statements[0]
    if first.function == CHECK:
        slot, start = locate(first.reads[0].buffer)
        return Launch(launches.CHECK, 1, [slot, start + first.reads[0].offset])
    if first.function == TRANSPOSE:
        return transposition(first, locate)
    if first.function == PRODUCT and hasattr(first.detail, "launch"):  # see `layers/blocks.py`
        return first.detail.launch(group, stored, locate)
    nest, tasks, words = nest_of(group, stored, locate, rows, block)
    return Launch(address_of(emit_tiles if nest.tile_rows else emit_loops, nest), tasks, words)


def lifetimes(groups: Sequence[Group]) -> dict[Buffer, tuple[int, int, int]]:
    """The first and last group, and the bytes, of each buffer that cannot stay in one group's registers."""
    first: dict[Buffer, int] = {}
    last: dict[Buffer, int] = {}
    for i, group in enumerate(groups):
        for buffer in *group.read, *group.written:
            first.setdefault(buffer, i)
            last[buffer] = i
    scratch = {x for group in groups if group.statements[0].function == OPAQUE for x in group.written}
    kept = [x for x in first if first[x] < last[x] or x in scratch]
    return {x: (first[x], last[x], x.size * x.dtype.itemsize) for x in kept}


def _fills_its_buffer(place: View) -> bool:
    order = buffers.order_of(place.shape, place.strides)
    walk = merged([(place.shape[axis], place.strides[axis]) for axis in order])
    return walk == merged([(place.buffer.size, 1)])


class Program:
    """A formula, compiled for operands of one layout. Called on such operands, it gives their results.

    It gives NotImplemented if it does not suit their values: see `Trace.value_of` and `symbols.holds`.
    """

    def __init__(
        self, formula: Callable[..., Any], operands: Sequence[Any], settings: dict[str, Any]
    ) -> None:
        trace = Trace(operands)
        symbols = [_symbol(trace, x, slot) for slot, x in enumerate(operands)]
        returned = formula(*symbols, **settings)
        self.container = type(returned) if type(returned) in (tuple, list) else None
        self.assumptions = trace.assumptions

        # A call's arrays are the operands, then new ones, then constants, then None. Each result is one.
        slots = {x.place: slot for slot, x in enumerate(symbols) if type(x) is Symbol}
        new: dict[Buffer, View] = {}
        results = []
        for x in returned if self.container else [returned]:
            x = x if x is None or type(x) is Symbol else Symbol.of(trace, np.array(x))
            if x is not None and x.place not in slots:
                if (
                    not _is_computed(x.place.buffer)
                    or x.place.buffer in new
                    or not _fills_its_buffer(x.place)
                ):
                    x = x.copy("K")
                slots[x.place], new[x.place.buffer] = len(operands) + len(new), x.place
            results.append(-1 if x is None else slots[x.place])
        self.allocators = [
            buffers.allocator(x.shape, x.buffer.dtype, buffers.order_of(x.shape, x.strides))
            for x in new.values()
        ]

        homes = {place.buffer: (slot, 0) for place, slot in slots.items()}
        self.groups = fuse(trace.statements, set(homes))
        self.written = sorted({x.slot for group in self.groups for x in group.written if x.slot is not None})
        offsets, size = arena.lay_out(
            {x: life for x, life in lifetimes(self.groups).items() if _is_computed(x) and x not in homes}
        )
        if size:
            homes |= {x: (len(operands) + len(new), offset) for x, offset in offsets.items()}
            self.allocators.append(buffers.allocator((size,), np.dtype(np.uint8), (0,)))
        constants = {x: x.constant for group in self.groups for x in group.read if x.constant is not None}
        homes |= {x: (slot, 0) for slot, x in enumerate(constants, len(operands) + len(self.allocators))}
        self.constants, stored = (*constants.values(), None), set(homes)
        self.pick: Callable[[Any], Any] = operator.itemgetter(*results)
        if self.container and len(results) == 1:
            self.pick = lambda arrays: (arrays[results[0]],)
        self.launches = [launch_of(group, stored, homes.__getitem__) for group in self.groups]
        self.run, self.scratch_bytes = launches.sequence(self.launches), size

    def suits(self, operands: Sequence[Any]) -> bool:
        """Whether the numbers that the formula looked at are the same."""
        return all(convert(operands[slot]) == value for slot, convert, value in self.assumptions)

    def __call__(self, *operands: Any) -> Any:
        for slot in self.written:
            if not operands[slot].flags.writeable:
                return NotImplemented
        arrays = (*operands, *map(operator.call, self.allocators), *self.constants)
        if self.run(*arrays):
            return NotImplemented
        return self.container(self.pick(arrays)) if self.container else self.pick(arrays)


def _is_computed(buffer: Buffer) -> bool:
    return buffer.slot is None and buffer.constant is None and type(buffer) is not Positions


def _symbol(trace: Trace, operand: Any, slot: int) -> Any:
    if type(operand) is float:
        return Symbol(trace, Symbol.of(trace, np.array(operand), slot).place, weak=True)
    return Symbol.of(trace, operand, slot) if type(operand) is np.ndarray else operand

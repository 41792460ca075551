"""From traces of one call to one graph.

The traces are read side by side. A `Column` is the same tensor, step or event in each of them. What is equal
all down a column is fixed, and what differs must follow from the free sizes, or the export fails.
"""

from __future__ import annotations

import collections
import contextlib
import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from autograd.core.dtypes import float64
from autograd.onnx.errors import ExportError
from autograd.onnx.graph import Frozen, Varying, Wire, across
from autograd.onnx.rules import RULES
from autograd.onnx.rules.indexing import check_slices
from autograd.onnx.sizes import SizedGraph
from autograd.onnx.tracing import Step, Trace, Traced
from autograd.onnx.watching import COMPARISONS, ESCAPE, READ, Event, plain

Column = tuple


class _NoRule(Exception):
    pass


def merged(column: Sequence[Any]) -> Any:
    """A setting from each trace as one, with a `Varying` for each number in it that differs."""
    first = column[0]
    if isinstance(first, tuple | list) and all(
        isinstance(x, tuple | list) and len(x) == len(first) for x in column
    ):
        return getattr(first, "_make", tuple)(map(merged, zip(*column, strict=True)))
    if all(isinstance(x, slice) for x in column):
        return slice(*merged([(x.start, x.stop, x.step) for x in column]))
    if all(isinstance(x, int | float | np.number) for x in column):
        return across([plain(x) for x in column])
    if all(type(x) is type(first) and np.array_equal(x, first) for x in column):
        return first
    forms = " or ".join(dict.fromkeys(map(str, column)))
    raise Frozen(f"a setting or a shape changes its form with a free size ({forms})")


def _varies(item: Any) -> bool:
    if isinstance(item, slice):
        item = item.start, item.stop, item.step
    return any(map(_varies, item)) if isinstance(item, tuple) else isinstance(item, Varying)


class Translation:
    """Adds to `graph` what the traces compute. `outputs` are the wires of their results.

    Args:
        inputs: a wire for each input.
        names: of parameters and buffers, by the id of their arrays.
    """

    def __init__(
        self, graph: SizedGraph, traces: Sequence[Trace], inputs: Sequence[Wire], names: dict[int, str]
    ) -> None:
        self.graph, self.traces, self.names = graph, traces, names
        self.wires: dict[Column, Wire] = {}
        self.numbers: dict[int, Wire] = {}  # the results of events that depend on a free size
        self.conditions: list[str] = []  # on the sizes, from the user's comparisons with fixed numbers
        self.escapes: list[tuple[str, Varying]] = []
        self.expanding: list[Step] = []
        for column, wire in zip(zip(*[trace.inputs for trace in traces], strict=True), inputs, strict=True):
            self._connect(column, wire)
        if len({len(trace.outputs) for trace in traces}) > 1:
            raise ExportError("the number of outputs changes with a free size, or from call to call")
        outputs = list(zip(*[trace.outputs for trace in traces], strict=True))
        self._translate(outputs, list(zip(*[trace.events for trace in traces], strict=True)))
        try:
            self.outputs = [self._wire(column) for column in outputs]
        except Frozen as error:
            raise ExportError(f"cannot export an output: {error}") from None
        for steps in zip(*[trace.slices for trace in traces], strict=False):
            with contextlib.suppress(Frozen):  # then nothing can have counted on its size
                shape = merged([step.inputs[0].shape for step in steps])
                check_slices(graph, shape, merged([step.settings["index"] for step in steps]))

    def _translate(self, columns: list[Column], events: list[Column]) -> None:
        """Give wires to these tensors and all that they come from, in the order in which the call ran."""
        reads = [column for column in events if column[0].function is READ and _varies(_result(column))]
        pending = columns + [tuple(event.operands[0] for event in column) for column in reads]
        wanted: dict[Column, dict[int, Column]] = collections.defaultdict(dict)
        while pending:
            column = pending.pop()
            if column not in self.wires and column[0] is not None and (steps := _steps(column)):
                pending += [] if steps in wanted else zip(*[step.inputs for step in steps], strict=True)
                wanted[steps][column[0].position] = column
        for column in sorted([*wanted, *events], key=lambda column: column[0].number):
            first = column[0]
            try:
                self._event(column) if isinstance(first, Event) else self._step(column, wanted[column])
            except (Frozen, _NoRule) as error:
                if self.expanding:
                    raise
                what = "a calculation with a size" if isinstance(first, Event) else first.op.name
                raise ExportError(f"cannot export {what} at {first.line}: {error}") from error.__cause__

    def _wire(self, column: Column) -> Wire:
        if column not in self.wires:
            arrays = [traced.array for traced in column]
            is_fixed = all(
                x is arrays[0] or (x.dtype == arrays[0].dtype and np.array_equal(x, arrays[0], True))
                for x in arrays
            )
            self._connect(column, self._constant(arrays[0]) if is_fixed else self.graph.pattern(arrays))
        return self.wires[column]

    def _constant(self, array: np.ndarray) -> Wire:
        return self.graph.constant(array, name=self.names.get(id(array)))

    def _connect(self, column: Column, wire: Wire) -> None:
        shape = merged([traced.shape for traced in column])
        self.wires[column] = wire = dataclasses.replace(wire.to(column[0].dtype), shape=shape)
        self.graph.notice(wire)

    def _step(self, steps: Column, outputs: dict[int, Column]) -> None:
        first = steps[0]
        inputs = [
            None if column[0] is None else self._wire(column)
            for column in zip(*[x.inputs for x in steps], strict=True)
        ]
        settings = {name: merged([step.settings.get(name) for step in steps]) for name in first.settings}
        is_fixed = all(x is None or x.array is not None for x in inputs) and not _varies(
            tuple(settings.values())
        )
        if is_fixed and all(traced.array is not None for column in outputs.values() for traced in column):
            return  # it is a constant, which `_wire` makes if it is needed
        made = RULES[first.op](self.graph, *inputs, **settings) if first.op in RULES else None
        made = [made] if isinstance(made, Wire) else made or []
        if max(outputs) >= len(made):
            made = self._expanded(steps, outputs)
        for position, column in outputs.items():
            self._connect(column, made[position])

    def _expanded(self, steps: Column, outputs: dict[int, Column]) -> Any:
        op = steps[0].op
        if any(outer.op is op for outer in self.expanding) or not (op.definition or op.generated):
            is_inner = self.expanding and self.expanding[0].op is not op
            raise _NoRule(f"ONNX has no operator for {f'its {op.name}' if is_inner else 'it in this form'}")
        try:
            results = [trace.expand(step) for trace, step in zip(self.traces, steps, strict=True)]
        except Exception as error:  # its formula is for arrays alone
            raise _NoRule("ONNX has no operator for it in this form") from error
        columns = {position: tuple(result[position] for result in results) for position in outputs}
        self.expanding.append(steps[0])
        try:
            self._translate(list(columns.values()), [])
        finally:
            self.expanding.pop()
        return {position: self._wire(column) for position, column in columns.items()}

    def _event(self, events: Column) -> None:
        graph, first = self.graph, events[0]
        columns = list(zip(*[event.operands for event in events], strict=True))
        if first.function is READ:
            if _varies(_result(events)):
                self.numbers[first.number] = self._wire(columns[0]).length(first.operands[1])
            return
        is_free = [isinstance(x, Event) and x.number in self.numbers for x in first.operands]
        if not any(is_free):
            return
        values = [_result(column) for column in columns]
        if first.function is ESCAPE:
            self.escapes += [(first.line, value) for value in values if isinstance(value, Varying)]
            return
        operands = [
            self.numbers[x.number]
            if free
            else graph.number(value)
            if isinstance(_result([x]), int)
            else graph.real(value, float64)
            for x, free, value in zip(first.operands, is_free, values, strict=True)
        ]
        if first.function in COMPARISONS:
            shown = ["a size" if free else str(value) for free, value in zip(is_free, values, strict=True)]
            condition = graph.compare(
                first.function, operands[0], operands[1], first.result, first.line, shown
            )
            self.conditions += [condition] * (not all(is_free))
            return
        result, is_integer = _result(events), type(first.result) is int
        self.numbers[first.number] = wire = graph.calculate(first.function, operands, is_integer)
        if is_integer:
            graph.learn(
                result, wire, f"this model cannot follow the calculation at {first.line} to this size"
            )
        elif isinstance(result, Varying):
            graph.fractions[result] = wire


def _result(column: Sequence[Any]) -> Any:
    return across([x.result if isinstance(x, Event) else x for x in column])


def _steps(column: Sequence[Traced]) -> Column | None:
    """The steps that made a tensor. None for a constant, or one that can only be taken by its values."""
    steps = [traced.step for traced in column]
    forms = {
        step and (step.op, traced.position, *[x is None for x in step.inputs])
        for step, traced in zip(steps, column, strict=True)
    }
    if len(forms) == 1 and None not in forms:
        return tuple(steps)
    if all(traced.array is not None for traced in column):
        return None
    ways = dict.fromkeys(f"{step.op.name} at {step.line}" if step else "no op" for step in steps)
    raise ExportError(
        f"the call runs other ops for other sizes, or from call to call ({' or '.join(ways)}). A Python loop "
        "over a free axis cannot be exported: use an op over all of it, or leave that axis fixed"
    )

"""One call, as the ops that it runs.

The inputs are boxes of a transform, so that writes become pure ops, and reading a value is noticed. Ops on
other tensors are observed too: `table[:n]` has no input among its operands, yet depends on one's size.
"""

from __future__ import annotations

import contextlib
import dataclasses
import itertools
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from autograd import ops
from autograd._tensor import Tensor
from autograd.core import Op, as_tensor, wrap
from autograd.core.modes import Observer, observing, setting
from autograd.core.tensor_base import TensorBase, current
from autograd.core.transforms import Level
from autograd.core.views.writes import _detach
from autograd.custom_function import Context, Function, _UserOp
from autograd.onnx import watching
from autograd.onnx.errors import ExportError, users_line
from autograd.onnx.watching import Event

_COPIES = ops.clone, ops.contiguous, _detach  # a graph of values has no use for them


@dataclasses.dataclass(eq=False)
class Traced:
    """A tensor's values at one moment. They are kept only if they do not come from the inputs."""

    shape: tuple[int, ...]
    dtype: np.dtype
    array: np.ndarray | None = None
    step: Step | None = None
    position: int = 0  # among the step's outputs


@dataclasses.dataclass(eq=False)
class Step:
    """One use of an op."""

    number: int
    op: Op
    inputs: list[Traced | None]
    settings: dict[str, Any]
    line: str


class Trace(Level, Observer):
    """Runs `function` on tensors. If it `watches`, it notes what the user's code does with their sizes."""

    def __init__(
        self, function: Callable[..., Sequence[Tensor]], tensors: Sequence[Tensor], watches: bool
    ) -> None:
        super().__init__()
        self.watches, self.next_number = watches, itertools.count().__next__
        self.events: list[Event] = []
        self.slices: list[Step] = []  # also those of which only the size is used
        self.elements = 0  # in all its results: a measure of its cost
        self.inputs = [Traced(x.shape, x.dtype) for x in tensors]
        self._known: dict[int, Any] = {}  # by an array's id: its Traced, itself, its memory and its writes
        self._is_muted = False
        self.users_of_len: dict[int, dict[str, Any]] = {}  # the globals of the code that called it on a box
        self.changed: list[Any] = []  # tensors from outside that it wrote to
        with self._running():
            results = function(*map(self._box, tensors, self.inputs))
            self.outputs = [self._traced(x) for x in results]
            self.results = [wrap(current(x)._data._data if self.owns(x) else x._data) for x in results]
            del results

    def expand(self, step: Step) -> list[Traced | None]:
        """The outputs of a step in terms of other ops: by its definition, or else by its NumPy formula."""
        self.watches = False
        with self._running():
            boxes = [
                None if x is None else self._box(wrap(np.zeros(x.shape, x.dtype)), x) for x in step.inputs
            ]
            result = (step.op.definition or step.op.reference)(*boxes, **step.settings)
            return [None if x is None else self._traced(as_tensor(x)) for x in _each(result)]

    @contextlib.contextmanager
    def _running(self) -> Iterator[None]:
        with self, self.innermost(), observing(lambda: self), setting("grad_enabled", False):
            yield

    def _box(self, tensor: Tensor, traced: Traced) -> Tensor:
        vars(inner := wrap(tensor._data))["traced"] = traced
        return wrap(inner, None, None, self)

    # As a transform.

    def apply(self, op: Op, inputs: Sequence[Any], settings: dict[str, Any]) -> Any:
        unboxed = [x._data if self.owns(x) else x for x in inputs]
        if not self.running:
            return op.apply(*unboxed, **settings)
        operands = [None if x is None else self._traced(x) for x in inputs]
        was_muted, self._is_muted = self._is_muted, True
        try:
            outputs = _each(op.apply(*unboxed, **settings))
        finally:
            self._is_muted = was_muted
        boxes = list(map(self._box, outputs, self._record(op, operands, settings, outputs)))
        if isinstance(op, _UserOp):
            _through_forward(settings["call"], inputs, boxes)
        return tuple(boxes) if len(boxes) > 1 else boxes[0]

    def read(self, box: Any) -> Any:
        if self.running:
            raise ExportError(
                f"{users_line()} reads the values of a tensor that comes from the inputs, as `if`, item(), "
                "numpy() and indexing by a mask do. The model would keep those of this call: use ag.where"
            )
        return box._data

    def hand_back(self, survivors: list[tuple[Any, Any]]) -> None:
        self.changed += [reference for reference, _ in survivors]

    def shape_of(self, box: Any) -> tuple[int, ...]:
        shape, caller = box._data.shape, sys._getframe(1)
        if not (self.watches and self.running and (frame := watching.asker(caller))):
            return shape
        if caller.f_back is not None and caller.f_back.f_code is Tensor.__len__.__code__:
            self.users_of_len[id(frame.f_globals)] = frame.f_globals
        traced = box._data.traced
        return tuple(
            watching.noted(self, watching.READ, (traced, dim), size) for dim, size in enumerate(shape)
        )

    # As an observer.

    def after(self, op: Any, inputs: tuple, settings: dict[str, Any], outputs: tuple, node: Any) -> None:
        if self._is_muted or not outputs or any(map(self.owns, inputs)):
            return
        operands = [None if x is None else self._traced(x) for x in inputs]
        is_write = settings.get("in_place", False)
        settings = {name: value for name, value in settings.items() if name != "in_place"}
        for output, traced in zip(outputs, self._record(op, operands, settings, outputs), strict=True):
            traced.array = output._data if op not in _COPIES else traced.array
            memory = inputs[0]._memory if is_write else output._memory
            self._known[id(output._data)] = traced, output._data, memory, memory.writes + is_write

    def writing(self, tensor: Any) -> None:
        self._traced(tensor)
        for traced, *_ in self._known.values():
            if traced.array is not None and np.may_share_memory(traced.array, tensor._data):
                traced.array = traced.array.copy()

    def sampling(self, generator: Any) -> None:
        raise ExportError(
            f"{users_line()} draws random numbers: pass them in as an input, or export in eval mode"
        )

    # As both.

    def _record(
        self, op: Op, operands: list[Any], settings: dict[str, Any], outputs: Sequence[Any]
    ) -> list[Traced]:
        if op in _COPIES:
            return operands
        step = Step(self.next_number(), op, operands, settings, users_line())
        self.slices += [step] * (op is ops.select and self.watches)
        self.elements += sum(x._data.size for x in outputs)
        return [Traced(x._data.shape, x.dtype, None, step, i) for i, x in enumerate(outputs)]

    def _traced(self, tensor: Any) -> Traced:
        if self.owns(tensor):
            return tensor._data.traced
        while tensor._level is not None:  # left over from an earlier trace
            tensor = tensor._level.read(tensor)
        array, memory = tensor._data, tensor._memory
        traced, _, owner, writes = self._known.get(id(array), (None, None, memory, None))
        is_current = traced is not None and owner.writes == writes
        if is_current and (not owner.exported or np.array_equal(traced.array, array, equal_nan=True)):
            return traced
        traced = Traced(
            array.shape, array.dtype, array.copy() if memory.borrowed else array, self._promotion(array)
        )
        self._known[id(array)] = traced, array, memory, memory.writes
        return traced

    def _promotion(self, array: np.ndarray) -> Step | None:
        """The cast that gave this array, if there was one. The engine promotes operands without an op."""
        for source, *_ in reversed(self._known.values()) if array.size > 1 else ():
            is_alike = (
                source.shape == array.shape and source.dtype != array.dtype and source.array is not None
            )
            if is_alike and np.array_equal(source.array, array):
                return Step(self.next_number(), ops.cast, [source], {"dtype": array.dtype}, users_line())
        return None


def _each(result: Any) -> list[Any]:
    return list(result) if type(result) is tuple else [result]


def _through_forward(call: Any, inputs: Sequence[Any], outputs: list[Any]) -> None:
    """Replace a `Function`'s outputs by those of the ops that its `forward` runs."""
    args, function = list(call.args), call.function
    for place, x in zip(call.positions, inputs, strict=True):
        args[place] = x
    context = [Context(call.needs_input_grad)] if function.setup_context is Function.setup_context else []
    for name, result in zip(call.results, _each(function.forward(*context, *args)), strict=True):
        if isinstance(result, TensorBase):
            outputs[call.op.outputs.index(name)] = result.clone()  # type: ignore[attr-defined]

"""What a replay hands back: new tensors around new arrays, in the structure that the plain call returns."""

from __future__ import annotations

import collections
import dataclasses
import enum
import functools
import math
import types
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from autograd.compiler.numbers import Varying, pinned
from autograd.compiler.places import Place
from autograd.compiler.purity import COMPARED, INERT
from autograd.compiler.reach import Reach
from autograd.compiler.refusal import Unsupported
from autograd.compiler.tensors import own_attributes
from autograd.core.modes import state
from autograd.core.tensor_base import Memory, TensorBase, classes, current, set_requires_grad, wrap
from autograd.core.views.strides import copy_strides
from autograd.kernels.codegen.trace import Buffer
from autograd.kernels.runtime import buffers


def allocator(shape: int | tuple[int, ...], dtype: Any) -> Callable[[], np.ndarray]:
    """The quickest way to make such an array."""
    size = (shape if isinstance(shape, int) else math.prod(shape)) * np.dtype(dtype).itemsize
    return functools.partial(buffers.empty if size >= buffers.POOLED_BYTES else np.empty, shape, dtype)


def _is_whole(place: Place) -> bool:
    """Whether an array fills its buffer, in C order."""
    buffer, offset, shape, strides, dtype = place
    fills = offset == 0 and dtype == buffer.dtype and math.prod(shape) == buffer.size
    return fills and strides == np.empty(shape, dtype).strides


def _is_record(value: Any) -> bool:
    is_one = dataclasses.is_dataclass(type(value)) or type(value) is types.SimpleNamespace
    return is_one and hasattr(value, "__dict__")


def _as_record(cls: Any, fields: dict[str, Any]) -> Any:
    record = cls.__new__(cls)
    vars(record).update(fields)
    return record


class Outputs:
    """Writes the lines that build results. Those in `allocations` come before the run, and `lines` after."""

    def __init__(self, reach: Reach, results: list[Any]) -> None:
        self.reach, self.script, self.blocks = reach, reach.script, reach.tape.blocks
        self.allocations: list[str] = []
        self.lines: list[str] = []
        self.views: list[str] = []  # these wait until their bases are in the graph
        self.buffers: dict[Buffer, str] = {}
        self.tensors: dict[str, Any] = {}  # the new ones that are not built as views, by name
        self._names: dict[int, str] = {}
        self._first_in: dict[Buffer, str] = {}
        tensors = map(current, self._tensors_in(results, set()))
        self._uses_of_base = collections.Counter(id(x._view.base if x._view else x) for x in tensors)
        for name, array in reach.tape.items.items():
            self.lines.append(f"{name} = {self._array(self.blocks.place_of_result(array))}.item()")
        self.lines += reach.tape.numbers.late_lines
        self.expressions = [self._build(result) for result in results]
        self.of_values = reach.values.exchange.stores(self._build)

    def _tensors_in(self, value: Any, above: set[int]) -> Iterator[Any]:
        if isinstance(value, TensorBase):
            yield value
        elif id(value) in above:
            raise Unsupported("it gives something that holds itself", "return plain containers")
        elif id(value) not in self.reach.names:
            value, above = vars(value) if _is_record(value) else value, above | {id(value)}
            for item in (
                value.values()
                if isinstance(value, dict)
                else value
                if isinstance(value, (tuple, list))
                else ()
            ):
                yield from self._tensors_in(item, above)

    def _build(self, value: Any) -> str:
        """The expression of a result."""
        script, kind = self.script, type(value)
        if isinstance(value, TensorBase):
            return self._tensor(value)
        if expression := self.reach.values.exchange.expression(value, self._build):
            return expression
        if kind is Varying:
            return value.name
        if id(value) in self.reach.names:
            return self.reach.names[id(value)]
        if isinstance(value, (*COMPARED, *INERT, type, enum.Enum)):
            return script.constant(pinned(value))
        if isinstance(value, tuple) or kind is list:
            items = f"({''.join(f'{self._build(x)}, ' for x in value)})"
            return items if kind is tuple else script.call(getattr(kind, "_make", kind), items)
        if kind in (dict, collections.OrderedDict):
            items = ", ".join(f"{self._build(key)}: {self._build(x)}" for key, x in value.items())
            return script.call(kind, f"{{{items}}}")
        if _is_record(value):
            return script.call(_as_record, script.constant(kind), self._build(dict(vars(value))))
        remedy = "return tensors, in tuples, lists, dicts or dataclasses"
        raise Unsupported(f"it gives a {kind.__name__}", remedy)

    def _tensor(self, tensor: Any) -> str:
        if outside := self.reach.tensors.get(id(tensor)):
            outside.is_used = True
            return outside.name
        if id(tensor) not in self._names:
            self._names[id(tensor)] = name = self.script.new_name("t")
            has_extras = tensor._grad is not None or own_attributes(tensor)
            has_extras = has_extras or (tensor._leaf and tensor._leaf.listeners)
            if type(tensor) is not classes.tensor or tensor._level is not None or has_extras:
                cause = "it gives a tensor that has a gradient, hooks, attributes or a class of its own"
                raise Unsupported(cause, "return a plain tensor")
            if self._stays_a_view(tensor):
                steps = tensor._view._replace(base=None, base_node=None)
                self.views.append(
                    f"{name} = {self.script.call(steps.replay, self._tensor(tensor._view.base))}"
                )
            else:
                self._new_tensor(name, tensor)
        return self._names[id(tensor)]

    def _stays_a_view(self, tensor: Any) -> bool:
        """Whether the caller could tell a view from a tensor of its own."""
        if tensor._view is None:
            return False
        base = tensor._view.base
        if id(base) not in self.reach.tensors:
            buffer = self.blocks.known(tensor._data)
            is_alone = self._uses_of_base[id(base)] == 1 and tensor._data.flags.writeable
            if is_alone or (buffer and buffer.slot is not None):
                return False
        has_moved = (
            base._memory is not tensor._memory or len(base._rearranged) != tensor._view.rearrangements_seen
        )
        if has_moved or (base._node is not None and not state.grad_enabled):
            raise Unsupported("it gives a view that cannot be taken again", "return a clone()")
        return True

    def _array(self, place: Place) -> str:
        """The expression of an array. Its buffer has the shape of the first array in it, if that fills it."""
        script, buffer = self.script, place.buffer
        if buffer.slot is not None:
            raise Unsupported(
                "it gives a tensor that shares the memory of one from outside", "return a clone()"
            )
        if buffer not in self.buffers:
            self.buffers[buffer] = name = script.new_name("array")
            shape = place.shape if _is_whole(place) else buffer.size
            self.allocations.append(f"{name} = {script.call(allocator(shape, buffer.dtype))}")
            if _is_whole(place):
                return name
        dtype = script.constant(place.dtype)
        return script.call(np.ndarray, place.shape, dtype, self.buffers[buffer], place.offset, place.strides)

    def _new_tensor(self, name: str, tensor: Any) -> None:
        script, place = self.script, self.blocks.place_of_result(tensor._data)
        self.tensors[name] = tensor
        first = self._first_in.setdefault(place.buffer, name)
        # This is `wrap`, written out.
        memory = script.call(Memory) if first == name else f"{first}._memory"
        self.lines += [
            f"{name} = {script.call(object.__new__, script.constant(classes.tensor))}",
            f"{name}._data = {self._array(place)}; {name}._node = None; {name}._memory = {memory}",
            f"{name}._view = {name}._level = None",
        ]
        if first != name:
            self.lines.append(f"{name}._memory.shared = True")
        copy_strides(twin := wrap(tensor._data), tensor)
        if twin._reordered:
            self.lines.append(f"{name}._reordered = True; {name}._strides = {twin._strides}")
        if tensor._node is not None and tensor._node is tensor._leaf:
            self.lines.append(script.call(set_requires_grad, name, True))

"""What a replay hands back: new tensors around new arrays, in the structure that the plain call returns."""

from __future__ import annotations

import collections
import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from autograd.compiler.numbers import Varying
from autograd.compiler.tape import Place
from autograd.compiler.watch import Watch
from autograd.core.tensor_base import Memory, TensorBase, classes, current, set_requires_grad, wrap
from autograd.core.views.strides import copy_strides
from autograd.kernels.codegen.trace import Buffer
from autograd.kernels.runtime import buffers

_PLAIN = (type(None), bool, int, float, complex, str, bytes, np.generic, np.dtype, slice, range, type)


class Unsupported(Exception):
    """The cause and the remedy, for a call that has ended and turns out not to be replayable."""


def _allocator(place: Place) -> Callable[[], np.ndarray]:
    """What makes a buffer. It has the shape of the first array in it, if that fills it."""
    size, dtype = place.buffer.size, place.buffer.dtype
    make = buffers.empty if size * dtype.itemsize >= buffers.POOLED_BYTES else np.empty
    return functools.partial(make, place.shape if _is_whole(place) else size, dtype)


def _is_whole(place: Place) -> bool:
    return (
        place.dtype == place.buffer.dtype
        and np.empty(place.shape, "V0").size == place.buffer.size
        and (place.offset == 0 and place.strides == np.empty(place.shape, place.dtype).strides)
    )


def _as_record(cls: type, fields: dict[str, Any]) -> Any:
    record = object.__new__(cls)
    vars(record).update(fields)
    return record


class Outputs:
    """Writes the lines that build results. Those in `allocations` come before the run, and `lines` after."""

    def __init__(self, watch: Watch, everything: list[Any]) -> None:
        self.watch, self.script, self.tape = watch, watch.script, watch.tape
        self.allocations: list[str] = []
        self.lines: list[str] = []
        self.views: list[str] = []  # these wait until their bases are in the graph
        self.buffers: dict[Buffer, str] = {}
        self.names: dict[int, str] = {}
        self.tracked: list[tuple[str, Any]] = []  # the tensors that an op made, and that require grad
        self.memories: dict[Buffer, str] = {}
        self.bases = collections.Counter(id(x._view.base if x._view else x) for x in map(current, everything))

    def build(self, value: Any) -> str:
        """The expression of a result."""
        script, kind = self.script, type(value)
        if isinstance(value, TensorBase):
            return self._tensor(value)
        if kind is Varying:
            return value.name
        if isinstance(value, _PLAIN):
            return script.constant(value)
        if id(value) in self.watch.seen:
            return self.watch.seen[id(value)]
        if isinstance(value, (tuple, list)):
            items = "".join(f"{self.build(x)}, " for x in value)
            return (
                f"({items})"
                if kind is tuple
                else f"{script.constant(kind)}({'*' * hasattr(value, '_fields')}[{items}])"
            )
        if kind in (dict, collections.OrderedDict):
            items = ", ".join(f"{self.build(key)}: {self.build(x)}" for key, x in value.items())
            return f"{script.constant(kind)}({{{items}}})"
        if dataclasses.is_dataclass(value) and hasattr(value, "__dict__"):
            return f"{script.constant(_as_record)}({script.constant(kind)}, {self.build(dict(vars(value)))})"
        raise Unsupported(
            f"it gives a {kind.__name__}", "return tensors, in tuples, lists, dicts or dataclasses"
        )

    def _tensor(self, tensor: Any) -> str:
        if id(tensor) in self.watch.tensors:
            self.watch.tensors[id(tensor)].is_used = True
            return self.watch.tensors[id(tensor)].name
        if id(tensor) not in self.names:
            self.names[id(tensor)] = name = f"t{len(self.names)}"
            view = tensor._view
            if (
                type(tensor) is not classes.tensor
                or tensor._level is not None
                or tensor._grad is not None
                or vars(tensor).keys() - _FIELDS
            ):
                raise Unsupported(
                    "it gives a tensor that has a gradient, attributes or a class of its own",
                    "return a plain tensor",
                )
            if view and (self.bases[id(view.base)] > 1 or id(view.base) in self.watch.tensors):
                steps = view._replace(base=None, base_node=None)
                self.views.append(f"{name} = {self.script.constant(steps.replay)}({self._tensor(view.base)})")
            else:
                self._new_tensor(name, tensor)
        return self.names[id(tensor)]

    def _new_tensor(self, name: str, tensor: Any) -> None:
        script, place = self.script, self.tape.own_result(tensor._data)
        buffer = place.buffer
        if buffer.slot is not None:
            raise Unsupported(
                "it gives a tensor that shares the memory of one from outside", "return a clone()"
            )
        is_first = buffer not in self.buffers
        if is_first:
            self.buffers[buffer] = f"o{len(self.buffers)}"
            self.allocations.append(f"{self.buffers[buffer]} = {script.constant(_allocator(place))}()")
        array = self.buffers[buffer]
        if not (is_first and _is_whole(place)):
            layout = (
                f"{place.shape}, {script.constant(place.dtype)}, {array}, {place.offset}, {place.strides}"
            )
            array = f"{script.constant(np.ndarray)}({layout})"
        # This is `wrap`, written out.
        memory = f"{script.constant(Memory)}()" if is_first else f"{self.memories[buffer]}._memory"
        self.lines += [
            f"{name} = {script.constant(object.__new__)}({script.constant(classes.tensor)})",
            f"{name}._data = {array}; {name}._node = None; {name}._memory = {memory}",
            f"{name}._view = {name}._level = None",
        ]
        self.memories.setdefault(buffer, name)
        if not is_first:
            self.lines.append(f"{name}._memory.shared = True")
        copy_strides(twin := wrap(tensor._data), tensor)
        if twin._reordered:
            self.lines.append(f"{name}._reordered = True; {name}._strides = {twin._strides}")
        if tensor._node is not None and tensor._node is tensor._leaf:
            self.lines.append(f"{script.constant(set_requires_grad)}({name}, True)")
        elif tensor._node is not None:
            self.tracked.append((name, tensor))


_FIELDS = TensorBase.__annotations__.keys()

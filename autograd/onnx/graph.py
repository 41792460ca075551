"""An ONNX graph that is being built, and the wires between its nodes."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import numpy as np
import onnx
from onnx import helper, numpy_helper

from autograd.core.dtypes import boolean, int64

_GIVE_BOOLS = {"Equal", "Greater", "GreaterOrEqual", "IsInf", "IsNaN", "Less", "LessOrEqual"}
_GIVE_INTEGERS = {"ArgMax", "ArgMin", "Shape", "Size"}


class Frozen(Exception):
    """Something depends on a free size in a way that the graph cannot follow."""


@dataclasses.dataclass(frozen=True)
class Varying:
    """A number that differs between the traces. Using it as a fixed one is an error."""

    values: tuple[Any, ...]

    def __index__(self) -> NoReturn:
        raise Frozen(f"one of its settings changes with a free size (it was {self}), and ONNX fixes that one")

    __bool__ = __float__ = __index__

    def __str__(self) -> str:
        return ", ".join(map(str, dict.fromkeys(self.values)))


Number = int | Varying


def across(values: Sequence[Any]) -> Any:
    """A number from each trace as one: itself if they agree."""
    is_same = all(value == values[0] or (value != value and values[0] != values[0]) for value in values)
    return values[0] if is_same else Varying(tuple(values))


def each(function: Callable[..., Any], *numbers: Any) -> Any:
    """A function of numbers that may vary."""
    columns = [x.values if isinstance(x, Varying) else itertools.repeat(x) for x in numbers]
    count = max([len(x.values) for x in numbers if isinstance(x, Varying)], default=1)
    return across([function(*row) for row in itertools.islice(zip(*columns, strict=False), count)])


def _operator(kind: str, reflected: bool = False) -> Callable[[Wire, Any], Wire]:
    return lambda self, other: self.graph(kind, *[self, other][:: -1 if reflected else 1])


@dataclasses.dataclass(eq=False)
class Wire:
    """A value in the graph. Only one that stands for a traced tensor knows its `shape`."""

    graph: Graph
    name: str
    dtype: np.dtype
    shape: tuple[Number, ...] = ()
    array: np.ndarray | None = None  # of a constant

    def to(self, dtype: Any) -> Wire:
        """In another dtype."""
        if self.dtype == dtype:
            return self
        return self.graph("Cast", self, to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), dtype=dtype)

    def length(self, dim: int) -> Wire:
        """The size of a dimension, as a scalar."""
        return self.graph("Gather", self.graph("Shape", self), np.int64(dim))

    def __neg__(self) -> Wire:
        return self.graph("Neg", self)

    def __invert__(self) -> Wire:
        return self.graph("Not", self)

    __add__, __sub__, __mul__, __truediv__ = map(_operator, ("Add", "Sub", "Mul", "Div"))
    __radd__, __rsub__, __rmul__, __rtruediv__ = (
        _operator(kind, True) for kind in ("Add", "Sub", "Mul", "Div")
    )
    __lt__, __gt__, __and__, __or__ = map(_operator, ("Less", "Greater", "And", "Or"))


class Graph:
    """`graph("Relu", x)` adds a node and gives its output. A Python number takes the other inputs' dtype."""

    def __init__(self, opset: int, taken: Sequence[str]) -> None:
        self.opset, self.nodes = opset, list[onnx.NodeProto]()
        self.constants: dict[str, np.ndarray] = {}
        self.checks: list[Wire] = []
        self._names, self._numbers = set(taken), itertools.count()
        self._made: dict[Any, Any] = {}  # so that nothing is computed twice

    def __call__(self, kind: str, *inputs: Any, dtype: Any = None, name: Any = "", **attributes: Any) -> Wire:
        return self.several(1, kind, *inputs, dtype=dtype, name=name, **attributes)[0]

    def several(
        self, count: int, kind: str, *inputs: Any, dtype: Any = None, name: str = "", **attributes: Any
    ) -> list[Wire]:
        """The outputs of a node that has `count` of them."""
        typed = [x.dtype for x in inputs[kind == "Where" :] if hasattr(x, "dtype")]
        names = [
            ""
            if x is None
            else (
                x if isinstance(x, Wire) else self.constant(x, None if hasattr(x, "dtype") else typed[0])
            ).name
            for x in inputs
        ]
        dtype = (
            boolean
            if kind in _GIVE_BOOLS
            else int64
            if kind in _GIVE_INTEGERS
            else np.dtype(dtype or typed[0])
        )
        if (key := (kind, count, *names, repr(attributes))) not in self._made:
            self._made[key] = outputs = [self._new_name(kind.lower()) for _ in range(count)]
            self.nodes.append(
                helper.make_node(kind, names, outputs, f"{outputs[0]} {name}".strip(), **attributes)
            )
        return [Wire(self, output, dtype) for output in self._made[key]]

    def along(self, kind: str, x: Wire, axes: Sequence[int], **attributes: Any) -> Wire:
        """A node whose `axes` were an attribute in earlier opsets, and are an input in later ones."""
        if not axes:
            return x
        if "axes" in onnx.defs.get_schema(kind, self.opset).attributes:
            return self(kind, x, axes=list(axes), **attributes)
        return self(kind, x, np.array(axes, int64), **attributes)

    def reshape(self, x: Wire, shape: Any) -> Wire:
        """In which 0 is a size like any other."""
        return self("Reshape", x, shape, **{"allowzero": 1} if self.opset >= 14 else {})  # type: ignore[arg-type]

    def positions(self, count: Wire) -> Wire:
        """From 0 up to a scalar."""
        return self("Range", 0, count, 1)

    def constant(self, values: Any, dtype: Any = None, name: str | None = None) -> Wire:
        """An initializer."""
        if isinstance(values, Varying):
            values.__index__()
        array = np.asarray(values, dtype)
        key = (array.dtype, array.shape, array.tobytes()) if array.size <= 16 and not name else id(array)
        if key not in self._made:
            self._made[key] = name if name and name not in self._names else self._new_name("constant")
            self._names.add(self._made[key])
            self.constants[self._made[key]] = array
        return Wire(self, self._made[key], array.dtype, array.shape, array)

    def require(self, condition: Wire, complaint: str) -> None:
        """Make the model fail unless a scalar is true. For want of an assertion, an index is out of range."""
        check = self("Gather", np.zeros(1, int64), (~condition).to(int64), name=f"({complaint})")
        self.checks += [] if check.name in [other.name for other in self.checks] else [check]

    def finished(
        self,
        inputs: Sequence[onnx.ValueInfoProto],
        outputs: dict[str, Wire],
        described: Sequence[onnx.ValueInfoProto],
    ) -> onnx.GraphProto:
        """The nodes that the outputs need, so far without their constants."""
        zero = sum(self.checks[1:], self.checks[0]) if self.checks else None
        for name, wire in outputs.items():
            if zero is not None:  # a runtime would drop a check that no output waits for
                wire = self.reshape(wire, self("Shape", wire) + zero)
            self.nodes.append(helper.make_node("Identity", [wire.name], [name], name))
        needed, nodes = set(outputs), []
        for node in reversed(self.nodes):
            if needed.intersection(node.output):
                needed.update(node.input)
                nodes.append(node)
        self.constants = {name: array for name, array in self.constants.items() if name in needed}
        return helper.make_graph(nodes[::-1], "main", inputs, described)

    def initializers(self, names: set[str]) -> list[onnx.TensorProto]:
        """Those constants, for the file."""
        return [
            numpy_helper.from_array(array, name) for name, array in self.constants.items() if name in names
        ]

    def _new_name(self, stem: str) -> str:
        return next(name for number in self._numbers if (name := f"{stem}_{number}") not in self._names)


def described(name: str, dtype: np.dtype, shape: Sequence[int | str]) -> onnx.ValueInfoProto:
    """An input or an output."""
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(dtype), shape)

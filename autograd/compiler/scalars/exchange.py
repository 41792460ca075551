"""What a replay does around its instructions: it reads and changes the `Value`s outside, and builds more."""

from __future__ import annotations

import collections
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from autograd.compiler import aliasing
from autograd.compiler.numbers import Varying
from autograd.compiler.refusal import Unsupported
from autograd.compiler.scalars.graphs import Graph, Step
from autograd.compiler.scalars.machine import Machine
from autograd.compiler.scalars.registers import Registers, is_register
from autograd.core import value_backward
from autograd.core.node import ancestors
from autograd.core.tensor_base import ValueBase, classes
from autograd.kernels.codegen.trace import Buffer, Untraceable

if TYPE_CHECKING:
    from autograd.compiler.tape import Tape
    from autograd.compiler.tensors import Outside

_FIELDS = "data", "grad"
_FLOATS = float, np.float64


class _Found(NamedTuple):
    """A `Value` from outside, as the call found it."""

    path: str
    name: str
    varies: bool
    shown: dict[str, Any]  # by field: a stand-in for a float, and anything else itself


def _new_value(data: Any, grad: Any, name: Any, passed: bool) -> Any:
    value = classes.value(0.0, name, False)
    value.data, value.grad, value.passed = data, grad, passed
    return value


class Exchange:
    """Writes the script's lines for `Value`s, and for the 0-d tensors that are an optimizer's state."""

    def __init__(self, tape: Tape, registers: Registers, tensors: Mapping[int, Outside]) -> None:
        self.tape, self.script, self.registers, self.tensors = tape, tape.script, registers, tensors
        self.outside: dict[Any, _Found] = {}
        self.operands: dict[Any, list[int]] = {}  # the registers of each tracked result's `Step`
        self.passed: dict[Any, None] = {}  # the `Value`s at which a backward pass has ended
        self._read: dict[Outside, int] = {}  # the register of each tensor's first number
        self._written: dict[Outside, int] = {}  # and of its last
        self.machine: Machine | None = None
        self._makes_state = False
        self._results: list[int] = []
        self._kept: list[int] = []  # the registers that a graph is built from
        self._places: dict[int, int] = {}
        self._built: dict[Any, str] = {}
        self._building: list[str] = []

    # During the call.

    def meet(self, path: str, name: str, value: Any, varies: bool) -> None:
        """Give a `Value` from outside its stand-ins."""
        if type(value) is not classes.value or isinstance(value.grad, ValueBase) or self.tape.keeps_originals:
            cause = f"{path} is a {type(value).__name__} of a kind that cannot be followed"
            return self.tape.refuse(cause, "use a plain Value, whose grad is a number")
        shown = {field: getattr(value, field) for field in _FIELDS}
        for field, number in shown.items():
            if type(number) in _FLOATS:
                shown[field] = self.registers.stand_in(self.registers.instructions.input(), number)
                setattr(value, field, shown[field])
            else:
                self.script.require_value(f"{name}.{field}", number, f"{path}.{field} is {number!r:.40}")
        self.outside[value] = _Found(path, name, varies, shown)
        self.tape.outside_nodes.add(value)
        if varies:
            is_tracked, is_leaf = bool(value.number), value.value_op is None
            condition = f"({name}.number > 0) is {is_tracked} and ({name}.value_op is None) is {is_leaf}"
            self.script.require(condition, f"{path} is {'tracked' if is_tracked else 'untracked'}")

    def read_tensor(self, tensor: Any) -> int:
        """The register of a 0-d tensor."""
        outside = self.tensors.get(id(tensor))
        is_number = not tensor._data.ndim and tensor._data.dtype == np.float64 and tensor._view is None
        if not is_number or (outside is None and self.tape.varies(tensor)):
            raise Untraceable("it mixes Values and tensors")
        if outside is None:
            self._makes_state = True
            return self.registers.of(tensor._data.item())
        if outside not in self._read:
            self._read[outside], outside.is_used = self.registers.instructions.input(), True
        return self._written.get(outside, self._read[outside])

    def write_tensor(self, tensor: Any, register: int) -> None:
        """A tensor that has been read now holds a register's number."""
        if outside := self.tensors.get(id(tensor)):
            self._written[outside] = register
            self.tape.blocks.written.add(outside.buffer)

    def forget(self) -> None:
        """Hold no more stand-ins."""
        for values in self.outside, self.operands, self.passed, self._built:
            values.clear()

    # After the call.

    def expression(self, x: Any, build: Callable[[Any], str]) -> str | None:
        """The script's expression of a result that is a new `Value`, or a number of one."""
        if is_register(x):
            number = f"scalars[{self._result(x)}]"
            return number if type(x.value) is float else self.script.call(np.float64, number)
        if not isinstance(x, ValueBase) or x in self.outside:
            return None
        if x not in self._built:
            if type(x) is not classes.value:
                raise Unsupported(f"it gives a {type(x).__name__}", "return a plain Value")
            fields = [*map(build, (x.data, x.grad, x.name)), bool(x.passed)]
            self._built[x] = name = self.script.new_name("value")
            self._building.append(f"{name} = {self.script.call(_new_value, *fields)}")
        return self._built[x]

    def stores(self, build: Callable[[Any], str]) -> list[str]:
        """The lines that build the new `Value`s, and change those from outside."""
        stores = self._stores(build)
        if self._written:
            span = self._span(list(self._written.values()))
            stores.append(f"for x, number in zip({self._arrays(self._written)}, {span}): x[()] = number")
        return [*self._building, *self._graph(), *stores]

    def run_after_guards(self, in_kernels: Collection[Buffer]) -> None:
        """The instructions change nothing, and so their run is the last of the guards."""
        self.registers.require_steady_decisions()
        if self._makes_state:
            raise Unsupported("it makes an optimizer's state", "make the optimizer outside")
        if any(x.buffer in in_kernels for x in self._read):
            raise Unsupported("it mixes Values and tensors", "use tensors")
        if not self.registers.instructions.all:
            return
        varying = [x.name for x in self.outside.values() if x.varies]
        fixed = {id(value) for value, x in self.outside.items() if not x.varies}
        aliasing.require_distinct(self.script, varying, fixed, "Values")
        self._guard_fields()
        inputs, numbers = self._inputs(self.registers.instructions.needed_for(self._results + self._kept))
        self.machine = machine = Machine(self.registers.instructions, self._results, inputs, self._kept)
        self._places.update(machine.places)
        self.script.lines.append(f"scalars = {self.script.call(machine, numbers)}")
        self.script.require("scalars is not None", "each test of a Value comes out the same")

    def one_pass_at_a_time(self, run: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
        """Threads may run backward into the same `Value`s."""

        def run_alone(args: Any, kwargs: Any) -> Any:
            with value_backward.one_pass_at_a_time:
                return run(args, kwargs)

        return run_alone if self.passed else run

    def _graph(self) -> list[str]:
        """The lines that give the tracked results their graph."""
        results = [x for x in self._built if x.number]
        if not results:
            return []
        nodes = ancestors(results, self.tape.first_node)
        inner = [x for x in nodes if x.number > self.tape.first_node]
        sources = dict.fromkeys([*results, *[parent for x in inner for parent in x.parents]])
        outer = [x for x in sources if x is not None and x.number < self.tape.first_node]
        is_plain = [not x.listeners and (x.value_op is None or x in self.operands) for x in inner]
        if not (all(is_plain) and all(x in self.outside for x in outer)):
            raise Unsupported("it gives a Value whose graph cannot be built again", "return its data")
        positions = {x: i for i, x in enumerate([*outer, *inner])}
        steps = [
            Step(
                x.value_op,
                tuple(map(positions.get, x.parents)),
                self.operands.get(x) or [self.registers.of(x.data)],
                x.name,
            )
            for x in inner
        ]
        self._kept += {register for step in steps for register in step.registers}
        constants = map(self.script.constant, (steps, self._places))
        return [
            f"graph = {self.script.call(Graph, *constants, 'scalars[-1]', self._values(outer))}",
            *[f"graph.adopt({self._built[x]}, {positions[x] - len(outer)})" for x in results],
        ]

    def _result(self, x: Varying) -> int:
        self._results.append(self.registers.of(x))
        return len(self._results) - 1

    def _span(self, registers: list[int]) -> str:
        self._results += registers
        return f"scalars[{len(self._results) - len(registers)}:{len(self._results)}]"

    def _values(self, values: Sequence[Any]) -> str:
        found = [self.outside[value] for value in values]
        if any(x.varies for x in found):
            return f"[{', '.join(x.name for x in found)}]"
        return self.script.constant(list(values))

    def _arrays(self, tensors: Collection[Outside]) -> str:
        if any(x.varies for x in tensors):
            return f"[{', '.join(x.array_name for x in tensors)}]"
        return self.script.constant([x.array for x in tensors])

    def _stores(self, build: Callable[[Any], str]) -> list[str]:
        """`Value`s that change in the same way share one loop."""
        lines, groups = [], collections.defaultdict(list)
        for x, found in self.outside.items():
            now = {field: new for field in _FIELDS if (new := getattr(x, field)) is not found.shown[field]}
            floats = [field for field, new in now.items() if is_register(new) and type(new.value) is float]
            lines += [f"{found.name}.{field} = {build(now[field])}" for field in now if field not in floats]
            if floats or x in self.passed:
                groups[x in self.passed, tuple(floats)].append(x)
        for (is_passed, fields), values in groups.items():
            spans = [self._span([self.registers.of(getattr(x, field)) for x in values]) for field in fields]
            targets = "".join(f"x.{field}, " for field in fields)
            sources = ", ".join([self._values(values), *spans])
            lines.append(f"for x, {targets}in zip({sources}): {'x.passed = True' if is_passed else 'pass'}")
        return lines

    def _guard_fields(self) -> None:
        """Each stand-in's number has the same type, and nothing listens where a backward pass ends."""
        groups = collections.defaultdict(list)
        for x, found in self.outside.items():
            kinds = {field: type(y.value) for field, y in found.shown.items() if type(y) is Varying}
            tests = [f"type(x.{field}) is not {self.script.constant(kind)}" for field, kind in kinds.items()]
            if tests := tests + ["x.listeners"] * (x in self.passed):
                groups[" or ".join(tests)].append(x)
        for is_unfit, values in groups.items():
            reason = "the Values hold any floats, and nothing watches them"
            self.script.require(f"not [x for x in {self._values(values)} if {is_unfit}]", reason)

    def _inputs(self, needed: set[int]) -> tuple[list[int], str]:
        """The registers of the numbers from outside that are `needed`, and the expression of their list."""
        order: list[int] = []
        parts = []
        for field in _FIELDS:
            shown = {x: found.shown[field] for x, found in self.outside.items()}
            registers = {x: self.registers.of(y) for x, y in shown.items() if type(y) is Varying}
            read = {x: register for x, register in registers.items() if register in needed}
            order += read.values()
            parts += [f"*[x.{field} for x in {self._values(list(read))}]"] * bool(read)
        tensors = {x: register for x, register in self._read.items() if register in needed}
        names = {name: x for name, x in self.registers.from_script.items() if x in needed}
        parts += [f"*{self._arrays(tensors)}"] * bool(tensors)
        return [*order, *tensors.values(), *names.values()], f"[{', '.join([*parts, *names])}]"

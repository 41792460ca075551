"""An elementwise op on `Value`s: Python functions, written from its record when it is first used.

`print(ops.div.on_values().source)` shows them. Where Python's floats would raise, they ask the record
itself, and so give inf and NaN as tensors do.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from autograd.core import floats
from autograd.core.elementwise_op import are_scalars
from autograd.core.modes import quiet, state
from autograd.core.node import next_number
from autograd.core.op import Op
from autograd.core.tensor_base import NUMBERS, ValueBase, classes
from autograd.core.value_backward import NOTHING
from autograd.kernels.codegen.trace import Untraceable
from autograd.kernels.runtime.taping import current_tape

# In these, `a` is an argument, `x` its number, and `p` its place among the parents.
_READ = """
    if type({a}) is Value:
        x{i}, p{i} = {a}.data, {a} if {a}.number else None
        if type(x{i}) is not float:
            x{i} = float(x{i})
    elif type({a}) is float or type({a}) is int:
        x{i}, p{i} = float({a}), None
    else:
        return op.apply_slowly({arguments})"""
_COMPUTE = """
    try:
        {statements}
        out = {result}
    except EDGES:
        out = op.by_reference({numbers})"""
_APPLY = """
def {name}({parameters}):
    if state.observers:
        return op.apply_slowly({arguments}){reading}{computing}
    if not state.grad_enabled or {untracked}:
        return {constant}
    value = new(Value)
    value.data, value.grad, value.name = out, 0.0, None
    value.value_op, value.out, value.more = op, out, ({more})
    value.parent0, value.x0 = {first}
    value.parent1, value.x1 = {second}
    value.number, value.passed, value.listeners = next_number(), False, ()
    return value
"""
_VALUE = """
def compute({numbers}):{computing}
    return out
"""
_SEND = """
def send(value, grad):
    out = value.out
    {restoring}
    try:{rules}
    except EDGES:
        return op.send_by_rules(value, grad){adding}
"""
_RULE = """
        if p{i} is not None:
            {statements}
            part{i} = {result}"""
_SHARE = """
            {statements}
            share{i} = {result}"""
_ADD = """
    if p{i} is not None{selected}:
        p{i}.pending += part{i}"""


class ValueOp:
    """A record, with its settings and those of its inputs that are `present` (not None), on `Value`s.

    Attributes:
        apply: the record's `apply`. `reflected` takes the inputs in reverse order.
        compute: the result's number, from the inputs' numbers.
        send: `send(value, grad)` adds to each parent's `pending` its part of the float `grad`.
    """

    def __init__(self, record: Op, present: Sequence[bool], settings: dict[str, Any], lower: bool) -> None:
        self.record, self.settings, self.source = record, settings, ""
        self.present, self.arity = present, len(present)
        self.apply: Callable[..., Any] = lambda *inputs: self.apply_slowly(*inputs)
        self.reflected: Callable[..., Any] = lambda *inputs: self.apply_slowly(*inputs[::-1])
        self.compute: Callable[..., float | bool] = self.by_reference
        self.send: Callable[[ValueBase, float], object] = self.send_by_rules
        if not lower:
            return
        try:
            self.source = quiet().run(self._write, present)
        except (Untraceable, ArithmeticError, AttributeError, LookupError, TypeError, ValueError):
            return  # symbols lack something, so NumPy runs it, or says what is wrong
        names: dict[str, Any] = floats.NAMES | {"op": self, "Value": classes.value}
        names |= {"new": object.__new__, "state": state, "next_number": next_number, "__name__": __name__}
        exec(compile(self.source, f"{__file__} ({record.name})", "exec"), names)
        self.apply, self.reflected, self.compute = names["apply"], names["reflected"], names["compute"]
        self.send = names["send"]

    def saved(self, operands: Sequence[Any]) -> dict[str, Any]:
        """The numbers of the inputs and of the result, and the settings, by the names that the rules use."""
        *inputs, out = operands
        named = dict(zip(self.record.inputs, inputs, strict=False), out=out)
        return named | self.record.defaults | self.settings

    def by_reference(self, *numbers: float | None) -> float | bool:
        """`compute`, in NumPy."""
        result = quiet().run(self.record.reference, *map(_as_numpy, numbers), **self.settings)
        return bool(result) if result.dtype.kind == "b" else float(result)

    def part(self, i: int, grad: Any, *operands: Any) -> Any:
        """The rule of one input, as a formula of the gradient, the inputs and the result."""
        parents = [j == i or None for j in range(self.arity)]
        result = self.record.contributions(grad, self.saved(operands), parents)[i]
        return 0.0 if result is None else result

    def parts(self, value: ValueBase, grad: Any, saved: dict[str, Any] | None = None) -> list[Any]:
        """What each parent gets of `grad`, by the record's rules, which also take `Value`s and tensors."""
        parts = quiet().run(self.record.contributions, _as_numpy(grad), saved or value.saved, value.parents)
        return [None if x is None else _as_python(y) for x, y in zip(value.parents, parts, strict=False)]

    def send_by_rules(self, value: ValueBase, grad: Any, saved: dict[str, Any] | None = None) -> list[Any]:
        """`send`, by those `parts`, which it returns."""
        parts = self.parts(value, grad, saved)
        shares = self.parts(value, 1.0) if self.record.selects else [1.0] * self.arity
        for parent, part, share in zip(value.parents, parts, shares, strict=False):
            if parent is not None and share:
                parent.pending = part if parent.pending is NOTHING else parent.pending + part
        return parts

    def apply_slowly(self, *inputs: Any) -> Any:
        """`apply`, for inputs of any type, and for observers to hear."""
        if not are_scalars(inputs):
            return self.record.apply(*inputs, **self.settings)
        if tape := current_tape():
            return tape.values.apply(self, inputs)
        numbers = [x if x is None else float(x.data if isinstance(x, ValueBase) else x) for x in inputs]
        return self.on_numbers(inputs, numbers)

    def on_numbers(self, inputs: tuple[Any, ...], numbers: Sequence[float | None]) -> Any:
        """`apply_slowly`, given the inputs' numbers."""
        record, observers = self.record, state.observers
        for observer in observers:
            observer.before(record)
        out = self.compute(*numbers)
        if type(out) is bool:
            return out

        value = classes.value(out, requires_grad=False)
        parents = [
            x if flag and isinstance(x, ValueBase) and x.number else None
            for x, flag in zip(inputs, record.promoted(len(inputs)), strict=False)
        ]
        if record.differentiable and state.grad_enabled and any(x is not None for x in parents):
            value.number = next_number()
            self.link(value, parents, numbers)
        for observer in reversed(observers):
            observer.after(record, inputs, self.settings, (value,), value if value.number else None)
        return value

    def link(self, value: Any, parents: Sequence[Any], numbers: Sequence[float | None]) -> None:
        """Make a new `Value` this op's result."""
        value.value_op, value.out = self, value.data
        pairs = (*zip(parents, numbers, strict=True), (None, None))
        (value.parent0, value.x0), (value.parent1, value.x1), value.more = *pairs[:2], pairs[2:-1]

    def _write(self, present: Sequence[bool]) -> str:
        record, places = self.record, range(self.arity)
        names = [f"x{i}" if present[i] else None for i in places]
        varied = [
            i for i in places if record.differentiable and present[i] and record.promoted(self.arity)[i]
        ]
        result = floats.source_of(functools.partial(record.reference, **self.settings), names)
        numbers = ", ".join(f"x{i}" for i in places)
        computing = _filled(_COMPUTE, result, 8, numbers=numbers)

        arguments = ["input", "other", *[f"input{i}" for i in places[2:]]][: self.arity]
        pairs = [f"{f'p{i}' if i in varied else None}, x{i}" for i in places]
        fields = {
            "arguments": ", ".join(arguments),
            "reading": "".join(
                _READ.format(i=i, a=a, arguments=", ".join(arguments)) if present[i] else f"\n    x{i} = None"
                for i, a in enumerate(arguments)
            ),
            "computing": computing,
            "untracked": " and ".join(f"p{i} is None" for i in varied) or "True",
            "constant": "out" if result.is_bool else "Value(out, None, False)",
            "first": pairs[0],
            "second": [*pairs, "None, None"][1],
            "more": "".join(f"({pair})," for pair in pairs[2:]),
        }
        source = (
            _APPLY.format(name="apply", parameters=", ".join(arguments), **fields)
            + _APPLY.format(name="reflected", parameters=", ".join(arguments[::-1]), **fields)
            + _VALUE.format(numbers=numbers, computing=computing)
            + self._write_send(names, varied)
        )
        return "\n".join(line for line in source.splitlines() if line.strip())

    def _write_send(self, names: Sequence[str | None], varied: Sequence[int]) -> str:
        rules, adding = "", ""
        for i in varied:
            rule = floats.source_of(functools.partial(self.part, i), ["grad", *names, "out"])
            rules += _filled(_RULE, rule, 12, i=i)
            if self.record.selects:  # the same rule tells whether this input played any part
                share = floats.source_of(functools.partial(self.part, i), ["1.0", *names, "out"])
                rules += _filled(_SHARE, share, 12, i=i)
            adding += _ADD.format(i=i, selected=f" and share{i}" * self.record.selects)
        lines = [f"p{i}, x{i} = value.parent{i}, value.x{i}" for i in range(min(self.arity, 2))]
        lines += [f"p{i}, x{i} = value.more[{i - 2}]" for i in range(2, self.arity)]
        return _SEND.format(restoring="\n    ".join(lines), rules=rules or " pass", adding=adding)


def _filled(template: str, source: floats.Source, indent: int, **fields: Any) -> str:
    statements = ("\n" + " " * indent).join(source.statements)
    return template.format(statements=statements, result=source.result, **fields)


def _as_numpy(x: Any) -> Any:
    """A float as NumPy's, which gives inf and NaN where Python's would raise or turn complex."""
    return np.float64(x) if type(x) is float else x


def _as_python(part: Any) -> Any:
    return 0.0 if part is None else float(part) if isinstance(part, (*NUMBERS, np.ndarray)) else part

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
from autograd.core.modes import state
from autograd.core.node import next_number
from autograd.core.op import Op, quiet
from autograd.core.tensor_base import NUMBERS, ValueBase, classes
from autograd.kernels.codegen.trace import Untraceable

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
def {name}({parameters}):{reading}
    if state.observers:
        return op.apply_slowly({arguments}){computing}
    if {untracked}:
        return {constant}
    value = new(Value)
    value.data, value.grad, value.name = out, 0.0, None
    value.op, value.value_op = record, op
    value.parents, value.operands = ({parents},), ({numbers}, out)
    value.number, value.passed, value.listeners = next_number(), False, ()
    return value
"""
_VALUE = """
def compute({numbers}):{computing}
    return out
"""
_RULE = """
        if p{i} is not None:
            {statements}
            p{i} = {result}"""
_RULES = """
def contributions(grad, value):
    {numbers}, out = value.operands
    {places}, = value.parents
    try:{rules}
    except EDGES:
        return op.by_rules(grad, value)
    return {places},
"""


def are_scalars(inputs: Sequence[Any]) -> bool:
    """Whether there is a `Value` among the inputs, and nothing but numbers and None beside it."""
    has_value = False
    for x in inputs:
        if isinstance(x, ValueBase):
            has_value = True
        elif not (x is None or isinstance(x, NUMBERS)):
            return False
    return has_value


class ValueOp:
    """A record, with its settings and those of its inputs that are `present` (not None), on `Value`s.

    Attributes:
        apply: the record's `apply`. `reflected` takes the inputs in reverse order.
        compute: the result's number, from the inputs' numbers.
        contributions: `contributions(grad, value)` is what each parent gets of the float `grad`.
    """

    def __init__(self, record: Op, present: Sequence[bool], settings: dict[str, Any], lower: bool) -> None:
        self.record, self.settings, self.source = record, settings, ""
        self.apply: Callable[..., Any] = lambda *inputs: self.apply_slowly(*inputs)
        self.reflected: Callable[..., Any] = lambda *inputs: self.apply_slowly(*inputs[::-1])
        self.compute: Callable[..., float | bool] = self.by_reference
        self.contributions: Callable[[float, ValueBase], Sequence[Any]] = self.by_rules
        if not lower:
            return
        try:
            self.source = quiet().run(self._write, present)
        except (Untraceable, ArithmeticError, AttributeError, LookupError, TypeError, ValueError):
            return  # symbols lack something, so NumPy runs it, or says what is wrong
        names: dict[str, Any] = floats.NAMES | {"op": self, "record": record, "Value": classes.value}
        names |= {"new": object.__new__, "state": state, "next_number": next_number, "__name__": __name__}
        exec(compile(self.source, f"<{record.name} of Values>", "exec"), names)
        self.apply, self.reflected, self.compute = names["apply"], names["reflected"], names["compute"]
        self.contributions = names["contributions"]

    def saved(self, operands: Sequence[Any]) -> dict[str, Any]:
        """The numbers of the inputs and of the result, and the settings, by the names that the rules use."""
        *inputs, out = operands
        named = dict(zip(self.record.inputs, inputs, strict=False), out=out)
        return named | self.record.defaults | self.settings

    def by_reference(self, *numbers: float | None) -> float | bool:
        """`compute`, in NumPy."""
        result = quiet().run(self.record.reference, *map(_as_numpy, numbers), **self.settings)
        return bool(result) if result.dtype.kind == "b" else float(result)

    def by_rules(self, grad: Any, value: ValueBase, saved: dict[str, Any] | None = None) -> list[Any]:
        """`contributions`, by the record's own rules, which also take `Value`s and tensors."""
        parts = self.record.contributions(_as_numpy(grad), saved or value.saved, value.parents)
        return [0.0 if x is None else float(x) if isinstance(x, (*NUMBERS, np.ndarray)) else x for x in parts]

    def apply_slowly(self, *inputs: Any) -> Any:
        """`apply`, for inputs of any type, and for observers to hear."""
        record, observers = self.record, state.observers
        if not are_scalars(inputs):
            return record.apply(*inputs, **self.settings)
        for observer in observers:
            observer.before(record)
        numbers = [x if x is None else float(x.data if isinstance(x, ValueBase) else x) for x in inputs]
        out = self.compute(*numbers)
        if type(out) is bool:
            return out

        value = classes.value(out, requires_grad=False)
        parents = [
            x if flag and isinstance(x, ValueBase) and x.number else None
            for x, flag in zip(inputs, record.promoted(len(inputs)), strict=False)
        ]
        if record.differentiable and state.grad_enabled and any(x is not None for x in parents):
            value.op, value.value_op, value.number = record, self, next_number()
            value.parents, value.operands = tuple(parents), (*numbers, out)
        for observer in reversed(observers):
            observer.after(record, inputs, self.settings, (value,), value if value.number else None)
        return value

    def _write(self, present: Sequence[bool]) -> str:
        record, places = self.record, range(len(present))
        arguments = ["input", "other", *[f"input{i}" for i in places[2:]]][: len(present)]
        names = [f"x{i}" if present[i] else None for i in places]
        varied = [i for i in places if present[i] and record.promoted(len(present))[i]]
        varied *= bool(record.differentiable)
        fields = {
            "arguments": ", ".join(arguments),
            "numbers": ", ".join(f"x{i}" for i in places),
            "places": ", ".join(f"p{i}" for i in places),
            "parents": ", ".join(f"p{i}" if i in varied else "None" for i in places),
        }

        def filled(template: str, source: floats.Source, indent: int, **more: Any) -> str:
            statements = ("\n" + " " * indent).join(source.statements)
            return template.format(statements=statements, result=source.result, **fields, **more)

        def rule(i: int, grad: Any, *operands: Any) -> Any:
            part = record.contributions(grad, self.saved(operands), [j == i or None for j in places])[i]
            return 0.0 if part is None else part

        value = floats.source_of(functools.partial(record.reference, **self.settings), names)
        rules = [
            filled(_RULE, floats.source_of(functools.partial(rule, i), ["grad", *names, "out"]), 12, i=i)
            for i in varied
        ]
        fields["computing"], fields["rules"] = filled(_COMPUTE, value, 8), "".join(rules) or " pass"
        fields["reading"] = "".join(
            _READ.format(i=i, a=arguments[i], **fields) if present[i] else f"\n    x{i} = None"
            for i in places
        )
        no_parents = " and ".join(f"p{i} is None" for i in varied)
        fields["untracked"] = f"not state.grad_enabled or {no_parents}" if varied else "True"
        fields["constant"] = "out" if value.is_bool else "Value(out, None, False)"
        source = (
            _APPLY.format(name="apply", parameters=fields["arguments"], **fields)
            + _APPLY.format(name="reflected", parameters=", ".join(arguments[::-1]), **fields)
            + _VALUE.format(**fields)
            + _RULES.format(**fields)
        )
        return "\n".join(line for line in source.splitlines() if line.strip())


def _as_numpy(x: Any) -> Any:
    """A float as NumPy's, which gives inf and NaN where Python's would raise or turn complex."""
    return np.float64(x) if type(x) is float else x

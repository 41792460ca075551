"""The first element at which an op made a NaN or inf: caught while the arrays exist, and worded later."""

from __future__ import annotations

import cmath
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from autograd.core.op import Kind, Op
from autograd.viz import text
from autograd.viz.summary import first_index, numbers_of


class Element(NamedTuple):
    """One number of an operand, and its index there."""

    value: float
    place: tuple[int, ...]


class Blame(NamedTuple):
    """One element of an op's result, or of its contribution to one input's gradient."""

    place: tuple[int, ...]
    result: float
    operands: dict[int, Element]  # by position, those that are known; the output is at −1
    local: float | None = None
    upstream: float | None = None

    def cause(self, op: Op, names: Sequence[str], own_name: str) -> str:
        """Such as `ss[3] is 0, where the slope of sqrt is inf.`"""
        named = [*names, own_name]
        facts = []
        for position, (x, place) in self.operands.items():
            if named[position] != text.number(x):
                facts.append(f"{text.indexed(named[position], place)} is {text.number(x)}")
            elif x == 0 or not cmath.isfinite(x):  # a plain number is worth a mention if it is the cause
                facts.append(f"the number given is {text.number(x)}")
        if self.local is None:
            outcome = f"{op.name} gives {text.number(self.result)}"
        else:
            outcome = f"the slope of {op.name} is {text.number(self.local)}"
        if facts:
            return f"{' and '.join(dict.fromkeys(facts))}, where {outcome}."
        at = f" at {list(self.place)}" if self.place else ""
        return f"Here {outcome}{at}."

    def product(self) -> str:
        """Such as `local inf × upstream 0 = NaN`, for an elementwise op in backward."""
        if self.local is None or self.upstream is None:
            return ""
        local, upstream, result = map(text.number, (self.local, self.upstream, self.result))
        return f"local {local} × upstream {upstream} = {result}"

    def advice(self, op: Op, names: Sequence[str]) -> str:
        """What to try."""
        masked = "Masking afterwards does not remove it. " if self.upstream == 0 else ""
        if op.facts.advice:
            return masked + op.facts.advice.format(*names, "it")
        if not cmath.isinf(self.result) or not all(cmath.isfinite(x) for x, _ in self.operands.values()):
            return masked.strip()
        return masked + "If the numbers overflowed, try a lower learning rate, or scale the inputs."


def stand_in_names(op: Op) -> list[str]:
    """For inputs whose names are unknown. An op's own `x` and `y` could be taken for the user's."""
    return ["left", "right"] if len(op.inputs) == 2 else [f"input{n or ''}" for n in range(len(op.inputs))]


def _first_bad(array: np.ndarray) -> tuple[int, ...]:
    nans = np.isnan(array)
    return first_index(nans if nans.any() else np.isinf(array))


def _number(x: np.generic) -> Any:
    return complex(x) if isinstance(x, np.complexfloating) else float(x)


def element_at(x: Any, place: tuple[int, ...]) -> Element:
    """The element of an operand that broadcasting takes to a place in the result."""
    array = np.asarray(numbers_of(x))
    own = tuple(i % size for i, size in zip(place[len(place) - array.ndim :], array.shape, strict=True))
    return Element(_number(array[own]), own)


def blame_forward(op: Op, inputs: Sequence[Any], output: Any) -> Blame:
    """The first bad element of an op's result."""
    out = np.asarray(numbers_of(output))
    place = _first_bad(out)
    matching = enumerate(inputs) if op.kind is Kind.ELEMENTWISE else ()
    return Blame(place, _number(out[place]), {i: element_at(x, place) for i, x in matching if x is not None})


def local_derivatives(node: Any) -> list[Any]:
    """An elementwise op's derivative by each input, from its own rules with an upstream gradient of 1."""
    ones = np.ones(node.shape, node.dtype)[()]
    with np.errstate(all="ignore"):
        parts = node.op.contributions(ones, node.saved, node.parents)
    return [None if part is None else np.broadcast_to(numbers_of(part), node.shape) for part in parts]


def blame_backward(node: Any, position: int, upstream: Any, contribution: Any) -> Blame:
    """The first bad element of what a node sent to one input."""
    sent, op = np.asarray(numbers_of(contribution)), node.op
    if op.kind is Kind.ELEMENTWISE and np.shape(upstream) == node.shape:
        local = local_derivatives(node)[position]
        with np.errstate(all="ignore"):
            product = sent if sent.shape == node.shape else local * upstream
        if not np.isfinite(product).all():
            place = _first_bad(product)
            saved = {i: node.saved[name] for i, name in enumerate(op.inputs) if name in node.saved}
            if not saved and "out" in node.saved:
                saved = {-1: node.saved["out"]}
            operands = {i: element_at(x, place) for i, x in saved.items() if x is not None}
            slope, grad = _number(local[place]), element_at(upstream, place).value
            return Blame(place, _number(product[place]), operands, slope, grad)
    place = _first_bad(sent)
    return Blame(place, _number(sent[place]), {})

"""Ops and their derivative rules as text. A rule is read by running it on symbols, so none is listed here."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from autograd import ops
from autograd.core.facts import ATOM, COMPARISON, POWER, PRODUCT, SUM, Role
from autograd.core.indexing import select, take
from autograd.core.modes import no_grad
from autograd.core.op import Kind, Op
from autograd.core.rules import Rule
from autograd.core.tensor_base import wrap
from autograd.core.transforms import Level
from autograd.viz import text
from autograd.viz.recording.vertex import Use, Vertex

_OPPOSITE = str.maketrans("<≤>≥=≠", "≥>≤<≠=")
_RAISED = {"2": "²", "3": "³", "4": "⁴", "−1": "⁻¹", "−2": "⁻²"}


class Term(NamedTuple):
    """A formula, and how tightly its outermost operation binds."""

    text: str
    binding: int = ATOM

    def within(self, binding: int) -> str:
        """As an operand, in brackets if it needs them."""
        return self.text if self.binding >= binding else f"({self.text})"


def _number(x: float) -> Term:
    return Term(text.number(x), SUM if x < 0 else ATOM)


def _write(op: Op, terms: Sequence[Term]) -> Term:
    """One operation in the notation of mathematics, without the factors of 1."""
    texts = [term.text for term in terms]
    if op is ops.mul and "1" in texts:
        return terms[texts[0] == "1"]
    if op is ops.mul and texts[0] == "−1" and texts[1][0] != "−":
        return _write(ops.neg, terms[1:])
    if op in (ops.div, ops.pow) and texts[1] == "1":
        return terms[0]
    if op is ops.square or (op is ops.mul and texts[0] == texts[1]):
        return Term(terms[0].within(ATOM) + "²", POWER)
    if op is ops.pow and texts[1] in _RAISED:
        return Term(terms[0].within(ATOM) + _RAISED[texts[1]], POWER)
    if op is ops.div and texts[0].endswith(f"/{terms[1].within(ATOM)}") and terms[0].binding == PRODUCT:
        return Term(texts[0] + "²", PRODUCT)
    if op is ops.neg:
        return Term("−" + terms[0].within(PRODUCT), PRODUCT)
    if op is ops.where and terms[0].text in ("0", "1"):
        return terms[1 if terms[0].text == "1" else 2]
    if op is ops.where and texts[2] == "0":
        return _write(ops.mul, [terms[1], Term(f"[{texts[0]}]")])
    if op is ops.where and texts[1] == "0" and terms[0].binding == COMPARISON:
        return _write(ops.mul, [terms[2], Term(f"[{texts[0].translate(_OPPOSITE)}]")])
    if op in (ops.logical_and, ops.bitwise_and) and "0" in texts:
        return Term("0")
    if op is ops.mul and texts[1][0].isdigit() and terms[1].binding == ATOM and not texts[0][0].isdigit():
        terms = terms[::-1]  # 2·x, and not x·2
    if op.facts.infix:
        _, sign, binding = op.facts.infix
        left = terms[0].within(binding + (op is ops.pow))
        right = terms[1].within(binding + (op not in (ops.add, ops.mul) or terms[1].text[0] == "−"))
        return Term(left + sign + right, binding)
    return Term(f"{op.name}({', '.join(texts)})")


class _Symbols(Level):
    """A transform whose boxes hold a formula and a shape, and no numbers."""

    def box(self, term: Term, shape: tuple[int, ...]) -> Any:
        box: Any = wrap(np.broadcast_to(np.float64(0), shape), level=self)
        box.term = term
        return box

    def read(self, box: Any) -> Any:
        raise ValueError("a symbol has no value")

    def apply(self, op: Op, inputs: Sequence[Any], settings: dict[str, Any]) -> Any:
        inputs = [x for x in inputs if x is not None]
        terms = [x.term if self.owns(x) else _number(x._data.item()) for x in inputs]
        if op.kind is Kind.ELEMENTWISE:
            shape = np.broadcast_shapes(*(x.shape for x in inputs))
            return self.box(terms[0] if op.facts.role is Role.COPIES else _write(op, terms), shape)
        if not op.view:  # a rule seldom asks for the shape of what such an op gave
            return self.box(_write(op, terms), ())
        shape, dims = op.forward(inputs[0]._data, **settings).shape, settings.get("dims", ())
        if op is ops.permute and dims == (*range(len(dims) - 2), len(dims) - 1, len(dims) - 2):
            was_transposed = terms[0].text.endswith("ᵀ") and terms[0].binding == ATOM
            return self.box(
                Term(terms[0].text[:-1] if was_transposed else terms[0].within(ATOM) + "ᵀ"), shape
            )
        only_reshapes = op in (ops.reshape, select) and math.prod(shape) == math.prod(inputs[0].shape)
        return self.box(terms[0] if only_reshapes else _write(op, terms), shape)


def _run_rule(use: Use, grad: str) -> str | None:
    """What the op sends to one input, given a gradient called `grad`. None if the rule is not a formula."""
    vertex, op = use.target, use.target.op
    textbook = op.facts.textbook
    rule = Rule(textbook[use.position]) if textbook else op.joint or op.rules[use.position]
    if not textbook and (
        op.definition is not None
        or not getattr(rule.function, "__module__", "").startswith("autograd.")
        or (op.joint and op.kind is Kind.GENERAL)
    ):
        return None  # a kernel, or a user's code, which may do anything
    symbols = _Symbols()

    def symbol(x: Any) -> Any:
        if isinstance(x, Vertex):
            return symbols.box(Term(x.name), x.shape)
        return None if x is None else np.float64(x)

    def shape(x: Any) -> Any:
        return x.shape if isinstance(x, Vertex) else None if x is None else ()

    def need(name: str) -> Any:
        source, place = op.locate(name)
        if source == "setting":
            return (op.defaults | vertex.record.settings)[name]
        if source == "output":
            return symbols.box(Term(name if place else vertex.name), vertex.shape)
        take, operands = symbol if source == "input" else shape, [*vertex.operands, *[None] * len(op.inputs)]
        return take(operands[place]) if type(place) is int else tuple(map(take, vertex.operands[place]))

    try:
        wanted = [True if position == use.position else None for position in range(len(vertex.operands))]
        with np.errstate(all="ignore"), no_grad():
            saved, upstream = {name: need(name) for name in rule.needs}, symbols.box(Term(grad), vertex.shape)
            part = (
                rule.run(upstream, saved)
                if textbook
                else op.contributions(upstream, saved, wanted)[use.position]
            )
            return part.term.text
    except (ArithmeticError, AttributeError, LookupError, RuntimeError, TypeError, ValueError):
        return None  # it needs numbers, or something that was not recorded


def derivative(use: Use, most: int = 30) -> str:
    """Such as `∂h/∂z = 1 − h²`, for an elementwise op."""
    formula = _run_rule(use, "1")
    known = f" = {formula}" if formula and len(formula) <= most else ""
    return f"∂{use.target.name}/∂{use.source.name}{known}"


def rule(use: Use, most: int = 80) -> str:
    """Such as `xᵀ @ pred.grad`."""
    target = use.target
    formula = _run_rule(use, f"{target.name}.grad")
    if not formula or len(formula) > most:
        return f"(∂{target.name}/∂{use.source.name})ᵀ {target.name}.grad"
    broadcast = target.op.kind is Kind.ELEMENTWISE and use.source.shape != target.shape
    return f"sum({formula})" if broadcast else formula


def expression(vertex: Vertex) -> str:
    """How an op's result was computed from its inputs: `x @ w`, `sum(sq, dims=1)`."""
    name, infix, names = vertex.op.name, vertex.op.facts.infix, vertex.operand_names()
    if infix and "·" not in names:
        return infix.program.join(names)
    given = [x for x in names if x != "·"]
    if not given or len(given) > 3 or infix:
        return name
    if vertex.op in (select, take) and "index" in vertex.record.settings:
        return f"{given[0]}[{_index(vertex.record.settings['index'], given[1:])}]"
    return f"{name}({', '.join([*given, *filter(None, [settings(vertex)])])})"


def settings(vertex: Vertex) -> str:
    """The settings that say along what an op works."""
    chosen = {name: vertex.record.settings.get(name) for name in ("dim", "dims", "position")}
    shown = {
        name.rstrip("s"): x[0] if isinstance(x, tuple) and len(x) == 1 else x
        for name, x in chosen.items()
        if x is not None and (vertex.shape or name == "position")
    }
    return ", ".join(f"{name}={x}" for name, x in shown.items())


def _index(pattern: Sequence[Any], arrays: Sequence[str]) -> str:
    def write(part: Any) -> str:
        if isinstance(part, slice):
            ends = ["" if end is None else str(end) for end in (part.start, part.stop, part.step)]
            return ":".join(ends if ends[2] else ends[:2])
        return next(remaining, "·") if isinstance(part, str) else "…" if part is ... else str(part)

    remaining = iter(arrays)
    return ", ".join(map(write, pattern[:-1] if len(pattern) > 1 and pattern[-1] is ... else pattern))


def whole_formula(vertices: Sequence[Vertex], most: int = 64) -> str | None:
    """The last of some ops as one formula in the leaves, such as `tanh(w·x + b)·x`, if that is short."""
    terms: dict[Any, Term] = {}
    for vertex in vertices:
        if vertex.op.facts.infix and None in vertex.operands:
            return None  # a constant that was not recorded
        operands = [x for x in vertex.operands if x is not None]
        written = [terms.get(x, Term(x.name)) if isinstance(x, Vertex) else _number(x) for x in operands]
        terms[vertex] = _write(vertex.op, written)
        if len(terms[vertex].text) > most:
            return None
    return terms[vertices[-1]].text if vertices else None

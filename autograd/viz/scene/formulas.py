"""Ops and their derivative rules as text. A rule is read by running it on symbols, so none is listed here."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from autograd.core.modes import no_grad
from autograd.core.op import Kind, Op
from autograd.core.tensor_base import wrap
from autograd.core.transforms import Level
from autograd.viz import text
from autograd.viz.recording.vertex import Use, Vertex

COMPARISON, SUM, PRODUCT, POWER, ATOM = range(5)
# By op: its sign in a program, its sign in mathematics, and how tightly it binds.
_INFIX = {
    "add": (" + ", " + ", SUM),
    "sub": (" − ", " − ", SUM),
    "mul": (" * ", "·", PRODUCT),
    "div": (" / ", "/", PRODUCT),
    "matmul": (" @ ", " @ ", PRODUCT),
    "pow": (" ** ", "^", POWER),
    "eq": (" == ", " = ", COMPARISON),
    "ne": (" != ", " ≠ ", COMPARISON),
    "lt": (" < ", " < ", COMPARISON),
    "le": (" <= ", " ≤ ", COMPARISON),
    "gt": (" > ", " > ", COMPARISON),
    "ge": (" >= ", " ≥ ", COMPARISON),
}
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


def _write(name: str, terms: Sequence[Term]) -> Term:
    """One operation in the notation of mathematics, without the factors of 1."""
    texts = [term.text for term in terms]
    if name == "mul" and "1" in texts:
        return terms[texts[0] == "1"]
    if name in ("div", "pow") and texts[1] == "1":
        return terms[0]
    if name == "square" or (name == "mul" and texts[0] == texts[1]):
        return Term(terms[0].within(ATOM) + "²", POWER)
    if name == "pow" and texts[1] in _RAISED:
        return Term(terms[0].within(ATOM) + _RAISED[texts[1]], POWER)
    if name == "div" and texts[0].endswith(f"/{terms[1].within(ATOM)}") and terms[0].binding == PRODUCT:
        return Term(texts[0] + "²", PRODUCT)
    if name == "neg":
        return Term("−" + terms[0].within(PRODUCT), PRODUCT)
    if name == "where" and terms[0].text in ("0", "1"):
        return terms[1 if terms[0].text == "1" else 2]
    if name == "where" and texts[2] == "0":
        return _write("mul", [terms[1], Term(f"[{texts[0]}]")])
    if name == "where" and texts[1] == "0" and terms[0].binding == COMPARISON:
        return _write("mul", [terms[2], Term(f"[{texts[0].translate(_OPPOSITE)}]")])
    if name.endswith("_and") and "0" in texts:
        return Term("0")
    if name == "mul" and texts[1][0].isdigit() and terms[1].binding == ATOM and not texts[0][0].isdigit():
        terms = terms[::-1]  # 2·x, and not x·2
    if name in _INFIX:
        _, sign, binding = _INFIX[name]
        left = terms[0].within(binding + (name == "pow"))
        right = terms[1].within(binding + (name not in ("add", "mul") or terms[1].text[0] == "−"))
        return Term(left + sign + right, binding)
    return Term(f"{name}({', '.join(texts)})")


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
            return self.box(terms[0] if op.name in ("to", "clone") else _write(op.name, terms), shape)
        if not op.view:  # a rule seldom asks for the shape of what such an op gave
            return self.box(_write(op.name, terms), ())
        shape, dims = op.forward(inputs[0]._data, **settings).shape, settings.get("dims", ())
        if op.name == "permute" and dims == (*range(len(dims) - 2), len(dims) - 1, len(dims) - 2):
            was_transposed = terms[0].text.endswith("ᵀ") and terms[0].binding == ATOM
            return self.box(
                Term(terms[0].text[:-1] if was_transposed else terms[0].within(ATOM) + "ᵀ"), shape
            )
        only_reshapes = op.name in ("reshape", "index") and math.prod(shape) == math.prod(inputs[0].shape)
        return self.box(terms[0] if only_reshapes else _write(op.name, terms), shape)


def _run_rule(use: Use, grad: str) -> str | None:
    """What the op sends to one input, given a gradient called `grad`. None if the rule is not a formula."""
    vertex, op = use.target, use.target.op
    rule = op.joint or op.rules[use.position]
    if (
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
            saved = {name: None if name in rule.optional else need(name) for name in rule.needs}
            return op.contributions(symbols.box(Term(grad), vertex.shape), saved, wanted)[
                use.position
            ].term.text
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
    name, names = vertex.op.name, vertex.operand_names()
    if name in _INFIX and "·" not in names:
        return _INFIX[name][0].join(names)
    given = [x for x in names if x != "·"]
    if not given or len(given) > 3 or (name in _INFIX):
        return name
    if name == "index" and "index" in vertex.record.settings:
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


def whole_formula(ops: Sequence[Vertex], most: int = 64) -> str | None:
    """The last of some ops as one formula in the leaves, such as `tanh(w·x + b)·x`, if that is short."""
    terms: dict[Any, Term] = {}
    for vertex in ops:
        if vertex.op.name in _INFIX and None in vertex.operands:
            return None  # a constant that was not recorded
        operands = [x for x in vertex.operands if x is not None]
        written = [terms.get(x, Term(x.name)) if isinstance(x, Vertex) else _number(x) for x in operands]
        terms[vertex] = _write(vertex.op.name, written)
        if len(terms[vertex].text) > most:
            return None
    return terms[ops[-1]].text if ops else None

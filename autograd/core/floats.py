"""A NumPy formula as straight-line Python on floats, which is ten times as fast on single numbers.

The formula is traced as it would be for a kernel (`kernels/codegen`), but no compiler is loaded. The source
gives NumPy's result or raises one of `EDGES`, as Python does for `1 / 0.0` and `log(-1)`.
"""

from __future__ import annotations

import collections
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, NoReturn

import numpy as np

from autograd.kernels.codegen.symbols import Symbol
from autograd.kernels.codegen.trace import CHECK, COPY, Access, Buffer, Trace, Untraceable

EDGES = ArithmeticError, ValueError


def _edge() -> NoReturn:
    raise ValueError


NAMES: dict[str, Any] = vars(math) | {"EDGES": EDGES, "edge": _edge}  # the globals that the source needs

_IN_MATH = (
    *("cbrt", "cos", "cosh", "erf", "erfc", "exp", "exp2", "expm1", "fabs", "isfinite", "isinf", "lgamma"),
    *("log", "log10", "log1p", "log2", "sin", "sinh", "sqrt", "tan", "tanh"),
)
_ON_ANY = {
    CHECK: "{0} or edge()",
    "equal": "{0} == {1}",
    "not_equal": "{0} != {1}",
    "less": "{0} < {1}",
    "less_equal": "{0} <= {1}",
    "greater": "{0} > {1}",
    "greater_equal": "{0} >= {1}",
    "logical_and": "bool({0} and {1})",
    "logical_or": "bool({0} or {1})",
    "logical_xor": "bool({0}) != bool({1})",
    "logical_not": "not {0}",
    "where": "{1} if {0} else {2}",
}
_ON_BOOLS = _ON_ANY | {
    "bitwise_and": "{0} and {1}",
    "bitwise_or": "{0} or {1}",
    "bitwise_xor": "{0} != {1}",
    "invert": "not {0}",
}
_ON_FLOATS = _ON_ANY | {
    **{name: name + "({0})" for name in _IN_MATH},
    **{"arc" + name: "a" + name + "({0})" for name in ("cos", "cosh", "sin", "sinh", "tan", "tanh")},
    **{name: name + "({0}, {1})" for name in ("copysign", "fmod", "hypot")},
    "absolute": "fabs({0})",
    "add": "{0} + {1}",
    "arctan2": "atan2({0}, {1})",
    "ceil": "copysign(ceil({0}), {0})",
    "divide": "{0} / {1}",
    "floor": "copysign(floor({0}), {0})",
    "floor_divide": "{0} // {1}",
    "heaviside": "1.0 if {0} > 0.0 else 0.0 if {0} < 0.0 else {1} if {0} == 0.0 else {0}",
    "isnan": "{0} != {0}",
    "logaddexp": "{0} + log1p(exp({1} - {0})) if {0} > {1} else {1} + log1p(exp({0} - {1}))"
    " if isfinite({1}) else edge()",
    "maximum": "{0} if {0} > {1} or {0} != {0} else {1}",
    "minimum": "{0} if {0} < {1} or {0} != {0} else {1}",
    "multiply": "{0} * {1}",
    "negative": "-{0}",
    "positive": "{0}",
    # Libraries disagree about the roots of -0.0 and -inf.
    "power": "pow({0}, {1}) if {1} >= 1.0 or -inf < {0} != 0.0 else edge()",
    "reciprocal": "1.0 / {0}",
    "remainder": "{0} % {1}",
    "rint": "copysign(round({0}), {0})",
    "sign": "1.0 if {0} > 0.0 else -1.0 if {0} < 0.0 else fabs({0})",
    "signbit": "copysign(1.0, {0}) < 0.0",
    "square": "{0} * {0}",
    "subtract": "{0} - {1}",
    "trunc": "copysign(trunc({0}), {0})",
}
_TEMPLATES = {np.dtype(np.float64): _ON_FLOATS, np.dtype(np.bool_): _ON_BOOLS, np.dtype(np.int64): _ON_ANY}
_CASTS = {"f": "float({0})", "b": "bool({0})", "i": "int({0})"}


class Source(NamedTuple):
    """Statements, and then an expression for the result."""

    statements: list[str]
    result: str
    is_bool: bool


class _Steps:
    """A formula's distinct steps. An operand is a name, a literal, or the position of an earlier step."""

    def __init__(self) -> None:
        self.positions: dict[tuple[str, tuple[str | int, ...]], int] = {}

    def add(self, template: str, *operands: str | int) -> int:
        return self.positions.setdefault((template, operands), len(self.positions))

    def spell(self, results: Sequence[str | int]) -> tuple[list[str], list[str]]:
        """Only a step that is used twice gets a statement, so the branch not taken is not computed."""
        steps, uses = list(self.positions), collections.Counter(results)
        for position in reversed(range(len(steps))):
            template, operands = steps[position]
            for i, operand in enumerate(operands if uses[position] else ()):
                uses[operand] += template.count(f"{{{i}}}")
        statements: list[str] = []
        texts: dict[str | int, str] = {}
        for position, (template, operands) in enumerate(steps):
            text = template.format(*[texts.get(x, x) for x in operands])
            if uses[position] > 1:
                statements.append(f"step{position} = {text}")
            texts[position] = f"step{position}" if uses[position] > 1 else f"({text})"
        return statements, [texts.get(x, str(x)) for x in results]


def source_of(formula: Callable[..., Any], names: Sequence[str | None]) -> Source:
    """`formula` of the float variables that have these names. None is passed as it is.

    Raises `Untraceable`, or whatever the formula makes of symbols, if Python's floats cannot compute it.
    """
    trace, steps = Trace(), _Steps()
    symbols = {name: Symbol.of(trace, np.zeros(1)) for name in names if name}
    held: dict[Buffer, str | int] = {x.place.buffer: name for name, x in symbols.items()}
    result = formula(*[name and symbols[name] for name in names])

    def read(x: Access | np.generic, dtype: np.dtype) -> str | int:
        if dtype not in _TEMPLATES:
            raise Untraceable(f"Python has no {dtype}")
        if type(x) is not Access:
            return f"({dtype.type(x).item()!r})"
        if x.buffer not in held:
            raise Untraceable("it reads an array")
        is_right = x.buffer.dtype == dtype
        return held[x.buffer] if is_right else steps.add(_CASTS[dtype.kind], held[x.buffer])

    checks = []
    for statement in trace.statements:
        function, dtypes = statement.function, statement.dtypes or (np.dtype(np.bool_),)
        operands = [read(x, dtype) for x, dtype in zip(statement.operands, dtypes, strict=True)]
        if statement.size > 1 or function not in (COPY, *_TEMPLATES[dtypes[-1]]):
            raise Untraceable(f"no expression computes {function} of {dtypes[-1]}")
        step = operands[0] if function == COPY else steps.add(_TEMPLATES[dtypes[-1]][function], *operands)
        held[statement.target.buffer] = step
        checks += [step] * (function == CHECK)

    is_bool = np.result_type(result).kind == "b"
    last = Access(result.place.buffer, 0, ()) if type(result) is Symbol else np.float64(result)
    statements, texts = steps.spell([*checks, read(last, np.dtype(np.bool_ if is_bool else np.float64))])
    return Source([*statements, *texts[:-1]], texts[-1], is_bool)

"""Python's own arithmetic on the numbers of `Value`s, as in `p.data -= rate * p.grad`.

Where Python may raise an error, or has taken a decision, the program gets a check.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from autograd.compiler.numbers import pinned, plain
from autograd.compiler.scalars.registers import Registers

_IN_MATH = "cbrt copysign cos cosh erf erfc exp exp2 expm1 fabs fmod hypot log log10 log1p log2 sin sinh"
_NEVER_FAIL: dict[Callable[..., Any], str] = {
    operator.add: "add",
    operator.sub: "subtract",
    operator.mul: "multiply",
    operator.neg: "negative",
    operator.pos: "positive",
    float: "positive",
    abs: "absolute",
    operator.eq: "equal",
    operator.ne: "not_equal",
    operator.lt: "less",
    operator.le: "less_equal",
    operator.gt: "greater",
    operator.ge: "greater_equal",
    **{getattr(math, name): name for name in ("isfinite", "isinf", "isnan")},
}
# When Python raises an error for one of these, the primitive's result is not finite.
_MAY_FAIL: dict[Callable[..., Any], str] = {
    operator.truediv: "divide",
    operator.floordiv: "floor_divide",
    operator.mod: "remainder",
    operator.pow: "power",
    math.pow: "power",
    **{getattr(math, name): name for name in (*_IN_MATH.split(), "sqrt", "tan", "tanh")},
    **{getattr(math, "a" + x): "arc" + x for x in ("cos", "cosh", "sin", "sinh", "tan", "tan2", "tanh")},
}
_NAMES = _NEVER_FAIL | _MAY_FAIL
_NAMES |= {getattr(np, name): name for name in (*_NAMES.values(), "maximum", "minimum") if hasattr(np, name)}
_LARGEST_EXACT = 2**53  # Python compares a float with a larger int without rounding it


def applied(registers: Registers, function: Callable[..., Any], operands: tuple[Any, ...]) -> Any:
    """`function(*operands)`: a stand-in, or else a result that the program checks."""
    instructions, numbers = registers.instructions, plain(operands)
    result = function(*numbers)
    if function is bool:
        registers.decide(registers.of(operands[0]), result)
        return result
    name = _NAMES.get(function)
    are_floats = all(
        isinstance(x, float) or (isinstance(x, int) and abs(x) < _LARGEST_EXACT) for x in numbers
    )
    fits = name and are_floats and len(operands) == getattr(getattr(np, name, None), "nin", 1)
    if not (name and fits and isinstance(result, (float, bool, np.bool_))):
        pinned(operands)
        return result

    inputs = [*map(registers.of, operands)]
    register = instructions.add(name, "f" * len(inputs), *inputs)
    if function is operator.truediv:
        instructions.check(inputs[1])
    elif function in _MAY_FAIL:
        instructions.check(instructions.add("isfinite", "f", register))
    if isinstance(result, float):
        return registers.stand_in(register, result)
    registers.decide(register, bool(result))
    return result

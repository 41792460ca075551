"""What drawings, diagnosis and the profiler know about an op. None of it changes a result.

relu = elementwise("relu", ..., facts=Facts(role=Role.RECTIFIES))
"""

from __future__ import annotations

import enum
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

Shape = tuple[int, ...]
COMPARISON, SUM, PRODUCT, POWER, ATOM = range(5)  # from the loosest binding to the tightest


class Infix(NamedTuple):
    """The sign of an op that is written between its operands."""

    program: str
    mathematics: str
    binding: int


class Role(enum.Enum):
    """The part that an op plays in a model."""

    COMBINES = "adds or chooses among its inputs: an inf among them is a mask, and a parameter is no weight"
    SCALES = "multiplies its inputs, so that one of them may be a gate"
    RECTIFIES = "gives 0, and no gradient, for all that is negative"
    NORMALIZES = "divides by a spread, and then scales and shifts by its parameters"
    SCORES = "is a loss of probabilities, which undoes the flat slope of a confident one"
    COPIES = "keeps the values, so a formula leaves it out"
    REORDERS = "changes the order of the dimensions"
    DETACHES = "cuts the gradient off on purpose"


@dataclass(frozen=True)
class Facts:
    """An op needs none of these: it is then drawn as `name(x, y)`, with the derivatives that its rules spell.

    Attributes:
        infix: its sign, if it has one.
        textbook: for each input a rule to show in place of the real one, where that is written for accuracy.
        multiply_adds: their number, from the inputs' shapes and the output's. The gradient of each of the
            first two inputs costs as many again.
        advice: what to try when it makes a NaN or inf. `{0}` and `{1}` stand for its inputs.
        role: see `Role`.
        levels_off: the two values that an S-shaped function tends to.
        unit_axis: the axis along which a layer's units or channels lie in its result.
    """

    infix: Infix | None = None
    textbook: Sequence[Callable[..., Any]] = ()
    multiply_adds: Callable[[Sequence[Shape], Shape], int] | None = None
    advice: str = ""
    role: Role | None = None
    levels_off: tuple[float, float] | None = None
    unit_axis: int | None = None


NO_FACTS = Facts()

"""The one seam between ops and kernels: a NumPy reference, and plans that do the same with launches.

A plan is made once for each signature: the shapes, strides and dtypes of the arrays, and the values of all
else. So a repeated call costs a look-up, an allocation and a native call. Small work stays with the
reference, and never waits for a compiler. Nothing but this decides by size.
"""

import functools
import sys
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np

from autograd.kernels.codegen.symbols import Symbol
from autograd.kernels.codegen.trace import Untraceable
from autograd.kernels.runtime.taping import current_tape, tapes

SMALL = 1024  # elements in all the operands together; below it, NumPy has finished before a kernel starts
MOST_PLANS = 256  # for each dispatcher
_MOST_CASES = 8  # of one signature, for formulas that look at a number
TRACING_ERRORS = Untraceable, ArithmeticError, AttributeError, LookupError, TypeError, ValueError

# A plan takes the operands. It only allocates, takes views and launches kernels, or gives NotImplemented to
# leave this call to the reference. A planner takes example operands, whose values it must not read, and the
# settings. It gives a plan, or None if the reference is better.
Plan = Callable[..., Any]
Planner = Callable[..., Plan | None]


def no_plan(*operands: Any, **settings: Any) -> None:
    """The planner of what only NumPy can do."""


def _key_of(value: Any) -> Hashable:
    if type(value) is tuple and slice in map(type, value):  # an index, which has no hash before Python 3.12
        return repr(value)
    return (type(value), value) if value else repr(value)  # 1 is not 1.0, and 0.0 is not -0.0


class _Cases:
    """The programs of one signature, where the formula has looked at a number such as an exponent."""

    def __init__(self, first: Any, make: Callable[[Sequence[Any]], Any]) -> None:
        self.programs, self.make = [first], make

    def __call__(self, *operands: Any) -> Any:
        for program in self.programs:
            if program.suits(operands):
                return program(*operands)
        if (program := self.make(operands)) is None:
            return NotImplemented
        self.programs = [program, *self.programs[: _MOST_CASES - 1]]
        return program(*operands)


class Dispatcher:
    """Calls `reference(*operands, **settings)`, or a plan that gives the same.

    Args:
        reference: the meaning, in NumPy. None if there are only kernels.
        planner: makes plans. By default they are generated from the reference, which must then be pure.
        smallest: the fewest elements for which a plan is made.
        formula: beside a planner, the same for symbols, or NotImplemented where the plan is better. A
            compiled call prefers it, since it fuses with its neighbours.
    """

    writes = 1  # if it returns nothing, it has changed this many of its first operands

    def __init__(
        self,
        reference: Callable[..., Any],
        planner: Planner | None = None,
        smallest: int = SMALL,
        formula: Callable[..., Any] | None = None,
    ) -> None:
        self.reference, self.planner, self.smallest, self.formula = reference, planner, smallest, formula
        self.plans: dict[Hashable, Plan | None] = {}

    def __call__(self, *operands: Any, **settings: Any) -> Any:
        if tapes and (tape := current_tape()):
            return tape.call(self, operands, settings)
        size = 0
        for x in operands:
            if type(x) is np.ndarray:
                size += x.size
            elif type(x) is Symbol:
                if self.planner:
                    raise Untraceable("a kernel that is written by hand cannot be part of a formula")
                return self.reference(*operands, **settings)
        if size >= self.smallest and (result := self.by_plan(operands, settings)) is not NotImplemented:
            return result
        return self.reference(*operands, **settings) if settings else self.reference(*operands)

    def by_plan(self, operands: Sequence[Any], settings: dict[str, Any], runs: bool = True) -> Any:
        """The result of the plan for these operands, or NotImplemented. Unless it `runs`, the plan."""
        parts: list[Any] = []
        for x in operands:
            kind = type(x)
            if kind is np.ndarray:
                parts += x.shape, x.strides, x.dtype
            elif kind is Symbol:
                return NotImplemented
            elif isinstance(x, (np.generic, np.ndarray)):
                operands = [np.asarray(y) if isinstance(y, (np.generic, np.ndarray)) else y for y in operands]
                return self.by_plan(operands, settings)
            else:
                parts.append(kind if kind is float else _key_of(x))
        for name, value in settings.items():
            parts += name, _key_of(value)
        key: Hashable = tuple(parts)
        try:
            plan = self.plans.get(key, NotImplemented)
        except TypeError:  # before Python 3.12 a slice has no hash
            plan = self.plans.get(key := repr(key), NotImplemented)
        if plan is NotImplemented:
            if len(self.plans) >= MOST_PLANS:
                self.plans = {}
            plan = self.plans[key] = self._plan(operands, settings)
        return plan if not runs else NotImplemented if plan is None else plan(*operands)

    def _plan(self, operands: Sequence[Any], settings: dict[str, Any]) -> Plan | None:
        if self.planner:
            return self.planner(*operands, **settings)
        program = self._generate(operands, settings)
        if program is not None and program.assumptions:
            return _Cases(program, lambda others: self._generate(others, settings))
        return program

    def _generate(self, operands: Sequence[Any], settings: dict[str, Any]) -> Any:
        from autograd.kernels.codegen.programs import Program  # which loads LLVM

        try:
            return Program(self.reference, operands, settings)
        except TRACING_ERRORS as error:
            # Symbols lack something, or the call is wrong. The reference will run it, or say why not.
            return self.declined(error)

    def declined(self, error: Exception) -> None:
        """Hears why a formula got no kernel."""


def composed(function: Callable[..., Any]) -> Dispatcher:
    """A function that only allocates, takes views and calls dispatchers. It is a plan as it stands."""
    return Dispatcher(function, lambda *_, **settings: functools.partial(function, **settings), sys.maxsize)

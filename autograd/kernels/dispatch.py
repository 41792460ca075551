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
from numpy import ndarray

from autograd.kernels.codegen.symbols import Symbol
from autograd.kernels.codegen.trace import Untraceable
from autograd.kernels.runtime.taping import current_tape, tapes

SMALL = 1024  # elements in all the operands together; below it, NumPy has finished before a kernel starts
MOST_PLANS = 1024  # for each dispatcher
_MOST_CASES = 8  # of one signature, for formulas that look at a number
TRACING_ERRORS = Untraceable, ArithmeticError, AttributeError, LookupError, TypeError, ValueError

# A plan takes the operands. It only allocates, takes views and launches kernels, or gives NotImplemented to
# leave this call to the reference. A planner takes example operands, whose values it must not read, and the
# settings. It gives a plan, or None if the reference is better.
Plan = Callable[..., Any]
Planner = Callable[..., Plan | None]


def no_plan(*operands: Any, **settings: Any) -> None:
    """The planner of what only NumPy can do."""


def decline(*operands: Any) -> Any:
    """The plan that leaves every call to the reference."""
    return NotImplemented


def _first_signature(settings: dict[str, Any], *operands: Any) -> Hashable:
    global _signature
    from autograd.kernels.runtime import signatures  # which loads LLVM

    _signature = signatures.signature
    return _signature(settings, *operands)


_signature: Callable[..., Hashable] = _first_signature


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

    complex_planner: Planner | None = None  # for complex operands, which no kernel reads
    writes = 1  # if it returns nothing, it has changed this many of its first operands
    overwrites = False  # it never reads the values of the first operand, if it changes that

    def __init__(
        self,
        reference: Callable[..., Any],
        planner: Planner | None = None,
        smallest: int = SMALL,
        formula: Callable[..., Any] | None = None,
    ) -> None:
        self.reference, self.planner, self.smallest, self.formula = reference, planner, smallest, formula
        self.plans: dict[Hashable, Plan] = {}

    def __call__(self, *operands: Any, **settings: Any) -> Any:
        return self.call(operands, settings)

    def call(self, operands: Sequence[Any], settings: dict[str, Any]) -> Any:
        """The same, for a caller that has them packed already."""
        if tapes and (tape := current_tape()):
            return tape.call(self, operands, settings)
        size = 0
        for x in operands:
            if type(x) is ndarray:
                size += x.size
            elif type(x) is Symbol:
                if self.planner:
                    raise Untraceable("a kernel that is written by hand cannot be part of a formula")
                return self.reference(*operands, **settings)
        if size >= self.smallest and (result := self.by_plan(operands, settings)) is not NotImplemented:
            return result
        return self.reference(*operands, **settings) if settings else self.reference(*operands)

    def by_plan(self, operands: Sequence[Any], settings: dict[str, Any]) -> Any:
        """The result of the plan for these operands, or NotImplemented."""
        if (plan := self.plans.get(_signature(settings, *operands))) is None:
            operands = [np.asarray(x) if isinstance(x, (np.generic, np.ndarray)) else x for x in operands]
            plan = self.plan_for(operands, settings)
        return plan(*operands)

    def plan_for(self, operands: Sequence[Any], settings: dict[str, Any]) -> Plan:
        """The plan for these operands, which is made if it is new. It may be `decline`."""
        if (plan := self.plans.get(key := _signature(settings, *operands))) is None:
            if len(self.plans) >= MOST_PLANS:
                self.plans = dict(list(self.plans.items())[MOST_PLANS // 2 :])  # the newer half
            plan = self.plans[key] = self._plan(operands, settings) or decline
        return plan

    def _plan(self, operands: Sequence[Any], settings: dict[str, Any]) -> Plan | None:
        if any(type(x) is ndarray and x.dtype.kind == "c" for x in operands):
            return self.complex_planner and self.complex_planner(*operands, **settings)
        if self.planner:
            # The plan will serve other floats too. One that builds this one in is wrong from its first call.
            return self.planner(*[np.nan if type(x) is float else x for x in operands], **settings)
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

"""A program on single numbers. Each register is written once, and is known by its position."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from autograd.core.modes import quiet
from autograd.kernels.codegen.primitives import lowering
from autograd.kernels.codegen.symbols import Symbol
from autograd.kernels.codegen.trace import CHECK, COPY, Access, Buffer, Trace, Untraceable, View

INPUT, CONSTANT = "input", "constant"
_FLOAT, _BOOL, _INT = np.dtype(np.float64), np.dtype(np.bool_), np.dtype(np.int64)
_EXACT_ON_INTEGERS = "where", "equal", "not_equal", "less", "less_equal", "greater", "greater_equal"

# A primitive's name, "f" or "b" for how it reads each operand, and their registers. A bool is 0.0 or 1.0.
Instruction = tuple[str, str, tuple[int, ...]]


class Instructions:
    """The instructions so far. Equal ones are merged."""

    def __init__(self) -> None:
        self.all: list[Instruction] = []
        self.constants: dict[int, float] = {}
        self.checks: dict[int, None] = {}  # the registers that must be true for the results to count
        self._registers: dict[Instruction, int] = {}

    def add(self, function: str, kinds: str, *operands: int) -> int:
        """The register of a primitive's result."""
        instruction = function, kinds, operands
        register = self._registers.setdefault(instruction, len(self.all))
        if register == len(self.all):
            self.all.append(instruction)
        return register

    def input(self) -> int:
        """A new register, which each run fills."""
        self.all.append((INPUT, "", ()))
        return len(self.all) - 1

    def constant(self, number: Any) -> int:
        """The register that always holds this number."""
        register = self.add(CONSTANT, float(number).hex())
        self.constants[register] = float(number)
        return register

    def check(self, register: int, truth: bool = True) -> None:
        """The program holds only while a register has this truth."""
        self.checks[register if truth else self.add("logical_not", "b", register)] = None

    def needed_for(self, results: Sequence[int]) -> set[int]:
        """The registers on which these and the checks depend."""
        needed = {*results, *self.checks}
        for register in reversed(range(len(self.all))):
            if register in needed:
                needed.update(self.all[register][2])
        return needed

    def include(self, template: Template, operands: Sequence[int]) -> list[int]:
        """Add a formula's instructions. Returns the registers of its results."""
        registers, inner = list(operands), template.instructions
        for i, (function, kinds, own) in enumerate(inner.all[len(operands) :], len(operands)):
            if function == CONSTANT:
                registers.append(self.constant(inner.constants[i]))
            else:
                registers.append(self.add(function, kinds, *[registers[x] for x in own]))
        for check in inner.checks:
            self.check(registers[check])
        return [registers[x] for x in template.results]


class Template(NamedTuple):
    """A formula's instructions. The first registers are its operands."""

    instructions: Instructions
    results: list[int]
    assumptions: list[tuple[int, Callable[[Any], Any], Any]]  # `convert(operands[position])` gave this


class _AskingTrace(Trace):
    def __init__(self, ask: Callable[[int, Callable[[Any], Any]], Any]) -> None:
        super().__init__()
        self._ask = ask

    def value_of(self, view: View, convert: Callable[[Any], Any]) -> Any:
        if (position := view.buffer.slot) is None:
            raise Untraceable("it branches on a result")
        self.assumptions.append((position, convert, answer := self._ask(position, convert)))
        if answer is None:
            raise Untraceable("it needs a number that varies")
        return answer


def template_of(
    formula: Callable[..., Sequence[Any]], count: int, ask: Callable[[int, Callable[[Any], Any]], Any]
) -> Template:
    """Trace a formula of `count` numbers. `ask(position, convert)` tells what it branches on, or is None."""
    trace, instructions = _AskingTrace(ask), Instructions()
    symbols = [Symbol.of(trace, np.zeros(()), position) for position in range(count)]
    held: dict[Buffer, int] = {x.place.buffer: instructions.input() for x in symbols}
    results = quiet().run(formula, *symbols)

    def read(x: Any, dtype: np.dtype) -> int:
        if dtype not in (_FLOAT, _BOOL, _INT):
            raise Untraceable(f"it computes in {dtype}")
        if type(x) not in (Access, View):
            return instructions.constant(dtype.type(x))
        if x.buffer not in held or (dtype == _INT and x.buffer.dtype == _FLOAT):
            raise Untraceable("it reads an array, or makes an integer")
        if dtype == _BOOL != x.buffer.dtype:
            return instructions.add("not_equal", "ff", held[x.buffer], instructions.constant(0))
        return held[x.buffer]

    for statement in trace.statements:
        function, dtypes = statement.function, statement.dtypes or (_BOOL,)
        operands = [read(x, dtype) for x, dtype in zip(statement.operands, dtypes, strict=True)]
        if function == CHECK:
            instructions.check(operands[0])
            continue
        is_inexact = dtypes[-1] == _INT and function not in (COPY, *_EXACT_ON_INTEGERS)
        if statement.size > 1 or is_inexact or function.startswith("view "):
            raise Untraceable(f"no instruction computes {function} of {dtypes[-1]}")
        if function != COPY:
            lowering(function, dtypes[-1])  # which raises if there is none
            kinds = "".join("b" if dtype == _BOOL else "f" for dtype in dtypes)
            operands = [instructions.add(function, kinds, *operands)]
        held[statement.target.buffer] = operands[0]
    registers = [read(x.place if type(x) is Symbol else x, _FLOAT) for x in results]
    return Template(instructions, registers, trace.assumptions)

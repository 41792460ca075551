"""The stand-ins for a `Value`'s numbers, and the registers that they name."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from typing import Any

from autograd.compiler.numbers import Numbers, Varying
from autograd.compiler.refusal import Refusal, Unsupported
from autograd.compiler.scalars.instructions import Instructions, Template, template_of
from autograd.compiler.slots import Habits
from autograd.core.tensor_base import NUMBERS
from autograd.kernels.codegen.trace import Untraceable

_PREFIX = "register "  # of a stand-in's name. The script has no such variable.
_DECIDING = "its tests of Values keep coming out otherwise", "use relu or maximum, or test what it returns"
_FEW_DECISIONS = 3  # each of whose outcomes can have a replay of its own


def is_register(x: Any) -> bool:
    """Whether this is a stand-in whose number only the instructions compute."""
    return type(x) is Varying and x.name.startswith(_PREFIX)


class Registers:
    """Turns numbers and their stand-ins into registers, and back."""

    def __init__(self, numbers: Numbers, habits: Habits) -> None:
        self.numbers, self.instructions, self._habits = numbers, Instructions(), habits
        self.from_script: dict[str, int] = {}  # the inputs that the script has in variables
        self._templates: dict[Hashable, list[Template]] = {}
        self._truths: dict[str, bool] = {}

    def stand_in(self, register: int, number: Any) -> Varying:
        """What stands for a register, which holds `number` in the traced call."""
        return self.numbers.late(f"{_PREFIX}{register}", number, "a Value")

    def of(self, x: Any) -> int:
        """The register of a number or a stand-in."""
        if type(x) is not Varying:
            if not isinstance(x, NUMBERS):
                raise Untraceable(f"a Value holds a {type(x).__name__}")
            return self.instructions.constant(x)
        if x.numbers is not self.numbers:
            return self.instructions.constant(x.value)
        if is_register(x):
            return int(x.name.removeprefix(_PREFIX))
        if x.is_late:
            raise Untraceable("it mixes Values and tensors")
        if x.name not in self.from_script:
            self.from_script[x.name] = self.instructions.input()
        return self.from_script[x.name]

    def decide(self, register: int, truth: bool) -> None:
        """Python has been told a register's truth, and so the program holds only for that."""
        self.instructions.check(register, truth)
        self.numbers.pins.setdefault(Refusal.here(*_DECIDING), []).append(truth)

    def require_steady_decisions(self) -> None:
        """Raise if a line has taken many decisions, and others than in the last trace."""
        line = self._habits.culprit
        if line and line[:2] == _DECIDING and len(self.numbers.pins[line]) > _FEW_DECISIONS:
            raise Unsupported(f"{line.cause} at line {line.line}", line.remedy)

    def formula(
        self,
        key: Hashable,
        formula: Callable[..., Sequence[Any]],
        operands: Sequence[int],
        numbers: Sequence[Any] = (),
    ) -> list[int]:
        """Add a formula, which is traced once for each `key`. It may test the truth of the `numbers`."""

        def ask(position: int, convert: Callable[[Any], Any]) -> Any:
            if operands[position] in self.instructions.constants:
                return convert(self.instructions.constants[operands[position]])
            if convert is not bool or not numbers or type(x := numbers[position]) is not Varying:
                return None
            if x.name not in self._truths:
                self._truths[x.name] = bool(x)  # which adds a guard
            return self._truths[x.name]

        known = self._templates.setdefault(key, [])
        for template in known:
            if all(ask(position, convert) == answer for position, convert, answer in template.assumptions):
                break
        else:
            known.append(template := template_of(formula, len(operands), ask))
        return self.instructions.include(template, operands)

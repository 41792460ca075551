"""A backward pass through `Value`s as instructions. `core/value_backward.py` is what it must agree with."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from typing import Any

from autograd.compiler.scalars.registers import Registers
from autograd.core.value_backward import NOTHING
from autograd.core.value_op import ValueOp


def with_gaps(value_op: ValueOp, operands: Sequence[Any]) -> list[Any]:
    """The op's inputs: these, and None for each that is not present."""
    rest = iter(operands)
    return [next(rest) if is_present else None for is_present in value_op.present]


def _rule(value_op: ValueOp, position: int, grad: Any, *operands: Any) -> list[Any]:
    return [value_op.part(position, grad, *with_gaps(value_op, operands), operands[-1])]


class Pass:
    """The registers of the gradients so far, and of whether anything has selected each `Value`.

    What is not selected holds `NOTHING`, which changes no sum.
    """

    def __init__(self, registers: Registers, seeds: Mapping[Any, Any]) -> None:
        self._registers, self._add = registers, registers.instructions.add
        self._nothing, self._zero, self._one = map(registers.of, (NOTHING, 0.0, 1.0))
        self._sums = {value: registers.of(grad) for value, grad in seeds.items()}
        self._selected = dict.fromkeys(seeds, self._one)

    def send(self, value: Any, operands: Sequence[int]) -> None:
        """Pass a complete gradient on. `operands` are the registers of the op's inputs and of its result."""
        value_op, grad, selected = value.value_op, self._sums[value], self._selected[value]
        for position, parent in enumerate(value.parents):
            if parent is None:
                continue
            key, rule = (value_op, position), functools.partial(_rule, value_op, position)
            (part,), counts = self._registers.formula(key, rule, [grad, *operands]), selected
            if value_op.record.selects:
                (share,) = self._registers.formula(key, rule, [self._one, *operands])
                counts = self._add("logical_and", "bb", selected, share)
            if part != grad or counts != selected:
                part = self._if(counts, part, self._nothing)
            self._receive(parent, part, counts)

    def gradient(self, value: Any) -> int:
        """The register of what the pass has found for a `Value`."""
        return self._if(self._selected[value], self._sums[value], self._zero)

    def _receive(self, value: Any, part: int, counts: int) -> None:
        if value in self._sums:
            part, before = self._add("add", "ff", self._sums[value], part), self._selected[value]
            if self._one in (before, counts):
                counts = self._one
            elif before != counts:
                counts = self._add("logical_or", "bb", before, counts)
        self._sums[value], self._selected[value] = part, counts

    def _if(self, condition: int, then: int, otherwise: int) -> int:
        return then if condition == self._one else self._add("where", "bff", condition, then, otherwise)

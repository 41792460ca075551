"""Instructions as launches. Those that do the same, and wait for none of each other, share one loop.

So there is one kernel for each primitive, however long the program is.
"""

from __future__ import annotations

import collections
import struct
from collections.abc import Sequence
from typing import Any

import numpy as np
from llvmlite import ir

from autograd.compiler.scalars.instructions import CONSTANT, INPUT, Instructions
from autograd.compiler.timing import timed
from autograd.core.modes import state
from autograd.kernels.codegen.primitives import lowering
from autograd.kernels.runtime import launches
from autograd.kernels.runtime.launches import TASK_FUNCTION, Launch, word_at
from autograd.kernels.runtime.machine_code import address_of
from autograd.kernels.vectors.emit import WORD, emit_loop, emit_splat
from autograd.kernels.vectors.lanes import BOOL, FLOAT64, Lanes

_POSITION = ir.IntType(32)


def _emit_scalars(name: str, description: tuple[str, str]) -> ir.Module:
    """Its words are the count, the first result's register, and then each instruction's operands."""
    primitive, kinds = description
    function = ir.Function(ir.Module(), TASK_FUNCTION, name)
    builder, frame = ir.IRBuilder(function.append_basic_block()), function.args[0]
    words, bases = (builder.load(word_at(builder, frame, i)) for i in range(2))
    count, first = (builder.load(word_at(builder, words, i)) for i in range(2))
    registers = builder.inttoptr(builder.load(word_at(builder, bases)), ir.DoubleType().as_pointer())
    positions = builder.bitcast(word_at(builder, words, 2), _POSITION.as_pointer())
    with emit_loop(builder, WORD(0), count) as i:
        operands = []
        for j, kind in enumerate(kinds):
            place = builder.gep(positions, [builder.add(builder.mul(i, WORD(len(kinds))), WORD(j))])
            number = builder.load(builder.gep(registers, [builder.zext(builder.load(place), WORD)]))
            operand = Lanes(builder, emit_splat(builder, number, 1), FLOAT64)
            operands.append(operand.to(BOOL) if kind == "b" else operand)
        result = lowering(primitive, operands[-1].dtype)(*operands).to(FLOAT64)
        builder.store(result.first(), builder.gep(registers, [builder.add(first, i)]))
    builder.ret_void()
    return function.module


def _all_of(instructions: Instructions, conditions: list[int]) -> int:
    """In pairs, so that each round is one launch."""
    while len(conditions) > 1:
        pairs = zip(conditions[::2], conditions[1::2], strict=False)
        odd = conditions[-1:] * (len(conditions) % 2)
        conditions = [instructions.add("logical_and", "bb", *pair) for pair in pairs] + odd
    return conditions[0] if conditions else instructions.constant(True)


def _rounds(instructions: Instructions, needed: set[int]) -> dict[tuple[int, str, str], list[int]]:
    """Instructions by how long they must wait, and by what they do."""
    depths: dict[int, int] = {}
    rounds = collections.defaultdict(list)
    for register in sorted(needed):
        function, kinds, operands = instructions.all[register]
        depths[register] = depth = 1 + max([depths[x] for x in operands]) if operands else 0
        rounds[depth, function, kinds if operands else ""].append(register)
    return rounds


class Machine:
    """Called with the numbers of its `inputs`, it gives those of the `results`, or None if a check fails.

    After those comes the array of all registers, in which the `kept` ones are at their `places`.
    """

    def __init__(
        self, instructions: Instructions, results: Sequence[int], inputs: Sequence[int], kept: Sequence[int]
    ) -> None:
        holds = _all_of(instructions, list(instructions.checks))
        rounds = _rounds(instructions, instructions.needed_for([*results, *kept, holds]))
        rounds.pop((0, INPUT, ""), None)
        constants = rounds.pop((0, CONSTANT, ""), [])
        places = {register: i for i, register in enumerate([*inputs, *constants])}
        steps = []
        self.rounds: list[tuple[str, int, set[int]]] = []  # each one's primitive, length and sources
        made_in: list[int] = [-1] * len(places)  # the round of each place
        for (_, function, kinds), registers in sorted(rounds.items()):
            operands = [places[x] for register in registers for x in instructions.all[register][2]]
            packed = np.array(operands + [0] * (len(operands) % 2), np.uint32).view(np.int64)
            kernel = address_of(_emit_scalars, (function, kinds))
            steps.append(Launch(kernel, 1, [len(registers), len(places), *packed.tolist()]))
            places.update({register: i for i, register in enumerate(registers, len(places))})
            made_in += [len(self.rounds)] * len(registers)
            self.rounds.append((function, len(registers), {made_in[x] for x in operands} - {-1}))
        self._size, self._run = len(places), launches.sequence(steps)
        self._fill = struct.Struct(f"{len(inputs) + len(constants)}d").pack_into
        self._constants = [instructions.constants[x] for x in constants]
        self.places = {x: places[x] for x in kept}
        self._holds, self._results = places[holds], np.array([places[x] for x in results], np.intp)

    def __call__(self, numbers: list[float]) -> list[Any] | None:
        registers = np.empty(self._size)
        self._fill(registers.data, 0, *numbers, *self._constants)
        if state.observers:
            timed(self._run, (registers,), "ops of Values", self._size, 0)
        else:
            self._run(registers)
        if not registers[self._holds]:
            return None
        results = registers.take(self._results).tolist()
        results.append(registers)
        return results

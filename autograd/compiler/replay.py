"""A traced call as a function that does it again: the guards, one native run, and the results."""

from __future__ import annotations

import collections
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from autograd.compiler import aliasing
from autograd.compiler.explanation import names_in
from autograd.compiler.gradient import Gradient
from autograd.compiler.outputs import Outputs, allocator
from autograd.compiler.preparing import Preparation
from autograd.compiler.program import ANCHOR, FIRST_OPERAND, Home, Program, fixed_home, may_fail
from autograd.compiler.reach import Reach
from autograd.compiler.refusal import Unsupported
from autograd.compiler.scalars.machine import Machine
from autograd.compiler.slots import Change
from autograd.compiler.timing import Timed
from autograd.core.modes import state
from autograd.core.random import Generator
from autograd.gradients import storing
from autograd.kernels.codegen import arena
from autograd.kernels.codegen.trace import Buffer, Statement

_SEED_BYTES = 8


class Replay(NamedTuple):
    """One traced call."""

    run: Callable[[Any, Any], Any]  # `run(args, kwargs)` repeats it, or gives MISS and changes nothing
    forward: Program
    backward: Program | None  # for a backward pass from outside
    saved_bytes: int  # that each run keeps for that pass
    kept_bytes: int  # of what it makes of unchanged weights
    labels: dict[Buffer, str]  # the op that made each buffer
    names: dict[Buffer, str]  # the path of each tensor from outside
    guards: list[str]  # in words
    scalars: Machine | None  # for what it does with `Value`s


def put_back(arrays: Iterable[tuple[np.ndarray, np.ndarray]], draws: dict[Generator, int]) -> None:
    """Undo a run: give arrays their former values, and generators their seeds."""
    for array, before in arrays:
        array[...] = before
    for generator, count in draws.items():
        generator._take_back_seeds(count)


def _read_by(statements: Iterable[Statement]) -> dict[Buffer, None]:
    return {access.buffer: None for statement in statements for access in statement.reads}


class ReplayWriter:
    """Makes the replay of a call that has just ended, or raises `Unsupported`."""

    def __init__(self, reach: Reach) -> None:
        self.reach, self.tape, self.script = reach, reach.tape, reach.script
        self.tensors = list(reach.tensors.values())
        self.draws = dict(collections.Counter(generator for generator, _ in self.tape.seeds))
        self.operands: dict[str, int] = {}  # the run's, after the anchor and the arena, with their slots
        self.homes: dict[Buffer, Home] = {}

    def write(self, name: str, result: Any, changes: Sequence[Change]) -> Replay:
        """The replay that gives `result`, and makes the same `changes`."""
        self.check_tensors()
        outputs = Outputs(self.reach, [result, *[now for _, now in changes]])
        gradient = Gradient(name, self.reach, outputs)
        statements = self.tape.take_statements()
        gradient.trace_backward(outputs)

        needed_later = _read_by(gradient.statements) | gradient.sketch.buffers
        self._find_homes(outputs, _read_by(statements) | needed_later)
        saved_bytes = self._save_for_backward(gradient, statements)
        preparation = self._prepare(statements, trains=self.tape.has_run_backward)
        forward = Program(preparation.statements, self.homes | preparation.homes)
        backward = self._backward_program(gradient)
        self._guard_aliases(changes)
        self.reach.values.exchange.run_after_guards(forward.read | forward.written | needed_later.keys())

        returned, *stored = outputs.expressions
        targets = [slot.target or slot.expression for slot, _ in changes]
        body = [
            *([self.script.call(preparation.refresher())] if preparation.homes else []),
            *outputs.allocations,
            *self._run_lines(forward, keeps_operands=gradient.needs_run),
            *[line for x in self.tensors for line in x.effects()],
            *outputs.lines,
            *gradient.lines(),
            *outputs.views,
            *outputs.of_values,
            *[f"{target} = {value}" for target, value in zip(targets, stored, strict=True)],
            f"return {returned}",
        ]
        run = self.reach.values.exchange.one_pass_at_a_time(self.script.function(body))
        if self._only_adds_gradients(changes):
            run = _one_at_a_time(run)
        shown = (
            self.tape.labels,
            names_in(self.reach),
            self.script.reasons,
            self.reach.values.exchange.machine,
        )
        return Replay(run, forward, backward, saved_bytes, preparation.bytes, *shown)

    def check_tensors(self) -> None:
        """Raise unless a replay can do the same to the tensors from outside."""
        written = [x.tensor for x in self.tensors if x.is_written]
        memories = {x._memory for x in written}
        for x in self.tensors:
            x.check()
            if x.has_new_values and x.tensor._memory not in memories:
                raise Unsupported(f"it changes {x.path} through NumPy", "use tensor ops")
        if aliasing.overlap(written, [x.tensor for x in self.tensors if not x.is_written]):
            raise Unsupported("it writes to a tensor that shares its memory with another", "pass a clone()")

    # Where each buffer lies.

    def _operand(self, expression: str) -> int:
        return self.operands.setdefault(expression, FIRST_OPERAND + len(self.operands))

    def _find_homes(self, outputs: Outputs, read: dict[Buffer, None]) -> None:
        tape, script, homes = self.tape, self.script, self.homes
        for x in self.tensors:
            if x.buffer in read or x.is_written:
                x.is_used = True
                homes[x.buffer] = (self._operand(x.array_name), 0) if x.varies else fixed_home(x.array)
        for buffer, name in (tape.computed | outputs.buffers).items():
            homes[buffer] = self._operand(name), 0
        for generator, count in self.draws.items():
            slot = self._operand(script.call(generator._next_seeds, count))
            seeds = [buffer for source, buffer in tape.seeds if source is generator]
            homes |= {buffer: (slot, i * _SEED_BYTES) for i, buffer in enumerate(seeds)}

    def _save_for_backward(self, gradient: Gradient, forward: Sequence[Statement]) -> int:
        """What backward needs of the forward program's results lies in one block. Returns its size."""
        made = {buffer for statement in forward for buffer in statement.written}
        needed = [*gradient.sketch.buffers, *[x for x in _read_by(gradient.statements) if x in made]]
        lives = {x: (0, 0, x.size * x.dtype.itemsize) for x in needed if x not in self.homes}
        offsets, size = arena.lay_out(lives)
        if lives:
            slot = self._operand(self.script.call(allocator(size, np.uint8)))
            self.homes |= {x: (slot, offset) for x, offset in offsets.items()}
        gradient.sketch.homes = self.homes
        gradient.sketch.fixed = [x.array for x in self.tensors if not x.varies and gradient.needs_run]
        return size

    def _prepare(self, statements: Sequence[Statement], trains: bool) -> Preparation:
        counted = self.tape.counted
        sources = {
            x.buffer: x
            for x in self.tensors
            if x.buffer in counted
            and not (x.is_written or x.has_new_values or (trains and counted[x.buffer]))
        }
        preparation = Preparation(statements, sources, self.homes)
        for x in preparation.used.values():
            memory = self.script.constant(x.tensor._memory)
            is_counted = f"{x.name}._memory is {memory} and {memory}.exported is False"
            self.script.require(is_counted, f"{x.path} shares no memory with NumPy")
        return preparation

    def _backward_program(self, gradient: Gradient) -> Program | None:
        if not gradient.own_buffers:
            return None
        own = {
            x: (slot, 0) for slot, x in enumerate(gradient.own_buffers, FIRST_OPERAND + len(self.operands))
        }
        gradient.set_program(program := Program(gradient.statements, self.homes | own))
        return program

    # The script.

    def _guard_aliases(self, changes: Sequence[Change]) -> None:
        used = [x for x in self.tensors if x.is_used]
        fixed = {id(x.tensor) for x in used if not x.varies}
        aliasing.require_distinct(self.script, [x.name for x in used if x.varies], fixed, "tensors")
        aliasing.require_apart(self.script, used)
        if any(slot.name != "_grad" for slot, _ in changes):
            varying = self.reach.varying_holders
            fixed = {key for key, name in self.reach.names.items() if name not in varying}
            aliasing.require_distinct(self.script, varying, fixed, "containers")

    def _run_lines(self, program: Program, keeps_operands: bool) -> list[str]:
        script, anchor = self.script, self.script.constant(ANCHOR)
        script.constant(program)  # which holds the constants
        scratch = script.call(allocator(program.arena_bytes, np.uint8)) if program.arena_bytes else anchor
        timed, untimed = script.constant(Timed(program, self.tape.labels)), script.constant(program.run)
        launch = f"({timed} if {script.constant(state)}.observers else {untimed})"
        if keeps_operands:
            lines = [f"operands = {', '.join([anchor, anchor, *self.operands])}"]
            run = f"{launch}({anchor}, {scratch}, *operands[{FIRST_OPERAND}:])"
        else:
            lines, run = [], f"{launch}({', '.join([anchor, scratch, *self.operands])})"
        if not any(map(may_fail, program.groups)):
            return [*lines, run]
        at_risk = program.written_before_a_failure()
        copies = "".join(
            f"({x.array_name}, {x.array_name}.copy()), " for x in self.tensors if x.buffer in at_risk
        )
        undo = script.call(put_back, "overwritten", script.constant(self.draws))
        return [*lines, f"overwritten = ({copies})", f"if {run}: {undo}; return MISS"]

    def _only_adds_gradients(self, changes: Sequence[Change]) -> bool:
        """Whether it runs backward and takes no step. Several threads may do so on the same leaves."""
        stores = any(slot.name == "_grad" for slot, _ in changes)
        adds = any(x.is_written and x.path.endswith(".grad") for x in self.tensors)
        return (stores or adds) and not any(x.is_written and x.node for x in self.tensors)


def _one_at_a_time(run: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    def run_alone(args: Any, kwargs: Any) -> Any:
        with storing:
            return run(args, kwargs)

    return run_alone

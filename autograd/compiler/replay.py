"""A traced call as a function that does it again: the guards, one native run, and the results."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from autograd.compiler import gradient
from autograd.compiler.outputs import Outputs, Unsupported
from autograd.compiler.program import ANCHOR, FIRST_OPERAND, Home, Program, fixed_home, may_fail
from autograd.compiler.tensors import Outside
from autograd.compiler.watch import Slot, Watch
from autograd.core import dtypes, trees
from autograd.core.modes import state
from autograd.core.tensor_base import TensorBase, set_requires_grad
from autograd.kernels.codegen import arena
from autograd.kernels.codegen.trace import Buffer
from autograd.kernels.runtime import buffers


def tensors_in(value: Any) -> list[Any]:
    """The tensors in a result, in a fixed order."""
    leaves = [vars(x) if hasattr(x, "__dataclass_fields__") else x for x in trees.leaves(value)]
    return [
        y for x in leaves for y in (tensors_in(x) if type(x) is dict else [x]) if isinstance(y, TensorBase)
    ]


def _overlap(written: Sequence[np.ndarray], others: Sequence[np.ndarray]) -> bool:
    """Whether an array that is written shares memory with any other."""
    spans = [
        (*np.lib.array_utils.byte_bounds(x), flag)
        for flag, xs in enumerate((others, written))
        for x in xs
        if x.size
    ]
    ends = [0, 0]  # so far: of any array, and of a written one
    for start, end, is_written in sorted(spans):
        if start < ends[not is_written]:
            return True
        ends = [max(ends[0], end), max(ends[1], end * is_written)]
    return False


def _put_back(arrays: Iterable[tuple[np.ndarray, np.ndarray]], generators: Sequence[Any]) -> None:
    for array, before in arrays:
        array[...] = before
    for generator in generators:
        generator._take_back_seed()


class Replay:
    """One traced call. `run(args, kwargs)` repeats it, or gives MISS and changes nothing."""

    def __init__(
        self,
        name: str,
        function: Callable[..., Any],
        watch: Watch,
        result: Any,
        changed: list[tuple[Slot, Any]],
    ) -> None:
        self._watch, self._script, self._tape = watch, watch.script, watch.tape
        self._outside = [x for x in watch.tensors.values() if x.buffer is not None]
        self._operands: list[str] = []
        self._homes: dict[Buffer, Home] = {}
        self._check_tensors()
        outputs = Outputs(watch, tensors_in([result, [now for _, now in changed]]))
        returned = outputs.build(result)
        assignments = [f"{slot.expression} = {outputs.build(now)}" for slot, now in changed]

        live = [
            (x, tensor)
            for x, tensor in outputs.tracked
            if not gradient.is_spent(tensor, self._tape.first_node)
        ]
        forward = len(self._tape.statements)
        pulled = gradient.trace_backward(self._tape, [tensor for _, tensor in live]) if live else None
        if self._tape.refusal:
            raise Unsupported(*self._tape.refusal[:2])
        self.op = gradient.CompiledOp(name, function, pulled)
        grads = {node: self._tape.own_result(x) for node, x in pulled.grads.items()} if pulled else {}
        statements = self._tape.opening_statements()
        forward, statements = forward + len(statements), statements + self._tape.statements

        before = [*outputs.allocations, *self._find_homes(outputs, statements)]
        self.saved_bytes = self._save_for_backward(statements[:forward], statements[forward:], before)
        self.forward = Program(statements[:forward], self._homes)
        self.backward = self._backward_program(statements[forward:], pulled, grads) if pulled else None
        self.labels, self.guards = self._tape.labels, self._script.reasons
        self._guard_aliases()

        after = [*self._count_writes(), *outputs.lines]
        after += [
            f"{self._script.constant(self.op.spend)}({x})" for x, _ in outputs.tracked if x not in dict(live)
        ]
        if pulled:
            after.append(self._attachment(live, grads, outputs, result))
        body = [
            *before,
            *self._run_lines(keeps_all=bool(pulled)),
            *after,
            *outputs.views,
            *assignments,
            f"return {returned}",
        ]
        self.run = self._script.function(body)
        if pulled:
            self.op.suits = self._script.function([])
        del self._watch, self._script, self._tape, self._outside

    def _check_tensors(self) -> None:
        for x in self._outside:
            becomes_leaf = x.node is None and x.tensor._node is x.tensor._leaf
            if x.has_moved or (x.tensor._node is not x.node and not becomes_leaf):
                raise Unsupported(
                    f"it gives {x.path} other memory, or another place in the graph", "change a clone() of it"
                )
            if x.is_view and x.buffer in self._tape.written or (x.is_view and any(x.counts)):
                raise Unsupported(
                    f"it writes to {x.path}, which is a view, or to its base", "pass a clone(), or the base"
                )
        changed = {id(x.tensor._memory) for x in self._outside if x.buffer in self._tape.written}
        for x in self._outside:
            if x.counts[0] and id(x.tensor._memory) not in changed:
                raise Unsupported(f"it changes {x.path} through NumPy", "use tensor ops")
        written = [x.array for x in self._outside if x.buffer in self._tape.written]
        if _overlap(written, [x.array for x in self._outside if x.buffer not in self._tape.written]):
            raise Unsupported("it writes to a tensor that shares its memory with another", "pass a clone()")

    def _operand(self, expression: str) -> Home:
        self._operands.append(expression)
        return FIRST_OPERAND + len(self._operands) - 1, 0

    def _find_homes(self, outputs: Outputs, statements: Sequence[Any]) -> list[str]:
        """Returns the lines that draw the seeds."""
        tape, script = self._tape, self._script
        used = {access.buffer for statement in statements for access in statement.reads} | tape.written
        for x in self._outside:
            x.is_used = (
                x.buffer in used
                or not x.path.endswith(".grad")
                or any(x.name in line for line in outputs.views)
            )
            if x.buffer in used:
                self._homes[x.buffer] = self._operand(x.array_name) if x.varies else fixed_home(x.array)
        numbers = {number.name: number for number in tape.numbers.values()}
        slots = {
            name: self._operand(name if type(x.value) is float else f"float({name})")
            for name, x in numbers.items()
        }
        self._homes |= {buffer: slots[number.name] for buffer, number in tape.numbers.items()}
        self._homes |= {buffer: self._operand(name) for buffer, name in outputs.buffers.items()}
        self._homes |= {buffer: self._operand(f"seeds[{i}]") for i, (_, buffer) in enumerate(tape.seeds)}
        self._generators = script.constant([generator for generator, _ in tape.seeds])
        return [
            f"seeds = {script.constant(gradient.seeds_of)}({self._generators})"
            if tape.seeds
            else "seeds = ()"
        ]

    def _save_for_backward(self, forward: Sequence[Any], backward: Sequence[Any], lines: list[str]) -> int:
        """What the backward program reads of the forward one's results lies in a block of its own."""
        made = {buffer for statement in forward for buffer in statement.written} - self._homes.keys()
        needed = dict.fromkeys(
            x.buffer for statement in backward for x in statement.reads if x.buffer in made
        )
        offsets, size = arena.lay_out({x: (0, 0, x.size * x.dtype.itemsize) for x in needed})
        if needed:
            slot, _ = self._operand("saved")
            self._homes |= {x: (slot, offset) for x, offset in offsets.items()}
            lines.append(f"saved = {self._allocation(size)}")
        return size

    def _allocation(self, size: int) -> str:
        if not size:
            return self._script.constant(ANCHOR)
        return f"{self._script.constant(functools.partial(buffers.empty, size, np.uint8))}()"

    def _backward_program(
        self, statements: Sequence[Any], pulled: gradient.Pulled, grads: dict[Any, Any]
    ) -> Program:
        if not grads.keys() <= {x.node for x in self._outside}:
            raise Unsupported("its result depends on a leaf that it made itself", "detach() the result")
        own = [*pulled.seeds, *[place.buffer for place in grads.values()]]
        first = FIRST_OPERAND + len(self._operands)
        program = Program(statements, self._homes | {x: (slot, 0) for slot, x in enumerate(own, first)})
        self.op.run, self.op.arena_bytes, self.op.program = program.run, program.arena_bytes, program  # type: ignore[attr-defined]
        self.op.allocators = [
            functools.partial(_empty_as, x.shape, x.dtype, buffers.memory_order(x))
            for x in pulled.grads.values()
        ]
        return program

    def _attachment(
        self, live: list[tuple[str, Any]], grads: dict[Any, Any], outputs: Outputs, result: Any
    ) -> str:
        script, by_node = self._script, {x.node: x for x in self._outside}
        order = [id(x) for x in tensors_in(result)]
        places = [order.index(id(tensor)) if id(tensor) in order else None for _, tensor in live]
        bases = [id(x._view.base) if x._view else None for x in tensors_in(result)]
        if any(
            place is None and id(tensor) not in bases for place, (_, tensor) in zip(places, live, strict=True)
        ):
            raise Unsupported("it stores a tensor that requires grad", "detach() it, or return it")
        picks = [
            (place, False) if place is not None else (bases.index(id(tensor)), True)
            for place, (_, tensor) in zip(places, live, strict=True)
        ]
        self.op.pick_outputs = functools.partial(_pick, picks)

        def versions(names: Iterable[str]) -> str:
            return f"[{', '.join(f'({x}._memory, {x}._memory.version)' for x in names)}]"

        read = self.backward.read if self.backward else set()
        needed = [x.name for x in self._outside if x.buffer in read] + [
            x for buffer, x in outputs.memories.items() if buffer in read
        ]
        unwritten = [x.name for x in self._outside if x.buffer in self.forward.read - self.forward.written]
        kept = f"operands, args, kwargs, seeds, overwritten, {versions(unwritten)}"
        call, tensors = f"{script.constant(gradient.Call)}({kept})", ", ".join(x for x, _ in live)
        parents = "".join(f"{by_node[node].name}._node, " for node in grads)
        return f"{script.constant(self.op.attach)}([{tensors}], ({parents}), {versions(needed)}, {call})"

    def _guard_aliases(self) -> None:
        """The program holds for tensors that are as distinct as those of the trace."""
        script, written = self._script, self.forward.written
        used = [x for x in self._outside if x.is_used]
        varying, fixed = [x for x in used if x.varies], [x for x in used if not x.varies]
        mode = f"{script.constant(state)}.grad_enabled is {state.grad_enabled}"
        script.lines.insert(0, script.guard(mode, f"grad mode is {'on' if state.grad_enabled else 'off'}"))
        default = f"{script.constant(dtypes)}._default is {script.constant(dtypes.get_default_dtype())}"
        script.lines.insert(0, script.guard(default, f"the default dtype is {dtypes.get_default_dtype()}"))
        if len(varying) > 1:
            tests = [f"{x.name} is not {y.name}" for x, y in itertools.combinations(varying, 2)]
            every = f"len({{{', '.join(f'id({x.name})' for x in varying)}}}) == {len(varying)}"
            script.require(
                " and ".join(tests) if len(varying) < 5 else every, "no two of those tensors are one"
            )
        if any(x.node for x in varying) and fixed:
            ids = script.constant({id(x.tensor) for x in fixed})
            script.require(
                " and ".join(f"id({x.name}) not in {ids}" for x in varying if x.node),
                "none of them is a parameter",
            )

        def arrays(tensors: list[Outside], is_written: bool) -> str:
            return f"[{', '.join(x.array_name for x in tensors if (x.buffer in written) == is_written)}]"

        apart = f"not {script.constant(_overlap)}({arrays(used, True)}, {arrays(used, False)})"
        changing = [x for x in fixed if x.buffer in written]
        if any(x.buffer in written for x in varying):
            memories = ", ".join(f"{x.name}._memory" for x in varying)
            others = script.constant({x.tensor._memory for x in fixed})
            quick = f"len({{{memories}}} - {others}) == {len(varying)}" + "".join(
                f" and not {x.name}._memory.exported" for x in varying
            )
            script.require(f"({quick}) or {apart}", "nothing that is written shares its memory")
        elif changing and varying:
            # Memory that NumPy has seen can turn up under another name.
            memories, seen = (
                script.constant({x.tensor._memory for x in changing}),
                " or ".join(f"{x.name}._memory.exported" for x in changing),
            )
            quick = " and ".join(f"{x.name}._memory not in {memories}" for x in varying)
            exported = " or ".join(f"{x.name}._memory.exported" for x in varying)
            script.require(
                f"({quick} and not (({exported}) and ({seen}))) or {apart}",
                "nothing that is written shares its memory",
            )

    def _run_lines(self, keeps_all: bool) -> list[str]:
        script, program = self._script, self.forward
        operands = ", ".join(
            [script.constant(ANCHOR), self._allocation(program.arena_bytes), *self._operands]
        )
        at_risk = program.written if keeps_all else program.written_before_a_failure()
        copies = ", ".join(
            f"({x.array_name}, {x.array_name}.copy())" for x in self._outside if x.buffer in at_risk
        )
        lines = [f"overwritten = [{copies}]" if copies else "overwritten = ()"]
        if keeps_all:
            lines, operands = [*lines, f"operands = {operands}"], "*operands"
        run = f"{script.constant(program.run)}({operands})"
        script.constant(program)  # which holds the constants
        if any(map(may_fail, program.groups)):
            run = f"if {run}: {script.constant(_put_back)}(overwritten, {self._generators}); return MISS"
        return [*lines, run, *["operands = operands[:1] * 2 + operands[2:]"] * keeps_all]

    def _count_writes(self) -> list[str]:
        lines = []
        for x in self._outside:
            if any(x.counts) or x.buffer in self.forward.written:
                memory = f"{x.name}._memory"
                lines.append(f"m = {memory}; m.writes += 1" + "; m.version += 1" * bool(x.counts[1]))
            if x.node is None and x.tensor._node is not None:
                lines.append(f"{self._script.constant(set_requires_grad)}({x.name}, True)")
        return lines


def _empty_as(shape: tuple[int, ...], dtype: np.dtype, order: tuple[int, ...]) -> np.ndarray:
    return (
        buffers.empty(shape, dtype)
        if list(order) == sorted(order)
        else buffers.empty_in_order(shape, dtype, order)
    )


def _pick(picks: Sequence[tuple[int, bool]], result: Any) -> list[Any]:
    tensors = tensors_in(result)
    return [tensors[i]._view.base if is_base else tensors[i] for i, is_base in picks]

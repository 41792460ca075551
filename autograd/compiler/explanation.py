"""A replay as plain data: what `explain`, drawings and profiles show of it."""

from __future__ import annotations

import collections
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from autograd.compiler.chains import Chain
from autograd.compiler.program import Program
from autograd.compiler.tape import KernelCall
from autograd.kernels.codegen.fusion import Group
from autograd.kernels.codegen.trace import OPAQUE, PRODUCT, UNFUSED, Buffer


class Kernel(NamedTuple):
    """One fused group."""

    kind: str  # map, reduction, product, transpose, check, kernel (written by hand) or Python
    ops: tuple[str, ...]  # those that it does a part of, in order
    steps: int  # the primitives in it
    elements: int
    multiply_adds: int
    sources: tuple[int, ...]  # the earlier kernels whose results it reads
    inputs: tuple[str, ...]  # the tensors from outside that it reads
    launch: int  # the kernels of a chain share one
    tasks: int


def _kind(group: Group) -> str:
    first = group.statements[0]
    if first.function == OPAQUE:
        return "kernel" if type(first.detail) is KernelCall else "Python"
    return (
        first.function if first.function in (*UNFUSED, PRODUCT) else "reduction" if group.pattern else "map"
    )


def kernels_of(program: Program, labels: Mapping[Buffer, str], names: Mapping[Buffer, str]) -> list[Kernel]:
    """A program's kernels, in order. `labels` has the op that made each buffer, and `names` each input."""
    kernels: list[Kernel] = []
    writers: dict[Buffer, int] = {}
    for launch, (part, step) in enumerate(zip(program.parts, program.steps, strict=True)):
        for group in part.groups if isinstance(part, Chain) else [part]:
            first = group.statements[0]
            ops = tuple(dict.fromkeys(labels[x] for x in group.written if labels.get(x)))
            size = group.size or max([x.size for x in group.written], default=0)
            work = size * first.detail.count if first.function == PRODUCT else 0
            sources = tuple(sorted({writers[x] for x in group.read if x in writers}))
            inputs = tuple(names[x] for x in group.read if x in names)
            tasks = getattr(step, "tasks", 1)
            kernels.append(
                Kernel(_kind(group), ops, len(group.statements), size, work, sources, inputs, launch, tasks)
            )
            writers.update(dict.fromkeys(group.written, len(kernels) - 1))
    return kernels


def _size(count: int) -> str:
    return f"{count / 2**20:.1f} MiB" if count >= 2**20 else f"{count / 2**10:.1f} KiB"


def _table(kernels: Sequence[Kernel]) -> list[str]:
    """Kernels that are alike, as the steps of a loop are, share a line."""
    sharing = collections.Counter(x.launch for x in kernels)
    rows = collections.Counter(
        (x.kind, x.elements, x.tasks, sharing[x.launch] > 1, ", ".join(x.ops)) for x in kernels
    )
    lines = [f"  {'times':>5}  {'kind':<9}  {'elements':>10}  {'tasks':<15}  ops"]
    for (kind, elements, tasks, is_chained, ops), times in rows.items():
        lines.append(
            f"  {times:>5}  {kind:<9}  {elements:>10,}  {f'{tasks}' + ' in a chain' * is_chained:<15}  {ops}"
        )
    return lines


def describe(title: str, program: Program, kernels: Sequence[Kernel]) -> list[str]:
    """The lines that explain one program."""
    memory = (
        f"an arena of {_size(program.arena_bytes)} holds {_size(program.unshared_bytes)} of results in turn"
    )
    return [f"{title}: {len(kernels)} kernels in {len(program.steps)} launches; {memory}", *_table(kernels)]

"""A replay as plain data, which drawings and profiles show, and as the text of `explain`."""

from __future__ import annotations

import collections
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

from autograd.compiler.program import Program, groups_of
from autograd.compiler.tape import KernelCall
from autograd.kernels.codegen.trace import OPAQUE, PRODUCT, UNFUSED, Buffer

if TYPE_CHECKING:
    from autograd.compiler.reach import Reach
    from autograd.compiler.replay import Replay
    from autograd.kernels.codegen.fusion import Group

_MOST_ROWS, _MOST_OPS = 40, 6  # of a table, and of its row
_MOST_GUARDS = 4  # of one kind, that are spelled out
_BACKWARD = " backward"

# The kinds of guard, by how their reasons end. The last takes all the others.
_GUARDS = {
    "shapes and dtypes": r" of shape .*tracked$",
    "numbers that may change freely": r" is any (float|int)\d*$",
    "tensors whose values may change freely": r" (has the same memory and requires_grad|with NumPy)$",
    "values": r"^(?!there are|.*__kinds__).* is (?!any |a |the same object|None$|not |written)\S+$",
    "objects, their code and their members": "",
}
_SHARING = {
    "chain": "each task takes its own rows of the batch through every kernel",
    "wave": "independent kernels run side by side",
}


class Kernel(NamedTuple):
    """One fused group."""

    kind: str  # map, reduction, product, transpose, check, library (written by hand), scalars or Python
    ops: tuple[str, ...]  # those that it does a part of, in order
    steps: int  # the primitives in it
    elements: int
    multiply_adds: int
    sources: tuple[int, ...]  # the earlier kernels whose results it reads
    inputs: tuple[str, ...]  # the tensors from outside that it reads
    changes: tuple[str, ...]  # and those that it writes to
    launch: int
    tasks: int
    together: str = ""  # "chain" or "wave" if it shares its launch


class Listing(NamedTuple):
    """One program."""

    title: str
    kernels: list[Kernel]
    arena_bytes: int
    unshared_bytes: int  # that its intermediate results would take, if none reused another's memory

    @property
    def launches(self) -> int:
        """How many there are."""
        return len({x.launch for x in self.kernels})


def names_in(reach: Reach) -> dict[Buffer, str]:
    """What to call each tensor from outside. A parameter goes by its model, rather than its optimizer."""
    paths = {key: [x.path] for key, x in reach.tensors.items()}
    for slot in reach.slots.values():
        paths.get(id(slot.value), []).append(slot.path)

    def best(own: list[str]) -> str:
        path = min(own, key=lambda x: (x.startswith("a key of"), "param_groups" in x, len(x)))
        return _readable(path)

    return {x.buffer: best(paths[key]) for key, x in reach.tensors.items()}


def _readable(path: str) -> str:
    """Without the function whose closure it starts from, and without the dicts that hold a module's parts."""
    path = re.sub(r" \(of [^()]*\)", "", path)
    return re.sub(r"\._(?:modules|parameters|buffers)\['(.*?)'\]", r".\1", path)


def _kind(group: Group) -> str:
    first = group.statements[0]
    if first.function == OPAQUE:
        return "library" if type(first.detail) is KernelCall else "Python"
    if first.function in (*UNFUSED, PRODUCT):
        return first.function
    return "reduction" if group.pattern else "map"


def kernels_of(
    program: Program,
    labels: Mapping[Buffer, str],
    names: Mapping[Buffer, str],
    before: Program | None = None,
) -> list[Kernel]:
    """A program's kernels, in order. `labels` has the op that made each buffer, and `names` each input.

    The kernels of a program `before`, whose results it reads, are numbered first.
    """
    kernels: list[Kernel] = []
    earlier = before.groups if before else []
    writers = {x: i for i, group in enumerate(earlier) for x in group.written}
    for launch, (part, step) in enumerate(zip(program.parts, program.steps, strict=True)):
        for group in groups_of(part):
            first = group.statements[0]
            made = [x for x in group.written if x not in names] or group.written
            size = group.size or max([x.size for x in made], default=0)
            kernel = Kernel(
                kind=_kind(group),
                ops=tuple(dict.fromkeys(labels[x] for x in made if labels.get(x))),
                steps=len(group.statements),
                elements=size,
                multiply_adds=size * first.detail.length if first.function == PRODUCT else 0,
                sources=tuple(sorted({writers[x] for x in group.read if x in writers})),
                inputs=tuple(names[x] for x in group.read if x in names and x not in writers),
                changes=tuple(names[x] for x in group.written if x in names),
                launch=launch,
                tasks=getattr(step, "tasks", 1),
                together="" if part is group else type(part).__name__.lower(),
            )
            writers.update(dict.fromkeys(group.written, len(earlier) + len(kernels)))
            kernels.append(kernel)
    return kernels


def listings_of(name: str, replay: Replay) -> list[Listing]:
    """The programs of a call: for its tensors, for a backward pass from outside, and for its `Value`s."""
    programs = (name, replay.forward, None), (f"backward through {name}", replay.backward, replay.forward)
    listings = [
        Listing(title, kernels_of(x, replay.labels, replay.names, before), x.arena_bytes, x.unshared_bytes)
        for title, x, before in programs
        if x is not None
    ]
    if replay.scalars is None:
        return listings
    first = sum(len(x.kernels) for x in listings)
    kernels = [
        Kernel("scalars", (op,), 1, count, 0, tuple(sorted(first + i for i in sources)), (), (), launch, 1)
        for launch, (op, count, sources) in enumerate(replay.scalars.rounds)
    ]
    return (
        [*listings, Listing(f"Values in {name}", kernels, 0, 0)] if first else [Listing(name, kernels, 0, 0)]
    )


def name_of(kernels: Iterable[Kernel], most: int = _MOST_OPS) -> str:
    """The ops of some kernels, such as `linear, relu, ∇relu`, where `∇` marks a derivative."""
    kernels = list(kernels)
    ops = dict.fromkeys(op for x in kernels for op in x.ops)
    names = ["∇" * op.endswith(_BACKWARD) + op.removesuffix(_BACKWARD) for op in ops]
    if len(names) > most:
        names[most - 1 :] = [f"{len(names) - most + 1} more"]
    return ", ".join(names) or ("check" if kernels[0].kind == "check" else "copy")


def in_bytes(count: int) -> str:
    """Such as `1.5 MiB`."""
    if count < 2**10:
        return f"{count} bytes"
    return f"{count / 2**20:.1f} MiB" if count >= 2**20 else f"{count / 2**10:.1f} KiB"


def _count(n: int, noun: str, ending: str = "s") -> str:
    return f"{n:,} {noun}{ending * (n != 1)}"


def _table(kernels: Sequence[Kernel]) -> list[str]:
    """Kernels that are alike, as the steps of a loop are, share a line. A bracket joins those of a launch."""
    sharing = collections.Counter(x.launch for x in kernels)
    rows = collections.Counter(
        (x.launch if sharing[x.launch] > 1 else None, x.kind, x.elements, x.tasks, name_of([x]))
        for x in kernels
    )
    shown = list(rows)[:_MOST_ROWS]
    chains = [None, *[row[0] for row in shown], None]
    lines = [f"    {'kind':<9}  {'elements':>10}  tasks  times  ops"]
    for i, row in enumerate(shown):
        chain, kind, elements, tasks, ops = row
        bracket = " " if chain is None else "╶┌└│"[(chains[i + 2] == chain) + 2 * (chains[i] == chain)]
        lines.append(f"  {bracket} {kind:<9}  {elements:>10,}  {tasks:>5}  {rows[row]:>5,}  {ops}")
    if rest := len(kernels) - sum(rows[row] for row in shown):
        lines.append(f"    and {_count(rest, 'more kernel')}, which ag.draw shows")
    kinds = {x.together for x in kernels}
    return lines + [f"  A bracket is one launch. In a {x}, {_SHARING[x]}." for x in _SHARING if x in kinds]


def _program(listing: Listing) -> list[str]:
    title, kernels, arena, unshared = listing
    lines = [f"{title}: {_count(len(kernels), 'kernel')} in {_count(listing.launches, 'launch', 'es')}"]
    lines += _table(kernels) if kernels else []
    if unshared:
        lines.append(
            f"  Memory: {in_bytes(arena)} hold {in_bytes(unshared)} of intermediate results in turn."
        )
    return [*lines, ""]


def _guards(reasons: Iterable[str]) -> list[str]:
    kinds: dict[str, list[str]] = {kind: [] for kind in _GUARDS}
    for reason in reasons:
        kinds[next(kind for kind, ending in _GUARDS.items() if re.search(ending, reason))].append(reason)
    lines = [f"{_count(sum(map(len, kinds.values())), 'guard')}, tested before each replay:"]
    for kind, found in kinds.items():
        lines += [f"  {len(found):>5,} on {kind}"] if found else []
        if "tensors" not in kind and "objects" not in kind:
            lines += [f"          {reason}" for reason in found[:_MOST_GUARDS]]
            lines += [f"          and {len(found) - _MOST_GUARDS:,} more"] * (len(found) > _MOST_GUARDS)
    return lines


def describe(name: str, replay: Replay, all_guards: bool) -> list[str]:
    """The lines that explain a replay."""
    lines = [line for listing in listings_of(name, replay) for line in _program(listing)]
    if replay.saved_bytes:
        lines += [f"Each call keeps {in_bytes(replay.saved_bytes)} for its backward pass.", ""]
    if replay.kept_bytes:
        lines += [
            f"{in_bytes(replay.kept_bytes)} are made of weights alone, and kept until those change.",
            "",
        ]
    reasons = map(_readable, dict.fromkeys(replay.guards))
    return lines + (["Guards:", *[f"  {reason}" for reason in reasons]] if all_guards else _guards(reasons))

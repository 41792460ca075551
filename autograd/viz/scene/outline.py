"""A graph's ops as a tree: calls of modules, and runs of blocks or time steps that repeat.

Every group is a stretch of consecutive ops. Closing any of them into one card leaves the graph acyclic.
"""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from autograd.viz import text
from autograd.viz.recording.graph import Graph
from autograd.viz.recording.vertex import Vertex

FEWEST_REPEATS = 3
FEWEST_BRANCHES = 5  # a query, a key and a value are better seen side by side
_LONGEST_PERIOD = 400
_PERIODS_TRIED = 24


@dataclass(eq=False, repr=False)
class Group:
    """A module's call, a `step` that repeats, the `repeat` of three or more, or a left-out `rest`."""

    kind: str
    members: list[Any]  # groups and vertices
    name: str = ""
    module: Any = None
    type_name: str = ""
    parent: Group | None = None
    parallel: bool = False  # of a repeat: whether its members stand side by side, and do not feed each other
    span: range = field(init=False)
    signature: int = field(init=False)

    def __post_init__(self) -> None:
        ends = [span_of(member) for member in (*self.members[:1], *self.members[-1:])] or [range(0)]
        self.span = range(ends[0].start, ends[-1].stop)
        self.signature = hash((self.type_name, *map(_signature, self.members)))

    @property
    def is_layer(self) -> bool:
        """Whether it is a module that calls no other and has no loop: `Linear`, but not `LSTM`."""
        inner = [m for m in self.members if isinstance(m, Group)]
        return self.kind == "module" and not any(m.kind == "module" or len(m.span) > 12 for m in inner)

    @property
    def can_open(self) -> bool:
        """Whether opening it would show more than its card does."""
        return len(self.span) > 1 or not self.is_layer

    def descendants(self) -> Iterator[Group]:
        """The groups inside, each before its own."""
        for member in self.members:
            if isinstance(member, Group):
                yield member
                yield from member.descendants()

    def lineage(self) -> list[Group]:
        """This group and those around it."""
        return [self, *(self.parent.lineage() if self.parent else ())]

    def way_in(self) -> set[Group]:
        """The groups to open, for this one to show its members. A repeat stays folded around an open one."""
        return {self, *(outer for outer in self.lineage() if outer.kind not in ("repeat", "top"))}


def frame_around(group: Group) -> Group:
    """The module or step that a group lies in, or else the top. A fold has no frame."""
    return next(outer for outer in group.lineage()[1:] if outer.kind != "repeat")


def span_of(unit: Group | Vertex) -> range:
    """The indices of the ops in a group, or of one op."""
    return unit.span if isinstance(unit, Group) else range(unit.index, unit.index + 1)


def _signature(unit: Group | Vertex) -> int:
    if isinstance(unit, Group):
        return unit.signature
    return hash((unit.op.name, unit.shape, *(use.source.shape for use in unit.inputs)))


def outline(graph: Graph, with_modules: bool, with_repeats: bool, open_model: bool = True) -> Group:
    """The tree of all the graph's ops."""

    def nest(ops: Sequence[Vertex], level: int) -> list[Any]:
        members: list[Any] = []
        for call, inside in itertools.groupby(
            ops, lambda v: v.record.calls[level : level + 1] * with_modules
        ):
            if call:
                module, kind = call[0].module(), call[0].kind
                inner = nest(list(inside), level + 1)
                members.append(Group("module", inner, graph.path_of(module) or "", module, kind))
            else:
                members += inside
        return _fold_repeats(graph, members) if with_repeats else members

    members = nest(graph.ops, 0)
    # The title stands for the model, so a frame around its only call would say nothing.
    calls = [m for m in members if isinstance(m, Group) and any(m.module is x for x in graph.models)]
    calls = [call for call in calls if not call.is_layer or graph.model is not None and len(call.span) > 2]
    if len(calls) == 1 and open_model:
        at = members.index(calls[0])
        members[at : at + 1] = calls[0].members
    top = Group("top", members)
    for group in (top, *top.descendants()):
        for member in group.members:
            if isinstance(member, Group):
                member.parent = group
    return top


def _fold_repeats(graph: Graph, members: list[Any]) -> list[Any]:
    signatures = [_signature(member) for member in members]
    following = next_occurrences(signatures)

    folded: list[Any] = []
    i = 0
    while i < len(members):
        period, length = longest_run(signatures, following, i)
        start = i + _best_phase(graph, members[i : i + length], period)
        chunks = [members[at : at + period] for at in range(start, i + length - period + 1, period)]
        parallel = _are_parallel(graph, chunks)
        if len(chunks) < (FEWEST_BRANCHES if parallel else FEWEST_REPEATS):
            folded.append(members[i])
            i += 1
            continue
        noun = "branch" if parallel else "step"
        repeats = [
            Group("step", _fold_repeats(graph, chunk), f"{noun} {k}") if period > 1 else chunk[0]
            for k, chunk in enumerate(chunks, 1)
        ]
        folded += [*members[i:start], repeat_of(repeats, parallel)]
        i = start + len(chunks) * period
    return folded


def _are_parallel(graph: Graph, chunks: list[list[Any]]) -> bool:
    """Whether most of some alike stretches use nothing of the one before."""
    spans = [range(span_of(chunk[0]).start, span_of(chunk[-1]).stop) for chunk in chunks]
    chained = sum(
        any(use.source.index in before for index in span for use in graph.ops[index].inputs)
        for before, span in itertools.pairwise(spans)
    )
    return 2 * chained < len(spans)


def next_occurrences(signatures: list[int]) -> list[int]:
    """Where each signature next occurs."""
    following, latest = [len(signatures)] * len(signatures), dict[int, int]()
    for i in reversed(range(len(signatures))):
        following[i], latest[signatures[i]] = latest.get(signatures[i], len(signatures)), i
    return following


def longest_run(signatures: list[int], following: list[int], start: int) -> tuple[int, int]:
    """The period and the length of the longest stretch from `start` that repeats often enough."""
    best, again = (1, 0), following[start]
    for _ in range(_PERIODS_TRIED):
        period = again - start
        if period > _LONGEST_PERIOD or start + FEWEST_REPEATS * period > len(signatures):
            break
        if period % best[0] or period >= best[1]:  # a multiple would find the same run
            end = again
            while end < len(signatures) and signatures[end] == signatures[end - period]:
                end += 1
            if end - start >= max(FEWEST_REPEATS * period, best[1] + 1):
                best = (period, end - start)
        again = following[again]
    return best


def _best_phase(graph: Graph, run: list[Any], period: int) -> int:
    """Where in the pattern a step begins: at the place that the fewest numbers cross."""
    if period == 1:
        return 0

    def crossing(shift: int) -> int:
        boundary = span_of(run[period + shift]).start
        before = graph.ops[span_of(run[shift]).start : boundary]
        return sum(
            max(1, v.value.size if v.value else 1)
            for v in before
            if any(u.target.index >= boundary for u in v.uses)
        )

    return min(range(min(period, len(run) - FEWEST_REPEATS * period + 1)), key=crossing)


def repeat_of(members: list[Any], parallel: bool) -> Group:
    """The fold of some alike members, with a name such as `blocks.1–8`."""
    first, last = members[0], members[-1]
    if isinstance(first, Vertex):
        return Group("repeat", members, first.op.name, type_name=first.op.name, parallel=parallel)
    stem = re.sub(r"[^. ]*$", "", "".join(text.shared_start([first.name, last.name])))  # whole words only
    name = f"{first.name}–{last.name.removeprefix(stem)}" if first.name != last.name else first.name
    type_name = first.type_name or _contents(first)
    if first.kind == "step":
        name = name.replace("step ", "steps ").replace("branch ", "branches ")
    return Group("repeat", members, name or type_name, type_name=type_name, parallel=parallel)


def part_of(group: Group, start: int, count: int) -> Group:
    """The fold of some of a group's members."""
    members = group.members[start : start + count]
    part = repeat_of(members, group.parallel) if group.kind == "repeat" else Group("rest", members)
    part.parent = group.parent if group.kind in ("repeat", "rest") else group
    return part


def _contents(group: Group) -> str:
    kinds = [m.type_name if isinstance(m, Group) else m.op.name for m in group.members]
    return ", ".join(kinds) if len(", ".join(kinds)) <= 28 else text.count(len(group.span), "op")


def kind_of(group: Group) -> str:
    """What to call a closed group's kind. A plain container is better described by what it holds."""
    if group.kind == "step" or group.type_name == "Sequential":
        contents = _contents(group)
        return contents if group.kind == "step" or not contents.endswith("ops") else group.type_name
    return group.type_name

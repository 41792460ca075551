"""Choosing what gets a card: which groups are open, what stands beside each card, and what is left out."""

from __future__ import annotations

import bisect
import collections
import functools
import itertools
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from autograd.viz import text
from autograd.viz.diagnosis.findings import Finding
from autograd.viz.recording.graph import Graph
from autograd.viz.recording.recorder import is_parameter
from autograd.viz.recording.vertex import Vertex
from autograd.viz.scene.outline import FEWEST_REPEATS, Group, kind_of, outline, part_of, span_of

BUDGET = 60  # cards, unless the user asks for more
TALLEST = 31  # rows; opening a module that makes the drawing taller is left to the user
MOST_CARDS = 1200  # whatever the user asks for
_FEW_OPS = 24  # a model with no more is shown without folding its repeats
MOST_USES = 6  # of one card; beyond that it is redrawn at each use


class Unit(NamedTuple):
    """An op or a closed group, and the open group that it is drawn in."""

    member: Any
    frame: Group


class Side(NamedTuple):
    """The leaves or constants that share one card beside a unit."""

    vertices: tuple[Vertex, ...]
    redrawn: bool  # whether each unit that uses them has its own copy


class Folding:
    """The ways to draw one graph."""

    def __init__(self, graph: Graph, findings: Sequence[Finding], depth: int | None = None) -> None:
        self.graph = graph
        fits = len(graph.ops) + len(graph.leaves) <= BUDGET
        self.by_module = graph.model is not None or (bool(graph.models) and (not fits or depth is not None))
        with_repeats = not fits or (self.by_module and len(graph.ops) > _FEW_OPS)
        self.top = outline(graph, self.by_module, with_repeats, open_model=depth != 0)
        self.groups = list(self.top.descendants())
        self.origins = [graph.vertices[f.marked[0]] for f in findings if f.is_fault]
        self.marked = [graph.vertices[f.marked[0]] for f in findings if f.marked]
        self._origin_ops = [_first_op(origin) for origin in self.origins]
        self.sides, self._part = functools.cache(self._sides), functools.cache(part_of)

    def choose(self, depth: int | None, expand: Iterable[str]) -> set[Group]:
        """The groups to open."""
        wanted = [group for name in expand for group in self._named(name)]
        for origin in self._origin_ops:
            wanted += [g for g in self.groups if origin in g.span and g.can_open and g.kind != "repeat"]
        if depth is not None:
            wanted += [g for g in self.groups if g.can_open and g.kind != "repeat" and _level(g) < depth]
        opened = {g for group in wanted for g in group.way_in()} - {self.top}
        return opened if depth is not None else self._fill_budget(opened)

    def _named(self, name: str) -> list[Group]:
        groups = [group for group in self.groups if group.name == name]
        # A list of modules is never called itself. To open it is to unfold its members.
        inside = [g for g in self.groups if g.name.rpartition(".")[0] == name and g.kind == "module"]
        groups += [g.parent for g in inside if g.parent and (not groups or g.parent.kind == "repeat")]
        if not groups:
            known = list(dict.fromkeys(g.name for g in self.groups if g.kind == "module" and g.name))
            hint = f"the graph has {text.listing(known, 8)}" if known else "that needs model= and ag.record()"
            raise ValueError(f"expand: no module named {name!r} ran in this graph; {hint}")
        return [group if group.can_open or not group.parent else group.parent for group in groups]

    def _fill_budget(self, opened: set[Group]) -> set[Group]:
        """Open whole levels while they fit, and then one example of each kind of block."""

        def closed() -> list[Group]:
            groups = [unit.member for unit in self.units(opened) if isinstance(unit.member, Group)]
            return [group for group in groups if not group.is_layer]

        def fits(more: Iterable[Group]) -> bool:
            units = self.units(opened | set(more))
            return self.cost(units) <= BUDGET and max(self.rows(units), default=0) < TALLEST

        if not fits(()):
            return opened
        while (level := [group for group in closed() if group.kind != "repeat"]) and fits(level):
            opened.update(level)
        firsts = [group.members[0] if group.kind == "repeat" else group for group in closed()[:BUDGET]]
        examples = [group for group in firsts if isinstance(group, Group) and not group.is_layer]
        for example in sorted(examples, key=lambda group: -len(group.span)):
            kinds = {(group.type_name, kind_of(group)) for group in opened}
            if (example.type_name, kind_of(example)) not in kinds and fits([example]):
                opened.add(example)
        return opened

    def units(self, opened: Collection[Group]) -> list[Unit]:
        """The ops and closed groups, in forward order."""

        def walk(members: Sequence[Any], frame: Group) -> Iterator[Unit]:
            for member in members:
                if isinstance(member, Group) and member.kind == "repeat":
                    yield from walk_repeat(member, frame)
                elif member in opened:
                    yield from walk(member.members, member)
                else:
                    yield Unit(member, frame)

        def walk_repeat(repeat: Group, frame: Group) -> Iterator[Unit]:
            def is_shown(member: Any) -> bool:
                return member in opened or any(origin in span_of(member) for origin in self._origin_ops)

            for shown, grouped in itertools.groupby(repeat.members, is_shown):
                run = list(grouped)
                if shown or repeat in opened or len(run) < FEWEST_REPEATS - 1:
                    yield from walk(run, frame)
                elif len(run) == len(repeat.members):
                    yield Unit(repeat, frame)
                else:
                    yield Unit(self._part(repeat, repeat.members.index(run[0]), len(run)), frame)

        return list(walk(self.top.members, self.top))

    def cost(self, units: Sequence[Unit]) -> int:
        """The number of cards."""
        if len(units) > MOST_CARDS:
            return len(units)
        sides = {(side, unit if side.redrawn else None) for unit in units for side in self.sides(unit.member)}
        return len(units) + len(sides)

    def rows(self, units: Sequence[Unit]) -> list[int]:
        """For each unit, the length of the longest path that leads to it."""
        starts = [span_of(unit.member).start for unit in units]
        rows: list[int] = []
        for start, unit in zip(starts, units, strict=True):
            sources = (use.source.index for op in self.ops_of(unit.member) for use in op.inputs)
            before = {bisect.bisect(starts, index) - 1 for index in sources if index < start}
            rows.append(max((rows[at] + 1 for at in before), default=0))
        return rows

    def ops_of(self, member: Any) -> list[Vertex]:
        """The ops of a unit."""
        span = span_of(member)
        return self.graph.ops[span.start : span.stop]

    def is_weight(self, vertex: Vertex) -> bool:
        """Whether it is a parameter, which may be frozen."""
        return vertex.role == "parameter" or (vertex.role == "constant" and is_parameter(vertex.owner))

    def sources_of(self, member: Any) -> list[Vertex]:
        """The leaves and constants that a unit uses."""
        return list(
            dict.fromkeys(u.source for op in self.ops_of(member) for u in op.inputs if u.source.op is None)
        )

    def _sides(self, member: Any) -> list[Side]:
        sources, single = self.sources_of(member), isinstance(member, Vertex)
        weights = [vertex for vertex in sources if self.is_weight(vertex)]
        leaves = [vertex for vertex in sources if vertex.role == "leaf"]
        constants = [vertex for vertex in sources if vertex.constant and not self.is_weight(vertex)]
        sides = []
        if self.by_module and weights and (single or member.is_layer):
            sides.append(Side(tuple(weights), True))
        elif not self.by_module:
            leaves = weights + leaves
        if not single or self.by_module:
            constants = self._outside_inputs(constants, member)
        if len(leaves) > (8 if single else 2):
            leaves = [vertex for vertex in leaves if vertex in self.origins]  # the card counts the rest
        sides += [Side((leaf,), len(leaf.uses) > MOST_USES) for leaf in leaves]
        if len(constants) > 3:
            return [*sides, Side(tuple(constants), True)]
        return sides + [Side((constant,), not self._is_shared_input(constant)) for constant in constants]

    def _is_shared_input(self, vertex: Vertex) -> bool:
        """Whether it is the model's input and has a few uses, as when a skip connection starts there."""
        return self.by_module and 1 < len(vertex.uses) <= MOST_USES and vertex.uses[0].target.index == 0

    def _outside_inputs(self, constants: list[Vertex], member: Any) -> list[Vertex]:
        """The constants that came from the user, without a module's own buffers and masks."""
        shown, span = [], span_of(member)
        pieces = collections.defaultdict(list)  # of each of the user's tensors
        for position, vertex in enumerate(constants):
            constant = vertex.constant
            assert constant is not None
            is_cut = constant.cut and self.graph.path_of(vertex.owner) is None
            if is_cut or vertex in self.marked or self._is_shared_input(vertex):
                shown.append(vertex)
                continue
            whole = vertex if vertex.named else self.graph.constant(constant.origin or constant)
            at_an_end = (span.start == 0 and position == 0) or (
                self.graph.root.index in span and len(span) < 3
            )
            is_held = whole.owner is not None or whole.named
            if self.graph.path_of(whole.owner) is None and (is_held or at_an_end):
                pieces[whole].append(
                    vertex if vertex.named else self.graph.constant(constant.argument or constant)
                )
        # A batch is shown as it was given, and a sequence that a loop reads piece by piece is shown whole.
        shown += [parts[0] if len(set(parts)) == 1 else whole for whole, parts in pieces.items()]
        return list(dict.fromkeys(shown))

    def trimmed(self, units: list[Unit], budget: int) -> list[Unit]:
        """About `budget` cards at most: those nearest the ends and the findings."""
        if self.cost(units) <= budget:
            return units
        starts = [span_of(unit.member).start for unit in units]
        indices = [*map(_first_op, self.marked[:6]), self.graph.root.index, 0]
        centres = sorted({bisect.bisect(starts, index) - 1 for index in indices})

        def around(reach: int) -> list[Unit]:
            kept = {at + offset for at in centres for offset in range(-reach, reach + 1)}
            return _with_rest(units, kept)

        too_far = bisect.bisect(range(budget), budget, key=lambda reach: self.cost(around(reach)))
        return around(max(1, too_far - 1))


def _level(group: Group) -> int:
    return sum(outer.kind in ("module", "step") for outer in group.lineage())


def _first_op(vertex: Vertex) -> int:
    """The index of an op, or of the first op that uses a leaf."""
    return vertex.index if vertex.op else min((use.target.index for use in vertex.uses), default=0)


def _with_rest(units: list[Unit], kept: Collection[int]) -> list[Unit]:
    """The units at the `kept` places, and one fold for each stretch of the others."""
    frames = {frame for at in kept if 0 <= at < len(units) for frame in units[at].frame.lineage()}
    result: list[Unit] = []

    @functools.cache
    def nearest_drawn(frame: Group) -> Group:
        return next(outer for outer in frame.lineage() if outer in frames and outer.kind != "repeat")

    for frame, run in itertools.groupby(
        enumerate(units), lambda x: x[0] not in kept and nearest_drawn(x[1].frame)
    ):
        stretch = [unit for _, unit in run]
        if not frame or (len(stretch) == 1 and stretch[0].frame is frame):
            result += stretch
        else:
            members = list(dict.fromkeys(_outermost_within(frame, unit) for unit in stretch))
            result.append(Unit(Group("rest", members, parent=frame), frame))
    return result


def _outermost_within(frame: Group, unit: Unit) -> Any:
    between = itertools.takewhile(lambda outer: outer is not frame, unit.frame.lineage())
    return [unit.member, *(outer for outer in between if outer.kind != "repeat")][-1]

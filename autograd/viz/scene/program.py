"""A compiled program as cards: one for each kernel, in frames for its chains and its unrolled loops.

A kernel may read what many others wrote. A line is drawn only where no longer way joins the same two cards,
and each card lists all that it reads.
"""

from __future__ import annotations

import collections
import itertools
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from autograd.compiler.explanation import Kernel, Listing, in_bytes, name_of
from autograd.viz import text
from autograd.viz.scene.folding import BUDGET, MOST_CARDS
from autograd.viz.scene.outline import FEWEST_REPEATS, longest_run, next_occurrences
from autograd.viz.scene.picture import Card, Cell, Cluster, Link, Picture, Row
from autograd.viz.scene.rows import labelled

_LOOKS = {"product": "product", "library": "library", "Python": "python"}  # the others are "generated"
_LONGEST_ROW = 40  # characters


@dataclass(eq=False)
class Part:
    """Consecutive kernels: one `kernel`, a `chain`, a `step` of a loop, a `repeat`, a `rest` or a `pass`."""

    kind: str
    span: range
    members: list[Part] = field(default_factory=list)
    name: str = ""
    detail: str = ""
    signature: int = 0
    id: str = ""

    def descendants(self) -> Iterator[Part]:
        """The parts inside, each before its own."""
        for member in self.members:
            yield member
            yield from member.descendants()


def _part(kind: str, members: list[Part], name: str, detail: str = "") -> Part:
    span = range(members[0].span.start, members[-1].span.stop) if members else range(0)
    signature = hash((kind, *[x.signature for x in members]))
    while len(members) > BUDGET:  # more are folded in tens
        members = [_rest(members[at : at + 10]) for at in range(0, len(members), 10)]
    return Part(kind, span, members, name, detail, signature)


def _rest(members: list[Part]) -> Part:
    name = f"kernels {members[0].span.start + 1}–{members[-1].span.stop}"
    return _part("rest", members, name) if len(members) > 1 else members[0]


def _folded(parts: list[Part]) -> list[Part]:
    """A loop becomes its first step, and one fold of the others."""
    signatures = [part.signature for part in parts]
    following, folded, at = next_occurrences(signatures), list[Part](), 0
    while at < len(parts):
        period, length = longest_run(signatures, following, at)
        if (times := length // period) < FEWEST_REPEATS:
            folded.append(parts[at])
            at += 1
            continue
        steps = [parts[start : start + period] for start in range(at, at + times * period, period)]
        if period == 1:
            folded.append(_part("repeat", [step[0] for step in steps], "", f"×{times:,}"))
        else:
            first, *others = [_part("step", _folded(step), f"step {k}") for k, step in enumerate(steps, 1)]
            folded += first, _part("repeat", others, f"steps 2–{times}", f"×{times - 1:,}")
        at += times * period
    return folded


def _counters_last(listings: Sequence[Listing]) -> list[Listing]:
    """An optimizer counts each parameter's steps in a kernel that no other needs. Together, those fold."""
    kernels = [x for listing in listings for x in listing.kernels]
    needed = {source for x in kernels for source in x.sources}

    def is_counter(i: int) -> bool:
        x = kernels[i]
        return x.elements == 1 and i not in needed and not x.sources and x.inputs == x.changes != ()

    ends = itertools.accumulate([len(x.kernels) for x in listings], initial=0)
    orders = [sorted(range(*span), key=is_counter) for span in itertools.pairwise(ends)]
    places = {i: place for place, i in enumerate(itertools.chain(*orders))}
    moved = [x._replace(sources=tuple(places[i] for i in x.sources)) for x in kernels]
    return [x._replace(kernels=[moved[i] for i in order]) for x, order in zip(listings, orders, strict=True)]


def _necessary(sources: Sequence[Collection[int]]) -> list[list[int]]:
    """Each node's sources, without those that it also reaches through another."""
    behind: list[int] = []  # each node's ancestors, a bit for each
    kept: list[list[int]] = []
    for own in sources:
        reached = 0
        kept.append([])
        for source in sorted(own, reverse=True):
            if not reached >> source & 1:
                kept[-1].append(source)
                reached |= behind[source] | 1 << source
        behind.append(reached)
    return kept


class ProgramSheet:
    """The parts of some programs as a tree, and the pictures of it.

    Attributes:
        kernels: of all the programs, numbered through.
        opened: the parts that the first picture shows as frames.
    """

    def __init__(self, listings: Sequence[Listing], depth: int | None, title: str | None) -> None:
        self.kernels: list[Kernel] = []
        listings = _counters_last(listings)
        passes = [_part("pass", self._parts_of(listing), listing.title) for listing in listings]
        self.top = passes[0] if len(passes) == 1 else _part("pass", [x for x in passes if x.members], "")
        for number, part in enumerate(self.top.descendants()):
            part.id = f"n{number}"
        self.opened = self._choose(depth)
        self.title = title or f"{listings[0].title}, compiled"
        arena = max(x.arena_bytes for x in listings)
        has_derivatives = any("∇" in name_of([x], len(x.ops) + 1) for x in self.kernels)
        self.subtitle = text.join(
            text.DOT,
            text.count(len(self.kernels), "kernel"),
            text.count(sum(x.launches for x in listings), "launch", "launches"),
            f"{in_bytes(arena)} for intermediate results" if arena else "",
            "∇ marks a derivative" if has_derivatives else "",
        )

    def _parts_of(self, listing: Listing) -> list[Part]:
        first, parts = len(self.kernels), []
        self.kernels += listing.kernels
        for _, launch in itertools.groupby(enumerate(listing.kernels, first), lambda pair: pair[1].launch):
            own = [
                Part("kernel", range(i, i + 1), signature=hash((x.kind, x.ops, x.elements)))
                for i, x in launch
            ]
            kernel = self.kernels[own[0].span.start]
            tasks = f"one launch, in {text.count(kernel.tasks, 'task')}"
            parts.append(_part("chain", _folded(own), kernel.together, tasks) if len(own) > 1 else own[0])
        return _folded(parts)

    def _choose(self, depth: int | None) -> list[Part]:
        """Open level after level, as far as there is room. Repeats stay closed unless `depth` says so."""
        opened, level, cards = list[Part](), self.top.members, len(self.top.members)
        for _ in itertools.count() if depth is None else range(depth):
            first = len(opened)
            for part in level:
                is_wanted = part.members and (depth is not None or part.kind != "repeat")
                if is_wanted and cards + len(part.members) <= (BUDGET if depth is None else MOST_CARDS):
                    opened.append(part)
                    cards += len(part.members) - 1
            if not (level := [member for part in opened[first:] for member in part.members]):
                break
        return opened

    def picture(self) -> Picture:
        """The first picture."""
        picture, shown = Picture(self.title, self.subtitle, False, None), list[Part]()

        def add(members: list[Part], frame: Part) -> None:
            for part in members:
                if part in self.opened and part.kind == "rest":  # only a browser needs its frame, to close it
                    add(part.members, frame)
                elif part in self.opened:
                    picture.clusters.append(self._frame(part, frame))
                    add(part.members, part)
                else:
                    shown.append(part)
                    picture.cards.append(self._card(part, frame))

        add(self.top.members, self.top)
        place = [at for at, part in enumerate(shown) for _ in part.span]
        sources = [
            {place[source] for i in part.span for source in self.kernels[i].sources} - {at}
            for at, part in enumerate(shown)
        ]
        for head, tails in zip(shown, _necessary(sources), strict=True):
            picture.links += [Link(shown[tail].id, head.id, "forward") for tail in tails]
        return picture

    def atlas(self) -> Picture:
        """Every card and frame, and a link for each pair of cards that can be seen together."""
        picture = Picture(self.title, self.subtitle, False, None)
        lineages: list[list[Part]] = [[] for _ in self.kernels]
        for frame in self.top, *self.top.descendants():
            for part in frame.members:
                picture.cards.append(self._card(part, frame))
                picture.clusters += [self._frame(part, frame)] if part.members else []
                for i in part.span:
                    lineages[i].append(part)
        pairs = {
            (tail.id, head.id): None
            for target, sources in enumerate(_necessary([x.sources for x in self.kernels]))
            for source in sources
            for tail, head in itertools.product(lineages[source], lineages[target])
            if target not in tail.span and source not in head.span
        }
        picture.links = [Link(tail, head, "forward") for tail, head in pairs]
        return picture

    def details(self, index: int) -> dict[str, Any]:
        """What the page's panel says about a kernel, and what its search finds."""
        kernel = self.kernels[index]
        facts = {
            "kernel": f"#{index + 1}, {kernel.kind}",
            "ops": ", ".join(kernel.ops),
            "primitives": f"{kernel.steps:,}",
            "elements": f"{kernel.elements:,}",
            "multiply-adds": f"{kernel.multiply_adds:,}" if kernel.multiply_adds else "",
            "tasks": f"{kernel.tasks:,}",
            **{label: ", ".join(names) for label, names in _traffic(kernel).items()},
        }
        found_by = {"op": facts["kernel"], "path": "", "sources": [(*kernel.inputs, *kernel.changes)]}
        name = text.shorten(name_of([kernel], 4))
        return {"name": name, "facts": [pair for pair in facts.items() if pair[1]], "home": index, **found_by}

    def _frame(self, part: Part, parent: Part) -> Cluster:
        return Cluster(part.id, text.shorten(self._name(part)), part.detail, parent.id, part)

    def _name(self, part: Part) -> str:
        return part.name or name_of([self.kernels[i] for i in part.span], 4)

    def _card(self, part: Part, parent: Part) -> Card:
        kernels = self.kernels[part.span.start : part.span.stop]
        card = Card("rest", id=part.id, cluster=parent.id, span=part.span)
        if part.members:
            card.name, card.detail = text.shorten(f"▸ {self._name(part)}"), part.detail
            card.rows = [labelled("kernels", f"{part.span.start + 1}–{part.span.stop}")]
            card.rows += [_words("ops", name_of(kernels, 5))] if part.name else []
            return card
        [kernel] = kernels
        card.kind, card.vertices = _LOOKS.get(kernel.kind, "generated"), [part.span.start]
        card.name, card.detail = text.shorten(self._name(part)), f"#{part.span.stop} {kernel.kind}"
        tasks = (
            [Cell(text.count(kernel.tasks, "task"))] if kernel.tasks > 1 and parent.kind != "chain" else []
        )
        card.rows = [labelled("size", f"{kernel.elements:,}", right=tasks)]
        card.rows += [_words(label, _few(names)) for label, names in _traffic(kernel).items() if names]
        return card


def _traffic(kernel: Kernel) -> dict[str, list[str]]:
    """What a kernel reads, and which tensors from outside it changes."""
    read = [f"#{i + 1}" for i in kernel.sources] + [x for x in kernel.inputs if x not in kernel.changes]
    return {"reads": read, "changes": list(kernel.changes)}


def _few(names: Iterable[str]) -> str:
    left, shown = collections.deque(names), list[str]()
    while left and (not shown or len(", ".join([*shown, left[0]])) <= _LONGEST_ROW - 10):
        shown.append(text.shorten(left.popleft(), _LONGEST_ROW))
    return ", ".join(shown) + f" and {len(left):,} more" * bool(left)


def _words(label: str, words: str) -> Row:
    return labelled(label, text.shorten(words), "words")

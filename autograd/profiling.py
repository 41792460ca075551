"""`profile`: where a model's time and memory go, by op and shape, forward and backward."""

from __future__ import annotations

import contextlib
import dataclasses
import json
import math
import os
import threading
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from autograd.console import printable
from autograd.core.facts import Shape
from autograd.core.modes import Observer, observing
from autograd.core.node import Listener


class Event(NamedTuple):
    """One run of one op, of its derivative rules, or of a launch of a compiled program."""

    op: str
    phase: str  # "forward", "backward" or "compiled"
    shapes: tuple[Shape, ...]  # of the op's inputs; for a launch, the elements of its largest loop
    start: float  # in seconds since the profile began
    duration: float
    seconds: float  # the duration, less that of the ops that ran inside
    flops: int  # 0 for all but convolutions and matrix products
    bytes: int  # of the arrays that it made


@dataclasses.dataclass
class Row:
    """The events of one op, phase and shape, added up."""

    op: str
    phase: str
    shapes: tuple[Shape, ...]
    calls: int = 0
    seconds: float = 0.0
    flops: int = 0
    bytes: int = 0


class Profile(Observer):
    """What `ag.profile()` measured. It prints as a table."""

    wants_ops = False

    def __init__(self) -> None:
        self.events: list[Event] = []
        self.seconds = 0.0  # of the whole block, once it has ended
        self._began, self._thread = time.perf_counter(), threading.get_ident()
        self._running: list[tuple[Any, float, float]] = []  # (what, its start, `_counted` at its start)
        self._counted = 0.0

    def finished(self) -> None:
        self.seconds = time.perf_counter() - self._began

    def rows(self) -> list[Row]:
        """The totals by op, phase and shape, slowest first."""
        rows: dict[tuple[Any, ...], Row] = {}
        for event in self.events:
            row = rows.setdefault(event[:3], Row(*event[:3]))
            row.calls += 1
            row.seconds += event.seconds
            row.flops += event.flops
            row.bytes += event.bytes
        return sorted(rows.values(), key=lambda row: -row.seconds)

    def table(self, limit: int | None = 20) -> str:
        """The slowest `limit` rows as text, then the rest and the time outside ops, so that it adds up."""
        rows, whole = self.rows(), self.seconds or time.perf_counter() - self._began
        shown, rest = rows[:limit], rows[len(rows[:limit]) :]
        lines = [("op", "pass", "input shapes", "calls", "ms", "%", "GFLOP/s", "MB made")]

        def add(labels: tuple[str, str, str], calls: int, seconds: float, flops: int, size: int) -> None:
            speed = f"{flops / seconds / 1e9:.1f}" if flops and seconds else ""
            times = f"{seconds * 1e3:.3f}", f"{100 * seconds / whole:.1f}"
            lines.append((*labels, str(calls or ""), *times, speed, f"{size / 1e6:.2f}" if size else ""))

        for row in shown:
            add((row.op, row.phase, _describe(row.shapes)), row.calls, row.seconds, row.flops, row.bytes)
        if rest:
            calls, size = sum(row.calls for row in rest), sum(row.bytes for row in rest)
            add((f"{len(rest)} more", "", ""), calls, sum(row.seconds for row in rest), 0, size)
        add(("outside ops", "", "Python"), 0, whole - self._counted, 0, 0)
        add(
            ("total", "", ""), len(self.events), whole, sum(r.flops for r in rows), sum(r.bytes for r in rows)
        )
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        formats = [f"{'<' if i < 3 else '>'}{width}" for i, width in enumerate(widths)]
        return printable("\n".join("  ".join(map(format, line, formats)).rstrip() for line in lines))

    def __repr__(self) -> str:
        return self.table()

    def export_chrome_trace(self, path: str | os.PathLike[str]) -> None:
        """Write the events as a JSON trace, which Perfetto and Chrome's tracing page open."""
        trace = [
            {
                "name": event.op,
                "cat": event.phase,
                "ph": "X",
                "ts": event.start * 1e6,
                "dur": event.duration * 1e6,
                "pid": os.getpid(),
                "tid": 0,
                "args": {"shapes": _describe(event.shapes), "flops": event.flops, "bytes": event.bytes},
            }
            for event in self.events
        ]
        Path(path).write_text(json.dumps({"traceEvents": trace, "displayTimeUnit": "ms"}))

    def before(self, op: Any) -> None:
        self._running.append((op, time.perf_counter(), self._counted))

    def after(self, op: Any, inputs: tuple, settings: dict[str, Any], outputs: tuple, node: Any) -> None:
        shapes = tuple(getattr(x, "shape", ()) for x in inputs if x is not None)
        count = op.facts.multiply_adds
        flops = 2 * count(shapes, outputs[0].shape) if count else 0
        made = [] if op.view or settings.get("in_place") else outputs
        self._finish(op, (op.name, "forward", shapes), flops, made)
        if node is not None:
            node.listeners += (_BackwardTimer(self, shapes, flops),)

    def launched(self, ops: str, elements: int, multiply_adds: int, start: float, seconds: float) -> None:
        self._counted += seconds
        labels = ops, "compiled", ((elements,),)
        self.events.append(Event(*labels, start - self._began, seconds, seconds, 2 * multiply_adds, 0))

    def _finish(self, what: Any, labels: tuple[str, str, tuple[Shape, ...]], flops: int, made: Any) -> None:
        now = time.perf_counter()
        started, start, counted = self._running.pop()
        while started is not what:  # an op that raised, or a node whose rules were not needed
            started, start, counted = self._running.pop()
        seconds = now - start - (self._counted - counted)
        self._counted += seconds
        size = sum(math.prod(x.shape) * x.dtype.itemsize for x in made)
        self.events.append(Event(*labels, start - self._began, now - start, seconds, flops, size))

    def _is_measuring(self) -> bool:
        return not self.seconds and threading.get_ident() == self._thread


class _BackwardTimer(Listener):
    def __init__(self, owner: Profile, shapes: tuple[Shape, ...], flops: int) -> None:
        self.owner, self.shapes, self.flops = owner, shapes, flops

    def settled(self, node: Any, grad: Any) -> None:
        if self.owner._is_measuring():
            self.owner.before(self)
            self.events_before = len(self.owner.events)

    def sent(self, node: Any, contributions: Sequence[Any]) -> None:
        if self.owner._is_measuring():
            # With create_graph the rules' ops are events of their own, and have counted their work.
            plain = len(self.owner.events) == self.events_before
            flops = plain * self.flops * sum(part is not None for part in contributions[:2])
            made = {id(part): part for part in contributions if type(part) is np.ndarray}.values()
            self.owner._finish(self, (node.op.name, "backward", self.shapes), flops, made)


def _describe(shapes: Sequence[Shape]) -> str:
    return " ".join("[" + "×".join(map(str, shape)) + "]" for shape in shapes[:3]) + " …" * (len(shapes) > 3)


def profile() -> contextlib.AbstractContextManager[Profile]:
    """Measure the time, arithmetic and memory of each op that this thread runs, forward and backward.

    Run the code once beforehand, or the first call of each kernel includes loading or compiling it.
    A compiled function is measured by its launches, each named after the ops that it fuses.
    """
    return observing(Profile)

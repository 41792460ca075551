"""Traces of one call at several sizes of its free axes. What differs between them depends on those sizes."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from autograd._tensor import Tensor
from autograd.core import array_of, wrap
from autograd.onnx.arguments import Axis
from autograd.onnx.errors import ExportError
from autograd.onnx.tracing import Trace
from autograd.onnx.watching import COMPARISONS, ESCAPE, watching_len

ENOUGH = 4  # sizes of an axis beside the example's. No formula that is fitted has more than two numbers
_FAR = 1031, 131  # the first of these that costs at most
_AFFORDABLE = 1 << 23  # elements in all results


Sizes = dict[Axis, int]


class Probes:
    """`traces` holds the one at the usual sizes first. `singles` are those in which an axis has size 1."""

    def __init__(
        self, function: Callable[..., Sequence[Tensor]], examples: Sequence[Tensor], axes: list[Axis]
    ) -> None:
        self.function, self.examples, self.axes = function, examples, list(axes)
        self.traces: list[Trace] = []
        self.singles: list[Trace] = []
        self.refusal = ""  # why the latest probe was of no use
        self.forks: set[str] = set()  # the lines at which some size takes another way
        self._users_of_len: dict[int, dict[str, Any]] = {}
        if not axes:  # a second call shows what changes from call to call
            self.traces = [Trace(function, examples, watches=False) for _ in range(2)]
            return
        if (first := self._probe({})) is None:
            raise ExportError(f"cannot leave {', '.join(axis.name for axis in axes)} free: {self.refusal}")
        self.traces.append(first)
        found: dict[Axis, list[int]] = {}
        while waiting := [axis for axis in self.axes if axis not in found]:
            found[waiting[0]] = self._sizes_of(waiting[0], waiting[1:])
        for turn in range(2 * (len(found) > 1)):
            self._keep(
                {axis: sizes[(i + turn) % len(sizes)] for i, (axis, sizes) in enumerate(found.items())}
            )
        self._probe_singles()

    def inputs_at(self, sizes: Sequence[Sequence[int]]) -> list[Tensor]:
        """The examples, repeated or cut to these shapes. So an index stays one that the model takes."""
        return [
            wrap(
                np.array(
                    array_of(x)[
                        np.ix_(
                            *[np.arange(new) % max(old, 1) for old, new in zip(x.shape, shape, strict=True)]
                        )
                    ]
                )
            )
            for x, shape in zip(self.examples, sizes, strict=True)
        ]

    def size_in(self, trace: Trace, axis: Axis) -> int:
        """The size of an axis in a trace."""
        input, dim = axis.places[0]
        return trace.inputs[input].shape[dim]

    def _sizes_of(self, axis: Axis, others: list[Axis]) -> list[int]:
        """Probe an axis. If it cannot change alone, it takes along the fewest others that it must."""
        alike = [other for other in others if other.usual == axis.usual]
        groups = itertools.chain(
            *[itertools.combinations(alike, n) for n in (*range(min(len(alike), 3)), len(alike))]
        )
        refusal = ""
        for group in groups:
            if sizes := self._vary([axis, *group]):
                for other in group:
                    axis.places += other.places
                    self.axes.remove(other)
                return sizes
            refusal = refusal or self.refusal
        raise ExportError(f"cannot leave {axis.name} free: {refusal or 'its range is too narrow'}")

    def _vary(self, group: list[Axis]) -> list[int]:
        usual, start, sizes = group[0].usual, len(self.traces), []

        def attempt(size: int) -> None:
            is_new = size > 1 and size != usual and size not in sizes
            if (
                is_new
                and all(x.least <= size <= x.most for x in group)
                and self._keep(dict.fromkeys(group, size))
            ):
                sizes.append(size)

        steps = [sign * step for step in (8, 16, 32) for sign in (1, -1)]
        near = [usual + step for step in (1, 2, 3, usual + 3, -1, -2, -3, usual, -usual // 2, *steps)]
        for size in [*near, *[usual * factor for factor in (3, 4, 5)], 3, 5]:
            if len(sizes) < ENOUGH:
                attempt(size)
        if len(sizes) < min(ENOUGH, group[0].most - max(group[0].least, 2)):
            del self.traces[start:]
            return []
        first, other = self.traces[0], self.traces[-1]
        power = 1 + (
            abs(math.log((other.elements + 1) / (first.elements + 1)))
            > 1.001 * abs(math.log(sizes[-1] / usual))
        )
        far = [size for size in _FAR if first.elements * (size / usual) ** power <= _AFFORDABLE][:1]
        if group[0].most < math.inf and any(event.function is ESCAPE for event in first.events):
            far.append(int(group[0].most))
        for size in max(2, group[0].least), *far:
            attempt(size)
        return sizes

    def _probe_singles(self) -> None:
        example = {axis: axis.example for axis in self.axes}
        wanted = [{axis: 1} for axis in self.axes if axis.least <= 1]
        for sizes in [*wanted, *[example] * (sum(size == 1 for size in example.values()) > 1)]:
            if (trace := self._probe(sizes)) is not None:
                self.singles.append(trace)
            elif all(sizes.get(axis, axis.usual) == axis.example for axis in self.axes):
                raise ExportError(f"the example is a special case: {self.refusal}. Export with a larger one")

    def _keep(self, sizes: Sizes) -> bool:
        trace = self._probe(sizes)
        self.traces += [trace] if trace else []
        return trace is not None

    def _trace(self, shapes: Sequence[Sequence[int]]) -> Trace:
        with watching_len(self._users_of_len.values()):
            trace = Trace(self.function, self.inputs_at(shapes), watches=True)
        if trace.users_of_len.keys() <= self._users_of_len.keys():
            return trace
        self._users_of_len |= trace.users_of_len
        return self._trace(shapes)

    def _probe(self, sizes: Sizes) -> Trace | None:
        """None if the call fails at these sizes, or takes another way, which the model will refuse."""
        shapes = [list(x.shape) for x in self.examples]
        for axis in self.axes:
            for input, dim in axis.places:
                shapes[input][dim] = sizes.get(axis, axis.usual)
        where = f"for inputs of shape {', '.join(str(tuple(shape)) for shape in shapes)}"
        try:
            trace = self._trace(shapes)
        except ExportError:
            raise
        except Exception as error:
            self.refusal = f"{where}, the call raises {type(error).__name__}: {error}"
            return None
        for usual, event in itertools.zip_longest(
            self.traces[0].events if self.traces else trace.events, trace.events
        ):
            if usual is None or event is None or (usual.function, usual.line) != (event.function, event.line):
                raise ExportError(
                    f"{where}, the call takes another way at {(usual or event).line}. A Python loop over a "
                    "free axis cannot be exported: use an op over all of it, or leave that axis fixed"
                )
            if event.function in COMPARISONS and event.result != usual.result:
                self.refusal = f"{where}, the call takes another way at {event.line}"
                self.forks.add(event.line)
                return None
        return trace

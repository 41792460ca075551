"""Running a program one launch at a time, so that a profile can time each."""

from __future__ import annotations

import functools
import itertools
import time
from collections.abc import Callable, Mapping
from typing import Any

from autograd.compiler.explanation import kernels_of, name_of
from autograd.compiler.program import Program
from autograd.core.modes import state
from autograd.kernels.codegen.trace import Buffer
from autograd.kernels.runtime import launches


def timed(run: Callable[..., int], operands: tuple[Any, ...], ops: str, size: int, multiply_adds: int) -> int:
    """Make a launch, and tell the observers how long it took."""
    start = time.perf_counter()
    has_stopped = run(*operands)
    seconds = time.perf_counter() - start
    for observer in state.observers:
        observer.launched(ops, size, multiply_adds, start, seconds)
    return has_stopped


class Timed:
    """What `program.run` does, for a thread that has observers."""

    def __init__(self, program: Program, labels: Mapping[Buffer, str]) -> None:
        self._program, self._labels = program, labels

    @functools.cached_property
    def _launches(self) -> list[tuple[Callable[..., int], str, int, int]]:
        kernels = kernels_of(self._program, self._labels, {})
        together = [list(same) for _, same in itertools.groupby(kernels, lambda x: x.launch)]
        return [
            (
                step if callable(step) else launches.sequence([step]),
                name_of(own, 4),
                max(x.elements for x in own),
                sum(x.multiply_adds for x in own),
            )
            for step, own in zip(self._program.steps, together, strict=True)
        ]

    def __call__(self, *operands: Any) -> int:
        return any(timed(run, operands, ops, size, work) for run, ops, size, work in self._launches)

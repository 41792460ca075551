"""Time a case: each entrant in a process of its own, results compared first, then turns in rotation."""

import statistics
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from benchmarks.peers import INDUCTOR, OURS, Job
from benchmarks.worker import BenchmarkError, Crash, Worker

MOST_ROUNDS = 15
LEAST_PATIENCE, PATIENCE_RATIO = 60, 50  # a peer gets these seconds, plus so many times our own set-up


class Entrant(NamedTuple):
    """One way to do a case's work. `build` is pickled, and called in the worker."""

    label: str
    peer: str
    build: Callable[[], Job]
    copies: int = 1  # processes that run the job at the same time


class Goal(NamedTuple):
    """Bounds on an entrant's "time", "memory" or "steady_memory", as a multiple of the first entrant's."""

    label: str
    least: float = 0
    most: float = float("inf")
    quantity: str = "time"
    adds: bool = False  # the bounds are on the difference instead


@dataclass
class Case:
    """A row of the report. Ratios are to the first entrant."""

    name: str
    entrants: Sequence[Entrant]
    seconds: float = 1.5  # for each entrant, unless the user says otherwise
    least_rounds: int = 5
    least_turn: float = 0  # in seconds
    flops: int = 0
    tolerance: float | None = 1e-4  # for the difference between results; None where they should differ
    measures_memory: bool = False  # takes new processes
    times_first_result: bool = False  # so does this
    rated: Sequence[str] = ()  # the entrants that get a ratio to the fastest of the others
    group: str = ""  # the rows of one group get a geometric mean
    goals: Sequence[Goal] = ()
    unit: str = ""  # what a run makes one of, if the table should say how many that is in a second
    elements: int = 0  # a case with a size is one line of a ranking, and has no table of its own


@dataclass
class Measurement:
    """The mean seconds of a run in each turn, and the peak memory of the whole process."""

    samples: list[float] = field(default_factory=list)
    memory: int | None = None
    steady_memory: int | None = None  # the peak of a late run
    traffic: int = 0
    flops: int = 0
    first_seconds: float | None = None

    @property
    def time(self) -> float:
        """The median."""
        return statistics.median(self.samples)

    @property
    def spread(self) -> float:
        """Half the distance between the quartiles, as a fraction of the median."""
        return float(np.ptp(np.percentile(self.samples, [25, 75]))) / 2 / self.time


def check_agreement(ours: Sequence[np.ndarray], theirs: Sequence[np.ndarray], tolerance: float) -> None:
    """Raise unless each pair of results is close. One that is all rounding noise is judged by the others."""
    if [array.shape for array in ours] != [array.shape for array in theirs]:
        raise BenchmarkError("the results have different shapes")
    sizes = [float(np.sqrt(np.mean(array**2))) for array in theirs]
    for index, (a, b, size) in enumerate(zip(ours, theirs, sizes, strict=True)):
        error = np.sqrt(np.mean((a - b) ** 2)) / max(size, 0.01 * statistics.median(sizes), 1e-30)
        if not error <= tolerance:
            raise BenchmarkError(f"result {index} differs by {error:.1e}, more than {tolerance:g}")


class Harness:
    """Keeps the workers from case to case, since importing a peer takes seconds."""

    def __init__(self, threads: int) -> None:
        self.threads = threads
        self.patience: float | None = None  # with a peer, in the present case
        self.workers: dict[tuple[str, int], Worker] = {}

    def close(self) -> None:
        """End all workers."""
        while self.workers:
            self.workers.popitem()[1].close()

    def _prepare(self, entrant: Entrant, copy: int, fresh: bool) -> Sequence[np.ndarray]:
        key = entrant.label, copy
        if key not in self.workers:
            self.workers[key] = Worker(entrant.label, self.threads, entrant.peer == OURS)
        # `torch.compile` can take minutes, and leaving it out would flatter us.
        self.workers[key].patience = None if entrant.peer in (OURS, INDUCTOR) else self.patience
        start, results = time.perf_counter(), self.workers[key].ask("prepare", entrant.build)
        if entrant.peer == OURS:
            self.patience = LEAST_PATIENCE + PATIENCE_RATIO * (time.perf_counter() - start)
        if fresh and self.workers[key].ask("has_compiled"):  # the compiler's memory is not the job's
            self.workers.pop(key).close()
            return self._prepare(entrant, copy, False)
        return results

    def _turn(self, entrant: Entrant, seconds: float) -> float:
        workers = [self.workers[entrant.label, copy] for copy in range(entrant.copies)]
        for worker in workers:
            worker.send("time", seconds)
        return max(worker.receive() for worker in workers)

    def measure(self, case: Case) -> tuple[dict[str, Measurement], list[str]]:
        """Check and time a case's entrants. A peer that crashes or hangs is left out, and listed."""
        try:
            return self._measure(case), []
        except Crash as crash:
            self.close()
            others = [e for e in case.entrants if e.label != crash.label or e.peer == OURS]
            if len(others) == len(case.entrants):
                raise BenchmarkError(f"{case.name}: {crash}") from None
            found, crashes = self.measure(replace(case, entrants=others))
            return found, [str(crash), *crashes]

    def check(self, case: Case) -> None:
        """Build each entrant's job, which runs it once, and compare the results."""
        if fresh := case.measures_memory or case.times_first_result:
            self.close()
        expected = self.patience = None
        for entrant in case.entrants:
            try:
                results = [self._prepare(entrant, copy, fresh) for copy in range(entrant.copies)][0]
                expected = results if expected is None else expected
                if case.tolerance is not None and not (entrant.peer == OURS and not results):
                    check_agreement(expected, results, case.tolerance)
            except BenchmarkError as error:
                raise BenchmarkError(f"{case.name}, {entrant.label}: {error}") from None

    def _measure(self, case: Case) -> dict[str, Measurement]:
        self.check(case)
        found = {e.label: Measurement(**self.workers[e.label, 0].ask("facts")) for e in case.entrants}
        turn = max(case.least_turn, case.seconds / MOST_ROUNDS)
        deadline = time.perf_counter() + case.seconds * len(found)
        for done in range(MOST_ROUNDS):
            if done >= case.least_rounds and time.perf_counter() > deadline:
                break
            for entrant in case.entrants:
                found[entrant.label].samples.append(self._turn(entrant, turn))
        for label in found if case.measures_memory else ():
            found[label].memory = self.workers[label, 0].ask("peak_bytes")
            found[label].steady_memory = self.workers[label, 0].ask("steady_bytes")
        return found

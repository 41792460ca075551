"""`scan`: a formula applied along a sequence, with its kernels generated once and repeated natively.

Examples do not depend on each other, so a thread takes its own rows through all the steps, and waits for no
other. If the constants are large, or the rows too few and a step long, the threads share each step instead.
"""

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from llvmlite import ir

from autograd.kernels.codegen.loops import task_function
from autograd.kernels.codegen.programs import Program
from autograd.kernels.codegen.symbols import Symbol
from autograd.kernels.codegen.trace import Trace, Untraceable
from autograd.kernels.copies import copy
from autograd.kernels.dispatch import Dispatcher, Plan
from autograd.kernels.runtime import buffers
from autograd.kernels.runtime.launches import TASK_FUNCTION, Launch, word_at
from autograd.kernels.runtime.machine_code import address_of
from autograd.kernels.runtime.recorded import replayable
from autograd.kernels.runtime.threads import get_num_threads
from autograd.kernels.vectors.emit import WORD, emit_loop

Array = np.ndarray
Step = Callable[..., Sequence[Sequence[Any]]]

_PANEL_BYTES = 128
_FEWEST_ROWS, _MOST_ROWS = 8, 48  # of a task: enough to fill a tile, and few enough to stay in the cache
_LONG_STEP = 1 << 17  # constants, each read in every step
_FITS_A_CACHE = 3 << 19  # bytes of constants that each thread can afford to read whole


@Dispatcher
def panels(matrix: Array, *, rows: int) -> Array:
    """A matrix in strips of a few columns, each in one piece of memory: (strips, depth, width).

    For a product with few `rows` they are wider, so that enough sums are under way at once.
    """
    depth, columns = matrix.shape
    width = min(columns, _PANEL_BYTES * (1 + (rows < _FEWEST_ROWS)) // matrix.itemsize)
    whole, rest = divmod(columns, width)
    out = np.empty_like(matrix, order="C", shape=(whole + (rest > 0), depth, width))
    out[:whole] = matrix[:, : whole * width].reshape(depth, whole, width).transpose(1, 0, 2)
    if rest:
        out[-1, :, :rest], out[-1, :, rest:] = matrix[:, -rest:], 0
    return out


def times_panels(rows: Any, strips: Any, columns: int) -> Any:
    """`rows @ matrix`, for the `panels` of a matrix with that many columns."""
    return (rows @ strips).transpose(1, 0, 2).reshape(len(rows), len(strips) * strips.shape[2])[:, :columns]


def _at(index: Any, sequences: Sequence[Any]) -> list[Any]:
    return [x if x is None else x[index] for x in sequences]


def _loop(*operands: Any, step: Step, carried: int, stepped: int, reverse: bool) -> list[Array]:
    """Apply `step(*state, *inputs, *constants)` for each time of the sequences, and keep all its results.

    The operands are `carried` arrays of state (batch, size), `stepped` sequences (time, batch, size), and
    constants. Any sequence but the first may be None. Each result of `step` is a list of parts, to be joined
    side by side. The first results are the next state, and their history begins with the given one.
    """
    state, sequences, constants = (
        operands[:carried],
        operands[carried:][:stepped],
        operands[carried + stepped :],
    )
    way, histories = -1 if reverse else 1, []
    for t in range(len(sequences[0]))[::way]:
        histories.append([np.concatenate(parts, 1) for parts in step(*state, *_at(t, sequences), *constants)])
        state = tuple(histories[-1][:carried])
    starts = itertools.chain([[first] for first in operands[:carried]], itertools.repeat([]))
    return [
        np.stack([*start, *rest][::way])
        for start, rest in zip(starts, zip(*histories, strict=True), strict=False)
    ]


def _emit_repeat(name: str, _: None) -> ir.Module:
    """Each task runs its own launches for every step, and moves the operands on between steps.

    The words: the steps, the operands, each operand's bytes per step, and where each task's words are. Those
    are each operand's start, and a number of launches, each with its function, its tasks and its words.
    """
    builder, words, bases = task_function(name)

    def read(address: ir.Value, index: ir.Value | int) -> ir.Value:
        return builder.load(word_at(builder, address, index))

    def after(address: ir.Value, count: ir.Value | int) -> ir.Value:
        return builder.ptrtoint(word_at(builder, address, count), WORD)

    steps, count, strides = read(words, 0), read(words, 1), after(words, 2)
    moved, frame = (builder.ptrtoint(builder.alloca(WORD, size), WORD) for size in (count, 2))
    builder.store(moved, word_at(builder, frame, 1))
    with emit_loop(builder, *builder.function.args[1:3]) as task, emit_loop(builder, WORD(0), steps) as t:
        starts = after(words, read(after(strides, count), task))
        with emit_loop(builder, WORD(0), count) as i:
            offset = builder.add(read(starts, i), builder.mul(t, read(strides, i)))
            builder.store(builder.add(read(bases, i), offset), word_at(builder, moved, i))
        listed = after(starts, count)
        with emit_loop(builder, WORD(0), builder.mul(read(listed, 0), WORD(3)), 3) as i:
            function, tasks, own = (read(after(listed, i), field) for field in (1, 2, 3))
            builder.store(after(words, own), word_at(builder, frame))
            builder.call(
                builder.inttoptr(function, TASK_FUNCTION.as_pointer()), [frame, WORD(0), tasks, WORD(0)]
            )
    builder.ret_void()
    return builder.module


def _repeated(steps: int, strides: list[int], tasks: list[tuple[list[int], list[Launch]]]) -> Launch:
    words = [steps, len(strides), *strides, *[0] * len(tasks)]
    for task, (starts, own) in enumerate(tasks):
        entries: list[int] = []
        for launch in own:
            entries += launch.function, launch.tasks, len(words)
            words += launch.words
        words[2 + len(strides) + task] = len(words)
        words += *starts, len(own), *entries
    return Launch(address_of(_emit_repeat), len(tasks), words)


class _Scan:
    """The plan of `_loop`. A step reads views of the histories, and writes each part to one of its own."""

    def __init__(
        self, operands: Sequence[Any], step: Step, carried: int, stepped: int, reverse: bool
    ) -> None:
        self.step, self.carried, self.given, self.way = step, carried, carried + stepped, -1 if reverse else 1
        self.steps, self.batch = operands[carried].shape[:2]
        first = *operands[:carried], *_at(0, operands[carried : self.given]), *operands[self.given :]
        trace = Trace()
        results = step(*[x if x is None else Symbol.of(trace, x, slot) for slot, x in enumerate(first)])
        self.cuts = [list(itertools.accumulate([0, *[part.shape[1] for part in parts]])) for parts in results]
        self.shapes = [(self.steps + (i < carried), self.batch, cuts[-1]) for i, cuts in enumerate(self.cuts)]
        self.dtype, self.constants = results[0][0].dtype, len(operands) - self.given
        self.runs: dict[int, Callable[..., Any]] = {}  # by the number of threads

    def write(self, *operands: Any) -> None:
        """One step, on the sequences at one time and then the constants."""
        end = len(operands) - self.constants
        results = self.step(*operands[: self.given], *operands[end:])
        for target, part in zip(operands[self.given : end], itertools.chain(*results), strict=True):
            target[...] = part

    def step_by_step(self, run: Callable[..., int], room: int, *operands: Any) -> None:
        """Each launch of each step is a job for all the threads."""
        end, scratch = len(operands) - self.constants, buffers.empty(room, np.uint8)
        for t in range(self.steps):
            run(*_at(t, operands[:end]), *operands[end:], scratch)

    def prepare(self, sequences: list[Any], constants: Sequence[Any], threads: int) -> Callable[..., Any]:
        """What runs all the steps, given the sequences and the constants."""
        parts = max(1, min(-(-self.batch // (_MOST_ROWS * threads)) * threads, self.batch // _FEWEST_ROWS))
        size = sum(x.size for x in constants if x is not None)
        if size >= _LONG_STEP and (parts < threads or size * self.dtype.itemsize > _FITS_A_CACHE):
            shared = Program(self.write, [*_at(0, sequences), *constants], {})
            return functools.partial(self.step_by_step, replayable(shared.launches), shared.scratch_bytes)

        @functools.cache
        def program(rows: int) -> Program:
            return Program(self.write, [*_at((0, slice(rows)), sequences), *constants], {})

        bounds = list(itertools.pairwise([self.batch * part // parts for part in range(parts + 1)]))
        programs = [program(end - first) for first, end in bounds]
        room = max(own.scratch_bytes for own in programs)
        strides = [(0, 0) if x is None else x.strides for x in sequences] + [(0, 0)] * len(constants)
        tasks = [
            ([first * stride[1] for stride in strides] + [task * room], own.launches)
            for task, ((first, _), own) in enumerate(zip(bounds, programs, strict=True))
        ]
        run = replayable([_repeated(self.steps, [stride[0] for stride in strides] + [0], tasks)])
        return lambda *xs: run(*xs, buffers.empty(parts * room, np.uint8))

    def __call__(self, *operands: Any) -> list[Array]:
        histories, way = (
            [buffers.empty(shape, self.dtype) for shape in self.shapes],
            slice(None, None, self.way),
        )
        ordered, constants = _at(way, histories), operands[self.given :]
        sequences = _at(slice(-1), ordered[: self.carried]) + _at(way, operands[self.carried : self.given])
        for history, cuts in zip(ordered, self.cuts, strict=True):
            sequences += [history[-self.steps :, :, start:end] for start, end in itertools.pairwise(cuts)]
        for first, history in zip(operands[: self.carried], ordered, strict=False):
            copy(first, history[0])
        if (threads := get_num_threads()) not in self.runs:
            self.runs[threads] = self.prepare(sequences, constants, threads)
        self.runs[threads](*sequences, *constants)
        return histories


def _plan(*operands: Any, **settings: Any) -> Plan | None:
    try:
        return _Scan(operands, **settings)
    except Untraceable:  # an empty batch, or a dtype that has no kernels
        return None


scan = Dispatcher(_loop, _plan, smallest=1)

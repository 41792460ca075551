"""What makes Winograd's method keep the zeros, signs and locality of direct sums.

Beforehand, a survey looks for special operands, which skip the method altogether. Afterwards, the rows with
many doubtful outputs are summed again on the register tile, and the lone ones that remain by `mending.py`.
"""

from typing import NamedTuple

import numpy as np

from autograd.kernels.conv.direct import Problem
from autograd.kernels.conv.mending import (
    Mending,
    Steps,
    Sums,
    forward_sums,
    length_of,
    place_of,
    weight_grad_sums,
)
from autograd.kernels.gemm import tuning
from autograd.kernels.gemm.blocking import Cut, ceil_div, part
from autograd.kernels.gemm.contraction import pack_panel
from autograd.kernels.gemm.tile import multiply
from autograd.kernels.gemm.tuning import MAX_VECTORS, REDONE_DEPTH, REDONE_ROWS
from autograd.kernels.runtime.addressing import (
    Layout,
    Nest,
    Pointer,
    addresses_in,
    as_words,
    handles_of,
    nest,
    on_stack,
    pointer,
    reader,
)
from autograd.kernels.runtime.buffers import empty
from autograd.kernels.runtime.jit import helper, kernel
from autograd.kernels.vectors.simd import (
    any_lane,
    lane_count,
    lanes,
    load,
    load_as,
    select,
    splat,
    store,
    sum_lanes,
)

_SLOTS = REDONE_ROWS + 1  # the first row of a block is blank, and stands for all that are
_WIDEST = MAX_VECTORS * lane_count(np.float32)
_PANEL_SIZE, _TABLE_SIZE = REDONE_DEPTH * _WIDEST, max(_SLOTS, REDONE_DEPTH)


@helper
def _is_whole(array: Pointer, shape: tuple, steps: tuple) -> bool:
    for n in range(shape[0]):
        for y in range(shape[2]):
            for x in range(shape[3]):
                for c in range(shape[1]):
                    value = array[n * steps[0] + c * steps[1] + y * steps[2] + x * steps[3]]
                    if value != np.rint(value):
                        return False
    return True


@helper
def _has_blank_line(w: Pointer, shape: tuple, steps: tuple) -> bool:
    """Whether a tap is zero for one whole channel. The depth of a 3-d kernel is among its channels."""
    for tap in range(shape[2] * shape[3]):
        matrix = w + (tap // shape[3] * steps[2] + tap % shape[3] * steps[3])
        for axis in range(2):
            for line in range(shape[axis]):
                k = 0
                while matrix[line * steps[axis] + k * steps[1 - axis]] == 0:
                    k += 1
                    if k == shape[1 - axis]:
                        return True
    return False


class _Axes(NamedTuple):
    first: int
    second: int
    down: int
    across: int


class _Survey(NamedTuple):
    x_shape: _Axes
    x_steps: _Axes
    b_shape: _Axes
    b_steps: _Axes
    b_is_weight: int
    rows: int
    first_mark: int


_read_survey = reader(_Survey)


@kernel
def _survey(lo: int, hi: int, words: np.ndarray, zero: float, handles: tuple) -> None:
    """Look for whole numbers and taps of zeros. Ordinary values end each search at its first element."""
    job, (x, b, marks, verdict) = _read_survey(words), addresses_in(handles)
    is_special = _is_whole(pointer(zero, b), job.b_shape, job.b_steps)
    if job.b_is_weight:
        is_special |= _has_blank_line(pointer(zero, b), job.b_shape, job.b_steps)
    elif is_special:
        is_special = _is_whole(pointer(zero, x), job.x_shape, job.x_steps)
    pointer(np.uint8(0), verdict)[0] = is_special
    is_marked, mark = pointer(np.uint8(0), marks), np.uint8(job.first_mark | is_special)
    for row in range(job.rows):
        is_marked[row] = mark


class _Job(NamedTuple):
    sums: Sums
    tasks: Cut  # of the rows
    depth: int
    b_depth: Nest
    width: int  # of a panel
    room: int  # for one thread's windows
    many_doubts: int  # from which a row is done sooner as a whole


_read_job = reader(_Job)


@helper
def _count_doubts(results: Pointer, columns: int) -> tuple[int, bool]:
    """How many of a row's outputs are not finite, and whether one is NaN."""
    counts, has_nan = splat(results, 0), False
    for column in range(0, columns, lanes(results)):
        values = load(results, column, columns - column)
        counts = select(0.0 * values != 0.0, counts + 1.0, counts)
        has_nan |= any_lane(values != values)
    return int(sum_lanes(counts)), has_nan


@helper
def _gather(sums: Sums, a: Pointer, row: Steps, start: int, depth: int, window: Pointer) -> bool:
    """Copy a part of a row's window. Returns whether it holds anything but zeros."""
    index = sums.depth
    inner, done, has_ink = index.inner, 0, False
    while done < depth:
        run = min(depth - done, index.inner_length - (start + done) % index.inner_length)
        place = place_of(index, start + done)
        y, x = row.down + place.down - sums.top, row.across + place.across - sums.left
        line, width = a + (row.a + place.a + y * sums.row_step), sums.width * ((y >= 0) & (y < sums.height))
        if inner.a == 1:
            for k in range(0, run, lanes(a)):
                values = load(line, x * sums.pixel_step + k, (run - k) * ((x >= 0) & (x < width)))
                has_ink |= any_lane(values != 0.0)
                store(window, done + k, values, run - k)
        else:
            for k in range(run):
                window[done + k] = line[k * inner.a + x * sums.pixel_step] if (x >= 0) & (x < width) else 0
                has_ink |= window[done + k] != 0
                x += inner.across
        done += run
    return has_ink


@kernel
def _redo_rows(lo: int, hi: int, thread: int, words: np.ndarray, zero: float, handles: tuple) -> None:
    """Sum whole rows again, a block of the depth at a time. The blocks are added up in float64."""
    job, (a, b, out, bias, marks, verdict, scratch, all_totals) = _read_job(words), addresses_in(handles)
    sums, columns, is_marked = job.sums, job.sums.columns, pointer(np.uint8(0), marks)
    chosen, slots, panel = on_stack(0, _SLOTS), on_stack(0, _SLOTS), on_stack(zero, _PANEL_SIZE)
    a_rows, out_rows, a_depths = on_stack(0, _TABLE_SIZE), on_stack(0, _TABLE_SIZE), on_stack(0, _TABLE_SIZE)
    windows = pointer(zero, scratch) + thread * job.room
    shares, is_special = windows + _SLOTS * REDONE_DEPTH, pointer(np.uint8(0), verdict)[0] != 0
    totals = pointer(0.0, all_totals) + thread * REDONE_ROWS * columns
    for task in range(lo, hi):
        (first, rows), count = part(job.tasks, task), 0
        zeros_matter = is_special  # they do as factors of inf and NaN
        for number in range(first, first + rows):
            if is_marked[number]:
                results = pointer(zero, out) + place_of(sums.rows, number).other
                doubts, has_nan = _count_doubts(results, columns)
                is_chosen = is_special | (doubts >= job.many_doubts)
                chosen[count], is_marked[number] = number, (doubts > 0) & ~is_chosen
                count, zeros_matter = count + is_chosen, zeros_matter | has_nan
        if not count:
            continue
        for i in range(_TABLE_SIZE):
            a_rows[i], out_rows[i], a_depths[i], windows[i] = i * REDONE_DEPTH, i * job.width, i, 0
        for i in range(count * columns):
            totals[i] = 0

        for start in range(0, job.depth, REDONE_DEPTH):
            depth, used = min(REDONE_DEPTH, job.depth - start), 1
            for i in range(count):
                row, window = place_of(sums.rows, chosen[i]), windows + used * REDONE_DEPTH
                has_ink = _gather(sums, pointer(zero, a), row, start, depth, window)
                slots[i], used = used * has_ink, used + has_ink
            for column in range(0, columns if used > 1 or zeros_matter else 0, job.width):
                length, right = min(job.width, columns - column), pointer(zero, b) + column * sums.column_step
                width = -(-length // lanes(panel)) * lanes(panel)
                pack_panel(right, job.b_depth, sums.column_step, (start, depth, length), panel, width)
                factors = windows, a_rows, a_depths, panel, width
                multiply((*factors, shares, out_rows, used, depth, length, pointer(zero, 0), 0))
                for i in range(count):
                    total, share = totals + (i * columns + column), shares + slots[i] * job.width
                    for c in range(0, length, lanes(total)):
                        left = length - c
                        store(total, c, load(total, c, left) + load_as(total, share, c, left), left)

        for i in range(count):
            results, total = pointer(zero, out) + place_of(sums.rows, chosen[i]).other, totals + i * columns
            for c in range(0, columns, lanes(total)):
                shift = load_as(total, pointer(zero, bias), c, (columns - c) * (bias != 0))
                store(results, c, load(total, c, columns - c) + shift, columns - c)


class Repair:
    """The plan of a survey and a repair. Without `has_marks`, every row is searched for doubts."""

    def __init__(self, problem: Problem, of_weight_grad: bool, has_marks: bool) -> None:
        x, w, y, _, self.dtype, self.threads = problem
        sums = weight_grad_sums(problem) if of_weight_grad else forward_sums(problem)
        self.rows, self.columns, self.mending = (
            length_of(sums.rows),
            sums.columns,
            Mending(sums, self.threads),
        )
        b = y if of_weight_grad else Layout(w.shape[1:], w.steps[1:])
        self.survey_words = as_words((*x, *b, not of_weight_grad, self.rows, not has_marks))

        tasks = Cut.evenly(self.rows, 1, min(REDONE_ROWS, ceil_div(self.rows, self.threads)))
        b_depth = nest(
            *((length, steps.other) for length, steps in zip(sums.depth[::2], sums.depth[1::2], strict=True))
        )
        width = MAX_VECTORS * lane_count(self.dtype)
        self.tasks, self.room = tasks.parts, _SLOTS * (REDONE_DEPTH + width)
        many = min(self.columns, max(3, self.columns // lane_count(self.dtype)))
        self.words = as_words(_Job(sums, tasks, length_of(sums.depth), b_depth, width, self.room, many))
        self.cycles = 2 * tuning.LAUNCH

    def survey(self, x: np.ndarray, b: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """A mark for each row, and a byte that says whether the operands are special."""
        marks, is_special = empty(self.rows, np.uint8), empty(1, np.uint8)
        _survey(1, self.survey_words, self.dtype.type(0), handles_of(x, b, marks, is_special))
        return marks, is_special

    def __call__(
        self,
        x: np.ndarray,
        b: np.ndarray,
        out: np.ndarray,
        bias: np.ndarray | None,
        marks: np.ndarray,
        is_special: np.ndarray,
    ) -> None:
        """Replace the doubtful outputs by direct sums, or all of them if the operands are special."""
        scratch = empty(self.threads * self.room, self.dtype)
        totals = empty(self.threads * REDONE_ROWS * self.columns, np.float64)
        handles = handles_of(x, b, out, bias, marks, is_special, scratch, totals)
        _redo_rows(self.tasks, self.threads, self.words, self.dtype.type(0), handles)
        self.mending(x, b, out, bias, marks)

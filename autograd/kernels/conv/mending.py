"""Doing single outputs of a convolution again, as plain sums of products.

A fast algorithm may leave inf where it cannot vouch for an output, or spread inf and NaN too far. Each output
that is not finite is then summed from the operands as they came, so no Python code needs to look at values.
"""

import math
from typing import NamedTuple

import numpy as np

from autograd.kernels.conv.direct import Problem
from autograd.kernels.gemm.blocking import ceil_div
from autograd.kernels.gemm.tuning import MENDING_TASKS
from autograd.kernels.geometry import ConvGeometry
from autograd.kernels.runtime.addressing import (
    Layout,
    Nest,
    Pointer,
    addresses_in,
    as_words,
    handles_of,
    merge_loops,
    nest,
    offset_at,
    pointer,
    reader,
)
from autograd.kernels.runtime.jit import helper, kernel
from autograd.kernels.vectors.simd import any_lane, lanes, load


class Steps(NamedTuple):
    """How far an index moves: in the image `a`, whose pixel is told apart, and in its other operand."""

    a: int = 0  # over images and channels
    down: int = 0
    across: int = 0
    other: int = 0  # the result for a row, and `b` for the depth


class Index(NamedTuple):
    """Three nested loops. The innermost loop of the depth stays in one line of the image."""

    outer_length: int
    outer: Steps
    middle_length: int
    middle: Steps
    inner_length: int
    inner: Steps


class Sums(NamedTuple):
    """out[row, column] = bias[column] + sum over depth of a[row, depth] * b[depth, column]."""

    rows: Index
    depth: Index
    columns: int
    column_step: int  # in b
    height: int  # of `a`, which is zero outside
    width: int
    top: int
    left: int
    row_step: int
    pixel_step: int
    # A transposed convolution spaces the pixels of `a` out, and what lies between or around them is no term.
    is_transposed: int = 0
    spacing_down: int = 1
    spacing_across: int = 1
    groups: int = 1
    group: Steps = Steps()
    b_group_step: int = 0


def forward_sums(problem: Problem) -> Sums:
    """Rows are pixels, and the depth is a window."""
    x, w, y, (stride, ((top, _), (left, _)), dilation, _), _, _ = problem
    images = y.shape[0], Steps(a=x.steps[0], other=y.steps[0])
    lines = y.shape[2], Steps(down=stride[0], other=y.steps[2])
    rows = Index(*images, *lines, y.shape[3], Steps(across=stride[1], other=y.steps[3]))
    taps_down = w.shape[3], Steps(down=dilation[0], other=w.steps[3])
    taps_across = w.shape[4], Steps(across=dilation[1], other=w.steps[4])
    depth = Index(*taps_down, *taps_across, w.shape[2], Steps(a=x.steps[1], other=w.steps[2]))
    image = x.shape[2], x.shape[3], top, left, x.steps[2], x.steps[3]
    sums = Sums(rows, depth, w.shape[1], w.steps[1], *image)
    group = Steps(a=w.shape[2] * x.steps[1], other=w.shape[1])
    return sums._replace(groups=w.shape[0], group=group, b_group_step=w.steps[0])


def input_grad_sums(problem: Problem) -> Sums:
    """Here x is the incoming gradient, w is (groups, in, out, height, width), and y is the result."""
    stride, ((top, _), (left, _)), dilation, groups = problem.geometry
    backwards = ConvGeometry((1, 1), ((-top, 0), (-left, 0)), (-dilation[0], -dilation[1]), groups)
    sums = forward_sums(problem._replace(geometry=backwards))
    return sums._replace(is_transposed=1, spacing_down=stride[0], spacing_across=stride[1])


def _rotated(index: Index) -> Index:
    """The same loops, with the outermost innermost."""
    return Index(*index[2:], *index[:2])


def weight_grad_sums(problem: Problem) -> Sums:
    """Rows are (input channel, tap y, tap x), and the depth is all pixels. There is one group."""
    sums = forward_sums(problem)
    pixels = sums.rows
    if pixels.outer_length > pixels.inner_length:  # the innermost loop should be a long one
        pixels = _rotated(pixels)
    return sums._replace(rows=_rotated(_rotated(sums.depth)), depth=pixels, column_step=1)


def length_of(index: Index) -> int:
    """How many values an index takes."""
    return math.prod(index[::2])


@helper
def place_at(index: Index, i: int, j: int, k: int) -> Steps:
    """Where an index is when its three loops are at i, j and k."""
    _, outer, _, middle, _, inner = index
    return Steps(
        i * outer.a + j * middle.a + k * inner.a,
        i * outer.down + j * middle.down + k * inner.down,
        i * outer.across + j * middle.across + k * inner.across,
        i * outer.other + j * middle.other + k * inner.other,
    )


@helper
def place_of(index: Index, number: int) -> Steps:
    """Where an index is after a number of steps."""
    run, k = divmod(number, index.inner_length)
    i, j = divmod(run, index.middle_length)
    return place_at(index, i, j, k)


class _Witness(NamedTuple):
    """An array as runs of elements."""

    runs: int = 0
    starts: Nest = nest()
    length: int = 0
    step: int = 0


class _Job(NamedTuple):
    sums: Sums
    rows: int
    task_rows: int
    witness: _Witness
    redoes_all: int


_read_job = reader(_Job)


@helper
def _is_finite(witness: _Witness, elements: Pointer) -> bool:
    at_once, zeros = lanes(elements) if witness.step == 1 else 1, load(elements, 0, 0)
    for run in range(witness.runs):
        start = elements + offset_at(witness.starts, run)
        for i in range(0, witness.length, at_once):
            zeros += 0.0 * load(start, i * witness.step, min(at_once, witness.length - i))
    return not any_lane(zeros != 0.0)


@helper
def _direct_sum(sums: Sums, row: Steps, a: Pointer, b: Pointer) -> float:
    depth, inner, total = sums.depth, sums.depth.inner, 0.0
    for i in range(depth.outer_length):
        for j in range(depth.middle_length):
            start = place_at(depth, i, j, np.intp(0))
            y, x, between = row.down + start.down - sums.top, row.across + start.across - sums.left, 0
            if sums.is_transposed:
                between = y % sums.spacing_down + x % sums.spacing_across
                y, x = y // sums.spacing_down, x // sums.spacing_across
            width = sums.width * ((y >= 0) & (y < sums.height) & (between == 0))
            line = a + (row.a + start.a + y * sums.row_step)
            for k in range(depth.inner_length):
                factor = np.float64(b[start.other + k * inner.other])
                if (x >= 0) & (x < width):
                    total += factor * line[k * inner.a + x * sums.pixel_step]
                elif not sums.is_transposed:
                    total += factor * 0
                x += inner.across
            if total != total:
                return total
    return total


@kernel
def _mend(lo: int, hi: int, words: np.ndarray, zero: float, handles: tuple) -> None:
    job, (a, b, out, bias, marks, witness) = _read_job(words), addresses_in(handles)
    if witness and _is_finite(job.witness, pointer(zero, witness)):
        return
    sums, is_marked = job.sums, pointer(np.uint8(0), marks)
    for number in range(lo * job.task_rows, min(hi * job.task_rows, job.rows)):
        if marks and not is_marked[number]:
            continue
        row = place_of(sums.rows, number)
        for group in range(sums.groups):
            left, right = (
                pointer(zero, a) + group * sums.group.a,
                pointer(zero, b) + group * sums.b_group_step,
            )
            results = pointer(zero, out) + (row.other + group * sums.group.other)
            for column in range(sums.columns):
                if job.redoes_all or results[column] * zero != zero:
                    total = _direct_sum(sums, row, left, right + column * sums.column_step)
                    results[column] = total + pointer(zero, bias)[column] if bias else total


class Mending:
    """The plan to redo the outputs that are not finite, or all of them. One of two things says where to look:

    - `marks`, a byte for each row: only in the marked rows;
    - a `witness`, any array: only if that is not finite.
    """

    def __init__(
        self, sums: Sums, threads: int, witness: Layout | None = None, redoes_all: bool = False
    ) -> None:
        rows, runs = length_of(sums.rows), _Witness()
        # A witness is nearly always finite, which is not worth waking a thread for.
        self.tasks = 1 if witness else min(rows, MENDING_TASKS * threads)
        if witness:
            by_step = sorted(zip(*witness, strict=True), key=lambda loop: -abs(loop[1]))
            *outer, inner = merge_loops(by_step) or [(1, 1)]
            runs = _Witness(math.prod(count for count, _ in outer), nest(*outer), *inner)
        self.words = as_words(_Job(sums, rows, ceil_div(rows, self.tasks), runs, redoes_all))

    def __call__(
        self,
        a: np.ndarray,
        b: np.ndarray,
        out: np.ndarray,
        bias: np.ndarray | None,
        marks: np.ndarray | None = None,
        witness: np.ndarray | None = None,
    ) -> None:
        """Mend `out` in place."""
        _mend(self.tasks, self.words, out.dtype.type(0), handles_of(a, b, out, bias, marks, witness))

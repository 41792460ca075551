"""The sum over all alignments of a label sequence with a sequence of frames. See `ops/alignments.py`.

Vectors run along the states, in float64. The gradient runs the frames once more, and notes which share of
each state's probability came by each of the three ways. The way back then only multiplies.
"""

import math
from typing import Any

import numpy as np

from autograd.kernels.copies import fill, packed
from autograd.kernels.dispatch import Plan
from autograd.kernels.runtime import buffers
from autograd.kernels.runtime.jit import helper, kernel
from autograd.kernels.runtime.threads import get_num_threads, split
from autograd.kernels.vectors import vecmath
from autograd.kernels.vectors.simd import lanes, load, load_as, maximum, on_vectors, select, store

Array = np.ndarray
_decay, _log = on_vectors(vecmath.decay), on_vectors(vecmath.log)
_MARGIN = 32  # beside each row of scratch memory, for whole vectors and for the states before the first
_PER_STATE = 16  # the elements of a plain loop that one state in one frame is worth


@helper
def _advance(row: Array, skips: Array, emitted: Array, states: int, shares: Array, pitch: int) -> None:
    """One frame. `row[s + 2]` is state s. From the last state down, so that one row is enough."""
    for s in range((states - 1) // lanes(row) * lanes(row), -1, -lanes(row)):
        stay, step, skip = load(row, s + 2), load(row, s + 1), load(row, s) + load(skips, s)
        peak = maximum(maximum(stay, step), skip)
        peak = select(peak == -np.inf, 0, peak)
        stay, step, skip = _decay(stay - peak), _decay(step - peak), _decay(skip - peak)
        total = stay + step + skip
        store(row, s + 2, _log(total) + peak + load_as(total, emitted, s, states - s))
        if pitch:
            inverse = 1 / select(total == 0, 1, total)
            store(shares, s, stay * inverse)
            store(shares, pitch + s, step * inverse)
            store(shares, 2 * pitch + s, skip * inverse)


@helper
def _retreat(row: Array, states: int, shares: Array, pitch: int) -> None:
    """The gradient of each state, a frame earlier. Here `row[s]` is state s."""
    for s in range(0, states, lanes(row)):
        total = load(row, s) * load(shares, s)
        for way in range(1, 3):
            left = max(states - s - way, 0)
            total = total + load(row, s + way, left) * load(shares, way * pitch + s + way, left)
        store(row, s, total)


@kernel
def _align(lo: int, hi: int, thread: int, scratch: Any, floats: tuple, integers: tuple, job: tuple) -> None:
    """Writes the losses to `each`. Or, if it `pulls`, reads their gradient there, and writes `result`."""
    (emissions, each, result), (labels, frames_of, states_of), (longest, count, most, step, pulls) = (
        floats,
        integers,
        job,
    )
    pitch = most + _MARGIN
    row, skips, shares = scratch[thread, :pitch], scratch[thread, pitch:], scratch[thread, 2 * pitch :]
    for n in range(lo * step, min(hi * step, count)):
        frames, states = min(frames_of[n], longest), max(min(states_of[n], most), 1)
        for s in range(pitch):
            may_skip = 2 <= s < states and labels[n * most + s] != labels[n * most + s - 2]
            row[s], skips[s] = 0 if s == 2 else -np.inf, 0 if may_skip else -np.inf
        for t in range(frames):
            emitted = emissions[(t * count + n) * most :]
            _advance(row, skips, emitted, states, shares[3 * t * pitch * pulls :], pitch * pulls)
        label, blank = row[states], row[states + 1]
        total = np.logaddexp(label, blank)
        if not pulls:
            each[n] = -total
        elif total != -np.inf:
            for s in range(pitch):
                row[s] = 0
            row[max(states - 2, 0)] = -each[n] * math.exp(label - total)
            row[states - 1] = -each[n] * math.exp(blank - total)
            for t in range(frames - 1, -1, -1):
                for s in range(0, states, lanes(row)):
                    store(result, (t * count + n) * most + s, load(row, s), states - s)
                _retreat(row, states, shares[3 * t * pitch :], pitch)


def plan_alignments(emissions: Array, *others: Array) -> Plan:
    """From (emissions, labels, frames, states) the losses. With their gradient too, that of the emissions."""
    (longest, count, most), dtype, pulls = emissions.shape, emissions.dtype, len(others) - 3
    tasks, step = split(count, longest * most * _PER_STATE)

    def plan(emissions: Array, *others: Array) -> Array:
        out = fill(buffers.empty(emissions.shape, dtype), 0.0) if pulls else buffers.empty(count, dtype)
        threads = min(tasks, get_num_threads())
        scratch = buffers.empty((threads, (2 + 3 * longest * pulls) * (most + _MARGIN)), np.float64)
        floats = packed(emissions, dtype), packed(others[3] if pulls else out, dtype), out.reshape(-1)
        integers = tuple([packed(x, np.int64) for x in others[:3]])
        _align(tasks, threads, scratch, floats, integers, (longest, count, most, step, pulls))
        return out

    return plan

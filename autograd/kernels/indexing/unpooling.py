"""Max unpooling and its gradient, a channel at a time while it is in the cache. A wrong place is skipped."""

import math
from typing import Any

import numpy as np

from autograd.kernels.copies import packed
from autograd.kernels.dispatch import Plan
from autograd.kernels.runtime import buffers
from autograd.kernels.runtime.jit import kernel
from autograd.kernels.runtime.threads import get_num_threads, split
from autograd.kernels.vectors.simd import lanes, splat, store

_GAP = 512  # words between two threads' scratch memory, so that neither prefetches the other's


@kernel
def _put(lo: int, hi: int, x: Any, places: Any, out: Any, job: tuple) -> None:
    lines, count, size, step = job
    for line in range(lo * step, min(hi * step, lines)):
        for i in range(0, size, lanes(out)):
            store(out, line * size + i, splat(out, 0), size - i)
        for i in range(line * count, (line + 1) * count):
            place = places[np.uintp(i)]
            if 0 <= place < size:
                out[np.uintp(line * size + place)] = x[np.uintp(i)]


@kernel
def _pick(lo: int, hi: int, thread: int, grad: Any, places: Any, out: Any, seen: Any, job: tuple) -> None:
    """A first pass notes which write to each place was the last."""
    (lines, count, size, step), last = job, seen[thread]
    for line in range(lo * step, min(hi * step, lines)):
        for i in range(line * count, (line + 1) * count):
            place = places[np.uintp(i)]
            if 0 <= place < size:
                last[np.uintp(place)] = i
        for i in range(line * count, (line + 1) * count):
            place = places[np.uintp(i)]
            survives = 0 <= place < size and last[np.uintp(place)] == i
            out[np.uintp(i)] = grad[np.uintp(line * size + place)] if survives else 0


def plan_unpool(
    x: np.ndarray, places: np.ndarray, *, sizes: tuple[int, ...], back: bool = False
) -> Plan | None:
    """Zeros with `x` at the places. Or on the way `back`, what each write has left at its place in `x`."""
    leading, size, dtype = places.shape[: -len(sizes)], math.prod(sizes), x.dtype
    lines = math.prod(leading)
    if not places.size or dtype not in (np.float32, np.float64):
        return None
    tasks, step = split(lines, 2 * size)
    job = lines, places.size // lines, size, step

    def plan(x: np.ndarray, places: np.ndarray) -> np.ndarray:
        out = buffers.empty(places.shape if back else (*leading, *sizes), dtype)
        arrays, threads = (
            (packed(x, dtype), packed(places, np.int64), out.reshape(-1)),
            min(tasks, get_num_threads()),
        )
        if back:
            _pick(tasks, threads, *arrays, buffers.empty((threads, size + _GAP), np.int64), job)
        else:
            _put(tasks, *arrays, job)
        return out

    return plan

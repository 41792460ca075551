"""The machine's peaks: float32 multiply-adds that never leave the vector registers, and a plain copy."""

from collections.abc import Callable
from typing import Any

import numpy as np

from autograd.kernels.runtime.buffers import empty
from autograd.kernels.runtime.jit import helper, kernel
from autograd.kernels.vectors.simd import fma, lane_count, load, store

_CHAINS, _TASKS = 12, 1024  # twelve chains hide the latency, and fit into sixteen registers
_PIECE, _READ_PIECE = 4096, 1 << 18


@helper
def _start(x: Any, i: int) -> Any:
    return load(x, i), load(x, i + 1), load(x, i + 2), load(x, i + 3)


@helper
def _advance(four: Any, factor: Any) -> Any:
    a, b, c, d = four
    return fma(a, factor, factor), fma(b, factor, factor), fma(c, factor, factor), fma(d, factor, factor)


@kernel
def _spin(lo: int, hi: int, out: Any, x: Any, steps: int) -> None:
    for task in range(lo, hi):
        a, b, c, factor = _start(x, 1), _start(x, 5), _start(x, 9), load(x, 0)
        for _ in range(steps):
            a, b, c = _advance(a, factor), _advance(b, factor), _advance(c, factor)
        for four in a, b, c:
            factor += four[0] + four[1] + four[2] + four[3]
        store(out, 16 * task, factor)


def multiply_adds(flops: int) -> Callable[[], None]:
    """A function that does `flops` operations."""
    out, x = np.empty(16 * _TASKS, np.float32), np.full(32, 0.5, np.float32)
    steps = round(flops / (2 * _CHAINS * _TASKS * lane_count(np.float32)))
    _spin(_TASKS, out, x, 1)
    return lambda: _spin(_TASKS, out, x, steps)


@kernel
def _copy(lo: int, hi: int, out: Any, x: Any, lanes: int) -> None:
    for i in range(lo * _PIECE, hi * _PIECE, lanes):
        store(out, i, load(x, i))


def copies(elements: int) -> tuple[Callable[[], None], int]:
    """A function that moves as much as a unary op and its gradient must, and the number of those bytes."""
    pieces, lanes = -(-2 * elements // _PIECE), lane_count(np.float32)
    out, x = np.ones((2, pieces * _PIECE), np.float32)
    _copy(pieces, out, x, lanes)
    return lambda: _copy(pieces, out, x, lanes), out.nbytes + x.nbytes


@kernel
def _read(lo: int, hi: int, out: Any, x: Any, lanes: int, streams: int) -> None:
    for task in range(lo, hi):
        total, length = load(out, 0, 0), _READ_PIECE // streams
        for i in range(task * _READ_PIECE, task * _READ_PIECE + length, lanes):
            for stream in range(streams):
                total += load(x, i + stream * length)
        store(out, 16 * task, total)


def reads(elements: int) -> Callable[[], None]:
    """A function that reads so many float32 numbers. One stream for each core would not fill the bus."""
    pieces, lanes = -(-elements // _READ_PIECE), lane_count(np.float32)
    out, x = np.empty(16 * pieces, np.float32), empty(pieces * _READ_PIECE, np.float32)
    x.fill(1)
    return lambda: _read(pieces, out, x, lanes, 4)

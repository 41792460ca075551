"""The steps of a recurrent layer, forwards and backwards in time.

A piece multiplies some rows of the state by the weights of a block of units, on the register tile, and
puts the products through those units' gates while they are still in its cache. The weights are packed into
panels once for the whole sequence. Examples do not depend on each other, so a thread can take its own through
all the steps. If they are too few or the weights too large for that, each step is a launch of its own.
"""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from autograd.kernels.copies import copy, packed
from autograd.kernels.gemm import tuning
from autograd.kernels.gemm.blocking import Cut, ceil_div, part
from autograd.kernels.gemm.tile import multiply
from autograd.kernels.runtime import buffers
from autograd.kernels.runtime.addressing import addresses_in, handles_of, on_stack, pointer
from autograd.kernels.runtime.jit import helper, kernel
from autograd.kernels.runtime.operands import check_dtypes, check_shape, checked_bias
from autograd.kernels.runtime.threads import get_num_threads
from autograd.kernels.vectors import vecmath
from autograd.kernels.vectors.simd import lane_count, lanes, load, maximum, on_vectors, select, splat, store

Array = np.ndarray
Trace = tuple[Array, Array, Array]  # the gates at every step; h and the extra before and after every step
_MOST_ROWS, _ROW_UNIT, _MOST_GATES = 48, 4, 4
_PRODUCTS_SIZE = _MOST_ROWS * _MOST_GATES * tuning.MAX_VECTORS * lane_count(np.float32)

tanh, sigmoid = on_vectors(vecmath.tanh), on_vectors(lambda x: 1 / (1 + vecmath.exp(-x)))

# The cells work on one vector of `n` units of one example. Those of the next gate lie `size` further on.
# Going forwards, `gates` holds the input's share of each gate, and is left holding the gate's value. `extra`
# is an LSTM's c, or h's share of a GRU's candidate. It and `h` are read at 0, and written at `ahead`.


@helper
def _lstm(gates: Any, size: int, products: Any, width: int, h: Any, extra: Any, ahead: int, n: int) -> None:
    for gate in range(4):
        total = load(gates, gate * size, n) + load(products, gate * width, n)
        store(gates, gate * size, tanh(total) if gate == 2 else sigmoid(total), n)
    c = load(gates, size, n) * load(extra, 0, n) + load(gates, 0, n) * load(gates, 2 * size, n)
    store(extra, ahead, c, n)
    store(h, ahead, load(gates, 3 * size, n) * tanh(c), n)


@helper
def _gru(gates: Any, size: int, products: Any, width: int, h: Any, extra: Any, ahead: int, n: int) -> None:
    for gate in range(2):
        store(gates, gate * size, sigmoid(load(gates, gate * size, n) + load(products, gate * width, n)), n)
    h_new = load(products, 2 * width, n)
    candidate = tanh(load(gates, 2 * size, n) + load(gates, 0, n) * h_new)
    store(gates, 2 * size, candidate, n)
    store(extra, ahead, h_new, n)
    store(h, ahead, candidate + load(gates, size, n) * (load(h, 0, n) - candidate), n)


@helper
def _tanh(gates: Any, size: int, products: Any, width: int, h: Any, extra: Any, ahead: int, n: int) -> None:
    store(h, ahead, tanh(load(gates, 0, n) + load(products, 0, n)), n)


@helper
def _relu(gates: Any, size: int, products: Any, width: int, h: Any, extra: Any, ahead: int, n: int) -> None:
    store(h, ahead, maximum(load(gates, 0, n) + load(products, 0, n), 0), n)


# Going backwards, a cell gets the gradient of its h, and writes those of the input's and of h's share of each
# gate. It returns what reaches the earlier h other than through the weights, and moves `to_c` one step back.


@helper
def _lstm_back(grad: Any, seen: tuple, to_input: Any, to_hidden: Any, to_c: Any, n: int) -> Any:
    gates, size, _, c, ahead = seen
    write, keep, candidate = load(gates, 0, n), load(gates, size, n), load(gates, 2 * size, n)
    read, squashed = load(gates, 3 * size, n), tanh(load(c, ahead, n))
    to_new_c = load(to_c, 0, n) + grad * read * (1 - squashed * squashed)
    store(to_input, 0, to_new_c * candidate * (write * (1 - write)), n)
    store(to_input, size, to_new_c * load(c, 0, n) * (keep * (1 - keep)), n)
    store(to_input, 2 * size, to_new_c * write * (1 - candidate * candidate), n)
    store(to_input, 3 * size, grad * squashed * (read * (1 - read)), n)
    store(to_c, 0, to_new_c * keep, n)
    return splat(grad, 0)


@helper
def _gru_back(grad: Any, seen: tuple, to_input: Any, to_hidden: Any, to_c: Any, n: int) -> Any:
    gates, size, h, h_new, ahead = seen
    reset, keep, candidate = load(gates, 0, n), load(gates, size, n), load(gates, 2 * size, n)
    to_new = grad * (1 - keep) * (1 - candidate * candidate)
    to_reset = to_new * load(h_new, ahead, n) * (reset * (1 - reset))
    to_keep = grad * (load(h, 0, n) - candidate) * (keep * (1 - keep))
    for target in to_input, to_hidden:
        store(target, 0, to_reset, n)
        store(target, size, to_keep, n)
    store(to_input, 2 * size, to_new, n)
    store(to_hidden, 2 * size, to_new * reset, n)
    return grad * keep


@helper
def _tanh_back(grad: Any, seen: tuple, to_input: Any, to_hidden: Any, to_c: Any, n: int) -> Any:
    out = load(seen[2], seen[4], n)
    store(to_input, 0, grad * (1 - out * out), n)
    return splat(grad, 0)


@helper
def _relu_back(grad: Any, seen: tuple, to_input: Any, to_hidden: Any, to_c: Any, n: int) -> Any:
    store(to_input, 0, select(load(seen[2], seen[4], n) <= 0, 0, grad), n)
    return splat(grad, 0)


_CELLS = {
    "lstm": (4, _lstm, _lstm_back),
    "gru": (3, _gru, _gru_back),
    "rnn_tanh": (1, _tanh, _tanh_back),
    "rnn_relu": (1, _relu, _relu_back),
}


@helper
def _place(piece: int, sizes: tuple, width: int) -> tuple[int, int, int, int, int]:
    """How many steps into its launch a piece is; its first row and number of rows; the same of its units."""
    batch, size, row_parts, task_steps, task_blocks = sizes
    task, turn = divmod(piece, task_steps * task_blocks)
    row, rows = part(Cut(batch, _ROW_UNIT, row_parts), task % row_parts)
    unit = (task // row_parts + turn % task_blocks) * width
    return turn // task_blocks, row, rows, unit, min(width, size - unit)


@helper
def _row_offsets(table: Any, pitch: int) -> Any:
    for row in range(_MOST_ROWS):
        table[row] = row * pitch
    return table


@functools.cache
def _kernels_for(kind: str) -> tuple[Callable[..., None], Callable[..., None]]:
    count, cell, cell_back = _CELLS[kind]

    @kernel
    def step(lo: int, hi: int, first: int, zero: float, sizes: tuple, running: Any, handles: tuple) -> None:
        ramp, panels, bias, gates, hs, extras = addresses_in(handles)
        products, (batch, size, _, task_steps, task_blocks) = on_stack(zero, _PRODUCTS_SIZE), sizes
        width, ahead = tuning.MAX_VECTORS * lanes(products), batch * size
        h_rows = _row_offsets(on_stack(0, _MOST_ROWS), size)
        product_rows = _row_offsets(on_stack(0, _MOST_ROWS), count * width)
        for piece in range(lo * task_steps * task_blocks, hi * task_steps * task_blocks):
            done, row, rows, unit, units = _place(piece, sizes, width)
            t = first + done
            left = pointer(zero, hs) + (t * batch + row) * size, h_rows, pointer(0, ramp)
            for gate in range(count):
                panel = pointer(zero, panels) + (unit * count + gate * width) * size, width
                start = pointer(zero, bias) + (gate * size + unit if bias else 0)
                multiply((*left, *panel, products + gate * width, product_rows, rows, size, units, start, 0))
            for r in range(rows):
                example = t * batch + row + r
                for u in range(0, units, lanes(products)):
                    at, n = example * size + unit + u, units - u
                    h, extra = pointer(zero, hs) + at, pointer(zero, extras) + at
                    if running[example]:
                        own = pointer(zero, gates) + (example * count * size + unit + u)
                        cell(own, size, products + (product_rows[r] + u), width, h, extra, ahead, n)
                    else:
                        store(h, ahead, load(h, 0, n), n)
                        store(extra, ahead, load(extra, 0, n), n)

    @kernel
    def step_back(
        lo: int, hi: int, first: int, zero: float, sizes: tuple, running: Any, handles: tuple
    ) -> None:
        ramp, panels, grad, gates, hs, extras, to_inputs, to_hiddens, to_h, to_c = addresses_in(handles)
        batch, size, _, task_steps, task_blocks = sizes
        gate_rows = _row_offsets(on_stack(0, _MOST_ROWS), count * size)
        h_rows, carried = _row_offsets(on_stack(0, _MOST_ROWS), size), pointer(zero, to_h)
        width, depth = tuning.MAX_VECTORS * lanes(carried), count * size
        for piece in range(lo * task_steps * task_blocks, hi * task_steps * task_blocks):
            done, row, rows, unit, units = _place(piece, sizes, width)
            t = first - done
            if (t + 1) * batch < len(running):  # what the next step's gates send back through the weights
                left = (
                    pointer(zero, to_hiddens) + ((t + 1) * batch + row) * depth,
                    gate_rows,
                    pointer(0, ramp),
                )
                panel, target = pointer(zero, panels) + unit * depth, carried + (row * size + unit)
                multiply((*left, panel, width, target, h_rows, rows, depth, units, pointer(zero, 0), 1))
            for r in range(row, row + rows if t >= 0 else row):
                example = t * batch + r
                for u in range(unit, unit + units, lanes(carried)):
                    at, own, here, n = example * size + u, example * depth + u, r * size + u, size - u
                    total = load(carried, here, n) + load(pointer(zero, grad), at, n)
                    to_input, to_hidden = pointer(zero, to_inputs) + own, pointer(zero, to_hiddens) + own
                    if running[example]:
                        h, extra = pointer(zero, hs) + at, pointer(zero, extras) + at
                        seen = pointer(zero, gates) + own, size, h, extra, batch * size
                        total = cell_back(total, seen, to_input, to_hidden, pointer(zero, to_c) + here, n)
                    else:
                        for gate in range(count):
                            store(to_input, gate * size, splat(total, 0), n)
                            store(to_hidden, gate * size, splat(total, 0), n)
                    store(carried, here, total, n)

    return step, step_back


def _panels(matrices: Array) -> Array:
    """Matrices (count, depth, units) as the tile reads them: (blocks of units, count, depth, width)."""
    (count, depth, units), width = matrices.shape, tuning.MAX_VECTORS * lane_count(matrices.dtype)
    whole, rest = divmod(units, width)
    panels = buffers.empty((whole + (rest > 0), count, depth, width), matrices.dtype)
    if whole:
        blocks = matrices[..., : whole * width].reshape(count, depth, whole, width)
        copy(blocks.transpose(2, 0, 1, 3), panels[:whole])
    if rest:
        panels[-1, ..., rest:] = 0
        copy(matrices[..., -rest:], panels[-1, ..., :rest])
    return panels


def _divide(steps: int, batch: int, size: int, panels: Array) -> tuple[int, int, tuple[int, ...]]:
    """The tasks of a launch, the steps that it takes, and the sizes by which pieces find their place."""
    threads, blocks = get_num_threads(), len(panels)
    fewest, most = ceil_div(batch, _MOST_ROWS), batch // (2 * _ROW_UNIT)
    if most >= threads and panels.nbytes <= tuning.CACHE_BYTES:
        row_parts = min(most, ceil_div(fewest, threads) * threads)
        return row_parts, steps, (batch, size, row_parts, steps, blocks)
    row_parts = max(fewest, min(most, ceil_div(threads, blocks)))
    return blocks * row_parts, 1, (batch, size, row_parts, 1, 1)


def _flags(kind: str, running: Array | None, steps: int, batch: int) -> Array:
    check_shape(kind, "running", running, (steps, batch))
    return np.ones(steps * batch, bool) if running is None else running.astype(bool, "C").ravel()


def recur(
    kind: str,
    from_inputs: Array,
    h: Array,
    c: Array | None,
    weight: Array,
    bias: Array | None,
    running: Array | None,
) -> Trace:
    """Run a cell from the state (h, c) of shape (batch, size). Where `running` is false, it stands still.

    `from_inputs`, the input's share of the gates, is (steps, batch, gates x size). It is overwritten.
    """
    (batch, size), count, steps, dtype = h.shape, _CELLS[kind][0], len(from_inputs), h.dtype
    check_dtypes(kind, dtype, from_inputs.dtype, weight.dtype)
    check_shape(kind, "the input's share", from_inputs, (steps, batch, count * size))
    check_shape(kind, "the recurrent weight", weight, (count * size, size))
    bias, flags = checked_bias(kind, bias, count * size, dtype), _flags(kind, running, steps, batch)
    gates, hs = packed(from_inputs, from_inputs.dtype), buffers.empty((steps + 1, batch, size), dtype)
    extras = buffers.empty_like(hs) if count > 1 else hs
    extras[0] = 0 if c is None else c
    hs[0] = h
    ramp, panels = np.arange(size), _panels(weight.reshape(count, size, size).mT)
    tasks, at_once, sizes = _divide(steps, batch, size, panels)
    step, zero = _kernels_for(kind)[0], dtype.type(0)
    handles = handles_of(ramp, panels, bias, gates, hs, extras)
    for t in range(0, steps, at_once or 1):
        step(tasks, t, zero, sizes, flags, handles)
    return gates.reshape(from_inputs.shape), hs, extras


def recur_grad(
    kind: str, grad: Array, to_last_c: Array | None, trace: Trace, weight: Array, running: Array | None
) -> tuple[Array, Array, Array, Array]:
    """From the gradient of each step's h: those of the input's and h's shares of the gates, of h and of c."""
    (steps, batch, depth), size, dtype = trace[0].shape, trace[1].shape[-1], trace[1].dtype
    check_dtypes(kind, dtype, grad.dtype, weight.dtype)
    check_shape(kind, "the gradient", grad, (steps, batch, size))
    check_shape(kind, "the recurrent weight", weight, (depth, size))
    to_inputs, (to_h, to_c) = buffers.empty_like(trace[0]), buffers.zeros((2, batch, size), dtype)
    to_hiddens = buffers.empty_like(to_inputs) if kind == "gru" else to_inputs
    if to_last_c is not None:
        to_c[...] = to_last_c
    ramp, panels, flags = np.arange(depth), _panels(weight[None]), _flags(kind, running, steps, batch)
    tasks, at_once, sizes = _divide(steps + 1, batch, size, panels)
    step, zero = _kernels_for(kind)[1], dtype.type(0)
    arrays = ramp, panels, packed(grad, grad.dtype), *trace, to_inputs, to_hiddens, to_h, to_c
    handles = handles_of(*arrays)
    for t in range(steps - 1, -2, -at_once):  # step -1 only finishes the first h's gradient
        step(tasks, t, zero, sizes, flags, handles)
    return to_inputs, to_hiddens, to_h, to_c

"""Recurrence: a cell (`cells.py`) applied once, or along a sequence. Each is one op, defined by others."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from autograd import kernels
from autograd.core import Fused
from autograd.core.modes import state as thread_state
from autograd.core.primitives import add, copy_array, stack, total, where
from autograd.kernels.dispatch import Dispatcher, composed
from autograd.ops.cells import CELLS, Parts, State, split
from autograd.ops.products import linear, matmul, weight_gradient


def _state(h: Any, c: Any) -> State:
    return (h,) if c is None else (h, c)


def _shows_steps() -> bool:
    """Whether a recording wants to see the plain ops."""
    return bool(thread_state.observers) and thread_state.observers[-1].wants_steps


def _gradients(grad: Any, likes: Sequence[Any]) -> list[Any]:
    """One for each output: zeros for those that nothing has used."""
    given = grad if type(grad) is dict else {0: grad}
    return [
        given[i] if i in given else np.broadcast_to(like.dtype.type(0), like.shape)
        for i, like in enumerate(likes)
    ]


# One step.


def _define_step(from_input: Any, from_hidden: Any, h: Any, c: Any, *, kind: str) -> Any:
    state = CELLS[kind].forward(from_input, from_hidden, _state(h, c))[0]
    return state[0] if c is None else state  # an op's only output comes in no tuple


@functools.partial(Dispatcher, smallest=1)
def _step_gradients(from_input: Any, from_hidden: Any, h: Any, c: Any, *grads: Any, kind: str) -> list[Any]:
    cell, state = CELLS[kind], _state(h, c)
    to_input, to_hidden, to_state = cell.backward(
        grads, cell.forward(from_input, from_hidden, state)[1], state
    )
    joined = np.concatenate(to_input, 1)
    return [joined, joined if cell.only_adds else np.concatenate(to_hidden, 1), *to_state, None][:4]


_STEPS = {
    kind: Fused(
        f"{kind}_cell",
        _define_step,
        lambda grad, wanted, from_input, from_hidden, h, c, kind: _step_gradients(
            from_input, from_hidden, h, c, *_gradients(grad, [h] if c is None else [c, c]), kind=kind
        ),
        outputs=("next_h", "next_c")[: 1 + (kind == "lstm")],
        differentiable=1 + (kind == "lstm"),
    )
    for kind in CELLS
}


def _advance(kind: str, from_input: Any, state: State, weight: Any, bias: Any) -> State:
    update = _define_step if _shows_steps() else _STEPS[kind].apply
    after = update(from_input, linear(state[0], weight, bias), *(*state, None)[:2], kind=kind)
    return (after,) if len(state) == 1 else after


def step(kind: str, x: Any, state: State, weights: Sequence[Any]) -> State:
    """The state after one input (batch, features). `weights` are the input's weight and bias, then h's."""
    return _advance(kind, linear(x, *weights[:2]), state, *weights[2:])


# A sequence.


def unroll(
    kind: str,
    x: Any,
    state: State,
    weights: Sequence[Any],
    running: Any,
    reverse: bool,
    projection: Any = None,
) -> tuple[Any, State]:
    """The h of every step of `x` (steps, batch, features), and the last state.

    Where `running` (steps, batch) is false, the state stands still. A `projection` multiplies each new h.
    """
    way, outputs = -1 if reverse else 1, []
    # The input's share of every step does not wait for the state, so it is one large product.
    for t, from_input in list(enumerate(linear(x, *weights[:2]).unbind()))[::way]:
        before, state = state, _advance(kind, from_input, state, *weights[2:])
        if projection is not None:
            state = linear(state[0], projection, None), state[1]
        if running is not None:
            state = tuple(where(running[t, :, None], *pair) for pair in zip(state, before, strict=True))
        outputs.append(state[0])
    return stack(*outputs[::way], dim=0), state


def _define(x: Any, h: Any, c: Any, running: Any, *weights: Any, kind: str, reverse: bool) -> tuple[Any, ...]:
    out, last = unroll(kind, x, _state(h, c), weights, running, reverse)
    return out, *last


def _where_running(running: Any, xs: Parts, others: Parts) -> Parts:
    return xs if running is None else [np.where(running, *pair) for pair in zip(xs, others, strict=False)]


@functools.cache
def _scanned(kind: str) -> tuple[Callable[..., list[Parts]], ...]:
    """A step forwards and a step backwards, for `kernels.scan`."""
    cell = CELLS[kind]

    def forwards(*operands: Any) -> list[Parts]:
        *state, from_input, running, weight, bias = operands
        product = kernels.times_panels(state[0], weight, from_input.shape[1])
        new, seen = cell.forward(from_input, product if bias is None else product + bias, tuple(state))
        kept = _where_running(running, new, state)
        return [*[[x] for x in kept], seen, kept[:1]]

    def backwards(later: Any, *operands: Any) -> list[Parts]:
        """It carries the gradient of the later step's gates, and what reaches the state past them."""
        *grads, grad, seen, h, c, running, weight = operands
        grads[0] = kernels.times_panels(later, weight, h.shape[1]) + grads[0] + grad
        *to_gates, past = cell.backward(tuple(grads), split(seen, seen.shape[1] // h.shape[1]), _state(h, c))
        to_state = [np.zeros_like(h) if x is None else x for x in past]
        to_input, to_hidden = (_where_running(running, parts, [0] * cell.gates) for parts in to_gates)
        carried = [to_hidden, *[[x] for x in _where_running(running, to_state, grads)]]
        return carried if cell.only_adds else [*carried, to_input]

    return forwards, backwards


def _forward(
    x: Any,
    h: Any,
    c: Any,
    running: Any,
    w_ih: Any,
    b_ih: Any,
    w_hh: Any,
    b_hh: Any,
    *,
    kind: str,
    reverse: bool,
) -> tuple[Any, ...]:
    state, size = _state(h, c), h.shape[1]
    rows = CELLS[kind].gates * size
    if w_hh.shape != (rows, size) or len(w_ih) != rows or (b_hh is not None and b_hh.shape != (rows,)):
        raise ValueError(f"the recurrent weight must be {(rows, size)}, and all parameters have {rows} rows")
    sequences = linear(x, w_ih, b_ih), None if running is None else running[..., None]
    *histories, seen, out = kernels.scan(
        *state,
        *sequences,
        kernels.panels(w_hh.T, rows=len(h)),
        b_hh,
        step=_scanned(kind)[0],
        carried=len(state),
        stepped=len(sequences),
        reverse=reverse,
    )
    last = [copy_array(history[0 if reverse else -1]) for history in histories]
    before = [history[1:] if reverse else history[:-1] for history in histories]
    return out, *last, seen, before[0], before[-1]


def _backward(
    grad: Any,
    wanted: list[bool],
    x: Any,
    running: Any,
    w_ih: Any,
    w_hh: Any,
    seen: Any,
    hs: Any,
    cs: Any,
    kind: str,
    reverse: bool,
) -> list[Any]:
    cs = cs if kind == "lstm" else None
    to_out, *to_last = _gradients(grad, [hs, *[history[0] for history in _state(hs, cs)]])
    none_later = np.broadcast_to(hs.dtype.type(0), (hs.shape[1], len(w_hh)))
    sequences = to_out, seen, hs, cs, None if running is None else running[..., None]
    to_gates, *histories = kernels.scan(
        none_later,
        *to_last,
        *sequences,
        kernels.panels(w_hh, rows=hs.shape[1]),
        step=_scanned(kind)[1],
        carried=1 + len(to_last),
        stepped=len(sequences),
        reverse=not reverse,
    )
    first, to_hiddens = (-1, to_gates[1:]) if reverse else (0, to_gates[:-1])
    to_inputs = to_hiddens if CELLS[kind].only_adds else histories[-1]
    to_b_ih = total(to_inputs, dims=(0, 1))
    # All the steps' shares of a weight's gradient are one product.
    rules: Sequence[Callable[[], Any]] = (
        lambda: matmul(to_inputs, w_ih),
        lambda: add(matmul(to_gates[first], w_hh), histories[0][first]),
        lambda: copy_array(histories[1][first]),
        lambda: None,
        lambda: weight_gradient(to_inputs, x),
        lambda: to_b_ih,
        lambda: weight_gradient(to_hiddens, hs),
        lambda: to_b_ih if to_hiddens is to_inputs else total(to_hiddens, dims=(0, 1)),
    )
    return [rule() if wants else None for rule, wants in zip(rules, wanted, strict=True)]


_SEQUENCES = {
    kind: Fused(
        kind,
        _define,
        _backward,
        composed(_forward),
        inputs=("x", "h", "c", "running", "w_ih", "b_ih", "w_hh", "b_hh"),
        outputs=("out", "last_h", *["last_c"] * (kind == "lstm"), "seen", "hs", "cs"),
        differentiable=2 + (kind == "lstm"),
        constants=["running"],
    )
    for kind in CELLS
}


def run(
    kind: str,
    x: Any,
    state: State,
    weights: Sequence[Any],
    running: Any,
    reverse: bool,
    projection: Any = None,
) -> tuple[Any, State]:
    """`unroll`, as one op. A single step would not repay packing the weights."""
    if projection is not None or len(x) == 1 or _shows_steps():
        return unroll(kind, x, state, weights, running, reverse, projection)
    inputs = x.contiguous(), *(*state, None)[:2], running, *weights
    out, *rest = _SEQUENCES[kind].apply(*inputs, kind=kind, reverse=reverse)
    return out, tuple(rest[: len(state)])

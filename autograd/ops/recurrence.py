"""Recurrence: an update rule applied along a sequence. The loop here defines it, and kernels run it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from autograd import kernels
from autograd.core import Fused
from autograd.core.modes import state as thread_state
from autograd.core.primitives import cat, reshape, stack, total, where
from autograd.ops.products import linear, matmul, weight_gradient

_FEWEST_ROWS = 4
State = tuple[Any, ...]  # tensors: (h,), or an LSTM's (h, c)


def lstm_update(gates: Any, c: Any) -> State:
    """The next (h, c), from the four gates' inputs side by side along dimension 1."""
    write, keep, candidate, read = gates.chunk(4, 1)
    c = keep.sigmoid() * c + write.sigmoid() * candidate.tanh()
    return read.sigmoid() * c.tanh(), c


def _gru_update(from_input: Any, from_hidden: Any, state: State) -> State:
    (x_reset, x_keep, x_new), (h_reset, h_keep, h_new) = from_input.chunk(3, 1), from_hidden.chunk(3, 1)
    reset, keep = (x_reset + h_reset).sigmoid(), (x_keep + h_keep).sigmoid()
    candidate = (x_new + reset * h_new).tanh()
    return (candidate + keep * (state[0] - candidate),)


# Each gives the next state, from linear functions of the input and of h.
UPDATES = {
    "rnn_tanh": lambda from_input, from_hidden, state: ((from_input + from_hidden).tanh(),),
    "rnn_relu": lambda from_input, from_hidden, state: ((from_input + from_hidden).relu(),),
    "lstm": lambda from_input, from_hidden, state: lstm_update(from_input + from_hidden, state[1]),
    "gru": _gru_update,
}


def unroll(
    kind: str, x: Any, state: State, weights: Sequence[Any], running: Any = None, projection: Any = None
) -> tuple[Any, State]:
    """The h of every step of `x` (steps, batch, features), and the last state.

    Where `running` (steps, batch) is false, the state stands still. A `projection` multiplies each new h.
    """
    w_ih, b_ih, w_hh, b_hh = weights
    outputs = []
    # The input's share of every step does not wait for the state, so it is one large product.
    for t, from_input in enumerate(linear(x, w_ih, b_ih).unbind()):
        before, state = state, UPDATES[kind](from_input, linear(state[0], w_hh, b_hh), state)
        if projection is not None:
            state = linear(state[0], projection, None), state[1]
        if running is not None:
            state = tuple(where(running[t, :, None], *pair) for pair in zip(state, before, strict=True))
        outputs.append(state[0])
    return stack(*outputs, dim=0), state


def _define(x: Any, h: Any, c: Any, running: Any, *weights: Any, kind: str) -> tuple[Any]:
    """A fused op has one differentiable output, so an LSTM's last c follows the hs as one more step."""
    hs, last = unroll(kind, x, (h,) if c is None else (h, c), weights, running)
    return (hs if c is None else cat(hs, last[1][None], dim=0),)


def _forward(
    x: Any, h: Any, c: Any, running: Any, w_ih: Any, b_ih: Any, w_hh: Any, b_hh: Any, *, kind: str
) -> tuple[np.ndarray, ...]:
    gates, hs, extras = kernels.recur(kind, linear(x, w_ih, b_ih), h, c, w_hh, b_hh, running)
    parts = [hs[1:]] if c is None else [hs[1:], extras[-1:]]
    return cat(*parts, dim=0), gates, hs, extras


def _backward(
    grad: Any,
    wanted: list[bool],
    x: Any,
    running: Any,
    w_ih: Any,
    w_hh: Any,
    gates: Any,
    hs: Any,
    extras: Any,
    kind: str,
) -> list[Any]:
    to_hs, to_last_c = grad[: len(x)], grad[-1] if len(grad) > len(x) else None
    to_inputs, to_hiddens, to_h, to_c = kernels.recur_grad(
        kind, to_hs, to_last_c, (gates, hs, extras), w_hh, running
    )
    to_b_ih = total(to_inputs, dims=(0, 1))
    # All the steps' shares of a weight's gradient are one product.
    rules: Sequence[Callable[[], Any]] = (
        lambda: matmul(to_inputs, w_ih),
        lambda: to_h,
        lambda: to_c,
        lambda: None,
        partial(weight_gradient, to_inputs, x),
        lambda: to_b_ih,
        partial(weight_gradient, to_hiddens, hs[:-1]),
        lambda: to_b_ih.copy() if to_hiddens is to_inputs else total(to_hiddens, dims=(0, 1)),
    )
    return [rule() if wants else None for rule, wants in zip(rules, wanted, strict=True)]


_FUSED = {
    kind: Fused(
        kind, _define, _backward, _forward, outputs=("out", "gates", "hs", "extras"), constants=["running"]
    )
    for kind in UPDATES
}


def _worth_fusing(steps: int, h: Any) -> bool:
    """Not for a few rows, which do not repay packing the weights, nor for a recording, which shows steps."""
    observers = thread_state.observers
    recorded = bool(observers) and observers[-1].wants_steps
    return steps * len(h) >= _FEWEST_ROWS and steps * h.numel() >= 512 and not recorded


def _fused(kind: str, x: Any, state: State, weights: Sequence[Any], running: Any = None) -> Any:
    h, c = (*state, None)[:2]
    return _FUSED[kind].apply(x, h, c, running, *weights, kind=kind)[0]


def run(
    kind: str, x: Any, state: State, weights: Sequence[Any], running: Any = None, projection: Any = None
) -> tuple[Any, State]:
    """`unroll`, as one op where that is faster."""
    if projection is not None or not _worth_fusing(len(x), state[0]):
        return unroll(kind, x, state, weights, running, projection)
    out = _fused(kind, x.contiguous(), state, weights, running)
    return (out, (out[-1],)) if len(state) == 1 else (out[:-1].clone(), (out[-2], out[-1]))


def step(kind: str, x: Any, state: State, weights: Sequence[Any]) -> State:
    """The state after one input (batch, features)."""
    if _worth_fusing(1, state[0]):
        return tuple(
            part.clone() for part in _fused(kind, reshape(x, shape=(1, *x.shape)), state, weights)
        )  # views cannot detach_()
    return UPDATES[kind](linear(x, *weights[:2]), linear(state[0], *weights[2:]), state)

"""The update rules of recurrent layers, and their gradients. They run on tensors, on arrays and in kernels.

Going forwards, a cell gets linear functions of the input and of h, their gates side by side, and the state.
It gives the next state, and what it has `seen`: the parts that its gradient needs.

Going backwards, it gets the next state's gradient, those parts, and the state. It gives the parts of the two
linear functions' gradients, and what reaches the state other than through them, or None.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from autograd.core.tensor_base import TensorBase
from autograd.ops.arithmetic import relu
from autograd.ops.transcendental import sech2, sigmoid, tanh

Parts = Sequence[Any]
State = tuple[Any, ...]  # (h,), or an LSTM's (h, c)


class Cell(NamedTuple):
    """An update rule."""

    gates: int
    forward: Callable[[Any, Any, State], tuple[State, Parts]]
    backward: Callable[[State, Parts, State], tuple[Parts, Parts, State]]
    only_adds: bool = True  # the two linear functions, which therefore have the same gradient


def split(x: Any, count: int) -> Parts:
    """Equal parts along dimension 1."""
    if isinstance(x, TensorBase):
        return x.chunk(count, 1)  # type: ignore[attr-defined]
    size = x.shape[1] // count
    return [x[:, i * size : (i + 1) * size] for i in range(count)]


def _gate(x: Any) -> tuple[Any, Any, Any]:
    """`sigmoid(x)`, one minus that, and its slope. Each is right where the gate levels off."""
    small = np.exp(-np.abs(x))
    near_one = 1 / (1 + small)
    near_zero = small * near_one
    return np.where(x > 0, near_one, near_zero), np.where(x > 0, near_zero, near_one), near_zero * near_one


def lstm_update(gates: Parts, c: Any) -> State:
    """The next (h, c), from the four gates' inputs."""
    write, keep, candidate, read = gates
    c = sigmoid(keep) * c + sigmoid(write) * tanh(candidate)
    return sigmoid(read) * tanh(c), c


def _lstm(from_input: Any, from_hidden: Any, state: State) -> tuple[State, Parts]:
    gates = split(from_input + from_hidden, 4)
    return lstm_update(gates, state[1]), gates


def _lstm_back(grads: State, seen: Parts, state: State) -> tuple[Parts, Parts, State]:
    (to_h, to_c), c, (*gates, new, last) = grads, state[1], seen
    (write, _, write_slope), (keep, _, keep_slope), (read, _, read_slope) = map(_gate, (*gates, last))
    candidate = tanh(new)
    new_c = keep * c + write * candidate
    to_c = to_c + to_h * read * sech2(new_c)
    to_gates = [
        to_c * candidate * write_slope,
        to_c * c * keep_slope,
        to_c * write * sech2(new),
        to_h * tanh(new_c) * read_slope,
    ]
    return to_gates, to_gates, (None, to_c * keep)


def _gru(from_input: Any, from_hidden: Any, state: State) -> tuple[State, Parts]:
    (x_reset, x_keep, x_new), (h_reset, h_keep, h_new) = split(from_input, 3), split(from_hidden, 3)
    reset, keep = x_reset + h_reset, x_keep + h_keep
    new = x_new + sigmoid(reset) * h_new
    candidate = tanh(new)
    return (candidate + sigmoid(keep) * (state[0] - candidate),), [reset, keep, new, h_new]


def _gru_back(grads: State, seen: Parts, state: State) -> tuple[Parts, Parts, State]:
    (to_h,), (h,), (*gates, new, h_new) = grads, state, seen
    (reset, _, reset_slope), (keep, replace, keep_slope) = map(_gate, gates)
    to_new = to_h * replace * sech2(new)
    to_gates = to_new * h_new * reset_slope, to_h * (h - tanh(new)) * keep_slope
    return [*to_gates, to_new], [*to_gates, to_new * reset], (to_h * keep,)


def _elman(activation: Callable[[Any], Any], rule: Callable[[Any, Any], Any]) -> Cell:
    def forward(from_input: Any, from_hidden: Any, state: State) -> tuple[State, Parts]:
        total = from_input + from_hidden
        return (activation(total),), [total]

    def backward(grads: State, seen: Parts, state: State) -> tuple[Parts, Parts, State]:
        to_total = [rule(*grads, *seen)]
        return to_total, to_total, (None,)

    return Cell(1, forward, backward)


CELLS = {
    "rnn_tanh": _elman(tanh, lambda grad, x: grad * sech2(x)),
    "rnn_relu": _elman(relu, lambda grad, x: np.where(x <= 0, 0, grad)),
    "lstm": Cell(4, _lstm, _lstm_back),
    "gru": Cell(3, _gru, _gru_back, only_adds=False),
}

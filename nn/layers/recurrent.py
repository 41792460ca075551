"""Recurrent layers. Each kind is one update rule: its cell applies it once, its layer along a sequence."""

from __future__ import annotations

from typing import Any

import autograd as ag
import nn.functional as F
from autograd import Tensor
from autograd.ops import recurrence
from nn import init
from nn.layers.convolution import Conv2d, Sizes
from nn.module import Module
from nn.parameter import blank
from nn.utils.rnn import PackedSequence, pad_packed_sequence

State = tuple[Tensor, ...]  # (h,), or an LSTM's (h, c)


class _Recurrence(Module):
    """An update rule, and the weights that feed it."""

    _kind: str  # which of `recurrence.UPDATES`
    gates = 1
    proj_size = 0
    _repr_fields: tuple[str, ...] = ("input_size", "hidden_size")

    def __init__(self, input_size: int, hidden_size: int, bias: bool) -> None:
        super().__init__()
        if hidden_size < 1:
            raise ValueError(f"{type(self).__name__}: hidden_size must be positive, not {hidden_size}")
        self.input_size, self.hidden_size = input_size, hidden_size
        self.bias: Any = bias

    def state_sizes(self) -> tuple[int, ...]:
        """The size of each part of the state."""
        return (self.hidden_size,)

    def reset_parameters(self) -> None:
        """Draw new weights."""
        init.fan_in_uniform_(self.hidden_size, *self.parameters(recurse=False))

    def _add_weights(self, suffix: str, inputs: int, device: Any, dtype: Any) -> None:
        rows = self.gates * self.hidden_size
        shapes = {"weight_ih": (rows, inputs), "weight_hh": (rows, self.state_sizes()[0])}
        for name, shape in shapes.items():
            self.register_parameter(name + suffix, blank(shape, device, dtype))
        for name in ("bias_ih", "bias_hh"):
            self.register_parameter(name + suffix, blank(rows, device, dtype) if self.bias else None)
        if self.proj_size:
            self.register_parameter(
                "weight_hr" + suffix, blank((self.proj_size, self.hidden_size), device, dtype)
            )

    def _check_input(self, input: Tensor, rank: int) -> None:
        if input.ndim not in (rank - 1, rank) or input.shape[-1] != self.input_size:
            raise ValueError(
                f"{type(self).__name__} takes {rank} dimensions, or {rank - 1} without a batch, "
                f"the last of size {self.input_size}: not the shape {tuple(input.shape)}"
            )

    def _first_state(self, hx: Any, leading: tuple[int, ...], dtype: Any) -> State:
        """The given state, checked, since a wrong shape could broadcast. By default, zeros."""
        shapes = [(*leading, size) for size in self.state_sizes()]
        if hx is None:
            return tuple(ag.zeros(shape, dtype=dtype) for shape in shapes)
        state = tuple(map(ag.as_tensor, hx if isinstance(hx, (tuple, list)) else (hx,)))
        if (given := [tuple(part.shape) for part in state]) != shapes:
            raise RuntimeError(
                f"{type(self).__name__}: the hidden state's shapes must be {shapes}, not {given}"
            )
        return state


class _ElmanRule(_Recurrence):
    def _use(self, nonlinearity: str) -> None:
        if nonlinearity not in ("tanh", "relu"):
            raise ValueError(f"nonlinearity must be 'tanh' or 'relu', not {nonlinearity!r}")
        self.nonlinearity, self._kind = nonlinearity, f"rnn_{nonlinearity}"


class _LSTMRule(_Recurrence):
    _kind, gates = "lstm", 4

    def state_sizes(self) -> tuple[int, ...]:
        return self.proj_size or self.hidden_size, self.hidden_size


class _GRURule(_Recurrence):
    _kind, gates = "gru", 3


def _unwrapped(state: State) -> Any:
    return state if len(state) > 1 else state[0]


class _Cell(_Recurrence):
    def __init__(
        self, input_size: int, hidden_size: int, bias: bool = True, device: Any = None, dtype: Any = None
    ) -> None:
        super().__init__(input_size, hidden_size, bias)
        self._add_weights("", input_size, device, dtype)
        self.reset_parameters()

    def forward(self, input: Tensor, hx: Any = None) -> Any:
        self._check_input(input, 2)
        state = self._first_state(hx, tuple(input.shape[:-1]), self.weight_ih.dtype)
        if input.ndim == 2:
            return _unwrapped(self._step(input, state))
        state = self._step(input[None], tuple(part[None] for part in state))
        return _unwrapped(tuple(part[0] for part in state))

    def _step(self, input: Tensor, state: State) -> State:
        weights = self.weight_ih, self.bias_ih, self.weight_hh, self.bias_hh
        return recurrence.step(self._kind, ag.as_tensor(input), state, weights)


class RNNCell(_Cell, _ElmanRule):
    """One step of `RNN`: (input, h) to the next h."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        bias: bool = True,
        nonlinearity: str = "tanh",
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__(input_size, hidden_size, bias, device, dtype)
        self._use(nonlinearity)


class LSTMCell(_Cell, _LSTMRule):
    """One step of `LSTM`: (input, (h, c)) to the next (h, c)."""


class GRUCell(_Cell, _GRURule):
    """One step of `GRU`: (input, h) to the next h."""


class RNNBase(_Recurrence):
    """Runs a rule along (time, batch, features), or with `batch_first` along (batch, time, features).

    It returns the top layer's h at every step, and the last state of every layer and direction,
    as (layers x directions, batch, size). In a `PackedSequence`, each sequence stops at its own end.
    """

    _repr_fields = (*_Recurrence._repr_fields, "num_layers", "batch_first", "dropout", "bidirectional")

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
        proj_size: int = 0,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__(input_size, hidden_size, bias)
        name = type(self).__name__
        if num_layers < 1 or not 0 <= dropout <= 1:
            raise ValueError(
                f"{name} needs num_layers >= 1 and dropout in [0, 1], not {num_layers} and {dropout}"
            )
        if proj_size and not (isinstance(self, _LSTMRule) and 0 < proj_size < hidden_size):
            raise ValueError(f"{name}: proj_size={proj_size} needs an LSTM with a larger hidden_size")
        self.num_layers, self.batch_first, self.dropout = num_layers, batch_first, float(dropout)
        self.bidirectional, self.proj_size = bidirectional, proj_size
        self._directions = ("", "_reverse") if bidirectional else ("",)
        for layer in range(num_layers):
            inputs = len(self._directions) * self.state_sizes()[0] if layer else input_size
            for direction in self._directions:
                self._add_weights(f"_l{layer}{direction}", inputs, device, dtype)
        self.reset_parameters()

    def flatten_parameters(self) -> None:
        """Nothing: only a GPU library wants the weights in one block."""

    def forward(self, input: Tensor | PackedSequence, hx: Any = None) -> tuple[Any, Any]:
        if isinstance(input, PackedSequence):
            return self._run_packed(input, hx)
        self._check_input(input, 3)
        sequence, batched = ag.as_tensor(input), input.ndim == 3
        if batched and self.batch_first:
            sequence = sequence.transpose(0, 1)
        if not len(sequence):
            raise ValueError(f"{type(self).__name__} needs a sequence of at least one step")
        first = self._start(sequence, hx)
        if not batched:
            sequence, last = self._run_layers(sequence[:, None], tuple(part[:, None] for part in first))
            return sequence[:, 0], _unwrapped(tuple(part[:, 0] for part in last))
        sequence, last = self._run_layers(sequence, first)
        return sequence.transpose(0, 1) if self.batch_first else sequence, _unwrapped(last)

    def _start(self, sequence: Tensor, hx: Any) -> State:
        runs = self.num_layers * len(self._directions)
        return self._first_state(hx, (runs, *sequence.shape[1:-1]), self.weight_ih_l0.dtype)

    def _run_packed(self, packed: PackedSequence, hx: Any) -> tuple[PackedSequence, Any]:
        sequence, lengths = pad_packed_sequence(packed)
        self._check_input(sequence, 3)
        running = ag.arange(len(sequence))[:, None] < lengths
        sequence, last = self._run_layers(sequence, self._start(sequence, hx), running)
        return packed._replace(data=sequence[packed.places()]), _unwrapped(last)

    def _run_layers(
        self, sequence: Tensor, first: State, running: Tensor | None = None
    ) -> tuple[Tensor, State]:
        starts = zip(*(part.unbind() for part in first), strict=True)
        ends: list[State] = []
        for layer in range(self.num_layers):
            if layer and self.dropout:
                sequence = F.dropout(sequence, self.dropout, self.training)
            runs = [self._run(sequence, next(starts), layer, way, running) for way in self._directions]
            sequence = ag.cat([outputs for outputs, _ in runs], 2) if self.bidirectional else runs[0][0]
            ends += [state for _, state in runs]
        return sequence, tuple(ag.stack(parts) for parts in zip(*ends, strict=True))

    def _run(
        self, sequence: Tensor, state: State, layer: int, direction: str, running: Tensor | None
    ) -> tuple[Tensor, State]:
        names = "weight_ih", "bias_ih", "weight_hh", "bias_hh", "weight_hr"
        *weights, projection = (getattr(self, f"{name}_l{layer}{direction}", None) for name in names)
        if not direction:
            return recurrence.run(self._kind, sequence, state, weights, running, projection)
        running = None if running is None else running[::-1]
        outputs, state = recurrence.run(self._kind, sequence[::-1], state, weights, running, projection)
        return outputs[::-1], state


class RNN(RNNBase, _ElmanRule):
    """Elman's network: h' = tanh(W x + U h + b), or ReLU. `forward(input, h)` returns (outputs, h)."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        nonlinearity: str = "tanh",
        *args: Any,
        **options: Any,
    ) -> None:
        super().__init__(input_size, hidden_size, num_layers, *args, **options)
        self._use(nonlinearity)


class LSTM(RNNBase, _LSTMRule):
    """Long short-term memory. `forward(input, (h, c))` returns (outputs, (h, c))."""


class GRU(RNNBase, _GRURule):
    """The gated recurrent unit (Cho et al. 2014). `forward(input, h)` returns (outputs, h)."""


class ConvLSTMCell(Module):
    """An LSTM step whose gates are convolutions, so that its state is an image (Shi et al. 2015).

    It takes (batch, in_channels, height, width) and (h, c), and returns the next (h, c).
    """

    def __init__(
        self, in_channels: int, hidden_channels: int, kernel_size: Sizes = 3, bias: bool = True
    ) -> None:
        super().__init__()
        self.in_channels, self.hidden_channels = in_channels, hidden_channels
        self.conv = Conv2d(
            in_channels + hidden_channels, 4 * hidden_channels, kernel_size, 1, "same", bias=bias
        )

    def forward(self, input: Tensor, hx: State | None = None) -> State:
        if input.ndim != 4 or input.shape[1] != self.in_channels:
            wanted = f"(batch, {self.in_channels}, height, width)"
            raise ValueError(f"ConvLSTM takes frames of shape {wanted}, not {tuple(input.shape)}")
        shape = (input.shape[0], self.hidden_channels, *input.shape[2:])
        h, c = (ag.zeros(shape, dtype=self.conv.weight.dtype),) * 2 if hx is None else hx
        if not h.shape == c.shape == shape:
            raise RuntimeError(
                f"ConvLSTM: h and c must be {shape}, not {tuple(h.shape)} and {tuple(c.shape)}"
            )
        return recurrence.lstm_update(self.conv(ag.cat([input, h], 1)), c)


class ConvLSTM(Module):
    """Stacked `ConvLSTMCell`s, along (time, batch, channels, height, width) unless `batch_first`.

    Like `LSTM` it returns (outputs, (h, c)), with states of (layers, batch, hidden_channels, height, width).
    """

    def __init__(
        self,
        in_channels: int,
        hidden_channels: int,
        kernel_size: Sizes = 3,
        num_layers: int = 1,
        bias: bool = True,
        batch_first: bool = False,
    ) -> None:
        super().__init__()
        if num_layers < 1:
            raise ValueError(f"ConvLSTM needs at least one layer, not {num_layers}")
        self.batch_first = batch_first
        inputs = [in_channels] + [hidden_channels] * (num_layers - 1)
        self.cells = [ConvLSTMCell(channels, hidden_channels, kernel_size, bias) for channels in inputs]

    def forward(self, input: Tensor, hx: State | None = None) -> tuple[Tensor, State]:
        time = 1 if self.batch_first else 0
        if input.ndim != 5 or not input.shape[time]:
            raise ValueError(f"ConvLSTM takes 5 dimensions and at least one step, not {tuple(input.shape)}")
        if hx is not None and [len(part) for part in hx] != [len(self.cells)] * 2:
            raise RuntimeError(f"ConvLSTM: the state must be (h, c), each with {len(self.cells)} layers")
        frames, ends = list(ag.as_tensor(input).unbind(time)), []
        for layer, cell in enumerate(self.cells):
            state: Any = None if hx is None else (hx[0][layer], hx[1][layer])
            for step, frame in enumerate(frames):
                state = cell(frame, state)
                frames[step] = state[0]
            ends.append(state)
        return ag.stack(frames, time), tuple(ag.stack(parts) for parts in zip(*ends, strict=True))

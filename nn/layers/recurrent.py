"""Recurrent layers. Each kind is one update rule: its cell applies it once, its layer along a sequence."""

from __future__ import annotations

from typing import Any

import autograd as ag
import nn.functional as F
from autograd import Tensor
from autograd.ops import recurrence
from autograd.ops.cells import CELLS, lstm_update
from nn import init
from nn.layers.convolution import Conv2d, Sizes
from nn.module import Module
from nn.parameter import blank
from nn.utils.rnn import PackedSequence, pad_packed_sequence

State = tuple[Tensor, ...]  # (h,), or an LSTM's (h, c)

_WRONG_STATE = "the hidden state's shapes must be {}, not {}"


class _Recurrence(Module):
    """The weights that feed an update rule."""

    __shown__: tuple[str, ...] = ("input_size", "hidden_size")

    def __init__(self, input_size: int, hidden_size: int, bias: bool) -> None:
        super().__init__()
        if hidden_size < 1:
            raise ValueError(f"{type(self).__name__}: hidden_size must be positive, not {hidden_size}")
        self.input_size, self.hidden_size = input_size, hidden_size
        self.bias: Any = bias

    def reset_parameters(self) -> None:
        """Draw new weights."""
        init.fan_in_uniform_(self.hidden_size, *self.parameters())


def _add_weights(
    layer: _Recurrence, rule: str, suffix: str, inputs: int, projected: int, device: Any, dtype: Any
) -> None:
    rows = CELLS[rule].gates * layer.hidden_size
    for name, shape in {
        "weight_ih": (rows, inputs),
        "weight_hh": (rows, projected or layer.hidden_size),
    }.items():
        layer.register_parameter(name + suffix, blank(shape, device, dtype))
    for name in ("bias_ih", "bias_hh"):
        layer.register_parameter(name + suffix, blank(rows, device, dtype) if layer.bias else None)
    if projected:
        layer.register_parameter("weight_hr" + suffix, blank((projected, layer.hidden_size), device, dtype))


def _elman(nonlinearity: str) -> str:
    if nonlinearity not in ("tanh", "relu"):
        raise ValueError(f"nonlinearity must be 'tanh' or 'relu', not {nonlinearity!r}")
    return f"rnn_{nonlinearity}"


def _bad_input(layer: _Recurrence, input: Tensor, rank: int) -> ValueError:
    return ValueError(
        f"{type(layer).__name__} takes {rank} dimensions, or {rank - 1} without a batch, "
        f"the last of size {layer.input_size}: not the shape {tuple(input.shape)}"
    )


def _parts(layer: _Recurrence, rule: str, hx: Any) -> State:
    state = tuple(map(ag.as_tensor, hx if isinstance(hx, (tuple, list)) else (hx,)))
    if len(state) != 1 + (rule == "lstm"):
        wanted = "a pair (h, c)" if rule == "lstm" else "one tensor"
        shapes = [tuple(part.shape) for part in state]
        raise RuntimeError(
            f"{type(layer).__name__}: the hidden state must be {wanted}, not the shapes {shapes}"
        )
    return state


def _unwrapped(state: State) -> Any:
    return state if len(state) > 1 else state[0]


class _Cell(_Recurrence):
    __rule__: str

    def __init__(
        self, input_size: int, hidden_size: int, bias: bool = True, device: Any = None, dtype: Any = None
    ) -> None:
        super().__init__(input_size, hidden_size, bias)
        _add_weights(self, self.__rule__, "", input_size, 0, device, dtype)
        self.reset_parameters()

    def forward(self, input: Tensor, hx: Any = None) -> Any:
        if input.ndim not in (1, 2) or input.shape[-1] != self.input_size:
            raise _bad_input(self, input, 2)
        rule, shape = self.__rule__, (*input.shape[:-1], self.hidden_size)
        if hx is None:
            hx = [ag.zeros(shape, dtype=self.weight_ih.dtype) for _ in range(1 + (rule == "lstm"))]
        state = _parts(self, rule, hx)
        if (given := [tuple(part.shape) for part in state]) != [shape] * len(state):  # it could broadcast
            raise RuntimeError(f"{type(self).__name__}: {_WRONG_STATE.format([shape] * len(state), given)}")
        input, weights = ag.as_tensor(input), (self.weight_ih, self.bias_ih, self.weight_hh, self.bias_hh)
        if input.ndim == 2:
            return _unwrapped(recurrence.step(rule, input, state, weights))
        state = recurrence.step(rule, input[None], tuple(part[None] for part in state), weights)
        return _unwrapped(tuple(part[0] for part in state))


class RNNCell(_Cell):
    """One step of `RNN`: (input, h) to the next h."""

    __rule__ = property(lambda self: _elman(self.nonlinearity))  # type: ignore[assignment]

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        bias: bool = True,
        nonlinearity: str = "tanh",
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        self.nonlinearity = nonlinearity
        super().__init__(input_size, hidden_size, bias, device, dtype)


class LSTMCell(_Cell):
    """One step of `LSTM`: (input, (h, c)) to the next (h, c)."""

    __rule__ = "lstm"


class GRUCell(_Cell):
    """One step of `GRU`: (input, h) to the next h."""

    __rule__ = "gru"


class RNNBase(_Recurrence):
    """Runs a rule along (time, batch, features), or with `batch_first` along (batch, time, features).

    `mode` is "LSTM", "GRU", "RNN_TANH" or "RNN_RELU". It returns the top layer's h at every step, and the
    last state of every layer and direction, as (layers x directions, batch, size). In a `PackedSequence`,
    each sequence stops at its own end.
    """

    __shown__ = (*_Recurrence.__shown__, "num_layers", "batch_first", "dropout", "bidirectional")

    def __init__(
        self,
        mode: str,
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
        if mode not in (modes := [rule.upper() for rule in CELLS]):
            raise ValueError(f"{name}: mode must be one of {modes}, not {mode!r}")
        if num_layers < 1 or not 0 <= dropout <= 1:
            raise ValueError(
                f"{name} needs num_layers >= 1 and dropout in [0, 1], not {num_layers} and {dropout}"
            )
        if proj_size and not (mode == "LSTM" and 0 < proj_size < hidden_size):
            raise ValueError(f"{name}: proj_size={proj_size} needs an LSTM with a larger hidden_size")
        self.num_layers, self.batch_first, self.dropout = num_layers, batch_first, float(dropout)
        self.mode, self.bidirectional, self.proj_size = mode, bidirectional, proj_size
        for layer in range(num_layers):
            inputs = len(_suffixes(self, 0)) * (proj_size or hidden_size) if layer else input_size
            for suffix in _suffixes(self, layer):
                _add_weights(self, mode.lower(), suffix, inputs, proj_size, device, dtype)
        self.reset_parameters()

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if "mode" not in state:  # from 0.1.0
            self.mode = state.get("_kind", "lstm" if isinstance(self, LSTM) else "gru").upper()

    def flatten_parameters(self) -> None:
        """Nothing: only a GPU library wants the weights in one block."""

    @property
    def all_weights(self) -> list[list[Tensor]]:
        """The parameters of each layer and direction."""
        names = "weight_ih", "weight_hh", "bias_ih", "bias_hh", "weight_hr"
        suffixes = [suffix for layer in range(self.num_layers) for suffix in _suffixes(self, layer)]
        found = [[getattr(self, name + suffix, None) for name in names] for suffix in suffixes]
        return [[weight for weight in weights if weight is not None] for weights in found]

    def check_input(self, input: Tensor, batch_sizes: Tensor | None) -> None:
        """Raise unless `input` is a batch or, with `batch_sizes`, the data of a `PackedSequence`."""
        if input.ndim != (3 if batch_sizes is None else 2) or input.shape[-1] != self.input_size:
            raise _bad_input(self, input, 3)

    def get_expected_hidden_size(self, input: Tensor, batch_sizes: Tensor | None) -> tuple[int, int, int]:
        """The shape of h for this input."""
        return _state_shape(self, input, batch_sizes, self.proj_size or self.hidden_size)

    def check_hidden_size(
        self, hx: Tensor, expected_hidden_size: tuple[int, int, int], msg: str = _WRONG_STATE
    ) -> None:
        """Raise unless a state has the expected shape, since another could broadcast."""
        if tuple(hx.shape) != tuple(expected_hidden_size):
            raise RuntimeError(f"{type(self).__name__}: {msg.format(expected_hidden_size, tuple(hx.shape))}")

    def check_forward_args(self, input: Tensor, hidden: Any, batch_sizes: Tensor | None) -> None:
        """Raise unless the input and the first state fit."""
        self.check_input(input, batch_sizes)
        h = hidden[0] if self.mode == "LSTM" else hidden
        self.check_hidden_size(h, self.get_expected_hidden_size(input, batch_sizes))

    def permute_hidden(self, hx: Any, permutation: Tensor | None) -> Any:
        """The state with its examples in another order."""
        if permutation is None:
            return hx
        return tuple(part[:, permutation] for part in hx) if self.mode == "LSTM" else hx[:, permutation]

    def forward(self, input: Tensor | PackedSequence, hx: Any = None) -> tuple[Any, Any]:
        state = None if hx is None else _parts(self, self.mode.lower(), hx)
        if isinstance(input, PackedSequence):
            return self.__run_packed(input, state)
        if input.ndim not in (2, 3):
            raise _bad_input(self, input, 3)
        input = ag.as_tensor(input)
        if input.ndim == 3:
            output, last = self.__run_batch(input, state)
        else:
            batch = 0 if self.batch_first else 1
            output, last = self.__run_batch(
                input.unsqueeze(batch), state and tuple(p.unsqueeze(1) for p in state)
            )
            output, last = output.squeeze(batch), tuple(part[:, 0] for part in last)
        return output, self.permute_hidden(_unwrapped(last), None)

    def __start(self, input: Tensor, state: State | None, batch_sizes: Tensor | None, order: Any) -> State:
        """The given state, checked and put in order. By default, zeros."""
        if state is None:
            sizes = (self.proj_size or self.hidden_size, self.hidden_size)[: 1 + (self.mode == "LSTM")]
            shapes = [_state_shape(self, input, batch_sizes, size) for size in sizes]
            state = tuple(ag.zeros(shape, dtype=self.weight_ih_l0.dtype) for shape in shapes)
            self.check_forward_args(input, _unwrapped(state), batch_sizes)
            return state
        self.check_forward_args(input, _unwrapped(state), batch_sizes)
        return _parts(self, self.mode.lower(), self.permute_hidden(_unwrapped(state), order))

    def __run_batch(self, input: Tensor, state: State | None) -> tuple[Tensor, State]:
        first = self.__start(input, state, None, None)
        sequence = input.transpose(0, 1) if self.batch_first else input
        if not len(sequence):
            raise ValueError(f"{type(self).__name__} needs a sequence of at least one step")
        sequence, last = self.__run_layers(sequence, first)
        return sequence.transpose(0, 1) if self.batch_first else sequence, last

    def __run_packed(self, packed: PackedSequence, state: State | None) -> tuple[PackedSequence, Any]:
        first = self.__start(packed.data, state, packed.batch_sizes, packed.sorted_indices)
        longest_first = PackedSequence(packed.data, packed.batch_sizes)
        sequence, lengths = pad_packed_sequence(longest_first)
        sequence, last = self.__run_layers(sequence, first, ag.arange(len(sequence))[:, None] < lengths)
        output = packed._replace(data=sequence[longest_first.places()])
        return output, self.permute_hidden(_unwrapped(last), packed.unsorted_indices)

    def __run_layers(
        self, sequence: Tensor, first: State, running: Tensor | None = None
    ) -> tuple[Tensor, State]:
        starts = zip(*(part.unbind() for part in first), strict=True)
        ends: list[State] = []
        for layer in range(self.num_layers):
            if layer and self.dropout:
                sequence = F.dropout(sequence, self.dropout, self.training)
            runs = [self.__run(sequence, next(starts), suffix, running) for suffix in _suffixes(self, layer)]
            sequence = ag.cat([outputs for outputs, _ in runs], 2) if self.bidirectional else runs[0][0]
            ends += [state for _, state in runs]
        return sequence, tuple(ag.stack(parts) for parts in zip(*ends, strict=True))

    def __run(
        self, sequence: Tensor, state: State, suffix: str, running: Tensor | None
    ) -> tuple[Tensor, State]:
        rule, names = self.mode.lower(), ("weight_ih", "bias_ih", "weight_hh", "bias_hh", "weight_hr")
        *weights, projection = (getattr(self, name + suffix, None) for name in names)
        return recurrence.run(rule, sequence, state, weights, running, suffix.endswith("reverse"), projection)


def _suffixes(rnn: RNNBase, layer: int) -> list[str]:
    """How the names of one layer's weights end, for each direction."""
    return [f"_l{layer}", f"_l{layer}_reverse"] if rnn.bidirectional else [f"_l{layer}"]


def _state_shape(rnn: RNNBase, input: Tensor, batch_sizes: Tensor | None, size: int) -> tuple[int, int, int]:
    batch = input.shape[0 if rnn.batch_first else 1] if batch_sizes is None else int(batch_sizes[0])
    return rnn.num_layers * (2 if rnn.bidirectional else 1), batch, size


class RNN(RNNBase):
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
        self.nonlinearity = nonlinearity
        super().__init__(_elman(nonlinearity).upper(), input_size, hidden_size, num_layers, *args, **options)


class LSTM(RNNBase):
    """Long short-term memory, with the options of `RNNBase`. It returns (outputs, (h, c))."""

    def __init__(self, input_size: int, hidden_size: int, *args: Any, **options: Any) -> None:
        super().__init__("LSTM", input_size, hidden_size, *args, **options)

    def get_expected_cell_size(self, input: Tensor, batch_sizes: Tensor | None) -> tuple[int, int, int]:
        """The shape of c for this input."""
        return _state_shape(self, input, batch_sizes, self.hidden_size)

    def check_forward_args(self, input: Tensor, hidden: Any, batch_sizes: Tensor | None) -> None:
        super().check_forward_args(input, hidden, batch_sizes)
        self.check_hidden_size(hidden[1], self.get_expected_cell_size(input, batch_sizes), _WRONG_STATE)


class GRU(RNNBase):
    """The gated recurrent unit (Cho et al. 2014), with the options of `RNNBase`. It returns (outputs, h)."""

    def __init__(self, input_size: int, hidden_size: int, *args: Any, **options: Any) -> None:
        super().__init__("GRU", input_size, hidden_size, *args, **options)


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
        return lstm_update(self.conv(ag.cat([input, h], 1)).chunk(4, 1), c)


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

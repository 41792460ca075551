"""Batches of sequences of unequal length: padded, or packed so that an RNN skips the padding."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

import autograd as ag
from autograd import Tensor


class PackedSequence(NamedTuple):
    """The steps of several sequences, ordered by time and then from the longest sequence to the shortest."""

    data: Tensor
    batch_sizes: Tensor  # how many sequences are still running at each time
    sorted_indices: Tensor | None = None
    unsorted_indices: Tensor | None = None

    def places(self) -> tuple[np.ndarray, np.ndarray]:
        """The time and the example that each row of `data` belongs to."""
        running = self.batch_sizes.numpy()
        times, ranks = np.nonzero(np.arange(running[0]) < running[:, None])
        return times, ranks if self.sorted_indices is None else self.sorted_indices.numpy()[ranks]

    def to(self, *args: Any, **kwargs: Any) -> PackedSequence:
        """The same sequences, with `data.to(...)`."""
        return self._replace(data=self.data.to(*args, **kwargs))


def pad_sequence(
    sequences: Sequence[Tensor],
    batch_first: bool = False,
    padding_value: float = 0.0,
    padding_side: str = "right",
) -> Tensor:
    """Stack (length, ...) tensors into (longest, batch, ...), or with `batch_first` (batch, longest, ...)."""
    if not len(sequences) or padding_side not in ("left", "right"):
        raise ValueError("pad_sequence needs at least one sequence, and a padding_side of 'left' or 'right'")
    longest, padded = max(map(len, sequences)), []
    for sequence in map(ag.as_tensor, sequences):
        padding = ag.full((longest - len(sequence), *sequence.shape[1:]), padding_value, dtype=sequence.dtype)
        padded.append(ag.cat([sequence, padding] if padding_side == "right" else [padding, sequence]))
    return ag.stack(padded, 0 if batch_first else 1)


def pack_padded_sequence(
    input: Tensor, lengths: Any, batch_first: bool = False, enforce_sorted: bool = True
) -> PackedSequence:
    """Keep the first `lengths[i]` steps of each sequence. The lengths never need to be sorted."""
    input = ag.as_tensor(input).transpose(0, 1) if batch_first else ag.as_tensor(input)
    lengths = np.asarray(lengths, np.int64)
    steps, batch = input.shape[:2]
    if lengths.shape != (batch,) or not batch or lengths.min() < 1 or lengths.max() > steps:
        raise ValueError(f"pack_padded_sequence needs {batch} lengths from 1 to {steps}, not {lengths}")
    running = (lengths > np.arange(lengths.max())[:, None]).sum(1)
    order = np.argsort(-lengths, kind="stable")
    needs_order = not enforce_sorted or (np.diff(lengths) > 0).any()
    orders = (ag.tensor(order), ag.tensor(np.argsort(order))) if needs_order else (None, None)
    packed = PackedSequence(input, ag.tensor(running), *orders)
    return packed._replace(data=input[packed.places()])


def pack_sequence(sequences: Sequence[Tensor], enforce_sorted: bool = True) -> PackedSequence:
    """Pack a list of (length, ...) tensors."""
    return pack_padded_sequence(pad_sequence(sequences), list(map(len, sequences)), False, enforce_sorted)


def pad_packed_sequence(
    sequence: PackedSequence,
    batch_first: bool = False,
    padding_value: float = 0.0,
    total_length: int | None = None,
) -> tuple[Tensor, Tensor]:
    """The inverse of `pack_padded_sequence`: the padded batch, and the lengths."""
    (times, examples), data = sequence.places(), sequence.data
    lengths = np.bincount(examples)
    steps = lengths.max() if total_length is None else total_length
    if steps < lengths.max():
        raise ValueError(
            f"pad_packed_sequence: total_length {steps} is less than the longest, {lengths.max()}"
        )
    padded = ag.full((steps, len(lengths), *data.shape[1:]), padding_value, dtype=data.dtype)
    padded[times, examples] = data
    return padded.transpose(0, 1) if batch_first else padded, ag.tensor(lengths)


def unpad_sequence(padded_sequences: Tensor, lengths: Any, batch_first: bool = False) -> list[Tensor]:
    """The inverse of `pad_sequence`."""
    rows = padded_sequences.unbind(0 if batch_first else 1)
    return [row[: int(length)] for row, length in zip(rows, lengths, strict=True)]


def unpack_sequence(packed_sequences: PackedSequence) -> list[Tensor]:
    """The inverse of `pack_sequence`."""
    return unpad_sequence(*pad_packed_sequence(packed_sequences))

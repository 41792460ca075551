"""Pooling and resizing, one axis at a time: which inputs each output reads, and what it makes of them.

That is a band matrix. An axis's settings are a small tuple, which can be a key; `band()` spells it out.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

Array = np.ndarray


class Band(NamedTuple):
    """Output `o` reads `counts[o]` of the `size` inputs, `step` apart from `firsts[o]` on.

    A sum gives its `i`-th term the weight `weights[starts[o] + i]`, or else is divided by `divisors[o]`.
    So an average takes no more memory for being long.
    """

    size: int
    firsts: Array
    counts: Array
    step: int = 1
    divisors: Array | None = None
    weights: Array | None = None
    starts: Array | None = None

    def readers(self) -> Band:
        """For each input, the outputs whose range it lies in."""
        firsts = np.minimum.accumulate(self.firsts[::-1])[::-1]  # with a step, those in the padding may fall
        ends = np.maximum.accumulate(self.firsts + (self.counts - 1) * self.step + 1)
        first, end = (np.searchsorted(bound, np.arange(self.size), "right") for bound in (ends, firsts))
        return Band(len(self.firsts), first, np.maximum(end - first, 0))

    def transposed(self) -> Band:
        """The band of a weighted sum's gradient."""
        band = self.readers()
        if self.divisors is not None:
            return band._replace(weights=1 / self.divisors, starts=band.firsts)
        if self.weights is None or self.starts is None:
            return band
        starts, inputs = np.cumsum(band.counts) - band.counts, np.arange(self.size).repeat(band.counts)
        outputs = np.arange(len(inputs)) + (band.firsts - starts)[inputs]
        weights = self.weights[self.starts[outputs] + inputs - self.firsts[outputs]]
        return band._replace(weights=weights, starts=starts)


class Sliding(NamedTuple):
    """Windows of one size. `ceil` keeps a short last one, unless it starts in the padding."""

    size: int
    window: int
    stride: int
    padding: int = 0
    dilation: int = 1
    ceil: bool = False
    count_padding: bool = True
    divisor: int | None = None

    def band(self) -> Band:
        """Raises ValueError if there is no window."""
        size, window, stride, padding, dilation = self[:5]
        span = (window - 1) * dilation + 1
        if max(stride, dilation, span) >= 2**31:
            raise ValueError(f"kernel size {window}, stride {stride} or dilation {dilation} is too large")
        if 2 * padding > span:
            raise ValueError(f"padding {padding} must be from 0 to half of the window's span, {span}")
        count = (size + 2 * padding - span + (stride - 1 if self.ceil else 0)) // stride + 1
        count -= (count - 1) * stride >= size + padding
        if count < 1:
            raise ValueError(f"a window that spans {span} does not fit size {size} with padding {padding}")
        starts = np.arange(count) * stride - padding
        firsts = np.minimum(np.where(starts < 0, starts % dilation, starts), size)
        counts = -((firsts - np.minimum(starts + span, size)) // dilation)
        divisors = np.minimum(span, size + padding - starts) if self.count_padding else counts
        if self.divisor is not None:
            divisors = np.full(count, self.divisor)
        return Band(size, firsts, counts, dilation, divisors)


class Adaptive(NamedTuple):
    """`windows` windows that cover an axis evenly."""

    size: int
    windows: int

    def band(self) -> Band:
        """Neighbours share an input that lies across their border."""
        borders = np.arange(self.windows + 1) * self.size
        firsts = borders[:-1] // self.windows
        counts = -(-borders[1:] // self.windows) - firsts
        return Band(self.size, firsts, counts, divisors=counts)


class Resized(NamedTuple):
    """An axis sampled at `samples` places. `scale` is the factor that this number came from, if it did."""

    size: int
    samples: int
    mode: str = "nearest"  # or "nearest-exact", "linear" or "cubic"
    align_corners: bool = False
    scale: float | None = None
    antialias: bool = False

    def band(self) -> Band:
        """A sample that falls on an input reads only that, so an infinite neighbour does not spoil it."""
        size, places = self.size, np.arange(self.samples)
        # Dividing last keeps a place that is a whole number exact.
        numerator, denominator = (size, self.samples) if self.scale is None else (1, self.scale)
        if self.antialias or self.mode == "cubic":
            if self.align_corners:
                numerator, denominator = (size - 1, self.samples - 1) if self.samples > 1 else (0, 1)
            return self._filtered(places, numerator / denominator)
        if self.mode != "linear":
            centres = places + (0.5 if self.mode == "nearest-exact" else 0)
            inputs = np.minimum(centres * numerator / denominator + 1e-9, size - 1).astype(np.int64)
            return Band(size, inputs, np.ones_like(inputs))
        if self.align_corners:
            centres = places * (size - 1) / max(self.samples - 1, 1)
        else:
            centres = np.clip((places + 0.5) * numerator / denominator - 0.5, 0, size - 1)
        firsts = centres.astype(np.int64)
        beyond = centres - firsts
        weights = np.stack([1 - beyond, beyond], 1).ravel()
        return Band(size, firsts, 1 + (beyond > 0), weights=weights, starts=2 * places)

    def _filtered(self, places: Array, spacing: float) -> Band:
        """An antialiasing filter widens with the samples' spacing, and leaves out what lies past an edge."""
        shift = 0 if self.align_corners and not self.antialias else 0.5
        centres = (places + shift) * spacing - shift
        stretch = max(spacing, 1) if self.antialias else 1
        reach = stretch * (2 if self.mode == "cubic" else 1)
        inputs = np.floor(centres - reach)[:, None].astype(np.int64) + 1 + np.arange(math.ceil(2 * reach))
        distances = np.abs(inputs - centres[:, None]) / stretch
        is_read, clamped = inputs <= centres[:, None] + reach, np.clip(inputs, 0, self.size - 1)
        weights = (
            _cubic(distances, -0.5 if self.antialias else -0.75) if self.mode == "cubic" else 1 - distances
        )
        weights = weights * (is_read & (inputs == clamped) if self.antialias else is_read)
        # Without antialiasing, the outermost input stands in for those past it.
        firsts, merged = clamped[:, 0], np.zeros(inputs.shape)
        np.add.at(
            merged, (places[:, None], clamped - firsts[:, None]), weights / weights.sum(1, keepdims=True)
        )
        counts = np.where(is_read, clamped, 0).max(1) - firsts + 1
        return Band(self.size, firsts, counts, weights=merged.ravel(), starts=places * inputs.shape[1])


def _cubic(x: Array, slope: float) -> Array:
    """The filter of Keys (1981), from 0 to 2. It has this slope at 1."""
    return np.where(x < 1, ((slope + 2) * x - slope - 3) * x * x + 1, slope * (x - 1) * (x - 2) ** 2)


Axes = tuple[Sliding | Adaptive | Resized, ...]


def place_dtype(axes: Axes) -> np.dtype:
    """The narrowest dtype that numbers the places of an image."""
    return np.dtype(np.int32 if np.prod([float(axis.size) for axis in axes]) < 2**31 else np.int64)

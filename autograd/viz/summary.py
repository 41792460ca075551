"""What is kept of a value or a gradient: a few numbers, and the elements only if there are few."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from autograd.core.dtypes import float64
from autograd.core.indexing import Scattered
from autograd.core.tensor_base import TensorBase, ValueBase
from autograd.kernels.dispatch import Dispatcher

KEPT_WHOLE = 64  # elements


@dataclass(slots=True)
class Summary:
    """An array in brief. `low`, `high`, `mean` and `norm` are of its finite elements.

    Of complex elements, they are of the absolute values.
    """

    shape: tuple[int, ...]
    dtype: np.dtype
    low: float
    high: float
    mean: float
    norm: float
    zeros: int
    elements: Any = None
    nans: int = 0
    infs: int = 0
    first_bad: tuple[int, ...] = ()
    in_one_row: bool = False  # whether every NaN and inf has the same first index

    @property
    def size(self) -> int:
        """The number of elements."""
        return math.prod(self.shape)

    @property
    def bad(self) -> bool:
        """Whether any element is NaN or inf."""
        return self.nans + self.infs > 0

    @property
    def all_zero(self) -> bool:
        """Whether there are elements, and all of them are 0."""
        return 0 < self.zeros == self.size

    @property
    def rms(self) -> float:
        """The root of the mean square: the norm, made independent of the size."""
        return self.norm / math.sqrt(self.size or 1)

    def item(self) -> float:
        """The only element."""
        return self.elements.item()


def numbers_of(x: Any) -> Any:
    """The array or float in a tensor, a transform's box, a `Value` or a scattered gradient."""
    while isinstance(x, TensorBase):
        x = x._data
    return x.data if isinstance(x, ValueBase) else x.dense() if type(x) is Scattered else x


def summarize(x: Any) -> Summary:
    """The summary of anything that an op or a backward pass handles."""
    if type(x) is dict:  # the gradients of an op's several outputs
        return joined([summarize(part) for part in x.values()])
    if type(x) is Scattered and not x.arrays and math.prod(x.shape) > KEPT_WHOLE:
        part = summarize(x.values)
        if not part.bad:
            return _padded(part, x.shape)
    x = numbers_of(x)
    if isinstance(x, float) and math.isfinite(x):
        x = float(x)
        return Summary((), float64, x, x, x, abs(x), int(x == 0), np.float64(x))
    with np.errstate(all="ignore"):
        return _of_array(np.asarray(x))


def joined(parts: Sequence[Summary]) -> Summary:
    """The summary of several arrays laid end to end."""
    if len(parts) == 1:
        return parts[0]
    size = sum(part.size for part in parts)
    return Summary(
        (size,),
        parts[0].dtype,
        min(part.low for part in parts),
        max(part.high for part in parts),
        sum(part.mean * part.size for part in parts) / (size or 1),
        math.hypot(*(part.norm for part in parts)),
        sum(part.zeros for part in parts),
        nans=sum(part.nans for part in parts),
        infs=sum(part.infs for part in parts),
    )


def first_index(mask: np.ndarray) -> tuple[int, ...]:
    """Where a mask is first true."""
    return tuple(map(int, np.unravel_index(np.argmax(mask), mask.shape)))


def _padded(part: Summary, shape: tuple[int, ...]) -> Summary:
    """The summary of `part` among zeros. Building that array would make a loop over rows quadratic."""
    size = math.prod(shape)
    low, high = (part.low, part.high) if size == part.size else (min(part.low, 0), max(part.high, 0))
    zeros, mean = part.zeros + size - part.size, part.mean * part.size / size
    return replace(part, shape=shape, low=low, high=high, mean=mean, zeros=zeros, elements=None)


def _of_array(x: np.ndarray) -> Summary:
    if x.dtype.kind == "c":
        sizes = _of_array(np.asarray(np.abs(x)))
        return replace(sizes, dtype=x.dtype, elements=None if sizes.elements is None else x.copy())
    summary = Summary(x.shape, x.dtype, *_measure(x), x.copy() if x.size <= KEPT_WHOLE else None)
    if not (math.isfinite(summary.low) and math.isfinite(summary.high)):
        bad, nans = ~np.isfinite(x), np.isnan(x)
        summary.low, summary.high, summary.mean, summary.norm, _ = _measure(x[~bad])
        summary.nans = int(nans.sum())
        summary.infs = int(bad.sum()) - summary.nans
        summary.first_bad = first_index(nans if summary.nans else bad)
        summary.in_one_row = x.ndim > 1 and len(x) > 1 and bad[summary.first_bad[0]].sum() == bad.sum()
    return summary


@functools.partial(Dispatcher, smallest=1 << 14)  # a recording meets most shapes only once
def _totals(x: np.ndarray) -> tuple[Any, ...]:
    wide = x.astype(np.float64)
    return np.min(wide), np.max(wide), np.sum(wide), np.sum(wide * wide), np.sum(wide == 0)


def _measure(x: np.ndarray) -> tuple[float, float, float, float, int]:
    if x.size == 0:
        return 0.0, 0.0, 0.0, 0.0, 0
    low, high, total, squares, zeros = map(float, _totals(x))
    largest, norm = max(-low, high), math.sqrt(squares)
    if 0 < largest < 1e-140 or 1e140 < largest < math.inf:  # the squares left the range of float64
        norm = largest * math.sqrt(np.square(x / largest).sum())
    return low, high, total / x.size, norm, int(zeros)

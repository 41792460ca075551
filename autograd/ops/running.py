"""Scans beyond sums and products: running extremes, a linear recurrence, and from both `logcumsumexp`."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from autograd import kernels
from autograd.core import Op, elementwise
from autograd.core.indexing import has_tensor, scatter
from autograd.core.primitives import batch_all, where
from autograd.core.views.writes import detach
from autograd.kernels.dispatch import Dispatcher
from autograd.ops.arithmetic import FEW
from autograd.ops.gathering import elements_along
from autograd.ops.layout import roll
from autograd.ops.padding import pad
from autograd.ops.reductions import along
from autograd.ops.scans import along_lines


def _records(x: np.ndarray, *, dim: int, largest: bool) -> tuple[np.ndarray, np.ndarray]:
    best = (np.maximum if largest else np.minimum).accumulate(x, dim)
    return best, np.maximum.accumulate(np.where((x == best) | (x != x), along(x, dim, np.int64), 0), dim)


def _to_records(grad: Any, indices: Any, *, dim: int) -> Any:
    return scatter(grad, indices, index=elements_along(dim, len(grad.shape)), shape=grad.shape)


_on_arrays = Dispatcher(_to_records, kernels.planner("plan_records_grad"))

# The extreme so far, and the last position that holds it. NaN beats every number.
cummax, cummin = (
    along_lines(
        name,
        _records,
        lambda grad, indices, dim: (_to_records if has_tensor(grad, indices) else _on_arrays)(
            grad, indices, dim=dim
        ),
        outputs=("out", "indices"),
        selects=True,
        plan=kernels.planner("plan_records"),
    )
    for name in ("cummax", "cummin")
)


def _carried(x: np.ndarray, links: np.ndarray, *, dim: int, reverse: bool) -> np.ndarray:
    sums, factors = np.moveaxis(x.astype(np.float64), dim, 0), np.moveaxis(links, dim, 0)
    for i in reversed(range(len(sums) - 1)) if reverse else range(len(sums) - 1):
        sums[i + 1 - reverse] += factors[i] * sums[i + reverse]
    return np.moveaxis(sums, 0, dim).astype(x.dtype)


def _carried_back(grad: Any, wanted: list[bool], links: Any, out: Any, dim: int, reverse: bool) -> list[Any]:
    to_x = carried(grad, links, dim=dim, reverse=not reverse)
    if not wanted[1]:
        return [to_x, None]
    earlier, later = (to_x, out) if reverse else (out, to_x)
    widths = tuple([(-1, 1) if d == dim else (0, 0) for d in range(len(out.shape))])
    return [to_x, earlier * pad(later, widths=widths)]


def _batch_carried(batched: Sequence[bool], *inputs: Any, dim: int, reverse: bool) -> Any:
    return carried(*batch_all(batched, inputs), dim=dim + 1, reverse=reverse)


# A running sum, which is multiplied by `links[i]` on its way between places i and i + 1. Links are finite.
carried: Op = Op(
    "running_sum",
    _carried,
    joint=_carried_back,
    batch=_batch_carried,
    plan=kernels.planner("plan_carried"),
    smallest=1,
)

# `exp(x - peak)`, at most 1. Equal infinities tie.
below_peak = elementwise(
    "exp",
    lambda x, peak: np.exp(np.where(x < peak, x - peak, 0)),
    lambda grad, x, out: where(x == -math.inf, 0, grad * out),
    None,
    smallest=FEW,
)
log_above = elementwise("log", lambda x, peak: np.log(x) + peak, lambda grad, x: grad / x, None)


def logcumsumexp(x: Any, dim: int) -> Any:
    """The sums are kept in units of the largest term so far, which change whenever that does."""
    peaks = cummax(detach(x), dim=dim, largest=True)[0]
    next_peaks = roll(peaks, shifts=tuple([-(d == dim) for d in range(x.ndim)]))
    return log_above(
        carried(below_peak(x, peaks), below_peak(peaks, next_peaks), dim=dim, reverse=False), peaks
    )

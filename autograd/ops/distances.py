"""The distances between all pairs of rows. The kernels never hold all the differences at once."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from autograd import kernels
from autograd.core import Op
from autograd.core.primitives import add, total, where
from autograd.kernels.dispatch import SMALL, Dispatcher, Plan
from autograd.ops.arithmetic import sign
from autograd.ops.products import aligned, as_columns, transposed


def _differences(x: Any, y: Any) -> Any:
    return y[..., None, :, :] - x[..., None, :]


def _cdist(x: np.ndarray, y: np.ndarray, *, p: int) -> np.ndarray:
    sizes = np.abs(_differences(x, y))
    sums = np.add.reduce(sizes, -1)
    # No square overflows in `hypot`. It would take inf and NaN for inf, and the sum does not.
    return sums if p == 1 else np.minimum(np.hypot.reduce(sizes, -1), sums)


def _pulls(grad: Any, x: Any, y: Any, out: Any, p: int) -> Any:
    """The gradient of each difference."""
    if p == 1:
        return sign(_differences(x, y)) * as_columns(grad)
    return _differences(x, y) * as_columns(grad / where(out == 0, math.inf, out))


def _plain_rule(grad: Any, x: Any, y: Any, out: Any, *, wanted: tuple[bool, ...], p: int) -> list[Any]:
    pulls, last = _pulls(grad, x, y, out, p), len(out.shape) - 1
    return [
        -total(pulls, dims=(last,)) if wanted[0] else None,
        total(pulls, dims=(last - 1,)) if wanted[1] else None,
    ]


_rule_on_arrays = Dispatcher(
    _plain_rule, lambda *arrays, **settings: kernels.plan_distances_grad(*arrays, **settings)
)


def _rule(grad: Any, wanted: list[bool], x: Any, y: Any, out: Any, p: int) -> list[Any]:
    on_arrays = type(grad) is type(x) is type(y) is type(out) is np.ndarray
    return (_rule_on_arrays if on_arrays else _plain_rule)(grad, x, y, out, wanted=tuple(wanted), p=p)


# For a `p` of 1 or 2.
cdist: Op = Op(
    "cdist",
    _cdist,
    joint=_rule,
    batch=lambda batched, x, y, p: cdist(*aligned(batched, x, y), p=p),
    plan=lambda x, y, p: kernels.plan_distances(x, y, p=p),
)


def _plan_within(x: np.ndarray, *, p: int) -> Plan | None:
    plan = kernels.plan_distances(x, x, p=p, symmetric=True)
    return plan and (lambda x: plan(x, x))


# `cdist(x, x)` for half the work. Both ends of a pair pull alike, so one end can stand for both.
distances_within: Op = Op(
    "pdist",
    lambda x, *, p: _cdist(x, x, p=p),
    lambda grad, x, out, p: _rule(add(grad, transposed(grad)), [False, True], x, x, out, p)[1],
    batch=lambda _, x, p: distances_within(x, p=p),
    plan=_plan_within,
    smallest=SMALL // 8,
)

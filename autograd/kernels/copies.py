"""Copies between memory layouts, for the plans that are written by hand. They are generated kernels."""

from collections.abc import Sequence

import numpy as np

from autograd.kernels.dispatch import Dispatcher
from autograd.kernels.runtime import buffers
from autograd.kernels.runtime.operands import aligned, check_dtypes


@np.errstate(over="ignore")
def _assign(out: np.ndarray, x: np.ndarray | float) -> None:
    out[...] = x


_write = Dispatcher(_assign, smallest=1)


def copy(x: np.ndarray, out: np.ndarray | None = None) -> np.ndarray:
    """Copy `x` into `out`, broadcast and cast, or else into a new C-contiguous array."""
    if out is None:
        out = buffers.empty(x.shape, x.dtype)
    elif np.may_share_memory(x, out):
        x = copy(x)
    _write(out, x)
    return out


def fill(out: np.ndarray, number: float) -> np.ndarray:
    """`out.fill(number)`, as a launch."""
    _write(out, number)
    return out


def packed(x: np.ndarray, dtype: np.dtype | type, order: Sequence[int] | None = None) -> np.ndarray:
    """The elements as a flat array of `dtype`, with the axes in `order`. A view where possible."""
    x = x if order is None else x.transpose(order)
    return (x if x.flags.carray and x.dtype == dtype else copy(x, buffers.empty(x.shape, dtype))).ravel()


def checked_bias(op: str, bias: np.ndarray | None, length: int, dtype: np.dtype) -> np.ndarray | None:
    """A bias of `length` elements, without gaps."""
    if bias is None:
        return None
    if bias.shape != (length,):
        raise ValueError(f"{op}: the bias must have shape {(length,)}, not {bias.shape}")
    if bias.dtype != dtype:
        check_dtypes(op, dtype, bias.dtype)
    return bias if bias.flags.carray else copy(aligned(bias))

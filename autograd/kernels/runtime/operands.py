"""Checks that every operand passes before a kernel sees its address."""

from collections.abc import Sequence

import numpy as np

_FLOATS = np.dtype(np.float32), np.dtype(np.float64)


def check_dtypes(op: str, *dtypes: np.dtype) -> None:
    """Raise TypeError unless the operands are all float32 or all float64."""
    if dtypes[0] not in _FLOATS or any(dtype != dtypes[0] for dtype in dtypes):
        raise TypeError(f"{op}: needs all float32 or all float64, not {', '.join(map(str, dtypes))}")


def aligned(array: np.ndarray) -> np.ndarray:
    """The array, or a copy if its strides are not whole elements, as in a field of a packed record."""
    return array if array.flags.aligned else array.copy()


def all_finite(array: np.ndarray) -> bool:
    """Whether there is no inf or NaN. Counting starts sooner than `all` does."""
    return bool(np.count_nonzero(np.isfinite(array)) == array.size)


def float_dtype(op: str, first: np.ndarray, *others: np.ndarray | None) -> np.dtype:
    """The dtype that `op` computes in: the widest among the arrays, which must be float32 or float64."""
    dtype = first.dtype
    for array in others:
        if array is not None and array.dtype is not dtype:
            dtype = np.result_type(dtype, array.dtype)
    if dtype not in (np.float32, np.float64):
        raise TypeError(f"{op} needs float32 or float64, not {dtype}")
    return dtype


def check_shape(op: str, name: str, array: np.ndarray | None, shape: Sequence[int]) -> None:
    """Raise unless `array` is absent or has this shape."""
    if array is not None and array.shape != tuple(shape):
        raise ValueError(f"{op}: {name} must have shape {tuple(shape)}, not {array.shape}")

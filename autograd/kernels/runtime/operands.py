"""Checks that every operand passes before a kernel sees its address."""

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


def checked_bias(op: str, bias: np.ndarray | None, length: int, dtype: np.dtype) -> np.ndarray | None:
    """A bias of `length` elements, without gaps."""
    if bias is None:
        return None
    if bias.shape != (length,):
        raise ValueError(f"{op}: the bias must have shape {(length,)}, not {bias.shape}")
    if bias.dtype != dtype:
        check_dtypes(op, dtype, bias.dtype)
    return bias if bias.flags.carray else bias.copy()

"""Element types, which are NumPy's, and their promotion, which is PyTorch's."""

from __future__ import annotations

import enum
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

float32, float64, int64, boolean = map(np.dtype, (np.float32, np.float64, np.int64, np.bool_))
complex64, complex128 = np.dtype(np.complex64), np.dtype(np.complex128)

_CATEGORY = {"b": 0, "u": 1, "i": 1, "f": 2, "c": 3}
_default = float32

# How much say an operand has in the result's dtype, among operands of its category.
NUMBER, VALUE, ZERO_DIMENSIONAL, TENSOR = range(4)


class Half(enum.Enum):
    """A half precision. Whoever asks for one gets float32, so no tensor's dtype equals it."""

    float16, bfloat16 = "float16", "bfloat16"


def get_default_dtype() -> np.dtype:
    """The dtype of a tensor made from Python floats."""
    return _default


def set_default_dtype(dtype: Any) -> None:
    """Choose float32 or float64 for tensors made from Python floats."""
    global _default
    if as_dtype(dtype).kind != "f":
        raise TypeError(f"the default dtype must be float32 or float64, not {as_dtype(dtype)}")
    _default = as_dtype(dtype)


def as_dtype(dtype: Any) -> np.dtype:
    """The NumPy dtype that `dtype` names, if tensors can have it."""
    dtype = float32 if type(dtype) is Half else np.dtype(dtype)
    if dtype.kind not in "biu" and dtype.type not in (np.float32, np.float64, np.complex64, np.complex128):
        raise TypeError(
            f"a tensor holds float32, float64, complex64, complex128, integers or bool, not {dtype}"
        )
    return np.dtype(dtype.type)  # in native byte order, and the one object that the short cuts test for


def to_array(data: Any) -> np.ndarray:
    """Numbers, nested lists or an array as an array that a tensor can hold. It copies only if it must."""
    array = np.asarray(data)
    if array.dtype == np.float16:
        return array.astype(float32)
    if array.dtype in (float64, complex128) and _holds_only_python_numbers(data):
        with np.errstate(over="ignore"):
            return array.astype(_default if array.dtype == float64 else complex_of(_default), copy=False)
    return array.astype(as_dtype(array.dtype), copy=False)


def _holds_only_python_numbers(data: Any) -> bool:
    if isinstance(data, (list, tuple)):
        return all(map(_holds_only_python_numbers, data))
    return type(data) in (float, int, bool, complex)


def complex_of(dtype: np.dtype) -> np.dtype:
    """The complex dtype whose parts are floats of this one."""
    return complex64 if dtype == float32 else complex128


def real_of(dtype: np.dtype) -> np.dtype:
    """The dtype of a complex number's parts. Any other is its own."""
    return dtype if dtype.kind != "c" else float32 if dtype == complex64 else float64


def warn_of_lost_parts(source: np.dtype, target: np.dtype) -> None:
    """A user is casting from one dtype to another."""
    if source.kind == "c" and target.kind not in "cb":
        warnings.warn(f"casting {source} to {target} drops the imaginary part", stacklevel=4)


def category(dtype: np.dtype) -> int:
    """0 for bool, 1 for integers, 2 for floats, 3 for complex numbers."""
    return _CATEGORY[dtype.kind]


def dtype_of_number(number: Any) -> np.dtype:
    """The dtype that a number brings to an op when no tensor of its category takes part."""
    if isinstance(number, (bool, np.bool_)):
        return boolean
    if isinstance(number, (complex, np.complexfloating)):
        return complex_of(_default)
    return int64 if isinstance(number, (int, np.integer)) else _default


def promote(operands: Sequence[tuple[np.dtype, int]]) -> np.dtype:
    """The common dtype of (dtype, say) pairs: the highest category, as wide as those with the most say."""
    top = max((category(dtype), say) for dtype, say in operands)
    if top[0] == _CATEGORY["c"]:  # as wide as its parts would be
        return complex_of(promote([(real_of(dtype), say) for dtype, say in operands]))
    result = np.result_type(*{dtype for dtype, say in operands if (category(dtype), say) == top})
    return result if category(result) == top[0] else int64  # NumPy takes uint64 with int64 to a float

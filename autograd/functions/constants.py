"""The dtypes under PyTorch's names, and a few numbers. A dtype is NumPy's own: `ag.float32 == np.float32`."""

from __future__ import annotations

import math
import types
from typing import Any

import numpy as np

from autograd.core.dtypes import Half, get_default_dtype

dtype = np.dtype
float32, float64 = np.dtype("float32"), np.dtype("float64")
int8, int16, int32, int64 = np.dtype("int8"), np.dtype("int16"), np.dtype("int32"), np.dtype("int64")
uint8, bool = np.dtype("uint8"), np.dtype("bool")
complex64, complex128 = np.dtype("complex64"), np.dtype("complex128")
float, double, cfloat, cdouble = float32, float64, complex64, complex128
half, float16, bfloat16 = Half.float16, Half.float16, Half.bfloat16
short, int, long = int16, int32, int64

e, inf, nan, pi = math.e, math.inf, math.nan, math.pi
newaxis = None

iinfo = np.iinfo


def finfo(type: Any = None) -> Any:
    """A float dtype's `bits`, `eps`, `max`, `min`, `tiny` and `resolution`, as Python numbers."""
    if isinstance(type, Half):
        import ml_dtypes

        info: Any = ml_dtypes.finfo(np.float16 if type is float16 else ml_dtypes.bfloat16)
    else:
        info = np.finfo(get_default_dtype() if type is None else type)
    names = "eps", "max", "min", "resolution", "smallest_normal", "tiny"
    limits = {name: getattr(info, name).item() for name in names}
    return types.SimpleNamespace(bits=info.bits, dtype=info.dtype.name, **limits)

"""Turning whatever an op was given into tensors of one dtype."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from autograd.core import dtypes
from autograd.core.tensor_base import (
    NUMBERS,
    TensorBase,
    ValueBase,
    array_of_number,
    as_tensor,
    current,
    wrap,
)
from autograd.core.views.strides import follow_operands
from autograd.kernels.dispatch import Dispatcher

if TYPE_CHECKING:
    from autograd.core.op import Op

_as_type = Dispatcher(lambda x, *, dtype: x.astype(dtype))


def ready_arrays(inputs: Sequence[Any], promoted: Sequence[bool] | None) -> list[Any] | None:
    """The inputs' arrays, if they are plain tensors, and those that are promoted have one float dtype."""
    arrays: list[Any] = []
    dtype = None
    for x in inputs:
        if x is None:
            arrays.append(None)
            continue
        if not isinstance(x, TensorBase):
            return None
        if x._view is not None:
            current(x)
        if x._level is not None:
            return None
        if x._data.dtype is not dtype and (promoted is None or promoted[len(arrays)]):
            if dtype is not None:
                return None
            dtype = x._data.dtype
        arrays.append(x._data)
    return arrays if dtype is None or dtype.kind == "f" else None


def highest_level(tensors: Sequence[Any]) -> Any:
    """The innermost transform that has a box among the tensors, or None."""
    level = None
    for x in tensors:
        if x is not None and x._level is not None and (level is None or x._level.number > level.number):
            level = x._level
    return level


def prepare(op: Op, inputs: Sequence[Any]) -> list[Any]:
    """Each input as an up-to-date tensor (None stays None), with all but the op's constants promoted."""
    tensors, dtype, uniform, numbers = list(inputs), None, True, []
    promoted = op.promoted(len(inputs))
    for i, x in enumerate(inputs):
        if isinstance(x, TensorBase):
            if x._view is not None:
                current(x)
        elif x is None:
            continue
        elif promoted[i] and isinstance(x, NUMBERS):
            numbers.append(i)
            continue
        elif promoted[i] and isinstance(x, (complex, np.complexfloating)):
            uniform = False
            continue
        else:
            try:
                x = tensors[i] = as_tensor(x)
            except TypeError as error:
                raise TypeError(f"{op.name} cannot take this {type(x).__name__}: {error}") from None
        if promoted[i] and x._data.dtype is not dtype:
            uniform = uniform and dtype is None
            dtype = x._data.dtype
    if uniform and dtype is not None and dtype.kind == "f":
        for i in numbers:  # which never widen a float tensor
            tensors[i] = wrap(array_of_number(inputs[i], dtype))
        return tensors
    if uniform and not numbers and not (op.floating and dtype is not None):
        return tensors

    taking_part = [i for i, x in enumerate(tensors) if promoted[i] and x is not None]
    dtype = _common_dtype([(inputs[i], tensors[i]) for i in taking_part], op.floating)
    for i in taking_part:
        tensors[i] = _convert(tensors[i], dtype)
    return tensors


def _common_dtype(operands: list[tuple[Any, Any]], floating: bool) -> np.dtype:
    dtype = dtypes.promote([_dtype_and_say(given, tensor) for given, tensor in operands])
    if dtype.kind in "fc":
        return dtype
    if floating:
        return dtypes.get_default_dtype()
    if dtype.kind != "b" and dtype.itemsize < 8:
        limits = np.iinfo(dtype)
        if any(isinstance(x, NUMBERS) and not limits.min <= x <= limits.max for x, _ in operands):
            return dtypes.int64  # or `uint8_labels == -100` would compare with 156
    return dtype


def _dtype_and_say(given: Any, tensor: Any) -> tuple[np.dtype, int]:
    if not isinstance(tensor, TensorBase):
        return dtypes.dtype_of_number(given), dtypes.NUMBER
    if isinstance(given, ValueBase):
        return given.dtype, dtypes.VALUE
    return tensor.dtype, dtypes.TENSOR if tensor.shape else dtypes.ZERO_DIMENSIONAL


def _convert(x: Any, dtype: np.dtype) -> Any:
    if not isinstance(x, TensorBase):
        return wrap(array_of_number(x, dtype))
    if x.dtype == dtype:
        return x
    if x._level is not None:
        return as_tensor(x).to(dtype)
    # This needs no node of its own: backward gives each contribution the dtype of the node it goes to.
    converted = wrap(_as_type(x._data, dtype=dtype), x._node)
    return follow_operands(converted, (x,)) if x._reordered else converted

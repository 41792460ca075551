"""How a tensor shows itself."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, Any

import numpy as np

from autograd.core import dtypes
from autograd.core.tensor_base import every_element

if TYPE_CHECKING:
    from autograd._tensor import Tensor

_PROFILES: dict[str, dict[str, Any]] = {
    "default": {"precision": 4, "threshold": 1000, "edgeitems": 3, "linewidth": 80, "sci_mode": None},
    "short": {"precision": 2, "threshold": 1000, "edgeitems": 2, "linewidth": 80, "sci_mode": None},
    "full": {"precision": 4, "threshold": sys.maxsize, "edgeitems": 3, "linewidth": 80, "sci_mode": None},
}
_options = dict(_PROFILES["default"])


def set_printoptions(
    precision: int | None = None,
    threshold: float | None = None,
    edgeitems: int | None = None,
    linewidth: int | None = None,
    profile: str | None = None,
    sci_mode: bool | None = None,
) -> None:
    """Choose how tensors print. `profile` is "default", "short" or "full", and the others override it."""
    if profile is not None and profile not in _PROFILES:
        raise ValueError(f"set_printoptions: the profile must be one of {list(_PROFILES)}, not {profile!r}")
    given = {"precision": precision, "threshold": threshold, "edgeitems": edgeitems, "linewidth": linewidth}
    _options.update(_PROFILES.get(profile or "", {}), sci_mode=sci_mode)
    _options.update({name: value for name, value in given.items() if value is not None})


def _elements(array: np.ndarray) -> str:
    options: dict[str, Any] = dict(_options)
    scientific = options.pop("sci_mode")
    whole = array.dtype.kind not in "fc" or np.array_equal(array, np.round(array), equal_nan=True)
    return np.array2string(
        array,
        options.pop("linewidth"),
        suppress_small=whole or scientific is False,
        separator=", ",
        prefix="tensor(",
        formatter={"float_kind": lambda x: f"{x:.{options['precision']}e}"} if scientific else {},
        floatmode="maxprec" if whole else "fixed",
        **options,
    )


def describe(tensor: Tensor) -> str:
    """Such as `tensor([1., 2.], requires_grad=True)`."""
    array = every_element(tensor)
    parts = [_elements(array)]
    if array.shape != tensor.shape:
        parts.append(f"example_shape={tensor.shape}")  # under vmap, every example is shown
    elif array.size == 0 and array.ndim > 1:
        parts.append(f"size={tensor.shape}")
    default = dtypes.get_default_dtype()
    obvious = [default, dtypes.complex_of(default), *([dtypes.int64, dtypes.boolean] if array.size else [])]
    if tensor.dtype not in obvious:
        parts.append(f"dtype={tensor.dtype}")
    if tensor.requires_grad:
        parts.append("requires_grad=True" if tensor.is_leaf else f"grad_fn={tensor.grad_fn!r}")
    return f"tensor({', '.join(parts)})"

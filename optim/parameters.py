"""A parameter, which is a leaf `Tensor` or `Value`, seen as arrays."""

from typing import Any

import numpy as np

from autograd.core import array_of, writable
from autograd.core.tensor_base import TensorBase, ValueBase
from autograd.ops.complex import view_as_real


def check_parameter(p: Any) -> None:
    """Raise unless an optimizer can train `p`."""
    if not isinstance(p, (TensorBase, ValueBase)):
        raise TypeError(f"an optimizer trains tensors and Values, and was given a {type(p).__name__}")
    if not p.is_leaf:  # type: ignore[union-attr]
        raise ValueError("an optimizer cannot train the result of an op: only a leaf collects a gradient")
    if p.dtype.kind not in "fc":
        raise TypeError(f"an optimizer trains floats, and this tensor is {p.dtype}")


def as_floats(x: Any) -> Any:
    """A view of a complex array or tensor as its parts, each of which an optimizer trains by itself."""
    if x is None or x.dtype.kind != "c":
        return x
    return view_as_real(x.detach() if isinstance(x, TensorBase) else x)  # type: ignore[attr-defined]


def values_of(p: Any) -> np.ndarray:
    """The parameter's values, to read."""
    return np.array(p.data, float) if isinstance(p, ValueBase) else array_of(p)


def gradient_of(p: Any) -> np.ndarray | None:
    """The parameter's gradient, to read, or None if it has none."""
    grad = p.grad
    if grad is None:
        return None
    return array_of(grad) if isinstance(grad, TensorBase) else np.array(grad, float)


def assign(p: Any, values: np.ndarray) -> None:
    """Overwrite the parameter's values, which come `as_floats`."""
    if isinstance(p, ValueBase):
        p.data = float(values)
    else:
        as_floats(writable(p))[...] = values

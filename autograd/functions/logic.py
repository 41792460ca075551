"""Comparisons of whole tensors."""

from __future__ import annotations

from typing import Any

from autograd.core import as_tensor
from autograd.core.tensor_base import is_sparse
from autograd.functions.elementwise import *  # noqa: F403  (pickles of 0.1.0 seek `gt` and its kin here)
from autograd.functions.elementwise import eq, isclose


def allclose(input: Any, other: Any, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False) -> bool:
    """Whether `isclose` holds for every element."""
    return bool(isclose(as_tensor(input), other, rtol, atol, equal_nan).all())


def equal(input: Any, other: Any) -> bool:
    """Whether the two have the same shape and elements."""
    input, other = as_tensor(input), as_tensor(other)
    if is_sparse(input) and is_sparse(other) and input.shape == other.shape:
        return not (input.cdouble() - other).coalesce().values().any()  # type: ignore[attr-defined]
    return input.shape == other.shape and bool(eq(input, other).all())

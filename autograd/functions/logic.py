"""Comparisons and logic. Their results have no gradient."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from autograd import ops
from autograd.core import array_of, as_tensor

if TYPE_CHECKING:
    from autograd._tensor import Tensor


def eq(input: Any, other: Any) -> Tensor:
    """`input == other`, for each element."""
    return ops.eq.apply(input, other)


def ne(input: Any, other: Any) -> Tensor:
    """`input != other`, for each element."""
    return ops.ne.apply(input, other)


def lt(input: Any, other: Any) -> Tensor:
    """`input < other`, for each element."""
    return ops.lt.apply(input, other)


def le(input: Any, other: Any) -> Tensor:
    """`input <= other`, for each element."""
    return ops.le.apply(input, other)


def gt(input: Any, other: Any) -> Tensor:
    """`input > other`, for each element."""
    return ops.gt.apply(input, other)


def ge(input: Any, other: Any) -> Tensor:
    """`input >= other`, for each element."""
    return ops.ge.apply(input, other)


def isclose(
    input: Any, other: Any, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> Tensor:
    """`abs(input - other) <= atol + rtol * abs(other)`, for each element."""
    return ops.isclose.apply(input, other, rtol=rtol, atol=atol, equal_nan=equal_nan)


def allclose(input: Any, other: Any, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False) -> bool:
    """Whether `isclose` holds for every element."""
    return bool(array_of(isclose(as_tensor(input), other, rtol, atol, equal_nan)).all())


def equal(input: Any, other: Any) -> bool:
    """Whether the two have the same shape and elements."""
    input, other = as_tensor(input), as_tensor(other)
    return input.shape == other.shape and bool(array_of(eq(input, other)).all())


def logical_and(input: Any, other: Any) -> Tensor:
    """Where both are nonzero."""
    return ops.logical_and.apply(input, other)


def logical_or(input: Any, other: Any) -> Tensor:
    """Where either is nonzero."""
    return ops.logical_or.apply(input, other)


def logical_xor(input: Any, other: Any) -> Tensor:
    """Where exactly one is nonzero."""
    return ops.logical_xor.apply(input, other)


def logical_not(input: Any) -> Tensor:
    """Where the input is zero."""
    return ops.logical_not.apply(input)


def bitwise_and(input: Any, other: Any) -> Tensor:
    """`input & other`, for integers and bools."""
    return ops.bitwise_and.apply(input, other)


def bitwise_or(input: Any, other: Any) -> Tensor:
    """`input | other`, for integers and bools."""
    return ops.bitwise_or.apply(input, other)


def bitwise_xor(input: Any, other: Any) -> Tensor:
    """`input ^ other`, for integers and bools."""
    return ops.bitwise_xor.apply(input, other)


def bitwise_not(input: Any) -> Tensor:
    """`~input`, for integers and bools."""
    return ops.bitwise_not.apply(input)


def bitwise_left_shift(input: Any, other: Any) -> Tensor:
    """`input << other`, for integers."""
    return ops.bitwise_left_shift.apply(input, other)


def bitwise_right_shift(input: Any, other: Any) -> Tensor:
    """`input >> other`, for integers."""
    return ops.bitwise_right_shift.apply(input, other)

"""Complex tensors: making them, and taking them apart."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from autograd import ops
from autograd.core import Op, OpError, as_tensor
from autograd.functions import products, shapes
from autograd.ops import complex as records

if TYPE_CHECKING:
    from autograd._tensor import Tensor


def is_complex(input: Any) -> bool:
    """Whether the elements are complex numbers."""
    return as_tensor(input).dtype.kind == "c"


def _from_two(op: Op, x: Any, y: Any) -> Tensor:
    x, y = as_tensor(x), as_tensor(y)
    if x.dtype.kind != "f" or y.dtype.kind != "f":
        raise OpError(f"{op.name} needs two tensors of floats, not {x.dtype} and {y.dtype}")
    return op.apply(x, y)


def complex(real: Any, imag: Any) -> Tensor:
    """`real + 1j * imag`."""
    return _from_two(records.from_parts, real, imag)


def polar(abs: Any, angle: Any) -> Tensor:
    """`abs * exp(1j * angle)`."""
    return _from_two(records.polar, abs, angle)


def _pairs(name: str, input: Any) -> Tensor:
    input = as_tensor(input)
    if input.dtype.kind != "c":
        raise OpError(f"{name} needs complex numbers, not {input.dtype}")
    return records.view_as_real.apply(input)


def view_as_real(input: Any) -> Tensor:
    """A view of a complex tensor as floats, with a last dimension for the real and the imaginary part."""
    return _pairs("view_as_real", input)


def view_as_complex(input: Any) -> Tensor:
    """A view of floats as complex numbers. The last dimension holds their two parts."""
    input = as_tensor(input)
    if input.dtype.kind != "f" or input.shape[-1:] != (2,):
        raise OpError(f"view_as_complex needs floats in pairs, not {input.dtype} of shape {input.shape}")
    return records.view_as_complex.apply(input)


def real(input: Any) -> Tensor:
    """A view of the real part. A real tensor is its own."""
    return ops.select.apply(_pairs("real", input), index=(..., 0)) if is_complex(input) else as_tensor(input)


def imag(input: Any) -> Tensor:
    """A view of the imaginary part."""
    return ops.select.apply(_pairs("imag", input), index=(..., 1))


def conj(input: Any) -> Tensor:
    """The complex conjugate, as a copy. A real tensor is its own."""
    return records.conjugated(as_tensor(input))


def resolve_conj(input: Any) -> Tensor:
    """The tensor itself: `conj` leaves nothing to be done later."""
    return as_tensor(input)


def is_conj(input: Any) -> bool:
    """False: `conj` gives a copy, and never a view that is only marked as conjugate."""
    return False


def adjoint(input: Any) -> Tensor:
    """The conjugate transpose of each matrix."""
    return conj(shapes.transpose_matrices(as_tensor(input)))


def angle(input: Any) -> Tensor:
    """The angle from the positive real axis, from -π to π. Its gradient at 0 is 0."""
    input = as_tensor(input)
    return (records.angle if is_complex(input) else records.angle_of_real).apply(input)


def sgn(input: Any) -> Tensor:
    """`input / abs(input)`, and 0 for 0. For real numbers that is `sign`."""
    input = as_tensor(input)
    return (records.direction if is_complex(input) else ops.sign).apply(input)


def vdot(input: Any, other: Any) -> Tensor:
    """The dot product of two vectors, of which the first is conjugated."""
    input, other = as_tensor(input), as_tensor(other)
    if is_complex(input) and input.ndim == 1 and input.shape == other.shape:
        return records.vdot.apply(input, other)
    return products.dot(conj(input), other)

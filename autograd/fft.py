"""Discrete Fourier transforms.

`n` or `s` gives the signal's lengths: the input is cut to them, or padded with zeros. `norm` says which
direction divides by the number of points: "backward", the default, or "forward". With "ortho" both divide by
its root.
"""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from autograd.core import Op, OpError, as_tensor
from autograd.functions import copies, creation
from autograd.functions.arguments import Dims, dims_of, integers
from autograd.functions.spectra import resized
from autograd.ops import fourier

if TYPE_CHECKING:
    from autograd._tensor import Tensor

Lengths = Sequence[int] | None


def _transform(op: Op, name: str, input: Any, lengths: Any, dim: Dims, norm: str | None) -> Tensor:
    x, norm = as_tensor(input), "backward" if norm is None else norm
    shape = x.shape
    if norm not in fourier.MIRRORED_NORM:
        raise OpError(f'{name}: norm must be "backward", "forward" or "ortho", not {norm!r}')
    if op is fourier.rfft and x.dtype.kind == "c":
        raise OpError(f"{name} needs a real signal, not a complex one")
    lengths = None if lengths is None else integers(name, (lengths,))
    dims = dims_of(name, range(-len(lengths), 0) if dim is None and lengths else dim, shape)
    if not dims or (lengths is not None and len(lengths) != len(dims)):
        raise OpError(f"{name}: the lengths {lengths} and the dimensions {dim} do not fit shape {shape}")

    settings: dict[str, Any] = {"dims": tuple([d - len(shape) for d in dims]), "norm": norm}
    for d, length in zip(dims, lengths or (-1,) * len(dims), strict=True):
        is_half = op is fourier.irfft and d == dims[-1]
        if length == -1:
            length = 2 * shape[d] - 2 if is_half else shape[d]
        if length < 1:
            raise OpError(f"{name} of shape {shape}: a signal needs at least 1 point, not {length}")
        if is_half:
            settings["length"], length = length, length // 2 + 1
        if length != shape[d]:
            x = resized(x, d, 0, length)
    return op.apply(x, **settings)


def fft(input: Any, n: int | None = None, dim: int = -1, norm: str | None = None) -> Tensor:
    """The spectrum along one dimension: frequency 0, the positive ones, and then the negative ones."""
    return _transform(fourier.fft, "fft", input, n, dim, norm)


def ifft(input: Any, n: int | None = None, dim: int = -1, norm: str | None = None) -> Tensor:
    """The inverse of `fft`."""
    return _transform(fourier.ifft, "ifft", input, n, dim, norm)


def rfft(input: Any, n: int | None = None, dim: int = -1, norm: str | None = None) -> Tensor:
    """`fft` of a real signal, without the negative frequencies, which mirror the positive ones."""
    return _transform(fourier.rfft, "rfft", input, n, dim, norm)


def irfft(input: Any, n: int | None = None, dim: int = -1, norm: str | None = None) -> Tensor:
    """The inverse of `rfft`. Unless `n` says otherwise, the signal's length is even."""
    return _transform(fourier.irfft, "irfft", input, n, dim, norm)


def fft2(input: Any, s: Lengths = None, dim: Dims = (-2, -1), norm: str | None = None) -> Tensor:
    """`fft` along two dimensions."""
    return _transform(fourier.fft, "fft2", input, s, dim, norm)


def ifft2(input: Any, s: Lengths = None, dim: Dims = (-2, -1), norm: str | None = None) -> Tensor:
    """The inverse of `fft2`."""
    return _transform(fourier.ifft, "ifft2", input, s, dim, norm)


def rfft2(input: Any, s: Lengths = None, dim: Dims = (-2, -1), norm: str | None = None) -> Tensor:
    """`fft2` of a real signal, without the last dimension's negative frequencies."""
    return _transform(fourier.rfft, "rfft2", input, s, dim, norm)


def irfft2(input: Any, s: Lengths = None, dim: Dims = (-2, -1), norm: str | None = None) -> Tensor:
    """The inverse of `rfft2`."""
    return _transform(fourier.irfft, "irfft2", input, s, dim, norm)


def fftn(input: Any, s: Lengths = None, dim: Dims = None, norm: str | None = None) -> Tensor:
    """`fft` along several dimensions: by default all, or the last ones that `s` has lengths for."""
    return _transform(fourier.fft, "fftn", input, s, dim, norm)


def ifftn(input: Any, s: Lengths = None, dim: Dims = None, norm: str | None = None) -> Tensor:
    """The inverse of `fftn`."""
    return _transform(fourier.ifft, "ifftn", input, s, dim, norm)


def rfftn(input: Any, s: Lengths = None, dim: Dims = None, norm: str | None = None) -> Tensor:
    """`fftn` of a real signal, without the last dimension's negative frequencies."""
    return _transform(fourier.rfft, "rfftn", input, s, dim, norm)


def irfftn(input: Any, s: Lengths = None, dim: Dims = None, norm: str | None = None) -> Tensor:
    """The inverse of `rfftn`."""
    return _transform(fourier.irfft, "irfftn", input, s, dim, norm)


def _shifted(name: str, input: Any, dim: Dims, way: int) -> Tensor:
    x = as_tensor(input)
    dims = dims_of(name, dim, x.shape)
    return copies.roll(x, [way * (x.shape[d] // 2) for d in dims], dims) if dims else x.clone()


def fftshift(input: Any, dim: Dims = None) -> Tensor:
    """A spectrum with frequency 0 in the middle: by default of every dimension."""
    return _shifted("fftshift", input, dim, 1)


def ifftshift(input: Any, dim: Dims = None) -> Tensor:
    """The inverse of `fftshift`."""
    return _shifted("ifftshift", input, dim, -1)


def _frequencies(name: str, cycles: np.ndarray, n: int, d: float, dtype: Any, options: Any) -> Tensor:
    dtype = creation.dtype_or(dtype)
    if n < 0 or dtype.kind not in "fc":
        raise OpError(f"{name} needs a length of 0 or more and a dtype of floats, not {n} and {dtype}")
    with np.errstate(all="ignore"):
        return creation.tensor(cycles / (n * float(d)), dtype, **options)


def fftfreq(n: int, d: float = 1.0, *, dtype: Any = None, **options: Any) -> Tensor:
    """The frequencies of `fft`'s result, for `n` points that are `d` apart."""
    cycles = np.arange(operator.index(n))
    return _frequencies("fftfreq", np.where(2 * cycles < n, cycles, cycles - n), n, d, dtype, options)


def rfftfreq(n: int, d: float = 1.0, *, dtype: Any = None, **options: Any) -> Tensor:
    """The frequencies of `rfft`'s result."""
    return _frequencies("rfftfreq", np.arange(operator.index(n) // 2 + 1), n, d, dtype, options)

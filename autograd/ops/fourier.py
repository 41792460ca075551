"""Discrete Fourier transforms along `dims`, which count from the end. SciPy computes them.

Each is linear, and its gradient is its conjugate transpose: the transform the other way, with the same scale.
A real signal's spectrum keeps one of each pair of mirrored frequencies, which then counts twice.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from autograd import kernels
from autograd.core import Kind, Op, elementwise
from autograd.core.primitives import mul
from autograd.kernels.codegen.symbols import holds
from autograd.ops.complex import view_as_complex, view_as_real
from autograd.ops.reductions import Dims

# Which direction divides by the number of points. The other direction has the same scale under this name.
MIRRORED_NORM = {"backward": "forward", "forward": "backward", "ortho": "ortho"}
_WORTH_THREADS = 1 << 17  # elements


@functools.cache
def _scipy() -> Any:
    with kernels.deferring_interrupts():
        import scipy.fft
    return scipy.fft


def _by_scipy(name: str, x: np.ndarray, dims: Dims, norm: str, length: int | None = None) -> np.ndarray:
    """SciPy's threads sleep as soon as they are idle, so they do not disturb ours."""
    workers = kernels.get_num_threads() if x.size >= _WORTH_THREADS else None
    if len(dims) == 1:
        return getattr(_scipy(), name)(x, length, dims[0], norm, workers=workers)
    sizes = length and [*[x.shape[dim] for dim in dims[:-1]], length]
    return getattr(_scipy(), name + "n")(x, sizes, dims, norm, workers=workers)


def _transform(name: str, reference: Callable[..., Any], rule: Callable[..., Any]) -> Op:
    options: dict[str, Any] = {"kind": Kind.LINEAR, "floating": True, "takes_complex": True}
    op: Op = Op(name, reference, rule, batch=lambda _, x, **settings: op(x, **settings), **options)
    return op


@functools.lru_cache(64)
def _times_counted(length: int, dim: int, dtype: np.dtype, power: int) -> np.ndarray:
    """How many of a real signal's frequencies each part in its half spectrum stands for, to a power."""
    frequencies = np.arange(length // 2 + 1).reshape(-1, *(1,) * -dim)
    return np.where(2 * frequencies % length == 0, 1, 2.0**power).astype(dtype).repeat(2, -1)


def _counted(spectrum: Any, length: int, dim: int, power: int) -> Any:
    pairs = view_as_real(spectrum)
    return view_as_complex(mul(pairs, _times_counted(length, dim, pairs.dtype, power)))


def _rfft_rule(grad: Any, x_shape: Dims, dims: Dims, norm: str) -> Any:
    length = x_shape[dims[-1]]
    return irfft(_counted(grad, length, dims[-1], -1), dims=dims, norm=MIRRORED_NORM[norm], length=length)


def _irfft_rule(grad: Any, dims: Dims, norm: str, length: int) -> Any:
    return _counted(rfft(grad, dims=dims, norm=MIRRORED_NORM[norm]), length, dims[-1], 1)


fft: Op = _transform(
    "fft",
    lambda x, *, dims, norm: _by_scipy("fft", x, dims, norm),
    lambda grad, dims, norm: ifft(grad, dims=dims, norm=MIRRORED_NORM[norm]),
)
ifft: Op = _transform(
    "ifft",
    lambda x, *, dims, norm: _by_scipy("ifft", x, dims, norm),
    lambda grad, dims, norm: fft(grad, dims=dims, norm=MIRRORED_NORM[norm]),
)
rfft: Op = _transform("rfft", lambda x, *, dims, norm: _by_scipy("rfft", x, dims, norm), _rfft_rule)
# The signal has `length` points along the last of `dims`, where `x` has `length // 2 + 1`.
irfft: Op = _transform(
    "irfft", lambda x, *, dims, norm, length: _by_scipy("irfft", x, dims, norm, length), _irfft_rule
)


def _reciprocal(x: np.ndarray) -> np.ndarray:
    if not holds(np.abs(x) > 1e-11):
        raise ValueError("the windows leave a gap, so the signal there is lost")
    return 1 / x


# Of the sum of the squared windows that cover each point.
undoing_windows = elementwise("istft", _reciprocal, lambda grad, out: -grad * out * out)

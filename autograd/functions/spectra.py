"""Spectrograms: the Fourier transforms of a signal's overlapping frames, and the windows that taper them."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from autograd import ops
from autograd.core import OpError, as_tensor, dtypes, wrap
from autograd.core.indexing import ALL
from autograd.functions import creation
from autograd.functions.arguments import floats, sizes
from autograd.ops import fourier, padding, windows
from autograd.ops.complex import view_as_real

if TYPE_CHECKING:
    from autograd._tensor import Tensor


def _window(
    name: str, shape: Callable[[np.ndarray], Any], length: int, periodic: bool, **options: Any
) -> Tensor:
    """`shape` takes the angles of one turn. A periodic window leaves out the last, which is the first."""
    (length,), dtype = sizes(name, (length,)), creation.dtype_or(options.pop("dtype", None))
    if dtype.kind != "f":
        raise OpError(f"{name} gives floats, not {dtype}")
    values = shape(np.linspace(0, 2 * np.pi, length, endpoint=not periodic)) if length != 1 else [1.0]
    return creation.tensor(values, dtype, **options)


def hann_window(window_length: int, periodic: bool = True, **options: Any) -> Tensor:
    """A raised cosine. For a filter's design, and not for `stft`, it should not be `periodic`."""
    return _window("hann_window", lambda x: 0.5 - 0.5 * np.cos(x), window_length, periodic, **options)


def hamming_window(
    window_length: int, periodic: bool = True, alpha: float = 0.54, beta: float = 0.46, **options: Any
) -> Tensor:
    """`alpha - beta * cos`, over one turn."""
    return _window("hamming_window", lambda x: alpha - beta * np.cos(x), window_length, periodic, **options)


def blackman_window(window_length: int, periodic: bool = True, **options: Any) -> Tensor:
    """`0.42 - 0.5 * cos(x) + 0.08 * cos(2 * x)`, over one turn."""

    def shape(x: np.ndarray) -> np.ndarray:
        return 0.42 - 0.5 * np.cos(x) + 0.08 * np.cos(2 * x)

    return _window("blackman_window", shape, window_length, periodic, **options)


def resized(x: Tensor, dim: int, before: int, length: int) -> Tensor:
    """`x` after so many zeros along `dim`, and then cut or filled with zeros to a length."""
    after = length - before - x.shape[dim]
    if not before and after <= 0:
        return ops.select.apply(x, index=(*(ALL,) * dim, slice(length))) if after else x
    return padding.pad.apply(
        x, widths=tuple([(before, after) if d == dim else (0, 0) for d in range(x.ndim)])
    )


def _framing(name: str, n_fft: int, hop: int | None, length: int | None, window: Any, dtype: np.dtype) -> Any:
    """The step between frames, and the window in the middle of a frame of zeros."""
    hop, length = n_fft // 4 if hop is None else hop, n_fft if length is None else length
    if not (0 < length <= n_fft and hop > 0):
        raise OpError(
            f"{name} needs 0 < win_length <= n_fft and a hop_length above 0, not {length}, {n_fft} and {hop}"
        )
    window = wrap(np.ones(length, dtypes.real_of(dtype))) if window is None else floats(name, window)
    if window.shape != (length,):
        raise OpError(f"{name}: the window has shape {window.shape}, and win_length is {length}")
    return hop, resized(window, 0, (n_fft - length) // 2, n_fft)


def _extended(signal: Tensor, margin: int, mode: str) -> Tensor:
    widths = (*[(0, 0)] * (signal.ndim - 1), (margin, margin))
    if mode not in ("constant", "reflect", "replicate", "circular"):
        raise OpError(
            f'stft: pad_mode must be "constant", "reflect", "replicate" or "circular", not {mode!r}'
        )
    if mode == "constant":
        return padding.pad.apply(signal, widths=widths)
    return padding.extend.apply(signal, widths=widths, mode=mode)


def stft(
    input: Any,
    n_fft: int,
    hop_length: int | None = None,
    win_length: int | None = None,
    window: Any = None,
    center: bool = True,
    pad_mode: str = "reflect",
    normalized: bool = False,
    onesided: bool | None = None,
    return_complex: bool | None = None,
) -> Tensor:
    """The short-time Fourier transform of a signal, or of a batch: frequencies by frames.

    With `center`, the signal is padded so that frame t has its middle at `t * hop_length`. A real signal's
    negative frequencies are left out, unless `onesided` is False. If `return_complex` is False, a last
    dimension holds the two parts.
    """
    signal = floats("stft", input)
    if signal.ndim not in (1, 2):
        raise OpError(f"stft takes a signal or a batch of them, not shape {signal.shape}")
    hop, taper = _framing("stft", n_fft, hop_length, win_length, window, signal.dtype)
    is_complex = "c" in (signal.dtype.kind, taper.dtype.kind)
    if onesided and is_complex:
        raise OpError("stft of a complex signal or window cannot be onesided")
    signal = _extended(signal, n_fft // 2, pad_mode) if center else signal
    if signal.shape[-1] < n_fft:
        raise OpError(f"stft: a signal of {signal.shape[-1]} points has no frame of n_fft={n_fft}")
    frames = windows.unfold.apply(signal, dim=signal.ndim - 1, size=n_fft, step=hop) * taper
    transform = fourier.fft if is_complex or onesided is False else fourier.rfft
    spectra = transform.apply(frames, dims=(-1,), norm="ortho" if normalized else "backward").mT
    return view_as_real.apply(spectra) if return_complex is False else spectra


def istft(
    input: Any,
    n_fft: int,
    hop_length: int | None = None,
    win_length: int | None = None,
    window: Any = None,
    center: bool = True,
    normalized: bool = False,
    onesided: bool | None = None,
    length: int | None = None,
    return_complex: bool = False,
) -> Tensor:
    """The signal whose `stft` comes closest to the input. It is cut or filled with zeros to `length`."""
    spectra = as_tensor(input)
    if spectra.dtype.kind != "c" or spectra.ndim not in (2, 3) or not spectra.shape[-1]:
        raise OpError(
            f"istft needs complex frequencies by frames, not {spectra.dtype} of shape {spectra.shape}"
        )
    hop, taper = _framing("istft", n_fft, hop_length, win_length, window, spectra.dtype)
    (bins, count), half = spectra.shape[-2:], n_fft // 2 + 1
    onesided = bins != n_fft if onesided is None else onesided
    if bins != (half if onesided else n_fft) or (return_complex and onesided):
        raise OpError(
            f"istft: {bins} frequencies do not fit n_fft={n_fft}, {onesided=} and {return_complex=}"
        )
    if taper.dtype.kind == "c" or (length is not None and length < 1):
        raise OpError(f"istft needs a real window and a length above 0, not {taper.dtype} and {length}")
    settings: dict[str, Any] = {"dims": (-1,), "norm": "ortho" if normalized else "backward"}
    if return_complex:
        frames = fourier.ifft.apply(spectra.mT, **settings)
    else:
        frames = fourier.irfft.apply(resized(spectra.mT, spectra.ndim - 1, 0, half), length=n_fft, **settings)

    whole, start = n_fft + hop * (count - 1), n_fft // 2 if center else 0
    kept = slice(start, whole - start if length is None else start + length)

    def overlapped(frames: Tensor) -> Tensor:
        return windows.overlap_add.apply(frames, dim=frames.ndim - 2, step=hop, length=whole)[..., kept]

    signal = overlapped(frames * taper) * fourier.undoing_windows.apply(
        overlapped(taper.square().expand(count, -1))
    )
    return signal if length is None else resized(signal, signal.ndim - 1, 0, length)

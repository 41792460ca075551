"""`torch.testing`."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

import autograd as ag

_TOLERANCES = {ag.float32: (1.3e-6, 1e-5), ag.float64: (1e-7, 1e-7)}  # relative and absolute


def assert_close(
    actual: Any,
    expected: Any,
    *,
    rtol: float | None = None,
    atol: float | None = None,
    equal_nan: bool = False,
    check_dtype: bool = True,
    check_device: bool = True,
    msg: str | Callable[[str], str] | None = None,
) -> None:
    """Raise `AssertionError` unless two tensors, or lists or dicts of them, have close values."""
    if (rtol is None) != (atol is None):
        raise ValueError("assert_close takes both rtol and atol, or neither")
    try:
        for got, wanted in _pairs(actual, expected):
            if got.shape != wanted.shape or (check_dtype and got.dtype != wanted.dtype):
                raise AssertionError(f"{got.dtype} {got.shape} is not {wanted.dtype} {wanted.shape}")
            dtypes = [x.real.dtype for x in (got, wanted)]
            usual = max(_TOLERANCES.get(dtype, (0, 0)) for dtype in dtypes)
            relative, absolute = usual if rtol is None or atol is None else (rtol, atol)
            np.testing.assert_allclose(got, wanted, relative, absolute, equal_nan)
    except AssertionError as error:
        raise AssertionError(msg(str(error)) if callable(msg) else msg or str(error)) from None


def _pairs(actual: Any, expected: Any) -> list[tuple[np.ndarray, np.ndarray]]:
    if isinstance(actual, Mapping) and isinstance(expected, Mapping):
        if actual.keys() != expected.keys():
            raise AssertionError(f"the keys {list(actual)} are not {list(expected)}")
        actual, expected = [actual[key] for key in expected], list(expected.values())
    if not (isinstance(actual, Sequence) and isinstance(expected, Sequence)):
        got, wanted = (x.numpy(force=True) if ag.is_tensor(x) else np.asarray(x) for x in (actual, expected))
        return [(got, wanted)]
    if len(actual) != len(expected):
        raise AssertionError(f"there are {len(actual)} items, not {len(expected)}")
    return [pair for parts in zip(actual, expected, strict=True) for pair in _pairs(*parts)]

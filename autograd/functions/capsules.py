"""Bare DLPack capsules, as `torch.utils.dlpack.to_dlpack` gives them. NumPy takes only their producers."""

from __future__ import annotations

import ctypes
from types import SimpleNamespace
from typing import Any

import numpy as np


def _is_capsule(candidate: Any, name: bytes) -> bool:
    return bool(ctypes.pythonapi.PyCapsule_IsValid(ctypes.py_object(candidate), name))


def array_in_capsule(capsule: Any) -> np.ndarray:
    """The array that a capsule holds. This uses the capsule up."""
    versioned = _is_capsule(capsule, b"dltensor_versioned")
    if not versioned and not _is_capsule(capsule, b"dltensor"):
        raise TypeError(
            "from_dlpack takes an object with __dlpack__, or a DLPack capsule that has not been used yet, "
            f"not this {type(capsule).__name__}"
        )
    array = np.from_dlpack(SimpleNamespace(__dlpack__=lambda **_: capsule))
    if versioned:
        return array
    # The older kind has no read-only flag, so NumPy forbids writes. PyTorch allows them, and so do we.
    interface = array.__array_interface__ | {"data": (array.ctypes.data, False)}
    return np.asarray(SimpleNamespace(__array_interface__=interface, owner=array))

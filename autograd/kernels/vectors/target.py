"""The CPU that kernels are compiled for. It is the one that numba picks, found without loading numba."""

import os

import numpy as np
from llvmlite import binding

TRIPLE = binding.get_process_triple()
CPU = os.environ.get("NUMBA_CPU_NAME") or binding.get_host_cpu_name()
FEATURES = os.environ.get("NUMBA_CPU_FEATURES")
if FEATURES is None:
    is_generic = os.environ.get("NUMBA_CPU_NAME", "").lower() == "generic"
    FEATURES = "" if is_generic else binding.get_host_cpu_features().flatten()

_HAS = set(FEATURES.split(","))
VECTOR_BYTES = 64 if "+avx512f" in _HAS else 32 if "+avx" in _HAS else 16
REGISTERS = 32 if VECTOR_BYTES == 64 or TRIPLE.startswith(("aarch64", "arm64")) else 16
HAS_FMA = "+fma" in _HAS or REGISTERS == 32  # a multiply-add that rounds once
CACHE_LINE = 64  # bytes; a longer one only makes some prefetches needless

# LLVM fits vectors of any size to the CPU at hand, so tests can have kernels take the shape of another's.
_SHAPES = {"avx512": (64, 32), "avx2": (32, 16), "sse": (16, 16), "neon": (16, 32)}
if _imitated := os.environ.get("NUMBAGRAD_IMITATE"):
    if _imitated not in _SHAPES:
        raise ValueError(f"NUMBAGRAD_IMITATE must be one of {', '.join(_SHAPES)}, not {_imitated!r}")
    VECTOR_BYTES, REGISTERS = _SHAPES[_imitated]

DESCRIPTION = TRIPLE, CPU, FEATURES, VECTOR_BYTES, REGISTERS  # all of this module that shapes compiled code


def lane_count(dtype: np.dtype | type) -> int:
    """The number of elements of `dtype` in one vector."""
    return VECTOR_BYTES // np.dtype(dtype).itemsize

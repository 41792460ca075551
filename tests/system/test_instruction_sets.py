"""The kernel tests again, compiled for each vector width."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from llvmlite import binding

ROOT = Path(__file__).parents[2]
HOST = binding.get_host_cpu_features()

# numba's name for the CPU, its features, and the vector size that the kernels must then choose.
TARGETS = {
    "avx512": ("x86-64-v4", "+avx,+avx2,+fma,+avx512f,+avx512bw,+avx512dq,+avx512vl", 64),
    "avx2": ("x86-64-v3", "+avx,+avx2,+fma", 32),
    "128-bit": ("generic", "", 16),
}


# On a CPU without AVX-512 the kernels are told that it has, and LLVM splits their vectors into what it runs.
PRETEND = """
from numba.core.registry import cpu_target
codegen = cpu_target.target_context.codegen()
triple, cpu, features = codegen.magic_tuple()
codegen.magic_tuple = lambda: (triple, cpu, features + ",+avx512f")
"""


@pytest.mark.parametrize("name", TARGETS)
def test_kernels_on_target(name):
    cpu, features, vector_bytes = TARGETS[name]
    script, environment = "", {**os.environ, "NUMBA_CPU_NAME": cpu, "NUMBA_CPU_FEATURES": features}
    if missing := [feature for feature in features.split(",") if feature and not HOST.get(feature[1:])]:
        if name != "avx512":
            pytest.skip(f"this CPU cannot run {name}: it lacks {' '.join(missing)}")
        script, environment = PRETEND, dict(os.environ)
    folder = "tests/test_autograd/test_kernels"
    script += f"""
import pytest
from autograd.kernels.vectors import simd
assert simd.VECTOR_BYTES == {vector_bytes}
raise SystemExit(pytest.main(["-q", "-x", "{folder}", "--ignore={folder}/test_cache.py"]))
"""
    command = [sys.executable, "-c", script]
    result = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr

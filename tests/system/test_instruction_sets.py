"""The kernels' tests again, the generator's among them, in the shape of each instruction set."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from llvmlite import binding

from autograd.kernels.vectors import target

ROOT = Path(__file__).parents[2]
HOST = binding.get_host_cpu_features()
FOLDER = "tests/test_autograd/test_kernels"
# The first is not about vectors. The last compiles for too long, and shares its code with the others.
LEFT_OUT = [f"{FOLDER}/test_runtime", f"{FOLDER}/test_linalg.py::test_solve_and_inverse"]

AVX2 = "x86-64-v3", "+avx,+avx2,+fma"
# The bytes of a vector, the number of registers, and LLVM's name and features of the CPU to compile for.
TARGETS = {
    "avx512": (64, 32, "x86-64-v4", "+avx,+avx2,+fma,+avx512f,+avx512bw,+avx512dq,+avx512vl"),
    "avx2": (32, 16, *AVX2),
    "sse": (16, 16, "generic", ""),
    "neon": (16, 32, *AVX2),  # which fuses multiply-adds too
}

SCRIPT = """
import sys, pytest
from autograd.kernels.vectors import simd, target
assert (target.VECTOR_BYTES, target.REGISTERS) == (simd.VECTOR_BYTES, simd.REGISTERS) == {shape}
sys.exit(pytest.main())
"""


def variables_for(name):
    """Where this CPU lacks the instructions, only the shape is imitated: LLVM makes do with what there is."""
    vector_bytes, registers, cpu, features = TARGETS[name]
    if (vector_bytes, registers) == (target.VECTOR_BYTES, target.REGISTERS):
        return {}  # so the kernels that other tests compiled serve again
    can_run = all(HOST.get(feature[1:]) for feature in features.split(",") if feature)
    compiled_for = {"NUMBA_CPU_NAME": cpu, "NUMBA_CPU_FEATURES": features} if can_run else {}
    return compiled_for | ({} if can_run and name != "neon" else {"NUMBAGRAD_IMITATE": name})


def run_kernel_tests(name):
    script = SCRIPT.format(shape=TARGETS[name][:2])
    command = [sys.executable, "-c", script, "-q", "-x", FOLDER, *[f"--deselect={x}" for x in LEFT_OUT]]
    environment = os.environ | variables_for(name)
    return subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)


@pytest.fixture(scope="module")
def runs(request):
    """The chosen targets' runs, two at a time: most of each is compiling, on one core."""
    chosen = [item.callspec.params["name"] for item in request.session.items if item.path == request.path]
    with ThreadPoolExecutor(2) as pool:
        yield {name: pool.submit(run_kernel_tests, name) for name in chosen}


@pytest.mark.parametrize("name", TARGETS)
def test_kernels_on_target(name, runs):
    result = runs[name].result()
    assert result.returncode == 0, result.stdout + result.stderr

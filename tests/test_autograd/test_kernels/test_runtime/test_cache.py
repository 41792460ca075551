"""The disk cache, from fresh processes that run a small kernel out of a folder of their own."""

import ast
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from autograd import kernels

SCRIPT = """
import numpy as np
from autograd import kernels
from autograd.kernels.runtime.jit import kernel
from amount import amount

def adding(extra):
    @kernel
    def fill(lo, hi, out):
        for i in range(lo, hi):
            out[i] = amount() + extra
    return fill

compiled, out = [], np.zeros(2)
kernels.on_compile(compiled.append)
adding(0)(1, out[:1])
adding(10)(1, out[1:])
print((out.tolist(), len(compiled)))
"""
AMOUNT = "from autograd.kernels.runtime.jit import helper\namount = helper(lambda: {})\n"


def start(folder, **variables):
    environment = {**os.environ, "NUMBAGRAD_CACHE_DIR": str(folder / "cache"), **variables}
    command = [sys.executable, "-B", "script.py"]
    return subprocess.Popen(command, cwd=folder, env=environment, stdout=subprocess.PIPE, text=True)


def finish(process):
    """The two values that the kernels wrote, and the number of compilations."""
    output = process.communicate()[0]
    assert process.returncode == 0
    return ast.literal_eval(output)


def run(folder, **variables):
    return finish(start(folder, **variables))


@pytest.fixture(scope="module")
def filled(tmp_path_factory):
    """A cache that two processes filled together."""
    folder = tmp_path_factory.mktemp("filled")
    (folder / "amount.py").write_text(AMOUNT.format(1))
    (folder / "script.py").write_text(SCRIPT)
    assert [finish(process)[0] for process in [start(folder), start(folder)]] == [[1, 11]] * 2
    return folder


@pytest.fixture
def folder(filled, tmp_path):
    return shutil.copytree(filled, tmp_path / "copy")


def test_a_cache_filled_by_two_processes_is_whole(folder):
    assert len(list((folder / "cache").iterdir())) == 2
    assert run(folder) == ([1, 11], 0)


def test_an_edit_to_a_callee_in_another_file_recompiles(folder):
    (folder / "amount.py").write_text(AMOUNT.format(2))
    assert run(folder) == ([2, 12], 2)


@pytest.mark.parametrize(
    "statement",
    ["from .inner.far import amount", "from place.inner import far\namount = far.amount"],
)
def test_an_edit_to_a_callee_in_another_folder_recompiles(folder, statement):
    (folder / "place" / "inner").mkdir(parents=True)
    (folder / "place" / "near.py").write_text(statement)
    (folder / "amount.py").write_text("from place.near import amount")
    for number in 3, 4:
        (folder / "place" / "inner" / "far.py").write_text(AMOUNT.format(number))
        assert run(folder) == ([number, 10 + number], 2)


def test_another_target_recompiles(folder):
    assert run(folder, NUMBA_CPU_NAME="generic") == ([1, 11], 2)


def test_damaged_and_swapped_files_are_replaced(folder):
    first, second = (folder / "cache").iterdir()
    content = bytearray(first.read_bytes())
    second.write_bytes(content)
    content[len(content) // 2] ^= 1
    first.write_bytes(content)
    assert run(folder) == ([1, 11], 2)
    first.write_bytes(b"")
    assert run(folder) == ([1, 11], 1)


def test_a_source_edited_after_its_import_is_not_cached(folder):
    edit = f"import amount, time\ntime.sleep(0.05)\nopen('amount.py', 'w').write({AMOUNT.format(2)!r})\n"
    (folder / "script.py").write_text(edit + SCRIPT)
    assert run(folder) == ([1, 11], 2)
    assert len(list((folder / "cache").iterdir())) == 2


def test_an_unwritable_home_and_install(folder):
    # A file in a folder's place stops root too, which permissions do not.
    package = folder / "autograd" / "kernels"
    shutil.copytree(Path(kernels.__file__).parent, package, ignore=shutil.ignore_patterns("__pycache__"))
    (package.parent / "__init__.py").touch()
    (folder / "home").touch()
    unset = {"NUMBAGRAD_CACHE_DIR": "", "XDG_CACHE_HOME": ""}
    unset |= dict.fromkeys(["HOME", "USERPROFILE"], str(folder / "home"))
    assert run(folder, **unset) == ([1, 11], 2)
    assert len(list(package.glob("__pycache__/*.kernel"))) == 2
    shutil.rmtree(package / "__pycache__")
    (package / "__pycache__").touch()
    assert run(folder, **unset) == ([1, 11], 2)


def test_settings_and_buffers_need_no_numba():
    code = "import sys; from autograd import kernels as k; k.set_num_threads(k.get_num_threads()); "
    subprocess.run([sys.executable, "-c", code + "assert 'numba' not in sys.modules"], check=True)

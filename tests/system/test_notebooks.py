"""Every notebook runs, at reduced size. tests/test_course.py checks the committed outputs."""

import shutil

import nbformat
import pytest
from jupyter_client import AsyncKernelManager
from jupyter_client.kernelspec import KernelSpecManager
from nbclient import NotebookClient

from tests.test_course import FOLDER, NOTEBOOKS, check_outputs, measures


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_notebook_runs(path, tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBAGRAD_REDUCED", "1")
    monkeypatch.delenv("MPLBACKEND", raising=False)
    shutil.copy(FOLDER / "course.py", tmp_path)
    committed, notebook = (nbformat.read(path, as_version=4) for _ in range(2))
    nbformat.validate(committed)
    check_outputs(committed)

    # With no folders to search, "python3" is the kernel of this very interpreter.
    kernel = AsyncKernelManager(kernel_name="python3", kernel_spec_manager=KernelSpecManager(kernel_dirs=[]))
    NotebookClient(notebook, km=kernel, timeout=600).execute(cwd=tmp_path, cleanup_kc=True)

    assert pictures(notebook) == pictures(committed)
    assert [row[:2] for row in measures(notebook)] == [row[:2] for row in measures(committed)]


def pictures(notebook):
    """The image formats that each cell shows."""
    return [
        [
            kind
            for output in cell.get("outputs", [])
            for kind in output.get("data", {})
            if kind.startswith("image/")
        ]
        for cell in notebook["cells"]
    ]

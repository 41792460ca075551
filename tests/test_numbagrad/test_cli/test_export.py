import sys
from pathlib import Path

from tests.test_numbagrad.test_cli.runs import numbagrad

RUN = Path(__file__).with_name("run-0.1.0")


def test_a_missing_package_is_named_with_its_install_command(monkeypatch, capsys, tmp_path):
    monkeypatch.setitem(sys.modules, "onnx", None)
    assert numbagrad("export", RUN, "--out", tmp_path / "m.onnx") == 1
    assert "pip install 'numbagrad[onnx]'" in capsys.readouterr().err and not list(tmp_path.iterdir())


def test_a_folder_without_a_run_is_named(capsys, tmp_path):
    assert numbagrad("export", tmp_path) == 1
    assert "is not the folder of a run" in capsys.readouterr().err

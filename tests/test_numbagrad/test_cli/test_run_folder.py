import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from tests.test_nn.test_data.files import write_image_folder
from tests.test_numbagrad.test_cli.runs import KILL, KILLED, metrics, numbagrad, signal_when


@pytest.fixture
def old_run(tmp_path):
    """What release 0.1.0 wrote, less the pictures. The tests' figures are those that it went on to give."""
    return Path(shutil.copytree(Path(__file__).with_name("run-0.1.0"), tmp_path / "run"))


def test_a_run_of_release_0_1_0_predicts(old_run, tmp_path, capsys):
    Image.fromarray(np.uint8([[0, 0, 0, 255, 255, 0, 0, 0]] * 8)).save(tmp_path / "bar.png")
    assert numbagrad("predict", old_run, tmp_path / "bar.png", "--top", 2) == 0
    columns = list(map(float, capsys.readouterr().out.split("\t")[1:]))
    assert columns == pytest.approx([2, 0.2388, 1, 0.2287], abs=2e-4)


def test_a_run_of_release_0_1_0_goes_on(old_run):
    assert numbagrad("train", "--resume", old_run, "--epochs", 3) == 0
    losses = [record["train_loss"] for record in metrics(old_run)]
    assert losses == pytest.approx([2.17557, 1.82543, 1.70659], rel=1e-3)


def test_a_folder_in_use_refuses_a_second_writer_until_the_first_is_killed(old_run, capsys):
    def intrude():
        if len(metrics(old_run)) > 2:
            for arguments in ("--resume", old_run), ("--out", old_run), ("--out", old_run, "--resume"):
                assert numbagrad("train", *arguments) == 1
            return True

    status, _ = signal_when(["train", "--resume", old_run, "--epochs", 9999], intrude, KILL)
    assert status == KILLED
    assert capsys.readouterr().err.count(f"{old_run} is in use by another run") == 3
    assert numbagrad("train", "--resume", old_run, "--seed", 1) == 1
    assert "cannot go on with --seed 1" in capsys.readouterr().err


def test_resuming_after_a_class_was_renamed_is_refused(tmp_path, capsys):
    write_image_folder(data := tmp_path / "photos", 20, ["ant", "bee"], size=8)
    assert numbagrad("train", "--model", "mlp", "--data", data, "--epochs", 1, "--out", tmp_path) == 0
    (data / "bee").rename(data / "wasp")
    assert numbagrad("train", "--resume", tmp_path, "--epochs", 2) == 1
    assert "has the class 'wasp' where the run was started with the class 'bee'" in capsys.readouterr().err


def test_damaged_weights_are_refused_by_name(old_run, capsys):
    assert numbagrad("train", "--resume", old_run, "--epochs", 3) == 0
    for name, command in (
        ("model", ["predict", old_run, "a.png"]),
        ("checkpoint", ["train", "--resume", old_run]),
    ):
        content = bytearray((old_run / f"{name}.safetensors").read_bytes())
        content[-1] ^= 1
        (old_run / f"{name}.safetensors").write_bytes(content)
        assert numbagrad(*command) == 1
        assert f"{name}.safetensors is damaged" in capsys.readouterr().err

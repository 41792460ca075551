import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from tests.test_numbagrad.test_cli.runs import metrics, numbagrad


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

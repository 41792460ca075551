"""The scripts in examples/ run under PyTorch once their import lines are changed, and learn alike."""

import re
import struct
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from nn.data import datasets

EXAMPLES = Path(__file__).parents[2] / "examples"
VISION = "tests.peer.vision_stand_in"
IMPORT_CHANGES = [
    (r"^import numbagrad as torch$", "import torch"),
    (r"^import numbagrad\.(datasets|transforms|utils) as", f"import {VISION} as"),
    (r"^from numbagrad\.utils import", f"from {VISION} import"),
    (r"^from numbagrad import datasets, nn,", f"from torch import nn; from {VISION} import datasets,"),
    (r"^from numbagrad import", f"from {VISION} import"),
    (r"^(import|from) numbagrad", r"\1 torch"),
]


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    """The embedded digits, enlarged, where the scripts look for MNIST and Fashion-MNIST."""
    root = tmp_path_factory.mktemp("data")
    for prefix, train in [("train", True), ("t10k", False)]:
        pictures, labels = zip(*datasets.Digits(train), strict=True)
        pixels = np.stack([picture.resize((28, 28), Image.Resampling.BILINEAR) for picture in pictures])
        files = {
            "images-idx3": struct.pack(">4I", 0x803, *pixels.shape) + pixels.tobytes(),
            "labels-idx1": struct.pack(">2I", 0x801, len(labels)) + bytes(labels),
        }
        for folder in (root / "MNIST" / "raw", root / "FashionMNIST" / "raw"):
            folder.mkdir(parents=True, exist_ok=True)
            for name, content in files.items():
                (folder / f"{prefix}-{name}-ubyte").write_bytes(content)
    return root


def for_pytorch(source):
    for pattern, replacement in IMPORT_CHANGES:
        source = re.sub(pattern, replacement, source, flags=re.MULTILINE)
    assert "numbagrad" not in source
    return source


# The last number that a script prints, the bounds that only a trained model meets, and how far the two
# libraries may differ. They draw different random numbers, so that is the spread from seed to seed.
@pytest.mark.parametrize(
    ("script", "arguments", "bounds", "spread"),
    [
        ("mnist", "--data {} --epochs 3", (0.87, 1), 0.06),
        ("vae", "--data {} --epochs 6", (0, 320), 4),
        ("dcgan", "--data {} --epochs 4 --width 8", (0, 0.3), 0.15),
        ("transformer", "--steps 150", (0, 0.95), 0.05),
    ],
)
def test_a_script_learns_alike(script, arguments, bounds, spread, data, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", [script, *(word.format(data) for word in arguments.split())])
    source = (EXAMPLES / f"{script}.py").read_text()
    results = []
    for version in (source, for_pytorch(source)):
        exec(compile(version, script, "exec"), {"__name__": "__main__"})
        results.append(float(capsys.readouterr().out.split()[-1]))
    assert all(bounds[0] < result <= bounds[1] for result in results), results
    assert results[0] == pytest.approx(results[1], abs=spread)

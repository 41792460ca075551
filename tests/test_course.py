"""The notebooks as they are committed, and the docs that quote them. tests/system runs them."""

import json
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
FOLDER = ROOT / "notebooks"
NOTEBOOKS = sorted(FOLDER.glob("*.ipynb"))
FAMILIES = [
    "autoencoder",
    "FCN",
    "U-Net",
    "GAN",
    "WGAN-GP",
    "LSTM",
    "ConvLSTM",
    "AlexNet",
    "VGG-11",
    "GoogLeNet",
    "CycleGAN",
    "R-CNN",
]
each_notebook = pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)


def read(path):
    return json.loads(path.read_text(encoding="utf-8"))


def outputs(notebook):
    return [output for cell in notebook["cells"] for output in cell.get("outputs", [])]


def texts(notebook, kind):
    return ["".join(output.get("data", {}).get(kind, "")) for output in outputs(notebook)]


def printed(name):
    return "".join("".join(output.get("text", "")) for output in outputs(read(FOLDER / name)))


def scored_rows(markdown):
    """The cells of the table rows whose measure says which way is better."""
    rows = [line.strip("| ").split(" | ") for line in markdown.splitlines() if line.startswith("|")]
    return [row for row in rows if len(row) >= 5 and row[1].endswith(("↑", "↓"))]


def measures(notebook):
    return scored_rows("\n".join(texts(notebook, "text/markdown")))


def check_outputs(notebook):
    """It ran from top to bottom in a fresh kernel, drew something, and met no error or warning."""
    counts = [cell["execution_count"] for cell in notebook["cells"] if cell["cell_type"] == "code"]
    assert counts == list(range(1, len(counts) + 1))
    assert any(texts(notebook, "image/png"))
    assert [o for o in outputs(notebook) if o["output_type"] == "error" or o.get("name") == "stderr"] == []


@each_notebook
def test_it_holds_outputs_and_no_errors(path):
    check_outputs(read(path))


@each_notebook
def test_it_is_small_and_names_no_machine(path):
    assert path.stat().st_size < 600_000
    text = re.sub(r'"image/png": "[^"]*"', "", path.read_text(encoding="utf-8"))
    assert re.findall(r"/(?:home|root|tmp|work|Users)/\S*|site-packages", text) == []


@each_notebook
def test_its_links_lead_somewhere(path):
    prose = "".join(
        "".join(cell["source"]) for cell in read(path)["cells"] if cell["cell_type"] == "markdown"
    )
    assert [
        link for link in re.findall(r"\]\((?!https?:)([^)#]+)", prose) if not (FOLDER / link).exists()
    ] == []


def test_the_readme_lists_them_all():
    listed = re.findall(r"\]\((\S+\.ipynb)\)", (FOLDER / "README.md").read_text(encoding="utf-8"))
    assert listed == [path.name for path in NOTEBOOKS]
    assert len(listed) == 14


def test_the_docs_give_the_notebooks_measures():
    shown = [
        [*row, f"[{path.name[:2].lstrip('0')}](../notebooks/{path.name})"]
        for path in NOTEBOOKS
        for row in measures(read(path))
    ]
    assert scored_rows((ROOT / "docs/learning.md").read_text(encoding="utf-8")) == shown


def test_each_family_is_far_better_than_its_baseline():
    rows = [row for path in NOTEBOOKS for row in measures(read(path))]
    assert set(FAMILIES) <= {row[0].split()[-1] for row in rows}
    for model, measure, score, _, baseline in rows:
        gain = float(score) / float(baseline)
        assert (gain if measure.endswith("↑") else 1 / gain) > 1.5, model


@pytest.mark.parametrize("name", ["13-cyclegan.ipynb", "14-fast-r-cnn.ipynb"])
def test_translation_and_detection_score_nine_tenths(name):
    assert min(float(row[2]) for row in measures(read(FOLDER / name))) >= 0.9


@pytest.mark.parametrize(
    ("name", "known"),
    [
        ("02-backpropagation.ipynb", "loss = 0.879855390625"),
        ("02-backpropagation.ipynb", "w1.grad = [[0.037368125, 0.046714375], [0.07473625, 0.09342875]]"),
        ("02-backpropagation.ipynb", "step 500: loss 1.173e-10"),
        ("03-optimizers.ipynb", "[-0.8100, -0.9000, -1.0000]"),
        ("06-alexnet-to-resnet.ipynb", "class 285, Egyptian cat"),
    ],
)
def test_worked_examples_show_their_known_answers(name, known):
    assert known in printed(name)

import argparse
import io
import json
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from safetensors.numpy import load_file

import autograd as ag
from nn import models
from nn.data import augment, datasets
from numbagrad.cli import run_folder, train
from numbagrad.cli.settings import OPTIMIZERS, SCHEDULES, Settings, add_options
from tests.test_nn.test_data.files import stripes, write_idx_folder, write_image, write_image_folder
from tests.test_numbagrad.test_cli.runs import COMMAND, KILL, KILLED, metrics, numbagrad, outcome, signal_when

QUICK = "train", "--model", "mlp", "--width", "0.1"


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder = tmp_path_factory.mktemp("finished")
    assert numbagrad(*QUICK, "--epochs", 2, "--out", folder) == 0
    return folder


def fails(capsys, *arguments):
    """The one line of a command that fails."""
    assert numbagrad(*arguments) != 0
    (line,) = capsys.readouterr().err.splitlines()
    return line


def test_with_no_arguments_it_learns_the_digits(capsys):
    assert numbagrad("train") == 0
    (folder,) = Path("runs").iterdir()
    records, (printed, errors) = metrics(folder), capsys.readouterr()
    assert records[-1]["test_accuracy"] >= 0.97
    assert [record["epoch"] for record in records] == list(range(1, Settings.epochs + 1))
    assert {"train_loss", "seconds"} <= records[0].keys()
    assert f"Test accuracy: {records[-1]['test_accuracy']:.2%}" in printed and str(folder) in printed
    assert "100%|" in printed and not errors

    assert sorted(path.name for path in folder.iterdir()) == [
        *("checkpoint.safetensors", "curves.png", "graph.html", "graph.svg"),
        *("metrics.jsonl", "model.safetensors", "run.json"),
    ]
    assert load_file(folder / "model.safetensors").keys() == models.cnn(image_size=8).state_dict().keys()
    assert "cross_entropy" in (folder / "graph.svg").read_text("utf-8")
    with Image.open(folder / "curves.png") as curves:
        assert curves.format == "PNG"

    # Predictions from image files are those that the reported accuracy counted.
    digits = datasets.Digits(train=False)
    paths = [write_image(Path(f"{number}.png"), image) for number, (image, _) in enumerate(digits)]
    assert numbagrad("predict", folder, *paths) == 0
    guesses = [int(line.split("\t")[1]) for line in capsys.readouterr().out.splitlines()]
    assert np.mean(np.equal(guesses, digits.targets.numpy())) == records[-1]["test_accuracy"]


def test_small_images_are_scaled_up_and_predict_takes_any_image(capsys):
    write_image_folder(Path("photos"), 60, ["top", "mïddle", "bottom"], size=9)
    assert numbagrad("train", "--model", "lenet5", "--data", "photos", "--batch-size", 8, "--out", "run") == 0
    description = json.loads(Path("run/run.json").read_text())
    assert (description["version"], description["model"]) == (2, "lenet5")
    assert description["classes"] == ["bottom", "mïddle", "top"]
    assert [description["preprocessing"][name] for name in ("image_size", "input_size")] == [[9, 9], [12, 12]]

    large = Image.fromarray(stripes(2, 9)[0][1]).resize((200, 120)).convert("RGB")
    capsys.readouterr()
    assert numbagrad("predict", "run", write_image(Path("a b.JPG"), large), "--top", 5) == 0
    path, *columns = capsys.readouterr().out.split("\t")
    assert (path, columns[0]) == ("a b.JPG", "mïddle")
    assert sum(map(float, columns[1::2])) == pytest.approx(1, abs=1e-3)


def test_a_killed_run_resumes_to_the_same_bits():
    options = (
        "train",
        "--width",
        0.25,
        "--epochs",
        6,
        "--augment",
        "shift,rotate",
        "--patience",
        6,
        "--seed",
        3,
    )
    assert numbagrad(*options, "--out", "whole") == 0
    killed = Path("killed")
    for moment in (
        lambda: (killed / "run.json").exists(),
        lambda: len(metrics(killed)) >= 1 and any(killed.glob(".draft-*")),  # in the middle of a write
        lambda: len(metrics(killed)) >= 4,
    ):
        status, _ = signal_when([*options, "--out", killed, "--resume"], moment, KILL)
        assert status == KILLED
    assert numbagrad("train", "--resume", killed) == 0
    assert outcome(killed) == outcome(Path("whole"))
    assert not list(killed.glob(".*"))


def test_a_run_can_be_made_longer_and_its_data_can_move(capsys):
    write_idx_folder(Path("data"))
    steady = *QUICK, "--schedule", "constant", "--data", "data"
    assert numbagrad(*steady, "--epochs", 4, "--out", "whole") == 0
    assert numbagrad(*steady, "--epochs", 2, "--out", "run") == 0
    Path("data").rename("moved")
    assert numbagrad("train", "--resume", "run", "--epochs", 4, "--data", "moved") == 0
    assert outcome(Path("run")) == outcome(Path("whole"))
    write_idx_folder(Path("moved"), train=31)
    assert "not those that the run was started on" in fails(capsys, "train", "--resume", "run")


def test_a_longer_run_goes_on_at_the_rate_of_its_stretched_schedule(finished):
    assert numbagrad("train", "--resume", shutil.copytree(finished, "run"), "--epochs", 4) == 0
    assert metrics(Path("run"))[2]["lr"] == pytest.approx(0.002 / 2)


@pytest.mark.parametrize("arguments", ["--resume run", "--out run --resume"])
def test_a_run_without_its_checkpoint_is_not_trained_anew(capsys, finished, arguments):
    Path(shutil.copytree(finished, "run"), "checkpoint.safetensors").unlink()
    assert "no checkpoint.safetensors" in fails(capsys, "train", *arguments.split())
    assert outcome(Path("run")) == outcome(finished)


def test_a_run_that_appears_while_the_data_is_read_is_not_taken_over(capsys, finished, monkeypatch):
    def load_slowly(*arguments, load=train.load_images, **options):
        shutil.copytree(finished, "run")
        return load(*arguments, **options)

    monkeypatch.setattr(train, "load_images", load_slowly)
    assert "holds an earlier run" in fails(capsys, *QUICK, "--out", "run")


def test_patience_never_looks_at_the_test_set(capsys):
    images, labels = stripes(60)
    noisy = np.random.default_rng(0).permutation(labels)
    for name, test_labels in ("a", noisy), ("b", labels):
        np.savez(name, x=images, y=noisy, x_test=images, y_test=test_labels)
        assert numbagrad(*QUICK, "--data", f"{name}.npz", "--epochs", 99, "--patience", 2, "--out", name) == 0
    assert outcome(Path("a"))[0] == outcome(Path("b"))[0]
    best = min(metrics(Path("b")), key=lambda record: record["validation_loss"])
    assert len(metrics(Path("b"))) == best["epoch"] + 2
    assert f"Test accuracy: {best['test_accuracy']:.2%}" in capsys.readouterr().out.splitlines()[-2]


def test_nan_stops_the_run_and_keeps_the_last_good_epoch(capsys, monkeypatch):
    monkeypatch.setitem(SCHEDULES, "constant", lambda done: 1 if done < 0.5 else 1e30)
    line = fails(capsys, *QUICK, "--epochs", 3, "--schedule", "constant", "--out", "run")
    assert "in epoch 2" in line and "checkpoint.safetensors" in line
    assert len(metrics(Path("run"))) == len(ag.load("run/checkpoint.safetensors")["history"]) == 1
    assert all(np.isfinite(array).all() for array in load_file("run/model.safetensors").values())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("", "required"),
        ("train --model resnet19", "there is no 'resnet19'; choose from mlp, cnn"),
        ("train --optimizer lion", "there is no 'lion'"),
        ("train --data nowhere", "no data at"),
        ("train --data .", "holds no IDX files"),
        ("train --epochs 0", "--epochs: '0' is not a whole number above 0"),
        ("train --batch-size 1.5", "--batch-size"),
        ("train --lr nan", "--lr"),
        ("train --seed -1", "--seed"),
        ("train --augment blur", "there is no 'blur'"),
        ("train --augment rotate=181", "at most 180"),
        ("train --augment shift=8", "leaves nothing"),
        ("train --resume", "needs the run's folder"),
        ("train --resume nowhere", "nowhere is not the folder of a run"),
        ("train --out RUN", "holds an earlier run"),
        ("train --out RUN/run.json", "run.json: File exists"),
        ("train --resume RUN --out other", "cannot write to --out other"),
        ("train --resume RUN --lr 0.5", "started with --lr 0.002, and cannot go on with --lr 0.5"),
        ("train --resume RUN --augment", "started with no --augment"),
        ("train --resume RUN --epochs 1", "can only be raised"),
        ("predict RUN missing.png", "missing.png: No such file"),
        ("predict RUN RUN/run.json", "cannot read the image"),
        ("predict . a.png", "not the folder of a run"),
    ],
)
def test_a_failure_is_one_line_and_writes_nothing(capsys, finished, arguments, message):
    before = {path: path.read_bytes() for path in finished.iterdir()}
    assert message in fails(capsys, *(word.replace("RUN", str(finished)) for word in arguments.split()))
    assert not list(Path().iterdir())
    assert before == {path: path.read_bytes() for path in finished.iterdir()}


def test_other_files_are_not_overwritten(capsys):
    Path("model.safetensors").write_text("precious")
    assert "already holds a model.safetensors" in fails(capsys, *QUICK, "--out", ".", "--resume")


@pytest.mark.parametrize(
    ("name", "damage", "message"),
    [
        ("run.json", lambda content: content[:50], "run.json is damaged"),
        ("run.json", lambda content: content.replace(b"classes", b"labels"), "lacks 'classes'"),
        ("run.json", lambda content: content.replace(b'"version": 2', b'"version": 3'), "upgrade numbagrad"),
        ("run.json", lambda content: content.replace(b'"width": 0.1', b'"width": 0.2'), "weight"),
        (
            "run.json",
            lambda content: content.replace(b'"width": 0.1', b'"width": []'),
            "damaged: argument --width",
        ),
        ("run.json", lambda content: content.replace(b'"std": [', b'"std": [NaN,'), "must be finite"),
        ("run.json", lambda content: content.replace(b'"channels": 1', b'"channels": 1.5'), "whole numbers"),
        ("model.safetensors", lambda content: content[:-1], "model.safetensors is truncated"),
    ],
)
def test_a_damaged_run_is_explained(capsys, finished, name, damage, message):
    path = Path(shutil.copytree(finished, "run"), name)
    path.write_bytes(damage(path.read_bytes()))
    assert message in fails(capsys, "predict", "run", "a.png")


def test_a_name_that_the_output_cannot_encode_is_escaped(finished, monkeypatch):
    monkeypatch.setattr("sys.stdout", output := io.TextIOWrapper(io.BytesIO(), "ascii"))
    assert numbagrad("predict", finished, write_image(Path("é.png"), stripes(1)[0][0])) == 0
    assert output.buffer.getvalue().startswith(b"\\xe9.png\t")


def test_a_reader_that_leaves_is_no_error(finished):
    command = [*COMMAND, "predict", finished, write_image(Path("a.png"), stripes(1)[0][0])]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 141)


def test_runs_started_together_get_folders_of_their_own():
    assert len({run_folder.new_folder("cnn") for _ in range(3)}) == 3


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_every_optimizer_steps_downhill(name):
    x = ag.tensor([1.0], requires_grad=True)
    optimizer = Settings(optimizer=name, weight_decay=0.1).with_rate().make_optimizer([x])
    (x * x).sum().backward()
    optimizer.step()
    assert 0.5 < x.item() < 1


@pytest.mark.parametrize(
    ("name", "factors"),
    [
        ("cosine", [1, 0.8536, 0.5, 0.1464, 0]),
        ("onecycle", [0.04, 1, 0.75, 0.25, 0]),
        ("step", [1, 1, 0.1, 0.01, 0.01]),
    ],
)
def test_schedules(name, factors):
    assert [SCHEDULES[name](quarter / 4) for quarter in range(5)] == pytest.approx(factors, abs=1e-4)


def test_augmentation_options():
    parser = argparse.ArgumentParser()
    add_options(parser)

    def steps(*words):
        return Settings(**Settings.given_in(parser.parse_args(words))).make_augmentation(28)

    (shift,), (flip, rotate, far) = steps("--augment"), steps("--augment", "shift=4, rotate,flip")
    assert steps() == [] and isinstance(flip, augment.Flip)
    assert (shift.padding, far.padding, rotate.degrees) == (2, 4, (-10, 10))


def test_a_compiled_run_learns_the_same_and_resumes_with_the_same_bits(tmp_path):
    def train(name, epochs, compile):
        options = "--model", "mlp", "--width", 0.1, "--schedule", "constant", "--compile", compile
        with ag.profile() as profile:
            assert numbagrad("train", *options, "--epochs", epochs, "--out", tmp_path / name, "--resume") == 0
        assert any(event.phase == "compiled" for event in profile.events) == (compile == "on")
        return metrics(tmp_path / name)[-1]["train_loss"]

    assert train("cut", 1, "on") == pytest.approx(train("plain", 1, "auto"), rel=1e-4)
    assert train("cut", 2, "on") == train("whole", 2, "on")
    assert outcome(tmp_path / "cut") == outcome(tmp_path / "whole")

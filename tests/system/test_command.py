"""`numbagrad train` as real processes: under mpiexec, killed at random moments, and on Fashion-MNIST."""

import os
import random
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file

from tests.test_nn.test_data.files import write_idx_folder
from tests.test_numbagrad.test_cli.runs import COMMAND, metrics, numbagrad, outcome, signal_when

MPIEXEC = Path(sys.executable).with_name("mpiexec")


def on_ranks(ranks, *arguments, command=COMMAND):
    words = [MPIEXEC, "-n", ranks, *command, *arguments]
    return subprocess.run(list(map(str, words)), capture_output=True, text=True, timeout=600)


@pytest.fixture(scope="module")
def alone(tmp_path_factory):
    """The options and folder of a run with batch norm, whose last batch leaves one of three ranks empty."""
    folder = tmp_path_factory.mktemp("alone")
    write_idx_folder(folder / "data", train=34, test=13)
    options = (
        *("train", "--data", folder / "data", "--model", "resnet20", "--width", 0.25),
        *("--optimizer", "sgd", "--lr", 0.001, "--batch-size", 16, "--epochs", 3, "--augment", "flip,shift"),
    )
    assert numbagrad(*options, "--out", folder) == 0
    return options, folder


def assert_same_run(folder, expected):
    weights = load_file(folder / "model.safetensors")
    for name, array in load_file(expected / "model.safetensors").items():
        np.testing.assert_allclose(weights[name], array, atol=2e-5, rtol=1e-4, err_msg=name)
    for got, wanted in zip(metrics(folder), metrics(expected), strict=True):
        assert got | {"seconds": 0} == pytest.approx(wanted | {"seconds": 0}, rel=1e-3)


@pytest.mark.parametrize("ranks", [2, 3])
def test_ranks_end_with_the_weights_of_one_process(alone, ranks, tmp_path):
    options, expected = alone
    job = on_ranks(ranks, *options, "--out", tmp_path)
    assert (job.returncode, job.stderr, job.stdout.count("Test accuracy")) == (0, "", 1)
    assert_same_run(tmp_path, expected)


def test_a_rank_that_dies_in_an_epoch_ends_the_job_which_resumes_on_other_ranks(alone, tmp_path):
    options, expected = alone
    script = """
import itertools, os, signal, sys
import optim
from nn import parallel
from numbagrad.cli import main

steps, step = itertools.count(1), optim.SGD.step

def fatal_step(*arguments):
    if next(steps) == 5 and parallel.rank() == 1:
        os.kill(os.getpid(), signal.SIGKILL)
    return step(*arguments)

optim.SGD.step = fatal_step
sys.exit(main())
"""
    job = on_ranks(2, *options, "--out", tmp_path, command=[sys.executable, "-c", script])
    assert job.returncode != 0 and re.search("rank 1 .* died", job.stderr)
    assert len(metrics(tmp_path)) == 1
    assert time.time() - (tmp_path / "metrics.jsonl").stat().st_mtime < 30
    assert on_ranks(3, "train", "--resume", tmp_path).returncode == 0
    assert_same_run(tmp_path, expected)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--data nowhere", "no data at"),
        ("--model none", "no 'none'"),
        ("--model mlp --lr 1e30", "lower --lr"),
    ],
)
def test_a_failure_on_all_ranks_is_one_line(tmp_path, arguments, message):
    job = on_ranks(2, "train", *arguments.split(), "--out", tmp_path)
    (line,) = job.stderr.splitlines()
    assert job.returncode != 0 and message in line


def test_without_mpi4py_it_says_what_to_install(tmp_path):
    script = "import sys; sys.modules['mpi4py'] = None; from numbagrad.cli import main; sys.exit(main())"
    job = on_ranks(2, "train", "--out", tmp_path, command=[sys.executable, "-c", script])
    assert job.returncode != 0 and "numbagrad[mpi]" in job.stderr and not os.listdir(tmp_path)


@pytest.mark.parametrize("compile", ["off", "on"])
def test_kills_at_random_moments_change_no_bit(tmp_path, compile):
    options = "train", "--width", 0.5, "--epochs", 12, "--augment", "--compile", compile
    assert numbagrad(*options, "--out", tmp_path / "whole") == 0
    epoch = min(record["seconds"] for record in metrics(tmp_path / "whole"))
    folder, rng, kills = tmp_path / "killed", random.Random(0), 0

    def some_time_after_the_next_epoch():
        if len(metrics(folder)) > done:
            time.sleep(rng.uniform(0, 1.5 * epoch))
            return True

    while (done := len(metrics(folder))) < 12:
        arguments = *options, "--out", folder, "--resume"
        assert signal_when(arguments, some_time_after_the_next_epoch, signal.SIGKILL) == (-signal.SIGKILL, "")
        kills += 1
    assert numbagrad("train", "--resume", folder) == 0
    assert kills >= 3 and outcome(folder) == outcome(tmp_path / "whole")


def test_ctrl_c_says_how_to_go_on(tmp_path):
    arguments = "train", "--model", "mlp", "--epochs", 9999, "--out", tmp_path
    status, errors = signal_when(arguments, lambda: metrics(tmp_path), signal.SIGINT)
    assert (status, errors) == (
        130,
        f"numbagrad: interrupted; go on with: numbagrad train --resume {tmp_path}\n",
    )


def test_lenet_learns_fashion_mnist_in_one_epoch(tmp_path):
    files = subprocess.check_output(["dpkg", "-L", "dataset-fashion-mnist"], text=True).split()
    folder = next(Path(file).parent for file in files if file.endswith("ubyte.gz"))
    assert numbagrad("train", "--model", "lenet5", "--epochs", 1, "--data", folder, "--out", tmp_path) == 0
    assert metrics(tmp_path)[0]["test_accuracy"] >= 0.82

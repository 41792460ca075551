"""nn.parallel under a real mpiexec. The ranks' programs are in ranks.py; test_command.py has the command."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

BIN = Path(sys.executable).parent
RANKS = [sys.executable, "-m", "tests.system.ranks"]
ENVIRONMENT = {name: value for name, value in os.environ.items() if not name.endswith("_NUM_THREADS")}


def mpiexec(ranks, *command, **variables):
    launcher = [BIN / "mpiexec", "-n", str(ranks)] if ranks > 1 else []
    return subprocess.run(
        [*launcher, *command],
        env=ENVIRONMENT | variables,
        cwd=Path(__file__).parents[2],
        capture_output=True,
        text=True,
        timeout=300,
    )


@pytest.mark.parametrize("ranks", [2, 3])
def test_the_library(ranks):
    result = mpiexec(ranks, *RANKS, "checks")
    assert (result.returncode, result.stdout.count("passed")) == (0, ranks), result.stderr


@pytest.mark.parametrize(
    ("kind", "last_words"),
    [
        ("raise", "rank 1 failed with KeyError: 'missing'"),
        ("early", "rank 1 failed with OSError: no data"),
        ("exit", "rank 1 exited while"),
        ("kill", "rank 1 (process"),
        ("early kill", "rank 1 (process"),
        ("hang", "rank 1 hung: rank 0 had no answer after 2 s"),
        ("hang frozen", "rank 1 hung"),
        ("hang at the end", "rank 1 hung"),
        ("skip", "in a backward pass that rank 1 has skipped"),
        ("fail", "rank 1: out of tea"),
    ],
)
def test_a_mishap_on_one_rank_ends_the_job_and_names_it(kind, last_words):
    result = mpiexec(3, *RANKS, "mishap", kind)
    assert result.returncode != 0 and last_words in result.stderr
    assert result.stderr.count("died") == (kind == "kill")


@pytest.mark.parametrize(("kind", "last_words"), [("kill", "rank 1 (process"), ("early", "rank 1 failed")])
def test_a_mishap_inside_a_wrapper_script_ends_the_job(kind, last_words):
    result = mpiexec(2, "/bin/sh", "-c", '"$@"; exit', "wrapper", *RANKS, "mishap", kind)
    assert result.returncode != 0 and last_words in result.stderr


@pytest.mark.parametrize(("kind", "script"), [("early hang", 'exec "$@"'), ("early kill", '"$@"; exit')])
def test_a_rank_that_never_joins_ends_the_job_in_time_and_is_named(kind, script):
    result = mpiexec(3, "/bin/sh", "-c", script, "wrapper", *RANKS, "mishap", kind, NUMBAGRAD_MPI_TIMEOUT="5")
    assert result.returncode != 0 and "waited 5 s for all ranks" in result.stderr
    assert "rank 1 (process" in result.stderr


def test_a_rank_may_run_another_program_in_its_place_before_it_joins():
    again = "[sys.executable, '-c', 'import nn; print(nn.parallel.all_sum(1))']"
    result = mpiexec(2, sys.executable, "-c", f"import nn, os, sys; os.execv(sys.executable, {again})")
    assert (result.returncode, result.stdout.count("2")) == (0, 2)


def test_nothing_watches_a_rank_that_has_finalized():
    result = mpiexec(2, *RANKS, "finalize")
    assert (result.returncode, result.stderr) == (0, "")


def test_a_program_that_a_rank_runs_may_fail():
    script = "import nn, subprocess as s, sys; print(s.call([sys.executable, '-c', 'import nn; 1 / 0']))"
    result = mpiexec(2, sys.executable, "-c", script + "; nn.parallel.barrier()")
    assert (result.returncode, result.stdout.count("1")) == (0, 2)


def test_what_a_rank_started_outlives_a_job_that_ends_well(tmp_path):
    upload = f"(sleep 1; touch {tmp_path}/$PMI_RANK) &"
    result = mpiexec(2, sys.executable, "-c", f"import nn, os; nn.parallel.barrier(); os.system({upload!r})")
    assert (result.returncode, sorted(os.listdir(tmp_path))) == (0, ["0", "1"])


def test_a_launcher_of_another_mpi_is_an_error():
    result = mpiexec(1, sys.executable, "-c", "import nn; nn.parallel.rank()", OMPI_COMM_WORLD_SIZE="4")
    assert "4 processes were launched, but MPI sees 1" in result.stderr

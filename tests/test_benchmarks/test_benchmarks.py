"""The benchmarks run, and their checks can fail. No test here looks at a speed."""

import contextlib
import json
import os
import re
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import numpy as np
import pytest

from benchmarks import networks, report
from benchmarks.harness import Case, Entrant, Goal, Harness, Measurement, check_agreement
from benchmarks.peers import NUMPY, OUR_SIDES, OURS, Job, excerpt, network_job
from benchmarks.suites.overhead import ScalarNetwork, scalar_training
from benchmarks.worker import BenchmarkError

ROOT = Path(__file__).parents[2]


def command(*arguments, prelude=""):
    code = f"{prelude}import runpy; runpy.run_module('benchmarks', run_name='__main__')"
    return subprocess.run([sys.executable, "-c", code, *arguments], cwd=ROOT, capture_output=True, text=True)


def test_a_users_shape_gives_a_table_json_and_a_chart(tmp_path):
    files = "--json", tmp_path / "a.json", "--chart", tmp_path / "a.svg"
    options = "--shape", "conv 2x3x9x9 out=5 stride=2", "--seconds", "0.01", "--peers", "numpy", "jax"
    result = command(*options, *files, prelude="import sys; sys.modules['jax'] = None; ")
    assert result.returncode == 0, result.stderr
    assert "left out: jax" in result.stdout and "stride=2, weight gradient" in result.stdout
    record = json.loads((tmp_path / "a.json").read_text())
    assert [list(row["entrants"]) for row in record["rows"]] == [[OURS, NUMPY]] * 3
    assert record["machine"]["peak_gflops"] > 0 and "numba" in record["machine"]["versions"]
    assert "<svg" in (tmp_path / "a.svg").read_text("utf-8")


def test_ops_are_filtered_by_name_size_and_layout():
    options = "ops", "--ops", "mse_loss", "a.d", "--sizes", "16", "--layouts", "transposed", "broadcast"
    listed = [re.sub(r"\(.*\)", "", line) for line in command(*options, "--list").stdout.splitlines()]
    assert listed == ["ops: add transposed", "ops: add broadcast", "ops: mse_loss transposed"]
    assert command(*options, "--warm").stdout == "3 of 3 rows ran\n"


def test_a_ranking_has_the_worst_first():
    def row(name, peer):
        found = {"ours": Measurement([2.0], traffic=10**10), "peer": Measurement([peer])}
        return report.make_row("ops", Case(name, [], group="16 elements", elements=16), found)

    rows = [row("fast", 16.0), row("slow", 1.0), row("close", 1.9)]
    lines = [line.split() for line in report.ranking_lines(rows, bandwidth=20)][2:]
    assert [(line[0], line[-1]) for line in lines] == [("0.50", "slow"), ("0.95", "close"), ("8.00", "fast")]
    assert lines[0][-3:-1] == ["5.0", "25%"]
    assert report.ranking_summary(rows).endswith("geometric mean 1.56 of 3 rows, 1 under 0.9, 2 under 1.0")


def test_every_suite_lists_its_rows():
    suites = {line.split(":")[0] for line in command("all", "--list").stdout.splitlines()}
    assert suites >= {"models", "kernels", "ops", "shapes", "scaling", "overhead", "startup"}


@pytest.mark.parametrize(
    "arguments, message",
    [
        (["modles"], "no suite 'modles'"),
        (["--shape", "conv 2x3x9x9"], "'out'"),
        (["--shape", "maxpool 2x3x1x1"], "larger than the image"),
        (["--only", "nothing"], "no row matches"),
        (["ops", "--ops", "sum("], "regular expressions"),
        (["ops", "--sizes", "3"], "at least 16"),
    ],
)
def test_bad_options_get_a_message(arguments, message):
    result = command(*arguments)
    assert result.returncode == 2 and message in result.stderr and "Traceback" not in result.stderr


def test_a_training_step_agrees_with_the_numpy_baseline():
    workload = networks.unet()._replace(input_shape=(2, 3, 8, 8))
    ours, theirs = (network_job(peer, "training", workload).results for peer in (OURS, NUMPY))
    check_agreement(ours, theirs, 0.01)
    for wrong in [*ours[:-2], ours[-2] * 1.1, ours[-1]], [*ours[:-1], ours[-1] * np.nan], ours[1:]:
        with pytest.raises(BenchmarkError):
            check_agreement(wrong, theirs, 0.01)


def test_a_crashed_peer_is_left_out_but_our_own_crash_fails_the_row():
    sound, dying = partial(Job, int), partial(os._exit, 3)
    with contextlib.closing(Harness(threads=1)) as harness:
        case = Case("row", [Entrant(OURS, OURS, sound), Entrant(NUMPY, NUMPY, dying)], seconds=0.001)
        found, crashes = harness.measure(case)
        assert list(found) == [OURS] and crashes == ["numpy crashed with exit code 3"]
        with pytest.raises(BenchmarkError, match="numbagrad crashed"):
            harness.measure(Case("row", [Entrant(OURS, OURS, dying)]))


def test_a_peer_that_hangs_is_left_out(monkeypatch):
    monkeypatch.setattr("benchmarks.harness.LEAST_PATIENCE", 1)
    monkeypatch.setattr("benchmarks.harness.PATIENCE_RATIO", 0)
    entrants = [Entrant(OURS, OURS, partial(Job, int)), Entrant(NUMPY, NUMPY, partial(time.sleep, 3600))]
    with contextlib.closing(Harness(threads=1)) as harness:
        found, crashes = harness.measure(Case("row", entrants, seconds=0.001))
    assert list(found) == [OURS] and crashes == ["numpy gave no answer in 1 s"]


def test_the_workloads_are_the_well_known_models():
    def count(workload):
        return sum(parameter.size for parameter in networks.sample(workload)[0])

    resnet = networks.resnet18(batch=1, full_size=True)
    assert (count(networks.lenet5()), count(resnet)) == (61_706, 11_689_512)
    assert networks.forward_flops(resnet.layers, resnet.input_shape) == pytest.approx(2 * 1.814e9, rel=1e-3)


def test_random_networks_are_well_formed():
    for workload in map(networks.random_network, range(300)):
        batch, classes = networks.output_shape(workload.layers, workload.input_shape)
        assert batch == workload.input_shape[0] and classes > 1 and networks.training_flops(workload) > 0


def test_ratios_means_and_goals():
    case = Case("row", [], flops=4 * 10**9, group="all", goals=[Goal("peer", least=3)])
    found = [{"ours": Measurement([1, 2, 9]), "peer": Measurement([time])} for time in (4, 16)]
    rows = [report.make_row("suite", case, measurements) for measurements in found]
    assert rows[0]["entrants"]["ours"]["gflops"] == 2
    assert [row["goals"][0]["met"] for row in rows] == [False, True]
    assert report.geometric_means(rows) == {"all": {"peer": pytest.approx(4)}}


def test_a_workload_can_take_its_input_from_real_images(tmp_path):
    file = tmp_path / "images-idx3-ubyte"
    file.write_bytes(b"\0\0\x08\x03" + np.array([1, 2, 2], ">u4").tobytes() + bytes([255, 0, 0, 51]))
    _, x, _ = networks.sample(networks.Workload("", [networks.conv(3, 2, 1)], (2, 3, 6, 2), file))
    picture = np.float32([[1, 0]] * 3 + [[0, 0.2]] * 3)
    assert np.array_equal(x, np.broadcast_to(picture, (2, 3, 6, 2)))
    assert np.array_equal(networks.pictures(file, (1, 1, 3, 2))[0, 0], np.float32([[1, 0], [0, 0.2], [0, 0]]))


def test_goals_on_added_time_and_on_steady_memory():
    goals = [Goal("b", most=2, adds=True), Goal("b", most=0.8, quantity="steady_memory")]

    def verdicts(time, first_memory, memory):
        found = {
            "a": Measurement([5], steady_memory=first_memory),
            "b": Measurement([time], steady_memory=memory),
        }
        lines = report.table_lines(report.make_row("suite", Case("row", [], goals=goals), found), 1)
        return [(line.split()[0], line.split()[-1]) for line in list(lines)[3:]]

    assert verdicts(8, 10, 7) == [("MISSED:", "(3.00)"), ("met:", "(0.70)")]
    assert verdicts(4, None, None) == [("met:", "(-1.00)")]


def test_an_optimizer_steps_values_as_plain_descent_does():
    results = [scalar_training(0, side).results for side in OUR_SIDES]
    network = ScalarNetwork(0, OURS)
    parameters = network.parameters
    for batch in network.batches[:3]:
        for parameter in parameters:
            parameter.grad = 0.0
        network.loss(batch).backward()
        for parameter in parameters:
            parameter.data -= networks.LEARNING_RATE * parameter.grad
    for *_, weights in results:
        np.testing.assert_allclose(weights, excerpt([parameter.data for parameter in parameters]), rtol=1e-9)

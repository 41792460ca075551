"""The families are reproducible, and their rows compare the right things."""

import json

import pytest

import numbagrad
from benchmarks import report
from benchmarks.families import FAMILIES
from benchmarks.families.sides import count_flops, eager_job
from benchmarks.harness import Case, Measurement, check_agreement
from benchmarks.peers import OUR_SIDES, OURS
from benchmarks.worker import BenchmarkError
from tests.test_benchmarks.test_benchmarks import command


def smallest(name, **sizes):
    family = FAMILIES[name]
    return family._replace(choices={size: [sizes.get(size, min(of))] for size, of in family.choices.items()})


def test_the_seed_draws_the_sizes_and_a_group_can_be_picked():
    first, again, other = (command("fields", "--list", "--seed", seed).stdout for seed in "112")
    assert first == again != other and len(first.splitlines()) == 22
    assert len(command("fields", "--list", "--only", "small/", "GPT").stdout.splitlines()) == 11


def test_a_row_has_our_sides_and_their_first_results(tmp_path):
    options = "--only", "policy decision", "--peers", "--seconds", "0.01", "--json", tmp_path / "a.json"
    result = command("fields", *options)
    assert result.returncode == 0, result.stderr
    (row,) = json.loads((tmp_path / "a.json").read_text())["rows"]
    assert tuple(row["entrants"]) == OUR_SIDES and row["leads"] == {}
    assert all(entrant["first_seconds"] > 0 for entrant in row["entrants"].values())


def test_our_sides_agree_on_one_seed_and_not_across_seeds():
    family = smallest("PPO", batch=8, width=4)
    expected = eager_job(OURS, family, 0).results
    assert expected[0] > expected[1] > expected[2]  # the losses
    for side in OUR_SIDES:
        check_agreement(eager_job(side, family, 0).results, expected, family.tolerance)
    with pytest.raises(BenchmarkError, match="differs"):
        check_agreement(eager_job(OURS, family, 1).results, expected, family.tolerance)


@pytest.mark.parametrize("family", FAMILIES.values(), ids=FAMILIES)
def test_a_task_is_float32_and_infers_if_its_family_says_so(family):
    task = family.task(numbagrad, 3)
    assert {array.dtype.name for array in task.batch} <= {"float32", "int64"}
    assert family.infers == (not task.losses)


def test_flops_are_those_of_the_products():
    batch, length, width, words = 2, 4, 32, 10
    task = smallest("GPT", batch=batch, context=length, layers=1, width=width, words=words).task(numbagrad, 0)
    forward = batch * length * (12 * width**2 + width * words + length * width)
    assert count_flops(numbagrad, task) == 2 * 3 * forward


def test_each_of_our_sides_is_held_against_each_rows_fastest_peer():
    def row(name, *times):
        found = {label: Measurement([time]) for label, time in zip(("a", "b", "x", "y"), times, strict=True)}
        return report.make_row("fields", Case(name, [], group="small", rated=("a", "b")), found)

    rows = [row("one", 4, 1, 2, 3), row("two", 1, 1, 9, 8)]
    assert [(row["fastest_peer"], row["leads"]) for row in rows] == [
        ("x", {"a": 0.5, "b": 2}),
        ("y", {"a": 8, "b": 8}),
    ]
    assert [line.partition("peer, ")[2] for line in report.lead_lines(rows)] == [
        "small, a: geometric mean 2.00, least 0.50 in one",
        "small, b: geometric mean 4.00, least 2.00 in one",
    ]

import json

import pytest

import autograd as ag
import nn


@pytest.fixture(scope="module")
def measured():
    model = nn.Sequential(nn.Conv2d(3, 4, 3), nn.ReLU(), nn.Flatten(), nn.Linear(4 * 6 * 6, 5))
    with ag.profile() as profile:
        for _ in range(2):
            model(ag.ones(2, 3, 8, 8)).sum().backward()
    return profile


def test_counts_arithmetic_and_memory_by_op_and_pass(measured):
    rows = {(row.op, row.phase): row for row in measured.rows()}
    conv, linear = 2 * (2 * 4 * 6 * 6) * 27, 2 * (2 * 5) * 144
    assert rows["conv2d", "forward"].shapes == ((2, 3, 8, 8), (4, 3, 3, 3), (4,))
    assert rows["conv2d", "forward"].calls == 2
    assert rows["conv2d", "forward"].bytes == 2 * (2 * 4 * 6 * 6 * 4)
    assert rows["conv2d", "forward"].flops == rows["conv2d", "backward"].flops == 2 * conv  # images need none
    assert rows["linear", "backward"].flops == 2 * 2 * linear
    assert rows["reshape", "forward"].bytes == 0


def test_the_table_accounts_for_all_the_time(measured):
    lines = measured.table(limit=3).splitlines()
    assert [line.split()[0] for line in lines[4:]] == [str(len(measured.rows()) - 3), "outside", "total"]
    assert 0 < sum(row.seconds for row in measured.rows()) < measured.seconds


def test_chrome_trace(measured, tmp_path):
    measured.export_chrome_trace(tmp_path / "trace.json")
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    assert [(event["name"], event["cat"]) for event in events[:2]] == [
        ("conv2d", "forward"),
        ("relu", "forward"),
    ]
    assert all(a["ts"] + a["dur"] <= b["ts"] for a, b in zip(events, events[1:], strict=False))


def test_nested_and_failed_ops_are_not_counted_twice():
    x = ag.ones(3, requires_grad=True)
    with ag.profile() as profile:
        with pytest.raises(RuntimeError):
            x + ag.ones(2)
        y = ag.checkpoint(ag.sin, x * ag.Value(2.0).exp()).sum()
        ag.grad(y, x, create_graph=True)
    count = len(profile.events)
    y.backward()
    assert len(profile.events) == count
    assert all(0 <= event.seconds <= event.duration for event in profile.events)
    assert sum(event.seconds for event in profile.events) < profile.seconds

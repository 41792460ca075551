"""Rows that are picked and then added are read where they lie, and all is as in the plain call."""

import numpy as np
import pytest

import autograd as ag
from tests.test_autograd.test_compiler.comparing import compare, outcome, same_as_plain

NODES, EDGES = 50, 400


def graph(*features):
    return ag.randn(NODES, *features, requires_grad=True), *ag.randint(NODES, (2, EDGES))


def summed(x, source, target):
    return ag.zeros_like(x).index_add(0, target, x[source])


def test_the_sum_is_the_adjacency_matrix_by_the_rows_and_they_are_never_copied():
    @ag.compile(fullgraph=True)
    def step(x, source, target):
        out = summed(x, source, target)
        return out, *ag.grad(out, x, out.detach())

    for _ in range(3):
        x, source, target = graph(64)
        adjacency = np.zeros((NODES, NODES))
        np.add.at(adjacency, (target.tolist(), source.tolist()), 1)
        out, grad = step(x, source, target)
        expected = adjacency @ np.array(x.tolist())
        np.testing.assert_allclose(out.tolist(), expected, atol=1e-5)
        np.testing.assert_allclose(grad.tolist(), adjacency.T @ expected, atol=1e-4)
    assert step._hits == 2
    assert step._replays[0].forward.unshared_bytes < EDGES * 64 * 4


def read_twice(x, source, target):
    rows = x.index_select(0, source.abs())
    return x.index_add(0, target, rows) + rows.sum()


def into_a_larger_table(x, source, target):
    return x.new_ones(9 * EDGES, *x.shape[1:]).index_add(0, 3 * target, x[source.int()])


def into_their_own_table(x, source, target):
    table = x * 2
    return table.index_add_(0, target, table[source])


def after_a_write_to(which):
    def function(x, source, target):
        table, source = x.detach() * 2, source.clone()
        arrays = {"table": table, "source": source, "rows": table[source]}
        arrays[which][3:9] = 1
        return x.index_add(0, target, arrays["rows"])

    return function


WAYS = [summed, read_twice, into_a_larger_table, into_their_own_table]


@pytest.mark.parametrize("features", [(), (3,), (19,), (4, 8)])
@pytest.mark.parametrize("way", WAYS + [after_a_write_to(x) for x in ("table", "source", "rows")])
def test_values_and_gradients(way, features):
    def step(x, source, target):
        out = way(x, source, target)
        return out, *ag.grad(out.square().sum(), x)

    def program(compile):
        inside, outside = compile(step), compile(way)
        for _ in range(3):
            x, source, target = graph(*features)
            yield inside(x, source - NODES // 2, target)
            yield (out := outside(x, source, target))
            yield ag.grad(out.square().sum(), x)

    assert compare(program).replays >= 4


@pytest.mark.parametrize("wrong", [NODES, -1, -NODES - 1])
@pytest.mark.parametrize("pick", [lambda x, at: x[at], lambda x, at: x.index_select(0, at)])
@same_as_plain(replays=1)
def test_a_wrong_source_is_the_plain_error_and_changes_nothing(compile, pick, wrong):
    total, calls = ag.zeros(NODES, 16), ag.zeros(())

    @compile
    def step(x, source, target):
        rows = pick(x, source)
        calls.add_(1)
        total.index_add_(0, target, rows)

    for turn in range(4):
        x, source, target = graph(16)
        source[7] = wrong if turn == 2 else 0
        yield outcome(step, x.detach(), source, target), total, calls

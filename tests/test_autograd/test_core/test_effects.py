"""Ops that write their inputs."""

import numpy as np
import pytest

import autograd as ag
from autograd.core.effects import Effect

blend = Effect(
    "blend", lambda x, count, y, rate: [x + rate * (y - x), count if count is None else count + 1], 2
)


def by_each(*inputs):
    blend.each([inputs[:2]], *inputs[2:])


either_way = pytest.mark.parametrize("run", [blend.apply, by_each])


@either_way
def test_it_writes_in_place_outside_the_graph(run):
    x, count = ag.tensor([0.0, 4.0], requires_grad=True), ag.tensor(7)
    alias, square = x.detach(), x * x
    run(x, count, ag.ones(2, dtype=ag.float64, requires_grad=True), 0.25)
    assert (alias.tolist(), count.item(), x.is_leaf, x.dtype) == ([0.25, 3.25], 8, True, ag.float32)
    with pytest.raises(RuntimeError, match="in-place"):
        square.sum().backward()


@either_way
def test_it_writes_through_any_view_and_to_a_value(run):
    base, value = ag.from_numpy(np.zeros((2, 3), order="F")), ag.Value(4.0)
    run(base.view(6), None, ag.arange(6.0), 1.0)
    run(base[1], None, ag.zeros(3), 0.5)
    run(value, None, 2.0, 0.5)
    assert (base.tolist(), value.data) == ([[0, 1, 2], [1.5, 2, 2.5]], 3)


@either_way
def test_under_transforms(run):
    def f(y, x):
        run(x, None, y, 0.5)
        return (x * y).sum()

    outside, y = ag.zeros(2), ag.tensor([2.0, 4.0])
    assert ag.func.grad(lambda y: f(y, outside))(y).tolist() == outside.tolist() == [1, 2]
    rows = ag.zeros(2, 2)
    assert ag.func.vmap(f)(ag.stack([y, -y]), rows).tolist() == [10, 10]
    assert rows.tolist() == [[1, 2], [-1, -2]]
    with pytest.raises(RuntimeError, match="vmap cannot write"):
        ag.func.vmap(lambda y: f(y, outside))(rows)


@either_way
def test_observers_see_it(run):
    with ag.profile() as profile, ag.record(), ag.detect_anomaly():
        run(ag.zeros(3), None, ag.ones(3), 0.5)
    assert [event.bytes for event in profile.events if event.op == "blend"] == [0]


@either_way
def test_an_error_names_it(run):
    with pytest.raises(ValueError, match=r"blend of shapes \(3,\), \(2,\)"):
        run(ag.zeros(3), None, ag.ones(2), 0.5)

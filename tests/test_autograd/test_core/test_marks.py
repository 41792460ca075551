"""An element that was not selected gets gradient 0, even where its local derivative is not finite."""

import numpy as np
import pytest

import autograd as ag
import nn.functional as F
from tests.test_autograd.test_core.helpers import check, leaf

LAST = np.array([False, False, True])


def overwritten(x):
    y = x.sqrt().clone()
    y[:2] = 0
    return y


# Each is sqrt(x[2]), of x = [-1, 0, 4].
PROGRAMS = {
    "where": lambda x: ag.where(x > 0, x.sqrt(), 0.0),
    "else branch": lambda x: ag.where(x <= 0, 0.0, x.sqrt()),
    "masked_fill": lambda x: x.sqrt().masked_fill(x <= 0, 0),
    "integer": lambda x: x.sqrt()[2],
    "slice": lambda x: x.sqrt()[2:],
    "mask": lambda x: x.sqrt()[LAST],
    "gather": lambda x: x.sqrt().gather(0, ag.tensor([2])),
    "overwritten": overwritten,
    "elementwise chain": lambda x: (x.log() / 2).exp()[2],
    "moves": lambda x: ag.cat([x.sqrt(), x.sqrt()]).view(2, 3).T.sum(1)[2] / 2,
    "broadcast": lambda x: (x.sqrt() * np.full((2, 1), 0.5))[:, 2],
    "loss": lambda x: ag.where(LAST[0], F.l1_loss(x.sqrt(), x * 0), x.sqrt()[2]),
    "glu": lambda x: 2 * F.glu(ag.cat([x.sqrt(), x.log() * 0]))[2],
    "union": lambda x: (lambda y: y[2] / 2 + ag.where(LAST, y, 0.0).sum() / 2)(x.sqrt()),
}


@pytest.mark.parametrize("program", PROGRAMS.values(), ids=PROGRAMS)
def test_unselected_elements_get_zero(program):
    x = leaf([-1.0, 0.0, 4.0])
    check(ag.grad(program(x).sum(), x)[0], [0, 0, 0.25])
    (first,) = ag.grad(program(x).sum(), x, create_graph=True)
    check(first, [0, 0, 0.25])
    check(ag.grad(first.sum(), x)[0], [0, 0, -1 / 32])
    gradient = ag.func.grad(lambda x: program(x).sum())
    check(ag.func.vmap(gradient)(ag.stack([x, x])), [[0, 0, 0.25]] * 2)


def test_a_selected_element_keeps_its_inf():
    x = leaf([-1.0, 0.0, 4.0])
    y = x.sqrt()
    (y[1] + y[2]).backward()
    check(x.grad, [0, np.inf, 0.25])


def test_an_unmarked_use_selects_everything():
    x = leaf([-1.0, 4.0])
    y = x.sqrt()
    (y.sum() + y[1]).backward()
    check(x.grad, [np.nan, 0.5])


def test_a_plain_zero_times_inf_stays_nan():
    x = leaf([0.0, 4.0])
    (x.sqrt() * np.float32([0, 1])).sum().backward()
    check(x.grad, [np.nan, 0.25])


def test_a_mark_passes_down_a_deep_chain():
    x = leaf([0.0, 4.0])
    y = x.sqrt()
    for _ in range(3000):
        y = y + 1
    y[1].backward()
    check(x.grad, [0, 0.25])


def test_an_unselected_value_gets_nothing():
    v = ag.Value(0.0)
    (ag.where(ag.tensor(False), v.sqrt(), 1.0) + v).backward()
    assert v.grad == 1


@pytest.mark.parametrize("shapes", [[(200, 100)] * 3, [(200, 100), (), (100,)], [(200, 1), (200, 100), ()]])
def test_large_operands_of_where_agree_with_numpy(shapes):
    draw = np.random.default_rng(0).standard_normal
    mask, x, y = draw(shapes[0]) > 0, draw(shapes[1]), draw(shapes[2])
    tracked = leaf(np.array(x))
    chosen = ag.where(mask, tracked, np.array(y))
    chosen.sum().backward()
    check(chosen, np.where(mask, x, y))
    taken = np.broadcast_to(mask, (200, 100))
    check(tracked.grad, taken if shapes[1] else taken.sum())

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import autograd as ag
import optim
from optim.lbfgs import newton_direction
from optim.line_search import Point, strong_wolfe


def minimise(function, start, **options):
    x = ag.tensor(np.array(start), requires_grad=True)
    optimizer = optim.LBFGS([x, ag.zeros(2, requires_grad=True)], **options)

    def closure():
        optimizer.zero_grad()
        (loss := function(x)).backward()
        return loss

    return optimizer.step(closure).item(), x.tolist()


def test_rosenbrocks_valley():
    first, x = minimise(
        lambda x: (1 - x[0]) ** 2 + 100 * (x[1] - x[0] ** 2) ** 2,
        [-1.2, 1.0],
        max_iter=100,
        line_search_fn="strong_wolfe",
    )
    assert first == pytest.approx(24.2) and x == pytest.approx([1, 1], abs=1e-4)


def test_the_search_backs_away_from_nan():
    _, x = minimise(lambda x: (x - x.log()).sum(), [5.0], lr=50, max_iter=50, line_search_fn="strong_wolfe")
    assert x == pytest.approx([1], abs=1e-3)


def test_conjugate_steps_give_newtons_direction():
    rng = np.random.default_rng(0)
    root, gradient = rng.normal(size=(4, 4)), rng.normal(size=4)
    hessian = root @ root.T + np.eye(4)
    steps = list(np.linalg.eigh(hessian)[1].T)
    direction = newton_direction(gradient, steps, [hessian @ s for s in steps])
    np.testing.assert_allclose(direction, -np.linalg.solve(hessian, gradient))


@given(st.floats(0.1, 50), st.floats(0, 0.9), st.floats(1e-3, 1e3))
def test_the_step_meets_both_conditions(centre, ripple, first_try):
    def probe(t):
        loss = (t - centre) ** 2 + ripple * math.cos(5 * t)
        return Point(t, loss, 2 * (t - centre) - 5 * ripple * math.sin(5 * t), None)

    start = probe(0.0)
    found = strong_wolfe(probe, start, first_try, 1e-12, 50)
    assert found.loss <= start.loss + 1e-4 * found.t * start.slope
    assert abs(found.slope) <= 0.9 * abs(start.slope)


def test_a_step_starts_from_where_the_closure_put_the_parameters():
    x = ag.tensor([5.0], requires_grad=True)
    optimizer = optim.LBFGS([x], lr=0.25, max_iter=1)

    def closure():
        x.data.clamp_(0, 1)
        (loss := (x * x).sum() / 2).backward()
        return loss

    optimizer.step(closure)
    assert x.item() == 0.75

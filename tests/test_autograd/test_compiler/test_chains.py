"""Programs whose batch is split over threads, against the plain call."""

import numpy as np
import pytest

import autograd as ag
from autograd.compiler import chains, waves

STEPS = [
    lambda h, w: (h @ w).tanh(),
    lambda h, w: (h @ w.T + w[0]).softmax(1),
    lambda h, w: h * h.mean(1, keepdim=True).cos(),
    lambda h, w: h - h.mean(0),  # these three mix the rows
    lambda h, w: h + h.flip(0),
    lambda h, w: ag.cat([h[1:], h[:1]]).sin(),
    lambda h, w: ag.cat(h.chunk(2, 1)[::-1], 1).sigmoid() @ w,
    lambda h, w: ag.stack([h, h.relu()]).sum(0) @ w,
    lambda h, w: (h[:, :, None] * w[:, :3]).amax(2),
]


@pytest.fixture
def threads(monkeypatch):
    monkeypatch.setattr(chains, "TASK_WORK", 1)
    monkeypatch.setattr(waves, "TASK_WORK", 1)
    before = ag.get_num_threads()
    ag.set_num_threads(3)
    yield
    ag.set_num_threads(before)


@pytest.mark.parametrize("seed", range(10))
def test_a_chain_gives_what_the_plain_call_does(threads, seed):
    rng = np.random.default_rng(seed)
    rows, picks = rng.choice([17, 32, 50, 203]), [0, 0, *rng.integers(len(STEPS), size=6).tolist()]
    w = ag.tensor(rng.standard_normal((20, 20)) / 4, requires_grad=True)

    def step(h):
        for pick in picks:
            h = STEPS[pick](h, w)
        return h.detach(), *ag.grad(h.square().sum(), w)

    compiled = ag.compile(step, fullgraph=True)
    for _ in range(4):
        x = ag.tensor(rng.standard_normal((rows, 20)))
        for got, wanted in zip(compiled(x), step(x), strict=True):
            np.testing.assert_allclose(got, wanted, rtol=1e-9, atol=1e-11)
    assert "chain" in compiled.explain()


@pytest.mark.parametrize("seed", range(6))
def test_a_wave_keeps_the_order_of_writes(threads, seed):
    rng = np.random.default_rng(seed)
    moves = rng.integers(5, size=(24, 3)).tolist()

    def step(*xs):
        for a, b, c in moves:
            xs[a].add_(xs[b].flip(0).sin() * xs[c].mean(0))
        return [x.sum(1) for x in xs]

    compiled = ag.compile(step, fullgraph=True)
    ours = [ag.tensor(rng.standard_normal((6, 7))) for _ in range(5)]
    plain = [x.clone() for x in ours]
    for _ in range(4):
        for got, wanted in zip([*compiled(*ours), *ours], [*step(*plain), *plain], strict=True):
            np.testing.assert_allclose(got, wanted, rtol=1e-7, atol=1e-9)
    assert "wave" in compiled.explain()


def test_repeated_work_is_done_again_after_a_write():
    def step(x):
        y = x.clone()
        first, second = (2 * y).tanh(), (2 * y).tanh()
        first.add_(1)
        third = (2 * y).tanh()
        y[0] = 0
        return first, second, third, (2 * y).tanh()

    compiled = ag.compile(step, fullgraph=True)
    for seed in range(4):
        x = np.random.default_rng(seed).standard_normal((3, 5))
        wanted = np.tanh(2 * x)
        cleared = wanted * [[0], [1], [1]]
        np.testing.assert_allclose(compiled(ag.tensor(x)), [wanted + 1, wanted, wanted, cleared], rtol=1e-12)

import numpy as np
import pytest

import autograd as ag
from nn import functional


def step(table, index):
    rows = functional.embedding(index, table) + table.index_select(0, index).flip(0).cumsum(1)
    written = table.clone()
    written[index[:4]] = 2 * rows[:4]
    rows = rows + written.index_add(0, index, rows)[index] + rows.gather(1, index[:, None].expand(-1, 12))
    loss = (rows.tril() * rows).sum()
    loss.backward()
    return loss


def test_a_compiled_call_replays_the_launches_and_their_checks():
    rng, compiled = np.random.default_rng(0), ag.compile(step)
    for _ in range(4):
        values, index = rng.normal(size=(12, 12)), ag.tensor(rng.integers(12, size=30))
        plain, replayed = (ag.tensor(values, requires_grad=True) for _ in range(2))
        assert compiled(replayed, index).item() == pytest.approx(step(plain, index).item())
        np.testing.assert_allclose(replayed.grad.numpy(), plain.grad.numpy(), atol=1e-6, rtol=1e-4)
    with pytest.raises(IndexError, match="embedding.*index 12"):
        compiled(ag.tensor(values, requires_grad=True), ag.full((30,), 12))

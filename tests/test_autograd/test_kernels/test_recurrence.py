import numpy as np
import pytest

from autograd.kernels.recurrence import recur, recur_grad


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def lstm(from_inputs, h, c, weight, bias):
    """Every step's h, and then the last c."""
    hs = []
    for from_input in from_inputs:
        i, f, g, o = np.split(from_input + h @ weight.T + bias, 4, 1)
        c = sigmoid(f) * c + sigmoid(i) * np.tanh(g)
        h = sigmoid(o) * np.tanh(c)
        hs.append(h)
    return np.stack([*hs, c])


@pytest.mark.parametrize(
    ("steps", "batch", "size"), [(3, 1, 1), (2, 49, 5), (4, 18, 64), (3, 101, 131), (2, 50, 230)]
)
def test_an_lstm_and_its_gradients_with_ragged_rows_and_units(steps, batch, size):
    rng = np.random.default_rng(0)
    shapes = (steps, batch, 4 * size), (batch, size), (batch, size), (4 * size, size), (4 * size,)
    inputs = [rng.standard_normal(shape, np.float32) for shape in shapes]
    inputs[3] /= size**0.5
    exact, seed = (
        [x.astype(np.float64) for x in inputs],
        rng.standard_normal((steps + 1, batch, size), np.float32),
    )

    _, hs, cs = trace = recur("lstm", *inputs, None)
    np.testing.assert_allclose([*hs[1:], cs[-1]], lstm(*exact), atol=1e-5)

    to_inputs, _, to_h, to_c = recur_grad("lstm", seed[:-1], seed[-1], trace, inputs[3], None)
    for i, grad in enumerate([to_inputs, to_h, to_c]):
        nudge = rng.standard_normal(grad.shape) * 1e-6
        up, down = (lstm(*exact[:i], exact[i] + way, *exact[i + 1 :]) for way in (nudge, -nudge))
        error = (grad * nudge).sum() - ((up - down) / 2 * seed).sum()
        assert abs(error) < 1e-5 * np.linalg.norm(grad) * 1e-6

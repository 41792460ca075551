import numpy as np
import pytest

import autograd as ag
import nn


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def test_lstm_follows_its_equations():
    layer, sequence = nn.LSTM(3, 2, dtype=ag.float64), np.random.default_rng(0).normal(size=(4, 3))
    w, u, b, d = (parameter.detach().numpy() for parameter in layer.parameters())
    h = c = np.zeros(2)
    for x in sequence:
        i, f, g, o = np.split(w @ x + u @ h + b + d, 4)
        c = sigmoid(f) * c + sigmoid(i) * np.tanh(g)
        h = sigmoid(o) * np.tanh(c)
    outputs, state = layer(ag.tensor(sequence))
    np.testing.assert_allclose([outputs[-1].tolist(), state[0][0].tolist(), state[1][0].tolist()], [h, h, c])


@pytest.mark.parametrize("kind", [nn.RNN, nn.GRU, nn.LSTM])
def test_gradients_of_stacked_bidirectional_layers(kind):
    layer = kind(2, 2, 2, bidirectional=True).double()
    assert ag.gradcheck(lambda x: layer(x)[0], (ag.randn(3, 1, 2, dtype=ag.float64, requires_grad=True),))


def test_conv_lstm_with_a_1x1_kernel_is_an_lstm_at_each_pixel():
    conv, dense = nn.ConvLSTM(3, 2, kernel_size=1, num_layers=2), nn.LSTM(3, 2, 2)
    weights = dense.state_dict()
    for i, cell in enumerate(conv.cells):
        weight = ag.cat([weights[f"weight_ih_l{i}"], weights[f"weight_hh_l{i}"]], 1)[..., None, None]
        cell.conv.load_state_dict(
            {"weight": weight, "bias": weights[f"bias_ih_l{i}"] + weights[f"bias_hh_l{i}"]}
        )
    video = ag.randn(4, 2, 3, 5, 6)
    (outputs, (h, c)), (expected, (expected_h, expected_c)) = conv(video), dense(video[..., 1, 2])
    for got, wanted in [(outputs, expected), (h, expected_h), (c, expected_c)]:
        assert ag.allclose(got[..., 1, 2], wanted, atol=1e-6)


def test_conv_lstm_resumes_from_its_state():
    layer, video = nn.ConvLSTM(1, 2, num_layers=2, batch_first=True), ag.randn(2, 4, 1, 5, 5)
    rest, _ = layer(video[:, 2:], layer(video[:, :2])[1])
    assert ag.allclose(rest, layer(video)[0][:, 2:], atol=1e-6)


def test_a_state_that_would_broadcast_is_refused():
    with pytest.raises(RuntimeError, match=r"\(1, 3, 2\)"):
        nn.GRU(4, 2)(ag.zeros(5, 3, 4), ag.zeros(1, 1, 2))
    with pytest.raises(RuntimeError, match="shapes"):
        nn.LSTMCell(4, 2)(ag.zeros(3, 4), ag.zeros(3, 2))
    with pytest.raises(ValueError, match="size 4"):
        nn.RNN(4, 2)(ag.zeros(5, 3, 1))


def test_a_packed_batch_gives_what_each_sequence_gives_alone():
    layer, sequences = nn.GRU(3, 2, 2, bidirectional=True), [ag.randn(length, 3) for length in (2, 4, 1)]
    packed, state = layer(nn.utils.rnn.pack_sequence(sequences))
    padded, lengths = nn.utils.rnn.pad_packed_sequence(packed, batch_first=True)
    alone = [layer(sequence) for sequence in sequences]
    assert lengths.tolist() == [2, 4, 1]
    assert ag.allclose(padded, nn.utils.rnn.pad_sequence([outputs for outputs, _ in alone], True), atol=1e-6)
    assert ag.allclose(state, ag.stack([last for _, last in alone], 1), atol=1e-6)
    with pytest.raises(ValueError, match="lengths from 1 to 4"):
        nn.utils.rnn.pack_padded_sequence(padded, [2, 5, 1], batch_first=True)

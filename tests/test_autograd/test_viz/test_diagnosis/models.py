"""Healthy models, and the parts of broken ones."""

import math

import nn
from nn import models


def only(findings, kind):
    assert [finding.kind for finding in findings] == [kind], findings
    return findings[0]


def stack(activation, depth, gain=1.0):
    layers = [nn.Linear(32, 32) for _ in range(depth)]
    for layer in layers:
        nn.init.normal_(layer.weight, std=gain / math.sqrt(32))
    return nn.Sequential(*(part for layer in layers for part in (layer, activation())), nn.Linear(32, 4))


class Sequences(nn.Module):
    def __init__(self, body):
        super().__init__()
        self.body, self.head = body, nn.Linear(16, 4)

    def forward(self, x):
        if isinstance(self.body, nn.TransformerEncoder):
            mask = nn.Transformer.generate_square_subsequent_mask(x.shape[1])
            return self.head(self.body(x, mask).mean(1))
        return self.head(self.body(x)[0][:, -1])


HEALTHY = {
    "mlp": (lambda: models.mlp(32, (64, 32), 4), (32,)),
    "deep relu": (lambda: stack(nn.ReLU, 6, math.sqrt(2)), (32,)),
    "lenet": (lambda: models.lenet5(4), (1, 28, 28)),
    "resnet": (lambda: models.classifier("resnet20", 1, 8, 4), (1, 8, 8)),
    "lstm": (lambda: Sequences(nn.LSTM(16, 16, batch_first=True)), (30, 16)),
    "gru": (lambda: Sequences(nn.GRU(16, 16, 2, batch_first=True)), (30, 16)),
    "transformer": (
        lambda: Sequences(nn.TransformerEncoder(nn.TransformerEncoderLayer(16, 2, 32, batch_first=True), 3)),
        (6, 16),
    ),
}

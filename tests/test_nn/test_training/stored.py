"""The run whose second epoch release 0.1.0 left in checkpoint-0.1.0.safetensors."""

import numpy as np

import autograd as ag
import nn
import optim
from nn import data, training


def run(epochs, checkpoint):
    ag.manual_seed(0)
    points = np.random.default_rng(0).normal(size=(24, 2)).astype(np.float32)
    examples = data.TensorDataset(points, (points.prod(1) > 0).astype(np.int64))
    model = nn.Sequential(nn.Linear(2, 4, bias=False), nn.BatchNorm1d(4), nn.Tanh(), nn.Linear(4, 2))
    optimizer = optim.Adam(model.parameters(), lr=0.1)
    return training.fit(
        model,
        optimizer,
        data.DataLoader(examples, 8, shuffle=True, generator=ag.Generator()),
        epochs=epochs,
        validation=data.DataLoader(examples, 24),
        scheduler=optim.lr_scheduler.StepLR(optimizer, 1, 0.5),
        patience=9,
        checkpoint=checkpoint,
        resume=True,
        progress=False,
    )

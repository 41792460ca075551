"""Draw the gallery of docs/drawing.md: `python docs/gallery/make.py [NAME...]`."""

import sys
import time
from pathlib import Path

from PIL import Image

import autograd as ag
import nn
import nn.functional as F
import optim
from nn import models


def neuron():
    """Scalars: the chain rule on every edge."""
    x, w, b = ag.Value(1.5), ag.Value(-0.4), ag.Value(1.4)
    p = w * x
    z = p + b
    h = z.tanh()
    y = h * x
    y.backward()
    return ag.draw(y)


def tensors():
    """Small tensors, whole."""
    x = ag.tensor([[1.0, 2.0], [3.0, 1.0], [0.0, 4.0]])
    w = ag.tensor([0.5, -0.25], requires_grad=True)
    b = ag.tensor(0.5, requires_grad=True)
    with ag.record():
        z = x @ w
        a = z + b
        h = a.relu()
        loss = h @ h
    loss.backward()
    return ag.draw(loss)


def nan():
    """A padded row whose distance is 0."""
    x, target, w = ag.randn(4, 16), ag.randn(4, 8), (ag.randn(16, 8) / 4).requires_grad_()
    x[3] = target[3] = 0
    mask = ag.tensor([1.0, 1.0, 1.0, 0.0])
    with ag.record():
        pred = x @ w
        diff = pred - target
        sq = diff**2
        ss = sq.sum(dim=1)
        dist = ss.sqrt()
        kept = dist * mask
        loss = kept.mean()
    loss.backward()
    return ag.draw(loss)


def classifying(model, x, classes=10, pixels=(), **options):
    """One step of a classifier on random labels."""
    target = ag.randint(0, classes, (len(x), *pixels))
    with ag.record():
        loss = F.cross_entropy(model(x), target)
    loss.backward()
    return ag.draw(loss, model=model, **options)


class Tagger(nn.Module):
    """A class for each step of a sequence."""

    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding(50, 32)
        self.lstm = nn.LSTM(32, 64, batch_first=True)
        self.head = nn.Linear(64, 10)

    def forward(self, tokens):
        """Logits of shape (batch, classes, steps)."""
        return self.head(self.lstm(self.embed(tokens))[0]).transpose(1, 2)


def deep_sigmoid():
    """A network that cannot learn."""
    blocks = [nn.Sequential(nn.Linear(64, 64), nn.Sigmoid()) for _ in range(12)]
    return nn.Sequential(*blocks, nn.Linear(64, 10))


def history():
    """Gradient size by layer, as a deep network learns a rule."""
    layers = [layer for _ in range(7) for layer in (nn.Linear(32, 32), nn.ReLU())]
    model = nn.Sequential(*layers, nn.Linear(32, 10))
    optimizer, sizes = optim.Adam(model.parameters(), lr=1e-3), ag.viz.GradientHistory(model)
    for _ in range(300):
        x = ag.randn(128, 32)
        optimizer.zero_grad()
        F.cross_entropy(model(x), x[:, :10].argmax(1)).backward()
        sizes.update()
        optimizer.step()
    return sizes


def compiled():
    """The kernels of a training step."""
    model = nn.Sequential(nn.Linear(64, 128), nn.ReLU(), nn.Linear(128, 10))
    optimizer = optim.Adam(model.parameters())

    @ag.compile
    def step(x, y):
        optimizer.zero_grad()
        loss = F.cross_entropy(model(x), y)
        loss.backward()
        optimizer.step()
        return loss

    for _ in range(3):
        step(ag.randn(256, 64), ag.randint(10, (256,)))
    return ag.draw(step)


GALLERY = {
    "neuron": neuron,
    "tensors": tensors,
    "nan": nan,
    "mlp": lambda: classifying(models.mlp(), ag.randn(32, 784), title="MLP"),
    "lenet": lambda: classifying(models.lenet5(), ag.randn(32, 1, 28, 28), title="LeNet-5"),
    "googlenet": lambda: classifying(models.googlenet(aux_logits=False), ag.randn(2, 3, 224, 224), 1000),
    "unet": lambda: classifying(models.unet(), ag.randn(2, 3, 64, 64), 2, (64, 64)),
    "resnet152": lambda: classifying(models.resnet152(), ag.randn(2, 3, 224, 224), 1000, title="ResNet-152"),
    "lstm": lambda: classifying(
        Tagger(), ag.randint(0, 50, (16, 100)), 10, (100,), title="An LSTM over 100 steps"
    ),
    "vanishing": lambda: classifying(deep_sigmoid(), ag.randn(32, 64), title="Twelve sigmoid layers"),
    "history": history,
    "compiled": compiled,
}

if __name__ == "__main__":
    for name in sys.argv[1:] or GALLERY:
        ag.manual_seed(0)
        path, result = Path(__file__).with_name(f"{name}.png"), GALLERY[name]()
        start = time.perf_counter()
        (result.plot if name == "history" else result.save)(path)
        print(f"{path}: laid out and saved in {time.perf_counter() - start:.2f} s")
        Image.open(path).convert("RGB").quantize(128, dither=Image.Dither.NONE).save(path, optimize=True)

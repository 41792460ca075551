"""The cost of the engine itself, where the arithmetic is next to nothing."""

import argparse
import gc
import importlib
import random
from collections.abc import Callable, Iterator
from functools import partial
from itertools import cycle, pairwise
from typing import Any

import numpy as np

from benchmarks import networks
from benchmarks.families.family import mlp
from benchmarks.families.sides import started
from benchmarks.harness import Case, Entrant, Goal
from benchmarks.peers import COMPILED, MICROGRAD, OURS, TORCH, Job, eager, peer_of
from benchmarks.suites.startup import command_job
from benchmarks.suites.training import our_training


def _chain(x: Any, y: Any) -> Any:
    for _ in range(25):
        x = (x * y + y).tanh() - y
    return x


# Each is applied to two tensors of four elements.
_EXPRESSIONS: dict[str, Callable[[Any, Any], Any]] = {
    "x + y": lambda x, y: x + y,
    "x * y": lambda x, y: x * y,
    "x * 2 - y / 3": lambda x, y: x * 2 - y / 3,
    "tanh(x) * relu(y)": lambda x, y: x.tanh() * y.relu(),
    "((x - y) ** 2).mean()": lambda x, y: ((x - y) ** 2).mean(),
    "x[0] * y[1:]": lambda x, y: x[0] * y[1:],
    "2x2 matmul": lambda x, y: x.view(2, 2) @ y.view(2, 2),
    "y.where(x > 0, x)": lambda x, y: y.where(x > 0, x),
    "x.clamp(0, 1) * y": lambda x, y: x.clamp(0, 1) * y,
    "a 2-2-1 network": lambda x, y: ((x.view(2, 2) @ y[:2] + y[2:]).relu() @ y[:2] - 1) ** 2,
    "a chain of 100 ops": _chain,
}


def _tiny_tensors(peer: str, name: str) -> Job:
    torch, expression = eager.library(peer), _EXPRESSIONS[name]
    x, y = (torch.tensor(v, requires_grad=True) for v in ([0.5, -1.0, 2.0, 0.1], [0.9, 0.3, -0.7, 0.2]))

    def run() -> None:
        x.grad = y.grad = None
        expression(x, y).sum().backward()

    run()
    return Job(run, [x.grad.numpy(), y.grad.numpy()])


def _new_batch_sizes(peer: str) -> Job:
    """A step of a small MLP. A size comes again only after more others than plans are kept for."""
    torch, rng = eager.library(peer), np.random.default_rng(0)
    model = mlp(torch.nn, torch.nn.ReLU, 64, 128, 128, 10)
    optimizer, sizes = torch.optim.Adam(model.parameters()), cycle(rng.permutation(range(16, 1200)).tolist())
    x, labels = torch.tensor(rng.standard_normal((1200, 64), np.float32)), torch.arange(1200) % 10

    def run() -> None:
        size = next(sizes)
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(model(x[:size]), labels[:size]).backward()
        optimizer.step()

    run()
    return Job(run)


def _value_class(peer: str) -> Any:
    return importlib.import_module("autograd" if peer == OURS else "micrograd.engine").Value


def _hinge_loss(xs: list[Any]) -> Any:
    margins = [(1 - x * y).relu() for x, y in pairwise(xs)]
    return sum(margins) / len(margins) + 0.01 * sum(x**2 for x in xs)


def _standardized(xs: list[Any]) -> Any:
    mean = sum(xs) / len(xs)
    deviation = (sum((x - mean) ** 2 for x in xs) / len(xs)) ** 0.5
    return sum(((x - mean) / deviation).relu() ** 3 for x in xs)


def _springs(xs: list[Any]) -> Any:
    points = zip(xs[::2], xs[1::2], strict=True)
    lengths = [((x - u) ** 2 + (y - v) ** 2) ** 0.5 for (x, y), (u, v) in pairwise(points)]
    return sum((length - 1) ** 2 / 2 - 1 / (length + 1) for length in lengths)


def _narrow_network(xs: list[Any]) -> Any:
    a, b = xs[:2]
    for i in range(2, len(xs) - 3, 4):
        a, b = (xs[i] * a - b / 2).relu() - xs[i + 1], (a / 2 - xs[i + 2] * b).relu() - xs[i + 3] ** 2
    return (a - b) ** 2


# Each is applied to about a hundred scalars.
_SCALAR_PROGRAMS: dict[str, Callable[[list[Any]], Any]] = {
    "a hinge loss with weight decay": _hinge_loss,
    "standardizing, then relu cubed": _standardized,
    "the energy of a chain of springs": _springs,
    "a deep network two units wide": _narrow_network,
}


def _collecting_once(build: Callable[[], Job]) -> Job:
    """The same job, with one collection of garbage after each run and none during it.

    micrograd's graphs are cycles. Left to itself, the collector visits each several times, at a cost that
    depends on the rest of the heap and can be most of the run. This is the least that freeing them can cost.
    """
    job = build()

    def run() -> None:
        gc.disable()
        job.run()
        gc.collect(0)
        gc.enable()

    return job._replace(run=run)


def _scalar_program(name: str, seed: int, peer: str) -> Job:
    value, program, rng = _value_class(peer), _SCALAR_PROGRAMS[name], random.Random(seed)
    numbers = [rng.uniform(-1.5, 1.5) for _ in range(2 * rng.randint(40, 60))]

    def run() -> list[Any]:
        xs = [value(number) for number in numbers]
        program(xs).backward()
        return xs

    return Job(run, [np.array([x.grad or 0.0 for x in run()])])


class _Neuron:
    def __init__(self, value: Any, inputs: int, rng: random.Random) -> None:
        self.weights = [value(rng.uniform(-1, 1)) for _ in range(inputs)]
        self.bias = value(rng.uniform(-1, 1))

    def __call__(self, xs: list[Any]) -> Any:
        return sum((w * x for w, x in zip(self.weights, xs, strict=True)), self.bias)


class ScalarNetwork:
    """Neurons made of a peer's `Value`s, and some batches for them. The seed draws the sizes too."""

    def __init__(self, seed: int, peer: str) -> None:
        self.value, rng = _value_class(peer), random.Random(seed)
        widths, points = [rng.randint(2, 4), rng.randint(12, 20), rng.randint(12, 20), 1], rng.randint(8, 12)
        self.name = f"a {'-'.join(map(str, widths))} network on {points} points"
        self.layers = [[_Neuron(self.value, n, rng) for _ in range(m)] for n, m in pairwise(widths)]
        self.parameters = [p for layer in self.layers for unit in layer for p in (*unit.weights, unit.bias)]
        self.batches = [
            [[rng.uniform(-1, 1) for _ in range(widths[0] + 1)] for _ in range(points)] for _ in range(5)
        ]

    def predict(self, point: list[float]) -> Any:
        """The output for one point."""
        xs = [self.value(coordinate) for coordinate in point]
        *hidden, (last,) = self.layers
        for layer in hidden:
            xs = [neuron(xs).relu() for neuron in layer]
        return last(xs)

    def loss(self, batch: list[list[float]]) -> Any:
        """The mean squared error. Each row ends with its target."""
        return sum((self.predict(point) - target) ** 2 for *point, target in batch) / len(batch)


def _scalar_network(seed: int, peer: str) -> Job:
    network = ScalarNetwork(seed, peer)

    def run() -> None:
        loss = network.loss(network.batches[0])
        for parameter in network.parameters:
            parameter.grad = 0.0
        loss.backward()

    run()
    return Job(run, [np.array([parameter.grad for parameter in network.parameters])])


class _Descent:
    """SGD as micrograd's users write it."""

    def __init__(self, parameters: list[Any], lr: float) -> None:
        self.parameters, self.lr = parameters, lr

    def zero_grad(self) -> None:
        for parameter in self.parameters:
            parameter.grad = 0.0

    def step(self) -> None:
        for parameter in self.parameters:
            parameter.data -= self.lr * parameter.grad


def scalar_training(seed: int, side: str) -> Job:
    """A step of SGD on the next batch. Its results are the first losses, and then the weights."""
    network = ScalarNetwork(seed, peer_of(side))
    descent = _Descent if side == MICROGRAD else eager.library(side).optim.SGD
    optimizer, batches = descent(network.parameters, networks.LEARNING_RATE), cycle(network.batches)

    def step(batch: list[list[float]]) -> Any:
        optimizer.zero_grad()
        loss = network.loss(batch)
        loss.backward()
        optimizer.step()
        return loss

    run = eager.library(side).compile(step, fullgraph=True) if side == COMPILED else step
    return started(lambda: run(next(batches)).data, lambda: [[p.data for p in network.parameters]])


def _on_values(build: Callable[[str], Job], *sides: str) -> list[Entrant]:
    return [Entrant(side, peer_of(side), partial(_collecting_once, partial(build, side))) for side in sides]


def _recorded(build: Callable[[], Job]) -> Job:
    import autograd

    job = build()

    def run() -> None:
        with autograd.record():
            job.run()

    run()
    return Job(run, job.results)


def overhead(options: argparse.Namespace) -> Iterator[Case]:
    """Scalars, tiny tensors, new shapes, the import, and the cost of recording."""
    seed, ahead = options.seed, [Goal(MICROGRAD, least=2.5)]
    network, gradients = ScalarNetwork(seed, OURS).name, partial(_scalar_network, seed)
    yield Case(f"Value: {network}", _on_values(gradients, OURS, MICROGRAD), goals=[Goal(MICROGRAD, least=2)])
    as_usual = [Entrant(peer, peer, partial(gradients, peer)) for peer in (OURS, MICROGRAD)]
    yield Case("Value: the same, with the garbage collector left to itself", as_usual, 3, goals=ahead)
    steps = _on_values(partial(scalar_training, seed), COMPILED, OURS, MICROGRAD)
    yield Case("Value: a compiled step of SGD on that network", steps, goals=[Goal(MICROGRAD, least=100)])
    for name in _SCALAR_PROGRAMS:
        scalars = _on_values(partial(_scalar_program, name, seed), OURS, MICROGRAD)
        yield Case(f"Value: {name}", scalars, 0.5, group="Value", goals=ahead)
    for name in _EXPRESSIONS:
        tiny = [Entrant(peer, peer, partial(_tiny_tensors, peer, name)) for peer in (OURS, TORCH)]
        yield Case(
            f"4 elements: {name}, and backward", tiny, 0.3, group="4 elements", goals=[Goal(TORCH, least=1)]
        )
    changing = [Entrant(peer, peer, partial(_new_batch_sizes, peer)) for peer in (OURS, TORCH)]
    yield Case("An MLP's step, at a new batch size each time", changing)
    scripts = {
        OURS: "import autograd; (autograd.Value(2.0) * 3).backward()",
        TORCH: "import torch; (torch.tensor(2.0, requires_grad=True) * 3).backward()",
    }
    imports = [Entrant(peer, peer, partial(command_job, script)) for peer, script in scripts.items()]
    yield Case("A new process: import, and one scalar gradient", imports)
    plain = our_training("plain", networks.resnet18())
    recorded = Entrant("recorded", OURS, partial(_recorded, plain.build))
    yield Case("ResNet-18 step inside ag.record()", [plain, recorded], goals=[Goal("recorded", most=2)])

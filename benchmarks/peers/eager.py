"""numbagrad and PyTorch, which run the same code. Tuned PyTorch is channels-last, with fused Adam."""

import importlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from benchmarks.networks import JOINS, LEARNING_RATE, Layer, Workload, output_gradient, sample
from benchmarks.peers import COMPILED, FORWARD, OURS, PACKAGES, TUNED, WEIGHT_GRAD, Job, excerpt, peer_of


def library(peer: str) -> Any:
    """`torch`, or `numbagrad` in its place."""
    return importlib.import_module(PACKAGES[peer_of(peer)])


def _build(torch: Any, layers: Sequence[Layer]) -> Any:
    class Join(torch.nn.Module):
        def __init__(self, kind: str, left: Sequence[Layer], right: Sequence[Layer]) -> None:
            super().__init__()
            self.kind, self.left, self.right = kind, _build(torch, left), _build(torch, right)

        def forward(self, x: Any) -> Any:
            left, right = self.left(x), self.right(x)
            return left + right if self.kind == "add" else torch.cat([left, right], 1)

    return torch.nn.Sequential(
        *(Join(kind, *args) if kind in JOINS else getattr(torch.nn, kind)(*args) for kind, args in layers)
    )


def _set_up(peer: str, workload: Workload, channels_last: bool) -> tuple[Any, ...]:
    torch, (values, x, labels) = library(peer), sample(workload)
    model = _build(torch, workload.layers)
    with torch.no_grad():
        for parameter, value in zip(model.parameters(), values, strict=True):
            parameter.copy_(torch.from_numpy(value))
    if peer == TUNED:
        model = model.to(memory_format=torch.channels_last)
    return torch, model, _tensor(torch, x, channels_last), torch.from_numpy(labels)


def _tensor(torch: Any, array: np.ndarray, channels_last: bool) -> Any:
    if channels_last and array.ndim == 4:
        return torch.from_numpy(array.transpose(0, 2, 3, 1).copy()).permute(0, 3, 1, 2).clone()
    return torch.from_numpy(array).clone()


def training(peer: str, workload: Workload) -> Job:
    """A training step. Its results are the first gradients and the first two losses."""
    torch, model, x, labels = _set_up(peer, workload, peer == TUNED)
    optimizer = torch.optim.Adam(model.parameters(), LEARNING_RATE, fused=True if peer == TUNED else None)

    def update(x: Any, labels: Any) -> Any:
        optimizer.zero_grad()
        loss = torch.nn.functional.cross_entropy(model(x), labels)
        loss.backward()
        optimizer.step()
        return loss

    run = torch.compile(update) if peer == COMPILED else update

    def step() -> Any:
        return run(x, labels).item()

    results = [excerpt(step()), *(excerpt(parameter.grad.numpy()) for parameter in model.parameters())]
    return Job(step, [*results, excerpt(step())])


def inference(peer: str, workload: Workload) -> Job:
    """A forward pass in evaluation mode."""
    torch, model, x, _ = _set_up(peer, workload, peer == TUNED)
    run = torch.inference_mode()(torch.compile(model.eval()) if peer == COMPILED else model.eval().forward)
    return Job(lambda: run(x), [excerpt(run(x).numpy())])


def layer_pass(peer: str, workload: Workload, part: str) -> Job:
    """One pass of one layer, on inputs laid out as an earlier layer of the same library leaves them."""
    channels_last = peer in (OURS, TUNED)
    torch, (layer,), x, _ = _set_up(peer, workload, channels_last)
    layer.requires_grad_(False)
    source = layer.weight if part == WEIGHT_GRAD else x
    source.requires_grad_(part != FORWARD)
    if part == FORWARD:
        return Job(lambda: layer(x), [excerpt(layer(x).numpy())])
    out, seed = layer(x), _tensor(torch, output_gradient(workload), channels_last)

    def run() -> Any:
        return torch.autograd.grad(out, source, seed, retain_graph=True)[0]

    return Job(run, [excerpt(run().numpy())])

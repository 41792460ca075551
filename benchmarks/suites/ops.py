"""Every differentiable public call, from the table of op samples in the tests."""

import argparse
import re
import warnings
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from benchmarks.harness import Case, Entrant, Goal
from benchmarks.peers import OURS, TORCH, Job, eager, excerpt
from tests.test_autograd.table.growth import trials
from tests.test_autograd.table.row import all_rows

SIZES = 16, 20_000, 1_000_000
_TINY = 1000  # under this many elements, a call's cost is the engine's own
_BEYOND_A_CORES_CACHE = 100_000  # elements; these take milliseconds to reach their steady speed
_MOST_COMPARED = 8  # of the outputs, and of the gradients


def _job(peer: str, name: str, elements: int, seed: int, place: int) -> Job:
    """The call, then backward from a dense gradient of each result."""
    warnings.simplefilter("ignore", UserWarning)
    torch = eager.library(peer)
    trial = trials(next(row for row in all_rows() if row.name == name), elements, seed)[place]
    inputs = [torch.from_numpy(array).clone() for array in trial.arrays(seed)]
    leaves = [inputs[i].requires_grad_() for i in trial.sample.varied]
    call = trial.sample.call(partial(partial, trial.function(torch)), inputs)

    first = call()
    several = isinstance(first, (tuple, list))
    outputs = list(first) if several else [first]
    tracked = [i for i, out in enumerate(outputs) if out.requires_grad]
    rng = np.random.default_rng(seed)
    seeds = [
        torch.from_numpy(rng.random(tuple(outputs[i].shape), np.float32)).sub(0.4).to(outputs[i].dtype)
        for i in tracked
    ]

    def run() -> None:
        for leaf in leaves:
            leaf.grad = None
        result = call()
        if several and tracked:
            torch.autograd.backward([result[i] for i in tracked], seeds)
        elif tracked:
            result.backward(seeds[0])

    run()
    grads = [leaf.grad for leaf in leaves if tracked]
    moved = [*seeds, *grads] if trial.row.view else [*inputs, *outputs, *seeds, *grads]
    results = [_numbers(x) for x in (*outputs[:_MOST_COMPARED], *grads[:_MOST_COMPARED])]
    return Job(run, results, sum(x.numel() * x.element_size() for x in moved))


def _numbers(tensor: Any) -> np.ndarray:
    return excerpt(tensor.detach().clone().numpy()).astype(np.float64)


def _is_chosen(name: str, patterns: list[str]) -> bool:
    """A pattern matches the whole name, or its first word with or without the module."""
    word = name.split()[0]
    return any(re.fullmatch(p, text) for p in patterns for text in (name, word, word.rpartition(".")[2]))


def ops(options: argparse.Namespace) -> Iterator[Case]:
    """Every differentiable call, forward and backward, at three sizes and layouts; the worst first."""
    rows = [row for row in all_rows() if _is_chosen(row.name, options.ops)]
    for elements in options.sizes:
        goals = [Goal(TORCH, least=1 if elements < _TINY else 0.9)]
        rounds, turn = (5, 0.0025) if elements < _BEYOND_A_CORES_CACHE else (3, 0.012)
        for row in rows:
            name = row.name.removeprefix("nn.functional.")
            for place, trial in enumerate(trials(row, elements, options.seed)):
                if trial.layout in options.layouts:
                    yield Case(
                        f"{name}({trial.sample.signature()}) {trial.layout}",
                        [
                            Entrant(peer, peer, partial(_job, peer, row.name, elements, options.seed, place))
                            for peer in (OURS, TORCH)
                        ],
                        seconds=0.025,
                        least_rounds=rounds,
                        least_turn=turn,
                        tolerance=1e-3 if trial.sample.on_pytorch else None,
                        group=f"{elements:,} elements",
                        goals=goals,
                        elements=elements,
                    )

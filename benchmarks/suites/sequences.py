"""Language models, against PyTorch with and without fused Adam."""

import argparse
import math
from collections.abc import Iterator
from functools import partial

from benchmarks.harness import Case, Entrant, Goal
from benchmarks.peers import OURS, TORCH, TUNED
from benchmarks.peers.language import MODELS, long_attention, training
from benchmarks.suites.training import AS_FAST_AS_PYTORCH


def sequences(options: argparse.Namespace) -> Iterator[Case]:
    """A training step of transformers and recurrent networks that predict the next token."""
    shape = 2, 8, 4096, 64  # JAX has no line: on a CPU it holds all the weights, which takes gigabytes
    yield Case(
        f"causal attention on {shape}, and backward",
        [Entrant(peer, peer, partial(long_attention, peer, shape)) for peer in (OURS, TORCH)],
        flops=6 * math.prod(shape) * shape[2],  # six products, of which the mask hides half
        measures_memory=True,
        goals=[Goal(TORCH, least=1.5), Goal(TORCH, least=1, quantity="memory")],
    )
    for name, model in MODELS.items():
        entrants = [Entrant(peer, peer, partial(training, peer, *model)) for peer in (OURS, TUNED, TORCH)]
        yield Case(name, entrants, tolerance=1e-3, group="sequences", goals=AS_FAST_AS_PYTORCH)

"""Language models, against PyTorch with and without fused Adam."""

import argparse
from collections.abc import Iterator
from functools import partial

from benchmarks.harness import Case, Entrant
from benchmarks.peers import OURS, TORCH, TUNED
from benchmarks.peers.language import MODELS, training
from benchmarks.suites.training import AS_FAST_AS_PYTORCH


def sequences(options: argparse.Namespace) -> Iterator[Case]:
    """A training step of transformers and recurrent networks that predict the next token."""
    for name, model in MODELS.items():
        entrants = [Entrant(peer, peer, partial(training, peer, *model)) for peer in (OURS, TUNED, TORCH)]
        yield Case(name, entrants, tolerance=1e-3, group="sequences", goals=AS_FAST_AS_PYTORCH)

"""Whole models."""

import argparse
from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any

from benchmarks import networks
from benchmarks.harness import Case, Entrant, Goal
from benchmarks.networks import Workload
from benchmarks.peers import (
    COMPILED,
    NETWORK_MODULES,
    ONNX,
    OUR_SIDES,
    OURS,
    TORCH,
    TUNED,
    network_job,
    peer_of,
)

# Rounding flips a few ReLUs in a deep float32 network, and each flip moves the gradients.
GRADIENT_TOLERANCE = 0.05
AS_FAST_AS_PYTORCH = Goal(TUNED, least=1), Goal(TORCH, least=1)
_ALL_SIDES = tuple(dict.fromkeys([*OUR_SIDES, *NETWORK_MODULES]))
_NO_SLOWER_COMPILED = Goal(COMPILED, most=1)


def entrants(kind: str, *arguments: Any, peers: Iterable[str] = NETWORK_MODULES) -> list[Entrant]:
    """The same job from each peer."""
    return [Entrant(peer, peer_of(peer), partial(network_job, peer, kind, *arguments)) for peer in peers]


def our_training(label: str, workload: Workload, copies: int = 1) -> Entrant:
    """numbagrad's training step under another label."""
    return Entrant(label, OURS, partial(network_job, OURS, "training", workload), copies)


def _training(workload: Workload, name: str, peers: Iterable[str] = NETWORK_MODULES, **settings: Any) -> Case:
    flops, steps = networks.training_flops(workload), entrants("training", workload, peers=peers)
    return Case(name, steps, flops=flops, tolerance=GRADIENT_TOLERANCE, **settings)


def models(options: argparse.Namespace) -> Iterator[Case]:
    """A training step of five models, and ResNet-18 inference on one image."""
    for build in networks.mlp, networks.lenet5, networks.vgg11, networks.resnet18, networks.unet:
        workload = build()._replace(images=options.images)
        name = f"{workload.name} training, batch {workload.input_shape[0]}"
        goals = Goal(TUNED, least=1), _NO_SLOWER_COMPILED
        yield _training(
            workload, name, _ALL_SIDES, measures_memory=True, rated=OUR_SIDES, group="training", goals=goals
        )
    one_image = networks.resnet18(batch=1, full_size=True)._replace(images=options.images)
    yield Case(
        "ResNet-18 inference, 224x224, batch 1",
        entrants("inference", one_image, peers=[*_ALL_SIDES, ONNX]),
        flops=networks.forward_flops(one_image.layers, one_image.input_shape),
        measures_memory=True,
        rated=OUR_SIDES,
        group="inference",
        goals=[*AS_FAST_AS_PYTORCH, _NO_SLOWER_COMPILED],
    )


def shapes(options: argparse.Namespace) -> Iterator[Case]:
    """A training step of seeded random models, with odd sizes, batches and channel counts."""
    for workload in map(networks.random_network, range(options.seed, options.seed + options.models)):
        yield _training(workload, workload.name, seconds=0.5, group="shapes", goals=[Goal(TUNED, least=1)])


def scaling(options: argparse.Namespace) -> Iterator[Case]:
    """Two trainings at once on the same cores, memory, and ten times the batch."""
    for workload in networks.mlp(), networks.lenet5(), networks.resnet18():
        sharing = [our_training("alone", workload), our_training("two at once", workload, copies=2)]
        yield Case(
            f"{workload.name}, two trainings at once", sharing, seconds=5, goals=[Goal("two at once", most=3)]
        )
    least_memory = [Goal(peer, least=1, quantity="memory") for peer in (TUNED, TORCH)]
    least_memory += [Goal(COMPILED, most=0.8, quantity=memory) for memory in ("memory", "steady_memory")]
    peers = *OUR_SIDES, TUNED, TORCH
    yield _training(networks.resnet18(), "ResNet-18, memory", peers, measures_memory=True, goals=least_memory)
    yield Case(
        "ResNet-18, ten times the batch",
        [our_training(f"batch {batch}", networks.resnet18(batch)) for batch in (32, 320)],
        tolerance=None,
        measures_memory=True,
        goals=[Goal("batch 320", most=11, quantity=quantity) for quantity in ("time", "memory")],
    )

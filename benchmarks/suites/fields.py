"""One real step from each of many fields, against the fastest peer."""

import argparse
from collections.abc import Iterator
from functools import partial

from benchmarks.families import FAMILIES
from benchmarks.families.sides import eager_job, onnx_job
from benchmarks.harness import Case, Entrant, Goal
from benchmarks.peers import COMPILED, INDUCTOR, JAX, ONNX, OUR_SIDES, TORCH, TUNED, Job, peer_of


def family_job(side: str, name: str, seed: int) -> Job:
    """One side's step of the family of that name."""
    if side == JAX:
        from benchmarks.families import in_jax

        return in_jax.job(FAMILIES[name], seed)
    return onnx_job(FAMILIES[name], seed) if side == ONNX else eager_job(side, FAMILIES[name], seed)


def fields(options: argparse.Namespace) -> Iterator[Case]:
    """A step from each of 22 families of models, plain and compiled, against the fastest peer."""
    for name, family in FAMILIES.items():
        peers = [TORCH, TUNED, *[INDUCTOR] * (not family.differentiates_twice), JAX, *[ONNX] * family.infers]
        entrants = [
            Entrant(side, peer_of(side), partial(family_job, side, name, options.seed))
            for side in (*OUR_SIDES, *peers)
        ]
        sizes = ", ".join(f"{size} {value}" for size, value in family.sizes(options.seed).items())
        yield Case(
            f"{family.group}/{name} ({sizes})",
            entrants,
            tolerance=family.tolerance,
            group=family.group,
            goals=[Goal(COMPILED, most=1)],
            times_first_result=not (options.check or options.warm),
            rated=OUR_SIDES,
        )

"""The suites. A suite is a function from the command's options to cases; its docstring is its help."""

import argparse
from collections.abc import Callable, Iterable

from benchmarks.harness import Case
from benchmarks.suites import (
    distributed,
    fields,
    generation,
    layers,
    loading,
    ops,
    overhead,
    sequences,
    startup,
    training,
)

SUITES: dict[str, Callable[[argparse.Namespace], Iterable[Case]]] = {
    "models": training.models,
    "kernels": layers.kernels,
    "ops": ops.ops,
    "shapes": training.shapes,
    "sequences": sequences.sequences,
    "fields": fields.fields,
    "generation": generation.generation,
    "scaling": training.scaling,
    "overhead": overhead.overhead,
    "startup": startup.startup,
    "loading": loading.loading,
    "distributed": distributed.distributed,
}

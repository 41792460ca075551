"""The libraries that are timed. Each peer's module builds jobs from a `Workload`, with three functions:

- `training(peer, workload)`: a step of cross-entropy, backward and Adam;
- `inference(peer, workload)`: a forward pass in evaluation mode;
- `layer_pass(peer, workload, part)`: one of `PARTS` of a single layer.
"""

import importlib
import importlib.util
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

OURS, TORCH, TUNED, JAX, NUMPY, MICROGRAD = (
    "numbagrad",
    "pytorch",
    "pytorch-tuned",
    "jax",
    "numpy",
    "micrograd",
)
INDUCTOR, ONNX = "pytorch-compiled", "onnxruntime"
COMPILED = "compiled"  # the label of numbagrad under `ag.compile`
OUR_SIDES = OURS, COMPILED
PACKAGES = {
    OURS: "numbagrad",
    TUNED: "torch",
    TORCH: "torch",
    INDUCTOR: "torch",
    JAX: "jax",
    ONNX: "onnxruntime",
    NUMPY: "numpy",
    MICROGRAD: "micrograd",
}
NETWORK_MODULES = {OURS: "eager", TUNED: "eager", TORCH: "eager", JAX: "jitted", NUMPY: "im2col"}
PARTS = FORWARD, INPUT_GRAD, WEIGHT_GRAD = "forward", "input gradient", "weight gradient"


class Job(NamedTuple):
    """Something to time, and the results of its first run, which must agree between peers."""

    run: Callable[[], object]
    results: Sequence[np.ndarray] = ()
    traffic: int = 0  # the bytes that a run cannot avoid reading and writing
    flops: int = 0  # where only the built job can count them
    first_seconds: float | None = None  # of the first run, compiling included


def excerpt(array: Any) -> np.ndarray:
    """A few thousand elements, spread over an array: enough to compare, and cheap to send."""
    array = np.asarray(array)
    return np.array(array.flat[np.random.default_rng(0).integers(array.size, size=min(array.size, 4096))])


def peer_of(label: str) -> str:
    """The peer that runs a side. Both of ours are numbagrad."""
    return OURS if label == COMPILED else label


def is_installed(peer: str) -> bool:
    """Whether the peer's package is there. This does not import it."""
    return importlib.util.find_spec(PACKAGES[peer]) is not None


def network_job(peer: str, kind: str, *arguments: Any) -> Job:
    """Build a job with the function `kind` of the peer's module."""
    module = importlib.import_module(
        f"benchmarks.peers.{'onnx' if peer == ONNX else NETWORK_MODULES[peer_of(peer)]}"
    )
    return getattr(module, kind)(peer, *arguments)

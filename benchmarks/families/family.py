"""What a family is, and the weights and data that all its sides start from."""

import math
import random
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from benchmarks.networks import LEARNING_RATE


class Task(NamedTuple):
    """A model and a batch. A step has a turn of backward and Adam for each loss; without any, it infers."""

    model: Any
    batch: Sequence[np.ndarray]
    losses: Mapping[str, Callable[..., Any]] = {}  # by the name of the part that each trains; "" is the whole
    clip: float | None = None  # the largest norm of the gradients
    attention: int = 0  # the multiply-adds of a forward pass that no layer with weights does
    learning_rate: float = LEARNING_RATE


class Family(NamedTuple):
    """`build(torch, rng, **sizes)` gives the task. JAX's function has the same name as `build`."""

    name: str
    group: str
    build: Callable[..., Task]
    choices: Mapping[str, Sequence[int]]
    tolerance: float = 1e-3
    infers: bool = False
    differentiates_twice: bool = False

    def sizes(self, seed: int) -> dict[str, int]:
        """One of the choices for each size."""
        rng = random.Random(f"{self.name} {seed}")
        return {name: rng.choice(choices) for name, choices in self.choices.items()}

    def task(self, torch: Any, seed: int) -> Task:
        """The task in the library `torch`, with weights and data that depend on the seed alone."""
        rng = np.random.default_rng(seed)
        task = self.build(torch, rng, **self.sizes(seed))
        with torch.no_grad():
            for name, tensor in sorted(task.model.state_dict().items()):
                if tensor.is_floating_point():
                    tensor.copy_(torch.from_numpy(_initial(rng, name, tuple(tensor.shape))))
        return task


def normal(rng: np.random.Generator, *shape: int) -> np.ndarray:
    """Standard normal float32 numbers."""
    return rng.standard_normal(shape, np.float32)


def _initial(rng: np.random.Generator, name: str, shape: tuple[int, ...]) -> np.ndarray:
    if len(shape) > 1:
        return normal(rng, *shape) / math.sqrt(math.prod(shape[1:]))
    return 0.1 * normal(rng, *shape) + name.endswith(("weight", "running_var"))


def mlp(nn: Any, activation: Any, *widths: int) -> Any:
    """Linear layers through the widths, with the activation between them."""
    layers = [nn.Linear(*widths[:2])]
    for inputs, outputs in zip(widths[1:], widths[2:], strict=False):
        layers += [activation(), nn.Linear(inputs, outputs)]
    return nn.Sequential(*layers)

"""The random streams that a run draws from. Checkpoints keep their positions, and workers restart them."""

import collections
import random
import types
from typing import Any

import numpy as np

import autograd as ag
from autograd.core.random import numpy_generator

DEEPEST = 8
MOST_MEMBERS = 100  # a longer list holds examples, and not data sets or transforms

_OPAQUE = ag.Tensor, random.SystemRandom, type, types.ModuleType


def find_streams(owners: dict[str, Any]) -> dict[str, Any]:
    """NumPy's and Python's global streams, and the generators that the owners hold, by their paths."""
    found: dict[str, Any] = {"np.random": np.random, "random": random}
    pending = collections.deque((path, owner, 0) for path, owner in owners.items())
    seen, kinds = set(), (ag.Generator, np.random.Generator, np.random.RandomState, random.Random)
    while pending:
        path, item, depth = pending.popleft()
        if id(item) in seen or isinstance(item, _OPAQUE):
            continue
        seen.add(id(item))
        if isinstance(item, kinds):
            found[path] = item
        elif depth < DEEPEST:
            pending += [(f"{path}.{name}", member, depth + 1) for name, member in _members(item)]
    return found


def _members(item: Any) -> list[tuple[Any, Any]]:
    members = list(getattr(item, "__dict__", {}).items())
    if isinstance(item, list | tuple | dict) and len(item) <= MOST_MEMBERS:
        members += item.items() if isinstance(item, dict) else enumerate(item)
    return members


def position_of(stream: Any) -> Any:
    """How far a stream has come, in a form that `ag.save` takes."""
    if isinstance(stream, ag.Generator):
        return stream.get_state().numpy().tobytes()
    if isinstance(stream, np.random.Generator):
        return stream.bit_generator.state
    return stream.getstate() if hasattr(stream, "getstate") else stream.get_state(legacy=False)


def move_to(stream: Any, position: Any) -> None:
    """Put a stream back at a `position_of` it."""
    if isinstance(stream, ag.Generator):
        stream.set_state(np.frombuffer(position, np.uint8).copy())
    elif isinstance(stream, np.random.Generator):
        stream.bit_generator.state = position
    elif hasattr(stream, "setstate"):
        stream.setstate(position)
    else:
        stream.set_state(position)


def draw_seed(stream: Any) -> int:
    """A seed from a stream, which moves on."""
    if isinstance(stream, ag.Generator):
        stream = numpy_generator(stream)
    return int(stream.random() * 2**53)


def restart(stream: Any, seeds: list[int]) -> None:
    """Start a stream anew, from a place that depends on all the seeds."""
    sequence = np.random.SeedSequence(seeds)
    (number,) = sequence.generate_state(1, np.uint64).tolist()
    if isinstance(stream, ag.Generator):
        stream.manual_seed(number)
    elif isinstance(stream, np.random.Generator):
        stream.bit_generator.state = type(stream.bit_generator)(sequence).state
    elif hasattr(stream, "setstate"):
        stream.seed(number)
    else:
        kind = getattr(np.random, position_of(stream)["bit_generator"])
        stream.set_state(np.random.RandomState(kind(sequence)).get_state(legacy=False))

"""The random streams that a run may draw from, and their positions, which a checkpoint keeps."""

import collections
import random
import types
from typing import Any

import numpy as np

import autograd as ag

DEEPEST = 8
MOST_MEMBERS = 100  # a longer list holds examples, and not data sets or transforms

_STREAMS = ag.Generator, np.random.Generator, np.random.RandomState, random.Random
_OPAQUE = ag.Tensor, random.SystemRandom, type, types.ModuleType


def find_streams(owners: dict[str, Any]) -> dict[str, Any]:
    """NumPy's and Python's global streams, and the generators that the owners hold, by their paths."""
    found: dict[str, Any] = {"np.random": np.random, "random": random}
    pending = collections.deque((path, owner, 0) for path, owner in owners.items())
    seen = set()
    while pending:
        path, item, depth = pending.popleft()
        if id(item) in seen or isinstance(item, _OPAQUE):
            continue
        seen.add(id(item))
        if isinstance(item, _STREAMS):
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

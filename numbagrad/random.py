"""`torch.random`."""

import contextlib
from collections.abc import Iterator
from typing import Any

from autograd import get_rng_state, initial_seed, manual_seed, seed, set_rng_state

__all__ = ["fork_rng", "get_rng_state", "initial_seed", "manual_seed", "seed", "set_rng_state"]


@contextlib.contextmanager
def fork_rng(devices: Any = None, enabled: bool = True, **options: Any) -> Iterator[None]:
    """A block after which the default generator is back where it was."""
    with contextlib.ExitStack() as undo:
        if enabled:
            undo.callback(set_rng_state, get_rng_state())
        yield

"""`torch.utils.checkpoint`."""

from collections.abc import Callable, Iterable
from typing import Any

from autograd import checkpoint

__all__ = ["checkpoint", "checkpoint_sequential"]


def checkpoint_sequential(
    functions: Iterable[Callable[[Any], Any]], segments: int, input: Any, **options: Any
) -> Any:
    """Run the layers in turn, as `segments` equal parts of which all but the last are checkpointed."""
    layers = list(functions)
    if not 1 <= segments <= len(layers):
        raise ValueError(f"checkpoint_sequential cannot cut {len(layers)} layers into {segments} segments")

    def run(x: Any, start: int, stop: int) -> Any:
        for layer in layers[start:stop]:
            x = layer(x)
        return x

    size = len(layers) // segments
    for start in range(0, size * (segments - 1), size):
        input = checkpoint(run, input, start, start + size, **options)
    return run(input, size * (segments - 1), len(layers))

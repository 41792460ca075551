"""Functions that run around an optimizer's step."""

import functools
from collections.abc import Callable
from typing import Any, Self

Hooks = dict["Handle", Callable[..., Any]]


class Handle:
    """`remove()`, or the end of a `with` block, takes a hook off its optimizer."""

    def __init__(self, hooks: Hooks, hook: Callable[..., Any]) -> None:
        self.hooks, hooks[self] = hooks, hook

    def remove(self) -> None:
        """Stop calling the hook."""
        self.hooks.pop(self, None)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.remove()


def with_hooks(step: Callable[..., Any]) -> Callable[..., Any]:
    """A class's `step`, which runs the optimizer's hooks unless a subclass's `step` has called it."""

    @functools.wraps(step)
    def hooked(*args: Any, **kwargs: Any) -> Any:
        optimizer = args[0]
        if optimizer.__hooks__ is None or type(optimizer).step is not hooked:
            return step(*args, **kwargs)
        before, after = optimizer.__hooks__
        for hook in list(before.values()):
            if (arguments := hook(optimizer, args, kwargs)) is not None:
                if not (isinstance(arguments, tuple) and len(arguments) == 2):
                    raise RuntimeError(f"a step pre-hook returns None or (args, kwargs), not {arguments!r}")
                args, kwargs = arguments
        result = step(*args, **kwargs)
        for hook in list(after.values()):
            hook(optimizer, args, kwargs)
        return result

    hooked.__hooked__ = True  # type: ignore[attr-defined]
    return hooked

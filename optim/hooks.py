"""Functions that run around an optimizer's step, and around its state dict."""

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


def add_state_hook(optimizer: Any, when: str, hook: Callable[..., Any], prepend: bool) -> Handle:
    """Register a function for one moment of saving or loading."""
    optimizer.__state_hooks__ = optimizer.__state_hooks__ or {}
    hooks = optimizer.__state_hooks__.setdefault(when, {})
    handle = Handle(hooks, hook)
    for other in list(hooks)[:-1] if prepend else ():
        hooks[other] = hooks.pop(other)
    return handle


def run_state_hooks(optimizer: Any, when: str, *state: Any) -> Any:
    """Call that moment's functions. If they are given a state dict, returns what they have made of it."""
    for hook in list((optimizer.__state_hooks__ or {}).get(when, {}).values()):
        if (replaced := hook(optimizer, *state)) is not None and state:
            state = (replaced,)
    return state[0] if state else None

"""`torch.compiler`. `compile` runs what it cannot replay as plain Python, so it needs no hints."""

from typing import Any

from autograd import compile

__all__ = ["allow_in_graph", "compile", "disable", "is_compiling"]


def disable(fn: Any = None, recursive: bool = True, **options: Any) -> Any:
    """A decorator, with or without arguments, that changes nothing."""
    return disable if fn is None else fn


allow_in_graph = disable


def is_compiling() -> bool:
    """False: a compiled call takes the same branches as a plain one."""
    return False

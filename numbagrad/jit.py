"""`torch.jit`. Scripting changes no result, so the code stays Python. For speed, use `compile`."""

from typing import Any, Final, TypeVar

from nn import Module

_T = TypeVar("_T")


class ScriptModule(Module):
    """A base class for modules that would be scripted."""


def script(obj: _T, *args: Any, **kwargs: Any) -> _T:
    """The function or module itself."""
    return obj


trace = script_method = script_if_tracing = export = unused = freeze = script


def ignore(drop: Any = False, **kwargs: Any) -> Any:
    """A decorator, with or without arguments, that changes nothing."""
    return drop if callable(drop) else script


def annotate(the_type: Any, the_value: _T) -> _T:
    """The value."""
    return the_value


def is_scripting() -> bool:
    """False."""
    return False


is_tracing = is_scripting

__all__ = [
    "Final", "ScriptModule", "annotate", "export", "freeze", "ignore", "is_scripting", "is_tracing", "script",
    "script_if_tracing", "script_method", "trace", "unused",
]  # fmt: skip

"""What Python code may call and hold without doing anything that a replay would miss."""

from __future__ import annotations

import types
from typing import Any

import numpy as np

from autograd.compiler.refusal import is_background, is_our_class, is_ours, package_of

_PURE_MODULES = {
    "builtins",
    "math",
    "cmath",
    "_operator",
    "itertools",
    "_functools",
    "numpy",
    "_abc",
    "_typing",
}
_IMPURE_BUILTINS = {"print", "input", "open", "eval", "exec", "globals", "breakpoint"}
_IMPURE_NUMPY = ("numpy.random", "numpy.lib._npyio_impl")
# A change to one of these is seen by comparing it afterwards.
_WATCHED = (
    list,
    dict,
    set,
    frozenset,
    tuple,
    str,
    bytes,
    int,
    float,
    complex,
    slice,
    range,
    type,
    types.GeneratorType,
    np.ndarray,
    np.generic,
    np.ufunc,
)
_WRITTEN_IN_C = 1 << 8  # CPython's flag for a type that cannot be changed


def _acts_for_the_user(frame: types.FrameType | None) -> bool:
    while frame is not None and is_background(frame):
        frame = frame.f_back
    return frame is not None and not is_ours(frame.f_code)


def impurity_of_frame(frame: types.FrameType) -> str | None:
    """What a function that is starting does that cannot be replayed, if that is known by its name."""
    module = str(frame.f_globals.get("__name__"))
    if module.startswith(_IMPURE_NUMPY) and _acts_for_the_user(frame):
        return f"it calls {module.partition('._')[0]}.{frame.f_code.co_name}"
    return None


def impurity_of_call(function: Any, frame: types.FrameType) -> str | None:
    """The same for a function of C's, which is taken for impure unless it is known not to be."""
    owner, name = getattr(function, "__self__", None), getattr(function, "__name__", "")
    if owner is None or isinstance(owner, types.ModuleType):
        module = package_of(getattr(function, "__module__", None) or getattr(owner, "__name__", ""))
        is_pure = module in _PURE_MODULES and name not in _IMPURE_BUILTINS
        name = name if module in ("builtins", "io", "_io") else f"{module}.{name}"
    else:
        is_pure = isinstance(owner, _WATCHED) or name.startswith("__") and is_plain_object(owner)
        name = f"{type(owner).__name__}.{name}"
    if is_pure or package_of(frame.f_globals.get("__name__")) == "numpy" or not _acts_for_the_user(frame):
        return None
    return f"it calls {name}"


def is_plain_object(value: Any) -> bool:
    """Whether all of an object's state is in attributes. The engine's own objects look after theirs."""
    classes = type(value).__mro__[:-1]
    if (
        not classes
        or isinstance(value, type)
        or (
            is_our_class(classes[0])
            and package_of(classes[0].__module__) == "autograd"
            and not hasattr(value, "__wrapped__")
        )
    ):
        return False
    return all(cls is types.SimpleNamespace or not cls.__flags__ & _WRITTEN_IN_C for cls in classes)

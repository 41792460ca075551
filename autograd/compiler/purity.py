"""What Python code may call and hold without doing anything that a replay would miss."""

from __future__ import annotations

import collections
import contextvars
import re
import types
import typing
from typing import Any

import numpy as np

from autograd.compiler.authors import acts_for_the_user, package_of, package_running
from autograd.core.modes import enable_grad, inference_mode, no_grad, set_grad_enabled

_PURE_MODULES = {"builtins", "math", "cmath", "_operator", "itertools", "_functools", "numpy", "_abc"}
_PURE_MODULES |= {"_typing", "_bisect", "_heapq", "_sre"}
_IMPURE_NAMES = {"print", "input", "open", "eval", "exec", "globals", "breakpoint", "fromfile", "tofile"}
_IMPURE_PYTHON = "numpy.random", "numpy.lib._npyio_impl", "json"
_IMMUTABLE = 1 << 8  # CPython's flag for a type that cannot be changed, as most of C's cannot

# A guard compares these by value.
COMPARED = bool, int, float, complex, str, bytes, np.generic, np.dtype, range, slice, frozenset
# These hold nothing that could change. A context variable is watched where it is read.
INERT = (
    *(type(None), type(...), type(NotImplemented), type(np.sum), np.ufunc, re.Pattern),
    *(types.GenericAlias, types.UnionType, types.WrapperDescriptorType, types.MethodDescriptorType),
    *(types.GetSetDescriptorType, types.MemberDescriptorType, contextvars.ContextVar),
)
# The methods of these change only their own object. If that is from outside, the watch sees it.
_SELF_CONTAINED = (
    *COMPARED,
    *(list, dict, set, tuple, collections.deque, types.GeneratorType, types.MappingProxyType),
    *(np.ndarray, np.ufunc, re.Pattern, re.Match, contextvars.ContextVar),
)


def impurity_of_frame(frame: types.FrameType) -> str | None:
    """The name of a function that is starting, if it is known to do what cannot be replayed."""
    module = str(frame.f_globals.get("__name__"))
    if module.startswith(_IMPURE_PYTHON) and acts_for_the_user(frame):
        return f"{module.partition('._')[0]}.{frame.f_code.co_name}"
    return None


def impurity_of_call(function: Any, frame: types.FrameType) -> str | None:
    """The same for a function of C's that a frame calls."""
    name = impurity_of(function)
    return name if name and package_running(frame) != "numpy" and acts_for_the_user(frame) else None


def impurity_of(function: Any) -> str | None:
    """The name of a function of C's, unless it is known to be pure."""
    owner, name = getattr(function, "__self__", None), getattr(function, "__name__", "")
    if owner is None or isinstance(owner, types.ModuleType):
        home = package_of(getattr(function, "__module__", None) or getattr(owner, "__name__", ""))
        is_pure = home in _PURE_MODULES
    elif isinstance(owner, type):
        home = owner.__name__
        is_pure = name.startswith("__") or owner is type or issubclass(owner, _SELF_CONTAINED)
    elif isinstance(owner, (no_grad, enable_grad, inference_mode, set_grad_enabled)):
        return None  # a built-in `__exit__`, which only restores the mode
    else:
        home = type(owner).__name__
        is_pure = isinstance(owner, _SELF_CONTAINED) or (name.startswith("__") and is_plain_object(owner))
    if is_pure and name not in _IMPURE_NAMES:
        return None
    return name if home in ("builtins", "io", "_io") else f"{home}.{name}"


def is_engines(value: Any) -> bool:
    """Whether an object is one of the engine's own, which look after their state themselves."""
    return package_of(type(value).__module__) == "autograd"


def is_plain_object(value: Any) -> bool:
    """Whether all of an object's state is in attributes."""
    if isinstance(value, type) or is_engines(value):
        return False
    return not any(map(_has_state_in_c, type(value).__mro__))


def _has_state_in_c(cls: type) -> bool:
    is_made_by_c = cls.__flags__ & _IMMUTABLE or isinstance(
        vars(cls).get("__new__"), types.BuiltinFunctionType
    )
    return bool(is_made_by_c) and cls not in (object, types.SimpleNamespace, typing.Generic)

"""What `ag.compile` makes of a module: a twin that shares all its state, and is called another way."""

from __future__ import annotations

import copy
from collections.abc import Callable
from typing import Any


def twin_of(module: Any, call: Callable[..., Any]) -> Any:
    """An object with the module's own attributes, and so its state-dict keys, whose call is `call`."""
    cls = type(module)
    members = {
        "__module__": __name__,
        "__slots__": ("_orig_mod", "__compiled__"),  # which lie outside the shared attributes
        "__call__": _call,
        "__copy__": lambda twin: copy.copy(twin._orig_mod),
        "__reduce_ex__": lambda twin, protocol: (twin_of, (twin._orig_mod, twin.__compiled__)),
    }
    if not hasattr(module, "explain"):
        members["explain"] = property(lambda twin: twin.__compiled__.explain)
    metaclass: Any = type(cls)
    twin = object.__new__(metaclass(cls.__name__, (cls,), members))
    for name, value in ("__dict__", vars(module)), ("_orig_mod", module), ("__compiled__", call):
        object.__setattr__(twin, name, value)
    return twin


def _call(twin: Any, /, *args: Any, **kwargs: Any) -> Any:
    return twin.__compiled__(*args, **kwargs)

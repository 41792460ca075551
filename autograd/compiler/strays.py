"""Stand-ins that a call has left where no slot is, such as in a list that it appended to."""

from __future__ import annotations

import collections
import gc
import types
from typing import Any

from autograd.compiler.numbers import Numbers, plain
from autograd.compiler.purity import is_plain_object
from autograd.core.tensor_base import ValueBase


def replace_strays(numbers: Numbers) -> None:
    """Put the number itself wherever a stand-in is still held. That takes a pass over all objects."""
    strays: tuple[Any, ...] = numbers.alive()
    while strays:
        ids, holders = set(map(id, strays)), gc.get_referrers(*strays)
        for holder in holders:
            _replace_in(holder, ids)
        # Tuples must be replaced in turn. From Python 3.14, the one that was asked about is among them.
        strays = tuple([x for x in holders if isinstance(x, tuple) and x is not strays])
        holders.clear()


def _replace_in(holder: Any, ids: set[int]) -> None:
    if isinstance(holder, (list, collections.deque, dict)):
        for key, value in list(holder.items() if isinstance(holder, dict) else enumerate(holder)):
            if id(value) in ids:
                holder[key] = plain(value)
    elif isinstance(holder, ValueBase):
        holder.data, holder.grad = plain(holder.data), plain(holder.grad)
    elif isinstance(holder, types.CellType):
        holder.cell_contents = plain(holder.cell_contents)
    elif is_plain_object(holder) and hasattr(holder, "__dict__"):
        _replace_in(vars(holder), ids)

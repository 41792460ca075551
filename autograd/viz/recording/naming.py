"""What a drawing calls each vertex."""

from __future__ import annotations

import collections
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from autograd.core.indexing import put
from autograd.core.tensor_base import TensorBase, ValueBase
from autograd.viz.recording.vertex import Vertex

_SUBSCRIPTS = str.maketrans("0123456789", "₀₁₂₃₄₅₆₇₈₉")
_LONGEST_CONTAINER, _MOST_ITEMS = 200, 20_000  # a data set in a list is not searched for names


def name_vertices(
    vertices: Sequence[Vertex], path_of: Callable[[Any], str | None], variables: dict[str, Any]
) -> None:
    """Use the path in the model, else `.name`, else a variable that holds it, else the op."""
    holders: dict[int, str] = {}  # by the id of a tensor, a node, a `Value` or an array
    for variable, x in variables.items():
        if isinstance(x, (TensorBase, ValueBase, np.ndarray)):
            holders.setdefault(id(x), variable)
        if isinstance(x, TensorBase) and x._node is not None:
            holders.setdefault(id(x._node), variable)
    items: dict[int, str] = {}
    for item, x in itertools.islice(_items(variables), _MOST_ITEMS):
        items.setdefault(id(x), item)

    for vertex, following in itertools.zip_longest(vertices, [v for v in vertices[1:] if v.op]):
        owner, site, constant = vertex.owner, vertex.record.site, vertex.constant
        array = constant.array() if constant and constant.array else None
        # Of the ops that one call runs, the last gives the result that is assigned.
        is_last = following is None or following.record.site != site
        # In `view *= 2` the last op writes to the view's base, which is not what is assigned.
        is_last = is_last and vertex.op is not put
        candidates = (
            path_of(owner) if vertex.op is None else None,
            getattr(owner, "name", None),
            (constant or vertex.record).name,
            site.variable if site and is_last else None,
            *(holders.get(id(x)) for x in (owner, vertex.node, array)),
            items.get(id(owner)) if vertex.op is None and owner is not None else None,
        )
        name = next(filter(None, candidates), None)
        vertex.name, vertex.named = str(name or _default_name(vertex)), name is not None
    named: dict[Any, str] = {v.constant: v.name for v in vertices if v.constant and v.named}
    for vertex in vertices:  # such as a batch that is cut from a data set, and has no variable
        if (
            (constant := vertex.constant)
            and not (vertex.named or constant.argument)
            and constant.origin in named
        ):
            vertex.name = f"from {named[constant.origin]}"


def _items(named: dict[str, Any], levels: int = 3) -> Iterator[tuple[str, Any]]:
    """What the lists, tuples and dicts among some things hold, with names such as `w[0][1]`."""
    for name, x in named.items():
        if levels and type(x) in (list, tuple, dict) and len(x) <= _LONGEST_CONTAINER:
            pairs = x.items() if type(x) is dict else enumerate(x)
            inside = {f"{name}[{key!r}]": item for key, item in pairs if type(key) in (int, str)}
            yield from inside.items()
            yield from _items(inside, levels - 1)


def _default_name(vertex: Vertex) -> str:
    if vertex.constant is not None:
        return vertex.constant.made_by or "input"
    return vertex.op.name if vertex.op else vertex.role


def tell_apart(vertices: Sequence[Vertex], root: Vertex) -> None:
    """Number the vertices that share a name, since the formulas on the edges refer to them by name."""
    counts = collections.Counter(vertex.name for vertex in vertices)
    seen: collections.Counter[str] = collections.Counter()
    for vertex in vertices:
        if counts[vertex.name] > 1 and vertex is not root:
            seen[vertex.name] += 1
            vertex.name += str(seen[vertex.name]).translate(_SUBSCRIPTS)

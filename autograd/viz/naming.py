"""What a drawing calls each vertex."""

from __future__ import annotations

import collections
import itertools
from typing import TYPE_CHECKING, Any

import numpy as np

from autograd.core.base import TensorBase, ValueBase

if TYPE_CHECKING:
    from autograd.viz.graph import Graph, Vertex

_SUBSCRIPTS = str.maketrans("0123456789", "₀₁₂₃₄₅₆₇₈₉")


def name_vertices(graph: Graph, variables: dict[str, Any]) -> None:
    """Use the path in the model, else `.name`, else a variable that holds it, else the op."""
    holders: dict[int, str] = {}  # by the id of a tensor, a node, a `Value` or an array
    for variable, x in variables.items():
        if isinstance(x, (TensorBase, ValueBase, np.ndarray)):
            holders.setdefault(id(x), variable)
        if isinstance(x, TensorBase) and x._node is not None:
            holders.setdefault(id(x._node), variable)

    for vertex, following in itertools.zip_longest(graph.vertices, graph.ops[1:]):
        owner, site, constant = vertex.owner, vertex.record.site, vertex.constant
        array = constant.array() if constant and constant.array else None
        # Of the ops that one call runs, the last gives the result that is assigned.
        is_last = following is None or following.record.site != site
        candidates = (
            graph.path_of(owner) if vertex.op is None else None,
            getattr(owner, "name", None),
            (constant or vertex.record).name,
            site.variable if site and is_last else None,
            *(holders.get(id(x)) for x in (owner, vertex.node, array)),
        )
        name = next(filter(None, candidates), None)
        vertex.name, vertex.named = str(name or _default_name(vertex)), name is not None
    if graph.scalar:
        _tell_apart(graph)


def _default_name(vertex: Vertex) -> str:
    if vertex.constant is not None:
        return vertex.constant.made_by or "input"
    return vertex.op.name if vertex.op else vertex.role


def _tell_apart(graph: Graph) -> None:
    """Number the `Value`s that share a name, since the formulas on the edges refer to them by name."""
    counts = collections.Counter(vertex.name for vertex in graph.vertices)
    seen: collections.Counter[str] = collections.Counter()
    for vertex in (*graph.leaves, *graph.ops):
        if counts[vertex.name] > 1 and vertex is not graph.root:
            seen[vertex.name] += 1
            vertex.name += str(seen[vertex.name]).translate(_SUBSCRIPTS)

"""Taking a node's saved values out again for its rules."""

from __future__ import annotations

from typing import Any

from autograd.core.node import Node
from autograd.core.op import output_node
from autograd.core.tensor_base import wrap


def check_saved(node: Node) -> None:
    """Refuse to run a rule on values that are gone, or are no longer those of the forward pass."""
    if node.saved is None:
        raise RuntimeError(
            f"backward reached {node.op.name} (result of shape {node.shape}) a second time, after its "
            "saved values were freed: pass retain_graph=True to the first backward, or detach() what is "
            "carried between steps"
        )
    for memory, version in node.checks or ():
        if memory.version != version:
            return _do_without_overwritten(node)


def _do_without_overwritten(node: Node) -> None:
    op, checks, intact = node.op, iter(node.checks or ()), []
    for name, value in node.saved.items():
        if value is None or op.locate(name)[0] not in ("input", "output"):
            continue
        own = [next(checks) for _ in (value if type(value) is tuple else [value])]
        if all(memory.version == version for memory, version in own):
            intact += own
        elif not op.joint and all(name in rule.optional for rule in op.rules if rule and name in rule.needs):
            node.saved[name] = None
        else:
            raise RuntimeError(
                f"a value that the gradient of {op.name} (result of shape {node.shape}) needs was "
                "modified by an in-place operation: write to a clone(), or use the op's plain form"
            )
    node.checks = intact


def saved_as_tensors(node: Node) -> dict[str, Any]:
    """The saved arrays as tensors again, each at its old place in the graph."""
    memories = (memory for memory, _ in node.checks or ())

    def restore(array: Any, place: Any) -> Any:
        return None if array is None else wrap(array, place, next(memories))

    op, saved = node.op, dict(node.saved)
    for name, value in node.saved.items():
        source, place = op.locate(name)
        if source == "input" and type(place) is int:
            saved[name] = restore(value, node.parents[place])
        elif source == "input":
            saved[name] = tuple(map(restore, value, node.parents[place]))
        elif source == "output" and place >= op.differentiable:
            saved[name] = restore(value, None)
        elif source == "output":
            saved[name] = restore(value, node if op.differentiable == 1 else output_node(node, place, value))
    return saved

"""Nested tuples, lists and dicts, taken apart into their leaves and put together again."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import Any


def _children(tree: Any) -> Iterable[Any] | None:
    return tree.values() if isinstance(tree, dict) else tree if isinstance(tree, (tuple, list)) else None


def leaves(tree: Any) -> list[Any]:
    """Everything in the tree that is not a container, in order."""
    children = _children(tree)
    return [tree] if children is None else [leaf for child in children for leaf in leaves(child)]


def rebuild(tree: Any, new_leaves: Iterable[Any]) -> Any:
    """A tree of the same structure, with other leaves."""
    return _rebuild(tree, iter(new_leaves))


def _rebuild(tree: Any, new_leaves: Iterator[Any]) -> Any:
    children = _children(tree)
    if children is None:
        return next(new_leaves)
    built = [_rebuild(child, new_leaves) for child in children]
    if isinstance(tree, dict):
        return dict(zip(tree, built, strict=True))
    return type(tree)(*built) if hasattr(tree, "_fields") else type(tree)(built)


def map_leaves(function: Callable[[Any], Any], tree: Any) -> Any:
    """The tree with `function` applied to each leaf."""
    return rebuild(tree, map(function, leaves(tree)))


def match(tree: Any, other: Any, what: str, spread: bool = False) -> list[Any]:
    """For each leaf of `tree`, what `other` has in its place. With `spread`, one leaf may cover a branch."""
    if _children(tree) is None:
        return [other]
    if spread and _children(other) is None:
        return [other] * len(leaves(tree))
    if isinstance(tree, dict) and isinstance(other, dict) and tree.keys() == other.keys():
        pairs = [(tree[key], other[key]) for key in tree]
    elif isinstance(tree, (tuple, list)) and isinstance(other, (tuple, list)) and len(tree) == len(other):
        pairs = list(zip(tree, other, strict=True))
    else:
        wanted, given = (map_leaves(lambda _: "*", t) for t in (tree, other))
        raise ValueError(f"{what} must have the structure {wanted}, not {given}")
    return [leaf for branch, counterpart in pairs for leaf in match(branch, counterpart, what, spread)]

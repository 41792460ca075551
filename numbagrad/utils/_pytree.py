"""`torch.utils._pytree`, for nested tuples, lists and dicts. It is private in PyTorch, and widely used."""

from collections.abc import Callable, Iterable
from typing import Any

from autograd.core import trees

tree_leaves = trees.leaves


def tree_flatten(tree: Any) -> tuple[list[Any], Any]:
    """The leaves, and the structure that `tree_unflatten` takes."""
    return trees.leaves(tree), trees.map_leaves(lambda leaf: None, tree)


def tree_unflatten(leaves: Iterable[Any], treespec: Any) -> Any:
    """The inverse of `tree_flatten`."""
    return trees.rebuild(treespec, leaves)


def tree_map(func: Callable[..., Any], tree: Any, *rests: Any) -> Any:
    """`func` of each leaf, with what the other trees have in its place."""
    others = [trees.match(tree, other, "each tree") for other in rests]
    return trees.rebuild(tree, map(func, trees.leaves(tree), *others))

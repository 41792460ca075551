"""Finding what a module holds.

Parameters, buffers and submodules are ordinary attributes, so reading one costs nothing extra.
`Module._member_kinds` says which attribute is which. Plain lists, tuples and dicts may change at any time,
so they are searched anew on every walk.
"""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterator, MutableMapping
from typing import Any, NamedTuple

from nn.parameter import Parameter

MODULE, PARAMETER, BUFFER, UNSAVED_BUFFER = "module", "parameter", "buffer", "unsaved buffer"
BUFFERS = (BUFFER, UNSAVED_BUFFER)
_CONTAINERS = (list, tuple, dict)


class Holder:
    """What this file needs to know of `Module`."""

    _member_kinds: dict[str, str]


class Member(NamedTuple):
    """A parameter, buffer or submodule, and where it is kept."""

    name: str
    value: Any
    kind: str
    holder: Any
    path: tuple[Any, ...]  # the holder's attribute, then an index or key for each plain container

    def put(self, value: Any) -> None:
        """Keep another value in this place. Containers are replaced by copies: they may be tuples."""
        attribute, *keys = self.path
        vars(self.holder)[attribute] = _with_item(vars(self.holder)[attribute], keys, value)


def _with_item(container: Any, keys: list[Any], value: Any) -> Any:
    if not keys:
        return value
    items = list(container) if isinstance(container, tuple) else copy.copy(container)
    items[keys[0]] = _with_item(container[keys[0]], keys[1:], value)
    return getattr(container, "_make", tuple)(items) if isinstance(container, tuple) else items


def own_members(module: Holder, prefix: str = "") -> Iterator[Member]:
    """What the module itself holds, in the order of assignment. `prefix` goes before each name."""
    kinds = module._member_kinds
    for name, value in tuple(vars(module).items()):
        if name in kinds:
            if value is not None:
                yield Member(prefix + name, value, kinds[name], module, (name,))
        elif name[0] != "_" and isinstance(value, _CONTAINERS):
            for path, item in _search(value, (name,), ()):
                kind = PARAMETER if isinstance(item, Parameter) else MODULE
                yield Member(prefix + ".".join(map(str, path)), item, kind, module, path)


def _search(container: Any, path: tuple[Any, ...], inside: tuple[int, ...]) -> Iterator[tuple[tuple, Any]]:
    values = container.values() if isinstance(container, dict) else container
    # A vocabulary or a history of losses is dismissed without a Python loop over its items.
    types = set(map(type, values))
    if id(container) in inside or not any(issubclass(t, (Holder, Parameter, *_CONTAINERS)) for t in types):
        return
    for key, item in container.items() if isinstance(container, dict) else enumerate(container):
        if isinstance(item, (Holder, Parameter)):
            yield (*path, key), item
        elif isinstance(item, _CONTAINERS):
            yield from _search(item, (*path, key), (*inside, id(container)))


def _registered_under(module: Holder, found: set[int]) -> set[int]:
    """Add to `found` the ids of all that the module reaches without a plain container."""
    for name in module._member_kinds:
        value = vars(module).get(name)
        if id(value) not in found:
            found.add(id(value))
            if isinstance(value, Holder):
                _registered_under(value, found)
    return found


def walk(root: Holder, prefix: str = "", recurse: bool = True) -> list[Member]:
    """The members under `root`: a module's parameters, its buffers, then each submodule and its members.

    What is shared comes once for each of its names. An item of a plain container is left out if it is
    registered anywhere under `root`, or if it leads back up to its holder.
    """
    registered: set[int] = set()  # filled when the first such item is met

    def is_new(listed: Member) -> bool:
        if not registered:
            _registered_under(root, registered)
        if id(listed.value) in registered:
            return False
        below = _registered_under(listed.value, set()) if listed.kind == MODULE else set()
        if id(listed.holder) in below:
            return False
        registered.update(below)
        return True

    return _descend([], root, prefix, (id(root),), is_new, recurse)


def _descend(
    found: list[Member],
    module: Holder,
    prefix: str,
    above: tuple[int, ...],
    is_new: Callable[[Member], bool],
    recurse: bool,
) -> list[Member]:
    buffers: list[Member] = []
    children: list[Member] = []
    for member in own_members(module, prefix):
        if id(member.value) not in above and (len(member.path) == 1 or is_new(member)):
            group = found if member.kind == PARAMETER else children if member.kind == MODULE else buffers
            group.append(member)
    found += buffers
    for child in children:
        found.append(child)
        if recurse:
            _descend(found, child.value, child.name + ".", (*above, id(child.value)), is_new, recurse)
    return found


class Registered(MutableMapping):
    """A module's attributes of one kind, as a dict that writes through."""

    def __init__(self, module: Any, *kinds: str) -> None:
        self.module, self.kinds = module, kinds

    def __getitem__(self, name: str) -> Any:
        if self.module._member_kinds.get(name) not in self.kinds:
            raise KeyError(name)
        return vars(self.module)[name]

    def __setitem__(self, name: str, value: Any) -> None:
        self.module._register_member(
            name, value, self.module._member_kinds[name] if name in self else self.kinds[0]
        )

    def __delitem__(self, name: str) -> None:
        if name not in self:
            raise KeyError(name)
        delattr(self.module, name)

    def __iter__(self) -> Iterator[str]:
        return iter([name for name, kind in self.module._member_kinds.items() if kind in self.kinds])

    def __len__(self) -> int:
        return sum(kind in self.kinds for kind in self.module._member_kinds.values())

    def __repr__(self) -> str:
        return repr(dict(self))

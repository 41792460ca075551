"""Finding what a module holds.

Parameters, buffers and submodules are ordinary attributes, so reading one costs nothing extra.
`Module.__kinds__` says which attribute is which. Plain lists, tuples and dicts may change at any time,
so they are searched anew on every walk.
"""

from __future__ import annotations

import contextvars
import copy
from collections.abc import Callable, Iterator, MutableMapping
from typing import Any, NamedTuple

from nn.parameter import Parameter

MODULE, PARAMETER, BUFFER, UNSAVED_BUFFER = "module", "parameter", "buffer", "unsaved buffer"
BUFFERS = (BUFFER, UNSAVED_BUFFER)
TENSORS = (PARAMETER, *BUFFERS)
_CONTAINERS = (list, tuple, dict)


class Holder:
    """What this file needs to know of `Module`."""

    __kinds__: dict[str, str]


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


def register(module: Holder, name: str, value: Any, kind: str) -> None:
    """Keep `value` under this name. A new member comes last, whatever had its name before."""
    if module.__kinds__.get(name) != kind:
        vars(module).pop(name, None)
        module.__kinds__.pop(name, None)
    module.__kinds__[name] = kind
    vars(module)[name] = value


def own_members(module: Holder, *wanted: str) -> list[Member]:
    """What the module itself holds of these kinds, in the order of assignment."""
    kinds, found = module.__kinds__, []
    for name, value in tuple(vars(module).items()):
        if name in kinds:
            if value is not None and kinds[name] in wanted:
                found.append(Member(name, value, kinds[name], module, (name,)))
        elif name[0] != "_" and isinstance(value, _CONTAINERS):
            for path, item in _search(value, (name,), ()):
                if (kind := PARAMETER if isinstance(item, Parameter) else MODULE) in wanted:
                    found.append(Member(".".join(map(str, path)), item, kind, module, path))
    return found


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
    for name in module.__kinds__:
        value = vars(module).get(name)
        if id(value) not in found:
            found.add(id(value))
            if isinstance(value, Holder):
                _registered_under(value, found)
    return found


class Tree:
    """One pass over the modules under a root, which decides what counts as a member.

    An item of a plain container is left out if it is registered anywhere under the root, or if it leads
    back up to its holder. So is a module that the pass is already inside.

    A pass goes through each child's own methods, which a subclass may override. Their signatures are
    PyTorch's, so the child finds the pass with `Tree.around`.
    """

    def __init__(self, root: Holder) -> None:
        self.root, self.inside = root, root
        self.above = {id(root)}
        self.applied: dict[tuple[int, int], Any] = {}  # the modules and functions that `apply` has paired
        self._registered: set[int] = set()  # filled when the first item of a plain container is met
        self._verdicts: dict[tuple[int, int], bool] = {}

    @staticmethod
    def around(module: Holder) -> Tree:
        """The pass that has just entered `module`, or else a new one that starts there."""
        tree = _current.get()
        return tree if tree is not None and tree.inside is module else Tree(module)

    def enter(self, child: Holder, method: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        """Call one of a child's methods as part of this pass."""
        parent, self.inside = self.inside, child
        self.above.add(id(child))
        token = _current.set(self)
        try:
            return method(*args, **kwargs)
        finally:
            _current.reset(token)
            self.above.discard(id(child))
            self.inside = parent

    def members(self, module: Holder, *kinds: str) -> list[Member]:
        """The module's own members of these kinds."""
        return [
            member
            for member in own_members(module, *kinds)
            if id(member.value) not in self.above and (len(member.path) == 1 or self._counts(member))
        ]

    def _counts(self, listed: Member) -> bool:
        key = id(listed.holder), id(listed.value)
        if key not in self._verdicts:
            if not self._registered:
                _registered_under(self.root, self._registered)
            below = _registered_under(listed.value, set()) if listed.kind == MODULE else set()
            self._verdicts[key] = id(listed.value) not in self._registered and id(listed.holder) not in below
            if self._verdicts[key]:
                self._registered |= below
        return self._verdicts[key]


_current: contextvars.ContextVar[Tree | None] = contextvars.ContextVar("tree", default=None)


def walk(module: Holder, prefix: str = "") -> list[Member]:
    """All members under `module` by dotted name, whatever its methods say. What is shared comes again."""
    tree, found = Tree.around(module), []
    for member in tree.members(module, MODULE, *TENSORS):
        found.append(member._replace(name=prefix + member.name))
        if member.kind == MODULE:
            found += tree.enter(member.value, walk, member.value, f"{prefix}{member.name}.")
    return found


class IdentitySet(set):
    """A set that needs no hash and no `==`: a module may be a dataclass."""

    def add(self, item: Any) -> None:
        super().add(id(item))

    def __contains__(self, item: Any) -> bool:
        return super().__contains__(id(item))


class Registered(MutableMapping):
    """A module's attributes of one kind, as a dict that writes through."""

    def __init__(self, module: Any, *kinds: str) -> None:
        self.module, self.kinds = module, kinds

    def __getitem__(self, name: str) -> Any:
        if self.module.__kinds__.get(name) not in self.kinds:
            raise KeyError(name)
        return vars(self.module)[name]

    def __setitem__(self, name: str, value: Any) -> None:
        register(self.module, name, value, self.module.__kinds__[name] if name in self else self.kinds[0])

    def __delitem__(self, name: str) -> None:
        if name not in self:
            raise KeyError(name)
        delattr(self.module, name)

    def __iter__(self) -> Iterator[str]:
        return iter([name for name, kind in self.module.__kinds__.items() if kind in self.kinds])

    def __len__(self) -> int:
        return sum(map(list(self.module.__kinds__.values()).count, self.kinds))

    def __repr__(self) -> str:
        return repr(dict(self))

"""Modules that only hold other modules, or parameters."""

from __future__ import annotations

import operator
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Self

import autograd as ag
from nn.members import MODULE, PARAMETER, Registered
from nn.module import Module
from nn.parameter import Parameter


class _Container(Module):
    __item_kind__ = MODULE

    def __len__(self) -> int:
        return len(_items(self))

    def extra_repr(self) -> str:
        """A line for each parameter."""
        held = self.named_parameters(recurse=False)
        return "\n".join(f"({name}): Parameter of shape {tuple(value.shape)}" for name, value in held)


def _items(container: _Container) -> Registered:
    return Registered(container, container.__item_kind__)


def _values(container: _Container) -> list[Any]:
    attributes, item_kind = vars(container), container.__item_kind__
    return [attributes[name] for name, kind in container.__kinds__.items() if kind == item_kind]


def _set(container: _Container, name: str, item: Any) -> None:
    if container.__item_kind__ == MODULE:
        container.add_module(name, item)
    else:
        container.register_parameter(name, Parameter(item) if type(item) is ag.Tensor else item)


def _add(container: _Container, items: Iterable[Any]) -> None:
    """Add items at the end, named by their positions."""
    position = len(_items(container))
    for item in list(items):
        while str(position) in container.__kinds__:  # a slice of a Sequential keeps its names
            position += 1
        _set(container, str(position), item)


def _renumber(container: _Container, items: list[Any]) -> None:
    for name in _items(container):
        delattr(container, name)
    _add(container, items)


def _name_at(container: _Container, index: int) -> str:
    names, index = list(_items(container)), operator.index(index)
    if not -len(names) <= index < len(names):
        raise IndexError(f"index {index} is out of range for a {type(container).__name__} of {len(names)}")
    return names[index]


def _empty_like(container: _Container) -> Any:
    """A container of the same class and settings, made without its constructor."""
    empty, members = Module.__new__(type(container)), container.__kinds__
    settings = {name: value for name, value in vars(container).items() if name not in members}
    vars(empty).update(settings | vars(empty))
    return empty


class _List(_Container):
    """The methods of a list, over members that are named by their positions."""

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            part = _empty_like(self)
            _add(part, _values(self)[index])
            return part
        # Looking up by name keeps `for i in range(n): layers[i]` linear.
        if type(index) is int and self.__kinds__.get(str(index)) == self.__item_kind__:
            return vars(self)[str(index)]
        return vars(self)[_name_at(self, index)]

    def __setitem__(self, index: int, item: Any) -> None:
        _set(self, _name_at(self, index), item)

    def __delitem__(self, index: int | slice) -> None:
        items = _values(self)
        del items[index]
        _renumber(self, items)

    def __iter__(self) -> Iterator[Any]:
        return iter(_values(self))

    def __add__(self, other: Iterable[Any]) -> Any:
        return (ModuleList if self.__item_kind__ == MODULE else ParameterList)([*self, *other])

    def __iadd__(self, other: Iterable[Any]) -> Self:
        return self.extend(other)

    def append(self, item: Any) -> Self:
        """Add an item at the end."""
        _add(self, [item])
        return self

    def extend(self, items: Iterable[Any]) -> Self:
        """Add items at the end."""
        for item in list(items):
            self.append(item)
        return self

    def insert(self, index: int, item: Any) -> Self:
        """Add an item before `index`."""
        _add(self, [item])
        *items, added = _values(self)
        items.insert(index, added)
        _renumber(self, items)
        return self

    def pop(self, key: int | slice = -1) -> Any:
        """Remove an item and return it."""
        item = self[key]
        del self[key]
        return item


class Sequential(_List):
    """Layers that are applied in order. One dict of layers, in place of the layers, gives them names."""

    def __init__(self, *layers: Any) -> None:
        super().__init__()
        if len(layers) == 1 and isinstance(layers[0], Mapping):
            for name, layer in layers[0].items():
                self.add_module(name, layer)
        else:
            _add(self, layers)

    def __add__(self, other: Iterable[Any]) -> Sequential:
        return Sequential(*self, *other)

    def __getitem__(self, index: Any) -> Any:
        if not isinstance(index, slice):
            return vars(self)[_name_at(self, index)]
        part = _empty_like(self)
        _items(part).update(list(_items(self).items())[index])
        return part

    def forward(self, input: Any) -> Any:
        for layer in self:
            input = layer(input)
        return input


class ModuleList(_List):
    """A list of submodules."""

    def __init__(self, modules: Iterable[Module] | None = None) -> None:
        super().__init__()
        if modules is not None:
            self.extend(modules)

    def extend(self, items: Iterable[Any]) -> Self:
        """Add modules at the end."""
        _add(self, items)
        return self


class ParameterList(_List):
    """A list of parameters. A plain tensor that is added becomes one."""

    __item_kind__ = PARAMETER

    def __init__(self, values: Iterable[ag.Tensor] | None = None) -> None:
        super().__init__()
        if values is not None:
            self.extend(values)


class _Dict(_Container):
    """The methods of a dict, over members that are attributes too."""

    def __getitem__(self, key: str) -> Any:
        return _items(self)[key]

    def __setitem__(self, key: str, item: Any) -> None:
        _set(self, key, item)

    def __delitem__(self, key: str) -> None:
        del _items(self)[key]

    def __iter__(self) -> Iterator[str]:
        return iter(_items(self))

    def keys(self) -> Iterable[str]:
        """The names."""
        return _items(self).keys()

    def values(self) -> Iterable[Any]:
        """The items."""
        return _items(self).values()

    def items(self) -> Iterable[tuple[str, Any]]:
        """Each name with its item."""
        return _items(self).items()

    def pop(self, key: str) -> Any:
        """Remove an item and return it."""
        return _items(self).pop(key)

    def clear(self) -> None:
        """Remove every item."""
        _items(self).clear()

    def update(self, items: Any) -> None:
        """Add the items of a dict, or of (name, item) pairs."""
        for key, item in dict(items).items():
            self[key] = item


class ModuleDict(_Dict):
    """Submodules by name, in the order in which they were added."""

    def __init__(self, modules: Any = None) -> None:
        super().__init__()
        self.update(modules or ())


class ParameterDict(_Dict):
    """Parameters by name. Those of a plain dict are added in the order of their names, as in PyTorch."""

    __item_kind__ = PARAMETER

    def __init__(self, parameters: Any = None) -> None:
        super().__init__()
        self.update(parameters or ())

    def update(self, items: Any) -> None:
        """Add the parameters of a dict, or of (name, parameter) pairs."""
        super().update({key: items[key] for key in sorted(items)} if type(items) is dict else items)

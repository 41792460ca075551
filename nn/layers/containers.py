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
    _item_kind = MODULE

    def _items(self) -> Registered:
        return Registered(self, self._item_kind)

    def _values(self) -> list[Any]:
        attributes, item_kind = vars(self), self._item_kind
        return [attributes[name] for name, kind in self._member_kinds.items() if kind == item_kind]

    def _set(self, name: str, item: Any) -> None:
        if self._item_kind == MODULE:
            self.add_module(name, item)
        else:
            self.register_parameter(name, Parameter(item) if type(item) is ag.Tensor else item)

    def __len__(self) -> int:
        return len(self._items())

    def extra_repr(self) -> str:
        """A line for each parameter."""
        held = self.named_parameters(recurse=False)
        return "\n".join(f"({name}): Parameter of shape {tuple(value.shape)}" for name, value in held)


class _List(_Container):
    """The methods of a list, over members that are named by their positions."""

    def _name_at(self, index: int) -> str:
        names, index = list(self._items()), operator.index(index)
        if not -len(names) <= index < len(names):
            raise IndexError(f"index {index} is out of range for a {type(self).__name__} of {len(names)}")
        return names[index]

    def _renumber(self, items: list[Any]) -> None:
        self._items().clear()
        self.extend(items)

    def _like(self, items: Iterable[Any]) -> Any:
        return (ModuleList if self._item_kind == MODULE else ParameterList)(items)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return self._like(self._values()[index])
        # Looking up by name keeps `for i in range(n): layers[i]` linear.
        if type(index) is int and self._member_kinds.get(str(index)) == self._item_kind:
            return vars(self)[str(index)]
        return vars(self)[self._name_at(index)]

    def __setitem__(self, index: int, item: Any) -> None:
        self._set(self._name_at(index), item)

    def __delitem__(self, index: int | slice) -> None:
        items = self._values()
        del items[index]
        self._renumber(items)

    def __iter__(self) -> Iterator[Any]:
        return iter(self._values())

    def __add__(self, other: Iterable[Any]) -> Any:
        return self._like([*self, *other])

    def __iadd__(self, other: Iterable[Any]) -> Self:
        return self.extend(other)

    def append(self, item: Any) -> Self:
        """Add an item at the end."""
        return self.extend([item])

    def extend(self, items: Iterable[Any]) -> Self:
        """Add items at the end."""
        position = len(self)
        for item in list(items):
            while str(position) in self._member_kinds:  # a slice of a Sequential keeps its names
                position += 1
            self._set(str(position), item)
        return self

    def insert(self, index: int, item: Any) -> Self:
        """Add an item before `index`."""
        *items, added = self.append(item)._values()
        items.insert(index, added)
        self._renumber(items)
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
            self.extend(layers)

    def _like(self, items: Iterable[Any]) -> Sequential:
        return Sequential(*items)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return Sequential(dict(list(self._items().items())[index]))
        return vars(self)[self._name_at(index)]

    def forward(self, input: Any) -> Any:
        for layer in self._values():
            input = layer(input)
        return input


class ModuleList(_List):
    """A list of submodules."""

    def __init__(self, modules: Iterable[Module] | None = None) -> None:
        super().__init__()
        self.extend(() if modules is None else modules)


class ParameterList(_List):
    """A list of parameters. A plain tensor that is added becomes one."""

    _item_kind = PARAMETER

    def __init__(self, values: Iterable[ag.Tensor] | None = None) -> None:
        super().__init__()
        self.extend(() if values is None else values)


class _Dict(_Container):
    """The methods of a dict, over members that are attributes too."""

    def __getitem__(self, key: str) -> Any:
        return self._items()[key]

    def __setitem__(self, key: str, item: Any) -> None:
        self._set(key, item)

    def __delitem__(self, key: str) -> None:
        del self._items()[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._items())

    def keys(self) -> Iterable[str]:
        """The names."""
        return self._items().keys()

    def values(self) -> Iterable[Any]:
        """The items."""
        return self._items().values()

    def items(self) -> Iterable[tuple[str, Any]]:
        """Each name with its item."""
        return self._items().items()

    def pop(self, key: str) -> Any:
        """Remove an item and return it."""
        return self._items().pop(key)

    def clear(self) -> None:
        """Remove every item."""
        self._items().clear()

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

    _item_kind = PARAMETER

    def __init__(self, parameters: Any = None) -> None:
        super().__init__()
        self.update(parameters or ())

    def update(self, items: Any) -> None:
        """Add the parameters of a dict, or of (name, parameter) pairs."""
        super().update({key: items[key] for key in sorted(items)} if type(items) is dict else items)

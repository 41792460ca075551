"""A model's call with its tensors laid out in a row, as ONNX has them, and which of their sizes are free."""

from __future__ import annotations

import dataclasses
import inspect
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, ClassVar

import numpy as np

from autograd._tensor import Tensor
from autograd.core import array_of, as_tensor, trees, wrap
from autograd.onnx.errors import ExportError

Labels = dict[str, dict[int, Any]]  # for an input or output, a name or a `Dim` for each free dimension


@dataclasses.dataclass(frozen=True)
class Dim:
    """A free size, for `dynamic_shapes`. `Dim.AUTO` and `DYNAMIC` have no name, and `STATIC` is fixed."""

    name: str
    min: int | None = None
    max: int | None = None

    AUTO: ClassVar[Dim]
    DYNAMIC: ClassVar[Dim]
    STATIC: ClassVar[None] = None


Dim.AUTO = Dim.DYNAMIC = Dim("")


@dataclasses.dataclass(eq=False)
class Axis:
    """A free size, and the (input, dimension) pairs that have it."""

    name: str
    places: list[tuple[int, int]]
    example: int
    least: int = 0
    most: float = math.inf
    is_narrowed: bool = False  # `least` was raised, since the call treats size 1 apart

    @property
    def usual(self) -> int:
        """The size from which probes start. Not 1, which broadcasts and can be squeezed away."""
        return max(self.example, 2)


class Call:
    """`model(*args, **kwargs)` as a function from tensors to a list of tensors."""

    def __init__(
        self, model: Callable[..., Any], args: Any, kwargs: dict[str, Any] | None, input_names: Sequence[str]
    ) -> None:
        args, kwargs = args if isinstance(args, tuple) else (args,), dict(kwargs or {})
        parameters = _parameters(model)
        if (
            args
            and isinstance(args[-1], dict)
            and not kwargs
            and args[-1].keys() <= set(parameters[len(args) - 1 :])
        ):
            args, kwargs = args[:-1], args[-1]  # PyTorch's older way to pass them
        parameters += [f"input_{i}" for i in range(len(parameters), len(args))]
        self.model, self.given = model, (args, kwargs)
        self.arguments = dict(zip(parameters, args, strict=False)) | kwargs
        found = [pair for name, value in self.arguments.items() for pair in _named_tensors(name, value)]
        names = [*input_names, *[name for name, _ in found[len(input_names) :]]]
        if len(set(names)) != len(found) or len(names) != len(found):
            raise ValueError(f"the {len(found)} tensors among the arguments need one name each, not {names}")
        self.examples = {
            name: wrap(np.array(array_of(as_tensor(x)))) for name, (_, x) in zip(names, found, strict=True)
        }

    def __call__(self, *tensors: Tensor) -> list[Tensor]:
        remaining = iter(tensors)
        args, kwargs = trees.map_leaves(lambda x: next(remaining) if _is_tensor(x) else x, self.given)
        return list(_results(self.model(*args, **kwargs)))

    def free_dims(self, dynamic_axes: Mapping[str, Any] | None, dynamic_shapes: Any) -> Labels:
        """Both of PyTorch's ways to name the free dimensions, as one."""
        labels = {
            name: dict(dims) if isinstance(dims, Mapping) else dict.fromkeys(dims, "")
            for name, dims in (dynamic_axes or {}).items()
        }
        if not isinstance(dynamic_shapes, Mapping):
            dynamic_shapes = dict(zip(self.arguments, dynamic_shapes or (), strict=False))
        if unknown := sorted(dynamic_shapes.keys() - self.arguments.keys()):
            raise ValueError(f"dynamic_shapes names {unknown}, but the arguments are {list(self.arguments)}")
        found = [
            dims
            for name, value in self.arguments.items()
            for dims in _dims_in(value, dynamic_shapes.get(name))
        ]
        return labels | {name: dims for name, dims in zip(self.examples, found, strict=True) if dims}

    def axes(self, labels: Labels) -> list[Axis]:
        """The free sizes of the inputs. Dimensions with the same name share one."""
        axes: dict[str, Axis] = {}
        for i, (name, x) in enumerate(self.examples.items()):
            for dim, label in labels.get(name, {}).items():
                if not -x.ndim <= dim < x.ndim or not x.shape[dim]:
                    raise ValueError(
                        f"{name} of shape {x.shape} has no dimension {dim} with elements to leave free"
                    )
                free = label if isinstance(label, Dim) else Dim(label)
                title, most = (
                    free.name or f"{name}_{dim % x.ndim}",
                    math.inf if free.max is None else free.max,
                )
                axis = axes.setdefault(title, Axis(title, [], x.shape[dim], free.min or 0, most))
                if not axis.least <= x.shape[dim] == axis.example <= axis.most:
                    raise ValueError(
                        f"{title} cannot be {x.shape[dim]} in {name}: it has another size or range"
                    )
                axis.places.append((i, dim % x.ndim))
        return list(axes.values())


def _parameters(model: Callable[..., Any]) -> list[str]:
    parameters = inspect.signature(getattr(model, "forward", model)).parameters.values()
    return [x.name for x in parameters if x.kind not in (x.VAR_POSITIONAL, x.VAR_KEYWORD)]


def _is_tensor(x: Any) -> bool:
    return isinstance(x, Tensor | np.ndarray)


def _members(tree: Any) -> Iterator[tuple[Any, Any]]:
    return (
        iter(tree.items())
        if isinstance(tree, dict)
        else enumerate(tree if isinstance(tree, tuple | list) else ())
    )


def _named_tensors(name: str, tree: Any) -> Iterator[tuple[str, Any]]:
    if _is_tensor(tree):
        yield name, tree
    for key, member in _members(tree):
        yield from _named_tensors(f"{name}_{key}", member)


def _dims_in(tree: Any, shapes: Any) -> Iterator[dict[int, Any]]:
    given = dict(_members(shapes))
    if _is_tensor(tree):
        yield {dim: label for dim, label in given.items() if isinstance(label, str | Dim)}
    for key, member in _members(tree):
        yield from _dims_in(member, given.get(key))


def _results(result: Any) -> Iterator[Tensor]:
    for leaf in trees.leaves(result):
        if isinstance(leaf, Tensor):
            yield leaf
        elif dataclasses.is_dataclass(leaf):
            yield from _results([getattr(leaf, field.name) for field in dataclasses.fields(leaf)])
        elif isinstance(leaf, int | float):
            yield as_tensor(leaf)
        elif leaf is not None:
            raise ExportError(f"an ONNX model gives tensors, and this call returns a {type(leaf).__name__}")

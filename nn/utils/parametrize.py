"""Computing a module's tensor from others each time that it is read, as in `torch.nn.utils.parametrize`.

The module gets a subclass of its class in which the name is a property. What is trained moves to
`module.parametrizations[name]`, beside the modules that compute the tensor from it.
"""

from __future__ import annotations

import contextlib
import contextvars
import functools
from collections.abc import Iterator, Sequence
from typing import Any, TypeVar

import autograd as ag
from autograd import Tensor
from nn.layers.containers import ModuleDict, ModuleList
from nn.members import BUFFER, PARAMETER, TENSORS, register
from nn.module import Module
from nn.parameter import Parameter

__all__ = [
    "ParametrizationList", "cached", "is_parametrized", "register_parametrization", "remove_parametrizations",
    "type_before_parametrizations",
]  # fmt: skip

_M = TypeVar("_M", bound=Module)
_cache: contextvars.ContextVar[dict[tuple[int, str], Any] | None] = contextvars.ContextVar(
    "cache", default=None
)


class ParametrizationList(ModuleList):
    """The modules that compute one tensor, in turn, from `original`, or from `original0`, `original1`..."""

    def __init__(self, modules: Sequence[Module], original: Tensor, unsafe: bool = False) -> None:
        super().__init__(modules)
        self.unsafe, before = unsafe, (original.shape, original.dtype)
        start = self.__inverse(original, skipping=True)
        self.is_tensor = isinstance(start, Tensor)
        self.ntensors = 1 if self.is_tensor else len(start)
        for name, values in zip(self.__names(), [start] if self.is_tensor else start, strict=True):
            is_trained = isinstance(original, Parameter)
            kept = Parameter(values, original.requires_grad) if is_trained else values.detach()
            register(self, name, kept, PARAMETER if is_trained else BUFFER)
        if not unsafe:
            _check_same(self(), *before)
        if self.is_tensor:  # it stays the same object, which an optimizer may hold
            original.data = start
            vars(self)["original"] = original

    def __names(self) -> list[str]:
        return ["original"] if self.is_tensor else [f"original{i}" for i in range(self.ntensors)]

    @ag.no_grad()
    def __inverse(self, value: Any, skipping: bool) -> Any:
        for step in reversed(self):
            if not skipping and not hasattr(step, "right_inverse"):
                raise RuntimeError(f"{type(step).__name__} has no right_inverse, so nothing can be assigned")
            with contextlib.suppress(*[NotImplementedError] * skipping):
                value = step.right_inverse(value) if hasattr(step, "right_inverse") else value
        return value

    def right_inverse(self, value: Tensor) -> None:
        """Set the originals so that they give `value`, or the nearest that they can."""
        start = self.__inverse(value, skipping=False)
        for name, values in zip(self.__names(), [start] if self.is_tensor else start, strict=True):
            if values.dtype != getattr(self, name).dtype:
                raise ValueError(
                    f"{name} is {getattr(self, name).dtype}, and cannot be set to {values.dtype}"
                )
            getattr(self, name).data = values

    def forward(self) -> Tensor:
        first, *rest = self
        tensor = first(*[getattr(self, name) for name in self.__names()])
        return functools.reduce(lambda x, step: step(x), rest, tensor)


def _check_same(result: Any, shape: tuple[int, ...], dtype: Any) -> None:
    got = f"{result.dtype} {result.shape}" if isinstance(result, Tensor) else type(result).__name__
    if got != (wanted := f"{dtype} {shape}"):
        raise ValueError(f"a parametrization made {got} of {wanted}: if you mean that, pass unsafe=True")


def _read(name: str, module: Any) -> Tensor:
    cache = _cache.get()
    if cache is None:
        return module.parametrizations[name]()
    if (id(module), name) not in cache:
        cache[id(module), name] = module.parametrizations[name](), module  # which keeps its id its own
    return cache[id(module), name][0]


def _write(name: str, module: Any, value: Tensor) -> None:
    module.parametrizations[name].right_inverse(value)


@functools.cache
def _class_with(base: type, names: tuple[str, ...]) -> type:
    members = {
        name: property(functools.partial(_read, name), functools.partial(_write, name)) for name in names
    }

    def __reduce_ex__(module: Any, protocol: int) -> tuple[Any, ...]:
        return blank_parametrized, (base, names), module.__getstate__()

    more = {"__module__": __name__, "__plain__": base, "__reduce_ex__": __reduce_ex__}
    return type(base)(f"Parametrized{base.__name__}", (base,), members | more) if names else base  # type: ignore[misc]


def blank_parametrized(base: type, names: tuple[str, ...]) -> Module:
    """A parametrized module with nothing in it yet. Pickles name this function: it must not move."""
    return Module.__new__(_class_with(base, names))


def type_before_parametrizations(module: Module) -> type:
    """The module's own class."""
    return vars(type(module)).get("__plain__", type(module))


def is_parametrized(module: Module, tensor_name: str | None = None) -> bool:
    """Whether this tensor of the module, or any, is computed."""
    lists = getattr(module, "parametrizations", None)
    return isinstance(lists, ModuleDict) and (len(lists) > 0 if tensor_name is None else tensor_name in lists)


def register_parametrization(
    module: _M, tensor_name: str, parametrization: Module, *, unsafe: bool = False
) -> _M:
    """From now on the module's tensor is `parametrization(what it was)`.

    If that has a `right_inverse`, the tensor keeps its value, and can be assigned to. With `unsafe`, its
    shape and dtype may change.
    """
    parametrization.train(module.training)
    if is_parametrized(module, tensor_name):
        if not unsafe:
            now = getattr(module, tensor_name)
            _check_same(parametrization(now), now.shape, now.dtype)
        module.parametrizations[tensor_name].append(parametrization)
        return module
    if module.__kinds__.get(tensor_name) not in TENSORS or getattr(module, tensor_name) is None:
        raise ValueError(f"{type(module).__name__} has no parameter or buffer {tensor_name!r}")
    steps = ParametrizationList([parametrization], getattr(module, tensor_name), unsafe)
    delattr(module, tensor_name)
    if not is_parametrized(module):
        module.parametrizations = ModuleDict()
    module.parametrizations[tensor_name] = steps
    module.__class__ = _class_with(type_before_parametrizations(module), tuple(module.parametrizations))
    return module


def remove_parametrizations(module: _M, tensor_name: str, leave_parametrized: bool = True) -> _M:
    """Make the tensor a plain one again: with its computed values, or else with those of its original."""
    if not is_parametrized(module, tensor_name):
        raise ValueError(f"{type(module).__name__} has no parametrization of {tensor_name!r}")
    steps = module.parametrizations[tensor_name]
    if not (steps.is_tensor or leave_parametrized):
        raise ValueError(f"{tensor_name} has several originals, so it must be left parametrized")
    tensor = steps.original if steps.is_tensor else steps.original0
    if leave_parametrized:
        values = steps().detach().clone()
        if not steps.is_tensor:
            tensor = Parameter(values, tensor.requires_grad) if isinstance(tensor, Parameter) else values
        tensor.data = values
    del module.parametrizations[tensor_name]
    module.__class__ = _class_with(type_before_parametrizations(module), tuple(module.parametrizations))
    if not module.parametrizations:
        del module.parametrizations
    register(module, tensor_name, tensor, PARAMETER if isinstance(tensor, Parameter) else BUFFER)
    return module


@contextlib.contextmanager
def cached() -> Iterator[None]:
    """In this block each parametrized tensor is computed once, however often it is read."""
    token = _cache.set({} if _cache.get() is None else _cache.get())
    try:
        yield
    finally:
        _cache.reset(token)

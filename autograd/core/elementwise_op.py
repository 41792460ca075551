"""Elementwise ops, which also work on `Value`s."""

from __future__ import annotations

import functools
from collections.abc import Callable, Hashable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from autograd.core.op import Kind, Op
from autograd.core.tensor_base import NUMBERS, TensorBase, ValueBase, classes

if TYPE_CHECKING:
    from autograd.core.value_op import ValueOp

_MOST_LOWERED = 64  # for one record; a setting that changes with each call is not worth tracing


def are_scalars(inputs: Sequence[Any]) -> bool:
    """Whether there is a `Value` among the inputs, and nothing but numbers and None beside it."""
    has_value = False
    for x in inputs:
        if isinstance(x, ValueBase):
            has_value = True
        elif not (x is None or isinstance(x, NUMBERS)):
            return False
    return has_value


class Elementwise(Op):
    """An op whose inputs broadcast, and whose every output element depends on those elements alone."""

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        self._on_values: dict[Hashable, ValueOp] = {}

    def apply(self, *inputs: Any, **settings: Any) -> Any:
        """As for any op, but `Value`s and numbers alone give a `Value` (or a bool)."""
        if isinstance(inputs[0], TensorBase) or not are_scalars(inputs):
            return Op.apply(self, *inputs, **settings)
        return self.on_values([x is not None for x in inputs], settings).apply(*inputs)

    def on_values(self, present: Sequence[bool] = (), settings: dict[str, Any] | None = None) -> ValueOp:
        """This op on `Value`s. By default every input is present, and there are no settings."""
        key: tuple[Any, ...] = tuple(present) or (True,) * len(self.inputs)
        present, settings = key, settings or {}
        for name, x in settings.items():
            key += name, x if type(x) is float and x else (type(x), repr(x), x)  # 0.0 is not -0.0
        try:
            return self._on_values[key]
        except TypeError:  # a setting has no hash, so it may change
            lower = False
        except KeyError:
            lower = len(self._on_values) < _MOST_LOWERED
        from autograd.core.value_op import ValueOp  # which work on tensors alone never needs

        value_op = ValueOp(self, present, settings, lower and self.generated)
        if lower:
            self._on_values[key] = value_op
        return value_op


def elementwise(
    name: str, reference: Callable[..., Any], *rules: Callable[..., Any] | None, **options: Any
) -> Elementwise:
    """An elementwise op, with generated kernels. Like a ufunc, `reference` broadcasts and takes numbers too.

    A ufunc's inputs are named `x` and `y`. With no rules the op has no gradient, like a comparison. The rules
    also run on `Value`s, whose comparisons give a Python bool: they must not use `~`.
    """
    if isinstance(reference, np.ufunc):
        options.setdefault("inputs", ("x", "y")[: reference.nin])
    return Elementwise(name, reference, *rules, kind=Kind.ELEMENTWISE, **{"generated": True} | options)


class ValueMethod:
    """A method of `Value` that applies a record. Its first use puts the record's own function in its place.

    Args:
        record: an op without settings.
        reflected: the `Value` is the op's last input.
        like: the public function whose name, signature and docstring the method takes.
    """

    def __init__(
        self, record: Elementwise, reflected: bool = False, like: Callable[..., Any] | None = None
    ) -> None:
        self.record, self.reflected, self.like = record, reflected, like

    def __get__(self, value: object, cls: type) -> Callable[..., Any]:
        op = self.record.on_values()
        function = op.reflected if self.reflected else op.apply
        if self.like:
            function = functools.update_wrapper(function, self.like)
        for owner in cls.__mro__:
            for name in [name for name, member in vars(owner).items() if member is self]:
                function.__module__, function.__qualname__ = classes.value.__module__, f"Value.{name}"
                setattr(owner, name, function)
        return function.__get__(value, cls)

"""`Value`: one float with a gradient, in the same graph as tensors."""

from __future__ import annotations

from typing import Any

from autograd import gradients, numpy_protocols, ops
from autograd.core.elementwise_op import Elementwise, ValueMethod
from autograd.core.modes import state
from autograd.core.node import next_number
from autograd.core.tensor_base import NUMBERS, ValueBase, classes
from autograd.functions.elementwise_methods import ValueMethods
from autograd.kernels.runtime.taping import current_tape, tapes


def _operators(op: Elementwise) -> tuple[ValueMethod, ValueMethod]:
    """The methods for `value <op> other` and for `other <op> value`."""
    return ValueMethod(op), ValueMethod(op, reflected=True)


class Value(ValueBase, ValueMethods):
    """A scalar that remembers how it was computed.

    `data` and `grad` are floats, and both can be assigned. After `backward()` a leaf has added the gradient
    to its `grad`, and every other `Value` on the way holds the gradient of that pass. Beside a `Tensor`, it
    acts as a 0-d tensor. It gives inf and NaN as tensors do, where Python's floats would raise.

    >>> a, b = Value(2.0), Value(-3.0)
    >>> (a * b + a).backward()
    >>> a.grad, b.grad
    (-2.0, 2.0)
    """

    __slots__ = ()

    def __init__(self, data: Any, name: str | None = None, requires_grad: bool = True) -> None:
        if type(data) is not float:
            if isinstance(data, (str, bytes)):
                raise TypeError(f"a Value holds a number, not {type(data).__name__}")
            data = tape.values.number_for(self, data) if tapes and (tape := current_tape()) else float(data)
        self.data, self.grad, self.name = data, 0.0, name
        self.value_op = None
        self.number = next_number() if requires_grad else 0
        self.passed, self.listeners = False, ()

    @property
    def requires_grad(self) -> bool:
        """False for the result of `detach()`, or of an op under `no_grad`."""
        return self.number != 0

    @property
    def is_leaf(self) -> bool:
        """Whether it is not the result of a tracked op."""
        return self.op is None

    def backward(
        self, gradient: Any = None, retain_graph: bool | None = None, create_graph: bool = False
    ) -> None:
        """Fill in `grad` for all that this was computed from. A graph of `Value`s is always retained."""
        gradients.backward(self, gradient, retain_graph, create_graph)

    def detach(self) -> Value:
        """The same number, outside the graph."""
        return Value(self.data, self.name, requires_grad=False)

    def item(self) -> float:
        """The number."""
        return self.data

    __add__ = __radd__ = ValueMethod(ops.add)
    __mul__ = __rmul__ = ValueMethod(ops.mul)
    __sub__, __rsub__ = _operators(ops.sub)
    __truediv__, __rtruediv__ = _operators(ops.div)
    __floordiv__, __rfloordiv__ = _operators(ops.floor_divide)
    __mod__, __rmod__ = _operators(ops.remainder)
    __pow__, __rpow__ = _operators(ops.pow)
    __neg__, __abs__ = ValueMethod(ops.neg), ValueMethod(ops.abs)

    def __pos__(self) -> Value:
        return self

    def __lt__(self, other: Any) -> Any:
        return self.data < _number(other)

    def __le__(self, other: Any) -> Any:
        return self.data <= _number(other)

    def __gt__(self, other: Any) -> Any:
        return self.data > _number(other)

    def __ge__(self, other: Any) -> Any:
        return self.data >= _number(other)

    def __eq__(self, other: Any) -> Any:
        return self.data == _number(other)

    def __ne__(self, other: Any) -> Any:
        return self.data != _number(other)

    __hash__ = object.__hash__

    def __bool__(self) -> bool:
        return bool(self.data)

    def __float__(self) -> float:
        if self.number and state.grad_enabled and not self.passed:
            raise RuntimeError(
                "float() of a Value would cut it off from its graph: use its own methods, or .item()"
            )
        return float(self.data)

    def __format__(self, spec: str) -> str:
        return format(self.data, spec) if spec else repr(self)

    def __repr__(self) -> str:
        name = "" if self.name is None else f", name={self.name!r}"
        return f"Value(data={self.data}, grad={self.grad}{name})"

    def __reduce__(self) -> tuple[Any, ...]:
        if self.op is not None:
            raise RuntimeError("only a leaf Value can be copied or pickled: detach() this one first")
        return Value, (self.data, self.name, self.requires_grad), (None, {"grad": self.grad})

    __array_ufunc__ = numpy_protocols.array_ufunc


def _number(x: Any) -> Any:
    if isinstance(x, Value):
        return x.data
    return float(x) if x.__class__ not in (float, int) and isinstance(x, NUMBERS) else x


classes.value = Value

"""`Value`: one float with a gradient, in the same graph as tensors."""

from __future__ import annotations

from typing import Any

from autograd import gradients, numpy_protocols, ops
from autograd.core.modes import state
from autograd.core.node import next_number
from autograd.core.primitives import add, mul
from autograd.core.tensor_base import NUMBERS, ValueBase, classes
from autograd.functions import elementwise as functions

_new = object.__new__


class Value(ValueBase):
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
        if isinstance(data, (str, bytes)):
            raise TypeError(f"a Value holds a number, not {type(data).__name__}")
        self.data, self.grad, self.name = float(data), 0.0, name
        self.op, self.parents, self.saved = None, (), {}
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

    # + and * are most of the ops in a scalar model, so they are written out. The rest come from the op table.

    def __add__(self, other: Any) -> Any:
        if type(other) is Value and self.number and other.number:
            y, parent = other.data, other
        elif type(other) in (float, int) and self.number:
            y, parent = other, None
        else:
            return add.apply(self, other)
        if state.observers or not state.grad_enabled:
            return add.apply(self, other)
        out = _new(Value)
        out.data, out.grad, out.name = self.data + y, 0.0, None
        out.op, out.parents, out.saved = add, (self, parent), {"x": self.data, "y": y}
        out.number, out.passed, out.listeners = next_number(), False, ()
        return out

    def __mul__(self, other: Any) -> Any:
        if type(other) is Value and self.number and other.number:
            y, parent = other.data, other
        elif type(other) in (float, int) and self.number:
            y, parent = other, None
        else:
            return mul.apply(self, other)
        if state.observers or not state.grad_enabled:
            return mul.apply(self, other)
        out = _new(Value)
        out.data, out.grad, out.name = self.data * y, 0.0, None
        out.op, out.parents, out.saved = mul, (self, parent), {"x": self.data, "y": y}
        out.number, out.passed, out.listeners = next_number(), False, ()
        return out

    __radd__, __rmul__ = __add__, __mul__

    def __sub__(self, other: Any) -> Any:
        return ops.sub.apply(self, other)

    def __rsub__(self, other: Any) -> Any:
        return ops.sub.apply(other, self)

    def __truediv__(self, other: Any) -> Any:
        return ops.div.apply(self, other)

    def __rtruediv__(self, other: Any) -> Any:
        return ops.div.apply(other, self)

    def __floordiv__(self, other: Any) -> Any:
        return functions.div(self, other, rounding_mode="floor")

    def __rfloordiv__(self, other: Any) -> Any:
        return functions.div(other, self, rounding_mode="floor")

    def __mod__(self, other: Any) -> Any:
        return functions.remainder(self, other)

    def __rmod__(self, other: Any) -> Any:
        return functions.remainder(other, self)

    def __pow__(self, other: Any) -> Any:
        return functions.pow(self, other)

    def __rpow__(self, other: Any) -> Any:
        return functions.pow(other, self)

    def __neg__(self) -> Any:
        return ops.neg.apply(self)

    def __pos__(self) -> Value:
        return self

    def __abs__(self) -> Any:
        return functions.abs(self)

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

    abs = functions.abs
    acos = functions.acos
    add = functions.add
    asin = functions.asin
    atan = functions.atan
    atan2 = functions.atan2
    ceil = functions.ceil
    clamp = functions.clamp
    cos = functions.cos
    cosh = functions.cosh
    div = functions.div
    erf = functions.erf
    exp = functions.exp
    expm1 = functions.expm1
    floor = functions.floor
    isfinite = functions.isfinite
    isinf = functions.isinf
    isnan = functions.isnan
    lerp = functions.lerp
    log = functions.log
    log1p = functions.log1p
    log2 = functions.log2
    logaddexp = functions.logaddexp
    maximum = functions.maximum
    minimum = functions.minimum
    mul = functions.mul
    nan_to_num = functions.nan_to_num
    neg = functions.neg
    pow = functions.pow
    reciprocal = functions.reciprocal
    relu = functions.relu
    remainder = functions.remainder
    round = functions.round
    rsqrt = functions.rsqrt
    sigmoid = functions.sigmoid
    sign = functions.sign
    sin = functions.sin
    sinh = functions.sinh
    sqrt = functions.sqrt
    square = functions.square
    sub = functions.sub
    tan = functions.tan
    tanh = functions.tanh


def _number(x: Any) -> Any:
    return (
        x.data if isinstance(x, Value) else float(x) if isinstance(x, NUMBERS) and type(x) is not int else x
    )


classes.value = Value

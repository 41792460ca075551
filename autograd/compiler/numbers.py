"""Numbers that change from call to call, such as a learning rate, and so must not be built into a program."""

from __future__ import annotations

import math
import operator
import types
from collections.abc import Callable
from typing import Any

import numpy as np

from autograd.compiler.script import Script
from autograd.kernels.dispatch import Dispatcher
from autograd.kernels.runtime.taping import current_tape

NUMBER_TYPES = float, int, np.float64


def _as_array(number: Any, *, dtype: np.dtype) -> np.ndarray:
    return np.array(number, dtype) if type(number) is float else number.astype(dtype)


_array_of = Dispatcher(_as_array)


def plain(x: Any) -> Any:
    """A number in place of its stand-in. Anything else stays."""
    return x.value if type(x) is Varying else x


def _applied(function: Callable[..., Any], *operands: Any) -> Any:
    """`function(*operands)`, which a replay computes again. A result that is no number becomes a guard."""
    result = function(*map(plain, operands))
    first = next((x for x in operands if type(x) is Varying and x.is_live()), None)
    if first is None:
        return result
    script = first.script
    names = [
        x.name if type(x) is Varying and x.script is script else script.constant(plain(x)) for x in operands
    ]
    call = f"{script.constant(function)}({', '.join(names)})"
    if type(result) not in NUMBER_TYPES or function in (float, operator.index, hash):
        script.require(f"{call} == {script.constant(result)}", f"what was read of {first.path} is the same")
        return result
    return Varying(script, script.variable(call, result), first.path)


def _operator(function: Callable[..., Any], reflected: bool = False) -> Callable[..., Any]:
    def apply(*operands: Any) -> Any:
        if any(isinstance(x, (np.ndarray, list, tuple, str)) for x in operands):
            operands = tuple(x.pinned() if type(x) is Varying else x for x in operands)
        elif not all(isinstance(x, (float, int, np.number)) for x in operands):
            return NotImplemented  # a tensor takes its turn
        return _applied(function, *(operands[::-1] if reflected else operands))

    return apply


class Varying:
    """Stands for a number while a call is traced. Arithmetic on it is noted, and a decision becomes a guard.

    It is no subclass of float, whose value C could read unseen. But `isinstance` takes it for one.
    """

    __array_priority__ = 1  # NumPy's numbers leave an operator to us

    def __init__(self, script: Script, name: str, path: str) -> None:
        self.script, self.name, self.path, self.value = script, name, path, script.values[name]

    __class__ = property(lambda self: int if type(self.value) is int else float)  # type: ignore[assignment]

    def is_live(self) -> bool:
        """Whether the call is still being traced."""
        return bool(self.script.values)

    def pinned(self) -> Any:
        """The number itself. The program then holds only for this value."""
        if self.is_live():
            self.script.require(
                f"{self.name} == {self.script.constant(self.value)}", f"{self.path} is {self.value}"
            )
        return self.value

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        if not current_tape() or np.dtype(dtype or type(self.value)).kind != "f":
            return np.array(self.pinned(), dtype)
        return _array_of(self * 1.0, dtype=np.dtype(dtype))

    def __getattr__(self, name: str) -> Any:
        getattr(self.value, name)
        return getattr(self.pinned(), name)

    def __repr__(self) -> str:
        return repr(self.pinned())

    def __format__(self, spec: str) -> str:
        return format(self.pinned(), spec)

    def __float__(self) -> float:
        return float(self.pinned())

    def __int__(self) -> int:
        return int(self.pinned())

    def __index__(self) -> int:
        return operator.index(self.pinned())

    def __hash__(self) -> int:
        return hash(self.pinned())

    def __round__(self, *digits: int) -> Any:
        return _applied(round, self, *digits)

    def __bool__(self) -> bool:
        return bool(_applied(bool, self))

    __add__, __radd__ = _operator(operator.add), _operator(operator.add, True)
    __sub__, __rsub__ = _operator(operator.sub), _operator(operator.sub, True)
    __mul__, __rmul__ = _operator(operator.mul), _operator(operator.mul, True)
    __truediv__, __rtruediv__ = _operator(operator.truediv), _operator(operator.truediv, True)
    __floordiv__, __rfloordiv__ = _operator(operator.floordiv), _operator(operator.floordiv, True)
    __mod__, __rmod__ = _operator(operator.mod), _operator(operator.mod, True)
    __divmod__, __rdivmod__ = _operator(divmod), _operator(divmod, True)
    __pow__, __rpow__ = _operator(operator.pow), _operator(operator.pow, True)
    __and__, __rand__ = _operator(operator.and_), _operator(operator.and_, True)
    __or__, __ror__ = _operator(operator.or_), _operator(operator.or_, True)
    __xor__, __rxor__ = _operator(operator.xor), _operator(operator.xor, True)
    __lshift__, __rlshift__ = _operator(operator.lshift), _operator(operator.lshift, True)
    __rshift__, __rrshift__ = _operator(operator.rshift), _operator(operator.rshift, True)
    __neg__, __pos__, __abs__, __invert__ = map(_operator, (operator.neg, operator.pos, abs, operator.invert))
    __floor__, __ceil__, __trunc__ = map(_operator, (math.floor, math.ceil, math.trunc))
    __lt__, __le__, __gt__, __ge__ = map(_operator, (operator.lt, operator.le, operator.gt, operator.ge))
    __eq__, __ne__ = map(_operator, (operator.eq, operator.ne))  # type: ignore[assignment]


def _following(function: Callable[..., Any]) -> Callable[..., Any]:
    def follow(*operands: Any, **options: Any) -> Any:
        return function(*operands, **options) if options else _applied(function, *operands)

    return follow


# Takes the place of `math` in the user's globals during a trace, so that `math.cos(step / 100)` varies too.
varying_math = types.SimpleNamespace(
    **{name: _following(x) if callable(x) and name[0] != "_" else x for name, x in vars(math).items()}
)

"""Numbers that change from call to call, such as a learning rate, and so must not be built into a program.

While a call is traced, each has a stand-in. Arithmetic on it goes into the script, and a decision becomes a
guard. What `item()` gives is late: a replay knows it only after the run, when it is too late for a guard.
"""

from __future__ import annotations

import functools
import math
import operator
import types
import weakref
from collections.abc import Callable
from threading import get_ident
from typing import Any

import numpy as np

from autograd.compiler.refusal import Refusal
from autograd.compiler.script import Script
from autograd.core.tensor_base import TensorBase, ValueBase
from autograd.kernels.runtime.taping import refuse

NUMBER_TYPES = float, int, np.float64
_CANNOT_FAIL = operator.add, operator.sub, operator.mul, operator.neg, operator.pos, abs
_SIGNS: list[Callable[..., Any]] = [operator.neg, operator.pos, abs, operator.invert]
_ROUNDINGS: list[Callable[..., Any]] = [math.floor, math.ceil, math.trunc]


def _mapped(convert: Callable[[Varying], Any], x: Any) -> Any:
    """`x` with each stand-in converted, also inside containers. One that holds none stays the same object."""
    if type(x) is Varying:
        return convert(x)
    if type(x) is slice:
        return slice(*_mapped(convert, (x.start, x.stop, x.step)))
    if not (type(x) in (tuple, list, dict) or (isinstance(x, tuple) and hasattr(x, "_make"))):
        return x
    old = list(x.values() if type(x) is dict else x)
    new = [_mapped(convert, item) for item in old]
    if all(map(operator.is_, old, new)):
        return x
    return dict(zip(x, new, strict=True)) if type(x) is dict else getattr(x, "_make", type(x))(new)


def plain(x: Any) -> Any:
    """`x`, with numbers in the place of stand-ins."""
    return _mapped(operator.attrgetter("value"), x)


def pinned(x: Any) -> Any:
    """The same, for a use that cannot be followed. The program then holds only for these values."""
    return _mapped(Varying.pinned, x)


class Numbers:
    """The stand-ins of one trace."""

    def __init__(self, script: Script) -> None:
        self.script = script
        self.thread: int | None = get_ident()  # to other threads, and afterwards, they are plain numbers
        self.late_lines: list[str] = []
        self.values: Any = None  # which computes with the numbers of `Value`s
        self.pins: dict[Refusal, Any] = {}
        self._made: list[weakref.ref[Varying]] = []

    def read(self, expression: str, value: Any, path: str) -> Varying:
        """A stand-in for what an expression gives."""
        name, kind = self.script.variable(expression), type(value)
        self.script.require(f"type({name}) is {self.script.constant(kind)}", f"{path} is any {kind.__name__}")
        return self._new(name, value, path, is_late=False)

    def item(self, value: Any) -> Varying:
        """A stand-in for a tensor's element."""
        return self._new(self.script.new_name("item"), value, "item()", is_late=True)

    def late(self, name: str, value: Any, path: str) -> Varying:
        """A stand-in for a number that only the run computes."""
        return self._new(name, value, path, is_late=True)

    def applied(self, function: Callable[..., Any], operands: tuple[Any, ...], path: str) -> Any:
        """`function(*operands)`, which a replay computes again."""
        if (result := self.values.computed(function, operands)) is not NotImplemented:
            return result
        script, result = self.script, function(*plain(operands))
        is_late = any(type(x) is Varying and x.is_late for x in operands)
        if type(result) not in (*NUMBER_TYPES, bool, np.bool_) or (is_late and _may_fail(function, operands)):
            pinned(operands)
            return result
        names = [x.name if is_live(x) else script.constant(pinned(x)) for x in operands]
        call = script.call(function, *names)
        if is_late:
            self.late_lines.append(f"{(name := script.new_name('item'))} = {call}")
            return self._new(name, result, path, is_late)
        if type(result) not in NUMBER_TYPES:
            script.require(f"{call} is {script.constant(result)}", f"a test of {path} is {result}")
            return result
        if function is operator.pow:  # whose type depends on the values
            return self.read(call, result, f"a power of {path}")
        return self._new(script.variable(call), result, path, is_late)

    def pin(self, number: Varying) -> None:
        """Guard a number's value, and note the line that needs it."""
        self.script.require_value(number.name, number.value, f"{number.path} is {number.value}")
        cause = f"{number.path} keeps changing, and is needed as a size, a setting or a real float"
        self.pins[Refusal.here(cause, "use it only with operators and math, or as a tensor")] = number.value

    def alive(self) -> tuple[Varying, ...]:
        """The stand-ins that something still holds."""
        return tuple(x for reference in self._made if (x := reference()) is not None)

    def _new(self, name: str, value: Any, path: str, is_late: bool) -> Varying:
        number = Varying(self, name, value, path, is_late)
        self._made.append(weakref.ref(number))
        return number


def _may_fail(function: Callable[..., Any], operands: tuple[Any, ...]) -> bool:
    """A late error would come after effects that the plain call never reaches."""
    if function is operator.truediv:
        return type(operands[1]) is Varying and (operands[1].is_late or not operands[1])
    return function not in _CANNOT_FAIL


def is_live(x: Any) -> bool:
    """Whether this is a stand-in, and this thread is tracing its call."""
    return type(x) is Varying and x.numbers.thread == get_ident()


def _applied(function: Callable[..., Any], *operands: Any) -> Any:
    first = next(filter(is_live, operands), None)
    if first is None:
        return function(*[x.value if type(x) is Varying else x for x in operands])
    return first.numbers.applied(function, operands, first.path)


def _operator(function: Callable[..., Any], reflected: bool = False) -> Callable[..., Any]:
    def apply(*operands: Any) -> Any:
        if isinstance(operands[-1], (TensorBase, ValueBase)):
            return NotImplemented
        operands = operands[::-1] if reflected else operands
        if all(isinstance(x, (float, int, np.number, str, type(None))) for x in operands):
            return _applied(function, *operands)
        return function(*pinned(operands))

    return apply


class Varying:
    """Stands for a number. It is no subclass of float, whose value C could read unseen.

    But `isinstance` takes it for one.
    """

    __slots__ = ("__weakref__", "is_late", "name", "numbers", "path", "value")

    def __init__(self, numbers: Numbers, name: str, value: Any, path: str, is_late: bool) -> None:
        self.numbers, self.name, self.value, self.path, self.is_late = numbers, name, value, path, is_late

    __class__ = property(lambda self: int if type(self.value) is int else float)  # type: ignore[assignment]

    def pinned(self) -> Any:
        """The number itself. The program then holds only for this value."""
        if is_live(self) and self.path == "a Value":
            refuse("it needs a Value's number as a real float", "use only operators and math, or return it")
        elif is_live(self) and self.is_late:
            refuse("it computes with what item() gave", "compute with the tensor, or only return the number")
        elif is_live(self):
            self.numbers.pin(self)
        return self.value

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.pinned(), dtype)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any, **options: Any) -> Any:
        if method == "__call__" and not options and all(isinstance(x, (float, int)) for x in operands):
            return _applied(ufunc, *operands)
        return getattr(ufunc, method)(*pinned(operands), **pinned(options))

    def __getattr__(self, name: str) -> Any:
        getattr(self.value, name)  # asking for what is not there pins nothing
        return getattr(self.pinned(), name)

    def __deepcopy__(self, memo: dict[int, Any]) -> Varying:
        return self

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        return type(self.value), (self.pinned(),)

    def __repr__(self) -> str:
        return repr(self.pinned())

    def __str__(self) -> str:
        return str(self.pinned())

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
    __pow__, __rpow__ = _operator(operator.pow), _operator(operator.pow, True)
    __and__, __rand__ = _operator(operator.and_), _operator(operator.and_, True)
    __or__, __ror__ = _operator(operator.or_), _operator(operator.or_, True)
    __xor__, __rxor__ = _operator(operator.xor), _operator(operator.xor, True)
    __lshift__, __rlshift__ = _operator(operator.lshift), _operator(operator.lshift, True)
    __rshift__, __rrshift__ = _operator(operator.rshift), _operator(operator.rshift, True)
    __neg__, __pos__, __abs__, __invert__ = map(_operator, _SIGNS)
    __floor__, __ceil__, __trunc__ = map(_operator, _ROUNDINGS)
    __lt__, __le__, __gt__, __ge__ = map(_operator, (operator.lt, operator.le, operator.gt, operator.ge))
    __eq__, __ne__ = map(_operator, (operator.eq, operator.ne))  # type: ignore[assignment]

    def __divmod__(self, other: Any) -> tuple[Any, Any]:
        return self // other, self % other

    def __rdivmod__(self, other: Any) -> tuple[Any, Any]:
        return other // self, other % self


def _following(function: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(function)
    def follow(*operands: Any, **options: Any) -> Any:
        return function(*operands, **options) if options else _applied(function, *operands)

    return follow


_functions = {x: _following(x) for x in vars(math).values() if isinstance(x, types.BuiltinFunctionType)}
_math = types.ModuleType("math")
vars(_math).update(vars(math), **{x.__name__: follow for x, follow in _functions.items()})

# What takes the place of `math` or its functions, by id, so that `math.cos(step / 100)` varies too.
MATH_STAND_INS = {id(math): _math} | {id(x): follow for x, follow in _functions.items()}

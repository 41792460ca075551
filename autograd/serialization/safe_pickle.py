"""Reading a pickle that nobody vouches for.

A pickle is a program for a small stack machine. Python's own machine calls whatever the program names, and
allocates whatever it claims. This one calls only what `find` gives it, and its work is bounded by the
program's length.
"""

from __future__ import annotations

import _compat_pickle
import pickletools
import re
from collections import Counter, OrderedDict
from collections.abc import Callable
from typing import IO, Any

import numpy as np

DEEPEST_TUPLE = 100  # hashing one recurses in C, with no check of its own
_LEAST_ALLOWANCE = 1 << 22

_CONSTANTS = {"NONE": None, "NEWTRUE": True, "NEWFALSE": False}
_LITERALS = re.compile(r"(SHORT_)?(BIN)?(INT|LONG|FLOAT|UNICODE|BYTES)\d?")
_TUPLE_LENGTHS = {"EMPTY_TUPLE": 0, "TUPLE1": 1, "TUPLE2": 2, "TUPLE3": 3, "TUPLE": None}
_SEQUENCES = (list, tuple)


def modern_name(module: str, name: str) -> tuple[str, str]:
    """Protocol 2 spells names as Python 2 did."""
    return _compat_pickle.NAME_MAPPING.get(
        (module, name), (_compat_pickle.IMPORT_MAPPING.get(module, module), name)
    )


def _of(kinds: type | tuple[type, ...], item: Any) -> Any:
    if not isinstance(item, kinds):
        raise ValueError(f"its pickle has a {type(item).__name__} in the wrong place")
    return item


def _converting(kind: type, *sources: type) -> Callable[..., Any]:
    """A built-in class that takes only what is already in memory: `bytearray(10**12)` would allocate."""
    return lambda *items: kind(*[_of(sources, item) for item in items])


def _latin1(text: str, encoding: str) -> bytes:
    if _of(str, encoding) not in ("latin1", "latin-1"):
        raise ValueError("its pickle has bytes in an unknown encoding")
    return _of(str, text).encode("latin1")


def _dtype(code: str, *_: Any) -> np.dtype:
    if not re.fullmatch(r"[biufcSU]\d{1,6}", _of(str, code)):
        raise UnsafeArray(f"NumPy arrays of dtype {code[:20]}")
    return np.dtype(code, copy=True)


def _array(
    content: bytes | str, dtype: np.dtype, shape: tuple[int, ...] = (), order: str = "C"
) -> np.ndarray:
    content = content.encode("latin1") if isinstance(content, str) else _of((bytes, bytearray), content)
    values = np.frombuffer(content, np.dtype(_of(np.dtype, dtype).str))
    return values.reshape([_of(int, size) for size in _of(tuple, shape)], order=order).copy("K")  # type: ignore[call-overload]


def _scalar(dtype: np.dtype, content: bytes | str = b"") -> Any:
    return _array(content, dtype)[()] if _of(np.dtype, dtype).itemsize else dtype.type()


def _take_state(target: Any, source: Any) -> None:
    target.__setstate__(source.__reduce__()[2])


class UnsafeArray(Exception):
    """An array that could hold objects, and with them pointers."""


# The classes that pickles of plain data name, each with the harmless stand-in that is called in its place.
_STAND_INS: dict[type, Callable[..., Any]] = {
    bytearray: _converting(bytearray, bytes),
    complex: _converting(complex, int, float),
    OrderedDict: _converting(OrderedDict, *_SEQUENCES),
    Counter: _converting(Counter, dict),
    np.dtype: _dtype,
    np.ndarray: lambda *_: _of((), None),  # only ever an argument of `_reconstruct`
    **{kind: _converting(kind, kind) for kind in (bytes, dict, float, int, str)},
    **{kind: _converting(kind, *_SEQUENCES) for kind in (frozenset, list, set, tuple)},
}
PLAIN_GLOBALS: dict[str, Callable[..., Any]] = {"_codecs.encode": _latin1}
PLAIN_GLOBALS |= {f"{kind.__module__}.{kind.__name__}": kind for kind in _STAND_INS}
for _core in "numpy.core", "numpy._core":
    PLAIN_GLOBALS[f"{_core}.multiarray._reconstruct"] = lambda *_: np.empty(0)
    PLAIN_GLOBALS[f"{_core}.multiarray.scalar"] = _scalar
    PLAIN_GLOBALS[f"{_core}.numeric._frombuffer"] = _array


class SafeUnpickler:
    """Runs one pickle.

    Args:
        file: it is left just behind the pickle.
        length: at least that of the pickle.
        find: gives what a module and a name stand for, or raises. Any class that it gives, beyond those of
            plain data, is trusted: its instances can be made and filled.
        persistent_load: gives what lies outside the pickle, from its description.
        encoding: of Python 2's strings.
    """

    def __init__(
        self,
        file: IO[bytes],
        length: int,
        find: Callable[[str, str], Any],
        persistent_load: Callable[[Any], Any],
        encoding: str,
    ) -> None:
        self.file, self.find, self.persistent_load, self.encoding = file, find, persistent_load, encoding
        self.stack: list[Any] = []
        self.marked: list[list[Any]] = []  # the stacks below the marks
        self.memo: dict[int, Any] = {}
        self.found: dict[int, Any] = {}
        self.tuples: dict[int, tuple[int, int, tuple]] = {}  # the depth and the count of all members
        self.allowance = _LEAST_ALLOWANCE + 16 * length

    def load(self) -> Any:
        """The object that the pickle describes."""
        for opcode, argument, _ in pickletools.genops(self.file):
            if opcode.name == "STOP":
                break
            self._step(opcode.name, argument)
        (result,) = self.stack
        return result

    def _step(self, opcode: str, argument: Any) -> None:
        stack = self.stack
        match opcode:
            case "BINPUT" | "LONG_BINPUT" | "PUT" | "MEMOIZE":
                self.memo[len(self.memo) if argument is None else argument] = stack[-1]
            case "BINGET" | "LONG_BINGET" | "GET":
                stack.append(self.memo[argument])
            case _ if _LITERALS.fullmatch(opcode):
                stack.append(argument)
            case "NONE" | "NEWTRUE" | "NEWFALSE":
                stack.append(_CONSTANTS[opcode])
            case "MARK":
                self.marked.append(stack)
                self.stack = []
            case "EMPTY_TUPLE" | "TUPLE1" | "TUPLE2" | "TUPLE3" | "TUPLE":
                self._push(tuple(self._take(_TUPLE_LENGTHS[opcode])))
            case "EMPTY_LIST" | "EMPTY_DICT" | "EMPTY_SET":
                stack.append({"EMPTY_LIST": list, "EMPTY_DICT": dict, "EMPTY_SET": set}[opcode]())
            case "APPEND" | "APPENDS":
                items = self._take(1 if opcode == "APPEND" else None)
                self._target(list).extend(items)
            case "SETITEM" | "SETITEMS":
                items = self._take(2 if opcode == "SETITEM" else None)
                target = self._target(dict)
                for key, value in zip(self._hashed(items[::2]), items[1::2], strict=True):
                    target[key] = value
            case "ADDITEMS":
                items = self._hashed(self._take(None))
                self._target(set).update(items)
            case "FROZENSET":
                self._push(frozenset(self._hashed(self._take(None))))
            case "GLOBAL" | "STACK_GLOBAL":
                module, name = argument.split(" ") if opcode == "GLOBAL" else self._take(2)
                stack.append(named := self.find(*modern_name(_of(str, module), _of(str, name))))
                if not (isinstance(named, type) and named in _STAND_INS):
                    self.found[id(named)] = named
            case "REDUCE":
                function, arguments = self._take(2)
                self._push(self._named(function)(*self._spend_on(_of(tuple, arguments))))
            case "NEWOBJ" | "NEWOBJ_EX":
                cls, arguments, *rest = self._take(2 if opcode == "NEWOBJ" else 3)
                options = _of(dict, rest[0]) if rest else {}
                self._push(_of(type, self._named(cls)).__new__(cls, *_of(tuple, arguments), **options))
            case "BUILD":
                self._build(stack[-2], stack.pop())
            case "BINPERSID":
                stack.append(self.persistent_load(stack.pop()))
            case "SHORT_BINSTRING" | "BINSTRING":
                content = argument.encode("latin1")
                stack.append(content if self.encoding == "bytes" else content.decode(self.encoding))
            case "BYTEARRAY8":
                stack.append(bytearray(argument))
            case "POP" | "POP_MARK":
                self._take(1 if opcode == "POP" and stack else None)
            case "PROTO" | "FRAME":
                pass
            case _:
                raise ValueError(f"its pickle has the instruction {opcode}")

    def _take(self, count: int | None) -> list[Any]:
        """That many items from the top of the stack, or with None all since the last mark."""
        if count is None:
            items, self.stack = self.stack, self.marked.pop()
            return items
        return [self.stack.pop() for _ in range(count)][::-1]

    def _push(self, item: Any) -> None:
        if isinstance(item, tuple):
            inner = [self.tuples[id(member)] for member in item if id(member) in self.tuples]
            depth = 1 + max([entry[0] for entry in inner], default=0)
            if depth > DEEPEST_TUPLE:
                raise ValueError(f"its tuples are nested more than {DEEPEST_TUPLE} deep")
            self.tuples[id(item)] = depth, len(item) + sum(entry[1] for entry in inner), item
        self.stack.append(item)

    def _spend(self, amount: int) -> None:
        self.allowance -= amount
        if self.allowance < 0:
            raise ValueError("its pickle asks for far more work than its size can account for")

    def _hashed(self, keys: list[Any] | tuple[Any, ...]) -> Any:
        """Keys, paid for. A tuple that holds another twice, and so on, has a hash that never ends."""
        self._spend(sum(self.tuples[id(key)][1] for key in keys if id(key) in self.tuples))
        return keys

    def _spend_on(self, arguments: tuple[Any, ...]) -> tuple[Any, ...]:
        """A call may copy its arguments, and hash their members or the members of those."""
        for argument in arguments:
            if isinstance(argument, (str, bytes, bytearray, dict, list, tuple)):
                self._spend(len(argument))
            if isinstance(argument, _SEQUENCES):
                for member in self._hashed(argument):
                    self._hashed(member[:2] if type(member) is list else ())
        return arguments

    def _named(self, function: Any) -> Any:
        if isinstance(function, type) and function in _STAND_INS:
            return _STAND_INS[function]
        if id(function) not in self.found:
            raise ValueError(f"its pickle calls a {type(function).__name__}")
        return function

    def _target(self, kind: type) -> Any:
        """The top of the stack, which is about to be filled."""
        return self.stack[-1] if id(type(self.stack[-1])) in self.found else _of(kind, self.stack[-1])

    def _build(self, target: Any, state: Any) -> None:
        """Give an object its state. NumPy believes any, so its own is checked first."""
        match target, state:
            case np.dtype(), (int(), "<" | ">" | "|" as order, None, None, None, int(), int(), int()):
                if not target.isbuiltin:
                    _take_state(target, np.dtype(order + target.str[1:]))
            case np.ndarray(size=0), (int(), shape, dtype, bool(fortran), content) if (
                type(target) is np.ndarray
            ):
                self._spend_on(tuple(state))
                _take_state(target, _array(content, dtype, shape, "F" if fortran else "C"))
            case OrderedDict(), {"_metadata": versions} if type(target) is OrderedDict:
                vars(target)["_metadata"] = versions
            case _ if id(type(target)) not in self.found:
                raise ValueError(f"its pickle sets the state of a {type(target).__name__}")
            case _ if hasattr(target, "__setstate__"):
                target.__setstate__(state)
            case _:
                attributes, slots = state if isinstance(state, tuple) else (state, None)
                if attributes:
                    vars(target).update(_of(dict, attributes))
                for name, value in _of(dict, slots or {}).items():
                    setattr(target, name, value)

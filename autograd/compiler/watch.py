"""The watch: all that a call's Python code can have read, as guards, and all that it has changed.

Code can only reach what it names. So whenever a new function starts, the watch looks up that function's
globals and closure, and its attribute names in every object that it has come across. It goes on into whatever
it finds. Each find is a slot, with a guard that a later call finds the same there.

An object is `fixed` if a guard tests its identity, and `varying` if it only tests what the object is like.
Arguments vary, and so does whatever differs between two traces.
"""

from __future__ import annotations

import collections
import dataclasses
import dis
import enum
import functools
import math
import sys
import types
from collections.abc import Callable, Hashable, Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from autograd.compiler.numbers import NUMBER_TYPES, Varying, plain, varying_math
from autograd.compiler.purity import impurity_of_call, impurity_of_frame, is_plain_object
from autograd.compiler.refusal import BACKGROUND, is_background, is_our_class, is_ours, package_of
from autograd.compiler.script import Script
from autograd.compiler.tape import Tape
from autograd.compiler.tensors import Outside
from autograd.core.tensor_base import TensorBase, ValueBase

ABSENT = object()
_MOST_SLOTS = 100_000
_MOST_ARRAY_BYTES = 1 << 16
_COMPARED = (bool, int, float, complex, str, bytes, np.generic, np.dtype, range, slice, frozenset)
_INERT = (
    type(None),
    type(...),
    np.ufunc,
    enum.Enum,
    types.GenericAlias,
    types.WrapperDescriptorType,
    types.MethodDescriptorType,
    types.GetSetDescriptorType,
    type(np.sum),
)
_ATTRIBUTE_OPS = {"LOAD_ATTR", "LOAD_METHOD", "LOAD_SUPER_ATTR", "STORE_ATTR", "DELETE_ATTR", "IMPORT_FROM"}
_REFLECTION = getattr, hasattr, setattr, delattr, vars


def same(x: Any, y: Any) -> bool:
    """Whether two plain values cannot be told apart."""
    return type(x) is type(y) and (x == y if x else repr(x) == repr(y))


class Slot(NamedTuple):
    """A place that holds something, such as an attribute."""

    path: str  # as the user would spell it
    expression: str  # as the script spells it
    value: Any
    varies: bool
    can_assign: bool


class Habits:
    """What the traces of one function have learnt of it: which slots hold something else each time."""

    def __init__(self) -> None:
        self.varying: set[str] = set()
        self.last_seen: dict[str, Hashable] = {}

    def varies(self, path: str, value: Any) -> bool:
        """Note what a slot holds now."""
        mark = (
            type(value),
            value
            if type(value) in NUMBER_TYPES
            else id(getattr(value, "_data", None) if isinstance(value, TensorBase) else value),
        )
        last = self.last_seen.get(path, mark)
        if last != mark and last[0] is mark[0]:  # type: ignore[index]
            self.varying.add(path)
        self.last_seen[path] = mark
        return path in self.varying


@functools.lru_cache(4096)
def _names(code: types.CodeType) -> tuple[set[str], set[str], set[str]]:
    """The globals, the attributes and the modules that some code names."""
    found: dict[str, set[str]] = collections.defaultdict(set)
    for instruction in dis.get_instructions(code):
        op = instruction.opname
        found["attribute" if op in _ATTRIBUTE_OPS else op.partition("_")[2]].add(
            instruction.argval
        ) if isinstance(instruction.argval, str) else None
    imported = {x.argval for x in dis.get_instructions(code) if x.opname == "IMPORT_NAME"}
    return found["GLOBAL"] | found["NAME"] - imported, found["attribute"] | found["CONST"], imported


def _holds_state(value: Any, depth: int = 3) -> bool:
    """Whether numbagrad's own code may find this by looking through an object, as for its parameters."""
    if isinstance(value, (list, tuple, dict)):
        return depth > 0 and any(
            _holds_state(x, depth - 1) for x in (value.values() if isinstance(value, dict) else value)
        )
    return any(map(is_our_class, type(value).__mro__))


class Watch:
    """Follows one call, as the thread's profile function."""

    def __init__(self, tape: Tape, habits: Habits) -> None:
        self.tape, self.habits, self.script = tape, habits, Script()
        self.slots: list[Slot] = []
        self.summaries: list[
            tuple[str, Callable[[], Any], Any]
        ] = []  # such as a list's length, and its value
        self.tensors: dict[int, Outside] = {}
        self.seen: dict[int, str] = {}  # each object's name in the script
        self.containers: list[Any] = []
        self.stand_ins: list[Slot] = []
        self.codes: set[types.CodeType] = set()
        self.names = {True: set[str](), False: set[str]()}  # of attributes, by whether the code is ours
        self.waiting: dict[tuple[bool, Any], list[Callable[[], None]]] = collections.defaultdict(list)
        self.globals: set[tuple[int, str]] = set()
        self.reflects = False

    def begin(self, function: Callable[..., Any], args: list[Any], kwargs: dict[str, Any]) -> None:
        """Start from the function and its arguments, among which numbers may get stand-ins."""
        self.script.values |= {"args": args, "kwargs": kwargs}
        self.script.require(f"len(args) == {len(args)}", f"there are {len(args)} arguments")
        self.script.require(
            f"[*kwargs] == {[*kwargs]}" if kwargs else "not kwargs", "the keywords are the same"
        )
        for holder, arguments in ("args", dict(enumerate(args))), ("kwargs", kwargs):
            for key in list(arguments):
                self._entry(f"{holder}[{key!r}]", holder, arguments, key, varies=True)
        if id(function) not in self.seen:
            self._look_into(
                getattr(function, "__name__", "self"), self.script.constant(function), function, False
            )

    # The call's events.

    def __call__(self, frame: types.FrameType, event: str, function: Any) -> None:
        if self.tape.refusal:
            sys.setprofile(None)
        elif event == "call" and frame.f_code not in self.codes:
            self._enter(frame)
        elif event == "c_call" and not is_ours(frame.f_code):
            if function in _REFLECTION and not is_background(frame):
                self._reflect()
            elif cause := impurity_of_call(function, frame):
                self.tape.refuse(cause, "move that out of the compiled function")

    def _enter(self, frame: types.FrameType) -> None:
        code = frame.f_code
        if cause := impurity_of_frame(frame):
            return self.tape.refuse(cause, "move that out of the compiled function")
        if not is_background(frame) or not frame.f_globals["__name__"].startswith("numpy"):
            self.codes.add(code)
        if is_ours(code):
            if package_of(frame.f_globals.get("__name__")) != "autograd":
                self._name(True, code.co_names)
        elif not is_background(frame):
            global_names, attributes, imported = _names(code)
            self._name(False, attributes)
            for name in sorted(global_names):
                if (id(frame.f_globals), name) not in self.globals:
                    self.globals.add((id(frame.f_globals), name))
                    self._entry(name, self.script.constant(frame.f_globals), frame.f_globals, name)
            for name in imported & sys.modules.keys():
                self._look_into(name, self.script.constant(sys.modules[name]), sys.modules[name], False)
            if "__dict__" in attributes:
                self._reflect()
        self._release((False, code))

    def _name(self, ours: bool, names: Iterable[str]) -> None:
        for name in sorted(set(names) - self.names[ours]):
            self.names[ours].add(name)
            self._release((ours, name))

    def _reflect(self) -> None:
        """The code computes names, so it may read any attribute."""
        self.reflects = True
        self._release((False, None))

    def _release(self, key: tuple[bool, Any]) -> None:
        for visit in self.waiting.pop(key, ()):
            visit()

    def _when_named(
        self, name: str, visit: Callable[[], None], by_us: bool, by_reflection: bool = True
    ) -> None:
        once = functools.cache(visit)
        if (
            name in self.names[False]
            or (by_us and name in self.names[True])
            or (by_reflection and self.reflects)
        ):
            return once()
        for key in [(False, name)] + [(True, name)] * by_us + [(False, None)] * by_reflection:
            self.waiting[key].append(once)

    # Slots.

    def _entry(
        self, path: str, holder: str, entries: Mapping[Any, Any], key: Any, varies: bool = False
    ) -> None:
        literal = repr(key) if type(key) in (str, int) else self.script.constant(key)
        if key in entries:
            self.visit(path, f"{holder}[{literal}]", entries[key], varies, isinstance(entries, dict))
        else:
            self.visit(path, f"{holder}.get({literal}, {self.script.constant(ABSENT)})", ABSENT)

    def visit(
        self, path: str, expression: str, value: Any, varies: bool = False, can_assign: bool = False
    ) -> None:
        """Add a slot with its guard, and go on into what it holds."""
        script, kind = self.script, type(value)
        if self.tape.refusal:
            return
        if len(self.slots) > _MOST_SLOTS:
            return self.tape.refuse(
                f"it can read more than {_MOST_SLOTS:,} objects, such as {path}", "pass in only what it needs"
            )
        has_changed = self.habits.varies(path, value)
        if kind in NUMBER_TYPES and can_assign and (has_changed or (kind is not int and varies)):
            name = script.variable(expression, value)
            script.require(f"type({name}) is {script.constant(kind)}", f"{path} is any {kind.__name__}")
            return self._substitute(Slot(path, expression, value, True, True), Varying(script, name, path))

        varies = has_changed or varies
        self.slots.append(Slot(path, expression, value, varies, can_assign))
        if isinstance(value, _COMPARED):
            name = script.constant(value)
            self._name(False, [value] if kind is str and self.reflects else [])
            return script.require(
                f"{expression} is {name} or {script.constant(same)}({expression}, {name})",
                f"{path} is {value!r:.40}",
            )
        if id(value) in self.seen:
            return script.require(f"{expression} is {self.seen[id(value)]}", f"{path} is the same object")
        is_data = isinstance(value, (TensorBase, list, tuple, dict)) or dataclasses.is_dataclass(kind)
        has_parts = isinstance(value, (types.FunctionType, types.MethodType)) or is_plain_object(value)
        if (varies and is_data) or (has_changed and has_parts):
            name = script.variable(expression, value)
            script.require(f"type({name}) is {script.constant(kind)}", f"{path} is any {kind.__name__}")
        else:
            name, varies = script.constant(value), False
            script.require(
                f"{expression} is {name}", f"{path} is {'None' if value is None else 'the same object'}"
            )
        if value is math and can_assign:
            self._substitute(self.slots.pop(), varying_math)
        elif value is not ABSENT and not isinstance(value, _INERT):
            self._look_into(path, name, value, varies)

    def _substitute(self, slot: Slot, stand_in: Any) -> None:
        self.stand_ins.append(slot)
        self.slots.append(slot._replace(value=stand_in))
        self.script.assign(slot.expression, stand_in)

    def _summarize(self, path: str, expression: str, reason: str) -> None:
        read = functools.partial(self.script.evaluate, expression)
        self.summaries.append((path, read, read()))
        self.script.require(
            f"{expression} == {self.script.constant(self.summaries[-1][2])}", f"{path} has the same {reason}"
        )

    def _look_into(self, path: str, name: str, value: Any, varies: bool) -> None:
        if type(value) is not tuple:  # equal tuples may or may not be one object
            self.seen[id(value)] = name
        if isinstance(value, TensorBase):
            self._tensor(path, name, value, varies)
        elif isinstance(value, (list, tuple)):
            self.containers.append(value)
            self._summarize(path, f"len({name})", "length")
            for i, item in enumerate(value):
                self.visit(f"{path}[{i}]", f"{name}[{i}]", item, varies, isinstance(value, list))
        elif isinstance(value, dict):
            self.containers.append(value)
            self._summarize(path, f"[*{name}]", "keys")
            for i, key in enumerate(list(value)):
                # A learning rate is meant to change, so it need not be seen to.
                is_rate = key == "lr" and "params" in value if type(key) is str else False
                self._entry(
                    f"{path}[{repr(key) if isinstance(key, _COMPARED) else i}]",
                    name,
                    value,
                    key,
                    varies or is_rate,
                )
        elif isinstance(value, set):
            self._summarize(path, f"frozenset({name})", "members")
        elif (
            isinstance(value, np.ndarray)
            and value.nbytes <= _MOST_ARRAY_BYTES
            and not varies
            and path not in self.habits.varying
            and not path.startswith(("args[", "kwargs["))
        ):
            self._summarize(path, f"({name}.shape, {name}.tobytes())", "values")
        elif isinstance(value, (np.ndarray, ValueBase)):
            self.tape.refuse(f"{path} is a {type(value).__name__}", "make it a tensor")
        elif isinstance(value, types.ModuleType):
            self._attributes(path, value, name, by_us=False, by_reflection=False)
        elif isinstance(value, type):
            self._class(value)
        elif self._callable(path, name, value, varies):
            pass
        elif is_plain_object(value):
            self._instance(path, name, value, varies)
        elif package_of(type(value).__module__) != "autograd":
            self.tape.refuse(
                f"{path} is a {type(value).__name__}, whose state cannot be watched",
                "use it outside of the compiled function",
            )

    def _tensor(self, path: str, name: str, tensor: Any, varies: bool) -> None:
        self.tensors[id(tensor)] = outside = Outside(self.tape, self.script, path, name, tensor, varies)
        self.script.lines.append(outside.guards)
        self._attributes(
            path,
            tensor,
            name,
            by_us=False,
            only=lambda key: not hasattr(TensorBase, key) and key not in TensorBase.__annotations__,
        )
        if tensor._grad is not None or tensor._node is not None:
            self.names_gradient(
                functools.partial(self.visit, f"{path}.grad", f"{name}._grad", tensor._grad, True, True)
            )
        else:
            self.slots.append(Slot(f"{path}.grad", f"{name}._grad", None, True, True))

    def names_gradient(self, visit: Callable[[], None]) -> None:
        """Gradients matter only to code that names them, or that runs backward."""
        once = functools.cache(visit)
        for name in "grad", "_grad", "backward", "retain_grad":
            self._when_named(name, once, by_us=True, by_reflection=False)

    def _attributes(
        self,
        path: str,
        owner: Any,
        name: str,
        by_us: bool,
        by_reflection: bool = True,
        varies: bool = False,
        only: Callable[[str], bool] = bool,
    ) -> None:
        entries = vars(owner)
        holder = (
            self.script.variable(f"{name}.__dict__", entries) if varies else self.script.constant(entries)
        )
        for key in [key for key in entries if type(key) is str and only(key)]:
            visit = functools.partial(self._entry, f"{path}.{key}", holder, entries, key, varies)
            is_implicit = isinstance(owner, type) and key.startswith("__") and callable(entries[key])
            if is_implicit or (by_us and _holds_state(entries[key])):
                visit()
            else:
                self._when_named(key, visit, by_us, by_reflection and not key.startswith("__"))
        if not isinstance(owner, (types.ModuleType, TensorBase)):
            self._summarize(path, f"len({holder})", "attributes")

    def _class(self, cls: type) -> None:
        is_derived = any(map(is_our_class, cls.__mro__))
        for base in cls.__mro__:
            if (
                not is_our_class(base)
                and package_of(base.__module__) not in BACKGROUND
                and (id(base), "") not in self.globals
            ):
                self.globals.add((id(base), ""))
                self._attributes(
                    base.__qualname__, base, "", by_us=is_derived, only=lambda key: key != "_abc_impl"
                )

    def _instance(self, path: str, name: str, value: Any, varies: bool) -> None:
        cls = type(value)
        by_us = any(map(is_our_class, cls.__mro__))
        self._class(cls)
        if hasattr(value, "__dict__"):
            self._attributes(path, value, name, by_us, varies=varies)
        for key in [
            key
            for base in cls.__mro__
            for key, x in vars(base).items()
            if type(x) is types.MemberDescriptorType
        ]:
            if not key.startswith("__") and hasattr(value, key):
                self._when_named(
                    key,
                    functools.partial(
                        self.visit, f"{path}.{key}", f"{name}.{key}", getattr(value, key), varies
                    ),
                    by_us,
                )

    def _callable(self, path: str, name: str, value: Any, varies: bool) -> bool:
        """Go on into a function, or into what wraps one. False if it is neither."""
        if isinstance(value, types.FunctionType):
            if varies:
                self.script.require(
                    f"{name}.__code__ is {self.script.constant(value.__code__)}", f"{path} has the same code"
                )
            visit = functools.partial(self._closure, path, name, value, varies)
            visit() if value.__code__ in self.codes else self.waiting[False, value.__code__].append(visit)
            return True
        if isinstance(value, types.BuiltinFunctionType):
            owner = value.__self__
            if not (owner is None or isinstance(owner, types.ModuleType)):
                self.visit(path, f"{name}.__self__", owner)
            return True
        parts = next((parts for kind, parts in _WRAPPERS if isinstance(value, kind)), ())
        for part in parts:
            self.visit(
                f"{path}.{part}" if part != "__self__" else f"{path}'s self",
                f"{name}.{part}",
                getattr(value, part),
                varies,
            )
        return bool(parts)

    def _closure(self, path: str, name: str, function: types.FunctionType, varies: bool) -> None:
        if function.__dict__.keys() - {"__wrapped__"} and not is_ours(function.__code__):
            self._attributes(path, function, name, by_us=False, varies=varies)
        for i, (variable, cell) in enumerate(
            zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
        ):
            if (id(cell), "") not in self.globals and cell != types.CellType():
                self.globals.add((id(cell), ""))
                holder = f"{name}.__closure__[{i}]" if varies else self.script.constant(cell)
                self.visit(
                    f"{variable} (of {function.__name__})",
                    f"{holder}.cell_contents",
                    cell.cell_contents,
                    False,
                    True,
                )
        for part in ("__defaults__", "__kwdefaults__") if not is_ours(function.__code__) else ():
            if getattr(function, part):
                self.visit(f"{path}.{part}", f"{name}.{part}", getattr(function, part))

    # After the call.

    def finish(self) -> tuple[list[tuple[Slot, Any]], list[str]]:
        """Put back what stood in. Returns the slots that have changed, and the paths of other changes."""
        changed, others = [], []
        for slot in self.slots:
            try:
                now = self.script.evaluate(slot.expression)
            except (LookupError, AttributeError, ValueError):
                now = ABSENT
            if now is not slot.value and not (
                isinstance(now, _COMPARED) and type(now) is not Varying and same(now, slot.value)
            ):
                changed.append((slot, now))
        for path, read, before in self.summaries:
            now = read()
            is_same = (
                len(now) == len(before)
                and all(
                    x is y or (isinstance(x, _COMPARED) and same(x, y))
                    for x, y in zip(now, before, strict=True)
                )
                if type(now) is list
                else now == before
            )
            others += [] if is_same else [path]

        written = {slot.expression for slot, _ in changed}
        for slot in self.stand_ins:
            if slot.expression not in written:
                self.script.assign(slot.expression, slot.value)
        for slot, now in changed:
            if type(now) is Varying and slot.can_assign:
                self.script.assign(slot.expression, now.value)
        for container in self.containers if self.stand_ins else ():
            for key, x in list(container.items() if isinstance(container, dict) else enumerate(container)):
                if type(x) is Varying and not isinstance(container, tuple):
                    container[key] = plain(x)
        for outside in self.tensors.values():
            outside.restore()
        return changed, others


_WRAPPERS: list[tuple[Any, tuple[str, ...]]] = [
    (types.MethodType, ("__self__", "__func__")),
    (functools.partial, ("func", "args", "keywords")),
    ((staticmethod, classmethod), ("__func__",)),
    (property, ("fget", "fset")),
]

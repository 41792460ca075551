"""The reach of a call: the objects that its code can get at, each with a guard for later calls.

Code can only read the attributes that it names, so an attribute waits on the agenda until some code does.
A container is looked through at once.

An object is `fixed` if a guard tests its identity, and it `varies` if a guard only tests what it is like.
Arguments vary, and so does whatever differs between two traces.
"""

from __future__ import annotations

import collections
import contextvars
import dataclasses
import operator
import types
from collections.abc import Callable, Hashable, Mapping
from functools import partial
from typing import Any

import numpy as np

from autograd.compiler.authors import BACKGROUND, OURS, derives_from_ours, is_ours, is_users_class, package_of
from autograd.compiler.mentions import ANY_NAME, GRADIENT, Agenda, by_library
from autograd.compiler.numbers import MATH_STAND_INS, NUMBER_TYPES
from autograd.compiler.purity import COMPARED, INERT, impurity_of, is_engines, is_plain_object
from autograd.compiler.scalars.values import Values
from autograd.compiler.slots import ABSENT, Habits, Slot, Summary
from autograd.compiler.tape import Tape
from autograd.compiler.tensors import Outside, own_attributes
from autograd.core.tensor_base import TensorBase, ValueBase, is_sparse

_MOST_SLOTS = 100_000
_MOST_ARRAY_BYTES = 1 << 16
_MANY_ITEMS = 64  # so many plain values are compared all at once, and none gets a stand-in
_WRAPPERS: list[tuple[Any, tuple[str, ...]]] = [
    (types.MethodType, ("__self__", "__func__")),
    (partial, ("func", "args", "keywords")),
    ((staticmethod, classmethod), ("__func__",)),
    (property, ("fget", "fset")),
]


def _is_data(value: Any) -> bool:
    return isinstance(value, (TensorBase, ValueBase, list, tuple, dict)) or dataclasses.is_dataclass(
        type(value)
    )


def _has_parts(value: Any) -> bool:
    return isinstance(value, (types.FunctionType, types.MethodType, partial)) or is_plain_object(value)


def _holds_state(value: Any, depth: int = 3) -> bool:
    """Whether numbagrad's own code may find this by looking through an object, as for its parameters."""
    if isinstance(value, (list, tuple, dict)):
        items = value.values() if isinstance(value, dict) else value
        return depth > 0 and any(_holds_state(x, depth - 1) for x in items)
    return derives_from_ours(type(value))


def _is_literal(value: Any, depth: int = 3) -> bool:
    if type(value) in (list, tuple, set, dict):
        items = value.values() if type(value) is dict else value
        return depth > 0 and len(value) <= _MANY_ITEMS and all(_is_literal(x, depth - 1) for x in items)
    return value is None or isinstance(value, (*COMPARED, types.SimpleNamespace))


def _cues(name: str, owner: type) -> list[Hashable]:
    """The mentions that may lead to an attribute of a class's objects."""
    cues: list[Hashable] = [name] if name.startswith("__") else [name, ANY_NAME]
    has_library_code = not all(map(is_users_class, owner.__mro__[:-1]))
    return [*cues, by_library(name)] if has_library_code else cues


class Reach:
    """Walks from object to object, and notes slots and guards on its way."""

    def __init__(self, tape: Tape, habits: Habits, agenda: Agenda) -> None:
        self.tape, self.script, self.habits, self.agenda = tape, tape.script, habits, agenda
        self.slots: dict[tuple[int, Any], Slot] = {}  # by the holder's id, and the key
        self.summaries: list[Summary] = []
        self.tensors: dict[int, Outside] = {}
        self.values = tape.values = tape.numbers.values = Values(tape, self.tensors, habits)
        self.arrays: dict[str, np.ndarray] = {}  # by path
        self.names: dict[int, str] = {}  # of each object in the script
        self.varying_holders: list[str] = []  # the names of the lists, dicts and objects that vary
        self.attributes: list[tuple[str, Mapping[str, Any], dict[str, Any]]] = []  # with a copy from before
        self._patchable: set[type] = set()  # numbagrad's classes whose methods are watched
        self._opened: dict[int, Any] = {}

    # Where a walk starts.

    def arguments(self, args: list[Any], kwargs: dict[str, Any]) -> None:
        """A call's arguments, among which numbers may get stand-ins."""
        self.script.require(f"len(args) == {len(args)}", f"there are {len(args)} arguments")
        keywords = f"[*kwargs] == {[*kwargs]}" if kwargs else "not kwargs"
        self.script.require(keywords, "the keywords are the same")
        for i in range(len(args)):
            self.entry(f"args[{i}]", "args", args, i, varies=True)
        for key in kwargs:
            self.entry(f"kwargs[{key!r}]", "kwargs", kwargs, key, varies=True)

    def constant(self, path: str, value: Any) -> None:
        """An object that is the same in every call, such as the function."""
        self._hold(path, self.script.constant(value), value)

    def context_variable(self, variable: contextvars.ContextVar) -> None:
        """A context variable that is about to be read or set."""
        unset = self.script.constant(None)
        expression = f"{self.script.constant(variable)}.get({unset})"
        self._visit((id(variable), None), Slot(variable.name, expression, "", partial(variable.get, None)))

    # Slots.

    def entry(
        self, path: str, holder: str, entries: Any, key: Any, varies: bool = False, name: str | None = None
    ) -> None:
        """An item of a list or a dict. It has a `name` if it is a global or an attribute."""
        literal = repr(key) if type(key) in (str, int) else self.script.constant(key)
        read = partial(entries.get, key, ABSENT) if isinstance(entries, dict) else lambda: entries[key]
        write = partial(operator.setitem, entries, key)
        slot = Slot(path, f"{holder}[{literal}]", f"{literal} not in {holder}", read, write, name)
        self._visit((id(entries), key), slot, varies)

    def _member(self, path: str, name: str, owner: Any, key: str, varies: bool = False) -> None:
        """An attribute that lies in no dict."""
        read, write = partial(getattr, owner, key), partial(object.__setattr__, owner, key)
        slot = Slot(path, f"{name}.{key}", f"not hasattr({name}, {key!r})", read, write, key)
        self._visit((id(owner), key), slot, varies)

    def _part(self, path: str, name: str, owner: Any, key: str, varies: bool = False) -> None:
        """An attribute that a replay cannot assign."""
        self._visit((id(owner), key), Slot(path, f"{name}.{key}", "", partial(getattr, owner, key)), varies)

    def _visit(self, key: tuple[int, Any], slot: Slot, varies: bool = False) -> None:
        if key in self.slots or self.tape.refusal:
            return
        if len(self.slots) > _MOST_SLOTS:
            cause = f"it can read more than {_MOST_SLOTS:,} objects, such as {slot.path}"
            return self.tape.refuse(cause, "pass in only what it needs")
        slot.value = slot.shown = slot.now()
        self.slots[key] = slot
        if slot.value is ABSENT:
            return self.script.require(slot.absence, f"{slot.path} is not defined")
        slot.shown = self._hold(slot.path, slot.expression, slot.value, varies, slot.write is not None)
        slot.varies = varies or slot.path in self.habits.varying
        if slot.shown is not slot.value:
            slot.put(slot.shown)

    # Guards.

    def _hold(
        self, path: str, expression: str, value: Any, varies: bool = False, may_stand_in: bool = False
    ) -> Any:
        """Guard a value, and go on into it. Returns what the call is to see: the value, or a stand-in."""
        has_changed, kind = self.habits.varies(path, value), type(value)
        if may_stand_in and kind in NUMBER_TYPES and (has_changed or (varies and kind is not int)):
            return self.tape.numbers.read(expression, value, path)
        if isinstance(value, COMPARED):
            self.script.require_value(expression, value, f"{path} is {value!r:.40}")
            self._members(path, value if kind is frozenset else ())
            return value
        varies = (varies and _is_data(value)) or (has_changed and (_is_data(value) or _has_parts(value)))
        name = self._name(path, expression, value, varies)
        if isinstance(value, tuple):
            return self._tuple(path, name, value, varies, may_stand_in)
        if may_stand_in and id(value) in MATH_STAND_INS:
            return MATH_STAND_INS[id(value)]
        if not isinstance(value, INERT) and id(value) not in self._opened:
            self._opened[id(value)] = value
            self.agenda.add(partial(self._look_into, path, name, value, varies))
        return value

    def _name(self, path: str, expression: str, value: Any, varies: bool) -> str:
        """An object's name in the script, with the guard of its identity or of its type."""
        script, kind = self.script, type(value)
        if varies and id(value) not in self.names:
            name = script.variable(expression)
            script.require(f"type({name}) is {script.constant(kind)}", f"{path} is any {kind.__name__}")
            self.varying_holders += [name] * (isinstance(value, (list, dict)))
        elif (name := self.names.get(id(value)) or script.constant(value)) != expression:
            reason = f"{path} is {'None' if value is None else 'the same object'}"
            script.require(f"{expression} is {name}", reason)
        if not isinstance(value, tuple):  # equal tuples may or may not be one object
            self.names[id(value)] = name
        return name

    def _summarize(self, path: str, condition: str, what: str, read: Callable[[], list[Any]]) -> None:
        self.summaries.append(Summary(path, read, read()))
        self.script.require(condition, f"{path} has the same {what}")

    # Each kind of object.

    def _look_into(self, path: str, name: str, value: Any, varies: bool) -> None:
        if self.tape.refusal:
            return
        if isinstance(value, TensorBase):
            self._tensor(path, name, value, varies)
        elif isinstance(value, (list, dict)):
            self._container(path, name, value, varies)
        elif isinstance(value, set):
            members = self.script.constant(set(value))
            self._summarize(path, f"{name} == {members}", "members", lambda: [frozenset(value)])
            self._members(path, value)
        elif isinstance(value, np.ndarray):
            self._array(path, name, value)
        elif isinstance(value, ValueBase):
            self.values.exchange.meet(path, name, value, varies)
            if value.value_op:
                self.agenda.add_on(["op", "parents", "saved"], partial(self.values.looks_behind, path))
            self.agenda.add_on(["name", ANY_NAME], partial(self._member, f"{path}.name", name, value, "name"))
        elif isinstance(value, types.ModuleType):
            self._module(path, value)
        elif isinstance(value, type):
            self._class(value)
        elif isinstance(value, types.FunctionType):
            self._function(path, name, value, varies)
        elif isinstance(value, types.BuiltinFunctionType):
            if not isinstance(value.__self__, (types.ModuleType, type(None))):
                self.constant(path, value.__self__)
        elif parts := next((parts for kind, parts in _WRAPPERS if isinstance(value, kind)), None):
            self._wrapper(path, name, value, parts, varies)
        elif is_plain_object(value):
            self._instance(path, name, value, varies)
        elif not is_engines(value):
            cause = f"{path} is a {type(value).__name__}, whose state cannot be watched"
            self.tape.refuse(cause, "use it outside of the compiled function")
        elif hasattr(value, "__wrapped__"):  # as a compiled function has
            self._part(path, name, value, "__wrapped__")

    def _members(self, path: str, members: Any) -> None:
        for i, member in enumerate(x for x in members if not isinstance(x, COMPARED)):
            self.constant(f"a member of {path} ({i})", member)

    def _tensor(self, path: str, name: str, tensor: Any, varies: bool) -> None:
        if is_sparse(tensor):  # which is all in its values and its pattern
            self._part(f"{path}.values()", name, tensor, "_data", varies)
            return self._part(f"{path}'s pattern", name, tensor, "_level", varies)
        if tensor._level is not None:
            remedy = "use the transform inside of the compiled function"
            return self.tape.refuse(f"{path} belongs to a transform", remedy)
        self.tensors[id(tensor)] = outside = Outside(self.tape, path, name, tensor, varies)
        outside.disguise()
        self.script.lines.append(outside.guards)
        self.agenda.add_on([GRADIENT], partial(self._member, f"{path}.grad", name, tensor, "_grad", True))

        keys = own_attributes(tensor)
        self.summaries.append(Summary(path, partial(own_attributes, tensor), keys))
        has_same_keys = f"{self.script.call(own_attributes, name)} == {keys}"
        self.agenda.add_on(
            [ANY_NAME], partial(self.script.require, has_same_keys, f"{path} has the same keys")
        )
        for key in keys:
            self.agenda.add_on([key, ANY_NAME], partial(self._member, f"{path}.{key}", name, tensor, key))
        if is_users_class(type(tensor)):
            self._class(type(tensor))

    def _tuple(self, path: str, name: str, items: tuple, varies: bool, may_stand_in: bool) -> tuple:
        self._class(type(items))
        if not varies:
            for i, item in enumerate(items):
                if not isinstance(item, COMPARED):
                    self.constant(f"{path}[{i}]", item)
            return items
        self.script.require(f"len({name}) == {len(items)}", f"{path} has the same length")
        make: Any = tuple if type(items) is tuple else getattr(items, "_make", None)
        may_stand_in = may_stand_in and make is not None
        shown = [
            self._hold(f"{path}[{i}]", f"{name}[{i}]", x, True, may_stand_in) for i, x in enumerate(items)
        ]
        return items if all(map(operator.is_, items, shown)) else make(shown)

    def _container(self, path: str, name: str, value: Any, varies: bool) -> None:
        script, is_dict = self.script, isinstance(value, dict)
        if isinstance(type(value).__getitem__, types.FunctionType):
            return self.tape.refuse(f"{path} has a __getitem__ of its own", "use a plain list or dict")
        if type(value) not in (list, dict, collections.defaultdict):
            self._instance(path, name, value, varies)
        keys, items = (list(value), value.values()) if is_dict else (range(len(value)), value)
        if is_dict:
            self._summarize(path, f"[*{name}] == {script.constant(keys)}", "keys", lambda: [*value])
        else:
            self._summarize(path, f"len({name}) == {len(value)}", "length", lambda: [len(value)])
        if len(value) > _MANY_ITEMS and all(type(x) in (str, int, bool) for x in items):
            return self._summarize(
                path, f"{name} == {script.constant(value.copy())}", "items", lambda: [*items]
            )
        for i, key in enumerate(keys):
            if not isinstance(key, COMPARED):
                self.constant(f"a key of {path} ({i})", key)
            # A learning rate is meant to change, so it need not be seen to.
            is_rate = type(key) is str and key == "lr" and "params" in value
            spelled = repr(key) if isinstance(key, COMPARED) else i
            self.entry(f"{path}[{spelled}]", name, value, key, varies or is_rate)

    def _array(self, path: str, name: str, array: np.ndarray) -> None:
        """A small array that stays the same is a constant."""
        is_argument = path.startswith(("args[", "kwargs["))
        if (
            is_argument
            or path in self.habits.varying
            or array.nbytes > _MOST_ARRAY_BYTES
            or array.dtype.hasobject
        ):
            return self.tape.refuse(f"{path} is a NumPy array", "make it a tensor")
        self.arrays[path] = array
        contents = self.script.constant((array.shape, array.dtype, array.tobytes()))
        condition = f"({name}.shape, {name}.dtype, {name}.tobytes()) == {contents}"
        self._summarize(path, condition, "values", lambda: [array.tobytes()])

    def _module(self, path: str, module: types.ModuleType) -> None:
        entries, package = vars(module), package_of(module.__name__)
        holder, is_users = self.script.constant(entries), package not in OURS and package not in BACKGROUND
        for key in list(entries):
            cues = [key, ANY_NAME] if is_users and not key.startswith("__") else [key]
            self.agenda.add_on(cues, partial(self.entry, f"{path}.{key}", holder, entries, key, name=key))
        if is_users:
            self._summarize(path, f"len({holder}) == {len(entries)}", "attributes", lambda: [len(entries)])

    def _class(self, cls: type) -> None:
        for base in filter(is_users_class, cls.__mro__):
            if (id(base), None) in self.slots:
                continue
            entries, name = vars(base), self.script.constant(base)
            holder = self.script.constant(entries)
            count = Slot(base.__qualname__, f"len({holder})", "", entries.__len__)
            self._visit((id(base), None), count)
            for key in entries.keys() - {"_abc_impl", "__dict__", "__weakref__"}:
                read, write = partial(entries.__getitem__, key), partial(setattr, base, key)
                slot = Slot(
                    f"{count.path}.{key}", f"{holder}[{key!r}]", "", read, write, key, f"{name}.{key}"
                )
                visit = partial(self._visit, (id(base), key), slot)
                if key.startswith("__") and callable(entries[key]):  # Python calls it without naming it
                    self.agenda.add(visit)
                else:
                    self.agenda.add_on(_cues(key, cls), visit)

    def _inherited_methods(self, cls: type) -> None:
        """The public methods of numbagrad's own classes, which users patch as they do PyTorch's."""
        base = next((x for x in cls.__mro__ if package_of(x.__module__) in OURS), None)
        if base is None or base in self._patchable:
            return
        self._patchable.add(base)
        for key in dir(base):
            if not key.startswith("_") and type(getattr(base, key, None)) is types.FunctionType:
                visit = partial(self._part, f"{base.__name__}.{key}", self.script.constant(base), base, key)
                self.agenda.add_on([key, by_library(key)], visit)

    def _instance(self, path: str, name: str, value: Any, varies: bool) -> None:
        cls = type(value)
        self._class(cls)
        self._inherited_methods(cls)
        if not varies:
            is_one = f"{name}.__class__ is {self.script.constant(value.__class__)}"
            self.script.require(is_one, f"{path} is a {cls.__name__}")
        if hasattr(value, "__dict__"):
            self._attributes(path, name, value, varies)
        for base in cls.__mro__:
            for key, member in vars(base).items():
                if type(member) is types.MemberDescriptorType and key not in ("__dict__", "__weakref__"):
                    visit = partial(self._member, f"{path}.{key}", name, value, key, varies)
                    self.agenda.add_on(_cues(key, cls), visit)

    def _attributes(self, path: str, name: str, owner: Any, varies: bool) -> None:
        entries, is_searched = vars(owner), derives_from_ours(type(owner))
        is_new = id(entries) not in self.names
        expression = f"{name}.__dict__" if varies else self.script.constant(entries)
        holder = self._name(f"{path}.__dict__", expression, entries, varies)
        if is_new:
            self.attributes.append((path, entries, dict(entries)))
            keys = self.script.constant([*entries])
            self.script.require(f"[*{holder}] == {keys}", f"{path} has the same attributes")
        for key, value in entries.items():
            visit = partial(self.entry, f"{path}.{key}", holder, entries, key, varies, key)
            is_compared = type(owner) is types.SimpleNamespace and _is_literal(value)  # by `==`, unnamed
            if is_compared or (is_searched and _holds_state(value)):
                self.agenda.add(visit)
            else:
                self.agenda.add_on(_cues(str(key), type(owner)), visit)

    def _wrapper(self, path: str, name: str, wrapper: Any, parts: tuple[str, ...], varies: bool) -> None:
        for part in parts:
            self._part(f"{path}.{part}", name, wrapper, part, varies)
        function = getattr(wrapper, "func", None)  # C calls it, so the watch will not hear of that
        if isinstance(function, types.BuiltinFunctionType) and (impurity := impurity_of(function)):
            self.tape.refuse(f"{path} calls {impurity}")

    def _function(self, path: str, name: str, function: types.FunctionType, varies: bool) -> None:
        is_users = not is_ours(function.__code__)
        if varies or is_users:  # a notebook that reloads a module swaps its functions' code
            code = self.script.constant(function.__code__)
            self.script.require(f"{name}.__code__ is {code}", f"{path} has the same code")
        if is_users:
            self._attributes(path, name, function, varies)
        self.agenda.add_on([id(function.__code__)], partial(self._closure, path, name, function, varies))

    def _closure(self, path: str, name: str, function: types.FunctionType, varies: bool) -> None:
        variables = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
        for i, (variable, cell) in enumerate(variables):
            expression = f"{name}.__closure__[{i}]" if varies else self.script.constant(cell)
            holder = self._name(f"the cell of {variable}", expression, cell, varies)
            read, write = partial(getattr, cell, "cell_contents"), partial(setattr, cell, "cell_contents")
            absence = f"{holder} == {self.script.constant(types.CellType())}"
            slot = Slot(
                f"{variable} (of {function.__name__})",
                f"{holder}.cell_contents",
                absence,
                read,
                write,
                variable,
            )
            self._visit((id(cell), None), slot)
        if varies or not is_ours(function.__code__):
            for part in "__defaults__", "__kwdefaults__":
                if getattr(function, part):
                    self._part(f"{path}.{part}", name, function, part, varies)

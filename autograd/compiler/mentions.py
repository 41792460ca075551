"""The names that code mentions, and what waits for a mention."""

from __future__ import annotations

import collections
import dis
import functools
from collections.abc import Callable, Hashable, Iterable, Iterator
from types import CodeType
from typing import NamedTuple

_ATTRIBUTE_OPS = {"LOAD_ATTR", "LOAD_METHOD", "LOAD_SUPER_ATTR", "STORE_ATTR", "DELETE_ATTR", "IMPORT_FROM"}
_GLOBAL_OPS = {"LOAD_GLOBAL", "STORE_GLOBAL", "DELETE_GLOBAL", "LOAD_NAME", "LOAD_FROM_DICT_OR_GLOBALS"}
_STORES = {"STORE_ATTR", "STORE_GLOBAL", "STORE_DEREF", "LOAD_CONST"}  # the last for `setattr`
_READ_ANY_NAME = {"__dict__", "attrgetter", "methodcaller"}

# A cue is a name in the user's code, `by_library(name)`, the id of code that has started, or one of these.
ANY_NAME = ("any name",)  # the user's code computes names
GRADIENT = ("gradient",)  # some code reads or stores a gradient


def by_library(name: str) -> Hashable:
    """The cue for a name in a library's code, which reads only objects of that library's classes."""
    return "library", name


class Names(NamedTuple):
    """What one function of the user's mentions."""

    globals: list[str]
    attributes: list[Hashable]  # with ANY_NAME, if C may read others for it
    imports: list[str]


def strings_in(code: CodeType) -> list[str]:
    """The constants that could be names, as for `getattr`."""
    constants = [x for value in code.co_consts for x in (value if type(value) is tuple else [value])]
    return [x for x in constants if type(x) is str and x.isidentifier()]


@functools.lru_cache(4096)
def names_in(code: CodeType) -> Names:
    """The globals, the attributes and the modules that some code names."""
    names = Names([], [*strings_in(code)], [])
    for instruction in dis.get_instructions(code):
        if instruction.opname in _GLOBAL_OPS:
            names.globals.append(instruction.argval)
        elif instruction.opname in _ATTRIBUTE_OPS:
            names.attributes.append(instruction.argval)
        elif instruction.opname == "IMPORT_NAME":
            names.imports.append(instruction.argval)
        elif instruction.opname == "MATCH_CLASS" and instruction.arg:  # as `case Point(x, y)` does
            names.attributes.append(ANY_NAME)
    if not _READ_ANY_NAME.isdisjoint([*names.globals, *names.attributes, *code.co_freevars]):
        names.attributes.append(ANY_NAME)
    return names


def uses_of(name: str, codes: Iterable[CodeType], stores: bool) -> Iterator[tuple[str, int]]:
    """The file and line of each use of a name, or of each that may assign to it."""
    for code in codes:
        if name in (*code.co_names, *code.co_freevars, *code.co_consts):
            for x in dis.get_instructions(code):
                if type(x.argval) is str and x.argval == name and (x.opname in _STORES or not stores):
                    yield code.co_filename, (x.positions and x.positions.lineno) or code.co_firstlineno


class Agenda:
    """Work that is due, or will be on a cue. It is a queue, so a long chain of objects needs no stack."""

    def __init__(self) -> None:
        self._heard: set[Hashable] = set()
        self._waiting: dict[Hashable, list[list[Callable[[], object]]]] = collections.defaultdict(list)
        self._due: collections.deque[Callable[[], object]] = collections.deque()

    def add(self, task: Callable[[], object]) -> None:
        """Have a task done."""
        self._due.append(task)

    def add_on(self, cues: Iterable[Hashable], task: Callable[[], object]) -> None:
        """Have a task done once, when one of the cues has come."""
        cues, shared = list(cues), [task]
        if not self._heard.isdisjoint(cues):
            return self.add(task)
        for cue in cues:
            self._waiting[cue].append(shared)

    def hear(self, cues: Iterable[Hashable]) -> None:
        """These cues have come."""
        for cue in cues:
            self._heard.add(cue)
            for shared in self._waiting.pop(cue, ()):
                self._due.extend(shared)
                shared.clear()

    def work(self) -> None:
        """Do all that is due."""
        while self._due:
            self._due.popleft()()

    def clear(self) -> None:
        """Drop all tasks."""
        self._waiting.clear()
        self._due.clear()

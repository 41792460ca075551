"""The Python function that starts and ends a replay. It is written out, since it has only microseconds."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import Any

MISS = object()  # what a replay returns if it does not suit the call. It has then changed nothing.


def same(x: Any, y: Any) -> bool:
    """Whether two plain values cannot be told apart: 1 is not 1.0, 0.0 is not -0.0, and NaN is NaN."""
    return type(x) is type(y) and (x == y if x and x == x else repr(x) == repr(y))


class Script:
    """Lines of Python that read what a call depends on, and test it."""

    def __init__(self) -> None:
        self.lines: list[str | Callable[[], list[str]]] = []  # a function, if it depends on how the call ends
        self.reasons: list[str] = []  # each guard, in words
        self._constants: dict[int, tuple[str, Any]] = {}
        self._conditions: dict[str, str] = {}  # of each line that is a guard
        self._count = itertools.count()

    def new_name(self, prefix: str) -> str:
        """A name that nothing else has."""
        return f"{prefix}{next(self._count)}"

    def constant(self, value: Any) -> str:
        """The name of an object that the script holds."""
        if id(value) not in self._constants:
            self._constants[id(value)] = self.new_name("c"), value
        return self._constants[id(value)][0]

    def call(self, function: Callable[..., Any], *arguments: object) -> str:
        """The expression that calls a function on other expressions."""
        return f"{self.constant(function)}({', '.join(map(str, arguments))})"

    def variable(self, expression: str) -> str:
        """The name of what an expression gives in each call."""
        name = self.new_name("v")
        self.lines.append(f"{name} = {expression}")
        return name

    def guard(self, condition: str, reason: str) -> str:
        """The line that ends the replay unless a condition holds."""
        self.reasons.append(reason)
        self._conditions[line := f"if not ({condition}): return MISS"] = condition
        return line

    def require(self, condition: str, reason: str) -> None:
        """Add a guard."""
        self.lines.append(self.guard(condition, reason))

    def require_value(self, expression: str, value: Any, reason: str) -> None:
        """Add a guard that an expression gives this plain value."""
        name = self.constant(value)
        self.require(f"{expression} is {name} or {self.call(same, expression, name)}", reason)

    def function(self, body: Sequence[str]) -> Callable[[Any, Any], Any]:
        """`function(args, kwargs)`: the guards, and then `body`. It holds the constants, and nothing else."""
        lines = [line for x in self.lines for line in ([x] if isinstance(x, str) else x())]
        attempt = [
            "try:",
            *[f" {line}" for line in self._behind_facts(lines)],
            "except Exception: return MISS",
        ]
        names = {"MISS": MISS, **dict(self._constants.values())}
        exec("\n ".join(["def replay(args, kwargs):", *attempt, *body]), names)
        return names.pop("replay")

    def _behind_facts(self, lines: list[str]) -> list[str]:
        """The guards of fixed objects come first, and are skipped while nothing about those has changed."""
        from autograd.compiler.facts import Facts  # which loads LLVM

        facts, covered, others = Facts(dict(self._constants.values())), list[str](), list[str]()
        for line in lines:
            (covered if line in self._conditions and facts.cover(self._conditions[line]) else others).append(
                line
            )
        return [f"if not {self.call(facts.test())}:", *[f" {line}" for line in covered or ["pass"]], *others]

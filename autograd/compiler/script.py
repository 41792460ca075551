"""The Python function that starts and ends a replay. It is written out, since it has only microseconds."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

MISS = object()  # what a replay returns if it does not suit the call. It has then changed nothing.


class Script:
    """Lines of Python that read what a call depends on, and test it.

    Every variable also has the value that it had in the traced call, so an expression can be tried out.
    """

    def __init__(self) -> None:
        self.lines: list[str | Callable[[], list[str]]] = []  # a function, if it depends on how the call ends
        self.values: dict[str, Any] = {"MISS": MISS}
        self.constants: dict[int, str] = {}
        self.reasons: list[str] = []

    def constant(self, value: Any) -> str:
        """The name of an object that the script holds."""
        if id(value) not in self.constants:
            self.constants[id(value)] = name = f"c{len(self.values)}"
            self.values[name] = value
        return self.constants[id(value)]

    def variable(self, expression: str, value: Any) -> str:
        """The name of what an expression gives in each call."""
        name = f"v{len(self.values)}"
        self.values[name] = value
        self.lines.append(f"{name} = {expression}")
        return name

    def guard(self, condition: str, reason: str) -> str:
        """The line that ends the replay unless a condition holds."""
        self.reasons.append(reason)
        return f"if not ({condition}): return MISS"

    def require(self, condition: str, reason: str) -> None:
        """Add a guard."""
        self.lines.append(self.guard(condition, reason))

    def evaluate(self, expression: str) -> Any:
        """What an expression gives now, with the traced call's variables."""
        return eval(expression, self.values)

    def assign(self, expression: str, value: Any) -> None:
        """Store a value in the place that an expression names."""
        exec(f"{expression} = value", self.values, {"value": value})

    def function(self, body: list[str]) -> Callable[[Any, Any], Any]:
        """`function(args, kwargs)`: the guards, and then `body`. It holds the constants, and nothing else."""
        self.lines = [x for line in self.lines for x in ([line] if isinstance(line, str) else line())]
        guards = ["try:", " pass", *[f" {line}" for line in self.lines], "except Exception: return MISS"]
        names = {name: self.values[name] for name in ("MISS", *self.constants.values())}
        exec("\n ".join(["def replay(args, kwargs):", *guards, *body]), names)
        return names.pop("replay")

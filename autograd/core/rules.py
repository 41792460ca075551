"""Derivative rules: plain functions whose parameter names say what they need."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from typing import Any


class Rule:
    """A derivative rule, and the names of what it needs after its first `given` parameters."""

    def __init__(
        self, function: Callable[..., Any], given: int = 1, needs: Sequence[str] | None = None
    ) -> None:
        self.function = function
        spelt = getattr(function, "reference", function)  # a dispatcher's parameters are its reference's
        parameters = list(inspect.signature(spelt).parameters.values())[given:]
        self.needs = tuple([parameter.name for parameter in parameters] if needs is None else needs)
        self.optional = {parameter.name for parameter in parameters if parameter.default is None}
        self.keywords = [x.name for x in parameters if x.kind is x.KEYWORD_ONLY]

    def pick(self, saved: dict[str, Any]) -> list[Any]:
        """What it needs, in order."""
        return [*map(saved.__getitem__, self.needs)]

    def call(self, function: Callable[..., Any], saved: dict[str, Any], *given: Any) -> Any:
        """Call the rule or its stand-in. Keyword-only needs go by name: to a dispatcher, as settings."""
        if not self.keywords:
            return function(*given, *self.pick(saved))
        operands = self.pick(saved)[: -len(self.keywords)]
        return function(*given, *operands, **{name: saved[name] for name in self.keywords})

    def run(self, grad: Any, saved: dict[str, Any]) -> Any:
        """The rule of one input, on a node's saved values."""
        return self.function(grad, *self.pick(saved))

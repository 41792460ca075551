"""Derivative rules: plain functions whose parameter names say what they need."""

from __future__ import annotations

import inspect
import operator
from collections.abc import Callable, Sequence
from typing import Any


class Rule:
    """A derivative rule, and the names of what it needs after its first `given` parameters."""

    def __init__(
        self, function: Callable[..., Any], given: int = 1, needs: Sequence[str] | None = None
    ) -> None:
        self.function = function
        parameters = list(inspect.signature(function).parameters.values())[given:]
        self.needs = tuple([parameter.name for parameter in parameters] if needs is None else needs)
        self.optional = {parameter.name for parameter in parameters if parameter.default is None}
        self.run = _bind(function, self.needs)

    def pick(self, saved: dict[str, Any]) -> list[Any]:
        """What it needs, in order."""
        return [saved[name] for name in self.needs]


def _bind(function: Callable[..., Any], needs: tuple[str, ...]) -> Callable[[Any, dict[str, Any]], Any]:
    """The rule as a function of the gradient and the saved values."""
    if not needs:
        return lambda grad, saved: function(grad)
    if len(needs) == 1:
        (name,) = needs
        return lambda grad, saved: function(grad, saved[name])
    if len(needs) == 2:
        first, second = needs
        return lambda grad, saved: function(grad, saved[first], saved[second])
    pick = operator.itemgetter(*needs)
    return lambda grad, saved: function(grad, *pick(saved))

"""An attribute that follows from others until it is assigned."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Generic, TypeVar

Result = TypeVar("Result")


class derived(Generic[Result]):
    """Like `property`, but a subclass or a user may assign a value, which then stays.

    It has no `__set__`, so Python looks in the instance first.
    """

    def __init__(self, compute: Callable[[Any], Result]) -> None:
        self.compute, self.__doc__ = compute, compute.__doc__

    def __get__(self, instance: Any, owner: type | None = None) -> Result:
        return self if instance is None else self.compute(instance)  # type: ignore[return-value]

    if TYPE_CHECKING:

        def __set__(self, instance: Any, value: Result) -> None: ...

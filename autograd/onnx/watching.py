"""Sizes that tell what the user's code does with them.

Calls at a few sizes cannot reveal `if n > 5000` or `n % 5000`. So a size that the user's code reads is a
number that notes each calculation and comparison, and the exported model repeats those.
"""

from __future__ import annotations

import contextlib
import math
import operator
import sys
from collections.abc import Callable, Iterable, Iterator
from types import FrameType
from typing import TYPE_CHECKING, Any, NamedTuple

from autograd._tensor import Tensor
from autograd.core.tensor_base import TensorBase
from autograd.functions.arguments import Size
from autograd.onnx.errors import is_users, users_line

if TYPE_CHECKING:
    from autograd.onnx.tracing import Trace

CALCULATIONS = (
    operator.add,
    operator.sub,
    operator.mul,
    operator.truediv,
    operator.floordiv,
    operator.mod,
    operator.pow,
)
ROUNDINGS: tuple[Callable[..., Any], ...] = math.floor, math.ceil, math.trunc, round
COMPARISONS = {
    operator.eq: "==",
    operator.ne: "!=",
    operator.lt: "<",
    operator.le: "<=",
    operator.gt: ">",
    operator.ge: ">=",
}
READ, ESCAPE = "read", "escape"


class Event(NamedTuple):
    """One use of a size. A `READ` has a traced tensor and a dimension as operands.

    After an `ESCAPE`, such as `int(n)` or `math.sqrt(n)`, the number goes on unwatched.
    """

    number: int
    function: Any
    operands: tuple[Any, ...]  # events and plain numbers
    result: Any
    line: str


class _Watched:
    trace: Trace
    event: Event

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self.event.result), (self.event.result,)


class _Int(_Watched, int):
    __hash__ = int.__hash__


class _Float(_Watched, float):
    __hash__ = float.__hash__


def noted(trace: Trace, function: Any, operands: tuple[Any, ...], result: Any) -> Any:
    """Add an event to the trace, and give its result: watched, if it is a number that has not escaped."""
    trace.events.append(event := Event(trace.next_number(), function, operands, result, users_line()))
    if function is ESCAPE or type(result) not in (int, float):
        return result
    number: Any = (_Int if type(result) is int else _Float)(result)
    number.trace, number.event = trace, event
    return number


def _len(sized: Any, /) -> int:
    return sized.shape[0] if isinstance(sized, TensorBase) and sized.ndim else len(sized)


@contextlib.contextmanager
def watching_len(modules: Iterable[dict[str, Any]]) -> Iterator[None]:
    """Python's own `len` gives only plain integers. So these globals get another for a while."""
    lacking = [names for names in modules if "len" not in names]
    try:
        for names in lacking:
            names["len"] = _len
        yield
    finally:
        for names in lacking:
            names.pop("len", None)


_GO_BETWEENS = vars(TensorBase)["shape"].fget, Tensor.size, Tensor.__len__, Tensor.numel, Size.numel, _len
_THEIR_CODE = {function.__code__ for function in _GO_BETWEENS}


def asker(frame: FrameType) -> FrameType | None:
    """The frame of the user's code, if it is that which asks for a size or works with one."""
    while frame.f_code in _THEIR_CODE and frame.f_back is not None:
        frame = frame.f_back
    return frame if is_users(frame) else None


def plain(number: Any) -> Any:
    """The same number, unwatched."""
    return number.event.result if isinstance(number, _Watched) else number


def _method(
    function: Callable[..., Any], kind: Any = None, *fixed: Any, reflected: bool = False
) -> Callable[..., Any]:
    def method(self: _Watched, *others: Any) -> Any:
        if not all(isinstance(other, (int, float)) for other in others):
            if not all(getattr(other, "ndim", None) == 0 and hasattr(other, "flags") for other in others):
                return NotImplemented
            others = tuple(other.item() for other in others)  # NumPy's scalars
        operands = (self, *others, *fixed)[:: -1 if reflected else 1]
        result, trace = function(*map(plain, operands)), self.trace
        if not (trace.running and asker(sys._getframe(1))):
            return result
        events = tuple(
            x.event if isinstance(x, _Watched) and x.trace is trace else plain(x) for x in operands
        )
        return noted(trace, ESCAPE if function is round and others else kind or function, events, result)

    return method


for _function in (
    *CALCULATIONS,
    divmod,
    operator.lshift,
    operator.rshift,
    operator.and_,
    operator.or_,
    operator.xor,
):
    _name, _kind = _function.__name__.strip("_"), None if _function in CALCULATIONS else ESCAPE
    setattr(_Watched, f"__{_name}__", _method(_function, _kind))
    setattr(_Watched, f"__r{_name}__", _method(_function, _kind, reflected=True))
for _plain in (*COMPARISONS, *ROUNDINGS, operator.neg, abs):
    setattr(_Watched, f"__{_plain.__name__}__", _method(_plain))  # type: ignore[arg-type]
for _name, _method_of_it in {
    "__bool__": _method(operator.ne, None, 0),
    "__int__": _method(int, ESCAPE),
    "__float__": _method(float, ESCAPE),
}.items():
    setattr(_Watched, _name, _method_of_it)

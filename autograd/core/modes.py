"""What each thread is doing: whether it builds a graph, who watches, and inside which modules."""

from __future__ import annotations

import contextlib
import contextvars
import functools
import inspect
import operator
import threading
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from autograd.core.blocks import Reversible, Step, in_turn, restorer
from autograd.kernels.runtime.taping import refuse

_Function = TypeVar("_Function", bound=Callable[..., Any])

# Inf and NaN are results, not warnings. NumPy keeps that choice in a context variable. Running in a copy of
# a prepared context, or setting the variable, costs far less than entering `np.errstate`.
_quiet = contextvars.Context()
_quiet.run(np.seterr, all="ignore")
quiet = _quiet.copy
((numpy_errors, IGNORED),) = _quiet.items()


class Observer:
    """Watches one thread's ops. Recording, profiling and checkpointing are all observers."""

    wants_steps = False  # to see each step of a recurrent layer, which otherwise is one op
    wants_ops = True  # so a compiled function runs plain

    def before(self, op: Any) -> None:
        """The op is about to compute."""

    def after(self, op: Any, inputs: tuple, settings: dict[str, Any], outputs: tuple, node: Any) -> None:
        """The op has made `outputs`. `node` is its place in the graph, or None if it is not tracked.

        An effect makes none, and has changed its first `op.writes` inputs. Its inputs may be floats.
        """

    def launched(self, ops: str, elements: int, multiply_adds: int, start: float, seconds: float) -> None:
        """A compiled program has run one of its launches."""

    def entering(self, module: Any) -> None:
        """A call of the module begins. It is not yet in `state.scope`."""

    def writing(self, tensor: Any) -> None:
        """The tensor, which is not a view, is about to be changed in place."""

    def sampling(self, generator: Any) -> None:
        """Random numbers are about to be drawn."""

    def finished(self) -> None:
        """The block that it watched has ended."""


class _State(threading.local):
    def __init__(self) -> None:
        self.grad_enabled = True
        self.observers: tuple[Observer, ...] = ()
        self.scope: tuple[Any, ...] = ()  # the modules being called, outermost first; kept only if observed
        self.levels: tuple[Any, ...] = ()  # the transforms being run, outermost first
        self.at_end_of_backward: list[Callable[[], None]] | None = None
        self.replays = True  # whether `ag.compile`'s functions may, or run plain
        self.origins_met = 0  # how often backward has gone through a gradient; see `origins.py`


state = _State()


class setting(Reversible):
    """Give one field of this thread's state another value for a while."""

    def __init__(self, field: str, value: Any) -> None:
        self.field, self.value = field, value

    def __enter__(self) -> Any:  # written out, since some ops come through here
        fields = state.__dict__
        self.close = functools.partial(setattr, state, self.field, fields[self.field])
        fields[self.field] = self.value


class observing(Reversible):
    """Show this thread's ops to a new observer, in a block or in each call of a decorated function."""

    def __init__(self, make: Callable[[], Observer], unless_present: bool = False) -> None:
        self.make, self.unless_present = make, unless_present

    def undoing(self) -> list[Step]:
        self.observer = self.make()
        return [restorer(state, "observers"), self.observer.finished]

    def begin(self) -> Observer:
        refuse("it records, profiles or checks ops", "put that block around the compiled function")
        if not (self.unless_present and any(isinstance(x, type(self.observer)) for x in state.observers)):
            state.observers += (self.observer,)
        return self.observer

    def __call__(self, function: _Function) -> _Function:
        def call(*args: Any, **kwargs: Any) -> Any:
            with observing(self.make, self.unless_present):
                return function(*args, **kwargs)

        return functools.wraps(function)(call)  # type: ignore[return-value]


def scope(module: Any) -> contextlib.AbstractContextManager[None]:
    """Tell observers that ops now run inside this module."""
    for observer in state.observers:
        observer.entering(module)
    return setting("scope", (*state.scope, module))


def is_grad_enabled() -> bool:
    """Whether ops in this thread are added to the graph."""
    return state.grad_enabled


_TURN_OFF, _TURN_ON = (functools.partial(setattr, state, "grad_enabled", flag) for flag in (False, True))


class _GradMode(Reversible):
    """A grad mode for a `with` block, or for every call of a decorated function."""

    enabled: bool
    _thread: Any = None

    def __new__(cls, mode: Any = None) -> Any:
        # Without brackets, `@no_grad` hands us the function itself.
        return cls()(mode) if callable(mode) else Reversible.__new__(cls)

    def __reduce__(self) -> tuple[Any, ...]:
        return (enable_grad if self.enabled else no_grad), ()

    def __enter__(self) -> Any:
        close = _TURN_ON if state.grad_enabled else _TURN_OFF
        if self.__dict__.setdefault("close", close) is not close:
            self._close_by_thread(close)
        state.grad_enabled = self.enabled

    def _close_by_thread(self, close: Step) -> None:
        """Threads may share this object, and each may enter it again, from another mode than the first."""
        if self._thread is None:
            local = type("Closing", (threading.local,), {"close": staticmethod(self.close)})
            self.__dict__.setdefault("_thread", local())
        self.close = functools.partial(operator.methodcaller("close"), self._thread)
        self._thread.close = in_turn([close, restorer(self._thread, "close")])

    def __call__(self, function: _Function) -> _Function:
        def call(*args: Any, **kwargs: Any) -> Any:
            with setting("grad_enabled", self.enabled):
                return function(*args, **kwargs)

        def iterate(*args: Any, **kwargs: Any) -> Any:
            # The mode holds while the generator runs, and not in the caller's code between two yields.
            generator = function(*args, **kwargs)
            resume, message = generator.send, None
            while True:
                try:
                    with setting("grad_enabled", self.enabled):
                        item = resume(message)
                except StopIteration as stop:
                    return stop.value
                try:
                    resume, message = generator.send, (yield item)
                except BaseException as error:
                    resume, message = generator.throw, error

        wrapper = iterate if inspect.isgeneratorfunction(function) else call
        return functools.wraps(function)(wrapper)  # type: ignore[return-value]


class no_grad(_GradMode):
    """Build no graph inside this block or decorated function."""

    enabled = False


class enable_grad(_GradMode):
    """Build a graph inside this block or decorated function, even under `no_grad`."""

    enabled = True


class inference_mode(_GradMode):
    """`no_grad` by another name. Its results are ordinary tensors, which a later graph may use."""

    def __init__(self, mode: bool = True) -> None:
        self.enabled = not mode


class set_grad_enabled(_GradMode):
    """Set this thread's grad mode: from now on, or only for a `with` block or decorated function."""

    close = property(operator.attrgetter("_restore"))

    def __init__(self, mode: bool) -> None:
        self._restore, self.enabled = restorer(state, "grad_enabled"), bool(mode)
        state.grad_enabled = self.enabled

    def __enter__(self) -> Any:
        state.grad_enabled = self.enabled

    def __call__(self, function: _Function) -> _Function:
        self._restore()
        return super().__call__(function)

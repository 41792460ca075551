"""What each thread is doing: whether it builds a graph, who watches, and inside which modules."""

from __future__ import annotations

import contextlib
import functools
import inspect
import threading
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

_Function = TypeVar("_Function", bound=Callable[..., Any])


class Observer:
    """Watches one thread's ops. Recording, profiling and checkpointing are all observers."""

    wants_steps = False  # to see each step of a recurrent layer, which otherwise is one op

    def before(self, op: Any) -> None:
        """The op is about to compute."""

    def after(self, op: Any, inputs: tuple, settings: dict[str, Any], outputs: tuple, node: Any) -> None:
        """The op has made `outputs`. `node` is its place in the graph, or None if it is not tracked."""

    def entering(self, module: Any) -> None:
        """A call of the module begins. It is not yet in `state.scope`."""

    def writing(self, tensor: Any) -> None:
        """The tensor, which is not a view, is about to be changed in place."""

    def sampling(self, generator: Any) -> None:
        """Random numbers are about to be drawn."""


class _State(threading.local):
    def __init__(self) -> None:
        self.grad_enabled = True
        self.observers: tuple[Observer, ...] = ()
        self.scope: tuple[Any, ...] = ()  # the modules being called, outermost first; kept only if observed
        self.levels: tuple[Any, ...] = ()  # the transforms being run, outermost first
        self.at_end_of_backward: list[Callable[[], None]] | None = None
        self.origins_met = 0  # how often backward has gone through a gradient; see `origins.py`


state = _State()


@contextlib.contextmanager
def setting(field: str, value: Any) -> Iterator[None]:
    """Give one field of this thread's state another value for a while."""
    previous = getattr(state, field)
    setattr(state, field, value)
    try:
        yield
    finally:
        setattr(state, field, previous)


def observing(observer: Observer) -> contextlib.AbstractContextManager[None]:
    """Show this thread's ops to an observer."""
    return setting("observers", (*state.observers, observer))


def scope(module: Any) -> contextlib.AbstractContextManager[None]:
    """Tell observers that ops now run inside this module."""
    for observer in state.observers:
        observer.entering(module)
    return setting("scope", (*state.scope, module))


def is_grad_enabled() -> bool:
    """Whether ops in this thread are added to the graph."""
    return state.grad_enabled


class _GradMode:
    """A grad mode for a `with` block, or for every call of a decorated function."""

    enabled: bool

    def __new__(cls, mode: Any = None) -> Any:
        # Without brackets, `@no_grad` hands us the function itself.
        return cls()(mode) if callable(mode) else super().__new__(cls)

    def __init__(self) -> None:
        self._outer: dict[int, list[bool]] = {}  # by thread, since threads may share this object

    def __enter__(self) -> None:
        self._outer.setdefault(threading.get_ident(), []).append(state.grad_enabled)
        state.grad_enabled = self.enabled

    def __exit__(self, *exception: object) -> None:
        state.grad_enabled = self._outer[threading.get_ident()].pop()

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
        super().__init__()
        self.enabled = not mode


class set_grad_enabled(_GradMode):
    """Set this thread's grad mode: from now on, or only for a `with` block or decorated function."""

    def __init__(self, mode: bool) -> None:
        self._previous, self.enabled = state.grad_enabled, bool(mode)
        state.grad_enabled = self.enabled

    def __enter__(self) -> None:
        state.grad_enabled = self.enabled

    def __exit__(self, *exception: object) -> None:
        state.grad_enabled = self._previous

    def __call__(self, function: _Function) -> _Function:
        state.grad_enabled = self._previous
        return super().__call__(function)

"""A compiled function: its replays, and when to trace another."""

from __future__ import annotations

import contextlib
import functools
import math
import sys
import types
import warnings
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from autograd.compiler.refusal import CompileError, CompileWarning, Refusal
from autograd.compiler.script import MISS
from autograd.console import printable
from autograd.core import trees
from autograd.core.modes import state
from autograd.core.tensor_base import TensorBase
from autograd.kernels.runtime.buffers import release_memory
from autograd.kernels.runtime.taping import current_tape, lock_for_one_process, refuse

if TYPE_CHECKING:
    from autograd.compiler.explanation import Listing
    from autograd.compiler.replay import Replay
    from autograd.compiler.slots import Habits
    from autograd.compiler.tracing import TracedCall

MOST_REPLAYS = 8  # the least recently used goes
FIRST_TRACES, CALLS_FOR_A_TRACE = 16, 500  # how many traces are allowed, and how one more is earned
ATTEMPTS = 3  # an optimizer's first step makes its state, and a layer's first call may set it up
_MOST_SIGNATURES = 4096
_SOON = 32  # misses; a shape that comes back more rarely, as a growing cache's does, repays no trace
_MODES = None, "default", "reduce-overhead", "max-autotune", "max-autotune-no-cudagraphs"

_tracing = lock_for_one_process()  # a trace disguises the tensors that it finds, so there is one at a time


def _signature(args: Any, kwargs: Any) -> tuple[object, ...]:
    leaves = trees.leaves((args, kwargs))
    return tuple([(x.shape, x.dtype) if isinstance(x, TensorBase) else type(x) for x in leaves])


class Compiled:
    """A function that gives what `function` gives, by replaying a native program where it can.

    Args:
        function: what to call.
        fullgraph: a call that cannot be captured is an error.
        same_bits: a traced call is undone and replayed, so that its bits are those of any other replay.
        quiet: give no warning.
    """

    def __init__(
        self,
        function: Callable[..., Any],
        fullgraph: bool = False,
        same_bits: bool = False,
        quiet: bool = False,
    ) -> None:
        functools.update_wrapper(self, function, updated=())
        self.__wrapped__, self._name = function, getattr(function, "__name__", type(function).__name__)
        self._fullgraph, self._same_bits, self._quiet = fullgraph, same_bits, quiet
        self._replays: list[Replay] = []
        self._habits: Habits | None = None
        self._signatures: dict[tuple[object, ...], int] = {}  # the number of the latest miss with each
        self._late_returns = 0
        self._hits = self._misses = self._traces = self._failures = 0
        self._refusal: Refusal | None = None
        self._has_warned = False

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def __reduce__(self) -> str | tuple[Any, ...]:
        name = getattr(self, "__qualname__", "")
        if getattr(sys.modules.get(self.__module__), name, None) is self:  # it has taken its function's name
            return name
        return Compiled, (self.__wrapped__, self._fullgraph, self._same_bits, self._quiet)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if not state.replays or ((state.observers or state.levels) and self._must_run_plain()):
            return self.__wrapped__(*args, **kwargs)
        replays = self._replays
        for replay in replays:
            if (result := replay.run(args, kwargs)) is not MISS:
                self._hits += 1
                if replay is not replays[0]:
                    self._replays = [replay, *[other for other in replays if other is not replay]]
                return result
        self._misses += 1
        if self._is_worth_tracing(args, kwargs) and (result := self._trace(args, kwargs)) is not MISS:
            return result
        return self.__wrapped__(*args, **kwargs)

    def explain(self, all_guards: bool = False) -> str:
        """The latest program: its kernels, its memory and its guards, summed up. Or why there is none."""
        if not self._replays:
            return printable(f"{self._name} runs plain: {self._refusal or 'it has not been called yet'}")
        from autograd.compiler.explanation import describe

        plain = max(self._misses - self._traces, 0)
        calls = f"Calls: {self._hits:,} replayed, {self._traces:,} traced, {plain:,} plain."
        lines = describe(self._name, self._replays[0], all_guards)
        lines += "", f"{calls} Programs: {len(self._replays)}."
        lines += [f"The latest trace failed: {self._refusal}"] * bool(self._failures)
        return printable("\n".join(lines))

    def listings(self) -> list[Listing]:
        """The latest program as plain data, in up to three parts."""
        if not self._replays:
            raise ValueError(f"there is no program, as {self.explain()}")
        from autograd.compiler.explanation import listings_of

        return listings_of(self._name, self._replays[0])

    @staticmethod
    def _must_run_plain() -> bool:
        """Recording, anomaly detection and transforms need to see each op."""
        return bool(state.levels) or any(observer.wants_ops for observer in state.observers)

    def _is_worth_tracing(self, args: Any, kwargs: Any) -> bool:
        """The first call is. Later, shapes must have come lately, so that unique ones cost nothing."""
        # Replays pay for traces. Calls that miss earn fewer and fewer, so that a change for good is noticed.
        earned = self._hits // CALLS_FOR_A_TRACE + (self._misses // CALLS_FOR_A_TRACE).bit_length()
        if self._refusal and self._failures >= ATTEMPTS + earned:
            self._report(self._refusal)
            return False
        if sys.getprofile() is not None:  # the watch would put a profiler out of work
            return False
        signature, is_first = _signature(args, kwargs), not self._signatures
        since = self._misses - self._signatures.get(signature, -math.inf)
        is_due = is_first or since <= _SOON or self._fullgraph or self._same_bits
        if len(self._signatures) >= _MOST_SIGNATURES:
            self._signatures = {}
        self._signatures[signature] = self._misses
        self._late_returns += not is_due and since < math.inf
        if self._late_returns > FIRST_TRACES + self._hits and not self._has_warned:
            remedy = "pad to fewer shapes, and give a cache its full size from the start"
            self._report(Refusal.at_definition(self.__wrapped__, "its shapes keep changing", remedy))
        if is_due and self._traces >= FIRST_TRACES + earned:
            self._report(self._too_many_traces())
            return False
        return is_due

    def _too_many_traces(self) -> Refusal:
        cause = f"it has been compiled {self._traces} times, as its shapes or its state keep changing"
        if self._habits and self._habits.culprit:
            return self._habits.culprit
        return Refusal.at_definition(
            self.__wrapped__, cause, "pad to fewer shapes, and pass state as tensors"
        )

    def _trace(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """The result of a traced call, or MISS if the call is still to be made."""
        from autograd.compiler.slots import Habits  # these load LLVM
        from autograd.compiler.tracing import TracedCall

        self._habits = self._habits or Habits()
        for _ in range(ATTEMPTS):
            call = TracedCall(self._name, self.__wrapped__, self._habits, undoes=self._same_bits)
            try:
                if not _tracing.acquire(blocking=False):
                    break
                result = call.run(list(args), dict(kwargs))
            finally:
                with contextlib.suppress(RuntimeError):  # if it was not acquired
                    _tracing.release()
            self._learn_from(call)
            if not call.is_undone:
                return result
            if call.replay:
                return call.replay.run(args, kwargs)
        return MISS

    def _learn_from(self, call: TracedCall) -> None:
        self._traces += 1
        if call.replay:
            self._replays, self._failures = [call.replay, *self._replays[: MOST_REPLAYS - 1]], 0
            release_memory()  # a replay has its arena, and would leave the blocks of the traced call idle
        elif call.refusal:
            self._refusal, self._failures = call.refusal, self._failures + 1
            if self._failures >= ATTEMPTS or (self._fullgraph and call.is_certain):
                self._report(call.refusal)

    def _report(self, refusal: Refusal) -> None:
        if self._fullgraph:
            raise CompileError(f"{self._name} cannot be compiled: {refusal}")
        if not (self._quiet or self._has_warned):
            self._has_warned = True
            message = f"{self._name} runs plain, since {refusal.cause}: {refusal.remedy}"
            warnings.warn_explicit(message, CompileWarning, refusal.file, refusal.line)


def compile(
    model: Callable[..., Any] | None = None,
    *,
    fullgraph: bool = False,
    dynamic: bool | None = None,
    backend: str = "inductor",
    mode: str | None = None,
    options: dict[str, Any] | None = None,
    disable: bool = False,
) -> Any:
    """A function or a module that gives the same results and side effects, as one native program.

    What cannot be captured runs plain, with one warning that names the line. With `fullgraph` that is an
    error. `disable`, or the backend "eager", gives `model` itself. PyTorch's other arguments only tune its
    own compiler, and change nothing here.
    """
    if mode not in _MODES or not isinstance(backend, str):
        raise ValueError(f"compile: the mode must be one of {_MODES}, and the backend a name")
    if model is None:
        return functools.partial(compile, fullgraph=fullgraph, backend=backend, disable=disable)
    if not callable(model):
        raise TypeError(f"compile takes a function or a module, not {type(model).__name__}")
    if disable or backend == "eager":
        return model
    compiled = Compiled(model, fullgraph)
    with_call = getattr(type(model), "__with_call__", None)
    return with_call(model, compiled) if with_call else compiled


def disable(
    function: Callable[..., Any] | None = None, recursive: bool = True, *, reason: str | None = None
) -> Any:
    """Mark a function, so that a compiled call that comes to it runs plain."""
    if function is None:
        return disable

    @functools.wraps(function, updated=())
    def disabled(*args: Any, **kwargs: Any) -> Any:
        refuse("it calls a function that compiler.disable has marked")
        return function(*args, **kwargs)

    return disabled


def is_compiling() -> bool:
    """Whether this call is being traced. What it does then, its replays do too."""
    return current_tape() is not None

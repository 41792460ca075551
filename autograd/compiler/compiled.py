"""A compiled function: its replays, and when to trace another."""

from __future__ import annotations

import dis
import functools
import sys
import threading
import types
import warnings
from collections.abc import Callable, Hashable
from typing import Any

from autograd.compiler.refusal import CompileError, CompileWarning, Refusal, is_ours
from autograd.compiler.script import MISS
from autograd.core import trees
from autograd.core.modes import setting, state
from autograd.core.tensor_base import TensorBase

MOST_REPLAYS = 8  # the least recently used goes
FIRST_TRACES, CALLS_FOR_A_TRACE = 16, 500  # how many traces are allowed, and how one more is earned
ATTEMPTS = 3  # an optimizer's first step makes its state, and a layer's first call may set it up
_MOST_MISSES = 4096
_MODES = None, "default", "reduce-overhead", "max-autotune", "max-autotune-no-cudagraphs"


def _signature(args: Any, kwargs: Any) -> Hashable:
    return tuple(
        [(x.shape, x.dtype) if isinstance(x, TensorBase) else type(x) for x in trees.leaves((args, kwargs))]
    )


def _is_tensors(value: Any) -> bool:
    return all(x is None or isinstance(x, TensorBase) for x in trees.leaves(value)) and type(value) not in (
        list,
        dict,
    )


class Compiled:
    """A function that gives what `function` gives, by replaying a native program where it can."""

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
        self._replays: list[Any] = []
        self._habits: Any = None
        self._missed: set[Hashable] = set()
        self._tracing = threading.Lock()
        self._traces = self._calls = self._failures = 0
        self._refusal: Refusal | None = None
        self._has_warned = False

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def __reduce__(self) -> tuple[Any, ...]:
        return Compiled, (self.__wrapped__, self._fullgraph, self._same_bits, self._quiet)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if state.observers or state.levels:
            return self._observed(args, kwargs)
        self._calls += 1
        replays = self._replays
        for replay in replays:
            if (result := replay.run(args, kwargs)) is not MISS:
                if replay is not replays[0]:
                    self._replays = [replay, *[other for other in replays if other is not replay]]
                return result
        if self._is_worth_tracing(args, kwargs) and self._tracing.acquire(blocking=False):
            try:
                return self._trace(list(args), kwargs)
            finally:
                self._tracing.release()
        return self.__wrapped__(*args, **kwargs)

    def explain(self) -> str:
        """The latest program: its kernels, its memory and its guards. Or else why there is none."""
        if not self._replays:
            return f"{self._name} runs plain: {self._refusal or 'it has not been called yet'}"
        from autograd.compiler.explanation import describe, kernels_of

        replay, lines = self._replays[0], []
        for title, program in (self._name, replay.forward), ("its backward pass", replay.backward):
            lines += describe(title, program, kernels_of(program, replay.labels, {})) if program else []
        return "\n".join([*lines, "guards:", *[f"  {reason}" for reason in dict.fromkeys(replay.guards)]])

    def _observed(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """Recording, anomaly detection and transforms need to see each op."""
        return self.__wrapped__(*args, **kwargs)

    def _is_worth_tracing(self, args: Any, kwargs: Any) -> bool:
        """The first call is. Later, shapes must have come before, so that unique ones cost nothing."""
        if self._failures >= ATTEMPTS or sys.getprofile() is not None:
            if self._fullgraph and self._refusal:
                self._report(self._refusal)
            return False
        signature = _signature(args, kwargs)
        if len(self._missed) >= _MOST_MISSES:
            self._missed = set()
        is_known = signature in self._missed or not self._missed or self._fullgraph or self._same_bits
        self._missed.add(signature)
        if is_known and self._traces >= FIRST_TRACES + self._calls // CALLS_FOR_A_TRACE:
            cause = f"it has been compiled {self._traces} times, as its shapes or its state keep changing"
            self._report(self._at_definition(cause, "pad to fewer shapes, and pass what changes as tensors"))
            return False
        return is_known

    def _trace(self, args: list[Any], kwargs: dict[str, Any]) -> Any:
        from autograd.compiler.numbers import plain  # these load LLVM
        from autograd.compiler.outputs import Unsupported
        from autograd.compiler.replay import Replay
        from autograd.compiler.tape import Tape
        from autograd.compiler.watch import Habits, Watch

        self._traces, self._habits = self._traces + 1, self._habits or Habits()
        tape, function, modes = Tape(self._same_bits), self.__wrapped__, state.grad_enabled
        watch = Watch(tape, self._habits)
        watch.begin(function, args, kwargs)
        try:
            with setting("observers", (tape,)):
                try:
                    tape.start()
                    sys.setprofile(watch)
                    result = function(*args, **kwargs)
                finally:
                    sys.setprofile(None)
                    tape.stop()
                    changed, others = watch.finish()
                refusal = tape.refusal or self._side_effect(watch, changed, others)
                if state.grad_enabled is not modes:
                    refusal = self._at_definition("it leaves grad mode changed", "use a with block")
                if refusal is None and all(slot.varies or slot.value is None for slot, _ in changed):
                    try:
                        replay = Replay(self._name, function, watch, result, changed)
                    except Unsupported as error:
                        refusal = self._at_definition(*error.args)
                    else:
                        self._replays, self._failures = [replay, *self._replays[: MOST_REPLAYS - 1]], 0
        finally:
            tape.stop()
            watch.script.values.clear()
        self._habits.varying |= {slot.path for slot, _ in changed}
        if refusal is not None:
            self._refusal, self._failures = refusal, self._failures + 1
            if self._failures >= ATTEMPTS or (self._fullgraph and refusal is tape.refusal):
                self._report(refusal)
        return (
            trees.map_leaves(plain, result)
            if any(x is not plain(x) for x in trees.leaves(result))
            else result
        )

    def _side_effect(self, watch: Any, changed: list[Any], others: list[str]) -> Refusal | None:
        """A replay can put tensors in the place of tensors, and change nothing else."""
        paths = [
            slot.path
            for slot, now in changed
            if not (slot.can_assign and _is_tensors(slot.value) and _is_tensors(now))
        ]
        if not paths + others:
            return None
        path = (paths + others)[0]
        refusal = self._at_definition(f"it changes {path}", "keep that in a tensor, or change it outside")
        name = path.partition(" (of ")[0].split("[")[0].rpartition(".")[2]
        for code in sorted(
            (code for code in watch.codes if not is_ours(code)), key=lambda code: code.co_firstlineno
        ):
            uses = [
                x
                for x in dis.get_instructions(code)
                if x.argval == name and x.positions and x.positions.lineno
            ]
            for use in sorted(uses, key=lambda x: not x.opname.startswith("STORE"))[:1]:
                refusal = refusal._replace(file=code.co_filename, line=use.positions.lineno)  # type: ignore[union-attr]
        return refusal

    def _at_definition(self, cause: str, remedy: str) -> Refusal:
        function = getattr(self.__wrapped__, "forward", self.__wrapped__)
        code = getattr(function, "__code__", None)
        if code is None or is_ours(code):
            return Refusal.here(cause, remedy)
        return Refusal(cause, remedy, code.co_filename, code.co_firstlineno)

    def _report(self, refusal: Refusal) -> None:
        if self._fullgraph:
            raise CompileError(f"{self._name} cannot be compiled: {refusal}")
        if not (self._has_warned or self._quiet):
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
    return model.__with_call__(compiled) if hasattr(type(model), "__with_call__") else compiled

"""The options that all compiled code shares, and the decorators for code that is not itself a kernel."""

import contextlib
import functools
import os
from collections.abc import Callable, Iterator
from typing import Any

import numba
from numba.core import event
from numba.core.ccallback import CFunc
from numba.core.compiler_lock import global_compiler_lock

from autograd.kernels.runtime import machine_code  # noqa: F401 (a fork must take its lock after numba's)
from autograd.kernels.runtime.interrupts import deferring_interrupts
from autograd.kernels.runtime.numba_cache import DiskCache, name_uniquely
from autograd.kernels.runtime.pipeline import HelperLibrary, pipeline

# Division by zero gives inf, as in NumPy. Without numba's runtime, nothing allocates or counts references.
OPTIONS = {"error_model": "numpy", "_nrt": False}
_HelperCompiler = pipeline(HelperLibrary)

if hasattr(os, "register_at_fork"):  # a child forked while another thread compiles could never compile
    _lock = global_compiler_lock
    os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release)


class _BeforeEachPass(event.Listener):
    def __init__(self, call: Callable[[], None]) -> None:
        self.call = call

    def on_start(self, _: object) -> None:
        self.call()

    def on_end(self, _: object) -> None:
        pass


@contextlib.contextmanager
def interruptible() -> Iterator[None]:
    """Let Ctrl-C stop a compilation between two of numba's passes, where nothing swallows it."""
    with (
        deferring_interrupts() as deliver,
        event.install_listener("numba:run_pass", _BeforeEachPass(deliver)),
    ):
        yield


def helper(function: Callable[..., Any]) -> Any:
    """Compile a function for kernels to call. LLVM inlines it, so it may take and return vectors."""
    no_wrappers = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    return numba.njit(
        name_uniquely(function), forceinline=True, pipeline_class=_HelperCompiler, **no_wrappers, **OPTIONS
    )


def callback(signature: Any) -> Callable[[Callable[..., Any]], Callable[[], int]]:
    """Turn a function into one that compiles it with C's calling convention and returns its address."""

    def decorate(function: Callable[..., Any]) -> Callable[[], int]:
        native = CFunc(function, (signature.args, signature.return_type), {}, OPTIONS)
        native._cache = DiskCache(function)

        @functools.cache
        @interruptible()
        def address() -> int:
            native.compile()
            return native.address

        return address

    return decorate

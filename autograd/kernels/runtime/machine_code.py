"""From LLVM's IR to an address that can be called, through the disk cache. It takes milliseconds."""

import contextlib
import ctypes
import functools
import os
import sys
import threading
from collections.abc import Callable, Hashable
from pathlib import Path
from typing import Any

from llvmlite import binding

from autograd.kernels.runtime import cache, events
from autograd.kernels.runtime.interrupts import deferring_interrupts
from autograd.kernels.vectors import target

_lock = threading.RLock()
_addresses: dict[Hashable, int] = {}

if hasattr(os, "register_at_fork"):  # a child forked while another thread compiles could never compile
    os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release)


def _new_machine() -> binding.TargetMachine:
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    return binding.Target.from_triple(target.TRIPLE).create_target_machine(
        target.CPU, target.FEATURES, opt=2, codemodel="jitdefault", jit=True
    )


_machine = functools.cache(_new_machine)


def _choose_the_c_library() -> None:
    """LLVM looks for a name in every loaded DLL, and Windows keeps old copies of these that predate C99."""
    for stem in "ceil", "cos", "floor", "fmod", "log10", "pow", "rint", "sin", "tan", "trunc":
        for name in stem, f"{stem}f":
            binding.add_symbol(name, ctypes.cast(ctypes.cdll.ucrtbase[name], ctypes.c_void_p).value)


@functools.cache
def _engine() -> binding.ExecutionEngine:
    if sys.platform == "win32":
        _choose_the_c_library()
    engine = binding.create_mcjit_compiler(binding.parse_assembly(""), _new_machine())
    ctypes.pythonapi.Py_IncRef(
        ctypes.py_object(engine)
    )  # never freed: a worker may still be in its code as Python exits
    return engine


def _compile(text: str) -> bytes:
    module = binding.parse_assembly(text)
    module.triple, module.data_layout = target.TRIPLE, str(_machine().target_data)
    module.verify()
    # The loops come vectorised. The other hundred passes would take longer, and find nothing.
    passes = binding.create_new_module_pass_manager()
    passes.add_sroa_pass()
    passes.add_instruction_combine_pass()
    passes.add_simplify_cfg_pass()
    passes.add_loop_rotate_pass()
    passes.run(module, binding.create_pass_builder(_machine(), binding.create_pipeline_tuning_options()))
    return _machine().emit_object(module)


@functools.cache
def _sources(emit: Callable[..., Any]) -> list[bytes] | None:
    with contextlib.suppress(OSError):
        return cache.source_hashes(Path(emit.__code__.co_filename), Path(__file__))
    return None


def address_of(emit: Callable[[str, Any], Any], description: Hashable = None) -> int:
    """The function that `emit(name, description)` defines under that name, in the module that it returns."""
    with _lock:
        if (emit, description) not in _addresses:
            title, sources = emit.__name__.strip("_").removeprefix("emit_"), _sources(emit)
            file = cache.file_name(title, (sources, description, target.DESCRIPTION))
            name = file.removesuffix(".kernel").replace("-", "_")
            if not (sources and (code := cache.read(file))):
                events.announce_compilation(title)
                with deferring_interrupts():
                    code = _compile(str(emit(name, description)))
                if sources:
                    cache.write(file, code)
            _engine().add_object_file(binding.ObjectFileRef.from_data(code))
            _engine().finalize_object()
            _addresses[emit, description] = _engine().get_function_address(name)
        return _addresses[emit, description]

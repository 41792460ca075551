"""The `kernel` decorator: write a serial loop over tasks, and get a cached function that runs on all cores.

    @kernel
    def double(lo, hi, x, out, step):
        for i in range(lo * step, min(hi * step, len(x))):
            out[i] = 2 * x[i]

    tasks, step = split(len(x))
    double(tasks, x, out, step)

A kernel returns nothing, never raises and allocates nothing. Its result must not depend on how the tasks are
grouped into `lo..hi`, nor on who runs them. Pass flat arrays (`copies.packed`), numbers, and tuples of those.

A kernel that needs scratch memory names its third parameter `thread`. In that place the caller passes the
number of threads that it has scratch for, and the kernel receives an index below that number.
"""

import copy
import functools
from collections.abc import Callable
from typing import Any

import numba
from llvmlite import ir
from numba.core import cgutils, lowering

from autograd.kernels.runtime.compiler import OPTIONS, helper, interruptible
from autograd.kernels.runtime.launches import LAUNCH_FUNCTION, TASK_FUNCTION
from autograd.kernels.runtime.numba_cache import DiskCache, name_uniquely
from autograd.kernels.runtime.pipeline import KernelLibrary, pipeline
from autograd.kernels.runtime.taping import current_tape, tapes
from autograd.kernels.runtime.team import board_for
from autograd.kernels.runtime.threads import MAX_THREADS, get_num_threads

__all__ = ["helper", "kernel"]

_WORD = cgutils.intp_t
_LO = 2  # numba's calling convention puts the addresses of the result and of an exception first


def _wants_thread(parameters: tuple[str, ...]) -> bool:
    return parameters[2:3] == ("thread",)


def _emit_task_function(body: ir.Function, block: ir.Type, wants_thread: bool) -> ir.Function:
    """What the team calls: it reads `body`'s arguments from a block, and puts in lo, hi and thread."""
    function = ir.Function(body.module, TASK_FUNCTION, body.name + ".unpack")
    function.linkage = "internal"
    builder = ir.IRBuilder(function.append_basic_block())
    arguments = cgutils.unpack_tuple(
        builder, builder.load(builder.inttoptr(function.args[0], block.as_pointer()))
    )
    own = function.args[1 : 4 if wants_thread else 3]
    arguments[_LO : _LO + len(own)] = own
    # The result goes to a place of our own, since a recorded block outlives its caller's stack.
    arguments[:_LO] = [builder.bitcast(builder.alloca(_WORD), x.type) for x in arguments[:_LO]]
    builder.call(body, arguments)
    builder.ret_void()
    return function


def _emit_entry(entry: ir.Function, body: ir.Function, wants_thread: bool) -> None:
    """What Python calls, with the team's board in place of `lo`. A board of 0 runs all the tasks here."""
    builder = ir.IRBuilder(entry.append_basic_block())
    board, tasks = entry.args[_LO : _LO + 2]
    packed = cgutils.make_anonymous_struct(builder, entry.args)
    # The block's size lies just before it, for `recorded.py`.
    sized = cgutils.alloca_once(builder, ir.LiteralStructType([_WORD, packed.type]))
    size, block = (cgutils.gep_inbounds(builder, sized, 0, field) for field in (0, 1))
    builder.store(cgutils.sizeof(builder, block.type), size)
    with builder.if_then(builder.icmp_signed("==", board, _WORD(0))):
        builder.ret(builder.call(body, entry.args))
    builder.store(packed, block)
    launch = builder.load(builder.inttoptr(board, LAUNCH_FUNCTION.as_pointer().as_pointer()))
    task_function = _emit_task_function(body, packed.type, wants_thread)
    most_threads = entry.args[_LO + 2] if wants_thread else _WORD(MAX_THREADS)
    job = builder.ptrtoint(task_function, _WORD), builder.ptrtoint(block, _WORD), tasks, most_threads
    builder.call(launch, [board, *job])
    builder.ret(entry.function_type.return_type(0))


class _Lower(lowering.Lower):
    """Puts the entry in front of the function that numba lowers, so that each kernel is compiled once."""

    def lower_normal_function(self, description: Any) -> None:
        renamed = copy.copy(description)
        renamed.mangled_name += ".tasks"
        super().lower_normal_function(renamed)
        self.function.attributes.add("noinline")
        entry = self.context.declare_function(self.module, description)
        _emit_entry(entry, self.function, _wants_thread(description.args))


_Compiler = pipeline(KernelLibrary, _Lower)


def kernel(function: Callable[..., None]) -> Callable[..., None]:
    """Turn `function(lo, hi, *arguments)` into `run(tasks, *arguments)`, compiled on first use."""
    compiled = numba.njit(
        name_uniquely(function), nogil=True, no_cfunc_wrapper=True, pipeline_class=_Compiler, **OPTIONS
    )
    compiled._cache = DiskCache(function)
    compiled.compile = interruptible()(compiled.compile)
    wants_thread = _wants_thread(function.__code__.co_varnames[: function.__code__.co_argcount])

    @functools.wraps(function)
    def run(tasks: int, *arguments: Any) -> None:
        if tapes and tasks > 0 and (tape := current_tape()):
            tape.launch(compiled, int(tasks), arguments)
        if tasks > 1 and (threads := get_num_threads()) > 1:
            compiled(board_for(threads), int(tasks), *arguments)
        elif tasks > 0:
            compiled(0, int(tasks), *((0, *arguments[1:]) if wants_thread else arguments))

    return run

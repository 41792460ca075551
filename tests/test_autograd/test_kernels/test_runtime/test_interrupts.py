import contextlib
import signal
from concurrent.futures import ThreadPoolExecutor

import numba
import numpy as np
import pytest
from llvmlite.binding import ExecutionEngine

from autograd import kernels
from autograd.kernels.runtime.compiler import callback
from autograd.kernels.runtime.interrupts import deferring_interrupts
from autograd.kernels.runtime.jit import kernel


@pytest.fixture(autouse=True)
def python_s_own_handler():
    """A shell starts a background job with Ctrl-C ignored."""
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, previous)


@pytest.fixture
def ctrl_c_inside_llvm(monkeypatch, tmp_path):
    """Both of LLVM's object-cache callbacks begin by finding their module."""
    presses, find = [signal.SIGINT], ExecutionEngine._find_module_ptr

    def press_and_find(*arguments):
        if presses:
            signal.raise_signal(presses.pop())
        return find(*arguments)

    monkeypatch.setenv("NUMBAGRAD_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(ExecutionEngine, "_find_module_ptr", press_and_find)


def test_ctrl_c_stops_a_kernel_that_compiles_and_the_kernel_still_works(ctrl_c_inside_llvm):
    @kernel
    def fill(lo, hi, out):
        out[0] = 7

    with pytest.raises(KeyboardInterrupt):
        fill(1, out := np.zeros(1))
    assert out[0] == 0
    fill(1, out)
    assert out[0] == 7


def test_ctrl_c_does_not_wait_for_the_whole_compilation(monkeypatch, tmp_path):
    @kernel
    def fill(lo, hi, out):
        out[0] = 8

    monkeypatch.setenv("NUMBAGRAD_CACHE_DIR", str(tmp_path))
    stop_listening = kernels.on_compile(lambda name: signal.raise_signal(signal.SIGINT))
    with pytest.raises(KeyboardInterrupt):
        fill(1, out := np.zeros(1))
    stop_listening()
    assert not list(tmp_path.iterdir())
    fill(1, out)
    assert out[0] == 8


def test_ctrl_c_stops_a_callback_that_compiles(ctrl_c_inside_llvm):
    with pytest.raises(KeyboardInterrupt):
        callback(numba.intp())(lambda: 7)()


def test_a_second_ctrl_c_acts_at_once_and_is_not_lost_if_it_is_swallowed():
    steps = []
    with pytest.raises(KeyboardInterrupt), deferring_interrupts(), contextlib.suppress(KeyboardInterrupt):
        for step in range(3):
            signal.raise_signal(signal.SIGINT)
            steps.append(step)
    assert steps == [0] and signal.getsignal(signal.SIGINT) is signal.default_int_handler


def test_the_program_s_own_handler_is_the_one_that_runs():
    events = []
    signal.signal(signal.SIGINT, lambda *_: events.append("handled"))
    with deferring_interrupts(), deferring_interrupts():
        signal.raise_signal(signal.SIGINT)
        events.append("compiled")
    assert events == ["compiled", "handled"]


def test_other_threads_can_compile():
    with ThreadPoolExecutor() as pool:
        assert pool.submit(deferring_interrupts()(lambda: 7)).result() == 7

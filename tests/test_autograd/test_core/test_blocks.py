"""Ctrl-C, wherever it lands, leaves this thread's state as it was."""

import copy
import itertools
import sys
import threading

import pytest

import autograd as ag
import nn
from autograd.core.modes import state
from nn.training.evaluation import evaluating


def interrupted(function, moment):
    """Interrupt `function` the n-th time that Python would look for a signal. None if it ends first."""
    moments = itertools.count()

    def interrupt(frame, event, _):
        is_ours = frame.f_code is not interrupted.__code__ and event in ("call", "c_return")
        if is_ours and next(moments) == moment:
            raise KeyboardInterrupt

    try:
        sys.setprofile(interrupt)
        function()
    except KeyboardInterrupt as error:
        return error  # with its traceback, as a notebook keeps it
    finally:
        sys.setprofile(None)
    return None


def entering(make):
    def function():
        with make():
            pass

    return function


def leaving(make):
    """A switch that acts at once is a plain call until its block has begun, so only the end is tried."""

    def function():
        interrupt = sys.getprofile()
        sys.setprofile(None)
        with make():
            sys.setprofile(interrupt)

    return function


def observed_layer():
    with ag.profile():
        nn.Identity()(1)


PROGRAMS = {
    "no_grad": entering(ag.no_grad),
    "inference_mode": entering(ag.inference_mode),
    "set_grad_enabled": leaving(lambda: ag.set_grad_enabled(False)),
    "set_detect_anomaly": leaving(lambda: ag.set_detect_anomaly(True)),
    "decorator": ag.no_grad()(lambda: None),
    "detect_anomaly": entering(ag.viz.detect_anomaly),
    "record": entering(ag.viz.record),
    "profile": observed_layer,
    "evaluating": entering(lambda: evaluating(nn.Identity())),
    "backward": lambda: (ag.Value(1.0) * 2).backward(),
    "vmap": lambda: ag.vmap(ag.neg)(ag.ones(1)),
    "grad": lambda: ag.func.grad(ag.neg)(ag.ones(())),
}


@pytest.mark.parametrize("program", PROGRAMS.values(), ids=PROGRAMS)
@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
def test_an_interrupt_at_any_moment_restores_the_state(program):
    program()
    before = dict(vars(state))
    for moment in itertools.count():
        error = interrupted(program, moment)
        after = dict(vars(state))
        vars(state).update(before)
        assert after == before
        if error is None:
            break
    assert moment > 0


def test_one_block_can_be_nested_in_itself_and_shared_by_threads():
    block, inside, leave, seen = ag.no_grad(), threading.Event(), threading.Event(), []

    def other_thread():
        ag.set_grad_enabled(False)
        with block:
            inside.set()
            leave.wait()
        seen.append(ag.is_grad_enabled())

    thread = threading.Thread(target=other_thread)
    with block:
        with block:
            thread.start()
            inside.wait()
        seen.append(ag.is_grad_enabled())
    seen.append(ag.is_grad_enabled())
    leave.set()
    thread.join()
    assert seen == [False, True, False]


def test_a_block_can_be_copied_and_does_nothing_when_it_is_collected():
    with copy.deepcopy(block := ag.no_grad()), block:
        assert not ag.is_grad_enabled()
    switch = ag.set_grad_enabled(True)
    with ag.no_grad():
        del switch, block
        assert not ag.is_grad_enabled()


def test_an_error_passes_through():
    with pytest.raises(KeyError), ag.profile(), ag.no_grad(), ag.viz.record():
        raise KeyError

"""Running one program twice, plain and compiled, and comparing all that it shows."""

import functools
import inspect
import warnings

import numpy as np

import autograd as ag
import nn


def snapshot(x):
    """What can be seen of a value now, as plain data."""
    if isinstance(x, ag.Tensor):
        grad = x.grad if x.is_leaf else None
        values = np.array(x.tolist(), x.dtype).reshape(x.shape)
        return {"values": values, "tracked": x.requires_grad, "leaf": x.is_leaf, "grad": snapshot(grad)}
    if isinstance(x, nn.Module):
        return snapshot(x.state_dict(keep_vars=True))
    if isinstance(x, dict):
        return {key: snapshot(value) for key, value in x.items()}
    if isinstance(x, (list, tuple)):
        return [type(x).__name__, *map(snapshot, x)]
    if isinstance(x, Exception):
        return [type(x).__name__, str(x)]
    return x


def assert_same(got, wanted, where="result"):
    assert type(got) is type(wanted), f"{where}: {got!r} is not like {wanted!r}"
    if isinstance(wanted, dict):
        assert list(got) == list(wanted), where
        for key in wanted:
            assert_same(got[key], wanted[key], f"{where}[{key!r}]")
    elif isinstance(wanted, list):
        assert len(got) == len(wanted), where
        for i, pair in enumerate(zip(got, wanted, strict=True)):
            assert_same(*pair, f"{where}[{i}]")
    elif isinstance(wanted, (np.ndarray, float)):
        got, wanted = np.asarray(got), np.asarray(wanted)
        assert (got.shape, got.dtype) == (wanted.shape, wanted.dtype), where
        scale = np.abs(wanted[np.isfinite(wanted)] * 1.0).max(initial=1)
        if not np.allclose(got, wanted, 1e-4, 1e-4 * scale, equal_nan=True):
            np.testing.assert_allclose(got, wanted, 1e-4, 1e-4 * scale, err_msg=where)
    else:
        assert got == wanted, where


def outcome(function, *args, **kwargs):
    """What a call returns or raises."""
    try:
        return function(*args, **kwargs)
    except (ArithmeticError, LookupError, RuntimeError, TypeError, ValueError) as error:
        return error


class Compiler:
    """Compiles functions, and keeps count."""

    def __init__(self):
        self.functions, self.warnings = [], []

    def __call__(self, function):
        compiled = ag.compile(function)
        self.functions.append(getattr(compiled, "__compiled__", compiled))
        return compiled

    @property
    def replays(self):
        return sum(function._hits for function in self.functions)

    @property
    def traces(self):
        return sum(function._traces for function in self.functions)

    def __repr__(self):
        refusals = [str(function._refusal) for function in self.functions]
        return f"{self.replays} replays and {self.traces} traces; {refusals}"


def compare(program):
    """`program(compile)` must yield the same whether `compile` does anything or not. Gives the compiler."""

    def shown(compile):
        ag.manual_seed(0)
        return [*map(snapshot, program(compile)), ag.get_rng_state().tolist()]

    wanted, compiler = shown(lambda function: function), Compiler()
    with warnings.catch_warnings(record=True) as compiler.warnings:
        warnings.simplefilter("always", ag.CompileWarning)
        got = shown(compiler)
    assert_same(got, wanted)
    return compiler


def same_as_plain(replays=0, traces=None, warns=None):
    """Make a test of a program: at least so many calls are replays, and at most so many are traced."""

    def decorate(program):
        def test(**arguments):
            compiler = compare(functools.partial(program, **arguments))
            messages = [str(warning.message) for warning in compiler.warnings]
            assert [warns in x for x in messages] == [True] if warns else not messages, messages
            assert compiler.replays >= replays, compiler
            assert traces is None or compiler.traces <= traces, compiler

        parameters = list(inspect.signature(program).parameters.values())[1:]
        test.__signature__, test.__name__ = inspect.Signature(parameters), program.__name__
        return test

    return decorate


def mlp(*middle):
    return nn.Sequential(nn.Linear(3, 4), *middle, nn.Tanh(), nn.Linear(4, 2))


def batch(size=4):
    return ag.randn(size, 3), ag.randint(0, 2, (size,))


def training_step(model, optimizer, loss_of=nn.functional.cross_entropy):
    def step(x, y):
        optimizer.zero_grad()
        loss = loss_of(model(x), y)
        loss.backward()
        optimizer.step()
        return loss

    return step

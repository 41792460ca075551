"""Key-value caches: one program for all lengths, no copy for undoing, and no traces of passing shapes."""

import pytest

import autograd as ag
import nn.functional as F
from tests.test_autograd.test_compiler.comparing import outcome, same_as_plain


@same_as_plain(replays=39, traces=1)
def test_one_program_serves_every_position(compile):
    cache = ag.zeros(2, 40, 16)

    @compile
    def attend(x, position):
        cache[:, position] = x
        return F.scaled_dot_product_attention(x, cache, cache, ag.arange(40) <= position[:, None])

    yield [attend(ag.randn(2, 1, 16), ag.tensor([i])) for i in range(40)], cache


@same_as_plain(traces=1, warns="give a cache its full size")
def test_a_cache_that_grows_is_not_traced_at_each_length(compile):
    append = compile(lambda cache, x: ag.cat([cache, x]))
    for _ in range(3):
        cache = ag.zeros(1)
        for _ in range(40):
            cache = append(cache, ag.randn(1))
        yield cache


def _put(cache, i, x):
    cache[i] = x


def _add(cache, i, x):
    cache[i] += x


def _shift(cache, i, x):
    cache[i + ag.arange(2)] = cache[:2]


def _swap(cache, i, x):
    old = cache.sum()
    cache[i] = x
    return old


def _put_twice(cache, i, x):
    cache[i] = x
    between = cache.sum()
    cache[i + 1] = x
    return between


@pytest.mark.parametrize("write", [_put, _add, _shift, _swap, _put_twice])
@same_as_plain(replays=1)
def test_a_replay_that_stops_after_a_write_leaves_what_the_plain_call_does(compile, write):
    cache = ag.randn(6, 3)

    @compile
    def step(i, x):
        seen = write(cache, i, x)
        return seen, cache * 2 if x.sum() > 0 else cache * 3

    for i, sign in (0, 1), (2, 1), (1, -1), (9, 1), (3, -1), (5, 1):
        yield outcome(step, ag.tensor([i]), sign * ag.rand(1, 3)), cache


def test_a_cache_is_not_copied_in_case_a_replay_stops():
    cache = ag.zeros(6, 3)
    step = ag.compile(lambda i, x: _put(cache, i, x) or bool(cache.sum() > 0))
    step(ag.tensor([0]), ag.ones(1, 3))
    replay = step._replays[0]
    (buffer,) = [x for x, name in replay.names.items() if name == "cache"]
    assert buffer in replay.forward.written - replay.forward.written_before_a_failure()

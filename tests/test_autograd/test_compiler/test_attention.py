"""Attention that is written out becomes the fused op, and still gives all that the plain call gives."""

import math

import pytest

import autograd as ag
import nn.functional as F
from tests.test_autograd.test_compiler.comparing import compare, outcome, same_as_plain

LENGTH = 20


def heads():
    return [ag.randn(2, LENGTH, 3, 4).transpose(1, 2).requires_grad_() for _ in "qkv"]


def causal(scores, mask):
    return (scores / 2).masked_fill(mask.tril() == 0, -math.inf)


def in_place(scores, mask):
    scores.masked_fill_(mask.tril() == 0, -1e9)
    scores *= 0.5
    return scores


def padded(scores, mask):
    return mask + ag.where(ag.arange(LENGTH) < 15, scores * 0.5, -3e38)


def one_overwritten(scores, mask):
    scores[..., 0] = 1
    return scores


def mask_overwritten(scores, mask):
    mask = mask.clone()
    scores = scores + mask
    mask[..., 0] = 5
    return scores


FOUND = [lambda scores, mask: scores, causal, in_place, padded]
LEFT = [one_overwritten, mask_overwritten, lambda scores, mask: scores.masked_fill(mask < 0, -2.0)]


@pytest.mark.parametrize("masked", FOUND + LEFT)
@pytest.mark.parametrize("backward", ["inside", "outside"])
def test_values_and_gradients(masked, backward):
    def attend(q, k, v, mask):
        out = F.dropout(masked(q @ k.mT, mask).softmax(-1), 0.25) @ v
        out *= 2
        return ag.grad(out.sum(), (q, k, v, mask), allow_unused=True) if backward == "inside" else out

    def program(compile):
        function = compile(attend)
        for _ in range(3):
            inputs = [*heads(), ag.randn(LENGTH, LENGTH, requires_grad=True)]
            yield (out := function(*inputs))
            if backward == "outside":
                yield ag.grad(out.sum(), inputs, allow_unused=True)

    compiler = compare(program)
    assert compiler.replays == 2
    assert ("softmax" in compiler.functions[0].explain()) == (masked in LEFT)


def written_out(q, k, v, mask):
    weights = (q @ k.mT).masked_fill(mask, -math.inf).softmax(-1)
    return weights @ v, weights


@same_as_plain(replays=1)
def test_what_the_fused_op_would_hide_still_shows(compile):
    function = compile(lambda *inputs: written_out(*inputs)[0])
    for change in "none", "none", "blind query", "hidden nan", "other mask":
        (q, k, v), mask = [x.detach() for x in heads()], ag.ones(LENGTH, LENGTH, dtype=ag.bool).triu(1)
        mask[3] |= change == "blind query"
        mask[:, -1] ^= change == "other mask"
        v[..., -1, 0] = math.nan if change == "hidden nan" else 1
        yield function(q, k, v, mask)


@pytest.mark.parametrize("way", ["returned", "target", "retained", "refused"])
def test_the_weights_keep_their_gradient(way):
    def attend(*inputs):
        out, weights = written_out(*inputs)
        if way == "returned":
            return out, weights
        if way == "retained":
            weights.retain_grad()
            out.sum().backward()
            return weights.grad
        if way == "refused":
            print(end="")
        return ag.grad(out.sum(), weights)

    def program(compile):
        function = compile(attend)
        for _ in range(2):
            found = function(*heads(), ag.ones(LENGTH, LENGTH, dtype=ag.bool).triu(1))
            yield ag.grad(found[0].sum(), found[1]) if way == "returned" else found

    compare(program)


@pytest.mark.parametrize("spoilt", ["query", "mask", "weights", "data", "freed"])
@same_as_plain(replays=1)
def test_backward_notices_what_befell_the_saved_values_of_the_steps(compile, spoilt):
    @compile
    def attend(q, k, v):
        q, mask = q * 1, ag.ones(LENGTH, LENGTH, dtype=ag.bool).triu(1)
        out, weights = written_out(q, k, v, mask)
        if spoilt == "freed":
            weights.sum().backward()
        else:
            {"query": q, "mask": mask, "weights": weights, "data": q.data}[spoilt].zero_()
        return out

    for _ in range(2):
        inputs = heads()
        yield outcome(attend(*inputs).sum().backward), inputs


@same_as_plain(replays=2, traces=1)
def test_the_built_in_replays_with_dropout_and_grouped_heads(compile):
    function = compile(lambda *x: F.scaled_dot_product_attention(*x, None, 0.25, True, enable_gqa=True))
    for _ in range(3):
        inputs = [ag.randn(2, count, LENGTH, 4, requires_grad=True) for count in (4, 2, 2)]
        yield (out := function(*inputs))
        yield ag.grad(out, inputs, ag.randn(out.shape))

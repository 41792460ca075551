"""Drawings of compiled programs."""

import random

import pytest

import autograd as ag
import optim
from autograd.viz.scene.folding import BUDGET
from autograd.viz.scene.program import _necessary
from tests.test_autograd.test_compiler.comparing import batch, mlp, training_step
from tests.test_autograd.test_viz.reading import card, cards, rows, svg_texts


def called(function, *arguments):
    compiled = ag.compile(function)
    for _ in range(3):
        compiled(*arguments)
    return compiled


def compiled_step():
    return called(training_step(model := mlp(), optim.Adam(model.parameters())), *batch())


def compiled_loop(steps):
    def loop(h, w):
        for _ in range(steps):
            h = (h @ w).tanh()
        return ag.grad(h.sum(), w)[0]

    return called(loop, ag.randn(4, 4), ag.randn(4, 4, requires_grad=True))


def shown(drawing):
    return [i for card in cards(drawing) for i in card.span]


def test_a_card_names_the_ops_that_it_fuses_and_the_tensors_that_it_touches():
    drawing = ag.draw(step := compiled_step())
    assert "args[0]" in rows(card(drawing, "linear, tanh", "product"))["reads"][0]
    assert sum("model.0.weight" in "".join(rows(x).get("changes", "")) for x in cards(drawing)) == 1
    assert shown(drawing) == list(range(len(step.listings()[0].kernels)))
    assert card(drawing, "adam", "rest").detail == "×4"  # the counters of steps


def test_a_long_loop_is_folded_until_a_depth_opens_it():
    loop = compiled_loop(40)
    folded, opened = ag.draw(loop), ag.draw(loop, depth=9)
    assert len(cards(folded)) < 12 < BUDGET < len(cards(opened))
    assert shown(folded) == shown(opened) == list(range(len(cards(opened))))


def test_a_modules_backward_pass_is_joined_to_what_its_forward_pass_saved():
    picture = ag.draw(called(mlp(), batch()[0])).picture
    forward, backward = picture.clusters
    assert (forward.name, backward.name) == ("Sequential", "backward through Sequential")
    frames = {x.id: x.cluster for x in picture.cards}
    assert (forward.id, backward.id) in {(frames[x.tail], frames[x.head]) for x in picture.links}


def test_values_are_drawn_as_rounds_of_like_ops():
    drawing = ag.draw(called(lambda x, y: (ag.Value(x).tanh() + ag.Value(y).tanh()).data, 1.0, 2.0))
    assert [(x.name, rows(x)["size"]) for x in cards(drawing)] == [("tanh", ["2"]), ("add", ["1"])]
    assert len(drawing.picture.links) == 1


def test_names_stay_text_in_a_program_with_no_kernels_or_some():
    title, scales = "<b>&</b>", {"<i>": ag.ones(2)}
    assert not cards(ag.draw(called(lambda x: x, ag.ones(2))))
    drawing = ag.draw(called(lambda x: x * scales["<i>"], ag.ones(2)), title=title)
    assert "scales['<i>']" in svg_texts(drawing, "card")[0][-1] and title not in drawing.html


def test_what_cannot_be_drawn_says_why():
    with pytest.raises(ValueError, match="no program, as .* has not been called yet"):
        ag.draw(ag.compile(mlp()))
    with pytest.raises(ValueError, match="leave out model="):
        ag.draw(called(model := mlp(), batch()[0]), model)


@pytest.mark.parametrize("seed", range(5))
def test_lines_join_what_the_reads_join_and_none_is_spare(seed):
    def behind(sources):
        reached = []
        for own in sources:
            reached.append(set(own).union(*[reached[i] for i in own]))
        return reached

    rng = random.Random(seed)
    sources = [rng.sample(range(i), min(i, rng.randint(0, 4))) for i in range(25)]
    kept, reached = _necessary(sources), behind(sources)
    assert behind(kept) == reached
    assert not any(a in reached[b] for own in kept for a in own for b in own)

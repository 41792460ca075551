"""Whichever groups are open, the atlas shows each op once and each edge once."""

import random

import pytest

import autograd as ag
import nn
from autograd.viz.scene.atlas import Atlas
from tests.test_autograd.test_viz.reading import Tower, recorded_step
from tests.test_autograd.test_viz.test_scene.test_folding import irregular_chain


def tower(**options):
    model = Tower(50)
    return ag.draw(recorded_step(model, ag.randn(4, 6)), model, **options)


def recurrent():
    model = nn.GRU(3, 4)
    with ag.record():
        loss = model(ag.randn(45, 2, 3))[0].sum()
    return ag.draw(loss, model)


def irregular_blocks():
    blocks = (nn.Sequential(nn.Linear(6, 6), (nn.Tanh, nn.Softsign)[i.bit_count() % 2]()) for i in range(120))
    model = nn.Sequential(*(nn.Sequential(block, next(blocks)) for block in blocks))
    model[30][0][0].bias.data[0] = float("nan")
    return ag.draw(recorded_step(model, ag.randn(4, 6)), model)


DRAWINGS = {
    "tower": tower,
    "expanded": lambda: tower(depth=1, expand="blocks.7"),
    "recurrent": recurrent,
    "irregular": lambda: ag.draw(irregular_chain(ag.Value(1.0), 700)),
    "irregular blocks": irregular_blocks,
}


@pytest.mark.parametrize("name", DRAWINGS)
def test_any_set_of_open_groups(name):
    drawing, chance = DRAWINGS[name](), random.Random(0)
    atlas = Atlas(drawing._cards, drawing._units, None)
    cards, ops = {card.id: card for card in atlas.picture.cards}, atlas.graph.ops

    def shown(opened, within=""):
        for member in atlas.members[within]:
            yield from shown(opened, member) if member in opened else [cards[member]]

    first = [(card.name, card.span) for card in drawing.picture.cards if card.span]
    assert [(card.name, card.span) for card in shown(atlas.opened)] == first
    assert all(len(card.span) == 1 for card in shown(atlas.members))
    for share in 0.3, 0.6, 0.9:
        units = list(shown({group for group in atlas.members if chance.random() < share}))
        holder = [card.id for card in units for _ in card.span]
        assert [index for card in units for index in card.span] == list(range(len(ops)))
        edges = {(holder[u.source.index], holder[op.index]) for op in ops for u in op.inputs if u.source.op}
        links = [
            (link.tail, link.head) for link in atlas.picture.links if {link.tail, link.head} <= {*holder}
        ]
        assert sorted(links) == sorted((tail, head) for tail, head in edges if tail != head)

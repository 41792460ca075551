import pytest

import autograd as ag
import nn
from autograd.viz.recording.graph import Graph
from tests.test_autograd.test_viz.reading import Block, Tower, card, cards, recorded_step, rows, svg_texts


def assert_every_op_is_counted_once(drawing, root):
    spans = [index for c in cards(drawing) for index in c.span]
    assert spans == list(range(len(Graph(root).ops)))


@pytest.fixture
def tower():
    model = Tower()
    return recorded_step(model, ag.randn(16, 6)), model


def test_by_default_repeats_fold_and_one_shows_what_they_are(tower):
    drawing = ag.draw(*tower)
    assert [cluster.name for cluster in drawing.picture.clusters] == ["blocks", "blocks.0"]
    assert card(drawing, "blocks.1–29").detail == "Block ×29"
    assert len(svg_texts(drawing, "card")) == len(cards(drawing)) < 60
    assert_every_op_is_counted_once(drawing, tower[0])


def test_depth_and_expand_outrank_the_budget(tower):
    assert [c.name for c in cards(ag.draw(*tower, depth=0)) if c.span] == ["▸ Tower", "loss"]
    assert [c.name for c in cards(ag.draw(*tower, depth=1)) if c.span] == ["stem", "▸ blocks", "head", "loss"]
    assert card(ag.draw(*tower, depth=2), "blocks.0–29")
    assert len(ag.draw(*tower, depth=3).picture.clusters) == 31
    drawing = ag.draw(*tower, depth=1, expand="blocks.7")
    assert [c.name for c in cards(drawing) if "×" in c.detail] == ["▸ blocks.0–6", "▸ blocks.8–29"]
    assert_every_op_is_counted_once(drawing, tower[0])
    assert card(ag.draw(*tower, expand=["blocks"]), "blocks.17")


def test_bad_choices_are_named(tower):
    with pytest.raises(ValueError, match="no module named 'block'.*stem, blocks"):
        ag.draw(*tower, expand=["block"])
    with pytest.raises(ValueError, match="depth"):
        ag.draw(*tower, depth=-1)


def test_calls_of_one_module_are_told_apart():
    block, h = Block(), ag.randn(4, 8)
    with ag.record():
        for _ in range(20):
            h = block(h)
        loss = h.sum()
    loss.backward()
    drawing = ag.draw(loss, block)
    assert card(drawing, "Block").detail == "×19"
    assert "shared, use 1 of 20" in rows(card(drawing, "first", "leaf"))


@pytest.mark.parametrize("layer", [nn.RNN, nn.GRU, nn.LSTM])
def test_time_steps_fold(layer):
    model = layer(3, 4)
    with ag.record():
        loss = model(ag.randn(100, 2, 3))[0].sum()
    loss.backward()
    drawing = ag.draw(loss, model)
    assert len(cards(drawing)) <= 60 and not drawing.picture.notice
    assert any(c.name.startswith("▸ steps") and int(c.detail.split("×")[1]) >= 97 for c in cards(drawing))
    assert_every_op_is_counted_once(drawing, loss)


def irregular_chain(h, length, poisoned=None):
    """Ops in the order of the Thue-Morse sequence, in which nothing repeats three times in a row."""
    for i in range(length):
        h = (h - 5).log() if i == poisoned else h.sin() if i.bit_count() % 2 else h.cos()
    return h


def test_a_large_graph_is_cut_with_a_notice():
    y = irregular_chain(ag.Value(1.0), 3000)
    y.backward()
    drawing = ag.draw(y)
    assert len(cards(drawing)) <= 80 and "of 3,000 ops" in drawing.picture.notice
    assert drawing.picture.notice in drawing.svg
    assert_every_op_is_counted_once(drawing, y)


def test_no_fold_hides_an_origin():
    drawing = ag.draw(irregular_chain(ag.Value(1.0), 1000, poisoned=400))
    assert [(c.name, len(c.span)) for c in cards(drawing) if c.state == "origin"] == [("✖ log", 1)]

    model = Tower()
    model.blocks[11].second.bias.data[2] = float("nan")
    drawing = ag.draw(recorded_step(model, ag.randn(16, 6)), model)
    assert "blocks.11" in [cluster.name for cluster in drawing.picture.clusters]
    assert [c.name for c in cards(drawing) if c.state == "origin"] == ["✖ blocks.11.second"]


def test_a_warning_is_repeated_on_the_closed_card():
    model = nn.Sequential(nn.Sequential(nn.Linear(6, 8), nn.ReLU()), nn.Linear(8, 4))
    model[0][0].bias.data[:6] = -100
    drawing = ag.draw(recorded_step(model, ag.randn(64, 6)), model, depth=1)
    assert "⚠ 6 of 8 units dead" in rows(card(drawing, "0"))


def test_a_wide_scalar_network_stays_small():
    xs = [ag.Value(0.1 * i) for i in range(8)]
    for _ in range(3):
        xs = [sum((ag.Value(0.1) * x for x in xs), ag.Value(0.0)).tanh() for _ in range(12)]
    loss = sum(xs)
    loss.backward()
    drawing = ag.draw(loss)
    assert len(svg_texts(drawing, "card")) <= 80
    assert_every_op_is_counted_once(drawing, loss)


@pytest.mark.parametrize("first", [nn.Identity, nn.Flatten])
def test_a_batch_that_is_cut_while_recording_has_its_own_shape(first):
    model = nn.Sequential(first(), nn.Linear(6, 4))
    data, labels = ag.randn(100, 6), ag.arange(100) % 4
    with ag.record():
        loss = nn.CrossEntropyLoss()(model(data[:8] / 255), labels[:8])
    inputs = {c.name: rows(c)["shape"] for c in cards(ag.draw(loss, model)) if c.kind == "constant"}
    assert inputs == {"from data": ["[8×6]"], "from labels": ["[8]"]}


class Branches(nn.Module):
    def __init__(self, count):
        super().__init__()
        self.body, self.heads = Tower(8), nn.ModuleList(nn.Linear(4, 4) for _ in range(count))

    def forward(self, x):
        h = self.body(x)
        return ag.cat([head(h).tanh() for head in self.heads], 1)


@pytest.mark.parametrize(("count", "folds"), [(3, []), (12, ["▸ branches 1–12"])])
def test_parallel_branches_are_no_time_steps(count, folds):
    model = Branches(count)
    drawing = ag.draw(recorded_step(model, ag.randn(4, 6)), model, depth=1)
    assert [c.name for c in cards(drawing) if "×" in c.detail] == folds
    assert "step" not in drawing.source

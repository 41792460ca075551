import base64
import gzip
import html.parser
import json

import autograd as ag
import nn
from autograd.viz.scene import atlas
from tests.test_autograd.test_viz.reading import recorded_step, svg_texts

AWKWARD = [
    '<b>&amp;"</b>',
    r"a\Nb\n\\",
    "x[0]",
    "</script><img src=x>",
    "<!-- $title -->",
    "{a|b} é 重",
    "a -> b;",
    "'",
]


class Tags(html.parser.HTMLParser):
    def __init__(self, page):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed(page)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.texts.append(data)


def data_of(drawing):
    packed = next(text for text in Tags(drawing.html).texts if text.startswith("H4sI"))
    return json.loads(gzip.decompress(base64.b64decode(packed)))


def vertices_of(drawing):
    return {vertex["name"]: vertex for vertex in data_of(drawing)["vertices"].values()}


def test_names_stay_text():
    y = sum(ag.Value(1.0, name) for name in [*AWKWARD, "bell\x07\n\ud800"])
    y.backward()
    drawing = ag.draw(y, title="<i>\\G & co</i>")
    assert {texts[0] for texts in svg_texts(drawing, "leaf")} == {*AWKWARD, "bell\ufffd\ufffd\ufffd"}
    page = Tags(drawing.html)
    assert [tag for tag, _ in page.tags if tag in ("script", "img", "b", "i")] == ["script"] * 2
    assert page.texts.count("<i>\\G & co</i>") == 3
    assert set(AWKWARD) <= vertices_of(drawing).keys()
    assert Tags(drawing.interactive()._repr_html_()).tags[0][1]["srcdoc"] == drawing.html


def test_module_names_stay_text():
    model = nn.Sequential()
    model.add_module('<a href="x">\\N', nn.Sequential(nn.Linear(6, 4), nn.Tanh()))
    drawing = ag.draw(recorded_step(model, ag.randn(4, 6)), model)
    assert ['▾ <a href="x">\\N', "Sequential"] in svg_texts(drawing, "cluster")


def test_a_page_with_no_room_for_all_says_what_it_omits(monkeypatch):
    monkeypatch.setattr(atlas, "MOST_UNITS", 100)
    x = y = ag.Value(1.0)
    for _ in range(500):
        y = y * 1.0 + x
    y.backward()
    data = data_of(ag.draw(y))
    assert len(data["vertices"]) < 150 and len(data["vertices"]) + data["omitted"] == 1001


def test_the_page_gives_no_figures_for_what_is_all_nan():
    w = ag.tensor([-1.0, 4.0], requires_grad=True)
    with ag.record():
        some = w.sqrt()
        every = some * float("nan")
    facts = {name: dict(vertex["value"]["summary"]) for name, vertex in vertices_of(ag.draw(every)).items()}
    assert facts["some"]["rms"] == "2" and "leave them out" in facts["some"]["not finite"]
    assert list(facts["every"]) == ["not finite", "zeros"]


def test_what_has_no_gradient_says_why():
    model, x, rows = nn.Linear(3, 2), ag.randn(4, 3), ag.arange(2)
    model.bias.requires_grad_(False)
    with ag.record():
        out = model(x)
        fixed = out.detach()
        loss = (out * fixed)[rows].sum()
    assert vertices_of(ag.draw(loss, model))["out"]["absent"] == "No gradient: backward has not run."
    loss.backward()
    why = {name: vertex["absent"] for name, vertex in vertices_of(ag.draw(loss, model)).items()}
    assert why["out"] == "" and "frozen" in why["bias"] and "does not require grad" in why["x"]
    assert "detach() cuts it off, at test_page.py" in why["fixed"] and "fixed = out.detach()" in why["fixed"]


def test_an_ops_source_is_the_line_that_called_it():
    model = nn.Sequential(nn.Bottleneck(8, 2), nn.Flatten(), nn.Linear(32, 4))
    drawing = ag.draw(recorded_step(model, ag.randn(2, 8, 2, 2)), model)
    lines = {v["path"]: [line for _, line in v["sources"]] for v in data_of(drawing)["vertices"].values()}
    for layer in "conv1", "bn2", "conv3":
        inner, outer = lines[f"0.{layer}"]
        assert f"self.{layer}(" in inner and "model(x)" in outer
    assert len(lines["2"]) == 1


def test_long_names_are_not_cut_while_a_card_can_hold_them():
    weight_of_the_first_input = ag.Value(2.0)
    contribution_to_the_total = weight_of_the_first_input * 3
    y = contribution_to_the_total + weight_of_the_first_input * 4
    y.backward()
    drawing = ag.draw(y)
    assert "…" not in drawing.source
    assert vertices_of(drawing)["contribution_to_the_total"]["op"] == "weight_of_the_first_input * 3"

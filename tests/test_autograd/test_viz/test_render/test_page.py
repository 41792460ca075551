import html.parser
import json

import autograd as ag
import nn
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


def test_names_stay_text():
    y = sum(ag.Value(1.0, name) for name in [*AWKWARD, "bell\x07\n\ud800"])
    y.backward()
    drawing = ag.draw(y, title="<i>\\G & co</i>")
    assert {texts[0] for texts in svg_texts(drawing, "leaf")} == {*AWKWARD, "bell\ufffd\ufffd\ufffd"}
    page = Tags(drawing.html)
    assert [tag for tag, _ in page.tags if tag in ("script", "img", "b", "i")] == ["script"] * 3
    assert page.texts.count("<i>\\G & co</i>") == 2
    data = json.loads(next(text for text in page.texts if text.startswith('{"views"')))
    assert set(AWKWARD) <= {vertex["name"] for vertex in data["vertices"].values()}
    assert Tags(drawing.interactive()._repr_html_()).tags[0][1]["srcdoc"] == drawing.html


def test_module_names_stay_text():
    model = nn.Sequential()
    model.add_module('<a href="x">\\N', nn.Sequential(nn.Linear(6, 4), nn.Tanh()))
    drawing = ag.draw(recorded_step(model, ag.randn(4, 6)), model)
    assert ['▾ <a href="x">\\N', "Sequential"] in svg_texts(drawing, "cluster")


def test_the_page_of_a_long_loop_carries_few_pictures_and_says_what_it_omits():
    x = y = ag.Value(1.0)
    for _ in range(5000):
        y = y * 1.0 + x
    y.backward()
    data = json.loads(next(text for text in Tags(ag.draw(y).html).texts if text.startswith('{"views"')))
    assert len(data["views"]) <= 10 and len(data["vertices"]) + data["omitted"] == 10_001


def test_the_page_gives_no_figures_for_what_is_all_nan():
    w = ag.tensor([-1.0, 4.0], requires_grad=True)
    with ag.record():
        some = w.sqrt()
        every = some * float("nan")
    data = json.loads(next(text for text in Tags(ag.draw(every).html).texts if text.startswith('{"views"')))
    facts = {vertex["name"]: dict(vertex["value"]) for vertex in data["vertices"].values()}
    assert facts["some"]["rms"] == "2" and "leave them out" in facts["some"]["not finite"]
    assert list(facts["every"]) == ["not finite", "zeros", "elements"]

"""Random opens, closes and searches in the page of a large model, in Chromium and in Firefox."""

import itertools
import random

import pytest

import autograd as ag
import nn
from tests.system import browsers
from tests.test_autograd.test_viz.reading import recorded_step

LOOK = """() => {
  const describe = (element) => {
    const { left, top, right, bottom } = element.getBoundingClientRect();
    const name = element.querySelector("span").textContent;
    return { id: element.dataset.id, name, box: [left, top, right, bottom] };
  };
  const all = (selector) => [...document.querySelectorAll(selector)].map(describe);
  const heading = document.querySelector("#details h2")?.textContent ?? null;
  return { modules: all(".frame.module"), cards: all(".card, .chip"), selected: all(".selected"), heading };
}"""
POINT = """([id, type]) => {
  const element = document.querySelector(`[data-id=${id}]`);
  element.dispatchEvent(new MouseEvent(type, { bubbles: true }));
  return document.querySelector(`[data-id=${id}]`).getBoundingClientRect().top;
}"""


def transformer():
    layer = nn.TransformerEncoderLayer(16, 2, 32, batch_first=True)
    return nn.Sequential(nn.Linear(8, 16), nn.TransformerEncoder(layer, 6), nn.Flatten(), nn.Linear(80, 4))


@pytest.fixture(scope="module", params=["chromium", "firefox"])
def tab(request, tmp_path_factory):
    if request.param == "firefox":
        with browsers.firefox_tab(tmp_path_factory.mktemp("firefox")) as tab:
            yield tab
    else:
        with browsers.chromium() as browser:
            yield browsers.ChromiumTab(browser)


@pytest.fixture(scope="module")
def pages(tmp_path_factory):
    """By name, a model and its page."""
    ag.manual_seed(0)
    folder, pages = tmp_path_factory.mktemp("pages"), {}
    for name, build, shape in (
        ("resnet50", nn.models.resnet50, (3, 32, 32)),
        ("transformer", transformer, (5, 8)),
    ):
        model = build()
        drawing = ag.draw(recorded_step(model, ag.randn(2, *shape)), model)
        pages[name] = model, drawing.save(folder / f"{name}.html")
    return pages


def open_modules(view):
    return {frame["name"].removeprefix("▾ ") for frame in view["modules"]}


@pytest.mark.parametrize("name", ["resnet50", "transformer"])
def test_exactly_what_was_asked_for_is_open(tab, pages, name):
    model, path = pages[name]
    blocks = {
        path
        for path, module in model.named_modules()
        if path and list(module.children()) and not isinstance(module, nn.ModuleList)
    }
    searchable = sorted(blocks) + [path for path, _ in model.named_parameters()]

    def around(path):
        return {block for block in blocks if path.startswith(block + ".")}

    tab.visit(path)
    view, chance = tab.call(LOOK), random.Random(name)
    wanted = open_modules(view)
    for _ in range(40):
        closed = [card for card in view["cards"] if card["name"].startswith("▸")]
        action = chance.choice(["search"] + ["open"] * 2 * bool(closed) + ["close"] * bool(view["modules"]))
        if action == "search":
            tab.search(sought := chance.choice(searchable))
            wanted |= around(sought)
            assert tab.call(LOOK)["heading"] == sought
        elif action == "open":
            card = chance.choice(closed)
            top = tab.call(POINT, [card["id"], "click"])
            wanted |= blocks & {tab.call(LOOK)["heading"]}  # a fold is no module
            assert tab.call(POINT, [card["id"], "dblclick"]) == pytest.approx(top, abs=1)
        else:
            frame = chance.choice(view["modules"])
            tab.call(POINT, [frame["id"], "dblclick"])
            wanted.remove(frame["name"].removeprefix("▾ "))
        view = tab.call(LOOK)
        assert open_modules(view) == {block for block in wanted if around(block) <= wanted}
        assert len(view["selected"]) == (view["heading"] is not None)
        assert not any(
            browsers.overlap(a["box"], b["box"]) for a, b in itertools.combinations(view["cards"], 2)
        )


def test_two_blocks_of_resnet_50(tab, pages):
    tab.visit(pages["resnet50"][1])
    before = open_modules(tab.call(LOOK))
    for block in "layer2.1", "layer4.1":
        tab.search(block)
        tab.call(POINT, [tab.call(LOOK)["selected"][0]["id"], "dblclick"])
    view = tab.call(LOOK)
    assert open_modules(view) - before == {"layer2.1", "layer4.1"} and len(view["cards"]) < 80


def test_the_page_of_resnet_152_is_small():
    model = nn.models.resnet152()
    assert len(ag.draw(recorded_step(model, ag.randn(2, 3, 32, 32)), model).html.encode()) < 3e6

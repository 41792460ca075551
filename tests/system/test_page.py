"""The drawing's page, in headless Chromium."""

import itertools
import random
import re

import pytest
from playwright.sync_api import expect

import autograd as ag
import nn
from tests.system import browsers
from tests.test_autograd.test_viz.reading import Tower, neuron, recorded_step
from tests.test_autograd.test_viz.test_scene.test_program import compiled_loop, compiled_step


@pytest.fixture(scope="module")
def browser():
    with browsers.chromium() as browser:
        yield browser


@pytest.fixture
def visit(browser, tmp_path):
    """Opens some HTML, and afterwards checks that it asked for nothing else and raised no error."""
    path, requests, errors = tmp_path / "graph.html", [], []

    def open_page(markup, width=1400, **options):
        path.write_text(markup, "utf-8")
        page = browser.new_context(
            offline=True, viewport={"width": width, "height": 800}, **options
        ).new_page()
        page.on("request", lambda request: requests.append(request.url))
        page.on("pageerror", lambda error: errors.append(error))
        page.on("console", lambda message: errors.append(message.text))
        page.goto(path.as_uri())
        if markup.startswith("<!DOCTYPE") and options.get("java_script_enabled", True):
            page.wait_for_selector(".live")
        return page

    yield open_page
    for context in browser.contexts:
        context.close()
    assert set(requests) == {path.as_uri()} and not errors


@pytest.fixture(scope="module")
def tower():
    ag.manual_seed(0)
    model = Tower(12)
    model.spare = nn.Linear(2, 2)
    return ag.draw(recorded_step(model, ag.randn(16, 6)), model).html


def card(page, name):
    return page.locator(".card").filter(has=page.locator(f'.as-name:text-is("{name}")')).first


def visible(locator):
    return locator.locator("span:not(.blank)").all_text_contents()


def frames(page):
    return [name[2:] for name in page.locator(".frame.module > .as-name").all_text_contents()]


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def go_to(page, words):
    page.fill("#search", words)
    press(page, "Enter", "Escape")


def test_stepping(visit):
    page = visit(ag.draw(neuron()).html)
    place = card(page, "x").bounding_box()
    page.keyboard.press("ArrowRight")
    assert visible(card(page, "x"))[2:] == ["value", "1.5", "from p", "from y", "grad (sum)"]
    page.keyboard.press("ArrowRight")
    assert visible(card(page, "x"))[4:] == ["from p", "from y", "+0.664", "grad (sum)", "0.664"]
    assert visible(card(page, "z"))[-1] == "grad"
    for _ in range(3):
        page.click("#next")
    expect(page.locator("#rule")).to_contain_text("x.grad += ∂p/∂x × p.grad = −0.4 × 0.839 = −0.335")
    assert visible(card(page, "x"))[-1] == "0.329"
    page.keyboard.press("ArrowLeft")
    expect(page.locator("#position")).to_have_text("step 3 of 4")
    assert visible(card(page, "x"))[-1] == "0.664"
    page.locator("#slider").fill("5")
    assert page.locator(".blank").count() == 0
    assert card(page, "x").bounding_box() == pytest.approx(place, abs=0.5)


def test_stepping_through_tensors_writes_the_rule(visit, tower):
    page = visit(tower)
    for key in "Home", "ArrowRight", "ArrowRight":
        page.keyboard.press(key)
    expect(page.locator("#rule")).to_contain_text("head.weight.grad += linear.gradᵀ @ add")
    expect(page.locator(".current")).to_contain_text("head")


def test_a_click_shows_details_and_dims_the_rest(visit):
    page = visit(ag.draw(neuron()).html)
    card(page, "h").click()
    for detail in "0.66403677026784", "h = z.tanh()", "from y":
        expect(page.locator("#details")).to_contain_text(detail)
    assert page.locator(".card:not(.dim)").count() == 3
    page.keyboard.press("Escape")
    assert page.locator(".dim").count() == 0


def test_a_card_and_its_panel_agree_at_every_step(visit):
    page = visit(ag.draw(neuron()).html)
    card(page, "x").click()
    press(page, "Home")
    for on_card, in_panel in [
        ("grad (sum)", "not reached yet"),
        *[("0.664", "so far0.664")] * 3,
        ("0.329", "gradient0.3286"),
    ]:
        assert visible(page.locator(".selected"))[-1] == on_card
        expect(page.locator("#details")).to_contain_text(in_panel)
        press(page, "ArrowRight")


def test_search_lists_its_matches_and_opens_the_way_to_one(visit, tower):
    page = visit(tower)
    press(page, "/")
    page.keyboard.type("blocks.7.second")
    listed = page.locator("#matches li span:first-child")
    expect(listed).to_have_text([f"blocks.7.second{end}" for end in ("", ".weight", ".bias")])
    assert frames(page) == ["blocks", "blocks.0"]
    press(page, "ArrowDown", "Enter")
    expect(page.locator("#found")).to_have_text("2 of 3")
    expect(page.locator(".selected.leaf")).to_contain_text("blocks.7.second")
    expect(page.locator(".selected")).to_be_in_viewport()
    assert frames(page) == ["blocks", "blocks.0", "blocks.7"]
    press(page, "Enter")
    expect(page.locator("#details h2")).to_have_text("blocks.7.second.bias")
    page.fill("#search", "F.cross_entropy(model")
    page.locator("#matches li", has_text="loss").click()
    expect(page.locator(".selected")).to_contain_text("loss")


def test_a_parameter_without_a_gradient_is_found_and_says_why(visit, tower):
    page = visit(tower)
    go_to(page, "spare.weight")
    expect(page.locator(".selected")).to_contain_text(re.compile("loss does not use it.*reading.py"))
    expect(page.locator("#details")).to_contain_text("loss does not use them, at reading.py")


def test_the_selection_survives_closing_opening_and_stepping(visit, tower):
    page = visit(tower)
    go_to(page, "blocks.3.first")
    press(page, "c")
    expect(page.locator(".selected")).to_contain_text("▸ blocks.3")
    press(page, "c", "c", "Home", "ArrowRight")
    expect(page.locator(".selected .as-name")).to_have_text("▸ blocks")
    press(page, "Enter", "Enter", "Enter")
    expect(page.locator(".selected .as-name")).to_have_text("first")


def test_enter_acts_on_the_card_after_a_button(visit, tower):
    page = visit(tower)
    go_to(page, "blocks.4")
    page.click("#fit")
    press(page, "Enter")
    assert "blocks.4" in frames(page)


def test_the_panel_scrolls_by_keyboard_and_starts_at_the_top(visit, tower):
    page = visit(tower, width=390)
    go_to(page, "head.weight")
    press(page, "PageDown")
    assert page.evaluate("panel.scrollTop") > 100
    press(page, "ArrowDown")
    assert page.evaluate("panel.scrollTop") == 0


def test_a_phone_shows_legible_cards_and_the_answer(visit, tower):
    page = visit(tower, width=390)
    expect(card(page, "input")).to_be_in_viewport(ratio=0.99)
    assert card(page, "input").locator(".as-name").bounding_box()["height"] > 11
    card(page, "input").click()
    expect(page.locator("#details h2")).to_be_in_viewport(ratio=0.99)
    press(page, "Home")
    expect(page.locator("#rule h2")).to_be_in_viewport(ratio=0.99)
    assert page.evaluate("document.documentElement.scrollWidth") == 390


def test_a_summary_comes_before_elements(visit, tower):
    page = visit(tower)
    go_to(page, "head.weight")
    headings = page.locator("#details h3").all_text_contents()
    assert headings.index("gradient") < headings.index("elements of the value")


def test_a_folds_button_names_its_range(visit, tower):
    page = visit(tower)
    press(page, "0")
    card(page, "▸ blocks.1–11").click()
    expect(page.locator("#details button").first).to_have_text("Open blocks.1–11")


def test_opening_and_closing_modules(visit, tower):
    page = visit(tower)
    page.keyboard.press("0")
    assert frames(page) == ["blocks", "blocks.0"]
    card(page, "▸ blocks.1–11").dblclick()
    page.keyboard.press("0")
    card(page, "▸ blocks.5").click()
    page.keyboard.press("Enter")
    assert "blocks.5" in frames(page)
    page.keyboard.press("c")
    expect(page.locator(".selected")).to_contain_text("▸ blocks.5")
    press(page, "Backspace", "0")
    card(page, "tanh").click()
    page.click("text=Close blocks.0")
    assert frames(page) == ["blocks"]
    page.keyboard.press("c")
    assert frames(page) == []
    page.click("text=Open blocks")
    assert frames(page) == ["blocks"]


def test_findings_lead_to_their_cards(visit, tower):
    page = visit(tower)
    go_to(page, "blocks.5.first")
    page.click("#findings button")
    assert "blocks.5" in frames(page)
    expect(page.locator(".selected")).to_contain_text("no gradient")


def test_pan_zoom_and_fit(visit):
    page = visit(ag.draw(neuron()).html)
    start = card(page, "z").bounding_box()
    page.mouse.move(300, 200)
    page.mouse.down()
    page.mouse.move(350, 230)
    page.mouse.up()
    moved = card(page, "z").bounding_box()
    assert (moved["x"] - start["x"], moved["y"] - start["y"]) == pytest.approx((50, 30), abs=1)
    page.keyboard.press("+")
    assert card(page, "z").bounding_box()["width"] == pytest.approx(1.25 * start["width"], rel=0.02)
    page.keyboard.press("0")
    assert card(page, "z").bounding_box() == pytest.approx(start, abs=0.5)
    before = page.locator("#world").get_attribute("style")
    page.mouse.wheel(0, -200)
    expect(page.locator("#world")).not_to_have_attribute("style", before)


def test_light_and_dark(visit):
    page = visit(ag.draw(neuron()).html, color_scheme="dark")
    expect(page.locator("body")).to_have_css("background-color", "rgb(18, 23, 31)")
    expect(card(page, "z").locator("span").first).to_have_css("color", "rgb(230, 235, 242)")
    page.keyboard.press("t")
    expect(page.locator("body")).to_have_css("background-color", "rgb(255, 255, 255)")


def test_the_picture_shows_without_javascript(visit):
    page = visit(ag.draw(neuron()).html, java_script_enabled=False)
    assert page.locator(".card").count() == 7 and page.locator(".card").first.is_visible()


def test_it_works_in_the_frame_that_jupyter_shows(visit):
    page = visit(ag.draw(neuron()).interactive()._repr_html_()).frame_locator("iframe")
    page.locator("#next").click()
    expect(page.locator("#rule")).to_contain_text("Backward starts at y")


def test_a_frame_that_is_hidden_at_first_is_laid_out_when_it_is_shown(visit):
    page = visit(f"<div hidden>{ag.draw(neuron()).interactive()._repr_html_()}</div>")
    page.frame_locator("iframe").locator(".live").wait_for(state="attached")
    page.evaluate("document.querySelector('div').hidden = false")
    assert card(page.frame_locator("iframe"), "x").bounding_box()["height"] > 80


def random_scalars(seed):
    chance, values = random.Random(seed), [ag.Value(0.3 * i) for i in range(5)]
    for _ in range(90):
        first, second = chance.choice(values[-3:]), chance.choice(values)
        values.append(chance.choice([first + second, (first * second).tanh(), first * second.detach()]))
    root = sum(values[-9:]) + values[0].sqrt() * seed
    root.backward()
    return ag.draw(root)


def recurrent():
    model = nn.LSTM(3, 4, bidirectional=True)
    with ag.record():
        loss = model(ag.randn(7, 2, 3))[0].sum()
    loss.backward()
    return ag.draw(loss, model, depth=0)


def spoilt():
    model, x = Tower(5), ag.randn(4, 6)
    model.blocks[2].first.weight.data[0, 0] = float("nan")
    model.spare = nn.Linear(2, 2)
    with ag.record():
        out = model(x)
        loss = (out.exp() * out.detach()).sum() + x.sum()
    loss.backward()
    return ag.draw(loss, model)


OPEN_ALL = """() => {
  const closed = () => [...document.querySelectorAll(".card")].find((card) => card.textContent.includes("▸"));
  while (closed()) closed().dispatchEvent(new MouseEvent("dblclick", { bubbles: true }));
  return [...document.querySelectorAll("#cards > *")].map((card) => card.getBoundingClientRect().toJSON());
}"""


@pytest.mark.parametrize(
    "drawing",
    [
        lambda: random_scalars(0),
        lambda: random_scalars(1),
        recurrent,
        spoilt,
        lambda: ag.draw(compiled_step()),
        lambda: ag.draw(compiled_loop(40)),
        lambda: ag.draw(ag.tensor([1.0, float("nan")]), nn.Linear(2, 2)),
    ],
)
def test_with_everything_open_no_cards_overlap_and_each_can_be_selected(visit, drawing):
    page = visit(drawing().html)
    boxes = [[box[side] for side in ("left", "top", "right", "bottom")] for box in page.evaluate(OPEN_ALL)]
    assert boxes and not any(browsers.overlap(*pair) for pair in itertools.combinations(boxes, 2))
    for _ in range(10):
        press(page, "ArrowUp", "ArrowRight")
        assert page.locator(".selected").count() == 1
    for finding in page.locator("#findings button").all():
        finding.click()
        assert page.locator(".selected").count() == 1


def test_a_compiled_programs_page_finds_the_kernel_that_changes_a_weight(visit):
    page = visit(ag.draw(compiled_step()).html)
    expect(page.locator("#help")).not_to_contain_text("step through backward", use_inner_text=True)
    page.fill("#search", "state[0]['exp_avg']")
    press(page, "Enter")
    expect(page.locator("#details h2")).to_contain_text("adam")
    expect(page.locator("#details")).to_contain_text("model.0.weight")


def test_a_name_stays_text(visit):
    name = "</script><b id=made>"
    y = ag.Value(1.0, name) * 2
    y.backward()
    page = visit(ag.draw(y).html)
    page.keyboard.press("ArrowDown")
    expect(page.locator("#details h2")).to_have_text(name)
    assert page.locator("#made").count() == 0

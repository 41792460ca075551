"""The drawing's page, in headless Chromium."""

import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

import autograd as ag
import nn
from tests.test_autograd.test_viz.reading import Tower, neuron, recorded_step

FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    assert program, "these tests need chromium on PATH"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=FLAGS)


@pytest.fixture
def visit(browser, tmp_path):
    """Opens some HTML, and afterwards checks that it asked for nothing else and raised no error."""
    path, requests, errors = tmp_path / "graph.html", [], []

    def open_page(markup, **options):
        path.write_text(markup, "utf-8")
        page = browser.new_context(
            offline=True, viewport={"width": 1400, "height": 800}, **options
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
    return (
        page.locator("#stage .card").filter(has=page.locator(f'text:first-of-type:text-is("{name}")')).first
    )


def visible(locator):
    return locator.locator("text:not(.blank)").all_text_contents()


def frames(page):
    return [name[2:] for name in page.locator("#stage .cluster text").all_text_contents() if name[0] == "▾"]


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


def test_search_goes_to_the_fold_that_holds_a_match(visit, tower):
    page = visit(tower)
    page.keyboard.press("/")
    page.keyboard.type("blocks.7.second")
    page.keyboard.press("Enter")
    expect(page.locator("#matches")).to_have_text("1 of 3")
    expect(page.locator(".selected")).to_contain_text("blocks.1–11")
    expect(page.locator("#details")).to_contain_text("blocks.7.second")
    page.fill("#search", "F.cross_entropy(model")
    page.keyboard.press("Enter")
    expect(page.locator(".selected")).to_contain_text("loss")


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
    page.keyboard.press("Backspace")
    card(page, "tanh").click()
    page.click("text=Close blocks.0")
    assert frames(page) == ["blocks"]
    page.keyboard.press("c")
    assert frames(page) == []
    page.click("text=Open blocks")
    assert frames(page) == ["blocks"]


def test_opening_a_second_module_leaves_the_first_open(visit):
    model = Tower(3)
    page = visit(ag.draw(recorded_step(model, ag.randn(16, 6)), model, depth=2).html)
    for name in "blocks.0", "blocks.2":
        page.keyboard.press("0")
        card(page, f"▸ {name}").dblclick()
    assert frames(page) == ["blocks", "blocks.0", "blocks.2"]
    page.keyboard.press("0")
    card(page, "▸ blocks.1").dblclick()
    assert frames(page) == ["blocks", "blocks.0", "blocks.1", "blocks.2"]
    page.keyboard.press("c")
    assert frames(page) == ["blocks", "blocks.0", "blocks.2"]


def test_findings_lead_to_their_cards(visit, tower):
    page = visit(tower)
    page.click("#findings button")
    expect(page.locator(".selected")).to_contain_text("no gradient")


def test_pan_zoom_and_fit(visit):
    page = visit(ag.draw(neuron()).html)
    start = card(page, "z").bounding_box()
    page.mouse.move(300, 100)
    page.mouse.down()
    page.mouse.move(350, 130)
    page.mouse.up()
    moved = card(page, "z").bounding_box()
    assert (moved["x"] - start["x"], moved["y"] - start["y"]) == pytest.approx((50, 30), abs=1)
    page.keyboard.press("+")
    assert card(page, "z").bounding_box()["width"] == pytest.approx(1.25 * start["width"], rel=0.02)
    page.keyboard.press("0")
    assert card(page, "z").bounding_box() == pytest.approx(start, abs=0.5)
    before = page.locator("#stage svg").get_attribute("viewBox")
    page.mouse.wheel(0, -200)
    expect(page.locator("#stage svg")).not_to_have_attribute("viewBox", before)


def test_light_and_dark(visit):
    page = visit(ag.draw(neuron()).html, color_scheme="dark")
    expect(page.locator("body")).to_have_css("background-color", "rgb(18, 23, 31)")
    expect(card(page, "z").locator("text").first).to_have_css("fill", "rgb(230, 235, 242)")
    page.keyboard.press("t")
    expect(page.locator("body")).to_have_css("background-color", "rgb(255, 255, 255)")


def test_the_picture_shows_without_javascript(visit):
    page = visit(ag.draw(neuron()).html, java_script_enabled=False)
    assert page.locator(".card").count() == 7 and page.locator(".card").first.is_visible()


def test_it_works_in_the_frame_that_jupyter_shows(visit):
    page = visit(ag.draw(neuron()).interactive()._repr_html_()).frame_locator("iframe")
    page.locator("#next").click()
    expect(page.locator("#rule")).to_contain_text("Backward starts at y")


def test_a_name_stays_text(visit):
    name = "</script><b id=made>"
    y = ag.Value(1.0, name) * 2
    y.backward()
    page = visit(ag.draw(y).html)
    page.keyboard.press("ArrowDown")
    expect(page.locator("#details h2")).to_have_text(name)
    assert page.locator("#made").count() == 0

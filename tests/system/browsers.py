"""Debian's two browsers, headless. Playwright drives Chromium, and Mozilla's own client drives Firefox."""

import contextlib
import shutil

from marionette_driver.keys import Keys
from marionette_driver.marionette import Marionette
from playwright.sync_api import sync_playwright

FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


def program(*names):
    found = next(filter(None, map(shutil.which, names)), None)
    assert found, f"these tests need {names[0]} on PATH"
    return found


@contextlib.contextmanager
def chromium():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program("chromium", "chromium-browser"), args=FLAGS)


def overlap(first, second):
    """For two boxes given as (left, top, right, bottom)."""
    return all(min(first[at + 2], second[at + 2]) - max(first[at], second[at]) > 0.5 for at in (0, 1))


class ChromiumTab:
    def __init__(self, browser):
        self.page = browser.new_context(offline=True, viewport={"width": 1400, "height": 800}).new_page()

    def visit(self, path):
        self.page.goto(path.as_uri())
        self.page.wait_for_selector(".live")

    def call(self, function, argument=None):
        return self.page.evaluate(function, argument)

    def search(self, words):
        self.page.fill("#search", words)
        self.page.keyboard.press("Enter")


class FirefoxTab:
    def __init__(self, client):
        self.client = client

    def visit(self, path):
        self.client.navigate(path.as_uri())
        self.client.find_element("css selector", ".live")

    def call(self, function, argument=None):
        return self.client.execute_script(f"return ({function})(arguments[0])", [argument], sandbox=None)

    def search(self, words):
        box = self.client.find_element("id", "search")
        box.clear()
        box.send_keys(words + Keys.ENTER)


@contextlib.contextmanager
def firefox_tab(folder):
    client = Marionette(
        bin=program("firefox-esr", "firefox"), headless=True, port=0, gecko_log=str(folder / "firefox.log")
    )
    try:
        client.start_session()
        client.timeout.implicit = 30
        client.set_window_rect(width=1400, height=900)
        yield FirefoxTab(client)
    finally:
        client.cleanup()

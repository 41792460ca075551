"""Time each open in a page, from the double click to the next frame: `time_page.py graph.html`."""

import shutil
import statistics
import sys
from pathlib import Path

from playwright.sync_api import sync_playwright

OPEN_ALL = """async () => {
  const painted = () => new Promise((done) => requestAnimationFrame(() => setTimeout(done)));
  const closed = () => [...document.querySelectorAll(".card")].find((card) => card.textContent.includes("▸"));
  const times = [];
  for (let card; (card = closed()); ) {
    await painted();
    const start = performance.now();
    card.dispatchEvent(new MouseEvent("dblclick", { bubbles: true }));
    await painted();
    times.push(performance.now() - start);
  }
  return times;
}"""

if __name__ == "__main__":
    path = Path(sys.argv[1]).resolve()
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(offline=True, viewport={"width": 1400, "height": 900})
        page.goto(path.as_uri())
        page.wait_for_selector(".card")
        times = page.evaluate(OPEN_ALL)
    print(f"{path.stat().st_size / 1e6:.2f} MB, {len(times)} opens:", end=" ")
    print(f"median {statistics.median(times):.0f} ms, slowest {max(times):.0f} ms")

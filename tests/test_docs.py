"""Every `python` block of the README and the docs runs, and every link within the project leads somewhere."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])


def examples(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize("page", [page for page in PAGES if examples(page)], ids=lambda page: page.name)
def test_examples_run(page, tmp_path):
    script = tmp_path / "examples.py"
    script.write_text("\n".join(examples(page)), encoding="utf-8")
    run = subprocess.run([sys.executable, script], cwd=tmp_path, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_architecture_quotes_real_code():
    source = "".join(file.read_text(encoding="utf-8") for file in ROOT.glob("autograd/**/*.py"))
    page = (ROOT / "docs/architecture.md").read_text(encoding="utf-8")
    quotes = re.findall(r"^```py\n(.*?)^```", page, re.DOTALL | re.MULTILINE)
    assert quotes and [quote for quote in quotes if quote not in source] == []


def test_the_architecture_names_every_folder():
    page = (ROOT / "docs/architecture.md").read_text(encoding="utf-8")
    packages = [ROOT / name for name in ("autograd", "nn", "numbagrad", "optim")]
    folders = {file.parent for package in packages for file in package.glob("**/__init__.py")}
    assert [x for x in folders if f"{x.name}/" not in page and "packages" not in x.parts] == []

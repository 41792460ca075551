import io
import sys

import pytest

import autograd as ag
from autograd.console import printable


def pipe(monkeypatch, encoding):
    monkeypatch.setattr(sys, "stdout", stream := io.TextIOWrapper(io.BytesIO(), encoding))
    return stream


@pytest.mark.parametrize(
    ("encoding", "expected"),
    [("utf-8", "✖ −2×é θ"), ("cp1252", "X -2×é \\u03b8"), ("ascii", "X -2x\\xe9 \\u03b8")],
)
def test_only_what_the_encoding_lacks_is_replaced(monkeypatch, encoding, expected):
    pipe(monkeypatch, encoding)
    assert printable("✖ −2×é θ") == expected


def test_a_program_may_have_no_output(monkeypatch):
    monkeypatch.setattr(sys, "stdout", None)
    assert printable("−") == "−"


@pytest.mark.parametrize("encoding", ["cp1252", "cp1251", "ascii"])
def test_reports_print_in_any_encoding_and_the_page_keeps_its_signs(monkeypatch, encoding):
    x = ag.tensor([[-2.0, 1.0]], requires_grad=True)
    with ag.record(), ag.profile() as profile:
        y = (x - 1).log().sum()
    wide, stream = ag.draw(y), pipe(monkeypatch, encoding)
    findings, drawing = ag.diagnose(y), ag.draw(y)
    compiled = ag.compile(lambda x: (x * x).sum().backward())
    compiled(x), compiled(x)
    print(compiled.explain(), findings, findings[0], [findings[0]], drawing, profile, flush=True)
    assert stream.buffer.getvalue().count(b"-3") >= 3
    assert "−3" in findings[0].text and drawing.source == wide.source

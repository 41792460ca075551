import math

import pytest

from numbagrad.cli import main
from numbagrad.cli.draw import evaluate, parse_values


def test_a_formula_is_drawn(tmp_path, capsys):
    assert main(["draw", "tanh(a*b + a)", "a=2", "b=-3", "--out", str(tmp_path / "y.svg")]) == 0
    assert "y = tanh(a·b + a)" in (tmp_path / "y.svg").read_text("utf-8")
    assert capsys.readouterr().out == f"Wrote {tmp_path / 'y.svg'}\n"


def test_values_and_gradients_follow_calculus():
    values = parse_values(["x=2", "y=0.5"])
    result = evaluate(" -x^3 / 4 + max(x, y) * sin(pi * y) + exp(+y) ", values)
    assert result.data == pytest.approx(-2 + 2 + math.exp(0.5))
    assert (values["x"].grad, values["y"].grad) == pytest.approx((-3 + 1, math.exp(0.5)))


def test_a_model_is_drawn(tmp_path):
    out = tmp_path / "graph.html"
    assert (
        main(["draw", "--model", "resnet20", "--image-size", "8", "--expand", "layer2.1", "--out", str(out)])
        == 0
    )
    assert "▾ layer2.1" in out.read_text("utf-8").partition("</main>")[0]


def test_findings_are_printed(tmp_path, capsys):
    main(["draw", "log(a)", "a=0", "--out", str(tmp_path / "y.dot")])
    assert "inf born in the forward of log" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["open('made', 'w')"], "cannot hold"),
        (["a.real", "a=1"], "cannot hold 'a.real'"),
        (["a +", "a=1"], "cannot read the formula"),
        (["a * b", "a=1"], "add b=NUMBER"),
        (["a", "a=one"], "not NAME=NUMBER"),
        (["a", "a=1", "a=2"], "given twice"),
        (["a", "a=1", "c=2"], "does not use c"),
        (["tanh(a, a)", "a=1"], "takes 1 argument"),
        (["9**9**9**9"], "no variable"),
        (["a+" * 400 + "a", "a=1"], "the limit is"),
        (["--model", "nope"], "no model 'nope'"),
        (["a", "a=1", "--out", "y.txt"], "must end in"),
        (["a", "a=1", "--out", "missing/y.svg"], "no folder"),
        ([], "either a formula or --model"),
    ],
)
def test_bad_input_gets_one_line(tmp_path, monkeypatch, capsys, arguments, message):
    monkeypatch.chdir(tmp_path)
    assert main(["draw", *arguments]) == 1
    error = capsys.readouterr().err
    assert message in error and error.count("\n") == 1 and not list(tmp_path.iterdir())


def test_a_name_may_be_any_letter():
    values = parse_values(["\N{MICRO SIGN}=3"])
    assert evaluate("\N{MICRO SIGN}^2", values).data == 9

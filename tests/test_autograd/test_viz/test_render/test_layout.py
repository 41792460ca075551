import pytest

from autograd.viz.render import layout


def test_a_label_that_graphviz_cannot_read_is_an_error():
    with pytest.raises(RuntimeError, match="Graphviz could not"):
        layout.render("digraph { a [label=<<B>\x01</B>>] }", "svg", 30)

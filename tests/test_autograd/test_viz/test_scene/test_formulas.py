import pytest

import autograd as ag
from autograd.viz.recording.graph import Graph
from autograd.viz.scene import formulas


@pytest.mark.parametrize(
    ("function", "formula"),
    [
        (ag.exp, "y"),
        (ag.log, "1/x"),
        (ag.sigmoid, "y·(1 − y)"),
        (ag.tanh, "1 − y²"),
        (ag.asin, "1/sqrt(1 − x²)"),
        (ag.reciprocal, "−1/x²"),
        (ag.relu, "[y > 0]"),
        (ag.cos, "−sin(x)"),
        (ag.sqrt, "1/(2·y)"),
        (lambda x: x**2, "2·x"),
        (lambda x: x**3, "3·x²"),
        (lambda x: 1 - x, "−1"),
        (lambda x: x / 4, "1/4"),
    ],
)
def test_rules_as_formulas(function, formula):
    x = ag.Value(0.5)
    y = function(x)
    assert formulas.derivative(Graph(y).root.inputs[0]) == f"∂y/∂x = {formula}"


def test_the_rules_of_a_matrix_product():
    x, w = ag.randn(5, 3, requires_grad=True), ag.randn(3, 2, requires_grad=True)
    pred = x @ w
    assert [formulas.rule(use) for use in Graph(pred).root.inputs] == ["pred.grad @ wᵀ", "xᵀ @ pred.grad"]

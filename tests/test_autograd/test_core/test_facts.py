import numpy as np
import pytest

import autograd as ag
from autograd import ops
from autograd.core import Facts, Op, Role, elementwise
from autograd.core.rules import Rule

WITH_TEXTBOOK = [op for op in vars(ops).values() if isinstance(op, Op) and op.facts.textbook]


@pytest.mark.parametrize("op", WITH_TEXTBOOK, ids=repr)
def test_a_textbook_formula_is_the_derivative(op):
    point = np.array([1.7 if op is ops.acosh else 0.6, 1.3])[: len(op.inputs)]
    saved = dict(zip(op.inputs, point, strict=True), out=op(*point))
    for formula, step in zip(op.facts.textbook, 1e-6 * np.eye(len(point)), strict=True):
        slope = (op(*point + step) - op(*point - step)) / 2e-6
        assert Rule(formula).run(np.float64(2), saved) == pytest.approx(2 * slope, rel=1e-7)


def test_a_new_ops_facts_reach_the_drawing_the_diagnosis_and_the_profile():
    facts = Facts(
        textbook=[lambda grad, x: grad * ag.sign(x)],
        multiply_adds=lambda inputs, out: 7,
        advice="Look at {0}.",
        role=Role.RECTIFIES,
    )
    ramp = elementwise("ramp", lambda x: (x + np.abs(x)) / 2, lambda grad, x: grad * (x > 0), facts=facts)
    a = ag.Value(2.0)
    y = ramp.apply(a)
    y.backward()
    assert "∂y/∂a = sign(a)" in ag.draw(y).source

    w = ag.full((64, 16), -1.0, requires_grad=True)
    with ag.record(), ag.profile() as profile:
        silent = ramp.apply(w).sum()
    assert profile.events[0].flops == 14
    assert ag.diagnose(silent)[0].what == "16 of 16 units of ramp are dead"
    huge = ag.Value(1.7e308)
    assert ag.diagnose(ramp.apply(huge))[0].advice == "Look at huge."


def test_an_op_is_not_known_by_its_name():
    impostor = elementwise("relu", lambda x: x * 0, lambda grad: grad)
    with ag.record():
        out = impostor.apply(ag.ones(64, 16, requires_grad=True)).sum()
    assert ag.diagnose(out) == []

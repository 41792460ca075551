"""Looking into a compiled call: `explain`, profiles, recording and anomaly detection."""

import re

import pytest

import autograd as ag
import nn
import optim
from tests.test_autograd.test_compiler.comparing import batch, mlp, same_as_plain, training_step


@pytest.fixture
def step():
    step = ag.compile(training_step(model := mlp(), optim.SGD(model.parameters(), lr=0.1)))
    for _ in range(3):
        step(*batch())
    return step


def test_explain_lists_kernels_memory_and_guards(step):
    text = step.explain()
    kernels, launches = map(int, re.match(r"step: (\d+) kernels in (\d+) launches", text).groups())
    times = re.findall(r"^    [a-z]+ +[\d,]+ +\d+ +(\d+)  ", text, re.MULTILINE)
    assert sum(map(int, times)) == kernels == launches
    assert re.search(r"product +16 +1 +1  linear, tanh\n", text) and "Memory: " in text
    assert "args[0] is float32 of shape (4, 3)" in text and "['lr'] is any float" in text
    guards = int(re.search(r"(\d+) guards", text)[1])
    assert sum(map(int, re.findall(r"(\d+) on ", text))) == guards
    assert step.explain(all_guards=True).split("Guards:")[1].count("\n  ") == guards
    assert sum(map(int, re.search(r"(\d+) replayed, (\d+) traced, (\d+) plain", text).groups())) == 3


def test_explain_says_why_there_is_no_program():
    function = ag.compile(lambda x: x.numpy().sum())
    assert "has not been called yet" in function.explain()
    function(ag.ones(2))
    assert re.search(r"runs plain: .*test_explanation.py:\d+: it ", function.explain())


def test_a_module_explains_both_its_passes():
    (model := ag.compile(mlp()))(batch()[0])
    assert "backward through Sequential" in model.explain() and "keeps" in model.explain()


def test_a_profile_times_each_launch_and_counts_the_products(step):
    x, y = batch()
    with ag.profile() as profile:
        step(x, y)
    assert [x.phase for x in profile.events] == ["compiled"] * step.listings()[0].launches
    assert 0 < sum(x.seconds for x in profile.events) < profile.seconds
    # The first layer has a product forward and one for its weight; the second also has one for its input.
    assert sum(x.flops for x in profile.events) == 2 * 4 * (2 * 3 * 4 + 3 * 4 * 2)
    assert "linear, tanh" in profile.table()


def test_a_profile_times_a_backward_pass_from_outside_and_programs_of_values():
    model, double = ag.compile(mlp()), ag.compile(lambda x: (ag.Value(x) * 2).data)
    model(x := batch()[0]), double(1.0)
    with ag.profile() as profile:
        model(x).sum().backward()
        assert double(3.0) == 6
    assert {"∇linear, ∇tanh", "ops of Values"} <= {x.op for x in profile.events if x.phase == "compiled"}


@same_as_plain(replays=4)
def test_a_profile_changes_no_result(compile):
    step = compile(training_step(model := mlp(nn.Dropout()), optim.SGD(model.parameters(), lr=0.1)))
    with ag.profile():
        for _ in range(4):
            yield step(*batch())
    with ag.profile(), pytest.raises((IndexError, ValueError)):
        step(batch()[0], ag.tensor([0, 1, 2, 0]))
    for _ in range(2):
        yield step(*batch()), model


def test_a_recorded_call_is_drawn_as_the_plain_one_is():
    def drawn(call):
        model.zero_grad()
        with ag.record():
            loss = call(x).sum()
            loss.backward()
        return [(card.name, card.rows) for card in ag.draw(loss, model).picture.cards]

    compiled, x = ag.compile(model := mlp()), batch()[0]
    compiled(x), compiled(x)
    assert drawn(compiled) == drawn(model)
    compiled(x)
    assert "2 replayed, 1 traced" in compiled.explain()


def test_anomaly_detection_names_the_op_inside_a_compiled_call():
    function = ag.compile(lambda x: (x.sqrt() * 0).sum().backward())
    for _ in range(3):
        function(ag.ones(2, requires_grad=True))
    with ag.detect_anomaly(), pytest.raises(RuntimeError, match="sqrt"):
        function(ag.zeros(2, requires_grad=True))


def test_a_hook_on_a_parameter_sees_a_compiled_modules_gradient():
    compiled, x, seen = ag.compile(model := mlp()), batch()[0], []
    model[0].weight.register_hook(seen.append)
    for call in model, compiled, compiled:
        call(x).sum().backward()
    assert len(seen) == 3 and ag.allclose(seen[0], seen[2], atol=1e-6)
    assert "1 replayed" in compiled.explain()

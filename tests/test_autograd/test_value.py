import copy
import itertools
import math
import operator
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import autograd as ag
import numbagrad
from autograd import Value
from autograd.core import elementwise
from autograd.core.value_op import ValueOp
from tests.test_autograd.table.running import for_samples

BINARY = [
    operator.add,
    operator.sub,
    operator.mul,
    operator.truediv,
    operator.pow,
    operator.mod,
    operator.floordiv,
]


def test_a_neuron():
    x, w, b = Value(1.5), Value(-0.4), Value(1.4)
    h = (w * x + b).tanh()
    y = h * x
    y.backward()
    slope = 1 - math.tanh(0.8) ** 2
    assert (h.grad, y.grad) == (1.5, 1)
    assert (w.grad, b.grad, x.grad) == pytest.approx(
        (slope * 2.25, slope * 1.5, math.tanh(0.8) - 0.6 * slope)
    )
    assert all(type(number) is float for number in (y.data, h.data, w.grad, h.grad))


@pytest.mark.parametrize("op", BINARY)
@pytest.mark.parametrize("number", [float, int, np.float32, np.float64, Value])
def test_arithmetic_with_any_number_on_either_side(op, number):
    for function in (lambda x: op(x, number(2)), lambda x: op(number(2), x)):
        x = Value(1.3)
        y = function(x)
        y.backward()
        assert type(y) is Value
        assert x.grad == pytest.approx((function(Value(1.3 + 1e-6)).data - y.data) / 1e-6, abs=1e-4)
    assert op(Value(1.3), number(2)).data == pytest.approx(op(1.3, 2))
    assert op(number(2), Value(1.3)).data == pytest.approx(op(2, 1.3))


@pytest.mark.parametrize("op", [operator.lt, operator.le, operator.gt, operator.ge, operator.eq, operator.ne])
def test_comparisons_give_bools(op):
    for a, b in (1, 2), (2, 2), (3, 2):
        assert op(Value(a), Value(b)) is op(Value(a), b) is op(a, Value(b)) is op(a, b)
        assert op(np.float64(a), Value(b)) == op(a, b)
    assert op(Value(2), ag.tensor([1.0, 2.0])).tolist() == [op(2, 1), op(2, 2)]


@given(
    st.lists(
        st.tuples(st.sampled_from("+-*t"), st.integers(0, 99), st.integers(0, 99)), min_size=1, max_size=12
    )
)
def test_random_programs_against_finite_differences(program):
    def run(a, b):
        made = [a, b]
        for kind, i, j in program:
            x, y = made[i % len(made)], made[j % len(made)]
            made.append(x.tanh() if kind == "t" else {"+": x + y, "-": x - y, "*": x * y}[kind])
        return sum(made)

    assert ag.gradcheck(run, (Value(0.3), Value(-0.6)))
    assert ag.gradgradcheck(run, (Value(0.3), Value(-0.6)))


def test_inf_and_nan_in_the_place_of_exceptions():
    results = [Value(1) / 0, Value(0).log(), Value(1000).exp(), Value(1e200) ** 2, Value(0) ** -1]
    assert [abs(y.data) for y in results] == [math.inf] * 5
    assert all(math.isnan(y.data) for y in (Value(-1) ** 0.5, Value(-1).sqrt(), Value(0) / 0, Value(1) % 0))
    x = Value(0.0)
    x.sqrt().backward()
    assert x.grad == math.inf


def test_only_leaves_accumulate():
    x = Value(1.0)
    middle = x * 2
    y = middle * 3
    y.backward()
    y.backward()
    assert (x.grad, middle.grad) == (12, 3)


def test_backward_uses_the_numbers_of_the_forward_pass():
    a, b = Value(2.0), Value(3.0)
    y = a * b * b
    b.data = 100.0
    y.backward()
    assert (a.grad, ag.grad(y, b, create_graph=True)[0].data) == (9, 12)


def test_derivatives_of_any_order():
    x = Value(0.7)
    y = (2 * x).sin()
    for order in range(1, 6):
        (y,) = ag.grad(y, x, create_graph=True)
        assert y.data == pytest.approx(2**order * math.sin(1.4 + order * math.pi / 2))
    assert x.grad == 0


def test_one_graph_with_tensors():
    scale, x = Value(2.0), ag.tensor([1.0, 3.0], requires_grad=True)
    square = scale * scale
    y = square * x + x / scale
    assert y.dtype == ag.float32
    y.sum().backward(retain_graph=True)
    assert (scale.grad, square.grad, x.grad.tolist()) == (15, 4, [4.5, 4.5])
    (first,) = ag.grad(y.sum(), scale, create_graph=True)
    assert ag.grad(first, scale)[0].item() == pytest.approx(9)


def test_numpy_functions_are_tracked():
    x = Value(0.5)
    y = np.sin(x) + (np.array([1.0, 2.0]) * x).sum()
    y.backward()
    assert type(np.sin(x)) is Value
    assert x.grad == pytest.approx(math.cos(0.5) + 3)


def test_float_refuses_to_cut_a_graph():
    y = Value(1.0) * 2
    with pytest.raises(RuntimeError, match="item"):
        math.exp(y)
    assert (float(y.detach()), f"{y:.1f}") == (2, "2.0")
    y.backward()
    assert float(y) == 2


def test_detach_stops_the_gradient():
    x = Value(3.0)
    constant = x.detach()
    (x * constant).backward()
    assert (x.grad, constant.grad) == (3, 0)


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_copy_is_a_leaf_of_its_own(duplicate):
    x = Value(3.0, name="x")
    x.grad = 1.0
    twin = duplicate(x)
    (twin * twin).backward()
    assert (twin.name, twin.grad, x.grad) == ("x", 7, 1)
    assert len({x, twin}) == 2


@pytest.mark.parametrize(
    "choose",
    [
        lambda root, other: ag.where(False, root, other),
        lambda root, other: ag.maximum(root, other),
        lambda root, other: root.clamp(min=1) * other,
        lambda root, other: ag.where(ag.tensor(False), root, other),
    ],
)
def test_a_value_that_was_not_selected_gets_0_whatever_its_derivative(choose):
    x, other = Value(0.0), Value(2.0)
    root = x.sqrt()
    root.grad = 7.0  # from an earlier pass
    (choose(root, other) + 3 * x).backward()
    assert (x.grad, root.grad, other.grad) == (3.0, 0.0, 1.0)
    assert ag.grad(choose(root, other), x)[0] == 0


EDGES = [0.0, -0.0, 1.0, -1.0, 0.5, -0.5, 2.0, -2.5, 3.0, 1e-310, 30.0, -800.0, 800.0, 1e200]
EDGES += [math.inf, -math.inf, math.nan]


def of_single_numbers(sample):
    return sample.varied and all(slot.shape == () for slot in sample.slots)


def result_and_gradients(row, sample, numbers, make):
    inputs = [array.item() for array in sample.arrays()]
    for i, number in zip(sample.varied, numbers, strict=True):
        inputs[i] = make(number)
    out, leaves = sample.call(row.function(numbagrad), inputs), [inputs[i] for i in sample.varied]
    if type(out) is bool or not out.requires_grad:
        return [bool(out)]
    return [x.item() for x in (out, *ag.grad(out, leaves, materialize_grads=True))]


@for_samples(of_single_numbers, rows=lambda row: row.elementwise)
def test_values_give_what_tensors_do_at_the_edges(row, sample):
    def tensor(number):
        return ag.tensor(number, dtype=ag.float64, requires_grad=True)

    edges = EDGES if len(sample.varied) < 3 else [0.0, 2.0, -math.inf, math.nan]
    for numbers in itertools.product(edges, repeat=len(sample.varied)):
        actual, expected = (result_and_gradients(row, sample, numbers, make) for make in (Value, tensor))
        assert actual == pytest.approx(expected, rel=1e-12, abs=1e-300, nan_ok=True), numbers


@for_samples(lambda sample: of_single_numbers(sample) and sample.smooth, rows=lambda row: row.elementwise)
def test_ordinary_numbers_stay_with_pythons_floats(row, sample):
    with mock.patch.multiple(ValueOp, by_reference=None, send_by_rules=None):
        result_and_gradients(row, sample, [sample.arrays()[i].item() for i in sample.varied], Value)


def test_zeros_keep_their_signs():
    results = [Value(-0.3).ceil(), Value(-0.3).round(), Value(-0.0).floor(), -Value(0.0), Value(-0.0) ** 3]
    assert [repr(y.data) for y in results] == ["-0.0"] * 5


@pytest.mark.parametrize("cbrt, is_lowered", [(np.cbrt, True), (lambda x: np.cbrt(np.asarray(x)), False)])
def test_a_users_own_op(cbrt, is_lowered):
    op = elementwise("cbrt", cbrt, lambda grad, out: grad / (3 * out * out))
    x, zero = Value(8.0), Value(0.0)
    (op.apply(x) + op.apply(zero)).backward()
    assert (x.grad, zero.grad, bool(op.on_values().source)) == (pytest.approx(1 / 12), math.inf, is_lowered)


def test_settings_that_change_with_each_call():
    scale = elementwise("scale", lambda x, *, by: x * np.sum(by), lambda grad, by: grad * np.sum(by))
    for by in 0.0, -0.0, [1.0, 2.0], *range(100):
        x = Value(2.0)
        (y := scale.apply(x, by=by)).backward()
        assert (repr(y.data), x.grad) == (repr(2 * float(np.sum(by))), np.sum(by))


@pytest.mark.parametrize("number", [int, np.float32])
def test_data_that_was_assigned_counts_as_a_float(number):
    x = Value(1.0)
    x.data = number(3)
    assert [(type(y.data), y.data) for y in (x * x, 1 / x, x / 0)] == [
        (float, y) for y in (9, 1 / 3, math.inf)
    ]


def test_scalars_load_no_compiler():
    script = """
import sys, autograd as ag, nn.functional as F
x = ag.Value(0.0)
(F.gelu(x) + F.mish(x - 1000) + x.log().exp() / 3).backward()
assert not {"llvmlite", "numba"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_threads_that_share_a_graph_get_their_own_gradients():
    x = Value(1.0)
    shared = sum(x * 1 for _ in range(3000))

    def slopes(scale):
        return {ag.grad(shared * scale, x)[0].data for _ in range(10)}

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(slopes, range(4))) == [{3000.0 * scale} for scale in range(4)]


def test_functions_and_methods_can_be_pickled():
    functions = [Value.tanh, Value.arccos, Value.acos, Value.__neg__, Value.clamp, ag.tanh, ag.Tensor.less]
    assert pickle.loads(pickle.dumps(functions)) == functions
    assert pickle.loads(b"cautograd.functions.logic\ngt\n.") is ag.gt  # as 0.1.0 wrote it

"""Kinds of fault that autograd engines are known for, where the right answer is plain mathematics."""

import itertools
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

import autograd as ag

inf, nan = math.inf, math.nan


def leaf(values, dtype=None):
    return ag.tensor(values, dtype=dtype, requires_grad=True)


def gradient(function, values):
    x = leaf(values)
    return ag.grad(function(x).sum(), x)[0].tolist()


KEEP_LAST = ag.tensor([False, False, True])


@pytest.mark.parametrize(
    "choose",
    [
        lambda y: ag.where(KEEP_LAST, y, 0.0),
        lambda y: y.masked_fill(~KEEP_LAST, 0),
        lambda y: y.masked_select(KEEP_LAST),
        lambda y: y.gather(0, ag.tensor([2])),
        lambda y: y.index_select(0, ag.tensor([2])),
        lambda y: y.index_fill(0, ag.tensor([0, 1]), 0),
        lambda y: y.scatter(0, ag.tensor([0, 1]), 0),
        lambda y: y.max(),
        lambda y: y.max(0).values,
        lambda y: y.sort().values[-1],
        lambda y: y.topk(1).values,
        lambda y: y.view(1, 3).triu(2),
        lambda y: y.view(1, 3).diagonal(2),
        lambda y: y.split(2)[1],
        lambda y: y.flip(0).roll(1)[1],
        lambda y: y.view(3, 1).mean(1)[2],
        lambda y: y.clamp(min=1),
        lambda y: ag.maximum(y, ag.ones(3)),
    ],
)
def test_an_element_that_was_not_chosen_gets_0_whatever_its_derivative(choose):
    assert gradient(lambda x: choose(x.sqrt()), [0.0, 0.0, 4.0]) == [0, 0, 0.25]


def test_powers_of_and_to_zero():
    for exponent in 0, ag.zeros(2):
        assert gradient(lambda x, exponent=exponent: x**exponent, [0.0, 2.0]) == [0, 0]
    assert gradient(lambda y: 0.0**y, [1.0, 2.0]) == [0, 0]
    mixed = ag.func.grad(ag.func.grad(ag.pow), argnums=1)
    assert mixed(ag.tensor(4.0), ag.tensor(0.0)).item() == 0.25


def test_ties_share_the_gradient():
    assert gradient(ag.max, [3.0, 1.0, 3.0]) == [0.5, 0, 0.5]
    assert gradient(ag.amin, [1.0, nan, 1.0]) == [0, 1, 0]


@given(st.lists(st.integers(-2, 2), min_size=1, max_size=6))
def test_products_have_exact_derivatives_at_zeros(numbers):
    def product_without(end, *skipped):
        others = [x for i, x in enumerate(numbers[:end]) if i not in skipped]
        return math.prod(others) if max(skipped) < end and len(set(skipped)) == len(skipped) else 0

    x, n = ag.tensor(numbers, dtype=ag.float64), len(numbers)
    for function, ends in (ag.prod, [n]), (lambda x: x.cumprod(0).sum(), range(1, n + 1)):
        first = [sum(product_without(end, i) for end in ends) for i in range(n)]
        second = [[sum(product_without(end, i, j) for end in ends) for j in range(n)] for i in range(n)]
        assert gradient(function, x) == first
        assert ag.func.hessian(function)(x).tolist() == second


def test_determinant_has_derivatives_at_a_singular_matrix():
    assert gradient(ag.det, [[1.0, 2.0], [2.0, 4.0]]) == pytest.approx(np.array([[4, -2], [-2, 1]]), abs=1e-5)
    hessian = ag.func.hessian(ag.det)(ag.zeros(2, 2)).reshape(4, 4)
    assert hessian.tolist() == np.fliplr(np.diag([1, -1, -1, 1])).tolist()


def test_nan_reaches_the_determinant():
    x = ag.tensor([[nan, 1.0], [1.0, 1.0]])
    assert ag.det(x).isnan() and ag.slogdet(x).logabsdet.isnan()


def test_alpha_scales_in_the_results_dtype():
    assert ag.tensor([0]).add(ag.tensor([200], dtype=ag.uint8), alpha=10).item() == 2000


@pytest.mark.parametrize("size", [2, 40000])
@pytest.mark.parametrize(("dtype", "unit"), [("float32", 1e20), ("float32", 1e-30), ("float64", 1e200)])
@pytest.mark.parametrize("norm", [ag.norm, ag.linalg.norm, lambda x: ag.linalg.matrix_norm(x[None])])
def test_a_norm_that_fits_neither_overflows_nor_vanishes(norm, dtype, unit, size):
    x = leaf([3 * unit, 4 * unit] + [0] * (size - 2), dtype)
    norm(x).backward()
    assert norm(x).item() / unit == pytest.approx(5)
    assert x.grad[:2].tolist() == pytest.approx([0.6, 0.8])


def test_other_lengths_do_not_overflow():
    x = ag.tensor([3e20, 4e20])
    assert x.norm(3).item() == pytest.approx(91 ** (1 / 3) * 1e20)
    assert x.std().item() == pytest.approx(0.5**0.5 * 1e20)
    assert gradient(lambda x: x.std(), x) == pytest.approx([-(0.5**0.5), 0.5**0.5])
    assert gradient(lambda x: ag.atan2(x[0], x[1]) * 1e20, x) == pytest.approx([0.16, -0.12])


@pytest.mark.parametrize("length", [ag.linalg.norm, lambda x: x.norm(3), lambda x: x.norm(0.5), ag.std])
def test_a_length_has_gradient_0_at_0(length):
    assert gradient(length, [0.0, 0.0]) == [0, 0]


def test_no_long_float32_sum_stalls():
    ones = ag.ones(1, 2).expand(20_000_000, 2)
    assert ones.sum(dim=0).tolist() == [2e7, 2e7]
    assert ones.mean(dim=0).tolist() == [1, 1]
    start = ag.tensor([2.0**24, 1, 1, 1, 1])
    assert start.cumsum(0)[-1].item() == 2**24 + 4


@pytest.mark.parametrize("size", [50, 50000])
def test_the_variance_of_a_large_constant_is_0(size):
    x = ag.full((size, 2), 12345678.0)
    assert x.var(0).tolist() == x.std(0).tolist() == [0, 0]


def test_saturation_gives_no_nan():
    assert ag.sigmoid(ag.tensor([-1000.0, 1000.0])).tolist() == [0, 1]
    assert gradient(ag.sigmoid, [-1000.0, 1000.0]) == [0, 0]
    assert gradient(lambda x: x.logsumexp(1)[1], [[-inf, -inf], [0.0, 0.0]]) == [[0, 0], [0.5, 0.5]]
    assert gradient(lambda x: ag.logaddexp(x[0], x[1]), [-inf, -inf]) == [0.5, 0.5]


@pytest.mark.parametrize("name", ["sum", "mean", "prod", "amax", "amin", "logsumexp", "norm"])
def test_an_empty_sequence_of_dimensions_reduces_none(name):
    x = ag.tensor([[1.0, 2.0], [3.0, 4.0]])
    assert getattr(x, name)(dim=()).tolist() == x.tolist()


def test_of_two_writes_to_one_place_the_last_gets_the_gradient():
    index = ag.tensor([0, 0])
    for write in ag.scatter, ag.index_copy:
        assert write(ag.zeros(2), 0, index, ag.tensor([5.0, 7.0])).tolist() == [7, 0]
        assert gradient(lambda v, write=write: write(ag.zeros(2), 0, index, v), [5.0, 7.0]) == [0, 1]


@pytest.mark.parametrize(
    "use", [lambda x, s: x * s, lambda x, s: s * x, lambda x, s: s @ x, lambda x, s: ag.einsum("i,i", x, s)]
)
def test_an_array_counts_with_the_values_that_it_had(use):
    x, s = leaf([1.0, 1.0]), np.float32([2, 3])
    y = use(x, s)
    s[:] = 100
    assert ag.grad(y.sum(), x)[0].tolist() == [2, 3]


def test_an_index_array_counts_with_the_values_that_it_had():
    for read in ag.gather, ag.index_select:
        x, index = leaf([1.0, 2.0, 3.0]), np.array([0, 0])
        y = read(x, 0, index)
        index[:] = 2
        assert ag.grad(y.sum(), x)[0].tolist() == [2, 0, 0]


def test_an_update_from_an_overlapping_view():
    x = ag.tensor([[1.0, 2.0], [3.0, 4.0]])
    x += x.T
    assert x.tolist() == [[2, 5], [5, 8]]


def test_products_promote():
    for first, second in itertools.permutations([ag.float32, ag.float64]):
        x, y = ag.ones(70, 70, dtype=first, requires_grad=True), ag.ones(70, 70, dtype=second)
        (x @ y).sum().backward()
        assert ((x @ y).dtype, x.grad.dtype, x.grad[0, 0].item()) == (ag.float64, first, 70)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: x @ x, r"matmul.*\(2, 3\), \(2, 3\)"),
        (lambda x: x + x.T, r"add.*\(2, 3\), \(3, 2\)"),
        (lambda x: x.view(4), r"view.*\(2, 3\).*\(4,\)"),
        (lambda x: x.sum(2), r"sum.*2.*\(2, 3\)"),
        (lambda x: ag.cat([x, x.T]), r"cat.*\(2, 3\), \(3, 2\)"),
        (lambda x: x.gather(1, ag.tensor([[-100]])), r"gather.*-100.*\(2, 3\)"),
        (lambda x: ag.einsum("ij,jk", x, x), r"einsum.*\(2, 3\), \(2, 3\).*'j'"),
        (lambda x: ag.linalg.inv(x[:, :2]), r"inv.*\(2, 2\).*Singular"),
        (lambda x: x.long().mul_(0.5), r"mul in place.*float32.*int64"),
    ],
)
def test_errors_name_the_op_and_the_shapes(call, message):
    with pytest.raises((RuntimeError, IndexError), match=message):
        call(ag.ones(2, 3))


@given(st.data())
def test_any_index_reads_and_sends_gradients_as_numpy_does(data):
    shape = data.draw(arrays.array_shapes(max_dims=4, max_side=3))
    index = data.draw(arrays.basic_indices(shape, allow_newaxis=True) | arrays.integer_array_indices(shape))
    positions = np.arange(math.prod(shape)).reshape(shape)
    assert ag.tensor(positions)[index].tolist() == positions[index].tolist()
    counts = np.bincount(np.ravel(positions[index]), minlength=positions.size)
    assert gradient(lambda x: x[index], np.ones(shape)) == counts.reshape(shape).tolist()


@given(st.data())
def test_any_equation_is_numpys_einsum(data):
    sizes = dict(zip("abcd", data.draw(st.tuples(*[st.integers(0, 3)] * 4)), strict=True))
    inputs = data.draw(st.lists(st.text("abcd", max_size=3), min_size=1, max_size=4))
    letters = data.draw(st.permutations(sorted(set("".join(inputs)))))
    equation = f"{','.join(inputs)}->{''.join(letters[: data.draw(st.integers(0, 4))])}"
    rng = np.random.default_rng(0)
    operands = [rng.integers(-3, 4, [sizes[letter] for letter in text]).astype(float) for text in inputs]
    assert ag.einsum(equation, *operands).tolist() == np.einsum(equation, *operands).tolist()


@pytest.mark.parametrize("function", [ag.logical_and, ag.logical_or, ag.logical_xor])
def test_none_is_no_truth_value(function):
    with pytest.raises(RuntimeError, match=f"{function.__name__}.*not None"):
        function(ag.ones(2), None)


@pytest.mark.parametrize("value", [None, "3"])
def test_only_a_number_fills_a_tensor(value):
    with pytest.raises(TypeError, match="expected a number"):
        ag.full((2,), value)

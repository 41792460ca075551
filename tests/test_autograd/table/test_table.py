"""Every property that an op must have, over every sample of every row."""

import importlib
import inspect
import pkgutil

import numpy as np
import pytest

import autograd as ag
import numbagrad
from autograd.core import Op, indexing, primitives
from tests.test_autograd.table.growth import channels_last
from tests.test_autograd.table.row import T, all_rows
from tests.test_autograd.table.running import (
    Run,
    as_list,
    assert_close,
    directions,
    for_rows,
    for_samples,
    to_numpy,
)

STEP = 1e-6


def run(row, sample, arrays=None, function=None):
    return Run(numbagrad, row, sample, arrays, function)


def small(sample):
    return not sample.large


def differentiable(sample):
    return sample.smooth and bool(sample.varied)


def slope(row, sample, measure):
    """Central differences of `measure(run)`, as the leaves move along `directions(leaves, 200)`."""
    ends = []
    for step in STEP, -STEP:
        arrays = sample.arrays()
        for i, direction in zip(
            sample.varied, directions([arrays[i] for i in sample.varied], 200), strict=True
        ):
            arrays[i] += step * direction
        ends.append([to_numpy(x) for x in measure(run(row, sample, arrays))])
    with np.errstate(invalid="ignore"):  # an infinite result has no slope
        return [np.where(np.isfinite(a), (a - b) / (2 * STEP), np.nan) for a, b in zip(*ends, strict=True)]


def inner(xs, ys):
    return sum(np.nansum(to_numpy(x) * to_numpy(y)) for x, y in zip(xs, ys, strict=True))


def assert_same_slopes(actual, expected):
    actual = [
        np.where(np.isnan(wanted), np.nan, to_numpy(got))
        for got, wanted in zip(actual, expected, strict=True)
    ]
    assert_close(actual, expected, 1e-5)


def of_leaves(row, sample, inputs):
    """The sample's float outputs, as a function of the slots to differentiate by."""

    def function(*leaves):
        given = dict(enumerate(inputs)) | dict(zip(sample.varied, leaves, strict=True))
        outputs = as_list(sample.call(row.function(numbagrad), given.values()))
        return [out for out in outputs if ag.is_tensor(out) and out.is_floating_point()]

    return function


@for_samples()
def test_value_is_numpys(row, sample):
    with np.errstate(all="ignore"):
        expected = sample.call(row.reference, sample.arrays())
    assert_close(run(row, sample).outputs, expected)


@for_samples(differentiable)
def test_gradient_matches_finite_differences(row, sample):
    here = run(row, sample)
    floats = [i for i, out in enumerate(here.outputs) if to_numpy(out).dtype.kind == "f"]
    slopes = dict(
        zip(floats, slope(row, sample, lambda there: [there.outputs[i] for i in floats]), strict=True)
    )
    tracked = [slopes.pop(i) for i in floats if here.outputs[i].requires_grad]
    assert not any(np.any(untracked) for untracked in slopes.values())
    grads = here.gradients()
    assert all(np.isfinite(to_numpy(grad)).all() for grad in grads)
    expected = inner(tracked, directions(here.tracked, 100))
    assert inner(grads, directions(here.leaves, 200)) == pytest.approx(expected, rel=1e-5, abs=1e-5)


@for_samples(lambda sample: sample.varied)
def test_rules_give_the_same_on_tensors_as_on_arrays(row, sample):
    here = run(row, sample)
    assert_close(here.gradients(create_graph=True), here.gradients())


@for_samples(lambda sample: differentiable(sample) and small(sample))
def test_second_derivative_matches_finite_differences(row, sample):
    expected = slope(row, sample, lambda there: there.gradients() + there.tracked)
    assert_same_slopes(run(row, sample).second_derivatives(), expected)


@for_samples(lambda sample: differentiable(sample) and small(sample))
def test_forward_mode_matches_finite_differences(row, sample):
    inputs = [ag.tensor(array) for array in sample.arrays()]
    leaves, function = [inputs[i] for i in sample.varied], of_leaves(row, sample, inputs)
    if function(*leaves):
        _, tangents = ag.func.jvp(function, tuple(leaves), tuple(map(ag.tensor, directions(leaves, 200))))
        assert_same_slopes(tangents, slope(row, sample, lambda there: function(*there.leaves)))


@for_samples(lambda sample: sample.slots and small(sample), rows=lambda row: row.vmap)
def test_vmap_is_a_loop(row, sample):
    def values_and_gradients(*inputs):
        outputs = as_list(sample.call(row.function(numbagrad), inputs))
        if not sample.varied:
            return outputs
        floats, pull = ag.func.vjp(of_leaves(row, sample, inputs), *[inputs[i] for i in sample.varied])
        return outputs + list(pull([ag.tensor(seed) for seed in directions(map(ag.zeros_like, floats), 100)]))

    examples = [[ag.tensor(array) for array in sample.arrays(seed=seed)] for seed in range(2)]
    slots = range(len(sample.slots))
    for mapped in {tuple(slots), *((i,) for i in slots)}:
        mixed = [[example[i] if i in mapped else examples[0][i] for i in slots] for example in examples]
        expected = [
            ag.stack(column) for column in zip(*[values_and_gradients(*x) for x in mixed], strict=True)
        ]
        batch = [ag.stack([x[i] for x in mixed]) if i in mapped else mixed[0][i] for i in slots]
        in_dims = tuple(0 if i in mapped else None for i in slots)
        assert_close(ag.vmap(values_and_gradients, in_dims)(*batch), expected)


@for_samples(lambda sample: sample.varied)
def test_float32_stays_float32(row, sample):
    single, double = run(row, sample, sample.arrays(np.float32)), run(row, sample)
    results = single.outputs + single.gradients()
    if "dtype" not in sample.kwargs:
        assert np.float64 not in [to_numpy(x).dtype for x in results]
    assert_close(results, double.outputs + double.gradients(), 3e-4)


def reversed_with_gaps(array):
    view = np.zeros([2 * size for size in array.shape], array.dtype)[
        (*[slice(None, None, -2)] * array.ndim, ...)
    ]
    view[...] = array
    return view


@for_samples(lambda sample: sample.slots)
def test_memory_layout_is_invisible(row, sample):
    plain = run(row, sample)
    expected = plain.outputs + plain.gradients()
    for layout in reversed_with_gaps, channels_last:
        here = run(row, sample, [layout(array) for array in sample.arrays()])
        seeds = [ag.from_numpy(layout(seed)) for seed in directions(here.tracked, 100)]
        assert_close(here.outputs + here.pull(here.tracked, seeds, here.leaves), expected)


@for_samples(lambda sample: sample.slots)
def test_inputs_are_left_alone_and_shared_only_by_views(row, sample):
    here = run(row, sample)
    grads = [to_numpy(grad) for grad in here.gradients()]
    assert_close(here.arrays, sample.arrays(), 0)
    outputs = [to_numpy(out) for out in here.outputs]
    for result in grads + ([] if row.view else outputs):
        assert not any(np.shares_memory(result, array) for array in here.arrays)
    assert not any(np.shares_memory(grad, out) for grad in grads for out in outputs)


def starts_with_a_tensor(sample):
    return sample.args and isinstance(sample.args[0], (T, np.ndarray))


@for_samples(starts_with_a_tensor, rows=lambda row: hasattr(ag.Tensor, row.name + "_") and not row.view)
def test_in_place_form_equals_the_plain_one(row, sample):
    def in_place(x, *args, **kwargs):
        target = x.clone()
        assert getattr(target, row.name + "_")(*args, **kwargs) is target
        return target

    plain = run(row, sample)
    first, out = plain.inputs[0], plain.outputs[0]
    if out.shape != first.shape or ag.core.dtypes.category(out.dtype) > ag.core.dtypes.category(first.dtype):
        with pytest.raises(RuntimeError, match=f"{row.name} in place"):
            run(row, sample, function=in_place)
    else:
        here = run(row, sample, function=in_place)
        assert here.outputs[0].dtype == first.dtype
        assert_close(here.outputs + here.gradients(), plain.outputs + plain.gradients())


@for_samples(rows=lambda row: row.view and hasattr(ag.Tensor, row.name + "_"))
def test_view_in_place_equals_the_view(row, sample):
    def in_place(x, *args):
        target = x.clone()
        before = target[...]
        assert getattr(target, row.name + "_")(*args) is target
        target *= 2
        return target, before

    plain = run(row, sample, function=lambda x, *args: (2 * row.function(ag)(x, *args), 2 * x))
    here = run(row, sample, function=in_place)
    assert_close(here.outputs + here.gradients(), plain.outputs + plain.gradients())


@for_samples(starts_with_a_tensor, rows=lambda row: hasattr(ag.Tensor, row.name) and not row.call)
def test_method_equals_the_function(row, sample):
    here = run(row, sample, function=lambda x, *args, **kwargs: getattr(x, row.name)(*args, **kwargs))
    assert_close(here.outputs, run(row, sample).outputs, 0)


@for_samples(
    lambda s: s.varied and all(slot.shape == () for slot in s.slots), rows=lambda row: row.elementwise
)
def test_values_agree_with_tensors_to_second_order(row, sample):
    tensors = run(row, sample)
    inputs = [ag.Value(a.item()) if i in sample.varied else a.item() for i, a in enumerate(tensors.arrays)]
    leaves, out = [inputs[i] for i in sample.varied], sample.call(row.function(numbagrad), inputs)
    if not tensors.tracked:
        assert out is tensors.outputs[0].item()
        return

    def derivatives(out, leaves):
        def differentiate(y, create_graph=False):
            return ag.grad(y, leaves, retain_graph=True, create_graph=create_graph, materialize_grads=True)

        first = differentiate(out, create_graph=True)
        second = [differentiate(g) if g.requires_grad else [g * 0] * len(leaves) for g in first]
        return np.array([x.item() for x in (out, *differentiate(out), *first, *sum(map(list, second), []))])

    assert isinstance(out, ag.Value)
    assert_close(derivatives(out, leaves), derivatives(tensors.outputs[0], tensors.leaves))


@for_rows(lambda row: row.bad)
def test_bad_input_is_an_error(row):
    for sample in row.bad:
        with pytest.raises((ValueError, RuntimeError, IndexError, TypeError), match=r"\w") as caught:
            run(row, sample)
            pytest.fail(f"{row.name} accepted {sample}")
        assert not isinstance(caught.value, NotImplementedError)


def test_every_public_function_has_a_row():
    named = {row.name.partition(" ")[0].removeprefix("Tensor.") for row in all_rows()}
    families = [module.name for module in pkgutil.iter_modules(ag.functions.__path__, "autograd.functions.")]
    tested_apart = (
        "arguments",
        "constants",
        "conversion",
        "creation",
        "in_place",
        "memory",
        "printing",
        "sampling",
        "sets",
        "softmax",
    )
    modules = ["autograd.linalg", *(family for family in families if not family.endswith(tested_apart))]
    public = {
        value for space in (ag, ag.Tensor, ag.linalg) for value in vars(space).values() if callable(value)
    }
    names = {
        f.__name__ for f in public if getattr(f, "__module__", None) in modules and inspect.isfunction(f)
    }
    names -= {prefix + name.rpartition(".")[2] for name in named for prefix in ("", "old_")}
    assert not {name for name in names if not name.startswith(("_", "is_"))}


def test_every_op_record_is_reached_by_a_sample(monkeypatch):
    modules = [
        importlib.import_module(m.name) for m in pkgutil.iter_modules(ag.ops.__path__, "autograd.ops.")
    ]
    unreached = {}
    for module in (*modules, primitives, indexing):
        unreached |= {
            op: f"{module.__name__}.{name}" for name, op in vars(module).items() if isinstance(op, Op)
        }

    # These have no gradient, and tests of their own.
    apart = vars(ag.ops.draws).values()
    unreached = {
        op: name
        for op, name in unreached.items()
        if op.differentiable or not (hasattr(op, "writes") or any(op is x for x in apart))
    }

    def spy(op, owner, name):
        original = getattr(owner, name)

        def first_call(*args, **settings):
            setattr(owner, name, original)
            unreached.pop(op, None)
            return original(*args, **settings)

        monkeypatch.setattr(owner, name, first_call)

    for op in unreached:
        spy(op, *((op, "forward") if op.view else (op.forward, "call")))
    for row in all_rows():
        for sample in row.samples:
            if unreached:
                here = run(row, sample)
                here.gradients()
                if small(sample):
                    here.second_derivatives()
    assert not sorted(unreached.values())

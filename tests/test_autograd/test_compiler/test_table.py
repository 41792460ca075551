"""Every op of the table, compiled: replayed on new values, it gives what the plain call does.

Each sample has kernels of its own, so only a row's first runs here. `tests/system` has them all.
"""

import numpy as np

import autograd as ag
import numbagrad
from tests.test_autograd.table.row import S, T
from tests.test_autograd.table.running import as_list, assert_close, directions, for_rows, to_numpy

# These read a tensor's values in Python, most of them since their result's shape depends on those.
RUN_PLAIN = {
    *(
        "__getitem__ by masks",
        "__setitem__ by masks",
        "index_put by a mask",
        "masked_select",
        "nonzero",
        "where alone",
    ),
    *("bincount", "unique", "repeat_interleave by counts", "ops.nms"),
    *("Tensor.to_sparse", "matmul of two sparse matrices", "arithmetic of sparse tensors", "sparse.sum"),
    *("nn.functional.dropout", "nn.functional.alpha_dropout"),  # their rows seed the generator
}


def tensors(sample, seed):
    """The sample's inputs. Other seeds give other floats, and roll the indices and masks."""
    arrays = sample.arrays(seed=seed)
    for i, slot in enumerate(sample.slots):
        if isinstance(slot, np.ndarray):
            arrays[i] = np.roll(arrays[i], seed).copy()
    return [ag.tensor(array, requires_grad=i in sample.varied) for i, array in enumerate(arrays)]


def gradients(outputs, inputs, seeds):
    tracked = [out for out in outputs if getattr(out, "requires_grad", False)]
    leaves = [x for x in inputs if x.requires_grad]
    grads = ag.grad(tracked, leaves, seeds(tracked), allow_unused=True) if tracked else []
    return [grad for grad in grads if grad is not None]


def outcome(function, inputs):
    try:
        return [to_numpy(x) for x in function(*inputs)]
    except (ValueError, RuntimeError, IndexError) as error:
        return str(error)


def check(row, sample, compiled, whole, plain):
    for seed in 0, 1, 1:
        got, wanted = outcome(whole, tensors(sample, seed)), outcome(plain, tensors(sample, seed))
        if isinstance(wanted, str):
            assert got == wanted
        else:
            assert [x.dtype for x in got] == [x.dtype for x in wanted]
            assert_close(got, wanted, 1e-6)
        if compiled._hits:  # the third call is for new values that have taken another branch
            break
    if row.name not in RUN_PLAIN:
        assert compiled._hits or isinstance(wanted, str), compiled._refusal


def compile_quietly(function):
    return ag.compiler.Compiled(function, quiet=True)


def forward_of(row, sample):
    function, call = row.function(numbagrad), sample.call(S, [T() for _ in sample.slots]).call
    return lambda *inputs: as_list(call(function, inputs))


def with_backward_inside(row, sample):
    forward = forward_of(row, sample)

    def whole(*inputs):
        outputs = forward(*inputs)
        grads = gradients(outputs, inputs, lambda ys: [y.detach().nan_to_num().cos() for y in ys])
        return [y.detach() * 1 if ag.is_tensor(y) else y for y in outputs] + grads

    compiled = compile_quietly(whole)
    check(row, sample, compiled, compiled, whole)


def with_backward_from_outside(row, sample):
    def with_gradients(forward):
        def whole(*inputs):
            outputs = forward(*inputs)
            return outputs + gradients(outputs, inputs, lambda ys: [*map(ag.tensor, directions(ys, 100))])

        return whole

    compiled = compile_quietly(forward := forward_of(row, sample))
    check(row, sample, compiled, with_gradients(compiled), with_gradients(forward))


@for_rows(lambda row: any(sample.slots for sample in row.samples))
def test_the_first_sample(row):
    with_backward_inside(row, next(sample for sample in row.samples if sample.slots))

import copy
import math
import operator
import pickle
import subprocess
import sys

import numpy as np
import pytest

import autograd as ag
from autograd.core import array_of, wrap


class Tagged(ag.Tensor):
    def __init__(self, data, tags):
        super().__init__(data, requires_grad=True)
        self.tags = tags


@pytest.mark.parametrize(
    ("make", "text"),
    [
        (lambda: ag.tensor([1.0, -2.0]), "tensor([ 1., -2.])"),
        (lambda: ag.tensor([0.5, 1.0], requires_grad=True), "tensor([0.5000, 1.0000], requires_grad=True)"),
        (lambda: ag.tensor(1.0, requires_grad=True) * 3, "tensor(3., grad_fn=<MulBackward>)"),
        (lambda: ag.eye(2, dtype=ag.int32), "tensor([[1, 0],\n        [0, 1]], dtype=int32)"),
        (lambda: ag.tensor([1e-6, math.nan]), "tensor([1.0000e-06,        nan])"),
        (lambda: ag.tensor([0.00125, 0.5]).double(), "tensor([0.0012, 0.5000], dtype=float64)"),
        (lambda: ag.tensor([True]), "tensor([ True])"),
        (lambda: ag.zeros(0, 2), "tensor([], size=(0, 2))"),
        (lambda: ag.arange(2000), "tensor([   0,    1,    2, ..., 1997, 1998, 1999])"),
    ],
)
def test_repr(make, text):
    assert repr(make()) == text


def test_print_options():
    try:
        ag.set_printoptions(precision=1, sci_mode=True)
        assert repr(ag.tensor([0.26])) == "tensor([2.6e-01])"
    finally:
        ag.set_printoptions(profile="default")
    assert repr(ag.tensor([0.26])) == "tensor([0.2600])"


def test_as_a_number():
    x = ag.tensor(2.5, requires_grad=True)
    loss = x * 1
    with pytest.raises(RuntimeError, match="item"):
        math.exp(loss)
    with pytest.raises(RuntimeError, match="stack"):
        ag.tensor([loss, loss])
    with pytest.raises(RuntimeError, match="item"):
        ag.full((2,), loss)
    assert (f"{loss:.2f}", f"{loss}", int(loss), bool(loss), float(loss.detach())) == (
        "2.50",
        "2.5",
        2,
        True,
        2.5,
    )
    loss.backward()
    assert (float(loss), ag.tensor([loss, loss]).tolist()) == (2.5, [2.5, 2.5])
    assert "abc"[ag.tensor(1)] == "b"
    for convert, tensor in (
        (operator.index, ag.tensor(1.0)),
        (bool, ag.ones(2)),
        (float, ag.ones(0)),
        (len, x),
        (iter, x),
    ):
        with pytest.raises((TypeError, RuntimeError)):
            convert(tensor)


def test_as_a_sequence():
    x = ag.arange(6).view(3, 2)
    assert [row.tolist() for row in x] == [[0, 1], [2, 3], [4, 5]]
    assert (len(x), 4 in x, 9 in x) == (3, True, False)
    assert (x.size(), x.size(-1), x.size()[1:].numel(), x.dim(), x.numel()) == ((3, 2), 2, 2, 2, 6)
    assert ["a"] * x[1, 0] == ["a", "a"]
    assert len({x, x, x.clone()}) == 2
    assert operator.eq(x, None) is False and operator.ne(x, "text") is True


def test_constructors():
    assert (ag.Tensor([1, 2]).dtype, ag.Tensor(2, 3).shape, ag.Tensor().shape) == (ag.float32, (2, 3), (0,))
    assert ag.LongTensor([1.9]).tolist() == [1]
    assert ag.tensor([0.1], dtype=ag.float64).item() == 0.1
    assert ag.tensor([ag.tensor(1), ag.tensor(2)]).dtype == ag.int64
    assert isinstance(ag.ones(1), ag.FloatTensor) and not isinstance(ag.ones(1), ag.LongTensor)
    assert ag.ones(1).type(ag.LongTensor).dtype == ag.long
    assert (ag.arange(2).new(2, 3).shape, ag.arange(2).new([1.5]).tolist()) == ((2, 3), [1])
    array = np.ones(2)
    for make in ag.tensor, ag.DoubleTensor, ag.Tensor:
        assert not np.shares_memory(make(array).numpy(), array)
    with pytest.raises(RuntimeError, match="floating"):
        ag.tensor([1, 2], requires_grad=True)
    with pytest.raises(RuntimeError, match="300"):
        ag.tensor([1, 300], dtype=ag.uint8)
    with pytest.raises(TypeError, match="float16"):
        ag.from_numpy(np.ones(2, np.float16))


def test_conversions_copy_only_if_they_must():
    x = ag.ones(2, requires_grad=True)
    assert x.float() is x.to("cpu") is x.to(ag.device("cpu"), ag.float, True) is x.cpu() is x.type_as(x) is x
    assert x.to(copy=True) is not x and x.to(ag.float32, False, True) is not x
    assert x.to(ag.tensor([1])).dtype == x.to(device="cpu", dtype=ag.long).dtype == ag.int64
    assert (x.double().requires_grad, x.int().requires_grad, x.bool().dtype) == (True, False, ag.bool)


def test_there_is_only_the_cpu():
    assert not any(place.is_available() for place in (ag.cuda, ag.accelerator, ag.backends.mps))
    assert (str(ag.ones(1).device), ag.ones(1).device.type, ag.ones(1).is_cuda) == ("cpu", "cpu", False)
    assert ag.device("cuda:1") == ag.device("cuda", 1) != ag.device("cpu")
    ag.set_default_device("cpu")
    for use in ag.ones(1).to, ag.set_default_device, lambda device: ag.zeros(1, device=device):
        for device in "cuda", ag.device("mps"), 0:
            with pytest.raises(RuntimeError, match="CPU only"):
                use(device)


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x, protocol=5))])
def test_copies_keep_class_attributes_and_identity(duplicate):
    x = Tagged([1.0, 2.0], ["a"])
    x.name = "x"
    twin, again = duplicate((x, x))
    assert twin is again and type(twin) is Tagged
    assert (twin.tolist(), twin.name, twin.tags, twin.requires_grad) == ([1, 2], "x", ["a"], True)
    (twin * twin).sum().backward()
    twin.data.zero_()
    assert (x.tolist(), x.grad, twin.grad.tolist()) == ([1, 2], None, [2, 4])
    assert twin.tags is not x.tags


def test_a_pickled_view_is_a_plain_tensor():
    twin = pickle.loads(pickle.dumps(ag.ones(1).expand(3), protocol=5))
    twin[0] = 5
    assert twin.tolist() == [5, 1, 1]


def test_deepcopy_keeps_gradients_and_views():
    x, base = ag.ones(2, requires_grad=True), ag.zeros(3)
    x.sum().backward()
    twin, twin_base, twin_view = copy.deepcopy((x, base, base[1:]))
    x.grad.zero_()
    twin_view += 1
    assert (twin.grad.tolist(), twin_base.tolist(), base.tolist()) == ([1, 1], [0, 1, 1], [0, 0, 0])
    with pytest.raises(RuntimeError, match="leaf"):
        copy.deepcopy(x * 2)


def test_a_shallow_copy_shares_memory():
    x = ag.zeros(2)
    copy.copy(x).add_(1)
    assert x.tolist() == [1, 1]


def test_overwriting():
    x, source = ag.zeros(2, 2), ag.tensor([1.0, 2.0], dtype=ag.float64, requires_grad=True)
    assert x.fill_(3).fill_diagonal_(1).tolist() == [[1, 3], [3, 1]]
    assert x.copy_(source).tolist() == [[1, 2], [1, 2]]
    x[0].zero_()
    assert ag.grad(x.sum(), source)[0].tolist() == [1, 1]
    with pytest.raises(RuntimeError, match="fill_"):
        x.fill_(ag.ones(2))


def test_a_step_by_hand():
    p = ag.tensor([1.0, 2.0], requires_grad=True)
    (p * p).sum().backward()
    with pytest.raises(RuntimeError, match="leaf"):
        p -= p.grad
    with ag.no_grad():
        p -= 0.25 * p.grad
    p.data.add_(p.grad, alpha=-0.5)
    assert (p.tolist(), p.is_leaf, p.requires_grad) == ([-0.5, -1], True, True)


def test_changing_shape_in_place_keeps_views_and_leaves():
    x = ag.arange(6).view(2, 3).clone()
    row = x[1]
    x.t_().unsqueeze_(0)
    column = x[0, 0]
    x.squeeze_()
    row.zero_()
    column += 10
    assert (x.tolist(), row.tolist(), column.tolist()) == ([[10, 10], [1, 0], [2, 0]], [10, 0, 0], [10, 10])

    for _ in range(2):  # an update may move the tensor to other memory
        x *= 2
        assert row.tolist() == x[:, 1].tolist()

    p = ag.ones(2, requires_grad=True)
    with pytest.raises(RuntimeError, match="leaf"):
        p.unsqueeze_(0)
    with ag.no_grad():
        p.unsqueeze_(0)
    p.sum().backward()
    assert p.grad.tolist() == [[1, 1]]


def test_reshape_aliases_as_if_memory_were_in_c_order():
    x = wrap(np.zeros((2, 2, 2, 3)).transpose(0, 3, 1, 2))  # as a convolution leaves it
    x.flatten(1)[0, 1] = 1
    x.transpose(0, 1).reshape(-1).fill_(5)
    assert x.nonzero().tolist() == [[0, 0, 0, 1]]


def test_contiguous_copies_where_pytorch_does():
    adopted = ag.from_numpy(np.zeros((3, 2)).T)
    result = wrap(np.zeros((3, 2)).T) + 1  # in a memory order that nobody has seen
    assert result.contiguous() is result
    for x in adopted, adopted + 1, result.T, result[:, 1:]:
        assert not x.is_contiguous() and x.contiguous().numpy().flags.c_contiguous
        assert not np.shares_memory(x.contiguous().numpy(), x.numpy())


@pytest.mark.parametrize("function", [ag.relu, ag.tanh, ag.abs, ag.sin, lambda x: x**3 / 2 - x.clamp(0, 1)])
def test_elementwise_results_and_gradients_stay_channels_last(function):
    x = ag.from_numpy(np.ones((2, 40, 40, 8), np.float32).transpose(0, 3, 1, 2)).requires_grad_()
    y = function(x)
    for result in y, *ag.grad(y, x, ag.ones_like(x)):
        assert array_of(result).transpose(0, 2, 3, 1).flags.c_contiguous


def test_numpys_names_for_arguments():
    x = ag.ones(2, 3)
    assert (x.sum(axis=0, keepdims=True).shape, ag.cat([x, x], axis=1).shape) == ((1, 3), (2, 6))
    with pytest.raises(TypeError, match="two names"):
        x.sum(dim=0, axis=1)


def test_named_results():
    x = ag.tensor([[1.0, 3.0, 2.0]])
    for result in x.max(1, keepdim=True), x.topk(1):
        assert (result.values.tolist(), result.indices.tolist()) == ([[3]], [[1]])


def test_small_tensors_do_not_load_numba():
    program = """
import sys, autograd as ag
x = ag.randn(4, 4, requires_grad=True)
y = ag.cat([(x @ x).relu().erf(), x.T.reshape(4, 4).sigmoid() ** 2]).max(1).values
(y.mean() + x.std() + x.norm() + ag.einsum("ij,ij", x, x)).backward()
assert "numba" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", program], check=True)


def test_all_lists_every_public_name():
    names = {name for name, value in vars(ag).items() if name[0] != "_" and not hasattr(value, "__file__")}
    assert set(ag.__all__) == names | {name for name in ag.__all__ if hasattr(getattr(ag, name), "__file__")}

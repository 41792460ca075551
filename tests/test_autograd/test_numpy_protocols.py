import weakref

import numpy as np
import pytest

import autograd as ag
from autograd import numpy_protocols

A = np.array([[0.9, 0.2, 0.4], [0.2, 0.8, 0.1], [0.4, 0.1, 0.7]])
B = np.array([[0.35, 0.65, 0.25], [0.55, 0.15, 0.45], [0.75, 0.85, 0.95]])

# A call of each tracked function, with NumPy's own arguments.
CALLS = {
    **dict.fromkeys([np.all, np.any, np.argmax, np.argmin], lambda f, x: f(x, 0, keepdims=True)),
    **dict.fromkeys([np.amax, np.amin, np.max, np.min, np.sum, np.mean, np.prod], lambda f, x: f(x, axis=1)),
    **dict.fromkeys([np.std, np.var], lambda f, x: f(x) + f(x, 0, ddof=1, keepdims=True)),
    **dict.fromkeys(
        [np.allclose, np.isclose, np.array_equal, np.outer, np.linalg.solve], lambda f, x: f(x, B)
    ),
    **dict.fromkeys([np.concatenate, np.stack], lambda f, x: f([x, B, x], axis=1)),
    **dict.fromkeys([np.hstack, np.vstack, np.column_stack], lambda f, x: f((B, x))),
    **dict.fromkeys(
        [np.cumsum, np.cumprod, np.flip, np.copy, np.ravel, np.nan_to_num], lambda f, x: f(x * B)
    ),
    **dict.fromkeys([np.sort, np.argsort, np.diff, np.transpose, np.squeeze], lambda f, x: f(x[None] * B)),
    **dict.fromkeys([np.diag, np.diagonal, np.trace, np.tril, np.triu, np.roll], lambda f, x: f(x, 1)),
    **dict.fromkeys([np.repeat, np.tile, np.expand_dims], lambda f, x: f(x, 2)),
    **dict.fromkeys([np.moveaxis, np.swapaxes], lambda f, x: f(x[None], 0, 2)),
    **dict.fromkeys([np.linalg.det, np.linalg.inv, np.linalg.norm], lambda f, x: f(x)),
    **dict.fromkeys([np.shape, np.ndim, np.size, np.ones_like, np.zeros_like], lambda f, x: f(x)),
    **dict.fromkeys([np.angle, np.imag, np.real], lambda f, x: f(x * (1 + 2j) + 1)),
    np.broadcast_to: lambda f, x: f(x, (2, 3, 3)),
    np.clip: lambda f, x: f(x, 0.25, 0.75),
    np.dot: lambda f, x: f(f(f(x, np.stack([B, A])), B[0]), 2.0),
    np.einsum: lambda f, x: f("ij,kj->ik", x, B, optimize=True),
    np.linalg.cholesky: lambda f, x: f(x @ x.T),
    np.linalg.slogdet: lambda f, x: f(x).logabsdet,
    np.reshape: lambda f, x: f(x, (1, -1)),
    np.round: lambda f, x: f(x * 7.7, 1),
    np.take_along_axis: lambda f, x: f(x, np.array([[2, -1]]), 1),
    np.tensordot: lambda f, x: f(x, B, ([0], [1])),
    np.where: lambda f, x: f(B > 0.5, x, -x),
}


def assert_tracked_like_numpy(function, array=A):
    x = ag.tensor(array, requires_grad=array.dtype.kind == "f")
    result, expected = function(x), function(array)
    np.testing.assert_allclose(result.detach().numpy() if ag.is_tensor(result) else result, expected, 1e-12)
    if np.asarray(expected).dtype.kind == "f":
        slope = np.sum(function(array + 1e-6 * B) - function(array - 1e-6 * B)) / 2e-6
        grad = ag.grad(result.sum(), x)[0].numpy() if result.requires_grad else 0
        assert np.sum(grad * B) == pytest.approx(slope, rel=1e-5, abs=1e-6)


@pytest.mark.parametrize("function", numpy_protocols._FUNCTIONS, ids=lambda function: function.__name__)
def test_functions(function):
    assert_tracked_like_numpy(lambda x: CALLS[function](function, x))


@pytest.mark.parametrize("ufunc", numpy_protocols._UFUNCS, ids=lambda ufunc: ufunc.__name__)
def test_ufuncs(ufunc):
    if ufunc.__name__.startswith(("bitwise", "invert", "left_shift", "right_shift")):
        assert_tracked_like_numpy(lambda x: ufunc(*[x, 6][: ufunc.nin]), np.arange(9))
    elif ufunc.nin == 1:
        assert_tracked_like_numpy(lambda x: ufunc(x + (ufunc is np.arccosh)))
    else:
        assert_tracked_like_numpy(lambda x: ufunc(x, B + 0.013))
        assert_tracked_like_numpy(lambda x: ufunc(B + 0.013, x))


def test_an_array_or_numpy_scalar_on_the_left():
    x = ag.ones(2, requires_grad=True)
    y = np.float64(2) * (np.float32([2, 3]) * x)
    assert y.dtype == ag.float32
    assert ag.grad(y.sum(), x)[0].tolist() == [4, 6]


def add_into_an_array(x):
    total = np.zeros(x.shape)
    total += x
    return total


UNTRACKED = [
    np.asarray,
    np.cbrt,
    np.add.reduce,
    np.median,
    np.fft.fft,
    add_into_an_array,
    lambda x: np.array([x, x]),
    lambda x: np.sin(x, dtype=np.float32),
    lambda x: np.sum(x, where=B > 0.5),
    lambda x: np.reshape(x, -1, order="F"),
    lambda x: np.block([[B, x]]),
    lambda x: np.interp(0.5, B[2], fp=x[0]),
]


@pytest.mark.parametrize("function", UNTRACKED)
def test_what_cannot_be_tracked_never_cuts_a_graph(function):
    x = ag.tensor(A, requires_grad=True)
    with pytest.raises(RuntimeError, match="detach"):
        function(x)
    with pytest.raises(RuntimeError, match="detach"):
        ag.func.jvp(function, (x.detach(),), (x.detach(),))
    np.testing.assert_array_equal(function(x.detach()), function(A))
    with ag.no_grad():
        np.testing.assert_array_equal(function(x), function(A))


@pytest.mark.parametrize(
    "write", [lambda x: np.copyto(x, 1), lambda x: np.sin(A, out=x), lambda x: np.add.at(x, 0, 1)]
)
def test_numpy_cannot_write_to_a_tensor_unseen(write):
    x = ag.tensor(A)
    with pytest.raises((ValueError, RuntimeError)):
        write(x)
    assert x.tolist() == A.tolist()


def test_values_stay_values():
    x = ag.Value(0.5)
    y = np.float64(2) * np.sin(x) + (np.array([x, x]) * x).sum()
    y.backward()
    assert isinstance(y, ag.Value)
    assert x.grad == pytest.approx(2 * np.cos(0.5) + 2)
    with pytest.raises(RuntimeError, match="cbrt"):
        np.cbrt(ag.Value(8.0))


@pytest.mark.parametrize("export", [np.from_dlpack, np.asarray, ag.Tensor.numpy])
def test_an_exported_array_shares_memory(export):
    x = ag.zeros(2, 3)
    array = export(x.T)
    x += 1
    x[0, 1] = 5
    assert array.tolist() == [[1, 1], [5, 1], [1, 1]]
    with pytest.raises(BufferError if export is np.from_dlpack else RuntimeError, match="detach"):
        export(x.requires_grad_())


@pytest.mark.parametrize("adopt", [ag.from_dlpack, ag.from_numpy, ag.as_tensor])
def test_an_adopted_array_shares_memory(adopt):
    array = np.zeros(3)
    x = adopt(array[::-1])
    x += ag.arange(3)
    array *= 2
    assert (array.tolist(), x.tolist()) == ([4, 2, 0], [0, 2, 4])


def test_dlpack_exports_no_negative_strides():
    x = ag.arange(3)[::-1]
    assert np.from_dlpack(x).strides == (8,)
    assert np.from_dlpack(x).tolist() == [2, 1, 0]
    with pytest.raises(BufferError):
        np.from_dlpack(x, copy=False)


class Foreign:
    """Another library's array."""

    dtype = np.dtype(float)

    def __array_ufunc__(self, ufunc, method, *inputs, **options):
        return "theirs"

    def __array_function__(self, function, types, args, kwargs):
        return "theirs"

    __radd__ = __gt__ = __eq__ = lambda self, other: "theirs"
    __hash__ = None


@pytest.mark.parametrize("make", [lambda: ag.ones(2, requires_grad=True), lambda: ag.Value(1.0)])
def test_another_librarys_array_gets_its_turn_at_a_ufunc(make):
    x = make()
    assert np.add(x, Foreign()) == np.fmax(x, Foreign()) == np.sin(x, out=(Foreign(),)) == "theirs"


def test_another_librarys_array_gets_its_turn_at_a_function_or_an_operator():
    x = ag.ones(2, requires_grad=True)
    assert np.concatenate([x, Foreign()]) == np.kron(x, Foreign()) == "theirs"
    assert [x + Foreign(), x < Foreign(), x == Foreign()] == ["theirs"] * 3


def test_a_plain_subclass_of_ndarray_is_no_stranger():
    other = np.ones(2).view(type("Plain", (np.ndarray,), {}))
    x = ag.ones(2, requires_grad=True)
    assert np.add(x, other).requires_grad and np.concatenate([x, other]).requires_grad


def test_dlpack_refuses_a_tensor_that_requires_grad():
    with pytest.raises(BufferError, match="requires grad"):
        ag.ones(2, requires_grad=True).__dlpack__()


@pytest.mark.parametrize("version", [None, (1, 0)])
@pytest.mark.parametrize("copy", [None, True])
def test_from_dlpack_takes_a_capsule_once(version, copy):
    array = np.arange(6.0).reshape(2, 3).T
    capsule = array.__dlpack__(max_version=version)
    x = ag.from_dlpack(capsule, copy=copy)
    x += 1
    assert x.tolist() == [[1, 4], [2, 5], [3, 6]] and array[0, 0] == (0 if copy else 1)
    for bad in capsule, [1.0]:
        with pytest.raises(TypeError, match="DLPack capsule"):
            ag.from_dlpack(bad)


def test_a_capsules_tensor_keeps_its_memory_alive():
    array = np.arange(3.0)
    alive, x = weakref.ref(array), ag.from_dlpack(array.__dlpack__())
    del array
    assert alive() is not None and x.tolist() == [0, 1, 2]

"""Complex tensors outside the table of ops: views, printing, files, drawings and training."""

import copy
import pickle

import numpy as np
import pytest

import autograd as ag
import nn
import optim


def numbers(*shape, **options):
    return ag.randn(*shape, dtype=ag.complex128, generator=ag.Generator().manual_seed(0), **options)


def test_the_gradient_packs_the_two_real_ones():
    z = ag.tensor(3 + 4j, requires_grad=True)
    (z * z.conj()).real.backward()
    assert z.grad.item() == 6 + 8j
    x = ag.tensor(2.0, requires_grad=True)
    (x * (1 + 5j)).imag.backward()
    assert (x.grad.item(), x.grad.dtype) == (5, ag.float32)


def test_a_complex_result_is_no_loss():
    z = numbers(3, requires_grad=True)
    for attempt in (
        lambda: z.sum().backward(),
        lambda: ag.func.grad(ag.sum)(z),
        lambda: ag.func.jacrev(ag.exp)(z),
        lambda: ag.func.jacfwd(ag.abs)(z),
    ):
        with pytest.raises(RuntimeError, match="complex"):
            attempt()


@pytest.mark.parametrize("name", ["relu", "floor", "amax", "sort", "erf", "sign"])
def test_an_op_without_a_complex_meaning_names_itself(name):
    with pytest.raises(RuntimeError, match=f"{name.removeprefix('a')} of shapes .* no complex"):
        getattr(ag, name)(numbers(3))


@pytest.mark.parametrize(
    ("name", "shapes"),
    [
        ("mul", [(300, 240), (240,)]),
        ("add", [(300, 1), (300, 240)]),
        ("matmul", [(70_000,), (70_000,)]),
        ("matmul", [(300, 240), (240,)]),
        ("matmul", [(240,), (2, 240, 300)]),
    ],
)
def test_kernels_on_the_parts_give_what_numpy_does(name, shapes):
    x, y = (numbers(shape[::-1]).permute(*range(len(shape))[::-1]).conj() for shape in shapes)
    expected = {"mul": np.multiply, "add": np.add, "matmul": np.matmul}[name](x.numpy(), y.numpy())
    np.testing.assert_allclose(getattr(ag, name)(x, y).numpy(), expected, 1e-9, 1e-9)
    np.testing.assert_array_equal(x.conj().numpy(), x.numpy().conj())


def test_python_numbers_lose_no_digits():
    z = ag.ones(2, dtype=ag.complex128)
    assert (z * 0.1j).tolist() == (z.real * 0.1j).tolist() == z.clone().fill_(0.1j).tolist() == [0.1j] * 2
    z[0] = 0.3j
    assert z.masked_fill(ag.tensor([False, True]), 0.7j).tolist() == [0.3j, 0.7j]
    assert ag.tensor([1j]).dtype == ag.full((1,), 1j).dtype == (ag.arange(2) * 1j).dtype == ag.complex64
    assert complex(z[0]) == 0.3j


def test_an_imaginary_part_is_never_dropped_in_silence():
    z = numbers(2)
    with pytest.warns(UserWarning, match="imaginary"):
        assert z.double().equal(z.real)
    with pytest.warns(UserWarning, match="imaginary"):
        ag.zeros(2).copy_(z)
    with pytest.raises(RuntimeError, match="in place"):
        ag.zeros(2).mul_(z)
    for attempt in lambda: ag.tensor([1j], dtype=ag.float32), lambda: float(z[0]), lambda: z[z[0]]:
        with pytest.raises((TypeError, IndexError)):
            attempt()


def test_the_parts_are_views():
    z = ag.zeros(2, 3, dtype=ag.complex64)
    real = z.real
    z.imag = 2
    z.T.real[1] = 5
    z += 1
    assert z.tolist() == [[1 + 2j, 6 + 2j, 1 + 2j]] * 2
    assert real.tolist() == [[1, 6, 1]] * 2 and not real.is_contiguous()
    pairs = ag.zeros(2, 2)
    ag.view_as_complex(pairs)[1] = 1 - 1j
    assert pairs.tolist() == [[0, 0], [1, -1]]


@pytest.mark.parametrize("seed", range(12))
def test_tracked_writes_through_the_parts(seed):
    def written(z, x):
        rng, out = np.random.default_rng(seed), z.T * 1 if seed % 2 else z * 1
        views = [out]
        for _ in range(20):
            last = views[-1]
            ways = [lambda y: y.transpose(0, -1), lambda y: y[:], lambda y: y[None][0]]
            if last.is_complex():
                ways += [ag.view_as_real, ag.view_as_real, ag.imag]
            elif last.shape[-1] == 2 and last.ndim > 1:
                ways += [ag.view_as_complex]
            views.append(ways[rng.integers(len(ways))](last))
        for place in rng.integers(len(views), size=3):
            views[place][0] = views[place][-1].clone() * x
        return out, views[-1] * 1

    z, x = numbers(2, 3, requires_grad=True), ag.tensor(1.5, dtype=ag.float64, requires_grad=True)
    with ag.no_grad():
        expected = written(z, x)
    assert all(map(ag.equal, written(z, x), expected))
    assert ag.gradcheck(written, (z, x))


def test_gradcheck_notices_a_missing_conjugate():
    def square(conjugates):
        class Square(ag.Function):
            @staticmethod
            def forward(ctx, z):
                ctx.save_for_backward(z)
                return z * z

            @staticmethod
            def backward(ctx, grad):
                (z,) = ctx.saved_tensors
                return 2 * grad * (z.conj() if conjugates else z)

        return Square.apply

    z = numbers(2, requires_grad=True)
    assert ag.gradcheck(square(True), (z,)) and ag.gradgradcheck(square(True), (z,))
    assert not ag.gradcheck(square(False), (z,), raise_exception=False)


def test_the_branch_not_taken_adds_nothing():
    z = ag.tensor([0, 2j], requires_grad=True)
    ag.where(z != 0, 1 / z, 0).imag.sum().backward()
    assert z.grad.tolist() == [0, 0.25j]


def test_a_loss_must_not_depend_on_the_phase_of_an_eigenvector():
    z = numbers(3, 3, requires_grad=True)
    for vectors in ag.linalg.eigh(z + z.mH).eigenvectors, ag.linalg.svd(z).U:
        with pytest.raises(ValueError, match="phases"):
            vectors.imag.sum().backward()


def test_random_numbers_share_their_variance_between_the_parts():
    ag.manual_seed(0)
    for z in ag.randn(20_000, dtype=ag.cfloat), ag.empty(20_000, dtype=ag.cfloat).normal_():
        assert [z.real.var().item(), z.imag.var().item()] == pytest.approx([0.5, 0.5], abs=0.03)
    for z in ag.rand(20_000, dtype=ag.cfloat), ag.empty(20_000, dtype=ag.cfloat).uniform_():
        assert z.mean().item() == pytest.approx(0.5 + 0.5j, abs=0.02)


def test_printing():
    assert repr(ag.tensor([1 + 2j, 3])) == "tensor([1.+2.j, 3.+0.j])"
    assert repr(ag.tensor([0.5j], dtype=ag.cdouble)) == "tensor([0.0000+0.5000j], dtype=complex128)"


@pytest.mark.parametrize("dtype", [ag.complex64, ag.complex128])
@pytest.mark.parametrize("suffix", [".safetensors", ".pt"])
def test_copies_and_files(dtype, suffix, tmp_path):
    state = {"matrix": numbers(2, 3).to(dtype).T, "number": numbers(()).to(dtype)}
    ag.save(state, tmp_path / f"state{suffix}")
    for twin in ag.load(tmp_path / f"state{suffix}"), copy.deepcopy(state), pickle.loads(pickle.dumps(state)):
        assert all(twin[key].dtype == dtype and twin[key].equal(state[key]) for key in state)


@pytest.mark.parametrize("size", [(), (3,), (20, 20)])
def test_a_drawing(size, tmp_path):
    z = numbers(size, requires_grad=True)
    with ag.record():
        loss = ag.fft.fft((z * 2j).exp().reshape(-1)).abs().sum()
        loss.backward()
    for name in "graph.svg", "graph.html":
        ag.draw(loss).save(tmp_path / name)
        assert "fft" in (tmp_path / name).read_text(encoding="utf-8")


@pytest.mark.parametrize("name", ["SGD", "Adam", "AdamW", "Adagrad", "RMSprop", "NAdam", "LBFGS"])
def test_an_optimizer_trains_each_part_by_itself(name):
    options = {"Adagrad": {"initial_accumulator_value": 0.5}, "SGD": {"momentum": 0.9}}.get(name, {})
    z, pairs = nn.Parameter(numbers(2, 3)), nn.Parameter(ag.view_as_real(numbers(2, 3)).clone())
    for p, as_complex in (z, lambda x: x), (pairs, ag.view_as_complex):
        optimizer = getattr(optim, name)([p], lr=0.05, **options)

        def closure(p=p, as_complex=as_complex):
            p.grad, loss = None, (as_complex(p) ** 2 - 1j).abs().square().sum()
            loss.backward()
            nn.utils.clip_grad_norm_(p, 20)
            return loss

        for _ in range(3):
            optimizer.step(closure)
            optimizer.load_state_dict(optimizer.state_dict())
    assert ag.allclose(ag.view_as_real(z), pairs) and not ag.allclose(z, numbers(2, 3))


def test_diagnosis_names_the_op_that_made_nan():
    z = ag.tensor([1j, 0], requires_grad=True)
    with ag.record():
        loss = (z.log() * 2).real.sum()
        loss.backward()
    assert "log gives −inf+0i" in str(ag.diagnose(loss))


def test_updates_that_have_no_complex_meaning_are_refused():
    weight = nn.Parameter(numbers(2, 2))
    weight.grad = numbers(2, 2)
    for attempt in lambda: optim.Muon([weight]), lambda: nn.utils.clip_grad_value_(weight, 1):
        with pytest.raises(TypeError, match="complex"):
            attempt()


@pytest.mark.parametrize("function", [np.real, np.imag, np.angle, np.conj, np.sign, np.abs, np.mean])
def test_numpys_functions_are_tracked(function):
    result = function(numbers(3, requires_grad=True))
    assert result.requires_grad
    np.testing.assert_allclose(result.detach().numpy(), function(numbers(3).numpy()))


def test_a_complex_layer():
    layer = nn.Linear(3, 2, dtype=ag.complex64)
    assert layer.weight.imag.abs().min() > 0
    assert layer.double().weight.dtype == ag.complex64
    assert layer.to(ag.complex128)(numbers(4, 3)).dtype == ag.complex128
    assert nn.Linear(3, 2).to(ag.complex64).bias.dtype == ag.complex64


def one_place(length):
    return ag.zeros(length, dtype=ag.int64)


COMPLEX_SUMS = {
    "sum": lambda z: z.sum(0),
    "mean": lambda z: z.mean(0) * len(z),
    "compiled": lambda z: [total(z) for total in [ag.compile(lambda z: z.sum(0))] * 3][-1],
    "cumsum": lambda z: z.cumsum(0)[-1],
    "index_add": lambda z: z.new_zeros(1, 3).index_add(0, one_place(len(z)), z),
    "a broadcast's gradient": lambda z: ag.grad((w := z[0].clone().requires_grad_()).expand(z.shape), w, z)[
        0
    ],
    "indexing's": lambda z: ag.grad((w := z[:1].clone().requires_grad_())[one_place(len(z))], w, z)[0],
}


@pytest.mark.parametrize("name", COMPLEX_SUMS)
def test_many_complex_terms(name):
    found = COMPLEX_SUMS[name](ag.full((200_000, 3), 0.1 - 0.2j))
    assert found.flatten().tolist() == pytest.approx([20_000 - 40_000j] * 3, rel=1e-6)

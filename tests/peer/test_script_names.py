"""What scripts use beside ops and layers. Each case is a function of the library, and is run with both."""

import copy
import pickle

import numpy as np
import pytest
import torch

import numbagrad
from autograd.core import trees

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning", "ignore::UserWarning")


def normal(t, *shape, seed=0):
    return t.tensor(np.random.default_rng(seed).normal(size=shape))


def assert_alike(case, *arguments, tolerance=1e-9):
    ours, theirs = (trees.leaves(case(library, *arguments)) for library in (numbagrad, torch))
    for got, wanted in zip(ours, theirs, strict=True):
        if isinstance(wanted, torch.Tensor):
            assert got.requires_grad == wanted.requires_grad
            got, wanted = got.detach().numpy(), wanted.detach().numpy()
            np.testing.assert_allclose(got, wanted, tolerance, tolerance, strict=True)
        else:
            assert got == (pytest.approx(wanted) if isinstance(wanted, float) else wanted)


def filled(t, module):
    """The same numbers in both libraries, whatever they drew."""
    state = module.double().state_dict()
    module.load_state_dict(
        {
            k: normal(t, *x.shape, seed=i).abs() if "num_b" not in k else x
            for i, (k, x) in enumerate(state.items())
        }
    )
    return module


def snapshot(module):
    return [[name, x.detach().clone()] for name, x in module.state_dict().items()]


def trained(t, module, x, steps=2):
    optimizer = t.optim.SGD(module.parameters(), 0.01)
    for _ in range(steps):
        optimizer.zero_grad()
        (module(x).sin().sum() - module(2 * x).sum()).backward()  # two calls, as a GAN makes
        optimizer.step()
    return module.eval()(x), snapshot(module)


def whole(t):
    return t.tensor(np.random.default_rng(0).integers(4, size=(3, 7)))


FUNCTIONS = {
    "isin": lambda t: [t.isin(whole(t), t.tensor([3, 0])), t.isin(whole(t), whole(t)[:0], invert=True)],
    "bucketize": lambda t: [t.bucketize(whole(t), t.tensor([1, 2]), right=side) for side in (False, True)],
    "histc": lambda t: [t.histc(normal(t, 50), 5), normal(t, 50).histc(4, -1, 1), t.histc(t.ones(3), 3)],
    "mode": lambda t: [t.mode(whole(t), dim, keep).values for dim in (0, 1) for keep in (False, True)],
    "mode's place": lambda t: t.tensor([2, 1, 1, 2, 1, 0]).mode().indices,
    "runs": lambda t: [t.unique_consecutive(whole(t), True, True), (whole(t) // 3).unique_consecutive(dim=1)],
    "indices": lambda t: [t.tril_indices(4, 3, -1), t.triu_indices(3, 5, 1), t.argwhere(whole(t))],
    "unravel": lambda t: t.unravel_index(whole(t) * 3, (2, 5)),
    "combinations": lambda t: [t.combinations(normal(t, 4), 3), t.combinations(normal(t, 3), 2, True)],
    "shapes": lambda t: tuple(t.broadcast_shapes((2, 1), 3, (4, 1, 1))),
    "dtypes": lambda t: [
        t.zeros(1, dtype=dtype)
        for dtype in (t.result_type(whole(t), 1.0), t.result_type(t.ones(2), normal(t)))
        + (t.promote_types(t.uint8, t.int8), t.promote_types(t.int64, t.float32))
    ],
    "strides": lambda t: [whole(t).stride(), whole(t).T[::2].stride(), whole(t)[:, 1:].stride(0)],
    "resize": lambda t: [whole(t).resize_(2, 2), whole(t).resize_(5, 5)[:4], t.Tensor().resize_(2).fill_(1)],
    "Variable": lambda t: [
        t.autograd.Variable(normal(t, 2).requires_grad_() * 2),
        t.autograd.Variable(normal(t, 2), requires_grad=True),
        isinstance(t.ones(1), t.autograd.Variable),
    ],
    "batched gradients": lambda t: t.autograd.grad(
        (x := normal(t, 3).requires_grad_()).cumprod(0), x, normal(t, 2, 3), is_grads_batched=True
    ),
    "total norm": lambda t: t.nn.utils.get_total_norm([normal(t, 3), normal(t, 2, 2)], 3),
    "dirac": lambda t: t.nn.init.dirac_(t.ones(6, 2, 3, 4), 2),
    "unpack": lambda t: t.nn.utils.rnn.unpack_sequence(
        t.nn.utils.rnn.pack_sequence([normal(t, 2, 3), normal(t, 4, 3)], enforce_sorted=False)
    ),
    "upsampling": lambda t: [
        layer(scale_factor=2)(normal(t, 1, 2, 3, 3))
        for layer in (t.nn.UpsamplingNearest2d, t.nn.UpsamplingBilinear2d)
    ],
    "top level": lambda t: [
        t.conv1d(normal(t, 1, 2, 5), normal(t, 3, 2, 2)),
        t.dropout(t.ones(2), 0.5, False),
    ],
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_functions(name):
    assert_alike(FUNCTIONS[name])


@pytest.mark.parametrize("create_graph", [False, True])
@pytest.mark.parametrize("name", ["jacobian", "hessian", "vjp", "jvp", "vhp", "hvp"])
def test_functional_derivatives(name, create_graph):
    def case(t):
        def scalar(x, y, unused):
            return (x @ y).tanh().prod() * x.sum()

        def several(x, y, unused):
            return (x @ y).sin(), x * x, t.ones(2, dtype=x.dtype)

        inputs = normal(t, 2, 3).requires_grad_(), normal(t, 3, seed=1), normal(t, 2)
        function = scalar if "h" in name else several
        like = several(*inputs) if name == "vjp" else inputs
        v = [tuple(normal(t, *x.shape, seed=2) for x in like)] * ("v" in name)
        derivative = getattr(t.autograd.functional, name)
        results = [derivative(function, inputs, *v, create_graph=create_graph)]
        if not v:
            results.append(derivative(function, inputs, vectorize=True, create_graph=create_graph))
            results.append(derivative(lambda x: x.exp().sum(), inputs[1]))
        with pytest.raises(RuntimeError, match="strict"):
            derivative(function, inputs, *v, strict=True)
        flat = trees.leaves(results)
        again = t.autograd.grad(sum(x.square().sum() for x in flat), inputs[0]) if create_graph else ()
        return [x.detach() if create_graph else x for x in flat], again

    assert_alike(case)


def test_once_differentiable():
    def case(t):
        class Cube(t.autograd.Function):
            @staticmethod
            def forward(ctx, x):
                ctx.save_for_backward(x)
                return x**3

            @staticmethod
            @t.autograd.function.once_differentiable
            def backward(ctx, grad):
                return grad * t.tensor(3 * ctx.saved_tensors[0].detach().numpy() ** 2)

        x = normal(t, 2).requires_grad_()
        (slope,) = t.autograd.grad(Cube.apply(x).sin().sum(), x, create_graph=True)
        with pytest.raises(RuntimeError, match="once_differentiable"):
            slope.sum().backward()
        return slope, t.autograd.grad(Cube.apply(x).sum(), x)

    assert_alike(case)


LAYERS = {
    "Linear": ((3, 4), (5, 3)),
    "Conv1d": ((2, 4, 3), (2, 2, 6)),
    "Conv2d": ((4, 2, 3, 1, 1, 1, 2), (4, 5, 5)),
    "ConvTranspose2d": ((2, 3, 2, 2), (1, 2, 3, 3)),
    "BatchNorm1d": ((3,), (5, 3)),
}


@pytest.mark.parametrize("layer", ["Linear", "Conv1d", "ConvTranspose2d"])
@pytest.mark.parametrize("older", [False, True])
@pytest.mark.parametrize(
    ("norm", "options"),
    [
        *[("weight_norm", {"dim": dim}) for dim in (0, 1, None)],
        *[("spectral_norm", options) for options in ({}, {"dim": 1, "n_power_iterations": 2})],
    ],
)
def test_normalised_weights(layer, older, norm, options):
    def case(t):
        (arguments, shape), utils = LAYERS[layer], t.nn.utils
        plain = getattr(t.nn, layer)(*arguments).double()
        module = filled(t, getattr(utils if older else utils.parametrizations, norm)(plain, **options))
        results = trained(t, module, normal(t, *shape))
        remove = getattr(utils, f"remove_{norm}") if older else utils.parametrize.remove_parametrizations
        return results, snapshot(remove(module, "weight")), type(module).__name__

    assert_alike(case)


def test_parametrizations():
    def case(t):
        class Symmetric(t.nn.Module):
            def forward(self, x):
                return x.triu() + x.triu(1).T

            def right_inverse(self, x):
                return x.triu()

        parametrize, module = t.nn.utils.parametrize, filled(t, t.nn.Linear(3, 3))
        weight = module.weight
        parametrize.register_parametrization(module, "weight", Symmetric())
        parametrize.register_parametrization(module, "bias", t.nn.Tanh())
        results = [trained(t, module, normal(t, 2, 3)), module.parametrizations.weight.original is weight]
        module.weight = normal(t, 3, 3)
        parametrize.register_parametrization(module, "weight", t.nn.Softplus())
        with parametrize.cached():
            results += [module.weight is module.weight, copy.deepcopy(module).weight]
        with pytest.raises(RuntimeError, match="right_inverse"):
            module.bias = normal(t, 3)
        with pytest.raises(ValueError, match="unsafe"):
            parametrize.register_parametrization(module, "weight", t.nn.Flatten(0))
        parametrize.remove_parametrizations(module, "weight", leave_parametrized=False)
        return results, module.weight is weight, snapshot(module), type(module).__name__

    assert_alike(case)


@pytest.mark.parametrize("layer", LAYERS)
def test_lazy_layers(layer):
    def case(t):
        (arguments, shape), x = LAYERS[layer], normal(t, *LAYERS[layer][1])
        fresh, loaded = (getattr(t.nn, f"Lazy{layer}")(*arguments[1:], dtype=t.float64) for _ in range(2))
        weight, was_lazy = fresh.weight, fresh.has_uninitialized_params()
        fresh(x)
        loaded.load_state_dict(filled(t, fresh).state_dict())
        facts = was_lazy, fresh.weight is weight, type(weight).__name__, tuple(weight.shape), shape
        return facts, trained(t, loaded, x), type(pickle.loads(pickle.dumps(loaded))).__name__

    assert_alike(case)


def test_buffers_by_assignment():
    def case(t):
        module = t.nn.Module()
        module.kept, module.dropped = t.nn.Buffer(normal(t, 2)), t.nn.Buffer(t.ones(1), persistent=False)
        module.kept = module.kept + 1
        return snapshot(copy.deepcopy(module).float()), [name for name, _ in module.named_buffers()]

    assert_alike(case)


@pytest.mark.parametrize("use_buffers", [False, True])
@pytest.mark.parametrize("average", ["plain", "avg_fn", "multi_avg_fn"])
def test_averaged_models(average, use_buffers):
    def case(t):
        swa, x = t.optim.swa_utils, normal(t, 5, 3)
        model = filled(t, t.nn.Sequential(t.nn.Linear(3, 2), t.nn.BatchNorm1d(2)))
        options = {} if average == "plain" else {average: getattr(swa, f"get_ema_{average}")(0.7)}
        averaged = swa.AveragedModel(model, use_buffers=use_buffers, **options)
        for _ in range(4):
            trained(t, model.train(), x)
            averaged.update_parameters(model)
        before = [pair for pair in snapshot(averaged) if "num_batches" not in pair[0]]
        swa.update_bn([(x, 0), (x[:3] * 2, 0)], averaged)
        return before, snapshot(averaged), averaged.eval()(x)

    assert_alike(case, tolerance=1e-6)


@pytest.mark.parametrize(
    ("name", "options", "tolerance"),
    [
        ("ASGD", {}, 1e-6),
        ("ASGD", {"lr": 0.1, "lambd": 0.1, "t0": 2, "weight_decay": 0.1, "maximize": True}, 1e-6),
        ("Rprop", {"etas": (0.3, 1.5), "step_sizes": (0.002, 0.02)}, 1e-6),
        ("Adafactor", {"lr": 0.6, "weight_decay": 0.1, "d": 1.1, "maximize": True}, 1e-6),
        # PyTorch's iteration is in bfloat16. The steps are about 0.04 each.
        ("Muon", {"lr": 0.1}, 0.02),
        ("Muon", {"lr": 0.2, "nesterov": False, "momentum": 0.5, "adjust_lr_fn": "match_rms_adamw"}, 0.02),
    ],
)
def test_optimizers_of_whole_tensors(name, options, tolerance):
    def case(t):
        shapes = [(8, 3), (3, 8)] + [(5,), (2, 3, 4)] * (name != "Muon")
        ps = [normal(t, *shape).requires_grad_() for shape in shapes]
        optimizer = getattr(t.optim, name)(ps, **options)
        for step in range(6):
            for p in ps:
                p.grad = normal(t, *p.shape, seed=step + 1)
            optimizer.step()
            optimizer.load_state_dict(optimizer.state_dict())
        return ps, [[key, x.double()] for p in ps for key, x in sorted(optimizer.state[p].items())]

    assert_alike(case, tolerance=tolerance)


@pytest.mark.parametrize(
    ("make", "epochs"),
    [
        (lambda t, o: t.optim.swa_utils.SWALR(o, 0.05, 4), [None] * 7),
        (lambda t, o: t.optim.swa_utils.SWALR(o, 0.05, 3, "linear"), [None] * 5),
        (lambda t, o: t.optim.swa_utils.SWALR(o, 0.05, 0), [None] * 2),
        (lambda t, o: t.optim.lr_scheduler.CosineAnnealingWarmRestarts(o, 2), [0.5, 2.25, 7.1, None]),
        (lambda t, o: t.optim.lr_scheduler.CosineAnnealingWarmRestarts(o, 2, 3), [0.5, 2.25, 9.5, None]),
    ],
)
def test_schedules(make, epochs):
    def case(t):
        scheduler = make(t, t.optim.SGD([t.ones(1, requires_grad=True)], 1.0))
        return scheduler.get_last_lr(), [scheduler.step(epoch) or scheduler.get_last_lr() for epoch in epochs]

    assert_alike(case)


def test_an_optimizers_state_dict_hooks():
    def case(t):
        optimizer, calls = t.optim.SGD([t.ones(1, requires_grad=True)], 1.0), []
        optimizer.register_state_dict_pre_hook(lambda o: calls.append("second"))
        optimizer.register_state_dict_pre_hook(lambda o: calls.append("first"), prepend=True)
        optimizer.register_state_dict_post_hook(lambda o, state: state | {"extra": 3})
        optimizer.register_load_state_dict_pre_hook(lambda o, state: calls.append(state.pop("extra")))
        optimizer.register_load_state_dict_post_hook(lambda o: calls.append("loaded"))
        optimizer.register_state_dict_pre_hook(lambda o: calls.append("removed")).remove()
        optimizer.load_state_dict(state := optimizer.state_dict())
        return calls, sorted(state)

    assert_alike(case)

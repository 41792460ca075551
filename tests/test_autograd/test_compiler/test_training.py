"""Everyday training code really compiles: models, layers, optimizers, schedulers, clipping and draws."""

import functools

import numpy as np
import pytest

import autograd as ag
import nn
import nn.functional as F
import optim
from autograd.compiler.tape import PythonCall
from nn import models
from optim import lr_scheduler
from tests.test_autograd.test_compiler.comparing import (
    batch,
    compare,
    mlp,
    outcome,
    same_as_plain,
    training_step,
)
from tests.test_optim.cases import OPTIMIZERS, SCHEDULERS, STEPS


def mean_square(outputs, _):
    return sum(x.square().mean() for x in ag.core.trees.leaves(outputs))


def classifier(name):
    side = max(8, models.CLASSIFIERS[name].smallest_image)
    return lambda: (models.classifier(name, 2, side, 3, width=0.03), (3, 2, side, side))


def transformer():
    model = nn.Transformer(8, 2, 1, 1, 16, batch_first=True)
    model.register_forward_pre_hook(
        lambda _, args: (args[0], args[0], None, nn.Transformer.generate_square_subsequent_mask(5))
    )
    return model, (2, 5, 8)


MODELS = {
    **{name: classifier(name) for name in ("mlp", "cnn", "lenet5", "alexnet", "vgg11_bn", "resnet20")},
    "googlenet": classifier("googlenet"),
    "unet": lambda: (models.UNet(1, 2, [2, 4]), (2, 1, 8, 8)),
    "fcn": lambda: (models.FCN(1, 2, [2, 4, 4]), (2, 1, 8, 8)),
    "rnn": lambda: (nn.RNN(3, 4), (5, 2, 3)),
    "gru": lambda: (nn.GRU(3, 4, bidirectional=True), (5, 2, 3)),
    "lstm": lambda: (nn.LSTM(3, 4, 2, dropout=0.5), (5, 2, 3)),
    "lstm cell": lambda: (nn.LSTMCell(3, 4), (2, 3)),
    "transformer": transformer,
    "norms": lambda: (
        nn.Sequential(nn.GroupNorm(2, 4), nn.GELU(), nn.InstanceNorm1d(4, track_running_stats=True)),
        (2, 4, 5),
    ),
    "plain averages": lambda: (nn.BatchNorm1d(4, momentum=None), (5, 4)),
}


@pytest.mark.parametrize("name", MODELS)
@same_as_plain(replays=2, traces=1)
def test_a_models_whole_step(compile, name):
    model, shape = MODELS[name]()
    model.double()  # in float32, rounding flips ReLUs, and deep batch norms amplify that
    step = training_step(model, optim.SGD(model.parameters(), lr=1e-3), mean_square)
    step(ag.randn(shape).double(), None)
    step = compile(step)
    for _ in range(3):
        yield step(ag.randn(shape).double(), None), model


@pytest.mark.parametrize("name", ["cnn", "unet", "lstm", "transformer", "norms"])
@same_as_plain(replays=2, traces=1)
def test_a_model_with_backward_from_outside(compile, name):
    model, shape = MODELS[name]()
    model = compile(model)
    step = training_step(model, optim.SGD(model.parameters(), lr=1e-3), mean_square)
    for _ in range(3):
        yield step(ag.randn(shape), None), model


@pytest.mark.parametrize(("name", "options"), OPTIMIZERS)
@same_as_plain(replays=6, traces=2)
def test_every_optimizer(compile, name, options):
    weight = nn.Parameter(ag.randn(2, 3))
    optimizer = getattr(optim, name)([weight], **options)
    step = compile(training_step(lambda x: F.linear(x, weight), optimizer))
    for _ in range(8):
        optimizer.param_groups[0]["lr"] *= 0.9
        yield step(*batch()), weight, optimizer.state_dict()


@same_as_plain(warns="runs plain")
def test_lbfgs_runs_plain(compile):
    weight = nn.Parameter(ag.randn(3))
    optimizer = optim.LBFGS([weight], max_iter=2)

    def closure():
        optimizer.zero_grad()
        loss = weight.cosh().sum()
        loss.backward()
        return loss

    step = compile(lambda: optimizer.step(closure))
    for _ in range(4):
        yield step(), weight


@pytest.mark.parametrize("inside", [False, True])
@pytest.mark.parametrize("name", SCHEDULERS)
@same_as_plain(replays=STEPS // 2 - 1)
def test_every_scheduler(compile, name, inside):
    weight, bias = nn.Parameter(ag.randn(2, 3)), nn.Parameter(ag.randn(2))
    optimizer = optim.Adam([{"params": [weight]}, {"params": [bias], "lr": 0.05}], lr=0.1)
    scheduler = SCHEDULERS[name](lr_scheduler, optimizer)
    train = training_step(lambda x: F.linear(x, weight, bias), optimizer)
    step = compile((lambda x, y: (train(x, y), scheduler.step())) if inside else train)
    for _ in range(STEPS - 1):
        loss = step(*batch())
        if not inside:
            scheduler.step()
        yield loss, weight, bias, scheduler.state_dict(), optimizer.state_dict()["param_groups"]


@pytest.mark.parametrize(
    "clip",
    [
        lambda model: nn.utils.clip_grad_norm_(model.parameters(), 0.5),
        lambda model: nn.utils.clip_grad_norm_(model.parameters(), 0.3, "inf", error_if_nonfinite=True),
        lambda model: nn.utils.clip_grad_value_(model.parameters(), 0.1),
    ],
)
@pytest.mark.parametrize("set_to_none", [False, True])
@same_as_plain(replays=4)
def test_clipping(compile, clip, set_to_none):
    model = mlp()
    optimizer = optim.SGD(model.parameters(), lr=0.5)

    @compile
    def step(x, y):
        optimizer.zero_grad(set_to_none)
        loss = F.cross_entropy(model(x), y)
        loss.backward()
        norm = clip(model)
        optimizer.step()
        return loss.item(), norm

    for _ in range(6):
        yield step(*batch()), model


@same_as_plain(replays=4)
def test_a_gan_with_an_average_of_its_weights(compile):
    maker, critic = nn.Linear(2, 3), mlp()
    average = [p.detach().clone() for p in maker.parameters()]
    optimizers = [optim.Adam(x.parameters()) for x in (maker, critic)]

    @compile
    def step(real):
        fake = maker(ag.randn(4, 2))
        critic.zero_grad()
        (critic(fake.detach()).mean() - critic(real).mean()).backward()
        optimizers[1].step()
        critic.requires_grad_(False)
        maker.zero_grad()
        (-critic(fake).mean()).backward()
        critic.requires_grad_(True)
        optimizers[0].step()
        for mean, p in zip(average, maker.parameters(), strict=True):
            mean.lerp_(p.data, 0.1)

    for _ in range(6):
        yield step(ag.randn(4, 3)), maker, critic, average


@same_as_plain(replays=4)
def test_a_step_by_hand(compile):
    weights, table = {"w": ag.randn(3, 2)}, nn.Embedding(5, 3)

    @compile
    def step(words, y):
        x = table(words)
        x[x < 0] = 0
        x[y > 0] = 1
        grads = ag.func.grad(lambda ws: ((x.detach() @ ws["w"]) * F.one_hot(y, 2)).sum())(weights)
        for name in weights:
            weights[name] = weights[name] - 0.1 * grads[name]
        x.square().sum().backward()
        table.weight.data -= 0.1 * table.weight.grad
        table.weight.grad = None

    for _ in range(6):
        yield step(ag.randint(0, 5, (4,)), batch()[1]), weights, table


@pytest.mark.parametrize(
    "draw",
    [
        lambda x, own: ag.rand(3) + ag.randn(3, generator=own) + ag.randn_like(x),
        lambda x, own: (ag.randint(0, 9, (3,)), ag.randperm(5, generator=own)),
        lambda x, own: (ag.bernoulli(x), ag.normal(x, 2.0), ag.multinomial(x, 2)),
        lambda x, own: (x.uniform_(), ag.empty(3).normal_(), ag.empty(3).exponential_()),
        lambda x, own: ag.func.vmap(lambda row: row + ag.rand(2), randomness="different")(x),
        lambda x, own: [ag.rand(1), x][1],
    ],
)
@same_as_plain(replays=3, traces=1)
def test_draws(compile, draw):
    f, own = compile(draw), ag.Generator().manual_seed(1)
    for _ in range(4):
        yield f(ag.rand(3), own), own.get_state()


@pytest.mark.parametrize(
    "draw",
    [
        F.dropout,
        lambda x, p: x * ag.normal(p, p, x.shape) * ag.empty(x.shape).bernoulli_(p),
        lambda x, p: F.scaled_dot_product_attention(x, x, x, dropout_p=p),
        lambda x, p: F.dropout((x @ x.T).softmax(-1), p) @ x,
    ],
)
@same_as_plain(replays=4, traces=2)
def test_an_annealed_rate_of_noise_causes_no_compiling(compile, draw):
    f = compile(draw)
    for p in 0.5, 0.4, 0.3, 1.0, -1.0, 0.1, 0.0:
        x = ag.randn(16, 4, requires_grad=True)
        yield (out := outcome(f, x, p))
        yield p < 0 or ag.grad(out.square().sum(), x)


def calls_python(compiler):
    programs = [
        x for f in compiler.functions for replay in f._replays for x in (replay.forward, replay.backward)
    ]
    return any(type(group.statements[0].detail) is PythonCall for x in programs if x for group in x.groups)


@pytest.mark.parametrize(
    "function",
    [
        lambda a: ag.linalg.solve(a, a[0] + 1),
        lambda a: ag.linalg.inv(a),
        lambda a: ag.linalg.det(a) + ag.linalg.slogdet(a)[1],
        lambda a: ag.linalg.cholesky(a),
        lambda a: F.conv2d(a[None, None], a[:2, None, None, :2], a[:2, 0]),
        lambda a: a.index_copy(0, ag.tensor([2, 0]), a[:2] * a[2:]),
    ],
)
def test_plans_that_branch_copy_or_write_stay_native(function):
    def program(compile, singular):
        f = compile(lambda a: ((out := function(a)).sum().backward(), out))
        for i in range(5):
            a = ag.zeros(4, 4) if singular and i == 3 else ag.eye(4) * 4 + ag.rand(4, 4)
            yield outcome(f, a.requires_grad_()), a

    compiler = compare(functools.partial(program, singular=False))
    assert compiler.replays >= 3
    assert not calls_python(compiler)
    compare(functools.partial(program, singular=True))


@same_as_plain(replays=2)
def test_arrays_that_are_not_aligned(compile):
    f = compile(lambda x, w: (F.conv2d(x, w, w[:, 0, 0, 0]), x @ x, x.exp()))
    for shift in 0, 0, 1, 1, 0:
        x = np.zeros(4 * 32 + 1, np.uint8)[shift:][: 4 * 32].view(np.float32).reshape(1, 2, 4, 4)
        x[...] = ag.randn(x.shape).numpy()
        yield f(ag.from_numpy(x), ag.randn(3, 2, 2, 2))


@pytest.mark.parametrize("conv", [nn.Conv1d, nn.Conv2d])
@same_as_plain(replays=2)
def test_convolutions_of_one_tap(compile, conv):
    model = nn.Sequential(conv(3, 9, 2), nn.Tanh(), conv(9, 20, 1), nn.Tanh(), conv(20, 1, 1, bias=False))
    step = compile(training_step(model, optim.SGD(model.parameters(), 0.1), lambda x, _: x.square().mean()))
    for _ in range(5):
        yield step(ag.randn(2, 3, *[6] * (model[0].weight.ndim - 2)), None), model

"""Random programs, with random changes of state between their calls, show the same plain and compiled."""

import functools
import random

import pytest

import autograd as ag
from tests.test_autograd.test_compiler.comparing import compare, outcome

# Each line works on `h` of shape (batch, 4). `x` and `y` are the arguments.
LINES = [
    "h = model(h)",
    "h = model[0](h).tanh()",
    "h = h * gain",
    "h = h / temperature",
    "h = h + state.shift * x",
    "h = h * math.cos(state.count / 3)",
    "state.count += 1",
    "h = h.sin() if state.count % 3 else h.cos()",
    "h = h.exp().clamp(max=3) if x.sum() > 0 else h * h.sigmoid()",
    "h = -h if state.mode == 'negate' else h",
    "h = h * y",
    "x.mul_(0.5)",
    "y[0] = 1",
    "state.total += h.detach().mean(0)",
    "h = h + state.total.tanh()",
    "state.last = h.detach().sum(0).tanh()",
    "h = h - state.last",
    "h = h + 0.1 * ag.randn_like(h)",
    "h = h.clone(); h[:, 1:3] *= 2",
    "h = h.t().contiguous().t().softmax(1)",
    "h = h[:, [2, 0, 0, 3]]",
    "h = ag.where(h > 0, h.sqrt(), h)",
    "h = ag.cat(h.chunk(2, 1)[::-1], 1)",
    "h = h + ag.func.grad(lambda z: z.sin().sum())(h)",
    "h = h - h.mean(0)",
    "if state.mode == 'strict' and y.max() > 1: raise ValueError('too large')",
]
ENDINGS = [
    "return h",
    "return h, h.sum(), x[0]",
    "return {'mean': h.mean().item(), 'h': h.detach()}",
    "loss = h.square().mean(); loss.backward(); return loss",
    "optimizer.zero_grad(); h.square().mean().backward(); optimizer.step(); return h.detach()",
]
CHANGES = [
    "gain = rng.choice([0.5, -1.0, 2, ag.rand(4)])",
    "set_temperature(rng.uniform(1, 2))",
    "state.shift = rng.choice([0.0, 0.3, ag.randn(4, requires_grad=True)])",
    "state.mode = rng.choice(['negate', 'strict', None])",
    "state.count = 0",
    "state.total = ag.randn(4)",
    "state.total.zero_()",
    "model.train(not model.training)",
    "model[0].requires_grad_(not model[0].weight.requires_grad)",
    "model[2] = rng.choice([nn.ReLU(), nn.Dropout(0.5), nn.Linear(4, 4)])",
    "model[0].weight.data = ag.randn(4, 4) / 2",
    "model[0].load_state_dict(nn.Linear(4, 4).state_dict(), assign=rng.random() < 0.5)",
    "optimizer.load_state_dict(optimizer.state_dict())",
    "optimizer.param_groups[0]['lr'] = rng.uniform(0, 0.1)",
    "optimizer.zero_grad(rng.random() < 0.5)",
    "hooks.append(model[0].register_forward_hook(lambda module, args, out: out * 0.5))",
    "hooks.append(model[1].bias.register_hook(lambda grad: grad * 2))",
    "hooks and hooks.pop().remove()",
    "ag.manual_seed(rng.randrange(9))",
]
SOURCE = """
import math, types
import autograd as ag, nn, optim

model = nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1d(4, eps=0.1), nn.Tanh())
optimizer, hooks, gain = optim.SGD(model.parameters(), lr=0.05, momentum=0.5), [], 1.0
state = types.SimpleNamespace(shift=0.5, count=0, mode=None, total=ag.zeros(4), last=ag.zeros(4))

def make(temperature=1.0):
    def set_temperature(value):
        nonlocal temperature
        temperature = value
    def function(x, y):
        h = x + model[1].bias
        {}
    return function, set_temperature

function, set_temperature = make()
"""


def arguments(rng):
    x = ag.randn(rng.choice([5] * 7 + [2]), 4)
    others = [
        x,
        x.detach(),
        x.flip(0)[:, :],
        x[:],
        ag.randn(4, len(x)).t(),
        ag.randn(x.shape, requires_grad=True),
    ]
    return x, rng.choice(others) if rng.random() < 0.2 else ag.randn(x.shape)


def program(seed, compile):
    rng = random.Random(seed)
    lines = [*rng.choices(LINES, k=rng.randint(2, 6)), rng.choice(ENDINGS)]
    world, kept = {"__name__": "program", "rng": rng}, []
    exec(SOURCE.format("\n        ".join(lines)), world)
    function = compile(world["function"])
    for _ in range(16):
        if rng.random() < 0.3:
            exec(rng.choice(CHANGES), world)
        x, y = arguments(rng)
        with ag.set_grad_enabled(rng.random() < 0.95):
            kept.append(result := outcome(function, x, y))
        first = result[0] if type(result) is tuple else result
        if ag.is_tensor(first) and first.ndim and first.requires_grad:
            yield outcome(first.sin().sum().backward)
        yield result, x, y, world["model"], vars(world["state"])
    yield kept


@pytest.mark.parametrize("seeds", [range(start, start + 10) for start in range(0, 40, 10)], ids=str)
def test_no_difference(seeds):
    replays = 0
    for seed in seeds:
        try:
            replays += compare(functools.partial(program, seed)).replays
        except Exception as error:
            error.add_note(f"with the seed {seed}")
            raise
    assert replays >= 4 * len(seeds)

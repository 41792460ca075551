"""Small and irregular steps, in which Python and passes over memory cost more than the arithmetic."""
# mypy: disable-error-code="name-defined"

import math
from typing import Any

import numpy as np
from numpy.random import Generator

from benchmarks.families.family import Family, Task, mlp, normal

LOG_2PI = math.log(2 * math.pi)
TIME_STEP, SOFTENING, VISCOSITY = 0.05, 0.1, 0.01 / math.pi


def recurrent_cell(torch: Any, rng: Generator, batch: int, steps: int, inputs: int, width: int) -> Task:
    """A gated cell in a Python loop, which predicts a series one step ahead."""
    nn = torch.nn

    class Forecaster(nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.from_input, self.from_state = nn.Linear(inputs, 3 * width), nn.Linear(width, 3 * width)
            self.head = nn.Linear(width, inputs)

        def forward(self, series: Any) -> Any:
            h, states = torch.zeros(series.shape[1], width), []
            for x in series:
                x_reset, x_keep, x_new = self.from_input(x).chunk(3, 1)
                h_reset, h_keep, h_new = self.from_state(h).chunk(3, 1)
                reset, keep = torch.sigmoid(x_reset + h_reset), torch.sigmoid(x_keep + h_keep)
                h = keep * h + (1 - keep) * torch.tanh(x_new + reset * h_new)
                states.append(h)
            return self.head(torch.stack(states))

    def loss(series: Any) -> Any:
        return nn.functional.mse_loss(model(series[:-1]), series[1:])

    model = Forecaster()
    return Task(model, [normal(rng, steps + 1, batch, inputs)], {"": loss})


def neural_ode(torch: Any, rng: Generator, batch: int, steps: int, dimensions: int, width: int) -> Task:
    """A learned vector field, fitted to paths through the classic Runge-Kutta method."""
    field = mlp(torch.nn, torch.nn.Tanh, dimensions, width, dimensions)

    def loss(y: Any, observed: Any) -> Any:
        path = []
        for _ in range(steps):
            k1 = field(y)
            k2 = field(y + TIME_STEP / 2 * k1)
            k3 = field(y + TIME_STEP / 2 * k2)
            k4 = field(y + TIME_STEP * k3)
            y = y + TIME_STEP / 6 * (k1 + 2 * k2 + 2 * k3 + k4)
            path.append(y)
        return ((torch.stack(path) - observed) ** 2).mean()

    return Task(field, [normal(rng, batch, dimensions), normal(rng, steps, batch, dimensions)], {"": loss})


def ppo(torch: Any, rng: Generator, batch: int, observations: int, actions: int, width: int) -> Task:
    """A minibatch of PPO with a Gaussian policy: the clipped loss, a value loss and an entropy bonus."""
    nn = torch.nn

    class Agent(nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.actor = mlp(nn, nn.Tanh, observations, width, width, actions)
            self.critic = mlp(nn, nn.Tanh, observations, width, width, 1)
            self.log_std = nn.Parameter(torch.zeros(actions))

    def loss(seen: Any, action: Any, old_log_prob: Any, advantage: Any, returns: Any) -> Any:
        z = (action - agent.actor(seen)) / agent.log_std.exp()
        log_prob = (-0.5 * z**2 - agent.log_std - 0.5 * LOG_2PI).sum(1)
        ratio = (log_prob - old_log_prob).exp()
        advantage = (advantage - advantage.mean()) / (advantage.std() + 1e-8)
        policy_loss = -torch.min(ratio * advantage, ratio.clamp(0.8, 1.2) * advantage).mean()
        value_loss = ((agent.critic(seen).squeeze(1) - returns) ** 2).mean()
        entropy = (agent.log_std + 0.5 * (1 + LOG_2PI)).sum()
        return policy_loss + 0.5 * value_loss - 0.01 * entropy

    agent, action = Agent(), normal(rng, batch, actions)
    old_log_prob = -0.5 * (action**2 + LOG_2PI).sum(1)
    rollout = normal(rng, batch, observations), action, old_log_prob, *normal(rng, 2, batch)
    return Task(agent, rollout, {"": loss}, clip=0.5)


def particles(torch: Any, rng: Generator, bodies: int, steps: int) -> Task:
    """The masses and first velocities that take gravitating bodies to their targets."""

    class System(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.velocity = torch.nn.Parameter(torch.zeros(bodies, 3))
            self.log_mass = torch.nn.Parameter(torch.zeros(bodies))

        def forward(self, position: Any) -> Any:
            velocity, mass = self.velocity, self.log_mass.exp() / bodies
            for _ in range(steps):
                offset = position[None, :, :] - position[:, None, :]
                pull = mass * ((offset**2).sum(-1) + SOFTENING) ** -1.5
                velocity = velocity + TIME_STEP * (pull[..., None] * offset).sum(1)
                position = position + TIME_STEP * velocity
            return position

    def loss(start: Any, target: Any) -> Any:
        return ((system(start) - target) ** 2).sum(1).mean()

    system = System()
    return Task(system, [*normal(rng, 2, bodies, 3)], {"": loss})


def policy_decision(torch: Any, rng: Generator, observations: int, actions: int, width: int) -> Task:
    """The probabilities of the actions, for one observation."""
    nn = torch.nn
    policy = nn.Sequential(*mlp(nn, nn.Tanh, observations, width, width, actions), nn.Softmax(-1))
    return Task(policy, [normal(rng, 1, observations)])


def graph_network(torch: Any, rng: Generator, nodes: int, degree: int, features: int, width: int) -> Task:
    """Three layers of GraphSAGE that classify nodes: each gathers along the edges, and scatters a mean."""
    nn, classes = torch.nn, 7

    class Layer(nn.Module):
        def __init__(self, inputs: int) -> None:
            super().__init__()
            self.own, self.neighbours = nn.Linear(inputs, width), nn.Linear(inputs, width)

        def forward(self, x: Any, source: Any, target: Any, counts: Any) -> Any:
            total = torch.zeros_like(x).index_add(0, target, x[source])
            return torch.relu(self.own(x) + self.neighbours(total / counts))

    def loss(x: Any, source: Any, target: Any, counts: Any, labels: Any) -> Any:
        for layer in model["layers"]:
            x = layer(x, source, target, counts)
        return nn.functional.cross_entropy(model["head"](x), labels)

    layers = nn.ModuleList(map(Layer, (features, width, width)))
    model = nn.ModuleDict({"layers": layers, "head": nn.Linear(width, classes)})
    source, target = rng.integers(nodes, size=(2, nodes * degree))
    counts = np.bincount(target, minlength=nodes).clip(1).astype(np.float32)[:, None]
    graph = normal(rng, nodes, features), source, target, counts, rng.integers(classes, size=nodes)
    return Task(model, graph, {"": loss})


def mixture(torch: Any, rng: Generator, points: int, components: int, dimensions: int) -> Task:
    """The likelihood of a mixture of Gaussians with diagonal covariances."""
    nn = torch.nn

    class Mixture(nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.logits = nn.Parameter(torch.zeros(components))
            self.means = nn.Parameter(torch.zeros(components, dimensions))
            self.log_stds = nn.Parameter(torch.zeros(components, dimensions))

        def forward(self, x: Any) -> Any:
            z = (x[:, None, :] - self.means) / self.log_stds.exp()
            log_probs = (-0.5 * z**2 - self.log_stds - 0.5 * LOG_2PI).sum(-1)
            return torch.logsumexp(log_probs + self.logits.log_softmax(0), 1)

    model = Mixture()
    return Task(model, [normal(rng, points, dimensions)], {"": lambda x: -model(x).mean()})


def vae(torch: Any, rng: Generator, batch: int, width: int, latents: int) -> Task:
    """The evidence lower bound of 28x28 images."""
    nn, pixels = torch.nn, 784
    encoder, decoder = mlp(nn, nn.ReLU, pixels, width, 2 * latents), mlp(nn, nn.ReLU, latents, width, pixels)

    def loss(x: Any, noise: Any) -> Any:
        mean, log_var = encoder(x).chunk(2, 1)
        logits = decoder(mean + noise * torch.exp(0.5 * log_var))
        error = nn.functional.binary_cross_entropy_with_logits(logits, x, reduction="sum")
        divergence = -0.5 * torch.sum(1 + log_var - mean.pow(2) - log_var.exp())
        return (error + divergence) / len(x)

    data = rng.random((batch, pixels), np.float32), normal(rng, batch, latents)
    return Task(nn.ModuleDict({"encoder": encoder, "decoder": decoder}), data, {"": loss})


def pinn(torch: Any, rng: Generator, points: int, width: int) -> Task:
    """Burgers' equation: its residual at points inside, and the error at points on the boundary."""
    net = mlp(torch.nn, torch.nn.Tanh, 2, width, width, width, 1)

    def loss(x: Any, t: Any, boundary: Any, known: Any) -> Any:
        x, t = x.clone().requires_grad_(), t.clone().requires_grad_()
        u = net(torch.cat([x, t], 1))
        u_x, u_t = torch.autograd.grad(u, (x, t), torch.ones_like(u), create_graph=True)
        (u_xx,) = torch.autograd.grad(u_x, x, torch.ones_like(u), create_graph=True)
        residual = u_t + u * u_x - VISCOSITY * u_xx
        return (residual**2).mean() + ((net(boundary) - known) ** 2).mean()

    x, t = rng.random((2, points, 1), np.float32)
    boundary = rng.uniform([-1, 0], [1, 0], (points // 8, 2)).astype(np.float32)
    return Task(net, [2 * x - 1, t, boundary, -np.sin(np.pi * boundary[:, :1])], {"": loss})


def recommender(torch: Any, rng: Generator, batch: int, users: int, items: int, factors: int) -> Task:
    """Matrix factorization with biases, on ratings."""
    nn = torch.nn

    class Factorization(nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.user, self.item = nn.Embedding(users, factors), nn.Embedding(items, factors)
            self.user_bias, self.item_bias = nn.Embedding(users, 1), nn.Embedding(items, 1)

        def forward(self, user: Any, item: Any) -> Any:
            match = (self.user(user) * self.item(item)).sum(1)
            return match + (self.user_bias(user) + self.item_bias(item)).squeeze(1)

    def loss(user: Any, item: Any, rating: Any) -> Any:
        return nn.functional.mse_loss(model(user, item), rating)

    model = Factorization()
    ratings = rng.integers(users, size=batch), rng.integers(items, size=batch), normal(rng, batch)
    return Task(model, ratings, {"": loss})


FAMILIES = [
    Family(
        "recurrent cell",
        "small",
        recurrent_cell,
        {"batch": (16, 24, 32), "steps": range(30, 61), "inputs": range(4, 17), "width": (48, 64, 96)},
    ),
    Family(
        "neural ODE",
        "small",
        neural_ode,
        {
            "batch": (32, 50, 64, 100),
            "steps": range(10, 21),
            "dimensions": range(2, 7),
            "width": (32, 50, 64),
        },
    ),
    Family(
        "PPO",
        "small",
        ppo,
        {
            "batch": (64, 128, 256),
            "observations": range(8, 28),
            "actions": range(2, 9),
            "width": (48, 64, 96),
        },
    ),
    Family("particles", "small", particles, {"bodies": range(48, 101), "steps": range(8, 17)}),
    Family(
        "policy decision",
        "small",
        policy_decision,
        {"observations": range(8, 28), "actions": range(2, 19), "width": (64, 96, 128)},
        infers=True,
    ),
    Family(
        "graph network",
        "small",
        graph_network,
        {"nodes": range(2000, 4001), "degree": range(4, 9), "features": (32, 50, 64), "width": (48, 64, 96)},
        tolerance=0.01,  # rounding can flip a ReLU, which moves the gradients
    ),
    Family(
        "mixture model",
        "small",
        mixture,
        {"points": range(2000, 5001), "components": range(8, 21), "dimensions": range(4, 17)},
    ),
    Family(
        "VAE",
        "small",
        vae,
        {"batch": (64, 100, 128), "width": (200, 256, 400), "latents": (10, 16, 20, 32)},
        tolerance=0.01,
    ),
    Family(
        "physics-informed net",
        "small",
        pinn,
        {"points": range(1000, 2501), "width": (32, 40, 50, 64)},
        differentiates_twice=True,
    ),
    Family(
        "recommender",
        "small",
        recommender,
        {
            "batch": (512, 1024),
            "users": range(900, 6001),
            "items": range(1600, 4001),
            "factors": (32, 50, 64),
        },
    ),
]

"""The small and irregular families."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from benchmarks.families.in_jax.layers import cross_entropy, linear, mlp
from benchmarks.families.irregular import LOG_2PI, SOFTENING, TIME_STEP, VISCOSITY


def recurrent_cell(p: Any, series: Any, steps: int) -> Any:
    """The inputs of all steps are projected before the scan."""

    def cell(h: Any, x: Any) -> Any:
        x_reset, x_keep, x_new = jnp.split(x, 3, 1)
        h_reset, h_keep, h_new = jnp.split(linear(p["from_state"], h), 3, 1)
        reset, keep = jax.nn.sigmoid(x_reset + h_reset), jax.nn.sigmoid(x_keep + h_keep)
        h = keep * h + (1 - keep) * jnp.tanh(x_new + reset * h_new)
        return h, h

    start = jnp.zeros((series.shape[1], len(p["from_state"]["weight"])))
    states = lax.scan(cell, start, linear(p["from_input"], series[:-1]), steps)[1]
    return ((linear(p["head"], states) - series[1:]) ** 2).mean()


def neural_ode(p: Any, y: Any, observed: Any, steps: int) -> Any:
    """A scan of Runge-Kutta steps."""

    def advance(y: Any, _: None) -> Any:
        k1 = mlp(p, jnp.tanh, y)
        k2 = mlp(p, jnp.tanh, y + TIME_STEP / 2 * k1)
        k3 = mlp(p, jnp.tanh, y + TIME_STEP / 2 * k2)
        k4 = mlp(p, jnp.tanh, y + TIME_STEP * k3)
        y = y + TIME_STEP / 6 * (k1 + 2 * k2 + 2 * k3 + k4)
        return y, y

    return ((lax.scan(advance, y, length=steps)[1] - observed) ** 2).mean()


def ppo(p: Any, seen: Any, action: Any, old_log_prob: Any, advantage: Any, returns: Any) -> Any:
    """The clipped loss, the value loss and the entropy bonus."""
    z = (action - mlp(p["actor"], jnp.tanh, seen)) * jnp.exp(-p["log_std"])
    ratio = jnp.exp((-0.5 * z**2 - p["log_std"] - 0.5 * LOG_2PI).sum(1) - old_log_prob)
    advantage = (advantage - advantage.mean()) / (advantage.std(ddof=1) + 1e-8)
    policy_loss = -jnp.minimum(ratio * advantage, ratio.clip(0.8, 1.2) * advantage).mean()
    value_loss = ((mlp(p["critic"], jnp.tanh, seen)[:, 0] - returns) ** 2).mean()
    return policy_loss + 0.5 * value_loss - 0.01 * (p["log_std"] + 0.5 * (1 + LOG_2PI)).sum()


def particles(p: Any, start: Any, target: Any, steps: int) -> Any:
    """Coordinates come first, so that the inner loops run over bodies. `rsqrt` is cheaper than a power."""
    mass = jnp.exp(p["log_mass"]) / len(start)

    def advance(state: Any, _: None) -> Any:
        position, velocity = state
        offset = position[:, None, :] - position[:, :, None]
        pull = mass * lax.rsqrt(offset[0] ** 2 + offset[1] ** 2 + offset[2] ** 2 + SOFTENING) ** 3
        velocity = velocity + TIME_STEP * (pull * offset).sum(2)
        return (position + TIME_STEP * velocity, velocity), None

    (end, _), _ = lax.scan(advance, (start.T, p["velocity"].T), length=steps)
    return ((end.T - target) ** 2).sum(1).mean()


def policy_decision(p: Any, seen: Any) -> Any:
    """The probabilities of the actions."""
    return jax.nn.softmax(mlp(p, jnp.tanh, seen))


def graph_network(p: Any, x: Any, source: Any, target: Any, counts: Any, labels: Any) -> Any:
    """The edges are promised to be in bounds, which spares the checks."""
    for _, layer in sorted(p["layers"].items()):
        messages = x.at[source].get(mode="promise_in_bounds")
        total = jax.ops.segment_sum(messages, target, len(x), mode="promise_in_bounds")
        x = jax.nn.relu(linear(layer["own"], x) + linear(layer["neighbours"], total / counts))
    return cross_entropy(linear(p["head"], x), labels)


def mixture(p: Any, x: Any) -> Any:
    """The negative log-likelihood."""
    z = (x[:, None, :] - p["means"]) * jnp.exp(-p["log_stds"])
    log_probs = -0.5 * (z**2).sum(-1) - (p["log_stds"] + 0.5 * LOG_2PI).sum(-1)
    return -jax.nn.logsumexp(log_probs + jax.nn.log_softmax(p["logits"]), 1).mean()


def vae(p: Any, x: Any, noise: Any) -> Any:
    """The negative evidence lower bound."""
    mean, log_var = jnp.split(mlp(p["encoder"], jax.nn.relu, x), 2, 1)
    logits = mlp(p["decoder"], jax.nn.relu, mean + noise * jnp.exp(0.5 * log_var))
    divergence = -0.5 * jnp.sum(1 + log_var - mean**2 - jnp.exp(log_var))
    return (jnp.sum(jax.nn.softplus(logits) - x * logits) + divergence) / len(x)


def pinn(p: Any, x: Any, t: Any, boundary: Any, known: Any) -> Any:
    """The derivatives along the two inputs are taken in forward mode."""
    ones = jnp.ones_like(x)

    def u_at(x: Any, t: Any) -> Any:
        return mlp(p, jnp.tanh, jnp.concatenate([x, t], 1))

    def with_slope(x: Any) -> Any:
        return jax.jvp(lambda x: u_at(x, t), (x,), (ones,))

    (u, u_x), (_, u_xx) = jax.jvp(with_slope, (x,), (ones,))
    u_t = jax.jvp(lambda t: u_at(x, t), (t,), (ones,))[1]
    return ((u_t + u * u_x - VISCOSITY * u_xx) ** 2).mean() + (
        (mlp(p, jnp.tanh, boundary) - known) ** 2
    ).mean()


def recommender(p: Any, user: Any, item: Any, rating: Any) -> Any:
    """The squared error of the ratings."""
    match = (p["user"]["weight"][user] * p["item"]["weight"][item]).sum(1)
    return (
        (match + p["user_bias"]["weight"][user, 0] + p["item_bias"]["weight"][item, 0] - rating) ** 2
    ).mean()

"""The families in JAX: each step is one jitted function with donated state, and loops over time are scans.

A family's function takes the weights and the batch, and has the name of its twin for numbagrad. It gives the
loss or the prediction, or is a dict of losses. Weights are nested dicts that follow the twin's modules.
"""

from collections.abc import Callable, Mapping
from functools import partial, reduce
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from benchmarks.families.family import Family, Task
from benchmarks.families.in_jax import convolutional, irregular, transformers
from benchmarks.families.sides import started
from benchmarks.peers import OURS, Job, eager

# A step is always waited for, so handing it to another thread would only add to its time.
jax.config.update("jax_cpu_enable_async_dispatch", False)
_FUNCTIONS = vars(irregular) | vars(transformers) | vars(convolutional)


def _path(name: str) -> list[Any]:
    return [int(key) if key.isdigit() else key for key in name.split(".")]


def _nested(arrays: Mapping[str, np.ndarray]) -> dict[Any, Any]:
    tree: dict[Any, Any] = {}
    for name, array in arrays.items():
        *parents, leaf = _path(name)
        reduce(lambda branch, key: branch.setdefault(key, {}), parents, tree)[leaf] = jnp.array(array)
    return tree


def _order(ours: Any, model: Any, name: str, ndim: int) -> tuple[int, ...]:
    """XLA prefers a layer's weight as (*window, inputs, outputs)."""
    owner, _, leaf = name.rpartition(".")
    is_table = isinstance(model.get_submodule(owner), ours.nn.Embedding)
    is_product = ndim > 1 and leaf.startswith("weight") and not is_table
    return (*range(2, ndim), 1, 0) if is_product else tuple(range(ndim))


def _adam(loss_of: Callable[[Any], Any], state: Any, task: Task) -> tuple[Any, Any]:
    weights, means, squares, count = state
    loss, grads = jax.value_and_grad(loss_of)(weights)
    if task.clip:
        norm = jnp.sqrt(sum(jnp.sum(g * g) for g in jax.tree.leaves(grads)))
        grads = jax.tree.map(partial(jnp.multiply, jnp.minimum(1, task.clip / (norm + 1e-6))), grads)
    means = jax.tree.map(lambda m, g: 0.9 * m + 0.1 * g, means, grads)
    squares = jax.tree.map(lambda v, g: 0.999 * v + 0.001 * g * g, squares, grads)
    rate, spread = task.learning_rate / (1 - 0.9**count), 1 / (1 - 0.999**count)
    weights = jax.tree.map(
        lambda p, m, v: p - rate * m / (jnp.sqrt(v * spread) + 1e-8), weights, means, squares
    )
    return (weights, means, squares, count + 1), loss


def _training(task: Task, losses: Any, weights: Any, batch: Any, orders: Mapping[str, Any]) -> Job:
    def fresh(part: Any) -> Any:
        return part, *(jax.tree.map(jnp.zeros_like, part) for _ in range(2)), jnp.float32(1)

    def whole(parts: Any) -> Any:
        return parts.get("", parts)

    @partial(jax.jit, donate_argnums=0)
    def update(states: Any, *batch: Any) -> Any:
        def loss_of(name: str, part: Any) -> Any:
            return losses[name](
                whole({key: state[0] for key, state in states.items()} | {name: part}), *batch
            )

        for name in task.losses:
            states[name], loss = _adam(partial(loss_of, name), states[name], task)
        return states, loss

    states = {name: fresh(weights[name] if name else weights) for name in task.losses}

    def step() -> Any:
        nonlocal states
        states, loss = update(states, *batch)
        return loss.block_until_ready()  # all results of a call become ready together

    def mean_gradients() -> list[np.ndarray]:
        means = whole({name: state[1] for name, state in states.items()})
        found = {name: np.asarray(reduce(dict.__getitem__, _path(name), means)) for name in sorted(orders)}
        return [mean.transpose(np.argsort(orders[name])) for name, mean in found.items()]

    return started(step, mean_gradients)


def job(family: Family, seed: int) -> Job:
    """The family's step. numbagrad's model supplies the first weights, and does not run."""
    ours, function = eager.library(OURS), _FUNCTIONS[family.build.__name__]
    task = family.task(ours, seed)
    tensors = dict(task.model.named_parameters()) if task.losses else task.model.state_dict()
    orders = {name: _order(ours, task.model, name, tensor.ndim) for name, tensor in tensors.items()}
    weights = _nested({name: t.detach().numpy().transpose(orders[name]) for name, t in tensors.items()})
    batch = [jnp.array(np.moveaxis(array, 1, -1) if array.ndim > 3 else array) for array in task.batch]
    if "steps" in family.choices:  # the length of a scan has to be known when it is traced
        function = partial(function, steps=family.sizes(seed)["steps"])
    if task.losses:
        return _training(task, {"": function} if callable(function) else function, weights, batch, orders)
    predict = jax.jit(partial(function, weights))  # as constants, the weights can be folded
    return started(lambda: predict(*batch).block_until_ready())

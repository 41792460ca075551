"""`checkpoint`: trade time for memory, by computing a function's saved values again during backward.

The function builds its graph as usual, but each node gives up its arrays at once. When backward reaches
one of them, the function runs again from the same random state and buffers, and the nodes get them back.
"""

from __future__ import annotations

import contextlib
import weakref
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from autograd.core import trees
from autograd.core.modes import Observer, observing, setting, state
from autograd.core.node import Listener, Node
from autograd.core.tensor_base import Memory, TensorBase, array_of, requires_grad
from autograd.kernels.runtime.taping import refuse


def checkpoint(
    function: Callable[..., Any],
    *args: Any,
    use_reentrant: bool | None = None,
    preserve_rng_state: bool = True,
    determinism_check: str = "default",
    debug: bool = False,
    **kwargs: Any,
) -> Any:
    """`function(*args, **kwargs)`, keeping none of its intermediate values for backward.

    Results, gradients, random numbers and buffers are all as they would be without it, whatever the options
    say. A second run that does something else is an error. Inside a transform it saves no memory.
    """
    if state.levels or not state.grad_enabled:
        return function(*args, **kwargs)
    refuse("it calls checkpoint", "compile the function that is checkpointed, or do without")
    first_run = _FirstRun(lambda: function(*args, **kwargs))
    with observing(lambda: first_run):
        result = function(*args, **kwargs)
    first_run.finish(result)
    return result


class _Run(Observer):
    """Finds the nodes that save arrays, but for those that a checkpoint further in takes care of."""

    def claims(self, node: Any) -> bool:
        innermost = next(observer for observer in reversed(state.observers) if isinstance(observer, _Run))
        return innermost is self and type(node) is Node and node.checks is not None


class _SecondRun(_Run):
    def __init__(self) -> None:
        self.saved: dict[int, tuple[Any, ...]] = {}

    def after(self, op: Any, inputs: tuple, settings: dict[str, Any], outputs: tuple, node: Any) -> None:
        if self.claims(node):
            self.saved[len(self.saved)] = (op.name, node.shape, node.saved)


class _FirstRun(_Run):
    def __init__(self, call: Callable[[], Any]) -> None:
        self.call, self.count = call, 0
        self.made: set[Memory] = set()
        self.read: dict[Memory, int] = {}  # from outside, with its version
        self.written: dict[Memory, tuple[Any, ...]] = {}  # from outside, with what it held before
        self.random_states: dict[Any, Any] = {}
        self.sample: np.ndarray | None = None  # until the function, which may run backward itself, returns
        self.recomputed: dict[int, tuple[Any, ...]] = {}

    def after(self, op: Any, inputs: tuple, settings: dict[str, Any], outputs: tuple, node: Any) -> None:
        for x in inputs:
            if isinstance(x, TensorBase) and x._memory not in self.made:
                self.read[x._memory] = x._memory.version
        self.made.update(
            y._memory for y in outputs if isinstance(y, TensorBase) and y._memory not in self.read
        )
        if self.claims(node):
            node.listeners = (_Refill(self, self.count, tuple(node.saved)), *node.listeners)
            node.saved = None
            self.count += 1

    def writing(self, tensor: Any) -> None:
        memory = tensor._memory
        if memory not in self.made and memory not in self.written:
            memory.shared = True  # so that the write lands in this array
            self.written[memory] = (
                weakref.ref(tensor._data),
                tensor._data.copy(),
                weakref.ref(tensor),
                tensor._node,
            )

    def sampling(self, generator: Any) -> None:
        if generator not in self.random_states:
            self.random_states[generator] = generator.get_state()

    def finish(self, result: Any) -> None:
        self.made, self.sample = set(), _sample(result)
        self.read = {memory: version for memory, version in self.read.items() if memory not in self.written}
        self.written = {memory: entry for memory, entry in self.written.items() if entry[0]() is not None}

    def saved_by(self, position: int, node: Node, needs: tuple[str, ...]) -> dict[str, Any]:
        sample = None if position in self.recomputed else self._run_again()
        name, shape, saved = self.recomputed.pop(position, (None, None, None))
        if (name, shape) != (node.op.name, node.shape):
            change = f"{node.op.name} of shape {node.shape} became {name} of shape {shape}"
        elif any(need not in saved for need in needs):
            change = f"an input of {name} no longer requires grad"
        elif sample is not None and self.sample is not None and not _alike(sample, self.sample):
            change = "it gave another result"
        else:
            return {need: saved[need] for need in needs}
        self.recomputed = {}
        raise RuntimeError(
            f"checkpoint: the function did something else when run again ({change}); it must not depend on "
            "state that changes, such as a loop's variable in a lambda"
        )

    def _run_again(self) -> np.ndarray:
        """Fill in `recomputed`, and return a sample of the result."""
        if any(memory.version != self.read[memory] for memory in self.read.keys() - self.written.keys()):
            raise RuntimeError(
                "checkpoint: a tensor that the function read was modified by an in-place operation"
            )
        second_run = _SecondRun()
        with self._as_before(), setting("observers", (second_run,)), setting("grad_enabled", True):
            sample = _sample(self.call())
        self.recomputed = second_run.saved
        return sample

    @contextlib.contextmanager
    def _as_before(self) -> Iterator[None]:
        """Put back the random states and the buffers as the first run found them, for a while."""
        with contextlib.ExitStack() as undo:
            for generator, random_state in self.random_states.items():
                undo.callback(generator.set_state, generator.get_state())
                generator.set_state(random_state)
            for memory, (array, values, tensor, node) in self.written.items():
                if array() is not None:
                    undo.callback(_rewrite, memory, memory.version, array(), array().copy())
                    _rewrite(memory, memory.version, array(), values)
                if tensor() is not None:
                    undo.callback(setattr, tensor(), "_node", tensor()._node)
                    tensor()._node = node
            yield


def _sample(result: Any) -> np.ndarray:
    """A few elements from all over a result, to recognise it by."""
    arrays = [array_of(y) for y in trees.leaves(result) if isinstance(y, TensorBase) and requires_grad(y)]
    picks = [a.flat[np.linspace(0, a.size - 1, min(a.size, 61), dtype=int)] for a in arrays]
    return np.concatenate([np.empty(0), *picks])


def _alike(a: np.ndarray, b: np.ndarray) -> bool:
    """Equal, but for rounding: sums may differ if the number of threads has changed."""
    noise = 1e-4 * np.abs(b).max(initial=0, where=np.isfinite(b))
    return a.shape == b.shape and np.allclose(a, b, rtol=1e-3, atol=noise, equal_nan=True)


def _rewrite(memory: Memory, version: int, array: Any, values: Any) -> None:
    array[...] = values
    memory.version, memory.writes = version, memory.writes + 1


class _Refill(Listener):
    """Gives a node its saved values back, just before backward needs them."""

    def __init__(self, run: _FirstRun, position: int, needs: tuple[str, ...]) -> None:
        self.run, self.position, self.needs = run, position, needs

    def arrived(self, node: Any, grad: Any) -> Any:
        node.saved = self.run.saved_by(self.position, node, self.needs)
        node.listeners = tuple(listener for listener in node.listeners if listener is not self)
        return grad

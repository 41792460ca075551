"""Asking for gradients: `grad` returns them, `backward` stores them, and hooks see them on the way."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Collection, Sequence
from typing import Any

import numpy as np

from autograd.core import value_backward
from autograd.core.backward import Backward, Gradient, Vertex, as_own_tensor
from autograd.core.modes import state
from autograd.core.node import Listener, Node
from autograd.core.origins import Origin, differentiated_through
from autograd.core.primitives import add_in_place, cast, cat, clone, copy_array
from autograd.core.tensor_base import (
    RetainGrad,
    TensorBase,
    ValueBase,
    as_tensor,
    classes,
    copied,
    current,
    is_sparse,
    wrap,
)
from autograd.core.views.windows import is_window
from autograd.core.views.writes import writable
from autograd.kernels.runtime.taping import current_tape, lock_for_one_process, tapes

_Seeds = list[tuple[Vertex, Gradient]]  # the nodes that a pass starts from, each with its gradient
storing = lock_for_one_process()  # threads may run backward into the same leaves


def backward(
    tensors: Any,
    grad_tensors: Any = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    inputs: Any = None,
) -> None:
    """Add the gradient of `tensors` to the `.grad` of every leaf that they came from, or of `inputs` alone.

    Args:
        tensors: a tensor or `Value`, or several, whose gradients add up.
        grad_tensors: the gradient of each; needed for one with more than one element.
        retain_graph: keep the saved values for another pass. By default, the same as `create_graph`.
        create_graph: track the backward pass itself, so that the gradients can be differentiated.
        inputs: the tensors or `Value`s to store gradients in.
    """
    targets = None if inputs is None else {_node_of(x, "backward: an input"): x for x in _as_list(inputs)}
    if targets is not None and not targets:
        raise ValueError("backward: inputs is empty or used up, so no gradient would be stored")

    seeds, origins_met = _seeds("backward", tensors, grad_tensors, create_graph), state.origins_met
    origin = _origin(seeds, targets) if create_graph else None

    def store(node: Node, grad: Gradient, owned: bool) -> None:
        tensor = node.saved["tensor"]() if targets is None else targets[node]
        if tensor is not None and tensor._node is node and not tensor._retains_grad:
            _accumulate(tensor, grad if origin is None else origin.attach(as_own_tensor(grad, owned)), owned)
        if node.listeners and node.op is None:
            for listener in node.listeners:
                listener.sent(node, ())

    def store_zeros() -> None:
        if targets is not None or state.origins_met != origins_met:
            for node in _flat_without_grad(seeds, targets):
                store(node, np.zeros(node.shape, node.dtype), True)

    values = _run(seeds, store, targets, retain_graph, create_graph, [store_zeros])
    for value, grad in values.items():
        value.grad = grad if value.parents or value.grad is None else value.grad + grad


def grad(
    outputs: Any,
    inputs: Any,
    grad_outputs: Any = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    only_inputs: bool = True,
    allow_unused: bool | None = None,
    materialize_grads: bool = False,
    *,
    is_grads_batched: bool = False,
) -> tuple[Any, ...]:
    """The gradient of `outputs` with respect to each of `inputs`. No `.grad` changes.

    The arguments are those of `backward`. An input that the outputs do not depend on is an error, unless
    `allow_unused` (which gives None) or `materialize_grads` (which gives zeros) is set. A gradient made with
    `create_graph` depends on all that its outputs did, if only with a slope of zero. With
    `is_grads_batched`, `grad_outputs` have one more dimension in front, and so do the results.
    """
    if not only_inputs:
        raise ValueError("grad: only_inputs=False is not supported; use backward() to store gradients")
    inputs = _as_list(inputs)
    if is_grads_batched:
        options = create_graph, True, allow_unused, materialize_grads
        rows = [
            grad(outputs, inputs, row, True, *options) for row in zip(*_as_list(grad_outputs), strict=True)
        ]
        return tuple(
            None if parts[0] is None else cat(*[part[None] for part in parts], dim=0)
            for parts in zip(*rows, strict=True)
        )
    nodes = [_node_of(x, f"grad: input {i}") for i, x in enumerate(inputs)]
    found: dict[Any, Any] = {}

    def collect(node: Node, grad: Any, owned: bool) -> None:
        found[node] = as_own_tensor(grad, owned)

    seeds = _seeds("grad", outputs, grad_outputs, create_graph)
    found |= _run(seeds, collect, set(nodes), retain_graph, create_graph, [])
    missing = {node for node in nodes if found.get(node) is None}
    if missing and not materialize_grads:
        missing &= differentiated_through(node for node, _ in seeds)
    for node in missing:
        found[node] = 0.0 if isinstance(node, ValueBase) else wrap(np.zeros(node.shape, node.dtype))

    origin = _origin(seeds, nodes) if create_graph else None
    results = []
    for i, node in enumerate(nodes):
        result = found.get(node)
        if result is None and not allow_unused:
            raise RuntimeError(
                f"grad: the outputs do not depend on input {i}; pass allow_unused=True to get None"
            )
        if isinstance(result, float):
            result = classes.value(result, requires_grad=False)
        elif isinstance(node, ValueBase) and origin is not None and result is not None:
            result = clone.apply(result)  # it may be one of the user's own Values
        results.append(result if origin is None or result is None else origin.attach(result))
    return tuple(results)


def _origin(seeds: _Seeds, targets: Collection[Any] | None) -> Origin:
    return Origin([node for node, _ in seeds], min(node.number for node in targets) if targets else 0)


def _flat_without_grad(seeds: _Seeds, targets: dict[Any, Any] | None) -> list[Node]:
    """The nodes of the tensors that have no `.grad` yet, although the outputs' second derivative is zero."""
    if targets is not None and all(x.grad is not None for x in targets.values()):
        return []
    nodes = [x for x in differentiated_through(node for node, _ in seeds) if type(x) is Node]
    tensors = {node: node.variable for node in nodes if node.op is None} if targets is None else targets
    bare = [node for node in nodes if (tensor := tensors.get(node)) is not None and tensor._grad is None]
    return sorted(bare, key=lambda node: node.number)


def _seeds(name: str, outputs: Any, grads: Any, create_graph: bool) -> _Seeds:
    if isinstance(outputs, (TensorBase, ValueBase)) and not (
        isinstance(grads, (list, tuple)) and _are_gradients(grads)
    ):
        return [_seed(name, outputs, grads, create_graph)]
    outputs = _as_list(outputs)
    grads = [None] * len(outputs) if grads is None else _as_list(grads)
    if len(grads) != len(outputs):
        raise ValueError(f"{name}: got {len(grads)} gradients for {len(outputs)} outputs")
    return [_seed(name, y, g, create_graph) for y, g in zip(outputs, grads, strict=True)]


def _run(
    seeds: _Seeds,
    deliver: Callable[[Node, Any, bool], None],
    targets: Any,
    retain_graph: bool | None,
    create_graph: bool,
    callbacks: list[Callable[[], None]],
) -> dict[Any, Any]:
    """Run the pass through tensors, then the one through `Value`s. Returns the targets among those."""
    retain_graph = create_graph if retain_graph is None else retain_graph

    fields = state.__dict__
    outer = fields["grad_enabled"], fields["at_end_of_backward"]
    try:
        fields["grad_enabled"], fields["at_end_of_backward"] = create_graph, callbacks
        through_tensors = Backward(seeds, deliver, targets, retain_graph, create_graph)
        values = through_tensors.run()
        if values:
            values = value_backward.backpropagate(values, create_graph, targets, through_tensors.since)
        for callback in callbacks:
            callback()
        return values
    finally:
        fields["grad_enabled"], fields["at_end_of_backward"] = outer
        callbacks.clear()  # a recording keeps the list, to tell one pass from the next


def _as_list(items: Any) -> list[Any]:
    return [items] if isinstance(items, (TensorBase, ValueBase, np.ndarray)) else list(items)


def _are_gradients(grads: Sequence[object]) -> bool:
    """Whether this is a sequence of gradients, and not one gradient written as a list of numbers."""
    kinds = (TensorBase, ValueBase, np.ndarray, type(None))
    return len(grads) > 0 and all(isinstance(g, kinds) for g in grads)


def _node_of(x: Any, what: str) -> Any:
    if not isinstance(x, (TensorBase, ValueBase)):
        raise TypeError(f"{what} must be a Tensor or a Value, not {type(x).__name__}")
    if isinstance(x, TensorBase) and current(x)._level is not None:
        if is_sparse(x):
            raise TypeError(f"{what} is sparse: use the dense tensor of its values")
        raise RuntimeError(f"{what} belongs to a transform; inside one, differentiate with ag.func.grad")
    node = x._node if isinstance(x, TensorBase) else x if x.number else None
    if node is None:
        raise RuntimeError(
            f"{what} does not require grad: it was detached, made under no_grad, or has no such leaf"
        )
    return node


def _seed(name: str, output: Any, given: Any, create_graph: bool) -> tuple[Vertex, Gradient]:
    is_plain = isinstance(output, TensorBase) and current(output)._level is None
    if is_plain and not create_graph and (node := output._node) is not None:  # nearly every call
        array = output._data
        if given is None and not array.ndim and array.dtype.kind == "f":
            return node, np.array(1, array.dtype)
        if isinstance(given, TensorBase) and given._view is given._level is None and not given._memory.shared:
            seed = given._data
            if seed.shape == array.shape and seed.dtype is array.dtype:
                return node, seed
    return _node_of(output, name + ": the output"), _first_gradient(name, output, given, create_graph)


def _first_gradient(name: str, output: Any, given: Any, create_graph: bool) -> Any:
    if isinstance(output, ValueBase) and not isinstance(given, TensorBase):
        if isinstance(given, ValueBase):
            return given if create_graph else np.float64(given.data)
        return np.float64(1.0 if given is None else given)
    if given is None:
        if output._data.size != 1:
            raise RuntimeError(
                f"{name}: an output of shape {output.shape} is not a scalar, so it needs a gradient"
            )
        if output.dtype.kind == "c":
            raise RuntimeError(f"{name}: a complex output is no loss, so it needs a gradient")
        seed = np.array(1, output._data.dtype, ndmin=output._data.ndim)
        return as_tensor(seed) if create_graph else seed
    given = current(
        as_tensor(np.array(given, output.dtype) if isinstance(given, (list, float, int, complex)) else given)
    )
    if given.shape != output.shape:
        raise RuntimeError(
            f"{name}: a gradient of shape {given.shape} does not fit an output of shape {output.shape}"
        )
    if given.dtype is not output.dtype:
        given = given.to(output.dtype)
    if create_graph or given._level is not None:
        return given
    return copied(given._data) if given._memory.shared else given._data  # it may be a leaf's `.grad`


def as_grad_of(tensor: Any, given: Any) -> Any:
    """What `tensor.grad = given` stores: a tensor of the right dtype itself, and a copy of anything else."""
    grad = as_tensor(given)
    if grad.shape != tensor.shape:
        raise RuntimeError(f"a gradient of shape {grad.shape} does not fit a tensor of shape {tensor.shape}")
    if grad is tensor:
        raise RuntimeError(
            "a tensor cannot be its own gradient, since backward would add to it: assign a clone()"
        )
    if grad is not given or grad.dtype != tensor.dtype:
        return cast.apply(grad, dtype=tensor.dtype)
    grad._memory.shared = True
    return grad


def _accumulate(tensor: Any, grad: Any, owned: bool) -> None:
    """Add a gradient to `.grad`. With `create_graph` it is a tensor, and the sum is tracked too."""
    tracked = type(grad) is not np.ndarray and isinstance(grad, TensorBase)
    if tracked and grad._level is not None:
        raise RuntimeError("backward() cannot store a transform's tensor in .grad: use ag.grad")
    with storing:
        so_far = tensor._grad
        if tapes and so_far is not None and (tape := current_tape()) and not tape.varies(so_far):
            tape.refuse("it adds to a gradient that it cannot follow", "set gradients to None")
        if so_far is None:
            tensor._grad = grad.clone() if tracked else wrap(grad if owned else copy_array(grad))
        elif tracked or current(so_far)._node is not None:
            tensor._grad = so_far + (grad if tracked else np.asarray(grad))
        elif so_far._view is None or is_window(so_far):
            add_in_place(writable(so_far), grad)
        else:
            so_far.add_(np.asarray(grad))


class Hook(Listener):
    """A function that listens to a tensor's gradient, until `remove()` is called."""

    def __init__(self, tensor: Any, function: Callable[[Any], Any]) -> None:
        differentiated = current(tensor)._node is not None  # perhaps by `ag.func.grad`
        node = tensor._node if differentiated else _node_of(tensor, "a tensor with a hook")
        self.function, self._node = function, weakref.ref(node)
        node.listeners += (self,)

    def remove(self) -> None:
        """Stop calling the function."""
        if (node := self._node()) is not None:
            node.listeners = tuple(listener for listener in node.listeners if listener is not self)

    def __enter__(self) -> Hook:
        return self

    def __exit__(self, *exception: object) -> None:
        self.remove()


class GradientHook(Hook):
    """Calls `function(grad)` when the gradient is complete. It may change `grad`, or return another."""

    def arrived(self, node: Any, grad: Any) -> Any:
        given = as_own_tensor(grad, False)
        memory = given._memory
        result = self.function(given)
        if result is None and given._memory is memory and not (memory.writes or memory.exported):
            return grad
        result = current(given if result is None else as_tensor(result))
        if result.shape != node.shape:
            raise RuntimeError(f"a hook changed a gradient's shape from {node.shape} to {result.shape}")
        result = result.to(node.dtype)
        if isinstance(grad, TensorBase):
            return result
        return grad if np.array_equal(result._data, grad) else result._data.copy("K")  # `grad` keeps its mark


class PostAccumulateHook(Hook):
    """Calls `function(leaf)` as soon as backward has stored the leaf's gradient."""

    def __init__(self, tensor: Any, function: Callable[[Any], Any]) -> None:
        if _node_of(tensor, "a tensor with a hook").op is not None:
            raise RuntimeError(
                "register_post_accumulate_grad_hook needs a leaf: use register_hook on an op's result"
            )
        super().__init__(tensor, function)

    def sent(self, node: Any, contributions: Sequence[Any]) -> None:
        if (leaf := node.variable) is not None:
            self.function(leaf)


def retain_grad(tensor: Any) -> None:
    """Have backward fill in the `.grad` of a tensor that is not a leaf."""
    node = _node_of(tensor, "retain_grad: the tensor")
    if node is not tensor._leaf and not tensor._retains_grad:
        tensor._retains_grad = True
        node.listeners += (RetainGrad(tensor),)

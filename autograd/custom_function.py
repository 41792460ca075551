"""`Function`: an op of the user's own, with a hand-written backward."""

from __future__ import annotations

import contextvars
import functools
import inspect
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from autograd._tensor import Tensor
from autograd.core.modes import setting, state
from autograd.core.node import Node
from autograd.core.op import Op
from autograd.core.rules import Rule
from autograd.core.tensor_base import (
    TensorBase,
    ValueBase,
    array_of,
    as_tensor,
    borrow,
    is_sparse,
    snapshot,
    wrap,
)
from autograd.kernels.runtime.taping import refuse

_NOT_IN_PLACE = "cannot change an input that requires grad in place: change a clone(), and return that"


class Context:
    """What `forward` hands to `backward`. Any attribute may be set on it."""

    def __init__(self, needs_input_grad: tuple[bool, ...]) -> None:
        self.needs_input_grad = needs_input_grad
        self.saved_tensors: tuple[Any, ...] = ()
        self.__non_differentiable__: tuple[Any, ...] = ()
        self.__materialize_grads__ = True
        self.__saved_for_forward__: tuple[Any, ...] = ()

    def save_for_backward(self, *tensors: Any) -> None:
        """Keep tensors as `saved_tensors`. Inputs and outputs among them can be differentiated again."""
        self.saved_tensors = tensors

    def save_for_forward(self, *tensors: Any) -> None:
        """Keep tensors as the `saved_tensors` that `jvp` sees."""
        self.__saved_for_forward__ = tensors

    def mark_non_differentiable(self, *outputs: Any) -> None:
        """These outputs have no gradient."""
        self.__non_differentiable__ = outputs

    def mark_dirty(self, *inputs: Any) -> None:
        """An error: an input is never an output too."""
        raise RuntimeError(f"ctx.mark_dirty is not supported. A Function {_NOT_IN_PLACE}")

    def set_materialize_grads(self, value: bool) -> None:
        """Whether `backward` gets zeros (the default) or None for an output that nothing used."""
        self.__materialize_grads__ = value


FunctionCtx = Context  # PyTorch's name


def once_differentiable(backward: Callable[..., Any]) -> Callable[..., Any]:
    """Mark a `backward` that is not written with tensor ops, so that a second derivative is an error."""

    @functools.wraps(backward)
    def untracked(ctx: Any, *grads: Any) -> Any:
        if not state.grad_enabled:
            return backward(ctx, *grads)
        return _Once.apply(functools.partial(backward, ctx), len(grads), *grads, *ctx.saved_tensors)

    return untracked


class Function:
    """Subclass this with static methods `forward(ctx, *args)` and `backward(ctx, *grads)`, and call `apply`.

    `backward` gets a gradient for each output, and returns one (or None) for each argument. If it is written
    with tensor ops, higher derivatives and the transforms of `ag.func` work with no more code. `forward` must
    not change an input that requires grad in place.
    """

    @staticmethod
    def forward(*args: Any, **kwargs: Any) -> Any:
        """Compute the outputs. It takes `ctx` first, unless the class defines `setup_context`."""
        raise NotImplementedError("a Function must define forward")

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
        """Optional: fill in `ctx` here, and not in `forward`."""

    @staticmethod
    def backward(ctx: Any, *grads: Any) -> Any:
        """Compute the arguments' gradients from the outputs'."""
        raise NotImplementedError("a Function must define backward to be differentiated")

    vjp = backward  # a subclass may define either

    @staticmethod
    def jvp(ctx: Any, *tangents: Any) -> Any:
        """Optional: the outputs' tangents from the arguments'. Without it, they follow from `backward`."""
        raise NotImplementedError("this Function does not define jvp")

    @classmethod
    def apply(cls, *args: Any, **kwargs: Any) -> Any:
        """Run `forward`, and add it to the graph as one op."""
        if cls.setup_context is not Function.setup_context:  # which gets every argument, by position
            bound = inspect.signature(cls.forward).bind(*args, **kwargs)
            bound.apply_defaults()
            args, kwargs = bound.args, bound.kwargs
        if kwargs:
            raise TypeError(f"{cls.__name__}.apply takes {', '.join(kwargs)} by position, not by name")
        refuse(f"it calls the Function {cls.__name__}", "write that with tensor ops")
        call = _Call(cls, args)
        tensors = [args[i] for i in call.positions]
        try:
            outputs = call.op.apply(*tensors, call=call)
        finally:
            call.args = [None] * len(args)
        named = dict(zip(call.op.outputs, outputs if type(outputs) is tuple else [outputs], strict=True))
        results = [_look_up(item, named) for item in call.results]
        return tuple(results) if call.returns_tuple else results[0]


class _Once(Function):
    @staticmethod
    def forward(ctx: Any, backward: Callable[..., Any], count: int, *tensors: Any) -> Any:
        return backward(*tensors[:count])

    @staticmethod
    def backward(ctx: Any, *grads: Any) -> Any:
        raise RuntimeError("a backward that is marked once_differentiable cannot be differentiated")


class _UserOp(Op):
    unrolls = False  # each call has an op of its own
    takes_complex = True

    def promoted(self, count: int) -> tuple[bool, ...]:
        return (False,) * count

    def explain(self, error: Exception, inputs: Sequence[Any]) -> Exception:
        return error


class _Differentiated(Tensor):
    """A saved input of a transform, which tracks it at another level. `backward` may still ask."""

    requires_grad = True


class _Name(str):
    """Stands for the op's input or output of that name."""


class _ArrayName(_Name):
    """The same, for what was a NumPy array."""


def _look_up(item: Any, named: dict[str, Any]) -> Any:
    if not isinstance(item, _Name):
        return item
    return array_of(named[item]) if isinstance(item, _ArrayName) else named[item]


def _restore(value: Any, node: Any) -> Any:
    """A saved value as `backward` sees it. It requires grad if it did in `forward`, where it had `node`."""
    if isinstance(value, Tensor):
        if node is not None and not value.requires_grad:
            value = snapshot(value)
            value.__class__ = _Differentiated
        return value
    tensor = borrow(value, node)
    if isinstance(node, Node) and node.op is None:
        if (leaf := node.variable) is not None and np.array_equal(array_of(leaf), value):
            return leaf
        tensor._leaf = node
        if leaf is None:
            node.saved["tensor"] = weakref.ref(tensor)
    return tensor


def _map_items(function: Callable[[Any], Any], value: Any) -> Any:
    return type(value)(map(function, value)) if type(value) in (tuple, list) else function(value)


class _Call:
    """One use of a Function, as an op on arrays.

    Every array that `forward` leaves on `ctx` becomes an input or an output of that op. The engine then
    saves, checks, frees and batches it like any other.
    """

    def __init__(self, function: type[Function], args: tuple[Any, ...]) -> None:
        self.function, self.args = function, list(args)
        self.positions = [i for i, x in enumerate(args) if isinstance(x, (TensorBase, ValueBase))]
        for i in [i for i in self.positions if is_sparse(args[i])]:  # it is passed on like any object
            if state.grad_enabled and _wants_derivative(args[i]._data):
                raise TypeError(f"{function.__name__} gives a sparse tensor no gradient: pass it the values")
            self.positions.remove(i)
        self.needs_input_grad = tuple(
            i in self.positions and state.grad_enabled and _wants_derivative(as_tensor(x))
            for i, x in enumerate(args)
        )
        self.input_shapes = {i: args[i].shape for i in self.positions}
        names = [f"x{i}" for i in self.positions] or ["*none"]
        self.op = _UserOp(function.__name__, _forward, joint=_backward, inputs=names)
        if function.jvp is not Function.jvp:
            self.op.push = _push
        self.user_context = contextvars.copy_context()
        self.attributes: dict[str, Any] | None = None
        self.nodes: dict[str, Any] = {}  # of the tensors on `ctx`, in a graph that is the Function's own

    def _run_forward(self, arrays: Sequence[np.ndarray]) -> tuple[list[Any], Context, Any]:
        """The arguments that the user's `forward` saw, its `ctx`, and what it returned."""
        args, ctx = list(self.args), Context(self.needs_input_grad)
        for i, array in zip(self.positions, arrays, strict=True):
            if self.needs_input_grad[i] or array is not getattr(args[i], "_data", None):
                read_only = borrow(np.broadcast_to(array, array.shape))
                args[i] = read_only.requires_grad_(self.needs_input_grad[i] and array.dtype.kind in "fc")
        try:
            with setting("grad_enabled", False), setting("levels", ()):
                if self.function.setup_context is Function.setup_context:
                    return args, ctx, self.function.forward(ctx, *args)
                returned = self.function.forward(*args)
                self.function.setup_context(ctx, tuple(args), returned)
                return args, ctx, returned
        except ValueError as error:
            if "read-only" in str(error) and any(self.needs_input_grad):
                raise RuntimeError(f"{self.op.name}.forward {_NOT_IN_PLACE} ({error})") from error
            raise

    def forward(self, arrays: Sequence[np.ndarray]) -> tuple[np.ndarray, ...]:
        args, ctx, returned = self._run_forward(arrays)
        self.returns_tuple = isinstance(returned, tuple)
        results = [
            as_tensor(y) if isinstance(y, np.ndarray) else y
            for y in (returned if self.returns_tuple else [returned])
        ]

        names = {id(args[i]): _Name(f"x{i}") for i in self.positions}
        outputs: dict[str, np.ndarray] = {}

        def add_output(x: Any) -> _Name:
            name = (_Name if isinstance(x, TensorBase) else _ArrayName)(f"y{len(outputs)}")
            outputs[name] = np.array(array_of(x) if isinstance(x, TensorBase) else x, order="K")
            names.setdefault(id(x), name)
            return name

        def has_gradient(y: Any) -> bool:
            return (
                isinstance(y, TensorBase)
                and y.dtype.kind in "fc"
                and all(y is not z for z in ctx.__non_differentiable__)
            )

        self.results: list[Any] = [add_output(y) if has_gradient(y) else y for y in results]
        self.op.differentiable = len(outputs)
        self.results = [add_output(y) if isinstance(y, TensorBase) else y for y in self.results]
        self.result_types = [(y.shape, y.dtype) if isinstance(y, TensorBase) else None for y in results]
        needs: list[str] = []

        def refer(x: Any) -> Any:
            if not isinstance(x, (TensorBase, np.ndarray)) or is_sparse(x):
                return x
            needs.append(names.get(id(x)) or add_output(x))
            if isinstance(x, Tensor) and x.requires_grad:
                self.nodes[needs[-1]] = x._node
            return needs[-1]

        ctx.__non_differentiable__ = ()
        attributes = {key: _map_items(refer, value) for key, value in vars(ctx).items()}
        if self.attributes not in (None, attributes):
            raise RuntimeError(
                f"under vmap, {self.op.name} must keep on ctx only tensors, or what all examples share"
            )
        self.attributes, self.needs = attributes, list(dict.fromkeys(needs))
        self.op.outputs, self.op.joint = tuple(outputs), Rule(_backward, needs=["call", *self.needs])
        if not outputs:
            raise TypeError(f"{self.op.name}.forward must return a tensor")
        return tuple(outputs.values())

    def _context(self, values: Sequence[Any]) -> Context:
        """The `ctx` that `forward` left, from the values of `needs`."""
        named = {name: _restore(x, self.nodes.get(name)) for name, x in zip(self.needs, values, strict=True)}
        ctx = Context(())
        for key, value in (self.attributes or {}).items():
            setattr(ctx, key, _map_items(lambda item: _look_up(item, named), value))
        return ctx

    def push(self, tangents: Sequence[Any], inputs: Sequence[Any], saved: dict[str, Any]) -> list[Any]:
        ctx = self._context([saved[name] for name in self.needs])
        ctx.saved_tensors = ctx.__saved_for_forward__
        given: list[Any] = [None] * len(self.args)
        for i, tangent, x in zip(self.positions, tangents, inputs, strict=True):
            given[i] = (
                wrap(np.zeros(x.shape, x.dtype)) if tangent is None and ctx.__materialize_grads__ else tangent
            )
        returned = self.function.jvp(ctx, *given)
        parts = returned if isinstance(returned, (tuple, list)) else [returned]
        if len(parts) != len(self.results):
            raise RuntimeError(
                f"{self.op.name}.jvp returned {len(parts)} tangents for {len(self.results)} outputs"
            )
        named: dict[str, Any] = {
            name: part for name, part in zip(self.results, parts, strict=True) if isinstance(name, _Name)
        }
        return [named[name] for name in self.op.outputs[: self.op.differentiable]]

    def backward(self, grad: Any, wanted: list[bool], values: Sequence[Any]) -> list[Any]:
        ctx = self._context(values)
        grads = {f"y{i}": g for i, g in (grad if type(grad) is dict else {0: grad}).items()}
        given: list[Any] = []
        for result, kind in zip(self.results, self.result_types, strict=True):
            if kind is not None and result in grads:
                given.append(as_tensor(grads[result]).clone())  # a copy, which backward may change
            else:
                given.append(
                    wrap(np.zeros(*kind)) if kind is not None and ctx.__materialize_grads__ else None
                )

        rule = self.function.vjp if self.function.backward is Function.backward else self.function.backward
        returned = rule(ctx, *given)
        parts = list(returned) if isinstance(returned, (tuple, list)) else [returned]
        if len(parts) < len(self.args) or any(part is not None for part in parts[len(self.args) :]):
            raise RuntimeError(
                f"{self.op.name}.backward returned {len(parts)} gradients for {len(self.args)} arguments"
            )
        on_tensors = any(isinstance(x, TensorBase) for x in (*grads.values(), *values))
        return [
            self._checked(parts[i], i, on_tensors) if wants and parts[i] is not None else None
            for i, wants in zip(self.positions, wanted, strict=True)
        ]

    def _checked(self, part: Any, position: int, on_tensors: bool) -> Any:
        part, shape = as_tensor(part), self.input_shapes[position]
        if len(part.shape) < len(shape) or any(
            n not in (1, m) for n, m in zip(shape[::-1], part.shape[::-1], strict=False)
        ):
            raise RuntimeError(
                f"{self.op.name}.backward returned a gradient of shape {part.shape} "
                f"for argument {position}, of shape {shape}"
            )
        return part if on_tensors else array_of(part).copy("K")


def _wants_derivative(tensor: Any) -> bool:
    return tensor._level is not None or tensor.requires_grad


def _forward(*arrays: np.ndarray, call: _Call) -> tuple[np.ndarray, ...]:
    return call.user_context.copy().run(call.forward, arrays)


def _push(tangents: Sequence[Any], inputs: Sequence[Any], saved: dict[str, Any]) -> list[Any]:
    return saved["call"].push(tangents, inputs, saved)


def _backward(grad: Any, wanted: list[bool], call: _Call, *values: Any) -> list[Any]:
    return call.backward(grad, wanted, values)

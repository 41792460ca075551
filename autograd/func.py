"""Transforms of functions: gradients, Jacobians and batching, nested in any order.

Arguments and results may be tensors, or tuples, lists and dicts of them.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from autograd.core import trees
from autograd.core.modes import state
from autograd.core.node import next_number
from autograd.core.origins import Origin, unboxed
from autograd.core.primitives import cat, expand, move_dim, reshape
from autograd.core.tensor_base import TensorBase, ValueBase, as_tensor, current, is_sparse, snapshot, wrap
from autograd.core.transforms import Batch, Forward, pullback, zeros_like
from autograd.core.views.writes import assign

__all__ = ["functional_call", "grad", "grad_and_value", "hessian", "jacfwd", "jacrev", "jvp", "vjp", "vmap"]

Function = Callable[..., Any]
Argnums = int | tuple[int, ...]


def vjp(func: Function, *primals: Any, has_aux: bool = False) -> tuple[Any, ...]:
    """`func(*primals)`, and a function from a gradient of that result to the gradients of the primals.

    With `has_aux`, `func` returns a pair, whose second part is not differentiated and is returned last.
    """
    inputs, layout = _float_leaves(primals, "the inputs to differentiate"), _Layout(has_aux)
    since = next_number()
    outputs, pull = pullback(lambda *boxes: layout.flatten(func(*trees.rebuild(primals, boxes))), inputs)
    tracked = [node for out in outputs[: layout.count] if (node := unboxed(out)._node) is not None]
    origin = Origin(tracked, since)

    def vjp_function(cotangents: Any) -> tuple[Any, ...]:
        seeds = _like(outputs[: layout.count], trees.match(layout.result, cotangents, "the cotangents"))
        grads = pull(seeds + [None] * (len(outputs) - layout.count))
        # Copies, since gradients may be views of the cotangents or of each other.
        grads = [zeros_like(x) if g is None else g.clone() for g, x in zip(grads, inputs, strict=True)]
        if tracked and state.grad_enabled:
            grads = list(map(origin.attach, grads))
        return trees.rebuild(primals, grads)

    result, *aux = layout.unflatten(outputs)
    return result, vjp_function, *aux


def grad_and_value(func: Function, argnums: Argnums = 0, has_aux: bool = False) -> Function:
    """A function that gives the gradient of the scalar `func` for the arguments `argnums`, and its value."""

    @functools.wraps(func)
    def transformed(*args: Any, **kwargs: Any) -> tuple[Any, Any]:
        partial, primals = _vary(func, argnums, args, kwargs)
        value, pull, *aux = vjp(partial, primals, has_aux=has_aux)
        if not isinstance(value, TensorBase) or value.shape != ():
            got = f"shape {value.shape}" if isinstance(value, TensorBase) else type(value).__name__
            raise RuntimeError(
                f"grad needs a function that returns a 0-d tensor, not {got}: see jacrev and vjp"
            )
        _check_real("grad", "result", value)
        return pull(np.ones((), value.dtype))[0], (value, *aux) if has_aux else value

    return transformed


def grad(func: Function, argnums: Argnums = 0, has_aux: bool = False) -> Function:
    """A function that gives the gradient of the scalar `func` for the arguments `argnums`."""

    @functools.wraps(func)
    def transformed(*args: Any, **kwargs: Any) -> Any:
        gradient, value = grad_and_value(func, argnums, has_aux)(*args, **kwargs)
        return (gradient, value[1]) if has_aux else gradient

    return transformed


def jvp(
    func: Function, primals: tuple, tangents: tuple, *, strict: bool = False, has_aux: bool = False
) -> tuple[Any, ...]:
    """`func(*primals)` and its derivative along `tangents`, by forward mode."""
    if not isinstance(primals, tuple):
        raise TypeError(f"jvp takes a tuple of primals, not a {type(primals).__name__}")
    inputs, layout = _float_leaves(primals, "the primals"), _Layout(has_aux)
    directions = _like(inputs, trees.match(primals, tangents, "the tangents"))
    with Forward() as level, level.innermost():
        starts = [snapshot(x) for x in inputs]
        boxes = [level.box(x, snapshot(t)) for x, t in zip(starts, directions, strict=True)]
        outputs = layout.flatten(func(*trees.rebuild(primals, boxes)))
        if strict and not all(map(level.owns, outputs[: layout.count])):
            raise RuntimeError("jvp with strict=True: an output does not depend on the primals")
        pushed = [y._tangent.clone() if level.owns(y) else zeros_like(y) for y in outputs[: layout.count]]
        outputs = [y._data if level.owns(y) else y for y in outputs]
    for x, start, box in zip(inputs, starts, boxes, strict=True):
        if box._data is not start and not x._memory.borrowed:  # the function wrote to its argument
            assign(x, box._data if box._level is level else box)
    result, *aux = layout.unflatten(outputs)
    return result, trees.rebuild(layout.result, pushed), *aux


def vmap(
    func: Function,
    in_dims: Any = 0,
    out_dims: Any = 0,
    randomness: str = "error",
    *,
    chunk_size: int | None = None,
) -> Function:
    """A function that maps `func` over one dimension of its arguments, without a loop.

    Args:
        func: written for one example.
        in_dims: the dimension to map over, for all arguments or for each; None for one that is shared.
        out_dims: where the mapped dimension goes, for all results or for each.
        randomness: whether random numbers are an "error", the "same" for all examples, or "different".
        chunk_size: the most examples to compute at once, to bound the memory.
    """
    if randomness not in ("error", "same", "different"):
        raise ValueError(f'randomness must be "error", "same" or "different", not {randomness!r}')
    if chunk_size is not None and (chunk_size < 1 or randomness == "same"):
        raise ValueError('chunk_size must be positive, and cannot be used with randomness="same"')

    @functools.wraps(func)
    def transformed(*args: Any, **kwargs: Any) -> Any:
        dims = trees.match(args, in_dims, "in_dims", spread=True)
        inputs = [x if d is None else _to_front(x, d) for x, d in zip(trees.leaves(args), dims, strict=True)]
        sizes = {x.shape[0] for x, dim in zip(inputs, dims, strict=True) if dim is not None}
        if len(sizes) != 1:
            raise ValueError(f"vmap needs one size for the mapped dimensions, and got {sorted(sizes)}")
        size, layout = sizes.pop(), _Layout(has_aux=False)

        def run(start: int, count: int) -> list[Any]:
            with Batch(count, randomness) as level, level.innermost():
                parts = [
                    x if d is None else x[start : start + count] for x, d in zip(inputs, dims, strict=True)
                ]
                boxes = [x if d is None else wrap(x, level=level) for x, d in zip(parts, dims, strict=True)]
                outputs = layout.flatten(func(*trees.rebuild(args, boxes), **kwargs))
                places = trees.match(layout.result, out_dims, "out_dims", spread=True)
                outputs = [_unbatch(y, level, place) for y, place in zip(outputs, places, strict=True)]
            for part, box in zip(parts, boxes, strict=True):
                if box is not part and box._data is not part:  # the function wrote to its argument
                    assign(part, box._data if box._level is level else box)
            return outputs

        step = chunk_size or max(size, 1)
        chunks = [run(start, min(step, size - start)) for start in range(0, max(size, 1), step)]
        places = trees.match(layout.result, out_dims, "out_dims", spread=True)
        joined = [
            parts[0] if len(parts) == 1 or place is None else cat(*parts, dim=place % parts[0].ndim)
            for place, *parts in zip(places, *chunks, strict=True)
        ]
        return trees.rebuild(layout.result, joined)

    return transformed


def jacrev(
    func: Function, argnums: Argnums = 0, *, has_aux: bool = False, chunk_size: int | None = None
) -> Function:
    """A function that gives the Jacobian of `func`, a row at a time by reverse mode."""

    @functools.wraps(func)
    def transformed(*args: Any, **kwargs: Any) -> Any:
        partial, primals = _vary(func, argnums, args, kwargs)
        result, pull, *aux = vjp(partial, primals, has_aux=has_aux)
        _check_real("jacrev", "result", result)

        def rows(i: int) -> Any:
            outputs = trees.leaves(result)
            found = vmap(lambda row: pull(_one_hot(result, i, row))[0], chunk_size=chunk_size)(
                _basis(outputs[i])
            )
            return trees.map_leaves(
                lambda part: reshape(part, shape=outputs[i].shape + part.shape[1:]), found
            )

        jacobian = trees.rebuild(result, map(rows, range(len(trees.leaves(result)))))
        return (jacobian, *aux) if has_aux else jacobian

    return transformed


def jacfwd(
    func: Function, argnums: Argnums = 0, has_aux: bool = False, *, randomness: str = "error"
) -> Function:
    """A function that gives the Jacobian of `func`, a column at a time by forward mode."""

    @functools.wraps(func)
    def transformed(*args: Any, **kwargs: Any) -> Any:
        partial, primals = _vary(func, argnums, args, kwargs)
        inputs = _float_leaves(primals, "the inputs to differentiate")
        _check_real("jacfwd", "input", inputs)
        primals = trees.rebuild(primals, inputs)
        # One basis for all the inputs together, so that `func` runs once.
        ends = np.cumsum([0] + [math.prod(x.shape) for x in inputs]).tolist()
        spans = [(x, slice(start, end)) for x, start, end in zip(inputs, ends, ends[1:], strict=False)]

        def column(unit: Any) -> tuple[Any, ...]:
            tangents = trees.rebuild(primals, [reshape(unit[span], shape=x.shape) for x, span in spans])
            return jvp(partial, (primals,), (tangents,), has_aux=has_aux)[1:]

        columns, *aux = vmap(column, out_dims=-1, randomness=randomness)(np.eye(ends[-1], dtype=np.float32))

        def split(part: Any) -> Any:
            blocks = [reshape(part[..., span], shape=part.shape[:-1] + x.shape) for x, span in spans]
            return trees.rebuild(primals, blocks)

        jacobian = trees.map_leaves(split, columns)
        return (jacobian, trees.map_leaves(lambda copies: copies[..., 0], aux[0])) if has_aux else jacobian

    return transformed


def hessian(func: Function, argnums: Argnums = 0) -> Function:
    """A function that gives the second derivatives of `func`, by forward mode over reverse mode."""
    return jacfwd(jacrev(func, argnums), argnums)


def functional_call(
    module: Any,
    parameter_and_buffer_dicts: Mapping[str, Any] | Sequence[Mapping[str, Any]],
    args: Any = (),
    kwargs: Mapping[str, Any] | None = None,
    *,
    tie_weights: bool = True,
    strict: bool = False,
) -> Any:
    """Call a module with other tensors in the place of its parameters and buffers, given by name."""
    dicts = parameter_and_buffer_dicts
    pairs = [pair for part in ([dicts] if isinstance(dicts, Mapping) else dicts) for pair in part.items()]
    tensors = {name: tensor if tensor is None else as_tensor(tensor) for name, tensor in pairs}
    if len(tensors) < len(pairs):
        raise ValueError("functional_call: a name appears in more than one of the dicts")
    if strict:
        own = {name for name, _ in (*module.named_parameters(), *module.named_buffers())}
        missing, unknown = own - tensors.keys(), tensors.keys() - own - module.state_dict().keys()
        if missing or unknown:
            raise RuntimeError(f"functional_call: missing {sorted(missing)}, unexpected {sorted(unknown)}")
    with module.__substituted__(tensors, tie_weights=tie_weights):
        return module(*(args if isinstance(args, tuple) else (args,)), **(kwargs or {}))


class _Layout:
    """The structure of what a transformed function returned, with no hold on its tensors."""

    def __init__(self, has_aux: bool) -> None:
        self.has_aux = has_aux

    def flatten(self, returned: Any) -> list[Any]:
        """The result's leaves, then the tensors of the auxiliary part."""
        if self.has_aux and not (isinstance(returned, tuple) and len(returned) == 2):
            raise RuntimeError("with has_aux=True the function must return a pair: (result, aux)")
        result, aux = returned if self.has_aux else (returned, ())
        outputs = [_tensor(leaf, "a transformed function's result") for leaf in trees.leaves(result)]
        self.count, self.result = len(outputs), trees.map_leaves(lambda _: _Layout, result)
        self.aux = trees.map_leaves(lambda leaf: _Layout if isinstance(leaf, TensorBase) else leaf, aux)
        return outputs + [leaf for leaf in trees.leaves(aux) if isinstance(leaf, TensorBase)]

    def unflatten(self, outputs: list[Any]) -> list[Any]:
        """The result, and the auxiliary part if there is one."""
        rest = iter(outputs[self.count :])
        aux = trees.map_leaves(lambda leaf: next(rest) if leaf is _Layout else leaf, self.aux)
        return [trees.rebuild(self.result, outputs), aux][: 1 + self.has_aux]


def _tensor(x: Any, what: str) -> Any:
    if not isinstance(x, (TensorBase, ValueBase, np.ndarray, np.generic, float)):
        raise TypeError(f"{what} must be made of tensors, and holds a {type(x).__name__}")
    if is_sparse(x):
        raise TypeError(f"{what} must be dense: pass a sparse tensor's values, and build it inside")
    return current(as_tensor(x))


def _float_leaves(tree: Any, what: str) -> list[Any]:
    tensors = [_tensor(leaf, what) for leaf in trees.leaves(tree)]
    for tensor in tensors:
        if tensor.dtype.kind not in "fc":
            raise RuntimeError(f"{what} must be floating-point, and one is {tensor.dtype}")
    return tensors


def _check_real(name: str, what: str, tree: Any) -> None:
    if any(as_tensor(x).dtype.kind == "c" for x in trees.leaves(tree)):
        raise RuntimeError(f"{name} cannot take a complex {what}, which is two numbers: use view_as_real")


def _like(tensors: list[Any], directions: list[Any]) -> list[Any]:
    """Tangents or cotangents, checked against their tensors and in their dtypes."""
    directions = [_tensor(direction, "a tangent or cotangent") for direction in directions]
    for tensor, direction in zip(tensors, directions, strict=True):
        if direction.shape != tensor.shape:
            raise RuntimeError(
                f"a (co)tangent of shape {direction.shape} does not fit the shape {tensor.shape}"
            )
    return [direction.to(tensor.dtype) for tensor, direction in zip(tensors, directions, strict=True)]


def _vary(func: Function, argnums: Argnums, args: tuple, kwargs: dict[str, Any]) -> tuple[Function, Any]:
    """`func` as a function of the arguments `argnums` alone, and their values."""
    numbers = trees.leaves(argnums)
    if not all(-len(args) <= n < len(args) for n in numbers) or len({n % len(args) for n in numbers}) < len(
        numbers
    ):
        raise ValueError(
            f"argnums={argnums} must name different arguments among the {len(args)} positional ones"
        )

    def partial(varied: Any) -> Any:
        arguments = list(args)
        for n, argument in zip(numbers, [varied] if isinstance(argnums, int) else varied, strict=True):
            arguments[n] = argument
        return func(*arguments, **kwargs)

    return partial, trees.map_leaves(args.__getitem__, argnums)


def _to_front(x: Any, dim: int) -> Any:
    x = _tensor(x, "a mapped argument of vmap")
    if not -x.ndim <= dim < x.ndim:
        raise ValueError(f"vmap cannot map over dimension {dim} of a tensor of shape {x.shape}")
    return move_dim(x.clone() if x._memory.borrowed else x, dim, 0)


def _unbatch(output: Any, level: Batch, dim: int | None) -> Any:
    if dim is None:
        if level.owns(output):
            raise ValueError("vmap: out_dims is None for a result that differs between examples")
        return output
    if not -output.ndim - 1 <= dim <= output.ndim:
        raise ValueError(f"vmap: out_dims={dim} is out of range for a result of shape {output.shape}")
    batch = output._data if level.owns(output) else expand(output, shape=(level.size, *output.shape)).clone()
    return move_dim(batch, 0, dim)


def _basis(like: Any) -> Any:
    size = math.prod(like.shape)
    return wrap(np.eye(size, dtype=like.dtype).reshape(size, *like.shape))


def _one_hot(tree: Any, position: int, leaf: Any) -> Any:
    """Zeros like `tree`, but for one leaf."""
    return trees.rebuild(
        tree, [leaf if i == position else zeros_like(x) for i, x in enumerate(trees.leaves(tree))]
    )

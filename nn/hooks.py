"""Functions that run around a module's forward and backward passes, and around its state dict."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import autograd as ag


class Hook:
    """A registered function. `remove()`, or the end of a `with` block, takes it off its module."""

    always_call = False  # also when `forward` raises

    def __init__(self, hooks: list[Hook], when: str, function: Callable[..., Any], with_kwargs: bool) -> None:
        self.hooks, self.when, self.function, self.with_kwargs = hooks, when, function, with_kwargs

    def remove(self) -> None:
        """Stop calling the function."""
        if self in self.hooks:
            self.hooks.remove(self)

    def __enter__(self) -> Hook:
        return self

    def __exit__(self, *exception: object) -> None:
        self.remove()


def add_hook(
    module: Any, when: str, function: Callable[..., Any], prepend: bool = False, with_kwargs: bool = False
) -> Hook:
    """Register a function for one moment."""
    hook = Hook(module.__hooks__, when, function, with_kwargs)
    module.__hooks__.insert(0 if prepend else len(module.__hooks__), hook)
    return hook


def hooks_at(module: Any, *moments: str) -> list[Hook]:
    """The module's hooks for these moments, in order."""
    return [hook for hook in module.__hooks__ if hook.when in moments]


def call_with_hooks(module: Any, args: tuple, kwargs: dict[str, Any]) -> Any:
    """`module.forward(*args, **kwargs)`, with the module's hooks around it."""

    def after(hook: Hook, output: Any) -> Any:
        replaced = hook.function(module, args, *([kwargs] if hook.with_kwargs else []), output)
        return output if replaced is None else replaced

    output, called = None, []
    try:
        for hook in hooks_at(module, "before forward"):
            if hook.with_kwargs:
                args, kwargs = hook.function(module, args, kwargs) or (args, kwargs)
            elif (replaced := hook.function(module, args)) is not None:
                args = replaced if isinstance(replaced, tuple) else (replaced,)

        watched = ag.is_grad_enabled() and hooks_at(module, "before backward", "after backward")
        watch = _BackwardWatch(module) if watched else None
        args = watch.inputs(args) if watch else args
        output = module.forward(*args, **kwargs)

        for hook in hooks_at(module, "after forward"):
            called.append(hook)
            output = after(hook, output)
    except Exception:
        for hook in hooks_at(module, "after forward"):
            if hook.always_call and hook not in called:
                after(hook, output)
        raise
    return watch.outputs(output) if watch else output


class _BackwardWatch:
    """Puts a gate on each side of one call, so that hooks see all of a side's gradients at once."""

    def __init__(self, module: Any) -> None:
        self.module = module
        self.grad_output: tuple = ()

    def inputs(self, args: tuple) -> tuple:
        self.input_count, self.reaches_inputs = len(args), bool(_tracked(args))
        return _through_gate(args, self._leaving)

    def outputs(self, output: Any) -> Any:
        if not isinstance(output, tuple):
            return _through_gate((output,), self._entering)[0]
        return getattr(output, "_make", tuple)(_through_gate(output, self._entering))

    def _entering(self, grad_output: tuple) -> tuple:
        self.grad_output = grad_output = self._run("before backward", grad_output)
        if not self.reaches_inputs:
            self._leaving((None,) * self.input_count)
        return grad_output

    def _leaving(self, grad_input: tuple) -> tuple:
        grad_output, self.grad_output = self.grad_output, ()
        # A second derivative may come by the inputs' gate without having passed the outputs'.
        return self._run("after backward", grad_input, grad_output) if grad_output else grad_input

    def _run(self, when: str, grads: tuple, *others: tuple) -> tuple:
        for hook in hooks_at(self.module, when):
            replaced = hook.function(self.module, grads, *others)
            if replaced is not None and len(replaced) != len(grads):
                raise RuntimeError(f"a backward hook returned {len(replaced)} gradients for {len(grads)}")
            grads = grads if replaced is None else tuple(replaced)
        return grads


def _tracked(items: Sequence[Any]) -> list[int]:
    return [i for i, item in enumerate(items) if isinstance(item, ag.Tensor) and item.requires_grad]


def _spread(values: Sequence[Any], places: list[int], others: Sequence[Any]) -> tuple:
    by_place = dict(zip(places, values, strict=True))
    return tuple(by_place.get(i, other) for i, other in enumerate(others))


def _through_gate(items: tuple, on_backward: Callable[[tuple], tuple]) -> tuple:
    places = _tracked(items)
    if not places:
        return items
    relay = functools.partial(_relay, on_backward, places, len(items))
    return _spread(ModuleHook.apply(relay, *(items[i] for i in places)), places, items)


def _relay(on_backward: Callable[[tuple], tuple], places: list[int], count: int, grads: tuple) -> list:
    changed = on_backward(_spread(grads, places, (None,) * count))
    return [changed[i] for i in places]


class ModuleHook(ag.Function):
    """The identity, whose backward passes the gradients through a function."""

    @staticmethod
    def forward(ctx: Any, relay: Callable[[tuple], list], *tensors: ag.Tensor) -> tuple:
        ctx.relay = relay
        ctx.set_materialize_grads(False)
        return tuple(tensor.clone() for tensor in tensors)  # copies, so that an in-place layer may follow

    @staticmethod
    def backward(ctx: Any, *grads: Any) -> tuple:
        return None, *ctx.relay(grads)
